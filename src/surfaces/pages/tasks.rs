//! A member's tasks and reviews.

use askama::Template;
use jobledger_schema::{Duty, JobId, TaskId, TaskStatus, Timestamp};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    form::Form,
    shown::{Entry, Layout},
    sign_in::{Person, person},
    visit::{Outcome, Visit},
    words,
};
use crate::operations::Site;

#[derive(Deserialize)]
struct Task {
    id: TaskId,
    job: JobId,
    service: String,
    step: Option<String>,
    to: Duty,
    credential: Option<String>,
    status: TaskStatus,
    created: Timestamp,
    closed_at: Option<Timestamp>,
}

impl Task {
    /// Its heading, and its button.
    fn wording(&self) -> (&'static str, &'static str) {
        match self.to {
            Duty::Attest => ("Check and attest", "Attest"),
            Duty::Sign => ("Read and sign", "Sign"),
            Duty::Work => ("Do this step", "Complete"),
            Duty::Review => ("Review before delivery", "Approve and deliver"),
            Duty::Resolve => ("Did the submission go through?", "Record the outcome"),
        }
    }

    /// The row that a posted form stands for, and its arguments.
    fn call_for(&self, form: &mut Form, dates: &[String]) -> (&'static str, Value) {
        let (on_job, on_task) =
            (json!({ "portal": "member", "id": self.job }), json!({ "id": self.id }));
        if form.value("do") == "return" {
            return ("job.return", form.arguments(on_job, &["note"]));
        }
        let (row, arguments, fields): (_, _, &[&str]) = match (self.to, form.value("outcome")) {
            (Duty::Review, _) => ("job.approve", on_job, &[]),
            (Duty::Work, _) => ("task.complete", on_task, &["output.result"]),
            (Duty::Resolve, "receipt") => {
                ("task.complete", on_task, &["outcome", "receipt.reference", "receipt.fee_usd"])
            }
            (Duty::Resolve, _) => ("task.complete", on_task, &["outcome"]),
            (Duty::Attest | Duty::Sign, _) => ("task.complete", on_task, &[]),
        };
        let arguments = form.arguments(arguments, &[fields, &["note", "shown_sha256"]].concat());
        let dates: Vec<_> = dates.iter().map(|name| format!("output.{name}")).collect();
        (row, form.arguments(arguments, &dates))
    }
}

#[derive(Deserialize)]
struct Listed {
    data: Vec<Task>,
    has_more: bool,
}

#[derive(Template)]
#[template(path = "member/tasks.html")]
struct ListPage {
    site: Site,
    person: Person,
    status: String,
    listed: Listed,
}

pub async fn list(visit: &mut Visit<'_>) -> Outcome {
    let Some(person) = person(visit).await? else { return Ok(visit.go_to("/login")) };
    let status = visit.query("status").unwrap_or_else(|| TaskStatus::Open.to_string());
    let wanted = json!({ "status": status, "starting_after": visit.query("starting_after") });
    let listed = visit.call("task.list", wanted).await?;
    visit.show(200, &ListPage { site: visit.node.site(), person, status, listed })
}

#[derive(Deserialize)]
struct Details {
    #[serde(flatten)]
    task: Task,
    service_name: String,
    shown: Map<String, Value>,
    shown_sha256: String,
    dates: Vec<String>,
    can_return: bool,
    due_at: Timestamp,
}

#[derive(Template)]
#[template(path = "member/task.html")]
struct TaskPage {
    site: Site,
    person: Person,
    details: Details,
    shown: Vec<Entry>,
    form: Form,
}

impl TaskPage {
    /// An owner reads every task, and holds no credential.
    fn lacking_credential(&self) -> Option<&String> {
        self.details
            .task
            .credential
            .as_ref()
            .filter(|needed| !self.person.credentials.contains(needed))
    }
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let Some(person) = person(visit).await? else { return Ok(visit.go_to("/login")) };
    let details: Details = visit.call("task.get", json!({ "id": id })).await?;
    let task = &details.task;
    let mut form = visit.form().await?;
    // A closed task's job may wait on another by now, which this form was not about.
    if visit.is_post() && task.status == TaskStatus::Open {
        let (row, arguments) = task.call_for(&mut form, &details.dates);
        if form.note(visit.call::<IgnoredAny>(row, arguments).await).is_some() {
            return Ok(visit.reload());
        }
    }
    let site = visit.node.site();
    let shown = Layout { node: visit.node, query: "" }.entries(&details.shown);
    visit.show(form.status(), &TaskPage { site, person, details, shown, form })
}
