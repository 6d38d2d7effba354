//! Matching an uploaded report to `cash`, as `jobledger reconcile` does. Nothing is written.
//!
//! The server keeps no upload, so the page carries the files on in its form. A second try, with another
//! option or month, then needs no file chosen again.

use std::{cell::Cell as Counter, convert::Infallible, time::Duration};

use actix_web::web;
use askama::Template;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use bytes::Bytes;
use clap::ValueEnum;
use futures_util::{StreamExt, stream};
use jiff::tz::TimeZone;
use jobledger_schema::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    frame::{Console, Frame},
    months,
    text::{Count, Moment, Money},
    zones,
};
use crate::{
    handlers::books::{
        Boundary, Month, Zone,
        sheet::{self, Cell},
    },
    operations::{AnyOperation, Reply},
    reconcile::{self, Columns, Format, Outcome as Reconciled, Period, Report},
    rules::{Code, Error, Flaw},
    surfaces::{
        cash,
        http::{request, response},
        pages::{
            form::Form,
            multipart,
            visit::{Outcome, Problem, Result},
        },
    },
};

/// Of all the files together.
const REPORTS_MIB_MAX: usize = 4;
/// Room for new files beside those that the form carries on.
const BODY_BYTES_MAX: usize = (3 * REPORTS_MIB_MAX) << 20;
const TYPED_BYTES_MAX: usize = 16 << 10;
const TYPED_ARRIVES_WITHIN: Duration = Duration::from_secs(5);
const PARTS_MAX: usize = 64;
/// Of the books, at 100 payments each.
const READS_MAX: usize = 1000;
const REST_WHEN_LIMITED: Duration = Duration::from_millis(200);
const FINDINGS_SHOWN_MAX: usize = 200;
const COLUMNS: [&str; 4] = ["reference", "amount", "fee", "date"];

/// What the command says of its flags, and the same of this form's fields.
const IN_THE_FORM: [(&str, &str); 10] = [
    ("pass --columns reference=…,amount=…,fee=…,date=…", "name its columns under Options"),
    ("--columns names no fee", "no column of fees is named"),
    ("Pass --", "Under Options, choose --"),
    ("--decimal point", "“Point”"),
    ("--decimal comma", "“Comma”"),
    ("--dates day-first", "“Day first”"),
    ("--dates month-first", "“Month first”"),
    ("Check --from and --to: the day of --to is not included", "Check the month"),
    ("Name that file too", "Choose that file too"),
    (": name Stripe's", ": choose Stripe's"),
];

fn reworded(text: &str) -> String {
    IN_THE_FORM.iter().fold(text.into(), |text, (flag, words)| text.replace(flag, words))
}

#[derive(Clone)]
struct File {
    name: String,
    bytes: Bytes,
}

impl File {
    fn carried(&self) -> String {
        format!("{}.{}", BASE64.encode(&self.name), BASE64.encode(&self.bytes))
    }

    fn from_carried(text: &str) -> Option<Self> {
        let (name, bytes) = text.split_once('.')?;
        let name = String::from_utf8(BASE64.decode(name).ok()?).ok()?;
        Some(Self { name, bytes: BASE64.decode(bytes).ok()?.into() })
    }
}

#[derive(Template)]
#[template(path = "console/reconcile.html")]
struct ReconcilePage<'a> {
    frame: &'a Frame,
    form: &'a Form,
    files: &'a [File],
    month: Month,
    months: Vec<Month>,
    /// With where its period begins and ends.
    outcome: Option<(Reconciled, [Timestamp; 2])>,
}

impl ReconcilePage<'_> {
    fn needs_options(&self) -> bool {
        let is_set = |name: &&str| !self.form.value(name).is_empty();
        COLUMNS.iter().chain(&["decimal", "dates", "from", "to"]).any(is_set)
            || self.form.problem.as_ref().is_some_and(|it| it.reason.contains("nder Options"))
    }
}

