//! Subscriptions: the terms first agreed, the period last ordered, and when to order next.

use std::collections::BTreeSet;

use jobledger_schema::{
    BuyerId, Cents, JobId, KeyId, Policy, SandboxBranch, Seq, Shortfall, SubjectId, SubscriptionId,
    SubscriptionStatus, Timeline, Timestamp,
    event::{Fact, NamedFiles, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Contradiction, Row, Table, files,
    jobs::Job,
    sql::{self, Database, Listing, Query},
};

pub(crate) const TABLE: &str = r#"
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

pub(crate) fn fold(
    subscriptions: &mut Table<Subscription>,
    jobs: &Table<Job>,
    record: &Record,
) -> Result<(), Contradiction> {
    let Some(id) = record.subscription else { return Ok(()) };
    match &record.data {
        Fact::SubscriptionCreated(created) => {
            subscriptions.add(Subscription::new(id, record, created, jobs.get(&created.job)?))?;
        }
        &Fact::SubscriptionRenewed(SubscriptionRenewed { job, period_start, period_end }) => {
            let it = subscriptions.get_mut(&id)?;
            // The last guard: whatever a rule decides, no period is ordered twice.
            let is_new = period_start >= it.period.end && it.canceled_at.is_none();
            Contradiction::unless(is_new, "its period was already ordered, or canceled")?;
            it.period = Period { job, start: period_start, end: period_end };
            it.periods_ordered += 1;
            (it.past_due_because, it.orders_at) = (None, Some(period_end));
        }
        Fact::SubscriptionPastDue(SubscriptionPastDue(refused))
        | Fact::SubscriptionRetried(SubscriptionRetried(refused)) => {
            let it = subscriptions.get_mut(&id)?;
            (it.past_due_because, it.orders_at) = (Some(refused.because), Some(refused.retry_at));
        }
        Fact::SubscriptionCanceled(_) => {
            let it = subscriptions.get_mut(&id)?;
            (it.past_due_because, it.orders_at) = (None, None);
            it.canceled_at = Some(record.moment());
        }
        Fact::ErasureRequested(erasure) => {
            let it = subscriptions.get_mut(&id)?;
            it.erased_jobs.extend(record.job);
            if erasure.shared_seqs.contains(&it.seq) {
                it.terms.files.clear();
            }
        }
        _ => {}
    }
    Ok(())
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

    const ON_CONFLICT: &str = "
        on conflict (id) do update set (timer_at, status, state, open_files)
            = (excluded.timer_at, excluded.status, excluded.state, excluded.open_files)";

    fn id(&self) -> SubscriptionId {
        self.id
    }

    fn select(ids: Vec<SubscriptionId>) -> Query<'static> {
        Query::new("select state from projection.subscriptions where id = any($1)").bind(ids)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        let sql = "insert into projection.subscriptions
                   select unnest($1::uuid[]), unnest($2::uuid[]), unnest($3::bigint[]),
                          unnest($4::uuid[]), unnest($5::timestamptz[]), unnest($6::text[]),
                          unnest($7::text[]),
                          string_to_array(nullif(unnest($8::text[]), ''), ',')::uuid[]";
        Query::new(sql)
            .column(rows, |it| it.id)
            .column(rows, |it| it.buyer)
            .column(rows, |it| it.seq)
            .column(rows, |it| it.test_clock)
            .column(rows, |it| it.orders_at)
            .column(rows, |it| it.status().as_str())
            .column(rows, sql::to_state)
            .column(rows, |it| {
                let named = it.terms.files.values().flatten().copied();
                files::joined(named.filter(|_| it.canceled_at.is_none()))
            })
    }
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
