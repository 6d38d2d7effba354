//! The catalogue of event types: each one's name, who sees it, and the fact that it carries.

use std::ops;

use serde::Serialize;

use super::facts;
use crate::words;

words! {
    /// Who may see an event.
    pub enum Audience {
        /// The buyer that it concerns, and operators.
        Buyer = "buyer",
        Operator = "operator",
        /// Every buyer and operator, whatever they asked for.
        Everyone = "everyone",
    }
}

macro_rules! event_types {
    ($($name:ident = $word:literal, $audience:ident, $meaning:literal;)*) => {
        words! {
            pub enum EventType {
                $(#[doc = $meaning] $name = $word,)*
            }
        }

        impl EventType {
            pub const fn audience(self) -> Audience {
                match self {
                    $(Self::$name => Audience::$audience,)*
                }
            }

            /// One sentence for the catalogue.
            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => $meaning,)*
                }
            }

            #[doc(hidden)]
            pub const fn shape(self) -> facts::Shape {
                match self {
                    $(Self::$name => facts::$name::SHAPE,)*
                }
            }
        }

        /// What happened: a record's `data`.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Fact {
            $(#[doc = $meaning] $name(facts::$name),)*
        }

        impl Fact {
            pub fn kind(&self) -> EventType {
                match self {
                    $(Self::$name(_) => EventType::$name,)*
                }
            }

            pub fn parse(kind: EventType, data: &str) -> serde_json::Result<Self> {
                match kind {
                    $(EventType::$name => serde_json::from_str(data).map(Self::$name),)*
                }
            }
        }

        $(impl From<facts::$name> for Fact {
            fn from(fact: facts::$name) -> Self {
                Self::$name(fact)
            }
        })*
    };
}

