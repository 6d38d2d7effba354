//! Every account's balance at one seq: the seller's own in full, then a page of the buyers'.

use askama::Template;
use jobledger_schema::{Account, BuyerId, Cents, Seq};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::{
    frame::{Console, Frame, Listed},
    names::{Names, buyer_of},
    text::{Count, Money},
};
use crate::surfaces::pages::visit::{Outcome, Problem, Result};

const SELLERS_PER_READ: usize = 20;

#[derive(Deserialize)]
pub struct Balance {
    #[serde(rename = "account")]
    pub id: Account,
    pub cents: Cents,
}

/// The seller's own accounts. They are listed by name around the buyers', which may be very many,
/// so this starts after the last name that each kind of those could have.
pub async fn of_the_seller(console: &Console<'_>, as_of: Option<Seq>) -> Result<Vec<Balance>> {
    let (last, mut found) = (BuyerId::from(Uuid::max()), Vec::new());
    for start in [Account::Held(last), Account::Buyer(last)] {
        let mut next = Some(start);
        while let Some(after) = next {
            let wanted =
                json!({ "as_of": as_of, "starting_after": after, "limit": SELLERS_PER_READ });
            let listed: Listed<Balance> = console.visit.call("balance.list", wanted).await?;
            let is_next = |it: &Balance| is_in_the_run(&after, &it.id);
            next = listed.last_before_more().filter(|it| is_next(it)).map(|it| it.id.clone());
            found.extend(listed.data.into_iter().take_while(is_next));
        }
    }
    found.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(found)
}

/// Whether `account` is one of the seller's on the same side of the held accounts as `start`.
fn is_in_the_run(start: &Account, account: &Account) -> bool {
    let is_late =
        |it: &Account| matches!(it, Account::Held(_) | Account::Revenue(_) | Account::Suppliers);
    buyer_of(account).is_none() && is_late(start) == is_late(account)
}

struct Balances {
    sellers: Vec<Balance>,
    /// A page of all the accounts, of which the buyers' are shown.
    listed: Listed<Balance>,
    is_first_page: bool,
}

impl Balances {
    async fn read(console: &Console<'_>) -> Result<Self> {
        let wanted = json!({ "as_of": console.frame.as_of()?, "tz": console.frame.zone()?.name() });
        let mut listed: Listed<Balance> = console.page_of("balance.list", wanted).await?;
        // No buyer's account sorts after these.
        listed.has_more &= !matches!(
            listed.data.last().map(|last| &last.id),
            Some(Account::Revenue(_) | Account::Suppliers)
        );
        let sellers = of_the_seller(console, Some(listed.head_seq)).await?;
        Ok(Self { sellers, listed, is_first_page: console.frame.asked("starting_after").is_none() })
    }

    fn buyers(&self) -> impl Iterator<Item = &Balance> {
        self.listed.data.iter().filter(|it| buyer_of(&it.id).is_some())
    }

    fn sellers_total(&self) -> Cents {
        self.sellers.iter().fold(Cents::ZERO, |sum, it| sum + it.cents)
    }

    fn page_total(&self) -> Cents {
        self.buyers().fold(Cents::ZERO, |sum, it| sum + it.cents)
    }

    /// What the buyers' accounts on other pages come to, if there are others. They may be too many
    /// to add up, but double entry leaves them just one sum.
    fn elsewhere(&self) -> Option<Cents> {
        let is_paged = self.listed.has_more || !self.is_first_page;
        is_paged.then(|| -(self.sellers_total() + self.page_total()))
    }

    fn buyers_total(&self) -> Cents {
        self.page_total() + self.elsewhere().unwrap_or_default()
    }

    fn total(&self) -> Cents {
        self.sellers_total() + self.buyers_total()
    }
}

#[derive(Template)]
#[template(path = "console/balances.html")]
struct BalancesPage<'a> {
    frame: &'a Frame,
    balances: std::result::Result<Balances, Problem>,
    names: Names,
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let balances = Balances::read(console).await;
    let accounts = balances.iter().flat_map(Balances::buyers);
    let names = Names::of(console, accounts.filter_map(|it| buyer_of(&it.id))).await?;
    let status = balances.as_ref().map_or_else(|problem| problem.status, |_| 200);
    console.visit.show(status, &BalancesPage { frame: &console.frame, balances, names })
}
