//! When a failed delivery is tried again.
//!
//! Jitter and `Retry-After` only ever lengthen a delay, so the published table is a floor.

use std::{
    str::FromStr,
    sync::Arc,
    time::{Duration, SystemTime},
};

const DEFAULT: &str = "1s,5s,30s,2m,10m,30m,2h,5h,10h,24h,24h";
const RETRIES_MAX: usize = 100;
/// Also catches `5M`, which means months.
const DELAY_MAX: Duration = Duration::from_hours(7 * 24);
const RETRY_AFTER_MAX: Duration = Duration::from_hours(24);
const JITTER_SHARE_MAX: f64 = 0.1;

/// The delays between a delivery's attempts, parsed from a list such as `1s,5s,30s`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule(Arc<[Duration]>);

/// The text is not a list of delays.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MalformedSchedule {
    #[error("{0:?} is not a delay: write a list such as 1s,5s,30s,2m,2h")]
    NotADelay(String),
    #[error("{0:?} is longer than 7 days (m is minutes, M is months)")]
    TooLong(String),
    #[error("a schedule has at most {RETRIES_MAX} delays")]
    TooMany,
}

impl Schedule {
    /// The wait after a delivery's `failures`th failure, or `None` if that was its last chance.
    /// `chance` is between 0 and 1.
    pub(super) fn delay(&self, failures: u32, chance: f64) -> Option<Duration> {
        let delay = self.0.get(failures.checked_sub(1)? as usize)?;
        Some(*delay + delay.mul_f64(JITTER_SHARE_MAX * chance))
    }
}

impl Default for Schedule {
    fn default() -> Self {
        DEFAULT.parse().expect("the default schedule is well formed")
    }
}

impl FromStr for Schedule {
    type Err = MalformedSchedule;

    fn from_str(list: &str) -> Result<Self, MalformedSchedule> {
        if list.split(',').count() > RETRIES_MAX {
            return Err(MalformedSchedule::TooMany);
        }
        let delay = |text: &str| match humantime::parse_duration(text) {
            Ok(delay) if delay <= DELAY_MAX => Ok(delay),
            Ok(_) => Err(MalformedSchedule::TooLong(text.to_owned())),
            Err(_) => Err(MalformedSchedule::NotADelay(text.to_owned())),
        };
        list.split(',').map(str::trim).map(delay).collect::<Result<_, _>>().map(Self)
    }
}

/// The wait that a `Retry-After` header asks for, as seconds or as an HTTP date.
pub(super) fn retry_after(header: &str, now: SystemTime) -> Option<Duration> {
    let wait = match header.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(now).ok()?,
    };
    Some(wait.min(RETRY_AFTER_MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_the_published_table() {
        let schedule = Schedule::default();
        let seconds: Vec<_> = (1..).map_while(|n| schedule.delay(n, 0.0)).collect();
        let table = [1, 5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400, 86_400];
        assert_eq!(seconds, table.map(Duration::from_secs));
    }

    #[test]
    fn jitter_adds_up_to_a_tenth() {
        let schedule: Schedule = " 100ms , 10s".parse().unwrap();
        assert_eq!(schedule.delay(2, 1.0), Some(Duration::from_secs(11)));
    }

    #[test]
    fn a_bad_list_names_its_mistake() {
        let error = |list: &str| list.parse::<Schedule>().unwrap_err();
        assert_eq!(error("1s,5"), MalformedSchedule::NotADelay("5".into()));
        assert_eq!(error(""), MalformedSchedule::NotADelay(String::new()));
        assert_eq!(error("1s,5M"), MalformedSchedule::TooLong("5M".into()));
        assert_eq!(error(&["1s"; 101].join(",")), MalformedSchedule::TooMany);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = httpdate::parse_http_date("Sun, 25 Oct 2026 14:00:00 GMT").unwrap();
        for (header, seconds) in [
            ("90", Some(90)),
            ("Sun, 25 Oct 2026 14:02:00 GMT", Some(120)),
            ("18446744073709551615", Some(86_400)),
            ("Sun, 25 Oct 2026 13:00:00 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(retry_after(header, now), seconds.map(Duration::from_secs), "{header}");
        }
    }
}