event_types! {
    JobOrdered = "job.ordered", Buyer, "A job was ordered and its price is held.";
    JobWaiting = "job.waiting", Buyer, "The job reached a step that waits.";
    JobResumed = "job.resumed", Buyer, "What the job waited on has arrived.";
    JobDelivered = "job.delivered", Buyer, "The last step is done and the output is ready.";
    JobSentBack = "job.sent_back", Buyer, "The buyer asked for the work to be redone.";
    JobAccepted = "job.accepted", Buyer, "The delivery is final.";
    JobCanceled = "job.canceled", Buyer, "The buyer canceled before any delivery.";
    JobEnded = "job.ended", Buyer, "One side stopped the job.";
    JobPolicySet = "job.policy_set", Buyer, "The buyer changed the job's policy.";
    JobSignaled = "job.signaled", Buyer, "The buyer sent a signal for one of the job's steps.";
    JobMessaged = "job.messaged", Buyer, "Someone wrote in the job's thread.";

    AskOpened = "ask.opened", Buyer, "A party is asked to act, through a link.";
    AskReissued = "ask.reissued", Buyer, "The buyer replaced an ask's link.";
    AskCodeSent = "ask.code_sent", Buyer, "A one-time code was issued, to be mailed to the party.";
    AskCodeRefused = "ask.code_refused", Buyer, "Someone sent a wrong code for an ask.";
    AskDelegated = "ask.delegated", Buyer, "A party made a key for an agent to answer and upload with.";
    AskCompleted = "ask.completed", Buyer, "A party did what was asked.";
    AskDeclined = "ask.declined", Buyer, "A party said no.";
    AskRevoked = "ask.revoked", Buyer, "A party took back a consent or a grant.";
    AskExpired = "ask.expired", Buyer, "A party did not act in time.";
    AskVoided = "ask.voided", Buyer, "An ask's job closed, or the work that it was about is being redone.";
    ReceiptRecorded = "receipt.recorded", Buyer, "A submit step went through.";

    TaskOpened = "task.opened", Operator, "A job needs someone at the seller.";
    TaskCompleted = "task.completed", Operator, "A member or an owner did a task, and stamped it.";
    TaskReturned = "task.returned", Operator, "A member or an owner sent the work back to a worker.";
    TaskClosed = "task.closed", Operator, "A task needs nobody any more.";

    PaymentCharged = "payment.charged", Buyer, "A job's held price became revenue.";
    PaymentReleased = "payment.released", Buyer, "A job's held price went back to the buyer.";
    PaymentRefunded = "payment.refunded", Buyer, "Some or all of a charge went back to the buyer.";
    PaymentReceived = "payment.received", Buyer, "The seller recorded cash from the buyer.";
    PaymentReturned = "payment.returned", Buyer, "The seller recorded cash sent back to the buyer.";
    PaymentCredited = "payment.credited", Buyer, "The seller wrote off a debt or gave credit.";
    CostRecorded = "cost.recorded", Operator, "Work on a job cost the seller money.";

    WorkClaimed = "work.claimed", Operator, "A worker took a lease on a step.";
    WorkExtended = "work.extended", Operator, "A heartbeat extended a lease.";
    WorkCompleted = "work.completed", Operator, "A worker finished a step.";
    WorkFailed = "work.failed", Operator, "A worker gave up an attempt.";
    WorkLapsed = "work.lapsed", Operator, "A lease ran out.";

    FileStored = "file.stored", Operator, "A file was put, and this is the hash of its bytes.";

    SubscriptionCreated = "subscription.created", Buyer, "An order of a monthly Service opened a subscription.";
    SubscriptionRenewed = "subscription.renewed", Buyer, "A period's job was ordered, and the subscription is active.";
    SubscriptionPastDue = "subscription.past_due", Buyer, "A cap or the buyer's funds refused a period's order.";
    SubscriptionRetried = "subscription.retried", Buyer, "A daily retry of that order was refused too.";
    SubscriptionCanceled = "subscription.canceled", Buyer, "No more periods will be ordered.";

    SubjectCreated = "subject.created", Operator, "An order named a subject for the first time.";
    SubjectRekeyed = "subject.rekeyed", Operator, "A subject was first named under a new server secret.";
    ClockStarted = "clock.started", Buyer, "A job's step started a clock on its subject.";
    ClockRescheduled = "clock.rescheduled", Buyer, "Work that was redone gave a clock another date.";
    ClockReminded = "clock.reminded", Buyer, "A clock reached one of its reminders.";
    ClockAssigned = "clock.assigned", Buyer, "A clock got another owner.";
    ClockAcknowledged = "clock.acknowledged", Buyer, "A clock's owner has seen it.";
    ClockSatisfied = "clock.satisfied", Buyer, "A clock's owner closed it as met.";
    ClockChosen = "clock.chosen", Buyer, "A clock's owner closed it with one of its choices.";
    ClockLapsed = "clock.lapsed", Buyer, "A clock fell due while it was open.";

    TestClockCreated = "test_clock.created", Operator, "A buyer made a test clock.";
    TestClockAdvancing = "test_clock.advancing", Operator, "A test clock began to move.";
    TestClockAdvanced = "test_clock.advanced", Operator, "A test clock arrived, and every timer on the way has fired.";

    BuyerCreated = "buyer.created", Operator, "An operator added a buyer.";
    BuyerUpdated = "buyer.updated", Operator, "A buyer's details or credit limit changed.";
    KeyIssued = "key.issued", Operator, "A credential was issued.";
    KeyUpdated = "key.updated", Operator, "A key's caps changed.";
    KeyCodeSent = "key.code_sent", Operator, "A one-time code for raising a cap was issued, to be mailed.";
    KeyCodeRefused = "key.code_refused", Operator, "Someone sent a wrong code for raising a cap.";
    KeyRaised = "key.raised", Operator, "A buyer raised a key's cap, through a link.";
    KeyRevoked = "key.revoked", Operator, "A credential was revoked.";
    MemberCreated = "member.created", Operator, "An owner added a member.";
    MemberUpdated = "member.updated", Operator, "A member's details or credentials changed.";
    MemberRemoved = "member.removed", Operator, "A member was removed, and their sessions stopped.";
    LoginIssued = "login.issued", Operator, "A single-use sign-in link was issued.";
    SessionOpened = "session.opened", Operator, "An owner or a member signed in, or an operator did at the console.";

    WatchCreated = "watch.created", Buyer, "A watch was created.";
    WatchUpdated = "watch.updated", Buyer, "A watch's URL, types, ordering or version changed.";
    WatchPaused = "watch.paused", Buyer, "A watch was paused.";
    WatchResumed = "watch.resumed", Buyer, "A watch was resumed, and its waiting retries went at once.";
    WatchDisabled = "watch.disabled", Buyer, "A watch stopped sending, and waits to be resumed.";
    WatchRotated = "watch.rotated", Buyer, "A watch got a new secret.";
    WatchReplayed = "watch.replayed", Buyer, "A watch was asked to send old events again.";
    WatchDeleted = "watch.deleted", Buyer, "A watch was deleted.";
    DeliveryAttempted = "delivery.attempted", Operator, "The outcomes of some webhook requests. No watch is sent this.";

    ErasureRequested = "erasure.requested", Operator, "A job's or a buyer's content is hidden, and will be removed.";
    ErasureCompleted = "erasure.completed", Operator, "All that an erasure covers has been removed.";

    LedgerOpened = "ledger.opened", Operator, "The ledger began. This is always seq 1.";
    SecretRotated = "secret.rotated", Operator, "The server's secret was replaced.";
    ServicePublished = "service.published", Operator, "A new or changed Service was published.";
    BrandPublished = "brand.published", Operator, "The brand's settings and its list of Services took effect.";

    LogRestored = "log.restored", Everyone, "The database was restored, replaced or recovered. Any event that you saw after `intact_through` is lost.";
}

