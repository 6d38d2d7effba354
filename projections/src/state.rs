//! The rows that a batch of events touches: load them, evolve them, store them.

use std::{collections::HashMap, sync::Arc};

use jobledger_schema::{
    Account, AskId, BuyerId, ClockId, FileId, JobId, KeyId, LoginId, MemberId, Seq, SubscriptionId,
    TaskId, TestClockId, Timeline, ValueDigest, WatchId, WorkId,
    event::{Fact, Record},
};

use crate::{
    Contradiction, Table,
    asks::{self, Ask},
    balances::{self, Balance},
    bindings::{self, Binding, Slot},
    buyers::{self, Buyer},
    catalog::Catalog,
    claims::{self, Claim},
    clocks::{self, Clock},
    deliveries::{self, Delivery},
    erasures::{self, Erasure},
    files::{self, File},
    jobs::{self, Job, Queue},
    keys::{self, Key},
    logins::{self, Login},
    members::{self, Member},
    payments::{self, RecordedPayment},
    sql::{self, Query, Session},
    subjects::{self, Digest, Subject},
    subscriptions::{self, Subscription},
    table::AnyTable,
    tasks::{self, Task},
    test_clocks::{self, TestClock},
    timers::Pending,
    totals,
    transfers::{self, Entry},
    watches::{self, Watch, WatchCount},
};

/// Each projection table's name, and the SQL that creates it.
pub const TABLES: &[(&str, &str)] = &[
    ("asks", asks::TABLE),
    ("balances", balances::TABLE),
    ("bindings", bindings::TABLE),
    ("buyers", buyers::TABLE),
    ("claims", claims::TABLE),
    ("clocks", clocks::TABLE),
    ("deliveries", deliveries::TABLE),
    ("erasures", erasures::TABLE),
    ("files", files::TABLE),
    ("jobs", jobs::TABLE),
    ("keys", keys::TABLE),
    ("logins", logins::TABLE),
    ("members", members::TABLE),
    ("payments", payments::TABLE),
    ("subject_digests", subjects::DIGESTS_TABLE),
    ("subjects", subjects::TABLE),
    ("subscriptions", subscriptions::TABLE),
    ("tasks", tasks::TABLE),
    ("test_clocks", test_clocks::TABLE),
    ("totals", totals::TABLE),
    ("transfers", transfers::TABLE),
    ("watch_counts", watches::COUNTS_TABLE),
    ("watches", watches::TABLE),
];

/// Something that a command will read or change.
#[derive(Debug, Clone, PartialEq)]
pub enum Need {
    /// An ask, with its job.
    Ask(AskId),
    Balance(Account),
    Binding(Slot),
    /// A buyer, with its own two accounts.
    Buyer(BuyerId),
    /// A claim, with its job.
    Claim(WorkId),
    Clock(ClockId),
    Delivery(WatchId, Seq),
    Erasure(Seq),
    /// A file, with the job that it was put for.
    File(FileId),
    /// A job, with its key, its asks and every account that it can move money through.
    Job(JobId),
    /// A key, with its member if it is a member's session.
    Key(KeyId),
    Login(LoginId),
    Member(MemberId),
    /// Enough of a buyer's open jobs to tell whether it has any.
    OpenJobsOf(BuyerId),
    Payment(Slot),
    /// The oldest jobs that a worker could claim.
    Ready(Queue, u32),
    /// The subject that a digest finds.
    Subject(ValueDigest),
    /// A subscription, with all that ordering its next period takes.
    Subscription(SubscriptionId),
    TestClock(TestClockId),
    /// Whatever holds the soonest timers on a timeline.
    Timers(Timeline),
    Watch(WatchId),
    /// How many watches a buyer, or the seller, has.
    WatchCount(Option<BuyerId>),
    /// The watches that revoking a key disables.
    WatchesOf(KeyId),
    /// A task, with its job.
    Task(TaskId),
}

