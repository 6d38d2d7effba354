//! `next`: a call that is ready to send, over HTTP or as a tool.

use jobledger_schema::{Id, event::Quoted};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{AnyOperation, Context, Node, operation::encode};
use crate::rules::{Handover, NextCall};

/// What to do next, before it has a route and a tool.
pub enum Plan {
    /// An operation, its arguments, and those that the caller must supply first.
    Call(&'static AnyOperation, Map<String, Value>, Vec<String>),
    Person(Handover),
}

impl Plan {
    pub fn new(operation: &'static AnyOperation) -> Self {
        Self::Call(operation, Map::new(), Vec::new())
    }

    pub fn repeating(call: &Context) -> Self {
        Self::Call(call.operation, call.arguments.clone(), Vec::new())
    }

    pub fn on(operation: &'static AnyOperation, id: impl Id) -> Self {
        Self::new(operation).with("id", id.to_string())
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        if let Self::Call(_, arguments, _) = &mut self {
            arguments.insert(name.into(), value.into());
        }
        self
    }

    pub fn filling(mut self, names: impl IntoIterator<Item = String>) -> Self {
        if let Self::Call(.., fill) = &mut self {
            fill.extend(names);
        }
        self
    }
}

/// Call `tool` with `arguments`, or send them as the JSON body of `http`. A GET has them in its URL,
/// apart from those in `fill`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Next {
    #[serde(rename = "do")]
    pub action: &'static str,
    #[serde(flatten)]
    pub handover: Option<Handover>,
    pub tool: Option<String>,
    pub arguments: Map<String, Value>,
    pub http: String,
    /// Arguments that are null, and that the caller must supply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fill: Vec<String>,
}

impl Context {
    pub fn plan(&self, next: NextCall) -> Plan {
        (self.node.registry.plan)(next, self)
    }

    /// `None` if this caller may not make it.
    pub fn next(&self, plan: Plan) -> Option<Next> {
        let (operation, mut arguments, mut fill) = match plan {
            Plan::Call(operation, arguments, fill) => (operation, arguments, fill),
            Plan::Person(handover) => return Some(Next::handing_over(handover)),
        };
        let needs_no_key = operation.callers.is_none() || operation.makes_offers;
        self.principal.as_ref().map_or(needs_no_key, |it| it.may_call(operation)).then_some(())?;
        let is_secret = |name: &&String| operation.is_write_only(name) && !fill.contains(name);
        let given = arguments.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name);
        fill.extend(Vec::from_iter(given.filter(is_secret).cloned()));
        arguments.extend(fill.iter().map(|name| (name.clone(), Value::Null)));
        let (method, home) = (operation.method, &self.node.public_url);
        let mut http = format!("{method} {home}{}", operation.path_with(&arguments));
        if operation.is_read() {
            let given = arguments.iter().filter(|(_, value)| !value.is_null());
            let in_query = given.filter(|(name, _)| !operation.has_in_path(name));
            for (index, (name, value)) in in_query.enumerate() {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                let joint = if index == 0 { "?" } else { "&" };
                http.extend([joint, &encode(name), "=", &encode(&text)]);
            }
        }
        let service = arguments.get("service").and_then(Value::as_str);
        let tool = tool_name(&self.node, operation, service);
        Some(Next { action: operation.name, handover: None, tool, arguments, http, fill })
    }
}

impl Node {
    /// One of a buyer's own pages, where it is `to` act once it has signed in.
    pub fn account_page(&self, path: &str, to: &'static str) -> NextCall {
        NextCall::HandToPerson(Handover {
            about: None,
            url: format!("{}/account{path}", self.public_url),
            party: Quoted::Known(Some("buyer".into())),
            to,
            items: Vec::new(),
            expires_at: None,
        })
    }
}

impl Next {
    pub(super) fn handing_over(handover: Handover) -> Self {
        let about = handover.about.clone().map(|(noun, id)| (noun.into(), id.into()));
        Self {
            action: "hand_to_person",
            http: format!("GET {}", handover.url),
            handover: Some(handover),
            tool: None,
            arguments: Map::from_iter(about),
            fill: Vec::new(),
        }
    }

    /// Where the tool's name says which Service, `arguments` need not: the URL says it instead.
    pub fn with_service_in_the_name(mut self, node: &Node) -> Self {
        let names_it = |tool: &String| {
            node.tools().is_ok_and(|tools| tools.get(tool).is_some_and(|it| it.service.is_some()))
        };
        if self.tool.as_ref().is_some_and(names_it) {
            move_service_to_url(&mut self.arguments, &mut self.http);
        }
        self
    }
}

pub fn move_service_to_url(arguments: &mut Map<String, Value>, http: &mut String) {
    if let Some(Value::String(service)) = arguments.shift_remove("service") {
        http.extend(["?service=", &encode(&service)]);
    }
}

/// An operation's tool. Ordering may have one for each Service on sale.
pub fn tool_name(node: &Node, operation: &AnyOperation, service: Option<&str>) -> Option<String> {
    node.tools().ok()?.name(operation, service)
}
