//! The jobs table, and the lists, work queue and timers that are read from it.

use jobledger_schema::{
    BuyerId, JobId, JobStatus, Seq, Timestamp,
    event::{Fact, Record},
};

use super::Job;
use crate::{
    Columns, Contradiction, Row, State, Want, files,
    sql::{self, Database, Listing, Query},
};

impl Row for Job {
    type Id = JobId;

    /// A list merges one index range for each status and Service that it covers, so two indexes serve
    /// every mix of filters without a scan.
    const TABLE: &str = r#"
        create table projection.jobs (
            id        uuid primary key,
            buyer     uuid not null,
            seq       bigint not null,
            timer_at  timestamptz,
            ready_at  timestamptz,
            simulated boolean not null,
            status    text collate "C" not null,
            service   text collate "C" not null,
            state     text not null,
            -- The files that it names, while it is open.
            open_files uuid[],
            -- On a test clock, `timer_at` is left only a lease's end.
            test_clock    uuid,
            test_timer_at timestamptz,
            -- Whether it has a lease or a task.
            is_attended boolean not null
        );
        create index on projection.jobs (status, service, seq);
        create index on projection.jobs (buyer, status, service, seq);
        create index on projection.jobs (timer_at, seq) where timer_at is not null;
        create index on projection.jobs (test_clock, test_timer_at, seq) where test_timer_at is not null;
        create index on projection.jobs (test_clock)
            where test_clock is not null and simulated and status = 'working';
        create index on projection.jobs (service, simulated, seq) where ready_at is not null;
        create index on projection.jobs using gin (open_files) with (fastupdate = off)
            where open_files is not null;
        create index on projection.jobs using gin (open_files) with (fastupdate = off)
            where open_files is not null and is_attended;
    "#;

    fn id(&self) -> JobId {
        self.id
    }

    fn select(ids: Vec<JobId>) -> Query<'static> {
        Query::new("select state from projection.jobs where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|job| job.id)
            .and(|job| job.buyer)
            .and(|job| job.seq)
            .and(|job| job.next_timer(None).map(|(due, _)| due))
            .and(Self::ready_at)
            .and(Self::is_simulated)
            .and(|job| job.status.as_str())
            .and(|job| job.service.as_str())
            .and_state()
            .and(|job| files::column(job.files.named().filter(|_| job.status.is_open())))
            .and(|job| job.ties.test_clock)
            .and(|job| job.ties.test_clock.and_then(|id| Some(job.next_timer(Some(id))?.0)))
            .and(|job| job.lease.is_some() || job.people.task.is_some())
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Want> {
        let (people, ties) = (&self.people, &self.ties);
        let optional = [
            people.task.map(Want::Task),
            ties.test_clock.map(Want::TestClock),
            ties.subscription.map(Want::Subscription),
            ties.subject.map(Want::Subject),
        ];
        [Want::Key(self.api_key), Want::Buyer(self.buyer)]
            .into_iter()
            .chain(self.accounts().map(Want::Balance))
            .chain(people.ask_ids().map(Want::Ask))
            .chain(ties.clocks.values().copied().map(Want::Clock))
            .chain(optional.into_iter().flatten())
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Want> {
        // A job that is being ordered has no row yet.
        record.job.filter(|_| !matches!(record.data, Fact::JobOrdered(_))).map(Want::Job)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Some(id) = record.job else { return Ok(()) };
        let is_new = matches!(record.data, Fact::JobOrdered(_));
        let was = if is_new { None } else { Some(state.jobs.get(&id)?.status) };
        super::fold(&mut state.jobs, record)?;
        state.totals.count(record, was, state.jobs.get(&id)?.status)
    }
}

pub struct Filter {
    pub buyer: Option<BuyerId>,
    pub statuses: Vec<JobStatus>,
    pub services: Vec<String>,
}

/// Jobs ordered before `before`, newest first.
pub async fn list(
    db: &Database,
    filter: Filter,
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Job>> {
    let of_buyer = if filter.buyer.is_some() { "buyer = $5" } else { "$5::uuid is null" };
    let sql = format!(
        "select state
         from unnest($1::text[]) wanted_status, unnest($2::text[]) wanted_service, lateral (
             select seq, state from projection.jobs
             where {of_buyer} and status = wanted_status and service = wanted_service and seq < $3
             order by seq desc limit $4
         ) newest
         order by seq desc limit $4"
    );
    let statuses: Vec<_> = filter.statuses.iter().map(|status| status.as_str()).collect();
    let query = Query::new(sql).bind(statuses).bind(filter.services);
    db.list(query.bind(before).bind(limit).bind(filter.buyer)).await
}

/// Some of a buyer's open jobs: more than the commands of one batch can close.
pub(crate) fn open_of<'a>(buyer: BuyerId) -> Query<'a> {
    let open = JobStatus::ALL.iter().filter(|status| status.is_open()).map(|it| it.as_str());
    Query::new("select state from projection.jobs where buyer = $1 and status = any($2) limit 1000")
        .bind(buyer)
        .bind(Vec::from_iter(open))
}

/// The jobs that one worker would take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Queue {
    pub services: Vec<String>,
    /// The sandbox's worker leaves some jobs alone.
    pub simulated_only: bool,
}

impl Queue {
    pub fn offers(&self, job: &Job, now: Timestamp) -> bool {
        job.ready_at().is_some_and(|ready| ready <= now)
            && self.services.contains(&job.service)
            && (job.is_simulated() || !self.simulated_only)
    }

    pub(crate) fn oldest(&self, count: u32, now: Timestamp) -> Query<'static> {
        let sql = "select state
                   from unnest($1::text[]) wanted_service, unnest($2::boolean[]) wanted_kind, lateral (
                       select seq, state from projection.jobs
                       where service = wanted_service and simulated = wanted_kind
                         and ready_at <= (select greatest(created, $4) from ledger.head)
                       order by seq limit $3
                   ) oldest
                   order by seq limit $3";
        let kinds = if self.simulated_only { vec![true] } else { vec![true, false] };
        Query::new(sql).bind(self.services.clone()).bind(kinds).bind(i64::from(count)).bind(now)
    }

    /// Whether a claim now would find a job. This takes no lock.
    pub async fn has_work(&self, db: &Database, now: Timestamp) -> sql::Result<bool> {
        Ok(!db.query(self.oldest(1, now)).await?.is_empty())
    }
}
