//! Watches: subscriptions that post events to a URL.
//!
//! `pending` is counted in the log, which a rule cannot read. So a write counts it first, and answers
//! the count as it was a moment before.

pub mod deliveries;
pub mod destination;
pub mod lag;
pub mod ping;
pub mod settings;

use std::{collections::BTreeMap, time::Duration};

use jobledger_projections::{
    Contradiction, Row as _,
    watches::{self, Replay, Watch},
};
use jobledger_schema::{
    BuyerId, Seq, WatchCondition, WatchId, WatchOrdering,
    event::{Record, TypeSet},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{AUDITORS, BUYERS_AND_AUDITORS, cursors::Claim};
use crate::{
    handlers::{
        books::{Boundary, Zone, seqs_listed},
        views::watch::{WatchView, secret},
    },
    log::{backlog, reader},
    operations::{
        Call, Context, List, Page, Reply,
        credentials::Caller,
        idempotency::Written,
        input::{AfterSeq, ById, Given, Label, Limit, Text, Whole},
        operations,
    },
    rules::{self, Code, Decision, Error, Result, Rule, watches::Settings},
};

const OVERLAP_SECONDS_DEFAULT: i64 = 24 * 3600;
const OVERLAP_SECONDS_MAX: i64 = 30 * OVERLAP_SECONDS_DEFAULT;
const RATE_MAX: i64 = 10_000;
const DESCRIPTION_CHARACTERS_MAX: usize = 1000;
const NO_TOOL: &str = "an agent has no server to receive webhooks, and lists events instead";

const WATCHERS: &[Caller] = &[Caller::Buyer, Caller::Customer, Caller::Operator, Caller::Owner];

operations! {
    CREATE = create(CreateInput) -> WatchView, "watch.create", Post "/watches"
        .acts("Starts posting events to a URL, and answers the secret that signs them.")
        .by(WATCHERS)
        .answers(201)
        .refuses(&[Code::QuotaReached, Code::LogDiverged])
        .no_tool(NO_TOOL);
    LIST = list(ListInput) -> List<WatchView>, "watch.list", Get "/watches"
        .reads("Lists watches, newest first.")
        .by(BUYERS_AND_AUDITORS)
        .refuses(&[Code::NotFound])
        .no_tool(NO_TOOL);
    GET = get(ById<WatchId>) -> WatchView, "watch.get", Get "/watches/{id}"
        .reads("Reads a watch, with its backlog and its last error.")
        .by(BUYERS_AND_AUDITORS)
        .no_tool(NO_TOOL);
    UPDATE = update(UpdateInput) -> WatchView, "watch.update", Post "/watches/{id}"
        .records("Changes a watch's settings. What is left out stays as it is.")
        .by(WATCHERS)
        .refuses(&[Code::QuotaReached])
        .no_tool(NO_TOOL);
    DELETE = delete(ById<WatchId>) -> WatchView, "watch.delete", Delete "/watches/{id}"
        .acts("Deletes a watch, and drops what it had yet to send.")
        .by(WATCHERS)
        .no_tool(NO_TOOL);
    PAUSE = pause(ById<WatchId>) -> WatchView, "watch.pause", Post "/watches/{id}/pause"
        .records("Stops sending until the watch is resumed.")
        .by(WATCHERS)
        .idempotent()
        .refuses(&[Code::WrongStatus, Code::QuotaReached])
        .no_tool(NO_TOOL);
    RESUME = resume(ById<WatchId>) -> WatchView, "watch.resume", Post "/watches/{id}/resume"
        .records("Sends everything that a watch missed, and its waiting retries, at once.")
        .by(WATCHERS)
        .idempotent()
        .refuses(&[Code::QuotaReached])
        .no_tool(NO_TOOL);
    ROTATE = rotate(RotateInput) -> WatchView, "watch.rotate", Post "/watches/{id}/rotate"
        .acts("Answers a new secret. The one before it signs too, for a while.")
        .by(WATCHERS)
        .refuses(&[Code::QuotaReached])
        .no_tool(NO_TOOL);
    REPLAY = replay(ReplayInput) -> WatchView, "watch.replay", Post "/watches/{id}/replay"
        .acts("Sends a range of events again.")
        .by(WATCHERS)
        .refuses(&[Code::WrongStatus, Code::QuotaReached])
        .no_tool(NO_TOOL);
    SKIP = skip(SkipInput) -> WatchView, "watch.skip", Post "/watches/{id}/skip"
        .acts("Gives up on one pending delivery, and lets those behind it go.")
        .idempotent()
        .by(WATCHERS)
        .refuses(&[Code::WrongStatus, Code::QuotaReached])
        .no_tool(NO_TOOL);
    PING = ping::send(ById<WatchId>) -> ping::PingView, "watch.ping", Post "/watches/{id}/ping"
        .records("Sends the receiver a signed watch.ping, and answers what came back.")
        .idempotent()
        .by(WATCHERS)
        .refuses(&[Code::WrongStatus])
        .no_tool(NO_TOOL);
    DELIVERIES = deliveries::list(deliveries::ListInput) -> List<deliveries::DeliveryView>, "watch.deliveries", Get "/watches/{id}/deliveries"
        .reads("Lists a watch's deliveries and their attempts, newest first.")
        .by(BUYERS_AND_AUDITORS)
        .no_tool(NO_TOOL);
    DELIVERY = deliveries::get(deliveries::GetInput) -> deliveries::DeliveryWithBody, "watch.delivery", Get "/watches/{id}/deliveries/{event}"
        .reads("Reads one delivery, with its attempts and the exact body that they sent.")
        .by(BUYERS_AND_AUDITORS)
        .no_tool(NO_TOOL);
    LAG = lag::list(ListInput) -> List<lag::LagView>, "watch.lag", Get "/owner/watches"
        .reads("Lists watches with how far behind the log each is, newest first.")
        .by(AUDITORS)
        .refuses(&[Code::NotFound])
        .no_tool(NO_TOOL);
}

impl Context {
    /// Reads a watch that the caller may see.
    async fn watch(&self, id: WatchId) -> Result<Watch> {
        let watch = Watch::find(&self.log().db, id).await?;
        watch.filter(|watch| watch.exists_for(self.buyer())).ok_or_else(|| Error::not_found(id))
    }

    async fn view_watch(&self, watch: Watch) -> Result<WatchView> {
        let (pending, watch) = backlog::counted(&self.log().db, watch).await?;
        Ok(WatchView::new(self, &watch, pending))
    }
}

impl Written for WatchView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let watch =
            Watch::find(&call.log().db, Contradiction::require(event.data.watch(), "watch")?);
        call.view_watch(Contradiction::require(watch.await?, "watch")?).await
    }
}

