//! Limits on asking for a buyer's sign-in link, which anyone can do for any address.
//!
//! What a caller is told depends only on the requests so far, and never on whose an address is.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jobledger_schema::Timestamp;

use crate::rules::{Code, Error, Result};

const WINDOW: Duration = Duration::from_secs(60 * 60);
const PER_ADDRESS_MAX: u32 = 5;
/// Past this many in a window only buyers are mailed, so a flood neither mails the world nor locks them out.
const REQUESTS_MAX: u32 = 1000;

#[derive(Default)]
pub struct LinkLimit(Mutex<Option<Window>>);

struct Window {
    ends_at: Timestamp,
    requests: u32,
    by_address: HashMap<String, u32>,
}

#[derive(Debug, PartialEq)]
pub struct Allowance {
    pub may_mail: bool,
    pub is_flooded: bool,
}

impl LinkLimit {
    pub fn count(&self, address: &str, is_a_buyers: bool, now: Timestamp) -> Result<Allowance> {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|it| now >= it.ends_at);
        let fresh = || Window { ends_at: now + WINDOW, requests: 0, by_address: HashMap::new() };
        let window = window.get_or_insert_with(fresh);
        let is_flooded = window.requests >= REQUESTS_MAX;
        if is_flooded && !is_a_buyers {
            return Ok(Allowance { may_mail: false, is_flooded });
        }
        let asked = window.by_address.entry(address.to_lowercase()).or_default();
        let may_mail = *asked < PER_ADDRESS_MAX;
        if may_mail {
            *asked += 1;
            window.requests = window.requests.saturating_add(1);
        } else if !is_flooded {
            let minutes = window.ends_at.since(now).as_secs().div_ceil(60);
            let reason = format!(
                "{PER_ADDRESS_MAX} links were asked for this address within an hour, which is the \
                 limit. Use one of those, or ask again in {minutes} min."
            );
            return Err(Error::refused(Code::RateLimited, reason));
        }
        Ok(Allowance { may_mail, is_flooded })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start() -> Timestamp {
        "2026-10-25T14:00:00Z".parse().unwrap()
    }

    #[test]
    fn the_sixth_request_for_an_address_is_refused_whoever_has_it_until_the_hour_is_over() {
        for is_a_buyers in [true, false] {
            let limit = LinkLimit::default();
            let ask = |address, now| limit.count(address, is_a_buyers, now).map(|it| it.may_mail);
            assert_eq!([(); 5].map(|()| ask("ann@example.com", start()).unwrap()), [true; 5]);
            assert_eq!(ask("ANN@example.com", start()).unwrap_err().code(), Code::RateLimited);
            assert_eq!(ask("bo@example.com", start()), Ok(true));
            assert_eq!(ask("ann@example.com", start() + WINDOW), Ok(true));
        }
    }

    #[test]
    fn in_a_flood_only_buyers_are_mailed_and_nobody_is_refused() {
        let limit = LinkLimit::default();
        let ask = |address: &str, is_a_buyers| limit.count(address, is_a_buyers, start()).unwrap();
        let mailed =
            (0..5000).filter(|number| ask(&format!("{number}@example.com"), false).may_mail);
        assert_eq!(mailed.count(), 1000);
        let buyers = [(); 7].map(|()| ask("ann@example.com", true));
        assert_eq!(buyers.iter().filter(|it| it.may_mail).count(), 5);
        assert!(buyers.iter().all(|it| it.is_flooded) && ask("0@example.com", false).is_flooded);
        assert_eq!(limit.0.lock().unwrap().as_ref().unwrap().by_address.len(), 1001);
    }
}
