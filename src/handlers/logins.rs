//! Sign-in links: issuing one, asking for one by mail, and turning one into a session.

use std::{collections::BTreeMap, sync::Arc};

use jobledger_projections::{
    Contradiction, Need, Row as _,
    keys::Key,
    logins::Login,
    members::{self, MAILED_LINKS_KEPT, Member},
};
use jobledger_schema::{
    IssuedVia, LoginId, MemberId, Role, Timestamp,
    event::{Fact, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::{OWNERS, members::address, sessions::SessionView};
use crate::{
    log::contents::Quote,
    mail::Mail,
    operations::{
        Call, Context, Node,
        credentials::{is_same, login_token, login_url, token},
        idempotency::Written,
        input::{ById, Label},
        operations,
        reply::Reply,
    },
    rules::{
        Code, Origin, Refusal, Result, access,
        sessions::{self, LOGIN_LASTS},
    },
};

const FOR_A_PERSON: &str = "signing in belongs to a person: no agent gets a session";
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
    id: LoginId,
    #[schemars(extend("const" = "login"))]
    object: &'static str,
    role: Role,
    member: Option<MemberId>,
    /// The member's name.
    #[schemars(with = "Option<String>")]
    name: Option<Quote>,
    expires_at: Timestamp,
    /// Only in the answer that issues it.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl LoginView {
    fn of(login: &Login, member: Option<&Member>) -> Self {
        Self {
            id: login.id,
            object: "login",
            role: Role::of_session(login.member),
            member: login.member,
            name: member.map(|member| Quote { seq: member.name_seq, field: "name" }),
            expires_at: login.expires_at,
            url: None,
        }
    }
}

impl Written for LoginView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let Fact::LoginIssued(issued) = event.data else {
            return Err(Refusal::fault("a link's key is bound to another event"));
        };
        let login = Login::find(&call.log().db, issued.login).await?;
        let member = call.node.member(issued.member).await?;
        Ok(Self::of(&Contradiction::require(login, "link")?, member.as_ref()))
    }
}

async fn issue(call: Call, ById { id }: ById<MemberId>) -> Result<Reply<LoginView>> {
    call.write(vec![Need::Member(id)], move |decision, call| {
        let derivation = call.log().secrets.new_derivation();
        let login = sessions::issue_login(decision, Some(id), IssuedVia::Owner, derivation)?;
        let (login, member) =
            (decision.state().logins.get(&login)?, decision.state().members.get(&id)?);
        let url = Some(login_url(call.log(), &call.node.public_url, login)?);
        Ok(LoginView { url, ..LoginView::of(login, Some(member)) })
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
async fn request(call: Call, input: RequestInput) -> Result<Reply<Requested>> {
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
    call.reply(Requested { object: "login_request", email }).await
}

/// For each member, the link that the mail server last refused. A link is logged before it is mailed,
/// so that it works on arrival. Sending that one again keeps refused mails from using up the hour's.
static UNSENT: Mutex<BTreeMap<MemberId, Arc<Mutex<Option<LoginId>>>>> =
    Mutex::const_new(BTreeMap::new());

async fn mail_link(node: Arc<Node>, origin: Origin, member: Member) -> Result {
    let turn = UNSENT.lock().await.entry(member.id).or_default().clone();
    if Arc::strong_count(&turn) > 2 * MAILED_LINKS_KEPT {
        return Err(Refusal::unavailable("Too many of this member's links are waiting."));
    }
    let mut unsent = turn.lock().await;
    let (id, derivation, earlier) = (member.id, node.log.secrets.new_derivation(), *unsent);
    let needs = earlier.into_iter().map(Need::Login).chain([Need::Member(id)]).collect();
    let issued = node.log.writer.decide(origin, needs, move |decision| {
        // A mail that timed out may have arrived, and been used.
        let earlier = earlier.map(|it| decision.state().logins.find(&it)).transpose()?.flatten();
        let now = decision.now();
        let is_fresh = |it: &&Login| it.session.is_none() && now + LOGIN_LASTS / 2 < it.expires_at;
        let login = match earlier.filter(is_fresh).cloned() {
            Some(login) => login,
            None => {
                let login = sessions::issue_login(decision, Some(id), IssuedVia::Mail, derivation)?;
                decision.state().logins.get(&login)?.clone()
            }
        };
        Ok((login, decision.state().members.get(&id)?.email_seq, now))
    });
    let (login, email_seq, now) = issued.await?;
    *unsent = Some(login.id);
    let email = Quote { seq: Contradiction::require(email_seq, "email")?, field: "email" };
    let brand = node.log.catalog.get().identity()?.brand.clone();
    let url = login_url(&node.log, &node.public_url, &login)?;
    let minutes = login.expires_at.since(now).as_secs() / 60;
    let text = format!(
        "Open this link to sign in to {brand}:\n\n{url}\n\n\
         It works once, within {minutes} minutes. If you did not ask for it, ignore this mail.\n"
    );
    let (to, subject) = (email.read(&node.log.db).await?, format!("Sign in to {brand}"));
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
        let reason = "This is not a sign-in link of this ledger. Check that all of it was copied.";
        login
            .filter(is_genuine)
            .ok_or_else(|| Refusal::new(Code::KeyInvalid, reason).param("token"))
    }
}

async fn get(call: Call, input: LinkInput) -> Result<Reply<LoginView>> {
    let login = input.login(&call).await?;
    let member = call.node.member(login.member).await?;
    sessions::require_usable(&login, member.as_ref(), call.now())?;
    call.reply(LoginView::of(&login, member.as_ref())).await
}

#[derive(Deserialize, JsonSchema)]
pub struct UseInput {
    id: LoginId,
    /// From the link's query.
    token: Label,
    /// A random secret of your own. A repeat with the same one answers the same session.
    retry_secret: Option<Label>,
}

async fn open_session(call: Call, input: UseInput) -> Result<Reply<SessionView>> {
    let link = LinkInput { id: input.id, token: input.token };
    let Login { id, member, .. } = link.login(&call).await?;
    let mut derivation = call.log().secrets.new_derivation();
    if let Some(secret) = &input.retry_secret {
        // The token is hashed in too, so the log gives nobody a way to test guesses at the secret.
        let hash = Sha256::digest(format!("{} {}", &*link.token, &**secret));
        derivation.nonce = std::array::from_fn(|index| hash[index]);
    }
    let needs = [Need::Login(id)].into_iter().chain(member.map(Need::Member)).collect();
    let nonce = derivation.nonce;
    let opening = call.write(needs, move |decision, call| {
        let id = sessions::open_session(decision, id, derivation)?;
        with_token(call, decision.state().keys.get(&id)?)
    });
    let reply = opening.await?;
    if reply.status == Code::LinkExpired.status() {
        let (login, now) = (link.login(&call).await?, call.now());
        if let Some(session) = login.session.filter(|_| now < login.expires_at)
            && let Some(key) = Key::find(&call.log().db, session).await?
            && key.derivation.nonce == nonce
            && access::require_valid(&key, call.node.member(member).await?.as_ref(), now).is_ok()
        {
            return call.reply(with_token(&call, &key)?).await;
        }
    }
    Ok(reply)
}

fn with_token(call: &Context, key: &Key) -> Result<SessionView> {
    let token = token(&call.log().secrets, call.log().catalog.get().identity()?, key);
    Ok(SessionView { token, ..SessionView::of(key) })
}
