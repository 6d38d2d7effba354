//! What a buyer or an operator can do to a job.

use jobledger_projections::{Contradiction, Need, jobs::Job};
use jobledger_schema::{
    AcceptPolicy, Cents, EndedBecause, JobId, JobStatus, KeyId, Policy, ReviewPolicy, Seq,
    brand::{Action, Review, Service},
    event::{By, Content, facts::*},
};
use serde_json::Value;

use super::{
    Code, Decision, Draft, Error, NextCall, Origin, Result, Rule, asks, clocks, flow, steps,
    subscriptions, timers,
};

const BEING_SUBMITTED: &str = "It is being submitted, and cannot stop until the outcome is known.";

/// Whether a job exists, as far as `caller` may know.
pub fn is_visible(job: &Job, caller: &Origin) -> bool {
    let holds_lease = |key: Option<KeyId>| job.lease.is_some_and(|lease| lease.worker == key);
    match caller.by {
        By::Buyer => caller.buyer == Some(job.buyer),
        By::Worker => holds_lease(caller.key),
        // These reach a job through its task or its ask.
        By::Member | By::Party | By::Agent => false,
        By::Operator | By::Owner | By::Policy | By::Timer | By::System => true,
    }
}

/// Finds the job that a command names and fires its overdue timers, so that an act meets the same
/// job whether or not the sweeper got there first.
pub(super) fn reach<'d>(decision: &'d mut Decision, id: JobId) -> Result<&'d Job> {
    let found = decision.state().jobs.find(&id)?;
    if !found.is_some_and(|job| is_visible(job, decision.origin())) {
        return Err(Error::not_found(id));
    }
    timers::fire_overdue(decision, id)?;
    decision.job(id)
}

/// The buyer's call that moves an open job on.
pub fn next_call(service: &Service, job: &Job) -> Option<NextCall> {
    match (job.status, steps::current(service, job).map(|step| &step.action)) {
        _ if let Some(quote) = job.open_quote() => Some(NextCall::AgreeTo(job.id, quote.price)),
        (JobStatus::Waiting, Some(Action::Signal { name, .. })) => {
            let needs_data = service.dates_taken_from(job.step.as_ref()?).next().is_some();
            Some(NextCall::SignalJob { job: job.id, name: name.clone(), needs_data })
        }
        (JobStatus::Working | JobStatus::Waiting, _) => Some(NextCall::AwaitJob(job.id)),
        (JobStatus::Delivered, _) => Some(NextCall::AcceptJob(job.id)),
        (JobStatus::Accepted | JobStatus::Canceled | JobStatus::Ended, _) => None,
    }
}

/// Refuses an act that the job's status does not allow, and says what does apply.
pub(super) fn wrong_status<T>(decision: &Decision, id: JobId, rule: &str) -> Result<T> {
    let job = decision.job(id)?;
    let next = match decision.origin().by {
        By::Buyer if job.status.is_open() => next_call(&*decision.service_of(id)?, job),
        By::Buyer if !is_erased(decision, job)? => Some(NextCall::OrderAgain(id)),
        _ => None,
    };
    let next = next.unwrap_or(NextCall::GetJob(id));
    let reason = format!("{id} is {}. {rule}", job.status);
    Err(Error::refused(Code::WrongStatus, reason).param("id").next(next))
}

/// Whether its input is gone, so that it cannot be ordered again.
fn is_erased(decision: &Decision, job: &Job) -> Result<bool> {
    let buyer = decision.state().buyers.get(&job.buyer)?;
    Ok(job.is_erased || buyer.erased_seq.is_some_and(|erased| erased > job.seq))
}

/// Whoever tries to stop a period that is past stopping is shown how to stop the next ones.
fn too_late_to_stop(decision: &Decision, id: JobId, rule: &str) -> Result {
    let subscription = decision.job(id)?.ties.subscription;
    let subscription =
        subscription.map(|id| decision.state().subscriptions.get(&id)).transpose()?;
    let Some(renewing) = subscription.filter(|it| it.canceled_at.is_none()) else {
        return wrong_status(decision, id, rule);
    };
    let rule = format!("{rule} {} still renews, until it is canceled.", renewing.id);
    let next = NextCall::CancelSubscription(renewing.id);
    wrong_status(decision, id, &rule).map_err(|refusal| refusal.next(next))
}