#[derive(Debug, Clone)]
pub struct State {
    /// The last event folded.
    pub seq: Seq,
    pub catalog: Arc<Catalog>,
    pub asks: Table<Ask>,
    pub balances: Table<Balance>,
    pub bindings: Table<Binding>,
    pub buyers: Table<Buyer>,
    pub claims: Table<Claim>,
    pub clocks: Table<Clock>,
    pub deliveries: Table<Delivery>,
    pub erasures: Table<Erasure>,
    pub files: Table<File>,
    pub jobs: Table<Job>,
    pub keys: Table<Key>,
    pub logins: Table<Login>,
    pub members: Table<Member>,
    pub payments: Table<RecordedPayment>,
    pub subject_digests: Table<Digest>,
    pub subjects: Table<Subject>,
    pub subscriptions: Table<Subscription>,
    pub tasks: Table<Task>,
    pub test_clocks: Table<TestClock>,
    /// Only the entries folded since loading: no rule reads old ones.
    pub transfers: Vec<Entry>,
    pub watch_counts: Table<WatchCount>,
    pub watches: Table<Watch>,
    totals: totals::Changes,
    wanted_open_jobs_of: Vec<BuyerId>,
    /// The timelines whose timers are wanted, and once they are loaded, where that stopped short.
    pub(crate) horizons: HashMap<Timeline, Option<Pending>>,
    wanted_queues: Vec<(Queue, u32)>,
    wanted_watches_of: Vec<KeyId>,
}

impl State {
    /// The whole state of an empty log, for folding in memory.
    pub fn empty() -> Self {
        Self::new(true)
    }

    /// A state with nothing loaded yet. Its `seq` and `catalog` are the caller's to set.
    pub fn unloaded() -> Self {
        Self::new(false)
    }

    fn new(whole: bool) -> Self {
        Self {
            seq: 0,
            catalog: Arc::default(),
            asks: Table::new(whole),
            balances: Table::new(whole),
            bindings: Table::new(whole),
            buyers: Table::new(whole),
            claims: Table::new(whole),
            clocks: Table::new(whole),
            deliveries: Table::new(whole),
            erasures: Table::new(whole),
            files: Table::new(whole),
            jobs: Table::new(whole),
            keys: Table::new(whole),
            logins: Table::new(whole),
            members: Table::new(whole),
            payments: Table::new(whole),
            subject_digests: Table::new(whole),
            subjects: Table::new(whole),
            subscriptions: Table::new(whole),
            tasks: Table::new(whole),
            test_clocks: Table::new(whole),
            transfers: Vec::new(),
            watch_counts: Table::new(whole),
            watches: Table::new(whole),
            totals: totals::Changes::default(),
            wanted_open_jobs_of: Vec::new(),
            horizons: HashMap::new(),
            wanted_queues: Vec::new(),
            wanted_watches_of: Vec::new(),
        }
    }

    fn tables(&mut self) -> [&mut dyn AnyTable; 21] {
        [
            &mut self.asks,
            &mut self.balances,
            &mut self.bindings,
            &mut self.buyers,
            &mut self.claims,
            &mut self.clocks,
            &mut self.deliveries,
            &mut self.erasures,
            &mut self.files,
            &mut self.jobs,
            &mut self.keys,
            &mut self.logins,
            &mut self.members,
            &mut self.payments,
            &mut self.subject_digests,
            &mut self.subjects,
            &mut self.subscriptions,
            &mut self.test_clocks,
            &mut self.watch_counts,
            &mut self.watches,
            &mut self.tasks,
        ]
    }

    /// Applies the next event. It decides nothing, and reads no clock and no content.
    pub fn evolve(&mut self, record: &Record) -> Result<(), Contradiction> {
        self.fold(record).map_err(|Contradiction(cause)| {
            Contradiction(format!("seq {} ({}): {cause}", record.seq, record.kind))
        })
    }

    fn fold(&mut self, record: &Record) -> Result<(), Contradiction> {
        Contradiction::unless(record.seq == self.seq + 1, "the event before it is missing")?;
        self.seq = record.seq;
        // A retry of the call that made a synthetic event must still find it.
        bindings::fold(&mut self.bindings, record)?;
        if record.synthetic {
            return Ok(());
        }
        Catalog::fold(&mut self.catalog, record)?;
        buyers::fold(&mut self.buyers, record)?;
        let was = totals::status_before(&self.jobs, record)?;
        jobs::fold(&mut self.jobs, record)?;
        self.totals.fold(&self.jobs, was, record)?;
        keys::fold(&mut self.keys, &self.jobs, record)?;
        members::fold(&mut self.members, record)?;
        logins::fold(&mut self.logins, record)?;
        erasures::fold(&mut self.erasures, record)?;
        files::fold(&mut self.files, record)?;
        asks::fold(&mut self.asks, record)?;
        tasks::fold(&mut self.tasks, record)?;
        claims::fold(&mut self.claims, record)?;
        payments::fold(&mut self.payments, record)?;
        watches::fold(&mut self.watches, &mut self.watch_counts, record)?;
        deliveries::fold(&mut self.deliveries, &mut self.watches, record)?;
        test_clocks::fold(&mut self.test_clocks, record)?;
        subscriptions::fold(&mut self.subscriptions, &self.jobs, record)?;
        subjects::fold((&mut self.subjects, &mut self.subject_digests), &self.jobs, record)?;
        clocks::fold(&mut self.clocks, record)?;
        transfers::fold(&mut self.transfers, &mut self.balances, record)
    }

