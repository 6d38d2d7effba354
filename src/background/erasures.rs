//! Carrying out erasures, oldest first. One that a crash cut short is still pending, and so is next.

use std::sync::Arc;

use jobledger_projections::erasures;

use super::HasMore;
use crate::{
    log,
    operations::Node,
    rules::{Origin, Result, erasure},
};

pub async fn carry_out(node: Arc<Node>) -> Result<HasMore> {
    let Some(pending) = erasures::oldest_pending(&node.log.db).await? else { return Ok(false) };
    let mut session = node.log.db.session().await?;
    let removal = log::erasure::remove(&mut session, Some(&node.log.secrets), &pending);
    if node.draining.run_until_cancelled(removal).await.transpose()?.is_none() {
        return Ok(false);
    }
    drop(session);
    node.log
        .writer
        .decide(Origin::system("erasure.complete"), erasure::complete(pending.seq))
        .await?;
    Ok(true)
}
