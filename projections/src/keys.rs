//! Credentials: who holds each, whether it still works, and what it has spent against its cap.

use jobledger_schema::{
    BuyerId, Cents, Derivation, Issuer, KeyId, MemberId, Role, Seq, Timestamp,
    event::{By, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State,
    codes::Codes,
    jobs::is_default,
    sql::{self, Database, Listing, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub id: KeyId,
    pub seq: Seq,
    pub created: Timestamp,
    pub role: Role,
    pub buyer: Option<BuyerId>,
    pub read_only: bool,
    /// The brand version that its calls are pinned to.
    pub version: Option<String>,
    pub cap: Option<Cents>,
    pub max_cap: Option<Cents>,
    /// What its jobs hold, plus what they were charged and not refunded.
    pub spent: Cents,
    pub revoked_at: Option<Timestamp>,
    pub derivation: Derivation,
    /// For a member's session: whose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberId>,
    /// For a session, but for the standing one of `dev`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issued_by: Option<Issuer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// The event whose content has its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_seq: Option<Seq>,
    /// The credential that issued it, and where that one's name was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<(KeyId, Option<Seq>)>,
    /// Whether that was another key of its buyer's.
    #[serde(default, skip_serializing_if = "is_default")]
    is_buyers_own: bool,
    /// Whether its buyer made it while signed in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_personal: bool,
    /// How often its buyer has raised its cap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub raises: u32,
    /// Those mailed since its caps last changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub codes: Codes,
    /// For a key that a person gave an agent through OAuth. It has tokens in place of a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

/// A key's newest OAuth tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub generation: u64,
    pub issued_at: Timestamp,
}

impl Key {
    pub fn is_session(&self) -> bool {
        matches!(self.role, Role::Owner | Role::Member) || self.issued_by.is_some()
    }

    /// Whether it is an API key that `buyer`, or an operator, can see.
    pub fn is_listed_for(&self, buyer: Option<BuyerId>) -> bool {
        !self.is_session() && buyer.is_none_or(|id| self.buyer == Some(id))
    }

    /// The buyer's key that made it, and that it stops with.
    pub fn parent(&self) -> Option<KeyId> {
        self.created_by.filter(|_| self.is_buyers_own && !self.is_personal).map(|(id, _)| id)
    }

    /// For a buyer's session or a key made in one, unless it is revoked: when it stops, in milliseconds.
    pub(crate) fn personal_until(&self) -> Option<i64> {
        let is_personal = self.is_personal || (self.is_session() && self.buyer.is_some());
        let until = self.expires_at.map_or(i64::MAX, Timestamp::millis);
        (is_personal && self.revoked_at.is_none()).then_some(until)
    }

    /// Whether it is a session of this buyer's or a key made in one, and still works.
    pub fn is_personal_to(&self, buyer: BuyerId, now: Timestamp) -> bool {
        self.buyer == Some(buyer) && self.personal_until() > Some(now.millis())
    }

    pub fn is_unrevoked_child_of(&self, parent: KeyId) -> bool {
        self.parent() == Some(parent) && self.revoked_at.is_none()
    }

    fn change(&mut self, record: &Record) {
        match &record.data {
            Fact::KeyUpdated(updated) => {
                let caps = (updated.cap_cents, updated.max_cap_cents);
                if caps != (self.cap, self.max_cap) {
                    ((self.cap, self.max_cap), self.codes) = (caps, Codes::default());
                }
                self.name_seq = updated.has_name.then_some(record.seq).or(self.name_seq);
            }
            Fact::KeyRaised(raised) => {
                (self.cap, self.codes) = (Some(raised.cap_cents), Codes::default());
                self.raises += 1;
            }
            Fact::KeyCodeSent(sent) => self.codes.note_sent(&sent.mailed),
            Fact::KeyCodeRefused(_) => self.codes.wrong += 1,
            Fact::KeyTokensIssued(KeyTokensIssued { generation, derivation, .. }) => {
                self.grant = Some(Grant { generation: *generation, issued_at: record.created });
                self.derivation = derivation.as_ref().unwrap_or(&self.derivation).clone();
            }
            Fact::KeyRevoked(_) => self.revoked_at = Some(record.created),
            _ => {}
        }
    }

    /// A key with no limits, as `record` issues it.
    fn new(id: KeyId, role: Role, derivation: &Derivation, record: &Record) -> Self {
        Self {
            id,
            seq: record.seq,
            created: record.created,
            role,
            buyer: record.buyer,
            read_only: false,
            version: None,
            cap: None,
            max_cap: None,
            spent: Cents::ZERO,
            revoked_at: None,
            derivation: derivation.clone(),
            member: None,
            issued_by: None,
            expires_at: None,
            name_seq: None,
            created_by: record.actor.map(|id| (id, record.actor_name_seq)),
            is_buyers_own: record.by == By::Buyer,
            is_personal: false,
            raises: 0,
            codes: Codes::default(),
            grant: None,
        }
    }
}

/// The existing key that a fact is about.
pub fn changed_by(fact: &Fact) -> Option<KeyId> {
    match fact {
        Fact::KeyUpdated(KeyUpdated { key, .. })
        | Fact::KeyCodeSent(KeyCodeSent { key, .. })
        | Fact::KeyCodeRefused(KeyCodeRefused { key })
        | Fact::KeyRaised(KeyRaised { key, .. })
        | Fact::KeyTokensIssued(KeyTokensIssued { key, .. })
        | Fact::KeyRevoked(KeyRevoked { key }) => Some(*key),
        _ => None,
    }
}

impl Row for Key {
    type Id = KeyId;

    const TABLE: &str = "
        create table projection.keys (
            id             uuid primary key,
            seq            bigint not null,
            is_session     boolean not null,
            buyer          uuid,
            -- Until it is revoked.
            parent         uuid,
            personal_until bigint,
            state          text not null
        ) with (fillfactor = 50);
        create index on projection.keys (seq) where not is_session;
        create index on projection.keys (seq) where is_session;
        create index on projection.keys (buyer, seq) where buyer is not null;
        create index on projection.keys (parent) where parent is not null;
        create index on projection.keys (buyer, personal_until) where personal_until is not null;
    ";

    fn id(&self) -> KeyId {
        self.id
    }

    fn select(ids: Vec<KeyId>) -> Query<'static> {
        sql::busy_rows("keys", ("id", "uuid"), "state").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|key| key.id)
            .and(|key| key.seq)
            .and(Self::is_session)
            .and(|key| key.buyer)
            .and(|key| key.parent().filter(|_| key.revoked_at.is_none()))
            .and(Self::personal_until)
            .and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        self.member.map(Need::Member).into_iter().chain(self.buyer.map(Need::Buyer))
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        match &record.data {
            Fact::JobOrdered(order) => order.api_key.or(record.actor).map(Need::Key),
            fact => changed_by(fact).map(Need::Key),
        }
    }

    /// Runs after the jobs' fold, so that a new job already names its key.
    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let moved = record.moved();
        let mut spend = |change: Cents| {
            let job = state.jobs.get(&Contradiction::require(record.job, "job")?)?;
            let key = state.keys.get_mut(&job.api_key)?;
            key.spent = key.spent + change;
            Ok(())
        };
        match &record.data {
            Fact::JobOrdered(_) => spend(moved),
            Fact::PaymentAdjusted(adjusted) => spend(adjusted.change_cents),
            Fact::PaymentReleased(_) | Fact::PaymentRefunded(_) => spend(-moved),
            Fact::KeyIssued(issued) => state.keys.add(Key {
                read_only: issued.read_only,
                version: issued.version.clone(),
                cap: issued.cap_cents,
                max_cap: issued.max_cap_cents,
                expires_at: issued.expires_at,
                is_personal: issued.personal,
                name_seq: issued.has_name.then_some(record.seq),
                ..Key::new(issued.key, issued.role, &issued.derivation, record)
            }),
            Fact::SessionOpened(opened) => {
                let role = match (record.buyer, opened.login) {
                    (Some(_), _) => Role::Buyer,
                    (None, Some(_)) => Role::of_session(opened.member),
                    (None, None) => Role::Operator,
                };
                state.keys.add(Key {
                    member: opened.member,
                    issued_by: Some(opened.issued_by),
                    expires_at: Some(opened.expires_at),
                    name_seq: opened.name_seq,
                    ..Key::new(opened.key, role, &opened.derivation, record)
                })
            }
            fact => {
                let Some(id) = changed_by(fact) else { return Ok(()) };
                state.keys.get_mut(&id).map(|key| key.change(record))
            }
        }
    }
}

