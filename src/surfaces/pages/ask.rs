//! A party's page: what they are asked, and all that they can do about it.

use askama::Template;
use jobledger_schema::{Act, AskStatus, Timestamp, brand::Span, event::By};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    form::Form,
    multipart,
    shown::{Entry, Layout},
    visit::{Outcome, Result, Visit},
    words,
};
use crate::operations::Site;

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
            Act::Upload => items.chain(self.kept_fields()).collect(),
            Act::Sign => vec!["name".into()],
            Act::Consent | Act::Grant => vec!["agree".into()],
            Act::Decide => vec!["choice".into()],
            Act::Direct => vec!["person.name".into(), "person.email".into()],
        }
    }

    /// The fields that stand for files which arrived with an earlier post.
    fn kept_fields(&self) -> Vec<String> {
        self.items.iter().flat_map(|item| [item.field(".url"), item.field(".name")]).collect()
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
            AskStatus::Declined => "You declined",
            AskStatus::Revoked => "You took this back",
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
        form.set("code", "");
        return visit.call("ask.code", on_ask).await.map(|IgnoredAny| Posted::Nothing);
    }
    let (row, arguments) = match form.value("do") {
        "delegate" => {
            let key: Value = visit.call("ask.delegate", form.arguments(on_ask, &["code"])).await?;
            return Ok(Posted::Delegated(key["secret"].as_str().map(String::from)));
        }
        "revoke" => ("ask.revoke", on_ask),
        "decline" => {
            ("ask.complete", form.arguments(json!({ "id": id, "decline": true }), &["decline"]))
        }
        _ => {
            let mut arguments = form.arguments(on_ask, &["code", "shown_sha256"]);
            if ask.to.fills_items() {
                arguments["answers"] = json!({});
            }
            ("ask.complete", form.arguments(arguments, &ask.fields()))
        }
    };
    visit.call(row, arguments).await.map(|IgnoredAny| Posted::Acted)
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let query = format!("?t={}", visit.by_link());
    let mut ask: Ask = visit.call("ask.get", json!({ "id": id })).await?;
    let mut form = match multipart::boundary(visit).filter(|_| visit.is_post()) {
        Some(boundary) => multipart::read(visit, id, boundary).await?,
        None => visit.form().await?,
    };
    let mut delegated_key = None;
    if visit.is_post() && form.problem.is_none() {
        let posted = post(visit, id, &ask, &mut form).await;
        match form.note(posted) {
            Some(Posted::Acted) => return Ok(visit.reload()),
            Some(Posted::Delegated(key)) => (form, delegated_key) = (Form::default(), key),
            Some(Posted::Nothing) => {}
            // Another tab, or the first of two clicks, may have got there first.
            None => ask = visit.call("ask.get", json!({ "id": id })).await.unwrap_or(ask),
        }
    }

    let (site, wants_code) = (visit.node.site(), form.wants_code());
    let layout = Layout { node: visit.node, query: &query };
    let (shown, replies) = (layout.entries(&ask.shown), ask.replies(&layout));
    if ask.status != AskStatus::Open {
        return visit.show(form.status(), &ClosedPage { site, ask, shown, replies, form });
    }
    let (status, is_delegating) = (form.status(), form.value("do") == "delegate");
    visit.show(
        status,
        &OpenPage { site, ask, shown, form, wants_code, is_delegating, delegated_key },
    )
}
