//! A job.

use jobledger_projections::{
    Contradiction, Row,
    catalog::Catalog,
    jobs::{Job, Receipt},
};
use jobledger_schema::{
    BuyerId, Dollars, EndedBecause, JobId, JobStatus, Payment, PaymentStatus, Policy, ReceiptId,
    SubjectId, SubscriptionId, TestClockId, Timestamp, WaitingOn, event::Record,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::ask;
use crate::{
    log::contents::{LinkedQuote, Quote},
    operations::{
        Context,
        idempotency::Written,
        next::Next,
        schemas::{QuotedObject, QuotedText},
    },
    rules::{Decision, Refusal, Result, jobs},
};

#[derive(Serialize, JsonSchema)]
pub struct JobView {
    id: JobId,
    #[schemars(extend("const" = "job"))]
    object: &'static str,
    service: String,
    buyer: BuyerId,
    status: JobStatus,
    waiting_on: Option<WaitingOn>,
    ended_because: Option<EndedBecause>,
    /// On a job that failed: what its worker told the buyer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "QuotedText")]
    ended_message: Option<Quote>,
    #[schemars(with = "QuotedObject")]
    input: Quote,
    #[schemars(with = "QuotedObject")]
    output: Option<LinkedQuote>,
    receipts: Vec<ReceiptView>,
    key: Option<String>,
    #[schemars(with = "QuotedObject")]
    metadata: Quote,
    policy: Policy,
    subscription: Option<SubscriptionId>,
    subject: Option<SubjectId>,
    test_clock: Option<TestClockId>,
    created: Timestamp,
    due_at: Timestamp,
    final_at: Option<Timestamp>,
    job_version: u32,
    next: Option<Next>,
    payment: PaymentView,
}

#[derive(Serialize, JsonSchema)]
pub struct PaymentView {
    amount_usd: Dollars,
    held_usd: Dollars,
    /// Gross: refunds do not reduce it.
    charged_usd: Dollars,
    refunded_usd: Dollars,
    status: PaymentStatus,
}

#[derive(Serialize, JsonSchema)]
pub struct ReceiptView {
    id: ReceiptId,
    step: String,
    #[schemars(with = "QuotedText")]
    reference: Quote,
    fee_usd: Dollars,
    created: Timestamp,
}

impl ReceiptView {
    pub fn all_of(job: &Job) -> Vec<Self> {
        let view = |receipt: &Receipt| Self {
            id: receipt.id,
            step: receipt.step.clone(),
            reference: Quote { seq: receipt.seq, field: "reference" },
            fee_usd: Dollars(receipt.fee),
            created: receipt.created,
        };
        job.submissions.receipts.iter().map(view).collect()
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
                .map(|seq| Quote { seq, field: "message" }),
            input: Quote { seq: job.seq, field: "input" },
            output: job.output_seq.map(|seq| call.delivered_output(job, seq)).transpose()?,
            receipts: ReceiptView::all_of(job),
            key: job.key.clone(),
            metadata: Quote { seq: job.seq, field: "metadata" },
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
        })
    }

    /// A job as a command has left it.
    pub fn decided(decision: &Decision, call: &Context, id: JobId) -> Result<Self> {
        Self::new(call, &decision.state().catalog, decision.job(id)?)
    }
}

impl Written for JobView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let job = call.job(Contradiction::require(event.job, "job")?).await?;
        Self::new(call, &*call.catalog_with(job.definition_seq).await?, &job)
    }
}

impl Context {
    /// Reads a job that the caller may see.
    pub(in crate::handlers) async fn job(&self, id: JobId) -> Result<Job> {
        let job = Job::find(&self.log().db, id).await?;
        job.filter(|job| jobs::is_visible(job, &self.origin()))
            .ok_or_else(|| Refusal::not_found(id))
    }
}
