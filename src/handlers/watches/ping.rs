//! Trying a watch's receiver with one request, which is in no log and is never retried.

use jobledger_schema::{AttemptError, BuyerId, EventId, Timestamp, WatchId, event::By, text};
use jobledger_webhooks::dispatcher::Message;
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;

use super::destination;
use crate::{
    handlers::views::watch::status_or_error,
    operations::{Call, capacity::Pool, input::ById},
    rules::{Code, Error, NextCall, Result},
};

/// Has an event's fields, and says that it is synthetic, so that any receiver passes over it.
#[derive(Serialize)]
struct Ping {
    id: EventId,
    object: &'static str,
    seq: u8,
    buyer_seq: (),
    #[serde(rename = "type")]
    kind: &'static str,
    created: Timestamp,
    synthetic: bool,
    job: (),
    service: (),
    buyer: Option<BuyerId>,
    data: Data,
    request: (),
}

#[derive(Serialize)]
struct Data {
    by: By,
    watch: WatchId,
}

#[derive(Serialize, JsonSchema)]
pub struct PingView {
    /// The `id` in what was sent.
    id: EventId,
    #[schemars(extend("const" = "ping"))]
    object: &'static str,
    watch: WatchId,
    /// What was sent, exactly.
    pub body: String,
    /// Whether the receiver answered with a 2xx.
    pub delivered: bool,
    /// The receiver's HTTP status. Without one, `error` says why.
    pub status: Option<u16>,
    pub error: Option<AttemptError>,
    /// The same in more detail, for a person.
    pub cause: Option<String>,
    /// The first 256 bytes of what it answered.
    pub reply: Option<String>,
    pub duration_ms: u64,
}

pub async fn send(call: Call, ById { id: watch }: ById<WatchId>) -> Result<PingView> {
    // No writer will check the key, and a request cannot be taken back.
    if let Some(principal) = &call.principal {
        call.node.check_again(principal).await?;
    }
    let found = call.watch(watch).await?;
    let to = destination::of(&call.node, &found).await?.map_err(|because| {
        let reason = format!("Nothing can be sent for this watch. {}", because.sentence());
        Error::refused(Code::WrongStatus, reason).next(NextCall::GetWatch(watch))
    })?;
    let (id, created) = (EventId::at(0, &rand::random()), call.now());
    let body = text::json(&Ping {
        id,
        object: "event",
        seq: 0,
        buyer_seq: (),
        kind: "watch.ping",
        created,
        synthetic: true,
        job: (),
        service: (),
        buyer: found.buyer,
        data: Data { by: call.origin().by, watch },
        request: (),
    });
    let message = Message { id: id.to_string(), body: body.clone().into(), synthetic: true };

    call.trade_place(&call.share, Pool::Pings)?;
    let sender = call.node.sender.clone();
    let sending = async move { sender.send(&to, (message, false), created.into()).await };
    // The connection is kept for deliveries, so it must not belong to an HTTP worker.
    let exchange =
        AbortOnDropHandle::new(call.node.runtime.spawn(sending)).await.map_err(Error::fault)?;
    let (status, error) = status_or_error(exchange.answer);
    Ok(PingView {
        id,
        object: "ping",
        watch,
        body,
        delivered: exchange.answer.is_success(),
        status,
        error,
        cause: error.and(Some(exchange.cause)),
        reply: status.and(Some(exchange.reply)),
        duration_ms: exchange.duration.as_millis() as u64,
    })
}
