//! The page where a clock's owner acts.
//!
//! Its address opens nothing by itself, since it is handed to those who may not act. A member comes
//! with their session. A buyer has none, and types their key instead.

use askama::Template;
use jobledger_schema::{ClockOwner, ClockStatus, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    form::Form,
    sign_in::{returning_here, session_ended},
    visit::{Outcome, Visit},
    words,
};
use crate::{operations::Site, rules::Code};

#[derive(Deserialize)]
struct Clock {
    label: String,
    status: ClockStatus,
    due_at: Timestamp,
    closed_at: Option<Timestamp>,
    choices: Vec<String>,
    choice: Option<String>,
    note: Option<String>,
    owner: ClockOwner,
    is_yours: bool,
    subject: String,
}

#[derive(Deserialize)]
struct Subject {
    kind: String,
    value: Option<String>,
}

#[derive(Template)]
#[template(path = "clock.html")]
struct ClockPage {
    site: Site,
    /// `None` until the visitor has shown that they may see it.
    shown: Option<(Clock, Subject)>,
    form: Form,
}

impl ClockPage {
    /// What this post had that a closed clock does not. A repeat of its act is no refusal, whatever its note.
    fn unrecorded(&self, clock: &Clock) -> Vec<(String, String)> {
        let is_kept = self.form.problem.is_none()
            && ["", clock.note.as_deref().unwrap_or_default()].contains(&self.form.value("note"));
        if is_kept { Vec::new() } else { self.form.written() }
    }

    fn wants_key(&self) -> bool {
        self.shown.as_ref().is_none_or(|(clock, _)| {
            clock.owner == ClockOwner::Buyer && clock.status.is_open() && !clock.is_yours
        })
    }
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let mut form = visit.form().await?;
    match form.value("key") {
        "" => visit.by_session()?,
        key => visit.by_key(key),
    }
    let (site, on_clock) = (visit.node.site(), json!({ "id": id }));
    let mut clock: Clock = match visit.call("clock.get", on_clock.clone()).await {
        Ok(clock) => clock,
        Err(it) if matches!(it.code, Code::KeyMissing | Code::KeyInvalid | Code::NotFound) => {
            // A member's post has no key.
            if !form.value("act").is_empty() && form.value("key").is_empty() {
                return session_ended(visit, form);
            }
            form.problem = visit.is_post().then_some(it);
            return returning_here(
                visit,
                visit.show(form.status(), &ClockPage { site, shown: None, form })?,
            );
        }
        Err(problem) => return Err(problem),
    };
    let act: Option<(_, &[&str])> = match form.value("act") {
        "ack" => Some(("clock.ack", &[])),
        "satisfy" => Some(("clock.satisfy", &["note"])),
        "choose" => Some(("clock.choose", &["choice", "note"])),
        _ => None,
    };
    if let Some((operation, fields)) = act {
        let unused: Vec<_> =
            ["choice", "note"].into_iter().filter(|it| !fields.contains(it)).collect();
        form.refuse_unless_blank(
            &unused,
            "That button does not record this. Clear it, or press one that does.",
        );
        if form.problem.is_none() {
            let answer = visit.call(operation, form.arguments(on_clock.clone(), fields)).await;
            clock = match form.note(answer) {
                Some(clock) => clock,
                None => visit.call("clock.get", on_clock).await?,
            };
        }
    }
    let subject = visit.call("subject.get", json!({ "id": clock.subject })).await?;
    visit.show(form.status(), &ClockPage { site, shown: Some((clock, subject)), form })
}
