//! The sweeper. It only makes timers prompt: any command on a job fires that job's overdue ones first.

use std::sync::Arc;

use futures_util::future::join_all;
use jobledger_projections::{Need, jobs};

use super::HasMore;
use crate::{
    operations::Node,
    rules::{Decision, Origin, Result, timers},
};

/// Half a batch, which leaves room for callers however many timers are due.
const JOBS_PER_ROUND: usize = 256;

pub async fn sweep(node: Arc<Node>) -> Result<HasMore> {
    let due = jobs::due(&node.log.db, JOBS_PER_ROUND as i64).await?;
    // One command each, so that a fault in one job holds up no other.
    let fired = due.iter().map(|&id| {
        let fire = move |decision: &mut Decision| timers::fire_overdue(decision, id);
        node.log.writer.decide(Origin::system("timer.fire"), vec![Need::Job(id)], fire)
    });
    join_all(fired).await.into_iter().collect::<Result<()>>()?;
    Ok(due.len() == JOBS_PER_ROUND)
}
