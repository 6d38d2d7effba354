//! Stored files: whose each is, and the hash of its bytes.

use jobledger_schema::{
    AskId, BuyerId, FileId, JobId, Seq, SubscriptionId, Timestamp,
    event::{By, Fact, Record},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Columns, Contradiction, Need, Row, State,
    jobs::Job,
    sql::{self, Database, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub id: FileId,
    /// Its `file.stored` event, whose content has its `name`.
    pub seq: Seq,
    pub created: Timestamp,
    pub buyer: BuyerId,
    /// `None` for a file that was put ahead of an order.
    pub job: Option<JobId>,
    pub ask: Option<AskId>,
    pub by: By,
    pub size: u64,
    pub sha256: String,
    /// How often it is named by jobs that are not erased.
    pub mentions: u32,
    /// The last event that named it, or else `seq`.
    pub named_seq: Seq,
    /// Whether it went with the last job that named it. One that has a job goes with that job.
    pub is_released: bool,
}

/// Each mention of a file that an event adds, or takes away.
fn mentions_in(record: &Record) -> impl Iterator<Item = (FileId, i32)> {
    let released = match &record.data {
        Fact::ErasureRequested(erasure) => erasure.released.as_slice(),
        _ => &[],
    };
    let named = record.files.values().flatten().map(|&id| (id, 1));
    named.chain(released.iter().map(|&id| (id, -1)))
}

impl Row for File {
    type Id = FileId;

    const TABLE: &str = "
        create table projection.files (
            id    uuid primary key,
            job   uuid,
            state text not null
        );
        create index on projection.files (job) where job is not null;
    ";

    fn id(&self) -> FileId {
        self.id
    }

    fn select(ids: Vec<FileId>) -> Query<'static> {
        Query::new("select state from projection.files where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|file| file.id).and(|file| file.job).and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        self.job.map(Need::Job)
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        mentions_in(record).map(|(id, _)| Need::File(id))
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        for (id, change) in mentions_in(record) {
            let file = state.files.get_mut(&id)?;
            file.mentions = file.mentions.saturating_add_signed(change);
            match &record.data {
                Fact::ErasureRequested(it) => {
                    file.is_released |= it.shared_seqs.contains(&file.seq)
                }
                _ => file.named_seq = record.seq,
            }
        }
        let Fact::FileStored(stored) = &record.data else { return Ok(()) };
        state.files.add(File {
            id: stored.file,
            seq: record.seq,
            created: record.created,
            buyer: Contradiction::require(record.buyer, "buyer")?,
            job: record.job,
            ask: stored.ask,
            by: record.by,
            size: stored.size,
            sha256: stored.sha256.clone(),
            mentions: 0,
            named_seq: record.seq,
            is_released: false,
        })
    }
}

/// The files that were put for a job or that it names, newest first.
pub async fn of_job(db: &Database, job: &Job) -> sql::Result<Vec<File>> {
    let sql = "select state from projection.files where job = $1 or id = any($2)";
    let query = Query::new(sql).bind(job.id).bind(Vec::from_iter(job.files.named()));
    let mut files =
        db.query(query).await?.iter().map(File::decode).collect::<Result<Vec<_>, _>>()?;
    files.sort_by_key(|file| -file.seq);
    Ok(files)
}

/// The jobs that name a file, of those that a worker has a lease on or that wait on a task.
pub async fn attended_jobs_naming(db: &Database, file: FileId) -> sql::Result<Vec<Job>> {
    let sql = "select * from projection.jobs where is_attended and open_files @> array[$1::uuid]";
    db.query(Query::new(sql).bind(file)).await?.iter().map(Job::decode).collect()
}

/// What still works from a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dependent {
    OpenJob(JobId),
    Subscription(SubscriptionId),
}

/// One of the things that still work from any of `files`, if there is one.
pub async fn dependent_on(db: &Database, files: &[FileId]) -> sql::Result<Option<Dependent>> {
    // If it saw the limit, the planner would scan the table in the hope of an early match.
    let first_in = async |table: &str| {
        let sql = format!(
            "with naming as materialized (select id from projection.{table} where open_files && $1)
             select id from naming limit 1"
        );
        db.query(Query::new(sql).bind(files)).await
    };
    let (subscriptions, jobs) = (first_in("subscriptions").await?, first_in("jobs").await?);
    Ok(match (subscriptions.first(), jobs.first()) {
        (Some(row), _) => Some(Dependent::Subscription(row.try_get(0)?)),
        (_, Some(row)) => Some(Dependent::OpenJob(row.try_get(0)?)),
        _ => None,
    })
}

/// For an `open_files` column, which is null rather than empty so that its indexes leave the row out.
pub(crate) fn column(files: impl Iterator<Item = FileId>) -> Option<String> {
    let mut files = files.map(Uuid::from).peekable();
    files.peek().is_some().then(|| sql::array(files))
}
