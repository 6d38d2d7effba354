//! The dated obligations on subjects.

use askama::Template;
use jobledger_schema::ClockStatus;

use super::{
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    text::{Moment, Short},
};
use crate::{
    handlers::clocks::{self, ClockView, ListInput},
    operations::{List, input::Paging},
    surfaces::pages::{visit::Outcome, words::label},
};

#[derive(Template)]
#[template(path = "console/clocks.html")]
struct ClocksPage<'a> {
    frame: &'a Frame,
    clocks: List<ClockView>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let (status, Paging { limit, starting_after }) =
        (console.frame.parsed("status")?, console.frame.paging()?);
    let input = ListInput { status, subject: None, limit, starting_after };
    let clocks = console.visit.call(&clocks::LIST, input).await?;
    let names = Names::of(console, clocks.data.iter().map(|clock| clock.buyer)).await?;
    console.show(&ClocksPage { frame: &console.frame, clocks, names })
}
