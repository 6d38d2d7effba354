//! How a job moves from step to step, and how it closes. Whoever acted, every path ends here.

use jobledger_projections::{Contradiction, jobs::Job};
use jobledger_schema::{
    AcceptPolicy, Cents, Duty, EndedBecause, JobId, ReviewPolicy, Timestamp, WaitingOn,
    brand::{Action, Charged, Service},
    event::{By, Content, facts::*},
};

use super::{Decision, Draft, Result, asks, clocks, money, steps, subscriptions, tasks};

/// Starts the step that a working job has just reached, or finishes it if there is none left.
pub fn start_step(decision: &mut Decision, id: JobId) -> Result {
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    let Some(step) = steps::current(&service, job) else {
        return match job.policy.review {
            ReviewPolicy::Person if job.people.is_withdrawn => {
                end(decision, id, EndedBecause::Revoked)
            }
            ReviewPolicy::Person => tasks::open(decision, id, Duty::Review, None),
            ReviewPolicy::None => deliver(decision, id),
        };
    };
    match &step.action {
        _ if job.people.is_withdrawn => end(decision, id, EndedBecause::Revoked),
        Action::Work { .. } | Action::Submit { .. } if steps::has_budget(&service, job) => Ok(()),
        Action::Work { .. } | Action::Submit { .. } => end(decision, id, EndedBecause::Failed),
        Action::Signal { expires, .. } => {
            wait(decision, id, WaitingOn::Signal, Some(decision.now_for(id)? + expires.duration()))
        }
        Action::Ask(request) => asks::open(decision, id, &step.id, request),
        Action::Task { to, credential, .. } => tasks::open(decision, id, *to, credential.clone()),
        Action::Clock(wanted) => clocks::start(decision, id, &step.id, wanted),
    }
}

pub fn wait(
    decision: &mut Decision,
    id: JobId,
    waiting_on: WaitingOn,
    expires_at: Option<Timestamp>,
) -> Result {
    let waiting = JobWaiting { waiting_on, step: decision.job(id)?.step.clone(), expires_at };
    decision.emit(Draft::new(waiting).for_job(id)).map(drop)
}

/// Ends a wait. Time spent waiting on the buyer's side is added to the deadline.
pub fn stop_waiting(decision: &mut Decision, id: JobId, next_step: Option<String>) -> Result {
    let (job, now) = (decision.job(id)?, decision.now_for(id)?);
    let paused_since = job.wait.filter(|_| !job.is_on_the_seller()).map(|wait| wait.since);
    let paused = paused_since.map(|since| now.since(since)).unwrap_or_default();
    let resumed = JobResumed { due_at: job.due_at + paused, next_step };
    decision.emit(Draft::new(resumed).for_job(id)).map(drop)
}

/// Goes on from a step that the job waited at, and that is now done.
pub fn resume(decision: &mut Decision, id: JobId) -> Result {
    let next_step = steps::following(&*decision.service_of(id)?, decision.job(id)?);
    stop_waiting(decision, id, next_step)?;
    start_step(decision, id)
}

pub fn deliver(decision: &mut Decision, id: JobId) -> Result {
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    // With only a receipt that a person recorded, there is no output.
    let output = job.draft_seq.or(job.submissions.receipts.last().map(|receipt| receipt.seq));
    let delivered = JobDelivered {
        output_seq: Contradiction::require(output, "output")?,
        final_at: decision.now_for(id)? + service.final_after.duration(),
    };
    decision.emit(Draft::new(delivered).for_job(id))?;
    if service.charged == Charged::OnDelivery {
        money::charge_if_held(decision, id)?;
    }
    apply_policy(decision, id)
}

/// Accepts a delivered job if its buyer asked for that in advance.
pub fn apply_policy(decision: &mut Decision, id: JobId) -> Result {
    if decision.job(id)?.policy.accept == AcceptPolicy::Auto {
        decision.emit(Draft::new(JobAccepted {}).for_job(id).by(By::Policy))?;
        money::charge_if_held(decision, id)?;
    }
    Ok(())
}

pub fn accept(decision: &mut Decision, id: JobId) -> Result {
    decision.emit(Draft::new(JobAccepted {}).for_job(id))?;
    money::charge_if_held(decision, id)
}

pub fn cancel(decision: &mut Decision, id: JobId) -> Result {
    release_people(decision, id)?;
    decision.emit(Draft::new(JobCanceled {}).for_job(id))?;
    money::give_back(decision, id)?;
    subscriptions::cancel_with(decision, id)
}

/// Whether the buyer pays for a job that its own side ends now.
pub fn costs_to_end(job: &Job) -> bool {
    job.was_delivered() || job.has_receipt()
}

/// A buyer keeps a delivery for nothing only when the seller's side stops the job. A receipt's charge
/// stands even then.
fn buyer_pays(service: &Service, job: &Job, because: EndedBecause) -> bool {
    match because.is_sellers_side() {
        true => job.submissions.receipts.iter().any(|receipt| service.charges_at(&receipt.step)),
        false => costs_to_end(job),
    }
}

/// What ending an open job now would release or refund.
pub fn returned_by_ending(service: &Service, job: &Job, because: EndedBecause) -> Cents {
    match buyer_pays(service, job, because) {
        true => Cents::ZERO,
        false => job.payment.held() + job.payment.refundable(),
    }
}

pub fn end(decision: &mut Decision, id: JobId, ended_because: EndedBecause) -> Result {
    end_saying(decision, id, ended_because, None)
}

pub fn end_saying(
    decision: &mut Decision,
    id: JobId,
    ended_because: EndedBecause,
    reason: Option<&str>,
) -> Result {
    release_people(decision, id)?;
    let ended = Draft::new(JobEnded { ended_because, has_reason: reason.is_some() });
    decision.emit(ended.for_job(id).with(Content::default().and_some(JobEnded::REASON, reason)))?;
    match buyer_pays(&*decision.service_of(id)?, decision.job(id)?, ended_because) {
        true => money::charge_if_held(decision, id)?,
        false => money::give_back(decision, id)?,
    }
    // A period that fails or runs out of time is lost, but nobody asked to lose the next.
    match ended_because {
        EndedBecause::BuyerEnded | EndedBecause::SellerEnded => {
            subscriptions::cancel_with(decision, id)
        }
        _ => Ok(()),
    }
}

/// A job that closes leaves nobody a link or a task to act on.
fn release_people(decision: &mut Decision, id: JobId) -> Result {
    asks::close_open(decision, id)?;
    tasks::close_open(decision, id)
}
