//! What the writer knows without asking: the head as it left it, and the rows and content used lately.
//!
//! None of it is believed. A batch that leans on it is stored only if the head is still that very one.

use std::sync::Arc;

use jobledger_projections::{State, catalog::Catalog};
use jobledger_schema::{Seq, event::EventType};

use super::{Head, commit::Committed, contents::Contents};

/// Rows are kept in two generations. When the newer is this large, the older is dropped.
const ROWS_PER_GENERATION: usize = 2048;
const CONTENT_BYTES_MAX: usize = 1 << 20;
/// So that one large input does not push out all the others.
const CONTENT_BYTES_EACH_MAX: usize = 16 << 10;
/// Where other nodes keep writing, only one batch in this many is decided in vain.
const BATCHES_SAT_OUT_MAX: u32 = 64;

#[derive(Default)]
pub(super) struct Memory {
    left: Option<Left>,
    /// How many batches go without it after a wrong guess, and how many of those are still to come.
    penalty: u32,
    sitting_out: u32,
}

/// The ledger as this node's last batch left it.
pub(super) struct Left {
    pub head: Head,
    pub catalog: Arc<Catalog>,
    newer: State,
    older: State,
    contents: Contents,
    content_bytes: usize,
}

impl Left {
    pub fn rows(&self) -> [&State; 2] {
        [&self.newer, &self.older]
    }
}

impl Memory {
    pub fn left(&self) -> Option<&Left> {
        self.left.as_ref()
    }

    pub fn rows_if(&self, is_trusted: bool) -> Vec<&State> {
        self.left.iter().filter(|_| is_trusted).flat_map(Left::rows).collect()
    }

    pub fn contents(&self) -> Option<&Contents> {
        self.left().map(|left| &left.contents)
    }

    /// Asked once for each batch. `seen` is the newest event that this node knows of.
    pub fn is_worth_trying(&mut self, seen: Seq) -> bool {
        let is_sitting_out = self.sitting_out > 0;
        self.sitting_out = self.sitting_out.saturating_sub(1);
        !is_sitting_out && self.left().is_some_and(|left| left.head.seq >= seen)
    }

    /// Notes how a try turned out.
    pub fn proved(&mut self, was_right: bool) {
        self.sitting_out = if was_right { 0 } else { self.penalty };
        self.penalty = match was_right {
            true => self.penalty / 2,
            false => (self.penalty * 2).clamp(1, BATCHES_SAT_OUT_MAX),
        };
    }

    /// Forgets everything unless `head`, which is locked, is as it was left. Returns whether it is.
    pub fn check(&mut self, head: &Head) -> bool {
        self.left.take_if(|left| (left.head.hash, left.head.version) != (head.hash, head.version));
        self.left.is_some()
    }

    /// Takes in a batch that began where the last one ended, or after a failed [`Self::check`].
    pub fn learn(&mut self, Committed { head, state, events }: Committed) {
        let catalog = state.catalog.clone();
        let left = self.left.get_or_insert_with(|| {
            let (newer, older) = (State::unloaded(), State::unloaded());
            let (contents, content_bytes) = Default::default();
            Left { head, catalog: catalog.clone(), newer, older, contents, content_bytes }
        });
        (left.head, left.catalog) = (head, catalog);
        if left.newer.absorb(state) >= ROWS_PER_GENERATION {
            left.older = std::mem::replace(&mut left.newer, State::unloaded());
        }
        for event in events {
            // An erasure covers only what came before it.
            if event.record.kind == EventType::ErasureRequested {
                (left.contents, left.content_bytes) = Default::default();
            }
            if let Some(text) = event.content.filter(|it| it.len() <= CONTENT_BYTES_EACH_MAX) {
                left.content_bytes += text.len();
                left.contents.keep(event.record.seq, text);
            }
        }
        while left.content_bytes > CONTENT_BYTES_MAX {
            left.content_bytes -= left.contents.drop_oldest().unwrap_or(left.content_bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_guesses_are_tried_ever_more_seldom_and_a_right_one_ends_the_wait() {
        let mut memory = Memory::default();
        let mut sat_out = |was_right| {
            memory.proved(was_right);
            memory.sitting_out
        };
        assert_eq!([false; 9].map(&mut sat_out), [0, 1, 2, 4, 8, 16, 32, 64, 64]);
        assert_eq!([true, true, false].map(sat_out), [0, 0, 16]);
    }
}
