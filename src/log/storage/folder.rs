//! A ledger's folder in the bucket, and whose it is.
//!
//! Its name is random, so ledgers that share a prefix never meet. Its object `owner` shows that this
//! is the right bucket, where a wrong one would make every deletion seem to work. That object also
//! names the database, so that a restored dump cannot delete what its original still serves.

use futures_util::{StreamExt, stream};
use jobledger_projections::sql::Query;
use object_store::{ObjectStoreExt, path::Path};
use uuid::Uuid;

use super::{Bucket, Error, Result, Storage};

#[derive(Clone)]
pub(super) struct Folder {
    pub bucket: Bucket,
    pub id: Uuid,
}

impl Folder {
    pub fn path(&self) -> Path {
        self.bucket.prefix.clone().join(self.id.simple().to_string())
    }

    fn owner_path(&self) -> Path {
        self.path().join("owner")
    }

    async fn owner(&self) -> Result<Option<String>> {
        match self.bucket.store.get(&self.owner_path()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(String::from_utf8_lossy(&found?.bytes().await?).into())),
        }
    }

    async fn give_to(&self, place: String) -> Result {
        Ok(self.bucket.store.put(&self.owner_path(), place.into()).await.map(drop)?)
    }

    pub async fn delete(&self, objects: Vec<Path>) -> Result {
        let mut deletions = self.bucket.store.delete_stream(stream::iter(objects).map(Ok).boxed());
        while let Some(deletion) = deletions.next().await {
            match deletion {
                // Some stores say so when another node was first.
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn is_absent(&self) -> Error {
        Error::WrongBucket(format!("s3://{}/{}", self.bucket.name, self.owner_path()))
    }

    /// For telling a lost object from a wrong bucket.
    pub async fn require_present(&self) -> Result {
        self.owner().await?.map(drop).ok_or_else(|| self.is_absent())
    }
}

/// What the database says of its folder.
struct Claim {
    folder: Option<Uuid>,
    has_objects: bool,
    /// This database's.
    place: String,
}

impl Storage {
    async fn claim(&self) -> Result<Claim> {
        let sql = "select (select folder from ledger.bucket),
                          exists (select from ledger.parcels where stage <> 'deleted'), place
                   from ledger.place";
        let row = self.db.query(Query::new(sql)).await?.swap_remove(0);
        Ok(Claim { folder: row.try_get(0)?, has_objects: row.try_get(1)?, place: row.try_get(2)? })
    }

    pub(super) fn folder(&self, id: Uuid) -> Result<Folder> {
        Ok(Folder { bucket: self.bucket()?.clone(), id })
    }

    /// Where to put objects. A ledger that has none starts a folder, unless its own is there.
    pub(super) async fn folder_to_fill(&self) -> Result<Folder> {
        loop {
            let claim = self.claim().await?;
            if let Some(id) = claim.folder {
                let folder = self.folder(id)?;
                match folder.owner().await? {
                    Some(owner) if claim.has_objects || owner == claim.place => return Ok(folder),
                    None if claim.has_objects => return Err(folder.is_absent()),
                    _ => {}
                }
            }
            if let Some(folder) = self.start_folder(claim).await? {
                return Ok(folder);
            }
        }
    }

    /// Gives `None` if another node was first. The foreign key keeps a folder that has come into use.
    async fn start_folder(&self, claim: Claim) -> Result<Option<Folder>> {
        let folder = self.folder(Uuid::from_u128(rand::random()))?;
        folder.give_to(claim.place).await?;
        let forget = "delete from ledger.parcels where stage = 'deleted' and folder = $1";
        let start = "insert into ledger.bucket as old values (true, $1)
                     on conflict (singleton) do update set folder = $1 where old.folder = $2
                     returning 1";
        self.db.query(Query::new(forget).bind(claim.folder)).await?;
        if self.db.query(Query::new(start).bind(folder.id).bind(claim.folder)).await?.is_empty() {
            folder.bucket.store.delete(&folder.owner_path()).await?;
            return Ok(None);
        }
        Ok(Some(folder))
    }

    /// The folder, if there is one, once it is known that this database may delete from it.
    pub(super) async fn own_folder(&self) -> Result<Option<Folder>> {
        let claim = self.claim().await?;
        let Some(id) = claim.folder.filter(|_| claim.has_objects || self.bucket.is_some()) else {
            return Ok(None);
        };
        let folder = self.folder(id)?;
        match folder.owner().await? {
            Some(owner) if owner == claim.place => Ok(Some(folder)),
            _ if !claim.has_objects => Ok(None),
            Some(_) => Err(Error::NotAdopted),
            None => Err(folder.is_absent()),
        }
    }

    /// The ledger's folder, even if it knows of no object there.
    pub(super) async fn folder_to_prune(&self) -> Result<Option<Folder>> {
        let claim = self.claim().await?;
        let Some(folder) = claim.folder.map(|id| self.folder(id)).transpose()? else {
            return Ok(None);
        };
        let owner = folder.owner().await?.ok_or_else(|| folder.is_absent())?;
        (owner == claim.place).then_some(Some(folder)).ok_or(Error::NotAdopted)
    }

    /// Says what would keep this node from reading or deleting the files that are in a bucket.
    pub async fn check(&self) -> Result {
        self.own_folder().await.map(drop)
    }

    /// Lets this database delete from the folder, and no other. Returns whether there is a folder.
    pub async fn adopt(&self) -> Result<bool> {
        let claim = self.claim().await?;
        let Some(id) = claim.folder else { return Ok(false) };
        let folder = self.folder(id)?;
        folder.require_present().await?;
        folder.give_to(claim.place).await.map(|()| true)
    }
}
