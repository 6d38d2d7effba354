//! Every type of event, each declared once.
//!
//! ```text
//! /// What it means, in a sentence for the catalogue.
//! JobNoted = "job.noted" for Buyer with [Job] {
//!     shown pinned: bool,
//!     shown member: Option<MemberId> | absent,
//!     internal next_step: String,
//! } content {
//!     shown TEXT = "text": String,
//! }
//! ```
//!
//! - `for` names its [`Audience`](super::Audience), and `with` each [`Part`](super::Part) that it has.
//! - Callers see a `shown` field in `data`, and its comment in the schema. An `internal` one only
//!   steers the fold.
//! - `| absent` says that it may be left out. A record's field is, while it has its default.
//! - `content` is the half that can be erased. Each field is a constant, here `JobNoted::TEXT`.
//!
//! Fields are stored in the order of their declaration. A fact states every deadline and amount
//! outright, so folding it needs no definition and no clock. Amounts that move are in the record's
//! `transfers`, and text from people belongs in the content. The record itself names the job, the
//! subscription or the subject, since any of them may own the content.

use std::{collections::BTreeMap, sync::Arc};

pub use super::parts::*;
use super::{
    Json, Object,
    declare::{events, fact, marked, member},
};
use crate::{
    brand::{Service, Settings},
    *,
};

