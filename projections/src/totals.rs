//! The whole ledger's running totals, as each hour left them, so that any period is two look-ups.
//!
//! No rule reads them, so they are never loaded: a batch counts what it changed, and one statement
//! adds that to the latest row. The price is that nothing finer than an hour can be asked.

use jobledger_schema::{
    Cents, JobStatus, Timestamp,
    event::{Fact, Record},
};

use crate::{
    Contradiction, Table,
    jobs::Job,
    sql::{self, Database, Query},
};

/// What one row covers, and so the shortest period that can be read.
pub const HOUR_MILLIS: i64 = 3_600_000;
const STATUSES: usize = JobStatus::ALL.len();

/// The counts are in the order of [`JobStatus::ALL`].
pub(crate) const TABLE: &str = "
    create table projection.totals (
        hour      timestamptz primary key,
        held      bigint not null,
        charged   bigint not null,
        refunded  bigint not null,
        working   bigint not null,
        waiting   bigint not null,
        delivered bigint not null,
        accepted  bigint not null,
        canceled  bigint not null,
        ended     bigint not null
    ) with (fillfactor = 50);
";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub held: Cents,
    /// Gross: refunds do not reduce it.
    pub charged: Cents,
    pub refunded: Cents,
    jobs: [i64; STATUSES],
}

impl Totals {
    pub fn jobs(&self, status: JobStatus) -> i64 {
        self.jobs[status as usize]
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        let figure = |column| row.try_get(column).map(Option::<i64>::unwrap_or_default);
        let [held, charged, refunded] = [figure(1)?, figure(2)?, figure(3)?].map(Cents);
        let mut jobs = [0; STATUSES];
        for (count, column) in jobs.iter_mut().zip(4..) {
            *count = figure(column)?;
        }
        Ok(Self { held, charged, refunded, jobs })
    }
}

/// What the events folded since loading add to the totals, up to the end of each of their hours.
#[derive(Debug, Clone, Default)]
pub(crate) struct Changes(Vec<(Timestamp, Totals)>);

/// The status of an event's job before the event is folded.
pub(crate) fn status_before(
    jobs: &Table<Job>,
    record: &Record,
) -> Result<Option<JobStatus>, Contradiction> {
    let existing = record.job.filter(|_| !matches!(record.data, Fact::JobOrdered(_)));
    existing.map(|id| Ok(jobs.get(&id)?.status)).transpose()
}

impl Changes {
    /// Runs after the jobs' fold.
    pub(crate) fn fold(
        &mut self,
        jobs: &Table<Job>,
        was: Option<JobStatus>,
        record: &Record,
    ) -> Result<(), Contradiction> {
        let Some(id) = record.job else { return Ok(()) };
        let before = self.0.last().map_or_else(Totals::default, |(_, totals)| *totals);
        let mut after = before;
        after.jobs[jobs.get(&id)?.status as usize] += 1;
        was.into_iter().for_each(|was| after.jobs[was as usize] -= 1);
        let moved = record.transfers.first().map_or(Cents::ZERO, |transfer| transfer.cents);
        match record.data {
            Fact::JobOrdered(_) => after.held = after.held + moved,
            Fact::PaymentCharged(_) => {
                (after.held, after.charged) = (after.held - moved, after.charged + moved);
            }
            Fact::PaymentReleased(_) => after.held = after.held - moved,
            Fact::PaymentRefunded(_) => after.refunded = after.refunded + moved,
            _ => {}
        }
        if after != before {
            // An event is never older than the one before it, so hours only go forward.
            let hour = Timestamp::from_millis(record.created.millis() / HOUR_MILLIS * HOUR_MILLIS);
            self.0.pop_if(|(latest, _)| *latest == hour);
            self.0.push((hour, after));
        }
        Ok(())
    }

    /// The statement that stores them, which leaves none behind.
    pub(crate) fn take_query(&mut self) -> Option<Query<'static>> {
        let sql = "
            insert into projection.totals
            select new.hour, new.held + coalesce(old.held, 0),
                   new.charged + coalesce(old.charged, 0), new.refunded + coalesce(old.refunded, 0),
                   new.working + coalesce(old.working, 0), new.waiting + coalesce(old.waiting, 0),
                   new.delivered + coalesce(old.delivered, 0), new.accepted + coalesce(old.accepted, 0),
                   new.canceled + coalesce(old.canceled, 0), new.ended + coalesce(old.ended, 0)
            from unnest(
                $1::timestamptz[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[],
                $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[]
            ) new (hour, held, charged, refunded, working, waiting, delivered, accepted, canceled, ended)
            left join (select * from projection.totals order by hour desc limit 1) old on true
            on conflict (hour) do update
            set (held, charged, refunded, working, waiting, delivered, accepted, canceled, ended) = (
                excluded.held, excluded.charged, excluded.refunded, excluded.working, excluded.waiting,
                excluded.delivered, excluded.accepted, excluded.canceled, excluded.ended)";
        if self.0.is_empty() {
            return None;
        }
        let (hours, totals): (Vec<_>, Vec<_>) = self.0.drain(..).unzip();
        let each = |value: &dyn Fn(&Totals) -> i64| Vec::from_iter(totals.iter().map(value));
        let query = Query::new(sql)
            .bind(hours)
            .bind(each(&|it| it.held.0))
            .bind(each(&|it| it.charged.0))
            .bind(each(&|it| it.refunded.0));
        Some(
            JobStatus::ALL
                .iter()
                .fold(query, |query, &status| query.bind(each(&|it| it.jobs(status)))),
        )
    }
}

/// The totals at each of `moments`, which are whole hours, in their order.
pub async fn at(db: &Database, moments: &[Timestamp]) -> sql::Result<Vec<Totals>> {
    let sql =
        "select latest.* from unnest($1::timestamptz[]) with ordinality wanted (moment, place)
               left join lateral (
                   select * from projection.totals where hour < moment order by hour desc limit 1
               ) latest on true
               order by place";
    let [rows] = db.by_index([Query::new(sql).bind(moments)]).await?;
    rows.iter().map(Totals::decode).collect()
}
