//! The first page: money over time, jobs by status, and the watches that need a look.

use std::{cmp::Reverse, collections::BTreeMap};

use askama::Template;
use jobledger_schema::{
    Cents, JobStatus,
    WatchCondition::{Disabled, Failing},
};

use super::{
    chart::Chart,
    frame::{Console, Frame},
    text::{Count, Moment, Money},
};
use crate::{
    handlers::{
        totals::{
            self,
            Interval::{self, Day, Hour, Week},
            Period,
        },
        watches::{self, lag::LagView},
    },
    operations::input::Whole,
    surfaces::pages::{
        visit::{Outcome, Result},
        words::label,
    },
};

const WATCHES_READ_MAX: i64 = 100;
const WATCHES_SHOWN_MAX: usize = 5;

struct Range {
    id: &'static str,
    name: &'static str,
    interval: Interval,
    periods: i64,
    /// How a period's start is written.
    pattern: &'static str,
}

const RANGES: &[Range] = &[
    Range { id: "24h", name: "24 hours", interval: Hour, periods: 24, pattern: "%H:%M" },
    Range { id: "30d", name: "30 days", interval: Day, periods: 30, pattern: "%-d %b" },
    Range { id: "90d", name: "90 days", interval: Day, periods: 90, pattern: "%-d %b" },
    Range { id: "52w", name: "52 weeks", interval: Week, periods: 52, pattern: "%-d %b" },
];
const USUAL_RANGE: &Range = &RANGES[1];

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
    watches: Vec<LagView>,
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let range = RANGES.iter().find(|it| it.id == frame.typed("range")).unwrap_or(USUAL_RANGE);
    let input = totals::Input {
        interval: Some(range.interval),
        periods: Some(Whole(range.periods)),
        tz: Some(frame.zone()?),
        ..Default::default()
    };
    let totals = visit.call(&totals::GET, input).await?;
    let (jobs, periods) = (totals.jobs, totals.periods);
    let watches = watches_to_look_at(console).await?;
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

/// Those in trouble, however old, and then the newest. Each group has the furthest behind first.
async fn watches_to_look_at(console: &Console<'_>) -> Result<Vec<LagView>> {
    let mut shown = Vec::<LagView>::new();
    for status in [Some(Failing), Some(Disabled), None] {
        if shown.len() < WATCHES_SHOWN_MAX {
            let input = watches::ListInput {
                buyer: None,
                status,
                limit: Some(Whole(WATCHES_READ_MAX)),
                starting_after: None,
            };
            let mut found = console.visit.call(&watches::LAG, input).await?.data;
            found.retain(|it| shown.iter().all(|earlier| earlier.watch.id != it.watch.id));
            found.sort_by_key(|it| Reverse((it.lag_seconds, it.watch.failed)));
            shown.extend(found);
        }
    }
    shown.truncate(WATCHES_SHOWN_MAX);
    Ok(shown)
}
