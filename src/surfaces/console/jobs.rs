//! Finding a job, and reading its story.

use askama::Template;
use jobledger_schema::{JobId, JobStatus, PaymentStatus, event::By};

use super::{
    events::{Event, Whole},
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    text::{Count, Moment, Money, Short},
};
use crate::{
    handlers::{
        erasures, jobs,
        lookups::{self, Holder, HoldersInput},
        messages, money,
        views::job::{JobView, PaymentView},
    },
    operations::{List, input::Paging},
    surfaces::pages::{
        visit::{Outcome, Result},
        words::label,
    },
};

impl PaymentView {
    /// A payment's own status stays `charged` until all of it is refunded.
    pub fn standing(&self) -> &'static str {
        match self.status {
            PaymentStatus::Charged if !self.refunded_usd.0.is_zero() => "part refunded",
            status => status.as_str(),
        }
    }
}

impl JobView {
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
    jobs: List<JobView>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let Paging { limit, starting_after } = frame.paging()?;
    let (status, service) = (frame.parsed("status")?, frame.parsed("service")?);
    let input = jobs::ListInput { status, service, limit, starting_after, ..Default::default() };
    let jobs = visit.call(&jobs::LIST, input).await?;
    let names = Names::of(console, jobs.data.iter().map(|job| job.buyer)).await?;
    console.show(&ListPage { frame, jobs, names })
}

pub async fn read(console: &Console<'_>, id: JobId) -> Result<JobView> {
    let input = jobs::GetInput { id, wait: None, after_version: None, as_of: None };
    console.visit.call(&jobs::GET, input).await
}

#[derive(Template)]
#[template(path = "console/job.html")]
struct JobPage<'a> {
    frame: &'a Frame,
    job: JobView,
    events: List<Event<Whole>>,
    names: Names,
    holders: Vec<Holder>,
}

impl JobPage<'_> {
    /// The name of whoever caused an event, where they have one.
    fn who(&self, event: &Event<Whole>) -> Option<String> {
        match event.data.by {
            By::Buyer => {
                let key = event.actor_name.as_ref().map(|name| format!(" ({name})"));
                Some(self.names.buyer(&self.job.buyer) + &key.unwrap_or_default())
            }
            By::Member => {
                self.holders.iter().find(|it| event.actor == Some(it.session))?.name.text()
            }
            _ => event.party().map(String::from).or_else(|| event.actor_name.clone()),
        }
    }

    /// Each part of the job's content that it has, as JSON to read.
    fn content(&self) -> impl Iterator<Item = (&str, String)> {
        let JobView { input, output, metadata, .. } = &self.job;
        let parts = [("Input", input), ("Output", output), ("Metadata", metadata)].into_iter();
        let parts = parts.map(|(name, quoted)| (name, quoted.to_value()));
        let filled = parts.filter(|(_, it)| it.as_object().is_some_and(|it| !it.is_empty()));
        filled.map(|(name, value)| (name, format!("{value:#}")))
    }
}

pub async fn page(console: &Console<'_>, id: JobId) -> Outcome {
    let Console { visit, frame } = console;
    let job = read(console, id).await?;
    let events = Event::<Whole>::of_job(console, id).await?;
    let names = Names::of(console, [job.buyer].into_iter()).await?;
    let by_members = events.data.iter().filter(|event| event.data.by == By::Member);
    let sessions =
        Vec::from_iter(by_members.filter_map(|it| Some(it.actor?.to_string()))).join(",");
    let holders = match sessions.is_empty() {
        true => Vec::new(),
        false => visit.call(&lookups::HOLDERS, HoldersInput { sessions }).await?.data,
    };
    console.show(&JobPage { frame, job, events, names, holders })
}
