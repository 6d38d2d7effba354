//! Removing files' bytes. Chunks go at once. A parcel is only discarded, which needs no bucket, and its
//! objects are deleted by whichever node next sweeps.

use futures_util::{TryStreamExt, future::join_all};
use jobledger_projections::sql::{self, Database, Query, Session};
use jobledger_schema::{FileId, Seq};
use uuid::Uuid;

use super::{Result, Storage, folder::Folder, parcel::Parcel};

const CHUNKS_PER_BATCH: i64 = 64;
const PARCELS_PER_SWEEP: i64 = 16;
const OBJECTS_PER_LOOKUP: usize = 1000;

/// A parcel that is being filled keeps its `due`, so that its writer has stopped by then.
pub(super) const DISCARD: &str = "update ledger.parcels
    set stage = 'discarded', due = coalesce(due, now()) where file = $1 and stage <> 'deleted'";

/// Removes an erased file, and returns whether objects of it are still to be deleted.
pub async fn remove(session: &mut Session, file: FileId) -> sql::Result<bool> {
    // Parcels first: that stops any move, and the chunks of one that has just ended are seen below.
    let discarded = session.query(Query::new(format!("{DISCARD} returning 1")).bind(file)).await?;
    let sql =
        "with batch as (select start from ledger.chunks where file = $1 order by start limit $2),
               deleted as (delete from ledger.chunks where file = $1 and start in (table batch))
               select from batch";
    while !session.query(Query::new(sql).bind(file).bind(CHUNKS_PER_BATCH)).await?.is_empty() {}
    Ok(!discarded.is_empty())
}

/// Lists an erasure in [`awaiting_erasures`] until a removed file's objects are deleted.
pub async fn have_erasure_wait(db: &Database, erasure: Seq, file: FileId) -> sql::Result<()> {
    let sql = "update ledger.parcels set awaited_by = awaited_by || $1::bigint
               where file = $2 and stage = 'discarded'";
    db.query(Query::new(sql).bind(erasure).bind(file)).await.map(drop)
}

pub async fn awaiting_erasures(db: &Database) -> sql::Result<Vec<Seq>> {
    let sql = "select unnest(awaited_by) from ledger.parcels where stage = 'discarded'";
    db.query(Query::new(sql)).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// Those of `files` that have a chunk, or a parcel that is not deleted yet.
pub async fn with_bytes_among(db: &Database, files: Vec<FileId>) -> sql::Result<Vec<FileId>> {
    let sql = "select wanted from unnest($1::uuid[]) wanted, lateral (
                   select from ledger.chunks where file = wanted
                   union all
                   select from ledger.parcels where file = wanted and stage in ('kept', 'discarded')
                   limit 1) found";
    let [found] = db.by_index([Query::new(sql).bind(files)]).await?;
    found.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

impl Storage {
    /// Deletes the objects of some parcels that are due, and says whether there may be more.
    pub async fn sweep(&self) -> Result<bool> {
        // An update, to take turns with a writer's renewal, and to put one that fails behind the rest.
        let sql = "update ledger.parcels
                   set stage = case stage when 'filling' then 'discarded' else stage end, due = now()
                   where id = any(array(
                       select id from ledger.parcels where due <= now() and (stage <> 'deleted' or $2)
                       order by due limit $1 for update skip locked))
                   returning id, file, stage = 'deleted'";
        let query = Query::new(sql).bind(PARCELS_PER_SWEEP).bind(self.bucket.is_some());
        let due = self.db.query(query).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let Some(folder) = self.own_folder().await? else { return Ok(false) };
        let outcomes = join_all(due.iter().map(|row| self.delete(&folder, row))).await;
        outcomes.into_iter().collect::<Result>()?;
        Ok(due.len() as i64 == PARCELS_PER_SWEEP)
    }

    /// For a command, which cannot count on a node to do it.
    pub async fn sweep_all(&self) -> Result {
        while self.sweep().await? {}
        Ok(())
    }

    async fn delete(&self, folder: &Folder, due: &tokio_postgres::Row) -> Result {
        let parcel = Parcel { folder: folder.clone(), id: due.try_get(0)?, file: due.try_get(1)? };
        parcel.delete_objects().await?;
        let sql = match due.try_get(2)? {
            true => "delete from ledger.parcels where id = $1 and stage = 'deleted'",
            // S3 takes a request for 15 minutes after it was signed.
            false => {
                "update ledger.parcels set stage = 'deleted', due = now() + interval '20 minutes'
                 where id = $1"
            }
        };
        Ok(self.db.query(Query::new(sql).bind(parcel.id)).await.map(drop)?)
    }

    /// Counts the objects in the ledger's folder that no row leads to, as after a restore of either side.
    /// A row comes before its objects, so none that is being written can be among them.
    pub async fn prune(&self, should_delete: bool) -> Result<u64> {
        let Some(folder) = self.folder_to_prune().await? else { return Ok(0) };
        let (store, mut count) = (&folder.bucket.store, 0);
        let mut listing = store.list(Some(&folder.path())).try_chunks(OBJECTS_PER_LOOKUP);
        while let Some(objects) = listing.try_next().await.map_err(|it| it.1)? {
            let of_parcels = objects
                .into_iter()
                .filter_map(|it| Some((Parcel::id_in(&it.location)?, it.location)));
            let (ids, paths): (Vec<Uuid>, Vec<_>) = of_parcels.unzip();
            let sql = "select not exists (
                           select from ledger.parcels where id = listed and stage <> 'deleted')
                       from unnest($1::uuid[]) with ordinality it (listed, place) order by place";
            let are_strays = self.db.query(Query::new(sql).bind(ids)).await?;
            let strays = paths.into_iter().zip(are_strays).filter(|(_, row)| row.get(0));
            let strays = Vec::from_iter(strays.map(|(path, _)| path));
            count += strays.len() as u64;
            if should_delete {
                folder.delete(strays).await?;
            }
        }
        Ok(count)
    }
}
