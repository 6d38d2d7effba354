//! Raising a key's cap, through the link that `cap_reached` carries.

use jobledger_projections::{
    Contradiction, Row as _,
    catalog::Catalog,
    keys::{self, Key},
};
use jobledger_schema::{
    Cents, Dollars, KeyId, Timestamp, Verify,
    event::{Quoted, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    PARTIES, PERSONS_OWN,
    codes::{self, CodeView, Purpose, Which},
};
use crate::{
    operations::{Call, Context, Reply, idempotency::Written, input::Label, operations},
    rules::{Code, Error, Handover, NextCall, Result, caps, codes::are_used_up},
};

operations! {
    GET = get(ByKey) -> CapPage, "key.cap", Get "/keys/{key}"
        .reads("Reads a key's cap, and how far its buyer may raise it.")
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
    SEND_CODE = send_code(ByKey) -> CodeView, "key.code", Post "/keys/{key}/code"
        .records("Mails the buyer a one-time code for raising a cap.")
        .by(PARTIES)
        .refuses(&[Code::WrongStatus])
        .no_tool(PERSONS_OWN);
    RAISE = raise(RaiseInput) -> CapView, "key.raise", Post "/keys/{key}"
        .acts("Raises a key's cap, up to the most that the seller allows.")
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
}

/// Gives an order's `cap_reached` its link.
pub(super) fn with_link(
    refusal: Error,
    (key, order): (&Key, Cents),
    now: Timestamp,
    call: &Context,
) -> Error {
    if key.is_personal {
        let advice = " The buyer can change the cap once signed in. Hand them the link in next.";
        let page = call.node.account_page("/keys", "raise");
        return refusal.amend(|it| it.reason.push_str(advice)).next(page);
    }
    let link = caps::Link::new(key, order, now);
    let Some(token) = call.node.cap_token(key, link) else { return refusal };
    let advice = match caps::room(key, link) {
        Ok((_, max)) => format!("The buyer can raise it up to {max}. Hand them the link in next."),
        Err(no_room) => no_room.reason().into(),
    };
    let handover = Handover {
        about: Some(("key", key.id.to_string())),
        url: format!("{}/k/{}?t={token}", call.node.public_url, key.id),
        party: Quoted::Known(Some("buyer".into())),
        to: "raise",
        items: Vec::new(),
        expires_at: Some(link.expires_at),
    };
    refusal.amend(|it| it.reason.extend([" ", &advice])).next(NextCall::HandToPerson(handover))
}

#[derive(Serialize, JsonSchema)]
pub struct CapView {
    pub id: KeyId,
    #[schemars(extend("const" = "cap"))]
    object: &'static str,
    pub brand: String,
    pub cap_usd: Option<Dollars>,
    /// The most that the buyer may raise it to.
    pub max_cap_usd: Option<Dollars>,
    /// Held plus charged, less refunded: what counts against the cap.
    pub spent_usd: Dollars,
    pub needs_code: bool,
}

impl CapView {
    fn new(catalog: &Catalog, key: &Key) -> Result<Self> {
        let ledger = catalog.identity()?;
        Ok(Self {
            id: key.id,
            object: "cap",
            brand: ledger.brand.clone(),
            cap_usd: key.cap.map(Dollars),
            max_cap_usd: key.max_cap.map(Dollars),
            spent_usd: Dollars(key.spent),
            needs_code: caps::verify_in(ledger.mode) != Verify::Link,
        })
    }
}

impl Written for CapView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = Contradiction::require(keys::changed_by(&event.data), "key")?;
        Self::new(&call.log().catalog.get(), &read(call, id).await?)
    }
}

async fn read(call: &Context, id: KeyId) -> Result<Key> {
    Ok(Contradiction::require(Key::find(&call.log().db, id).await?, "key")?)
}

async fn address(call: &Context, key: &Key) -> Result<Option<String>> {
    codes::email_of(&call.log().db, Contradiction::require(key.buyer, "buyer")?).await
}

/// All that the buyer's page has.
#[derive(Serialize, JsonSchema)]
pub struct CapPage {
    #[serde(flatten)]
    pub cap: CapView,
    /// The least cap under which the refused order goes through.
    pub needed_usd: Dollars,
    /// False if only the seller can: there is no room for the order, or no code can be had.
    pub can_raise: bool,
    /// Where a code goes, with most of its first half hidden.
    pub code_goes_to: Option<String>,
    /// Of the link.
    pub expires_at: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
pub struct ByKey {
    /// The key's id.
    pub key: KeyId,
}

async fn get(call: Call, input: ByKey) -> Result<CapPage> {
    let (link, key) = (call.cap_link(input.key)?, read(&call, input.key).await?);
    link.require_usable(&key, call.now())?;
    let cap = CapView::new(&call.log().catalog.get(), &key)?;
    let email = if cap.needs_code { address(&call, &key).await? } else { None };
    let can_mail = email.is_some() && call.node.mailer.require_set_up().is_ok();
    let has_codes = can_mail && !are_used_up(&key.codes, call.now());
    let can_raise = caps::room(&key, link).is_ok() && (has_codes || !cap.needs_code);
    let (needed_usd, expires_at) = (Dollars(link.needed(&key)), link.expires_at);
    let code_goes_to = email.as_deref().map(codes::masked);
    Ok(CapPage { cap, needed_usd, can_raise, code_goes_to, expires_at })
}

async fn send_code(call: Call, input: ByKey) -> Result<CodeView> {
    let (link, key) = (call.cap_link(input.key)?, read(&call, input.key).await?);
    if !CapView::new(&call.log().catalog.get(), &key)?.needs_code {
        return Err(Error::refused(
            Code::WrongStatus,
            "In test mode, raising a cap needs no code.",
        ));
    }
    mail_code(&call, link, &key, Which::New).await
}

async fn mail_code(call: &Call, link: caps::Link, key: &Key, which: Which) -> Result<CodeView> {
    let purpose = Purpose {
        id: key.id.into(),
        email: address(call, key).await?,
        act: "raise the limit on what one of your keys may spend".into(),
    };
    codes::send(call, (purpose, which), move |sent| caps::send_code(link, sent)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct RaiseInput {
    /// The key's id.
    key: KeyId,
    /// The new cap.
    cap_usd: Dollars,
    /// The mailed code, which live mode needs. Without it, one is mailed.
    code: Option<Label>,
}

async fn raise(call: Call, input: RaiseInput) -> Result<Reply<CapView>> {
    let RaiseInput { key: id, cap_usd: Dollars(cap), code } = input;
    let (link, key) = (call.cap_link(id)?, read(&call, id).await?);
    let needs_code = CapView::new(&call.log().catalog.get(), &key)?.needs_code;
    let lacks_code = needs_code && code.is_none() && key.codes.live(call.now()).is_none();
    if lacks_code && caps::require_allowed(&key, link, cap).is_ok() {
        mail_code(&call, link, &key, Which::Any).await?;
    }
    let rule = caps::raise(link, cap, codes::typed(&call, id.into(), code));
    call.write(rule, move |decision, _, ()| {
        CapView::new(&decision.state().catalog, decision.state().keys.get(&id)?)
    })
    .await
}
