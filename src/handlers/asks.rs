//! What a party does through their link, and the buyer's one say in it: a new link.

use std::collections::BTreeSet;

use jobledger_schema::{
    AskId, Dollars, Supplier, Verify,
    event::{Json, Quoted, Record, facts::AskCompleted},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    BUYERS, PARTIES, PERSONS_OWN,
    codes::{self, CodeView, Purpose, Which},
};
use crate::{
    handlers::views::{
        ask::{AskView, Found, Statement, hand_to_person},
        shown::sha256,
    },
    operations::{
        Call, Context, Reply,
        credentials::Caller,
        idempotency::Written,
        input::{ById, Label, Prose},
        operations,
        schemas::tag,
    },
    rules::{
        Code, Error, Result,
        asks::{self, Deed, Pass},
        codes::are_used_up,
    },
};

operations! {
    GET = get(ById<AskId>) -> AskPage, "ask.get", Get "/asks/{id}"
        .reads("Reads what a party is asked, and all that they are shown.")
        .by(&[Caller::Party, Caller::Owner])
        .no_tool(PERSONS_OWN);
    COMPLETE = complete(CompleteInput) -> AskView, "ask.complete", Post "/asks/{id}"
        .acts("Does what an ask wants, or declines it.")
        .by(&[Caller::Party, Caller::Delegate])
        .refuses(&[Code::NeedsTheParty, Code::WrongStatus])
        .no_tool(PERSONS_OWN);
    SEND_CODE = send_code(ById<AskId>) -> CodeView, "ask.code", Post "/asks/{id}/code"
        .records("Mails the party a one-time code, in place of any earlier one.")
        .by(PARTIES)
        .refuses(&[Code::WrongStatus])
        .no_tool(PERSONS_OWN);
    DELEGATE = delegate(DelegateInput) -> DelegatedKey, "ask.delegate", Post "/asks/{id}/delegate"
        .acts("Makes a key with which an agent answers and uploads for the party.")
        .by(PARTIES)
        .refuses(&[Code::QuotaReached])
        .no_tool(PERSONS_OWN);
    REVOKE = revoke(ById<AskId>) -> AskView, "ask.revoke", Post "/asks/{id}/revoke"
        .acts("Takes back a consent or a grant, which ends a {noun} that is still under way.")
        .idempotent()
        .by(PARTIES)
        .refuses(&[Code::WrongStatus])
        .no_tool(PERSONS_OWN);
    REISSUE = reissue(ById<AskId>) -> AskView, "ask.reissue", Post "/asks/{id}/reissue"
        .records("Replaces an ask's link, and stops the old one at once.")
        .by(BUYERS)
        .refuses(&[Code::WrongStatus, Code::QuotaReached])
        .tool("reissue_ask");
}

/// All that the party's page has.
#[derive(Serialize, JsonSchema)]
pub struct AskPage {
    #[serde(flatten)]
    pub ask: AskView,
    pub brand: String,
    pub service: String,
    pub service_name: String,
    /// `"buyer"`, or a person's `name` and `email`.
    pub party: Quoted<Value>,
    #[serde(flatten)]
    pub statement: Statement,
    /// Of `items`, `choices`, `scope`, `lasts` and `shown`, as one object in compact JSON.
    pub shown_sha256: String,
    pub verify: Verify,
    pub needs_code: bool,
    /// Where a code goes, with most of its first half hidden. Null if there is no such address.
    pub code_goes_to: Option<String>,
    /// Whether too many codes were wrong or mailed, so that it can only be declined.
    pub codes_used_up: bool,
    /// The items that must be dates, because each sets a clock.
    pub dates: BTreeSet<String>,
    /// What the buyer pays if the party ends the job now, by declining or revoking.
    pub ending_costs_usd: Dollars,
    pub can_revoke: bool,
    /// Once it is completed.
    pub answers: Quoted<Json>,
}

