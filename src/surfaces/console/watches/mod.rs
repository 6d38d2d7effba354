//! Watches, their attempts, and sending again.

use askama::Template;
use jobledger_schema::{DeliveryStatus, WatchCondition, WatchId, WatchStatus};

use super::{
    ROOT,
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    notice::{self, Deed},
    text::{Count, Moment, Short},
    typed,
};
use crate::{
    handlers::{
        self,
        views::watch::{AttemptView, WatchView},
        watches::{
            self, ReplayInput,
            deliveries::{AttemptWithReply, DeliveryView, ListInput},
            lag::LagView,
        },
    },
    log::backlog::PENDING_MAX,
    operations::{
        List,
        input::{ById, Paging, Whole},
    },
    rules,
    surfaces::pages::{visit::Outcome, words::label},
};

impl WatchView {
    pub fn address(&self) -> String {
        self.url.text().unwrap_or_else(|| "(erased)".into())
    }

    pub fn backlog(&self) -> String {
        self.pending.grouped() + if self.pending < PENDING_MAX { "" } else { "+" }
    }

    pub fn condition(&self) -> WatchCondition {
        match self.status {
            _ if self.failing => WatchCondition::Failing,
            WatchStatus::Active => WatchCondition::Active,
            WatchStatus::Paused => WatchCondition::Paused,
            WatchStatus::Disabled | WatchStatus::Deleted => WatchCondition::Disabled,
        }
    }
}

impl AttemptView {
    fn outcome(&self) -> String {
        let error = || self.error.map(|error| label(error.as_str())).unwrap_or_default();
        self.status.map_or_else(error, |status| format!("HTTP {status}"))
    }
}

#[derive(Template)]
#[template(path = "console/watches.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    watches: List<LagView>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let (status, Paging { limit, starting_after }) =
        (console.frame.parsed("status")?, console.frame.paging()?);
    let input = watches::ListInput { status, limit, starting_after };
    let watches = console.visit.call(&watches::LAG, input).await?;
    let names = Names::of(console, watches.data.iter().filter_map(|it| it.watch.buyer)).await?;
    console.show(&ListPage { frame: &console.frame, watches, names })
}

#[derive(Template)]
#[template(path = "console/watch.html")]
struct WatchPage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    deliveries: List<DeliveryView>,
    names: Names,
    news: Option<Deed>,
}

pub async fn page(console: &Console<'_>, id: WatchId) -> Outcome {
    let Console { visit, frame } = console;
    let watch = visit.call(&watches::GET, ById { id }).await?;
    let (status, Paging { limit, starting_after }) = (frame.parsed("status")?, frame.paging()?);
    let deliveries =
        visit.call(&watches::DELIVERIES, ListInput { id, status, limit, starting_after }).await?;
    let names = Names::of(console, watch.buyer.into_iter()).await?;
    // A receiver that is still down can disable the watch again before this page is read.
    let news = notice::news(console)
        .filter(|it| *it != Deed::Resumed || watch.status == WatchStatus::Active);
    notice::once(console, console.show(&WatchPage { frame, watch, deliveries, names, news })?)
}

/// Sends one event again, or all that failed.
pub async fn replay(console: &mut Console<'_>, id: WatchId) -> Outcome {
    let form = console.visit.form().await?;
    let seq = Some(form.value("seq")).filter(|it| !it.is_empty());
    let seq = seq.map(|text| typed::seq("seq", text)).transpose()?;
    // A failed delivery is found as such even if the watch no longer has its type.
    let only_failed = seq.is_none() || console.frame.asked("failed").is_some();
    let before = console.visit.call(&watches::GET, ById { id }).await?;
    let (after, through) = (seq.map(|seq| Whole((seq - 1).max(0))), seq.map(Whole));
    let input = ReplayInput { id, after, through, only_failed: Some(only_failed) };
    console.visit.call(&watches::REPLAY, input).await?;
    let deed =
        if only_failed && before.failed == 0 { Deed::NothingToReplay } else { Deed::Replayed };
    Ok(notice::go_to(console, &format!("{ROOT}/watches/{id}"), deed))
}

pub async fn resume(console: &Console<'_>, id: WatchId) -> Outcome {
    console.visit.call(&watches::RESUME, ById { id }).await?;
    Ok(notice::go_to(console, &format!("{ROOT}/watches/{id}"), Deed::Resumed))
}
