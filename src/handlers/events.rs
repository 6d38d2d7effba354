//! The feed, by the page and as a stream.

use jobledger_schema::{EventId, event::TypeSet};
use serde_json::{Map, Value};

use super::{
    BUYERS_AND_AUDITORS,
    selection::{ListInput, Selection},
    stream,
    views::event::{self, EventJson, EventView, ShownEvent},
};
use crate::{
    log::reader::{self, Order},
    operations::{
        Call, Context, List, Reply,
        input::{ById, Wait, Whole},
        operations,
    },
    rules::{Code, Error, Result},
};

operations! {
    LIST = list(ListInput) -> List<EventJson>, "event.list", Get "/events"
        .reads("Lists events after a seq, oldest first unless you say not, or waits for the next.")
        .by(BUYERS_AND_AUDITORS)
        .refuses(&[Code::NotFound, Code::LogDiverged])
        .sandbox_tool("list_events");
    STREAM = follow(Selection) -> EventJson, "event.stream", Get "/events/stream"
        .reads("Follows the feed as server-sent events.")
        .by(BUYERS_AND_AUDITORS)
        .streaming()
        .refuses(&[Code::NotFound, Code::LogDiverged])
        .no_tool("a stream, not a call: an agent reads list_events after a seq, or job:// for one job");
    GET = get(ById<EventId>) -> EventJson, "event.get", Get "/events/{id}"
        .reads("Reads an event.")
        .by(BUYERS_AND_AUDITORS)
        .no_tool("an agent reads list_events after a seq");
}

/// The arguments of a list whose answer [`from_now_on`] takes.
pub fn newest() -> Map<String, Value> {
    Map::from_iter([("order".into(), "desc".into()), ("limit".into(), 1.into())])
}

/// A cursor at the head. The newest event shows that it is from after any restore.
pub fn from_now_on(newest: &Value) -> Option<Map<String, Value>> {
    let proof = newest["data"][0].get("id").map(|id| ("after_event".into(), id.clone()));
    Some([("after".into(), newest["head_seq"].as_i64()?.into())].into_iter().chain(proof).collect())
}

async fn list(call: Call, input: ListInput) -> Result<List<EventJson>> {
    let (deadline, limit) = (Wait::deadline(input.wait), Whole::or_default(input.limit));
    let order = input.order.unwrap_or(Order::Asc);
    if order == Order::Desc && input.wait.is_some_and(|wait| !wait.0.is_zero()) {
        return Err(Error::invalid("wait", "With order=desc there is nothing to wait for."));
    }
    // Nobody follows the feed backwards, so there is no cursor to check.
    let seek = input.seek == Some(true) || order == Order::Desc;
    let (wanted, mut cursor) = Selection::from(input).resolve(&call, order, seek).await?;
    let (log, filter) = (call.log(), wanted.filter());
    let news = log.tail.subscribe(filter);
    let mut page = wanted.page(log, cursor.after, limit).await?;
    let is_at_the_end = |page: &reader::Page| !page.has_more && !wanted.ends_by(page.next_seq);
    while page.events.len() == 0 && is_at_the_end(&page) && call.wait(&news, deadline).await? {
        page = wanted.page(log, page.next_seq, limit).await?;
    }

    let (mut items, mut last_seq) = (Vec::with_capacity(page.events.len()), 0);
    let write = |event: &EventView| {
        let json = EventJson::of(event)?;
        let bytes = json.text().len();
        items.push(json);
        last_seq = event.seq;
        Ok(bytes)
    };
    let count = event::write_each(&log.db, &page.events, filter.buyer, write).await?;
    let (next_seq, has_more) = page.after_showing(count);
    if !seek {
        cursor.hand_out(&call, (last_seq, next_seq), page.last_restore).await?;
    }
    Ok(List { has_more, next_seq: Some(next_seq), ..call.list(items, page.head_seq) })
}

async fn follow(call: Call, selection: Selection) -> Result<Reply<EventJson>> {
    let (wanted, cursor) = selection.resolve(&call, Order::Asc, false).await?;
    Ok(Reply::Body(stream::open(call, wanted, cursor)?))
}

/// An event has a `type` of its own, so this is the one success without `"type":"OK"`.
async fn get(call: Call, input: ById<EventId>) -> Result<Reply<EventJson>> {
    let event = call.event(input.id).await?.ok_or_else(|| Error::not_found(input.id))?;
    Ok(Reply::Bare(200, event.try_into()?))
}

impl Context {
    /// Reads an event that the caller may see.
    pub(super) async fn event(&self, id: EventId) -> Result<Option<ShownEvent>> {
        let (db, buyer) = (&self.log().db, self.buyer());
        let found = event::show(db, &reader::at(db, vec![id.seq()]).await?, buyer).await?.pop();
        let may_see = |event: &ShownEvent| {
            buyer.is_none() || event.buyer == buyer || TypeSet::UNASKED.contains(event.kind)
        };
        Ok(found.filter(|event| event.id == id && may_see(event)))
    }
}
