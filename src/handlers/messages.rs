//! A job's thread. A message is its `job.messaged` event, so the thread needs no table.

use jobledger_projections::Contradiction;
use jobledger_schema::{
    EventId, JobId, MessageId, Seq, Timestamp,
    event::{By, Quoted, Record, facts::JobMessaged},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use uuid::Uuid;

use crate::{
    log::reader,
    operations::{
        Call, Context, List, Page, Reply,
        credentials::Caller::{Auditor, Buyer, Customer, Operator, Owner, Reader, Worker},
        idempotency::Written,
        input::{Limit, Prose},
        lists::not_in_the_list,
        operations,
    },
    rules::{Code, Result, jobs},
};

operations! {
    SEND = send(SendInput) -> Message, "job.message", Post "/jobs/{id}/messages"
        .records("Writes a message in a {noun}'s thread.")
        .by(&[Buyer, Worker, Operator, Owner])
        .refuses(&[Code::QuotaReached])
        .tool("send_{noun}_message");
    LIST = list(ListInput) -> List<Message>, "job.thread", Get "/jobs/{id}/messages"
        .reads("Lists a {noun}'s messages, newest first.")
        .by(&[Buyer, Reader, Customer, Worker, Operator, Auditor, Owner])
        .tool("list_{noun}_messages");
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    id: MessageId,
    #[schemars(extend("const" = "message"))]
    object: &'static str,
    job: Option<JobId>,
    by: By,
    text: Quoted<String>,
    created: Timestamp,
}

impl Message {
    fn of<Data>(call: &Context, event: &Record<Data>) -> Self {
        Self {
            id: Uuid::from(event.id).into(),
            object: "message",
            job: event.job,
            by: event.by,
            text: call.quote(event.seq, JobMessaged::TEXT),
            created: event.created,
        }
    }
}

impl Written for Message {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Ok(Self::of(call, &event))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SendInput {
    id: JobId,
    text: Prose,
}

async fn send(call: Call, input: SendInput) -> Result<Reply<Message>> {
    call.write(jobs::message(input.id, input.text.0), |decision, call, _| {
        Ok(Message::of(call, Contradiction::require(decision.last_event(), "message")?))
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    id: JobId,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<MessageId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<Message>> {
    let job = call.job(input.id).await?.id;
    let read = |before, count| {
        reader::messages_of::<Record<IgnoredAny>>(&call.log().db, job, before, count)
    };
    let mut before = Seq::MAX;
    if let Some(id) = input.starting_after.map(|id| EventId::from(Uuid::from(id))) {
        let found = read(id.seq() + 1, 1).await?.rows.pop().filter(|event| event.id == id);
        before = found.ok_or_else(not_in_the_list)?.seq;
    }
    let limit = Limit::or_default(input.limit);
    let page = Page::of(read(before, limit as i64 + 1).await?, limit);
    call.show(page, |event| Ok(Message::of(&call, event))).await
}
