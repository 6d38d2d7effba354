//! Every claim ever made, so that a worker's call finds its job even after the lease is lost.

use jobledger_schema::{
    JobId, KeyId, WorkId,
    event::{Fact, Record},
};

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State,
    sql::{self, Query},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub id: WorkId,
    pub job: JobId,
    /// The sandbox's worker has no key.
    pub worker: Option<KeyId>,
}

impl Row for Claim {
    type Id = WorkId;

    const TABLE: &str = "
        create table projection.claims (
            id     uuid primary key,
            job    uuid not null,
            worker uuid
        );
    ";

    fn id(&self) -> WorkId {
        self.id
    }

    fn select(ids: Vec<WorkId>) -> Query<'static> {
        Query::new("select id, job, worker from projection.claims where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|claim| claim.id).and(|claim| claim.job).and(|claim| claim.worker)
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        [Need::Job(self.job)]
    }

    fn needs(_: &Record) -> impl IntoIterator<Item = Need> {
        []
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Fact::WorkClaimed(claimed) = &record.data else { return Ok(()) };
        let job = Contradiction::require(record.job, "job")?;
        state.claims.add(Claim { id: claimed.work, job, worker: record.actor })
    }
}

impl FromColumns for Claim {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { id: row.try_get(0)?, job: row.try_get(1)?, worker: row.try_get(2)? })
    }
}