fn view_with_secret(
    decision: &Decision,
    call: &Context,
    id: WatchId,
    pending: usize,
) -> Result<WatchView> {
    let (watch, ledger) =
        (decision.state().watches.get(&id)?, decision.state().catalog.identity()?);
    let mut view = WatchView::new(call, watch, pending);
    view.secret = secret(&call.log().secrets, ledger.ledger, id, &watch.secret);
    Ok(view)
}

/// The backlog that a watch would have after `change`. Whether it exists is for the rule to say, so
/// that a repeated delete still finds its first answer.
async fn pending_after(
    call: &Context,
    id: WatchId,
    change: impl FnOnce(&mut Watch),
) -> Result<usize> {
    let watch = Watch::find(&call.log().db, id).await?;
    let Some(mut watch) = watch.filter(|watch| watch.exists_for(call.buyer())) else {
        return Ok(0);
    };
    change(&mut watch);
    Ok(backlog::count(&call.log().db, &watch).await?)
}

/// Whose watch this must be for the caller to act on it.
async fn owner_of(call: &Context, id: WatchId) -> Result<Option<BuyerId>> {
    match call.buyer() {
        Some(buyer) => Ok(Some(buyer)),
        None => Ok(Watch::find(&call.log().db, id).await?.and_then(|watch| watch.buyer)),
    }
}

