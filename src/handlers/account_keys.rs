//! A buyer's API keys, as it manages them with one of them or while signed in.

use jobledger_projections::Contradiction;
use jobledger_schema::{Dollars, KeyId, Role, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ACCOUNT_HOLDERS, PERSONS_OWN, READERS, keys, views::key::KeyView};
use crate::{
    operations::{
        Call, List, Reply,
        credentials::Caller,
        input::{ById, Given, Label, Paging},
        operations,
    },
    rules::{self, Code, Error, Result, keys::NewKey},
};

const NO_TOOL: &str = "keys are for programs, and a secret does not belong in a conversation";

operations! {
    CREATE = create(CreateInput) -> KeyView, "account_key.create", Post "/account/keys"
        .acts("Makes an API key, and shows its secret this once. A key can make only a read-only one, which stops when it does.")
        .by(ACCOUNT_HOLDERS)
        .private()
        .answers(201)
        .refuses(&[Code::QuotaReached])
        .no_tool(NO_TOOL);
    LIST = keys::list(Paging<KeyId>) -> List<KeyView>, "account_key.list", Get "/account/keys"
        .reads("Lists your buyer's API keys, newest first.")
        .by(READERS)
        .no_tool(NO_TOOL);
    GET = keys::get(ById<KeyId>) -> KeyView, "account_key.get", Get "/account/keys/{id}"
        .reads("Reads one of your buyer's API keys, without its secret.")
        .by(READERS)
        .no_tool(NO_TOOL);
    UPDATE = update(UpdateInput) -> KeyView, "account_key.update", Post "/account/keys/{id}"
        .records("Renames an API key that you made while signed in, or sets or lifts its cap.")
        .idempotent()
        .by(&[Caller::Customer])
        .private()
        .no_tool(PERSONS_OWN);
    REVOKE = keys::revoke(ById<KeyId>) -> KeyView, "account_key.revoke", Post "/account/keys/{id}/revoke"
        .acts("Stops an API key at once, for good: your own or one that it made, or any if you are signed in.")
        .idempotent()
        .by(READERS)
        .private()
        .no_tool(NO_TOOL);
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// Who or what it is for.
    name: Option<Label>,
    /// When it stops working. Unless given: never, or for a key that a key makes, when that one does.
    expires_at: Option<Timestamp>,
    /// False unless given. For a key that a key makes, always true.
    read_only: Option<bool>,
    /// The most that its jobs may hold and be charged, net of refunds.
    cap_usd: Option<Dollars>,
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<KeyView>> {
    if call.principal.as_ref().is_none_or(|it| it.caller != Caller::Customer) {
        return create_child(call, input).await;
    }
    let key = NewKey {
        name: input.name.map(|name| name.0),
        read_only: input.read_only.unwrap_or(false),
        cap: input.cap_usd.map(|cap| cap.0),
        expires_at: input.expires_at,
        ..NewKey::plain(Role::Buyer, call.buyer())
    };
    let buyer = Contradiction::require(call.buyer(), "buyer")?;
    let issue = rules::keys::issue_personal(buyer, key, call.log().secrets.new_derivation());
    call.write(issue, KeyView::issued).await
}

async fn create_child(call: Call, input: CreateInput) -> Result<Reply<KeyView>> {
    if input.read_only == Some(false) || input.cap_usd.is_some() {
        let param = if input.cap_usd.is_some() { "cap_usd" } else { "read_only" };
        let reason =
            "A key can make only read-only keys. The buyer can sign in and make one that spends.";
        let refusal = Error::refused(Code::NotAllowed, reason).param(param);
        return Err(refusal.next(call.node.account_page("/keys", "make_key")));
    }
    let parent = Contradiction::require(call.origin().key, "key")?;
    let wanted = (input.name.map(|name| name.0), input.expires_at);
    let issue = rules::keys::issue_child(parent, wanted, call.log().secrets.new_derivation());
    call.write(issue, KeyView::issued).await
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: KeyId,
    /// Earlier events keep the name that it had.
    name: Option<Label>,
    /// Null lifts it.
    #[serde(default)]
    cap_usd: Given<Option<Dollars>>,
}

async fn update(
    call: Call,
    UpdateInput { id, name, cap_usd }: UpdateInput,
) -> Result<Reply<KeyView>> {
    let cap = cap_usd.0.map(|cap| cap.map(|cap| cap.0));
    keys::change(call, id, rules::keys::update(id, name.map(|name| name.0), [cap, None])).await
}
