//! From a file's bytes to the movements that it reports.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use jiff::tz::Offset;
use jobledger_schema::Cents;

use super::{
    DateOrder, DecimalMark, When, amounts,
    readings::{Cell, read_all},
    stripe,
    table::{Line, Table},
};

pub const REPORT_BYTES_MAX: usize = 256 << 20;
const COLUMNS_USAGE: &str = "reference=…,amount=…,fee=…,date=…";
#[rustfmt::skip]
const WORDS_FOR_A_TOTAL: &[&str] = &[
    "total", "totals", "subtotal", "grand", "sum", "summe", "gesamt", "totale", "totaal", "somme",
];

/// How to read a file. What is left out is found from the file.
#[derive(Default)]
pub struct Format {
    pub columns: Option<Columns>,
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
}

/// The names in a file's header.
#[derive(Debug, Clone)]
pub struct Columns {
    pub(super) reference: String,
    pub(super) amount: String,
    pub(super) fee: Option<String>,
    pub(super) date: Option<String>,
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut names = ["reference", "amount", "fee", "date"].map(|field| (field, None));
        for pair in text.split(',') {
            let (field, name) = pair.split_once('=').unwrap_or((pair, ""));
            let slot = names.iter_mut().find(|it| it.0.eq_ignore_ascii_case(field.trim()));
            match slot {
                Some((_, Some(_))) => return Err(format!("{field} is given twice")),
                Some((_, slot)) if !name.trim().is_empty() => *slot = Some(name.trim().to_owned()),
                _ => return Err(format!("{pair:?} is not one of {COLUMNS_USAGE}")),
            }
        }
        Self::named(names.map(|it| it.1)).ok_or("reference=… and amount=… are both needed".into())
    }
}

impl Columns {
    /// `None` unless it has the first two.
    pub fn named([reference, amount, fee, date]: [Option<String>; 4]) -> Option<Self> {
        Some(Self { reference: reference?, amount: amount?, fee, date })
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.reference, &self.amount].into_iter().chain(&self.fee).chain(&self.date)
    }
}

pub struct Report {
    pub(super) name: String,
    pub(super) rows: Vec<Row>,
    pub(super) covers: Covers,
}

/// What a report would list, had it happened.
#[derive(Clone, Copy)]
pub(super) struct Covers {
    pub payouts: bool,
    /// Everything else.
    pub activity: bool,
    /// The fee on each of those.
    pub fees: bool,
}

/// One movement of the processor's balance, which rose by `amount` less `fee`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Row {
    pub line: usize,
    /// Each that the ledger may have it under, the likeliest first.
    pub references: Vec<String>,
    /// Stripe's balance transaction.
    pub transaction: Option<String>,
    /// If the row lacks the ledger's reference: how that would start.
    pub prefixes: &'static [&'static str],
    pub amount: Cents,
    pub fee: Cents,
    pub when: Option<When>,
}

impl Report {
    /// `name` is what to call it in findings.
    pub fn read(name: &str, bytes: &[u8], format: &Format) -> Result<Self> {
        let most = REPORT_BYTES_MAX >> 20;
        ensure!(bytes.len() <= REPORT_BYTES_MAX, "it is over {most} MiB. Take a shorter period");
        ensure!(
            !bytes.starts_with(b"PK\x03\x04"),
            "it is a workbook or a zip file. Save it as CSV"
        );
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!text.trim().is_empty(), "it is empty");
        let (rows, covers) = match &format.columns {
            Some(columns) => read_named(&text, columns, format)?,
            None => match Table::find(&text, stripe::is_header) {
                Some(table) => stripe::read(table, format)?,
                None => bail!(
                    "it is not one of Stripe's itemized reports, so pass --columns {COLUMNS_USAGE}. \
                     Its columns seem to be {:?}",
                    Table::likely_columns(&text)
                ),
            },
        };
        Ok(Self { name: name.into(), rows, covers })
    }
}

fn read_named(text: &str, columns: &Columns, format: &Format) -> Result<(Vec<Row>, Covers)> {
    let Some(table) = Table::find(text, |header| columns.names().all(|it| header.has(it))) else {
        let is_nowhere = |name: &&String| Table::find(text, |it| it.has(name)).is_none();
        let name = columns.names().find(is_nowhere).unwrap_or(&columns.reference);
        bail!("it has no column {name:?}. Its columns seem to be {:?}", Table::likely_columns(text))
    };
    let mut rows = Vec::from_iter(rows(table, columns, [None; 3], format)?.map(|(row, _)| row));
    // Some processors write a fee as what it does to the balance.
    let mut fees_on_payments = rows.iter().filter(|it| it.amount.0 > 0 && !it.fee.is_zero());
    if fees_on_payments.next().is_some_and(|it| it.fee.0 < 0)
        && fees_on_payments.all(|it| it.fee.0 < 0)
    {
        rows.iter_mut().for_each(|row| row.fee = -row.fee);
    }
    Ok((rows, Covers { payouts: true, activity: true, fees: columns.fee.is_some() }))
}

