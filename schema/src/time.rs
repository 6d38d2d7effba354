//! Moments, to the millisecond.

use std::{
    borrow::Cow,
    fmt, ops,
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::{
    SignedDuration, Span,
    civil::{Date, DateTime},
    fmt::temporal::{DateTimePrinter, Pieces},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{brand::is_date, text::deserialize_parsed};

/// jiff's own moments end a day short of [`Timestamp::MAX`], so this counts in its calendar instead.
const START: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A moment in UTC: RFC 3339 with milliseconds in JSON, `timestamptz` in the database.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The last moment that RFC 3339 can write. Later ones are held here.
    pub const MAX: Self = Self(253_402_300_799_999);

    pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    /// This machine's time, which decides nothing: deadlines go by the ledger's.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_millis(millis_since_1970: i64) -> Self {
        Self(millis_since_1970.clamp(0, Self::MAX.0))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// What a clock in UTC shows.
    pub fn in_utc(self) -> DateTime {
        START.saturating_add(SignedDuration::from_millis(self.0))
    }

    fn from_utc(shown: DateTime) -> Self {
        Self::from_millis(shown.duration_since(START).as_millis() as i64)
    }

    /// The day in UTC, as `YYYY-MM-DD`.
    pub fn date(self) -> String {
        self.in_utc().date().to_string()
    }

    fn rfc3339(self) -> String {
        let mut text = String::with_capacity("2026-10-25T14:02:11.000Z".len());
        DateTimePrinter::new().precision(Some(3)).print_datetime(&self.in_utc(), &mut text).ok();
        text + "Z"
    }

    /// The last moment in UTC of a day written as `YYYY-MM-DD`.
    pub fn end_of_day(date: &str) -> Option<Self> {
        let day: Date = date.parse().ok().filter(|_| is_date(date))?;
        Some(Self::from_utc(day.at(23, 59, 59, 999_000_000)))
    }

    /// The same time and day some months on, or the last day of a month that is too short.
    pub fn plus_months(self, months: u32) -> Self {
        let later = Span::new().try_months(months).and_then(|it| self.in_utc().checked_add(it));
        later.map_or(Self::MAX, Self::from_utc)
    }

    /// How many whole months after `earlier` this is, as [`Timestamp::plus_months`] counts them.
    pub fn months_since(self, earlier: Self) -> u32 {
        let month = |day: DateTime| day.year() as u32 * 12 + day.month() as u32;
        let months = month(self.in_utc()).saturating_sub(month(earlier.in_utc()));
        months.saturating_sub((earlier.plus_months(months) > self).into())
    }

    /// How long after `earlier` this is; zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self::from_millis(self.0.saturating_add(millis))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0 - i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(moment: SystemTime) -> Self {
        Self(0) + moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(moment: Timestamp) -> Self {
        Self::UNIX_EPOCH + moment.since(Timestamp(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rfc3339())
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = Pieces::parse(text).ok().and_then(|it| {
            let ahead = it.to_numeric_offset()?.duration_since(jiff::tz::Offset::UTC);
            Some(Self::from_utc(it.date().to_datetime(it.time()?).saturating_sub(ahead)))
        });
        moment.ok_or("expected a time such as 2026-10-25T14:02:11Z")
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, "a time such as 2026-10-25T14:02:11Z")
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

mod sql {
    use std::{error::Error, time::SystemTime};

    use bytes::BytesMut;
    use postgres_types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

    use super::Timestamp;

    type Failure = Box<dyn Error + Sync + Send>;

    impl ToSql for Timestamp {
        fn to_sql(&self, column: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
            SystemTime::from(*self).to_sql(column, out)
        }

        accepts!(TIMESTAMPTZ);
        to_sql_checked!();
    }

    impl FromSql<'_> for Timestamp {
        fn from_sql(column: &Type, raw: &[u8]) -> Result<Self, Failure> {
            SystemTime::from_sql(column, raw).map(Self::from)
        }

        accepts!(TIMESTAMPTZ);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_written_in_utc_with_milliseconds() {
        let moment: Timestamp = "2026-10-25T16:02:11+02:00".parse().unwrap();
        assert_eq!(moment.to_string(), "2026-10-25T14:02:11.000Z");
    }

    #[test]
    fn a_moment_needs_its_time_and_its_offset() {
        for text in ["2026-10-25", "2026-10-25T14:02:11", "2026-02-30T14:02:11Z"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }

    #[test]
    fn months_count_from_the_first_day_and_not_from_a_short_months_last() {
        let first: Timestamp = "2028-01-31T09:00:00Z".parse().unwrap();
        let days = [1, 2, 3, 13].map(|months| first.plus_months(months).date());
        assert_eq!(days, ["2028-02-29", "2028-03-31", "2028-04-30", "2029-02-28"]);
        for months in 1..50 {
            let start = first.plus_months(months);
            assert_eq!(start.months_since(first), months);
            assert_eq!((start - Duration::from_millis(1)).months_since(first), months - 1);
        }
    }

    #[test]
    fn the_far_future_can_still_be_written_and_read() {
        let far = Timestamp::now() + Duration::MAX;
        assert_eq!(far.to_string().parse(), Ok(Timestamp::MAX));
    }
}