/// An ask that the caller's link still opens. An owner may read any.
pub(super) async fn opened(call: &Context, id: AskId) -> Result<Found> {
    let link = match call.held().map(|_| call.pass(id)).transpose()? {
        None => None,
        Some(Pass::Link { ask, derivation }) if ask == id => Some(derivation),
        Some(_) => return Err(Error::not_found(id)),
    };
    let found = Found::read(call, id).await?;
    let now = call.node.time_for(&found.job).await?;
    link.iter().try_for_each(|link| asks::require_readable(&found.ask, link, now))?;
    Ok(found)
}

async fn get(call: Call, ById { id }: ById<AskId>) -> Result<AskPage> {
    let found = opened(&call, id).await?;
    let (verify, statement) = (found.request.verify, found.statement(&call).await?);
    let needs_code = verify != Verify::Link;
    let email = if needs_code { address(&call, &found).await? } else { None };
    let (Found { ask, job, .. }, now) = (&found, call.node.time_for(&found.job).await?);
    Ok(AskPage {
        codes_used_up: needs_code && are_used_up(&ask.codes, call.now()),
        dates: found.service.dates_taken_from(&ask.step).map(|(_, item)| item.into()).collect(),
        ending_costs_usd: Dollars(asks::cost_of_ending(job)),
        can_revoke: asks::require_revocable(ask, now).is_ok(),
        ask: AskView::of(&found.ask),
        brand: call.log().catalog.get().identity()?.brand.clone(),
        service: found.service.id.clone(),
        service_name: found.service.name.clone(),
        party: found.party(&call),
        shown_sha256: sha256(&statement),
        statement,
        verify,
        needs_code,
        code_goes_to: email.as_deref().map(codes::masked),
        answers: call.quote(ask.completion.map(|it| it.seq), AskCompleted::ANSWERS.untyped()),
    })
}

/// Where this ask's codes go.
async fn address(call: &Context, found: &Found) -> Result<Option<String>> {
    match found.request.address_supplier() {
        Supplier::Seller => codes::email_of(&call.log().db, found.job.buyer).await,
        _ => {
            let party = found.party(call);
            call.fill().await?;
            Ok(party.to_value()["email"].as_str().map(String::from))
        }
    }
}

async fn send_code(call: Call, ById { id }: ById<AskId>) -> Result<CodeView> {
    let found = opened(&call, id).await?;
    if found.request.verify == Verify::Link {
        return Err(Error::refused(Code::WrongStatus, format!("{id} needs no code.")).param("id"));
    }
    mail_code(&call, &found, call.pass(id)?, Which::New).await
}

pub(super) async fn mail_code(
    call: &Call,
    found: &Found,
    pass: Pass,
    which: Which,
) -> Result<CodeView> {
    let id = found.ask.id;
    let purpose = Purpose {
        id: id.into(),
        email: address(call, found).await?,
        act: format!("{} at the step {} of {}", found.ask.to, found.ask.step, found.service.name),
    };
    codes::send(call, (purpose, which), move |sent| asks::send_code(id, pass.clone(), sent)).await
}

