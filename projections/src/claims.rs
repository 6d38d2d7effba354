//! Every claim ever made, so that a worker's call finds its job even after the lease is lost.

use jobledger_schema::{
    JobId, KeyId, WorkId,
    event::{Fact, Record},
};

use crate::{
    Contradiction, Row, Table,
    sql::{self, Query},
};

pub(crate) const TABLE: &str = "
    create table projection.claims (
        id     uuid primary key,
        job    uuid not null,
        worker uuid
    );
";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub id: WorkId,
    pub job: JobId,
    /// The sandbox's worker has no key.
    pub worker: Option<KeyId>,
}

pub(crate) fn fold(claims: &mut Table<Claim>, record: &Record) -> Result<(), Contradiction> {
    let Fact::WorkClaimed(claimed) = &record.data else { return Ok(()) };
    let job = Contradiction::require(record.job, "job")?;
    claims.add(Claim { id: claimed.work, job, worker: record.actor })
}

impl Row for Claim {
    type Id = WorkId;

    const ON_CONFLICT: &str = "";

    fn id(&self) -> WorkId {
        self.id
    }

    fn select(ids: Vec<WorkId>) -> Query<'static> {
        Query::new("select id, job, worker from projection.claims where id = any($1)").bind(ids)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { id: row.try_get(0)?, job: row.try_get(1)?, worker: row.try_get(2)? })
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        let sql = "insert into projection.claims
                   select * from unnest($1::uuid[], $2::uuid[], $3::uuid[])";
        Query::new(sql)
            .column(rows, |claim| claim.id)
            .column(rows, |claim| claim.job)
            .column(rows, |claim| claim.worker)
    }
}
