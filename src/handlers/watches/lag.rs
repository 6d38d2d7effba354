//! How far behind the log each watch is.

use jobledger_projections::{sql::Listing, watches::Watch};
use jobledger_schema::WatchId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    handlers::views::watch::WatchView,
    log::{backlog, reader},
    operations::{
        Call,
        input::Paging,
        reply::{List, Reply},
    },
    rules::Result,
};

#[derive(Serialize, JsonSchema)]
pub struct LagView {
    #[serde(flatten)]
    watch: WatchView,
    /// The age of the oldest event that it has yet to settle. Null when there is none.
    lag_seconds: Option<u64>,
}

pub async fn list(call: Call, input: Paging<WatchId>) -> Result<Reply<List<LagView>>> {
    let (db, (page, limit)) = (&call.log().db, super::page(&call, input).await?);
    let mut rows = Vec::new();
    for (pending, watch) in page.rows {
        let oldest = if pending > 0 { backlog::oldest(db, &watch).await? } else { None };
        rows.push((watch, pending, oldest));
    }
    let events = reader::headings(db, rows.iter().filter_map(|row| row.2).collect()).await?;
    let now = call.now();
    let view = |(watch, pending, oldest): &(Watch, usize, Option<_>)| {
        let lag_seconds =
            oldest.and_then(|seq| Some(now.since(events.get(&seq)?.created).as_secs()));
        Ok(LagView { watch: WatchView::new(watch, *pending), lag_seconds })
    };
    call.reply_page(Listing { rows, head_seq: page.head_seq }, limit, view).await
}