    pub fn want(&mut self, need: Need) {
        match need {
            Need::Ask(id) => self.asks.want(id),
            Need::Task(id) => self.tasks.want(id),
            Need::Balance(account) => self.balances.want(account),
            Need::Binding(slot) => self.bindings.want(slot),
            Need::Buyer(id) => {
                self.buyers.want(id);
                self.balances.want(Account::Buyer(id));
                self.balances.want(Account::Held(id));
            }
            Need::Claim(id) => self.claims.want(id),
            Need::Clock(id) => self.clocks.want(id),
            Need::Subject(digest) => self.subject_digests.want(digest),
            Need::Subscription(id) => self.subscriptions.want(id),
            Need::TestClock(id) => self.test_clocks.want(id),
            Need::Timers(timeline) => drop(self.horizons.insert(timeline, None)),
            Need::Delivery(watch, seq) => self.deliveries.want((watch, seq)),
            Need::Watch(id) => self.watches.want(id),
            Need::WatchCount(owner) => self.watch_counts.want(owner),
            Need::WatchesOf(key) => self.wanted_watches_of.push(key),
            Need::Erasure(seq) => self.erasures.want(seq),
            Need::OpenJobsOf(buyer) => self.wanted_open_jobs_of.push(buyer),
            Need::File(id) => self.files.want(id),
            Need::Job(id) => self.jobs.want(id),
            Need::Key(id) => self.keys.want(id),
            Need::Login(id) => self.logins.want(id),
            Need::Member(id) => self.members.want(id),
            Need::Payment(slot) => self.payments.want(slot),
            Need::Ready(queue, count) => {
                match self.wanted_queues.iter_mut().find(|(wanted, _)| *wanted == queue) {
                    Some((_, total)) => *total += count,
                    None => self.wanted_queues.push((queue, count)),
                }
            }
        }
    }

    /// Wants the rows that folding `record` changes.
    pub fn want_for(&mut self, record: &Record) {
        match &record.data {
            _ if record.synthetic => return,
            Fact::SubscriptionCreated(created) => self.jobs.want(created.job),
            Fact::JobOrdered(order) => {
                order.api_key.or(record.actor).into_iter().for_each(|id| self.keys.want(id))
            }
            Fact::WatchCreated(_) | Fact::WatchDeleted(_) => self.watch_counts.want(record.buyer),
            Fact::DeliveryAttempted(report) => {
                report.seqs().for_each(|seq| self.deliveries.want((report.watch, seq)));
            }
            Fact::SessionOpened(opened) => self.logins.want(opened.login),
            Fact::BuyerUpdated(_) | Fact::ErasureRequested(_) if record.job.is_none() => {
                record.buyer.into_iter().for_each(|id| self.buyers.want(id));
            }
            _ => record.job.into_iter().for_each(|id| self.jobs.want(id)),
        }
        keys::changed_by(&record.data).into_iter().for_each(|id| self.keys.want(id));
        asks::named_by(&record.data).into_iter().for_each(|id| self.asks.want(id));
        tasks::named_by(&record.data).into_iter().for_each(|id| self.tasks.want(id));
        members::changed_by(&record.data).into_iter().for_each(|id| self.members.want(id));
        files::mentions_in(record).for_each(|(id, _)| self.files.want(id));
        if let Fact::ErasureCompleted(completed) = &record.data {
            self.erasures.want(completed.erasure.seq());
        }
        record.data.watch().into_iter().for_each(|id| self.watches.want(id));
        test_clocks::named_by(record).into_iter().for_each(|id| self.test_clocks.want(id));
        clocks::named_by(&record.data).into_iter().for_each(|id| self.clocks.want(id));
        record.subscription.into_iter().for_each(|id| self.subscriptions.want(id));
        record.subject.into_iter().for_each(|id| self.subjects.want(id));
        for transfer in &record.transfers {
            self.balances.want(transfer.from.clone());
            self.balances.want(transfer.to.clone());
        }
    }

