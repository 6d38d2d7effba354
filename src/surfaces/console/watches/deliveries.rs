//! What a watch sent and what came back, and sending it again.

use askama::Template;
use jobledger_schema::{DeliveryStatus, EventId, Timestamp, WatchId};
use serde_json::{Value, json};

use super::{back_to, read, show_form};
use crate::{
    handlers::{
        views::watch::WatchView,
        watches::{
            self,
            deliveries::{AttemptWithReply, DeliveryView, DeliveryWithBody, GetInput, ListInput},
        },
    },
    operations::{List, input::Paging},
    rules,
    surfaces::{
        console::{
            frame::{Console, Frame},
            notice::{self, Deed},
            text::{Count, Moment, Short},
        },
        pages::{
            form::Form,
            visit::{Outcome, Result},
            words::label,
        },
    },
};

pub async fn list(console: &Console<'_>, id: WatchId) -> Result<List<DeliveryView>> {
    let Console { visit, frame } = console;
    let (status, Paging { limit, starting_after }) = (frame.parsed("status")?, frame.paging()?);
    let (from, to, tz) = (frame.boundary("from")?, frame.boundary("to")?, Some(frame.zone()?));
    let input = ListInput { id, status, from, to, tz, limit, starting_after };
    visit.call(&watches::DELIVERIES, input).await
}

#[derive(Template)]
#[template(path = "console/watch/delivery.html")]
struct DeliveryPage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    delivery: DeliveryView,
    body: String,
    form: Form,
}

impl DeliveryPage<'_> {
    fn indented_body(&self) -> String {
        self.body.parse::<Value>().map_or_else(|_| self.body.clone(), |json| format!("{json:#}"))
    }
}

pub async fn page(console: &Console<'_>, id: WatchId, event: EventId) -> Outcome {
    let (Console { visit, frame }, watch) = (console, read(console, id).await?);
    let DeliveryWithBody { delivery, body } =
        visit.call(&watches::DELIVERY, GetInput { id, event }).await?;
    console.show(&DeliveryPage { frame, watch, delivery, body, form: Form::default() })
}

/// Goes back to the page that had the button: the delivery's, or its watch's.
fn done(
    console: &Console<'_>,
    (id, event): (WatchId, EventId),
    form: &Form,
    deed: Deed,
) -> Outcome {
    let own_page = format!("{}/watches/{id}/deliveries/{event}", console.frame.root);
    Ok(match form.value("in_list") {
        "true" => back_to(console, id, deed),
        _ => notice::go_to(console, &own_page, deed),
    })
}

pub async fn replay_one(
    console: &Console<'_>,
    (id, event): (WatchId, EventId),
    form: &Form,
) -> Outcome {
    // A failed delivery is found as such even if the watch no longer has its type.
    let (seq, only_failed) = (event.seq(), form.value("only_failed") == "true");
    let range = json!({ "id": id, "after": seq - 1, "through": seq, "only_failed": only_failed });
    console.visit.submit_once(&watches::REPLAY, range, form).await?;
    done(console, (id, event), form, Deed::Replayed)
}

pub async fn skip(console: &Console<'_>, (id, event): (WatchId, EventId), form: &Form) -> Outcome {
    console.visit.submit(&watches::SKIP, json!({ "id": id, "seq": event.seq() })).await?;
    done(console, (id, event), form, Deed::Skipped)
}

#[derive(Template)]
#[template(path = "console/watch/replay.html")]
struct ReplayPage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    form: &'a Form,
}

/// Sends again all that failed, or all events, from a time on.
pub async fn replay_many(console: &Console<'_>, id: WatchId, mut form: Form) -> Outcome {
    let (Console { visit, frame }, watch) = (console, read(console, id).await?);
    if visit.is_post() {
        let only_failed = form.value("which") != "all";
        let fixed =
            json!({ "id": id, "only_failed": only_failed, "tz": console.frame.zone_name() });
        let arguments = form.arguments(fixed, &["from"]);
        let replayed = visit.submit_once(&watches::REPLAY, arguments, &form).await;
        if let Some(reply) = form.note(replayed) {
            // By a second tap, the first may have left nothing failed.
            let had_none = only_failed && watch.failed == 0 && !reply.is_repeated();
            let deed = if had_none { Deed::NothingToReplay } else { Deed::Replayed };
            return Ok(back_to(console, id, deed));
        }
    } else {
        form.set("which", "failed");
        form.set("from", &(frame.now - Timestamp::DAY).written("%Y-%m-%dT%H:%M"));
    }
    show_form(console, form.status(), &ReplayPage { frame, watch, form: &form })
}