pub fn accept(id: JobId) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        let job = reach(decision, id)?;
        match job.status {
            JobStatus::Accepted => Ok(()),
            JobStatus::Delivered => flow::accept(decision, id),
            _ if job.people.ask.is_some() => {
                let reason =
                    format!("{id} waits on a party. Only they can act, through their own link.");
                Err(Error::refused(Code::NeedsTheParty, reason).next(NextCall::GetJob(id)))
            }
            _ => wrong_status(decision, id, "Only a delivered job can be accepted."),
        }
    })
}

pub fn send_back(id: JobId, note: String) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        if reach(decision, id)?.status != JobStatus::Delivered {
            return wrong_status(decision, id, "Only a delivered job can be sent back.");
        }
        if decision.job(id)?.has_receipt() {
            return wrong_status(
                decision,
                id,
                "It has a receipt, and a submission cannot be redone.",
            );
        }
        let service = decision.service_of(id)?;
        let used = decision.job(id)?.times_sent_back;
        if let Some(allowed) = service.revisions.filter(|&allowed| used >= allowed) {
            let reason = format!("{id} has no revision left: its Service allows {allowed}.");
            let refusal = Error::refused(Code::RevisionsUsed, reason).param("id");
            return Err(refusal.next(NextCall::AcceptJob(id)));
        }
        let redo = Contradiction::require(steps::redo(&service, decision.job(id)?), "work")?;
        let sent_back = JobSentBack {
            due_at: decision.now_for(id)? + service.within.duration(),
            next_step: redo.start,
            voids: redo.voids.clone(),
        };
        decision
            .emit(Draft::new(sent_back).for_job(id).with(Content::of(JobSentBack::NOTE, &note)))?;
        asks::void(decision, id, &redo.voids)?;
        flow::start_step(decision, id)
    })
}

/// Why a job that is under way can only be ended, at its price, if that is so.
pub fn past_canceling(was_delivered: bool, has_receipt: bool) -> Option<&'static str> {
    has_receipt.then_some("has a receipt").or(was_delivered.then_some("was delivered once"))
}

pub fn cancel(id: JobId) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        let job = reach(decision, id)?;
        match job.status {
            JobStatus::Canceled => Ok(()),
            _ if job.is_being_submitted() => wrong_status(decision, id, BEING_SUBMITTED),
            JobStatus::Working | JobStatus::Waiting => {
                let Some(cause) = past_canceling(job.was_delivered(), job.has_receipt()) else {
                    return flow::cancel(decision, id);
                };
                let rule = format!("It {cause}, so it can be ended at its price but not canceled.");
                wrong_status(decision, id, &rule)
                    .map_err(|refusal| refusal.next(NextCall::EndJob(id)))
            }
            _ => {
                too_late_to_stop(decision, id, "A job can be canceled only before it is delivered.")
            }
        }
    })
}

/// What a caller may say as it ends a job.
#[derive(Debug, Clone, Default)]
pub struct Ending {
    pub reason: Option<String>,
    /// What it expects the buyer to get back.
    pub returns: Option<Cents>,
}

pub fn end(id: JobId, Ending { reason, returns }: Ending) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        let by_buyer = decision.origin().by == By::Buyer;
        let job = reach(decision, id)?;
        match job.status {
            JobStatus::Ended if returns.is_some() => {
                wrong_status(decision, id, "Ending it again would give nothing back.")
            }
            JobStatus::Ended => subscriptions::cancel_with(decision, id),
            _ if job.is_being_submitted() => wrong_status(decision, id, BEING_SUBMITTED),
            JobStatus::Accepted | JobStatus::Canceled => {
                too_late_to_stop(decision, id, "Only an open job can be ended.")
            }
            JobStatus::Delivered if by_buyer => {
                too_late_to_stop(decision, id, "Accept it or send it back.")
            }
            _ => {
                let because =
                    if by_buyer { EndedBecause::BuyerEnded } else { EndedBecause::SellerEnded };
                let (service, job) = (decision.service_of(id)?, decision.job(id)?);
                let returned = flow::returned_by_ending(&service, job, because);
                if let Some(expected) = returns.filter(|it| *it != returned) {
                    let reason = format!(
                        "Ending {id} now would give the buyer {returned} back, not {expected}."
                    );
                    return Err(Error::refused(Code::WrongStatus, reason).param("returns_usd"));
                }
                flow::end_saying(decision, id, because, reason.as_deref())
            }
        }
    })
}

