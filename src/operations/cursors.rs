//! Refusing a cursor from a history that a restore has lost, and noting those that are handed out.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use jobledger_projections::catalog::Restore;
use jobledger_schema::{EventId, Seq, Timestamp};

use super::Context;
use crate::{
    log::{Head, readers::Reader},
    rules::{Code, NextCall, Refusal, Result},
};

/// A key that is issued this long after a restore takes its cursor over from the key that it replaces,
/// and not from the lost history.
const SUSPECT_FOR: Duration = Timestamp::DAY.saturating_mul(30);

impl Context {
    fn as_reader_after(&self, restore: &Restore) -> Option<Reader> {
        let key = self.principal.as_ref()?.key.as_ref()?;
        (key.created < restore.created + SUSPECT_FOR)
            .then_some(Reader { key: key.id, restore: restore.seq })
    }

    /// The restores up to `seq`, the latest first.
    fn restores_through(&self, seq: Seq) -> Vec<Restore> {
        self.log().catalog.get().restores.iter().rev().filter(|it| it.seq <= seq).copied().collect()
    }

    /// Refuses unless `after` is a place in this log. `proof` is an event that the caller has shown, and
    /// that the log has.
    pub async fn require_own_cursor(&self, after: Seq, proof: Option<EventId>) -> Result {
        let db = &self.log().db;
        let head = Head::read(db).await?;
        if after > head.seq {
            let reason = format!("The log ends at seq {}, before your cursor {after}.", head.seq);
            return Err(self.diverged(after, "after", reason).await?);
        }
        self.catalog_with(head.catalog_seq).await?;
        let restore = self.restores_through(after).first().copied();
        let Some(reader) = restore.and_then(|it| self.as_reader_after(&it)) else { return Ok(()) };
        let (follows, listed) = reader.knows(db, after).await?;
        if follows {
            return Ok(());
        }
        if listed || proof.is_some_and(|event| event.seq() >= reader.restore) {
            return Ok(reader.follows_from(db, after).await?);
        }
        let reason = format!(
            "The log was restored, and this key has not been handed seq {after} since, so your \
             cursor may be from events that are lost."
        );
        Err(self.diverged(after, "after", reason).await?)
    }

    /// The refusal of a reader at `after`. Its `next` reads on from the last seq that is surely the same
    /// in the reader's history and in this one.
    pub async fn diverged(&self, after: Seq, param: &str, reason: String) -> Result<Refusal> {
        self.log().announce_any_restore().await?;
        self.node.fresh_catalog().await?;
        let mut intact_through = None;
        for restore in self.restores_through(after) {
            let has_passed = match self.as_reader_after(&restore) {
                Some(reader) => reader.knows(&self.log().db, after).await?.0,
                None => true,
            };
            if has_passed && intact_through.is_some() {
                break;
            }
            intact_through = Some(restore.seq - 1);
        }
        let after = intact_through.unwrap_or(0);
        let reason = format!("{reason} Read on after seq {after}.");
        let next = NextCall::ReadEventsAfter(after);
        Ok(Refusal::new(Code::LogDiverged, reason).param(param).next(next))
    }

    /// Before a page that goes from `after` through `next_seq` is sent. `last_restore` is the log's.
    pub async fn hand_out(&self, (after, next_seq): (Seq, Seq), last_restore: Seq) -> Result {
        if after < last_restore {
            self.catalog_with(last_restore).await?;
            let passed = self.restores_through(next_seq).into_iter().filter(|it| it.seq > after);
            for reader in passed.filter_map(|restore| self.as_reader_after(&restore)) {
                reader.follows_from(&self.log().db, reader.restore).await?;
            }
        }
        Ok(())
    }

    /// Gives `head_seq` back, for an answer that invites its reader to follow the feed from there.
    pub fn showing_head(&self, head_seq: Seq) -> Seq {
        self.shown_head.store(head_seq, Relaxed);
        head_seq
    }

    /// Before an answer is sent. Of a long list, only the first page is followed from.
    pub async fn note_shown_head(&self) {
        let head_seq = self.shown_head.load(Relaxed);
        let restore = self.restores_through(head_seq).first().copied();
        let is_first_page = self.arguments.get("starting_after").is_none_or(|it| it.is_null());
        if let Some(reader) = restore.and_then(|it| self.as_reader_after(&it))
            && is_first_page
            // Lists must work while the database takes no writes.
            && let Err(error) = reader.listed_at(&self.log().db, head_seq).await
        {
            tracing::warn!("cannot note a reader's position: {error}");
        }
    }
}
