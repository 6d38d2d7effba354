//! Sign-in links: issuing one, asking for one by mail, and turning one into a session.

use std::{collections::BTreeMap, sync::Arc};

use jobledger_projections::{
    Contradiction, Row as _,
    keys::Key,
    logins::Login,
    members::{self, MAILED_LINKS_KEPT, Member},
};
use jobledger_schema::{
    Derivation, IssuedVia, LoginId, MemberId, Role, Timestamp,
    event::{Fact, Quoted, Record, facts::MemberCreated},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{OWNERS, members::address, sessions::SessionView};
use crate::{
    log::contents,
    mail::Mail,
    operations::{
        Call, Context, Node, Reply,
        credentials::{is_same, login_token, login_url, token},
        idempotency::Written,
        input::{ById, Label},
        operations,
    },
    rules::{
        Code, Error, Origin, Result, access,
        sessions::{self, Person},
    },
    secrets::short_digest,
};

pub(super) const FOR_A_PERSON: &str = "signing in belongs to a person: no agent gets a session";
const LINK_CODES: &[Code] = &[Code::KeyInvalid, Code::LinkExpired];

operations! {
    ISSUE = issue(ById<MemberId>) -> LoginView, "login.issue", Post "/owner/members/{id}/login"
        .acts("Issues a single-use sign-in link for a member.")
        .refuses(&[Code::WrongStatus])
        .by(OWNERS)
        .answers(201);
    REQUEST = request(RequestInput) -> Requested, "login.request", Post "/login"
        .acts("Mails a sign-in link to a member, if the address is one's.")
        .refuses(&[Code::NotAllowed])
        .no_tool(FOR_A_PERSON)
        .public()
        .answers(202);
    GET = get(LinkInput) -> LoginView, "login.get", Get "/login/{id}"
        .reads("Says whom a sign-in link is for, without using it up.")
        .refuses(LINK_CODES)
        .no_tool(FOR_A_PERSON)
        .public();
    USE = open_session(UseInput) -> SessionView, "login.use", Post "/login/{id}"
        .acts("Uses up a sign-in link, and shows the new session's token this once.")
        .refuses(LINK_CODES)
        .no_tool(FOR_A_PERSON)
        .public();
}

#[derive(Serialize, JsonSchema)]
pub struct LoginView {
    pub id: LoginId,
    #[schemars(extend("const" = "login"))]
    object: &'static str,
    pub role: Role,
    pub member: Option<MemberId>,
    /// The member's name, or the one that an owner's link was given.
    pub name: Quoted<String>,
    pub expires_at: Timestamp,
    /// Only in the answer that issues it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl LoginView {
    fn of(call: &Context, login: &Login, member: Option<&Member>) -> Self {
        Self {
            id: login.id,
            object: "login",
            role: Role::of_session(login.member),
            member: login.member,
            name: call.quote(member.map(|it| it.name_seq).or(login.name_seq), MemberCreated::NAME),
            expires_at: login.expires_at,
            url: None,
        }
    }
}

impl Written for LoginView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let Fact::LoginIssued(issued) = event.data else {
            return Err(Error::fault("a link's key is bound to another event"));
        };
        let login = Login::find(&call.log().db, issued.login).await?;
        let member = call.node.member(issued.member).await?;
        Ok(Self::of(call, &Contradiction::require(login, "link")?, member.as_ref()))
    }
}

