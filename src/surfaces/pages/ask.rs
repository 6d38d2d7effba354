//! A party's page: what they are asked, and all that they can do about it.

use askama::Template;
use jobledger_schema::{Act, AskStatus, Dollars, Timestamp, brand::Span, event::By};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    form::Form,
    multipart,
    shown::{Entry, Layout},
    visit::{Outcome, Result, Visit, is_a_moment_ago},
    words,
};
use crate::{
    operations::Site,
    rules::{Code, Refusal},
};

#[derive(Deserialize)]
struct Ask {
    to: Act,
    status: AskStatus,
    expires_at: Timestamp,
    completed: Option<Completed>,
    service_name: String,
    party: Value,
    items: Vec<Item>,
    choices: Vec<String>,
    scope: Option<String>,
    lasts: Option<Span>,
    shown: Map<String, Value>,
    shown_sha256: String,
    needs_code: bool,
    code_goes_to: Option<String>,
    codes_used_up: bool,
    dates: Vec<String>,
    ending_costs_usd: Dollars,
    can_revoke: bool,
    answers: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Completed {
    at: Timestamp,
    by: By,
    granted_until: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    label: String,
    required: bool,
}

impl Item {
    fn field(&self, part: &str) -> String {
        format!("answers.{}{part}", self.id)
    }
}

impl Ask {
    /// The page's heading, its button, and its heading once that was pressed.
    fn wording(&self) -> (&'static str, &'static str, &'static str) {
        match self.to {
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
        let items = self.items.iter().map(|item| item.field(""));
        match self.to {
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
        let sound = self.items.iter().filter(|item| form.error(&item.field("")).is_none());
        sound.flat_map(|item| [item.field(".url"), item.field(".name")]).collect()
    }

    /// Whether the record already has just what this post says, as after a second tap or a reload.
    fn has_recorded(&self, form: &Form, now: Timestamp) -> bool {
        let (Some(answers), Some(done), AskStatus::Completed) =
            (&self.answers, &self.completed, self.status)
        else {
            return false;
        };
        let answers = Value::Object(answers.clone());
        let recorded = |field: &str| {
            let path = field.strip_prefix("answers.").unwrap_or(field).split('.');
            path.fold(&answers, |value, name| &value[name]).as_str().unwrap_or_default()
        };
        let is_same = |field: &String| recorded(field) == form.value(field);
        let mut offered =
            form.fields().filter_map(|(name, it)| Some((name.strip_suffix(".refused")?, it)));
        form.value("do").is_empty()
            && match (self.to, offered.next()) {
                (Act::Consent | Act::Grant, _) => true,
                (Act::Upload, Some((field, name))) => {
                    recorded(&format!("{field}.name")) == name && is_a_moment_ago(done.at, now)
                }
                // Two taps at once each put the files, which then have two addresses.
                (Act::Upload, None) => self.items.iter().all(|item| is_same(&item.field(".name"))),
                _ => self.fields().iter().all(is_same),
            }
    }

    /// What ending the order here does to its price.
    fn cost_of_ending(&self) -> String {
        let payer = if self.party == "buyer" { "You" } else { "The buyer" };
        match self.ending_costs_usd.0 {
            free if free.is_zero() => "Nothing is charged for it.".into(),
            price => format!(
                "{payer} will still be charged its full price of {price}, because it has already \
                 been filed or delivered, or is being filed now."
            ),
        }
    }

    fn party_name(&self) -> Option<&str> {
        self.party["name"].as_str()
    }

    /// What the party sent, under the labels that they saw.
    fn replies(&self, layout: &Layout) -> Vec<Entry> {
        let entry = |(name, value): (&String, &Value)| {
            let item = self.items.iter().find(|item| item.id == *name);
            let label = item.map_or_else(|| words::label(name), |item| item.label.clone());
            Entry { source: String::new(), label, lines: layout.lines(value) }
        };
        self.answers.iter().flatten().filter(|(name, _)| *name != "agree").map(entry).collect()
    }
}

#[derive(Template)]
#[template(path = "ask/open.html")]
struct OpenPage {
    site: Site,
    ask: Ask,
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
    ask: Ask,
    shown: Vec<Entry>,
    replies: Vec<Entry>,
    form: Form,
}

impl ClosedPage {
    fn heading(&self) -> &'static str {
        match self.ask.status {
            _ if self.form.problem.is_some() => "This was not recorded",
            AskStatus::Declined => "You declined",
            AskStatus::Revoked => "You took this back",
            _ if self.ask.to == Act::Grant && !self.ask.can_revoke => "Your permission has ended",
            _ => self.ask.wording().2,
        }
    }
}

enum Posted {
    /// The ask is no longer what it was.
    Acted,
    Delegated(Option<String>),
    Nothing,
}

async fn post(visit: &Visit<'_>, id: &str, ask: &Ask, form: &mut Form) -> Result<Posted> {
    let on_ask = json!({ "id": id });
    if !form.value("resend").is_empty() {
        visit.mail_code("ask.code", on_ask, form).await?;
        return Ok(Posted::Nothing);
    }
    if form.value("cost").parse().is_ok_and(|shown: i64| shown < ask.ending_costs_usd.0.0) {
        let reason = format!("Ending the order has come to cost more. {}", ask.cost_of_ending());
        return Err(Refusal::new(Code::WrongStatus, reason).into());
    }
    let (operation, arguments) = match form.value("do") {
        "delegate" => {
            let arguments = form.arguments(on_ask, &["code"]);
            let key: Value = visit.call_once("ask.delegate", arguments, form).await?;
            return Ok(Posted::Delegated(key["secret"].as_str().map(String::from)));
        }
        "revoke" => ("ask.revoke", on_ask),
        "decline" => {
            let arguments = form.arguments(json!({ "id": id, "decline": true }), &["decline"]);
            return visit
                .call_once("ask.complete", arguments, form)
                .await
                .map(|IgnoredAny| Posted::Acted);
        }
        _ => {
            let mut arguments = form.arguments(on_ask, &["code", "shown_sha256"]);
            if ask.to.fills_items() {
                arguments["answers"] = json!({});
            }
            ("ask.complete", form.arguments(arguments, &ask.fields()))
        }
    };
    visit.call(operation, arguments).await.map(|IgnoredAny| Posted::Acted)
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let query = format!("?t={}", visit.by_link());
    let boundary = multipart::boundary(visit).filter(|_| visit.is_post());
    // Text is read first, so that a link which has stopped does not lose it.
    let mut form = if boundary.is_none() { visit.form().await? } else { Form::default() };
    let mut ask: Ask = visit.call("ask.get", json!({ "id": id })).await?;
    if let Some(boundary) = boundary {
        form = multipart::read(visit, id, boundary).await?;
    }
    let mut delegated_key = None;
    if visit.is_post() && form.problem.is_none() {
        let posted = post(visit, id, &ask, &mut form).await;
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
        ask = visit.call("ask.get", json!({ "id": id })).await.unwrap_or(ask);
        if ask.has_recorded(&form, visit.node.log.clock.now()) {
            return Ok(visit.reload());
        }
    }

    let (site, wants_code) = (visit.node.site(), form.wants_code());
    let layout = Layout { node: visit.node, query: &query };
    let (shown, replies) = (layout.entries(&ask.shown), ask.replies(&layout));
    if ask.status != AskStatus::Open {
        return visit.show(form.status(), &ClosedPage { site, ask, shown, replies, form });
    }
    let (status, is_delegating) =
        (form.status(), [form.value("do"), form.value("resend")].contains(&"delegate"));
    visit.show(
        status,
        &OpenPage { site, ask, shown, form, wants_code, is_delegating, delegated_key },
    )
}