/// Each row, with its cells in the `other` columns.
pub(super) fn rows(
    table: Table,
    columns: &Columns,
    other: [Option<&str>; 3],
    format: &Format,
) -> Result<impl Iterator<Item = (Row, [String; 3])> + use<>> {
    const REFERENCE: usize = 0;
    const AMOUNT: usize = 1;
    const FEE: usize = 2;
    const DATE: usize = 3;
    const CURRENCY: usize = 4;
    let (fee, date, [a, b, c]) = (columns.fee.as_deref(), columns.date.as_deref(), other);
    let (reference, amount) = (Some(&*columns.reference), Some(&*columns.amount));
    let mut lines = table.lines([reference, amount, fee, date, Some("currency"), a, b, c])?;
    let has_digit = |line: &Line<8>, at: usize| line.cells[at].contains(char::is_numeric);
    // Totals by name, and what has no figures: a footer, units, or the header again.
    lines.retain(|line| {
        let has_figures = [REFERENCE, AMOUNT, FEE].iter().any(|at| has_digit(line, *at));
        // A customer may be called Total Wine.
        let name = Some(&line.cells[REFERENCE]).filter(|it| !it.is_empty()).unwrap_or(&line.label);
        let is_aside = is_a_total(name) || !has_figures;
        let is_dated = has_digit(line, DATE) && !is_a_total(&line.cells[DATE]);
        let is_a_note = line.has_only_a_label
            && ([AMOUNT, FEE].iter().all(|at| line.cells[*at].is_empty())
                || line.label.contains(char::is_alphabetic));
        !is_a_note && (is_dated || !is_aside)
    });
    for Line { number, cells, .. } in &lines {
        let currency = Cell { line: *number, text: &cells[CURRENCY] };
        let is_dollars = ["", "usd", "$", "us$"].contains(&&*currency.text.to_lowercase());
        ensure!(is_dollars, "{currency} is not usd, and the books have no other currency");
    }

    let figures = Vec::from_iter(lines.iter().flat_map(|line| {
        let fee = Some(&*line.cells[FEE]).filter(|it| !it.is_empty()).unwrap_or("0");
        [&*line.cells[AMOUNT], fee].map(|text| Cell { line: line.number, text })
    }));
    let figures = amounts::read(&figures, format.decimal)?;
    let mut figures = Vec::from_iter(figures.chunks(2).map(|it| (it[0], it[1])));
    // A total under any other name, or none.
    if let (Some(last), [above @ .., (total, _)]) = (lines.last(), &figures[..])
        && !above.is_empty()
        && !has_digit(last, DATE)
        && !has_digit(last, REFERENCE)
        && (date.is_some()
            || words(&last.cells[REFERENCE]).any(is_a_total)
            || last.cells[REFERENCE].is_empty())
        && above.iter().map(|it| it.0.0).sum::<i64>() == total.0
    {
        lines.pop();
        figures.pop();
    }

    let dated = lines.iter().filter(|_| date.is_some());
    let dates = Vec::from_iter(dated.map(|it| Cell { line: it.number, text: &it.cells[DATE] }));
    let is_dotted = |cell: &&Cell| cell.text.split_once('.').is_some_and(|(day, _)| day.len() <= 2);
    if let (Some(DateOrder::MonthFirst), Some(cell)) = (format.dates, dates.iter().find(is_dotted))
    {
        bail!("{cell} has dots, which are read with the day first. Write it with slashes");
    }
    let mut dates = read_all(&dates, format.dates)?.into_iter();
    let is_utc = date.is_some_and(|name| words(name).any(|word| word.eq_ignore_ascii_case("utc")));
    Ok(lines.into_iter().zip(figures).map(move |(line, (amount, fee))| {
        let [reference, _, _, _, _, other @ ..] = line.cells;
        let references = Vec::from_iter(Some(reference).filter(|it| !it.is_empty()));
        let when = dates.next().map(|it| if is_utc { it.at(Offset::UTC) } else { it });
        (Row { line: line.number, references, amount, fee, when, ..Row::default() }, other)
    }))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric())
}

fn is_a_total(label: &str) -> bool {
    let first = label.split([' ', ':']).next().unwrap_or_default();
    WORDS_FOR_A_TOTAL.contains(&&*first.to_lowercase())
}
