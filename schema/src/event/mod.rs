//! Stored format 1: what an event is, and the bytes that it is kept as.
//!
//! An event has two halves. Its [`Record`] is hashed into the chain and holds all that state and
//! money fold from. Its [`Content`] holds whatever may be personal, and the record has only that
//! text's hash, so content can be erased while the chain still verifies.

mod content;
mod declare;
pub mod facts;
mod fields;
mod json;
mod parts;
mod quote;
mod record;
mod type_set;

pub use content::{Content, Field, Fits};
pub use declare::{Member, Part, Shape};
pub use facts::{EventType, Fact};
pub use fields::Fields;
pub use json::{Json, Object};
pub use quote::{Quote, Quoted};
pub use record::*;
use sha2::{Digest, Sha256};
pub use type_set::TypeSet;

/// A SHA-256 digest.
pub type Hash = [u8; 32];

/// The hash of the event that follows `previous` in the chain. Before the first it is all zeros.
pub fn chain(previous: &Hash, record: &str) -> Hash {
    Sha256::new().chain_update(previous).chain_update(record).finalize().into()
}

/// An event that a rule has decided and the log has not yet stored.
#[derive(Debug, Clone)]
pub struct Event {
    pub record: Record,
    pub content: Content,
}
