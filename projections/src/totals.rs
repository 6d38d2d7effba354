//! The whole ledger's running totals, as each hour left them, so that any period is two look-ups.
//!
//! No rule reads them, so they are never loaded: a batch counts what it changed, and one statement
//! adds that to the latest row. The price is that nothing finer than an hour can be asked.

use jobledger_schema::{
    Cents, JobStatus, Timestamp,
    event::{Fact, Record},
};

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State, Table,
    sql::{self, Database, Query},
};

/// What one row covers, and so the shortest period that can be read.
pub const HOUR_MILLIS: i64 = 3_600_000;
const STATUSES: usize = JobStatus::ALL.len();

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

/// What the events folded since loading add to the totals, up to the end of one of their hours.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hour {
    start: Timestamp,
    totals: Totals,
}

impl Table<Hour> {
    /// Counts an event that took its job from one status to another, or left it as it `was`.
    pub(crate) fn count(
        &mut self,
        record: &Record,
        was: Option<JobStatus>,
        is: JobStatus,
    ) -> Result<(), Contradiction> {
        let latest = self.rows().next_back().map(|hour| (hour.start, hour.totals));
        let before = latest.map(|(_, totals)| totals).unwrap_or_default();
        let mut totals = before;
        totals.jobs[is as usize] += 1;
        was.into_iter().for_each(|was| totals.jobs[was as usize] -= 1);
        let moved = record.transfers.first().map_or(Cents::ZERO, |transfer| transfer.cents);
        match record.data {
            Fact::JobOrdered(_) => totals.held = totals.held + moved,
            Fact::PaymentCharged(_) => {
                (totals.held, totals.charged) = (totals.held - moved, totals.charged + moved);
            }
            Fact::PaymentReleased(_) => totals.held = totals.held - moved,
            Fact::PaymentRefunded(_) => totals.refunded = totals.refunded + moved,
            _ => {}
        }
        // An event is never older than the one before it, so hours only go forward.
        let start = Timestamp::from_millis(record.created.millis() / HOUR_MILLIS * HOUR_MILLIS);
        match latest {
            _ if totals == before => Ok(()),
            Some((hour, _)) if hour == start => self.get_mut(&start).map(|it| it.totals = totals),
            _ => self.add(Hour { start, totals }),
        }
    }
}

impl Row for Hour {
    type Id = Timestamp;

    /// The counts are in the order of [`JobStatus::ALL`].
    const TABLE: &str = "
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

    const INSERT: Option<&str> = Some(
        "insert into projection.totals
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
             excluded.delivered, excluded.accepted, excluded.canceled, excluded.ended)",
    );

    fn id(&self) -> Timestamp {
        self.start
    }

    fn select(hours: Vec<Timestamp>) -> Query<'static> {
        Query::new("select * from projection.totals where hour = any($1)").bind(hours)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        let money = rows
            .and(Self::id)
            .and(|it| it.totals.held)
            .and(|it| it.totals.charged)
            .and(|it| it.totals.refunded);
        JobStatus::ALL.iter().fold(money, |rows, &status| rows.and(|it| it.totals.jobs(status)))
    }

    fn needs(_: &Record) -> impl IntoIterator<Item = Need> {
        []
    }

    /// The jobs' fold does the counting, since only it knows what status a job had.
    fn fold(_: &mut State, _: &Record) -> Result<(), Contradiction> {
        Ok(())
    }
}

impl FromColumns for Hour {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { start: row.try_get(0)?, totals: Totals::decode(row)? })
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
