//! The months that a list offers: those that the ledger has seen, in the zone that is shown.

use std::{iter::successors, time::Duration};

use super::{
    events::{Actor, Event},
    frame::{Console, Frame},
    zones,
};
use crate::{
    handlers::{books::Month, selection::ListInput},
    operations::input::Whole,
    rules::Error,
    surfaces::pages::visit::Result,
};

/// From UTC−12 to UTC+14.
const ZONES_APART_MAX: Duration = Duration::from_secs(26 * 60 * 60);

/// Newest first. `chosen` is among them, even if it is from before the ledger.
pub async fn offered(console: &Console<'_>, chosen: Option<Month>) -> Result<Vec<Month>> {
    let input = ListInput { limit: Some(Whole(1)), seek: Some(true), ..ListInput::default() };
    let opened = Event::<Actor>::list(&console.visit, input).await?.data.pop();
    let present = console.frame.this_month();
    let first = opened.map_or(present, |event| Month::of(event.created, &zones::shown()));
    let all = successors(Some(first), |it| Some(it.next()).filter(|it| *it <= present));
    let mut months = Vec::from_iter(chosen.filter(|it| *it < first).into_iter().chain(all));
    months.reverse();
    Ok(months)
}

impl Frame {
    pub fn this_month(&self) -> Month {
        Month::of(self.now, &zones::shown())
    }

    /// The present one, if `text` is blank, or is from the list of a zone that is already in the next.
    pub fn month_in(&self, text: &str) -> Result<Month> {
        let latest_anywhere = Month::of(self.now + ZONES_APART_MAX, &zones::shown());
        let reason = match text.parse::<Month>() {
            _ if text.is_empty() => return Ok(self.this_month()),
            Ok(month) if month <= self.this_month() => return Ok(month),
            Ok(month) if month <= latest_anywhere => return Ok(self.this_month()),
            Ok(month) => format!("{} has not begun.", month.name()),
            Err(_) => format!("“{text:.100}” is not a month such as 2026-11."),
        };
        Err(Error::invalid("month", reason).into())
    }
}
