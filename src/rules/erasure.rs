//! What may be erased, and when. The log's side of it is in `log::erasure`.

use std::collections::BTreeMap;

use jobledger_projections::{
    Need, Search,
    files::{Dependent, File},
    jobs::Job,
    watches::Watch,
};
use jobledger_schema::{
    Account, BuyerId, Cents, DisabledBecause, FileId, JobId, Seq, SubscriptionId, event::facts::*,
};

use super::{
    Code, Decision, Draft, Error, NextCall, Result, Rule, access, accounts, jobs, money, watches,
};

/// Who works from a job's own files, as it was looked up before the writer's lock was taken.
///
/// No closed job opens again, and no canceled subscription renews. So what needed none of those files
/// then needs none now, unless an event has named one since.
#[derive(Debug, Clone)]
pub struct Survey {
    /// The log's end, before anything else was read.
    pub seq: Seq,
    /// Whether the job was closed, and so had all the files that it will ever have.
    pub was_closed: bool,
    /// Those that were put for the job, or that it names.
    pub files: Vec<FileId>,
    pub dependent: Option<Dependent>,
}

fn still_open(job: &Job, what: &str) -> Error {
    let reason = format!("{} is {}: {what} can be erased once it is closed.", job.id, job.status);
    let next = if job.is_being_submitted() { NextCall::GetJob } else { NextCall::EndJob };
    Error::refused(Code::WrongStatus, reason).next(next(job.id))
}

fn still_renews(id: SubscriptionId, what: &str) -> Error {
    let reason = format!("{id} still renews: {what} can be erased once it is canceled.");
    let next = NextCall::CancelSubscription(id);
    Error::refused(Code::WrongStatus, reason).next(next)
}

fn changed_just_now() -> Error {
    Error::unavailable("The job, or what names its files, changed just now. Try again.")
}

/// A job's own files go with it, so nothing else may be working from one.
fn require_files_unneeded(decision: &Decision, id: JobId, survey: &Survey) -> Result {
    let (state, what) = (decision.state(), format!("{id}, whose file it names,"));
    let is_named_since = |file: &File| file.job == Some(id) && file.named_seq > survey.seq;
    match survey.dependent {
        Some(Dependent::OpenJob(other)) if decision.job(other)?.status.is_open() => {
            Err(still_open(decision.job(other)?, &what))
        }
        Some(Dependent::Subscription(it))
            if state.subscriptions.get(&it)?.canceled_at.is_none() =>
        {
            Err(still_renews(it, &what))
        }
        None if survey.was_closed && !state.files.rows().any(is_named_since) => Ok(()),
        _ => Err(changed_just_now()),
    }
}

/// For a call that names a file: an erasure may have come between its own look and its turn.
pub(super) fn require_unerased(decision: &Decision, file: &File) -> Result {
    let home = file.job.map(|id| decision.job(id)).transpose()?;
    // Only an order loads its buyer. Any other call is on an open job, which no buyer is erased with.
    let buyer = decision.state().buyers.find(&file.buyer).ok().flatten();
    let is_erased = file.is_released
        || home.is_some_and(|job| job.files.are_erased)
        || buyer.is_some_and(|buyer| buyer.erased_seq > Some(file.seq));
    if is_erased { Err(Error::not_found(file.id)) } else { Ok(()) }
}

