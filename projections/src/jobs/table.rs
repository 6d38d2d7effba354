//! The jobs table, and the lists, work queue and timers that are read from it.

use jobledger_schema::{
    BuyerId, JobId, JobStatus, Seq, Timestamp,
    event::{Fact, Record},
};

use super::Job;
use crate::{
    Columns, Contradiction, Need, Row, State, files,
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

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        let (people, ties) = (&self.people, &self.ties);
        let optional = [
            people.task.map(Need::Task),
            ties.test_clock.map(Need::TestClock),
            ties.subscription.map(Need::Subscription),
            ties.subject.map(Need::Subject),
        ];
        [Need::Key(self.api_key), Need::Buyer(self.buyer)]
            .into_iter()
            .chain(self.accounts().map(Need::Balance))
            .chain(people.ask_ids().map(Need::Ask))
            .chain(ties.clocks.values().copied().map(Need::Clock))
            .chain(optional.into_iter().flatten())
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        // A job that is being ordered has no row yet.
        record.job.filter(|_| !matches!(record.data, Fact::JobOrdered(_))).map(Need::Job)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Some(id) = record.job else { return Ok(()) };
        let is_new = matches!(record.data, Fact::JobOrdered(_));
        let was = if is_new { None } else { Some(state.jobs.get(&id)?.status) };
        super::fold(&mut state.jobs, record)?;
        state.totals.count(record, was, state.jobs.get(&id)?.status)
    }
}

#[derive(Debug, Clone)]
pub struct Filter {
    pub buyer: Option<BuyerId>,
    /// Each status and Service that a job may have.
    pub places: Vec<(JobStatus, String)>,
}

impl Filter {
    /// Any of `statuses`, in any of `services`.
    pub fn new(buyer: Option<BuyerId>, statuses: &[JobStatus], services: &[String]) -> Self {
        let of = |&status| services.iter().map(move |service| (status, service.clone()));
        Self { buyer, places: statuses.iter().flat_map(of).collect() }
    }
}

/// Jobs ordered before `before`, newest first.
pub async fn list(
    db: &Database,
    filter: &Filter,
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Job>> {
    let (of_buyer, order) = match filter.buyer {
        Some(_) => ("buyer between $5 and $5", "buyer desc, status desc, service desc, seq desc"),
        None => ("$5::uuid is null", "seq desc"),
    };
    let sql = format!(
        "select state
         from unnest($1::text[], $2::text[]) wanted (wanted_status, wanted_service), lateral (
             select seq, state from projection.jobs
             where {of_buyer} and status = wanted_status and service = wanted_service and seq < $3
             order by {order} limit $4
         ) newest
         order by seq desc limit $4"
    );
    let (statuses, services): (Vec<_>, Vec<_>) =
        filter.places.iter().map(|(status, service)| (status.as_str(), service.as_str())).unzip();
    let query = Query::new(sql).bind(statuses).bind(services);
    db.list_by_index(query.bind(before).bind(limit).bind(filter.buyer)).await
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
