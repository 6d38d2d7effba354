//! Noticing that the database has gone back, as after a restore or a failover to a lagging standby.
//!
//! A node holds places in the log: each stream's, each watch's, the tail's. If other events come to
//! have those seqs, going on from them would skip events in silence. So the node drops all that it
//! holds, and opens the log again.
//!
//! Seeing an event does not make it safe: after a crash, a primary shows commits that its synchronous
//! standby never got. Only a later commit waits for the standby, so a write answers for an event that
//! another transaction stored only once this node has made one.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicI64, Ordering},
};

use jobledger_projections::sql::{self, Query, Session};
use jobledger_schema::{Seq, event::Hash};
use tokio_util::sync::CancellationToken;

use super::{Head, home::Mark};

/// The newest event that this node knows to be committed.
#[derive(Clone, Copy, Default)]
pub struct Seen(pub Seq, pub Hash);

#[derive(Default)]
pub struct Continuity {
    seen: Mutex<Seen>,
    /// The end of the log at this node's last commit.
    safe_seq: AtomicI64,
    /// The last home in which the log had all that this node had seen.
    home: Mutex<Option<Mark>>,
    pub broken: CancellationToken,
}

impl Continuity {
    pub fn seen(&self) -> Seen {
        *self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn advance(&self, to: Seen) {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if to.0 > seen.0 {
            *seen = to;
        }
    }

    /// This node's own commit has ended, with the log at `last`.
    pub fn committed(&self, last: Seen) {
        self.advance(last);
        self.safe_seq.fetch_max(last.0, Ordering::Relaxed);
    }

    pub fn is_safe(&self, seq: Seq) -> bool {
        seq <= self.safe_seq.load(Ordering::Relaxed)
    }

    pub(super) fn home(&self) -> Option<Mark> {
        *self.home.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails unless the log that `head` ends still has `seen`, which was taken before `head` and `home`
    /// were read.
    pub(super) async fn check(
        &self,
        seen: Seen,
        (head, home): (&Head, Option<Mark>),
        session: &mut Session,
    ) -> sql::Result<()> {
        let Seen(seq, hash) = seen;
        let is_there = seq == 0 || (seq, hash) == (head.seq, head.hash) || {
            let sql = "select from ledger.events where seq = $1 and hash = $2";
            !session.query(Query::new(sql).bind(seq).bind(hash.as_slice())).await?.is_empty()
        };
        self.go_on(is_there, Seen(head.seq, head.hash))?;
        *self.home.lock().unwrap_or_else(PoisonError::into_inner) = home;
        Ok(())
    }

    /// After a look at whether the log, which now ends at `end`, still has what this node had seen.
    pub(super) fn go_on(&self, is_there: bool, end: Seen) -> sql::Result<()> {
        if !is_there {
            self.broken.cancel();
        }
        if self.broken.is_cancelled() {
            return Err(sql::Error::WentBack);
        }
        self.advance(end);
        Ok(())
    }
}