/// Erases a closed job, with what it is the last to share: files that were put ahead of it, and a
/// canceled subscription's input.
pub fn of_job(id: JobId, survey: Survey) -> Rule<Seq> {
    let mut needs =
        Vec::from_iter(survey.files.iter().copied().map(Need::File).chain([Need::Job(id)]));
    needs.extend(survey.dependent.map(|it| match it {
        Dependent::OpenJob(other) => Need::Job(other),
        Dependent::Subscription(id) => Need::Subscription(id),
    }));
    Rule::new(needs, move |decision| {
        let job = jobs::reach(decision, id)?;
        if job.status.is_open() {
            return Err(still_open(job, "it"));
        }
        require_files_unneeded(decision, id, &survey)?;
        let job = decision.job(id)?;
        let mut released: Vec<_> = job.files.named().collect();
        let (subscription, mut shared_seqs) = (job.ties.subscription, Vec::new());
        let kept = subscription.map(|id| decision.state().subscriptions.get(&id)).transpose()?;
        if let Some(kept) = kept.filter(|it| it.is_needed_only_by(id)) {
            shared_seqs.push(kept.seq);
            released.extend(kept.terms.files.values().flatten());
        }
        let mut mentions = BTreeMap::<FileId, u32>::new();
        released.iter().for_each(|&file| *mentions.entry(file).or_default() += 1);
        for (file, own_mentions) in mentions {
            // The job named another since the caller looked, and closed too.
            let file = decision.state().files.get(&file).map_err(|_| changed_just_now())?;
            if file.job.is_none() && file.mentions == own_mentions {
                shared_seqs.push(file.seq);
            }
        }
        let requested = Draft::new(ErasureRequested { shared_seqs, released });
        decision.emit(requested.for_job(id).for_subscription(subscription))
    })
}

/// Erases a buyer that has no open job, subscription or balance. Its watches lose their URLs, and so
/// are disabled, and its sessions end.
pub fn of_buyer(id: BuyerId) -> Rule<Seq> {
    let searches = [
        Search::OpenJobsOf(id),
        Search::RenewingFor(id),
        Search::WatchesOfBuyer(id),
        Search::PersonalTo(id),
    ];
    Rule::new(searches.map(Need::Search).into_iter().chain(money::books_of(id)), move |decision| {
        access::buyer(decision, id)?;
        let state = decision.state();
        if let Some(job) = state.jobs.rows().find(|job| job.buyer == id && job.status.is_open()) {
            return Err(still_open(job, "its buyer"));
        }
        if let Some(open) =
            state.subscriptions.rows().find(|it| it.buyer == id && it.orders_at.is_some())
        {
            return Err(still_renews(open.id, "its buyer"));
        }
        require_settled(id, state.balances.of(&Account::Buyer(id))?)?;
        let own = state.watches.rows().filter(|watch| watch.buyer == Some(id));
        let own: Vec<_> = own.map(|&Watch { id, revision, .. }| (id, revision)).collect();
        let requested = ErasureRequested { shared_seqs: Vec::new(), released: Vec::new() };
        let seq = decision.emit(Draft::new(requested).for_buyer(id))?;
        for (watch, revision) in own {
            watches::disable(decision, watch, revision, DisabledBecause::UrlErased)?;
        }
        accounts::end_sessions(decision, id).and(Ok(seq))
    })
}

/// A debt must keep the name of who owes it, or is owed it.
fn require_settled(id: BuyerId, balance: Cents) -> Result {
    let (standing, remedy) = match balance {
        Cents::ZERO => return Ok(()),
        debt if debt < Cents::ZERO => {
            (format!("owes {}", -debt), "received, or credited to write it off")
        }
        _ => (
            format!("is owed {balance}"),
            "returned once it is paid back, or debited if it was credit",
        ),
    };
    let reason = format!(
        "{id} {standing}, and can be erased once its balance is zero. Record a payment as {remedy}."
    );
    Err(Error::refused(Code::WrongStatus, reason))
}

/// Records that the removal is done: once, however many nodes did it.
pub fn complete(seq: Seq) -> Rule {
    Rule::new([Need::Erasure(seq)], move |decision| {
        let erasure = decision.state().erasures.get(&seq)?;
        if erasure.completed_at.is_none() {
            let draft =
                Draft::new(ErasureCompleted { erasure: erasure.id }).for_buyer(erasure.buyer);
            decision.emit(erasure.job.into_iter().fold(draft, Draft::for_job))?;
        }
        Ok(())
    })
}
