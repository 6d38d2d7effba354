//! Mailing a one-time code, and reading the one that comes back. Asks and caps both do.

use jobledger_projections::{Need, Row, buyers::Buyer, sql::Database};
use jobledger_schema::{BuyerId, Derivation, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use crate::{
    log::contents::Quote,
    mail::Mail,
    operations::{Context, credentials::is_same, input::Label},
    rules::{
        Code, Decision, Refusal, Result,
        codes::{LASTS, Sent},
    },
};

/// A code that is on its way.
#[derive(Serialize, JsonSchema)]
pub(super) struct CodeView {
    #[schemars(extend("const" = "code"))]
    object: &'static str,
    /// The address, with most of its first half hidden.
    sent_to: String,
    expires_at: Timestamp,
}

/// What a code is for, and where it goes.
pub(super) struct Purpose {
    /// The ask or the key.
    pub id: Uuid,
    pub need: Need,
    pub email: Option<String>,
    /// Follows "Use it to". It has the seller's words only, so no order can put text in a mail.
    pub act: String,
}

/// Mails a code if `issue` allows one, and only then logs it, so that an outage of the mail server
/// uses none up. Each call sends another, whatever its idempotency key.
pub(super) async fn send(
    call: &Context,
    Purpose { id, need, email, act }: Purpose,
    issue: impl Fn(&mut Decision, Option<Sent>) -> Result + Clone + Send + Sync + 'static,
) -> Result<CodeView> {
    call.node.mailer.require_set_up()?;
    let no_address = "The seller has no email address on record for the buyer, so no code can be \
                      mailed. Ask the seller.";
    let to = email.ok_or_else(|| Refusal::new(Code::NotAllowed, no_address))?;
    let decide = |sent: Option<Sent>| {
        let issue = issue.clone();
        call.log().writer.decide(call.origin(), vec![need.clone()], move |decision| {
            issue(decision, sent).map(|()| decision.now() + LASTS)
        })
    };
    decide(None).await?;
    let derivation = call.log().secrets.new_derivation();
    let too_old = || Refusal::unavailable("This node lacks the newest secret. Try again.");
    let code = call.node.code(id, &derivation).ok_or_else(too_old)?;
    let (brand, minutes) =
        (call.log().catalog.get().identity()?.brand.clone(), LASTS.as_secs() / 60);
    let text = format!(
        "Your code is {code}\n\nUse it to {act}. It works for up to {minutes} minutes.\n\n\
         Type it only into {brand}'s own page. Whoever has it can act as you, so give it to no \
         agent and no other person. If you did not ask for it, ignore this mail.\n"
    );
    let sent_to = masked(&to);
    let subject = format!("Your code for {brand}");
    call.node.mailer.send(Mail { to: to.clone(), subject, text }).await?;
    let expires_at = decide(Some(Sent { email: to, derivation })).await?;
    Ok(CodeView { object: "code", sent_to, expires_at })
}

/// Tells a rule whether a caller typed the code that comes from a derivation. Spaces and dashes, as
/// people group digits with, make no difference.
pub(super) fn checker(call: &Context, id: Uuid, typed: Label) -> impl Fn(&Derivation) -> bool {
    let typed = typed.replace(|it: char| it.is_whitespace() || it == '-', "");
    move |derivation| call.node.code(id, derivation).is_some_and(|code| is_same(&code, &typed))
}

/// The address that the seller has for a buyer.
pub async fn email_of(db: &Database, buyer: BuyerId) -> Result<Option<String>> {
    let Some(seq) = Buyer::find(db, buyer).await?.and_then(|it| it.email_seq) else {
        return Ok(None);
    };
    Ok(Quote { seq, field: "email" }.read(db).await?)
}

/// Enough for its owner to know it: `a…@example.com`.
pub(super) fn masked(email: &str) -> String {
    let (name, domain) = email.rsplit_once('@').unwrap_or_default();
    format!("{name:.1}…@{domain}")
}
