//! What a watch has yet to send. It is stored nowhere, so it is read from the log, and only so far.

use jobledger_projections::{
    Row, deliveries,
    sql::{self, Database},
    watches::{Replay, Watch},
};
use jobledger_schema::{BuyerId, Seq, event::TypeSet};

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
        let room = PENDING_MAX - seqs.len();
        let found = reader::seqs(db, filter(watch.buyer, types), after, room).await?;
        seqs.extend(found.into_iter().filter(|&seq| seq <= through));
        after = through;
    }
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
        true => deliveries::failed(db, watch.id, replay.after, limit as i64).await?,
        false => {
            reader::seqs(db, filter(watch.buyer, watch.type_set()), replay.after, limit).await?
        }
    };
    seqs.retain(|&seq| seq <= replay.through);
    Ok(seqs)
}

/// How many deliveries are unsettled, beyond the cursor or waiting in a replay.
pub async fn count(db: &Database, watch: &Watch) -> sql::Result<usize> {
    let mut count = watch.unsettled as usize + upcoming(db, watch).await?.len();
    for &replay in &watch.replays {
        let replay = Replay { through: replay.through.min(watch.cursor), ..replay };
        count += to_replay(db, watch, replay, PENDING_MAX.saturating_sub(count)).await?.len();
    }
    if watch.replays.iter().any(|replay| replay.only_failed) {
        // Those that a replay has taken up since `watch` was read are no longer found among the failed.
        let failed_now = Watch::find(db, watch.id).await?.map_or(0, |now| now.failed);
        count += watch.failed.saturating_sub(failed_now) as usize;
    }
    Ok(count.min(PENDING_MAX))
}
