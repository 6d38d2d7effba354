//! One attempt: a signed POST, over a connection that is kept for the next.
//!
//! The client takes no proxy and follows no redirect, since either would connect to an address
//! that the guard never saw.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use reqwest::{
    Client, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use super::{
    Headers, SigningSecret,
    guard::{self, Forbidden, Guard},
    schedule, trust,
};
use crate::{header, sign};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
/// The status has decided the attempt by then, so a body that dawdles is not waited for.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// A reply is read this far so that its connection can be used again.
const REPLY_READ_BYTES_MAX: usize = 8 * 1024;
const REPLY_KEPT_BYTES_MAX: usize = 256;
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_CONNECTIONS_PER_HOST_MAX: usize = 64;
/// How jobledger names itself in every request that it makes.
pub const USER_AGENT: &str = concat!("jobledger/", env!("CARGO_PKG_VERSION"));

/// What is sent: an event's id, and the bytes that are signed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub id: String,
    pub body: Bytes,
    /// Made up for a test.
    pub synthetic: bool,
}

/// Where a watch's messages go, and what goes with each.
#[derive(Debug, Clone)]
pub struct Destination {
    pub url: Url,
    pub secrets: Vec<SigningSecret>,
    /// The version that the receiver was written for.
    pub version: Option<String>,
    pub headers: Headers,
}

/// One request and what came of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exchange {
    pub started: SystemTime,
    pub duration: Duration,
    pub answer: Answer,
    /// The start of the reply, less any value of the destination's headers.
    pub reply: String,
    /// Why there was no status, for a person to read. Empty otherwise.
    pub cause: String,
    /// The wait that the reply asked for.
    pub retry_after: Option<Duration>,
}

/// The receiver's HTTP status, or why there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Status(u16),
    Fault(Fault),
}

/// Why a request got no status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The guard refused the address.
    Forbidden,
    /// The name did not resolve.
    Dns,
    /// No connection could be made.
    Connect,
    /// The handshake failed, or the certificate is not trusted.
    Tls,
    /// No status came in time.
    Timeout,
    /// The connection closed, or what came back was not HTTP.
    Broken,
}

impl Answer {
    /// Only a 2xx is.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Status(200..300))
    }
}

/// Sends signed messages to the destinations that its guard allows.
#[derive(Debug, Clone)]
pub struct Sender {
    guard: Guard,
    // The guard's verdict depends on the scheme, and a resolver is told only the name.
    https: Client,
    http: Client,
}

impl Sender {
    /// Trusts the system's root certificates, or those in `SSL_CERT_FILE`.
    pub fn new(guard: Guard) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trust::trusted_roots()?);
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let client = |https| {
            Client::builder()
                .tls_backend_preconfigured(tls.clone())
                .dns_resolver(Arc::new(GuardedResolver { guard: guard.clone(), https }))
                .no_proxy()
                .redirect(redirect::Policy::none())
                .http1_only()
                .timeout(ATTEMPT_TIMEOUT)
                .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
                .pool_max_idle_per_host(IDLE_CONNECTIONS_PER_HOST_MAX)
                .user_agent(USER_AGENT)
                .build()
                .map_err(io::Error::other)
        };
        Ok(Self { https: client(true)?, http: client(false)?, guard })
    }

    /// What says where it may send.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// Signs `message` with the secrets that are active at `now`, and posts it.
    pub async fn send(
        &self,
        to: &Destination,
        (message, is_replay): (Message, bool),
        now: SystemTime,
    ) -> Exchange {
        let stopwatch = Instant::now();
        let ((answer, retry_after, reply), cause) =
            match self.post(to, message, is_replay, now).await {
                Ok(response) => (read(response, &to.headers).await, String::new()),
                Err((fault, cause)) => ((Answer::Fault(fault), None, String::new()), cause),
            };
        Exchange { started: now, duration: stopwatch.elapsed(), answer, reply, cause, retry_after }
    }

    /// Gets a small document from an address that the guard allows, or says in a sentence why not.
    pub async fn fetch(
        &self,
        url: &Url,
        bytes_max: usize,
        time_max: Duration,
    ) -> Result<Vec<u8>, String> {
        let failed = |error: reqwest::Error| match fault(&error) {
            Fault::Forbidden => format!("it {}.", cause(&error)),
            Fault::Timeout => format!("it took over {time_max:?}."),
            _ => format!("{}.", cause(&error)),
        };
        let client = self.client_for(url).map_err(|cause| format!("it {cause}."))?;
        let request = client.get(url.clone()).header(ACCEPT, "application/json").timeout(time_max);
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        if response.status() != 200 {
            return Err(format!("it answered {}.", response.status()));
        }
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > bytes_max {
                return Err(format!("it is over {bytes_max} bytes."));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn client_for(&self, url: &Url) -> Result<&Client, Forbidden> {
        // An address written in the URL never reaches the resolver.
        self.guard.check_url(url)?;
        Ok(if url.scheme() == "https" { &self.https } else { &self.http })
    }

    async fn post(
        &self,
        Destination { url, secrets, version, headers }: &Destination,
        message: Message,
        is_replay: bool,
        now: SystemTime,
    ) -> Result<Response, (Fault, String)> {
        let client = self.client_for(url).map_err(|cause| (Fault::Forbidden, cause.to_string()))?;
        let mut request = client.post(url.clone()).headers(headers.0.clone());
        let active = secrets.iter().filter(|key| key.until.is_none_or(|until| now < until));
        let active = Vec::from_iter(active.map(|key| key.secret.clone()));
        let signatures = sign(&active, &message.id, SystemTime::now(), &message.body);
        for (name, value) in signatures.into_headers() {
            request = request.header(name, value);
        }
        for (name, value) in [
            (CONTENT_TYPE.as_str(), Some("application/json")),
            (header::SERVICES_VERSION, version.as_deref()),
            (header::SERVICES_REPLAY, is_replay.then_some("true")),
            (header::SERVICES_SYNTHETIC, message.synthetic.then_some("true")),
        ] {
            request = value.into_iter().fold(request, |request, it| request.header(name, it));
        }
        request.body(message.body).send().await.map_err(|error| (fault(&error), cause(&error)))
    }
}

async fn read(mut response: Response, sent: &Headers) -> (Answer, Option<Duration>, String) {
    let answer = Answer::Status(response.status().as_u16());
    let mut body = Vec::new();
    let reading = async {
        while body.len() < REPLY_READ_BYTES_MAX
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk[..chunk.len().min(REPLY_READ_BYTES_MAX)]);
        }
    };
    tokio::time::timeout(REPLY_TIMEOUT, reading).await.ok();
    let reply = sent.hide_in(&String::from_utf8_lossy(&body), REPLY_KEPT_BYTES_MAX);
    let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = header.and_then(|header| schedule::retry_after(header, SystemTime::now()));
    (answer, retry_after, reply)
}

