//! Each account's balance.

use jobledger_schema::{Account, Cents, event::Record};
use serde::Deserialize;

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State, Table,
    sql::{self, Database, Listing, Query},
    transfers::Entry,
};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Balance {
    pub account: Account,
    pub cents: Cents,
}

impl Table<Balance> {
    /// An account that no money has moved through is at zero.
    pub fn of(&self, account: &Account) -> Result<Cents, Contradiction> {
        Ok(self.find(account)?.map_or(Cents::ZERO, |balance| balance.cents))
    }

    /// Adds `change` to an account, and returns its new balance.
    fn post(&mut self, account: &Account, change: Cents) -> Result<Cents, Contradiction> {
        if self.find(account)?.is_none() {
            self.add(Balance { account: account.clone(), cents: Cents::ZERO })?;
        }
        let balance = self.get_mut(account)?;
        let overflow = || Contradiction(format!("{account} would overflow"));
        balance.cents = balance.cents.checked_add(change).ok_or_else(overflow)?;
        Ok(balance.cents)
    }
}

impl Row for Balance {
    type Id = Account;

    /// Half-empty pages let a busy balance be rewritten in place, without touching its index.
    const TABLE: &str = r#"
        create table projection.balances (
            account text collate "C" primary key,
            cents   bigint not null
        ) with (fillfactor = 50);
    "#;

    fn id(&self) -> Account {
        self.account.clone()
    }

    fn select(accounts: Vec<Account>) -> Query<'static> {
        Query::new("select account, cents from projection.balances where account = any($1)")
            .bind(names(&accounts))
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|balance| balance.account.to_string()).and(|balance| balance.cents)
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        let accounts = record.transfers.iter().flat_map(|it| [&it.from, &it.to]);
        accounts.cloned().map(Need::Balance)
    }

    /// Also writes each entry in the books, which carries the balances that it leaves.
    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        for (position, transfer) in (0..).zip(&record.transfers) {
            let in_range = (Cents::ZERO..=Cents::AMOUNT_MAX).contains(&transfer.cents);
            Contradiction::unless(in_range, "a transfer's amount is out of range")?;
            state.transfers.add(Entry {
                seq: record.seq,
                position,
                job: record.job,
                cents: transfer.cents,
                from_balance: state.balances.post(&transfer.from, -transfer.cents)?,
                to_balance: state.balances.post(&transfer.to, transfer.cents)?,
                from_account: transfer.from.to_string(),
                to_account: transfer.to.to_string(),
            })?;
        }
        Ok(())
    }
}

impl FromColumns for Balance {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        let name: &str = row.try_get(0)?;
        let account = name.parse().map_err(|why| Contradiction(format!("{name}: {why}")))?;
        Ok(Self { account, cents: row.try_get(1)? })
    }
}

fn names(accounts: &[Account]) -> Vec<String> {
    accounts.iter().map(Account::to_string).collect()
}

/// Balances in the order of their names, from the one after `after`.
pub async fn list(
    db: &Database,
    after: Option<&Account>,
    limit: i64,
) -> sql::Result<Listing<Balance>> {
    let sql = "select row_to_json(balance)::text from projection.balances balance
               where account > $1 order by account limit $2";
    db.list(Query::new(sql).bind(after.map(Account::to_string).unwrap_or_default()).bind(limit))
        .await
}

/// Several accounts' balances at one moment.
pub async fn among(db: &Database, accounts: &[Account]) -> sql::Result<Listing<Balance>> {
    let sql = "select row_to_json(balance)::text from projection.balances balance
               where account = any($1)";
    db.list(Query::new(sql).bind(names(accounts))).await
}
