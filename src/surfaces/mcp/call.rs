//! `tools/call`: an operation's answer, as words, as JSON text and as structured content.
//!
//! Some clients show a model only the text and others only the structure, so each is the whole answer.

use jobledger_schema::text::{self, listed, nearest};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Answer, Arguments, Client,
    elicitation::Elicits,
    protocol::{Capabilities, Era, Error, Message, Outcome},
};
use crate::{
    operations::{
        AnyOperation, Body, Effect, Response, Toolset,
        next::move_service_to_url,
        parse_body,
        tools::{Entry, Tools},
    },
    rules::Result,
    surfaces::words::Wording,
};

/// The status of an order that answers an OFFER.
const OFFERED: u16 = 200;

/// A call that has found its operation.
pub(super) struct ToolCall {
    pub operation: &'static AnyOperation,
    pub arguments: Result<Arguments>,
    pub era: Era,
    pub elicits: Elicits,
}

impl Client {
    pub(super) async fn call_tool(&self, message: &Message<'_>, era: Era) -> Outcome<Answer> {
        let name = message.require_subject("name")?;
        let mut tools = self.node.tools()?;
        if tools.get(name).is_none() {
            // Its Service may be a pinned version's, or one that another node published just now.
            tools = self.tools().await?;
        }
        let entry = self.find(&tools, name)?;
        let (arguments, elicits) = (arguments(entry, message), self.elicits(message, era));
        let call = ToolCall { operation: entry.operation, arguments, era, elicits };
        if let Some(events) = self.with_progress(message, &tools, &call) {
            // Once the stream has begun, it is too late for a 401.
            self.require_key().await?;
            return Ok(Answer::Stream(events));
        }
        let (result, response) = self.run(&tools, call).await;
        Ok(Answer::Called(result, response))
    }

    fn elicits(&self, message: &Message, era: Era) -> Elicits {
        let params = &message.params;
        let declares =
            params.meta.capabilities.as_ref().is_some_and(Capabilities::has_url_elicitation);
        match era {
            Era::Handshake if self.relays_elicitation => Elicits::ThroughTheRelay,
            Era::Stateless if declares && params.input_responses.is_none() => Elicits::InTheResult,
            _ => Elicits::Never,
        }
    }

    fn find<'t>(&self, tools: &'t Tools, name: &str) -> Outcome<&'t Entry> {
        let message = match tools.get(name) {
            Some(entry) if tools.offers(entry, self.toolset) => return Ok(entry),
            Some(entry) if tools.offers(entry, Toolset::Sandbox) => format!(
                "{name} is in the sandbox toolset. Connect with ?toolset=sandbox, or over stdio \
                 with --toolset sandbox."
            ),
            Some(_) => {
                format!("{name} is in the sandbox toolset. Use it in test mode, with a test key.")
            }
            None => format!(
                "There is no tool {name:.100}. tools/list has them all{}. \
                 No tool acts for a person: hand them the link in next.",
                self.hint(tools, name)
            ),
        };
        Err(Error::invalid_params(message))
    }

    /// `reorder_job` is a slip away from `order_job`, and would buy something else.
    fn hint(&self, tools: &Tools, name: &str) -> String {
        if ["order", "buy"].iter().any(|verb| name.to_lowercase().starts_with(verb)) {
            return format!(". To order, call {}", listed(&tools.order_names(), "or"));
        }
        let nearest = nearest(name, tools.listed(self.toolset).map(|(name, _)| name));
        nearest.map(|it| format!(", and the nearest is {it}")).unwrap_or_default()
    }

    /// Makes the call, and gives its result beside what else the operation answered.
    pub(super) async fn run(&self, tools: &Tools, call: ToolCall) -> (String, Response) {
        let mut response = self.call(call.operation, call.arguments).await;
        let mut json = std::mem::replace(&mut response.body, Body::Json(String::new())).into_json();
        if tools.is_named_for_a_service(call.operation) && response.status == OFFERED {
            json = for_the_same_tool(&json).unwrap_or(json);
        }
        let wording = Wording {
            noun: &tools.brand.settings.noun,
            names_service: tools.has_one_order_tool,
            command: None,
        };
        let is_error = response.status >= 400;
        let elicits = match call.elicits {
            // The client would repeat the call, and this one has had its effect.
            Elicits::InTheResult if call.operation.effect != Effect::Read && !is_error => {
                Elicits::Never
            }
            elicits => elicits,
        };
        let rest = self.elicit(elicits, &json).await.unwrap_or_else(|| match call.era {
            Era::Stateless => json!({ "resultType": "complete" }),
            Era::Handshake => json!({}),
        });
        let words = wording.of(&json);
        let result = ToolResult {
            content: [&words, &json].map(|text| TextBlock { text }),
            structured_content: serde_json::from_str(&json).unwrap_or(RawValue::NULL),
            is_error,
            rest,
        };
        (text::json(&result), response)
    }
}

fn arguments(entry: &Entry, message: &Message) -> Result<Arguments> {
    let mut arguments = parse_body(message.params.arguments.map_or("", |it| it.get()).as_bytes())?;
    if let Some(service) = &entry.service {
        entry.operation.add_text(&mut arguments, "service", service)?;
    }
    Ok(arguments)
}

/// An OFFER's `next` repeats the call, and this one named its Service by its tool.
fn for_the_same_tool(offer: &str) -> Option<String> {
    let mut offer: Value = offer.parse().ok()?;
    let next = offer.get_mut("next")?;
    let mut http = next["http"].as_str()?.to_owned();
    move_service_to_url(next["arguments"].as_object_mut()?, &mut http);
    next["http"] = http.into();
    Some(offer.to_string())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    content: [TextBlock<'a>; 2],
    structured_content: &'a RawValue,
    is_error: bool,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a str,
}