/// The settings of a policy that a call names.
#[derive(Debug, Clone, Copy, Default)]
pub struct PolicyChange {
    pub accept: Option<AcceptPolicy>,
    pub review: Option<ReviewPolicy>,
}

impl PolicyChange {
    pub fn applied_to(self, policy: Policy, service: &Service) -> Result<Policy> {
        let review = self.review.unwrap_or(policy.review);
        if review != policy.review && service.review != Review::Optional {
            let reason = format!("{} does not leave review to the buyer.", service.id);
            return Err(Error::refused(Code::PolicyInvalid, reason).param("review"));
        }
        Ok(Policy { accept: self.accept.unwrap_or(policy.accept), review })
    }
}

pub fn set_policy(id: JobId, change: PolicyChange) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        let Job { policy: before, status, .. } = *reach(decision, id)?;
        let policy = change.applied_to(before, &*decision.service_of(id)?)?;
        if policy == before {
            return Ok(());
        }
        if !status.is_open() {
            return wrong_status(decision, id, "Only an open job's policy can change.");
        }
        decision.emit(Draft::new(JobPolicySet { policy }).for_job(id))?;
        if status == JobStatus::Delivered { flow::apply_policy(decision, id) } else { Ok(()) }
    })
}

/// Records a signal. If its step is still ahead it is kept, and the job will not stop there.
pub fn signal(id: JobId, name: String, data: Value) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        reach(decision, id)?;
        let service = decision.service_of(id)?;
        let signals = service.steps.iter().filter_map(|step| match &step.action {
            Action::Signal { name, .. } => Some((name.as_str(), step)),
            _ => None,
        });
        let Some((_, step)) = signals.clone().find(|(known, _)| *known == name) else {
            let known: Vec<_> = signals.map(|(known, _)| known).collect();
            if known.is_empty() {
                return Err(Error::invalid("name", format!("{} waits on no signal.", service.id)));
            }
            let reason =
                format!("{} has no such signal. It waits on: {}.", service.id, known.join(", "));
            return Err(Error::invalid("name", reason).fillable());
        };
        let job = decision.job(id)?;
        let in_progress = matches!(job.status, JobStatus::Working | JobStatus::Waiting);
        if !in_progress || !steps::left(&service, job).contains(step) {
            return wrong_status(decision, id, "It no longer waits on that signal.");
        }
        let awaited = job.step.as_ref() == Some(&step.id);
        let signaled = JobSignaled { name: name.clone(), step: step.id.clone() };
        let dates = clocks::dates_in(&service, (&step.id, "data."), |field| data.get(field))
            .map_err(Error::fillable)?;
        decision.emit(
            Draft::new(signaled)
                .for_job(id)
                .with(Content::of(JobSignaled::DATA, &data))
                .dated(dates),
        )?;
        if awaited { flow::resume(decision, id) } else { Ok(()) }
    })
}

/// Writes in a job's thread, which stays open after the job closes.
pub fn message(id: JobId, text: String) -> Rule<Seq> {
    Rule::new([Need::Job(id)], move |decision| {
        reach(decision, id)?;
        // A worker's lease may have lapsed just now.
        if !is_visible(decision.job(id)?, decision.origin()) {
            return Err(Error::not_found(id));
        }
        decision.emit(
            Draft::new(JobMessaged {}).for_job(id).with(Content::of(JobMessaged::TEXT, &text)),
        )
    })
}
