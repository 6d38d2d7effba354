//! The feed.

use jobledger_schema::{
    EventId, JobId,
    event::{EventType, TypeSet},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::BUYERS_AND_AUDITORS;
use crate::{
    log::reader::{self, Filter},
    operations::{
        Call, Context,
        Method::Get,
        Row,
        arguments::{excerpt, suggestion},
        input::{AfterSeq, ById, Limit, Wait},
        reply::{List, Reply},
        views::event::{self, EventView, ShownEvent},
    },
    rules::{Code, Refusal, Result},
};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("event.list", (Get, "/events"), list).by(BUYERS_AND_AUDITORS).tool("list_events"),
        Row::new("event.get", (Get, "/events/{id}"), get).by(BUYERS_AND_AUDITORS),
    ]
}

/// The types that names such as `job.delivered` and families such as `job.*` stand for.
pub(super) fn parse_types<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<TypeSet> {
    let mut types = TypeSet::NONE;
    for pattern in patterns.into_iter().map(str::trim) {
        let matching = TypeSet::matching(pattern);
        if matching == TypeSet::NONE {
            let advice = suggestion(pattern, EventType::ALL.iter().map(|kind| kind.as_str()));
            let reason = format!("No event type matches \"{}\".{advice}", excerpt(pattern));
            return Err(Refusal::invalid("types", reason));
        }
        types |= matching;
    }
    Ok(types)
}

#[derive(Deserialize, JsonSchema)]
struct ListInput {
    /// The seq to start after: 0 for the beginning, then each page's `next_seq`.
    after: Option<AfterSeq>,
    /// The id of the last event that you handled. If the log lacks it, the answer is `log_diverged`.
    after_event: Option<EventId>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// Types, separated by commas. `job.*` is a whole family.
    types: Option<String>,
    /// Only this job's events.
    job: Option<JobId>,
    /// Seconds, up to 50, that an empty page waits for an event.
    wait: Option<Wait>,
}

async fn list(call: Call, input: ListInput) -> Result<Reply<List<EventView<'static>>>> {
    let deadline = Wait::deadline(input.wait);
    let types = input.types.map_or(Ok(TypeSet::ALL), |types| parse_types(types.split(',')))?;
    if let Some(id) = input.job {
        call.job(id).await.map_err(|refusal| refusal.param("job"))?;
    }
    if let Some(id) = input.after_event
        && call.event(id).await?.is_none()
    {
        let reason =
            format!("The log has no event {id}, so it is not the log that you were reading.");
        return Err(Refusal::new(Code::LogDiverged, reason).param("after_event"));
    }
    let after = input.after.map(|after| after.0).or(input.after_event.map(EventId::seq));

    let (db, limit) = (&call.log().db, Limit::or_default(input.limit));
    let filter = Filter { buyer: call.buyer(), job: input.job, types };
    let news = call.log().tail.subscribe(filter);
    let mut page = reader::page(db, filter, after.unwrap_or(0), limit).await?;
    while page.events.len() == 0 && call.wait(&news, deadline).await? {
        page = reader::page(db, filter, page.next_seq, limit).await?;
    }

    let shown = event::show(db, &page.events, filter.buyer).await?;
    let cut_at = shown.last().map(|last| last.seq).filter(|_| shown.len() < page.events.len());
    let list = List {
        has_more: page.has_more || cut_at.is_some(),
        next_seq: Some(cut_at.unwrap_or(page.next_seq)),
        ..call.list(page.head_seq)
    };
    Ok(list.holding(&shown.into_iter().map(|event| event.json).collect::<Vec<_>>()))
}

/// An event has a `type` of its own, so this is the one success without `"type":"OK"`.
async fn get(call: Call, input: ById<EventId>) -> Result<Reply<EventView<'static>>> {
    let event = call.event(input.id).await?.ok_or_else(|| Refusal::not_found(input.id))?;
    Ok(Reply::json(200, event.json))
}

impl Context {
    /// Reads an event that the caller may see.
    async fn event(&self, id: EventId) -> Result<Option<ShownEvent>> {
        let (db, buyer) = (&self.log().db, self.buyer());
        let found = event::show(db, &reader::at(db, vec![id.seq()]).await?, buyer).await?.pop();
        Ok(found.filter(|event| event.id == id && (buyer.is_none() || event.buyer == buyer)))
    }
}
