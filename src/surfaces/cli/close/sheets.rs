//! A month's CSV files, which have the columns of the operations' own.

use std::{collections::BTreeMap, fs, iter::once, panic::resume_unwind, path::Path, thread};

use anyhow::{Context, Result};
use jobledger_schema::{Account, Timestamp};

use super::{
    books::{Figures, Movements, balance},
    folder::Output,
    month::Span,
};
use crate::handlers::{
    books::sheet::{self, Cell},
    money,
    receivables::Receivable,
    totals::Earnings,
    transfers::statement::{Line, balance_row},
    trial_balance::Prepaid,
};

const HOLD_COLUMNS: [&str; 9] =
    ["date", "age_days", "account", "amount_usd", "job", "service", "buyer", "seq", "created"];

fn sheet<'a, Row: IntoIterator<Item = Cell>>(
    path: &Path,
    columns: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Row>,
) -> Result<()> {
    let mut file = Output::create(path.to_owned())?;
    file.write(&sheet::heading(columns))?;
    rows.into_iter().try_for_each(|row| file.write(&sheet::line(row)))?;
    file.finish()
}

pub fn receivables(folder: &Path, all: &[Receivable]) -> Result<()> {
    sheet(&folder.join("receivables.csv"), Receivable::COLUMNS, all.iter().map(Receivable::cells))
}

/// All the others.
pub fn write(folder: &Path, span: &Span, figures: &Figures, movements: &Movements) -> Result<()> {
    let mut balances = Vec::from_iter(&figures.closing.balances);
    balances.sort_by_cached_key(|(account, _)| account.to_string());
    let rows = balances.iter().map(|(account, cents)| money::cells(account, **cents));
    sheet(&folder.join("trial-balance.csv"), money::COLUMNS, rows)?;

    let prepaid = balances.iter().filter_map(|&(account, &cents)| Prepaid::of(account, cents));
    sheet(&folder.join("prepaid.csv"), Prepaid::COLUMNS, prepaid.map(Prepaid::cells))?;

    let earnings = figures.earnings().into_iter().map(|it| {
        let fees = it.service.as_ref().and_then(|service| figures.receipt_fees.get(service));
        it.cells().chain([Cell::dollars(fees.copied().unwrap_or_default())])
    });
    let columns = Earnings::COLUMNS.into_iter().chain(["receipt_fees_usd"]);
    sheet(&folder.join("services.csv"), columns, earnings)?;

    holds(&folder.join("holds.csv"), span, figures)?;
    statements(&folder.join("statements"), span, figures, movements)
}

fn holds(path: &Path, span: &Span, figures: &Figures) -> Result<()> {
    let mut holds = Vec::from_iter(&figures.closing.holds);
    holds.sort_by_key(|(_, hold)| hold.seq);
    let rows = holds.into_iter().map(|(job, hold)| {
        [
            Cell::local(hold.created, &span.zone),
            Cell::text(figures.as_of.since(hold.created).as_secs() / Timestamp::DAY.as_secs()),
            Cell::text(Account::Held(hold.buyer)),
            Cell::dollars(hold.cents),
            Cell::text(job),
            Cell::optional(hold.service.as_ref()),
            Cell::text(hold.buyer),
            Cell::text(hold.seq),
            Cell::text(hold.created),
        ]
    });
    sheet(path, HOLD_COLUMNS, rows)
}

/// A file for each of the seller's accounts, and two for all the buyers'. An account that stood at
/// zero all month has no statement, unless it is `cash`.
fn statements(folder: &Path, span: &Span, figures: &Figures, movements: &Movements) -> Result<()> {
    fs::create_dir(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut files = BTreeMap::from([("cash".to_owned(), vec![&Account::Cash])]);
    for (account, cents) in &figures.closing.balances {
        if *account != Account::Cash && (!cents.is_zero() || movements.of.contains_key(account)) {
            files.entry(file_of(account)).or_default().push(account);
        }
    }
    let statement = |account| rows_of(account, span, figures, movements);
    let write = |(name, accounts): (&String, &Vec<_>)| {
        let (path, rows) = (folder.join(format!("{name}.csv")), accounts.iter().copied());
        sheet(&path, once("account").chain(Line::columns()), rows.flat_map(statement))
    };
    // `held` has about half of all the lines.
    let held = files.remove_entry("held");
    thread::scope(|scope| {
        let held = scope.spawn(|| held.iter().try_for_each(|(name, all)| write((name, all))));
        files.iter().try_for_each(write)?;
        held.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn file_of(account: &Account) -> String {
    match account {
        Account::Buyer(_) => "buyers".into(),
        Account::Held(_) => "held".into(),
        _ => account.to_string().replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-"),
    }
}

fn rows_of<'a>(
    account: &'a Account,
    span: &'a Span,
    figures: &'a Figures,
    movements: &'a Movements,
) -> impl Iterator<Item = impl Iterator<Item = Cell>> + 'a {
    let (mut running, name) = (balance(&figures.opening, account), account.to_string());
    let end = |kind, at, cents| balance_row(kind, Some(at), account.reported(cents), &span.zone);
    let opening = end("opening", span.from, running);
    let closing = end("closing", span.to, balance(&figures.closing.balances, account));
    let lines = movements.of.get(account).into_iter().flatten().map(move |&place| {
        Line::new(movements.all[place].clone(), account, &mut running).cells(account, &span.zone)
    });
    let rows = once(opening).chain(lines).chain(once(closing));
    rows.map(move |cells| once(Cell::text(&name)).chain(cells))
}
