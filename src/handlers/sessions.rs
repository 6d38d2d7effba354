//! People's sessions: the caller's own, and all of them for an owner.

use jobledger_projections::{
    Contradiction, Row as _,
    buyers::Buyer,
    keys::{self, Key},
};
use jobledger_schema::{
    BuyerId, Issuer, KeyId, MemberId, Role, Timestamp,
    event::{
        By, Fact, Quoted, Record,
        facts::{BuyerCreated, MemberCreated},
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use super::OWNERS;
use crate::{
    operations::{
        Call, Context, List, Node, Reply,
        credentials::Caller,
        idempotency::Written,
        input::{ById, Nothing, Paging},
        operations,
    },
    rules::{Origin, Result, access, sessions},
};

const SIGNED_IN: &[Caller] = &[Caller::Owner, Caller::Member, Caller::Customer];

operations! {
    GET = get(Nothing) -> OwnSession, "session.get", Get "/session"
        .reads("Reads the caller's own session.")
        .by(SIGNED_IN);
    END = end(Nothing) -> SessionView, "session.end", Post "/session/end"
        .acts("Signs the caller out.")
        .by(SIGNED_IN);
    LIST = list(Paging<KeyId>) -> List<SessionView>, "session.list", Get "/owner/sessions"
        .reads("Lists sessions, newest first.")
        .by(OWNERS);
    REVOKE = revoke(ById<KeyId>) -> SessionView, "session.revoke", Post "/owner/sessions/{id}/revoke"
        .acts("Stops a session at once, for good.")
        .idempotent()
        .by(OWNERS);
}

#[derive(Serialize, JsonSchema)]
pub struct SessionView {
    pub id: KeyId,
    #[schemars(extend("const" = "session"))]
    pub object: &'static str,
    pub role: Role,
    pub member: Option<MemberId>,
    pub buyer: Option<BuyerId>,
    /// Of whoever signed in.
    pub name: Quoted<String>,
    /// Null, like `expires_at`, for the standing session of `jobledger dev`.
    pub issued_by: Option<Issuer>,
    pub created: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    /// Only in the answer that opens it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl SessionView {
    pub fn of(call: &Context, key: &Key) -> Self {
        Self {
            id: key.id,
            object: "session",
            role: key.role,
            member: key.member,
            buyer: key.buyer,
            name: call.quote(key.name_seq, MemberCreated::NAME),
            issued_by: key.issued_by,
            created: key.created,
            expires_at: key.expires_at,
            revoked_at: key.revoked_at,
            token: None,
        }
    }

    async fn read(call: &Context, id: Option<KeyId>) -> Result<Self> {
        let key = Key::find(&call.log().db, Contradiction::require(id, "session")?).await?;
        Ok(Self::of(call, &Contradiction::require(key, "session")?))
    }
}

impl Written for SessionView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = if let Fact::KeyRevoked(revoked) = event.data { Some(revoked.key) } else { None };
        Self::read(call, id).await
    }
}

#[derive(Serialize, JsonSchema)]
pub struct OwnSession {
    #[serde(flatten)]
    pub session: SessionView,
    pub credentials: Vec<String>,
    /// A buyer's address.
    pub email: Quoted<Option<String>>,
}

async fn get(call: Call, _: Nothing) -> Result<OwnSession> {
    let mut session = SessionView::read(&call, call.origin().key).await?;
    let member = call.node.member(session.member).await?;
    if let Some(member) = &member {
        session.name = call.quote(member.name_seq, MemberCreated::NAME);
    }
    let credentials = member.map(|member| member.credentials).unwrap_or_default();
    let mut email_seq = None;
    if let Some(id) = session.buyer {
        let buyer = Contradiction::require(Buyer::find(&call.log().db, id).await?, "buyer")?;
        (session.name, email_seq) =
            (call.quote(buyer.name_seq, BuyerCreated::NAME), buyer.email_seq);
    }
    Ok(OwnSession { session, credentials, email: call.quote(email_seq, BuyerCreated::EMAIL) })
}

async fn end(call: Call, _: Nothing) -> Result<Reply<SessionView>> {
    let id = Contradiction::require(call.origin().key, "session")?;
    revoke(call, ById { id }).await
}

async fn revoke(call: Call, ById { id }: ById<KeyId>) -> Result<Reply<SessionView>> {
    call.write(sessions::revoke_session(id), move |decision, call, ()| {
        Ok(SessionView::of(call, decision.state().keys.get(&id)?))
    })
    .await
}

/// The console's sessions. They are no operations, since a read-only key, which may call no write, has them too.
impl Node {
    /// `key` is an operator's, whose secret the console has checked.
    pub async fn open_console_session(&self, key: KeyId) -> Result<KeyId> {
        let origin = at_the_console("console.sign_in", key);
        self.log.writer.decide(origin, sessions::open_console_session()).await
    }

    pub async fn end_console_session(&self, key: KeyId, id: KeyId) -> Result {
        let origin = at_the_console("console.sign_out", key);
        self.log.writer.decide(origin, sessions::revoke_session(id)).await
    }

    /// One that a restore from a backup has lost is not.
    pub async fn is_session_open(&self, id: KeyId) -> Result<bool> {
        let session = Key::find(&self.log.db, id).await?;
        Ok(session.is_some_and(|it| access::require_valid(&it, None, self.log.clock.now()).is_ok()))
    }
}

fn at_the_console(operation: &'static str, key: KeyId) -> Origin {
    Origin { by: By::Operator, key: Some(key), ..Origin::system(operation) }
}

async fn list(call: Call, input: Paging<KeyId>) -> Result<List<SessionView>> {
    let place = |key: &Key| key.is_session().then_some(key.seq);
    let read = |before, count| keys::list_sessions(&call.log().db, before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |key| Ok(SessionView::of(&call, key))).await
}
