//! Moving files between the database and the bucket, beside live traffic.
//!
//! A file is copied and checked against its hash, and then one commit both takes up the copy and gives
//! up the original. So a move keeps no cursor, and a kill at any moment loses nothing.

use std::pin::pin;

use futures_util::TryStreamExt;
use jobledger_projections::{
    Row as _,
    files::File,
    sql::{self, Query},
};
use jobledger_schema::{FileId, event::facts::FileStored};
use sha2::{Digest, Sha256};
use tokio_postgres::error::SqlState;
use uuid::Uuid;

use super::{
    CHUNK_BYTES, Error, Result, Storage,
    folder::Folder,
    loader::insert_chunks,
    parcel::{Packer, Parcel},
};
use crate::log::{Head, contents, fold::Progress};

const FILES_PER_READ: i64 = 500;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum To {
    Bucket,
    Database,
}

#[derive(Default)]
pub struct Moved {
    pub files: u64,
    pub bytes: u64,
    /// Left where they were, because their bytes are not those that the log hashed.
    pub damaged: Vec<FileId>,
}

enum Outcome {
    Moved,
    /// An erasure or another move was first.
    Overtaken,
    Damaged,
}

/// Goes once through the ledger's files. One that is stored meanwhile may be passed over.
pub async fn move_all(storage: &Storage, to: To, progress: Progress<'_>) -> Result<Moved> {
    storage.check().await?;
    let folder = match to {
        To::Bucket => Some(storage.folder_to_fill().await?),
        To::Database => None,
    };
    let count = storage.db.query(Query::new("select count(*) from projection.files")).await?;
    let (total, mut seen) = (count[0].try_get(0)?, 0);
    let (mut moved, mut after) = (Moved::default(), Uuid::nil());
    loop {
        let sql = "select state, (select true from ledger.chunks where file = files.id limit 1),
                          (select id from ledger.parcels where file = files.id and stage = 'kept')
                   from projection.files files where id > $1 order by id limit $2";
        let [page] =
            storage.db.by_index([Query::new(sql).bind(after).bind(FILES_PER_READ)]).await?;
        if page.is_empty() {
            return storage.sweep_all().await.map(|()| moved);
        }
        for row in &page {
            let file = File::decode(row)?;
            (after, seen) = (file.id.into(), seen + 1);
            progress(seen, total);
            let outcome = match (&folder, row.try_get(1)?, row.try_get(2)?) {
                (Some(folder), Some(true), _) => to_bucket(storage, folder, &file).await?,
                (None, _, Some(parcel)) => to_database(storage, parcel, &file).await?,
                _ => continue,
            };
            match outcome {
                Outcome::Moved => {
                    (moved.files, moved.bytes) = (moved.files + 1, moved.bytes + file.size)
                }
                Outcome::Damaged if !is_erased(storage, &file).await? => {
                    moved.damaged.push(file.id)
                }
                Outcome::Damaged | Outcome::Overtaken => {}
            }
        }
    }
}

async fn is_erased(storage: &Storage, file: &File) -> Result<bool> {
    Ok(contents::read(&storage.db, file.seq, FileStored::NAME).await?.is_none())
}

async fn to_bucket(storage: &Storage, folder: &Folder, file: &File) -> Result<Outcome> {
    let (db, parcel) = (&storage.db, Parcel::new(folder.clone(), file.id));
    // In this order: an erasure that the check misses comes after the row, and so discards it.
    parcel.begin(db).await?;
    if is_erased(storage, file).await? {
        db.query(Query::new("delete from ledger.parcels where id = $1").bind(parcel.id)).await?;
        return Ok(Outcome::Overtaken);
    }
    let outcome = fill_and_keep(storage, &parcel, file).await;
    if !matches!(outcome, Ok(Outcome::Moved)) {
        parcel.abandon(db).await?;
    }
    match outcome {
        Err(Error::Lapsed) if is_erased(storage, file).await? => Ok(Outcome::Overtaken),
        outcome => outcome,
    }
}

async fn fill_and_keep(storage: &Storage, parcel: &Parcel, file: &File) -> Result<Outcome> {
    let (mut packer, mut hash) = (Packer::new(parcel.clone()), Sha256::new());
    let mut pieces = pin!(storage.read(file.id, 0..file.size));
    while let Some(bytes) = pieces.try_next().await? {
        hash.update(&bytes);
        if packer.push(&bytes).await? {
            parcel.renew(&storage.db).await?;
        }
    }
    if hex::encode(hash.finalize()) != file.sha256 {
        return Ok(Outcome::Damaged);
    }
    packer.flush().await?;
    parcel.renew(&storage.db).await?;
    let sql = "with kept as (
                   update ledger.parcels set stage = 'kept', due = null
                   where id = $1 and stage = 'filling'
                     and not exists (select from ledger.parcels where file = $2 and stage = 'kept')
                   returning file
               ), given_up as (delete from ledger.chunks where file = (table kept))
               table kept";
    match storage.db.query(Query::new(sql).bind(parcel.id).bind(file.id)).await {
        Err(error) if sql::Error::is(&error, &SqlState::UNIQUE_VIOLATION) => Ok(Outcome::Overtaken),
        kept => Ok(if kept?.is_empty() { Outcome::Overtaken } else { Outcome::Moved }),
    }
}

/// One transaction, which until its end locks nothing that a node wants.
async fn to_database(storage: &Storage, parcel: Uuid, file: &File) -> Result<Outcome> {
    let mut session = storage.db.session().await?;
    let opening = [
        Query::new("begin isolation level read committed"),
        Query::new("select set_config('idle_in_transaction_session_timeout', '60s', true)"),
        // The objects are deleted on the strength of this commit.
        Head::wait_for_the_disk(),
        Query::new("delete from ledger.chunks where file = $1").bind(file.id),
    ];
    session.pipeline(&opening).await?;
    let (mut hash, mut chunk, mut start) = (Sha256::new(), Vec::new(), 0);
    let mut pieces = pin!(storage.read(file.id, 0..file.size));
    while let Some(bytes) = pieces.try_next().await? {
        hash.update(&bytes);
        chunk.extend_from_slice(&bytes);
        while chunk.len() >= CHUNK_BYTES {
            insert_chunks(&mut session, &[(file.id, start, &chunk[..CHUNK_BYTES])]).await?;
            chunk.drain(..CHUNK_BYTES);
            start += CHUNK_BYTES as u64;
        }
    }
    insert_chunks(&mut session, &[(file.id, start, &chunk)]).await?;
    let give_up = "update ledger.parcels set stage = 'discarded', due = now()
                   where id = $1 and stage = 'kept' returning 1";
    let (outcome, ending) = if hex::encode(hash.finalize()) != file.sha256 {
        (Outcome::Damaged, "rollback")
    } else if session.query(Query::new(give_up).bind(parcel)).await?.is_empty() {
        (Outcome::Overtaken, "rollback")
    } else {
        (Outcome::Moved, "commit")
    };
    session.query(Query::new(ending)).await?;
    Ok(outcome)
}
