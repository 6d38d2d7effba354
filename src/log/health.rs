//! Whether this node's writes work, for `/readyz`.
//!
//! A node that is not ready gets no calls, so no write of a caller's could ever show that it has
//! recovered. It rehearses one instead.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use jobledger_projections::sql::{self, Query};

use super::{Head, Log};

const FAILURES_IN_A_ROW_MAX: u32 = 2;
/// A rehearsal is small, and may pass where real writes fail. So it counts only after this long.
const REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Health(Mutex<Failures>);

#[derive(Default, Clone, Copy)]
struct Failures {
    in_a_row: u32,
    /// A background task's own trouble must not keep callers away for good.
    last_of_a_caller: Option<Instant>,
}

impl Health {
    fn failures(&self) -> MutexGuard<'_, Failures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stored(&self) {
        *self.failures() = Failures::default();
    }

    pub fn failed(&self, had_a_caller: bool) {
        let mut failures = self.failures();
        failures.in_a_row = failures.in_a_row.saturating_add(1);
        failures.last_of_a_caller = had_a_caller.then(Instant::now).or(failures.last_of_a_caller);
    }
}

impl Log {
    /// False while writes keep failing.
    pub async fn takes_writes(&self) -> bool {
        let Failures { in_a_row, last_of_a_caller } = *self.writer.health.failures();
        let has_rested = last_of_a_caller.is_none_or(|at| at.elapsed() > REST);
        in_a_row <= FAILURES_IN_A_ROW_MAX || (has_rested && self.rehearse().await.is_ok())
    }

    /// Appends a row as a batch would, and rolls it back.
    async fn rehearse(&self) -> sql::Result<()> {
        let append = "with moved as (update ledger.head set seq = seq + 1 returning seq, hash)
                      insert into ledger.events (seq, type, hash, record)
                      select seq, '', hash, '' from moved";
        let mut queries = Head::locking_queries();
        queries.extend([Query::new(append), Query::new("rollback")]);
        self.db.session().await?.pipeline(&queries).await.map(drop)
    }
}
