//! Reading a file, wherever it is.
//!
//! Each chunk and each object is looked up when it is wanted. So a slow reader holds no database
//! connection, and one whose file is moved goes on from the other store.

use std::ops::Range;

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use jobledger_projections::sql::Query;
use jobledger_schema::FileId;
use object_store::GetOptions;

use super::{
    CHUNK_BYTES, Result, Storage,
    parcel::{OBJECT_BYTES, Parcel},
};

impl Storage {
    /// Those bytes of a stored file. It ends early where the file does, or where they are gone.
    pub fn read(
        &self,
        file: FileId,
        wanted: Range<u64>,
    ) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        let reader = Reader { storage: self.clone(), file, wanted, object: None };
        stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|bytes| (bytes, reader)))
        })
    }
}

struct Reader {
    storage: Storage,
    file: FileId,
    /// What is still to be read.
    wanted: Range<u64>,
    object: Option<OpenObject>,
}

struct OpenObject {
    bytes: BoxStream<'static, object_store::Result<Bytes>>,
    /// Where in the file it was opened.
    from: u64,
}

enum Found {
    Chunk(Bytes),
    Parcel(Parcel),
    Nothing,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut lacking: Option<Parcel> = None;
        while !self.wanted.is_empty() {
            if let Some(object) = &mut self.object {
                let has_advanced = self.wanted.start > object.from;
                match object.bytes.next().await {
                    Some(Ok(bytes)) if bytes.is_empty() => continue,
                    Some(Ok(bytes)) => return Ok(Some(self.take(bytes))),
                    Some(Err(error)) if !has_advanced => return Err(error.into()),
                    None if !has_advanced => break,
                    // A store hangs up on a slow reader, so an object that broke off is opened again.
                    Some(Err(_)) | None => self.object = None,
                }
            }
            match (self.find().await?, &lacking) {
                (Found::Chunk(bytes), _) => return Ok(Some(self.take(bytes))),
                (Found::Parcel(parcel), Some(lacking)) if parcel.id == lacking.id => {
                    return parcel.folder.require_present().await.map(|()| None);
                }
                (Found::Parcel(parcel), _) => match self.open(&parcel).await {
                    // It may have been moved since it was looked up.
                    Err(object_store::Error::NotFound { .. }) => lacking = Some(parcel),
                    opened => self.object = Some(opened?),
                },
                (Found::Nothing, _) => break,
            }
        }
        Ok(None)
    }

    fn take(&mut self, mut bytes: Bytes) -> Bytes {
        bytes.truncate((self.wanted.end - self.wanted.start).try_into().unwrap_or(usize::MAX));
        self.wanted.start += bytes.len() as u64;
        bytes
    }

    /// One statement, so that it sees a move whole or not at all.
    async fn find(&mut self) -> Result<Found> {
        let sql = "select (select substring(bytes from ($2 - start + 1)::int for $3::int)
                           from (select * from ledger.chunks where file = $1 and start <= $2::bigint
                                 order by start desc limit 1) nearest),
                          id, folder,
                          (select start + length(bytes) from ledger.chunks where file = $1
                           order by start desc limit 1)
                   from (select) one left join ledger.parcels on file = $1 and stage = 'kept'";
        let length = (self.wanted.end - self.wanted.start).min(CHUNK_BYTES as u64) as i32;
        let query = Query::new(sql).bind(self.file).bind(self.wanted.start as i64).bind(length);
        let row = self.storage.db.query(query).await?.swap_remove(0);
        // After a move, a look past the end would ask the bucket for a range that it refuses.
        let size = row.try_get::<_, Option<i64>>(3)?.map_or(u64::MAX, i64::cast_unsigned);
        self.wanted.end = self.wanted.end.min(size.max(self.wanted.start));
        Ok(match (row.try_get::<_, Option<&[u8]>>(0)?, row.try_get(1)?) {
            (Some(bytes), _) if !bytes.is_empty() => Found::Chunk(Bytes::copy_from_slice(bytes)),
            (_, Some(id)) => {
                let folder = self.storage.folder(row.try_get(2)?)?;
                Found::Parcel(Parcel { folder, id, file: self.file })
            }
            _ => Found::Nothing,
        })
    }

    async fn open(&mut self, parcel: &Parcel) -> object_store::Result<OpenObject> {
        let (from, index) = (self.wanted.start, self.wanted.start / OBJECT_BYTES);
        let offset = index * OBJECT_BYTES;
        let within = from - offset..(self.wanted.end - offset).min(OBJECT_BYTES);
        let range = (within != (0..OBJECT_BYTES)).then(|| within.into());
        let options = GetOptions { range, ..Default::default() };
        let object = parcel.folder.bucket.store.get_opts(&parcel.object(index), options).await?;
        if object.meta.size < OBJECT_BYTES {
            self.wanted.end = self.wanted.end.min(offset + object.meta.size);
        }
        Ok(OpenObject { bytes: object.into_stream(), from })
    }
}
