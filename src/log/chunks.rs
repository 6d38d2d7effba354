//! Files' bytes, in chunks beside the log.
//!
//! Each chunk is a statement of its own, so a slow transfer holds no connection and no transaction.
//! The price is that an upload is not atomic: it holds a lease in `uploads`, and whatever it wrote is
//! cleared away unless a `file.stored` event came before the lease ran out.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use jobledger_projections::sql::{self, Database, Query};
use jobledger_schema::{FileId, Id, Timestamp};

use super::Log;
use crate::rules::{Error, Origin, Result, files};

pub const CHUNK_BYTES: usize = 256 << 10;
const LEASE: Duration = Duration::from_secs(30);
/// An upload must append this often, if only nothing, to keep its lease.
pub const APPEND_EVERY: Duration = Duration::from_secs(5);
const CLEARED_PER_ROUND: i64 = 8;

/// A file on its way in. Dropping it settles it, however it ended.
pub struct Draft {
    log: Log,
    pub id: FileId,
    pub size: u64,
    pub kept_until: Timestamp,
}

impl Draft {
    pub async fn begin(log: &Log) -> Result<Self> {
        let (id, kept_until) = (FileId::random(), log.clock.now() + LEASE);
        let sql = "insert into ledger.uploads values ($1, $2)";
        log.db.query(Query::new(sql).bind(id).bind(kept_until)).await?;
        Ok(Self { log: log.clone(), id, size: 0, kept_until })
    }

    /// Stores the next bytes, and renews the lease.
    pub async fn append(&mut self, bytes: &[u8]) -> Result {
        let sql = "with lease as (
                       update ledger.uploads set kept_until = $2 where file = $1 and kept_until > $5
                       returning kept_until
                   ), chunk as (
                       insert into ledger.chunks select $1, $3, $4 from lease where $4 <> ''::bytea
                   )
                   select kept_until from lease";
        let now = self.log.clock.now();
        let query = Query::new(sql).bind(self.id).bind(now + LEASE).bind(self.size as i64);
        let renewed = self.log.db.query(query.bind(bytes).bind(now)).await?;
        let stalled = || Error::unavailable("The upload stalled. Send the file again.");
        self.kept_until =
            renewed.first().ok_or_else(stalled)?.try_get(0).map_err(sql::Error::from)?;
        self.size += bytes.len() as u64;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let (log, id) = (self.log.clone(), self.id);
        // If this fails, or the runtime is stopping, `clear_abandoned` gets there later.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { settle(&log, id).await.ok() });
        }
    }
}

/// Ends an upload that no new command will store, and deletes its bytes unless one has.
async fn settle(log: &Log, id: FileId) -> Result {
    let is_stored = log.writer.decide(Origin::system("file.settle"), files::is_stored(id));
    let queries = [
        Query::new("begin isolation level read committed"),
        // This waits for an append that is under way, so the next statement sees its chunk.
        Query::new("delete from ledger.uploads where file = $1").bind(id),
        Query::new("delete from ledger.chunks where file = $1 and $2")
            .bind(id)
            .bind(!is_stored.await?),
        Query::new("commit"),
    ];
    Ok(log.db.session().await?.pipeline(&queries).await.map(drop)?)
}

/// Settles some uploads whose node went away, and says whether there may be more.
pub async fn clear_abandoned(log: &Log) -> Result<bool> {
    // An update, so that it takes turns with a renewal.
    let sql = "update ledger.uploads set kept_until = 'epoch'
               where kept_until <= $2
                 and file in (select file from ledger.uploads where kept_until <= $2 limit $1)
               returning file";
    let lapsed =
        log.db.query(Query::new(sql).bind(CLEARED_PER_ROUND).bind(log.clock.now())).await?;
    for row in &lapsed {
        settle(log, row.try_get(0).map_err(sql::Error::from)?).await?;
    }
    Ok(lapsed.len() as i64 == CLEARED_PER_ROUND)
}

/// A stored file's bytes, each chunk read when it is wanted. It ends early if they are gone.
pub fn read(db: Database, id: FileId) -> impl Stream<Item = sql::Result<Bytes>> + Send {
    stream::try_unfold((db, 0_i64), move |(db, start)| async move {
        // An empty chunk, which only tampering makes, would be read for ever.
        let sql =
            "select bytes from ledger.chunks where file = $1 and start = $2 and length(bytes) > 0";
        let found = db.query(Query::new(sql).bind(id).bind(start)).await?;
        let Some(row) = found.first() else { return Ok(None) };
        let bytes = Bytes::copy_from_slice(row.try_get(0)?);
        let next = start + bytes.len() as i64;
        Ok(Some((bytes, (db, next))))
    })
}
