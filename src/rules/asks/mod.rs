//! Asks: a job waits until a party acts through their link.

mod passes;
mod reply;

use jobledger_projections::{Contradiction, Need, asks::Ask, catalog::Catalog, jobs::Job};
use jobledger_schema::{
    AskId, AskStatus, Cents, EndedBecause, FileId, JobId, JobStatus, Timestamp, Verify, WaitingOn,
    brand::{Party, Request, Shown},
    event::{Content, Field, Object, facts::*},
};
pub use passes::{Pass, require_readable};
use passes::{reach_open, verify};
pub use reply::{Deed, Reply};

use super::{
    Code, Decision, Draft, Error, NextCall, Result, Rule, clocks,
    codes::{self, Typed},
    files::{self, Arrived},
    flow, jobs, steps,
};

/// What an ask's step wants, in this ledger's mode.
pub fn request(catalog: &Catalog, job: &Job, ask: &Ask) -> Result<Request> {
    let service = catalog.service_of(job)?;
    let request = service.step(&ask.step).and_then(|step| step.action.request());
    Ok(Contradiction::require(request, "ask step")?.in_mode(catalog.identity()?.mode))
}

/// Where a party's name and address are: a source, the field of its content, and a member of that.
pub fn place_of(party: &Party) -> Option<(&str, Field<Object>, &str)> {
    match party {
        Party::Buyer => None,
        Party::Input(field) => Some((Shown::INPUT, JobOrdered::INPUT, field)),
        Party::Directed(step) => Some((step, AskCompleted::ANSWERS, "person")),
    }
}

pub(super) fn open(decision: &mut Decision, id: JobId, step: &str, request: &Request) -> Result {
    let expires_at = decision.now_for(id)? + request.expires.duration();
    let shown = request.shows.iter().map(|shown| shown.source.as_str());
    let names = shown.chain(place_of(&request.party).map(|(source, ..)| source));
    let sources = steps::sources(decision.job(id)?, names);
    let opened = AskOpened {
        shown_files: files::shown(decision.job(id)?, &sources, &request.shows),
        sources,
        ask: decision.new_id(),
        step: step.into(),
        to: request.to,
        expires_at,
        derivation: decision.new_derivation()?,
    };
    decision.emit(Draft::new(opened).for_job(id))?;
    flow::wait(decision, id, WaitingOn::Party, Some(expires_at))
}

/// Closes the ask that a job waits on, if there is one.
pub(super) fn close_open(decision: &mut Decision, id: JobId) -> Result {
    let Some(open) = &decision.job(id)?.people.ask else { return Ok(()) };
    let ask = decision.state().asks.get(&open.id)?;
    let closed = AskClosed { ask: ask.id, step: ask.step.clone() };
    let draft = match ask.status_at(decision.now_for(id)?) {
        AskStatus::Expired => Draft::new(AskExpired(closed)),
        _ => Draft::new(AskVoided(closed)),
    };
    decision.emit(draft.for_job(id)).map(drop)
}

/// What parties did at these steps was about work that is being redone.
pub(super) fn void(decision: &mut Decision, id: JobId, steps: &[String]) -> Result {
    for step in steps {
        if let Some(&ask) = decision.job(id)?.people.acts.get(step) {
            decision
                .emit(Draft::new(AskVoided(AskClosed { ask, step: step.clone() })).for_job(id))?;
        }
    }
    Ok(())
}

/// Does what a party was asked to, or declines it. `shown_sha256` is of all that the ask shows.
pub fn complete(
    (id, pass): (AskId, Pass),
    reply: Reply,
    code: Typed,
    shown_sha256: String,
) -> Rule {
    let needs = [pass.needs(id), reply.files().needs()].concat();
    Rule::new(needs, move |decision| {
        let (ask, request) = reach_open(decision, id, &pass)?;
        let (answers, choice) = match reply.deed(&request)? {
            Deed::Act { answers, choice } => (answers, choice),
            Deed::Decline { reason } => return decline(decision, &ask, &pass, reason),
        };
        require_unchanged(reply.shown_sha256.as_deref(), &shown_sha256)?;
        let files = reply.files().check(decision, Some(ask.job), "answers.")?;
        files::require_not_empty(decision, &files, "answers.")?;
        let (service, now) = (decision.service_of(ask.job)?, decision.now_for(ask.job)?);
        let dates =
            clocks::dates_typed(&service, (&ask.step, "answers."), now, |item| answers.get(item))?;
        let verified = verify(decision, (&ask, &request), &pass, &code)?;
        let completed = AskCompleted {
            ask: id,
            step: ask.step,
            to: request.to,
            party: request.party.name().into(),
            verified,
            address_by: (verified != Verify::Link).then(|| request.address_supplier()),
            shown_sha256: None,
            choice,
            granted_until: request.permission.map(|it| now + it.lasts.duration()),
        };
        let content = Content::of(AskCompleted::ANSWERS, &answers)
            .and_some(AskCompleted::NAME, reply.name.as_ref());
        let content = content.and(AskCompleted::SHOWN_SHA256, &shown_sha256);
        decision.emit(
            Draft::new(completed).for_job(ask.job).dated(dates).with(content).naming(files),
        )?;
        flow::resume(decision, ask.job)
    })
}

/// Refuses unless the holder of a pass may put a file for an ask now. Answers the ask's job.
pub fn job_taking_files(id: AskId, pass: Pass) -> Rule<JobId> {
    Rule::new(pass.needs(id), move |decision| {
        let (ask, request) = reach_open(decision, id, &pass)?;
        if !request.to.fills_items() {
            let reason = format!("An ask to {} takes no files.", request.to);
            return Err(Error::refused(Code::WrongStatus, reason).param("id"));
        }
        files::require_room(decision.job(ask.job)?, decision.origin().by).and(Ok(ask.job))
    })
}

