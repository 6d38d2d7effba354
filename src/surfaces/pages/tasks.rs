//! A member's tasks and reviews.

use askama::Template;
use jobledger_schema::{Duty, TaskId, TaskStatus};
use serde_json::json;

use super::{
    form::Form,
    shown::{Entry, Layout},
    sign_in::{person, require_sign_in},
    visit::{Outcome, Result, Visit},
    words,
};
use crate::{
    handlers::{
        sessions::OwnSession,
        tasks::{self, ListInput, ListedTask, TaskOrder, TaskPage, TaskView},
    },
    operations::{List, Reply, Site, input::ById},
    surfaces::pages::visit::{id_in, parsed},
};

impl TaskView {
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

impl ListInput {
    /// Or, of tasks that are closed, the newest.
    pub fn most_urgent_first(status: TaskStatus, starting_after: Option<TaskId>) -> Self {
        let order = (status == TaskStatus::Open).then_some(TaskOrder::Due);
        Self { status: Some(status), order, limit: None, starting_after }
    }
}

#[derive(Template)]
#[template(path = "member/tasks.html")]
struct ListPage {
    site: Site,
    person: OwnSession,
    status: TaskStatus,
    listed: List<ListedTask>,
}

pub async fn list(visit: &mut Visit<'_>) -> Outcome {
    let Some(person) = person(visit).await? else { return require_sign_in(visit).await };
    let (status, after) = (visit.query("status"), visit.query("starting_after"));
    let status = parsed("status", status.as_deref())?.unwrap_or(TaskStatus::Open);
    let input = ListInput::most_urgent_first(status, parsed("starting_after", after.as_deref())?);
    let listed = visit.call(&tasks::LIST, input).await?;
    visit.show(200, &ListPage { site: visit.node.site(), person, status, listed })
}

impl TaskPage {
    /// The fields of the output that take text: those that a later step shows, or else one for any work.
    fn texts(&self) -> Vec<&str> {
        let named = self.fields.iter().filter(|name| !self.dates.contains(*name));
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

    /// Does what a posted form stands for.
    async fn submit(&self, visit: &Visit<'_>, form: &mut Form) -> Result<Reply<TaskView>> {
        let on_job = json!({ "portal": "member", "id": self.task.job });
        if form.value("do") == "return" {
            let reason = "Returning the work records only the note. Move this there, or clear it.";
            form.require_blank(&self.controls(), reason)?;
            return visit
                .submit_once(&tasks::RETURN, form.arguments(on_job, &["note"]), form)
                .await;
        }
        let fields = [vec!["note".into(), "shown_sha256".into()], self.controls()].concat();
        if self.task.to == Duty::Review {
            return visit.submit_once(&tasks::APPROVE, form.arguments(on_job, &fields), form).await;
        }
        let arguments = form.arguments(json!({ "id": self.task.id }), &fields);
        visit.submit_once(&tasks::COMPLETE, arguments, form).await
    }

    /// Whether the record has just what this post says, from this visitor, as after a second tap.
    fn has_recorded(&self, form: &Form) -> bool {
        let Some(closed) = self.closed_by.as_ref().filter(|it| it.is_you) else { return false };
        let is_same = |field: &String| match field.strip_prefix("output.") {
            Some(name) => {
                closed.output.to_value()[name].as_str().unwrap_or_default() == form.value(field)
            }
            None => false,
        };
        (self.task.status == TaskStatus::Returned) == (form.value("do") == "return")
            && closed.note.text().unwrap_or_default() == form.value("note")
            && self.controls().iter().all(is_same)
    }
}

#[derive(Template)]
#[template(path = "member/task.html")]
struct Page {
    site: Site,
    person: OwnSession,
    details: TaskPage,
    shown: Vec<Entry>,
    form: Form,
    /// Whether this post came when the task had closed.
    came_late: bool,
}

impl Page {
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
    let id = id_in(id)?;
    let mut details = visit.call(&tasks::GET, ById { id }).await?;
    // A closed task's job may wait on another by now, which this form was not about. A task
    // to resolve is called by its own id, so there the operation can tell a second tap.
    if visit.is_post()
        && (details.task.status == TaskStatus::Open || details.task.to == Duty::Resolve)
    {
        let done = details.submit(visit, &mut form).await;
        if form.note(done).is_some() {
            return Ok(visit.reload());
        }
        details = visit.call(&tasks::GET, ById { id }).await.unwrap_or(details);
    }
    let came_late = visit.is_post() && details.task.status != TaskStatus::Open;
    if came_late && details.has_recorded(&form) {
        return Ok(visit.reload());
    }
    let (site, status) = (visit.node.site(), if came_late { 409 } else { form.status() });
    let shown = Layout { node: visit.node, query: "" }.entries(&details.shown);
    visit.show(status, &Page { site, person, details, shown, form, came_late })
}
