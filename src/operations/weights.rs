//! Large bodies and answers, which count against a share by their size. Small ones are bounded by the
//! count of calls alone, so a holder with no room for more can still make the usual call.

use bytes::Bytes;

use super::capacity::{Pool, Share, Taken};
use crate::rules::Result;

const BODY_WEIGHT_FREE: usize = 64 << 10;
/// Any one body must be able to get in.
const BODY_WEIGHT_MAX: usize = 32 << 20;
/// A body is held as it came, parsed, as content, and as its answer.
const WEIGHT_PER_BYTE: usize = 4;
/// Parsed, `[0,0,…]` is a hundred times its text.
const WEIGHT_PER_VALUE: usize = 256;
const ANSWER_BYTES_FREE: usize = 64 << 10;

/// Room in memory for one request's body, until it is dropped.
#[derive(Default)]
pub struct BodyRoom(Option<Taken>);

impl BodyRoom {
    /// For the bytes that have arrived. What is only announced takes none, since that costs a caller
    /// nothing. `whose` is asked once, and only for a large body.
    pub async fn for_bytes(&mut self, bytes: usize, whose: impl AsyncFn() -> Share) -> Result {
        self.grow_to(bytes * WEIGHT_PER_BYTE, whose).await
    }

    /// Before `json` is parsed.
    pub async fn for_values(&mut self, json: &[u8], whose: impl AsyncFn() -> Share) -> Result {
        let values = memchr::memchr3_iter(b',', b'[', b'{', json).count();
        self.grow_to(json.len() * WEIGHT_PER_BYTE + values * WEIGHT_PER_VALUE, whose).await
    }

    pub fn is_taken(&self) -> bool {
        self.0.is_some()
    }

    async fn grow_to(&mut self, weight: usize, whose: impl AsyncFn() -> Share) -> Result {
        let (weight, held) =
            (weight.min(BODY_WEIGHT_MAX), self.0.as_ref().map_or(0, Taken::amount));
        if weight <= BODY_WEIGHT_FREE.max(held) {
            return Ok(());
        }
        let taken = match self.0.take() {
            Some(taken) => taken,
            None => whose().await.nothing_of(Pool::Bodies),
        };
        self.0.insert(taken).grow(weight - held)
    }
}

struct Unsent {
    bytes: Vec<u8>,
    _owed: Taken,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Share {
    /// An answer's bytes, counted until its reader has taken them.
    pub fn until_sent(&self, bytes: impl Into<Vec<u8>>) -> Bytes {
        let bytes = bytes.into();
        match bytes.len() {
            ..=ANSWER_BYTES_FREE => bytes.into(),
            length => Bytes::from_owner(Unsent { bytes, _owed: self.owe(Pool::Answers, length) }),
        }
    }

    pub fn require_room_to_send(&self, bytes: usize) -> Result {
        if bytes > ANSWER_BYTES_FREE { self.require_room(Pool::Answers) } else { Ok(()) }
    }
}
