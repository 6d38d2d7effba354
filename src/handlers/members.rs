//! Members, as an owner manages them. No API key reaches these: one that could add a member or
//! change an address could sign in as that member.

use jobledger_projections::{
    Contradiction, Row as _,
    members::{self, Member},
};
use jobledger_schema::{
    MemberId, Timestamp,
    brand::is_email,
    event::{Fact, Quoted, Record, facts::*},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OWNERS;
use crate::{
    operations::{
        Call, Context, List, Reply,
        idempotency::Written,
        input::{ById, Label, Paging},
        operations,
    },
    rules::{
        Code, Decision, Error, Result,
        sessions::{self, MemberChange},
    },
};

const CREDENTIALS_MAX: usize = 50;

operations! {
    CREATE = create(CreateInput) -> MemberView, "member.create", Post "/owner/members"
        .acts("Adds a member, who can then be signed in.")
        .by(OWNERS)
        .answers(201);
    LIST = list(Paging<MemberId>) -> List<MemberView>, "member.list", Get "/owner/members"
        .reads("Lists members, newest first.")
        .by(OWNERS);
    GET = get(ById<MemberId>) -> MemberView, "member.get", Get "/owner/members/{id}"
        .reads("Reads a member.")
        .by(OWNERS);
    UPDATE = update(UpdateInput) -> MemberView, "member.update", Post "/owner/members/{id}"
        .records("Changes a member's name, address or credentials.")
        .refuses(&[Code::WrongStatus])
        .by(OWNERS);
    REMOVE = remove(ById<MemberId>) -> MemberView, "member.remove", Post "/owner/members/{id}/remove"
        .acts("Removes a member for good, which stops their sessions and links.")
        .idempotent()
        .by(OWNERS);
}

#[derive(Serialize, JsonSchema)]
pub struct MemberView {
    id: MemberId,
    #[schemars(extend("const" = "member"))]
    object: &'static str,
    name: Quoted<String>,
    email: Quoted<String>,
    credentials: Vec<String>,
    created: Timestamp,
    removed_at: Option<Timestamp>,
}

impl MemberView {
    fn of(call: &Context, member: &Member) -> Self {
        Self {
            id: member.id,
            object: "member",
            name: call.quote(member.name_seq, MemberCreated::NAME),
            email: call.quote(member.email_seq, MemberCreated::EMAIL),
            credentials: member.credentials.clone(),
            created: member.created,
            removed_at: member.removed_at,
        }
    }

    fn decided(decision: &mut Decision, call: &Context, id: MemberId) -> Result<Self> {
        Ok(Self::of(call, decision.state().members.get(&id)?))
    }

    async fn read(call: &Context, id: MemberId) -> Result<Self> {
        let member = Member::find(&call.log().db, id).await?;
        member.map(|member| Self::of(call, &member)).ok_or_else(|| Error::not_found(id))
    }
}

impl Written for MemberView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = match event.data {
            Fact::MemberCreated(MemberCreated(MemberDetails { member, .. }))
            | Fact::MemberUpdated(MemberUpdated(MemberDetails { member, .. }))
            | Fact::MemberRemoved(MemberRemoved { member }) => Some(member),
            _ => None,
        };
        Self::read(call, Contradiction::require(id, "member")?).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    name: Label,
    /// Where their sign-in links are mailed.
    email: Option<Label>,
    /// What a task step may require of them, such as `attorney`.
    credentials: Option<Vec<Label>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: MemberId,
    name: Option<Label>,
    email: Option<Label>,
    /// Replaces all of their credentials.
    credentials: Option<Vec<Label>>,
}

fn change(
    name: Option<Label>,
    email: Option<Label>,
    credentials: Option<Vec<Label>>,
) -> Result<MemberChange> {
    if credentials.as_ref().is_some_and(|all| all.len() > CREDENTIALS_MAX) {
        let reason = format!("A member holds at most {CREDENTIALS_MAX} credentials.");
        return Err(Error::invalid("credentials", reason));
    }
    Ok(MemberChange {
        name: name.map(|name| name.0),
        email: email.as_deref().map(address).transpose()?,
        credentials: credentials.map(|all| all.into_iter().map(|it| it.0).collect()),
    })
}

/// An `email` argument, without the spaces that a phone's keyboard leaves around it.
pub(super) fn address(typed: &str) -> Result<String> {
    let refuse = || Error::invalid("email", "email must be an address such as name@example.com.");
    Some(typed.trim()).filter(|email| is_email(email)).map(String::from).ok_or_else(refuse)
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<MemberView>> {
    let change = change(Some(input.name), input.email, input.credentials)?;
    let ledger = call.log().catalog.get().identity()?.ledger;
    call.write(sessions::create_member(ledger, change), MemberView::decided).await
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<MemberView>> {
    let (id, change) = (input.id, change(input.name, input.email, input.credentials)?);
    let ledger = call.log().catalog.get().identity()?.ledger;
    call.write(sessions::update_member(ledger, id, change).giving(id), MemberView::decided).await
}

async fn remove(call: Call, ById { id }: ById<MemberId>) -> Result<Reply<MemberView>> {
    call.write(sessions::remove_member(id).giving(id), MemberView::decided).await
}

async fn get(call: Call, input: ById<MemberId>) -> Result<MemberView> {
    MemberView::read(&call, input.id).await
}

async fn list(call: Call, input: Paging<MemberId>) -> Result<List<MemberView>> {
    let read = |before, count| members::list(&call.log().db, before, count);
    let page =
        call.page((input.limit, input.starting_after), |it: &Member| Some(it.seq), read).await?;
    call.show(page, |member| Ok(MemberView::of(&call, member))).await
}
