//! The feed, by the page and as a stream.

use jobledger_schema::{
    EventId, JobId,
    event::{EventType, TypeSet},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    BUYERS_AND_AUDITORS,
    cursors::{Claim, Cursor},
};
use crate::{
    handlers::{
        stream,
        views::event::{self, EventView, ShownEvent},
    },
    log::reader::{self, Filter},
    operations::{
        Call, Context,
        arguments::{excerpt, suggestion},
        input::{AfterSeq, ById, Limit, Wait},
        operations,
        reply::{List, Reply},
    },
    rules::{Code, Refusal, Result},
};

operations! {
    LIST = list(ListInput) -> List<EventView<'static>>, "event.list", Get "/events"
        .reads("Lists events after a seq, oldest first, or waits for the next.")
        .by(BUYERS_AND_AUDITORS)
        .refuses(&[Code::NotFound, Code::LogDiverged])
        .sandbox_tool("list_events");
    STREAM = follow(Selection) -> EventView<'static>, "event.stream", Get "/events/stream"
        .reads("Follows the feed as server-sent events.")
        .by(BUYERS_AND_AUDITORS)
        .streaming()
        .refuses(&[Code::NotFound, Code::LogDiverged])
        .no_tool("a stream, not a call: an agent reads list_events after a seq, or job:// for one job");
    GET = get(ById<EventId>) -> EventView<'static>, "event.get", Get "/events/{id}"
        .reads("Reads an event.")
        .by(BUYERS_AND_AUDITORS)
        .no_tool("an agent reads list_events after a seq");
}

/// The types that names such as `job.delivered` and families such as `job.*` stand for.
pub(super) fn parse_types<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<TypeSet> {
    let mut types = TypeSet::NONE;
    for pattern in patterns.into_iter().map(str::trim) {
        let matching = TypeSet::matching(pattern);
        if matching == TypeSet::NONE {
            let names = || EventType::ALL.iter().map(|kind| kind.as_str());
            let families: Vec<_> =
                names().filter_map(|name| Some(format!("{}.*", name.split_once('.')?.0))).collect();
            let advice = suggestion(
                pattern,
                families.iter().map(String::as_str).chain(names().map(|it| &*it)),
            );
            let reason = format!("No event type matches \"{}\".{advice}", excerpt(pattern));
            return Err(Refusal::invalid("types", reason));
        }
        types |= matching;
    }
    Ok(types)
}

/// Where a reader starts, and which events it wants.
#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// The seq to start after: 0, the beginning, unless given.
    after: Option<AfterSeq>,
    /// The id of the last event that you handled. If the log lacks it, the answer is `log_diverged`.
    after_event: Option<EventId>,
    /// Types, separated by commas. `job.*` is a whole family.
    types: Option<String>,
    /// Only this job's events.
    job: Option<JobId>,
}

impl Selection {
    /// With `seek`, `after` is only a place to look.
    async fn resolve(self, call: &Context, seek: bool) -> Result<(Filter, Cursor)> {
        let mut types =
            self.types.map_or(Ok(TypeSet::ALL), |types| parse_types(types.split(',')))?;
        types |= TypeSet::UNASKED;
        let after = self.after.map(|after| after.0).or(self.after_event.map(EventId::seq));
        let claim = Claim { after: after.unwrap_or(0), proof: self.after_event, job: self.job };
        // First, since a restore may have taken the job too.
        if let Some(id) = self.after_event
            && call.event(id).await?.is_none()
        {
            let reason =
                format!("The log has no event {id}, so it is not the log that you were reading.");
            let claim = Claim { after: id.seq(), ..claim };
            return Err(claim.diverged(call, "after_event", reason).await?);
        }
        let cursor = if seek { Cursor::at(claim.after) } else { claim.check(call).await? };
        if let Some(id) = self.job {
            call.job(id).await.map_err(|refusal| refusal.param("job"))?;
        }
        Ok((Filter { buyer: call.buyer(), job: self.job, types }, cursor))
    }
}

// Not flattened: serde would then lose the name of a field that it refuses.
#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// The seq to start after: 0 for the beginning, then each page's `next_seq`.
    after: Option<AfterSeq>,
    /// The id of the last event that you handled. If the log lacks it, the answer is `log_diverged`.
    after_event: Option<EventId>,
    /// Types, separated by commas. `job.*` is a whole family.
    types: Option<String>,
    /// Only this job's events.
    job: Option<JobId>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// Seconds, up to 50, that an empty page waits for an event.
    wait: Option<Wait>,
    /// True if `after` is only a place to look, and not how far you have read. It is then never refused.
    seek: Option<bool>,
}

async fn list(call: Call, input: ListInput) -> Result<Reply<List<EventView<'static>>>> {
    let deadline = Wait::deadline(input.wait);
    let ListInput { after, after_event, types, job, .. } = input;
    let (selection, seek) =
        (Selection { after, after_event, types, job }, input.seek == Some(true));
    let (filter, mut cursor) = selection.resolve(&call, seek).await?;
    let (db, limit) = (&call.log().db, Limit::or_default(input.limit));
    let news = call.log().tail.subscribe(filter);
    let mut page = reader::history(call.log(), filter, cursor.after, limit).await?;
    while page.events.len() == 0 && call.wait(&news, deadline).await? {
        page = reader::page(call.log(), filter, page.next_seq, limit).await?;
    }

    let mut items = Vec::with_capacity(page.events.len() * event::USUAL_BYTES);
    let mut last_seq = 0;
    let write = |event: &EventView| {
        last_seq = event.seq;
        let start = items.len();
        items.extend((start > 0).then_some(b','));
        serde_json::to_writer(&mut items, event).map(|()| items.len() - start)
    };
    let count = event::write_each(db, &page.events, filter.buyer, write).await?;
    let (next_seq, has_more) = page.after_showing(count);
    if !seek {
        cursor.hand_out(&call, (last_seq, next_seq), page.last_restore).await?;
    }
    let list = List { has_more, next_seq: Some(next_seq), ..call.list(page.head_seq) };
    Ok(list.holding(&[String::from_utf8(items).map_err(Refusal::fault)?]))
}

async fn follow(call: Call, selection: Selection) -> Result<Reply<EventView<'static>>> {
    let (filter, cursor) = selection.resolve(&call, false).await?;
    Ok(Reply::new(200, stream::open(call, filter, cursor)?))
}

/// An event has a `type` of its own, so this is the one success without `"type":"OK"`.
async fn get(call: Call, input: ById<EventId>) -> Result<Reply<EventView<'static>>> {
    let event = call.event(input.id).await?.ok_or_else(|| Refusal::not_found(input.id))?;
    Ok(Reply::json(200, event.json))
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
