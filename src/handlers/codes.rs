//! Mailing a one-time code, and reading the one that comes back. Asks and caps both do.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use jobledger_projections::{Contradiction, Row, buyers::Buyer, catalog::Catalog, sql::Database};
use jobledger_schema::{
    BuyerId, Derivation, Mode, Supplier, Timestamp, Verify, brand::Service,
    event::facts::BuyerCreated,
};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::{Mutex, OwnedMutexGuard};
use uuid::Uuid;

use crate::{
    log::contents,
    mail::Mail,
    operations::{Call, Context, credentials::is_same, input::Label},
    rules::{
        Code, Error, Result, Rule,
        codes::{LASTS, Sent, Typed},
    },
};

/// A code that is on its way.
#[derive(Serialize, JsonSchema)]
pub struct CodeView {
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
    pub email: Option<String>,
    /// Follows "Use it to". It has the seller's words only, so no order can put text in a mail.
    pub act: String,
}

/// Whether a code that still works will do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Which {
    New,
    Any,
}

/// Mails a code if `issue` allows one, and only then logs it, so that an outage of the mail server
/// uses none up. It takes no notice of an idempotency key.
pub(super) async fn send(
    call: &Call,
    (Purpose { id, email, act }, which): (Purpose, Which),
    issue: impl Fn(Option<Sent>) -> Rule<Option<Timestamp>> + Send + Sync + 'static,
) -> Result<CodeView> {
    call.node.mailer.require_set_up()?;
    let no_address = "The seller has no email address on record for the buyer, so no code can be \
                      mailed. Ask the seller.";
    let to = email.ok_or_else(|| Error::refused(Code::NotAllowed, no_address))?;
    let (call, sent_to, turn) = (call.clone(), masked(&to), turn_of(id).await);
    // In a task of its own, or a caller who hangs up would have a code mailed and never counted.
    let sending = tokio::spawn(async move {
        let _until_it_is_counted = turn;
        let decide = |sent| call.log().writer.decide(call.origin(), issue(sent));
        if let (Some(expires_at), Which::Any) = (decide(None).await?, which) {
            return Ok(Some(expires_at));
        }
        let derivation = call.log().secrets.new_derivation();
        call.node.mailer.send(letter(&call, (id, &derivation), to.clone(), &act)?).await?;
        decide(Some(Sent { email: to, derivation })).await
    });
    let expires_at = Contradiction::require(sending.await.map_err(Error::fault)??, "code")?;
    Ok(CodeView { object: "code", sent_to, expires_at })
}

/// Codes for one ask or key go one at a time, so that each is counted before the next is allowed.
async fn turn_of(id: Uuid) -> OwnedMutexGuard<()> {
    static TURNS: Mutex<BTreeMap<Uuid, Weak<Mutex<()>>>> = Mutex::const_new(BTreeMap::new());
    let mut turns = TURNS.lock().await;
    turns.retain(|_, turn| turn.strong_count() > 0);
    let turn = turns.get(&id).and_then(Weak::upgrade).unwrap_or_default();
    turns.insert(id, Arc::downgrade(&turn));
    drop(turns);
    turn.lock_owned().await
}

fn letter(call: &Context, (id, from): (Uuid, &Derivation), to: String, act: &str) -> Result<Mail> {
    let too_old = || Error::unavailable("This node lacks the newest secret. Try again.");
    let code = call.node.code(id, from).ok_or_else(too_old)?;
    let (brand, minutes) =
        (call.log().catalog.get().identity()?.brand.clone(), LASTS.as_secs() / 60);
    let text = format!(
        "Your code is {code}\n\nUse it to {act}. It works for up to {minutes} minutes.\n\n\
         Type it only into {brand}'s own page. Whoever has it can act as you, so give it to no \
         agent and no other person. If you did not ask for it, ignore this mail.\n"
    );
    Ok(Mail { to, subject: format!("Your code for {brand}"), text })
}

/// Refuses a live order that would stop at a step whose code cannot be mailed, on any path.
pub(super) async fn require_mailable(
    call: &Context,
    catalog: &Catalog,
    service: &Service,
) -> Result {
    let mode = catalog.identity()?.mode;
    if mode == Mode::Test || service.requests().next().is_none() {
        return Ok(());
    }
    let service = catalog.as_sold(service);
    let buyer = Contradiction::require(call.buyer(), "buyer")?;
    for (step, request) in service.requests().map(|(step, it)| (step, it.in_mode(mode))) {
        let lack = if request.verify == Verify::Link {
            continue;
        } else if call.node.mailer.require_set_up().is_err() {
            "this server sends no mail. Ask the seller to set JOBLEDGER_SMTP_URL"
        } else if request.address_supplier() == Supplier::Seller
            && email_of(&call.log().db, buyer).await?.is_none()
        {
            "the seller has no email address on record for the buyer. Ask the seller to add one"
        } else {
            continue;
        };
        let reason = format!(
            "{} could not finish, so nothing was ordered: its step {step} takes a mailed code, and \
             {lack}.",
            service.id
        );
        return Err(Error::refused(Code::NotAllowed, reason).param("service"));
    }
    Ok(())
}

/// Tells a rule whether a caller typed the code that comes from a derivation. Spaces and dashes, as
/// people group digits with, make no difference.
pub(super) fn typed(call: &Context, id: Uuid, code: Option<Label>) -> Typed {
    let (node, typed) =
        (call.node.clone(), code?.replace(|it: char| it.is_whitespace() || it == '-', ""));
    Some(Box::new(move |from| node.code(id, from).is_some_and(|code| is_same(&code, &typed))))
}

/// The address that the seller has for a buyer.
pub async fn email_of(db: &Database, buyer: BuyerId) -> Result<Option<String>> {
    let Some(seq) = Buyer::find(db, buyer).await?.and_then(|it| it.email_seq) else {
        return Ok(None);
    };
    Ok(contents::read(db, seq, BuyerCreated::EMAIL).await?.flatten())
}

/// Enough for its owner to know it: `a…@example.com`.
pub(super) fn masked(email: &str) -> String {
    let (name, domain) = email.rsplit_once('@').unwrap_or_default();
    format!("{name:.1}…@{domain}")
}
