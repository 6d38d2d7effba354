//! Following the end of the log, once per node, and waking only those whom an event concerns.
//!
//! A waiter holds no connection and runs no query until there is something for it to read. The node's
//! own writer announces its events directly. Other nodes' arrive by `NOTIFY`, which is only a hint:
//! a poll behind it finds whatever a dead connection lost.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jobledger_projections::sql::Query;
use jobledger_schema::{
    BuyerId, JobId, Seq,
    event::{EventType, Record, TypeSet},
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{Head, Log, continuity::Continuity, home, reader::Filter};
use crate::{database::Connector, rules::Result};

const POLL_EVERY: Duration = Duration::from_millis(500);
/// A pooler lends no backend for long enough to listen on, so there the poll is all there is.
const POLL_BEHIND_A_POOLER_EVERY: Duration = Duration::from_millis(50);
/// A listening connection that has been quiet for this long must answer a probe within as long again.
const PROBE_AFTER: Duration = Duration::from_secs(5);
const NOTICES_PER_READ_MAX: i64 = 10_000;

/// As much of an event as it takes to know whom to wake.
#[derive(Debug, Clone, Copy)]
pub struct Notice {
    seq: Seq,
    kind: EventType,
    buyer: Option<BuyerId>,
    job: Option<JobId>,
}

impl Notice {
    pub fn of(record: &Record) -> Self {
        Self { seq: record.seq, kind: record.kind, buyer: record.shown_to(), job: record.job }
    }
}

#[derive(Default)]
struct Bell {
    rung: Notify,
    saw_revocation: AtomicBool,
}

#[derive(Default)]
struct Waiters {
    /// Every event up to here has been announced.
    position: Seq,
    last_id: u64,
    by_id: HashMap<u64, (Filter, Arc<Bell>)>,
}

#[derive(Clone)]
pub struct Tail {
    pub continuity: Arc<Continuity>,
    waiters: Arc<Mutex<Waiters>>,
    /// The `NOTIFY` channel.
    pub(super) channel: Arc<str>,
    /// Names this run of this node: in `nodes`, and in what it notifies.
    pub node: Uuid,
}

impl Tail {
    /// It announces the events after `position`.
    pub fn new(schema: &str, position: Seq) -> Self {
        let node = Uuid::from_bytes(rand::random());
        let waiters = Arc::new(Mutex::new(Waiters { position, ..Waiters::default() }));
        Self { continuity: Arc::default(), waiters, channel: schema.into(), node }
    }

    fn waiters(&self) -> MutexGuard<'_, Waiters> {
        self.waiters.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Subscribe first and read second: then no event falls between the two.
    pub fn subscribe(&self, filter: Filter) -> Subscription {
        let bell = Arc::<Bell>::default();
        let mut waiters = self.waiters();
        waiters.last_id += 1;
        let id = waiters.last_id;
        waiters.by_id.insert(id, (filter, bell.clone()));
        Subscription { tail: self.clone(), id, bell }
    }

    /// Wakes whoever waits for one of `notices`, which are adjacent, committed events.
    pub(super) fn announce(&self, notices: &[Notice]) {
        let (Some(first), Some(last)) = (notices.first(), notices.last()) else { return };
        let mut waiters = self.waiters();
        if first.seq <= waiters.position + 1 {
            waiters.position = waiters.position.max(last.seq);
        }
        if waiters.by_id.is_empty() {
            return;
        }
        let news = News::of(notices);
        let revocation = news.all.contains(EventType::KeyRevoked);
        for (filter, bell) in waiters.by_id.values() {
            if revocation {
                bell.saw_revocation.store(true, Ordering::Release);
            }
            if revocation || news.concerns(filter) {
                bell.rung.notify_one();
            }
        }
    }

    /// Announces other nodes' events, for as long as it is polled.
    pub async fn follow(self, log: Log, connector: Connector) {
        let (db, hint) = (&log.db, Notify::new());
        let listen = async {
            while !db.is_behind_a_pooler() {
                if let Err(error) = self.listen(&connector, &hint).await {
                    tracing::warn!(
                        "not listening for other nodes' events, only polling: {error:#}"
                    );
                }
                sleep(POLL_EVERY * 2).await;
            }
            tracing::info!("the database is behind a pooler: polling, and preparing no statements");
        };
        let poll = async {
            loop {
                let mut pause = POLL_EVERY;
                match self.catch_up(&log).await {
                    Err(error) => tracing::warn!("cannot follow the log: {error}"),
                    Ok(()) if db.is_behind_a_pooler() => pause = POLL_BEHIND_A_POOLER_EVERY,
                    Ok(()) => {}
                }
                timeout(pause, hint.notified()).await.ok();
            }
        };
        tokio::join!(listen, poll);
    }

    async fn listen(&self, connector: &Connector, hint: &Notify) -> anyhow::Result<()> {
        let (client, mut payloads) = connector.listen().await?;
        // Listening again changes nothing, so the same statement serves as the probe.
        let listen = format!("listen \"{}\"", self.channel);
        loop {
            timeout(PROBE_AFTER, client.batch_execute(&listen)).await??;
            while let Ok(payload) = timeout(PROBE_AFTER, payloads.recv()).await {
                let sender = payload.ok_or_else(|| anyhow::anyhow!("the connection closed"))?;
                if sender.parse() != Ok(self.node) {
                    hint.notify_one();
                }
            }
        }
    }

    async fn catch_up(&self, log: &Log) -> Result {
        let (db, seen) = (&log.db, self.continuity.seen());
        let mut session = db.session().await?;
        let found = session.pipeline(&[home::query(), Head::query()]).await?;
        let (home, head) = (home::decode(&found[0])?, Head::decode(&found[1])?);
        self.continuity.check(seen, (&head, home), &mut session).await?;
        drop(session);
        log.clock.read(&head);
        if home.is_none() {
            log.announce_any_restore().await?;
        }
        while let Some(position) = self.position_if_behind(head.seq) {
            let sql = "select seq, type, buyer, job from ledger.events
                       where seq > $1 order by seq limit $2";
            let rows = db.query(Query::new(sql).bind(position).bind(NOTICES_PER_READ_MAX)).await?;
            let notice = |row: &tokio_postgres::Row| Notice {
                seq: row.get(0),
                // A type from a newer release concerns at least those who follow everything.
                kind: EventType::from_word(row.get(1)).unwrap_or(EventType::LedgerOpened),
                buyer: row.get(2),
                job: row.get(3),
            };
            if rows.is_empty() {
                break;
            }
            self.announce(&rows.iter().map(notice).collect::<Vec<_>>());
        }
        Ok(())
    }

    /// With nobody waiting there is nothing to read: a later subscriber reads up to `head` itself.
    fn position_if_behind(&self, head: Seq) -> Option<Seq> {
        let mut waiters = self.waiters();
        if waiters.by_id.is_empty() {
            waiters.position = head;
        }
        (waiters.position < head).then_some(waiters.position)
    }
}

/// The types among some events, overall and for each buyer and job.
#[derive(Default)]
struct News {
    all: TypeSet,
    by_buyer: HashMap<BuyerId, TypeSet>,
    by_job: HashMap<JobId, TypeSet>,
}

impl News {
    fn of(notices: &[Notice]) -> Self {
        let mut news = Self::default();
        for notice in notices {
            let kind = TypeSet::of(&[notice.kind]);
            news.all |= kind;
            notice.buyer.into_iter().for_each(|id| *news.by_buyer.entry(id).or_default() |= kind);
            notice.job.into_iter().for_each(|id| *news.by_job.entry(id).or_default() |= kind);
        }
        news
    }

    fn concerns(&self, filter: &Filter) -> bool {
        let wanted = |types: Option<&TypeSet>| types.is_some_and(|it| it.overlaps(filter.types));
        let is_everyones = [self.all, filter.types].iter().all(|it| it.overlaps(TypeSet::UNASKED));
        is_everyones
            || self.all.overlaps(filter.types)
                && filter.buyer.is_none_or(|id| wanted(self.by_buyer.get(&id)))
                && filter.job.is_none_or(|id| wanted(self.by_job.get(&id)))
    }
}

pub struct Subscription {
    tail: Tail,
    id: u64,
    bell: Arc<Bell>,
}

impl Subscription {
    /// Returns once an event that may match has been committed since the last call, or a key has
    /// been revoked.
    pub async fn changed(&self) {
        self.bell.rung.notified().await;
    }

    /// Whether any key was revoked since the last call. A long wait then checks its own.
    pub fn saw_revocation(&self) -> bool {
        self.bell.saw_revocation.swap(false, Ordering::AcqRel)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.tail.waiters().by_id.remove(&self.id);
    }
}
