//! A file on its way in.
//!
//! Each chunk or object is a write of its own, so a slow transfer holds no connection and no transaction.
//! The price is that an upload is not atomic: it holds a lease in `uploads`, and whatever it wrote is
//! cleared away unless a `file.stored` event came before the lease ran out.

use std::time::Duration;

use jobledger_projections::sql::{self, Query};
use jobledger_schema::{FileId, Id, Timestamp};

use super::{
    parcel::{Packer, Parcel},
    removal::DISCARD,
};
use crate::{
    log::Log,
    rules::{Error, Origin, Result, files},
};

const LEASE: Duration = Duration::from_secs(30);
/// An upload must append this often, if only nothing, to keep its lease.
pub const APPEND_EVERY: Duration = Duration::from_secs(5);
const CLEARED_PER_ROUND: i64 = 8;

/// Dropping it settles it, however it ended.
pub struct Draft {
    log: Log,
    pub id: FileId,
    size: u64,
    pub kept_until: Timestamp,
    /// `None` for a file that goes to the database.
    packer: Option<Packer>,
}

impl Draft {
    pub async fn begin(log: &Log) -> Result<Self> {
        let id = FileId::random();
        let parcel = match log.storage.sends_new_files_to_the_bucket() {
            true => Some(Parcel::new(log.storage.folder_to_fill().await?, id)),
            false => None,
        };
        let lease = match &parcel {
            // Like chunks, it is kept from the start, and nothing reads it before the file's event.
            Some(parcel) => parcel.query(
                "with parcel as (insert into ledger.parcels values ($1, $2, $3, 'kept'))
                 insert into ledger.uploads values ($3, $4)",
            ),
            None => Query::new("insert into ledger.uploads values ($1, $2)").bind(id),
        };
        let kept_until = log.clock.now() + LEASE;
        log.db.query(lease.bind(kept_until)).await?;
        Ok(Self { log: log.clone(), id, size: 0, kept_until, packer: parcel.map(Packer::new) })
    }

    /// Takes the next bytes, and renews the lease.
    pub async fn append(&mut self, bytes: &[u8]) -> Result {
        let Some(packer) = &mut self.packer else { return self.renew_with_chunk(bytes).await };
        packer.push(bytes).await?;
        self.renew_with_chunk(&[]).await
    }

    /// After this, every byte is stored.
    pub async fn finish(&mut self) -> Result {
        let Some(packer) = &mut self.packer else { return Ok(()) };
        packer.flush().await?;
        self.renew_with_chunk(&[]).await
    }

    async fn renew_with_chunk(&mut self, bytes: &[u8]) -> Result {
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
        let (log, id, parcel) = (self.log.clone(), self.id, self.packer.take().map(|it| it.parcel));
        let end = async move {
            let is_stored = settle(&log, id).await?;
            if let Some(parcel) = parcel.filter(|_| !is_stored) {
                parcel.abandon(&log.db).await?;
            }
            Result::<()>::Ok(())
        };
        // If this fails, or the runtime is stopping, `clear_abandoned` gets there later.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(end);
        }
    }
}

/// Ends an upload that no new command will store, and removes its bytes unless one has: it says which.
async fn settle(log: &Log, id: FileId) -> Result<bool> {
    let origin = Origin::system("file.settle");
    let is_stored = log.writer.decide_behind_a_fence(origin, files::is_stored(id)).await?;
    let queries = [
        Query::new("begin isolation level read committed"),
        // This waits for an append that is under way, so the next statement sees its chunk.
        Query::new("delete from ledger.uploads where file = $1").bind(id),
        Query::new("delete from ledger.chunks where file = $1 and $2").bind(id).bind(!is_stored),
        Query::new(format!("{DISCARD} and $2")).bind(id).bind(!is_stored),
        Query::new("commit"),
    ];
    Ok(log.db.session().await?.pipeline(&queries).await.map(|_| is_stored)?)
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
