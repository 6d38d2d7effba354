//! Storing the files of an import, so that they exist if and only if its transaction commits.

use jobledger_projections::sql::{Query, Session};
use jobledger_schema::FileId;
use uuid::Uuid;

use super::{
    Error, Result, Storage,
    folder::Folder,
    parcel::{Packer, Parcel},
};

/// Bytes of a file, and where in it they begin.
pub type Piece<'b> = (FileId, u64, &'b [u8]);

pub struct Loader<'s> {
    storage: &'s Storage,
    folder: Option<Folder>,
    packer: Option<Packer>,
    /// Their rows are committed apart from the import, so that its failure leaves them to be swept.
    begun: Vec<Uuid>,
}

impl<'s> Loader<'s> {
    pub fn new(storage: &'s Storage) -> Self {
        Self { storage, folder: None, packer: None, begun: Vec::new() }
    }

    /// Each file's pieces must come in order, with no other's between them.
    pub async fn store(&mut self, import: &mut Session, pieces: &[Piece<'_>]) -> Result {
        if !self.storage.sends_new_files_to_the_bucket() {
            return insert_chunks(import, pieces).await;
        }
        for &(file, _, bytes) in pieces {
            let packer = match self.packer.take_if(|it| it.parcel.file == file) {
                Some(packer) => packer,
                None => {
                    self.finish(import).await?;
                    self.begin(file).await?
                }
            };
            self.packer.insert(packer).push(bytes).await?;
        }
        Ok(())
    }

    async fn begin(&mut self, file: FileId) -> Result<Packer> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => self.storage.folder_to_fill().await?,
        };
        let parcel = Parcel::new(self.folder.insert(folder).clone(), file);
        self.begun.push(parcel.id);
        parcel.begin(&self.storage.db).await?;
        Ok(Packer::new(parcel))
    }

    /// Ends the latest file.
    pub async fn finish(&mut self, import: &mut Session) -> Result {
        let Some(mut packer) = self.packer.take() else { return Ok(()) };
        packer.flush().await?;
        let sql = "update ledger.parcels set stage = 'kept', due = null
                   where id = $1 and stage = 'filling' returning 1";
        let mut kept = import.query(Query::new(sql).bind(packer.parcel.id)).await?;
        kept.pop().map(drop).ok_or(Error::Lapsed)
    }

    /// Once the transaction has ended, either way: deletes the objects that it did not keep.
    pub async fn clean_up(self) -> Result {
        if self.begun.is_empty() {
            return Ok(());
        }
        let sql = "update ledger.parcels set stage = 'discarded', due = now()
                   where id = any($1) and stage = 'filling'";
        self.storage.db.query(Query::new(sql).bind(self.begun)).await?;
        self.storage.sweep_all().await
    }
}

pub(super) async fn insert_chunks(session: &mut Session, pieces: &[Piece<'_>]) -> Result {
    let pieces = Vec::from_iter(pieces.iter().filter(|(.., bytes)| !bytes.is_empty()));
    if pieces.is_empty() {
        return Ok(());
    }
    // Of two moves of one file, the second finds out when it comes to commit.
    let sql =
        "insert into ledger.chunks select * from unnest($1::uuid[], $2::bigint[], $3::bytea[])
               on conflict do nothing";
    let query = Query::new(sql)
        .column(&pieces, |piece| piece.0)
        .column(&pieces, |piece| piece.1 as i64)
        .column(&pieces, |piece| piece.2);
    Ok(session.query(query).await.map(drop)?)
}
