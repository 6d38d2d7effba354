//! How a buyer who has no link gets into their own ask: by a code mailed to their recorded address.
//!
//! The address of that page opens nothing by itself, so it can go where a link must not. Its codes
//! count with the ask's own, which bounds both the mail and the guessing.

use jobledger_projections::Need;
use jobledger_schema::{AskId, brand::Party};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PERSONS_OWN, asks::mail_code, codes};
use crate::{
    handlers::views::ask::Found,
    operations::{Call, input::Label, operations, reply::Reply},
    rules::{
        Code, Refusal, Result,
        asks::{self, Pass},
    },
};

operations! {
    OPEN = open(OpenInput) -> Entry, "ask.open", Post "/asks/{id}/open"
        .records("Mails a buyer a code for their own ask, or with that code answers its link.")
        .public()
        .refuses(&[Code::NotAllowed, Code::LinkExpired])
        .no_tool(PERSONS_OWN);
}

#[derive(Deserialize, JsonSchema)]
pub struct OpenInput {
    id: AskId,
    /// The mailed code. Without it, one is mailed.
    code: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
pub struct Entry {
    #[schemars(extend("const" = "ask_entry"))]
    object: &'static str,
    /// Null until the code is sent back.
    url: Option<String>,
}

async fn open(call: Call, OpenInput { id, code }: OpenInput) -> Result<Reply<Entry>> {
    let found = Found::read(&call, id).await?;
    if found.request.party != Party::Buyer {
        return Err(Refusal::not_found(id));
    }
    let pass = Pass::Link { ask: id, derivation: found.ask.link.clone() };
    let Some(typed) = code else {
        mail_code(&call, &found, pass, codes::Which::New).await?;
        return call.reply(Entry { object: "ask_entry", url: None }).await;
    };
    let caller = call.clone();
    let checked = call.log().writer.decide(call.origin(), vec![Need::Ask(id)], move |decision| {
        asks::check_code(decision, id, &pass, Some(&codes::checker(&caller, id.into(), typed)))
    });
    checked.await?;
    let retired = || Refusal::new(Code::LinkExpired, "This ask needs a new link. Reissue it.");
    let token = call.node.link_token(id, &found.ask.link).ok_or_else(retired)?;
    let url = Some(format!("{}/a/{id}?t={token}", call.node.public_url));
    call.reply(Entry { object: "ask_entry", url }).await
}
