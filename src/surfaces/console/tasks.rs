//! What waits on someone at the seller.

use askama::Template;
use jobledger_schema::{BuyerId, Duty, JobId, TaskId, TaskStatus, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    frame::{Console, Frame, Listed},
    names::Names,
    text::{Count, Moment, Short},
};
use crate::surfaces::pages::{visit::Outcome, words::label};

#[derive(Deserialize)]
struct Task {
    id: TaskId,
    job: JobId,
    buyer: BuyerId,
    service: String,
    step: Option<String>,
    to: Duty,
    credential: Option<String>,
    created: Timestamp,
    due_at: Timestamp,
    redo_note: Option<String>,
    closed_at: Option<Timestamp>,
}

impl Task {
    fn seconds_open(&self, frame: &Frame) -> i64 {
        self.closed_at.unwrap_or(frame.now).since(self.created).as_secs() as i64
    }
}

#[derive(Template)]
#[template(path = "console/tasks.html")]
struct TasksPage<'a> {
    frame: &'a Frame,
    status: &'a str,
    tasks: Listed<Task>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let frame = &console.frame;
    let status = frame.asked("status").unwrap_or(TaskStatus::Open.as_str());
    let order = if status == TaskStatus::Open.as_str() { "due" } else { "newest" };
    let tasks: Listed<Task> =
        console.page_of("task.list_all", json!({ "status": status, "order": order })).await?;
    let names = Names::of(console, tasks.data.iter().map(|task| task.buyer)).await?;
    console.show(&TasksPage { frame, status, tasks, names })
}
