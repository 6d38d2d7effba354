//! Tasks: what waits on someone at the seller, and who did it.

use jobledger_schema::{
    Duty, FileId, JobId, Seq, TaskId, TaskStatus, Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Contradiction, Row, Table,
    sql::{self, Database, Listing, Query},
};

pub(crate) const TABLE: &str = r#"
    create table projection.tasks (
        id         uuid primary key,
        seq        bigint not null,
        status     text collate "C" not null,
        credential text collate "C",
        state      text not null
    );
    create index on projection.tasks (status, seq);
"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub seq: Seq,
    pub job: JobId,
    pub service: String,
    pub step: Option<String>,
    pub to: Duty,
    pub credential: Option<String>,
    pub created: Timestamp,
    pub status: TaskStatus,
    /// Fixed when it opens, so what it shows cannot change under the member.
    pub sources: Sources,
    /// The stored files among what it shows.
    pub files: Vec<FileId>,
    pub closed_at: Option<Timestamp>,
    pub stamp: Option<Stamp>,
}

/// The task that a fact is about.
pub fn named_by(fact: &Fact) -> Option<TaskId> {
    match fact {
        Fact::TaskOpened(TaskOpened { task, .. })
        | Fact::TaskCompleted(TaskCompleted { task, .. })
        | Fact::TaskReturned(TaskReturned { task, .. })
        | Fact::TaskClosed(TaskClosed { task }) => Some(*task),
        _ => None,
    }
}

pub(crate) fn fold(tasks: &mut Table<Task>, record: &Record) -> Result<(), Contradiction> {
    let (id, status, stamp) = match &record.data {
        Fact::TaskOpened(opened) => return tasks.add(Task::new(record, opened)?),
        Fact::TaskCompleted(done) => (done.task, TaskStatus::Completed, Some(done.stamp.clone())),
        Fact::TaskReturned(returned) => (returned.task, TaskStatus::Returned, None),
        Fact::TaskClosed(closed) => (closed.task, TaskStatus::Closed, None),
        _ => return Ok(()),
    };
    let task = tasks.get_mut(&id)?;
    (task.status, task.stamp, task.closed_at) = (status, stamp, Some(record.created));
    Ok(())
}

impl Task {
    fn new(record: &Record, opened: &TaskOpened) -> Result<Self, Contradiction> {
        Ok(Self {
            id: opened.task,
            seq: record.seq,
            job: Contradiction::require(record.job, "job")?,
            service: Contradiction::require(record.service.clone(), "service")?,
            step: opened.step.clone(),
            to: opened.to,
            credential: opened.credential.clone(),
            created: record.created,
            status: TaskStatus::Open,
            sources: opened.sources.clone(),
            files: opened.shown_files.clone(),
            closed_at: None,
            stamp: None,
        })
    }
}

impl Row for Task {
    type Id = TaskId;

    const ON_CONFLICT: &str =
        "on conflict (id) do update set (status, state) = (excluded.status, excluded.state)";

    fn id(&self) -> TaskId {
        self.id
    }

    fn select(ids: Vec<TaskId>) -> Query<'static> {
        Query::new("select state from projection.tasks where id = any($1)").bind(ids)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        let sql = "insert into projection.tasks
                   select * from unnest($1::uuid[], $2::bigint[], $3::text[], $4::text[], $5::text[])";
        Query::new(sql)
            .column(rows, |task| task.id)
            .column(rows, |task| task.seq)
            .column(rows, |task| task.status.as_str())
            .column(rows, |task| task.credential.as_deref())
            .column(rows, sql::to_state)
    }
}

/// Tasks opened before `before`, newest first: all of them, or those that `credentials` allow.
pub async fn list(
    db: &Database,
    (status, credentials): (TaskStatus, Option<Vec<String>>),
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Task>> {
    let sql = "select state from projection.tasks
               where status = $1 and seq < $3
                 and ($2::text[] is null or credential is null or credential = any($2))
               order by seq desc limit $4";
    // PostgreSQL refuses a NUL, and no step needs a credential that has one.
    let held =
        credentials.map(|held| Vec::from_iter(held.into_iter().filter(|it| !it.contains('\0'))));
    db.list(Query::new(sql).bind(status.as_str()).bind(held).bind(before).bind(limit)).await
}
