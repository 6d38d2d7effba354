//! Letting a call in: its rate, whose share it takes from, and its place there.

use std::{
    hash::{BuildHasher, RandomState},
    time::Instant,
};

use jobledger_projections::sql::Turns;
use jobledger_schema::{BuyerId, KeyId};

use super::{
    AnyOperation, Credential, Node,
    capacity::{Holder, Limits, Patience, Pool, QUERIES_AT_ONCE_MAX, Share, Shares, Taken},
    credentials::{Caller, KEY_MISSING, Principal},
    link_limit::LinkLimit,
    rate_limit::{Counted, RateLimit},
};
use crate::rules::{Code, Error, Result};

pub struct Gate {
    pub patience: Patience,
    pub links: LinkLimit,
    rate_limit: Option<RateLimit>,
    shares: Shares,
    /// For all look-ups of tokens together, since anyone can make up more.
    lookups: Turns,
    hasher: RandomState,
}

impl Gate {
    pub fn new(limits: Limits) -> Self {
        Self {
            patience: limits.patience,
            links: LinkLimit::default(),
            rate_limit: limits.calls_per_second.map(RateLimit::new),
            shares: Shares::new(limits.calls_at_once),
            lookups: Turns::new(QUERIES_AT_ONCE_MAX),
            hasher: RandomState::new(),
        }
    }

    pub fn share(&self, holder: Holder) -> Share {
        self.shares.of(holder)
    }

    /// A place for trading a grant's code or refresh token.
    pub fn place_for_grant(&self, key: KeyId, buyer: BuyerId) -> Result<Taken> {
        self.count(Some(Counted::Grant(key)))?;
        self.share(Holder::Buyer(buyer)).take(Pool::Calls)
    }

    /// Looks up a token whose holder is not known yet.
    pub async fn look_up<T>(
        &self,
        credential: &Credential,
        lookup: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let token = self.hasher.hash_one(credential.token());
        let _place = self.share(Holder::Unchecked(token)).take(Pool::Lookups)?;
        self.lookups.taken_by(lookup).await
    }

    fn count(&self, counted: Option<Counted>) -> Result {
        let limited = self.rate_limit.as_ref().zip(counted);
        limited.map_or(Ok(()), |(limit, counted)| limit.count(counted, Instant::now()))
    }
}

/// A call that has been let in.
pub struct Entry {
    /// On a route that needs no key, whoever sent a good one all the same.
    pub principal: Option<Principal>,
    pub share: Share,
    pub place: Option<Taken>,
}

fn holder(principal: Option<&Principal>) -> Holder {
    match principal.map(|it| (it.buyer, it.caller)) {
        Some((Some(buyer), _)) => Holder::Buyer(buyer),
        None | Some((None, Caller::Party | Caller::Delegate)) => Holder::Keyless,
        Some((None, _)) => Holder::Seller,
    }
}

impl Node {
    pub fn share_of_the_keyless(&self) -> Share {
        self.gate.share(Holder::Keyless)
    }

    /// For what a surface holds on a caller's behalf, outside any call.
    pub async fn share_of(&self, credential: &Credential) -> Share {
        self.gate.share(holder(self.authenticate(credential).await.ok().as_ref()))
    }

    /// A place for a call that a surface answers by itself, and that needs no key.
    pub async fn place_at(&self, route: &'static str, credential: &Credential) -> Result<Taken> {
        let principal = self.identify(route, false, credential).await?;
        self.gate.share(holder(principal.as_ref())).take(Pool::Calls)
    }

    pub fn has_open_signup(&self) -> bool {
        self.log.catalog.get().current().is_ok_and(|it| it.settings.open_signup)
    }

    /// For a call that a buyer's key would let in, with where a person gets one.
    pub fn key_missing(&self) -> Error {
        let (who, to) = match self.has_open_signup() {
            true => ("A person can sign up", "sign_up"),
            false => ("A buyer can sign in", "sign_in"),
        };
        let reason = format!("{KEY_MISSING} {who} and make one, at the link in next.");
        Error::refused(Code::KeyMissing, reason).next(self.account_page("", to))
    }

    /// Probes and metrics are never shed: they matter most under load.
    pub async fn enter(&self, operation: &AnyOperation, credential: &Credential) -> Result<Entry> {
        let is_asking_a_price = operation.makes_offers
            && matches!(credential, Credential::Absent)
            && self.has_open_signup();
        let is_probe = operation.is_probe();
        let needs_key = operation.callers.is_some() && !is_asking_a_price;
        let principal = match is_probe && !needs_key {
            true => Ok(None),
            false => self.identify(operation.name, needs_key, credential).await,
        };
        let principal = principal.map_err(|refusal| match refusal.code() {
            Code::KeyMissing if operation.takes(Caller::Buyer) => self.key_missing(),
            _ => refusal,
        })?;
        let share =
            self.gate.share(if is_probe { Holder::Probes } else { holder(principal.as_ref()) });
        if is_probe || matches!(credential, Credential::Sandbox) {
            return Ok(Entry { principal, share, place: None });
        }
        // A write's answer is sent whatever its size, so only this bounds those that go unread.
        share.require_no_debt(Pool::Answers)?;
        let place = share.take(if operation.is_stream { Pool::Streams } else { Pool::Calls })?;
        Ok(Entry { principal, share, place: Some(place) })
    }

    async fn identify(
        &self,
        route: &'static str,
        needs_key: bool,
        credential: &Credential,
    ) -> Result<Option<Principal>> {
        self.gate.count(credential.token().filter(|it| !it.is_empty()).map(Counted::Token))?;
        match self.authenticate(credential).await {
            Ok(principal) => {
                let together = principal.key.as_ref().and_then(|key| match key.grant {
                    Some(_) => Some(Counted::Grant(key.id)),
                    None => key.parent().map(Counted::ChildrenOf),
                });
                self.gate.count(together).and(Ok(Some(principal)))
            }
            Err(refusal) if needs_key => Err(refusal),
            Err(_) => self.gate.count(Some(Counted::Route(route))).map(|()| None),
        }
    }
}
