//! A webhook receiver on loopback, which keeps every request and answers as the test tells it to.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Instant,
};

use jobledger_webhooks::Verifier;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
};

use super::{Client, eventually, text, with};

/// One request.
#[derive(Debug, Clone)]
pub struct Received {
    pub at: Instant,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub event: Value,
    pub seq: u64,
    /// How many requests for this event have come, this one included.
    pub attempt: usize,
    /// What it was, or will be, answered.
    pub status: u16,
}

impl Received {
    /// Whether both signatures are `secret`'s. They must agree.
    pub fn is_signed_by(&self, secret: &str) -> bool {
        let (verifier, h) = (Verifier::new([secret.parse().unwrap()]), &self.headers);
        let verdict = verifier.verify(&h["services-signature"], &self.body);
        let [id, time, signature] =
            ["id", "timestamp", "signature"].map(|it| &h[&format!("webhook-{it}")]);
        assert_eq!(verifier.verify_standard(id, time, signature, &self.body), verdict);
        verdict.is_ok()
    }
}

/// An answer. A bare status converts into one.
#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub header: Option<(&'static str, String)>,
    pub body: String,
    /// Not sent until [`Receiver::release`].
    pub held: bool,
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Self { status, ..Self::default() }
    }
}

type Policy = Box<dyn FnMut(&Received) -> Reply + Send>;

struct Shared {
    policy: Mutex<Policy>,
    requests: Mutex<Vec<Received>>,
    released: watch::Sender<bool>,
}

pub struct Receiver {
    pub url: String,
    shared: Arc<Shared>,
    socket: Option<TcpSocket>,
    listening: JoinSet<()>,
}

impl Receiver {
    /// Answers 200 to everything.
    pub fn start() -> Self {
        Self::answering(|_| 200)
    }

    pub fn answering<R: Into<Reply>>(policy: impl FnMut(&Received) -> R + Send + 'static) -> Self {
        let mut receiver = Self::closed();
        receiver.answer(policy);
        receiver.open();
        receiver
    }

    /// Holds its port, but refuses connections until [`Receiver::open`].
    pub fn closed() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let shared = Shared {
            policy: Mutex::new(Box::new(|_| 200.into())),
            requests: Mutex::default(),
            released: watch::Sender::new(false),
        };
        let url = format!("http://{}/webhooks", socket.local_addr().unwrap());
        Self { url, shared: Arc::new(shared), socket: Some(socket), listening: JoinSet::new() }
    }

    pub fn open(&mut self) {
        let listener = self.socket.take().unwrap().listen(1024).unwrap();
        let shared = self.shared.clone();
        self.listening.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, shared.clone()));
            }
        });
    }

    pub fn answer<R: Into<Reply>>(&self, mut policy: impl FnMut(&Received) -> R + Send + 'static) {
        *self.shared.policy.lock().unwrap() = Box::new(move |request| policy(request).into());
    }

    /// Sends the replies that are held, and holds no more.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    pub fn requests(&self) -> Vec<Received> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The requests since this was last called, which then count for nothing else.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }

    /// The seq of each request, in order of arrival.
    pub fn seqs(&self) -> Vec<u64> {
        self.shared.requests.lock().unwrap().iter().map(|request| request.seq).collect()
    }

    /// Waits until at least `count` requests have come, and gives them all.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        let enough = async || (self.seqs().len() >= count).then(|| self.requests());
        eventually(&format!("{count} webhook requests"), enough).await
    }
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (mut headers, mut line) = (BTreeMap::new(), String::new());
        while line != "\r\n" {
            line.clear();
            if stream.read_line(&mut line).await? == 0 {
                return Ok(());
            }
            let header = line.trim_end().split_once(": ");
            headers.extend(header.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut body).await?;

        let Reply { status, header, body, held } = shared.receive(headers, body);
        if held {
            shared.released.subscribe().wait_for(|released| *released).await.unwrap();
        }
        let header = header.map(|(name, value)| format!("{name}: {value}\r\n")).unwrap_or_default();
        let length = body.len();
        let reply =
            format!("HTTP/1.1 {status} X\r\n{header}content-length: {length}\r\n\r\n{body}");
        stream.write_all(reply.as_bytes()).await?;
    }
}

impl Shared {
    fn receive(&self, headers: BTreeMap<String, String>, body: Vec<u8>) -> Reply {
        let event: Value = serde_json::from_slice(&body).unwrap_or_default();
        let seq = event["seq"].as_u64().unwrap_or_default();
        let mut requests = self.requests.lock().unwrap();
        let attempt = 1 + requests.iter().filter(|earlier| earlier.seq == seq).count();
        let request =
            Received { at: Instant::now(), headers, body, event, seq, attempt, status: 0 };
        let reply = self.policy.lock().unwrap()(&request);
        requests.push(Received { status: reply.status, ..request });
        reply
    }
}

/// A watch that a test made.
pub struct Watch {
    pub id: String,
    pub secret: String,
    /// `/watches/<id>`
    pub path: String,
}

impl Client {
    /// Creates a watch on `receiver`, with any other `fields`.
    pub async fn watch(&self, receiver: &Receiver, fields: Value) -> Watch {
        let body = with(serde_json::json!({"url": receiver.url}), fields);
        let watch = self.post("/watches", body).await.expect(201);
        let [id, secret] = ["id", "secret"].map(|name| text(&watch[name]).to_owned());
        Watch { path: format!("/watches/{id}"), id, secret }
    }

    /// Waits until a watch's `field` is `value`, and gives the watch.
    pub async fn watch_when(&self, watch: &Watch, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        eventually(&format!("a watch's {field} to be {value}"), async || {
            Some(self.get(&watch.path).await.expect(200)).filter(|watch| watch[field] == value)
        })
        .await
    }

    /// Waits until every delivery of a watch has been recorded as settled, and gives the watch.
    pub async fn drained(&self, watch: &Watch) -> Value {
        self.watch_when(watch, "pending", 0).await
    }
}
