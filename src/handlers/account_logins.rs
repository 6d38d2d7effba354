//! A buyer's sign-in links, which also sign a stranger up.
//!
//! Anyone can ask for one, so nothing is logged until it is used: the link carries its own terms, sealed.

use jobledger_projections::{Row as _, buyers::Buyer, keys::Key};
use jobledger_schema::{
    BuyerId, Id, KeyId, Seq, Timestamp,
    event::{Quoted, facts::BuyerCreated},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{
    logins::{FOR_A_PERSON, derivation_for, not_a_link, with_token},
    mailboxes,
    sessions::SessionView,
};
use crate::{
    log::Head,
    mail::Mail,
    operations::{
        Call, Context,
        input::{Label, Text},
        operations,
        sealed::Sealed,
    },
    rules::{
        Code, Error, Result, access,
        accounts::{self, Holder, Link},
        sessions::{LOGIN_LASTS, require_unspent},
    },
};

const LINK_CODES: &[Code] = &[Code::KeyInvalid, Code::LinkExpired, Code::NotAllowed];
const LOOKS_MAX: usize = 8;

operations! {
    REQUEST = request(RequestInput) -> Requested, "account_login.request", Post "/account/sign-in"
        .acts("Mails a sign-in link to an address, if it is a buyer's or sign-up is open.")
        .refuses(&[Code::NotAllowed])
        .no_tool(FOR_A_PERSON)
        .public()
        .answers(202);
    GET = get(LinkInput) -> LinkView, "account_login.get", Get "/account/sign-in/{id}"
        .reads("Says whom a buyer's sign-in link is for, without using it up.")
        .refuses(LINK_CODES)
        .no_tool(FOR_A_PERSON)
        .public();
    USE = open_session(UseInput) -> Opened, "account_login.use", Post "/account/sign-in/{id}"
        .acts("Uses up a buyer's sign-in link, makes the buyer if it is new, and shows the session's token this once.")
        .refuses(LINK_CODES)
        .no_tool(FOR_A_PERSON)
        .public();
}

/// What a link's token holds.
#[derive(Serialize, Deserialize)]
struct Terms {
    /// The session that it opens, which is also the link's id.
    session: KeyId,
    email: String,
    /// Where the log ended.
    seq: Seq,
    return_to: Option<String>,
}

impl Sealed for Terms {
    const PREFIX: &str = "sil_";
    const NOUN: &str = "sign-in link";
}

#[derive(Deserialize, JsonSchema)]
pub struct RequestInput {
    email: Label,
    /// The page to go on to: a path under `/account` or `/oauth/authorize`, with its query.
    return_to: Option<Text<4000>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Requested {
    #[schemars(extend("const" = "login_request"))]
    object: &'static str,
    email: String,
    /// If false, a link is on its way only if this is a buyer's address.
    pub takes_signups: bool,
}

/// Neither the answer nor the time that it takes says whether the address is a buyer's.
async fn request(call: Call, input: RequestInput) -> Result<Requested> {
    call.node.mailer.require_set_up()?;
    let email = mailboxes::spelling_of(&input.email)?;
    let return_to = input.return_to.map(own_page).transpose()?;
    let found = mailboxes::candidates(&call.log().db, &email).await?;
    let allowance = call.node.gate.links.count(&email, !found.rows.is_empty(), call.now())?;
    let takes_signups = call.node.has_open_signup() && !allowance.is_flooded;
    let (session, seq) = (KeyId::new(call.now(), &rand::random()), found.head_seq);
    let mail = letter(&call, Terms { session, email: email.clone(), seq, return_to })?;
    if allowance.may_mail {
        let node = call.node.clone();
        // The mailer logs a failure, and telling the caller of it would tell them that there was a mail.
        tokio::spawn(async move {
            if takes_signups || !mailboxes::buyers_with(&node.log.db, &mail.to).await?.is_empty() {
                node.mailer.send(mail).await?;
            }
            Result::<()>::Ok(())
        });
    }
    Ok(Requested { object: "login_request", email, takes_signups })
}

fn own_page(Text(page): Text<4000>) -> Result<String> {
    let path = page.split('?').next().unwrap_or_default();
    let is_plain = path.bytes().all(|it| it.is_ascii_alphanumeric() || b"/_-".contains(&it));
    let is_ours = ["/account", "/oauth/authorize"].contains(&path) || path.starts_with("/account/");
    let reason = "return_to must be a path under /account or /oauth/authorize.";
    let is_fit = is_plain && is_ours && page.bytes().all(|it| it.is_ascii_graphic());
    is_fit.then_some(page).ok_or_else(|| Error::invalid("return_to", reason))
}

/// It has no word of the caller's, who may not be its reader.
fn letter(call: &Context, terms: Terms) -> Result<Mail> {
    let (token, brand) =
        (call.node.seal(&terms, call.now() + LOGIN_LASTS)?, call.node.site().brand);
    let url = format!("{}/account/sign-in/{}?token={token}", call.node.public_url, terms.session);
    let is_for_an_agent = terms.return_to.is_some_and(|it| it.starts_with("/oauth"));
    let then =
        if is_for_an_agent { ", and then to decide whether an agent may spend there" } else { "" };
    let text = format!(
        "Open this link to sign in to {brand}{then}:\n\n{url}\n\n\
         It works once, within {} minutes. Give it to nobody else, and to no agent. \
         If you did not ask for it, ignore this mail.\n",
        LOGIN_LASTS.as_secs() / 60
    );
    Ok(Mail { to: terms.email, subject: format!("Sign in to {brand}"), text })
}

type Token = Text<8000>;

fn terms_of(call: &Context, id: KeyId, token: &str) -> Result<(Link, Terms)> {
    let opened = call.node.open_sealed::<Terms>(token).filter(|(terms, _)| terms.session == id);
    let (terms, expires_at) = opened.ok_or_else(not_a_link)?;
    Ok((Link { session: id, expires_at }, terms))
}

/// Those that a link opens. Setting a buyer's address stops the links from before, as it does its sessions.
async fn buyers_for(call: &Context, terms: &Terms) -> Result<Vec<Buyer>> {
    let buyers = mailboxes::buyers_with(&call.log().db, &terms.email).await?;
    let is_by_a_link = |it: &Buyer| it.has_signed_up && it.email_seq == Some(it.seq);
    let reason = "The seller has set this address since the link was mailed. Ask for a new link.";
    match buyers.iter().all(|it| it.email_seq <= Some(terms.seq) || is_by_a_link(it)) {
        true => Ok(buyers),
        false => Err(Error::refused(Code::LinkExpired, reason)),
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct LinkInput {
    id: KeyId,
    /// From the link's query.
    token: Token,
}

#[derive(Serialize, JsonSchema)]
pub struct LinkView {
    #[schemars(extend("const" = "account_login"))]
    object: &'static str,
    pub email: String,
    /// Those that have this address. With none, using the link makes one.
    pub buyers: Vec<Offered>,
    expires_at: Timestamp,
}

#[derive(Serialize, JsonSchema)]
pub struct Offered {
    pub id: BuyerId,
    pub name: Quoted<String>,
}

async fn get(call: Call, LinkInput { id, token }: LinkInput) -> Result<LinkView> {
    let (link, terms) = terms_of(&call, id, &token)?;
    require_unspent(Key::find(&call.log().db, id).await?.is_some(), link.expires_at, call.now())?;
    let offer =
        |it: Buyer| Offered { id: it.id, name: call.quote(it.name_seq, BuyerCreated::NAME) };
    let buyers = Vec::from_iter(buyers_for(&call, &terms).await?.into_iter().map(offer));
    if buyers.is_empty() {
        accounts::require_open_signup(call.node.has_open_signup())?;
    }
    Ok(LinkView {
        object: "account_login",
        email: terms.email,
        buyers,
        expires_at: link.expires_at,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct UseInput {
    id: KeyId,
    /// From the link's query.
    token: Token,
    /// Which to sign in as, if several have the address.
    buyer: Option<BuyerId>,
    /// For a new buyer: its address, unless given.
    name: Option<Label>,
    /// A random secret of your own. A repeat with the same one answers the same session.
    retry_secret: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
pub struct Opened {
    #[serde(flatten)]
    pub session: SessionView,
    /// As the request for the link gave it.
    pub return_to: Option<String>,
}

async fn open_session(call: Call, input: UseInput) -> Result<Opened> {
    let (link, terms) = terms_of(&call, input.id, &input.token)?;
    let return_to = terms.return_to.clone();
    let derivation = derivation_for(&call, &input.token, input.retry_secret.as_deref());
    // Each sign-up sends any other that overlaps it back to look again, so this node's take turns.
    static TURNS: Mutex<()> = Mutex::const_new(());
    let mut turn = None;
    for _ in 0..LOOKS_MAX {
        let (used, now) = (Key::find(&call.log().db, input.id).await?, call.now());
        let is_own = |key: &&Key| key.derivation.nonce == derivation.nonce && now < link.expires_at;
        if let Some(key) = used.as_ref().filter(is_own)
            && access::require_valid(key, None, now).is_ok()
        {
            return Ok(Opened { session: with_token(&call, key)?, return_to });
        }
        require_unspent(used.is_some(), link.expires_at, now)?;
        let holder = holder(&call, &terms, &input).await?;
        if matches!(holder, Holder::Stranger { .. }) && turn.is_none() {
            turn = Some(TURNS.lock().await);
            continue;
        }
        let rule = accounts::sign_in(link.clone(), holder, derivation.clone());
        let rule = rule.then(|decision, id| {
            Ok(id.map(|id| decision.state().keys.get(&id).cloned()).transpose()?)
        });
        match call.log().writer.decide(call.origin(), rule).await {
            Ok(Some(key)) => return Ok(Opened { session: with_token(&call, &key)?, return_to }),
            Err(error) if error.code() != Code::LinkExpired => return Err(error),
            // The first of two taps may have used the link meanwhile.
            Ok(None) | Err(_) => {}
        }
    }
    Err(Error::unavailable("Many people are signing up just now. Try again: the link still works."))
}

async fn holder(call: &Context, terms: &Terms, input: &UseInput) -> Result<Holder> {
    let seq = Head::read(&call.log().db).await?.seq;
    let (mut buyers, email) = (buyers_for(call, terms).await?, &terms.email);
    buyers.retain(|it| input.buyer.is_none_or(|id| id == it.id));
    match (&buyers[..], input.buyer) {
        ([only], _) => Ok(Holder::Buyer { id: only.id, email_seq: only.email_seq }),
        ([], None) => {
            let name = input.name.as_deref().unwrap_or(email).into();
            Ok(Holder::Stranger { seq, email: email.into(), name })
        }
        _ => Err(Error::invalid("buyer", "buyer must be one of those that have this address.")),
    }
}
