//! What became of each event that a watch's cursor has passed, with its latest attempts.

use std::time::Duration;

use jobledger_schema::{
    Attempt, AttemptError, DeliveryStatus, Seq, Timestamp, WatchId,
    event::{Fact, Record, facts::DeliveryAttempted},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State, Table,
    sql::{self, Database, Listing, Query},
    watches::Watch,
};

/// Older attempts are only in the log.
const ATTEMPTS_KEPT_MAX: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub watch: WatchId,
    pub seq: Seq,
    pub status: DeliveryStatus,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retrying: Option<Retrying>,
    /// Oldest first.
    pub attempts: Vec<Tried>,
}

/// A pending delivery's place in the retry schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retrying {
    pub failures: u32,
    pub since: Timestamp,
    pub next_at: Timestamp,
    /// The watch's revision when it last failed.
    revision: Seq,
}

/// One attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tried {
    pub at: Timestamp,
    pub took_ms: u64,
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<AttemptError>,
    /// An event, and a place in the `replies` of its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<(Seq, usize)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
}

impl Delivery {
    /// One that has not been tried yet.
    pub fn new(watch: WatchId, seq: Seq) -> Self {
        let status = DeliveryStatus::Pending;
        Self { watch, seq, status, replay: false, retrying: None, attempts: Vec::new() }
    }

    /// Resuming a watch starts its retries afresh, and this is how it does so without touching them.
    pub fn retrying(&self, watch: &Watch) -> Option<Retrying> {
        self.retrying.filter(|retrying| retrying.revision >= watch.retries_from)
    }

    /// Moves to `status`, and keeps the watch's totals in step.
    fn settle(&mut self, watch: &mut Watch, status: DeliveryStatus) {
        let is = |status, wanted| u64::from(status == wanted);
        for (total, kind) in [
            (&mut watch.unsettled, DeliveryStatus::Pending),
            (&mut watch.failed, DeliveryStatus::Failed),
        ] {
            *total = *total + is(status, kind) - is(self.status, kind);
        }
        self.status = status;
    }

    fn note(
        &mut self,
        watch: &mut Watch,
        attempt: &Attempt,
        (report, recorded_seq): (&DeliveryAttempted, Seq),
    ) {
        let &Attempt { took_ms, status, error, replay, .. } = attempt;
        let (revision, at) = (report.revision, report.since + Duration::from_millis(attempt.at_ms));
        let reply = attempt.reply.map(|place| (recorded_seq, place));
        let tried = Tried { at, took_ms, status, error, reply, replay };
        let (failures, since) = self.retrying(watch).map_or((0, at), |it| (it.failures, it.since));
        let retrying = |next_at| Retrying { failures: failures + 1, since, next_at, revision };
        self.retrying = attempt.retry_at.map(retrying);
        self.settle(watch, attempt.outcome());
        if self.attempts.len() == ATTEMPTS_KEPT_MAX {
            self.attempts.remove(0);
        }
        self.attempts.push(tried);
        if self.status == DeliveryStatus::Delivered {
            watch.last_success = watch.last_success.max(Some(at + Duration::from_millis(took_ms)));
        } else {
            watch.last_failure = Some((self.seq, tried));
        }
    }
}

/// A new lease may have started from before its predecessor's last report, so nothing moves back.
fn advance(watch: &mut Watch, report: &DeliveryAttempted) {
    (watch.epoch, watch.report) = (report.epoch, report.report);
    watch.cursor = watch.cursor.max(report.cursor);
    watch.added_types.retain(|_, added_at| *added_at > report.cursor);
    if let Some(progress) = report.replay {
        watch.replays.retain_mut(|replay| {
            if replay.seq == progress.seq {
                replay.after = replay.after.max(progress.after);
            }
            replay.seq >= progress.seq
                && (replay.seq > progress.seq || replay.after < replay.through)
        });
    }
}

