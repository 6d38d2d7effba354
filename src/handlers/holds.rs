//! The open holds: each job whose price is neither charged nor released.
//!
//! They are found among the open jobs, so a hold needs no row of its own. The price is passing over
//! the open jobs that were charged already, where their Service and status cannot tell them apart.

use std::collections::{BTreeSet, HashMap};

use futures_util::{TryStreamExt, stream};
use jobledger_projections::{
    Row as _,
    jobs::{self, Job},
    sql::{self, Database, Listing},
};
use jobledger_schema::{
    Account, BuyerId, Cents, JobId, JobStatus, PaymentStatus, Seq, Timestamp,
    brand::Charged,
    event::{EventType, Fact, Record, TypeSet},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, transfers::require_account};
use crate::{
    handlers::books::{
        AsOf, Zone,
        sheet::{self, Cell, Format, ROWS_PER_READ},
    },
    log::reader::{self, Filter},
    operations::{Call, List, Page, Reply, input::Limit, operations},
    rules::Result,
};

operations! {
    LIST = list(ListInput) -> List<HoldView>, "hold.list", Get "/owner/holds"
        .reads("Lists the open holds with their age, newest first.")
        .by(AUDITORS);
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    buyer: Option<BuyerId>,
    /// The holds that were open after a seq or a time, or as a date began, with their age then.
    as_of: Option<AsOf>,
    /// `csv` answers all of them as one file, whatever `limit` says.
    format: Option<Format>,
    /// The time zone of dates and of times with no offset, such as `Europe/Berlin`: UTC unless given.
    tz: Option<Zone>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<JobId>,
}

#[derive(Serialize, JsonSchema)]
pub struct HoldView {
    /// A hold is its job's.
    id: JobId,
    #[schemars(extend("const" = "hold"))]
    object: &'static str,
    pub job: JobId,
    pub account: Account,
    pub buyer: BuyerId,
    pub service: String,
    /// The job's, today.
    pub status: JobStatus,
    pub cents: Cents,
    pub created: Timestamp,
    pub age_seconds: u64,
}

const COLUMNS: [&str; 10] = [
    "date",
    "age_days",
    "account",
    "amount_usd",
    "job",
    "service",
    "buyer",
    "key",
    "seq",
    "created",
];

async fn list(call: Call, input: ListInput) -> Result<Reply<List<HoldView>>> {
    if let Some(buyer) = input.buyer {
        require_account(&call, &Account::Held(buyer)).await.map_err(|it| it.param("buyer"))?;
    }
    let zone = input.tz.unwrap_or_default();
    let (head_seq, now) = AsOf::standpoint(input.as_of, &call, &zone).await?;
    let before = call.seq_before(input.starting_after, |job: &Job| Some(job.seq)).await?;
    let mut walk = Walk::new(&call, input.buyer, before.min(head_seq + 1), head_seq).await?;

    if input.format == Some(Format::Csv) {
        let pages = stream::try_unfold(walk, |mut walk| async move {
            Ok(walk.next(ROWS_PER_READ).await?.map(|jobs| (jobs, walk)))
        });
        let rows = pages.map_ok(move |jobs| jobs.iter().map(|it| cells(it, now, &zone)).collect());
        return Ok(sheet::reply(format!("holds-at-seq-{head_seq}.csv"), COLUMNS, rows));
    }
    let (limit, mut held) = (Limit::or_default(input.limit), Vec::new());
    let mut count = limit + 1;
    while let Some(jobs) = walk.next(count).await? {
        held.extend(jobs);
        // One that closed during the walk can arrive ahead of its place.
        held.sort_by_key(|job| -job.seq);
        if held.get(limit).is_some_and(|job| job.seq >= walk.before) {
            break;
        }
        count = ROWS_PER_READ.min(count * 4);
    }
    let view = |job: &Job| {
        Ok(HoldView {
            id: job.id,
            object: "hold",
            job: job.id,
            account: Account::Held(job.buyer),
            buyer: job.buyer,
            service: job.service.clone(),
            status: job.status,
            cents: job.payment.amount,
            created: job.created,
            age_seconds: now.since(job.created).as_secs(),
        })
    };
    call.show(Page::of(Listing { rows: held, head_seq }, limit), view).await.map(Reply::Object)
}

