//! Those who follow the log: feed readers, which move to another node whenever they are let down,
//! and webhook receivers, which turn some requests away.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures_util::future::join_all;
use reqwest::{Method, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    calls::Callers,
    history::{Event, Lost},
};
use crate::support::{Client, PATIENCE, Received, Receiver, Watch};

const PAUSE: Duration = Duration::from_millis(200);
/// Shorter than a stream's keep-alive, so that readers also change nodes when all is well.
const SILENCE_MAX: Duration = Duration::from_secs(3);
const ONE_WEBHOOK_REFUSED_IN: u64 = 97;

const RESTORED: &str = "log.restored";

/// The events of the last log, and of each that was lost.
type Ever<'a> = HashMap<Sighting, &'a Event>;

/// What names an event.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
struct Sighting {
    seq: u64,
    id: String,
}

impl From<&Event> for Sighting {
    fn from(event: &Event) -> Self {
        Self { seq: event.seq, id: event.id.clone() }
    }
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Sighting>,
    next_seq: u64,
    has_more: bool,
}

struct Reader {
    name: &'static str,
    client: Client,
    /// `None` for an operator.
    buyer: Option<String>,
    streams: bool,
    after: Cell<u64>,
    seen: RefCell<Vec<Sighting>>,
    /// Each seq that a `log_diverged` sent it back to, and the events that it then dropped.
    sent_back: RefCell<Vec<(u64, Vec<Sighting>)>>,
}

impl Reader {
    /// It sends only a seq, and believes a refusal's `next`.
    async fn send(&self, request: RequestBuilder) -> Option<Response> {
        let response = timeout(SILENCE_MAX, request.send()).await.ok()?.ok()?;
        if response.status() != 409 {
            return response.error_for_status().ok();
        }
        let refusal: Value = serde_json::from_slice(&response.bytes().await.ok()?).unwrap();
        let after = refusal["next"]["arguments"]["after"].as_u64().unwrap();
        let dropped = self.seen.borrow_mut().extract_if(.., |it| it.seq > after).collect();
        self.sent_back.borrow_mut().push((after, dropped));
        self.after.set(after);
        None
    }

    async fn follow(&self, callers: &Callers) {
        loop {
            let client = self.client.at(&callers.any_node().await.1);
            if self.streams {
                self.stream(&client).await;
            } else {
                while self.read_page(&client).await == Some(true) {}
            }
            sleep(PAUSE).await;
        }
    }

    /// Whether there is more.
    async fn read_page(&self, client: &Client) -> Option<bool> {
        let path = format!("/events?after={}&limit=100&wait=1", self.after.get());
        let response = self.send(client.request(Method::GET, &path).timeout(SILENCE_MAX)).await?;
        let body = response.bytes().await.ok()?;
        let page: Page = serde_json::from_slice(&body).unwrap();
        self.seen.borrow_mut().extend(page.data);
        self.after.set(page.next_seq);
        Some(page.has_more)
    }

    async fn stream(&self, client: &Client) -> Option<()> {
        let request = client.request(Method::GET, "/events/stream");
        let mut response = self.send(request.header("last-event-id", self.after.get())).await?;
        let mut unread = Vec::new();
        loop {
            unread.extend_from_slice(&timeout(SILENCE_MAX, response.chunk()).await.ok()?.ok()??);
            let rest = unread.split_off(memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1));
            let lines = String::from_utf8(std::mem::replace(&mut unread, rest)).unwrap();
            for data in lines.lines().filter_map(|line| line.strip_prefix("data: ")) {
                let event: Sighting = serde_json::from_str(data).unwrap();
                self.after.set(event.seq);
                self.seen.borrow_mut().push(event);
            }
        }
    }

    fn owed<'a>(&self, log: &'a [Event]) -> impl DoubleEndedIterator<Item = &'a Event> {
        log.iter().filter(|event| event.is_shown_to(self.buyer.as_deref()))
    }

    /// It must have read the log as it is, from the start and at least `through` a seq. It may be sent
    /// back only to a restore, and have dropped only what some log once had.
    fn check(&self, log: &[Event], ever: &Ever, through: u64) -> Option<String> {
        let (name, seen) = (self.name, self.seen.borrow());
        for (after, dropped) in self.sent_back.borrow().iter() {
            if !ever.values().any(|it| it.kind == RESTORED && it.seq == after + 1) {
                return Some(format!(
                    "feed differs: {name} was sent back to {after}, for no restore"
                ));
            }
            if let Some(stray) = dropped.iter().find(|it| !ever.contains_key(it)) {
                return Some(format!("feed differs: {name} saw {stray:?}, which no log had"));
            }
        }
        let mut owed = self.owed(log).map(Sighting::from);
        for saw in seen.iter() {
            let expected = owed.next();
            if expected.as_ref() != Some(saw) {
                return Some(format!("feed differs: {name} saw {saw:?}, the log has {expected:?}"));
            }
        }
        let missed = owed.next().filter(|next| next.seq <= through)?;
        Some(format!("feed differs: {name} never saw {missed:?}"))
    }
}

struct Hook {
    name: &'static str,
    client: Client,
    buyer: Option<String>,
    /// What the types that it watches start with.
    family: &'static str,
    /// `job` or `seq`.
    ordering: &'static str,
    watch: Watch,
    receiver: Receiver,
    /// Those that it answered with 200, as they came.
    accepted: RefCell<Vec<Sighting>>,
}

