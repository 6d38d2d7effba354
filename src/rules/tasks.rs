//! Tasks: a job waits until someone at the seller acts, in their own session.

use jobledger_projections::{Contradiction, Need, jobs::Job, members::Member, tasks::Task};
use jobledger_schema::{
    Duty, EndedBecause, JobId, Resolution, TaskId, TaskStatus, WaitingOn,
    brand::{Service, Shown},
    event::{Content, facts::*},
};
use serde_json::{Map, Value};

use super::{
    Code, Decision, Draft, Error, Result, Rule, asks, clocks,
    files::{self, Mentions},
    flow, outputs, steps,
    submissions::{self, Receipt},
    timers,
};

/// What a member sent to complete a task.
#[derive(Debug, Clone, Default)]
pub struct Completion {
    pub output: Option<Map<String, Value>>,
    pub note: Option<String>,
    pub outcome: Option<Resolution>,
    pub receipt: Option<Receipt>,
    /// The hash of what they say that they were shown.
    pub seen_sha256: Option<String>,
    /// The hash of all that the task shows.
    pub shown_sha256: String,
}

/// A step's task shows what the step names. A review or a doubt about a submission shows everything.
pub(super) fn open(
    decision: &mut Decision,
    id: JobId,
    to: Duty,
    credential: Option<String>,
) -> Result {
    let (service, task) = (decision.service_of(id)?, decision.new_id());
    let job = decision.job(id)?;
    let shows = match steps::current(&service, job).filter(|_| to != Duty::Resolve) {
        Some(step) => step.action.shows().to_vec(),
        None => {
            let all = job.results.keys().map(String::as_str).chain([Shown::INPUT]);
            all.map(|source| Shown { source: source.into(), field: None }).collect()
        }
    };
    let sources = steps::sources(job, shows.iter().map(|shown| shown.source.as_str()));
    let shown_files = files::shown(job, &sources, &shows);
    let opened = TaskOpened { task, step: job.step.clone(), to, credential, sources, shown_files };
    decision.emit(Draft::new(opened).for_job(id))?;
    flow::wait(decision, id, WaitingOn::Member, None)
}

/// Closes the task that a job waits on, if there is one.
pub(super) fn close_open(decision: &mut Decision, id: JobId) -> Result {
    let Some(task) = decision.job(id)?.people.task else { return Ok(()) };
    decision.emit(Draft::new(TaskClosed { task }).for_job(id)).map(drop)
}

/// An owner, who is no member, holds no credential.
pub fn require_credential(task: &Task, member: Option<&Member>) -> Result {
    let lacking = task.credential.as_ref().filter(|it| !member.is_some_and(|who| who.holds(it)));
    let Some(credential) = lacking else { return Ok(()) };
    let reason = format!("Only a member with the credential {credential} can do {}.", task.id);
    Err(Error::refused(Code::NotAllowed, reason))
}

/// An open task that the command's sender may do.
fn reach(decision: &mut Decision, id: TaskId) -> Result<Task> {
    let state = decision.state();
    let task = state.tasks.find(&id)?.ok_or_else(|| Error::not_found(id))?;
    let member = decision.origin().member.map(|id| state.members.get(&id)).transpose()?;
    require_credential(task, member)?;
    let job = task.job;
    timers::fire_overdue(decision, job)?;
    let (task, job) = (decision.state().tasks.get(&id)?, decision.job(job)?);
    if task.to == Duty::Review
        && job.people.task == Some(id)
        && steps::lacks_a_consent(&*decision.service_of(job.id)?, job)
    {
        // A log may hold a revocation that came during the review and stopped nothing.
        let job = job.id;
        decision.even_if_refused(|decision| flow::end(decision, job, EndedBecause::Revoked))?;
    }
    let task = decision.state().tasks.get(&id)?;
    if task.status != TaskStatus::Open {
        let reason = format!("{id} is {}, so there is nothing left to do.", task.status);
        return Err(Error::refused(Code::WrongStatus, reason).param("id"));
    }
    Ok(task.clone())
}

