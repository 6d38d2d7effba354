//! What buyers owe, and for how long.
//!
//! A payment settles the oldest debt, so what is still owed is the newest. A buyer's moves are therefore
//! read backwards until they explain its balance, and no order has to keep an invoice.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use jobledger_projections::{
    balances::Standing,
    books::{self, Move},
    sql::Database,
};
use jobledger_schema::{Account, BuyerId, Cents, JobId, Seq, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AUDITORS,
    books::{
        AsOf, Zone, last_before_each,
        sheet::{self, Cell, Format},
    },
    transfers::require_account,
    trial_balance::{buyers_at, first_of},
};
use crate::{
    operations::{Call, List, Reply, input::Limit, operations},
    rules::Result,
};

/// The most whole days of each age but the last.
const DAYS_MAX: [u32; 3] = [30, 60, 90];
pub const AGES: usize = DAYS_MAX.len() + 1;
pub const AGE_NAMES: [&str; AGES] =
    ["0 to 30 days", "31 to 60 days", "61 to 90 days", "Over 90 days"];
/// Shared among the buyers of a page.
const MOVES_PER_READ: usize = 4000;

operations! {
    LIST = list(ListInput) -> List<Receivable>, "receivable.list", Get "/owner/receivables"
        .reads("Lists the buyers that owe money, with how old their debt is.")
        .by(AUDITORS);
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    buyer: Option<BuyerId>,
    /// What was owed after a seq or a time, or as a date began, with its age then.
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
pub struct Receivable {
    /// A receivable is its buyer's.
    id: BuyerId,
    #[schemars(extend("const" = "receivable"))]
    object: &'static str,
    pub buyer: BuyerId,
    /// How far its balance is below zero, which the four ages sum to.
    pub owed_cents: Cents,
    days_0_30_cents: Cents,
    days_31_60_cents: Cents,
    days_61_90_cents: Cents,
    days_over_90_cents: Cents,
}

impl Receivable {
    pub const COLUMNS: [&str; 6] = [
        "buyer",
        "owed_usd",
        "days_0_30_usd",
        "days_31_60_usd",
        "days_61_90_usd",
        "days_over_90_usd",
    ];

    pub fn new(buyer: BuyerId, aged: [Cents; AGES]) -> Self {
        Self {
            id: buyer,
            object: "receivable",
            buyer,
            owed_cents: aged.into_iter().fold(Cents::ZERO, |sum, it| sum + it),
            days_0_30_cents: aged[0],
            days_31_60_cents: aged[1],
            days_61_90_cents: aged[2],
            days_over_90_cents: aged[3],
        }
    }

    /// Youngest first.
    pub fn aged(&self) -> [Cents; AGES] {
        [
            self.days_0_30_cents,
            self.days_31_60_cents,
            self.days_61_90_cents,
            self.days_over_90_cents,
        ]
    }

    pub fn cells(&self) -> Vec<Cell> {
        let whole = [Cell::text(self.buyer), Cell::dollars(self.owed_cents)];
        whole.into_iter().chain(self.aged().map(Cell::dollars)).collect()
    }
}

async fn list(call: Call, input: ListInput) -> Result<Reply<List<Receivable>>> {
    let db = call.log().db.clone();
    let (seq, time) = AsOf::standpoint(input.as_of, &call, &input.tz.unwrap_or_default()).await?;
    // Before each of these, a debt is a whole day past an age.
    let limits = DAYS_MAX
        .map(|days| Timestamp::from_millis((time - Timestamp::DAY * (days + 1)).millis() + 1));
    let older = last_before_each(&db, &limits, seq).await?;
    let debtors = match input.buyer {
        Some(buyer) => {
            let account = Account::Buyer(buyer);
            require_account(&call, &account).await.map_err(|it| it.param("buyer"))?;
            let [cents] = books::balance_at(&db, &account, [seq]).await?;
            let wanted = input.starting_after.is_none_or(|last| last < buyer);
            let debt = Debt::of(Standing { account, cents }).filter(|_| wanted);
            stream::iter([Ok(Vec::from_iter(debt))]).left_stream()
        }
        None => buyers_at(db.clone(), seq, input.starting_after, Debt::of).right_stream(),
    };

    if input.format == Some(Format::Csv) {
        let rows = debtors.and_then(move |debts| {
            let (db, older) = (db.clone(), older.clone());
            async move {
                Ok(age(&db, debts, seq, &older).await?.iter().map(Receivable::cells).collect())
            }
        });
        return Ok(sheet::reply(
            format!("receivables-at-seq-{seq}.csv"),
            Receivable::COLUMNS,
            rows,
        ));
    }
    let (found, has_more) = first_of(debtors, input.limit).await?;
    Ok(List { has_more, ..call.list(age(&db, found, seq, &older).await?, seq) }.into())
}

/// `older` has, for each age but the last, the last event that is too old for it.
async fn age(
    db: &Database,
    mut debts: Vec<Debt>,
    seq: Seq,
    older: &[Seq],
) -> Result<Vec<Receivable>> {
    let mut through = HashMap::from_iter(debts.iter().map(|it| (Account::Buyer(it.buyer), seq)));
    let mut count = 1;
    while !through.is_empty() {
        let found = books::latest_moves(db, &through, count).await?;
        through.clear();
        for debt in &mut debts {
            let account = Account::Buyer(debt.buyer);
            let Some(moves) = found.get(&account) else { continue };
            moves.iter().for_each(|moved| debt.explain(moved, older));
            let has_more = |last: &&Move| !debt.left.is_zero() && last.seq > older[AGES - 2];
            through.extend(moves.last().filter(has_more).map(|last| (account, last.seq - 1)));
        }
        count = MOVES_PER_READ / through.len().max(1);
    }
    Ok(debts.into_iter().map(Debt::finish).collect())
}

struct Debt {
    buyer: BuyerId,
    /// What no move has explained yet.
    left: Cents,
    aged: [Cents; AGES],
    /// What later moves gave back. It comes off its own debt, and not off the oldest.
    undone: HashMap<Origin, Cents>,
}

#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Job(JobId),
    Payment(Seq),
}

impl Debt {
    fn of(Standing { account, cents }: Standing) -> Option<Self> {
        let Account::Buyer(buyer) = account else { return None };
        let (aged, undone) = Default::default();
        (cents < Cents::ZERO).then(|| Self { buyer, left: -cents, aged, undone })
    }

    /// Takes the next move, going back.
    fn explain(&mut self, moved: &Move, older: &[Seq]) {
        let origin =
            moved.job.map_or(Origin::Payment(moved.voids.unwrap_or(moved.seq)), Origin::Job);
        let net = moved.cents + self.undone.remove(&origin).unwrap_or_default();
        if net > Cents::ZERO && (moved.job.is_some() || moved.voids.is_some()) {
            self.undone.insert(origin, net);
        // A void payment never was, so what it had settled is as old as ever.
        } else if net < Cents::ZERO && moved.voids.is_none() {
            let (part, age) = (self.left.min(-net), older.partition_point(|it| moved.seq <= *it));
            (self.left, self.aged[age]) = (self.left - part, self.aged[age] + part);
        }
    }

    fn finish(mut self) -> Receivable {
        self.aged[AGES - 1] = self.aged[AGES - 1] + self.left;
        Receivable::new(self.buyer, self.aged)
    }
}
