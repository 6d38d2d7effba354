//! A length of time that remembers its unit: a seller who wrote `48h` promises "48 hours".
//!
//! Months and years have no fixed length, so they are refused rather than averaged.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text::deserialize_parsed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Unit {
    symbol: &'static str,
    word: &'static str,
    millis: u64,
}

const MILLISECOND: Unit = Unit { symbol: "ms", word: "millisecond", millis: 1 };
const SECOND: Unit = Unit { symbol: "s", word: "second", millis: 1000 };
const MINUTE: Unit = Unit { symbol: "m", word: "minute", millis: 60 * SECOND.millis };
const HOUR: Unit = Unit { symbol: "h", word: "hour", millis: 60 * MINUTE.millis };
const DAY: Unit = Unit { symbol: "d", word: "day", millis: 24 * HOUR.millis };
const WEEK: Unit = Unit { symbol: "w", word: "week", millis: 7 * DAY.millis };
const UNITS_LONGEST_FIRST: [Unit; 6] = [WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND];

const SPAN_MAX: Span = Span::days(3650);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadSpan {
    #[error("Write a number and a unit (ms, s, m, h, d or w), such as \"48h\" or \"7d\".")]
    Malformed,
    #[error("M could be minutes or months. Write minutes as \"30m\" and months as days, \"30d\".")]
    MinutesOrMonths,
    #[error("Months and years vary in length. Write days, such as \"30d\".")]
    NoFixedLength,
    #[error("Write a time that is longer than zero and at most \"{SPAN_MAX}\".")]
    OutOfRange,
}

/// A positive length of time in one unit, such as `48h` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    count: u64,
    unit: Unit,
}

impl Span {
    pub(super) const fn hours(count: u64) -> Self {
        Self { count, unit: HOUR }
    }

    pub(super) const fn days(count: u64) -> Self {
        Self { count, unit: DAY }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.count * self.unit.millis)
    }

    /// As a sentence has it: `48 hours`, `1 day`.
    pub fn in_words(&self) -> String {
        format!("{} {}{}", self.count, self.unit.word, if self.count == 1 { "" } else { "s" })
    }
}

fn unit_named(word: &str) -> Result<Unit, BadSpan> {
    if word == "M" {
        return Err(BadSpan::MinutesOrMonths);
    }
    let length = humantime::parse_duration(&format!("1{}", word.to_lowercase()));
    let millis = length.or(Err(BadSpan::Malformed))?.as_millis();
    let unit = UNITS_LONGEST_FIRST.into_iter().find(|unit| u128::from(unit.millis) == millis);
    unit.ok_or(if millis == 0 { BadSpan::Malformed } else { BadSpan::NoFixedLength })
}

/// Several units, or a fraction, become a whole number of a shorter unit: `1h 30m` is `90m`.
impl FromStr for Span {
    type Err = BadSpan;

    fn from_str(text: &str) -> Result<Self, BadSpan> {
        let pieces = |is_part: fn(char) -> bool| {
            text.split(move |c| !is_part(c)).filter(|piece| !piece.is_empty())
        };
        let units = pieces(char::is_alphabetic).map(unit_named).collect::<Result<Vec<_>, _>>()?;
        // humantime would read "1 2h" as twelve hours.
        if pieces(|c| c.is_ascii_digit() || c == '.').count() != units.len() {
            return Err(BadSpan::Malformed);
        }
        let shortest = units.iter().map(|unit| unit.millis).min().ok_or(BadSpan::Malformed)?;
        let duration = match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) => duration,
            Err(humantime::DurationError::NumberOverflow) => return Err(BadSpan::OutOfRange),
            Err(_) => return Err(BadSpan::Malformed),
        };
        if duration.is_zero() || duration > SPAN_MAX.duration() {
            return Err(BadSpan::OutOfRange);
        }
        let millis = duration.as_millis() as u64;
        UNITS_LONGEST_FIRST
            .into_iter()
            .filter(|unit| unit.millis <= shortest)
            .map(|unit| Self { count: millis / unit.millis, unit })
            .find(|span| span.duration() == duration)
            .ok_or(BadSpan::Malformed)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.count, self.unit.symbol)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, "a length of time such as 48h")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_keeps_its_unit_however_it_was_typed() {
        for (typed, written, seconds) in [
            ("48h", "48h", 172_800.0),
            (" 48 H ", "48h", 172_800.0),
            ("048 Hours", "48h", 172_800.0),
            ("7 days", "7d", 604_800.0),
            ("2w", "2w", 1_209_600.0),
            ("30 MIN", "30m", 1800.0),
            ("1h 30m", "90m", 5400.0),
            ("1.5d", "36h", 129_600.0),
            ("250ms", "250ms", 0.25),
        ] {
            let span: Span = typed.parse().unwrap();
            assert_eq!(
                (span.to_string(), span.duration().as_secs_f64()),
                (written.into(), seconds)
            );
            assert_eq!(written.parse(), Ok(span));
        }
    }

    #[test]
    fn a_span_that_is_unclear_or_absurd_is_refused_by_cause() {
        use BadSpan::*;
        for (cause, typed) in [
            (Malformed, &["", "48", "h", "-1h", "1 2h", "1,5h", "5ns", "1.5ms", "2 work days"][..]),
            (MinutesOrMonths, &["3M", "1H 30M"]),
            (NoFixedLength, &["1 month", "2y"]),
            (OutOfRange, &["0s", "3651d", "99999999999999999999999d"]),
        ] {
            for text in typed {
                assert_eq!(text.parse::<Span>(), Err(cause), "{text}");
            }
        }
    }
}
