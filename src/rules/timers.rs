//! What happens to a job when nobody acts.

use jobledger_projections::jobs::Timer;
use jobledger_schema::{EndedBecause, JobId};

use super::{Decision, Result, flow, work};

/// Fires each of a job's timers that is due, in order and at its own time. A deadline has passed at
/// the very millisecond that it names.
pub fn fire_overdue(decision: &mut Decision, id: JobId) -> Result {
    let now = decision.now();
    while let Some((due, timer)) = decision.job(id)?.next_timer().filter(|(due, _)| *due <= now) {
        decision.as_timer(due, |decision| match timer {
            Timer::Late => flow::end(decision, id, EndedBecause::Late),
            Timer::WaitExpires => flow::end(decision, id, EndedBecause::Expired),
            Timer::LeaseLapses => work::lapse(decision, id),
            Timer::Final => flow::accept(decision, id),
        })?;
    }
    Ok(())
}
