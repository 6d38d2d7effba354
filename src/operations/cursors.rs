//! Noting who follows the feed, and the `head_seq` that an answer hands out. After a restore, they tell
//! a good cursor from a lost one.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use jobledger_projections::catalog::Restore;
use jobledger_schema::{Seq, Timestamp};

use super::Context;
use crate::log::readers::Reader;

/// A key that is issued this long after a restore takes its cursor over from the key that it replaces,
/// and not from the lost history.
pub const SUSPECT_FOR: Duration = Timestamp::DAY.saturating_mul(30);

impl Context {
    pub fn as_reader_after(&self, restore: &Restore) -> Option<Reader> {
        let key = self.principal.as_ref()?.key.as_ref()?;
        (key.created < restore.created + SUSPECT_FOR)
            .then_some(Reader { key: key.id, restore: restore.seq })
    }

    /// The restores up to `seq`, the latest first.
    pub fn restores_through(&self, seq: Seq) -> Vec<Restore> {
        self.log().catalog.get().restores.iter().rev().filter(|it| it.seq <= seq).copied().collect()
    }

    /// A key that must read through a restore is noted when it does.
    pub async fn note_follower(&self) {
        let latest = self.restores_through(Seq::MAX).first().copied();
        if let Some(key) = self.principal.as_ref().and_then(|it| it.key.as_ref())
            && latest.is_none_or(|it| self.as_reader_after(&it).is_none())
            && let reader = (Reader { key: key.id, restore: latest.map_or(0, |it| it.seq) })
            // The feed must work while the database takes no writes.
            && let Err(error) = self.node.followers.note(&self.log().db, reader).await
        {
            tracing::debug!("cannot note a follower: {error}");
        }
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
