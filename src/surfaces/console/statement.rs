//! One account over a period, as a page or as a CSV file.

use actix_web::http::Method;
use askama::Template;
use chrono::{Datelike, Months, Utc};
use jobledger_schema::{Account, Cents, EventId, JobId, Seq, Timestamp, event::EventType};
use serde::Deserialize;
use serde_json::json;

use super::{
    balances::{self, Balance},
    frame::{Console, Frame},
    names::{Names, buyer_of},
    text::{Count, Moment, Money, Short},
};
use crate::surfaces::{
    http::response,
    pages::visit::{Outcome, Problem},
};

#[derive(Deserialize)]
struct Statement {
    account: Account,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    opening_cents: Cents,
    closing_cents: Cents,
    closing_seq: Seq,
    lines: Vec<Line>,
    has_more: bool,
}

impl Statement {
    fn change(&self) -> Cents {
        self.closing_cents - self.opening_cents
    }

    /// The balance before this page's first line.
    fn brought_forward(&self) -> Cents {
        self.lines.first().map_or(self.closing_cents, |it| it.balance_cents - it.cents)
    }

    fn last_before_more(&self) -> Option<&Line> {
        self.lines.last().filter(|_| self.has_more)
    }
}

#[derive(Deserialize)]
struct Line {
    id: EventId,
    created: Timestamp,
    #[serde(rename = "type")]
    kind: EventType,
    job: Option<JobId>,
    reference: Option<String>,
    other_account: Account,
    cents: Cents,
    balance_cents: Cents,
}

impl Line {
    fn amount(&self) -> Cents {
        self.cents.max(-self.cents)
    }
}

#[derive(Template)]
#[template(path = "console/statement.html")]
struct StatementPage<'a> {
    frame: &'a Frame,
    /// None until an account is chosen.
    statement: Option<Result<Statement, Problem>>,
    sellers: Vec<Balance>,
    names: Names,
}

impl StatementPage<'_> {
    /// Each usual period's name, its link, and whether it is this page's.
    fn periods(&self) -> [(&str, String, bool); 3] {
        let first = Utc::now().date_naive().with_day(1).unwrap_or_default();
        let month = Months::new(1);
        let [last, this, next] = [first - month, first, first + month].map(|day| day.to_string());
        [("Last month", &*last, &*this), ("This month", &this, &next), ("All time", "", "")].map(
            |(name, from, to)| {
                let is_shown = [from, to] == ["from", "to"].map(|end| self.frame.typed(end));
                (name, self.frame.with_all(&[("from", from), ("to", to)]), is_shown)
            },
        )
    }
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let [account, from, to, as_of, tz] =
        ["account", "from", "to", "as_of", "tz"].map(|name| frame.asked(name));
    let wanted = json!({ "account": account, "from": from, "to": to, "as_of": as_of, "tz": tz });
    if frame.asked("format") == Some("csv") {
        let mut as_csv = wanted.clone();
        as_csv["format"] = "csv".into();
        let file = visit.respond("statement.get", as_csv).await?;
        // A refusal comes again below, where the page shows it.
        if file.status == 200 {
            return Ok(response::write(file, visit.http.method() == Method::HEAD, false));
        }
    }
    let statement = match account {
        Some(_) => Some(console.page_of::<Statement>("statement.get", wanted).await),
        None => None,
    };
    let accounts = statement.iter().flatten().flat_map(|statement| {
        statement.lines.iter().map(|line| &line.other_account).chain([&statement.account])
    });
    let names = Names::of(console, accounts.filter_map(buyer_of)).await?;
    let sellers = balances::of_the_seller(console, None).await?;
    let status = if let Some(Err(problem)) = &statement { problem.status } else { 200 };
    visit.show(status, &StatementPage { frame, statement, sellers, names })
}
