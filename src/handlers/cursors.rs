//! Refusing a cursor from a history that a restore has lost.

use jobledger_projections::{Row, catalog::Restore, jobs::Job};
use jobledger_schema::{EventId, JobId, Seq};

use crate::{
    log::{Head, readers::Reader},
    operations::{Context, cursors::SUSPECT_FOR},
    rules::{Code, Error, NextCall, Result},
};

/// A place in this log, which a caller follows it from.
pub struct Cursor {
    pub after: Seq,
    /// The seqs ahead that its key was once refused.
    refused: Vec<(Reader, Seq)>,
}

/// Where a caller says that it is.
#[derive(Clone, Copy, Default)]
pub struct Claim {
    pub after: Seq,
    /// An event that it has handled, and that the log has.
    pub proof: Option<EventId>,
    pub job: Option<JobId>,
}

impl Claim {
    pub async fn check(self, call: &Context) -> Result<Cursor> {
        let (db, after) = (&call.log().db, self.after);
        let mut cursor = Cursor::at(after);
        if after == 0 {
            return Ok(cursor);
        }
        let head = Head::read(db).await?;
        if after > head.seq {
            let reason = format!("The log ends at seq {}, before your cursor {after}.", head.seq);
            return Err(self.diverged(call, "after", reason).await?);
        }
        call.catalog_with(head.catalog_seq).await?;
        let Some(reader) = latest_reader(call, after) else { return Ok(cursor) };
        let standing = reader.standing(db, after).await?;
        let is_proven = self.proof.is_some_and(|event| event.seq() >= reader.restore);
        let was_told = !standing.refused.is_empty();
        let may_be_chance = standing.followed_before && !was_told && is_recent(call, after);
        let is_known = (standing.follows || (standing.listed && !may_be_chance))
            && !standing.refused.contains(&after);
        if !is_proven && !is_known {
            let reason = format!(
                "The log was restored, and this key has not read the feed up to seq {after} since, \
                 so your cursor may be from events that are lost."
            );
            return Err(self.diverged(call, "after", reason).await?);
        }
        if !standing.follows {
            reader.follows_from(db, after).await?;
        }
        cursor.refused.extend(standing.refused.into_iter().map(|seq| (reader, seq)));
        Ok(cursor)
    }

    /// Its `next` reads on from the last seq that is surely the same in both histories.
    pub async fn diverged(self, call: &Context, param: &str, reason: String) -> Result<Error> {
        let db = &call.log().db;
        call.log().announce_any_restore().await?;
        call.node.fresh_catalog().await?;
        if let Some(reader) = latest_reader(call, self.after) {
            reader.refuse(db, self.after).await?;
        }
        let mut missed: Option<Restore> = None;
        for restore in call.restores_through(self.after) {
            let has_passed = match call.as_reader_after(&restore) {
                Some(reader) => reader.standing(db, self.after).await?.follows,
                None => true,
            };
            // Readers that send `after_event` may share a key, and then it may be another that passed.
            let may_be_anothers = |later: Restore| {
                param == "after_event" && later.created < restore.created + SUSPECT_FOR
            };
            if has_passed && missed.is_some_and(|later| !may_be_anothers(later)) {
                break;
            }
            missed = Some(restore);
        }
        let after = missed.map_or(0, |restore| restore.seq - 1);
        let (reason, next) = match self.job {
            Some(job) if Job::find(db, job).await?.is_none() => {
                (format!("{reason} It has no job {job}."), NextCall::ReadRestoreAfter(after))
            }
            _ => (format!("{reason} Read on after seq {after}."), NextCall::FollowAfter(after)),
        };
        Ok(Error::refused(Code::LogDiverged, reason).param(param).next(next))
    }
}

/// Whether the history that `seq` is in is so young that its head may still be among the lost seqs.
fn is_recent(call: &Context, seq: Seq) -> bool {
    call.restores_through(seq).first().is_some_and(|it| call.now() < it.created + SUSPECT_FOR)
}

/// The caller, in the history that `seq` is in.
fn latest_reader(call: &Context, seq: Seq) -> Option<Reader> {
    call.as_reader_after(call.restores_through(seq).first()?)
}

impl Cursor {
    pub fn at(after: Seq) -> Self {
        Self { after, refused: Vec::new() }
    }

    /// Moves on, before a page is sent. A reader goes on from the page's last event or its `next_seq`.
    pub async fn hand_out(
        &mut self,
        call: &Context,
        (last_event, next_seq): (Seq, Seq),
        last_restore: Seq,
    ) -> Result {
        let db = &call.log().db;
        if self.after < last_restore {
            call.catalog_with(last_restore).await?;
            let passed =
                call.restores_through(next_seq).into_iter().filter(|it| it.seq > self.after);
            for reader in passed.filter_map(|restore| call.as_reader_after(&restore)) {
                reader.follows_from(db, reader.restore).await?;
                let refused = reader.standing(db, next_seq).await?.refused;
                self.refused.extend(refused.into_iter().map(|seq| (reader, seq)));
            }
        }
        for &(reader, seq) in
            self.refused.iter().filter(|it| [last_event, next_seq].contains(&it.1))
        {
            reader.clear(db, seq).await?;
        }
        call.note_follower().await;
        self.refused.retain(|it| it.1 > next_seq);
        self.after = next_seq;
        Ok(())
    }
}
