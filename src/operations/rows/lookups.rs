//! What the seller's staff look up across buyers: a job by its key, and a buyer's jobs and standing.

use jobledger_projections::{
    Row as _, balances,
    bindings::{self, Slot},
    buyers::{self, Buyer},
    jobs::{self, Job},
    sql::Listing,
};
use jobledger_schema::{Account, BuyerId, Cents, JobId, JobStatus, event::KeyScope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, jobs::reply_jobs};
use crate::{
    log::contents::Quote,
    operations::{
        Call,
        Method::Get,
        Row,
        input::{Label, Limit},
        reply::{List, Reply},
        schemas::QuotedText,
        views::job::JobView,
    },
    rules::{Refusal, Result},
};

/// A key is indexed under its buyer, so a search with none tries each buyer in turn.
const BUYERS_SEARCHED_MAX: i64 = 20_000;
const MATCHES_MAX: usize = 100;
const BUYERS_NAMED_MAX: usize = 200;

pub fn rows() -> Vec<Row> {
    let rows = [
        Row::new("job.search", (Get, "/owner/jobs"), search)
            .reads("Finds the {noun}s that an order's key or an idempotency key belongs to."),
        Row::new("buyer.jobs", (Get, "/owner/buyers/{id}/jobs"), jobs_of)
            .reads("Lists one buyer's {noun}s, newest first."),
        Row::new("buyer.balances", (Get, "/owner/buyer_balances"), balances_of)
            .reads("Reads several buyers' names and balances at once."),
    ];
    rows.map(|row| row.by(AUDITORS)).into()
}

#[derive(Deserialize, JsonSchema)]
struct SearchInput {
    /// The whole key, exactly as it was sent.
    key: Label,
    /// Whose key it is. Anyone's unless given, and then the newest 100 matches are listed.
    buyer: Option<BuyerId>,
}

async fn search(call: Call, input: SearchInput) -> Result<Reply<List<JobView>>> {
    let db = &call.log().db;
    let buyers = match input.buyer {
        Some(buyer) => vec![buyer],
        None => buyers::ids(db, BUYERS_SEARCHED_MAX + 1).await?,
    };
    if buyers.len() as i64 > BUYERS_SEARCHED_MAX {
        let reason =
            format!("With over {BUYERS_SEARCHED_MAX} buyers, a search needs the key's buyer.");
        return Err(Refusal::invalid("buyer", reason));
    }
    let slot = |&buyer| Slot::of_key(KeyScope::Buyer, Some(buyer), None, &input.key);
    let sellers =
        input.buyer.is_none().then(|| Slot::of_key(KeyScope::Seller, None, None, &input.key));
    let slots = buyers.iter().map(slot).chain(sellers).collect();
    let found = bindings::jobs_of(db, slots, MATCHES_MAX as i64 + 1).await?;
    reply_jobs(&call, found, MATCHES_MAX).await
}

#[derive(Deserialize, JsonSchema)]
struct JobsInput {
    id: BuyerId,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<JobId>,
}

async fn jobs_of(call: Call, input: JobsInput) -> Result<Reply<List<JobView>>> {
    let (db, id) = (&call.log().db, input.id);
    Buyer::find(db, id).await?.ok_or_else(|| Refusal::not_found(id))?;
    let place = |job: &Job| (job.buyer == id).then_some(job.seq);
    let before = call.seq_before(input.starting_after, place).await?;
    let services = call.log().catalog.get().service_ids();
    let filter = jobs::Filter { buyer: Some(id), statuses: JobStatus::ALL.into(), services };
    let limit = Limit::or_default(input.limit);
    reply_jobs(&call, jobs::list(db, filter, before, limit as i64 + 1).await?, limit).await
}

#[derive(Deserialize, JsonSchema)]
struct BalancesInput {
    /// Up to 200 buyers' ids, separated by commas. One that does not exist is left out.
    buyers: String,
}

#[derive(Serialize, JsonSchema)]
struct BuyerBalance {
    buyer: BuyerId,
    #[schemars(with = "QuotedText")]
    name: Option<Quote>,
    /// Below zero, what the buyer owes. Held money is already taken off.
    cents: Cents,
    held_cents: Cents,
}

async fn balances_of(call: Call, input: BalancesInput) -> Result<Reply<List<BuyerBalance>>> {
    let ids = input.buyers.split(',').map(|id| id.trim().parse::<BuyerId>().ok());
    let ids = ids.collect::<Option<Vec<_>>>().filter(|ids| ids.len() <= BUYERS_NAMED_MAX);
    let ids = ids.ok_or_else(|| {
        let reason =
            format!("buyers must be 1 to {BUYERS_NAMED_MAX} buyers' ids, with commas between.");
        Refusal::invalid("buyers", reason)
    })?;
    let accounts = ids.iter().flat_map(|&id| [Account::Buyer(id), Account::Held(id)]);
    let db = &call.log().db;
    let found = balances::among(db, &Vec::from_iter(accounts)).await?;
    let [rows] = db.by_index([Buyer::select(ids)]).await?;
    let rows = rows.iter().map(Buyer::decode).collect::<std::result::Result<_, _>>()?;
    let of = |account| found.rows.iter().find(|it| it.account == account).map(|it| it.cents);
    let view = |buyer: &Buyer| {
        Ok(BuyerBalance {
            buyer: buyer.id,
            name: buyer.name_seq.map(|seq| Quote { seq, field: "name" }),
            cents: of(Account::Buyer(buyer.id)).unwrap_or_default(),
            held_cents: of(Account::Held(buyer.id)).unwrap_or_default(),
        })
    };
    call.reply_page(Listing { rows, head_seq: found.head_seq }, BUYERS_NAMED_MAX, view).await
}
