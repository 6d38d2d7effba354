//! Every entry in the books. Each carries both balances after it, so a past balance is one look-up.

use jobledger_schema::{Cents, JobId, Seq, event::Record};

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State,
    sql::{self, Query},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub seq: Seq,
    pub cents: Cents,
    pub from_balance: Cents,
    pub to_balance: Cents,
    pub job: Option<JobId>,
    pub position: i16,
    pub from_account: String,
    pub to_account: String,
}

impl Row for Entry {
    type Id = (Seq, i16);

    const TABLE: &str = r#"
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

    fn id(&self) -> Self::Id {
        (self.seq, self.position)
    }

    fn select(ids: Vec<Self::Id>) -> Query<'static> {
        let (seqs, positions): (Vec<_>, Vec<_>) = ids.into_iter().unzip();
        let sql = "select * from projection.transfers
                   where (seq, position) in (select * from unnest($1::bigint[], $2::smallint[]))";
        Query::new(sql).bind(seqs).bind(positions)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|it| it.seq)
            .and(|it| it.cents)
            .and(|it| it.from_balance)
            .and(|it| it.to_balance)
            .and(|it| it.job)
            .and(|it| it.position)
            .and(|it| &it.from_account)
            .and(|it| &it.to_account)
    }

    fn needs(_: &Record) -> impl IntoIterator<Item = Need> {
        []
    }

    /// The balances' fold writes each entry as it posts it.
    fn fold(_: &mut State, _: &Record) -> Result<(), Contradiction> {
        Ok(())
    }
}

impl FromColumns for Entry {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self {
            seq: row.try_get(0)?,
            cents: row.try_get(1)?,
            from_balance: row.try_get(2)?,
            to_balance: row.try_get(3)?,
            job: row.try_get(4)?,
            position: row.try_get(5)?,
            from_account: row.try_get(6)?,
            to_account: row.try_get(7)?,
        })
    }
}
