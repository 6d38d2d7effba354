//! Reading clocks, their owners' acts, and changing the owner.

use jobledger_projections::{
    Contradiction, Need, Row as _,
    clocks::{self as stored, Clock},
};
use jobledger_schema::{
    BuyerId, ClockId, ClockOwner, ClockStatus, JobId, MemberId, SubjectId, TestClockId, Timestamp,
    event::Record,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OWNERS;
use crate::{
    log::contents::Quote,
    operations::{
        Call, Context,
        credentials::Caller,
        idempotency::Written,
        input::{ById, Label, Limit, Prose},
        operations,
        reply::{List, Reply},
        schemas::QuotedText,
    },
    rules::{
        Code, Handover, NextCall, Refusal, Result,
        clocks::{self, Act},
    },
};

/// Those who can see a clock. Any of them may try an owner's act, and is then told whose it is.
pub(super) const CLOCK_READERS: &[Caller] =
    &[Caller::Buyer, Caller::Operator, Caller::Auditor, Caller::Owner, Caller::Member];

const OWNERS_OWN: &str =
    "a clock's owner acts on it: an agent reads get_clock, and hands on its url";

operations! {
    LIST = list(ListInput) -> List<ClockView>, "clock.list", Get "/clocks"
        .reads("Lists clocks, the dated obligations on subjects, newest first.")
        .by(CLOCK_READERS)
        .refuses(&[Code::NotFound])
        .sandbox_tool("list_clocks");
    GET = get(ById<ClockId>) -> ClockView, "clock.get", Get "/clocks/{id}"
        .reads("Reads a clock: what is due, when, and whose it is.")
        .by(CLOCK_READERS)
        .sandbox_tool("get_clock");
    ACK = acknowledge(ById<ClockId>) -> ClockView, "clock.ack", Post "/clocks/{id}/ack"
        .records("Says that a clock's owner has seen it. It keeps running.")
        .idempotent()
        .by(CLOCK_READERS)
        .refuses(&[Code::NeedsTheOwner, Code::WrongStatus])
        .no_tool(OWNERS_OWN);
    SATISFY = satisfy(SatisfyInput) -> ClockView, "clock.satisfy", Post "/clocks/{id}/satisfy"
        .acts("Closes a clock as met.")
        .idempotent()
        .by(CLOCK_READERS)
        .refuses(&[Code::NeedsTheOwner, Code::WrongStatus])
        .no_tool(OWNERS_OWN);
    CHOOSE = choose(ChooseInput) -> ClockView, "clock.choose", Post "/clocks/{id}/choose"
        .acts("Closes a clock with one of its choices.")
        .idempotent()
        .by(CLOCK_READERS)
        .refuses(&[Code::NeedsTheOwner, Code::WrongStatus])
        .no_tool(OWNERS_OWN);
    ASSIGN = assign(AssignInput) -> ClockView, "clock.assign", Post "/owner/clocks/{id}/assign"
        .records("Gives a clock to its buyer or to a member.")
        .idempotent()
        .by(OWNERS)
        .refuses(&[Code::WrongStatus]);
}

#[derive(Serialize, JsonSchema)]
pub struct ClockView {
    id: ClockId,
    #[schemars(extend("const" = "clock"))]
    object: &'static str,
    label: String,
    status: ClockStatus,
    due_at: Timestamp,
    /// The reminders still to come.
    remind_at: Vec<Timestamp>,
    choices: Vec<String>,
    choice: Option<String>,
    /// What its owner wrote on closing it.
    #[schemars(with = "QuotedText")]
    note: Option<Quote>,
    owner: ClockOwner,
    /// For a member's clock: whose. Null is any member's.
    member: Option<MemberId>,
    /// Whether the caller is its owner.
    is_yours: bool,
    /// The page where its owner acts.
    url: String,
    subject: SubjectId,
    job: JobId,
    service: String,
    buyer: BuyerId,
    test_clock: Option<TestClockId>,
    created: Timestamp,
    acknowledged_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
}

/// It carries no token: whoever opens it still needs the owner's own key or session.
fn page_url(call: &Context, id: ClockId) -> String {
    format!("{}/c/{id}", call.node.public_url)
}

impl ClockView {
    pub(super) fn of(call: &Context, clock: &Clock) -> Self {
        Self {
            id: clock.id,
            object: "clock",
            label: clock.label.clone(),
            status: clock.status,
            due_at: clock.due_at,
            remind_at: clock.remind_at.clone(),
            choices: clock.choices.clone(),
            choice: clock.choice.clone(),
            note: clock.closed_seq.map(|seq| Quote { seq, field: "note" }),
            owner: clock.owner,
            member: clock.member,
            is_yours: clocks::is_owned_by(clock, &call.origin()),
            url: page_url(call, clock.id),
            subject: clock.subject,
            job: clock.job,
            service: clock.service.clone(),
            buyer: clock.buyer,
            test_clock: clock.test_clock,
            created: clock.created,
            acknowledged_at: clock.acknowledged_at,
            closed_at: clock.closed_at,
        }
    }

    async fn read(call: &Context, id: ClockId) -> Result<Self> {
        let found = Clock::find(&call.log().db, id).await?;
        let found = found.filter(|clock| clocks::is_visible(clock, call.buyer()));
        found.map(|clock| Self::of(call, &clock)).ok_or_else(|| Refusal::not_found(id))
    }
}

impl Written for ClockView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, Contradiction::require(stored::named_by(&event.data), "clock")?).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    status: Option<ClockStatus>,
    /// Only this subject's clocks.
    subject: Option<SubjectId>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<ClockId>,
}

