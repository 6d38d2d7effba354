//! Buyers, and the keys that were issued.

use askama::Template;
use jobledger_schema::{BuyerId, Timestamp, words};
use serde_json::json;

use super::{
    frame::{Console, Frame, ROWS_PER_PAGE},
    listed::Listed,
    names::Names,
    text::{Count, Moment, Money, Short},
};
use crate::{
    handlers::{
        account_keys,
        buyers::{self, BuyerView, ListInput},
        erasures, keys, lookups,
        payments::{self, PaymentView},
        views::{job::JobView, key::KeyView},
        watches::{self, lag::LagView},
    },
    operations::{
        List,
        input::{ById, Paging},
    },
    surfaces::pages::{visit::Outcome, words::label},
};

const NEWEST_SHOWN: i64 = 10;

words! {
    /// The lists on a buyer's page.
    enum Part {
        Jobs = "jobs",
        Payments = "payments",
        Keys = "keys",
        Watches = "watches",
    }
}

impl KeyView {
    pub const WHEN_REVOKED: &str = "It stops at once and for good, and so do the keys that it made. \
        Its watches are disabled until you resume them. The jobs and subscriptions that it ordered \
        go on.";

    pub fn title(&self) -> String {
        self.name.text().unwrap_or_else(|| self.id.short())
    }

    /// Why it no longer works, and since when.
    pub fn stop(&self, now: &Timestamp) -> Option<(&'static str, Timestamp)> {
        let expired = self.expires_at.filter(|at| at <= now).map(|at| ("Expired", at));
        self.revoked_at.map(|at| ("Revoked", at)).or(expired)
    }

    pub fn limit(&self) -> String {
        match self.cap_usd {
            _ if self.read_only && self.buyer.is_some() => "Read-only".into(),
            Some(cap) => cap.usd(),
            None if self.buyer.is_some() => "No cap".into(),
            None => String::new(),
        }
    }
}

impl Frame {
    pub fn may_revoke_keys(&self) -> bool {
        self.may(&keys::REVOKE) || self.may(&account_keys::REVOKE)
    }
}

impl BuyerView {
    pub(super) fn credit_limit(&self) -> String {
        self.credit_limit_usd.map_or("No limit".into(), |limit| limit.usd())
    }
}

#[derive(Template)]
#[template(path = "console/buyers.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    buyers: List<BuyerView>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let Paging { limit, starting_after } = console.frame.paging()?;
    let input = ListInput { limit, starting_after, ..ListInput::default() };
    let buyers = console.visit.call(&buyers::LIST, input).await?;
    let names = Names::of(console, buyers.data.iter().map(|buyer| buyer.id)).await?;
    console.show(&ListPage { frame: &console.frame, buyers, names })
}

#[derive(Template)]
#[template(path = "console/buyer.html")]
struct BuyerPage<'a> {
    frame: &'a Frame,
    buyer: BuyerView,
    /// The one list that is shown a page at a time. With none, each shows its newest.
    only: Option<Part>,
    jobs: Option<List<JobView>>,
    payments: Option<List<PaymentView>>,
    keys: Option<List<KeyView>>,
    watches: Option<List<LagView>>,
    names: Names,
}

pub async fn page(console: &Console<'_>, id: BuyerId) -> Outcome {
    let Console { visit, frame } = console;
    let (buyer, only) = (visit.call(&buyers::GET, ById { id }).await?, frame.parsed("show")?);
    let shows = |part| only.is_none_or(|it| it == part);
    let whose = |field: &str| match only {
        Some(_) => {
            json!({field: id, "limit": ROWS_PER_PAGE, "starting_after": frame.asked("starting_after")})
        }
        None => json!({field: id, "limit": NEWEST_SHOWN}),
    };
    let names = Names::of(console, [id].into_iter()).await?;
    let (jobs, payments, keys, watches) = Default::default();
    let mut page = BuyerPage { frame, buyer, only, jobs, payments, keys, watches, names };
    if shows(Part::Jobs) {
        page.jobs = Some(match frame.asked("key") {
            Some(key) => {
                visit.submit(&lookups::SEARCH_JOBS, json!({"buyer": id, "key": key})).await?
            }
            None => visit.submit(&lookups::JOBS, whose("id")).await?,
        });
    }
    if shows(Part::Payments) {
        page.payments = Some(visit.submit(&payments::LIST, whose("buyer")).await?);
    }
    if shows(Part::Keys) {
        page.keys = Some(visit.submit(&keys::LIST, whose("buyer")).await?);
    }
    if shows(Part::Watches) {
        page.watches = Some(visit.submit(&watches::LAG, whose("buyer")).await?);
    }
    console.show(&page)
}

#[derive(Template)]
#[template(path = "console/keys.html")]
struct KeysPage<'a> {
    frame: &'a Frame,
    keys: List<KeyView>,
    names: Names,
}

pub async fn keys(console: &Console<'_>) -> Outcome {
    let Paging { limit, starting_after } = console.frame.paging()?;
    let input = keys::ListInput { buyer: None, limit, starting_after };
    let keys = console.visit.call(&keys::LIST, input).await?;
    let names = Names::of(console, keys.data.iter().filter_map(|key| key.buyer)).await?;
    console.show(&KeysPage { frame: &console.frame, keys, names })
}
