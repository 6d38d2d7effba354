//! The books at one seq, as an accountant reads them: the trial balance, and what buyers have prepaid.
//!
//! Both pass over every buyer's account, so that no order has to keep a sum of them.

use std::{future::ready, pin::pin};

use futures_util::{Stream, TryStreamExt};
use jobledger_projections::{balances::Standing, sql::Database};
use jobledger_schema::{Account, AccountType, BuyerId, Cents, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AUDITORS,
    books::{
        AsOf, Zone,
        sheet::{self, Cell, Format},
    },
    money::pages_at,
};
use crate::{
    operations::{Call, List, Reply, input::Limit, operations},
    rules::Result,
};

operations! {
    GET = get(Input) -> TrialBalance, "balance.trial", Get "/owner/trial_balance"
        .reads("Reads the seller's accounts as debits and credits, with the buyers' summed.")
        .by(AUDITORS);
    PREPAID = prepaid(PrepaidInput) -> List<Prepaid>, "balance.prepaid", Get "/owner/prepaid"
        .reads("Lists the buyers whose balance is above zero.")
        .by(AUDITORS);
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The books after a seq or a time, or as a date began.
    pub as_of: Option<AsOf>,
    /// The time zone of a date or of a time with no offset, such as `Europe/Berlin`: UTC unless given.
    pub tz: Option<Zone>,
}

#[derive(Serialize, JsonSchema)]
pub struct TrialBalance {
    #[schemars(extend("const" = "trial_balance"))]
    object: &'static str,
    /// The seller's own, by name.
    pub accounts: Vec<Posting>,
    /// The buyers' balances below zero: a debit.
    pub owed_cents: Cents,
    /// Those above zero: a credit.
    pub prepaid_cents: Cents,
    /// The open holds: a credit.
    pub held_cents: Cents,
    /// The seq that it stands at.
    pub head_seq: Seq,
}

#[derive(Serialize, JsonSchema)]
pub struct Posting {
    pub account: Account,
    #[serde(rename = "type")]
    pub kind: AccountType,
    pub debit_cents: Cents,
    pub credit_cents: Cents,
}

impl TrialBalance {
    fn add(&mut self, Standing { account, cents }: Standing) {
        let debit = account.debit(cents);
        let (debit_cents, credit_cents) = (debit.max(Cents::ZERO), (-debit).max(Cents::ZERO));
        match account {
            Account::Buyer(_) => {
                self.owed_cents = self.owed_cents + debit_cents;
                self.prepaid_cents = self.prepaid_cents + credit_cents;
            }
            Account::Held(_) => self.held_cents = self.held_cents + cents,
            _ => {
                let kind = account.kind();
                self.accounts.push(Posting { account, kind, debit_cents, credit_cents });
            }
        }
    }
}

async fn get(call: Call, input: Input) -> Result<TrialBalance> {
    let (seq, _) = AsOf::standpoint(input.as_of, &call, &input.tz.unwrap_or_default()).await?;
    let mut books = TrialBalance {
        object: "trial_balance",
        accounts: Vec::new(),
        owed_cents: Cents::ZERO,
        prepaid_cents: Cents::ZERO,
        held_cents: Cents::ZERO,
        head_seq: call.showing_head(seq),
    };
    let mut pages = pin!(pages_at(call.log().db.clone(), seq, None));
    while let Some(page) = pages.try_next().await? {
        page.into_iter().for_each(|standing| books.add(standing));
    }
    Ok(books)
}

#[derive(Deserialize, JsonSchema)]
pub struct PrepaidInput {
    /// What was prepaid after a seq or a time, or as a date began.
    as_of: Option<AsOf>,
    /// The time zone of a date or of a time with no offset, such as `Europe/Berlin`: UTC unless given.
    tz: Option<Zone>,
    /// `csv` answers all of them as one file, whatever `limit` says.
    format: Option<Format>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<BuyerId>,
}

#[derive(Serialize, JsonSchema)]
pub struct Prepaid {
    /// A prepaid balance is its buyer's.
    id: BuyerId,
    #[schemars(extend("const" = "prepaid"))]
    object: &'static str,
    pub buyer: BuyerId,
    /// Held money is already taken off.
    pub prepaid_cents: Cents,
}

impl Prepaid {
    pub const COLUMNS: [&str; 2] = ["buyer", "prepaid_usd"];

    pub fn of(account: &Account, prepaid_cents: Cents) -> Option<Self> {
        let &Account::Buyer(buyer) = account else { return None };
        let prepaid = Self { id: buyer, object: "prepaid", buyer, prepaid_cents };
        (prepaid_cents > Cents::ZERO).then_some(prepaid)
    }

    pub fn cells(self) -> [Cell; 2] {
        [Cell::text(self.buyer), Cell::dollars(self.prepaid_cents)]
    }
}

async fn prepaid(call: Call, input: PrepaidInput) -> Result<Reply<List<Prepaid>>> {
    let (seq, _) = AsOf::standpoint(input.as_of, &call, &input.tz.unwrap_or_default()).await?;
    let pages = buyers_at(call.log().db.clone(), seq, input.starting_after, |it| {
        Prepaid::of(&it.account, it.cents)
    });
    if input.format == Some(Format::Csv) {
        let rows = pages.map_ok(|page| page.into_iter().map(Prepaid::cells).collect());
        return Ok(sheet::reply(format!("prepaid-at-seq-{seq}.csv"), Prepaid::COLUMNS, rows));
    }
    let (found, has_more) = first_of(pages, input.limit).await?;
    Ok(List { has_more, ..call.list(found, seq) }.into())
}

/// What `pick` makes of each buyer's balance at `seq`. Their accounts come straight after `bank`.
pub(super) fn buyers_at<T: Send>(
    db: Database,
    seq: Seq,
    after: Option<BuyerId>,
    pick: fn(Standing) -> Option<T>,
) -> impl Stream<Item = Result<Vec<T>>> + Send {
    let is_a_buyers = |it: &Standing| matches!(it.account, Account::Buyer(_));
    pages_at(db, seq, Some(after.map_or(Account::Bank, Account::Buyer)))
        .try_take_while(move |page| ready(Ok(page.first().is_some_and(is_a_buyers))))
        .map_ok(move |page| page.into_iter().filter_map(pick).collect())
}

/// Up to `limit` of what `pages` has, and whether it has more.
pub(super) async fn first_of<T>(
    pages: impl Stream<Item = Result<Vec<T>>>,
    limit: Option<Limit>,
) -> Result<(Vec<T>, bool)> {
    let (limit, mut pages, mut found) = (Limit::or_default(limit), pin!(pages), Vec::new());
    while found.len() <= limit
        && let Some(more) = pages.try_next().await?
    {
        found.extend(more);
    }
    let has_more = found.len() > limit;
    found.truncate(limit);
    Ok((found, has_more))
}
