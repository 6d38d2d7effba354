//! A month's books as an accountant reads them, on a page or as a CSV file.

use askama::Template;
use jobledger_schema::{Account, AccountType, BuyerId, Cents, words};
use serde_json::{Value, json};

use super::{
    frame::{Console, Frame, ROWS_PER_PAGE},
    listed::Listed,
    months,
    names::Names,
    text::{Count, Moment, Money, Short},
    typed::PINNED_SEQ,
};
use crate::{
    handlers::{
        books::{AsOf, Month},
        holds::{self, HoldView},
        money,
        receivables::{self, AGE_NAMES, AGES, Receivable},
        totals::{self, Earnings},
        trial_balance::{self, Prepaid, TrialBalance},
    },
    operations::{AnyOperation, List},
    surfaces::{
        http::response,
        pages::visit::{Outcome, Result},
    },
};

words! {
    pub enum Report {
        TrialBalance = "trial-balance",
        Services = "services",
        Receivables = "receivables",
        Prepaid = "prepaid",
        Holds = "holds",
    }
}

impl Report {
    pub fn title(self) -> &'static str {
        match self {
            Self::TrialBalance => "Trial balance",
            Self::Services => "Revenue by Service",
            Self::Receivables => "Aged receivables",
            Self::Prepaid => "Prepaid balances",
            Self::Holds => "Open holds",
        }
    }

    /// The operation that answers it as a CSV file.
    fn sheet(self) -> &'static AnyOperation {
        match self {
            Self::TrialBalance => &money::BALANCES,
            Self::Services => &totals::GET,
            Self::Receivables => &receivables::LIST,
            Self::Prepaid => &trial_balance::PREPAID,
            Self::Holds => &holds::LIST,
        }
    }

    fn arguments(self, month: Month, frame: &Frame) -> Result<Value> {
        let (zone, from) = (frame.zone()?, month.0.to_string());
        // Ages would be counted up to the end of a month that is not over.
        let as_of = (month < frame.this_month()).then(|| month.next().0.to_string());
        Ok(match self {
            Self::Services => json!({
                "interval": "month", "from": from, "periods": 1, "by": "service", "tz": zone.name(),
            }),
            _ => json!({"as_of": as_of, "tz": zone.name()}),
        })
    }
}

/// One line of a trial balance.
struct Posting {
    kind: AccountType,
    name: String,
    /// The page that explains it.
    link: String,
    /// Debit, and credit.
    sides: [Cents; 2],
}

/// A list has the books at its own seq beside it, which give the total of all its pages.
enum Figures {
    TrialBalance(Vec<Posting>, TrialBalance),
    Services(Vec<Earnings>),
    Receivables(List<Receivable>, TrialBalance),
    Prepaid(List<Prepaid>, TrialBalance),
    Holds(List<HoldView>, TrialBalance),
}

#[derive(Template)]
#[template(path = "console/reports.html")]
struct ReportPage<'a> {
    frame: &'a Frame,
    report: Report,
    month: Month,
    months: Vec<Month>,
    figures: Figures,
    names: Names,
}

