//! Carrying out erasures, oldest first. One that a crash cut short is still pending, and so is next.
//!
//! One that only waits for objects to be deleted is passed over, so a bucket that is down holds up no other.

use std::sync::Arc;

use jobledger_projections::erasures;

use super::HasMore;
use crate::{
    log::{self, storage},
    operations::Node,
    rules::{Origin, Result, erasure},
};

pub async fn carry_out(node: Arc<Node>) -> Result<HasMore> {
    let db = &node.log.db;
    if erasures::oldest_pending(db, &[]).await?.is_none() {
        return Ok(false);
    }
    let waiting = storage::awaiting_erasures(db).await?;
    let Some(pending) = erasures::oldest_pending(db, &waiting).await? else { return Ok(false) };
    let mut session = db.session().await?;
    let removal = log::erasure::remove(&mut session, Some(&node.log.secrets), &pending);
    let Some(awaited) = node.draining.run_until_cancelled(removal).await.transpose()? else {
        return Ok(false);
    };
    drop(session);
    if let Some(file) = awaited {
        storage::have_erasure_wait(db, pending.seq, file).await?;
        return Ok(true);
    }
    node.log
        .writer
        .decide(Origin::system("erasure.complete"), erasure::complete(pending.seq))
        .await?;
    Ok(true)
}