pub fn put_file(id: AskId, pass: Pass, arrived: Arrived) -> Rule<FileId> {
    job_taking_files(id, pass)
        .then(move |decision, job| files::store(decision, Some(job), &arrived))
}

/// Refuses an act on something other than what the person says that they saw.
pub(super) fn require_unchanged(seen_sha256: Option<&str>, shown_sha256: &str) -> Result {
    if seen_sha256.is_none_or(|seen| seen.eq_ignore_ascii_case(shown_sha256)) {
        return Ok(());
    }
    let reason = "What is shown has changed since you opened it. Read it again before you act.";
    Err(Error::refused(Code::WrongStatus, reason).param("shown_sha256"))
}

/// What the buyer pays if a party ends its job now, and any submission under way goes through.
pub fn cost_of_ending(job: &Job) -> Cents {
    let is_charged = flow::costs_to_end(job) || job.is_being_submitted();
    if is_charged { job.payment.amount } else { Cents::ZERO }
}

/// Declining needs no code: it commits the party to nothing.
fn decline(decision: &mut Decision, ask: &Ask, pass: &Pass, reason: Option<String>) -> Result {
    if !matches!(pass, Pass::Link { .. }) {
        let reason = "Only the party can decline, through their own link.";
        return Err(Error::refused(Code::NeedsTheParty, reason).param(ask.id.to_string()));
    }
    let declined = AskDeclined(AskClosed { ask: ask.id, step: ask.step.clone() });
    let content = Content::default().and_some(AskDeclined::REASON, reason.as_ref());
    decision.emit(Draft::new(declined).for_job(ask.job).with(content))?;
    flow::end(decision, ask.job, EndedBecause::Declined)
}

pub fn require_revocable(ask: &Ask, now: Timestamp) -> Result {
    let reason = match (ask.status, ask.completion.and_then(|it| it.granted_until)) {
        _ if !ask.to.is_revocable() => "Only a consent or a grant can be revoked.",
        (AskStatus::Completed, until) if until.is_none_or(|until| now < until) => return Ok(()),
        (AskStatus::Completed, _) => "This grant has already run out.",
        _ => "It was never given, so there is nothing to revoke.",
    };
    Err(Error::refused(Code::WrongStatus, reason).param("id"))
}

/// Takes back a consent or a grant. A job that is being submitted ends once the outcome is known.
pub fn revoke(id: AskId, pass: Pass) -> Rule {
    Rule::new(pass.needs(id), move |decision| {
        let ask = passes::reach(decision, id, &pass)?;
        if ask.status == AskStatus::Revoked {
            return Ok(());
        }
        require_revocable(&ask, decision.now_for(ask.job)?)?;
        let job = decision.job(ask.job)?;
        let stops_job = matches!(job.status, JobStatus::Working | JobStatus::Waiting);
        let can_end_now = stops_job && !job.is_being_submitted();
        decision
            .emit(Draft::new(AskRevoked { ask: id, step: ask.step, stops_job }).for_job(ask.job))?;
        if can_end_now { flow::end(decision, ask.job, EndedBecause::Revoked) } else { Ok(()) }
    })
}

/// The buyer replaces an open ask's link. Its deadline and its count of wrong codes stay.
pub fn reissue(id: AskId) -> Rule {
    Rule::new([Need::Ask(id)], move |decision| {
        let job = decision.state().asks.find(&id)?.ok_or_else(|| Error::not_found(id))?.job;
        if !jobs::is_visible(decision.job(job)?, decision.origin()) {
            return Err(Error::not_found(id));
        }
        jobs::reach(decision, job)?;
        let status = decision.state().asks.get(&id)?.status;
        if status != AskStatus::Open {
            let reason = format!("{id} is {status}. Only an open ask gets a new link.");
            let next = NextCall::GetJob(job);
            return Err(Error::refused(Code::WrongStatus, reason).param("id").next(next));
        }
        let reissued = AskReissued { ask: id, derivation: decision.new_derivation()? };
        decision.emit(Draft::new(reissued).for_job(job)).map(drop)
    })
}

/// Records the code that was mailed, or with none checks that one may be, as [`codes::issue`] does.
pub fn send_code(id: AskId, pass: Pass, sent: Option<codes::Sent>) -> Rule<Option<Timestamp>> {
    Rule::new(pass.needs(id), move |decision| {
        let (ask, _) = reach_open(decision, id, &pass)?;
        codes::issue(decision, &ask.codes, sent.clone(), |mailed| {
            Draft::new(AskCodeSent { ask: id, mailed }).for_job(ask.job)
        })
    })
}

/// Passes the code that was mailed for an open ask. It is not used up, since the act may need it too.
pub fn check_code(id: AskId, pass: Pass, code: Typed) -> Rule {
    Rule::new(pass.needs(id), move |decision| {
        let (ask, _) = reach_open(decision, id, &pass)?;
        let wrong = Draft::new(AskCodeRefused { ask: id }).for_job(ask.job);
        codes::check(decision, &ask.codes, &code, wrong)
    })
}

/// Makes a key with which an agent answers and uploads for this party, on this job.
pub fn delegate(id: AskId, pass: Pass, code: Typed) -> Rule {
    Rule::new(pass.needs(id), move |decision| {
        let (ask, request) = reach_open(decision, id, &pass)?;
        let verified = verify(decision, (&ask, &request), &pass, &code)?;
        let delegated = AskDelegated { ask: id, verified, derivation: decision.new_derivation()? };
        decision.emit(Draft::new(delegated).for_job(ask.job)).map(drop)
    })
}
