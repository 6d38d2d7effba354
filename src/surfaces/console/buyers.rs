//! Buyers, and the keys that were issued.

use askama::Template;
use jobledger_schema::{BuyerId, KeyId, Role, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    frame::{Console, Frame, Listed},
    jobs::Job,
    names::Names,
    text::{Moment, Money, Short, Usd},
};
use crate::surfaces::pages::{visit::Outcome, words::label};

#[derive(Deserialize)]
struct Buyer {
    id: BuyerId,
    email: Option<String>,
    credit_limit_usd: Option<Usd>,
    created: Timestamp,
}

impl Buyer {
    fn credit_limit(&self) -> String {
        self.credit_limit_usd.map_or("No limit".into(), |limit| limit.usd())
    }
}

#[derive(Template)]
#[template(path = "console/buyers.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    buyers: Listed<Buyer>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let buyers: Listed<Buyer> = console.page_of("buyer.list", json!({})).await?;
    let names = Names::of(console, buyers.data.iter().map(|buyer| buyer.id)).await?;
    console.show(&ListPage { frame: &console.frame, buyers, names })
}

#[derive(Template)]
#[template(path = "console/buyer.html")]
struct BuyerPage<'a> {
    frame: &'a Frame,
    buyer: Buyer,
    jobs: Listed<Job>,
    names: Names,
}

pub async fn page(console: &Console<'_>, id: &str) -> Outcome {
    let buyer: Buyer = console.visit.call("buyer.get", json!({ "id": id })).await?;
    let jobs = console.page_of("buyer.jobs", json!({ "id": id })).await?;
    let names = Names::of(console, [buyer.id].into_iter()).await?;
    console.show(&BuyerPage { frame: &console.frame, buyer, jobs, names })
}

#[derive(Deserialize)]
struct Key {
    id: KeyId,
    role: Role,
    buyer: Option<BuyerId>,
    read_only: bool,
    cap_usd: Option<Usd>,
    spent_usd: Usd,
    created: Timestamp,
    revoked_at: Option<Timestamp>,
}

#[derive(Template)]
#[template(path = "console/keys.html")]
struct KeysPage<'a> {
    frame: &'a Frame,
    keys: Listed<Key>,
    names: Names,
}

pub async fn keys(console: &Console<'_>) -> Outcome {
    let keys: Listed<Key> = console.page_of("key.list", json!({})).await?;
    let names = Names::of(console, keys.data.iter().filter_map(|key| key.buyer)).await?;
    console.show(&KeysPage { frame: &console.frame, keys, names })
}
