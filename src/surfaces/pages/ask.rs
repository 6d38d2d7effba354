//! A party's page: what they are asked, and all that they can do about it.

use askama::Template;
use jobledger_schema::{Act, AskStatus, Timestamp, event::By};
use serde_json::{Value, json};

use super::{
    form::Form,
    multipart,
    shown::{Entry, Layout},
    visit::{Outcome, Result, Visit, is_a_moment_ago},
    words,
};
use crate::{
    handlers::{
        asks::{self, AskPage},
        views::ask::ItemView,
    },
    operations::{Site, input::ById},
    rules::{Code, Error},
    surfaces::pages::visit::id_in,
};

impl ItemView {
    fn field(&self, part: &str) -> String {
        format!("answers.{}{part}", self.id)
    }
}

impl AskPage {
    /// The page's heading, its button, and its heading once that was pressed.
    fn wording(&self) -> (&'static str, &'static str, &'static str) {
        match self.ask.to {
            Act::Answer => ("Your answers are needed", "Send answers", "Your answers were sent"),
            Act::Upload => ("Your files are needed", "Send files", "Your files were sent"),
            Act::Sign => ("Read and sign", "Sign", "Signed"),
            Act::Consent => ("Your consent is needed", "Give consent", "You gave your consent"),
            Act::Decide => {
                ("Your decision is needed", "Confirm decision", "Your decision was sent")
            }
            Act::Direct => ("Who acts next?", "Name this person", "You named who acts next"),
            Act::Grant => ("Your permission is needed", "Give permission", "You gave permission"),
        }
    }

    /// The fields of the form that does the act.
    fn fields(&self) -> Vec<String> {
        let items = self.statement.items.iter().map(|item| item.field(""));
        match self.ask.to {
            Act::Answer => items.collect(),
            Act::Upload => items.chain(self.kept_fields(&Form::default())).collect(),
            Act::Sign => vec!["name".into()],
            Act::Consent | Act::Grant => vec!["agree".into()],
            Act::Decide => vec!["choice".into()],
            Act::Direct => vec!["person.name".into(), "person.email".into()],
        }
    }

    /// The fields that stand for files which arrived with an earlier post, and were not refused.
    fn kept_fields(&self, form: &Form) -> Vec<String> {
        let sound =
            self.statement.items.iter().filter(|item| form.error(&item.field("")).is_none());
        sound.flat_map(|item| [item.field(".url"), item.field(".name")]).collect()
    }

    /// Whether the record already has just what this post says, as after a second tap or a reload.
    fn has_recorded(&self, form: &Form, now: Timestamp) -> bool {
        let (answers @ Value::Object(_), Some(done), AskStatus::Completed) =
            (self.answers.to_value(), &self.ask.completed, self.ask.status)
        else {
            return false;
        };
        let recorded = |field: &str| {
            let path = field.strip_prefix("answers.").unwrap_or(field).split('.');
            path.fold(&answers, |value, name| &value[name]).as_str().unwrap_or_default()
        };
        let is_same = |field: &String| recorded(field) == form.value(field);
        let mut offered =
            form.fields().filter_map(|(name, it)| Some((name.strip_suffix(".refused")?, it)));
        form.value("do").is_empty()
            && match (self.ask.to, offered.next()) {
                (Act::Consent | Act::Grant, _) => true,
                (Act::Upload, Some((field, name))) => {
                    recorded(&format!("{field}.name")) == name && is_a_moment_ago(done.at, now)
                }
                // Two taps at once each put the files, which then have two addresses.
                (Act::Upload, None) => {
                    self.statement.items.iter().all(|item| is_same(&item.field(".name")))
                }
                _ => self.fields().iter().all(is_same),
            }
    }

    /// What ending the order here does to its price.
    fn cost_of_ending(&self) -> String {
        let payer = if self.party.to_value() == "buyer" { "You" } else { "The buyer" };
        match self.ending_costs_usd.0 {
            free if free.is_zero() => "Nothing is charged for it.".into(),
            price => format!(
                "{payer} will still be charged its full price of {price}, because it has already \
                 been filed or delivered, or is being filed now."
            ),
        }
    }

    fn party_name(&self) -> Option<String> {
        self.party.to_value()["name"].as_str().map(String::from)
    }

    /// What the party sent, under the labels that they saw.
    fn replies(&self, layout: &Layout) -> Vec<Entry> {
        let entry = |(name, value): (&String, &Value)| {
            let item = self.statement.items.iter().find(|item| item.id == *name);
            let label = item.map_or_else(|| words::label(name), |item| item.label.clone());
            Entry { source: String::new(), label, lines: layout.lines(value) }
        };
        let answers = self.answers.to_value();
        let answers = answers.as_object().into_iter().flatten();
        answers.filter(|(name, _)| *name != "agree").map(entry).collect()
    }
}

