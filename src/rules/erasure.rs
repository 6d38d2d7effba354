//! What may be erased, and when. The log's side of it is in `log::erasure`.

use std::collections::BTreeMap;

use jobledger_projections::{jobs::Job, watches::Watch};
use jobledger_schema::{BuyerId, DisabledBecause, FileId, JobId, Seq, event::facts::*};

use super::{Code, Decision, Draft, NextCall, Refusal, Result, access, jobs, watches};

fn still_open(job: &Job, what: &str) -> Refusal {
    let reason = format!("{} is {}: {what} can be erased once it is closed.", job.id, job.status);
    Refusal::new(Code::WrongStatus, reason).next(NextCall::on_job("job.end", job.id))
}

/// Erases a closed job, with the files that were put ahead of it and that no other job names.
pub fn of_job(decision: &mut Decision, id: JobId) -> Result<Seq> {
    let job = jobs::reach(decision, id)?;
    if job.status.is_open() {
        return Err(still_open(job, "it"));
    }
    let released: Vec<_> = job.files.named().collect();
    let mut mentions = BTreeMap::<FileId, u32>::new();
    released.iter().for_each(|&file| *mentions.entry(file).or_default() += 1);
    let mut file_seqs = Vec::new();
    for (file, own_mentions) in mentions {
        // The job named another since the caller looked, and closed too.
        let changed = |_| Refusal::unavailable("The job changed just now. Try again.");
        let file = decision.state().files.get(&file).map_err(changed)?;
        if file.job.is_none() && file.mentions == own_mentions {
            file_seqs.push(file.seq);
        }
    }
    decision.emit(Draft::new(ErasureRequested { file_seqs, released }).for_job(id))
}

/// Erases a buyer that has no open job. Its watches lose their URLs, and so are disabled.
pub fn of_buyer(decision: &mut Decision, id: BuyerId) -> Result<Seq> {
    access::buyer(decision, id)?;
    let state = decision.state();
    if let Some(job) = state.jobs.rows().find(|job| job.buyer == id && job.status.is_open()) {
        return Err(still_open(job, "its buyer"));
    }
    let own = state.watches.rows().filter(|watch| watch.buyer == Some(id));
    let own: Vec<_> = own.map(|&Watch { id, revision, .. }| (id, revision)).collect();
    let requested = ErasureRequested { file_seqs: Vec::new(), released: Vec::new() };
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
