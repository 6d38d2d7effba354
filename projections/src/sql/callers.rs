//! Queries made for a caller: taking turns at the pool, and stopping when the caller has gone.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_postgres::CancelToken;

use super::{Closing, Error, Result};

const TURN_WAIT_MAX: Duration = Duration::from_secs(5);
const CANCEL_WAIT_MAX: Duration = Duration::from_secs(2);

tokio::task_local! {
    static TURNS: Turns;
}

/// Lets one caller's work hold only so many connections. The rest of it queues here, and so not
/// ahead of other callers in the pool's own queue.
#[derive(Clone)]
pub struct Turns(Arc<Semaphore>);

pub(super) type Turn = Option<OwnedSemaphorePermit>;

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self(Arc::new(Semaphore::new(at_once)))
    }

    /// Has each session that `work` opens take a turn. A task that it spawns takes none.
    pub fn taken_by<Work: Future>(
        &self,
        work: Work,
    ) -> impl Future<Output = Work::Output> + use<Work> {
        TURNS.scope(self.clone(), work)
    }

    /// The same, for one poll of a stream.
    pub fn during<T>(&self, poll: impl FnOnce() -> T) -> T {
        TURNS.sync_scope(self.clone(), poll)
    }

    pub(super) async fn wait() -> Result<Turn> {
        let Ok(Self(turns)) = TURNS.try_with(Self::clone) else { return Ok(None) };
        Ok(timeout(TURN_WAIT_MAX, turns.acquire_owned()).await.or(Err(Error::Crowded))?.ok())
    }
}

/// Sends a cancel request, with whatever TLS the connection took.
pub type Canceler = Arc<dyn Fn(CancelToken) -> BoxFuture<'static, ()> + Send + Sync>;

/// Stops a query that nobody waits for. Closing its connection would not: PostgreSQL notices that
/// only when it has something to send.
///
/// The connection keeps its place in the pool meanwhile, so hanging up starts no more backends. It is
/// never used again, so a request that comes late hits no other query.
pub(super) async fn cancel(connection: Closing, canceler: Canceler, _turn: Turn) {
    let Some(client) = &connection.0 else { return };
    let stopped = async {
        canceler(client.cancel_token()).await;
        client.check_connection().await
    };
    timeout(CANCEL_WAIT_MAX, stopped).await.ok();
}