impl Hook {
    async fn create(
        name: &'static str,
        (buyer, client): (Option<String>, Client),
        family: &'static str,
        ordering: &'static str,
    ) -> Self {
        let mut requests = 0;
        let receiver = Receiver::answering(move |_| {
            requests += 1;
            if requests % ONE_WEBHOOK_REFUSED_IN == 0 { 503 } else { 200 }
        });
        let fields = json!({"types": [format!("{family}*")], "ordering": ordering, "after": 0});
        let watch = client.watch(&receiver, fields).await;
        let accepted = RefCell::default();
        Self { name, client, buyer, family, ordering, watch, receiver, accepted }
    }

    fn collect(&self) {
        let accepted = self.receiver.take().into_iter().filter(|request| request.status == 200);
        let sighting = |request: Received| Sighting {
            seq: request.seq,
            id: request.headers["webhook-id"].clone(),
        };
        self.accepted.borrow_mut().extend(accepted.map(sighting));
    }

    /// It must have every event `through` a seq, in its order, and none that no log had. Each
    /// `log.restored` is owed, and so tells it of any that are lost.
    fn check(&self, log: &[Event], ever: &Ever, through: u64) -> Vec<String> {
        let is_owed = |event: &&Event| {
            event.is_shown_to(self.buyer.as_deref())
                && (event.kind.starts_with(self.family) || event.kind == RESTORED)
        };
        let owed: HashMap<Sighting, _> =
            log.iter().filter(is_owed).map(|it| (it.into(), it)).collect();
        let (name, accepted, mut findings) = (self.name, self.accepted.borrow(), Vec::new());
        let (mut had, mut lanes) = (HashSet::new(), HashMap::new());
        for got in accepted.iter().filter(|got| had.insert(*got)) {
            let Some(event) = owed.get(got) else {
                if ever.get(got).filter(|it| is_owed(it)).is_none() {
                    findings.push(format!("stray webhook: {name} got {got:?}"));
                }
                continue;
            };
            let lane =
                event.job.as_ref().or(event.buyer.as_ref()).filter(|_| self.ordering == "job");
            if let Some(later) = lanes.insert(lane, got.seq).filter(|&seq| seq > got.seq) {
                let seq = got.seq;
                findings.push(format!("webhook out of order: {name} got seq {seq} after {later}"));
            }
        }
        let due = log.iter().filter(is_owed).filter(|event| event.seq <= through);
        for Event { seq, kind, .. } in due.filter(|&event| !had.contains(&Sighting::from(event))) {
            findings.push(format!("webhook missing: {name} never accepted seq {seq} ({kind})"));
        }
        findings
    }
}

pub struct Followers {
    readers: [Reader; 3],
    hooks: [Hook; 3],
}

impl Followers {
    pub async fn new(callers: &Callers) -> Self {
        let operator = || (None, callers.operator.clone());
        let buyer = |index: usize| {
            let (id, client) = callers.buyers[index].clone();
            (Some(id), client)
        };
        let reader = |name, (buyer, client), streams| {
            let (after, seen, sent_back) = Default::default();
            Reader { name, client, buyer, streams, after, seen, sent_back }
        };
        let readers = [
            reader("the operator's pages", operator(), false),
            reader("a buyer's pages", buyer(0), false),
            reader("a buyer's stream", buyer(1), true),
        ];
        let hooks = [
            Hook::create("the operator's watch", operator(), "payment.", "job").await,
            Hook::create("a buyer's watch by job", buyer(2), "", "job").await,
            Hook::create("a buyer's watch by seq", buyer(3), "job.", "seq").await,
        ];
        Self { readers, hooks }
    }

    /// Follows for as long as it is polled.
    pub async fn follow(&self, callers: &Callers) {
        let collect = async {
            loop {
                self.hooks.iter().for_each(Hook::collect);
                sleep(PAUSE).await;
            }
        };
        tokio::join!(join_all(self.readers.iter().map(|reader| reader.follow(callers))), collect);
    }

    /// Waits until the readers have passed the end of `log`, and the ledger says that it has no
    /// webhook left to send. Giving up is a finding, and the checks then say what is missing.
    pub async fn catch_up(&self, log: &[Event], address: &str) -> Option<String> {
        let caught_up = async {
            for reader in &self.readers {
                let last = Sighting::from(reader.owed(log).next_back().unwrap());
                while !reader.seen.borrow().iter().rev().any(|it| *it == last) {
                    sleep(PAUSE).await;
                }
            }
            for hook in &self.hooks {
                while hook.client.at(address).get(&hook.watch.path).await.json["pending"] != 0 {
                    sleep(PAUSE).await;
                }
            }
        };
        let waited = timeout(PATIENCE, caught_up).await;
        self.hooks.iter().for_each(Hook::collect);
        waited.err().map(|_| format!("stuck: a reader or a watch is behind after {PATIENCE:?}"))
    }

    pub fn check(&self, log: &[Event], lost: &[Lost], through: u64) -> Vec<String> {
        let ever =
            lost.iter().flat_map(|it| &it.log).chain(log).map(|it| (it.into(), it)).collect();
        let feeds = self.readers.iter().filter_map(|reader| reader.check(log, &ever, through));
        feeds.chain(self.hooks.iter().flat_map(|hook| hook.check(log, &ever, through))).collect()
    }

    pub fn summary(&self) -> String {
        let read: usize = self.readers.iter().map(|reader| reader.seen.borrow().len()).sum();
        let (mut accepted, mut distinct) = (0, 0);
        for hook in &self.hooks {
            accepted += hook.accepted.borrow().len();
            distinct += hook.accepted.borrow().iter().collect::<HashSet<_>>().len();
        }
        let sent_back: usize = self.readers.iter().map(|it| it.sent_back.borrow().len()).sum();
        format!(
            "{read} events read, {sent_back} cursors refused, {distinct} webhooks and {} duplicates",
            accepted - distinct
        )
    }
}