async fn list(call: Call, input: ListInput) -> Result<Reply<List<ClockView>>> {
    let (buyer, limit) = (call.buyer(), Limit::or_default(input.limit));
    if let Some(id) = input.subject {
        call.subject(id).await.map_err(|refusal| refusal.param("subject"))?;
    }
    let place = |clock: &Clock| clocks::is_visible(clock, buyer).then_some(clock.seq);
    let before = call.seq_before(input.starting_after, place).await?;
    let statuses = input.status.map_or_else(|| ClockStatus::ALL.into(), |status| vec![status]);
    let filter = stored::Filter { buyer, subject: input.subject, statuses };
    let listing = stored::list(&call.log().db, filter, before, limit as i64 + 1).await?;
    call.reply_page(listing, limit, |clock| Ok(ClockView::of(&call, clock))).await
}

async fn get(call: Call, input: ById<ClockId>) -> Result<Reply<ClockView>> {
    call.reply(ClockView::read(&call, input.id).await?).await
}

async fn act(call: Call, id: ClockId, act: Act, note: Option<Prose>) -> Result<Reply<ClockView>> {
    call.write(vec![Need::Clock(id)], move |decision, call| {
        let acted = clocks::act(decision, id, &act, note.as_deref());
        let clock = || decision.state().clocks.get(&id);
        match acted {
            Ok(()) => Ok(ClockView::of(call, clock()?)),
            Err(refusal) if refusal.code == Code::NeedsTheOwner => {
                Err(refusal.next(hand_to_owner(call, clock()?, &act)))
            }
            Err(refusal) => Err(refusal),
        }
    })
    .await
}

fn hand_to_owner(call: &Context, clock: &Clock, act: &Act) -> NextCall {
    NextCall::HandToPerson(Handover {
        about: ("clock", clock.id.to_string()),
        url: page_url(call, clock.id),
        party: clock.owner.as_str().into(),
        to: act.verb(),
        items: Vec::new(),
        expires_at: clock.due_at,
    })
}

async fn acknowledge(call: Call, input: ById<ClockId>) -> Result<Reply<ClockView>> {
    act(call, input.id, Act::Acknowledge, None).await
}

#[derive(Deserialize, JsonSchema)]
pub struct SatisfyInput {
    id: ClockId,
    /// How it was met.
    note: Option<Prose>,
}

async fn satisfy(call: Call, input: SatisfyInput) -> Result<Reply<ClockView>> {
    act(call, input.id, Act::Satisfy, input.note).await
}

#[derive(Deserialize, JsonSchema)]
pub struct ChooseInput {
    id: ClockId,
    /// One of the clock's `choices`.
    choice: Label,
    note: Option<Prose>,
}

async fn choose(call: Call, input: ChooseInput) -> Result<Reply<ClockView>> {
    act(call, input.id, Act::Choose(input.choice.0), input.note).await
}

#[derive(Deserialize, JsonSchema)]
pub struct AssignInput {
    id: ClockId,
    /// `buyer`, a member's id, or `member` for any member.
    owner: Label,
}

async fn assign(call: Call, AssignInput { id, owner }: AssignInput) -> Result<Reply<ClockView>> {
    let owner @ (_, member) = match (ClockOwner::from_word(&owner), owner.parse()) {
        (Some(kind), _) => (kind, None),
        (None, Ok(member)) => (ClockOwner::Member, Some(member)),
        (None, Err(_)) => {
            return Err(Refusal::invalid("owner", "owner must be buyer, member or a member's id."));
        }
    };
    let needs = [Need::Clock(id)].into_iter().chain(member.map(Need::Member)).collect();
    call.write(needs, move |decision, call| {
        clocks::assign(decision, id, owner)?;
        Ok(ClockView::of(call, decision.state().clocks.get(&id)?))
    })
    .await
}
