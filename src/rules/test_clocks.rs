//! Test clocks: time that moves only when its buyer says so.
//!
//! An advance is a goal in the log, and then as many rounds as it takes. Any node may run the next
//! round, so one that dies loses nothing, and no round keeps other callers waiting for long.

use std::time::Duration;

use jobledger_projections::{Contradiction, Need, Search, test_clocks::TestClock};
use jobledger_schema::{Mode, TestClockId, Timestamp, event::facts::*};

use super::{
    Code, Decision, Draft, Error, NextCall, Result, Rule,
    timers::{self, Round},
};

pub const TIMERS_PER_ADVANCE_MAX: usize = 10_000;
/// The start of the year 9000, which leaves room for every deadline after it.
const MILLIS_MAX: i64 = 221_845_392_000_000;

pub fn require_test_mode(mode: Mode, what: &str) -> Result {
    let refuse = || Error::refused(Code::NotLive, format!("{what} are for test mode only."));
    if mode == Mode::Test { Ok(()) } else { Err(refuse()) }
}

fn require_in_range(time: Timestamp, param: &str) -> Result {
    let reason = "A test clock's time must be after the start of 1970 and before the year 9000.";
    let is_in_range = (1..MILLIS_MAX).contains(&time.millis());
    if is_in_range { Ok(()) } else { Err(Error::invalid(param, reason)) }
}

pub fn create(frozen_at: Option<Timestamp>) -> Rule<TestClockId> {
    Rule::plain(move |decision| {
        let (test_clock, frozen_at) = (decision.new_id(), frozen_at.unwrap_or(decision.now()));
        require_in_range(frozen_at, "frozen_at")?;
        let created = Draft::new(TestClockCreated { test_clock, frozen_at });
        decision.emit(created.for_buyer(decision.origin().buyer))?;
        Ok(test_clock)
    })
}

/// A test clock of the command's buyer.
pub fn own<'d>(decision: &'d Decision, id: TestClockId) -> Result<&'d TestClock> {
    let found = decision.state().test_clocks.find(&id)?;
    found.filter(|it| Some(it.buyer) == decision.origin().buyer).ok_or_else(|| Error::not_found(id))
}

#[derive(Debug, Clone, Copy)]
pub enum Goal {
    By(Duration),
    To(Timestamp),
}

impl Goal {
    pub fn for_clock(self, clock: &TestClock) -> Timestamp {
        match self {
            Self::By(duration) => clock.now + duration,
            Self::To(time) => time,
        }
    }

    fn param(self) -> &'static str {
        if let Self::By(_) = self { "by" } else { "to" }
    }
}

/// Starts an advance, or joins one with the same `to`, and answers where it will stop.
pub fn advance(id: TestClockId, goal: Goal, timers_on_the_way: usize) -> Rule<Timestamp> {
    Rule::new([Need::TestClock(id)], move |decision| {
        let clock = own(decision, id)?;
        let (now, to) = (clock.now, goal.for_clock(clock));
        let refuse = |reason: String| Err(Error::invalid(goal.param(), reason));
        match (clock.advancing_to, goal) {
            (Some(under_way), Goal::To(_)) if under_way == to => Ok(to),
            (Some(under_way), _) => {
                let reason =
                    format!("{id} is still advancing to {under_way}. Wait for that first.");
                let refusal = Error::refused(Code::WrongStatus, reason).param("id");
                Err(refusal.next(NextCall::AdvanceTestClock(id, under_way)))
            }
            _ if to == now => Ok(to),
            _ if to < now => refuse(format!("{id} is at {now}, and a test clock cannot go back.")),
            _ if timers_on_the_way > TIMERS_PER_ADVANCE_MAX => refuse(format!(
                "One advance may fire {TIMERS_PER_ADVANCE_MAX} timers, and there are more before {to}. \
             Advance in shorter steps."
            )),
            _ => {
                require_in_range(to, goal.param())?;
                let advancing = Draft::new(TestClockAdvancing { test_clock: id, to });
                decision.emit(advancing.for_buyer(clock.buyer)).map(|_| to)
            }
        }
    })
}

/// Runs one round of the advance that is under way, if one is.
///
/// The sandbox's work takes no time on a test clock: where its worker runs, time stands still until
/// that has done what it can. Otherwise the length of an advance would decide which jobs are late.
pub fn go_on(id: TestClockId, waits_for_sandbox: bool) -> Rule<Round> {
    Rule::new([Need::TestClock(id), Need::Search(Search::Timers(Some(id)))], move |decision| {
        let clock = Contradiction::require(decision.state().test_clocks.find(&id)?, "test clock")?;
        let (buyer, Some(to)) = (clock.buyer, clock.advancing_to) else { return Ok(Round::Done) };
        let is_held = |decision: &Decision, next: Option<Timestamp>| {
            let now = decision.now_on(Some(id))?;
            let mut jobs = decision.state().jobs.rows();
            Ok(waits_for_sandbox
                && next.is_none_or(|due| due > now)
                && jobs.any(|job| job.ties.test_clock == Some(id) && job.awaits_sandbox()))
        };
        let round = timers::fire_in_order(decision, (to, Some(id)), is_held)?;
        if round == Round::Done {
            let advanced = TestClockAdvanced { test_clock: id, frozen_at: to };
            decision.emit(Draft::new(advanced).for_buyer(buyer))?;
        }
        Ok(round)
    })
}
