//! The sandbox's worker. It calls the same operations as a seller's worker, and invents its outputs.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jobledger_projections::{Contradiction, Row, jobs::Job};
use jobledger_schema::{
    JobId, SandboxBranch, Timestamp, WorkId,
    brand::{Fields, Service},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::HasMore;
use crate::{
    handlers,
    operations::{self, AnyOperation, Body, Credential, Node, Request},
    rules::{Code, Refusal, Result},
};

pub const PAUSE: Duration = Duration::from_millis(100);
const STEPS_PER_CLAIM: u32 = 50;
/// Short, so that what a killed node had claimed is soon done by the next.
const LEASE_SECONDS: u32 = 10;
/// How far off a date is that sets a clock.
const DAYS_TO_A_DATE: u32 = 90;

#[derive(Deserialize)]
struct Claimed {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    id: WorkId,
    job: JobId,
    step: String,
    submits: bool,
    attempt: u32,
}

pub async fn work(node: Arc<Node>) -> Result<HasMore> {
    let claim = json!({ "max": STEPS_PER_CLAIM, "wait": 50, "lease_seconds": LEASE_SECONDS });
    let claimed: Claimed =
        serde_json::from_str(&call(&node, &handlers::work::CLAIM, claim).await?)?;
    let settled = join_all(claimed.data.iter().map(|item| settle(&node, item))).await;
    settled.into_iter().collect::<Result<()>>().map(|()| true)
}

async fn settle(node: &Arc<Node>, item: &Item) -> Result {
    let job = Contradiction::require(Job::find(&node.log.db, item.job).await?, "job")?;
    let service = node.log.catalog.get().definition(job.definition_seq)?.clone();
    let mut done = service.steps.iter().filter(|step| job.results.contains_key(&step.id));
    let has_worked = job.note_seq.is_some() || done.any(|step| step.action.is_a_workers());
    let is_first_try = item.attempt == 1 && !has_worked;
    let failure = |reason: &str, retry: bool| {
        let failure =
            json!({ "id": item.id, "reason": reason, "retry": retry, "not_submitted": true });
        (&**handlers::work::FAIL, failure)
    };
    let (operation, arguments) = match job.sandbox {
        Some(SandboxBranch::Fail) => failure("metadata.sandbox asked for it", false),
        Some(SandboxBranch::Flaky) if is_first_try => {
            failure("metadata.sandbox asked for it", true)
        }
        Some(SandboxBranch::Rejected) if item.submits => {
            failure("The submission was rejected", false)
        }
        _ => {
            let receipt = json!({ "reference": format!("sandbox-{}", item.id), "fee_usd": 0 });
            let output = output(&service, &item.step, node.time_for(&job).await?);
            let receipt = item.submits.then_some(receipt);
            (
                &**handlers::work::COMPLETE,
                json!({ "id": item.id, "output": output, "receipt": receipt }),
            )
        }
    };
    call(node, operation, arguments).await.map(drop)
}

/// A sample of the Service's output, with any other field that a person is shown later.
fn output(service: &Service, step: &str, now: Timestamp) -> Map<String, Value> {
    let unshaped = || Map::from_iter([("simulated".into(), true.into())]);
    let mut output = service.output.as_ref().map_or_else(unshaped, Fields::sample);
    for field in service.fields_shown_of(step) {
        output.entry(field).or_insert_with(|| format!("A simulated {field}.").into());
    }
    for (_, field) in service.dates_taken_from(step) {
        output.insert(field.into(), (now + DAYS_TO_A_DATE * Timestamp::DAY).date().into());
    }
    output
}

async fn call(
    node: &Arc<Node>,
    operation: &'static AnyOperation,
    arguments: Value,
) -> Result<String> {
    let arguments = Ok(serde_json::from_value(arguments)?);
    let request = Request {
        credential: Credential::Sandbox,
        version: None,
        idempotency_key: None,
        arguments,
    };
    let response = operations::call(node, operation, request).await;
    // A conflict is a job that its buyer closed first, which is no failure of the worker's.
    match (response.status, response.body) {
        (200 | 409, Body::Json(json)) => Ok(json),
        (status, _) => {
            Err(Refusal::new(Code::ApiError, format!("{} answered {status}", operation.name)))
        }
    }
}
