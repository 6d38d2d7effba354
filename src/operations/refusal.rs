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
use crate::rules::{Code, Error, Flaw, NextCall, Refusal};

impl Code {
    pub const fn status(self) -> u16 {
        use Code::*;
        match self {
            InputInvalid | PolicyInvalid | BodyInvalid | VersionUnknown => 400,
            KeyMissing | KeyInvalid => 401,
            NotAllowed | NotLive | NeedsTheParty | NeedsTheOwner => 403,
            CapReached | FundsShort | QuotaReached => 403,
            NotFound => 404,
            KeyReused | WrongStatus | RevisionsUsed | LeaseLost | RefundTooLarge | LogDiverged => {
                409
            }
            LinkExpired => 410,
            RateLimited => 429,
            ApiError => 500,
        }
    }

    pub const fn category(self) -> &'static str {
        match self.status() {
            401 => "authentication",
            403 => "blocked",
            409 => "conflict",
            429 | 500.. => "unavailable",
            _ => "invalid_request",
        }
    }
}

impl Error {
    pub fn status(&self) -> u16 {
        match (self, self.refusal().and_then(|it| it.flaw)) {
            (Self::Unavailable(_), _) => 503,
            (_, Some(Flaw::WrongMethod)) => 405,
            (_, Some(Flaw::TooLarge)) => 413,
            (_, Some(Flaw::WrongMediaType)) => 415,
            (_, Some(Flaw::OutOfRange { .. })) => 416,
            (_, None) => self.code().status(),
        }
    }
}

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

pub fn render(node: &Node, id: RequestId, error: &Error, call: Option<&Context>) -> String {
    let code = error.code();
    // A strict client throws away a refusal whose code is not in the operation's schema.
    if cfg!(debug_assertions)
        && let Some(call) = call.filter(|call| !call.operation.codes().contains(&code))
    {
        tracing::error!("undeclared refusal: add {code} to {}'s .refuses()", call.operation.name);
    }
    let next = error.refusal().and_then(|refusal| match refusal.next.as_deref() {
        Some(NextCall::HandToPerson(handover)) => Some(Next::handing_over(handover.clone())),
        Some(next) => call?.next(call?.plan(next.clone())),
        None => call?.next(corrected(call?, refusal)?),
    });
    sql::to_state(&Blocked {
        category: code.category(),
        code,
        reason: error.reason(),
        param: error.refusal().and_then(|it| it.param.as_deref()),
        next: next.map(|next| next.with_service_in_the_name(node)),
        docs: format!("{}/docs/errors/{code}", node.public_url),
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
