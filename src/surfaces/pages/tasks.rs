//! A member's tasks and reviews.

use askama::Template;
use jobledger_schema::{Duty, JobId, TaskId, TaskStatus, Timestamp};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    form::Form,
    shown::{Entry, Layout},
    sign_in::{Person, person, require_sign_in},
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
    due_at: Timestamp,
    redo_note: Option<String>,
    /// Only in the list.
    buyer_name: Option<String>,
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
    let Some(person) = person(visit).await? else { return require_sign_in(visit).await };
    let status = visit.query("status").unwrap_or_else(|| TaskStatus::Open.to_string());
    let order = if status == TaskStatus::Open.as_str() { "due" } else { "newest" };
    let after = visit.query("starting_after");
    let wanted = json!({ "status": status, "order": order, "starting_after": after });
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
    fields: Vec<String>,
    dates: Vec<String>,
    can_return: bool,
    closed_by: Option<ClosedBy>,
}

#[derive(Deserialize)]
struct ClosedBy {
    name: Option<String>,
    is_you: bool,
    note: Option<String>,
    output: Value,
}

impl Details {
    /// The fields of the output that take text: those that a later step shows, or else one for any work.
    fn texts(&self) -> Vec<&str> {
        let named = self.fields.iter().filter(|name| !self.dates.contains(name));
        let is_free = self.task.to == Duty::Work && self.fields.is_empty();
        named.map(String::as_str).chain(is_free.then_some("result")).collect()
    }

    /// The form's fields, but for its note.
    fn controls(&self) -> Vec<String> {
        if self.task.to == Duty::Resolve {
            return ["outcome", "receipt.reference", "receipt.fee_usd"].map(String::from).into();
        }
        let names = self.texts().into_iter().chain(self.dates.iter().map(String::as_str));
        names.map(|name| format!("output.{name}")).collect()
    }

    /// The operation that a posted form stands for, and its arguments.
    fn call_for(&self, form: &mut Form) -> (&'static str, Value) {
        let on_job = json!({ "portal": "member", "id": self.task.job });
        if form.value("do") == "return" {
            let reason = "Returning the work records only the note. Move this there, or clear it.";
            form.refuse_unless_blank(&self.controls(), reason);
            return ("job.return", form.arguments(on_job, &["note"]));
        }
        let (operation, arguments) = match self.task.to {
            Duty::Review => ("job.approve", on_job),
            _ => ("task.complete", json!({ "id": self.task.id })),
        };
        let arguments = form.arguments(arguments, &["note", "shown_sha256"]);
        (operation, form.arguments(arguments, &self.controls()))
    }

    /// Whether the record has just what this post says, from this visitor, as after a second tap.
    fn has_recorded(&self, form: &Form) -> bool {
        let Some(closed) = self.closed_by.as_ref().filter(|it| it.is_you) else { return false };
        let is_same = |field: &String| match field.strip_prefix("output.") {
            Some(name) => closed.output[name].as_str().unwrap_or_default() == form.value(field),
            None => false,
        };
        (self.task.status == TaskStatus::Returned) == (form.value("do") == "return")
            && closed.note.as_deref().unwrap_or_default() == form.value("note")
            && self.controls().iter().all(is_same)
    }
}

#[derive(Template)]
#[template(path = "member/task.html")]
struct TaskPage {
    site: Site,
    person: Person,
    details: Details,
    shown: Vec<Entry>,
    form: Form,
    /// Whether this post came when the task had closed.
    came_late: bool,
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
    let Some(person) = person(visit).await? else { return require_sign_in(visit).await };
    let mut form = visit.form().await?;
    let mut details: Details = visit.call("task.get", json!({ "id": id })).await?;
    // A closed task's job may wait on another by now, which this form was not about. A task
    // to resolve is called by its own id, so there the operation can tell a second tap.
    if visit.is_post()
        && (details.task.status == TaskStatus::Open || details.task.to == Duty::Resolve)
    {
        let (operation, arguments) = details.call_for(&mut form);
        if form.problem.is_none() {
            let done = visit.call_once::<IgnoredAny>(operation, arguments, &form).await;
            if form.note(done).is_some() {
                return Ok(visit.reload());
            }
        }
        details = visit.call("task.get", json!({ "id": id })).await.unwrap_or(details);
    }
    let came_late = visit.is_post() && details.task.status != TaskStatus::Open;
    if came_late && details.has_recorded(&form) {
        return Ok(visit.reload());
    }
    let (site, status) = (visit.node.site(), if came_late { 409 } else { form.status() });
    let shown = Layout { node: visit.node, query: "" }.entries(&details.shown);
    visit.show(status, &TaskPage { site, person, details, shown, form, came_late })
}
