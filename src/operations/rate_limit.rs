//! A limit on how fast each credential may call one node, and each route may be called without one.
//!
//! It counts the token as shown, before anyone asks whether it is genuine. So a refused call costs no
//! query, a wrong key is limited like a right one, and only a key's holder can use up its allowance.
//! Nodes do not share counts: that would cost every call a round trip.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    num::NonZeroU32,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use jobledger_schema::KeyId;

use crate::rules::{Code, Error, Result};

/// A credential that has been quiet may make this long's calls at once.
const BURST: Duration = Duration::from_secs(2);
const TOKENS_MAX: usize = 50_000;

#[derive(Clone, Copy, Hash)]
pub enum Counted<'a> {
    Token(&'a str),
    /// For all the keys that this one made, together.
    ChildrenOf(KeyId),
    /// For all of this key's OAuth tokens, together.
    Grant(KeyId),
    /// For all who call it with no key. Behind a proxy, nothing tells them apart.
    Route(&'static str),
}

pub struct RateLimit {
    calls_per_second: NonZeroU32,
    hasher: RandomState,
    /// By a token's hash: when its allowance will be whole again.
    whole_at: Mutex<HashMap<u64, Instant>>,
}

impl RateLimit {
    pub fn new(calls_per_second: NonZeroU32) -> Self {
        Self { calls_per_second, hasher: RandomState::new(), whole_at: Mutex::default() }
    }

    pub fn count(&self, counted: Counted, now: Instant) -> Result {
        let (token, rate) = (self.hasher.hash_one(counted), self.calls_per_second);
        let mut tokens = self.whole_at.lock().unwrap_or_else(PoisonError::into_inner);
        if tokens.len() >= TOKENS_MAX {
            // A whole allowance needs no entry. Sweeping again soon would cost more than forgetting.
            tokens.retain(|_, whole_at| *whole_at > now);
            if tokens.len() > TOKENS_MAX / 2 {
                tokens.clear();
            }
        }
        let whole_at = tokens.entry(token).or_insert(now);
        let with_this_call = now.max(*whole_at) + Duration::from_secs(1) / rate.get();
        if with_this_call > now + BURST {
            let who = match counted {
                Counted::Token(_) | Counted::Grant(_) => "This key",
                Counted::ChildrenOf(_) => "The keys that one key made, together,",
                Counted::Route(_) => "On this route, callers with no key",
            };
            let reason = format!("{who} may make {rate} calls a second. Wait a second.");
            return Err(Error::refused(Code::RateLimited, reason));
        }
        *whole_at = with_this_call;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(limit: &RateLimit, token: &str, calls: usize, now: Instant) -> usize {
        (0..calls).filter(|_| limit.count(Counted::Token(token), now).is_ok()).count()
    }

    #[test]
    fn a_burst_is_let_in_and_then_the_rate_and_refusals_cost_nothing() {
        let (limit, start) = (RateLimit::new(NonZeroU32::new(10).unwrap()), Instant::now());
        let after = |millis| start + Duration::from_millis(millis);
        assert_eq!(allowed(&limit, "a", 100, start), 20);
        assert_eq!(allowed(&limit, "b", 100, start), 20);
        assert_eq!(allowed(&limit, "a", 100, after(99)), 0);
        assert_eq!(allowed(&limit, "a", 100, after(1000)), 10);
        assert_eq!(allowed(&limit, "a", 100, after(3_600_000)), 20);
    }

    #[test]
    fn a_flood_of_made_up_tokens_takes_bounded_memory_and_frees_no_busy_key() {
        let (limit, start) = (RateLimit::new(NonZeroU32::new(10).unwrap()), Instant::now());
        let mut busy = 0;
        for number in 0..150_000 {
            let now = start + Duration::from_micros(10 * number);
            assert_eq!(allowed(&limit, &number.to_string(), 1, now), 1);
            busy += allowed(&limit, "busy", 1, now);
        }
        assert_eq!(busy, 20 + 14);
        for number in 0..2 * TOKENS_MAX {
            allowed(&limit, &format!("at once {number}"), 1, start);
            assert!(limit.whole_at.lock().unwrap().len() <= TOKENS_MAX);
        }
    }
}
