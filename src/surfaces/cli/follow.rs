//! Reading `GET /events/stream` across lost connections.
//!
//! The place to resume from is the last whole event handed out, so none is skipped or repeated. It is
//! sent as `after_event`, so a server that was restored meanwhile says so, and where to go on from.
//! Where the filters allow, each buyer's `buyer_seq` is checked too, and a gap is filled from the feed.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::Args;
use jobledger_schema::{Seq, event::EventType};
use reqwest::{Response, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use tokio::time::sleep;

use super::remote::{Refused, Remote};
use crate::{
    handlers::{self, stream::END_OF_PERIOD},
    rules::Code,
};

const RECONNECT_AFTER_MIN: Duration = Duration::from_millis(100);
const RECONNECT_AFTER_MAX: Duration = Duration::from_secs(5);

/// Which events a command follows.
#[derive(Args)]
pub struct Selection {
    /// Only these types, separated by commas; 'job.*' is a whole family
    #[arg(long, value_name = "TYPES", num_args = 1..)]
    types: Vec<String>,
    /// Only this job's events
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// Only this Service's events
    #[arg(long, value_name = "ID")]
    service: Option<String>,
    /// Only the events that concern this buyer
    #[arg(long, value_name = "ID")]
    buyer: Option<String>,
    /// Only what this key or session did
    #[arg(long, value_name = "ID")]
    actor: Option<String>,
    /// Only events from this date or time on
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only events before this date or time, and then stop
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The time zone of those [default: UTC]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
}

impl Selection {
    pub fn has_a_period(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }

    /// Its filters but the period, as text.
    pub fn subject(&self) -> String {
        let mut arguments = self.arguments();
        arguments.retain(|name, _| !["from", "to", "tz"].contains(&&**name));
        Value::from(arguments).to_string()
    }

    fn arguments(&self) -> Map<String, Value> {
        let types = Some(self.types.join(",")).filter(|_| !self.types.is_empty());
        let all = [
            ("types", &types),
            ("job", &self.job),
            ("service", &self.service),
            ("buyer", &self.buyer),
            ("actor", &self.actor),
            ("from", &self.from),
            ("to", &self.until),
            ("tz", &self.tz),
        ];
        all.into_iter().filter_map(|(name, it)| Some((name.into(), it.clone()?.into()))).collect()
    }
}

/// Where a follower starts.
pub enum Start {
    Now,
    After(Seq),
    /// After the event with this id.
    AfterEvent(String),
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
    pub actor_name: Option<String>,
    buyer: Option<String>,
    buyer_seq: Option<Seq>,
    /// As the server sent it.
    #[serde(skip)]
    pub json: String,
}

impl Event {
    fn parse(json: String) -> anyhow::Result<Self> {
        let event = serde_json::from_str(&json).context("the server sent what is not an event")?;
        Ok(Self { json, ..event })
    }
}

pub struct Follower {
    remote: Remote,
    arguments: Map<String, Value>,
    connection: Connection,
    /// The seq and `buyer_seq` of each buyer's last event. `None` where the filters make gaps of their own.
    counts: Option<HashMap<String, (Seq, Seq)>>,
    ready: VecDeque<Event>,
}

impl Follower {
    /// Only this first connection must succeed: a wrong address or key is told at once.
    pub async fn start(
        remote: Remote,
        selection: &Selection,
        start: Start,
    ) -> anyhow::Result<Self> {
        let mut arguments = selection.arguments();
        let is_whole =
            ["types", "job", "service", "actor"].iter().all(|it| !arguments.contains_key(*it));
        let may_be_lost = matches!(start, Start::AfterEvent(_));
        arguments.extend(match start {
            Start::Now => from_now_on(&remote).await?,
            Start::After(seq) => Map::from_iter([("after".into(), seq.into())]),
            Start::AfterEvent(id) => Map::from_iter([("after_event".into(), id.into())]),
        });
        let place = match arguments.get("after") {
            Some(seq) => format!("seq {seq}"),
            None => arguments["after_event"].as_str().unwrap_or_default().into(),
        };
        let connection = match Connection::open(&remote, &arguments).await {
            Err(error) if may_be_lost && go_back(&mut arguments, &error) => {
                Connection::open(&remote, &arguments).await?
            }
            opened => opened?,
        };
        tracing::info!("following {} after {place}", remote.url);
        Ok(Self {
            remote,
            arguments,
            connection,
            counts: is_whole.then(HashMap::new),
            ready: VecDeque::new(),
        })
    }

    /// For a reader that needs the log's own order, which an event that fills a gap would break.
    pub fn leaving_gaps(self) -> Self {
        Self { counts: None, ..self }
    }

    /// Waits for the next event, or gives `None` at the end of the period. It fails only on what trying
    /// again would not change.
    pub async fn next(&mut self) -> anyhow::Result<Option<Event>> {
        while self.ready.is_empty() {
            match self.connection.next_line().await {
                None => self.reconnect().await?,
                Some(line) if line == END_OF_PERIOD => return Ok(None),
                Some(line) => {
                    if let Some(json) = line.strip_prefix("data: ") {
                        self.take(Event::parse(json.into())?).await?;
                    }
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn take(&mut self, event: Event) -> anyhow::Result<()> {
        self.arguments.insert("after".into(), event.seq.into());
        self.arguments.insert("after_event".into(), event.id.clone().into());
        if let Some(counts) = &mut self.counts {
            // A restore takes the counts back with it.
            if event.kind == EventType::LogRestored.as_str() {
                counts.clear();
            }
            if let Some((buyer, number)) = event.buyer.as_ref().zip(event.buyer_seq)
                && let Some(last) = counts.insert(buyer.clone(), (event.seq, number))
                && last.1 + 1 < number
            {
                tracing::warn!(
                    "{buyer}'s events went from {} to {number}: reading those between",
                    last.1
                );
                self.ready.extend(between(&self.remote, buyer, last, number).await?);
            }
        }
        self.ready.push_back(event);
        Ok(())
    }

    async fn reconnect(&mut self) -> anyhow::Result<()> {
        tracing::warn!("the stream ended; reconnecting");
        let mut pause = RECONNECT_AFTER_MIN;
        self.connection = loop {
            sleep(pause).await;
            match Connection::open(&self.remote, &self.arguments).await {
                Ok(connection) => break connection,
                Err(error) if go_back(&mut self.arguments, &error) => {}
                Err(error) if Refused::is_final(&error) => return Err(error),
                Err(error) => tracing::debug!("{error:#}"),
            }
            pause = RECONNECT_AFTER_MAX.min(pause * 2);
        };
        tracing::info!(
            "following again after seq {}",
            self.arguments.get("after").unwrap_or_default()
        );
        Ok(())
    }
}

/// A buyer's events after its `last` seq and `buyer_seq`, and before the one numbered `next`.
async fn between(
    remote: &Remote,
    buyer: &str,
    last: (Seq, Seq),
    next: Seq,
) -> anyhow::Result<Vec<Event>> {
    #[derive(Deserialize)]
    struct Page {
        data: Vec<Box<RawValue>>,
        has_more: bool,
        next_seq: Seq,
    }
    let (mut after, mut wanted, mut found) = (last.0, last.1 + 1, Vec::new());
    while wanted < next {
        let arguments = [
            ("after", after.into()),
            ("buyer", buyer.into()),
            ("limit", 100.into()),
            ("seek", true.into()),
        ];
        let arguments = Map::from_iter(arguments.map(|(name, value)| (name.into(), value)));
        let page: Page =
            match remote.json(remote.request(&handlers::events::LIST, &arguments)).await {
                Err(error) if !Refused::is_final(&error) => {
                    tracing::warn!("{error:#}");
                    sleep(RECONNECT_AFTER_MAX).await;
                    continue;
                }
                page => page?,
            };
        for json in page.data {
            let event = Event::parse(json.get().into())?;
            if wanted < next && event.buyer_seq == Some(wanted) {
                found.push(event);
                wanted += 1;
            }
        }
        ensure!(wanted == next || page.has_more, "the feed lacks event {wanted} of {buyer}");
        after = page.next_seq;
    }
    Ok(found)
}

/// If the stream was refused because of a restore, moves to where it is intact. `log.restored` comes next.
fn go_back(arguments: &mut Map<String, Value>, error: &anyhow::Error) -> bool {
    let Some(after) = intact_through(error) else { return false };
    tracing::warn!("the events after seq {after} are lost: {error}");
    arguments.insert("after".into(), after.into());
    arguments.remove("after_event");
    true
}

fn intact_through(error: &anyhow::Error) -> Option<Seq> {
    let refusal: Value = error.downcast_ref::<Refused>()?.body.parse().ok()?;
    let after = refusal["next"]["arguments"]["after"].as_i64();
    after.filter(|&after| after > 0 && refusal["code"] == Code::LogDiverged.as_str())
}

async fn from_now_on(remote: &Remote) -> anyhow::Result<Map<String, Value>> {
    let newest = remote.call(&handlers::events::LIST, &handlers::events::newest()).await?;
    handlers::events::from_now_on(&newest)
        .with_context(|| format!("{} is not a jobledger", remote.url))
}

struct Connection {
    response: Response,
    lines: VecDeque<String>,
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
        Ok(Self { response, lines: VecDeque::new(), unfinished_line: Vec::new() })
    }

    /// The next whole line. `None` is a lost connection.
    async fn next_line(&mut self) -> Option<String> {
        while self.lines.is_empty() {
            let chunk = self.response.chunk().await.ok()??;
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                self.unfinished_line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let line = String::from_utf8_lossy(&self.unfinished_line);
                    self.lines.push_back(line.trim_end().into());
                    self.unfinished_line.clear();
                }
            }
        }
        self.lines.pop_front()
    }
}
