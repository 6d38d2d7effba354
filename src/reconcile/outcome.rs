//! The difference between the reports and `cash`, split into findings that add up to it.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use anyhow::{Result, ensure};
use jobledger_schema::{Cents, EventId, PaymentKind};
use serde::Serialize;

use super::{
    Books, Entry, Period, Report,
    matching::{self, Group},
    report::Row,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    MissingInLedger,
    MissingInReport,
    DoubledInReport,
    DoubledInLedger,
    DifferentAmount,
    DifferentFee,
    Timing,
    Voided,
    NotCovered,
}

impl Kind {
    pub fn is_explained(self) -> bool {
        matches!(self, Self::Timing | Self::Voided | Self::NotCovered)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::MissingInLedger => "Missing in the ledger",
            Self::MissingInReport => "Missing in the report",
            Self::DoubledInReport => "Doubled in the report",
            Self::DoubledInLedger => "Doubled in the ledger",
            Self::DifferentAmount => "Different amount",
            Self::DifferentFee => "Different fee",
            Self::Timing => "Timing",
            Self::Voided => "Voided in another period",
            Self::NotCovered => "Not covered by the report",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// Its part of the difference.
    pub cents: Cents,
    pub reference: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub payment: Option<EventId>,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Total {
    pub kind: Kind,
    pub explained: bool,
    pub count: usize,
    pub cents: Cents,
}

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    /// Whether every finding is explained.
    pub ok: bool,
    /// The rows of the period, and those of them that the ledger has with the same amount and fee.
    pub rows: usize,
    pub matched: usize,
    pub matched_without_reference: usize,
    pub rows_outside_period: usize,
    pub report_cents: Cents,
    pub ledger_cents: Cents,
    pub difference_cents: Cents,
    pub totals: Vec<Total>,
    pub findings: Vec<Finding>,
    /// What was left unchecked, and what may help.
    pub notes: Vec<&'static str>,
}

fn sum(all: impl IntoIterator<Item = Cents>) -> Cents {
    all.into_iter().fold(Cents::ZERO, |sum, it| sum + it)
}

fn is_a_fee(entry: &Entry) -> bool {
    matches!(entry.kind, PaymentKind::Fee | PaymentKind::FeeReturned)
}

fn is_a_payout(entry: &Entry) -> bool {
    matches!(entry.kind, PaymentKind::Payout | PaymentKind::PayoutReturned)
}

pub fn reconcile(reports: &[Report], books: &Books, period: &Period) -> Result<Outcome> {
    let (rows, sources): (Vec<_>, Vec<_>) =
        reports.iter().flat_map(|report| report.rows.iter().map(move |row| (row, report))).unzip();
    let mut entries = Vec::from_iter(books.entries.iter().filter(|it| !it.change().is_zero()));
    entries.sort_by_key(|it| it.id.seq());
    let (void, standing): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| it.voided_by.is_some());
    let mut judge = Judge {
        reports,
        books,
        period,
        rows: &rows,
        sources,
        void_references: void.iter().filter_map(|it| Some((it.reference()?, it.id))).collect(),
        outcome: Outcome { ledger_cents: books.change, ..Outcome::default() },
    };
    for group in matching::groups(&rows, &standing) {
        match group.row {
            Some(row) => judge.row(row, &group),
            None => judge.entries_alone(&group),
        }
    }
    judge.voids(&void);
    judge.finish()
}

struct Judge<'a> {
    reports: &'a [Report],
    books: &'a Books,
    period: &'a Period,
    rows: &'a [&'a Row],
    /// The report of each row.
    sources: Vec<&'a Report>,
    void_references: HashMap<&'a str, EventId>,
    outcome: Outcome,
}

impl Group<'_> {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entry.into_iter().chain(self.fees.iter().copied())
    }

    fn change(&self) -> Cents {
        sum(self.entries().map(Entry::change))
    }
}

