//! The facts of test clocks, subscriptions, subjects and clocks. The record itself names the
//! subscription or the subject, since either may own the event's content.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::facts::{Shape, facts};
use crate::{
    Cents, ClockId, ClockOwner, JobId, MemberId, Shortfall, TestClockId, Timestamp, ValueDigest,
};

/// For each clock step that takes its date from an event's content: that date.
pub type Dates = BTreeMap<String, Timestamp>;

facts! {
    TestClockCreated {
        test_clock: TestClockId,
        frozen_at: Timestamp,
    }
    TestClockAdvancing {
        test_clock: TestClockId,
        to: Timestamp,
    }
    TestClockAdvanced {
        test_clock: TestClockId,
        frozen_at: Timestamp,
    }

    /// Content: `input`, `metadata`. Later periods point to it.
    SubscriptionCreated {
        /// The first period's, whose terms every later one takes.
        job: JobId,
        price_cents: Cents,
        period_start: Timestamp,
        period_end: Timestamp,
    }
    SubscriptionRenewed {
        job: JobId,
        period_start: Timestamp,
        period_end: Timestamp,
    }
    PeriodRefused {
        because: Shortfall,
        retry_at: Timestamp,
    }
    SubscriptionCanceled {
        /// The period's job that took the subscription with it, if one did.
        job: Option<JobId>,
    }

    /// Content: `value`.
    SubjectCreated {
        kind: String,
        key: String,
        /// Finds it by its value, for whoever has the server's secret.
        value_digest: ValueDigest,
    }
    SubjectRekeyed {
        value_digest: ValueDigest,
    }

    ClockStarted {
        clock: ClockId,
        step: String,
        next_step: Option<String>,
        label: String,
        due_at: Timestamp,
        remind_at: Vec<Timestamp>,
        choices: Vec<String>,
        owner: ClockOwner,
        member: Option<MemberId>,
    }
    ClockRescheduled {
        clock: ClockId,
        due_at: Timestamp,
        remind_at: Vec<Timestamp>,
    }
    ClockReminded {
        clock: ClockId,
        label: String,
        due_at: Timestamp,
        owner: ClockOwner,
        member: Option<MemberId>,
    }
    ClockAssigned {
        clock: ClockId,
        owner: ClockOwner,
        member: Option<MemberId>,
    }
    ClockAcknowledged {
        clock: ClockId,
    }
    /// Content: `note`.
    ClockSatisfied {
        clock: ClockId,
    }
    /// Content: `note`.
    ClockChosen {
        clock: ClockId,
        choice: String,
    }
    ClockLapsed {
        clock: ClockId,
        label: String,
        due_at: Timestamp,
    }
}
