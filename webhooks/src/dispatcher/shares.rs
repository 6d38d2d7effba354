//! A pool of which each buyer has a share, so that one buyer's hung receiver holds up nobody else.
//!
//! A taker waits first inside its own share and only then for the pool. So however many of one
//! buyer's watches wait, no more than its share stands in front of another buyer. The price is that
//! a lone buyer cannot use the rest of an idle pool.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Whose a watch is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Seller,
    Buyer(u128),
}

/// How much of something there is.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    /// Kept apart, so that no number of buyers can take it.
    pub seller: u32,
    pub all_buyers: u32,
    pub each_buyer: u32,
}

/// One node's supply of something, such as requests or bytes.
#[derive(Debug)]
pub struct Pool {
    seller: Share,
    all_buyers: Arc<Semaphore>,
    each_buyer: u32,
    by_buyer: Mutex<HashMap<u128, Weak<Semaphore>>>,
}

/// What one owner, or one of its watches, may take of a [`Pool`].
#[derive(Debug, Clone)]
pub struct Share {
    size: u32,
    /// Its own limit, then each one that it counts against.
    limits: Vec<Arc<Semaphore>>,
}

/// Goes back to the pool when it is dropped.
#[derive(Debug)]
pub struct Taken {
    _permits: Vec<OwnedSemaphorePermit>,
}

fn limit(size: u32) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(size as usize))
}

impl Pool {
    pub fn new(Sizes { seller, all_buyers, each_buyer }: Sizes) -> Self {
        let seller = Share { size: seller, limits: vec![limit(seller)] };
        Self { seller, all_buyers: limit(all_buyers), each_buyer, by_buyer: Mutex::default() }
    }

    /// All of an owner's watches get the same share.
    pub fn share_of(&self, owner: Owner) -> Share {
        let Owner::Buyer(buyer) = owner else { return self.seller.clone() };
        let mut by_buyer = self.by_buyer.lock().unwrap_or_else(PoisonError::into_inner);
        let own = by_buyer.get(&buyer).and_then(Weak::upgrade).unwrap_or_else(|| {
            let own = limit(self.each_buyer);
            by_buyer.retain(|_, other| other.strong_count() > 0);
            by_buyer.insert(buyer, Arc::downgrade(&own));
            own
        });
        Share { size: self.each_buyer, limits: vec![own, self.all_buyers.clone()] }
    }
}

impl Share {
    /// Half of this share, so that its holder leaves room for the owner's other watches.
    pub(super) fn half(mut self) -> Self {
        self.size = self.size.div_ceil(2);
        self.limits.insert(0, limit(self.size));
        self
    }

    /// Waits for `amount`. More than the whole share counts as the whole share.
    pub async fn take(&self, amount: usize) -> Taken {
        let mut permits = Vec::with_capacity(self.limits.len());
        for limit in &self.limits {
            permits.extend(limit.clone().acquire_many_owned(self.clamp(amount)).await);
        }
        Taken { _permits: permits }
    }

    pub(super) fn try_take(&self, amount: usize) -> Option<Taken> {
        let take = |it: &Arc<Semaphore>| it.clone().try_acquire_many_owned(self.clamp(amount)).ok();
        Some(Taken { _permits: self.limits.iter().map(take).collect::<Option<_>>()? })
    }

    fn clamp(&self, amount: usize) -> u32 {
        u32::try_from(amount).unwrap_or(u32::MAX).min(self.size)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn pool() -> Pool {
        Pool::new(Sizes { seller: 3, all_buyers: 4, each_buyer: 2 })
    }

    #[test]
    fn a_buyer_that_waits_for_more_stands_in_front_of_nobody() {
        let pool = pool();
        let held = pool.share_of(Owner::Buyer(1)).try_take(2).unwrap();
        let other_watch = pool.share_of(Owner::Buyer(1));
        let mut waiting = Box::pin(other_watch.take(2));
        assert!(waiting.as_mut().now_or_never().is_none());

        assert!(pool.share_of(Owner::Buyer(2)).try_take(2).is_some());
        drop(held);
        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn buyers_together_stay_within_their_pool_and_leave_the_sellers_alone() {
        let pool = pool();
        let taken = [1, 2, 3].map(|buyer| pool.share_of(Owner::Buyer(buyer)).try_take(usize::MAX));
        assert_eq!(taken.each_ref().map(Option::is_some), [true, true, false]);
        assert!(pool.share_of(Owner::Seller).try_take(3).is_some());
    }

    #[test]
    fn one_watch_leaves_half_of_its_owners_share() {
        let pool = pool();
        let [first, second, third] = [(); 3].map(|()| pool.share_of(Owner::Buyer(1)).half());
        let taken = [&first, &first, &second, &third].map(|share| share.try_take(1));
        assert_eq!(taken.each_ref().map(Option::is_some), [true, false, true, false]);
    }
}
