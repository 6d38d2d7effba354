//! Watches, their attempts, and sending again.

use askama::Template;
use jobledger_schema::{
    AttemptError, BuyerId, DeliveryStatus, DisabledBecause, EventId, JobId, Seq, Timestamp,
    WatchId, WatchStatus, event::EventType, event::TypeSet,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ROOT,
    frame::{Console, Frame, Listed},
    names::Names,
    notice::{self, Deed},
    text::{Count, Moment, Short},
};
use crate::{
    log::backlog::PENDING_MAX,
    surfaces::pages::{visit::Outcome, words::label},
};

#[derive(Deserialize)]
pub struct Watch {
    pub id: WatchId,
    buyer: Option<BuyerId>,
    url: Option<String>,
    types: Vec<String>,
    pub status: WatchStatus,
    disabled_because: Option<DisabledBecause>,
    pending: i64,
    pub failed: i64,
    last_success_at: Option<Timestamp>,
    last_error: Option<Attempt>,
    /// Only in a list.
    pub lag_seconds: Option<i64>,
}

impl Watch {
    pub fn address(&self) -> &str {
        self.url.as_deref().unwrap_or("(erased)")
    }

    pub fn backlog(&self) -> String {
        self.pending.grouped() + if self.pending < PENDING_MAX as i64 { "" } else { "+" }
    }

    /// A replay of what was delivered takes only the types that the watch has now.
    fn can_replay(&self, delivery: &Delivery) -> bool {
        let is_watched = || TypeSet::watched(&self.types).contains(delivery.event_type);
        match delivery.status {
            DeliveryStatus::Pending => false,
            status => status == DeliveryStatus::Failed || is_watched(),
        }
    }

    fn why_disabled(&self) -> Option<&'static str> {
        Some(match self.disabled_because? {
            DisabledBecause::Gone => "Its receiver answered 410 Gone.",
            DisabledBecause::Failing => {
                "A delivery ran out of retries, and none succeeded meanwhile."
            }
            DisabledBecause::KeyRevoked => "The key that set it up was revoked.",
            DisabledBecause::SecretLost => "The server no longer has the secret that signs for it.",
            DisabledBecause::UrlErased => "Its URL was erased.",
        })
    }
}

#[derive(Deserialize)]
struct Delivery {
    id: EventId,
    seq: Seq,
    event_type: EventType,
    job: Option<JobId>,
    status: DeliveryStatus,
    next_attempt_at: Option<Timestamp>,
    attempts: Vec<Attempt>,
}

#[derive(Deserialize)]
struct Attempt {
    at: Timestamp,
    duration_ms: i64,
    status: Option<u16>,
    error: Option<AttemptError>,
    replay: bool,
    reply: Option<String>,
}

impl Attempt {
    fn outcome(&self) -> String {
        let error = || self.error.map(|error| label(error.as_str())).unwrap_or_default();
        self.status.map_or_else(error, |status| format!("HTTP {status}"))
    }
}

#[derive(Template)]
#[template(path = "console/watches.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    watches: Listed<Watch>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let watches: Listed<Watch> = console.page_of("watch.lag", json!({})).await?;
    let names = Names::of(console, watches.data.iter().filter_map(|it| it.buyer)).await?;
    console.show(&ListPage { frame: &console.frame, watches, names })
}

#[derive(Template)]
#[template(path = "console/watch.html")]
struct WatchPage<'a> {
    frame: &'a Frame,
    watch: Watch,
    deliveries: Listed<Delivery>,
    names: Names,
    news: Option<Deed>,
}

pub async fn page(console: &Console<'_>, id: &str) -> Outcome {
    let Console { visit, frame } = console;
    let watch: Watch = visit.call("watch.get", json!({ "id": id })).await?;
    let filter = json!({ "id": id, "status": frame.asked("status") });
    let deliveries = console.page_of("watch.deliveries", filter).await?;
    let names = Names::of(console, watch.buyer.into_iter()).await?;
    // A receiver that is still down can disable the watch again before this page is read.
    let news = notice::news(console)
        .filter(|it| *it != Deed::Resumed || watch.status == WatchStatus::Active);
    notice::once(console, console.show(&WatchPage { frame, watch, deliveries, names, news })?)
}

/// Sends one event again, or all that failed.
pub async fn replay(console: &mut Console<'_>, id: &str) -> Outcome {
    let form = console.visit.form().await?;
    let arguments = match (form.value("seq"), form.value("seq").parse::<Seq>()) {
        ("", _) => json!({ "id": id, "only_failed": true }),
        (_, Ok(seq)) => {
            // A failed delivery is found as such even if the watch no longer has its type.
            let only_failed = console.frame.asked("failed").is_some();
            json!({ "id": id, "after": seq.saturating_sub(1), "through": seq, "only_failed": only_failed })
        }
        (not_a_seq, Err(_)) => json!({ "id": id, "through": not_a_seq }),
    };
    let before: Watch = console.visit.call("watch.get", json!({ "id": id })).await?;
    let is_in_vain = arguments["only_failed"] == true && before.failed == 0;
    let deed = if is_in_vain { Deed::NothingToReplay } else { Deed::Replayed };
    act(console, ("watch.replay", arguments), deed).await
}

pub async fn resume(console: &Console<'_>, id: &str) -> Outcome {
    act(console, ("watch.resume", json!({ "id": id })), Deed::Resumed).await
}

/// Calls an operation, and goes back to the watch.
async fn act(console: &Console<'_>, (operation, arguments): (&str, Value), deed: Deed) -> Outcome {
    let Watch { id, .. } = console.visit.call(operation, arguments).await?;
    Ok(notice::go_to(console, &format!("{ROOT}/watches/{id}"), deed))
}