/// An act that lacks only its code has one mailed, unless one is already on its way.
async fn mail_code_if_wanted(call: &Call, found: &Found, typed: Option<&Label>) -> Result {
    let (now, ask) = (call.now(), &found.ask);
    let is_by_link = matches!(call.pass(ask.id)?, Pass::Link { ask: own, .. } if own == ask.id);
    let lacks_code = typed.is_none() && ask.codes.live(now).is_none() && ask.completion.is_none();
    if is_by_link && lacks_code && found.request.verify != Verify::Link {
        mail_code(call, found, call.pass(ask.id)?, Which::Any).await?;
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, or the reason as text")]
pub enum Decline {
    Plainly(bool),
    Because(Prose),
}

#[derive(Deserialize, JsonSchema)]
pub struct CompleteInput {
    id: AskId,
    /// To answer or upload: a value or a file for each item, by its id.
    answers: Option<Map<String, Value>>,
    /// To sign: the party's full name. Any other act may have it too.
    name: Option<Label>,
    /// To consent or grant: true.
    agree: Option<bool>,
    /// To decide: one of the ask's choices.
    choice: Option<Label>,
    /// To direct: the `name` and `email` of who acts next.
    person: Option<Map<String, Value>>,
    /// Instead of acting: true, or the reason. It ends the job.
    decline: Option<Decline>,
    /// The mailed code, where the ask needs one. Without it, one is mailed.
    code: Option<Label>,
    /// The ask's `shown_sha256` as you read it. The act is refused if it is another now.
    shown_sha256: Option<Label>,
}

async fn complete(call: Call, input: CompleteInput) -> Result<Reply<AskView>> {
    let (id, code) = (input.id, input.code);
    let reply = asks::Reply {
        answers: input.answers,
        name: input.name.map(|name| name.0),
        agree: input.agree,
        choice: input.choice.map(|choice| choice.0),
        person: input.person,
        decline: input.decline.and_then(|decline| match decline {
            Decline::Plainly(declines) => declines.then_some(None),
            Decline::Because(reason) => Some(Some(reason.0)),
        }),
        shown_sha256: input.shown_sha256.map(|hash| hash.0),
    };
    let (pass, found) = (call.pass(id)?, Found::read(&call, id).await?);
    if let Ok(Deed::Act { .. }) = reply.deed(&found.request) {
        mail_code_if_wanted(&call, &found, code.as_ref()).await?;
    }
    let shown_sha256 = sha256(&found.statement(&call).await?);
    let rule =
        asks::complete((id, pass), reply, codes::typed(&call, id.into(), code), shown_sha256);
    call.write(rule, move |decision, _, ()| AskView::decided(decision, id)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct DelegateInput {
    id: AskId,
    /// The mailed code, where the ask needs one. Without it, one is mailed.
    code: Option<Label>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "object", rename = "delegated_key")]
#[schemars(transform = tag("object", "delegated_key"))]
pub struct DelegatedKey {
    pub ask: Option<AskId>,
    /// Shown once.
    pub secret: Option<String>,
}

impl Written for DelegatedKey {
    async fn recall(_: &Context, event: Record) -> Result<Self> {
        let ask = jobledger_projections::asks::named_by(&event.data);
        Ok(Self { ask, secret: None })
    }
}

async fn delegate(
    call: Call,
    DelegateInput { id, code }: DelegateInput,
) -> Result<Reply<DelegatedKey>> {
    let pass = call.pass(id)?;
    mail_code_if_wanted(&call, &opened(&call, id).await?, code.as_ref()).await?;
    let rule = asks::delegate(id, pass, codes::typed(&call, id.into(), code));
    call.write(rule, move |decision, call, ()| {
        let secret = call.node.delegated_key(decision.state().asks.get(&id)?);
        Ok(DelegatedKey { ask: Some(id), secret })
    })
    .await
}

async fn revoke(call: Call, ById { id }: ById<AskId>) -> Result<Reply<AskView>> {
    let rule = asks::revoke(id, call.pass(id)?);
    call.write(rule, move |decision, _, ()| AskView::decided(decision, id)).await
}

async fn reissue(call: Call, ById { id }: ById<AskId>) -> Result<Reply<AskView>> {
    call.write(asks::reissue(id), move |decision, call, ()| {
        let job = decision.job(decision.state().asks.get(&id)?.job)?;
        let next = hand_to_person(call, &decision.state().catalog, job)?;
        let mut view = AskView::decided(decision, id)?;
        view.next = next.and_then(|next| call.next(call.plan(next)));
        view.url = view.next.as_ref().and_then(|next| Some(next.handover.as_ref()?.url.clone()));
        Ok(view)
    })
    .await
}
