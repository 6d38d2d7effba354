//! How a buyer who has no link gets into their own ask: by a code mailed to their recorded address.
//!
//! The address of that page opens nothing by itself, so it can go where a link must not. Its codes
//! count with the ask's own, which bounds both the mail and the guessing.

use jobledger_schema::{AskId, brand::Party};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PERSONS_OWN, asks::mail_code, codes};
use crate::{
    handlers::views::ask::Found,
    operations::{Call, input::Label, operations},
    rules::{
        Code, Error, Result,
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
    pub url: Option<String>,
}

async fn open(call: Call, OpenInput { id, code }: OpenInput) -> Result<Entry> {
    let found = Found::read(&call, id).await?;
    if found.request.party != Party::Buyer {
        return Err(Error::not_found(id));
    }
    let pass = Pass::Link { ask: id, derivation: found.ask.link.clone() };
    if code.is_none() {
        mail_code(&call, &found, pass, codes::Which::New).await?;
        return Ok(Entry { object: "ask_entry", url: None });
    }
    let check = asks::check_code(id, pass, codes::typed(&call, id.into(), code));
    call.log().writer.decide(call.origin(), check).await?;
    let retired = || Error::refused(Code::LinkExpired, "This ask needs a new link. Reissue it.");
    let token = call.node.link_token(id, &found.ask.link).ok_or_else(retired)?;
    let url = Some(format!("{}/a/{id}?t={token}", call.node.public_url));
    Ok(Entry { object: "ask_entry", url })
}
