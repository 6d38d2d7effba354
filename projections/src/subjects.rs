//! Subjects: what a buyer's jobs are about, and the digests by which an order finds one.

use jobledger_schema::{
    BuyerId, Duty, JobId, MemberId, Seq, SubjectId, Timestamp, ValueDigest,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State, Table,
    jobs::Job,
    sql::{self, Database, Listing, Query},
};

/// How many of its newest jobs, and of its newest clocks, a subject lists.
pub const LISTED_MAX: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub id: SubjectId,
    /// Its `subject.created` event, whose content has the `value`.
    pub seq: Seq,
    pub buyer: BuyerId,
    pub created: Timestamp,
    pub kind: String,
    pub key: String,
    /// Newest first.
    pub jobs: Vec<JobId>,
    pub job_count: u64,
    pub of_record: Option<OfRecord>,
}

/// The last member who attested or signed on one of a subject's jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfRecord {
    pub member: MemberId,
    pub credential: Option<String>,
    pub job: JobId,
    pub since: Timestamp,
}

/// A subject has one for each server secret that it was ordered on under.
#[derive(Debug, Clone, PartialEq)]
pub struct SubjectDigest {
    pub digest: ValueDigest,
    pub subject: SubjectId,
}

fn fold_stamp(
    subjects: &mut Table<Subject>,
    job: &Job,
    TaskCompleted { to, stamp, .. }: &TaskCompleted,
    since: Timestamp,
) -> Result<(), Contradiction> {
    if let (Some(id), Some(member), Duty::Attest | Duty::Sign) =
        (job.ties.subject, stamp.member, to)
    {
        let credential = stamp.credential.clone();
        subjects.get_mut(&id)?.of_record =
            Some(OfRecord { member, credential, job: job.id, since });
    }
    Ok(())
}

impl Row for Subject {
    type Id = SubjectId;

    const TABLE: &str = "
        create table projection.subjects (
            id    uuid primary key,
            buyer uuid not null,
            seq   bigint not null unique,
            state text not null
        );
        create index on projection.subjects (buyer, seq);
    ";

    fn id(&self) -> SubjectId {
        self.id
    }

    fn select(ids: Vec<SubjectId>) -> Query<'static> {
        Query::new("select state from projection.subjects where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|subject| subject.id)
            .and(|subject| subject.buyer)
            .and(|subject| subject.seq)
            .and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        self.of_record.as_ref().map(|it| Need::Member(it.member))
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        record.subject.map(Need::Subject)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        if let (Fact::TaskCompleted(completed), Some(job)) = (&record.data, record.job) {
            let job = state.jobs.get(&job)?;
            return fold_stamp(&mut state.subjects, job, completed, record.moment());
        }
        let Some(id) = record.subject else { return Ok(()) };
        match &record.data {
            Fact::SubjectCreated(created) => state.subjects.add(Subject {
                id,
                seq: record.seq,
                buyer: Contradiction::require(record.buyer, "buyer")?,
                created: record.created,
                kind: created.kind.clone(),
                key: created.key.clone(),
                jobs: Vec::new(),
                job_count: 0,
                of_record: None,
            }),
            Fact::JobOrdered(_) => {
                let subject = state.subjects.get_mut(&id)?;
                subject.jobs.insert(0, Contradiction::require(record.job, "job")?);
                subject.jobs.truncate(LISTED_MAX);
                subject.job_count += 1;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Row for SubjectDigest {
    type Id = ValueDigest;

    const TABLE: &str = "
        create table projection.subject_digests (
            digest  uuid primary key,
            subject uuid not null
        );
    ";

    fn id(&self) -> ValueDigest {
        self.digest
    }

    fn select(digests: Vec<ValueDigest>) -> Query<'static> {
        let sql = "select digest, subject from projection.subject_digests where digest = any($1)";
        Query::new(sql).bind(digests)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|it| it.digest).and(|it| it.subject)
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        [Need::Subject(self.subject)]
    }

    fn needs(_: &Record) -> impl IntoIterator<Item = Need> {
        []
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let (Fact::SubjectCreated(SubjectCreated { value_digest: digest, .. })
        | Fact::SubjectRekeyed(SubjectRekeyed { value_digest: digest })) = record.data
        else {
            return Ok(());
        };
        let subject = Contradiction::require(record.subject, "subject")?;
        state.subject_digests.add(Self { digest, subject })
    }
}

impl FromColumns for SubjectDigest {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { digest: row.try_get(0)?, subject: row.try_get(1)? })
    }
}

/// Subjects created before `before`, newest first.
pub async fn list(
    db: &Database,
    buyer: Option<BuyerId>,
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Subject>> {
    let of_buyer = if buyer.is_some() { "buyer = $3" } else { "$3::uuid is null" };
    let sql = format!(
        "select state from projection.subjects
         where {of_buyer} and seq < $1 order by seq desc limit $2"
    );
    db.list(Query::new(sql).bind(before).bind(limit).bind(buyer)).await
}
