//! The sweeper. It only makes timers prompt: a command on a job, a subscription or a clock fires
//! that one's overdue timers first.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use jobledger_projections::{test_clocks, timers as stored};

use super::HasMore;
use crate::{
    operations::Node,
    rules::{
        Error, Origin, Result,
        timers::{self, Round},
    },
};

/// Half a batch, which leaves room for callers.
const COMMANDS_PER_ROUND: usize = 256;
/// After a full round, callers get this many times as long as it took to themselves.
const REST_FOR_CALLERS: f32 = 1.5;
const REST_MAX: Duration = Duration::from_secs(1);
const ADVANCES_PER_ROUND: i64 = 16;

/// One command fires a whole round, so that timers keep their order across jobs.
pub async fn sweep(node: Arc<Node>) -> Result<HasMore> {
    if stored::due(&node.log.db, node.log.clock.now(), 1).await?.is_empty() {
        return Ok(false);
    }
    let (writer, began) = (&node.log.writer, Instant::now());
    let round = match writer.decide(Origin::system("timer.fire"), timers::sweep()).await {
        Err(Error::Fault) => return sweep_one_by_one(&node).await.and(Err(Error::Fault)),
        round => round?,
    };
    if round == Round::Full && writer.has_callers() {
        let rest = tokio::time::sleep(began.elapsed().mul_f32(REST_FOR_CALLERS).min(REST_MAX));
        node.draining.run_until_cancelled(rest).await;
    }
    Ok(round == Round::Full)
}

/// Gives up the order across jobs, so that a fault in one holds up no other.
async fn sweep_one_by_one(node: &Node) -> Result {
    let due = stored::due(&node.log.db, node.log.clock.now(), COMMANDS_PER_ROUND).await?;
    let fired = due.iter().map(|&stored::Pending { holder, .. }| {
        node.log.writer.decide(Origin::system("timer.fire"), timers::sweep_only(holder))
    });
    join_all(fired).await.into_iter().collect()
}

/// Takes up the advances of test clocks, whose callers or nodes may be gone.
pub async fn advance(node: Arc<Node>) -> Result<HasMore> {
    let advancing = test_clocks::advancing(&node.log.db, ADVANCES_PER_ROUND).await?;
    let rounds = join_all(advancing.into_iter().map(|id| node.go_on_advancing(id))).await;
    Ok(rounds.into_iter().collect::<Result<Vec<_>>>()?.contains(&Round::Full))
}