events! {
    /// A job was ordered and its price is held.
    JobOrdered = "job.ordered" for Buyer with [Job, Money, Subscription | absent, Subject | absent] {
        /// The `service.published` event that the job keeps for life.
        internal definition_seq: Seq,
        /// The key whose cap the price counts against, where that is not the record's actor.
        internal api_key: Option<KeyId> | absent,
        shown key: Option<String>,
        shown policy: Policy | absent,
        shown due_at: Timestamp,
        internal next_step: String,
        internal has_metadata: bool | absent,
        internal sandbox: Option<SandboxBranch> | absent,
        /// For a subscription's later period, whose content only repeats that of this event.
        internal agreed_seq: Option<Seq> | absent,
        /// For a price per unit: the order's `max_usd`, if that is more than the amount.
        shown max_cents: Option<Cents> | absent,
    } content {
        shown INPUT = "input": Object,
        shown METADATA = "metadata": Object,
    }
    /// The job reached a step that waits.
    JobWaiting = "job.waiting" for Buyer with [Job] {
        shown waiting_on: WaitingOn,
        /// Null for a review, which is no step of the Service's.
        shown step: Option<String>,
        shown expires_at: Option<Timestamp>,
    }
    /// What the job waited on has arrived.
    JobResumed = "job.resumed" for Buyer with [Job] {
        shown due_at: Timestamp,
        internal next_step: Option<String>,
    }
    /// The last step is done and the output is ready.
    JobDelivered = "job.delivered" for Buyer with [Job] {
        /// The `work.completed` event whose content has the output.
        internal output_seq: Seq,
        shown final_at: Timestamp,
    } content {
        /// The last work step's. Null once it is erased.
        shown OUTPUT = "output": Object,
    }
    /// The buyer asked for the work to be redone.
    JobSentBack = "job.sent_back" for Buyer with [Job] {
        shown due_at: Timestamp,
        internal next_step: String,
        /// The steps whose results no longer count.
        internal voids: Vec<String>,
    } content {
        shown NOTE = "note": String,
    }
    /// A worker found the job larger than it was ordered.
    JobRequoted = "job.requoted" for Buyer with [Job] {
        shown quantity: Quantity,
        shown price_cents: Cents,
    } content {
        shown MESSAGE = "message": String | absent,
    }
    /// The buyer agreed to pay more.
    JobAgreed = "job.agreed" for Buyer with [Job] {
        shown max_cents: Cents,
    }
    /// The delivery is final.
    JobAccepted = "job.accepted" for Buyer with [Job] {}
    /// The buyer canceled before any delivery.
    JobCanceled = "job.canceled" for Buyer with [Job] {}
    /// One side stopped the job.
    JobEnded = "job.ended" for Buyer with [Job] {
        shown ended_because: EndedBecause,
        internal has_reason: bool | absent,
    } content {
        /// What whoever ended it wrote.
        shown REASON = "reason": String | absent,
    }
    /// The buyer changed the job's policy.
    JobPolicySet = "job.policy_set" for Buyer with [Job] {
        shown policy: Policy,
    }
    /// The buyer sent a signal for one of the job's steps.
    JobSignaled = "job.signaled" for Buyer with [Job] {
        shown name: String,
        shown step: String,
    } content {
        shown DATA = "data": Json,
    }
    /// Someone wrote in the job's thread.
    JobMessaged = "job.messaged" for Buyer with [Job] {} content {
        shown TEXT = "text": String,
    }

    /// A party is asked to act, through a link.
    AskOpened = "ask.opened" for Buyer with [Job] {
        shown ask: AskId,
        shown step: String,
        shown to: Act,
        shown expires_at: Timestamp,
        internal sources: Sources,
        /// The stored files among what it shows.
        internal shown_files: Vec<FileId> | absent,
        internal derivation: Derivation,
    }
    /// The buyer replaced an ask's link.
    AskReissued = "ask.reissued" for Buyer with [Job] {
        shown ask: AskId,
        internal derivation: Derivation,
    }
    /// A one-time code was issued, to be mailed to the party.
    AskCodeSent = "ask.code_sent" for Buyer with [Job] {
        shown ask: AskId,
        internal mailed: MailedCode,
    } content {
        shown EMAIL = "email": String,
    }
    /// Someone sent a wrong code for an ask.
    AskCodeRefused = "ask.code_refused" for Buyer with [Job] {
        shown ask: AskId,
    }
    /// A party made a delegated key for an agent to answer and upload with.
    AskDelegated = "ask.delegated" for Buyer with [Job] {
        shown ask: AskId,
        shown verified: Verify,
        internal derivation: Derivation,
    }
    /// A party did what was asked.
    AskCompleted = "ask.completed" for Buyer with [Job] {
        shown ask: AskId,
        shown step: String,
        shown to: Act,
        /// `buyer`, or the input or the step that names the party.
        shown party: String,
        shown verified: Verify,
        /// For a mailed code: who chose where it went.
        shown address_by: Option<Supplier>,
        // Only the oldest logs have it here. It is in the content, since it confirms a guess.
        shown shown_sha256: Option<String> | absent,
        shown choice: Option<String> | absent,
        shown granted_until: Option<Timestamp> | absent,
    } content {
        shown ANSWERS = "answers": Object,
        shown NAME = "name": String | absent,
        /// Of all that the party was shown.
        shown SHOWN_SHA256 = "shown_sha256": String | absent,
    }
    /// A party said no.
    AskDeclined = "ask.declined" for Buyer with [Job] (AskClosed) content {
        shown REASON = "reason": String | absent,
    }
    /// A party took back a consent or a grant.
    AskRevoked = "ask.revoked" for Buyer with [Job] {
        shown ask: AskId,
        shown step: String,
        /// Whether the job was still under way, and so ends as soon as it can.
        shown stops_job: bool,
    }
    /// A party did not act in time.
    AskExpired = "ask.expired" for Buyer with [Job] (AskClosed)
    /// An ask's job closed, or the work that it was about is being redone.
    AskVoided = "ask.voided" for Buyer with [Job] (AskClosed)
    /// A submit step went through.
    ReceiptRecorded = "receipt.recorded" for Buyer with [Job] {
        shown receipt: ReceiptId,
        shown step: String,
        shown work: WorkId,
        shown fee_cents: Cents,
    } content {
        shown REFERENCE = "reference": String,
    }

    /// A job needs someone at the seller.
    TaskOpened = "task.opened" for Operator with [Job] {
        shown task: TaskId,
        /// Null for a review, which is no step of the Service's.
        shown step: Option<String>,
        shown to: Duty,
        shown credential: Option<String>,
        internal sources: Sources,
        /// The stored files among what it shows.
        internal shown_files: Vec<FileId> | absent,
    }
    /// A member or an owner did a task, and stamped it.
    TaskCompleted = "task.completed" for Operator with [Job] {
        shown task: TaskId,
        shown step: Option<String>,
        shown to: Duty,
        shown stamp: Stamp,
        shown outcome: Option<Resolution> | absent,
    } content {
        shown OUTPUT = "output": Object,
        shown NOTE = "note": String | absent,
        /// Callers see it in the stamp.
        internal SHOWN_SHA256 = "shown_sha256": String,
    }
    /// A member or an owner sent the work back to a worker.
    TaskReturned = "task.returned" for Operator with [Job] {
        shown task: TaskId,
        shown member: Option<MemberId>,
        /// The steps whose results no longer count, from the work that is redone.
        internal voids: Vec<String>,
    } content {
        shown NOTE = "note": String,
    }
    /// A task needs nobody any more.
    TaskClosed = "task.closed" for Operator with [Job] {
        shown task: TaskId,
    }

    /// A job's held price rose or fell with its quantity.
    PaymentAdjusted = "payment.adjusted" for Buyer with [Job, Money] {
        shown quantity: Quantity,
        /// Below zero if the price fell.
        shown change_cents: Cents,
    }
    /// A job's held price became revenue.
    PaymentCharged = "payment.charged" for Buyer with [Job, Money] {}
    /// A job's held price went back to the buyer.
    PaymentReleased = "payment.released" for Buyer with [Job, Money] {}
    /// Some or all of a charge went back to the buyer.
    PaymentRefunded = "payment.refunded" for Buyer with [Job, Money] {} content {
        shown REASON = "reason": String | absent,
    }
    /// The seller recorded cash from the buyer.
    PaymentReceived = "payment.received" for Buyer with [Money] (OutsidePayment) content {
        internal NOTE = "note": String | absent,
    }
    /// The seller recorded cash sent back to the buyer.
    PaymentReturned = "payment.returned" for Buyer with [Money] (OutsidePayment) content {
        internal NOTE = "note": String | absent,
    }
    /// The seller wrote off a debt or gave credit.
    PaymentCredited = "payment.credited" for Buyer with [Money] (OutsidePayment) content {
        internal NOTE = "note": String | absent,
    }
    /// The seller took back credit, or charged for something that is no job.
    PaymentDebited = "payment.debited" for Buyer with [Money] (OutsidePayment) content {
        internal NOTE = "note": String | absent,
    }
    /// The seller undid a payment that it had recorded by mistake.
    PaymentVoided = "payment.voided" for Buyer with [Money] (Voided) content {
        internal NOTE = "note": String | absent,
    }
    /// The buyer's balance fell below its `low_balance_usd`.
    BalanceLow = "balance.low" for Buyer with [] {
        shown balance_cents: Cents,
        shown low_balance_cents: Cents,
    }
    /// The seller recorded a fee or a payout.
    EntryRecorded = "entry.recorded" for Operator with [Money] {
        shown kind: PaymentKind,
        shown reference: Option<String>,
        shown value_date: String,
        /// For a fee: the payment that it was taken for, if there is one.
        shown payment: Option<EventId> | absent,
        shown reverses: Option<EventId> | absent,
    } content {
        internal NOTE = "note": String | absent,
    }
    /// The seller undid a fee or a payout that it had recorded by mistake.
    EntryVoided = "entry.voided" for Operator with [Money] (Voided) content {
        internal NOTE = "note": String | absent,
    }
    /// Work on a job cost the seller money.
    CostRecorded = "cost.recorded" for Operator with [Job, Money] {
        shown work: WorkId,
        /// For a receipt's fee, which is outside `ai_cap`.
        shown receipt: Option<ReceiptId> | absent,
        /// What the worker reported, if that is not what was booked: fractions of a cent are carried.
        shown cost_usd: Option<Exact> | absent,
    }

    /// A worker took a lease on a step.
    WorkClaimed = "work.claimed" for Operator with [Job] {
        shown work: WorkId,
        shown step: String,
        shown attempt: u32,
        shown lease_seconds: u32,
        shown lease_expires_at: Timestamp,
        shown submits: bool | absent,
    }
    /// A heartbeat extended a lease.
    WorkExtended = "work.extended" for Operator with [Job] {
        shown work: WorkId,
        shown lease_expires_at: Timestamp,
        shown progress: Option<f64>,
    } content {
        shown MESSAGE = "message": String | absent,
    }
    /// A worker finished a step.
    WorkCompleted = "work.completed" for Operator with [Job] {
        shown work: WorkId,
        shown step: String,
        internal next_step: Option<String>,
        /// Whether the output is what the job delivers, unless a later step's takes its place.
        internal is_delivery: bool,
    } content {
        shown OUTPUT = "output": Object,
    }
    /// A worker gave up an attempt.
    WorkFailed = "work.failed" for Operator with [Job] (AttemptLost) content {
        shown REASON = "reason": String | absent,
        /// What the buyer was told, if this ended the job.
        shown MESSAGE = "message": String | absent,
    }
    /// A lease ran out.
    WorkLapsed = "work.lapsed" for Operator with [Job] (AttemptLost)

    /// A file was put, and this is the hash of its bytes.
    FileStored = "file.stored" for Operator with [Job | absent] {
        shown file: FileId,
        /// The ask that a party put it for.
        shown ask: Option<AskId> | absent,
        shown size: u64,
        shown sha256: String,
    } content {
        shown NAME = "name": String,
    }

    /// An order of a monthly Service opened a subscription.
    SubscriptionCreated = "subscription.created" for Buyer with [Subscription] {
        /// The first period's, whose terms every later one takes.
        shown job: JobId,
        shown price_cents: Cents,
        shown period_start: Timestamp,
        shown period_end: Timestamp,
    } content {
        /// Every later period has the same.
        shown INPUT = "input": Object,
        shown METADATA = "metadata": Object,
    }
    /// A period's job was ordered, and the subscription is active.
    SubscriptionRenewed = "subscription.renewed" for Buyer with [Subscription] {
        shown job: JobId,
        shown period_start: Timestamp,
        shown period_end: Timestamp,
    }
    /// A cap, the buyer's funds or its suspension refused a period's order.
    SubscriptionPastDue = "subscription.past_due" for Buyer with [Subscription] (PeriodRefused)
    /// A daily retry of that order was refused too.
    SubscriptionRetried = "subscription.retried" for Buyer with [Subscription] (PeriodRefused)
    /// No more periods will be ordered.
    SubscriptionCanceled = "subscription.canceled" for Buyer with [Subscription] {
        /// The period's job that took the subscription with it, if one did.
        shown job: Option<JobId>,
    }

    /// An order named a subject for the first time.
    SubjectCreated = "subject.created" for Operator with [Subject] {
        shown kind: String,
        shown key: String,
        /// Finds it by its value, for whoever has the server's secret.
        internal value_digest: ValueDigest,
    } content {
        shown VALUE = "value": String,
    }
    /// A subject was first named under a new server secret.
    SubjectRekeyed = "subject.rekeyed" for Operator with [Subject] {
        internal value_digest: ValueDigest,
    }
    /// A job's step started a clock on its subject.
    ClockStarted = "clock.started" for Buyer with [Job, Subject] {
        shown clock: ClockId,
        shown step: String,
        internal next_step: Option<String>,
        shown label: String,
        shown due_at: Timestamp,
        shown remind_at: Vec<Timestamp>,
        shown choices: Vec<String>,
        shown owner: ClockOwner,
        shown member: Option<MemberId>,
    }
    /// Work that was redone gave a clock another date.
    ClockRescheduled = "clock.rescheduled" for Buyer with [Subject] {
        shown clock: ClockId,
        shown due_at: Timestamp,
        shown remind_at: Vec<Timestamp>,
    }
    /// A clock reached one of its reminders.
    ClockReminded = "clock.reminded" for Buyer with [Subject] {
        shown clock: ClockId,
        shown label: String,
        shown due_at: Timestamp,
        shown owner: ClockOwner,
        shown member: Option<MemberId>,
    }
    /// A clock got another owner.
    ClockAssigned = "clock.assigned" for Buyer with [Subject] {
        shown clock: ClockId,
        shown owner: ClockOwner,
        shown member: Option<MemberId>,
    }
    /// A clock's owner has seen it.
    ClockAcknowledged = "clock.acknowledged" for Buyer with [Subject] {
        shown clock: ClockId,
    }
    /// A clock's owner closed it as met.
    ClockSatisfied = "clock.satisfied" for Buyer with [Subject] {
        shown clock: ClockId,
    } content {
        shown NOTE = "note": String | absent,
    }
    /// A clock's owner closed it with one of its choices.
    ClockChosen = "clock.chosen" for Buyer with [Subject] {
        shown clock: ClockId,
        shown choice: String,
    } content {
        shown NOTE = "note": String | absent,
    }
    /// A clock fell due while it was open.
    ClockLapsed = "clock.lapsed" for Buyer with [Subject] {
        shown clock: ClockId,
        shown label: String,
        shown due_at: Timestamp,
    }

    /// A buyer made a test clock.
    TestClockCreated = "test_clock.created" for Operator with [] {
        shown test_clock: TestClockId,
        shown frozen_at: Timestamp,
    }
    /// A test clock began to move.
    TestClockAdvancing = "test_clock.advancing" for Operator with [] {
        shown test_clock: TestClockId,
        shown to: Timestamp,
    }
    /// A test clock arrived, and every timer on the way has fired.
    TestClockAdvanced = "test_clock.advanced" for Operator with [] {
        shown test_clock: TestClockId,
        shown frozen_at: Timestamp,
    }

    /// An operator added a buyer, or one signed up.
    BuyerCreated = "buyer.created" for Operator with [] (BuyerDetails) content {
        shown NAME = "name": String,
        shown EMAIL = "email": Option<String> | absent,
        shown METADATA = "metadata": Object | absent,
    }
    /// A buyer's details or credit limit changed.
    BuyerUpdated = "buyer.updated" for Operator with [] (BuyerDetails) content {
        shown NAME = "name": String | absent,
        shown EMAIL = "email": Option<String> | absent,
        shown METADATA = "metadata": Object | absent,
    }
    /// A credential was issued.
    KeyIssued = "key.issued" for Operator with [] {
        shown key: KeyId,
        shown role: Role,
        shown read_only: bool,
        shown version: Option<String>,
        shown cap_cents: Option<Cents>,
        shown max_cap_cents: Option<Cents>,
        shown expires_at: Option<Timestamp> | absent,
        /// Whether its buyer made it while signed in, and so sets its cap.
        shown personal: bool | absent,
        internal has_name: bool | absent,
        internal derivation: Derivation,
    } content {
        shown NAME = "name": String | absent,
    }
    /// An API key's caps or name changed.
    KeyUpdated = "key.updated" for Operator with [] {
        shown key: KeyId,
        shown cap_cents: Option<Cents>,
        shown max_cap_cents: Option<Cents>,
        internal has_name: bool | absent,
    } content {
        shown NAME = "name": String | absent,
    }
    /// A one-time code for raising a cap was issued, to be mailed.
    KeyCodeSent = "key.code_sent" for Operator with [] {
        shown key: KeyId,
        internal mailed: MailedCode,
    } content {
        shown EMAIL = "email": String,
    }
    /// Someone sent a wrong code for raising a cap.
    KeyCodeRefused = "key.code_refused" for Operator with [] {
        shown key: KeyId,
    }
    /// A buyer raised an API key's cap, through a link.
    KeyRaised = "key.raised" for Operator with [] {
        shown key: KeyId,
        shown cap_cents: Cents,
        shown verified: Verify,
    }
    /// A connected agent was given OAuth tokens for its API key, at first or in place of its last.
    KeyTokensIssued = "key.tokens_issued" for Operator with [] {
        shown key: KeyId,
        /// How many refreshes led to them.
        shown generation: u64,
        /// Takes the place of the key's own, which is from an older secret.
        internal derivation: Option<Derivation> | absent,
    }
    /// A credential was revoked.
    KeyRevoked = "key.revoked" for Operator with [] {
        shown key: KeyId,
    }
    /// An owner added a member.
    MemberCreated = "member.created" for Operator with [] (MemberDetails) content {
        shown NAME = "name": String,
        shown EMAIL = "email": String | absent,
    }
    /// A member's details or credentials changed.
    MemberUpdated = "member.updated" for Operator with [] (MemberDetails) content {
        shown NAME = "name": String | absent,
        shown EMAIL = "email": String | absent,
    }
    /// A member was removed, and their sessions stopped.
    MemberRemoved = "member.removed" for Operator with [] {
        shown member: MemberId,
    }
    /// A single-use sign-in link was issued.
    LoginIssued = "login.issued" for Operator with [] {
        shown login: LoginId,
        /// Null for an owner.
        shown member: Option<MemberId>,
        shown issued_by: Issuer,
        shown expires_at: Timestamp,
        internal has_name: bool | absent,
        internal derivation: Derivation,
    } content {
        /// The owner's.
        shown NAME = "name": String | absent,
    }
    /// An owner, a member or a buyer signed in, or an operator did at the console.
    SessionOpened = "session.opened" for Operator with [] {
        shown key: KeyId,
        /// Null for a buyer, and where an operator's key was typed into the console.
        shown login: Option<LoginId>,
        shown member: Option<MemberId>,
        shown issued_by: Issuer,
        shown expires_at: Timestamp,
        /// The event whose content has the name of whoever signed in.
        internal name_seq: Option<Seq> | absent,
        internal derivation: Derivation,
    }

    /// A watch was created.
    WatchCreated = "watch.created" for Buyer with [] {
        shown watch: WatchId,
        shown types: Vec<String>,
        shown ordering: WatchOrdering,
        shown version: String,
        shown after: Seq,
        shown rate: Option<u32> | absent,
        shown header_names: Vec<String> | absent,
        internal derivation: Derivation,
    } content {
        shown URL = "url": String,
        shown DESCRIPTION = "description": String | absent,
        /// The headers' values, which only the server's secret opens.
        internal SEALED_HEADERS = "sealed_headers": String | absent,
    }
    /// A watch's settings changed.
    WatchUpdated = "watch.updated" for Buyer with [] {
        shown watch: WatchId,
        shown types: Vec<String>,
        shown ordering: WatchOrdering,
        shown version: String,
        shown rate: Option<u32> | absent,
        shown header_names: Vec<String> | absent,
        /// Whether the content has a new URL.
        internal has_url: bool,
        internal has_description: bool | absent,
        internal has_headers: bool | absent,
    } content {
        shown URL = "url": String | absent,
        /// Only if it is a new one.
        shown DESCRIPTION = "description": String | absent,
        internal SEALED_HEADERS = "sealed_headers": String | absent,
    }
    /// A watch was paused.
    WatchPaused = "watch.paused" for Buyer with [] {
        shown watch: WatchId,
    }
    /// A watch was resumed, and its waiting retries went at once.
    WatchResumed = "watch.resumed" for Buyer with [] {
        shown watch: WatchId,
    }
    /// A watch stopped sending, and waits to be resumed.
    WatchDisabled = "watch.disabled" for Buyer with [] {
        shown watch: WatchId,
        shown disabled_because: DisabledBecause,
    }
    /// A watch got a new secret.
    WatchRotated = "watch.rotated" for Buyer with [] {
        shown watch: WatchId,
        internal derivation: Derivation,
        shown previous_expires_at: Timestamp,
    }
    /// A watch was asked to send old events again.
    WatchReplayed = "watch.replayed" for Buyer with [] {
        shown watch: WatchId,
        shown after: Seq,
        shown through: Seq,
        shown only_failed: bool,
    }
    /// A watch's owner gave up on one pending delivery.
    WatchSkipped = "watch.skipped" for Buyer with [] {
        shown watch: WatchId,
        /// The event that is not sent.
        shown seq: Seq,
    }
    /// A watch was deleted.
    WatchDeleted = "watch.deleted" for Buyer with [] {
        shown watch: WatchId,
    }
    /// The outcomes of some webhook requests. No watch is sent this.
    DeliveryAttempted = "delivery.attempted" for Operator with [] {
        shown watch: WatchId,
        /// The sender's lease, and this report's number under it.
        shown epoch: i64,
        shown report: u32,
        /// The last change to the watch that the sender knew of.
        shown revision: Seq,
        shown cursor: Seq,
        shown replay: Option<ReplayProgress> | absent,
        /// Events that the cursor or a replay has passed, and that wait for their first attempt.
        shown queued: Vec<Seq> | absent,
        shown queued_replays: Vec<Seq> | absent,
        shown since: Timestamp,
        shown attempts: Vec<Attempt>,
    } content {
        shown REPLIES = "replies": Vec<String> | absent,
    }

    // It covers the content of every earlier event of the record's job or, with none, of its buyer.
    /// A job's or a buyer's content is hidden, and will be removed.
    ErasureRequested = "erasure.requested" for Operator with [Job | absent, Subscription | absent] {
        /// It also covers these events, of files and a subscription that only this job still needs.
        internal shared_seqs: Vec<Seq>,
        /// Each mention of a file that the job gives up.
        internal released: Vec<FileId>,
    }
    /// All that an erasure covers has been removed.
    ErasureCompleted = "erasure.completed" for Operator with [Job | absent] {
        shown erasure: EventId,
    }

    /// The ledger began. This is always seq 1.
    LedgerOpened = "ledger.opened" for Operator with [] {
        shown ledger: LedgerId,
        shown brand: String,
        shown mode: Mode,
        internal secret_id: String,
        /// The Ed25519 key that signs checkpoints, in hex.
        shown public_key: String,
    }
    /// The server's secret was replaced.
    SecretRotated = "secret.rotated" for Operator with [] {
        internal secret_id: String,
        shown public_key: String,
        /// The previous key's signature over the new one, in hex.
        shown signature: String,
    }
    /// A new or changed Service was published.
    ServicePublished = "service.published" for Operator with [] {
        shown definition: Arc<Service>,
    }
    /// The brand's settings and its list of Services took effect.
    BrandPublished = "brand.published" for Operator with [] {
        shown settings: Settings,
        /// Each Service on sale, and the seq of its definition.
        shown services: BTreeMap<String, Seq>,
    }

    /// The database was restored, replaced or recovered. Any event that you saw after `intact_through` is lost.
    LogRestored = "log.restored" for Everyone with [] {
        /// The seq before its own.
        shown intact_through: Seq,
    }
}

