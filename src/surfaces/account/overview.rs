//! The balance, the way to add to it, and whatever needs the buyer.

use askama::Template;
use jobledger_schema::{JobStatus, WaitingOn, WatchCondition};
use serde_json::json;
use url::Url;

use super::jobs::Services;
use crate::{
    handlers::{
        account_keys, jobs,
        money::{self, OwnBalance},
        topups,
        views::{job::JobView, watch::WatchView},
        watches,
    },
    operations::input::{Nothing, Whole},
    rules::Code,
    surfaces::{
        console::{
            frame::{Console, Frame},
            text::{Moment, Money, Short},
        },
        pages::{
            visit::{Outcome, Result, Visit},
            words::label,
        },
    },
};

const LATEST_JOBS: i64 = 5;
/// Of the jobs that wait, how many of the newest are looked at.
const WAITING_JOBS: i64 = 20;

struct PlaceToPay {
    url: String,
    /// For the seller's own page.
    host: Option<String>,
}

#[derive(Template)]
#[template(path = "account/overview.html")]
struct Page<'a> {
    frame: &'a Frame,
    public_url: &'a str,
    balance: OwnBalance,
    place_to_pay: Option<PlaceToPay>,
    jobs: Vec<JobView>,
    /// Those that the buyer, or someone whom it can reach, holds up.
    held_up: Vec<JobView>,
    services: Services,
    /// One of each kind of trouble.
    ailing: Vec<WatchView>,
    has_a_key: bool,
}

/// Asking for a top-up's link records nothing.
async fn place_to_pay(visit: &Visit<'_>) -> Result<Option<PlaceToPay>> {
    let url = match visit.submit(&topups::CREATE, json!({})).await {
        Err(problem) if problem.code == Code::NotAllowed => return Ok(None),
        topup => topup?.url,
    };
    let own_pages = format!("{}/p/", visit.node.public_url);
    Ok(Some(match url.strip_prefix(&own_pages) {
        Some(link) => {
            PlaceToPay { url: format!("{}/p/{link}", visit.node.site().base), host: None }
        }
        None => {
            let host = Url::parse(&url).ok().and_then(|it| Some(it.host_str()?.into()));
            PlaceToPay { url, host }
        }
    }))
}

pub async fn page(account: &Console<'_>) -> Outcome {
    let Console { visit, frame } = account;
    let newest = async |status, count| {
        let input = jobs::ListInput { status, limit: Some(Whole(count)), ..Default::default() };
        visit.call(&jobs::LIST, input).await.map(|list| list.data)
    };
    let mut held_up = newest(Some(JobStatus::Waiting), WAITING_JOBS).await?;
    held_up.retain(|job| job.waiting_on != Some(WaitingOn::Member));
    let mut ailing = Vec::new();
    for status in [WatchCondition::Disabled, WatchCondition::Failing] {
        let first = json!({ "status": status, "limit": 1 });
        ailing.extend(visit.submit(&watches::LIST, first).await?.data);
    }
    account.show(&Page {
        frame,
        public_url: &visit.node.public_url,
        balance: visit.call(&money::BALANCE, Nothing {}).await?,
        place_to_pay: place_to_pay(visit).await?,
        jobs: newest(None, LATEST_JOBS).await?,
        held_up,
        services: Services::read(visit).await?,
        ailing,
        has_a_key: !visit.submit(&account_keys::LIST, json!({ "limit": 1 })).await?.data.is_empty(),
    })
}