/// The delivery of `seq`, made pending whether it was new, settled or pending already.
fn pending<'t>(
    deliveries: &'t mut Table<Delivery>,
    watch: &mut Watch,
    seq: Seq,
    replay: bool,
) -> Result<&'t mut Delivery, Contradiction> {
    if deliveries.find(&(watch.id, seq))?.is_none() {
        deliveries.add(Delivery::new(watch.id, seq))?;
        watch.unsettled += 1;
    }
    let delivery = deliveries.get_mut(&(watch.id, seq))?;
    delivery.settle(watch, DeliveryStatus::Pending);
    delivery.replay = replay;
    Ok(delivery)
}

impl Row for Delivery {
    type Id = (WatchId, Seq);

    const TABLE: &str = "
        create table projection.deliveries (
            watch  uuid not null,
            seq    bigint not null,
            status text not null,
            state  text not null,
            primary key (watch, seq)
        );
        create index on projection.deliveries (watch, seq) where status = 'pending';
        create index on projection.deliveries (watch, seq) where status = 'failed';
    ";

    fn id(&self) -> Self::Id {
        (self.watch, self.seq)
    }

    fn select(ids: Vec<Self::Id>) -> Query<'static> {
        let (watches, seqs): (Vec<_>, Vec<_>) = ids.into_iter().unzip();
        // The limit keeps this one look-up for each id, whatever the planner believes of the table.
        let sql =
            "select state from unnest($1::uuid[], $2::bigint[]) wanted (watch, seq), lateral (
                       select state from projection.deliveries
                       where watch = wanted.watch and seq = wanted.seq limit 1
                   ) found";
        Query::new(sql).bind(watches).bind(seqs)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|delivery| delivery.watch)
            .and(|delivery| delivery.seq)
            .and(|delivery| delivery.status.as_str())
            .and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        let Fact::DeliveryAttempted(report) = &record.data else { return Vec::new() };
        report.seqs().map(|seq| Need::Delivery((report.watch, seq))).collect()
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Fact::DeliveryAttempted(report) = &record.data else { return Ok(()) };
        let (deliveries, watch) = (&mut state.deliveries, state.watches.get_mut(&report.watch)?);
        advance(watch, report);
        for attempt in &report.attempts {
            let delivery = pending(deliveries, watch, attempt.seq, attempt.replay)?;
            delivery.note(watch, attempt, (report, record.seq));
        }
        for (seqs, replay) in [(&report.queued, false), (&report.queued_replays, true)] {
            seqs.iter().try_for_each(|&seq| pending(deliveries, watch, seq, replay).map(drop))?;
        }
        Ok(())
    }
}

/// A watch's deliveries before seq `before`, newest first.
pub async fn list(
    db: &Database,
    (watch, status): (WatchId, Option<DeliveryStatus>),
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Delivery>> {
    // The status is spelled out, since a partial index is chosen only for a constant.
    let with_status = status.map(|it| format!("and status = '{it}'")).unwrap_or_default();
    let sql = format!(
        "select state from projection.deliveries
         where watch = $1 {with_status} and seq < $2 order by seq desc limit $3"
    );
    db.list(Query::new(sql).bind(watch).bind(before).bind(limit)).await
}

/// The first seqs after `after` whose delivery is pending, or failed for good.
pub async fn seqs(
    db: &Database,
    (watch, status): (WatchId, DeliveryStatus),
    after: Seq,
    limit: usize,
) -> sql::Result<Vec<Seq>> {
    let sql = format!(
        "select array(select seq from projection.deliveries
         where watch = $1 and status = '{status}' and seq > $2 order by seq limit $3)"
    );
    Ok(db.query(Query::new(sql).bind(watch).bind(after).bind(limit as i64)).await?[0].try_get(0)?)
}

pub async fn oldest_pending(db: &Database, watch: WatchId) -> sql::Result<Option<Seq>> {
    let sql = "select min(seq) from projection.deliveries where watch = $1 and status = 'pending'";
    let [rows] = db.by_index([Query::new(sql).bind(watch)]).await?;
    Ok(rows[0].try_get(0)?)
}
