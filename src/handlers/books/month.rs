//! A month of the calendar.

use std::{fmt, str::FromStr};

use jiff::{ToSpan, civil::Date};
use jobledger_schema::Timestamp;

use super::Zone;

/// Its first day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(pub Date);

impl FromStr for Month {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let month = format!("{text}-01").parse().ok().map(Self);
        month.filter(|it| it.to_string() == text).ok_or("expected a month such as 2026-11")
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%Y-%m").fmt(f)
    }
}

impl Month {
    pub fn of(moment: Timestamp, zone: &Zone) -> Self {
        Self(zone.local(moment).date().first_of_month())
    }

    /// Such as `November 2026`.
    pub fn name(self) -> String {
        self.0.strftime("%B %Y").to_string()
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1.month()))
    }
}