pub async fn page(console: &mut Console<'_>) -> Outcome {
    let (mut form, mut files, mut outcome) = (Form::default(), Vec::new(), None);
    form.set("month", console.frame.typed("month"));
    if console.visit.is_post() {
        let read = read_form(console, &mut form).await;
        files = form.note(read).unwrap_or_default();
    }
    let console = &*console;
    let zone = form.value("tz").parse().unwrap_or_else(|_| zones::shown());
    let mut response = zones::showing(zone, async {
        if console.visit.is_post() && form.problem.is_none() {
            let reconciled = reconcile(console, &form, files.clone()).await;
            outcome = form.note(reconciled);
        }
        let frame = &console.frame;
        let month = frame.month_in(form.value("month")).unwrap_or(frame.this_month());
        if let Some((outcome, ends)) = outcome.as_ref().filter(|_| form.value("do") == "download") {
            return download(console, outcome, *ends);
        }
        let months = months::offered(console, Some(month)).await?;
        let page = ReconcilePage { frame, form: &form, files: &files, month, months, outcome };
        console.visit.show(form.status(), &page)
    })
    .await?;
    zones::remember(console, Some(form.value("tz")), &mut response);
    Ok(response)
}

/// Returns the files that were chosen, or else those that the form carried on.
async fn read_form(console: &mut Console<'_>, form: &mut Form) -> Result<Vec<File>> {
    let too_large = || {
        let reason = format!(
            "The files are over {REPORTS_MIB_MAX} MiB. Export a shorter period, or use the command \
             jobledger reconcile, which takes {} MiB.",
            reconcile::REPORT_BYTES_MAX >> 20
        );
        Error::refused(Code::BodyInvalid, reason).flaw(Flaw::TooLarge)
    };
    let visit = &mut console.visit;
    let boundary =
        multipart::boundary(visit).ok_or_else(|| request::unreadable("it is no form"))?;
    let mut payload = visit.take_body()?;
    let is_too_large =
        |it: &Error| matches!(it.refusal().and_then(|it| it.flaw), Some(Flaw::TooLarge));
    let files = match request::bytes_up_to(BODY_BYTES_MAX, visit.http, &mut payload).await {
        Err(error) if is_too_large(&error) => {
            // Only for what was typed: it fails where the first file is cut off.
            read_parts(start_of(&mut payload).await, boundary, form).await.ok();
            return Err(too_large().into());
        }
        body => read_parts(body?, boundary, form).await?,
    };
    let size: usize = files.iter().map(|it| it.bytes.len()).sum();
    if size > REPORTS_MIB_MAX << 20 { Err(too_large().into()) } else { Ok(files) }
}

/// Enough of a body to hold the fields that come before its files.
async fn start_of(payload: &mut web::Payload) -> Bytes {
    let (mut start, deadline) = (Vec::new(), Instant::now() + TYPED_ARRIVES_WITHIN);
    while start.len() < TYPED_BYTES_MAX
        && let Ok(Some(Ok(piece))) = timeout_at(deadline, payload.next()).await
    {
        start.extend_from_slice(&piece);
    }
    start.into()
}

async fn read_parts(body: Bytes, boundary: String, form: &mut Form) -> Result<Vec<File>> {
    let mut parts = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let (mut chosen, mut carried) = (Vec::new(), Vec::new());
    for _ in 0..PARTS_MAX {
        let Some(part) = parts.next_field().await.map_err(request::unreadable)? else {
            return Ok(if chosen.is_empty() { carried } else { chosen });
        };
        let field = format!("{:.255}", part.name().unwrap_or_default());
        // A file field that was left empty has an empty name.
        let name = part.file_name().filter(|it| !it.is_empty()).map(|it| format!("{it:.255}"));
        let bytes = part.bytes().await.map_err(request::unreadable)?;
        match name {
            Some(name) => chosen.push(File { name, bytes }),
            None if field == "carried" => {
                let file = File::from_carried(&String::from_utf8_lossy(&bytes));
                carried.push(file.ok_or_else(|| request::unreadable("a file in it is damaged"))?);
            }
            None => form.set(&field, &format!("{:.255}", String::from_utf8_lossy(&bytes))),
        }
    }
    Err(request::unreadable(format!("it has more than {PARTS_MAX} fields and files")).into())
}

fn invalid(field: &str, reason: impl AsRef<str>) -> Problem {
    Error::invalid(field, reworded(reason.as_ref())).into()
}

