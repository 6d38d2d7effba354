//! The objects that hold one file, and writing them.
//!
//! A file is cut into plain objects. A multipart upload would take 5 MiB of memory for each part, and
//! one that a crash cut short would leave parts that no listing of objects shows.

use bytes::Bytes;
use futures_util::TryStreamExt;
use jobledger_projections::sql::{Database, Query};
use jobledger_schema::FileId;
use object_store::{ObjectStoreExt, path::Path};
use uuid::Uuid;

use super::{Error, Result, folder::Folder};

/// The size of each object but a file's last. Stored files depend on it, so it never changes.
pub(super) const OBJECT_BYTES: u64 = 2 << 20;
const LEASE_END: &str = "now() + interval '30 seconds'";

/// Each writing of a file has its own, so that deleting an old one never hits a newer one.
#[derive(Clone)]
pub(super) struct Parcel {
    pub folder: Folder,
    pub id: Uuid,
    pub file: FileId,
}

impl Parcel {
    pub fn new(folder: Folder, file: FileId) -> Self {
        Self { folder, id: Uuid::from_u128(rand::random()), file }
    }

    fn path(&self) -> Path {
        self.folder.path().join(format!("{}.{}", self.file, self.id.simple()))
    }

    pub fn object(&self, index: u64) -> Path {
        self.path().join(format!("{index:03}"))
    }

    /// The id of the parcel that an object is of.
    pub fn id_in(object: &Path) -> Option<Uuid> {
        let (parcel, _index) = object.as_ref().rsplit_once('/')?;
        Uuid::try_parse(parcel.rsplit_once('.')?.1).ok()
    }

    /// A statement with the parcel's id, folder and file as its first parameters.
    pub fn query(&self, sql: impl Into<String>) -> Query<'static> {
        Query::new(sql.into()).bind(self.id).bind(self.folder.id).bind(self.file)
    }

    /// Records it as being filled, under a lease.
    pub async fn begin(&self, db: &Database) -> Result {
        let sql = format!("insert into ledger.parcels values ($1, $2, $3, 'filling', {LEASE_END})");
        Ok(db.query(self.query(sql)).await.map(drop)?)
    }

    pub async fn renew(&self, db: &Database) -> Result {
        let sql = format!(
            "update ledger.parcels set due = {LEASE_END} where id = $1 and stage = 'filling'
             returning 1"
        );
        db.query(Query::new(sql).bind(self.id)).await?.pop().map(drop).ok_or(Error::Lapsed)
    }

    /// For its writer, once that has stopped: has it deleted now, unless it is kept. A writer that was
    /// frozen for long may have put an object after the row was gone.
    pub async fn abandon(&self, db: &Database) -> Result {
        let sql = "insert into ledger.parcels as old values ($1, $2, $3, 'discarded', now())
                   on conflict (id) do update set stage = 'discarded', due = now()
                   where old.stage <> 'kept'";
        Ok(db.query(self.query(sql)).await.map(drop)?)
    }

    pub async fn delete_objects(&self) -> Result {
        let objects = self.folder.bucket.store.list(Some(&self.path()));
        self.folder.delete(objects.map_ok(|object| object.location).try_collect().await?).await
    }
}

/// Cuts bytes into a parcel's objects.
pub(super) struct Packer {
    pub parcel: Parcel,
    unsent: Vec<Bytes>,
    unsent_bytes: u64,
    objects: u64,
}

impl Packer {
    pub fn new(parcel: Parcel) -> Self {
        Self { parcel, unsent: Vec::new(), unsent_bytes: 0, objects: 0 }
    }

    /// Returns whether that put an object.
    pub async fn push(&mut self, mut bytes: &[u8]) -> Result<bool> {
        let objects_before = self.objects;
        while !bytes.is_empty() {
            let room = (OBJECT_BYTES - self.unsent_bytes) as usize;
            let (fitting, rest) = bytes.split_at(room.min(bytes.len()));
            self.unsent.push(Bytes::copy_from_slice(fitting));
            self.unsent_bytes += fitting.len() as u64;
            if self.unsent_bytes == OBJECT_BYTES {
                self.flush().await?;
            }
            bytes = rest;
        }
        Ok(self.objects > objects_before)
    }

    /// Puts what is unsent as an object. If that is a short one, it must be the last.
    pub async fn flush(&mut self) -> Result {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let (path, payload) = (self.parcel.object(self.objects), self.unsent.drain(..).collect());
        self.parcel.folder.bucket.store.put(&path, payload).await?;
        (self.objects, self.unsent_bytes) = (self.objects + 1, 0);
        Ok(())
    }
}
