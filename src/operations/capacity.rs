//! How much a node takes on at once. Past that it says 503 at once, and does not queue.
//!
//! Calls are counted, and large bodies and answers are weighed. Only what is large is refused for
//! weight, so a crowd of big or slow callers leaves the usual call alone.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{Credential, Row, rate_limit::RateLimit};
use crate::rules::{Refusal, Result};

/// Two of the writer's largest batches: one that commits, and one that gathers.
pub const CALLS_AT_ONCE_DEFAULT: usize = 1024;
const STRANGERS_AT_ONCE_MAX: usize = 4;
/// Each has a call's place while it waits, so they must not be able to take them all.
const STRANGERS_WAITING_MAX: usize = 256;
const STRANGER_WAIT_MAX: Duration = Duration::from_secs(5);

const BODIES_WEIGHT_MAX: usize = 128 << 20;
/// A body that weighs no more is bounded by the count of calls alone.
const BODY_WEIGHT_FREE: usize = 64 << 10;
/// A body is held as it came, parsed, as content, and as its answer.
const WEIGHT_PER_BYTE: usize = 4;
/// Parsed, `[0,0,…]` is a hundred times its text.
const WEIGHT_PER_VALUE: usize = 256;

const UNSENT_BYTES_MAX: usize = 64 << 20;
const ANSWER_BYTES_FREE: usize = 64 << 10;

static BODIES: Semaphore = Semaphore::const_new(BODIES_WEIGHT_MAX);
static UNSENT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What an operator may choose of how much a node takes.
pub struct Limits {
    /// For each credential.
    pub calls_per_second: Option<NonZeroU32>,
    pub calls_at_once: usize,
}

/// The calls under way on a node. One that waits for news does no work, and takes no place.
pub(super) struct Calls {
    rate_limit: Option<RateLimit>,
    max: usize,
    begun: AtomicUsize,
    waiting: AtomicUsize,
}

/// Counts in a total until it is dropped.
pub(super) struct Counted<'a>(&'a AtomicUsize, usize);

impl<'a> Counted<'a> {
    fn new(total: &'a AtomicUsize, amount: usize) -> Self {
        total.fetch_add(amount, Relaxed);
        Self(total, amount)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Calls {
    pub fn new(limits: Limits) -> Self {
        let rate_limit = limits.calls_per_second.map(RateLimit::new);
        Self { rate_limit, max: limits.calls_at_once, begun: 0.into(), waiting: 0.into() }
    }

    /// A place for a call. Probes and metrics are never shed: they matter most under load.
    pub fn begin(&self, row: &Row, credential: &Credential) -> Result<Counted<'_>> {
        if let Some(limit) = self.rate_limit.as_ref().filter(|_| row.callers.is_some()) {
            limit.count(credential, Instant::now())?;
        }
        if row.name.starts_with("system.") || matches!(credential, Credential::Sandbox) {
            return Ok(Counted::new(&self.begun, 0));
        }
        let place = Counted::new(&self.begun, 1);
        match self.begun.load(Relaxed).saturating_sub(self.waiting.load(Relaxed)) > self.max {
            true => Err(Refusal::unavailable("The server is overloaded. Try again shortly.")),
            false => Ok(place),
        }
    }

    pub fn wait(&self) -> Counted<'_> {
        Counted::new(&self.waiting, 1)
    }
}

/// A turn to look up a token that may be made up. Such lookups get half of the pool between them, so a
/// flood of them leaves room for callers that the node knows.
pub(super) async fn turn_of_a_stranger() -> Result<SemaphorePermit<'static>> {
    static TURNS: Semaphore = Semaphore::const_new(STRANGERS_AT_ONCE_MAX);
    static QUEUE: Semaphore = Semaphore::const_new(STRANGERS_WAITING_MAX);
    let turn = match QUEUE.try_acquire() {
        Ok(_place) => timeout(STRANGER_WAIT_MAX, TURNS.acquire()).await.ok().and_then(|it| it.ok()),
        Err(_) => None,
    };
    turn.ok_or_else(|| {
        Refusal::unavailable("Too many new keys are being checked. Try again shortly.")
    })
}

/// Room in memory for one request's body, until it is dropped.
#[derive(Default)]
pub struct BodyRoom(Option<SemaphorePermit<'static>>);

impl BodyRoom {
    /// For the bytes that have arrived. What is only announced takes none, since that costs a caller nothing.
    pub fn for_bytes(&mut self, bytes: usize) -> Result {
        self.grow_to(bytes * WEIGHT_PER_BYTE)
    }

    /// Before `json` is parsed.
    pub fn for_values(&mut self, json: &[u8]) -> Result {
        let values = memchr::memchr3_iter(b',', b'[', b'{', json).count();
        self.grow_to(json.len() * WEIGHT_PER_BYTE + values * WEIGHT_PER_VALUE)
    }

    pub fn is_taken(&self) -> bool {
        self.0.is_some()
    }

    fn grow_to(&mut self, weight: usize) -> Result {
        let held = self.0.as_ref().map_or(0, SemaphorePermit::num_permits);
        // Any one body must be able to get in.
        let weight = weight.min(BODIES_WEIGHT_MAX / 4);
        if weight > BODY_WEIGHT_FREE.max(held) {
            let full =
                |_| Refusal::unavailable("Too many large bodies are arriving. Try again shortly.");
            let mut room = BODIES.try_acquire_many((weight - held) as u32).map_err(full)?;
            self.0.take().into_iter().for_each(|held| room.merge(held));
            self.0 = Some(room);
        }
        Ok(())
    }
}

struct Unsent {
    bytes: Vec<u8>,
    _counted: Counted<'static>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// An answer's bytes, counted until its reader has taken them.
pub fn until_sent(bytes: impl Into<Vec<u8>>) -> Bytes {
    let bytes = bytes.into();
    match bytes.len() {
        ..=ANSWER_BYTES_FREE => bytes.into(),
        length => {
            Bytes::from_owner(Unsent { bytes, _counted: Counted::new(&UNSENT_BYTES, length) })
        }
    }
}

/// Whether slow readers have left so much unread that no large answer should join it.
pub(super) fn is_backed_up() -> bool {
    UNSENT_BYTES.load(Relaxed) >= UNSENT_BYTES_MAX
}

pub(super) fn require_room_to_send(bytes: usize) -> Result {
    let reason = "Too many large answers are waiting to be read. Try again shortly.";
    match bytes > ANSWER_BYTES_FREE && is_backed_up() {
        true => Err(Refusal::unavailable(reason)),
        false => Ok(()),
    }
}
