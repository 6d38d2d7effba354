//! What happens when nobody acts.
//!
//! A timer fires at its own time, however late it is reached, and a deadline has passed at the very
//! millisecond that it names.

use std::collections::BTreeSet;

use jobledger_projections::{
    Contradiction, Need, Search,
    jobs::Timer,
    timers::{Holder, PER_ROUND, Pending},
};
use jobledger_schema::{EndedBecause, JobId, Timeline, Timestamp};

use super::{Decision, Result, Rule, clocks, flow, subscriptions, work};

/// Fires each of a job's timers that is due. On a test clock, its lease still follows real time.
pub(super) fn fire_overdue(decision: &mut Decision, id: JobId) -> Result {
    if let on @ Some(_) = decision.job(id)?.ties.test_clock {
        catch_up(decision, Holder::Job(id), on)?;
    }
    catch_up(decision, Holder::Job(id), None)
}

/// Fires each of one holder's timers that is due on a timeline, in order.
pub(super) fn catch_up(decision: &mut Decision, holder: Holder, on: Timeline) -> Result {
    let now = decision.now_on(on)?;
    while let Some(timer) = decision.state().next_timer(holder, on)?.filter(|it| it.due <= now) {
        fire(decision, timer, on)?;
    }
    Ok(())
}

fn fire(decision: &mut Decision, timer: Pending, on: Timeline) -> Result {
    decision.as_timer((timer.due, on), |decision| match timer.holder {
        Holder::Subscription(id) => subscriptions::renew(decision, id),
        Holder::Clock(id) => clocks::remind_or_lapse(decision, id),
        Holder::Job(id) => match Contradiction::require(decision.job(id)?.next_timer(on), "timer")?
        {
            (_, Timer::Late) => flow::end(decision, id, EndedBecause::Late),
            (_, Timer::WaitExpires) => flow::end(decision, id, EndedBecause::Expired),
            (_, Timer::LeaseLapses) => work::lapse(decision, id),
            (_, Timer::Final) => flow::accept(decision, id),
        },
    })
}

/// How a round of timers ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Round {
    /// No timer is left before the time that it was to reach.
    Done,
    /// It fired as many as one command may.
    Full,
    /// Time may not move on yet.
    Held,
}

/// Fires a round of the timers that are due in real time.
pub fn sweep() -> Rule<Round> {
    Rule::new([Need::Search(Search::Timers(None))], |decision| {
        fire_in_order(decision, (decision.now(), None), |_, _| Ok(false))
    })
}

/// Fires one holder's timers that are due in real time, whatever others came before them.
pub fn sweep_only(holder: Holder) -> Rule {
    Rule::new([holder.need()], move |decision| catch_up(decision, holder, None))
}

/// Fires a timeline's timers up to `until`, soonest first, along with those that they set in turn.
/// `is_held` is asked with each one's time before it fires, and with none after the last.
pub(super) fn fire_in_order(
    decision: &mut Decision,
    (until, on): (Timestamp, Timeline),
    is_held: impl Fn(&Decision, Option<Timestamp>) -> Result<bool>,
) -> Result<Round> {
    let mut holders: Vec<_> = decision.state().holders().collect();
    let horizon = decision.state().horizon(on).filter(|last| last.due <= until);
    let mut queue = BTreeSet::new();
    for _ in 0..PER_ROUND {
        for holder in holders.drain(..) {
            queue.extend(decision.state().next_timer(holder, on)?.filter(|it| it.due <= until));
        }
        // Past the horizon, a timer that was not loaded may come first.
        let next = queue.pop_first().filter(|next| horizon.is_none_or(|last| *next <= last));
        let timer = match (next, horizon) {
            (None, Some(_)) => break,
            _ if is_held(decision, next.map(|it| it.due))? => return Ok(Round::Held),
            (None, None) => return Ok(Round::Done),
            (Some(timer), _) => timer,
        };
        if decision.state().next_timer(timer.holder, on)? == Some(timer) {
            let before = decision.events().len();
            fire(decision, timer, on)?;
            let fired = decision.events()[before..].iter();
            holders.extend(fired.flat_map(|event| Holder::named_by(&event.record)));
        }
    }
    Ok(Round::Full)
}
