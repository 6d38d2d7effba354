//! Reading clocks, their owners' acts, and changing the owner.

use jobledger_projections::{
    Contradiction, Row as _,
    clocks::{self as stored, Clock},
};
use jobledger_schema::{
    BuyerId, ClockId, ClockOwner, ClockStatus, JobId, MemberId, SubjectId, TestClockId, Timestamp,
    event::{Quoted, Record, facts::ClockSatisfied},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OWNERS;
use crate::{
    operations::{
        Call, Context, List, Reply,
        credentials::Caller,
        idempotency::Written,
        input::{ById, Label, Limit, Prose},
        operations,
    },
    rules::{
        Code, Decision, Error, Handover, NextCall, Result,
        clocks::{self, Act},
    },
};

pub(super) const CLOCK_READERS: &[Caller] = &[
    Caller::Buyer,
    Caller::Reader,
    Caller::Customer,
    Caller::Operator,
    Caller::Auditor,
    Caller::Owner,
    Caller::Member,
];

/// Any of these may try an owner's act, and is then told whose it is. A buyer may be the owner, so its
/// read-only key is kept out.
const CLOCK_ACTORS: &[Caller] = &[
    Caller::Buyer,
    Caller::Customer,
    Caller::Operator,
    Caller::Auditor,
    Caller::Owner,
    Caller::Member,
];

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
        .by(CLOCK_ACTORS)
        .refuses(&[Code::NeedsTheOwner, Code::WrongStatus])
        .no_tool(OWNERS_OWN);
    SATISFY = satisfy(SatisfyInput) -> ClockView, "clock.satisfy", Post "/clocks/{id}/satisfy"
        .acts("Closes a clock as met.")
        .idempotent()
        .by(CLOCK_ACTORS)
        .refuses(&[Code::NeedsTheOwner, Code::WrongStatus])
        .no_tool(OWNERS_OWN);
    CHOOSE = choose(ChooseInput) -> ClockView, "clock.choose", Post "/clocks/{id}/choose"
        .acts("Closes a clock with one of its choices.")
        .idempotent()
        .by(CLOCK_ACTORS)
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
    pub id: ClockId,
    #[schemars(extend("const" = "clock"))]
    object: &'static str,
    pub label: String,
    pub status: ClockStatus,
    pub due_at: Timestamp,
    /// The reminders still to come.
    pub remind_at: Vec<Timestamp>,
    pub choices: Vec<String>,
    pub choice: Option<String>,
    /// What its owner wrote on closing it.
    pub note: Quoted<String>,
    pub owner: ClockOwner,
    /// For a member's clock: whose. Null is any member's.
    pub member: Option<MemberId>,
    /// Whether the caller is its owner.
    pub is_yours: bool,
    /// The page where its owner acts.
    pub url: String,
    pub subject: SubjectId,
    pub job: JobId,
    pub service: String,
    pub buyer: BuyerId,
    pub test_clock: Option<TestClockId>,
    pub created: Timestamp,
    pub acknowledged_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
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
            note: call.quote(clock.closed_seq, ClockSatisfied::NOTE),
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

    fn decided(decision: &mut Decision, call: &Context, id: ClockId) -> Result<Self> {
        Ok(Self::of(call, decision.state().clocks.get(&id)?))
    }

    async fn read(call: &Context, id: ClockId) -> Result<Self> {
        let found = Clock::find(&call.log().db, id).await?;
        let found = found.filter(|clock| clocks::is_visible(clock, call.buyer()));
        found.map(|clock| Self::of(call, &clock)).ok_or_else(|| Error::not_found(id))
    }
}

impl Written for ClockView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, Contradiction::require(stored::named_by(&event.data), "clock")?).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    pub status: Option<ClockStatus>,
    /// Only this subject's clocks.
    pub subject: Option<SubjectId>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<ClockId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<ClockView>> {
    if let Some(id) = input.subject {
        call.subject(id).await.map_err(|refusal| refusal.param("subject"))?;
    }
    let statuses = input.status.map_or_else(|| ClockStatus::ALL.into(), |status| vec![status]);
    let filter = stored::Filter { buyer: call.buyer(), subject: input.subject, statuses };
    let place = |clock: &Clock| clocks::is_visible(clock, call.buyer()).then_some(clock.seq);
    let read = |before, count| stored::list(&call.log().db, filter, before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |clock| Ok(ClockView::of(&call, clock))).await
}

async fn get(call: Call, input: ById<ClockId>) -> Result<ClockView> {
    ClockView::read(&call, input.id).await
}

async fn act(call: Call, id: ClockId, act: Act, note: Option<Prose>) -> Result<Reply<ClockView>> {
    let (rule, caller) = (clocks::act(id, act.clone(), note.map(|note| note.0)), call.clone());
    let rule = rule.advising(move |decision, error| match decision.state().clocks.get(&id) {
        Ok(clock) if error.code() == Code::NeedsTheOwner => {
            error.next(hand_to_owner(&caller, clock, &act))
        }
        _ => error,
    });
    call.write(rule.giving(id), ClockView::decided).await
}

fn hand_to_owner(call: &Context, clock: &Clock, act: &Act) -> NextCall {
    NextCall::HandToPerson(Handover {
        about: Some(("clock", clock.id.to_string())),
        url: page_url(call, clock.id),
        party: Quoted::Known(Some(clock.owner.as_str().into())),
        to: act.verb(),
        items: Vec::new(),
        expires_at: Some(clock.due_at),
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
    let owner = match (ClockOwner::from_word(&owner), owner.parse()) {
        (Some(kind), _) => (kind, None),
        (None, Ok(member)) => (ClockOwner::Member, Some(member)),
        (None, Err(_)) => {
            return Err(Error::invalid("owner", "owner must be buyer, member or a member's id."));
        }
    };
    call.write(clocks::assign(id, owner).giving(id), ClockView::decided).await
}
