//! Who is calling, for a program that offers only what its user may do, and warns them of a sick node.

use jobledger_projections::Contradiction;
use jobledger_schema::{KeyId, Mode};
use schemars::JsonSchema;
use serde::Serialize;

use super::AUDITORS;
use crate::{
    metrics::Failing,
    operations::{Call, credentials::Caller, input::Nothing, operations},
    rules::Result,
};

operations! {
    GET = get(Nothing) -> CallerView, "caller.get", Get "/owner/caller"
        .reads("Reads what kind of credential yours is, and the operations that take it.")
        .by(AUDITORS);
}

#[derive(Serialize, JsonSchema)]
pub struct CallerView {
    /// The key's, or the session's.
    pub id: Option<KeyId>,
    #[schemars(extend("const" = "caller"))]
    object: &'static str,
    pub kind: Caller,
    pub mode: Mode,
    pub operations: Vec<&'static str>,
    /// The background tasks that keep failing on the node that answered. Its log has the cause.
    pub failing: Vec<Failing>,
}

async fn get(call: Call, _: Nothing) -> Result<CallerView> {
    let principal = Contradiction::require(call.principal.as_ref(), "caller")?;
    let open = super::all().iter().filter(|operation| principal.may_call(operation));
    Ok(CallerView {
        id: call.origin().key,
        object: "caller",
        kind: principal.caller,
        mode: call.log().catalog.get().identity()?.mode,
        operations: open.map(|operation| operation.name).collect(),
        failing: call.log().metrics.background.failing(),
    })
}