fn cause(error: &reqwest::Error) -> String {
    let deepest = || trust::causes(error).last().map(ToString::to_string);
    trust::explain_tls(error).or_else(deepest).unwrap_or_default()
}

fn fault(error: &reqwest::Error) -> Fault {
    for cause in trust::causes(error) {
        if cause.is::<Forbidden>() {
            return Fault::Forbidden;
        } else if cause.is::<Unresolved>() {
            return Fault::Dns;
        } else if cause.is::<rustls::Error>() {
            return Fault::Tls;
        }
    }
    if error.is_timeout() {
        Fault::Timeout
    } else if error.is_connect() {
        Fault::Connect
    } else {
        Fault::Broken
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the name did not resolve")]
struct Unresolved;

/// Hands the client only addresses that the guard allows, so there is no gap between check and use.
struct GuardedResolver {
    guard: Guard,
    https: bool,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (guard, https) = (self.guard.clone(), self.https);
        Box::pin(async move {
            let addresses = guard::look_up(name.as_str()).await.or(Err(Unresolved))?;
            let allowed = guard.keep_allowed(addresses, https)?;
            Ok(Box::new(allowed.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// A loopback port that answers its first request with `reply`.
    fn answering(reply: String) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            assert_ne!(socket.read(&mut [0; 4096]).unwrap(), 0);
            socket.write_all(reply.as_bytes()).ok();
            socket.shutdown(std::net::Shutdown::Write).ok();
            io::copy(&mut socket, &mut io::sink()).ok();
        });
        port
    }

    async fn send(exempt: Option<&str>, url: String) -> Exchange {
        let sender = Sender::new(Guard::new(false, exempt.map(|range| range.parse().unwrap())));
        let message = Message { id: "evt_1".into(), body: "{}".into(), synthetic: false };
        let (secrets, version, headers) = Default::default();
        let to = Destination { url: url.parse().unwrap(), secrets, version, headers };
        sender.unwrap().send(&to, (message, false), SystemTime::now()).await
    }

    const LOOPBACK: Option<&str> = Some("127.0.0.1/32");

    #[tokio::test]
    async fn the_guard_is_asked_about_the_address_connected_to() {
        let port = answering("HTTP/1.1 204 No Content\r\n\r\n".into());
        for host in ["127.0.0.1", "localhost"] {
            let exchange = send(None, format!("http://{host}:{port}/")).await;
            assert_eq!(exchange.answer, Answer::Fault(Fault::Forbidden), "{host}");
        }
        // The one answer is still there, so nothing had connected.
        let exchange = send(LOOPBACK, format!("http://localhost:{port}/")).await;
        assert_eq!(exchange.answer, Answer::Status(204));
    }

    #[tokio::test]
    async fn a_failing_reply_gives_its_start_and_its_retry_after() {
        let head = "HTTP/1.1 503 Busy\r\nretry-after: 7\r\ncontent-length: 999999999\r\n\r\n";
        let port = answering(head.to_owned() + &"x".repeat(100_000));
        let exchange = send(LOOPBACK, format!("http://127.0.0.1:{port}/")).await;
        assert_eq!(exchange.answer, Answer::Status(503));
        assert_eq!(exchange.retry_after, Some(Duration::from_secs(7)));
        assert_eq!(exchange.reply, "x".repeat(REPLY_KEPT_BYTES_MAX));
    }

    #[tokio::test]
    async fn a_receiver_that_speaks_another_protocol_is_named_as_such() {
        for (scheme, fault) in [("http", Fault::Broken), ("https", Fault::Tls)] {
            let port = answering("220 ready for mail\r\n".into());
            let exchange = send(LOOPBACK, format!("{scheme}://127.0.0.1:{port}/")).await;
            assert_eq!(exchange.answer, Answer::Fault(fault));
        }
    }
}
