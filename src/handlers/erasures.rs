//! Erasing a job's or a buyer's content.

use jobledger_projections::{
    Contradiction, Row as _,
    erasures::Erasure,
    files::{self},
};
use jobledger_schema::{BuyerId, EventId, JobId, Seq, Timestamp, event::Record};
use schemars::JsonSchema;
use serde::Serialize;

use super::SELLERS;
use crate::{
    log::Head,
    operations::{Call, Context, Reply, idempotency::Written, input::ById, operations},
    rules::{
        Code, Decision, Result,
        erasure::{self, Survey},
    },
};

operations! {
    JOB = of_job(ById<JobId>) -> ErasureView, "job.erase", Post "/owner/jobs/{id}/erase"
        .acts("Erases a closed {noun}'s content and files for good. Its money stays.")
        .by(SELLERS)
        .refuses(&[Code::WrongStatus]);
    BUYER = of_buyer(ById<BuyerId>) -> ErasureView, "buyer.erase", Post "/owner/buyers/{id}/erase"
        .acts("Erases all the content and files of a buyer with nothing open or owed. Its books stay.")
        .by(SELLERS)
        .refuses(&[Code::WrongStatus]);
}

#[derive(Serialize, JsonSchema)]
pub struct ErasureView {
    /// An erasure is its `erasure.requested` event.
    id: EventId,
    #[schemars(extend("const" = "erasure"))]
    object: &'static str,
    seq: Seq,
    buyer: BuyerId,
    job: Option<JobId>,
    created: Timestamp,
    /// Null until `erasure.completed`. The content is hidden from the start.
    completed_at: Option<Timestamp>,
}

impl ErasureView {
    fn of(&Erasure { id, seq, buyer, job, created, completed_at, .. }: &Erasure) -> Self {
        Self { id, object: "erasure", seq, buyer, job, created, completed_at }
    }

    fn decided(decision: &mut Decision, _: &Context, seq: Seq) -> Result<Self> {
        Ok(Self::of(decision.state().erasures.get(&seq)?))
    }
}

impl Written for ErasureView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let erasure = Erasure::find(&call.log().db, event.seq).await?;
        Ok(Self::of(&Contradiction::require(erasure, "erasure")?))
    }
}

async fn of_job(call: Call, ById { id }: ById<JobId>) -> Result<Reply<ErasureView>> {
    let db = &call.log().db;
    let seq = Head::read(db).await?.seq;
    let job = call.job(id).await?;
    let files = files::of_job(db, &job).await?;
    let own = Vec::from_iter(files.iter().filter(|it| it.job == Some(id)).map(|it| it.id));
    let dependent = files::dependent_on(db, &own).await?;
    let files = files.iter().map(|it| it.id).collect();
    let survey = Survey { seq, was_closed: !job.status.is_open(), files, dependent };
    call.write(erasure::of_job(id, survey), ErasureView::decided).await
}

async fn of_buyer(call: Call, ById { id }: ById<BuyerId>) -> Result<Reply<ErasureView>> {
    call.write(erasure::of_buyer(id), ErasureView::decided).await
}
