//! Balances and refunds.

use futures_util::{Stream, TryStreamExt, stream};
use jobledger_projections::{
    Contradiction, Row as _,
    balances::{self, Standing},
    books,
    buyers::Buyer,
    sql::{Database, Listing},
};
use jobledger_schema::{Account, BuyerId, Cents, Dollars, JobId, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, READERS, SELLERS, jobs::act};
use crate::{
    handlers::{
        books::{
            AsOf, Zone,
            sheet::{self, Cell, Format, ROWS_PER_READ},
        },
        views::job::JobView,
    },
    operations::{
        Call, List, Page, Reply,
        input::{Given, Limit, Nothing, Prose},
        operations,
    },
    rules::{Code, Result, money},
};

operations! {
    BALANCE = own_balance(Nothing) -> OwnBalance, "balance.get", Get "/balance"
        .reads("Reads your balance, and what is held.")
        .by(READERS)
        .no_tool("the account is the buyer's to settle: funds_short gives an agent the figures");
    BALANCES = list_balances(BalancesInput) -> List<BalanceView>, "balance.list", Get "/owner/balances"
        .reads("Lists every account with its balance.")
        .by(AUDITORS);
    REFUND = refund(RefundInput) -> JobView, "job.refund", Post "/owner/jobs/{id}/refund"
        .acts("Refunds some or all of a {noun}'s charge.")
        .by(SELLERS)
        .refuses(&[Code::RefundTooLarge]);
}

#[derive(Serialize, JsonSchema)]
pub struct OwnBalance {
    #[schemars(extend("const" = "balance"))]
    object: &'static str,
    buyer: BuyerId,
    account: Account,
    /// Below zero, what the buyer owes. Held money is already taken off.
    cents: Cents,
    held_cents: Cents,
    pub balance_usd: Dollars,
    pub held_usd: Dollars,
    pub credit_limit_usd: Option<Dollars>,
    /// Whether the seller refuses its new orders.
    pub suspended: bool,
    head_seq: Seq,
}

async fn own_balance(call: Call, _: Nothing) -> Result<OwnBalance> {
    let (db, id) = (&call.log().db, Contradiction::require(call.buyer(), "buyer")?);
    let buyer = Contradiction::require(Buyer::find(db, id).await?, "buyer")?;
    let accounts = [Account::Buyer(id), Account::Held(id)];
    let found = balances::among(db, &accounts).await?;
    let of = |account| found.rows.iter().find(|it| it.account == account).map(|it| it.cents);
    let [cents, held_cents] = accounts.map(|account| of(account).unwrap_or_default());
    Ok(OwnBalance {
        object: "balance",
        buyer: id,
        account: Account::Buyer(id),
        cents,
        held_cents,
        balance_usd: Dollars(cents),
        held_usd: Dollars(held_cents),
        suspended: buyer.is_suspended,
        credit_limit_usd: buyer.credit_limit.map(Dollars),
        head_seq: call.showing_head(found.head_seq),
    })
}

#[derive(Serialize, JsonSchema)]
pub struct BalanceView {
    pub account: Account,
    pub cents: Cents,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct BalancesInput {
    /// Balances as they stood after a seq or a time, or as a date began. `head_seq` is then that seq.
    pub as_of: Option<AsOf>,
    /// The time zone of a date or of a time with no offset, such as `Europe/Berlin`: UTC unless given.
    pub tz: Option<Zone>,
    /// `csv` answers all of them as a trial balance, with an accountant's signs, whatever `limit` says.
    pub format: Option<Format>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last account of the page before.
    pub starting_after: Option<Account>,
}

async fn list_balances(call: Call, input: BalancesInput) -> Result<Reply<List<BalanceView>>> {
    let (db, zone) = (&call.log().db, input.tz.unwrap_or_default());
    if input.format == Some(Format::Csv) {
        let (seq, _) = AsOf::standpoint(input.as_of, &call, &zone).await?;
        let rows = pages_at(db.clone(), seq, input.starting_after)
            .map_ok(|page| page.iter().map(|it| cells(&it.account, it.cents)).collect());
        return Ok(sheet::reply(format!("balances-at-seq-{seq}.csv"), COLUMNS, rows));
    }
    let limit = Limit::or_default(input.limit);
    let (after, count) = (input.starting_after.as_ref(), limit as i64 + 1);
    let listing = match input.as_of {
        Some(as_of) => {
            let head_seq = as_of.seq(db, &zone).await?;
            Listing { rows: books::balances_at(db, head_seq, after, count).await?, head_seq }
        }
        None => balances::list(db, after, count).await?,
    };
    let view = |it: &Standing| Ok(BalanceView { account: it.account.clone(), cents: it.cents });
    call.show(Page::of(listing, limit), view).await.map(Reply::Object)
}

/// The balances at `seq`, by name, from the one after `after`.
pub(super) fn pages_at(
    db: Database,
    seq: Seq,
    after: Option<Account>,
) -> impl Stream<Item = Result<Vec<Standing>>> + Send {
    stream::try_unfold((db, after), move |(db, after)| async move {
        let page = books::balances_at(&db, seq, after.as_ref(), ROWS_PER_READ as i64).await?;
        let last = page.last().map(|last| last.account.clone());
        Ok(last.is_some().then_some((page, (db, last))))
    })
}

pub const COLUMNS: [&str; 5] = ["account", "type", "balance_usd", "debit_usd", "credit_usd"];

pub fn cells(account: &Account, balance: Cents) -> [Cell; COLUMNS.len()] {
    let debit = account.debit(balance);
    [
        Cell::text(account),
        Cell::text(account.kind()),
        Cell::dollars(account.reported(balance)),
        Cell::dollars(debit.max(Cents::ZERO)),
        Cell::dollars((-debit).max(Cents::ZERO)),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct RefundInput {
    id: JobId,
    /// All that is left of the charge, unless given. Null is refused.
    #[serde(default)]
    amount_usd: Given<Dollars>,
    /// The buyer sees it.
    reason: Option<Prose>,
}

async fn refund(call: Call, input: RefundInput) -> Result<Reply<JobView>> {
    let amount = input.amount_usd.0.map(|amount| amount.0);
    act(&call, input.id, money::refund(input.id, amount, input.reason.map(|it| it.0))).await
}
