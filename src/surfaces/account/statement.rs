//! A buyer's balance over a month, as a page or as a CSV file.

use askama::Template;
use serde_json::json;

use crate::{
    handlers::{
        books::Month,
        transfers::{self, statement::Statement},
    },
    surfaces::{
        console::{
            event_words,
            frame::{Console, Frame, ROWS_PER_PAGE},
            listed::Listed,
            months,
            names::Names,
            text::{Moment, Money, Short},
            typed::PINNED_SEQ,
        },
        http::response,
        pages::visit::Outcome,
    },
};

#[derive(Template)]
#[template(path = "account/statement.html")]
struct Page<'a> {
    frame: &'a Frame,
    statement: Statement,
    month: Month,
    months: Vec<Month>,
    names: Names,
}

pub async fn page(account: &Console<'_>) -> Outcome {
    let Console { visit, frame } = account;
    let (month, zone) = (frame.month_in(frame.typed("month"))?, frame.zone()?);
    let [from, to] = [month, month.next()].map(|it| it.0.to_string());
    let mut wanted = json!({ "from": from, "to": to, "tz": zone.name() });
    if frame.asked("format") == Some("csv") {
        wanted["format"] = "csv".into();
        let sheet = visit.respond(&transfers::OWN_STATEMENT, wanted, None).await?;
        return Ok(response::write(sheet, visit.http.method() == "HEAD", false));
    }
    wanted["as_of"] = frame.asked(PINNED_SEQ).into();
    wanted["starting_after"] = frame.asked("starting_after").into();
    wanted["limit"] = ROWS_PER_PAGE.into();
    let statement = visit.submit(&transfers::OWN_STATEMENT, wanted).await?;
    let months = months::offered(account, Some(month)).await?;
    account.show(&Page { frame, statement, month, months, names: Names::default() })
}
