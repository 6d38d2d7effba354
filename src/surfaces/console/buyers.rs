//! Buyers, and the keys that were issued.

use askama::Template;
use jobledger_schema::{BuyerId, Timestamp, brand::is_email};

use super::{
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    text::{Moment, Money, Short},
};
use crate::{
    handlers::{
        buyers::{self, BuyerView, ListInput},
        keys,
        lookups::{self, JobsInput},
        views::{job::JobView, key::KeyView},
    },
    operations::{
        List,
        input::{ById, Label, Paging},
    },
    surfaces::pages::{visit::Outcome, words::label},
};

impl BuyerView {
    fn credit_limit(&self) -> String {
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
    let (Paging { limit, starting_after }, wanted) =
        (console.frame.paging()?, console.frame.parsed::<Label>("q")?);
    if let Some(id) = wanted.as_ref().and_then(|it| it.parse::<BuyerId>().ok()) {
        return Ok(console.visit.go_to(&format!("/console/buyers/{id}")));
    }
    let all = ListInput { limit, starting_after, ..ListInput::default() };
    let input = match wanted.clone() {
        Some(text) if is_email(&text) => ListInput { email: Some(text), ..all },
        name => ListInput { name, ..all },
    };
    let mut buyers = console.visit.call(&buyers::LIST, input).await?;
    if wanted.is_some() && buyers.data.is_empty() {
        buyers = console
            .visit
            .call(&buyers::LIST, ListInput { external_id: wanted, ..ListInput::default() })
            .await?;
    }
    let names = Names::of(console, buyers.data.iter().map(|buyer| buyer.id)).await?;
    console.show(&ListPage { frame: &console.frame, buyers, names })
}

#[derive(Template)]
#[template(path = "console/buyer.html")]
struct BuyerPage<'a> {
    frame: &'a Frame,
    buyer: BuyerView,
    jobs: List<JobView>,
    names: Names,
}

pub async fn page(console: &Console<'_>, id: BuyerId) -> Outcome {
    let buyer = console.visit.call(&buyers::GET, ById { id }).await?;
    let Paging { limit, starting_after } = console.frame.paging()?;
    let jobs = console.visit.call(&lookups::JOBS, JobsInput { id, limit, starting_after }).await?;
    let names = Names::of(console, [buyer.id].into_iter()).await?;
    console.show(&BuyerPage { frame: &console.frame, buyer, jobs, names })
}

#[derive(Template)]
#[template(path = "console/keys.html")]
struct KeysPage<'a> {
    frame: &'a Frame,
    keys: List<KeyView>,
    now: Timestamp,
    names: Names,
}

pub async fn keys(console: &Console<'_>) -> Outcome {
    let Paging { limit, starting_after } = console.frame.paging()?;
    let input = keys::ListInput { buyer: None, limit, starting_after };
    let keys = console.visit.call(&keys::LIST, input).await?;
    let names = Names::of(console, keys.data.iter().filter_map(|key| key.buyer)).await?;
    console.show(&KeysPage {
        frame: &console.frame,
        keys,
        now: console.visit.node.log.clock.now(),
        names,
    })
}