pub fn complete(id: TaskId, completion: Completion) -> Rule {
    let needs = completion.files().needs().into_iter().chain([Need::Task(id)]);
    Rule::new(needs, move |decision| {
        let task = reach(decision, id)?;
        let outcome = completion.outcome_for(task.to)?;
        asks::require_unchanged(completion.seen_sha256.as_deref(), &completion.shown_sha256)?;
        let files = completion.files().check(decision, Some(task.job), "output.")?;
        let Completion { output, note, receipt, shown_sha256, .. } = completion.clone();
        let session = Contradiction::require(decision.origin().key, "session")?;
        let stamp = Stamp {
            member: decision.origin().member,
            credential: task.credential,
            session_issued_by: decision.state().keys.get(&session)?.issued_by,
            shown_sha256: None,
        };
        let step = task.step.as_deref().filter(|_| task.to != Duty::Resolve).unwrap_or_default();
        let service = decision.service_of(task.job)?;
        let (output, now) = (output.unwrap_or_default(), decision.now_for(task.job)?);
        let dates = clocks::dates_typed(&service, (step, "output."), now, |it| output.get(it))?;
        outputs::require_all(service.fields_shown_of(step), &output)?;
        let doubted = decision.job(task.job)?.submissions.pending;
        let completed = TaskCompleted { task: id, step: task.step, to: task.to, stamp, outcome };
        let content = Content::of(TaskCompleted::OUTPUT, &output)
            .and_some(TaskCompleted::NOTE, note.as_ref());
        let content = content.and(TaskCompleted::SHOWN_SHA256, &shown_sha256);
        decision.emit(
            Draft::new(completed).for_job(task.job).dated(dates).with(content).naming(files),
        )?;
        match (task.to, outcome) {
            (_, Some(outcome)) => {
                let work = Contradiction::require(doubted, "claim")?;
                submissions::resolve(decision, (task.job, work), outcome, receipt)
            }
            (Duty::Review, _) => {
                flow::stop_waiting(decision, task.job, None)?;
                flow::deliver(decision, task.job)
            }
            _ => flow::resume(decision, task.job),
        }
    })
}

impl Completion {
    fn files(&self) -> Mentions {
        self.output.as_ref().map(Mentions::among).unwrap_or_default()
    }

    /// A receipt needs no outcome beside it, and any other outcome takes no receipt.
    fn outcome_for(&self, to: Duty) -> Result<Option<Resolution>> {
        let refuse = |param: &str, reason: &str| Err(Error::invalid(param, reason));
        match (to, self.outcome, &self.receipt) {
            (Duty::Resolve, None | Some(Resolution::Receipt), Some(_)) => {
                Ok(Some(Resolution::Receipt))
            }
            (Duty::Resolve, Some(Resolution::Receipt), None) => {
                refuse("receipt", "Send receipt, with its reference.")
            }
            (Duty::Resolve, Some(_), Some(_)) => {
                refuse("receipt", "A receipt means that it went through.")
            }
            (Duty::Resolve, None, None) => {
                refuse("outcome", "Send the receipt, or an outcome of retry or end.")
            }
            (Duty::Resolve, outcome, None) | (_, outcome @ None, None) => Ok(outcome),
            _ => refuse("outcome", "Only a task to resolve takes an outcome or a receipt."),
        }
    }
}

/// What returning an open task would have redone, unless that would submit anything again.
pub fn redo(service: &Service, job: &Job, task: &Task) -> Option<steps::Redo> {
    let is_submitted = |step: &String| job.submissions.has_receipt_for(step);
    steps::redo(service, job)
        .filter(|redo| task.to != Duty::Resolve && !redo.voids.iter().any(is_submitted))
}

/// Sends the last work back to a worker instead. The deadline stands: this is the seller's own time.
pub fn return_to_worker(id: TaskId, note: String) -> Rule {
    Rule::new([Need::Task(id)], move |decision| {
        let task = reach(decision, id)?;
        let redo = redo(&*decision.service_of(task.job)?, decision.job(task.job)?, &task);
        let Some(steps::Redo { voids, start }) = redo else {
            let reason =
                format!("{} has no work to redo that was not already submitted.", task.job);
            return Err(Error::refused(Code::WrongStatus, reason).param("id"));
        };
        let returned =
            TaskReturned { task: id, member: decision.origin().member, voids: voids.clone() };
        decision.emit(
            Draft::new(returned).for_job(task.job).with(Content::of(TaskReturned::NOTE, &note)),
        )?;
        asks::void(decision, task.job, &voids)?;
        flow::stop_waiting(decision, task.job, Some(start))?;
        flow::start_step(decision, task.job)
    })
}