// What several types have in common.

fact! {
    /// Cash or credit that moved outside the ledger.
    OutsidePayment {
        shown reference: Option<String>,
        shown value_date: String,
        /// The payment that it takes back, in whole or in part.
        shown reverses: Option<EventId> | absent,
        /// Whether the buyer's bank took the cash back, or gave it again once the seller won.
        shown dispute: bool | absent,
    }
}

fact! {
    /// The opposite of a mistaken entry.
    Voided {
        shown payment: EventId,
        /// That one's, as is `value_date`.
        shown reference: Option<String>,
        shown value_date: String,
        /// Always false: only the books changed.
        shown cash_moved: bool,
    }
}

fact! {
    /// An attempt that ended with no output.
    AttemptLost {
        shown work: WorkId,
        /// When the step may be claimed again, if it may.
        shown retry_at: Option<Timestamp>,
        /// At a submit step: the worker knows that nothing reached the outside world.
        shown not_submitted: bool | absent,
    }
}

fact! {
    /// An ask that ended with no act.
    AskClosed {
        shown ask: AskId,
        shown step: String,
    }
}

fact! {
    /// A period's order that did not go through.
    PeriodRefused {
        shown because: Shortfall,
        shown retry_at: Timestamp,
    }
}

fact! {
    /// A buyer, as an operator left it.
    BuyerDetails {
        shown credit_limit_cents: Option<Cents>,
        shown limits: BuyerLimits | absent,
        shown external_id: Option<String> | absent,
        shown suspended: bool | absent,
        shown low_balance_cents: Option<Cents> | absent,
        /// Whether the content has a new name.
        internal has_name: bool,
        internal has_email: bool,
        internal has_metadata: bool | absent,
    }
}

