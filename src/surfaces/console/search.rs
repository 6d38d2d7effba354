//! The search box: a buyer by name or email, a job by id or key, a payment by reference.

use askama::Template;
use jobledger_schema::{BuyerId, EventId, Id, JobId, WatchId, brand::is_email};
use serde_json::json;

use super::{
    ROOT,
    frame::{Console, Frame, ROWS_PER_PAGE},
    names::Names,
    text::{Moment, Money, Short},
};
use crate::{
    handlers::{
        buyers::{self, BuyerView},
        jobs, lookups,
        payments::{self, PaymentView},
        views::job::JobView,
        watches,
    },
    operations::{
        AnyOperation, List,
        input::{ById, Label},
    },
    rules::Code,
    surfaces::pages::{
        visit::{Outcome, Result},
        words::label,
    },
};

struct Found {
    buyers: List<BuyerView>,
    jobs: List<JobView>,
    payments: List<PaymentView>,
}

#[derive(Template)]
#[template(path = "console/search.html")]
struct SearchPage<'a> {
    frame: &'a Frame,
    /// None if nothing was typed, or nothing has it.
    found: Option<Found>,
    names: Names,
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let mut found = None;
    if let Some(text) = frame.parsed::<Label>("q")? {
        if let Some(path) = page_named(console, &text).await? {
            return Ok(visit.go_to(&path));
        }
        let all = Found {
            buyers: buyers_with(console, &text).await?,
            jobs: visit.submit(&lookups::SEARCH_JOBS, json!({"key": *text})).await?,
            payments: visit.submit(&payments::LIST, json!({"reference": *text})).await?,
        };
        match &all.pages()[..] {
            [] => {}
            [only] => return Ok(visit.go_to(only)),
            _ => found = Some(all),
        }
    }
    let names = Names::of(console, found.iter().flat_map(Found::buyers_named)).await?;
    console.show(&SearchPage { frame, found, names })
}

impl Found {
    fn pages(&self) -> Vec<String> {
        let buyers = self.buyers.data.iter().map(|it| format!("{ROOT}/buyers/{}", it.id));
        let jobs = self.jobs.data.iter().map(|it| format!("{ROOT}/jobs/{}", it.id));
        let payments = self.payments.data.iter().map(|it| format!("{ROOT}/payments/{}", it.id));
        buyers.chain(jobs).chain(payments).collect()
    }

    fn buyers_named(&self) -> impl Iterator<Item = BuyerId> {
        let payers = self.payments.data.iter().filter_map(|it| it.buyer);
        let orderers = self.jobs.data.iter().map(|it| it.buyer);
        self.buyers.data.iter().map(|it| it.id).chain(orderers).chain(payers)
    }
}

/// The page of what `text` is the id of. A key or a reference may look like an id, so it must exist.
async fn page_named(console: &Console<'_>, text: &str) -> Result<Option<String>> {
    let id = text.to_ascii_lowercase();
    let (operation, section): (&AnyOperation, _) = match &id {
        it if it.parse::<JobId>().is_ok() => (&jobs::GET, "jobs"),
        it if it.parse::<BuyerId>().is_ok() => (&buyers::GET, "buyers"),
        it if it.parse::<EventId>().is_ok() => (&payments::GET, "payments"),
        it if it.parse::<WatchId>().is_ok() => (&watches::GET, "watches"),
        _ => return Ok(None),
    };
    match console.visit.json(operation, json!({"id": id})).await {
        Err(problem) if problem.code == Code::NotFound => Ok(None),
        found => found.map(|_| Some(format!("{ROOT}/{section}/{id}"))),
    }
}

/// Those that have `text` in their name, or as their address, external id or short id.
async fn buyers_with(console: &Console<'_>, text: &str) -> Result<List<BuyerView>> {
    let by = async |field: &str| {
        console.visit.submit(&buyers::LIST, json!({field: text, "limit": ROWS_PER_PAGE})).await
    };
    let (mut found, mut others) = (by("name").await?, Vec::new());
    for field in ["external_id", if is_email(text) { "email" } else { "name_contains" }] {
        let more = by(field).await?;
        found.has_more |= more.has_more;
        others.extend(more.data);
    }
    if text.starts_with(BuyerId::PREFIX)
        && let [id] = Names::buyers_called(console, text).await?[..]
    {
        others.push(console.visit.call(&buyers::GET, ById { id }).await?);
    }
    for other in others {
        if found.data.iter().all(|it| it.id != other.id) {
            found.data.push(other);
        }
    }
    Ok(found)
}
