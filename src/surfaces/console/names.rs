//! The buyers on a page, read in one call, so that it shows names where operations give ids.

use std::collections::BTreeSet;

use jobledger_schema::{Account, BuyerId, Cents};
use serde_json::json;

use super::{frame::Console, text::Short};
use crate::{
    handlers::lookups::{self, BalancesInput, BuyerBalance},
    surfaces::pages::{visit::Result, words::label},
};

/// As many as one call takes. Any more are shown by id.
const BUYERS_MAX: usize = 200;

#[derive(Default)]
pub struct Names(Vec<BuyerBalance>);

impl Names {
    pub async fn of(console: &Console<'_>, buyers: impl Iterator<Item = BuyerId>) -> Result<Self> {
        let distinct = BTreeSet::from_iter(buyers).into_iter().take(BUYERS_MAX);
        let buyers = Vec::from_iter(distinct.map(|id| id.to_string())).join(",");
        if buyers.is_empty() || !console.frame.is_for_the_seller() {
            return Ok(Self(Vec::new()));
        }
        let input = BalancesInput { buyers: Some(buyers), name: None };
        Ok(Self(console.visit.call(&lookups::BALANCES, input).await?.data))
    }

    /// The buyers that [`Names::buyer`] writes as `name`.
    pub async fn buyers_called(console: &Console<'_>, name: &str) -> Result<Vec<BuyerId>> {
        let found = console.visit.submit(&lookups::BALANCES, json!({ "name": name })).await?;
        Ok(found.data.iter().map(|it| it.buyer).collect())
    }

    fn find(&self, id: &BuyerId) -> Option<&BuyerBalance> {
        self.0.iter().find(|it| it.buyer == *id)
    }

    pub fn buyer(&self, id: &BuyerId) -> String {
        self.find(id).and_then(|it| it.name.text()).unwrap_or_else(|| id.short())
    }

    pub fn balance(&self, id: &BuyerId) -> Cents {
        self.find(id).map_or(Cents::ZERO, |it| it.cents)
    }

    pub fn held(&self, id: &BuyerId) -> Cents {
        self.find(id).map_or(Cents::ZERO, |it| it.held_cents)
    }

    /// The kind comes first, so that no buyer's name can pass for one of the seller's accounts.
    pub fn account(&self, account: &Account) -> String {
        match account {
            Account::Buyer(id) => format!("Buyer: {}", self.buyer(id)),
            Account::Held(id) => format!("Held: {}", self.buyer(id)),
            Account::Revenue(service) => format!("Revenue: {service}"),
            Account::Cost(service) => format!("Cost: {service}"),
            plain => label(plain.to_string()),
        }
    }
}

pub fn buyer_of(account: &Account) -> Option<BuyerId> {
    match account {
        Account::Buyer(id) | Account::Held(id) => Some(*id),
        _ => None,
    }
}
