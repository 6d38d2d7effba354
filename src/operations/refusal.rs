//! The one shape of every refusal.

use jobledger_projections::sql;
use jobledger_schema::{RequestId, text::nearest};
use schemars::{JsonSchema, Schema};
use serde::Serialize;

use super::{
    AnyOperation, Context, Node,
    arguments::is_blank,
    next::{Next, Plan},
    schemas::{of_output, tag},
};
use crate::rules::{Code, Refusal};

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename = "BLOCKED")]
#[schemars(transform = tag("type", "BLOCKED"))]
struct Blocked<'a> {
    category: &'static str,
    code: Code,
    reason: &'a str,
    param: Option<&'a str>,
    next: Option<Next>,
    docs: String,
    request_id: RequestId,
}

/// The schema of any refusal.
pub fn schema() -> Schema {
    of_output::<Blocked>()
}

impl AnyOperation {
    /// The schema of its refusals, with `code` narrowed to its own.
    pub fn refusals(&self) -> Schema {
        let mut schema = schema();
        if let Some(codes) = schema.pointer_mut("/properties/code/enum") {
            *codes = self.codes().into_iter().map(Code::as_str).collect();
        }
        schema
    }
}

pub fn render(node: &Node, id: RequestId, refusal: &Refusal, call: Option<&Context>) -> String {
    // A strict client throws away a refusal whose code is not in the operation's schema.
    if cfg!(debug_assertions)
        && let Some(call) = call.filter(|call| !call.operation.codes().contains(&refusal.code))
    {
        tracing::error!(
            "undeclared refusal: add {} to {}'s .refuses()",
            refusal.code,
            call.operation.name
        );
    }
    let next = call.and_then(|call| {
        let advised = refusal.next.as_deref().map(|next| call.plan(next.clone()));
        call.next(advised.or_else(|| corrected(call, refusal))?)
    });
    sql::to_state(&Blocked {
        category: refusal.code.category(),
        code: refusal.code,
        reason: &refusal.reason,
        param: refusal.param.as_deref(),
        next: next.map(|next| next.with_service_in_the_name(node)),
        docs: format!("{}/docs/errors/{}", node.public_url, refusal.code),
        request_id: id,
    })
}

/// The same call, with the arguments to fill in that would cure `refusal`, if it names any.
fn corrected(call: &Context, refusal: &Refusal) -> Option<Plan> {
    let operation = call.operation;
    if refusal.missing.is_empty() || operation.takes_bytes {
        return None;
    }
    let known = known_fields(call);
    let mut fill: Vec<_> =
        refusal.missing.iter().filter(|it| known.contains(it)).cloned().collect();
    let mut arguments = call.arguments.clone();
    for (name, value) in call.arguments.iter().filter(|(name, _)| !known.contains(name)) {
        arguments.shift_remove(name);
        let meant = nearest(name, known.iter().map(String::as_str));
        match meant.filter(|meant| call.arguments.get(*meant).is_none_or(is_blank)) {
            _ if operation.takes_service_fields && is_blank(value) => {}
            Some(meant) if fill.iter().any(|it| it == meant) => {}
            Some(meant) => fill.push(meant.into()),
            None if operation.is_read() => {}
            // Without it a write may do more than was asked: a refund of `sum` would refund all.
            None => return None,
        }
    }
    let is_changed = !fill.is_empty() || arguments.len() < call.arguments.len();
    let is_cured = is_changed && !fill.iter().any(|name| operation.has_in_path(name));
    is_cured.then_some(Plan::Call(operation, arguments, fill))
}

/// The names that a call may have. Until an order names a Service, any might be one of its fields.
fn known_fields(call: &Context) -> Vec<String> {
    let mut known: Vec<_> = call.operation.fields().map(String::from).collect();
    if call.operation.takes_service_fields {
        let catalog = call.log().catalog.get();
        let named = call.arguments.get("service").and_then(|it| it.as_str());
        match named.and_then(|id| call.edition(&catalog).ok()?.services.get(id)) {
            Some(sold) => known.extend(sold.service.input.iter().map(|it| it.name.clone())),
            None => known.extend(call.arguments.keys().cloned()),
        }
    }
    known
}
