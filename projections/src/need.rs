//! What commands ask to have loaded.

use jobledger_schema::{
    Account, AskId, BuyerId, ClockId, FileId, JobId, KeyId, LoginId, MemberId, Seq, SubscriptionId,
    TaskId, TestClockId, Timeline, ValueDigest, WatchId, WorkId,
};

use crate::{Search, State, Want, bindings::Slot, jobs::Queue};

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
        let want = match need {
            Need::Ask(id) => Want::Ask(id),
            Need::Balance(id) => Want::Balance(id),
            Need::Binding(id) => Want::Binding(id),
            Need::Claim(id) => Want::Claim(id),
            Need::Clock(id) => Want::Clock(id),
            Need::Erasure(id) => Want::Erasure(id),
            Need::File(id) => Want::File(id),
            Need::Job(id) => Want::Job(id),
            Need::Key(id) => Want::Key(id),
            Need::Login(id) => Want::Login(id),
            Need::Member(id) => Want::Member(id),
            Need::Subscription(id) => Want::Subscription(id),
            Need::TestClock(id) => Want::TestClock(id),
            Need::Watch(id) => Want::Watch(id),
            Need::WatchCount(id) => Want::WatchCount(id),
            Need::Task(id) => Want::Task(id),
            Need::Buyer(id) => {
                self.want_row(Want::Balance(Account::Buyer(id)));
                self.want_row(Want::Balance(Account::Held(id)));
                Want::Buyer(id)
            }
            Need::Delivery(watch, seq) => Want::Delivery((watch, seq)),
            Need::Payment(slot) => Want::RecordedPayment(slot),
            Need::Subject(digest) => Want::SubjectDigest(digest),
            Need::MembersWith(digest) => Want::Search(Search::MembersWith(digest)),
            Need::OpenJobsOf(buyer) => Want::Search(Search::OpenJobsOf(buyer)),
            Need::Ready(queue, count) => Want::Search(Search::Ready(queue, count)),
            Need::Timers(timeline) => Want::Search(Search::Timers(timeline)),
            Need::WatchesOf(key) => Want::Search(Search::WatchesOfKey(key)),
        };
        self.want_row(want);
    }
}
