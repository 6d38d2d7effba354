//! Reading the books: past balances, an account's entries, open holds, and a job as it was.
//!
//! These reads have no table or index of their own, so they add nothing to the cost of an order.
//! `transfers` says which events moved an account and what it then held; the rest is in the records.

use std::ops::RangeInclusive;

use jobledger_schema::{Account, Cents, JobId, Seq, event::Record};

use crate::{
    Contradiction, Table,
    balances::Balance,
    jobs::{self, Job},
    sql::{self, Database, Query},
};

const JOB_EVENTS_PER_READ: i64 = 500;

/// Each account that money had moved through by seq `$1`, with its balance then.
const BALANCES_THEN: &str = "
    select account, past.cents from projection.balances, lateral (
        select case when to_account = account then to_balance else from_balance end as cents
        from projection.transfers
        where account in (from_account, to_account) and seq = greatest(
            (select seq from projection.transfers
             where from_account between account and account and seq <= $1
             order by from_account desc, seq desc limit 1),
            (select seq from projection.transfers
             where to_account between account and account and seq <= $1
             order by to_account desc, seq desc limit 1))
        order by position desc limit 1
    ) past";

/// Balances after the event at `seq`, in the order of their names, from the one after `after`.
pub async fn balances_at(
    db: &Database,
    seq: Seq,
    after: Option<&Account>,
    limit: i64,
) -> sql::Result<Vec<Balance>> {
    let sql = format!("{BALANCES_THEN} where account > $2 order by account limit $3");
    let after = after.map(Account::to_string).unwrap_or_default();
    let [rows] = db.by_index([Query::new(sql).bind(seq).bind(after).bind(limit)]).await?;
    rows.iter().map(crate::Row::decode).collect()
}

/// One account's balance after each of these seqs.
pub async fn balance_at<const N: usize>(
    db: &Database,
    account: &Account,
    seqs: [Seq; N],
) -> sql::Result<[Cents; N]> {
    let sql = format!("{BALANCES_THEN} where account = $2");
    let found =
        db.by_index(seqs.map(|seq| Query::new(sql.clone()).bind(seq).bind(account.to_string())));
    let mut balances = [Cents::ZERO; N];
    for (balance, rows) in balances.iter_mut().zip(found.await?) {
        *balance = rows.first().map(|row| row.try_get(1)).transpose()?.unwrap_or_default();
    }
    Ok(balances)
}

/// Some of the events that moved money.
#[derive(Debug, Clone)]
pub struct Movements {
    pub account: Option<Account>,
    pub job: Option<JobId>,
    pub seqs: RangeInclusive<Seq>,
    pub newest_first: bool,
}

impl Movements {
    /// The first `limit` of them.
    pub async fn read(&self, db: &Database, limit: usize) -> sql::Result<Vec<Record>> {
        let [rows] = db.by_index([self.query(limit)]).await?;
        rows.iter().map(|row| Ok(Record::parse(row.try_get(0)?)?)).collect()
    }

    /// Leaves out the event at `seq`, and all that come before it in this order.
    pub fn skip_through(&mut self, seq: Seq) {
        let (first, last) = self.seqs.clone().into_inner();
        self.seqs = match self.newest_first {
            true => first..=last.min(seq - 1),
            false => first.max(seq + 1)..=last,
        };
    }

    /// `x between a and a order by x, seq` leaves the planner one index that needs no sort.
    fn query(&self, limit: usize) -> Query<'static> {
        let order = if self.newest_first { "desc" } else { "asc" };
        let side = |column: &str| {
            format!(
                "(select distinct {column}, seq from projection.transfers
                  where {column} between $4 and $4 and seq between $1 and $2
                  order by {column} {order}, seq {order} limit $3)"
            )
        };
        let found = match (self.job, &self.account) {
            (Some(_), _) => format!(
                "select seq from ledger.events
                 where job between $5 and $5 and seq between $1 and $2 and exists (
                     select from projection.transfers moved
                     where moved.seq = events.seq and ($4 is null or $4 in (from_account, to_account))
                     offset 0)
                 order by job {order}, seq {order}"
            ),
            (None, Some(_)) => format!(
                "select distinct seq from ({} union all {}) sides order by seq {order}",
                side("from_account"),
                side("to_account"),
            ),
            (None, None) => format!(
                "select distinct seq from projection.transfers where seq between $1 and $2
                 order by seq {order}"
            ),
        };
        let sql = format!(
            "with declared as (select $1::bigint, $2::bigint, $3::bigint, $4::text, $5::uuid)
             select (select record from ledger.events where seq = found.seq)
             from ({found} limit $3) found order by seq {order}"
        );
        Query::new(sql)
            .bind(*self.seqs.start())
            .bind(*self.seqs.end())
            .bind(limit as i64)
            .bind(self.account.as_ref().map(Account::to_string))
            .bind(self.job)
    }
}

/// A job after the event at `seq`, folded from its own events, unless it was ordered later.
pub async fn job_at(db: &Database, id: JobId, seq: Seq) -> sql::Result<Option<Job>> {
    let sql =
        "select record from ledger.events where job between $1 and $1 and seq > $2 and seq <= $3
               order by job, seq limit $4";
    let (mut folded, mut after) = (Table::<Job>::new(true), 0);
    loop {
        let query = Query::new(sql).bind(id).bind(after).bind(seq).bind(JOB_EVENTS_PER_READ);
        let [rows] = db.by_index([query]).await?;
        for row in &rows {
            let record = Record::parse(row.try_get(0)?)?;
            let at = |Contradiction(why)| Contradiction(format!("seq {}: {why}", record.seq));
            jobs::fold(&mut folded, &record).map_err(at)?;
            after = record.seq;
        }
        if (rows.len() as i64) < JOB_EVENTS_PER_READ {
            return Ok(folded.find(&id)?.cloned());
        }
    }
}
