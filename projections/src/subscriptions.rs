//! Subscriptions: the terms first agreed, the period last ordered, and when to order next.

use std::collections::BTreeSet;

use jobledger_schema::{
    BuyerId, Cents, JobId, KeyId, Policy, SandboxBranch, Seq, Shortfall, SubjectId, SubscriptionId,
    SubscriptionStatus, Timeline, Timestamp,
    event::{Fact, NamedFiles, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State, files,
    jobs::Job,
    sql::{self, Database, Listing, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: SubscriptionId,
    /// Its `subscription.created` event, whose content has the input and the metadata.
    pub seq: Seq,
    pub buyer: BuyerId,
    pub service: String,
    pub created: Timestamp,
    pub test_clock: Timeline,
    pub subject: Option<SubjectId>,
    pub terms: Terms,
    /// The first order's time. Every period starts a whole number of months after it.
    pub started_at: Timestamp,
    /// The last period that was ordered.
    pub period: Period,
    pub periods_ordered: u32,
    pub erased_jobs: BTreeSet<JobId>,
    pub past_due_because: Option<Shortfall>,
    /// When an order is next tried: never, once it is canceled.
    pub orders_at: Option<Timestamp>,
    pub canceled_at: Option<Timestamp>,
}

/// What each period's order repeats of the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub definition_seq: Seq,
    pub price: Cents,
    pub api_key: KeyId,
    pub policy: Policy,
    pub has_metadata: bool,
    pub sandbox: Option<SandboxBranch>,
    pub content_kib: Option<u32>,
    pub files: NamedFiles,
    pub dates: Dates,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub job: JobId,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Subscription {
    fn new(id: SubscriptionId, record: &Record, created: &SubscriptionCreated, job: &Job) -> Self {
        Self {
            id,
            seq: record.seq,
            buyer: job.buyer,
            service: job.service.clone(),
            created: record.created,
            test_clock: job.ties.test_clock,
            subject: job.ties.subject,
            terms: Terms {
                definition_seq: job.definition_seq,
                price: created.price_cents,
                api_key: job.api_key,
                policy: job.policy,
                has_metadata: job.has_metadata,
                sandbox: job.sandbox,
                content_kib: record.content_kib,
                files: record.files.clone(),
                dates: job.ties.dates.clone(),
            },
            started_at: created.period_start,
            period: Period { job: job.id, start: created.period_start, end: created.period_end },
            periods_ordered: 1,
            erased_jobs: BTreeSet::new(),
            past_due_because: None,
            orders_at: Some(created.period_end),
            canceled_at: None,
        }
    }

    pub fn status(&self) -> SubscriptionStatus {
        match (self.canceled_at, self.past_due_because) {
            (Some(_), _) => SubscriptionStatus::Canceled,
            (None, Some(_)) => SubscriptionStatus::PastDue,
            (None, None) => SubscriptionStatus::Active,
        }
    }

    /// Whether no period, past or to come, needs its input once `job` is erased.
    pub fn is_needed_only_by(&self, job: JobId) -> bool {
        let erased = self.erased_jobs.len() + usize::from(!self.erased_jobs.contains(&job));
        self.canceled_at.is_some() && erased == self.periods_ordered as usize
    }

    /// The most timers that it can bring up to `until`: a retry each day if a period may be refused,
    /// or else an order each month and the timer that closes that order's job.
    pub(crate) fn timers_until(&self, until: Timestamp, may_be_refused: bool) -> usize {
        let Some(first) = self.orders_at.filter(|first| *first <= until) else { return 0 };
        match may_be_refused {
            true => 2 + (until.since(first).as_secs() / Timestamp::DAY.as_secs()) as usize,
            false => 2 * (1 + until.months_since(first) as usize),
        }
    }
}

impl Row for Subscription {
    type Id = SubscriptionId;

    const TABLE: &str = r#"
        create table projection.subscriptions (
            id         uuid primary key,
            buyer      uuid not null,
            seq        bigint not null,
            test_clock uuid,
            timer_at   timestamptz,
            status     text collate "C" not null,
            state      text not null,
            -- The files that it names, until it is canceled.
            open_files uuid[]
        );
        create index on projection.subscriptions using gin (open_files) with (fastupdate = off)
            where open_files is not null;
        create index on projection.subscriptions (status, seq);
        create index on projection.subscriptions (buyer, status, seq);
        create index on projection.subscriptions (timer_at, seq)
            where timer_at is not null and test_clock is null;
        create index on projection.subscriptions (test_clock, timer_at, seq)
            where timer_at is not null and test_clock is not null;
    "#;

    fn id(&self) -> SubscriptionId {
        self.id
    }

    fn select(ids: Vec<SubscriptionId>) -> Query<'static> {
        Query::new("select state from projection.subscriptions where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|it| it.id)
            .and(|it| it.buyer)
            .and(|it| it.seq)
            .and(|it| it.test_clock)
            .and(|it| it.orders_at)
            .and(|it| it.status().as_str())
            .and_state()
            .and(|it| {
                let named = it.terms.files.values().flatten().copied();
                files::column(named.filter(|_| it.canceled_at.is_none()))
            })
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        // The next period needs the same key, accounts, test clock and subject as the last.
        let files = self.terms.files.values().flatten().copied().map(Need::File);
        files.chain([Need::Job(self.period.job), Need::Buyer(self.buyer)])
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        let first_job = match &record.data {
            Fact::SubscriptionCreated(created) => Some(Need::Job(created.job)),
            _ => None,
        };
        record.subscription.map(Need::Subscription).into_iter().chain(first_job)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Some(id) = record.subscription else { return Ok(()) };
        match &record.data {
            Fact::SubscriptionCreated(created) => {
                state.subscriptions.add(Subscription::new(
                    id,
                    record,
                    created,
                    state.jobs.get(&created.job)?,
                ))?;
            }
            &Fact::SubscriptionRenewed(SubscriptionRenewed { job, period_start, period_end }) => {
                let it = state.subscriptions.get_mut(&id)?;
                // The last guard: whatever a rule decides, no period is ordered twice.
                let is_new = period_start >= it.period.end && it.canceled_at.is_none();
                Contradiction::unless(is_new, "its period was already ordered, or canceled")?;
                it.period = Period { job, start: period_start, end: period_end };
                it.periods_ordered += 1;
                (it.past_due_because, it.orders_at) = (None, Some(period_end));
            }
            Fact::SubscriptionPastDue(SubscriptionPastDue(refused))
            | Fact::SubscriptionRetried(SubscriptionRetried(refused)) => {
                let it = state.subscriptions.get_mut(&id)?;
                (it.past_due_because, it.orders_at) =
                    (Some(refused.because), Some(refused.retry_at));
            }
            Fact::SubscriptionCanceled(_) => {
                let it = state.subscriptions.get_mut(&id)?;
                (it.past_due_because, it.orders_at) = (None, None);
                it.canceled_at = Some(record.moment());
            }
            Fact::ErasureRequested(erasure) => {
                let it = state.subscriptions.get_mut(&id)?;
                it.erased_jobs.extend(record.job);
                if erasure.shared_seqs.contains(&it.seq) {
                    it.terms.files.clear();
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Some of those that a buyer has not canceled: more than the commands of one batch can cancel.
pub(crate) fn renewing_for(buyer: BuyerId) -> Query<'static> {
    let sql = "select state from projection.subscriptions
               where buyer = $1 and status in ('active', 'past_due') limit 1000";
    Query::new(sql).bind(buyer)
}

/// Subscriptions opened before `before`, newest first.
pub async fn list(
    db: &Database,
    (buyer, statuses): (Option<BuyerId>, &[SubscriptionStatus]),
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Subscription>> {
    let of_buyer = if buyer.is_some() { "buyer = $4" } else { "$4::uuid is null" };
    let sql = format!(
        "select state from unnest($1::text[]) wanted_status, lateral (
             select seq, state from projection.subscriptions
             where {of_buyer} and status = wanted_status and seq < $2 order by seq desc limit $3
         ) newest
         order by seq desc limit $3"
    );
    let statuses: Vec<_> = statuses.iter().map(|status| status.as_str()).collect();
    db.list(Query::new(sql).bind(statuses).bind(before).bind(limit).bind(buyer)).await
}
