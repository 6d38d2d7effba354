//! The sandbox's worker. It calls the same rows as a seller's worker, and invents its outputs.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jobledger_projections::{Contradiction, Row, jobs::Job};
use jobledger_schema::{JobId, SandboxBranch, WorkId, brand::Fields};
use serde::Deserialize;
use serde_json::{Value, json};

use super::HasMore;
use crate::{
    operations::{self, Body, Credential, Node, Request, rows},
    rules::{Code, Refusal, Result},
};

pub const PAUSE: Duration = Duration::from_millis(100);
const STEPS_PER_CLAIM: u32 = 50;
/// Short, so that what a killed node had claimed is soon done by the next.
const LEASE_SECONDS: u32 = 10;

#[derive(Deserialize)]
struct Claimed {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: WorkId,
    job: JobId,
    attempt: u32,
}

pub async fn work(node: Arc<Node>) -> Result<HasMore> {
    let claim = json!({ "max": STEPS_PER_CLAIM, "wait": 50, "lease_seconds": LEASE_SECONDS });
    let claimed: Claimed = serde_json::from_str(&call(&node, "work.claim", claim).await?)?;
    let settled = join_all(claimed.data.iter().map(|item| settle(&node, item))).await;
    settled.into_iter().collect::<Result<()>>().map(|()| true)
}

async fn settle(node: &Arc<Node>, item: &Item) -> Result {
    let job = Contradiction::require(Job::find(&node.log.db, item.job).await?, "job")?;
    let is_first_try = item.attempt == 1 && job.results.is_empty() && !job.was_delivered();
    let failure =
        |retry| json!({ "id": item.id, "reason": "metadata.sandbox asked for it", "retry": retry });
    let (operation, arguments) = match job.sandbox {
        Some(SandboxBranch::Fail) => ("work.fail", failure(false)),
        Some(SandboxBranch::Flaky) if is_first_try => ("work.fail", failure(true)),
        _ => {
            let service = node.log.catalog.get().definition(job.definition_seq)?.clone();
            let output = service.output.as_ref().map(Fields::sample);
            let output = output.map_or_else(|| json!({ "simulated": true }), Value::from);
            ("work.complete", json!({ "id": item.id, "output": output }))
        }
    };
    call(node, operation, arguments).await.map(drop)
}

async fn call(node: &Arc<Node>, operation: &str, arguments: Value) -> Result<String> {
    let row = Contradiction::require(rows::named(operation), "row")?;
    let arguments = Ok(serde_json::from_value(arguments)?);
    let request = Request {
        credential: Credential::Sandbox,
        version: None,
        idempotency_key: None,
        arguments,
    };
    let response = operations::call(node, row, request).await;
    // A conflict is a job that its buyer closed first, which is no failure of the worker's.
    match (response.status, response.body) {
        (200 | 409, Body::Json(json)) => Ok(json),
        (status, _) => Err(Refusal::new(Code::ApiError, format!("{operation} answered {status}"))),
    }
}