impl Judge<'_> {
    fn is_recorded_here(&self, id: EventId) -> bool {
        self.books.seqs.contains(&id.seq())
    }

    /// What a group put on the period's statement.
    fn on_statement(&self, group: &Group) -> Cents {
        sum(group.entries().filter(|it| self.is_recorded_here(it.id)).map(Entry::change))
    }

    fn place_of(&self, row: usize) -> String {
        match self.reports {
            [_] => format!("line {}", self.rows[row].line),
            _ => format!("line {} of {}", self.rows[row].line, self.sources[row].name),
        }
    }

    fn note(&mut self, note: &'static str) {
        if !self.outcome.notes.contains(&note) {
            self.outcome.notes.push(note);
        }
    }

    /// An explanation of nothing is left out.
    fn find(&mut self, kind: Kind, cents: Cents, group: &Group, detail: String) {
        if kind.is_explained() && cents.is_zero() {
            return;
        }
        let (row, entry) = (group.row.map(|it| self.rows[it]), group.entries().next());
        let reference = (group.entry.and_then(Entry::reference))
            .or(row.and_then(|it| it.references.first().map(String::as_str)));
        let places = group.row.map(|it| self.place_of(it)).into_iter();
        let places = Vec::from_iter(places.chain(entry.map(|it| it.id.to_string()))).join(", ");
        self.outcome.findings.push(Finding {
            kind,
            cents,
            reference: reference.map(Into::into),
            file: group.row.map(|it| self.sources[it].name.clone()),
            line: row.map(|it| it.line),
            payment: entry.map(|it| it.id),
            detail: format!("{detail} ({places})"),
        });
    }

    /// For a group that belongs to the period, whenever it was recorded.
    fn recorded_elsewhere(&mut self, group: &Group) {
        if let Some(entry) = group.entries().find(|it| !self.is_recorded_here(it.id)) {
            let detail = format!("recorded on {}", self.period.local(entry.created).date());
            self.find(Kind::Timing, group.change() - self.on_statement(group), group, detail);
        }
    }

    fn row(&mut self, place: usize, group: &Group) {
        let row = self.rows[place];
        if let Some(when) = row.when.filter(|it| !self.period.contains(*it)) {
            self.outcome.rows_outside_period += 1;
            let detail = format!("recorded in the period, and reported on {}", when.day());
            // Its own period may be closed already, so timing excuses no other amount.
            let booked = group
                .entry
                .filter(|it| !is_a_fee(it) && self.is_recorded_here(it.id))
                .map(Entry::change);
            let (kind, detail) = match booked.filter(|it| *it != row.amount) {
                Some(booked) => (
                    Kind::DifferentAmount,
                    format!("{detail} as {}, where the ledger has {booked}", row.amount),
                ),
                None => (Kind::Timing, detail),
            };
            return self.find(kind, -self.on_statement(group), group, detail);
        }
        let net = row.amount - row.fee;
        self.outcome.rows += 1;
        self.outcome.report_cents = self.outcome.report_cents + net;
        if let Some(first) = group.repeats {
            let detail = format!("repeats {}", self.place_of(first));
            return self.find(Kind::DoubledInReport, net, group, detail);
        }
        let is_blank = row.amount.is_zero() && row.fee.is_zero();
        if group.entries().next().is_none() && !is_blank {
            let void = row.references.iter().find_map(|it| self.void_references.get(&**it));
            let mut detail = figures(row.amount, row.fee);
            detail.extend(row.when.map(|it| format!(" on {}", it.day())));
            detail.extend(void.map(|id| format!("; {id} had it, and is void")));
            return self.find(Kind::MissingInLedger, net, group, detail);
        }
        self.compare(place, group);
        self.recorded_elsewhere(group);
    }

    fn compare(&mut self, place: usize, group: &Group) {
        let row = self.rows[place];
        let booked = group.entry.map_or(Cents::ZERO, Entry::change);
        let booked_fee = booked - group.change();
        // A fee that stands alone is one figure in the ledger, in whichever column a report has it.
        let (amount, fee) = match group.entry.is_some_and(is_a_fee) {
            true => (row.amount - row.fee, Cents::ZERO),
            false => (row.amount, row.fee),
        };
        let both = |report, ledger| format!("the report has {report}, and the ledger {ledger}");
        if amount != booked {
            self.find(Kind::DifferentAmount, amount - booked, group, both(amount, booked));
        }
        let has_fees = self.sources[place].covers.fees;
        if fee != booked_fee {
            let kind = if has_fees { Kind::DifferentFee } else { Kind::NotCovered };
            self.find(kind, booked_fee - fee, group, both(fee, booked_fee));
        }
        if !has_fees {
            self.note("Fees were not checked: --columns names no fee.");
        }
        if group.entries().next().is_some() && amount == booked && (fee == booked_fee || !has_fees)
        {
            self.outcome.matched += 1;
            self.outcome.matched_without_reference += usize::from(group.is_by_likeness);
        }
        if group.is_by_likeness {
            self.note(
                "To match every row by reference, download the report with the columns source_id \
                 and payment_intent_id.",
            );
        }
    }

    fn entries_alone(&mut self, group: &Group) {
        let Some(entry) = group.entry else { return };
        let (change, on_statement) = (group.change(), self.on_statement(group));
        let described = figures(entry.change(), entry.change() - change);
        let described = format!("{}, {described} on {}", entry.kind, entry.value_date);
        let is_payout = is_a_payout(entry);
        let covers = |it: &Report| if is_payout { it.covers.payouts } else { it.covers.activity };
        let when = group.repeats.and_then(|row| self.rows[row].when).unwrap_or(entry.moved());
        if !self.reports.iter().any(covers) {
            if !on_statement.is_zero() {
                self.note(match is_payout {
                    true => "Payouts were not checked: name Stripe's payouts report too.",
                    false => "Only payouts were checked: name Stripe's report of activity too.",
                });
            }
            return self.find(Kind::NotCovered, -on_statement, group, described);
        }
        if !self.period.contains(when) {
            let detail = format!("recorded in the period, and dated {}", when.day());
            return self.find(Kind::Timing, -on_statement, group, detail);
        }
        if let Some(row) = group.repeats {
            let detail = format!("{described}, repeats what matches {}", self.place_of(row));
            self.find(Kind::DoubledInLedger, -change, group, detail);
        } else {
            self.find(Kind::MissingInReport, -change, group, described);
            self.note(
                "What moved near either end of the period, such as a payout on its way, may be in \
                 the report before or after. Name that file too.",
            );
        }
        self.recorded_elsewhere(group);
    }

    /// An entry and its void cancel out, unless only one of them is on the statement.
    fn voids(&mut self, void: &[&Entry]) {
        let mut cancelled = HashSet::new();
        for &entry in void {
            match entry.voided_by.filter(|_| self.is_recorded_here(entry.id)) {
                Some(by) if self.is_recorded_here(by) => drop(cancelled.insert(by)),
                Some(by) => {
                    let group = Group { entry: Some(entry), ..Group::default() };
                    let detail = format!("voided after the period, by {by}");
                    self.find(Kind::Voided, -entry.change(), &group, detail);
                }
                None => {}
            }
        }
        let of_earlier = self.books.voids.iter().filter(|it| !cancelled.contains(&it.id));
        self.outcome.findings.extend(of_earlier.map(|void| Finding {
            kind: Kind::Voided,
            cents: -void.change,
            reference: void.reference.clone(),
            file: None,
            line: None,
            payment: None,
            detail: format!("recorded before the period, and voided in it by {}", void.id),
        }));
    }

    fn finish(self) -> Result<Outcome> {
        let mut outcome = self.outcome;
        ensure!(
            outcome.rows > 0 || outcome.rows_outside_period == 0,
            "no row is in the period. Check --from and --to: the day of --to is not included"
        );
        outcome.findings.sort_by_key(|it| it.kind);
        let total = |all: &[Finding]| Total {
            kind: all[0].kind,
            explained: all[0].kind.is_explained(),
            count: all.len(),
            cents: sum(all.iter().map(|it| it.cents)),
        };
        outcome.totals = outcome.findings.chunk_by(|a, b| a.kind == b.kind).map(total).collect();
        outcome.ok = outcome.totals.iter().all(|it| it.explained);
        outcome.difference_cents = outcome.report_cents - outcome.ledger_cents;
        let left = outcome.difference_cents - sum(outcome.totals.iter().map(|it| it.cents));
        ensure!(
            left.is_zero(),
            "the statement of cash and the list of payments differ by {left}. Run `jobledger verify`"
        );
        Ok(outcome)
    }
}

