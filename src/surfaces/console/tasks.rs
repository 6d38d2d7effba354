//! What waits on someone at the seller.

use askama::Template;
use jobledger_schema::{Duty, JobId, TaskId, TaskStatus, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    frame::{Console, Frame, Listed},
    text::{Count, Moment, Short},
};
use crate::surfaces::pages::{visit::Outcome, words::label};

#[derive(Deserialize)]
struct Task {
    id: TaskId,
    job: JobId,
    service: String,
    step: Option<String>,
    to: Duty,
    credential: Option<String>,
    created: Timestamp,
    closed_at: Option<Timestamp>,
}

impl Task {
    fn seconds_open(&self) -> i64 {
        self.closed_at.unwrap_or_else(Timestamp::now).since(self.created).as_secs() as i64
    }
}

#[derive(Template)]
#[template(path = "console/tasks.html")]
struct TasksPage<'a> {
    frame: &'a Frame,
    status: &'a str,
    tasks: Listed<Task>,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let frame = &console.frame;
    let status = frame.asked("status").unwrap_or(TaskStatus::Open.as_str());
    let tasks = console.page_of("task.list_all", json!({ "status": status })).await?;
    console.show(&TasksPage { frame, status, tasks })
}
