//! The page where a clock's owner acts.
//!
//! Its address opens nothing by itself, since it is handed to those who may not act. A member comes
//! with their session. A buyer has none, and types their key instead.

use askama::Template;
use jobledger_schema::{ClockId, ClockOwner, ClockStatus};
use serde_json::json;

use super::{
    form::Form,
    sign_in::{returning_here, session_ended},
    visit::{Outcome, Result, Visit},
    words,
};
use crate::{
    handlers::{
        clocks::{self, ClockView},
        subjects::{self, SubjectView},
    },
    operations::{Site, input::ById},
    rules::Code,
    surfaces::pages::visit::id_in,
};

#[derive(Template)]
#[template(path = "clock.html")]
struct ClockPage {
    site: Site,
    /// `None` until the visitor has shown that they may see it.
    shown: Option<(ClockView, SubjectView)>,
    form: Form,
}

impl ClockPage {
    /// What this post had that a closed clock does not. A repeat of its act is no refusal, whatever its note.
    fn unrecorded(&self, clock: &ClockView) -> Vec<(String, String)> {
        let is_kept = self.form.problem.is_none()
            && ["", &clock.note.text().unwrap_or_default()].contains(&self.form.value("note"));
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
    let (site, id) = (visit.node.site(), id_in(id)?);
    let mut clock = match visit.call(&clocks::GET, ById { id }).await {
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
    if let Some(answer) = act(visit, id, &mut form).await.transpose() {
        clock = match form.note(answer) {
            Some(clock) => clock,
            None => visit.call(&clocks::GET, ById { id }).await?,
        };
    }
    let subject = visit.call(&subjects::GET, ById { id: clock.subject }).await?;
    visit.show(form.status(), &ClockPage { site, shown: Some((clock, subject)), form })
}

/// Does what the button that was pressed stands for, if it is one of a clock's.
async fn act(visit: &Visit<'_>, id: ClockId, form: &mut Form) -> Result<Option<ClockView>> {
    const UNUSED: &str = "That button does not record this. Clear it, or press one that does.";
    let arguments = form.arguments(json!({ "id": id }), &["choice", "note"]);
    Ok(Some(match form.value("act") {
        "ack" => {
            form.require_blank(&["choice", "note"], UNUSED)?;
            visit.submit(&clocks::ACK, arguments).await?
        }
        "satisfy" => {
            form.require_blank(&["choice"], UNUSED)?;
            visit.submit(&clocks::SATISFY, arguments).await?
        }
        "choose" => visit.submit(&clocks::CHOOSE, arguments).await?,
        _ => return Ok(None),
    }))
}
