//! Claiming steps, and how a claim ends.

use std::time::Duration;

use jobledger_projections::{
    Contradiction,
    jobs::{Job, Lease, Queue},
};
use jobledger_schema::{
    Account, Cents, EndedBecause, JobId, Timestamp, WorkId,
    brand::{Action, Service},
    event::{Content, facts::*},
};
use serde_json::{Map, Value};

use super::{Code, Decision, Draft, NextCall, Refusal, Result, files::Mentions, flow, timers};

/// The wait after a first lost attempt. It doubles with each one after.
const BACKOFF_FIRST: Duration = Duration::from_secs(1);
const BACKOFF_MAX: Duration = Duration::from_secs(600);

/// Leases up to `max` of the oldest jobs in `queue` to the command's worker.
pub fn claim(
    decision: &mut Decision,
    queue: &Queue,
    max: usize,
    lease_seconds: u32,
) -> Result<Vec<JobId>> {
    let now = decision.now();
    let jobs = decision.state().jobs.rows();
    let mut offered: Vec<_> =
        jobs.filter(|job| queue.offers(job, now)).map(|job| (job.seq, job.id)).collect();
    offered.sort_unstable();

    let mut claimed = Vec::new();
    for (_, id) in offered {
        if claimed.len() == max {
            break;
        }
        timers::fire_overdue(decision, id)?;
        let work = decision.new_id();
        let job = decision.job(id)?;
        if queue.offers(job, now) {
            let claim = WorkClaimed {
                work,
                step: Contradiction::require(job.step.clone(), "step")?,
                attempt: job.attempts + 1,
                lease_seconds,
                lease_expires_at: now + Duration::from_secs(lease_seconds.into()),
            };
            decision.emit(Draft::new(claim).for_job(id))?;
            claimed.push(id);
        }
    }
    Ok(claimed)
}

/// What workers may still spend on a job, if its Service sets a cap.
pub fn budget(service: &Service, job: &Job) -> Option<Cents> {
    service.ai_cap.map(|share| (share.of(job.payment.amount) - job.cost).max(Cents::ZERO))
}

/// The job and lease of a claim that still holds once overdue timers have fired.
fn held(decision: &mut Decision, work: WorkId) -> Result<(JobId, Lease)> {
    let claim = decision.state().claims.find(&work)?;
    let claim = claim.filter(|claim| claim.worker == decision.origin().key);
    let id = claim.ok_or_else(|| Refusal::not_found(work))?.job;
    timers::fire_overdue(decision, id)?;
    let job = decision.job(id)?;
    if let Some(lease) = job.lease.filter(|lease| lease.work == work) {
        return Ok((id, lease));
    }
    let reason = match job.status {
        status if status.is_open() => format!("{work} has lapsed or was already settled."),
        status => format!("{work} is over: its job is {status}."),
    };
    Err(Refusal::new(Code::LeaseLost, reason).param("id").next(NextCall::new("work.claim")))
}

/// Extends a lease by as long as it was first taken for.
pub fn heartbeat(
    decision: &mut Decision,
    work: WorkId,
    progress: Option<f64>,
    message: Option<&str>,
) -> Result<JobId> {
    let (id, lease) = held(decision, work)?;
    let lease_expires_at = decision.now() + Duration::from_secs(lease.seconds.into());
    let content = Content::default().and_some("message", message.as_ref());
    let extended = WorkExtended { work, lease_expires_at, progress };
    decision.emit(Draft::new(extended).for_job(id).with(content))?;
    Ok(id)
}

pub fn complete(
    decision: &mut Decision,
    work: WorkId,
    output: &Map<String, Value>,
    cost: Cents,
) -> Result<JobId> {
    let (id, _) = held(decision, work)?;
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    let step = Contradiction::require(job.step.clone(), "step")?;
    let is_delivery = step == service.steps[service.last_work_step()].id;
    if let Some(fields) = service.output.as_ref().filter(|_| is_delivery) {
        fields.check(output, &[]).map_err(|misfit| {
            let reason = format!("The output does not fit {}: {}", service.id, misfit.reason);
            Refusal::invalid(format!("output.{}", misfit.param), reason)
        })?;
    }
    let files = Mentions::among(output).check(decision, Some(id), "output.")?;
    let completed = WorkCompleted { work, step, next_step: flow::following_step(&service, job) };
    decision.emit(
        Draft::new(completed).for_job(id).with(Content::of("output", output)).naming(files),
    )?;
    record_cost(decision, id, work, cost)?;
    flow::start_step(decision, id)?;
    Ok(id)
}

pub fn fail(
    decision: &mut Decision,
    work: WorkId,
    reason: Option<&str>,
    retry: bool,
    cost: Cents,
) -> Result<JobId> {
    let (id, _) = held(decision, work)?;
    record_cost(decision, id, work, cost)?;
    let retry_at = next_attempt_at(decision, id)?.filter(|_| retry);
    let failed = Draft::new(WorkFailed(AttemptLost { work, retry_at }));
    decision
        .emit(failed.for_job(id).with(Content::default().and_some("reason", reason.as_ref())))?;
    end_unless_retried(decision, id, retry_at)?;
    Ok(id)
}

pub(super) fn lapse(decision: &mut Decision, id: JobId) -> Result {
    let work = Contradiction::require(decision.job(id)?.lease, "lease")?.work;
    let retry_at = next_attempt_at(decision, id)?;
    decision.emit(Draft::new(WorkLapsed(AttemptLost { work, retry_at })).for_job(id))?;
    end_unless_retried(decision, id, retry_at)
}

/// When the current step may be claimed again, if it has an attempt and some budget left.
fn next_attempt_at(decision: &Decision, id: JobId) -> Result<Option<Timestamp>> {
    let (service, job) = (decision.service_of(id)?, decision.job(id)?);
    let action = flow::current_step(&service, job).map(|step| &step.action);
    let has_attempt = matches!(action, Some(Action::Work { attempts }) if job.attempts < *attempts);
    let doublings = 2_u32.saturating_pow(job.attempts.saturating_sub(1));
    let backoff = BACKOFF_FIRST.saturating_mul(doublings).min(BACKOFF_MAX);
    Ok((has_attempt && flow::has_budget(&service, job)).then(|| decision.now() + backoff))
}

fn end_unless_retried(decision: &mut Decision, id: JobId, retry_at: Option<Timestamp>) -> Result {
    if retry_at.is_some() { Ok(()) } else { flow::end(decision, id, EndedBecause::Failed) }
}

/// A cost past the budget is recorded all the same: the money is already spent.
fn record_cost(decision: &mut Decision, id: JobId, work: WorkId, cost: Cents) -> Result {
    if !cost.is_zero() {
        let account = Account::Cost(decision.job(id)?.service.clone());
        let recorded = Draft::new(CostRecorded { work }).for_job(id);
        decision.emit(recorded.moving(cost, Account::Suppliers, account))?;
    }
    Ok(())
}