impl ReportPage<'_> {
    const GROUPS: [(AccountType, &'static str); 4] = [
        (AccountType::Asset, "Assets"),
        (AccountType::Liability, "Liabilities"),
        (AccountType::Revenue, "Revenue"),
        (AccountType::Expense, "Expenses"),
    ];
    /// Of [`Earnings::amounts`].
    const EARNINGS: [&'static str; 7] =
        ["Charged", "Refunded", "Revenue", "Costs", "Processor’s fees", "Write-offs", "Net"];

    fn covered(&self) -> String {
        match (self.report, self.month < self.frame.this_month()) {
            (Report::Services, true) => format!("For {}", self.month.name()),
            (Report::Services, false) => format!("For {} so far", self.month.name()),
            (_, true) => {
                self.month.0.last_of_month().strftime("At the end of %-d %B %Y").to_string()
            }
            (Report::Receivables | Report::Prepaid | Report::Holds, false)
                if let Some(seq) = self.frame.asked(PINNED_SEQ) =>
            {
                format!("As of seq {seq}, with the month still open")
            }
            (_, false) => format!("As of {}, with the month still open", self.frame.now.minute()),
        }
    }

    fn sides(&self, postings: &[Posting]) -> [Cents; 2] {
        Cents::added(postings.iter().map(|it| it.sides))
    }

    fn earned(&self, services: &[Earnings]) -> [Cents; 7] {
        Cents::added(services.iter().map(Earnings::amounts))
    }

    fn aged(&self, owed: &[Receivable]) -> [Cents; AGES] {
        Cents::added(owed.iter().map(Receivable::aged))
    }

    fn owed(&self, owed: &[Receivable]) -> Cents {
        Cents::added(owed.iter().map(|it| [it.owed_cents]))[0]
    }

    fn is_paged(&self, has_more: &bool) -> bool {
        *has_more || self.frame.asked("starting_after").is_some()
    }
}

pub async fn page(console: &Console<'_>, report: Report) -> Outcome {
    let Console { visit, frame } = console;
    let month = frame.month_in(frame.typed("month"))?;
    let mut arguments = report.arguments(month, frame)?;
    if frame.asked("format") == Some("csv") {
        arguments["format"] = "csv".into();
        let sheet = visit.respond(report.sheet(), arguments, None).await?;
        return Ok(response::write(sheet, visit.http.method() == "HEAD", false));
    }
    let figures = read(console, (report, month), arguments).await?;
    let buyers: Vec<BuyerId> = match &figures {
        Figures::Receivables(list, _) => list.data.iter().map(|it| it.buyer).collect(),
        Figures::Prepaid(list, _) => list.data.iter().map(|it| it.buyer).collect(),
        Figures::Holds(list, _) => list.data.iter().map(|it| it.buyer).collect(),
        Figures::TrialBalance(..) | Figures::Services(_) => Vec::new(),
    };
    let names = Names::of(console, buyers.into_iter()).await?;
    let months = months::offered(console, Some(month)).await?;
    console.show(&ReportPage { frame, report, month, months, figures, names })
}

async fn read(
    Console { visit, frame }: &Console<'_>,
    (report, month): (Report, Month),
    arguments: Value,
) -> Result<Figures> {
    let mut paged = arguments.clone();
    paged["limit"] = ROWS_PER_PAGE.into();
    if paged["as_of"].is_null() {
        paged["as_of"] = frame.asked(PINNED_SEQ).into();
    }
    paged["starting_after"] = frame.asked("starting_after").into();
    let books_at = async |seq| {
        let input = trial_balance::Input { as_of: Some(AsOf::Seq(seq)), tz: None };
        visit.call(&trial_balance::GET, input).await
    };
    Ok(match report {
        Report::TrialBalance => {
            let books = visit.submit(&trial_balance::GET, arguments).await?;
            Figures::TrialBalance(postings(&books, month, frame), books)
        }
        Report::Services => {
            let periods = visit.submit(&totals::GET, arguments).await?.periods.into_iter();
            let all = periods.flat_map(|period| period.services.unwrap_or_default());
            Figures::Services(all.filter(|it| it.amounts() != [Cents::ZERO; 7]).collect())
        }
        Report::Receivables => {
            let list = visit.submit(&receivables::LIST, paged).await?;
            let books = books_at(list.head_seq).await?;
            Figures::Receivables(list, books)
        }
        Report::Prepaid => {
            let list = visit.submit(&trial_balance::PREPAID, paged).await?;
            let books = books_at(list.head_seq).await?;
            Figures::Prepaid(list, books)
        }
        Report::Holds => {
            let list = visit.submit(&holds::LIST, paged).await?;
            let books = books_at(list.head_seq).await?;
            Figures::Holds(list, books)
        }
    })
}

/// The seller's accounts, and a line for each sum of the buyers'. Those at zero are left out.
fn postings(books: &TrialBalance, month: Month, frame: &Frame) -> Vec<Posting> {
    let own = books.accounts.iter().map(|it| Posting {
        kind: it.kind,
        name: name_of(&it.account),
        link: format!(
            "{}/statement{}",
            frame.home,
            frame.with_all(&[("account", &it.account.to_string()), ("month", &month.to_string())])
        ),
        sides: [it.debit_cents, it.credit_cents],
    });
    let zero = Cents::ZERO;
    let summed = [
        (AccountType::Asset, "Owed by buyers", Report::Receivables, [books.owed_cents, zero]),
        (AccountType::Liability, "Prepaid by buyers", Report::Prepaid, [zero, books.prepaid_cents]),
        (AccountType::Liability, "Held for open jobs", Report::Holds, [zero, books.held_cents]),
    ];
    let summed = summed.map(|(kind, name, report, sides)| {
        let link = format!("{}/reports/{report}{}", frame.home, frame.with("month", month));
        Posting { kind, name: name.into(), link, sides }
    });
    own.chain(summed).filter(|it| it.sides != [zero; 2]).collect()
}

fn name_of(account: &Account) -> String {
    match account {
        Account::Cash => "Cash at the processor".into(),
        Account::Bank => "Paid out to the bank".into(),
        Account::Suppliers => "Owed to suppliers".into(),
        Account::Fees => "Processor’s fees".into(),
        Account::Credits => "Write-offs and goodwill".into(),
        Account::Revenue(service) => format!("Revenue: {service}"),
        Account::Cost(service) => format!("Cost: {service}"),
        Account::Buyer(_) | Account::Held(_) => account.to_string(),
    }
}
