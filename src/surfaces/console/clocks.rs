//! The dated obligations on subjects.

use askama::Template;
use jobledger_schema::{BuyerId, ClockId, ClockOwner, ClockStatus, JobId, TestClockId, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    frame::{Console, Frame, Listed},
    names::Names,
    text::{Moment, Short},
};
use crate::surfaces::pages::{visit::Outcome, words::label};

#[derive(Deserialize)]
struct Clock {
    id: ClockId,
    label: String,
    status: ClockStatus,
    due_at: Timestamp,
    choice: Option<String>,
    owner: ClockOwner,
    job: JobId,
    buyer: BuyerId,
    test_clock: Option<TestClockId>,
}

#[derive(Template)]
#[template(path = "console/clocks.html")]
struct ClocksPage<'a> {
    frame: &'a Frame,
    clocks: Listed<Clock>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let filter = json!({ "status": console.frame.asked("status") });
    let clocks: Listed<Clock> = console.page_of("clock.list", filter).await?;
    let names = Names::of(console, clocks.data.iter().map(|clock| clock.buyer)).await?;
    console.show(&ClocksPage { frame: &console.frame, clocks, names })
}
