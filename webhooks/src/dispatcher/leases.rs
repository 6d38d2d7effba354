//! Shares the watches among the nodes.
//!
//! Each node holds at most its even share, and renews all of it at once. A lease serves one session:
//! when that ends, for whatever reason, the lease is released, and the watch is claimed afresh if it
//! is still active. A node that dies delays its watches by one term.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep, timeout},
};
use tracing::Instrument;

use super::{
    Lease, Schedule, Sender, Store, StoreError,
    session::{self, Order, Shared},
};

/// How long a node's leases outlive its last renewal.
const LEASE_TERM: Duration = Duration::from_secs(5);
const RENEWAL_GAP: Duration = Duration::from_secs(1);
/// A burst of changes to watches shares one round.
const ROUND_GAP_MIN: Duration = Duration::from_millis(20);
/// At shutdown, how long requests get to end, and then how long the store gets for each last write.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Delivers this node's share of a store's watches.
pub struct Dispatcher<S: Store> {
    store: Arc<S>,
    shared: Arc<Shared>,
    running: HashMap<S::WatchId, Running<S::WatchId>>,
    sessions: JoinSet<()>,
}

struct Running<WatchId> {
    lease: Lease<WatchId>,
    orders: watch::Sender<Order>,
    task: AbortHandle,
}

impl<WatchId> Running<WatchId> {
    fn is_staying(&self) -> bool {
        *self.orders.borrow() == Order::Run
    }

    fn tell(&self, order: Order) {
        self.orders.send_replace(order);
    }
}

impl<S: Store> Dispatcher<S> {
    pub fn new(store: S, sender: Sender, schedule: Schedule) -> Self {
        Self {
            store: Arc::new(store),
            shared: Arc::new(Shared::new(sender, schedule)),
            running: HashMap::new(),
            sessions: JoinSet::new(),
        }
    }

    /// Delivers until `shutdown`, then records what was sent and hands the watches back, so that a
    /// clean restart repeats nothing. The store must keep working until this returns.
    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        tokio::select! {
            () = shutdown => {}
            () = self.keep_leases() => {}
        }
        let store = self.store.clone();
        let renewing = async {
            loop {
                store.renew(LEASE_TERM).await.ok();
                sleep(RENEWAL_GAP).await;
            }
        };
        tokio::select! {
            biased;
            () = self.drain() => {}
            () = renewing => {}
        }
        if !matches!(timeout(FLUSH_TIMEOUT, store.leave()).await, Ok(Ok(()))) {
            tracing::warn!("the webhook leases were not released, and will lapse instead");
        }
    }

    async fn keep_leases(&mut self) {
        let mut healthy = true;
        loop {
            let round =
                timeout(LEASE_TERM, self.round()).await.unwrap_or_else(|late| Err(late.into()));
            if healthy && let Err(error) = &round {
                tracing::warn!(%error, "webhooks wait until their leases can be renewed");
            }
            healthy = round.is_ok();
            sleep(ROUND_GAP_MIN).await;
            tokio::select! {
                () = sleep(RENEWAL_GAP) => {}
                () = self.store.changed() => {}
                Some(_) = self.sessions.join_next() => {}
            }
        }
    }

    async fn round(&mut self) -> Result<(), StoreError> {
        while self.sessions.try_join_next().is_some() {}
        self.running.retain(|_, running| !running.task.is_finished());

        let asked_at = Instant::now();
        let census = self.store.renew(LEASE_TERM).await?;
        self.stop_outdated(&census.held);
        self.shared.leased_until.send_replace(asked_at + LEASE_TERM);

        let held = census.held.iter().map(|lease| lease.watch);
        let spent: Vec<_> = held.filter(|watch| !self.running.contains_key(watch)).collect();
        if !spent.is_empty() {
            self.store.release(&spent).await?;
        }

        let share = census.active_watches.div_ceil(census.live_nodes.max(1));
        let staying = || self.running.values().filter(|running| running.is_staying());
        staying().skip(share).for_each(|extra| extra.tell(Order::Finish));
        let room = share - staying().count();
        if room > 0 {
            for lease in self.store.claim(room).await? {
                self.start(lease);
            }
        }
        Ok(())
    }

    /// Stops the sessions whose lease went to another node, or whose watch has changed.
    fn stop_outdated(&mut self, held: &[Lease<S::WatchId>]) {
        let held: HashMap<_, _> = held.iter().map(|lease| (lease.watch, lease)).collect();
        self.running.retain(|watch, running| {
            let current = held.get(watch).filter(|lease| lease.epoch == running.lease.epoch);
            match current {
                Some(lease) if lease.revision == running.lease.revision => {}
                Some(_) => running.tell(Order::Finish),
                None => running.task.abort(),
            }
            current.is_some()
        });
    }

    fn start(&mut self, lease: Lease<S::WatchId>) {
        let (orders, listener) = watch::channel(Order::Run);
        let session = session::run(self.store.clone(), self.shared.clone(), lease, listener);
        let span = tracing::debug_span!("watch", id = %lease.watch);
        let task = self.sessions.spawn(session.instrument(span));
        if let Some(replaced) = self.running.insert(lease.watch, Running { lease, orders, task }) {
            replaced.task.abort();
        }
    }

    async fn drain(&mut self) {
        for (order, patience) in [(Order::Finish, DRAIN_TIMEOUT), (Order::Abandon, FLUSH_TIMEOUT)] {
            self.running.values().for_each(|running| running.tell(order));
            let all_ended = async { while self.sessions.join_next().await.is_some() {} };
            timeout(patience, all_ended).await.ok();
        }
        self.sessions.shutdown().await;
    }
}
