//! The bar that long commands show.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::log::fold::Progress;

const TICK: Duration = Duration::from_millis(200);

/// Runs `work` with a bar of events, which is drawn only if standard error is a terminal.
pub async fn with_bar<T>(
    work: impl AsyncFnOnce(Progress<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    with_bar_of("events", work).await
}

pub async fn with_bar_of<T>(
    things: &'static str,
    work: impl AsyncFnOnce(Progress<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let template = "{spinner} {elapsed_precise} {wide_bar} {human_pos}/{human_len} {msg}";
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
    bar.set_message(things);
    // Indexing, comparing rows and copying files move no event, and must not look like a hang.
    bar.tick();
    bar.enable_steady_tick(TICK);
    let done = work(&|done, total| {
        bar.set_length(total.max(done).unsigned_abs());
        bar.set_position(done.unsigned_abs());
    })
    .await;
    bar.finish_and_clear();
    done
}
