//! Sign-in links: issuing one, asking for one by mail, and turning one into a session.

use std::sync::Arc;

use jobledger_projections::{
    Contradiction, Need, Row as _,
    logins::Login,
    members::{self, Member},
};
use jobledger_schema::{
    IssuedVia, LoginId, MemberId, Role, Timestamp,
    event::{Fact, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OWNERS, members::address, sessions::SessionView};
use crate::{
    log::contents::Quote,
    mail::Mail,
    operations::{
        Call, Context,
        Method::{Get, Post},
        Node, Row,
        credentials::{is_same, login_token, login_url, token},
        idempotency::Written,
        input::{ById, Label},
        reply::Reply,
    },
    rules::{
        Code, Origin, Refusal, Result,
        sessions::{self, LOGIN_LASTS},
    },
};

const FOR_A_PERSON: &str = "signing in belongs to a person: no agent gets a session";
const LINK_CODES: &[Code] = &[Code::KeyInvalid, Code::LinkExpired];

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("login.issue", (Post, "/owner/members/{id}/login"), issue)
            .acts("Issues a single-use sign-in link for a member.")
            .refuses(&[Code::WrongStatus])
            .by(OWNERS)
            .answers(201),
        Row::new("login.request", (Post, "/login"), request)
            .acts("Mails a sign-in link to a member, if the address is one's.")
            .refuses(&[Code::NotAllowed])
            .no_tool(FOR_A_PERSON)
            .public()
            .answers(202),
        Row::new("login.get", (Get, "/login/{id}"), get)
            .reads("Says whom a sign-in link is for, without using it up.")
            .refuses(LINK_CODES)
            .no_tool(FOR_A_PERSON)
            .public(),
        Row::new("login.use", (Post, "/login/{id}"), open_session)
            .acts("Uses up a sign-in link, and shows the new session's token this once.")
            .refuses(LINK_CODES)
            .no_tool(FOR_A_PERSON)
            .public(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct LoginView {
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
struct RequestInput {
    /// A member's address.
    email: Label,
}

#[derive(Serialize, JsonSchema)]
struct Requested {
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
    if let Some(member) = members::with_email(&call.log().db, &digest).await? {
        let (node, origin) = (call.node.clone(), call.origin());
        tokio::spawn(async move {
            if let Err(refusal) = mail_link(node, origin, member).await {
                tracing::warn!("no sign-in link was mailed: {refusal}");
            }
        });
    }
    call.reply(Requested { object: "login_request", email }).await
}

async fn mail_link(node: Arc<Node>, origin: Origin, member: Member) -> Result {
    let (id, derivation) = (member.id, node.log.secrets.new_derivation());
    let issued = node.log.writer.decide(origin, vec![Need::Member(id)], move |decision| {
        let login = sessions::issue_login(decision, Some(id), IssuedVia::Mail, derivation)?;
        let email_seq = decision.state().members.get(&id)?.email_seq;
        Ok((decision.state().logins.get(&login)?.clone(), email_seq))
    });
    let (login, email_seq) = issued.await?;
    let email = Quote { seq: Contradiction::require(email_seq, "email")?, field: "email" };
    let brand = node.log.catalog.get().identity()?.brand.clone();
    let (url, minutes) =
        (login_url(&node.log, &node.public_url, &login)?, LOGIN_LASTS.as_secs() / 60);
    let text = format!(
        "Open this link to sign in to {brand}:\n\n{url}\n\n\
         It works once, within {minutes} minutes. If you did not ask for it, ignore this mail.\n"
    );
    let (to, subject) = (email.read(&node.log.db).await?, format!("Sign in to {brand}"));
    node.mailer.send(Mail { to, subject, text }).await
}

#[derive(Deserialize, JsonSchema)]
struct LinkInput {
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

async fn open_session(call: Call, input: LinkInput) -> Result<Reply<SessionView>> {
    let Login { id, member, .. } = input.login(&call).await?;
    let needs = [Need::Login(id)].into_iter().chain(member.map(Need::Member)).collect();
    call.write(needs, move |decision, call| {
        let secrets = &call.log().secrets;
        let id = sessions::open_session(decision, id, secrets.new_derivation())?;
        let key = decision.state().keys.get(&id)?;
        let token = token(secrets, decision.state().catalog.identity()?, key);
        Ok(SessionView { token, ..SessionView::of(key) })
    })
    .await
}
