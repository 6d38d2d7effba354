//! The positions after a restore that each key has been handed.
//!
//! A restore uses seqs again, so a bare seq does not say which history it is from. One that follows
//! `log.restored` is taken only from a key that came by it in this history: by reading through that
//! event, or from a list.

use jobledger_projections::sql::{self, Database, Query};
use jobledger_schema::{KeyId, Seq};

/// Each is a seq that a stale cursor could equal by chance, so old ones are forgotten.
const LISTS_REMEMBERED: i32 = 64;

/// A read must not wait for the disk or a standby. A row that a crash loses costs one refusal.
const UNHURRIED: &str = "set_config('synchronous_commit', 'off', true) is not null";

/// One key, in the history that begins with the `log.restored` at seq `restore`.
#[derive(Debug, Clone, Copy)]
pub struct Reader {
    pub key: KeyId,
    pub restore: Seq,
}

impl Reader {
    fn query(self, sql: String, seq: Seq) -> Query<'static> {
        Query::new(sql).bind(self.key).bind(self.restore).bind(seq)
    }

    /// Whether it follows the feed from `seq` or before, and whether a list has shown it `seq`.
    pub async fn knows(self, db: &Database, seq: Seq) -> sql::Result<(bool, bool)> {
        let sql = "select follows_from <= $3 is true, $3 = any(listed) from ledger.readers
                   where key = $1 and restore = $2";
        let found = db.query(self.query(sql.into(), seq)).await?;
        found.first().map_or(Ok((false, false)), |row| Ok((row.try_get(0)?, row.try_get(1)?)))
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
             set listed = ($3 || readers.listed)[:{LISTS_REMEMBERED}]"
        );
        db.query(self.query(sql, head_seq)).await.map(drop)
    }
}