fn cells(job: &Job, now: Timestamp, zone: &Zone) -> [Cell; COLUMNS.len()] {
    const SECONDS_PER_DAY: u64 = 86_400;
    [
        Cell::local(job.created, zone),
        Cell::text(now.since(job.created).as_secs() / SECONDS_PER_DAY),
        Cell::text(Account::Held(job.buyer)),
        Cell::dollars(job.payment.amount),
        Cell::text(job.id),
        Cell::text(&job.service),
        Cell::text(job.buyer),
        Cell::optional(job.key.as_ref()),
        Cell::text(job.seq),
        Cell::text(job.created),
    ]
}

/// The holds that were open at one seq, read with no snapshot. A hold never opens again, so they are
/// those still open when the walk reaches them, and those that the log says were ended ahead of it.
struct Walk {
    db: Database,
    /// Has each status and Service that a job with a hold can have.
    holding: jobs::Filter,
    /// The jobs ordered before this are still to come.
    before: Seq,
    /// The end of the log at the last read.
    seen: Seq,
    /// How each hold was adjusted since the walk began.
    changes: HashMap<JobId, Cents>,
}

impl Walk {
    async fn new(call: &Call, buyer: Option<BuyerId>, before: Seq, seen: Seq) -> Result<Self> {
        let (catalog, mut places) = (call.node.fresh_catalog().await?, BTreeSet::new());
        for service in catalog.definitions() {
            let is_charged =
                |status| status == JobStatus::Delivered && service.charged == Charged::OnDelivery;
            let holding = JobStatus::ALL.iter().filter(|it| it.is_open() && !is_charged(**it));
            places.extend(holding.map(|status| (status.as_str(), service.id.clone())));
        }
        let place = |(status, service)| Some((JobStatus::from_word(status)?, service));
        let places = places.into_iter().filter_map(place).collect();
        Ok(Self {
            db: call.log().db.clone(),
            holding: jobs::Filter { buyer, places },
            before,
            seen,
            changes: HashMap::new(),
        })
    }

    /// The holds among the next `count` open jobs, or `None` at the end.
    async fn next(&mut self, count: usize) -> sql::Result<Option<Vec<Job>>> {
        if self.before == 0 {
            return Ok(None);
        }
        let open = jobs::list(&self.db, &self.holding, self.before, count as i64).await?;
        let mut held = self.ended_through(open.head_seq).await?;
        self.before = open.rows.get(count - 1).map_or(0, |last| last.seq);
        held.extend(open.rows.into_iter().filter(|it| it.payment.status == PaymentStatus::Held));
        for job in &mut held {
            job.payment.amount =
                job.payment.amount - self.changes.remove(&job.id).unwrap_or_default();
        }
        Ok(Some(held))
    }

    /// The jobs still to come whose hold ended since the last read.
    async fn ended_through(&mut self, head_seq: Seq) -> sql::Result<Vec<Job>> {
        let types = TypeSet::of(&[
            EventType::PaymentCharged,
            EventType::PaymentReleased,
            EventType::PaymentAdjusted,
        ]);
        let (filter, mut jobs) =
            (Filter { buyer: self.holding.buyer, job: None, types }, Vec::new());
        while self.seen < head_seq {
            let mut seqs = reader::seqs(&self.db, filter, self.seen, ROWS_PER_READ).await?;
            self.seen = seqs.get(ROWS_PER_READ - 1).map_or(head_seq, |last| head_seq.min(*last));
            seqs.retain(|seq| *seq <= head_seq);
            let mut ended = Vec::new();
            for stored in reader::at(&self.db, seqs).await?.unpack()? {
                match Record::parse(stored.record)? {
                    Record { job: Some(id), data: Fact::PaymentAdjusted(adjusted), .. } => {
                        let change = self.changes.entry(id).or_default();
                        *change = *change + adjusted.change_cents;
                    }
                    ending => ended.extend(ending.job),
                }
            }
            let [rows] = self.db.by_index([Job::select(ended)]).await?;
            for row in &rows {
                jobs.extend(Some(Job::decode(row)?).filter(|job| job.seq < self.before));
            }
        }
        Ok(jobs)
    }
}