#[derive(Template)]
#[template(path = "ask/open.html")]
struct OpenPage {
    site: Site,
    page: AskPage,
    shown: Vec<Entry>,
    form: Form,
    wants_code: bool,
    /// Whether the post came from the form that makes a delegated key.
    is_delegating: bool,
    delegated_key: Option<String>,
}

#[derive(Template)]
#[template(path = "ask/closed.html")]
struct ClosedPage {
    site: Site,
    page: AskPage,
    shown: Vec<Entry>,
    replies: Vec<Entry>,
    form: Form,
}

impl ClosedPage {
    fn heading(&self) -> &'static str {
        match self.page.ask.status {
            _ if self.form.problem.is_some() => "This was not recorded",
            AskStatus::Declined => "You declined",
            AskStatus::Revoked => "You took this back",
            _ if self.page.ask.to == Act::Grant && !self.page.can_revoke => {
                "Your permission has ended"
            }
            _ => self.page.wording().2,
        }
    }
}

enum Posted {
    /// The ask is no longer what it was.
    Acted,
    Delegated(Option<String>),
    Nothing,
}

async fn post(visit: &Visit<'_>, page: &AskPage, form: &mut Form) -> Result<Posted> {
    let id = page.ask.id;
    let on_ask = json!({ "id": id });
    if !form.value("resend").is_empty() {
        visit.mail_code(&asks::SEND_CODE, on_ask, form).await?;
        return Ok(Posted::Nothing);
    }
    if form.value("cost").parse().is_ok_and(|shown: i64| shown < page.ending_costs_usd.0.0) {
        let reason = format!("Ending the order has come to cost more. {}", page.cost_of_ending());
        return Err(Error::refused(Code::WrongStatus, reason).into());
    }
    match form.value("do") {
        "delegate" => {
            let reply = visit.submit_once(&asks::DELEGATE, form.arguments(on_ask, &["code"]), form);
            return Ok(Posted::Delegated(reply.await?.into_first_object()?.secret));
        }
        "revoke" => drop(visit.call(&asks::REVOKE, ById { id }).await?),
        "decline" => {
            let arguments = form.arguments(json!({ "id": id, "decline": true }), &["decline"]);
            visit.submit_once(&asks::COMPLETE, arguments, form).await?;
        }
        _ => {
            let mut arguments = form.arguments(on_ask, &["code", "shown_sha256"]);
            if page.ask.to.fills_items() {
                arguments["answers"] = json!({});
            }
            visit.submit(&asks::COMPLETE, form.arguments(arguments, &page.fields())).await?;
        }
    }
    Ok(Posted::Acted)
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let query = format!("?t={}", visit.by_link());
    let boundary = multipart::boundary(visit).filter(|_| visit.is_post());
    // Text is read first, so that a link which has stopped does not lose it.
    let mut form = if boundary.is_none() { visit.form().await? } else { Form::default() };
    let id = id_in(id)?;
    let mut page = visit.call(&asks::GET, ById { id }).await?;
    if let Some(boundary) = boundary {
        form = multipart::read(visit, id, boundary).await?;
    }
    let mut delegated_key = None;
    if visit.is_post() && form.problem.is_none() {
        let posted = post(visit, &page, &mut form).await;
        match form.note(posted) {
            Some(Posted::Acted) => return Ok(visit.reload()),
            Some(Posted::Delegated(key)) => {
                form.forget(&["do", "code"]);
                delegated_key = key;
            }
            Some(Posted::Nothing) | None => {}
        }
    }
    if form.problem.is_some() {
        // Another tab, or the first of two taps, may have got there first.
        page = visit.call(&asks::GET, ById { id }).await.unwrap_or(page);
        if page.has_recorded(&form, visit.node.log.clock.now()) {
            return Ok(visit.reload());
        }
    }

    let (site, wants_code) = (visit.node.site(), form.wants_code());
    let layout = Layout { node: visit.node, query: &query };
    let (shown, replies) = (layout.entries(&page.statement.shown), page.replies(&layout));
    if page.ask.status != AskStatus::Open {
        return visit.show(form.status(), &ClosedPage { site, page, shown, replies, form });
    }
    let (status, is_delegating) =
        (form.status(), [form.value("do"), form.value("resend")].contains(&"delegate"));
    visit.show(
        status,
        &OpenPage { site, page, shown, form, wants_code, is_delegating, delegated_key },
    )
}
