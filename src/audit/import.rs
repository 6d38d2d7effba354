//! Restoring an export into an empty schema.
//!
//! It is one transaction under the head's lock, which commits only once the whole file has verified
//! and folded. Nothing else uses an empty schema, so its length costs no one.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use futures_util::TryStreamExt;
use jobledger_projections::{
    erasures,
    sql::{Database, Query, Session},
};
use jobledger_schema::Seq;

use super::{
    Anchors, Checker, Part, file,
    part::{Format, Header},
};
use crate::log::{
    Head, Sealed, erasure,
    fold::{self, Fold, Progress},
    readers,
    storage::{Loader, Storage},
};

/// Returns the last seq.
pub async fn import(storage: &Storage, path: &Path, progress: Progress<'_>) -> Result<Seq> {
    let mut files = Loader::new(storage);
    let imported = load(&storage.db, &mut files, path, progress).await;
    if let Err(error) = files.clean_up().await {
        tracing::warn!("objects are left for this schema's first node to delete: {error}");
    }
    imported
}

async fn load(
    db: &Database,
    files: &mut Loader<'_>,
    path: &Path,
    progress: Progress<'_>,
) -> Result<Seq> {
    let mut parts = file::read(path).await?;
    let mut session = db.session().await?;
    session.query(Query::new("begin isolation level read committed")).await?;
    session.script(&format!("{}; select from ledger.head for update", fold::SETTINGS)).await?;
    let (schema, head) = (db.schema(), Head::decode(&session.query(Head::query()).await?)?);
    ensure!(head.seq == 0, "the schema {schema} is not empty: set JOBLEDGER_SCHEMA to a new one");

    let (mut checker, mut fold) = (Checker::of_file(Anchors::default(), None), Fold::strict());
    while let Some(some) = parts.try_next().await? {
        for part in &some {
            if let Part::Header(header) = part {
                require_whole(header)?;
            }
            checker.take(part)?;
        }
        store(&mut session, files, some).await?;
        fold.reach(&mut session, (checker.seq, checker.hash)).await?;
        let (done, total) = checker.progress();
        progress(done, total);
    }
    checker.finish()?;
    files.finish(&mut session).await?;

    // An erasure that came during the export found its first lines already written. Which ones
    // did is not signed, so each is carried out again.
    let seq = checker.seq;
    for requested in erasures::all(&mut session).await? {
        erasure::remove(&mut session, None, &requested).await?;
    }
    session.query(readers::note_every_key()).await?;
    let sql = "update ledger.head set (seq, hash, created, catalog_seq) = ($1, $2, $3, $4)";
    let head = Query::new(sql).bind(seq).bind(checker.hash.as_slice()).bind(checker.created);
    session
        .pipeline(&[head.bind(fold.catalog.seq), Head::wait_for_the_disk(), Query::new("commit")])
        .await?;
    Ok(seq)
}

fn require_whole(header: &Header) -> Result<()> {
    let what = match header {
        Header { format: Format::Bundle, .. } => "is one job's bundle".into(),
        Header { no_content: true, .. } => "was exported with --no-content".into(),
        Header { after: Some(after), .. } => format!("was exported with --after {}", after.seq),
        _ => return Ok(()),
    };
    bail!("this file {what}, and only a whole export can be imported")
}

/// Stores parts that have been checked.
async fn store(session: &mut Session, files: &mut Loader<'_>, parts: Vec<Part>) -> Result<()> {
    let (mut events, mut chunks) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Event(event) => events.push(Sealed {
                record: event.record?,
                text: event.entry.record,
                content: event.entry.content.map(Into::into),
                hash: event.entry.hash.as_slice().try_into()?,
            }),
            Part::Chunk(chunk) if !chunk.bytes.is_empty() => chunks.push(chunk),
            _ => {}
        }
    }
    session.query(Sealed::insert(&Vec::from_iter(&events))).await?;
    let pieces = Vec::from_iter(chunks.iter().map(|it| (it.file, it.start, &it.bytes[..])));
    Ok(files.store(session, &pieces).await?)
}
