//! Finding a job, and reading its story.

use askama::Template;
use jobledger_schema::{
    BuyerId, EndedBecause, JobId, JobStatus, KeyId, PaymentStatus, Timestamp, WaitingOn, event::By,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    ROOT,
    events::{Event, Whole},
    frame::{Console, Frame, Listed},
    names::Names,
    text::{Count, Moment, Money, Short, Usd},
};
use crate::{
    rules::Code,
    surfaces::pages::{
        visit::{Outcome, Result},
        words::label,
    },
};

const EVENTS_PER_PAGE: usize = 100;

#[derive(Deserialize)]
pub struct Job<Content = IgnoredAny> {
    pub id: JobId,
    pub service: String,
    pub buyer: BuyerId,
    pub status: JobStatus,
    waiting_on: Option<WaitingOn>,
    ended_because: Option<EndedBecause>,
    pub key: Option<String>,
    pub created: Timestamp,
    test_clock: Option<IgnoredAny>,
    due_at: Timestamp,
    final_at: Option<Timestamp>,
    pub payment: Payment,
    receipts: Vec<Receipt>,
    input: Content,
    output: Content,
    metadata: Content,
}

#[derive(Deserialize)]
pub struct Payment {
    pub status: PaymentStatus,
    pub amount_usd: Usd,
    held_usd: Usd,
    charged_usd: Usd,
    refunded_usd: Usd,
}

impl Payment {
    /// A payment's own status stays `charged` until all of it is refunded.
    pub fn standing(&self) -> &'static str {
        match self.status {
            PaymentStatus::Charged if !self.refunded_usd.0.is_zero() => "part refunded",
            status => status.as_str(),
        }
    }
}

#[derive(Deserialize)]
struct Receipt {
    step: String,
    reference: Option<String>,
    fee_usd: Usd,
    created: Timestamp,
}

impl<Content> Job<Content> {
    /// Why it has its status, where there is more to say.
    pub fn cause(&self) -> Option<String> {
        let ended = self.ended_because.map(|because| because.as_str().replace('_', " "));
        self.waiting_on.map(|on| format!("on a {on}")).or(ended)
    }
}

#[derive(Template)]
#[template(path = "console/jobs.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    jobs: Listed<Job>,
    names: Names,
    /// The one buyer whose jobs were searched.
    searched: Option<BuyerId>,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let jobs: Listed<Job> = match frame.asked("q") {
        None => {
            let filter =
                json!({ "status": frame.asked("status"), "service": frame.asked("service") });
            console.page_of("job.list", filter).await?
        }
        Some(text) => match page_named(console, text).await? {
            Some(path) => return Ok(visit.go_to(&path)),
            None => {
                let wanted = json!({ "key": text, "buyer": frame.asked("buyer") });
                visit.call("job.search", wanted).await?
            }
        },
    };
    if let Some(text) =
        frame.asked("q").filter(|_| jobs.data.is_empty() && frame.asked("buyer").is_none())
        && let [id] = Names::buyers_called(console, text).await?[..]
    {
        return Ok(visit.go_to(&format!("{ROOT}/buyers/{id}")));
    }
    let searched = frame.asked("q").and(frame.asked("buyer")).and_then(|id| id.parse().ok());
    let names = Names::of(console, jobs.data.iter().map(|job| job.buyer).chain(searched)).await?;
    console.show(&ListPage { frame, jobs, names, searched })
}

/// The page of what `text` is the id of. A key may look like an id, so it must exist.
async fn page_named(console: &Console<'_>, text: &str) -> Result<Option<String>> {
    let id = text.to_ascii_lowercase();
    let (operation, section) = match (id.parse::<JobId>(), id.parse::<BuyerId>()) {
        (Ok(_), _) => ("job.get", "jobs"),
        (_, Ok(_)) => ("buyer.get", "buyers"),
        _ => return Ok(None),
    };
    match console.visit.call::<IgnoredAny>(operation, json!({ "id": id })).await {
        Err(problem) if problem.code == Code::NotFound => Ok(None),
        found => found.map(|_| Some(format!("{ROOT}/{section}/{id}"))),
    }
}

#[derive(Template)]
#[template(path = "console/job.html")]
struct JobPage<'a> {
    frame: &'a Frame,
    job: Job<Value>,
    events: Listed<Event<Whole>>,
    names: Names,
    holders: Vec<Holder>,
}

/// The member behind a session.
#[derive(Deserialize)]
struct Holder {
    session: KeyId,
    name: Option<String>,
}

impl JobPage<'_> {
    /// The name of whoever caused an event, where they have one.
    fn who(&self, event: &Event<Whole>) -> Option<String> {
        match event.data.by {
            By::Buyer => Some(self.names.buyer(&self.job.buyer)),
            By::Member => {
                self.holders.iter().find(|it| event.actor == Some(it.session))?.name.clone()
            }
            _ => event.party().map(String::from),
        }
    }

    /// Each part of the job's content that it has, as JSON to read.
    fn content(&self) -> impl Iterator<Item = (&str, String)> {
        let Job { input, output, metadata, .. } = &self.job;
        let parts = [("Input", input), ("Output", output), ("Metadata", metadata)].into_iter();
        let filled = parts.filter(|(_, it)| it.as_object().is_some_and(|it| !it.is_empty()));
        filled.map(|(name, value)| (name, format!("{value:#}")))
    }
}

pub async fn page(console: &Console<'_>, id: &str) -> Outcome {
    let Console { visit, frame } = console;
    let job: Job<Value> = visit.call("job.get", json!({ "id": id })).await?;
    let after = frame.asked("starting_after");
    let wanted = json!({ "job": id, "after_event": after, "limit": EVENTS_PER_PAGE });
    let events: Listed<Event<Whole>> = visit.call("event.list", wanted).await?;
    let names = Names::of(console, [job.buyer].into_iter()).await?;
    let by_members = events.data.iter().filter(|event| event.data.by == By::Member);
    let sessions =
        Vec::from_iter(by_members.filter_map(|it| Some(it.actor?.to_string()))).join(",");
    let holders = match sessions.is_empty() {
        true => Vec::new(),
        false => {
            visit.call::<Listed<_>>("session.holders", json!({ "sessions": sessions })).await?.data
        }
    };
    console.show(&JobPage { frame, job, events, names, holders })
}
