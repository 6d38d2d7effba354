//! A job's thread. A message is its `job.messaged` event, so the thread needs no table.

use jobledger_projections::{Contradiction, Need};
use jobledger_schema::{
    EventId, JobId, MessageId, Seq, Timestamp,
    event::{By, EventType, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use uuid::Uuid;

use super::not_in_the_list;
use crate::{
    log::{contents::Quote, reader},
    operations::{
        Call, Context,
        credentials::Caller::{Auditor, Buyer, Operator, Owner, Worker},
        idempotency::Written,
        input::{Limit, Prose},
        operations,
        reply::{List, Reply},
        schemas::QuotedText,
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
        .by(&[Buyer, Worker, Operator, Auditor, Owner])
        .tool("list_{noun}_messages");
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    id: MessageId,
    #[schemars(extend("const" = "message"))]
    object: &'static str,
    job: Option<JobId>,
    by: By,
    #[schemars(with = "QuotedText")]
    text: Quote,
    created: Timestamp,
}

impl Message {
    fn of<Data>(event: &Record<Data>) -> Self {
        Self {
            id: Uuid::from(event.id).into(),
            object: "message",
            job: event.job,
            by: event.by,
            text: Quote { seq: event.seq, field: "text" },
            created: event.created,
        }
    }
}

impl Written for Message {
    async fn recall(_: &Context, event: Record) -> Result<Self> {
        Ok(Self::of(&event))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SendInput {
    id: JobId,
    text: Prose,
}

async fn send(call: Call, input: SendInput) -> Result<Reply<Message>> {
    call.write(vec![Need::Job(input.id)], move |decision, _| {
        jobs::message(decision, input.id, &input.text)?;
        Ok(Message::of(Contradiction::require(decision.last_event(), "message")?))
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

async fn list(call: Call, input: ListInput) -> Result<Reply<List<Message>>> {
    let thread = (call.job(input.id).await?.id, EventType::JobMessaged);
    let read = |before, count| {
        reader::newest_of_job::<Record<IgnoredAny>>(&call.log().db, thread, before, count)
    };
    let mut before = Seq::MAX;
    if let Some(id) = input.starting_after.map(|id| EventId::from(Uuid::from(id))) {
        let found = read(id.seq() + 1, 1).await?.rows.pop().filter(|event| event.id == id);
        before = found.ok_or_else(not_in_the_list)?.seq;
    }
    let limit = Limit::or_default(input.limit);
    call.reply_page(read(before, limit as i64 + 1).await?, limit, |it| Ok(Message::of(it))).await
}
