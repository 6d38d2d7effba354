//! What is handed to the writer, and what comes back.

use jobledger_projections::{Need, bindings::Slot};
use jobledger_schema::{Seq, event::KeyScope};
use serde_json::value::RawValue;

use super::contents::Contents;
use crate::rules::{self, Decision, Origin};

/// Runs under the head's lock, so it does no I/O. An `Err` is a fault: the command's events are
/// dropped. A refusal that a caller should see is an [`Answer`].
pub type Decide = Box<dyn FnOnce(&mut Decision) -> rules::Result<Answer> + Send>;

pub struct Command {
    pub origin: Origin,
    pub needs: Vec<Need>,
    pub idempotency: Option<Idempotency>,
    /// Roughly the memory that it holds while it waits.
    pub bytes: usize,
    pub decide: Decide,
}

#[derive(Debug, Clone)]
pub struct Idempotency {
    pub scope: KeyScope,
    pub keys: Vec<String>,
    /// An object with a digest of each argument.
    pub fingerprint: Box<RawValue>,
}

impl Idempotency {
    pub fn slots(&self, origin: &Origin) -> Vec<Slot> {
        let slot = |key: &String| Slot::of_key(self.scope, origin.buyer, origin.key, key);
        self.keys.iter().map(slot).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    /// JSON that quotes content by seq instead of holding it: see [`super::contents`].
    pub body: String,
    /// Whether it uses up the call's idempotency keys.
    pub binds: bool,
}

impl Answer {
    /// Any other may echo a caller's JSON, in which something could pass for a quote.
    pub fn has_quotes(&self) -> bool {
        self.binds && self.status < 400
    }
}

pub enum Outcome {
    /// The command ran, and its events are on disk. Their content comes along to save a read.
    Answered(Answer, Contents),
    /// It did not run, because at least one of its keys was in use. One entry for each key.
    Repeated(Vec<Option<Earlier>>),
}

/// Where the first use of an idempotency key is recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Earlier {
    /// In the log, for good.
    Event(Seq),
    /// Only among the kept answers, since that call appended nothing.
    Answer(Slot),
}