/// The keys that a buyer's key made, and that are not revoked.
pub(crate) fn children_of(key: KeyId) -> Query<'static> {
    Query::new("select state from projection.keys where parent = $1").bind(key)
}

/// A buyer's sessions and the keys made in them, while they work.
pub(crate) fn personal_to(buyer: BuyerId, now: Timestamp) -> Query<'static> {
    let sql = "select state from projection.keys where buyer = $1 and personal_until > $2";
    Query::new(sql).bind(buyer).bind(now.millis())
}

/// One buyer's API keys, or all, issued before `before`, newest first.
pub async fn list(
    db: &Database,
    buyer: Option<BuyerId>,
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Key>> {
    let (whose, order) = match buyer {
        Some(_) => ("buyer between $1 and $1 and is_session is not true", "buyer desc, seq desc"),
        None => ("$1::uuid is null and not is_session", "seq desc"),
    };
    let sql = format!(
        "select state from projection.keys where {whose} and seq < $2 order by {order} limit $3"
    );
    db.list_by_index(Query::new(sql).bind(buyer).bind(before).bind(limit)).await
}

/// Sessions opened before `before`, newest first.
pub async fn list_sessions(db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Key>> {
    let sql = "select state from projection.keys
               where is_session and seq < $1 order by seq desc limit $2";
    db.list(Query::new(sql).bind(before).bind(limit)).await
}
