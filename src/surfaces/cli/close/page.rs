//! The month on one printable page. It has nothing of the run that wrote it, so a later one's is the same.

use std::{cmp::Reverse, path::Path};

use anyhow::{Context, Result};
use askama::Template;
use jobledger_schema::{Account, AccountType, Cents, Mode};

use super::{
    books::{Balances, Figures, Ledger, sum},
    folder,
    month::Span,
};
use crate::{
    handlers::{
        receivables::{AGE_NAMES, Receivable},
        totals::Earnings,
    },
    surfaces::console::{
        chart::Chart,
        text::{Count, Moment, Money},
    },
};

/// The rest share a row.
const SERVICES_SHOWN_MAX: usize = 8;

/// A label, and its amounts.
type Row<const N: usize> = (String, [Cents; N]);

#[derive(Template)]
#[template(path = "close.html")]
struct Page<'a> {
    span: &'a Span,
    /// Such as `November 2026`.
    name: String,
    ledger: &'a Ledger,
    figures: &'a Figures,
    chart: Chart,
    services: Vec<Row<7>>,
    total: [Cents; 7],
    /// As the month began and ended. Each table's last row is its sum.
    assets: Vec<Row<2>>,
    liabilities: Vec<Row<2>>,
    cash: Vec<Row<1>>,
    ages: Vec<Row<1>>,
    debtors: usize,
}

fn with_sum<const N: usize>(
    rows: impl IntoIterator<Item = (&'static str, [Cents; N])>,
    label: &str,
) -> Vec<Row<N>> {
    let mut rows = Vec::from_iter(rows.into_iter().map(|(label, it)| (label.to_owned(), it)));
    rows.push((label.into(), Cents::added(rows.iter().map(|row| row.1))));
    rows
}

fn total(figures: &Figures) -> [Cents; 7] {
    Cents::added(figures.earnings().iter().map(Earnings::amounts))
}

pub fn in_a_line(figures: &Figures) -> String {
    let [_, _, revenue, .., net] = total(figures);
    let (expenses, received) = (revenue - net, figures.received);
    format!("Revenue: {revenue}. Expenses: {expenses}. Net: {net}. Cash received: {received}.")
}

fn services(figures: &Figures) -> Vec<Row<7>> {
    let mut all = figures.earnings();
    all.retain(|it| it.amounts() != [Cents::ZERO; 7]);
    let of_none = all.pop_if(|it| it.service.is_none());
    all.sort_by_key(|it| Reverse(it.charged_cents));
    let rest = all.split_off(all.len().min(SERVICES_SHOWN_MAX));
    let others = (format!("{} more", rest.len()), Cents::added(rest.iter().map(Earnings::amounts)));
    let row = |it: &Earnings| (it.service.clone().unwrap_or("No Service".into()), it.amounts());
    let others = Some(others).filter(|_| !rest.is_empty());
    all.iter().map(row).chain(others).chain(of_none.iter().map(row)).collect()
}

fn cash(figures: &Figures) -> Vec<Row<1>> {
    let [cash, fees, paid_out] =
        [Account::Cash, Account::Fees, Account::Bank].map(|it| it.reported(figures.change(&it)));
    let rows = [
        ("At the start", sum(&figures.opening, |it, _| *it == Account::Cash)),
        ("Received", figures.received),
        ("Returned", cash + fees + paid_out - figures.received + figures.voided),
        ("Earlier payments voided", -figures.voided),
        ("Fees", -fees),
        ("Paid out to the bank", -paid_out),
    ];
    with_sum(rows.map(|(label, cents)| (label, [cents])), "At the end")
}

pub fn write(folder: &Path, span: &Span, figures: &Figures, owed: &[Receivable]) -> Result<()> {
    let ends = |is_wanted: fn(&Account, Cents) -> bool| {
        [&figures.opening, &figures.closing.balances].map(|it: &Balances| sum(it, is_wanted))
    };
    let owing = ends(|it, cents| matches!(it, Account::Buyer(_)) && cents < Cents::ZERO);
    let assets = [
        ("Cash at the processor", ends(|it, _| *it == Account::Cash)),
        ("Paid out to the bank", ends(|it, _| *it == Account::Bank)),
        ("Owed by buyers", owing.map(|cents| -cents)),
    ];
    let [earned, spent] = [
        ends(|it, _| it.kind() == AccountType::Revenue),
        ends(|it, _| it.kind() == AccountType::Expense),
    ];
    let liabilities = [
        (
            "Prepaid by buyers",
            ends(|it, cents| matches!(it, Account::Buyer(_)) && cents > Cents::ZERO),
        ),
        ("Held for open jobs", ends(|it, _| matches!(it, Account::Held(_)))),
        ("Suppliers", ends(|it, _| *it == Account::Suppliers)),
        ("Earnings to date", [earned[0] - spent[0], earned[1] - spent[1]]),
    ];
    let aged = Cents::added(owed.iter().map(Receivable::aged)).map(|cents| [cents]);
    let page = Page {
        span,
        name: span.month.name(),
        ledger: figures.closing.ledger.as_ref().context("the log has no ledger.opened")?,
        figures,
        chart: Chart::new(figures.days.clone()),
        services: services(figures),
        total: total(figures),
        assets: with_sum(assets, "Assets"),
        liabilities: with_sum(liabilities, "Liabilities and earnings"),
        cash: cash(figures),
        ages: with_sum(AGE_NAMES.into_iter().zip(aged), "Owed"),
        debtors: owed.len(),
    };
    folder::write_text(&folder.join("summary.html"), &page.render()?)
}
