//! How a job moves from step to step, and how it closes. Whoever acted, every path ends here.

use jobledger_projections::{Contradiction, jobs::Job};
use jobledger_schema::{
    AcceptPolicy, EndedBecause, JobId, WaitingOn,
    brand::{Action, Charged, Service, Step},
    event::{By, facts::*},
};

use super::{Decision, Draft, Result, money};

/// The step that a job is at, unless its last one is done.
pub fn current_step<'s>(service: &'s Service, job: &Job) -> Option<&'s Step> {
    service.steps.iter().find(|step| Some(&step.id) == job.step.as_ref())
}

/// The steps from the current one to the last.
pub fn steps_left<'s>(service: &'s Service, job: &Job) -> &'s [Step] {
    let current = service.steps.iter().position(|step| Some(&step.id) == job.step.as_ref());
    current.map_or(&[], |current| &service.steps[current..])
}

/// The step to go to once the current one is done. One whose signal came early is passed over.
pub fn following_step(service: &Service, job: &Job) -> Option<String> {
    let mut later = steps_left(service, job).iter().skip(1);
    later.find(|step| !job.results.contains_key(&step.id)).map(|step| step.id.clone())
}

/// Whether workers may still spend on a job.
pub fn has_budget(service: &Service, job: &Job) -> bool {
    let spent = |cap| !job.cost.is_zero() && job.cost >= cap;
    !service.ai_cap.is_some_and(|share| spent(share.of(job.payment.amount)))
}

/// Starts the step that a working job has just reached, or delivers it if there is none left.
pub fn start_step(decision: &mut Decision, id: JobId) -> Result {
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    let Some(step) = current_step(&service, job) else { return deliver(decision, id) };
    match &step.action {
        Action::Work { .. } if has_budget(&service, job) => Ok(()),
        Action::Work { .. } => end(decision, id, EndedBecause::Failed),
        Action::Signal { expires, .. } => {
            let waiting = JobWaiting {
                waiting_on: WaitingOn::Signal,
                step: step.id.clone(),
                expires_at: Some(decision.now() + expires.duration()),
            };
            decision.emit(Draft::new(waiting).for_job(id)).map(drop)
        }
    }
}

/// Goes on after a wait. Time spent waiting on the buyer's side is added to the deadline.
pub fn resume(decision: &mut Decision, id: JobId) -> Result {
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    let paused_since = job.wait.filter(|_| !job.is_on_the_seller()).map(|wait| wait.since);
    let paused = paused_since.map(|since| decision.now().since(since)).unwrap_or_default();
    let resumed =
        JobResumed { due_at: job.due_at + paused, next_step: following_step(&service, job) };
    decision.emit(Draft::new(resumed).for_job(id))?;
    start_step(decision, id)
}

fn deliver(decision: &mut Decision, id: JobId) -> Result {
    let service = decision.service_of(id)?;
    let job = decision.job(id)?;
    let output = job.results.get(&service.steps[service.last_work_step()].id);
    let delivered = JobDelivered {
        output_seq: *Contradiction::require(output, "output")?,
        final_at: decision.now() + service.final_after.duration(),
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

/// A buyer keeps a delivery for nothing only when the seller's side stops the job.
pub fn end(decision: &mut Decision, id: JobId, ended_because: EndedBecause) -> Result {
    decision.emit(Draft::new(JobEnded { ended_because }).for_job(id))?;
    if !ended_because.is_sellers_side() && decision.job(id)?.was_delivered() {
        money::charge_if_held(decision, id)
    } else {
        money::give_back(decision, id)
    }
}
