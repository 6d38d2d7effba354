//! The whole ledger's money and jobs, period by period.

use std::collections::BTreeMap;

use jobledger_projections::totals::{self, HOUR_MILLIS, Totals};
use jobledger_schema::{Cents, JobStatus, Timestamp, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AUDITORS;
use crate::{
    operations::{Call, input::Whole, operations},
    rules::Result,
};

const PERIODS_DEFAULT: i64 = 30;
const PERIODS_MAX: i64 = 366;
/// 5 January 1970.
const FIRST_MONDAY_MILLIS: i64 = 4 * 24 * HOUR_MILLIS;

operations! {
    GET = get(Input) -> TotalsView, "total.get", Get "/owner/totals"
        .reads("Reads what was held, charged and refunded over time, and counts {noun}s by status.")
        .by(AUDITORS);
}

words! {
    /// In UTC. A week begins on Monday.
    pub enum Interval {
        Hour = "hour",
        Day = "day",
        Week = "week",
    }
}

impl Interval {
    /// Where the `count` periods up to the one that holds `now` begin and end, oldest first.
    fn edges(self, count: i64, now: Timestamp) -> Vec<Timestamp> {
        let length = match self {
            Self::Hour => HOUR_MILLIS,
            Self::Day => 24 * HOUR_MILLIS,
            Self::Week => 7 * 24 * HOUR_MILLIS,
        };
        let start = now.millis() - (now.millis() - FIRST_MONDAY_MILLIS).rem_euclid(length);
        (1 - count..=1).map(|place| Timestamp::from_millis(start + place * length)).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The length of a period: `day` unless given.
    pub interval: Option<Interval>,
    /// How many periods, counting the current one: 30 unless given.
    pub periods: Option<Whole<1, PERIODS_MAX>>,
}

#[derive(Serialize, JsonSchema)]
pub struct TotalsView {
    #[schemars(extend("const" = "totals"))]
    object: &'static str,
    /// How many jobs have each status now.
    #[schemars(with = "BTreeMap<String, i64>")]
    pub jobs: BTreeMap<JobStatus, i64>,
    /// Oldest first. The last is not over yet.
    pub periods: Vec<Period>,
}

#[derive(Serialize, JsonSchema)]
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
    /// At the period's end.
    pub held_cents: Cents,
    /// During the period. Refunds do not reduce it.
    pub charged_cents: Cents,
    pub refunded_cents: Cents,
}

async fn get(call: Call, input: Input) -> Result<TotalsView> {
    let (db, count) = (&call.log().db, input.periods.map_or(PERIODS_DEFAULT, |count| count.0));
    let edges = input.interval.unwrap_or(Interval::Day).edges(count, call.now());
    let totals = totals::at(db, &edges).await?;
    let period = |(edges, totals): (&[Timestamp], &[Totals])| Period {
        from: edges[0],
        to: edges[1],
        held_cents: totals[1].held,
        charged_cents: totals[1].charged - totals[0].charged,
        refunded_cents: totals[1].refunded - totals[0].refunded,
    };
    let now = totals.last().copied().unwrap_or_default();
    Ok(TotalsView {
        object: "totals",
        jobs: JobStatus::ALL.iter().map(|&status| (status, now.jobs(status))).collect(),
        periods: edges.windows(2).zip(totals.windows(2)).map(period).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_begin_on_the_hour_at_midnight_or_on_monday() {
        let now = "2026-03-01T23:30:00Z".parse().unwrap();
        for (interval, expected) in [
            (Interval::Hour, ["03-01T22", "03-01T23", "03-02T00"]),
            (Interval::Day, ["02-28T00", "03-01T00", "03-02T00"]),
            (Interval::Week, ["02-16T00", "02-23T00", "03-02T00"]),
        ] {
            let edges = Vec::from_iter(interval.edges(2, now).iter().map(Timestamp::to_string));
            assert_eq!(edges, expected.map(|it| format!("2026-{it}:00:00.000Z")));
        }
    }
}