fact! {
    /// A member, as an owner left them.
    MemberDetails {
        shown member: MemberId,
        shown credentials: Vec<String>,
        internal has_name: bool,
        internal has_email: bool,
        /// Finds the member when they ask for a sign-in link.
        internal email_digest: Option<String>,
    }
}

impl DeliveryAttempted {
    /// Every delivery that it tells of.
    pub fn seqs(&self) -> impl Iterator<Item = Seq> {
        let queued = self.queued.iter().chain(&self.queued_replays).copied();
        self.attempts.iter().map(|attempt| attempt.seq).chain(queued)
    }
}

impl Fact {
    /// The watch that it is about, if any.
    pub fn watch(&self) -> Option<WatchId> {
        match *self {
            Self::WatchCreated(WatchCreated { watch, .. })
            | Self::WatchUpdated(WatchUpdated { watch, .. })
            | Self::WatchPaused(WatchPaused { watch })
            | Self::WatchResumed(WatchResumed { watch })
            | Self::WatchDisabled(WatchDisabled { watch, .. })
            | Self::WatchRotated(WatchRotated { watch, .. })
            | Self::WatchReplayed(WatchReplayed { watch, .. })
            | Self::WatchSkipped(WatchSkipped { watch, .. })
            | Self::WatchDeleted(WatchDeleted { watch })
            | Self::DeliveryAttempted(DeliveryAttempted { watch, .. }) => Some(watch),
            _ => None,
        }
    }
}
