//! A job.

use jobledger_projections::{
    Contradiction, Row,
    catalog::Catalog,
    jobs::{Job, Receipt},
};
use jobledger_schema::{
    BuyerId, Cents, Dollars, EndedBecause, JobId, JobStatus, Payment, PaymentStatus, Policy,
    Quantity, ReceiptId, SubjectId, SubscriptionId, TestClockId, Timestamp, WaitingOn,
    event::{
        Object, Quoted, Record,
        facts::{JobEnded, JobOrdered, JobRequoted, ReceiptRecorded, WorkFailed},
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use super::ask;
use crate::{
    operations::{Context, idempotency::Written, next::Next},
    rules::{Decision, Error, Result, jobs},
};

#[derive(Serialize, JsonSchema)]
pub struct JobView {
    pub id: JobId,
    #[schemars(extend("const" = "job"))]
    object: &'static str,
    pub service: String,
    pub buyer: BuyerId,
    pub status: JobStatus,
    pub waiting_on: Option<WaitingOn>,
    pub ended_because: Option<EndedBecause>,
    /// What the worker of a job that failed told the buyer, or the `reason` that it was ended with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_message: Option<Quoted<String>>,
    pub input: Quoted<Object>,
    pub output: Quoted<Object>,
    pub receipts: Vec<ReceiptView>,
    pub key: Option<String>,
    pub metadata: Quoted<Object>,
    pub policy: Policy,
    pub subscription: Option<SubscriptionId>,
    pub subject: Option<SubjectId>,
    pub test_clock: Option<TestClockId>,
    pub created: Timestamp,
    pub due_at: Timestamp,
    pub final_at: Option<Timestamp>,
    pub job_version: u32,
    pub next: Option<Next>,
    pub payment: PaymentView,
    /// Once it was repriced: how many units its amount is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantity: Option<Quantity>,
    /// While it waits on the buyer: the price to agree to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<QuoteView>,
}

#[derive(Serialize, JsonSchema)]
pub struct QuoteView {
    pub quantity: Quantity,
    /// For the whole job.
    pub amount_usd: Dollars,
    pub message: Quoted<String>,
    /// When the job ends at $0, unless the buyer has agreed.
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub struct PaymentView {
    pub amount_usd: Dollars,
    pub held_usd: Dollars,
    /// Gross: refunds do not reduce it.
    pub charged_usd: Dollars,
    pub refunded_usd: Dollars,
    pub status: PaymentStatus,
}

#[derive(Serialize, JsonSchema)]
pub struct ReceiptView {
    pub id: ReceiptId,
    pub step: String,
    pub reference: Quoted<String>,
    pub fee_usd: Dollars,
    pub created: Timestamp,
}

impl ReceiptView {
    pub fn all_of(call: &Context, job: &Job) -> Vec<Self> {
        let view = |receipt: &Receipt| Self {
            id: receipt.id,
            step: receipt.step.clone(),
            reference: call.quote(receipt.seq, ReceiptRecorded::REFERENCE),
            fee_usd: Dollars(receipt.fee),
            created: receipt.created,
        };
        job.submissions.receipts.iter().map(view).collect()
    }
}

impl PaymentView {
    pub fn refundable(&self) -> Cents {
        self.charged_usd.0 - self.refunded_usd.0
    }
}

impl From<Payment> for PaymentView {
    fn from(payment: Payment) -> Self {
        Self {
            amount_usd: Dollars(payment.amount),
            held_usd: Dollars(payment.held()),
            charged_usd: Dollars(payment.charged()),
            refunded_usd: Dollars(payment.refunded),
            status: payment.status,
        }
    }
}

impl JobView {
    pub fn new(call: &Context, catalog: &Catalog, job: &Job) -> Result<Self> {
        let next = match ask::hand_to_person(call, catalog, job)? {
            None => jobs::next_call(catalog.definition(job.definition_seq)?, job),
            handover => handover,
        };
        let has_failed = job.ended_because == Some(EndedBecause::Failed);
        Ok(Self {
            id: job.id,
            object: "job",
            service: job.service.clone(),
            buyer: job.buyer,
            status: job.status,
            waiting_on: job.wait.map(|wait| wait.on),
            ended_because: job.ended_because,
            ended_message: job
                .failed_seq
                .filter(|_| has_failed)
                .map(|seq| call.quote(seq, WorkFailed::MESSAGE))
                .or_else(|| job.reason_seq.map(|seq| call.quote(seq, JobEnded::REASON))),
            input: call.quote(job.seq, JobOrdered::INPUT),
            output: job
                .output_seq
                .map_or(Ok(Quoted::Known(None)), |seq| call.delivered_output(job, seq))?,
            receipts: ReceiptView::all_of(call, job),
            key: job.key.clone(),
            metadata: call.quote(job.seq, JobOrdered::METADATA),
            policy: job.policy,
            subscription: job.ties.subscription,
            subject: job.ties.subject,
            test_clock: job.ties.test_clock,
            created: job.created,
            due_at: job.due_at,
            final_at: job.final_at,
            job_version: job.version,
            next: next.and_then(|next| call.next(call.plan(next))),
            payment: job.payment.into(),
            quantity: job.metering.quantity,
            quote: job.open_quote().map(|quote| QuoteView {
                quantity: quote.quantity,
                amount_usd: Dollars(quote.price),
                message: call.quote(quote.seq, JobRequoted::MESSAGE),
                expires_at: job.wait.and_then(|wait| wait.expires_at),
            }),
        })
    }

    pub async fn read(call: &Context, job: &Job) -> Result<Self> {
        Self::new(call, &*call.catalog_with(job.definition_seq).await?, job)
    }

    /// A job as a command has left it.
    pub fn decided(decision: &mut Decision, call: &Context, id: JobId) -> Result<Self> {
        Self::new(call, &decision.state().catalog, decision.job(id)?)
    }
}

impl Written for JobView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, &call.job(Contradiction::require(event.job, "job")?).await?).await
    }
}

impl Context {
    /// Reads a job that the caller may see.
    pub(in crate::handlers) async fn job(&self, id: JobId) -> Result<Job> {
        let job = Job::find(&self.log().db, id).await?;
        job.filter(|job| jobs::is_visible(job, &self.origin())).ok_or_else(|| Error::not_found(id))
    }
}
