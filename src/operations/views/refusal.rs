//! The one shape of every refusal.

use jobledger_projections::sql;
use jobledger_schema::RequestId;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::Value;

use super::next::Next;
use crate::{
    operations::{
        Context, Node, Row,
        schemas::{of_output, tag},
    },
    rules::{Code, NextCall, Refusal},
};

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

impl Row {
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
    // A strict client throws away a refusal whose code is not in the row's schema.
    if cfg!(debug_assertions)
        && let Some(call) = call.filter(|call| !call.row.codes().contains(&refusal.code))
    {
        tracing::error!(
            "undeclared refusal: add {} to {}'s .refuses()",
            refusal.code,
            call.row.name
        );
    }
    let to_correct =
        call.filter(|_| matches!(refusal.code, Code::InputInvalid | Code::PolicyInvalid));
    let next = refusal.next.as_deref().cloned().or_else(|| Some(same_call(to_correct?, refusal)));
    sql::to_state(&Blocked {
        category: refusal.code.category(),
        code: refusal.code,
        reason: &refusal.reason,
        param: refusal.param.as_deref(),
        next: next
            .and_then(|next| Next::new(node, next))
            .map(|next| next.with_service_in_the_name(node)),
        docs: format!("{}/docs/errors/{}", node.public_url, refusal.code),
        request_id: id,
    })
}

/// The call as it was sent, with a null for each field that it lacks.
fn same_call(call: &Context, refusal: &Refusal) -> NextCall {
    let mut arguments = call.arguments.clone();
    arguments.extend(refusal.missing.iter().map(|name| (name.clone(), Value::Null)));
    NextCall { arguments, fill: refusal.missing.to_vec(), ..NextCall::new(call.row.name) }
}
