//! Files' bytes: in chunks beside the log, or in a bucket. No other module touches either.
//!
//! The database says where each file is, so one commit moves or erases it. The bucket only follows:
//! objects are put after their row is written, and deleted after it says so. The price is that a
//! discarded file's objects last until a node next reaches the bucket.

mod bucket;
mod draft;
mod folder;
mod loader;
pub mod moving;
mod parcel;
mod read;
mod removal;

use jobledger_projections::sql::{self, Database};

pub use self::{
    bucket::Bucket,
    draft::{APPEND_EVERY, Draft, clear_abandoned},
    loader::Loader,
    removal::{awaiting_erasures, have_erasure_wait, remove, with_bytes_among},
};
use crate::rules;

pub const CHUNK_BYTES: usize = 256 << 10;

/// One ledger's files.
#[derive(Clone)]
pub struct Storage {
    pub db: Database,
    bucket: Option<Bucket>,
}

impl Storage {
    pub fn new(db: Database, bucket: Option<Bucket>) -> Self {
        Self { db, bucket }
    }

    pub fn has_a_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    fn bucket(&self) -> Result<&Bucket> {
        self.bucket.as_ref().ok_or(Error::NoBucket)
    }

    fn sends_new_files_to_the_bucket(&self) -> bool {
        self.bucket.as_ref().is_some_and(|it| it.takes_new_files)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] sql::Error),
    #[error("the object store failed: {}", without_the_echo(.0))]
    Store(object_store::Error),
    #[error("this ledger has files in a bucket, and JOBLEDGER_FILES_URL is not set")]
    NoBucket,
    #[error(
        "this ledger has files in another bucket or prefix than JOBLEDGER_FILES_URL names: \
         there is no {0}"
    )]
    WrongBucket(String),
    #[error(
        "the files in the bucket belong to the database that this one was restored from, so none is \
         deleted. If that one is gone for good, run `jobledger files adopt`"
    )]
    NotAdopted,
    #[error("a file took too long to copy, and its copy was discarded")]
    Lapsed,
}

/// After its message, a store's refusal may repeat the request, and so a token or an encryption key.
fn without_the_echo(error: &object_store::Error) -> String {
    error.to_string().split_inclusive("</Message>").take(1).collect()
}

type Result<T = (), E = Error> = std::result::Result<T, E>;

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(error.into())
    }
}

impl From<Error> for rules::Error {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::Database(error) => return error.into(),
            Error::Store(_) | Error::Lapsed => {
                "The object store that keeps files is away or refuses. Send the call again."
            }
            Error::NoBucket | Error::WrongBucket(_) | Error::NotAdopted => {
                "This node is not set up for the bucket that keeps files. Its log says what to change."
            }
        };
        tracing::warn!("{error}");
        Self::unavailable(reason)
    }
}

#[test]
fn a_stores_refusal_is_told_without_what_it_repeats_of_the_request() {
    let body = "<Code>ExpiredToken</Code><Message>Expired.</Message><Token-0>hunter2</Token-0>";
    let said = Error::Store(object_store::Error::Generic { store: "S3", source: body.into() });
    assert!(said.to_string().ends_with("<Code>ExpiredToken</Code><Message>Expired.</Message>"));
}