fn period(frame: &Frame, form: &Form) -> Result<Period> {
    let name = Some(form.value("tz")).filter(|it| !it.is_empty());
    let zone = name.map_or(Ok(zones::shown()), str::parse::<Zone>);
    let zone = zone.map_err(|_| invalid("tz", "Choose a time zone from the list."))?;
    let month = frame.month_in(form.value("month"))?;
    let end = |field, otherwise: Month| -> Result<_> {
        let end = match form.value(field) {
            "" => Boundary::Day(otherwise.0),
            text => text.parse().map_err(|_| invalid(field, format!("“{text}” is not a date.")))?,
        };
        Ok(end.time(&zone, field)?)
    };
    let (from, to) = (end("from", month)?, end("to", month.next())?);
    if to <= from {
        return Err(invalid(
            "to",
            "The period must end after it begins. See the dates under Options.",
        ));
    }
    Ok(Period { from, to, zone: TimeZone::get(zone.name()).map_err(Error::fault)? })
}

fn format(form: &Form) -> Result<Format> {
    fn choice<T: ValueEnum>(form: &Form, field: &str) -> Result<Option<T>> {
        let text = Some(form.value(field)).filter(|it| !it.is_empty());
        text.map(|it| T::from_str(it, true).map_err(|cause| invalid(field, cause))).transpose()
    }
    let names =
        COLUMNS.map(|field| Some(form.value(field).into()).filter(|it: &String| !it.is_empty()));
    let columns = match names {
        [None, None, None, None] => None,
        names => Some(Columns::named(names).ok_or_else(|| {
            invalid("reference", "Under Options, name the columns of both reference and amount.")
        })?),
    };
    Ok(Format { columns, decimal: choice(form, "decimal")?, dates: choice(form, "dates")? })
}

async fn reconcile(
    console: &Console<'_>,
    form: &Form,
    files: Vec<File>,
) -> Result<(Reconciled, [Timestamp; 2])> {
    if files.is_empty() {
        return Err(invalid("report", "Choose the processor’s report, as a CSV file."));
    }
    let (period, format) = (period(&console.frame, form)?, format(form)?);
    let reports = web::block(move || {
        let read = |File { name, bytes }: &File| {
            let report = Report::read(name, bytes, &format);
            report.map_err(|why| invalid("report", format!("{name} cannot be read: {why}.")))
        };
        files.iter().map(read).collect::<Result<Vec<_>>>()
    });
    let (reports, reads) = (reports.await.map_err(Error::fault)??, Counter::new(0));
    let books = cash::read_books(&period, async |operation, arguments| {
        read_counted(console, &reads, operation, arguments).await
    });
    let (books, ends) = (books.await?, [period.from, period.to]);
    let outcome = web::block(move || reconcile::reconcile(&reports, &books, &period)).await;
    let unfit = |why| invalid("report", format!("This cannot be reconciled: {why}."));
    Ok((outcome.map_err(Error::fault)?.map_err(unfit)?, ends))
}

async fn read_counted(
    console: &Console<'_>,
    reads: &Counter<usize>,
    operation: &'static AnyOperation,
    arguments: Value,
) -> Result<Value> {
    while reads.replace(reads.get() + 1) < READS_MAX {
        match console.visit.json(operation, arguments.clone()).await {
            Err(it) if it.code == Code::RateLimited => tokio::time::sleep(REST_WHEN_LIMITED).await,
            answer => return answer,
        }
    }
    let reason = "Too many payments were recorded in and since this period for a page to read. \
                  Use the command jobledger reconcile.";
    Err(invalid("month", reason))
}

fn download(console: &Console<'_>, outcome: &Reconciled, ends: [Timestamp; 2]) -> Outcome {
    let columns =
        ["kind", "explained", "amount_usd", "reference", "file", "line", "payment", "detail"];
    let rows = outcome.findings.iter().map(|it| {
        [
            Cell::text(it.kind.title()),
            Cell::text(it.kind.is_explained()),
            Cell::dollars(it.cents),
            Cell::optional(it.reference.as_ref()),
            Cell::optional(it.file.as_ref()),
            Cell::optional(it.line),
            Cell::optional(it.payment),
            Cell::text(&it.detail),
        ]
    });
    let name = sheet::name("findings", ends.map(Some), &zones::shown());
    let rows = stream::iter([Ok(Vec::from_iter(rows))]);
    let Reply::<()>::Body(sheet) = sheet::reply(name, columns, rows) else {
        return Err(Error::fault("a sheet has no body").into());
    };
    Ok(response::write(console.visit.node.answer(200, sheet), false, false))
}
