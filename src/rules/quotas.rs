//! How much a buyer may store, and how many watches it may have.
//!
//! A quota stops only what a buyer can repeat at will. Whatever moves a job on or ends it gets
//! through, and so does everything that the seller does.

use jobledger_projections::{
    State,
    buyers::{self, Buyer},
    keys,
};
use jobledger_schema::{
    BuyerId, Timestamp, WatchStatus,
    event::{EventType, Record},
};

use super::{Code, Error, Result, grants::ACCESS_LASTS};

const STORAGE_MIB_DEFAULT: u32 = 100;
const DAILY_STORAGE_MIB_DEFAULT: u32 = 10 << 10;
const WATCHES_DEFAULT: u32 = 50;

/// A buyer's limits, with the default for each that the operator has not set.
pub struct Quotas {
    pub storage_mib: u32,
    pub daily_storage_mib: u32,
    pub watches: u32,
}

impl Quotas {
    pub fn of(Buyer { limits, .. }: &Buyer) -> Self {
        Self {
            storage_mib: limits.storage_mib.unwrap_or(STORAGE_MIB_DEFAULT),
            daily_storage_mib: limits.daily_storage_mib.unwrap_or(DAILY_STORAGE_MIB_DEFAULT),
            watches: limits.watches.unwrap_or(WATCHES_DEFAULT),
        }
    }
}

/// Refuses a command whose `first` event takes its buyer past a quota. A later event is never
/// refused, since that would leave the command half done.
pub(super) fn require_room_for(state: &State, first: &Record) -> Result {
    use EventType::*;
    let Some(id) = buyers::storing(first) else { return Ok(()) };
    if first.kind == WatchCreated {
        require_room_for_a_watch(state, id)?;
    }
    let watch = first.data.watch().map(|watch| state.watches.find(&watch));
    match first.kind {
        // Only resuming an active watch can be repeated at will.
        WatchResumed
            if watch.transpose()?.flatten().is_some_and(|it| it.status != WatchStatus::Active) =>
        {
            Ok(())
        }
        KeyTokensIssued if !is_an_early_refresh(state, first)? => Ok(()),
        // An order's new subject comes ahead of it.
        JobOrdered | SubjectCreated | JobMessaged | JobPolicySet | JobSignaled | AskDelegated
        | AskReissued | FileStored | WatchCreated | WatchUpdated | WatchPaused | WatchReplayed
        | WatchResumed | WatchRotated | WatchSkipped | KeyIssued | KeyTokensIssued => {
            require_storage(state.buyers.get(&id)?, buyers::bytes_stored_by(first), first.created)
        }
        _ => Ok(()),
    }
}

/// An agent can always refresh a token that is running out.
fn is_an_early_refresh(state: &State, record: &Record) -> Result<bool> {
    let key = keys::changed_by(&record.data).map(|id| state.keys.get(&id)).transpose()?;
    let last = key.and_then(|key| key.grant);
    Ok(last.is_some_and(|it| record.created < it.issued_at + ACCESS_LASTS / 2))
}

fn require_room_for_a_watch(state: &State, id: BuyerId) -> Result {
    let limit = Quotas::of(state.buyers.get(&id)?).watches;
    if state.watch_counts.find(&Some(id))?.map_or(0, |it| it.watches) < limit.into() {
        return Ok(());
    }
    let reason = format!(
        "You may have {limit} watches. Delete one, or ask the seller to raise watch_limit."
    );
    Err(Error::refused(Code::QuotaReached, reason))
}

/// Refuses unless `buyer` may store `bytes` more.
pub fn require_storage(buyer: &Buyer, bytes: u64, now: Timestamp) -> Result {
    let quotas = Quotas::of(buyer);
    let (used, limit, period, remedy) = match buyer.was_funded {
        false => (
            buyer.stored.bytes,
            quotas.storage_mib,
            "until it has had funds or credit",
            "Pay the seller, or ask it to raise storage_limit_mib",
        ),
        true => (
            buyer.stored.on_the_day_of(now),
            quotas.daily_storage_mib,
            "a day",
            "Wait for midnight UTC, or ask the seller to raise daily_storage_limit_mib",
        ),
    };
    let left = (u64::from(limit) << 20).checked_sub(used);
    if left.is_some_and(|left| bytes <= left) {
        return Ok(());
    }
    let reason = format!(
        "The buyer may store {limit} MiB of files and text {period}, and has {} KiB left. \
         {remedy}.",
        left.unwrap_or(0) >> 10
    );
    Err(Error::refused(Code::QuotaReached, reason))
}
