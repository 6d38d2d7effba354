//! A buyer's jobs, and each one's story.

use askama::Template;
use jobledger_schema::{
    JobId, JobStatus,
    event::{By, EventType},
};
use serde_json::Value;

use crate::{
    handlers::{
        jobs,
        services::{self, Manifest},
        views::job::JobView,
    },
    operations::{
        List,
        input::{Nothing, Paging},
    },
    rules::Handover,
    surfaces::{
        console::{
            event_words,
            events::{Event, Whole},
            frame::{Console, Frame},
            listed::Listed,
            text::{Moment, Money, Short},
        },
        pages::{
            shown::{Entry, Layout},
            visit::{Outcome, Result, Visit},
            words::label,
        },
    },
};

/// What is on sale, so that a page shows names where operations give ids.
pub struct Services(Vec<Manifest>);

impl Services {
    pub async fn read(visit: &Visit<'_>) -> Result<Self> {
        Ok(Self(visit.call(&services::LIST, Nothing {}).await?.services.data))
    }

    /// One that is no longer sold goes by its id.
    pub fn name(&self, id: &str) -> String {
        self.0.iter().find(|it| it.id == id).map_or_else(|| label(id), |it| it.name.clone())
    }
}

impl JobView {
    /// Why it has its status, where there is more to say.
    pub(super) fn reason(&self) -> Option<&'static str> {
        self.waiting_on.map(event_words::waiting).or(self.ended_because.map(event_words::ended))
    }

    pub(super) fn open_ask(&self) -> Option<&Handover> {
        self.next.as_ref()?.handover.as_ref()
    }
}

impl Handover {
    /// Who is asked, unless that is the buyer.
    pub(super) fn outsider(&self) -> Option<String> {
        let party = self.party.to_value();
        let named = || party["name"].as_str().unwrap_or("Someone else").into();
        (party != "buyer").then(named)
    }
}

#[derive(Template)]
#[template(path = "account/jobs.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    listed: List<JobView>,
    services: Services,
}

pub async fn list(account: &Console<'_>) -> Outcome {
    let Console { visit, frame } = account;
    let (status, Paging { limit, starting_after }) = (frame.parsed("status")?, frame.paging()?);
    let input = jobs::ListInput { status, limit, starting_after, ..Default::default() };
    let listed = visit.call(&jobs::LIST, input).await?;
    account.show(&ListPage { frame, listed, services: Services::read(visit).await? })
}

#[derive(Template)]
#[template(path = "account/job.html")]
struct JobPage<'a> {
    frame: &'a Frame,
    job: JobView,
    name: String,
    events: List<Event<Whole>>,
    layout: Layout<'a>,
}

impl JobPage<'_> {
    fn fields(&self, object: Value) -> Vec<Entry> {
        let entry = |(name, value): (&String, _)| Entry {
            source: String::new(),
            label: label(name),
            lines: self.layout.lines(value),
        };
        object.as_object().into_iter().flatten().map(entry).collect()
    }

    /// What the people who were asked wrote and uploaded.
    fn answers(&self) -> Vec<Entry> {
        self.events.data.iter().flat_map(|it| self.fields(it.field("answers").clone())).collect()
    }

    /// Without the events that only repeat what the one before them says.
    fn story(&self) -> impl Iterator<Item = &Event<Whole>> {
        let is_news = |it: &&Event<Whole>| {
            it.kind != EventType::JobResumed && it.field("waiting_on") != "party"
        };
        self.events.data.iter().filter(is_news)
    }

    /// Whose act an event is. An event's `by` also names whoever only set it off.
    fn who(&self, event: &Event<Whole>) -> Option<String> {
        use EventType::*;
        #[rustfmt::skip]
        const ACTS: [EventType; 15] = [
            JobOrdered, JobSentBack, JobRequoted, JobAgreed, JobAccepted, JobCanceled, JobPolicySet,
            JobSignaled, JobMessaged, AskReissued, AskDelegated, AskCompleted, AskDeclined, AskRevoked,
            PaymentRefunded,
        ];
        Some(match event.data.by {
            _ if !ACTS.contains(&event.kind) => return None,
            By::Buyer => "your agent or program".into(),
            By::Party => event.party().unwrap_or("the person who was asked").into(),
            By::Agent => "their agent".into(),
            By::Worker | By::Operator | By::Owner | By::Member => self.frame.site.brand.clone(),
            By::Policy | By::Timer | By::System => return None,
        })
    }

    /// What someone wrote along with an event, or chose.
    fn words<'e>(&self, event: &'e Event<Whole>) -> Option<&'e str> {
        let written = ["text", "note", "reason", "message", "choice", "reference", "label"];
        written.into_iter().find_map(|name| event.field(name).as_str())
    }
}

pub async fn page(account: &Console<'_>, id: JobId) -> Outcome {
    let Console { visit, frame } = account;
    let input = jobs::GetInput { id, wait: None, after_version: None, as_of: None };
    let job = visit.call(&jobs::GET, input).await?;
    let events = Event::<Whole>::of_job(account, id).await?;
    let name = Services::read(visit).await?.name(&job.service);
    let layout = Layout { node: visit.node, query: "" };
    account.show(&JobPage { frame, job, name, events, layout })
}
