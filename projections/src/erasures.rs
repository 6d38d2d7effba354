//! Erasures. While one is pending, readers hide what it covers.

use jobledger_schema::{
    BuyerId, EventId, JobId, Seq, Timestamp,
    event::{Fact, Record},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Columns, Contradiction, Need, Row, State,
    sql::{self, Database, Query, Session},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    /// Its `erasure.requested` event. It covers what came before.
    pub seq: Seq,
    pub id: EventId,
    pub created: Timestamp,
    pub buyer: BuyerId,
    /// `None` erases all that is the buyer's.
    pub job: Option<JobId>,
    pub shared_seqs: Vec<Seq>,
    pub completed_at: Option<Timestamp>,
}

impl Erasure {
    /// The job, or else the buyer.
    pub fn owner(&self) -> Uuid {
        self.job.map_or(self.buyer.into(), Uuid::from)
    }
}

impl Row for Erasure {
    type Id = Seq;

    /// No column shares a name with one of `events`, inside whose queries this table is read.
    const TABLE: &str = "
        create table projection.erasures (
            requested  bigint primary key,
            owner      uuid not null,
            is_pending boolean not null,
            shared_seqs  bigint[] not null,
            state      text not null
        );
        create index on projection.erasures (requested) where is_pending;
        create index on projection.erasures (owner);
    ";

    fn id(&self) -> Seq {
        self.seq
    }

    fn select(seqs: Vec<Seq>) -> Query<'static> {
        Query::new("select state from projection.erasures where requested = any($1)").bind(seqs)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|erasure| erasure.seq)
            .and(Self::owner)
            .and(|erasure| erasure.completed_at.is_none())
            .and(|erasure| sql::array(&erasure.shared_seqs))
            .and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        self.job.map(Need::Job)
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        match &record.data {
            Fact::ErasureCompleted(completed) => Some(Need::Erasure(completed.erasure.seq())),
            _ => None,
        }
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        match &record.data {
            Fact::ErasureRequested(requested) => state.erasures.add(Erasure {
                seq: record.seq,
                id: record.id,
                created: record.created,
                buyer: Contradiction::require(record.buyer, "buyer")?,
                job: record.job,
                shared_seqs: requested.shared_seqs.clone(),
                completed_at: None,
            }),
            Fact::ErasureCompleted(completed) => {
                state.erasures.get_mut(&completed.erasure.seq())?.completed_at =
                    Some(record.created);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

pub async fn oldest_pending(db: &Database, except: &[Seq]) -> sql::Result<Option<Erasure>> {
    let sql = "select state from projection.erasures where is_pending and requested <> all($1)
               order by requested limit 1";
    db.query(Query::new(sql).bind(except)).await?.first().map(Erasure::decode).transpose()
}

pub async fn all(session: &mut Session) -> sql::Result<Vec<Erasure>> {
    let sql = "select state from projection.erasures";
    session.query(Query::new(sql)).await?.iter().map(Erasure::decode).collect()
}
