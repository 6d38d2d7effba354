//! One account over a period, as a page or as a CSV file.

use actix_web::http::Method;
use askama::Template;
use jobledger_schema::{Cents, Seq, event::EventType};

use super::{
    ROOT, balances, event_words,
    frame::{Console, Frame},
    listed::Listed,
    months,
    names::{Names, buyer_of},
    text::{Count, Moment, Money, Short},
    typed,
};
use crate::{
    handlers::{
        books::{Boundary, Month, sheet::Format},
        money::{self, BalanceView, BalancesInput},
        transfers::{
            self,
            statement::{Line, Statement, StatementInput},
        },
    },
    operations::{
        Reply,
        input::{Paging, Whole},
    },
    surfaces::{
        http::response,
        pages::visit::{Outcome, Problem},
    },
};

const ALL_TIME: &str = "all";

impl Statement {
    pub fn change(&self) -> Cents {
        self.closing_cents - self.opening_cents
    }

    /// The balance before this page's first line.
    pub fn brought_forward(&self) -> Cents {
        self.lines.first().map_or(self.closing_cents, |it| it.balance_cents - it.cents)
    }

    pub fn last_before_more(&self) -> Option<&Line> {
        self.lines.last().filter(|_| self.has_more)
    }
}

impl Line {
    pub fn amount(&self) -> Cents {
        self.cents.max(-self.cents)
    }

    /// Whether it has a page among the payments.
    pub fn is_a_payment(&self) -> bool {
        use EventType::*;
        matches!(
            self.cause.kind,
            PaymentReceived | PaymentReturned | PaymentCredited | PaymentDebited
        )
    }
}

#[derive(Template)]
#[template(path = "console/statement.html")]
struct StatementPage<'a> {
    frame: &'a Frame,
    /// None until an account is chosen.
    statement: Option<Result<Statement, Problem>>,
    sellers: Vec<BalanceView>,
    names: Names,
    months: Vec<Month>,
}

/// A month as the form's `from` and `to`.
fn ends_of(month: Month) -> [String; 2] {
    [month, month.next()].map(|it| it.0.to_string())
}

impl StatementPage<'_> {
    /// What the list of months has: each value, and its name. The period that is shown has a blank
    /// value, so that the dates beside the list count unless another is chosen.
    fn periods(&self) -> Vec<(String, String)> {
        let shown = ["from", "to"].map(|end| self.frame.typed(end));
        let months = self.months.iter().map(|it| (it.to_string(), it.name(), ends_of(*it)));
        let all =
            [(ALL_TIME.into(), "All time".into(), Default::default())].into_iter().chain(months);
        let unless_shown =
            |(value, name, ends)| (if ends == shown { String::new() } else { value }, name);
        let mut periods = Vec::from_iter(all.map(unless_shown));
        if periods.iter().all(|it| !it.0.is_empty()) {
            periods.insert(0, (String::new(), "These dates".into()));
        }
        periods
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
}

/// With an accountant's signs, as its CSV file and the reports have them.
fn reported(mut statement: Statement) -> Statement {
    let lines = statement.lines.iter_mut().flat_map(|it| [&mut it.cents, &mut it.balance_cents]);
    for cents in lines.chain([&mut statement.opening_cents, &mut statement.closing_cents]) {
        *cents = statement.account.reported(*cents);
    }
    statement
}

/// What the form asks for.
async fn wanted(console: &Console<'_>, account: &str) -> Result<StatementInput, Problem> {
    let (frame, account) = (&console.frame, typed::account(console, account).await?);
    let (from, to, as_of) = (frame.boundary("from")?, frame.boundary("to")?, frame.as_of()?);
    let (tz, Paging { limit, starting_after }) = (Some(frame.zone()?), frame.paging()?);
    let format = (frame.asked("format") == Some("csv")).then_some(Format::Csv);
    let starting_after = starting_after.filter(|_| format.is_none());
    Ok(StatementInput { account, from, to, as_of, tz, format, limit, starting_after })
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    if let Some(text) = frame.asked("month") {
        let [from, to] = match text {
            ALL_TIME => Default::default(),
            month => ends_of(frame.month_in(month)?),
        };
        let format = frame.typed("format");
        let query =
            frame.with_all(&[("month", ""), ("from", &from), ("to", &to), ("format", format)]);
        return Ok(visit.go_to(&format!("{ROOT}/statement{query}")));
    }
    let read =
        async |account| visit.reply(&transfers::STATEMENT, wanted(console, account).await?).await;
    let statement = match frame.asked("account") {
        None => None,
        Some(account) => match read(account).await {
            Ok(Reply::Body(sheet)) => {
                let is_head = visit.http.method() == Method::HEAD;
                return Ok(response::write(visit.node.answer(200, sheet), is_head, false));
            }
            reply => Some(reply.and_then(|it| Ok(reported(it.into_object()?)))),
        },
    };
    let accounts = statement.iter().flatten().flat_map(|statement| {
        statement.lines.iter().map(|line| &line.other_account).chain([&statement.account])
    });
    let names = Names::of(console, accounts.filter_map(buyer_of)).await?;
    let (as_of, tz) = (frame.as_of().ok().flatten(), frame.zone().ok());
    let at = BalancesInput { as_of, tz, format: None, limit: Some(Whole(1)), starting_after: None };
    let pinned = visit.call(&money::BALANCES, at).await.ok().map(|it| it.head_seq);
    let mut sellers = balances::of_the_seller(console, pinned).await?;
    sellers.iter_mut().for_each(|it| it.cents = it.account.reported(it.cents));
    let months = months::offered(console, None).await?;
    let status = if let Some(Err(problem)) = &statement { problem.status } else { 200 };
    visit.show(status, &StatementPage { frame, statement, sellers, names, months })
}
