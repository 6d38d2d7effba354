//! The bar that long commands show.

use indicatif::{ProgressBar, ProgressStyle};

use crate::log::fold::Progress;

/// Runs `work` with a bar of events, which is drawn only if standard error is a terminal.
pub async fn with_bar<T>(
    work: impl AsyncFnOnce(Progress<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} events, {eta}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let done = work(&|done, total| {
        bar.set_length(total.max(done).unsigned_abs());
        bar.set_position(done.unsigned_abs());
    })
    .await;
    bar.finish_and_clear();
    done
}
