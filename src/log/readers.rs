//! The positions after a restore that each key has been handed.
//!
//! A restore uses seqs again, so a bare seq does not say which history it is from. One that follows
//! `log.restored` is taken only from a key that came by it in this history: by reading through that
//! event, or from a list. A list may show a lost cursor's seq by chance, so that way is closed to a
//! key that followed the feed before the restore, until it has been told of it.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use jobledger_projections::sql::{self, Database, Query};
use jobledger_schema::{KeyId, Seq};

/// A listed seq is one that a stale cursor could equal by chance, so old ones are forgotten.
const SEQS_REMEMBERED: i32 = 64;
/// Past this, followers are noted again, which changes no row.
const FOLLOWERS_REMEMBERED_MAX: usize = 200_000;

/// A read must not wait for the disk or a standby. A crash loses only the last moment's rows.
pub(super) const UNHURRIED: &str = "set_config('synchronous_commit', 'off', true) is not null";

/// One key, in the history that begins with the `log.restored` at seq `restore`, or in the first, at 0.
#[derive(Debug, Clone, Copy)]
pub struct Reader {
    pub key: KeyId,
    pub restore: Seq,
}

/// What is known of a reader at one seq.
#[derive(Default)]
pub struct Standing {
    /// Whether it follows the feed from there or before.
    pub follows: bool,
    /// Whether a list has shown it that seq.
    pub listed: bool,
    pub refused: Vec<Seq>,
    /// Whether it followed an earlier history, and so may hold a cursor from lost events.
    pub followed_before: bool,
}

/// The keys that this node has noted as following the feed.
#[derive(Default)]
pub struct Followers(Mutex<HashSet<KeyId>>);

impl Followers {
    /// For the backups to come, of a reader that has no `log.restored` to read through.
    pub async fn note(&self, db: &Database, reader: Reader) -> sql::Result<()> {
        let noted = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !noted().contains(&reader.key) {
            reader.follows_from(db, reader.restore).await?;
            let mut noted = noted();
            if noted.len() >= FOLLOWERS_REMEMBERED_MAX {
                noted.clear();
            }
            noted.insert(reader.key);
        }
        Ok(())
    }
}

/// For a log that comes without this table: any of its keys may have been following.
pub fn note_every_key() -> Query<'static> {
    Query::new(
        "insert into ledger.readers select id, 0, 0 from projection.keys where not is_session",
    )
}

impl Reader {
    fn query(self, sql: String, seq: Seq) -> Query<'static> {
        Query::new(sql).bind(self.key).bind(self.restore).bind(seq)
    }

    pub async fn standing(self, db: &Database, seq: Seq) -> sql::Result<Standing> {
        let sql = "select follows_from <= $3 is true, $3 = any(listed), refused, exists (
                       select from ledger.readers
                       where key = $1 and restore < $2 and follows_from is not null)
                   from ledger.readers where key = $1 and restore = $2";
        let found = db.query(self.query(sql.into(), seq)).await?;
        let Some(row) = found.first() else { return Ok(Standing::default()) };
        Ok(Standing {
            follows: row.try_get(0)?,
            listed: row.try_get(1)?,
            refused: row.try_get(2)?,
            followed_before: row.try_get(3)?,
        })
    }

    pub async fn refuse(self, db: &Database, seq: Seq) -> sql::Result<()> {
        let sql = format!(
            "insert into ledger.readers (key, restore, refused)
             select $1::uuid, $2::bigint, array[$3::bigint] where {UNHURRIED}
             on conflict (key, restore) do update
             set refused = ($3 || readers.refused)[:{SEQS_REMEMBERED}]
             where $3 <> all(readers.refused)"
        );
        db.query(self.query(sql, seq)).await.map(drop)
    }

    /// The feed has handed it `seq`, which is therefore a place in this history.
    pub async fn clear(self, db: &Database, seq: Seq) -> sql::Result<()> {
        let sql = format!(
            "update ledger.readers set refused = array_remove(refused, $3)
             where key = $1 and restore = $2 and {UNHURRIED}"
        );
        db.query(self.query(sql, seq)).await.map(drop)
    }

    pub async fn follows_from(self, db: &Database, seq: Seq) -> sql::Result<()> {
        let sql = format!(
            "insert into ledger.readers select $1::uuid, $2::bigint, $3::bigint
             where not exists (
                 select from ledger.readers where key = $1 and restore = $2 and follows_from <= $3
             ) and {UNHURRIED}
             on conflict (key, restore) do update set follows_from = least(readers.follows_from, $3)"
        );
        db.query(self.query(sql, seq)).await.map(drop)
    }

    pub async fn listed_at(self, db: &Database, head_seq: Seq) -> sql::Result<()> {
        let sql = format!(
            "insert into ledger.readers select $1::uuid, $2::bigint, null, array[$3::bigint]
             where not exists (
                 select from ledger.readers
                 where key = $1 and restore = $2 and (follows_from <= $3 or $3 = any(listed))
             ) and {UNHURRIED}
             on conflict (key, restore) do update
             set listed = ($3 || readers.listed)[:{SEQS_REMEMBERED}]"
        );
        db.query(self.query(sql, head_seq)).await.map(drop)
    }
}
