//! The ledger's time: the database's clock, as far as this node's monotonic one bears it out.
//!
//! It never goes back, because `created` must not. So one wrong reading in the future would stay for
//! good, with every deadline before it fired, and a long step forward has to last before it counts.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use jobledger_schema::Timestamp;

use super::Head;

const STEP_BELIEVED_MAX: Duration = Duration::from_secs(5 * 60);
const STEP_DOUBTED_FOR: Duration = Duration::from_secs(10 * 60);
/// For one reading, which may only be late: a frozen node gets its answer long after it was given.
const SLOWING_MAX: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Clock(Arc<Mutex<Reckoning>>);

struct Reckoning {
    /// The ledger's time was `time` at `at`.
    time: SystemTime,
    at: Instant,
    doubts_since: Option<Instant>,
    /// How far the database's clock was ahead of it, in seconds.
    offset: f64,
}

impl Clock {
    /// A node that starts during a step has only its machine's own time as a second opinion.
    pub fn start(head: &Head) -> Self {
        let earlier = SystemTime::now().min(head.database_time.into());
        let clock = Self(Arc::new(Mutex::new(Reckoning::new(earlier, Instant::now()))));
        clock.read(head);
        clock
    }

    fn reckoning(&self) -> MutexGuard<'_, Reckoning> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The time, run on from the last reading.
    pub fn now(&self) -> Timestamp {
        let reckoning = self.reckoning();
        (reckoning.time + reckoning.at.elapsed()).into()
    }

    /// Takes in a head that was just read, and gives the time, which is not before its last event.
    pub fn read(&self, head: &Head) -> Timestamp {
        let (database, last_event) = (head.database_time.into(), head.created.into());
        self.reckoning().read(database, last_event, Instant::now()).into()
    }

    /// Seconds that the database's clock is ahead of the ledger's time, or behind if negative.
    pub fn offset(&self) -> f64 {
        self.reckoning().offset
    }
}

impl Reckoning {
    fn new(time: SystemTime, at: Instant) -> Self {
        Self { time, at, doubts_since: None, offset: 0.0 }
    }

    fn read(&mut self, database: SystemTime, last_event: SystemTime, now: Instant) -> SystemTime {
        let elapsed = now - self.at;
        let expected = (self.time + elapsed).max(last_event);
        let time = match database.duration_since(expected) {
            Ok(step) if self.doubts(step, now) => expected,
            Ok(_) => database,
            // At half speed the database's clock catches up, and meanwhile leases still run out.
            Err(_) => {
                self.doubts(Duration::ZERO, now);
                (self.time + elapsed - (elapsed / 2).min(SLOWING_MAX)).max(last_event).max(database)
            }
        };
        let offset = match database.duration_since(time) {
            Ok(ahead) => ahead.as_secs_f64(),
            Err(behind) => -behind.duration().as_secs_f64(),
        };
        let is_far_behind = |offset: f64| offset < -STEP_BELIEVED_MAX.as_secs_f64();
        if is_far_behind(offset) && !is_far_behind(self.offset) {
            tracing::warn!(
                "the database's clock is {:.0} s behind the ledger's time, which runs at half \
                 speed until they meet",
                -offset
            );
        }
        (self.time, self.at, self.offset) = (time, now, offset);
        time
    }

    /// Whether a reading that is `step` ahead is not to be believed yet.
    fn doubts(&mut self, step: Duration, now: Instant) -> bool {
        let seconds = step.as_secs();
        match (step > STEP_BELIEVED_MAX, self.doubts_since) {
            (false, None) => {}
            (false, Some(_)) => {
                tracing::info!("the database's clock is no longer ahead");
                self.doubts_since = None;
            }
            (true, None) => {
                tracing::warn!(
                    "the database's clock stepped {seconds} s ahead: time runs on without it, \
                     unless that lasts ten minutes"
                );
                self.doubts_since = Some(now);
            }
            (true, Some(since)) if now - since < STEP_DOUBTED_FOR => {}
            (true, Some(_)) => {
                tracing::warn!("the database's clock has stayed {seconds} s ahead: following it");
                self.doubts_since = None;
            }
        }
        self.doubts_since.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600;

    /// Reads once a second, as the database's clock is `error(second)` seconds wrong, and gives how
    /// wrong the ledger's time was each time.
    fn errors(seconds: u64, error: impl Fn(u64) -> i64) -> Vec<i64> {
        let (began, real) = (Instant::now(), |second| 1_800_000_000 + second as i64);
        let moment = |seconds: i64| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds as u64);
        let (mut reckoning, mut last) = (Reckoning::new(moment(real(0)), began), moment(0));
        let mut read = |second| {
            let database = moment(real(second) + error(second));
            let time = reckoning.read(database, last, began + Duration::from_secs(second));
            assert!(time >= last, "time went back at second {second}");
            last = time;
            Timestamp::from(time).millis() / 1000 - real(second)
        };
        (0..seconds).map(&mut read).collect()
    }

    #[test]
    fn a_long_step_that_is_taken_back_within_ten_minutes_never_counts() {
        for step in [301, HOUR, 365 * 24 * HOUR] {
            let twice = |second| if (10..600).contains(&(second % 700)) { step } else { 0 };
            assert!(errors(1400, twice).iter().all(|&error| error == 0), "{step}");
        }
    }

    #[test]
    fn a_long_step_counts_once_it_has_lasted_ten_minutes_and_a_short_one_at_once() {
        let long = errors(700, |second| if second >= 10 { HOUR } else { 0 });
        assert_eq!([long[609], long[610], long[699]], [0, HOUR, HOUR]);
        assert_eq!(errors(11, |second| if second >= 10 { 300 } else { 0 })[10], 300);
    }

    #[test]
    fn ahead_of_the_database_time_runs_on_at_half_speed_until_they_meet() {
        let errors = errors(300, |second| if second == 10 { 100 } else { 0 });
        assert_eq!([errors[10], errors[110], errors[210], errors[299]], [100, 50, 0, 0]);
    }

    #[test]
    fn a_reading_that_arrives_late_does_not_make_the_next_look_like_a_step() {
        let (time, at, hour) = (SystemTime::now(), Instant::now(), Duration::from_secs(3600));
        let mut reckoning = Reckoning::new(time, at);
        reckoning.read(time, time, at + hour);
        assert_eq!(reckoning.read(time + hour, time, at + hour), time + hour);
    }
}
