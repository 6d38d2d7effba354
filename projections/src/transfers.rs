//! Every entry in the books. Each carries both balances after it, so a past balance is one look-up.

use jobledger_schema::{Cents, JobId, Seq, Transfer, event::Record};

use crate::{Contradiction, Table, balances::Balance, sql::Query};

pub(crate) const TABLE: &str = r#"
    create table projection.transfers (
        seq          bigint not null,
        cents        bigint not null,
        from_balance bigint not null,
        to_balance   bigint not null,
        job          uuid,
        -- Its place among its event's transfers.
        position     smallint not null,
        from_account text collate "C" not null,
        to_account   text collate "C" not null,
        primary key (seq, position)
    );
    create index on projection.transfers (from_account, seq);
    create index on projection.transfers (to_account, seq);
"#;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub seq: Seq,
    pub position: i16,
    pub job: Option<JobId>,
    pub transfer: Transfer,
    pub from_balance: Cents,
    pub to_balance: Cents,
}

pub(crate) fn fold(
    entries: &mut Vec<Entry>,
    balances: &mut Table<Balance>,
    record: &Record,
) -> Result<(), Contradiction> {
    for (position, transfer) in (0..).zip(&record.transfers) {
        let in_range = (Cents::ZERO..=Cents::AMOUNT_MAX).contains(&transfer.cents);
        Contradiction::unless(in_range, "a transfer's amount is out of range")?;
        entries.push(Entry {
            seq: record.seq,
            position,
            job: record.job,
            from_balance: balances.post(&transfer.from, -transfer.cents)?,
            to_balance: balances.post(&transfer.to, transfer.cents)?,
            transfer: transfer.clone(),
        });
    }
    Ok(())
}

pub(crate) fn insert(entries: &[Entry]) -> Option<Query<'static>> {
    fn each<T>(entries: &[Entry], value: fn(&Entry) -> T) -> Vec<T> {
        entries.iter().map(value).collect()
    }
    let sql = "insert into projection.transfers
               select unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]),
                      unnest($4::bigint[]), unnest($5::uuid[]), unnest($6::smallint[]),
                      unnest($7::text[]), unnest($8::text[])";
    (!entries.is_empty()).then(|| {
        Query::new(sql)
            .bind(each(entries, |entry| entry.seq))
            .bind(each(entries, |entry| entry.transfer.cents))
            .bind(each(entries, |entry| entry.from_balance))
            .bind(each(entries, |entry| entry.to_balance))
            .bind(each(entries, |entry| entry.job))
            .bind(each(entries, |entry| entry.position))
            .bind(each(entries, |entry| entry.transfer.from.to_string()))
            .bind(each(entries, |entry| entry.transfer.to.to_string()))
    })
}
