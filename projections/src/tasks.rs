//! Tasks: what waits on someone at the seller, and who did it.

use jobledger_schema::{
    BuyerId, Duty, FileId, JobId, KeyId, MemberId, Seq, TaskId, TaskStatus, Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State, Table,
    jobs::Job,
    sql::{self, Database, Listing, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub seq: Seq,
    pub job: JobId,
    pub buyer: BuyerId,
    pub service: String,
    pub step: Option<String>,
    pub to: Duty,
    pub credential: Option<String>,
    pub created: Timestamp,
    /// When its job is late, which does not move while the job waits on a member.
    pub due_at: Timestamp,
    /// If the work was redone, the event whose content has the `note` that asked for it.
    pub redo_seq: Option<Seq>,
    pub status: TaskStatus,
    /// Fixed when it opens, so what it shows cannot change under the member.
    pub sources: Sources,
    /// The stored files among what it shows.
    pub files: Vec<FileId>,
    pub closing: Option<Closing>,
    pub stamp: Option<Stamp>,
}

/// The event that closed a task, and who sent it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Closing {
    pub seq: Seq,
    pub at: Timestamp,
    /// `None` if it closed with its job.
    pub session: Option<KeyId>,
    pub member: Option<MemberId>,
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

impl Task {
    fn new(record: &Record, opened: &TaskOpened, jobs: &Table<Job>) -> Result<Self, Contradiction> {
        let job = jobs.get(&Contradiction::require(record.job, "job")?)?;
        Ok(Self {
            id: opened.task,
            seq: record.seq,
            job: job.id,
            buyer: job.buyer,
            service: job.service.clone(),
            due_at: job.due_at,
            redo_seq: job.note_seq,
            step: opened.step.clone(),
            to: opened.to,
            credential: opened.credential.clone(),
            created: record.created,
            status: TaskStatus::Open,
            sources: opened.sources.clone(),
            files: opened.shown_files.clone(),
            closing: None,
            stamp: None,
        })
    }
}

impl Row for Task {
    type Id = TaskId;

    const TABLE: &str = r#"
        create table projection.tasks (
            id         uuid primary key,
            seq        bigint not null,
            status     text collate "C" not null,
            credential text collate "C",
            due_millis bigint not null,
            state      text not null
        );
        create index on projection.tasks (status, seq);
        create index on projection.tasks (status, due_millis, seq);
    "#;

    fn id(&self) -> TaskId {
        self.id
    }

    fn select(ids: Vec<TaskId>) -> Query<'static> {
        Query::new("select state from projection.tasks where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|task| task.id)
            .and(|task| task.seq)
            .and(|task| task.status.as_str())
            .and(|task| task.credential.as_deref())
            .and(|task| task.due_at.millis())
            .and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        [Need::Job(self.job)]
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        named_by(&record.data).map(Need::Task)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let (id, status, member) = match &record.data {
            Fact::TaskOpened(opened) => {
                return state.tasks.add(Task::new(record, opened, &state.jobs)?);
            }
            Fact::TaskCompleted(done) => (done.task, TaskStatus::Completed, done.stamp.member),
            Fact::TaskReturned(returned) => (returned.task, TaskStatus::Returned, returned.member),
            Fact::TaskClosed(closed) => (closed.task, TaskStatus::Closed, None),
            _ => return Ok(()),
        };
        let (task, session) =
            (state.tasks.get_mut(&id)?, record.actor.filter(|_| status != TaskStatus::Closed));
        task.status = status;
        task.closing = Some(Closing { seq: record.seq, at: record.created, session, member });
        if let Fact::TaskCompleted(done) = &record.data {
            task.stamp = Some(done.stamp.clone());
        }
        Ok(())
    }
}

/// The order of a list, and the task that its page comes after.
pub enum Page {
    NewestFirst(Option<Task>),
    SoonestDueFirst(Option<Task>),
}

/// All the tasks of a status, or those that `credentials` allow.
pub async fn list(
    db: &Database,
    (status, credentials): (TaskStatus, Option<Vec<String>>),
    page: Page,
    limit: i64,
) -> sql::Result<Listing<Task>> {
    let order = match page {
        Page::NewestFirst(_) => "seq < $4 order by seq desc",
        Page::SoonestDueFirst(_) => "(due_millis, seq) > ($4, $5) order by due_millis, seq",
    };
    let sql = format!(
        "select state from projection.tasks
         where status = $1 and ($2::text[] is null or credential is null or credential = any($2))
           and {order} limit $3"
    );
    // PostgreSQL refuses a NUL, and no step needs a credential that has one.
    let held =
        credentials.map(|held| Vec::from_iter(held.into_iter().filter(|it| !it.contains('\0'))));
    let query = Query::new(sql).bind(status.as_str()).bind(held).bind(limit);
    db.list(match page {
        Page::NewestFirst(last) => query.bind(last.map_or(Seq::MAX, |it| it.seq)),
        Page::SoonestDueFirst(last) => {
            let (due, seq) = last.map_or((i64::MIN, 0), |it| (it.due_at.millis(), it.seq));
            query.bind(due).bind(seq)
        }
    })
    .await
}