fn figures(amount: Cents, fee: Cents) -> String {
    if fee.is_zero() { amount.to_string() } else { format!("{amount} with a fee of {fee}") }
}

impl Outcome {
    pub fn unexplained(&self) -> usize {
        self.totals.iter().filter(|it| !it.explained).map(|it| it.count).sum()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for all in self.findings.chunk_by(|a, b| a.kind == b.kind) {
            if all[0].kind == Kind::NotCovered {
                continue;
            }
            writeln!(f, "{}", all[0].kind.title())?;
            for Finding { cents, reference, detail, .. } in all {
                let reference = reference.as_deref().unwrap_or("(no reference)");
                let text = format!("{reference}: {detail}").replace(char::is_control, " ");
                writeln!(f, "{:>14}  {text}", cents.decimal())?;
            }
            writeln!(f)?;
        }

        let mut line = |name: &str, cents: Cents, remark: &str| {
            writeln!(f, "{name:<36}{:>14}{remark}", cents.decimal())
        };
        line("Report, after fees", self.report_cents, "")?;
        line("Ledger, cash received less paid", self.ledger_cents, "")?;
        line("Difference", self.difference_cents, "")?;
        for Total { kind, explained, count, cents } in &self.totals {
            let remark = if *explained { "" } else { "  unexplained" };
            line(&format!("  {} ({count})", kind.title()), *cents, remark)?;
        }

        write!(f, "\nRows that match: {} of {}", self.matched, self.rows)?;
        if self.matched_without_reference > 0 {
            write!(f, ", {} of them by amount and day", self.matched_without_reference)?;
        }
        if self.rows_outside_period > 0 {
            write!(f, ". Rows outside the period: {}", self.rows_outside_period)?;
        }
        write!(f, ".")?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))?;
        if self.ok { write!(f, "\nNothing is unexplained.") } else { Ok(()) }
    }
}