async fn issue(call: Call, ById { id }: ById<MemberId>) -> Result<Reply<LoginView>> {
    let rule = sessions::issue_login(
        Person::Member(id),
        IssuedVia::Owner,
        call.log().secrets.new_derivation(),
    );
    call.write(rule, move |decision, call, login| {
        let (login, member) =
            (decision.state().logins.get(&login)?, decision.state().members.get(&id)?);
        let url = Some(login_url(call.log(), &call.node.public_url, login)?);
        Ok(LoginView { url, ..LoginView::of(call, login, Some(member)) })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub struct RequestInput {
    /// A member's address.
    email: Label,
}

#[derive(Serialize, JsonSchema)]
pub struct Requested {
    #[schemars(extend("const" = "login_request"))]
    object: &'static str,
    /// If this is a member's address, a link is on its way to it.
    email: String,
}

/// Neither the answer nor the time that it takes says whether the address is a member's.
async fn request(call: Call, input: RequestInput) -> Result<Requested> {
    call.node.mailer.require_set_up()?;
    let email = address(&input.email)?;
    let digest = sessions::email_digest(call.log().catalog.get().identity()?.ledger, &email);
    if let Some(member) = members::with_email(&call.log().db, digest).await? {
        let (node, origin) = (call.node.clone(), call.origin());
        tokio::spawn(async move {
            if let Err(refusal) = mail_link(node, origin, member).await {
                tracing::warn!("no sign-in link was mailed: {refusal}");
            }
        });
    }
    Ok(Requested { object: "login_request", email })
}

/// For each member, the link that the mail server last refused. A link is logged before it is mailed,
/// so that it works on arrival. Sending that one again keeps refused mails from using up the hour's.
static UNSENT: Mutex<BTreeMap<MemberId, Arc<Mutex<Option<LoginId>>>>> =
    Mutex::const_new(BTreeMap::new());

async fn mail_link(node: Arc<Node>, origin: Origin, member: Member) -> Result {
    let turn = UNSENT.lock().await.entry(member.id).or_default().clone();
    if Arc::strong_count(&turn) > 2 * MAILED_LINKS_KEPT {
        return Err(Error::unavailable("Too many of this member's links are waiting."));
    }
    let mut unsent = turn.lock().await;
    let rule = sessions::login_to_mail(member.id, *unsent, node.log.secrets.new_derivation());
    let rule = rule.then(move |decision, login| {
        let email_seq = decision.state().members.get(&member.id)?.email_seq;
        Ok((decision.state().logins.get(&login)?.clone(), email_seq, decision.now()))
    });
    let (login, email_seq, now) = node.log.writer.decide(origin, rule).await?;
    *unsent = Some(login.id);
    let email_seq = Contradiction::require(email_seq, "email")?;
    let email = contents::read(&node.log.db, email_seq, MemberCreated::EMAIL).await?;
    let brand = node.log.catalog.get().identity()?.brand.clone();
    let url = login_url(&node.log, &node.public_url, &login)?;
    let minutes = login.expires_at.since(now).as_secs() / 60;
    let text = format!(
        "Open this link to sign in to {brand}:\n\n{url}\n\n\
         It works once, within {minutes} minutes. If you did not ask for it, ignore this mail.\n"
    );
    let (to, subject) = (Contradiction::require(email, "email")?, format!("Sign in to {brand}"));
    node.mailer.send(Mail { to, subject, text }).await?;
    *unsent = None;
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
pub struct LinkInput {
    id: LoginId,
    /// From the link's query.
    token: Label,
}

impl LinkInput {
    async fn login(&self, call: &Context) -> Result<Login> {
        let login = Login::find(&call.log().db, self.id).await?;
        let is_genuine = |login: &Login| {
            login_token(call.log(), login).is_ok_and(|it| is_same(&it, &self.token))
        };
        login.filter(is_genuine).ok_or_else(not_a_link)
    }
}

pub(super) fn not_a_link() -> Error {
    let reason = "This is not a sign-in link of this ledger. Check that all of it was copied.";
    Error::refused(Code::KeyInvalid, reason).param("token")
}

async fn get(call: Call, input: LinkInput) -> Result<LoginView> {
    let login = input.login(&call).await?;
    let member = call.node.member(login.member).await?;
    sessions::require_usable(&login, member.as_ref(), call.now())?;
    Ok(LoginView::of(&call, &login, member.as_ref()))
}

#[derive(Deserialize, JsonSchema)]
pub struct UseInput {
    id: LoginId,
    /// From the link's query.
    token: Label,
    /// A random secret of your own. A repeat with the same one answers the same session.
    retry_secret: Option<Label>,
}

/// For a new session. The same link and `retry_secret` give the same nonce, by which a repeat is known.
pub(super) fn derivation_for(
    call: &Context,
    token: &str,
    retry_secret: Option<&str>,
) -> Derivation {
    let mut derivation = call.log().secrets.new_derivation();
    if let Some(secret) = retry_secret {
        // The token is hashed in too, so the log gives nobody a way to test guesses at the secret.
        derivation.nonce = short_digest(&format!("{token} {secret}"));
    }
    derivation
}

async fn open_session(call: Call, input: UseInput) -> Result<Reply<SessionView>> {
    let link = LinkInput { id: input.id, token: input.token };
    let Login { id, member, .. } = link.login(&call).await?;
    let derivation = derivation_for(&call, &link.token, input.retry_secret.as_deref());
    let nonce = derivation.nonce;
    let opening = call.write(sessions::open_session(id, derivation), |decision, call, id| {
        with_token(call, decision.state().keys.get(&id)?)
    });
    let reply = opening.await;
    if reply.as_ref().is_err_and(|error| error.code() == Code::LinkExpired) {
        let (login, now) = (link.login(&call).await?, call.now());
        if let Some(session) = login.session.filter(|_| now < login.expires_at)
            && let Some(key) = Key::find(&call.log().db, session).await?
            && key.derivation.nonce == nonce
            && access::require_valid(&key, call.node.member(member).await?.as_ref(), now).is_ok()
        {
            return with_token(&call, &key).map(Reply::Object);
        }
    }
    reply
}

pub(super) fn with_token(call: &Context, key: &Key) -> Result<SessionView> {
    let token = token(&call.log().secrets, call.log().catalog.get().identity()?, key);
    Ok(SessionView { token, ..SessionView::of(call, key) })
}
