//! Members, as an owner manages them. No API key reaches these rows: one that could add a member or
//! change an address could sign in as that member.

use jobledger_projections::{
    Contradiction, Need, Row as _,
    members::{self, Member},
};
use jobledger_schema::{
    MemberId, Timestamp,
    brand::is_email,
    event::{Fact, Record, facts::*},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OWNERS;
use crate::{
    log::contents::Quote,
    operations::{
        Call, Context,
        idempotency::Written,
        input::{ById, Label, Limit, Paging},
        operations,
        reply::{List, Reply},
    },
    rules::{
        Code, Decision, Refusal, Result,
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
    #[schemars(with = "Option<String>")]
    name: Quote,
    #[schemars(with = "Option<String>")]
    email: Option<Quote>,
    credentials: Vec<String>,
    created: Timestamp,
    removed_at: Option<Timestamp>,
}

impl MemberView {
    fn of(member: &Member) -> Self {
        Self {
            id: member.id,
            object: "member",
            name: Quote { seq: member.name_seq, field: "name" },
            email: member.email_seq.map(|seq| Quote { seq, field: "email" }),
            credentials: member.credentials.clone(),
            created: member.created,
            removed_at: member.removed_at,
        }
    }

    fn decided(decision: &Decision, id: MemberId) -> Result<Self> {
        Ok(Self::of(decision.state().members.get(&id)?))
    }

    async fn read(call: &Context, id: MemberId) -> Result<Self> {
        let member = Member::find(&call.log().db, id).await?;
        member.as_ref().map(Self::of).ok_or_else(|| Refusal::not_found(id))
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
        return Err(Refusal::invalid("credentials", reason));
    }
    Ok(MemberChange {
        name: name.map(|name| name.0),
        email: email.as_deref().map(address).transpose()?,
        credentials: credentials.map(|all| all.into_iter().map(|it| it.0).collect()),
    })
}

/// An `email` argument, without the spaces that a phone's keyboard leaves around it.
pub(super) fn address(typed: &str) -> Result<String> {
    let refuse = || Refusal::invalid("email", "email must be an address such as name@example.com.");
    Some(typed.trim()).filter(|email| is_email(email)).map(String::from).ok_or_else(refuse)
}

/// Whoever already has the address that a change sets.
fn namesakes(call: &Context, change: &MemberChange) -> Result<Vec<Need>> {
    let ledger = call.log().catalog.get().identity()?.ledger;
    Ok(change
        .email
        .iter()
        .map(|it| Need::MembersWith(sessions::email_digest(ledger, it)))
        .collect())
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<MemberView>> {
    let change = change(Some(input.name), input.email, input.credentials)?;
    call.write(namesakes(&call, &change)?, move |decision, _| {
        let id = sessions::create_member(decision, &change)?;
        MemberView::decided(decision, id)
    })
    .await
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<MemberView>> {
    let (id, change) = (input.id, change(input.name, input.email, input.credentials)?);
    call.write([namesakes(&call, &change)?, vec![Need::Member(id)]].concat(), move |decision, _| {
        sessions::update_member(decision, id, &change)?;
        MemberView::decided(decision, id)
    })
    .await
}

async fn remove(call: Call, ById { id }: ById<MemberId>) -> Result<Reply<MemberView>> {
    call.write(vec![Need::Member(id)], move |decision, _| {
        sessions::remove_member(decision, id)?;
        MemberView::decided(decision, id)
    })
    .await
}

async fn get(call: Call, input: ById<MemberId>) -> Result<Reply<MemberView>> {
    call.reply(MemberView::read(&call, input.id).await?).await
}

async fn list(call: Call, input: Paging<MemberId>) -> Result<Reply<List<MemberView>>> {
    let before = call.seq_before(input.starting_after, |it: &Member| Some(it.seq)).await?;
    let limit = Limit::or_default(input.limit);
    let listing = members::list(&call.log().db, before, limit as i64 + 1).await?;
    call.reply_page(listing, limit, |member| Ok(MemberView::of(member))).await
}
