//! Reading history from a replica, without a reader being able to tell.
//!
//! The replica gives what it has. One short read on the primary then adds the rest, and vouches for the
//! replica's part: the same log, with no erasure since. So lag costs no accuracy, and the price is that
//! every read still touches the primary.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jobledger_projections::sql::{self, Database, Query};
use jobledger_schema::Seq;
use tokio::time::{Instant, timeout};
use tokio_postgres::Row;

use super::{Head, Log};

/// A replica that takes longer than this is taken for down.
const READ_TIME_MAX: Duration = Duration::from_secs(3);
/// After a failure, reads go straight to the primary for this long.
const REST: Duration = Duration::from_secs(5);

/// Parameters: the seq and hash at the replica's end.
const STANDING: &str = "select exists (select from ledger.events where seq = $1 and hash = $2),
                               exists (select from projection.erasures where requested > $1)";

pub struct Replica {
    db: Database,
    rests_until: Mutex<Instant>,
}

impl Replica {
    pub fn new(db: Database) -> Self {
        Self { db, rests_until: Mutex::new(Instant::now()) }
    }

    fn is_resting(&self) -> bool {
        Instant::now() < *self.rests_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn rest(&self, cause: &str) {
        tracing::warn!("reading history from the primary for {REST:?}: {cause}");
        *self.rests_until.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + REST;
    }

    /// A query's rows, and the head in the same snapshot.
    async fn read(&self, query: Query<'_>) -> sql::Result<(Head, Vec<Row>)> {
        let [head, rows] = self.db.by_index([Head::query(), query]).await?;
        Ok((Head::decode(&head)?, rows))
    }
}

/// A read of up to `limit` events after a seq, oldest first.
pub struct Span {
    pub after: Seq,
    pub limit: usize,
}

impl Log {
    /// The primary's rows for `beside`, and the events of `span` as the primary has them at that moment.
    /// `events` is given the rows in hand and the seq that they were read up to, and selects the rest.
    pub async fn read_history(
        &self,
        span: Span,
        beside: impl Fn() -> Query<'static>,
        events: impl Fn(&[Row], Seq) -> Query<'static>,
    ) -> sql::Result<[Vec<Row>; 2]> {
        // A reader at the end of the log would only ask twice.
        let is_history =
            span.after.saturating_add(span.limit as Seq) < self.tail.continuity.seen().0;
        if let Some(replica) = self.replica.as_deref().filter(|it| is_history && !it.is_resting()) {
            let failure = match timeout(READ_TIME_MAX, replica.read(events(&[], span.after))).await
            {
                Ok(Ok((end, mut rows))) => {
                    let standing = Query::new(STANDING).bind(end.seq).bind(end.hash.as_slice());
                    let rest = events(&rows, end.seq.max(span.after));
                    let [standing, beside, rest] =
                        self.db.by_index([standing, beside(), rest]).await?;
                    match (standing[0].try_get(0)?, standing[0].try_get(1)?) {
                        (true, false) => {
                            self.metrics.count_replica_read("used", rows.len());
                            rows.extend(rest);
                            return Ok([beside, rows]);
                        }
                        (true, true) => None,
                        (false, _) => Some("the replica has another log".into()),
                    }
                }
                Ok(Err(error)) => Some(format!("on the replica, {error}")),
                Err(_) => Some(format!("the replica did not answer within {READ_TIME_MAX:?}")),
            };
            failure.iter().for_each(|cause| replica.rest(cause));
            self.metrics.count_replica_read(failure.map_or("behind", |_| "failed"), 0);
        }
        self.db.by_index([beside(), events(&[], span.after)]).await
    }
}
