//! What waits on someone at the seller.

use askama::Template;
use jobledger_schema::TaskStatus;

use super::{
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    text::{Count, Moment, Short},
};
use crate::{
    handlers::{
        self,
        tasks::{self, ListInput, ListedTask, TaskView},
    },
    operations::{List, input::Paging},
    surfaces::pages::{visit::Outcome, words::label},
};

impl TaskView {
    fn seconds_open(&self, frame: &Frame) -> i64 {
        self.closed_at.unwrap_or(frame.now).since(self.created).as_secs() as i64
    }
}

#[derive(Template)]
#[template(path = "console/tasks.html")]
struct TasksPage<'a> {
    frame: &'a Frame,
    status: &'a str,
    tasks: List<ListedTask>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let frame = &console.frame;
    let status = frame.parsed("status")?.unwrap_or(TaskStatus::Open);
    let Paging { limit, starting_after } = frame.paging()?;
    let input = ListInput { limit, ..ListInput::most_urgent_first(status, starting_after) };
    let tasks = console.visit.call(&tasks::LIST_ALL, input).await?;
    let names = Names::of(console, tasks.data.iter().map(|it| it.task.buyer)).await?;
    console.show(&TasksPage { frame, status: status.as_str(), tasks, names })
}
