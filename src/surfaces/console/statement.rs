//! One account over a period, as a page or as a CSV file.

use actix_web::http::Method;
use askama::Template;
use jiff::ToSpan;
use jobledger_schema::{Account, Cents, EventId, JobId, Seq, Timestamp, event::EventType};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ROOT,
    balances::{self, Balance},
    frame::{Console, Frame, Listed},
    names::{Names, buyer_of},
    text::{Count, Money, Short},
    typed,
};
use crate::{
    handlers::books::{Boundary, Zone},
    surfaces::{
        http::response,
        pages::visit::{Outcome, Problem},
    },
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
    zone: Zone,
}

/// A period that a button stands for.
struct Usual {
    name: &'static str,
    from: String,
    to: String,
}

fn usual_periods(now: Timestamp, zone: &Zone) -> [Usual; 3] {
    let first = zone.local(now).date().first_of_month();
    let [last, this, next] = [-1, 0, 1].map(|n| first.saturating_add(n.months()).to_string());
    [("Last month", &*last, &*this), ("This month", &this, &next), ("All time", "", "")]
        .map(|(name, from, to)| Usual { name, from: from.into(), to: to.into() })
}

impl StatementPage<'_> {
    /// Each usual period's name, and whether it is this page's.
    fn periods(&self) -> [(&str, bool); 3] {
        let shown = ["from", "to"].map(|end| self.frame.typed(end));
        usual_periods(self.frame.now, &self.zone).map(|it| (it.name, shown == [&it.from, &it.to]))
    }

    /// A date field would drop anything but a date.
    fn field_type(&self, name: &str) -> &str {
        let is_a_day = |text: &str| matches!(text.parse(), Ok(Boundary::Day(_)));
        if self.frame.asked(name).is_none_or(is_a_day) { "date" } else { "text" }
    }

    fn balances_at(&self, seq: &Seq) -> String {
        self.frame.with_all(&[
            ("as_of", &seq.to_string()),
            ("account", ""),
            ("from", ""),
            ("to", ""),
        ])
    }

    fn local(&self, moment: &Timestamp) -> String {
        self.zone.local(*moment).strftime("%Y-%m-%d %H:%M").to_string()
    }
}

/// The arguments of `statement.get` that the form stands for.
async fn wanted(console: &Console<'_>, account: &str) -> Result<Value, Problem> {
    let (frame, account) = (&console.frame, typed::account(console, account).await?);
    let (from, to, as_of) = (frame.boundary("from")?, frame.boundary("to")?, frame.as_of()?);
    Ok(
        json!({ "account": account, "from": from, "to": to, "as_of": as_of, "tz": frame.zone()?.name() }),
    )
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let usual = frame.zone().into_iter().flat_map(|zone| usual_periods(frame.now, &zone));
    if let Some(Usual { from, to, .. }) = { usual }.find(|it| it.name == frame.typed("period")) {
        let query = frame.with_all(&[("from", &from), ("to", &to)]);
        return Ok(visit.go_to(&format!("{ROOT}/statement{query}")));
    }
    let wanted = match frame.asked("account") {
        Some(account) => Some(wanted(console, account).await),
        None => None,
    };
    if let (Some(Ok(wanted)), Some("csv")) = (&wanted, frame.asked("format")) {
        let mut as_csv = wanted.clone();
        as_csv["format"] = "csv".into();
        let file = visit.respond("statement.get", as_csv).await?;
        // A refusal comes again below, where the page shows it.
        if file.status == 200 {
            return Ok(response::write(file, visit.http.method() == Method::HEAD, false));
        }
    }
    let statement = match wanted {
        Some(Ok(wanted)) => Some(console.page_of::<Statement>("statement.get", wanted).await),
        Some(Err(problem)) => Some(Err(problem)),
        None => None,
    };
    let accounts = statement.iter().flatten().flat_map(|statement| {
        statement.lines.iter().map(|line| &line.other_account).chain([&statement.account])
    });
    let names = Names::of(console, accounts.filter_map(buyer_of)).await?;
    let at = json!({ "as_of": frame.as_of().ok(), "tz": frame.asked("tz"), "limit": 1 });
    let pinned = visit.call::<Listed<Balance>>("balance.list", at).await.ok().map(|it| it.head_seq);
    let (sellers, zone) =
        (balances::of_the_seller(console, pinned).await?, frame.zone().unwrap_or_default());
    let status = if let Some(Err(problem)) = &statement { problem.status } else { 200 };
    visit.show(status, &StatementPage { frame, statement, sellers, names, zone })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_month_is_the_zones_own() {
        let now = "2026-12-31T23:30:00Z".parse().unwrap();
        for (zone, period) in
            [("Asia/Tokyo", ["2026-12-01", "2027-01-01"]), ("UTC", ["2026-11-01", "2026-12-01"])]
        {
            let [last, ..] = usual_periods(now, &zone.parse().unwrap());
            assert_eq!([last.from, last.to], period);
        }
    }
}
