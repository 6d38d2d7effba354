//! `reconcile`: reads the reports, and the books from a running server.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use jobledger_schema::Role;

use super::{print, remote::Target};
use crate::{
    handlers::books::{Boundary, Zone},
    reconcile::{
        Columns, DateOrder, DecimalMark, Format, Period, REPORT_BYTES_MAX, Report, reconcile,
    },
    surfaces::cash,
};

#[derive(Args)]
pub struct Reconcile {
    /// The processor's report, as CSV. Several are read as one, such as Stripe's activity and payouts
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The period's first day, or a time
    #[arg(long, value_name = "DATE")]
    from: Boundary,
    /// The day after its last, or a time
    #[arg(long, value_name = "DATE")]
    to: Boundary,
    /// The time zone of the period, and of the report's times
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    /// The header's names, unless the report is Stripe's: reference=…,amount=…,fee=…,date=…
    #[arg(long, value_name = "NAMES")]
    columns: Option<Columns>,
    /// The mark before the cents, if the report leaves it in doubt
    #[arg(long, value_enum, ignore_case = true, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// The order of a date such as 03/11/2026, if the report leaves it in doubt
    #[arg(long, value_enum, ignore_case = true, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Reconcile {
    pub async fn run(self) -> Result<()> {
        let (from, to) = (self.from.time(&self.tz, "from")?, self.to.time(&self.tz, "to")?);
        ensure!(from < to, "--to must be after --from: the day of --to is not included");
        let period = Period { from, to, zone: TimeZone::get(self.tz.name())? };
        let format = Format { columns: self.columns, decimal: self.decimal, dates: self.dates };
        let read = |path: &PathBuf| {
            read_report(path, &format).with_context(|| format!("cannot read {}", path.display()))
        };
        let reports = self.reports.iter().map(read).collect::<Result<Vec<_>>>()?;
        let remote = self.target.find(Role::Operator)?;
        let read = async |operation, arguments| remote.read(operation, arguments).await;
        let books = cash::read_books(&period, read).await?;
        let outcome = reconcile(&reports, &books, &period)?;
        match self.json {
            true => print(serde_json::to_string_pretty(&outcome)?)?,
            false => print(&outcome)?,
        }
        ensure!(outcome.ok, "it does not reconcile: {} unexplained", outcome.unexplained());
        Ok(())
    }
}

fn read_report(path: &Path, format: &Format) -> Result<Report> {
    let mut bytes = Vec::new();
    File::open(path)?.take(REPORT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    Report::read(&path.display().to_string(), &bytes, format)
}