    /// Wants the rows that the loaded ones lead to.
    fn follow_references(&mut self) {
        self.keys.rows().filter_map(|key| key.member).for_each(|id| self.members.want(id));
        self.files.rows().filter_map(|file| file.job).for_each(|id| self.jobs.want(id));
        for claim in self.claims.rows() {
            self.jobs.want(claim.job);
        }
        self.asks.rows().for_each(|ask| self.jobs.want(ask.job));
        self.tasks.rows().for_each(|task| self.jobs.want(task.job));
        for job in self.jobs.rows() {
            job.people.ask_ids().for_each(|id| self.asks.want(id));
            job.people.task.into_iter().for_each(|id| self.tasks.want(id));
            self.keys.want(job.api_key);
            job.accounts().into_iter().for_each(|account| self.balances.want(account));
        }
        self.follow_ties();
    }

    fn follow_ties(&mut self) {
        for ties in self.jobs.rows().map(|job| &job.ties) {
            ties.test_clock.into_iter().for_each(|id| self.test_clocks.want(id));
            ties.subscription.into_iter().for_each(|id| self.subscriptions.want(id));
            ties.subject.into_iter().for_each(|id| self.subjects.want(id));
            ties.clocks.values().for_each(|&id| self.clocks.want(id));
        }
        // The next period needs the same key, accounts, test clock and subject as the last.
        for subscription in self.subscriptions.rows() {
            self.jobs.want(subscription.period.job);
            self.buyers.want(subscription.buyer);
            subscription.terms.files.values().flatten().for_each(|&id| self.files.want(id));
        }
        let of_record = self.subjects.rows().filter_map(|it| it.of_record.as_ref());
        of_record.for_each(|it| self.members.want(it.member));
        self.subject_digests.rows().for_each(|digest| self.subjects.want(digest.subject));
        self.clocks.rows().filter_map(|it| it.test_clock).for_each(|id| self.test_clocks.want(id));
    }

    /// Loads all that is wanted. `opening` statements go ahead of it in the same round trip, and
    /// their results come back.
    pub async fn load(
        &mut self,
        session: &mut Session,
        opening: Vec<Query<'_>>,
    ) -> sql::Result<Vec<Vec<tokio_postgres::Row>>> {
        let opened = self.load_once(session, opening).await?.unwrap_or_default();
        self.load_timers(session).await?;
        loop {
            self.follow_references();
            if self.load_once(session, Vec::new()).await?.is_none() {
                return Ok(opened);
            }
        }
    }

    /// One round trip, or `None` if there is nothing to ask.
    async fn load_once(
        &mut self,
        session: &mut Session,
        mut queries: Vec<Query<'_>>,
    ) -> sql::Result<Option<Vec<Vec<tokio_postgres::Row>>>> {
        let opening_count = queries.len();
        let asked = self.tables().map(|table| table.take_query().map(|it| queries.push(it)));
        let keys = Some(std::mem::take(&mut self.wanted_watches_of)).filter(|it| !it.is_empty());
        let asked_watches = keys.map(|keys| queries.push(watches::of_keys(keys)));
        queries.extend(self.wanted_queues.drain(..).map(|(queue, count)| queue.oldest(count)));
        queries.extend(self.wanted_open_jobs_of.drain(..).map(jobs::open_of));
        if queries.is_empty() {
            return Ok(None);
        }
        let mut results = session.pipeline(&queries).await?;
        let mut loaded = results.split_off(opening_count).into_iter();
        let tables = self.tables().into_iter().zip(asked);
        for (table, rows) in tables.filter_map(|(it, asked)| asked.and(Some(it))).zip(&mut loaded) {
            table.receive(&rows)?;
        }
        if let Some(rows) = asked_watches.and_then(|()| loaded.next()) {
            self.watches.receive(&rows)?;
        }
        for jobs in loaded {
            self.jobs.receive(&jobs)?;
        }
        Ok(Some(results))
    }

    /// The statements that store every row that was added or changed.
    pub fn changes(&mut self) -> Vec<Query<'_>> {
        let mut queries = Vec::from_iter(transfers::insert(&std::mem::take(&mut self.transfers)));
        queries.extend(self.totals.take_query());
        for table in self.tables() {
            let table: &dyn AnyTable = table;
            table.store(&mut queries);
        }
        queries
    }
}