async fn apply(
    call: Call,
    (id, pending): (WatchId, usize),
    rule: Rule,
) -> Result<Reply<WatchView>> {
    call.write(rule, move |decision, call, ()| {
        Ok(WatchView::new(call, decision.state().watches.get(&id)?, pending))
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// Where to post each event.
    url: String,
    /// Event types, or families such as `job.*`. All of them unless given.
    types: Option<Vec<String>>,
    /// `job` unless given.
    ordering: Option<WatchOrdering>,
    /// The version of the brand that the receiver was written for: this call's unless given.
    version: Option<Label>,
    /// The seq to start after: 0 for the whole history. Now unless given.
    after: Option<AfterSeq>,
    /// What it is for, in your own words.
    description: Option<Text<DESCRIPTION_CHARACTERS_MAX>>,
    /// The most requests in a second. There is no limit unless given.
    rate: Option<Whole<1, RATE_MAX>>,
    /// Sent with each request, as for a gateway. Their values are never shown again.
    #[schemars(with = "Option<BTreeMap<String, String>>", extend("writeOnly" = true))]
    headers: Option<Value>,
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<WatchView>> {
    let (rule, pending) = match creating(&call, input).await {
        Err(refusal @ Error::Refused(_)) => return call.refuse_unless_repeated(refusal).await,
        checked => checked?,
    };
    call.write(rule, move |decision, call, id| view_with_secret(decision, call, id, pending)).await
}

/// The rule that makes the watch, and how many events it will start behind.
async fn creating(call: &Call, input: CreateInput) -> Result<(Rule<WatchId>, usize)> {
    let CreateInput { url, types, ordering, version, after, description, rate, headers } = input;
    let version = version.map(|version| version.0).or_else(|| call.pinned_version.clone());
    let (owner, after) = (call.buyer(), after.map(|after| after.0));
    let settings = Settings {
        url: Some(url),
        types,
        ordering,
        version,
        description: Some(description.map(|text| text.0)),
        rate: Some(rate.map(|rate| rate.0 as u32)),
        headers: headers.map(|given| call.seal_headers(&given)).transpose()?,
        same_origin_seq: None,
    };
    let settings = call.settings(owner, settings).await?;
    let mut pending = 0;
    if let Some(after) = after {
        Claim { after, ..Claim::default() }.check(call).await?;
        let types = settings.types.as_deref().map_or(TypeSet::WATCHABLE, TypeSet::watched);
        let filter = backlog::filter(owner, types);
        pending = reader::seqs(&call.log().db, filter, after, backlog::PENDING_MAX).await?.len();
    }
    let derivation = call.log().secrets.new_derivation();
    Ok((rules::watches::create(owner, settings, after, derivation), pending))
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: WatchId,
    /// Retries that are waiting go there at once. Another scheme, host or port drops the headers.
    url: Option<String>,
    /// Replaces the list. A type that it adds applies to new events only.
    types: Option<Vec<String>>,
    ordering: Option<WatchOrdering>,
    version: Option<Label>,
    /// Null removes it.
    #[serde(default)]
    description: Given<Option<Text<DESCRIPTION_CHARACTERS_MAX>>>,
    /// Null lifts it.
    #[serde(default)]
    rate: Given<Option<Whole<1, RATE_MAX>>>,
    /// Replaces them all, and null removes them.
    #[serde(default)]
    #[schemars(with = "Given<Option<BTreeMap<String, String>>>", extend("writeOnly" = true))]
    headers: Given<Value>,
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<WatchView>> {
    let UpdateInput { id, url, types, ordering, version, description, rate, headers } = input;
    let watch = Watch::find(&call.log().db, id).await?.filter(|it| it.exists_for(call.buyer()));
    let settings = Settings {
        same_origin_seq: match watch.as_ref().zip(url.as_ref()) {
            Some((watch, url)) => call.same_origin_seq(watch, url).await?,
            None => None,
        },
        url,
        types,
        ordering,
        version: version.map(|version| version.0),
        description: description.0.map(|given| given.map(|text| text.0)),
        rate: rate.0.map(|given| given.map(|rate| rate.0 as u32)),
        headers: headers.0.map(|given| call.seal_headers(&given)).transpose()?,
    };
    let settings = call.settings(watch.map_or(call.buyer(), |it| it.buyer), settings).await?;
    let pending = pending_after(&call, id, |_| {}).await?;
    apply(call, (id, pending), rules::watches::update(id, settings)).await
}

async fn delete(call: Call, ById { id }: ById<WatchId>) -> Result<Reply<WatchView>> {
    let owner = owner_of(&call, id).await?;
    apply(call, (id, 0), rules::watches::delete(id, owner)).await
}

async fn pause(call: Call, ById { id }: ById<WatchId>) -> Result<Reply<WatchView>> {
    let pending = pending_after(&call, id, |_| {}).await?;
    apply(call, (id, pending), rules::watches::pause(id)).await
}

async fn resume(call: Call, ById { id }: ById<WatchId>) -> Result<Reply<WatchView>> {
    let pending = pending_after(&call, id, |_| {}).await?;
    let expires_at = match Watch::find(&call.log().db, id).await? {
        Some(watch) => destination::expiry_of_keys(&call.node, &watch).await?,
        None => None,
    };
    let rule =
        rules::watches::note_expiry(id, expires_at).and(rules::watches::resume(id, pending > 0));
    apply(call, (id, pending), rule).await
}

#[derive(Deserialize, JsonSchema)]
pub struct RotateInput {
    id: WatchId,
    /// How long the current secret keeps signing beside the new one: 24 hours unless given.
    overlap_seconds: Option<Whole<0, OVERLAP_SECONDS_MAX>>,
}

async fn rotate(call: Call, input: RotateInput) -> Result<Reply<WatchView>> {
    let seconds = input.overlap_seconds.map_or(OVERLAP_SECONDS_DEFAULT, |seconds| seconds.0);
    let (id, overlap) = (input.id, Duration::from_secs(seconds.unsigned_abs()));
    let pending = pending_after(&call, id, |_| {}).await?;
    let mut rule = rules::watches::rotate(id, overlap, call.log().secrets.new_derivation());
    if let Some(watch) = Watch::find(&call.log().db, id).await?
        && let Some(sealed) = destination::resealed(&call.node, &watch).await?
    {
        rule = rule.and(rules::watches::reseal(&watch, sealed));
    }
    call.write(rule, move |decision, call, ()| view_with_secret(decision, call, id, pending)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct ReplayInput {
    pub id: WatchId,
    /// The seq to start after: 0 unless given.
    pub after: Option<AfterSeq>,
    /// In place of `after`: the date or time of the first events to send.
    pub from: Option<Boundary>,
    /// Its time zone: UTC unless given.
    pub tz: Option<Zone>,
    /// The last seq to send: the end of the log unless given.
    pub through: Option<AfterSeq>,
    /// Sends only the deliveries that failed for good.
    pub only_failed: Option<bool>,
}

async fn replay(call: Call, input: ReplayInput) -> Result<Reply<WatchView>> {
    let (id, only_failed) = (input.id, input.only_failed.unwrap_or(false));
    let through = input.through.map(|it| it.0);
    let after = match (input.after, input.from) {
        (Some(_), Some(_)) => return Err(Error::invalid("from", "Send from or after, not both.")),
        (after, None) => after.map_or(0, |it| it.0),
        (None, from) => seqs_listed(&call.log().db, [from, None], input.tz).await?.start() - 1,
    };
    let asked = Replay { seq: 0, after, through: through.unwrap_or(Seq::MAX), only_failed };
    let pending = pending_after(&call, id, |watch| watch.replays.push(asked)).await?;
    apply(call, (id, pending), rules::watches::replay(id, (after, through), only_failed)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct SkipInput {
    id: WatchId,
    /// Of the event whose delivery is pending.
    seq: Whole<1, { i64::MAX }>,
}

async fn skip(
    call: Call,
    SkipInput { id, seq: Whole(seq) }: SkipInput,
) -> Result<Reply<WatchView>> {
    let db = &call.log().db;
    let (mut is_upcoming, mut pending) = (false, 0);
    if let Some(watch) = Watch::find(db, id).await?.filter(|it| it.exists_for(call.buyer())) {
        is_upcoming = backlog::upcoming(db, &watch).await?.contains(&seq);
        pending = backlog::count(db, &watch).await?;
    }
    call.write(rules::watches::skip(id, seq, is_upcoming), move |decision, call, ()| {
        let pending = pending.saturating_sub(decision.events().len());
        Ok(WatchView::new(call, decision.state().watches.get(&id)?, pending))
    })
    .await
}

async fn get(call: Call, ById { id }: ById<WatchId>) -> Result<WatchView> {
    call.view_watch(call.watch(id).await?).await
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// For operators: only this buyer's.
    pub buyer: Option<BuyerId>,
    /// `failing` finds the active ones with a delivery that has failed and is not yet settled.
    pub status: Option<WatchCondition>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<WatchId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<WatchView>> {
    let view = |(pending, watch): &_| Ok(WatchView::new(&call, watch, *pending));
    call.show(page(&call, input).await?, view).await
}

/// A page's watches, each after its backlog.
async fn page(call: &Context, input: ListInput) -> Result<Page<(usize, Watch)>> {
    let buyer = call.other_buyer(input.buyer).await?.or(call.buyer());
    // A deleted watch keeps its place, so that deleting a page's watches does not lose the next page.
    let place = |it: &Watch| buyer.is_none_or(|id| it.buyer == Some(id)).then_some(it.seq);
    let read = |before, count| watches::list(&call.log().db, (buyer, input.status), before, count);
    let found = call.page((input.limit, input.starting_after), place, read).await?;
    let mut rows = Vec::new();
    for watch in found.rows {
        rows.push(backlog::counted(&call.log().db, watch).await?);
    }
    Ok(Page { rows, has_more: found.has_more, head_seq: found.head_seq })
}
