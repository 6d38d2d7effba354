//! `next`: a call that is ready to send, over HTTP or as a tool.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    operations::{Context, Node, Row, row::encode, rows},
    rules::{Handover, NextCall},
};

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

impl Next {
    /// `None` if this caller may not make it.
    pub fn for_caller(caller: &Context, call: NextCall) -> Option<Self> {
        let kind = caller.principal.as_ref().map(|principal| principal.caller);
        let callers = rows::named(call.operation).and_then(|row| row.callers);
        let may_call = callers.is_none_or(|all| kind.is_some_and(|kind| all.contains(&kind)));
        may_call.then(|| Self::new(&caller.node, call))?
    }

    pub fn new(node: &Node, mut call: NextCall) -> Option<Self> {
        call.arguments.extend(call.fill.iter().map(|name| (name.clone(), Value::Null)));
        if let Some(Handover { url, .. }) = &call.handover {
            let http = format!("GET {url}");
            let NextCall { operation: action, arguments, fill, handover } = call;
            return Some(Self { action, handover, tool: None, arguments, http, fill });
        }
        let row = rows::named(call.operation)?;
        let mut http =
            format!("{} {}{}", row.method, node.public_url, row.path_with(&call.arguments));
        if row.is_read() {
            let given = call.arguments.iter().filter(|(_, value)| !value.is_null());
            let in_query = given.filter(|(name, _)| !row.has_in_path(name));
            for (index, (name, value)) in in_query.enumerate() {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                http.extend([
                    if index == 0 { "?" } else { "&" },
                    &encode(name),
                    "=",
                    &encode(&text),
                ]);
            }
        }
        let service = call.arguments.get("service").and_then(Value::as_str);
        let tool = tool_name(node, row, service);
        Some(Self {
            action: row.name,
            handover: None,
            tool,
            arguments: call.arguments,
            http,
            fill: call.fill,
        })
    }

    /// Where the tool's name says which Service, `arguments` need not: the URL says it instead.
    pub fn with_service_in_the_name(mut self, node: &Node) -> Self {
        let is_named = |row| node.tools().is_ok_and(|tools| tools.is_named_for_a_service(row));
        if self.tool.is_some() && rows::named(self.action).is_some_and(is_named) {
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

/// A row's tool. Ordering may have one for each Service on sale.
pub fn tool_name(node: &Node, row: &Row, service: Option<&str>) -> Option<String> {
    node.tools().ok()?.name(row, service)
}