/// A set of event types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TypeSet(u128);

const _: () = assert!(EventType::ALL.len() < u128::BITS as usize);

impl TypeSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self::of(EventType::ALL);
    /// Sending `delivery.attempted` would log another, without end.
    pub const WATCHABLE: Self = Self(Self::ALL.0 & !Self::of(&[EventType::DeliveryAttempted]).0);
    /// What every follower is sent, whatever it asked for.
    pub const UNASKED: Self = Self::of(&[EventType::LogRestored]);

    pub const fn of(mut types: &[EventType]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = types {
            bits |= 1 << *first as u32;
            types = rest;
        }
        Self(bits)
    }

    /// The types that a name such as `job.ordered`, a family such as `job.*`, or `*` stands for.
    pub fn matching(pattern: &str) -> Self {
        let family = pattern.strip_suffix('*').filter(|it| it.is_empty() || it.ends_with('.'));
        let matches = |name: &str| family.map_or(name == pattern, |start| name.starts_with(start));
        Self::ALL.iter().filter(|kind| matches(kind.as_str())).collect()
    }

    /// What a watch with these patterns is sent.
    pub fn watched(patterns: &[String]) -> Self {
        let named = patterns.iter().fold(Self::UNASKED.0, |bits, it| bits | Self::matching(it).0);
        Self(named & Self::WATCHABLE.0)
    }

    pub fn contains(self, kind: EventType) -> bool {
        self.overlaps(Self::of(&[kind]))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = EventType> {
        EventType::ALL.iter().copied().filter(move |kind| self.contains(*kind))
    }

    pub fn names(self) -> Vec<&'static str> {
        self.iter().map(EventType::as_str).collect()
    }
}

impl ops::BitOrAssign for TypeSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<EventType> for TypeSet {
    fn from_iter<I: IntoIterator<Item = EventType>>(types: I) -> Self {
        Self(types.into_iter().fold(0, |bits, kind| bits | Self::of(&[kind]).0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_name_a_family_or_everything() {
        assert_eq!(TypeSet::matching("job.ended").names(), ["job.ended"]);
        assert_eq!(TypeSet::matching("buyer.*").names(), ["buyer.created", "buyer.updated"]);
        assert_eq!(TypeSet::matching("*"), TypeSet::ALL);
        for pattern in ["job", "job.", "jo*", "job.order*", ""] {
            assert_eq!(TypeSet::matching(pattern), TypeSet::NONE, "{pattern}");
        }
    }
}
