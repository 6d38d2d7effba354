//! A call whose body is a file's bytes, which reach its handler a piece at a time.

use std::{
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use jobledger_schema::event::facts::FileStored;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, timeout_at},
};

use super::{Context, Node, Request, Response, Row, call::call_carrying};
use crate::{
    log::chunks::{APPEND_EVERY, CHUNK_BYTES, Draft},
    rules::{Code, Refusal, Result, files::Arrived},
};

pub const FILE_BYTES_MAX: u64 = 100 << 20;
const UPLOADS_AT_ONCE_MAX: usize = 64;
/// With [`BYTES_PER_SECOND_MIN`], this keeps a trickle from holding a place for long.
const SLACK: Duration = Duration::from_secs(60);
const BYTES_PER_SECOND_MIN: u64 = 4 << 10;

static PLACES: Semaphore = Semaphore::const_new(UPLOADS_AT_ONCE_MAX);

pub(super) struct Upload {
    declared_bytes: Option<u64>,
    /// It closes only after the last byte, or after an error.
    pieces: Mutex<Option<mpsc::Receiver<Result<Bytes>>>>,
    /// Set once all has arrived. It tells a retry from another file under the same key.
    pub sha256: OnceLock<String>,
}

/// Calls a row that takes bytes. `body` is read no further than the handler asks.
pub async fn call_with_bytes(
    node: &Arc<Node>,
    row: &'static Row,
    request: Request,
    (declared_bytes, body): (Option<u64>, impl Stream<Item = Result<Bytes>>),
) -> Response {
    let (sender, pieces) = mpsc::channel(1);
    let pass_on = async move {
        let mut body = pin!(body);
        while let Ok(place) = sender.reserve().await
            && let Some(piece) = body.next().await
        {
            place.send(piece);
        }
        drop(sender);
        std::future::pending().await
    };
    let upload =
        Upload { declared_bytes, pieces: Mutex::new(Some(pieces)), sha256: OnceLock::new() };
    tokio::select! {
        response = call_carrying(node, row, request, Some(upload)) => response,
        never = pass_on => never,
    }
}

fn require_fit(bytes: u64) -> Result {
    let reason = format!("The file is over {} MiB.", FILE_BYTES_MAX >> 20);
    let too_large = Refusal { status: 413, ..Refusal::new(Code::BodyInvalid, reason) };
    if bytes > FILE_BYTES_MAX { Err(too_large) } else { Ok(()) }
}

impl Context {
    /// Takes in the call's bytes. Keep the draft until the command that stores them has answered.
    pub(super) async fn receive(&self, name: String) -> Result<(Draft, Arrived)> {
        let pieces = self.upload.as_ref().and_then(|it| Some((it, it.pieces.lock().ok()?.take()?)));
        let no_bytes = || Refusal::new(Code::BodyInvalid, "Send the file's bytes as an HTTP body.");
        let (upload, pieces) = pieces.ok_or_else(no_bytes)?;
        require_fit(upload.declared_bytes.unwrap_or(0))?;
        let busy = |_| Refusal::unavailable("Too many files are arriving. Try again shortly.");
        let _place = PLACES.try_acquire().map_err(busy)?;

        let mut draft = Draft::begin(self.log()).await?;
        let sha256 = copy(pieces, &mut draft).await?;
        if upload.declared_bytes.is_some_and(|declared| declared != draft.size) {
            return Err(Refusal::new(Code::BodyInvalid, "The file was cut off."));
        }
        upload.sha256.set(sha256.clone()).ok();
        let stored = FileStored { file: draft.id, ask: None, size: draft.size, sha256 };
        let arrived = Arrived { stored, name, kept_until: draft.kept_until };
        Ok((draft, arrived))
    }
}

/// Stores every piece, and returns their hash.
async fn copy(mut pieces: mpsc::Receiver<Result<Bytes>>, draft: &mut Draft) -> Result<String> {
    let (mut hash, mut chunk) = (Sha256::new(), Vec::with_capacity(CHUNK_BYTES));
    let (mut piece, mut patience, mut has_ended) = (Bytes::new(), SLACK, false);
    while !has_ended {
        let started = Instant::now();
        while chunk.len() < CHUNK_BYTES && !has_ended {
            if piece.is_empty() {
                let Ok(next) = timeout_at(started + APPEND_EVERY, pieces.recv()).await else {
                    break;
                };
                has_ended = next.is_none();
                piece = next.transpose()?.unwrap_or_default();
            }
            chunk.extend_from_slice(&piece.split_to(piece.len().min(CHUNK_BYTES - chunk.len())));
        }
        require_fit(draft.size + chunk.len() as u64)?;
        let earned = Duration::from_millis(chunk.len() as u64 * 1000 / BYTES_PER_SECOND_MIN);
        let too_slow =
            || Refusal::new(Code::BodyInvalid, "The file stopped arriving, or came too slowly.");
        patience =
            (patience + earned).checked_sub(started.elapsed()).ok_or_else(too_slow)?.min(SLACK);
        hash.update(&chunk);
        draft.append(&chunk).await?;
        chunk.clear();
    }
    Ok(hex::encode(hash.finalize()))
}
