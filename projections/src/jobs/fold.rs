//! How each event changes its job.

use jobledger_schema::{
    Cents, JobStatus, Payment, PaymentStatus, Seq,
    event::{Audience, Fact, Record, facts::*},
};

use super::{Job, Lease, Ties, Wait, metering, people, submissions};
use crate::{Contradiction, Table};

pub(crate) fn fold(jobs: &mut Table<Job>, record: &Record) -> Result<(), Contradiction> {
    let Some(id) = record.job else { return Ok(()) };
    let moved = record.moved();
    if let Fact::JobOrdered(order) = &record.data {
        let mut job = ordered(record, order, moved)?;
        job.metering.max = order.max_cents;
        job.files.fold(record);
        return jobs.add(job);
    }
    let job = jobs.get_mut(&id)?;
    job.content_kib = job.content_kib.saturating_add(record.content_kib.unwrap_or(0));
    if record.audience == Audience::Buyer {
        job.version += 1;
    }
    job.files.fold(record);
    job.moved_seqs.extend((!record.transfers.is_empty()).then_some(record.seq));
    job.ties.dates.extend(record.dates.clone());
    fold_status(job, record);
    fold_work(job, record, moved);
    people::fold_ask(job, record);
    people::fold_task(job, record);
    submissions::fold(job, record);
    metering::fold(job, record)?;
    fold_payment(&mut job.payment, &record.data, moved)
}

fn ordered(record: &Record, order: &JobOrdered, amount: Cents) -> Result<Job, Contradiction> {
    Ok(Job {
        id: Contradiction::require(record.job, "job")?,
        seq: record.seq,
        service: Contradiction::require(record.service.clone(), "service")?,
        definition_seq: order.definition_seq,
        buyer: Contradiction::require(record.buyer, "buyer")?,
        api_key: Contradiction::require(order.api_key.or(record.actor), "key")?,
        key: order.key.clone(),
        created: record.created,
        due_at: order.due_at,
        payment: Payment { status: PaymentStatus::Held, amount, refunded: Cents::ZERO },
        step: Some(order.next_step.clone()),
        has_metadata: order.has_metadata,
        policy: order.policy,
        sandbox: order.sandbox,
        content_kib: record.content_kib.unwrap_or(0),
        ties: Ties::of(record, order),
        ..Job::blank()
    })
}

fn fold_status(job: &mut Job, record: &Record) {
    match &record.data {
        Fact::JobWaiting(waiting) => {
            job.enter(JobStatus::Waiting);
            job.wait = Some(Wait {
                on: waiting.waiting_on,
                since: record.moment(),
                expires_at: waiting.expires_at,
            });
        }
        Fact::JobResumed(resumed) => {
            job.enter(JobStatus::Working);
            job.due_at = resumed.due_at;
            // Another attempt at the same step carries on the count.
            if job.step != resumed.next_step {
                job.move_to(resumed.next_step.clone());
            }
        }
        Fact::JobDelivered(delivered) => {
            job.enter(JobStatus::Delivered);
            (job.output_seq, job.draft_seq) = (Some(delivered.output_seq), None);
            job.final_at = Some(delivered.final_at);
        }
        Fact::JobSentBack(sent_back) => {
            job.enter(JobStatus::Working);
            job.due_at = sent_back.due_at;
            job.final_at = None;
            job.times_sent_back += 1;
            job.redo(&sent_back.voids, record.seq);
            job.move_to(Some(sent_back.next_step.clone()));
        }
        Fact::JobAccepted(_) => job.enter(JobStatus::Accepted),
        Fact::JobCanceled(_) => job.enter(JobStatus::Canceled),
        Fact::JobEnded(ended) => {
            job.enter(JobStatus::Ended);
            job.ended_because = Some(ended.ended_because);
            job.reason_seq = ended.has_reason.then_some(record.seq);
        }
        Fact::WorkFailed(_) => job.failed_seq = Some(record.seq),
        Fact::ErasureRequested(_) => job.is_erased = true,
        Fact::ClockStarted(started) => {
            job.ties.clocks.insert(started.step.clone(), started.clock);
            job.move_to(started.next_step.clone());
        }
        Fact::JobPolicySet(set) => job.policy = set.policy,
        Fact::JobSignaled(signal) => {
            job.results.insert(signal.step.clone(), record.seq);
        }
        _ => {}
    }
}

fn fold_work(job: &mut Job, record: &Record, moved: Cents) {
    match &record.data {
        Fact::WorkClaimed(claim) => {
            job.attempts = claim.attempt;
            job.lease = Some(Lease {
                work: claim.work,
                worker: record.actor,
                seconds: claim.lease_seconds,
                expires_at: claim.lease_expires_at,
                extended_seq: None,
            });
        }
        Fact::WorkExtended(extended) => {
            let (expires_at, extended_seq) = (extended.lease_expires_at, Some(record.seq));
            job.lease = job.lease.map(|it| Lease { expires_at, extended_seq, ..it });
        }
        Fact::WorkCompleted(completed) => {
            job.lease = None;
            job.results.insert(completed.step.clone(), record.seq);
            job.draft_seq = completed.is_delivery.then_some(record.seq).or(job.draft_seq);
            job.move_to(completed.next_step.clone());
        }
        Fact::WorkFailed(WorkFailed(lost)) | Fact::WorkLapsed(WorkLapsed(lost)) => {
            job.lease = None;
            job.retry_at = lost.retry_at;
        }
        Fact::CostRecorded(CostRecorded { receipt: None, cost_usd, .. }) => {
            job.cost += cost_usd.unwrap_or(moved.into()).0
        }
        _ => {}
    }
}

/// The last guard on a hold: whatever a rule decides, it ends once and whole.
fn fold_payment(payment: &mut Payment, fact: &Fact, moved: Cents) -> Result<(), Contradiction> {
    let mut end_hold = |status| {
        let open = payment.status == PaymentStatus::Held && moved == payment.amount;
        Contradiction::unless(open, "it does not end an open hold for its whole amount")?;
        payment.status = status;
        Ok(())
    };
    match fact {
        Fact::PaymentCharged(_) => end_hold(PaymentStatus::Charged),
        Fact::PaymentReleased(_) => end_hold(PaymentStatus::Released),
        Fact::PaymentRefunded(_) => {
            let covered = payment.status == PaymentStatus::Charged && moved <= payment.refundable();
            Contradiction::unless(covered, "it refunds more than is left of the charge")?;
            payment.refunded = payment.refunded + moved;
            if payment.refundable().is_zero() {
                payment.status = PaymentStatus::Refunded;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

impl Job {
    /// No lease and no wait outlives the status that it began in.
    fn enter(&mut self, status: JobStatus) {
        (self.status, self.lease, self.wait) = (status, None, None);
    }

    pub(super) fn redo(&mut self, voids: &[String], note_seq: Seq) {
        self.results.retain(|step, _| !voids.contains(step));
        self.note_seq = Some(note_seq);
    }

    fn move_to(&mut self, step: Option<String>) {
        (self.step, self.attempts, self.retry_at) = (step, 0, None);
    }
}
