//! The first page: money over time, jobs by status, and the watches that are furthest behind.

use std::{cmp::Reverse, collections::BTreeMap};

use askama::Template;
use jobledger_schema::{Cents, JobStatus};
use serde::Deserialize;
use serde_json::json;

use super::{
    chart::{Chart, Period},
    frame::{Console, Frame, Listed},
    text::{Count, Moment, Money},
    watches::Watch,
};
use crate::surfaces::pages::{visit::Outcome, words::label};

const WATCHES_READ_MAX: usize = 100;
const WATCHES_SHOWN_MAX: usize = 5;

struct Range {
    id: &'static str,
    name: &'static str,
    interval: &'static str,
    periods: u32,
    /// How a period's start is written.
    pattern: &'static str,
}

const RANGES: &[Range] = &[
    Range { id: "24h", name: "24 hours", interval: "hour", periods: 24, pattern: "%H:%M" },
    Range { id: "30d", name: "30 days", interval: "day", periods: 30, pattern: "%-d %b" },
    Range { id: "90d", name: "90 days", interval: "day", periods: 90, pattern: "%-d %b" },
    Range { id: "52w", name: "52 weeks", interval: "week", periods: 52, pattern: "%-d %b" },
];
const USUAL_RANGE: &Range = &RANGES[1];

#[derive(Deserialize)]
struct Totals {
    jobs: BTreeMap<JobStatus, i64>,
    periods: Vec<Period>,
}

#[derive(Template)]
#[template(path = "console/overview.html")]
struct OverviewPage<'a> {
    frame: &'a Frame,
    range: &'a Range,
    held: Cents,
    charged: Cents,
    refunded: Cents,
    chart: Chart,
    job_count: i64,
    jobs: BTreeMap<JobStatus, i64>,
    watches: Listed<Watch>,
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let range = RANGES.iter().find(|it| it.id == frame.typed("range")).unwrap_or(USUAL_RANGE);
    let wanted = json!({ "interval": range.interval, "periods": range.periods });
    let Totals { jobs, periods } = visit.call("total.get", wanted).await?;
    let mut watches: Listed<Watch> =
        visit.call("watch.lag", json!({ "limit": WATCHES_READ_MAX })).await?;
    watches.data.sort_by_key(|it| Reverse((it.lag_seconds, it.failed)));
    watches.data.truncate(WATCHES_SHOWN_MAX);
    let sum = |of: fn(&Period) -> Cents| periods.iter().map(of).fold(Cents::ZERO, |a, b| a + b);
    console.show(&OverviewPage {
        frame,
        range,
        held: periods.last().map_or(Cents::ZERO, |it| it.held_cents),
        charged: sum(|it| it.charged_cents),
        refunded: sum(|it| it.refunded_cents),
        chart: Chart::new(periods),
        job_count: jobs.values().sum(),
        jobs,
        watches,
    })
}
