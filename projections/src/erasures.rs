//! Erasures. While one is pending, readers hide what it covers.

use jobledger_schema::{
    BuyerId, EventId, JobId, Seq, Timestamp,
    event::{Fact, Record},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Contradiction, Row, Table,
    sql::{self, Database, Query, Session},
};

/// No column shares a name with one of `events`, inside whose queries this table is read.
pub(crate) const TABLE: &str = "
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

pub(crate) fn fold(erasures: &mut Table<Erasure>, record: &Record) -> Result<(), Contradiction> {
    match &record.data {
        Fact::ErasureRequested(requested) => erasures.add(Erasure {
            seq: record.seq,
            id: record.id,
            created: record.created,
            buyer: Contradiction::require(record.buyer, "buyer")?,
            job: record.job,
            shared_seqs: requested.shared_seqs.clone(),
            completed_at: None,
        }),
        Fact::ErasureCompleted(completed) => {
            erasures.get_mut(&completed.erasure.seq())?.completed_at = Some(record.created);
            Ok(())
        }
        _ => Ok(()),
    }
}

impl Row for Erasure {
    type Id = Seq;

    const ON_CONFLICT: &str = "on conflict (requested) do update
        set (is_pending, state) = (excluded.is_pending, excluded.state)";

    fn id(&self) -> Seq {
        self.seq
    }

    fn select(seqs: Vec<Seq>) -> Query<'static> {
        Query::new("select state from projection.erasures where requested = any($1)").bind(seqs)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        // `unnest` cannot take an array of arrays, so each list comes as JSON.
        let sql = "insert into projection.erasures
                   select requested, owner, is_pending, translate(seqs, '[]', '{}')::bigint[], state
                   from unnest($1::bigint[], $2::uuid[], $3::boolean[], $4::text[], $5::text[])
                       erasure (requested, owner, is_pending, seqs, state)";
        Query::new(sql)
            .column(rows, |erasure| erasure.seq)
            .column(rows, Self::owner)
            .column(rows, |erasure| erasure.completed_at.is_none())
            .column(rows, |erasure| sql::to_state(&erasure.shared_seqs))
            .column(rows, sql::to_state)
    }
}

pub async fn oldest_pending(db: &Database) -> sql::Result<Option<Erasure>> {
    let sql = "select state from projection.erasures where is_pending order by requested limit 1";
    db.query(Query::new(sql)).await?.first().map(Erasure::decode).transpose()
}

pub async fn all(session: &mut Session) -> sql::Result<Vec<Erasure>> {
    let sql = "select state from projection.erasures";
    session.query(Query::new(sql)).await?.iter().map(Erasure::decode).collect()
}
