//! The seller's people, and the credentials that each one holds.

use jobledger_schema::{
    IssuedVia, MemberId, Seq, Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State,
    sql::{self, Database, Listing, Query},
};

/// How many of the latest mailed sign-in links a member's row remembers.
pub const MAILED_LINKS_KEPT: usize = 5;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: MemberId,
    pub seq: Seq,
    pub created: Timestamp,
    /// Such as `attorney`, in lower case.
    pub credentials: Vec<String>,
    /// The event whose content has their `name`.
    pub name_seq: Seq,
    pub email_seq: Option<Seq>,
    pub email_digest: Option<String>,
    /// When their latest sign-in links were mailed, oldest first.
    pub links_mailed_at: Vec<Timestamp>,
    pub removed_at: Option<Timestamp>,
}

impl Member {
    pub fn holds(&self, credential: &str) -> bool {
        self.credentials.contains(&credential.to_lowercase())
    }

    fn take(&mut self, details: &MemberDetails, seq: Seq) {
        self.credentials = details.credentials.clone();
        self.email_digest = details.email_digest.clone();
        self.name_seq = if details.has_name { seq } else { self.name_seq };
        self.email_seq = details.has_email.then_some(seq).or(self.email_seq);
    }
}

/// The member whose row `fact` changes.
fn changed_by(fact: &Fact) -> Option<MemberId> {
    match fact {
        Fact::MemberUpdated(MemberUpdated(details)) => Some(details.member),
        Fact::MemberRemoved(removed) => Some(removed.member),
        Fact::LoginIssued(login) if login.issued_by.via == IssuedVia::Mail => login.member,
        _ => None,
    }
}

impl Row for Member {
    type Id = MemberId;

    const TABLE: &str = "
        create table projection.members (
            id           uuid primary key,
            seq          bigint not null unique,
            email_digest text,
            state        text not null
        );
        create index on projection.members (email_digest);
    ";

    fn id(&self) -> MemberId {
        self.id
    }

    fn select(ids: Vec<MemberId>) -> Query<'static> {
        Query::new("select state from projection.members where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|member| member.id)
            .and(|member| member.seq)
            .and(|it| it.email_digest.as_deref().filter(|_| it.removed_at.is_none()))
            .and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        changed_by(&record.data).map(Need::Member)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        if let Fact::MemberCreated(MemberCreated(details)) = &record.data {
            let mut member = Member {
                id: details.member,
                seq: record.seq,
                created: record.created,
                credentials: Vec::new(),
                name_seq: record.seq,
                email_seq: None,
                email_digest: None,
                links_mailed_at: Vec::new(),
                removed_at: None,
            };
            member.take(details, record.seq);
            return state.members.add(member);
        }
        let Some(id) = changed_by(&record.data) else { return Ok(()) };
        let member = state.members.get_mut(&id)?;
        match &record.data {
            Fact::MemberUpdated(MemberUpdated(details)) => member.take(details, record.seq),
            Fact::MemberRemoved(_) => member.removed_at = Some(record.created),
            _ => {
                member.links_mailed_at.push(record.created);
                let forgotten = member.links_mailed_at.len().saturating_sub(MAILED_LINKS_KEPT);
                member.links_mailed_at.drain(..forgotten);
            }
        }
        Ok(())
    }
}

/// Members created before `before`, newest first.
pub async fn list(db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Member>> {
    let sql = "select state from projection.members where seq < $1 order by seq desc limit $2";
    db.list(Query::new(sql).bind(before).bind(limit)).await
}

/// The members with an address, newest first, of those that were not removed.
pub(crate) fn select_with_email<'a>(digest: String) -> Query<'a> {
    let sql = "select state from projection.members where email_digest = $1 order by seq desc";
    Query::new(sql).bind(digest)
}

pub async fn with_email(db: &Database, digest: String) -> sql::Result<Option<Member>> {
    db.query(select_with_email(digest)).await?.first().map(Member::decode).transpose()
}
