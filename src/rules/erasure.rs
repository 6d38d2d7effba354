//! What may be erased, and when. The log's side of it is in `log::erasure`.

use std::collections::BTreeMap;

use jobledger_projections::{jobs::Job, watches::Watch};
use jobledger_schema::{BuyerId, DisabledBecause, FileId, JobId, Seq, event::facts::*};

use super::{Code, Decision, Draft, NextCall, Refusal, Result, access, jobs, watches};

fn still_open(job: &Job, what: &str) -> Refusal {
    let reason = format!("{} is {}: {what} can be erased once it is closed.", job.id, job.status);
    Refusal::new(Code::WrongStatus, reason).next(NextCall::on_job("job.end", job.id))
}

/// A job's own files go with it, so no other may be working from one.
fn require_files_unneeded(decision: &Decision, id: JobId) -> Result {
    let state = decision.state();
    let own: Vec<_> = state.files.rows().filter(|it| it.job == Some(id)).map(|it| it.id).collect();
    let needs_one =
        |job: &&Job| job.status.is_open() && job.files.named().any(|it| own.contains(&it));
    let what = format!("{id}, whose file it names,");
    state.jobs.rows().find(needs_one).map_or(Ok(()), |other| Err(still_open(other, &what)))
}

/// Erases a closed job, with what it is the last to share: files that were put ahead of it, and a
/// canceled subscription's input.
pub fn of_job(decision: &mut Decision, id: JobId) -> Result<Seq> {
    let job = jobs::reach(decision, id)?;
    if job.status.is_open() {
        return Err(still_open(job, "it"));
    }
    require_files_unneeded(decision, id)?;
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
        let changed = |_| Refusal::unavailable("The job changed just now. Try again.");
        let file = decision.state().files.get(&file).map_err(changed)?;
        if file.job.is_none() && file.mentions == own_mentions {
            shared_seqs.push(file.seq);
        }
    }
    let requested = Draft::new(ErasureRequested { shared_seqs, released });
    decision.emit(requested.for_job(id).for_subscription(subscription))
}

/// Erases a buyer that has no open job or subscription. Its watches lose their URLs, and so are disabled.
pub fn of_buyer(decision: &mut Decision, id: BuyerId) -> Result<Seq> {
    access::buyer(decision, id)?;
    let state = decision.state();
    if let Some(job) = state.jobs.rows().find(|job| job.buyer == id && job.status.is_open()) {
        return Err(still_open(job, "its buyer"));
    }
    if let Some(open) =
        state.subscriptions.rows().find(|it| it.buyer == id && it.orders_at.is_some())
    {
        let reason =
            format!("{} still renews: its buyer can be erased once it is canceled.", open.id);
        let next = NextCall::new("subscription.cancel").with("id", open.id.to_string());
        return Err(Refusal::new(Code::WrongStatus, reason).next(next));
    }
    let own = state.watches.rows().filter(|watch| watch.buyer == Some(id));
    let own: Vec<_> = own.map(|&Watch { id, revision, .. }| (id, revision)).collect();
    let requested = ErasureRequested { shared_seqs: Vec::new(), released: Vec::new() };
    let seq = decision.emit(Draft::new(requested).for_buyer(id))?;
    for (watch, revision) in own {
        watches::give_up(decision, watch, revision, DisabledBecause::UrlErased)?;
    }
    Ok(seq)
}

/// Records that the removal is done: once, however many nodes did it.
pub fn complete(decision: &mut Decision, seq: Seq) -> Result {
    let erasure = decision.state().erasures.get(&seq)?;
    if erasure.completed_at.is_none() {
        let draft = Draft::new(ErasureCompleted { erasure: erasure.id }).for_buyer(erasure.buyer);
        decision.emit(erasure.job.into_iter().fold(draft, Draft::for_job))?;
    }
    Ok(())
}
