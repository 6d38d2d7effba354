//! Reading `GET /events/stream` across lost connections.
//!
//! The place to resume from is the last whole event handed out, so none is skipped or repeated. It is
//! sent as `after_event`, so a server that was restored meanwhile says so, and where to go on from.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use jobledger_schema::{Role, Seq};
use reqwest::{Response, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::sleep;

use super::remote::{Refused, Remote, Target};
use crate::{handlers, rules::Code};

const RECONNECT_AFTER_MIN: Duration = Duration::from_millis(100);
const RECONNECT_AFTER_MAX: Duration = Duration::from_secs(5);

/// Which events a command follows.
#[derive(Args)]
pub struct Selection {
    /// Start after this seq; 0 is the beginning [default: now]
    #[arg(long, value_name = "SEQ", value_parser = clap::value_parser!(Seq).range(0..))]
    after: Option<Seq>,
    /// Only these types, separated by commas; 'job.*' is a whole family
    #[arg(long, value_name = "TYPES", num_args = 1..)]
    types: Vec<String>,
    /// Only this job's events
    #[arg(long, value_name = "ID")]
    job: Option<String>,
}

/// Its names stay text, so that a newer server's types pass through.
#[derive(Deserialize)]
pub struct Event {
    pub id: String,
    pub seq: Seq,
    #[serde(rename = "type")]
    pub kind: String,
    pub created: String,
    pub job: Option<String>,
    /// As the server sent it.
    #[serde(skip)]
    pub json: String,
}

pub struct Follower {
    remote: Remote,
    arguments: Map<String, Value>,
    connection: Connection,
}

impl Follower {
    /// Only this first connection must succeed: a wrong address or key is told at once.
    pub async fn start(target: &Target, selection: Selection) -> anyhow::Result<Self> {
        let remote = target.find(Role::Buyer)?;
        let after = match selection.after {
            Some(after) => after,
            None => head_seq(&remote).await?,
        };
        let types = Some(selection.types.join(",")).filter(|_| !selection.types.is_empty());
        let arguments = Map::from_iter([
            ("after".into(), after.into()),
            ("types".into(), types.into()),
            ("job".into(), selection.job.into()),
        ]);
        let connection = Connection::open(&remote, &arguments).await?;
        tracing::info!("following {} after seq {after}", remote.url);
        Ok(Self { remote, arguments, connection })
    }

    /// Waits for the next event. It fails only on a refusal that trying again would not change.
    pub async fn next(&mut self) -> anyhow::Result<Event> {
        loop {
            let Some(json) = self.connection.next_data().await else {
                self.reconnect().await?;
                continue;
            };
            let event: Event = serde_json::from_str(&json).context("a frame is not an event")?;
            self.arguments.insert("after".into(), event.seq.into());
            self.arguments.insert("after_event".into(), event.id.clone().into());
            return Ok(Event { json, ..event });
        }
    }

    async fn reconnect(&mut self) -> anyhow::Result<()> {
        tracing::warn!("the stream ended; reconnecting");
        let mut pause = RECONNECT_AFTER_MIN;
        self.connection = loop {
            sleep(pause).await;
            match Connection::open(&self.remote, &self.arguments).await {
                Ok(connection) => break connection,
                Err(error) if let Some(after) = intact_through(&error) => {
                    tracing::warn!("the events after seq {after} are lost: {error}");
                    self.arguments.insert("after".into(), after.into());
                    self.arguments.remove("after_event");
                }
                Err(error) if Refused::is_final(&error) => return Err(error),
                Err(error) => tracing::debug!("{error:#}"),
            }
            pause = RECONNECT_AFTER_MAX.min(pause * 2);
        };
        tracing::info!("following again after seq {}", self.arguments["after"]);
        Ok(())
    }
}

/// Where to go on from, if the stream was refused because of a restore. `log.restored` comes next.
fn intact_through(error: &anyhow::Error) -> Option<Seq> {
    let refusal: Value = error.downcast_ref::<Refused>()?.body.parse().ok()?;
    let after = refusal["next"]["arguments"]["after"].as_i64();
    after.filter(|&after| after > 0 && refusal["code"] == Code::LogDiverged.as_str())
}

async fn head_seq(remote: &Remote) -> anyhow::Result<Seq> {
    let operation = &handlers::events::LIST;
    let page = remote.call(operation, &Map::from_iter([("limit".into(), 1.into())])).await?;
    page["head_seq"].as_i64().with_context(|| format!("{} is not a jobledger", remote.url))
}

struct Connection {
    response: Response,
    data: VecDeque<String>,
    unfinished_line: Vec<u8>,
}

impl Connection {
    async fn open(remote: &Remote, arguments: &Map<String, Value>) -> anyhow::Result<Self> {
        let operation = &handlers::events::STREAM;
        let response = remote.send(remote.request(operation, arguments)).await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_stream =
            content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        ensure!(is_stream, "{} is not a jobledger", remote.url);
        Ok(Self { response, data: VecDeque::new(), unfinished_line: Vec::new() })
    }

    /// The next `data` line, which is always one whole event. `None` is a lost connection.
    async fn next_data(&mut self) -> Option<String> {
        while self.data.is_empty() {
            let chunk = self.response.chunk().await.ok()??;
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                self.unfinished_line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let line = String::from_utf8_lossy(&self.unfinished_line);
                    self.data.extend(line.trim_end().strip_prefix("data: ").map(String::from));
                    self.unfinished_line.clear();
                }
            }
        }
        self.data.pop_front()
    }
}
