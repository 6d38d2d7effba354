//! What a watch has yet to send. It is stored nowhere, so it is read from the log, and only so far.

use std::collections::HashSet;

use jobledger_projections::{
    Contradiction, Row as _, deliveries,
    sql::{self, Database},
    watches::{Replay, Watch},
};
use jobledger_schema::{BuyerId, DeliveryStatus, Seq, event::TypeSet};

use super::reader::{self, Filter};

/// A backlog is counted, and listed, up to here.
pub const PENDING_MAX: usize = 1000;

/// The events of these types that a watch of `buyer`, or of the seller, is sent.
pub fn filter(buyer: Option<BuyerId>, types: TypeSet) -> Filter {
    // A buyer sees nothing that cannot be watched, and has an index for "everything".
    let is_everything = buyer.is_some() && types == TypeSet::WATCHABLE;
    Filter { buyer, types: if is_everything { TypeSet::ALL } else { types }, ..Filter::ALL }
}

/// The first events beyond a watch's cursor, oldest first.
pub async fn upcoming(db: &Database, watch: &Watch) -> sql::Result<Vec<Seq>> {
    let (mut seqs, mut after) = (Vec::new(), watch.cursor);
    while after < Seq::MAX && seqs.len() < PENDING_MAX {
        let (types, through) = watch.types_after(after);
        let room = PENDING_MAX - seqs.len() + watch.skipped.len();
        let found = reader::seqs(db, filter(watch.buyer, types), after, room).await?;
        seqs.extend(
            found.into_iter().filter(|seq| *seq <= through && !watch.skipped.contains(seq)),
        );
        after = through;
    }
    seqs.truncate(PENDING_MAX);
    Ok(seqs)
}

/// The oldest event that a watch has tried and not settled, or else has yet to reach.
pub async fn oldest(db: &Database, watch: &Watch) -> sql::Result<Option<Seq>> {
    match deliveries::oldest_pending(db, watch.id).await? {
        None => Ok(upcoming(db, watch).await?.first().copied()),
        tried => Ok(tried),
    }
}

/// The first `limit` events that are left of a replay, oldest first.
pub async fn to_replay(
    db: &Database,
    watch: &Watch,
    replay: Replay,
    limit: usize,
) -> sql::Result<Vec<Seq>> {
    let mut seqs = match replay.only_failed {
        true => {
            deliveries::seqs(db, (watch.id, DeliveryStatus::Failed), replay.after, limit).await?
        }
        false => {
            reader::seqs(db, filter(watch.buyer, watch.type_set()), replay.after, limit).await?
        }
    };
    seqs.retain(|&seq| seq <= replay.through);
    Ok(seqs)
}

/// How many deliveries are unsettled, beyond the cursor or waiting in a replay. Each counts once.
pub async fn count(db: &Database, watch: &Watch) -> sql::Result<usize> {
    let mut seqs = HashSet::<Seq>::from_iter(upcoming(db, watch).await?);
    if watch.replays.is_empty() {
        return Ok((seqs.len() + watch.unsettled as usize).min(PENDING_MAX));
    }
    for &replay in &watch.replays {
        if seqs.len() < PENDING_MAX {
            let replay = Replay { through: replay.through.min(watch.cursor), ..replay };
            seqs.extend(to_replay(db, watch, replay, PENDING_MAX).await?);
        }
    }
    // Read last, so that a failed delivery that a replay takes up meanwhile is found here.
    seqs.extend(deliveries::seqs(db, (watch.id, DeliveryStatus::Pending), 0, PENDING_MAX).await?);
    Ok(seqs.len().min(PENDING_MAX))
}

/// The [count], and the watch as it was no earlier than that. A replay is counted from rows that
/// move on, so the watch from before would show what it has settled as neither pending nor sent.
pub async fn counted(db: &Database, watch: Watch) -> sql::Result<(usize, Watch)> {
    let pending = count(db, &watch).await?;
    if watch.replays.is_empty() {
        return Ok((pending, watch));
    }
    Ok((pending, Contradiction::require(Watch::find(db, watch.id).await?, "watch")?))
}
