//! The log, newest first.
//!
//! The page's script keeps it live by asking for the same page again with `wait_after`. Each answer
//! is whole, so a busy ledger costs one page at a time and there is no stream to fall behind on.

use std::time::Duration;

use actix_web::http::header::CONTENT_SECURITY_POLICY;
use askama::Template;
use jiff::ToSpan;
use jobledger_schema::event::{EventType, TypeSet};

use super::{
    event_words,
    events::Event,
    frame::{Console, Frame, ROWS_PER_PAGE},
    names::Names,
    text::{Count, Moment, Money, Short},
    typed,
};
use crate::{
    handlers::{books::Boundary, events, selection::ListInput, services},
    log::reader::Order,
    operations::{
        List,
        input::{Nothing, Wait, Whole},
    },
    rules::Error,
    surfaces::pages::{
        POLICY,
        visit::{Outcome, Problem, Result},
        words::label,
    },
};

const WAIT: Wait = Wait(Duration::from_secs(25));

/// What the list of events offers ahead of the single types: a value of `types`, and its name.
const GROUPS: [(&str, &str); 8] = [
    ("", "All but webhook attempts"),
    ("*", "All, with webhook attempts"),
    ("job.*", "Orders and jobs"),
    ("payment.*,entry.*,balance.*", "Money"),
    ("ask.*,task.*", "Requests and tasks"),
    ("work.*", "Work"),
    ("buyer.*,key.*,session.*", "Buyers, keys and sign-ins"),
    ("watch.*,delivery.*", "Webhooks"),
];

#[derive(Template)]
#[template(path = "console/feed.html")]
struct FeedPage<'a> {
    frame: &'a Frame,
    events: std::result::Result<List<Event>, Problem>,
    services: Vec<String>,
    names: Names,
}

impl FeedPage<'_> {
    /// `types` from the address, if the list does not offer it.
    fn own_types(&self) -> Option<&str> {
        let is_offered = |it: &str| GROUPS.iter().any(|group| group.0 == it);
        self.frame.asked("types").filter(|it| !is_offered(it) && EventType::from_word(it).is_none())
    }

    fn is_of_the_past(&self) -> bool {
        self.frame.asked("through").or(self.frame.asked("day")).is_some()
    }

    /// The seq that the next page goes through.
    fn older(&self, events: &List<Event>) -> Option<i64> {
        events.next_seq.filter(|_| events.has_more).map(|seq| seq - 1)
    }
}

async fn read(console: &Console<'_>) -> Result<List<Event>> {
    let Console { visit, frame } = console;
    let buyer = match frame.asked("buyer") {
        Some(text) => Some(typed::buyer(console, "buyer", text).await?),
        None => None,
    };
    let filtered = || ListInput {
        types: Some(frame.asked("types").map_or(TypeSet::WATCHABLE.names().join(","), Into::into)),
        service: frame.asked("service").map(Into::into),
        buyer,
        ..ListInput::default()
    };
    if let Some(seen) = frame.seq("wait_after")? {
        let (after, limit) = (Some(Whole(seen)), Some(Whole(1)));
        let news = ListInput { after, limit, wait: Some(WAIT), seek: Some(true), ..filtered() };
        visit.call(&events::LIST, news).await?;
    }
    let day = frame.day("day")?;
    let newest_first = ListInput {
        order: Some(Order::Desc),
        after: frame.seq("through")?.map(|seq| Whole(seq.saturating_add(1))),
        limit: Some(Whole(ROWS_PER_PAGE)),
        from: day.map(Boundary::Day),
        to: day.map(|day| Boundary::Day(day.saturating_add(1.day()))),
        tz: Some(frame.zone()?),
        ..filtered()
    };
    Event::list(visit, newest_first).await
}

pub async fn page(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let events = read(console).await;
    let buyers = events.iter().flat_map(|it| &it.data).filter_map(|event| event.buyer);
    let names = Names::of(console, buyers).await?;
    let on_sale = visit.call(&services::LIST, Nothing {}).await?.services.data;
    let mut services = Vec::from_iter(on_sale.into_iter().map(|service| service.id));
    if let Some(asked) = frame.asked("service").filter(|it| !services.iter().any(|id| id == it)) {
        services.push(asked.into());
    }
    let status = events.as_ref().map_or_else(|problem| problem.status, |_| 200);
    let mut response = visit.show(status, &FeedPage { frame, events, services, names })?;
    let policy = format!("{POLICY}; script-src 'self'; connect-src 'self'");
    let policy = policy.try_into().map_err(Error::fault)?;
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
    Ok(response)
}
