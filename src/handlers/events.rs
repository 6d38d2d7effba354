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
        views::event::{self, EventJson, EventView, ShownEvent},
    },
    log::reader::{self, Filter},
    operations::{
        Call, Context, List, Reply,
        arguments::{excerpt, suggestion},
        input::{AfterSeq, ById, Wait, Whole},
        operations,
    },
    rules::{Code, Error, Result},
};

operations! {
    LIST = list(ListInput) -> List<EventJson>, "event.list", Get "/events"
        .reads("Lists events after a seq, oldest first, or waits for the next.")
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

/// The types that names such as `job.delivered` and families such as `job.*` stand for.
pub(super) fn parse_types<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<TypeSet> {
    let mut types = TypeSet::NONE;
    for pattern in patterns.into_iter().map(str::trim) {
        let matching = TypeSet::matching(pattern);
        if matching == TypeSet::NONE {
            let names = || EventType::ALL.iter().map(|kind| kind.as_str());
            let families: Vec<_> =
                names().filter_map(|name| Some(format!("{}.*", name.split_once('.')?.0))).collect();
            let known = Vec::from_iter(families.into_iter().chain(names().map(String::from)));
            let advice = suggestion(pattern, known.iter().map(String::as_str));
            let reason = format!("No event type matches \"{}\".{advice}", excerpt(pattern));
            return Err(Error::invalid("types", reason));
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
#[derive(Default, Deserialize, JsonSchema)]
pub struct ListInput {
    /// The seq to start after: 0 for the beginning, then each page's `next_seq`.
    pub after: Option<AfterSeq>,
    /// The id of the last event that you handled. If the log lacks it, the answer is `log_diverged`.
    pub after_event: Option<EventId>,
    /// Types, separated by commas. `job.*` is a whole family.
    pub types: Option<String>,
    /// Only this job's events.
    pub job: Option<JobId>,
    /// How many to list: 20 unless given.
    pub limit: Option<Whole<1, 1000>>,
    /// Seconds, up to 50, that an empty page waits for an event.
    pub wait: Option<Wait>,
    /// True if `after` is only a place to look, and not how far you have read. It is then never refused.
    pub seek: Option<bool>,
}

async fn list(call: Call, input: ListInput) -> Result<List<EventJson>> {
    let deadline = Wait::deadline(input.wait);
    let ListInput { after, after_event, types, job, .. } = input;
    let (selection, seek) =
        (Selection { after, after_event, types, job }, input.seek == Some(true));
    let (filter, mut cursor) = selection.resolve(&call, seek).await?;
    let (db, limit) = (&call.log().db, Whole::or_default(input.limit));
    let news = call.log().tail.subscribe(filter);
    let mut page = reader::history(call.log(), filter, cursor.after, limit).await?;
    while page.events.len() == 0 && call.wait(&news, deadline).await? {
        page = reader::page(call.log(), filter, page.next_seq, limit).await?;
    }

    let (mut items, mut last_seq) = (Vec::with_capacity(page.events.len()), 0);
    let write = |event: &EventView| {
        let json = EventJson::of(event)?;
        let bytes = json.text().len();
        items.push(json);
        last_seq = event.seq;
        Ok(bytes)
    };
    let count = event::write_each(db, &page.events, filter.buyer, write).await?;
    let (next_seq, has_more) = page.after_showing(count);
    if !seek {
        cursor.hand_out(&call, (last_seq, next_seq), page.last_restore).await?;
    }
    Ok(List { has_more, next_seq: Some(next_seq), ..call.list(items, page.head_seq) })
}

async fn follow(call: Call, selection: Selection) -> Result<Reply<EventJson>> {
    let (filter, cursor) = selection.resolve(&call, false).await?;
    Ok(Reply::Body(stream::open(call, filter, cursor)?))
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
