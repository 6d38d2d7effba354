//! Saying which rows are needed, and loading them with all that they lead to.

use jobledger_schema::{
    Account, AskId, BuyerId, ClockId, FileId, JobId, KeyId, LoginId, MemberId, Seq, SubscriptionId,
    TaskId, TestClockId, Timeline, ValueDigest, WatchId, WorkId,
    event::{Fact, Record},
};

use super::State;
use crate::{
    asks,
    bindings::{self, Slot},
    buyers, clocks, files,
    jobs::{self, Queue},
    keys, members, payments,
    sql::{self, Query, Session},
    table::AnyTable,
    tasks, test_clocks, watches,
};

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
    /// A job, with its buyer, its key, its asks and every account that it can move money through.
    Job(JobId),
    /// A key, with its buyer or its member.
    Key(KeyId),
    Login(LoginId),
    Member(MemberId),
    /// The members whose address has this digest.
    MembersWith(String),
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

impl State {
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
            Need::MembersWith(digest) => self.wanted_members_with.push(digest),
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
        bindings::slots_in(record).for_each(|slot| self.bindings.want(slot));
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
            Fact::SessionOpened(opened) => {
                opened.login.into_iter().for_each(|id| self.logins.want(id))
            }
            _ => record.job.into_iter().for_each(|id| self.jobs.want(id)),
        }
        buyers::changed_by(record).into_iter().for_each(|id| self.buyers.want(id));
        keys::changed_by(&record.data).into_iter().for_each(|id| self.keys.want(id));
        asks::named_by(&record.data).into_iter().for_each(|id| self.asks.want(id));
        tasks::named_by(&record.data).into_iter().for_each(|id| self.tasks.want(id));
        members::changed_by(&record.data).into_iter().for_each(|id| self.members.want(id));
        payments::slots_in(record).for_each(|slot| self.payments.want(slot));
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
        self.keys.rows().filter_map(|key| key.buyer).for_each(|id| self.buyers.want(id));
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
            self.buyers.want(job.buyer);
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
        self.clocks.rows().for_each(|clock| self.buyers.want(clock.buyer));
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
        let asked_members = self.wanted_members_with.len();
        queries.extend(self.wanted_members_with.drain(..).map(members::select_with_email));
        let queues = self.wanted_queues.drain(..);
        queries.extend(queues.map(|(queue, count)| queue.oldest(count, self.loads_at)));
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
        for rows in loaded.by_ref().take(asked_members) {
            self.members.receive(&rows)?;
        }
        for jobs in loaded {
            self.jobs.receive(&jobs)?;
        }
        Ok(Some(results))
    }
}
