//! A loopback TCP proxy to PostgreSQL, whose links a test can cut, black-hole or hold.

use std::{
    io,
    path::PathBuf,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use memchr::memmem;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UnixStream},
    sync::watch,
    task::JoinHandle,
};
use tokio_postgres::config::Host;

use super::database_url;

/// Larger than a small batch's statements, so that no read splits a word that is looked for.
const READ_BYTES_MAX: usize = 256 * 1024;
/// The server's CommandComplete message for a commit.
const COMMITTED: &[u8] = b"C\0\0\0\x0bCOMMIT\0";
/// The same for a statement that gave a row, and ReadyForQuery with no transaction open.
const COMMITTED_BY_ITSELF: &[u8] = b"SELECT 1\0Z\0\0\0\x05I";
const READY_IN_A_TRANSACTION: &[u8] = b"Z\0\0\0\x05T";
/// The client's Execute message, which follows a statement's parameters.
const EXECUTE: &[u8] = b"E\0\0\0\x09\0\0\0\0\0";
/// `LISTEN` and the preparing of `commit` each come alone, so longer reads are not searched for them.
const LONE_STATEMENT_BYTES_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    /// The server has yet to hear of the statement.
    BeforeStatement,
    /// The server has a statement's parameters, and waits to be told to run it.
    InStatement,
    /// The server never hears `COMMIT`, or the Sync message that commits a lone statement.
    BeforeCommit,
    /// The server commits, and the client never hears of it.
    AfterCommit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Cut,
    /// Nothing more passes either way, not even a close.
    BlackHole,
    /// The bytes from that moment on wait for [`Proxy::release`].
    Held,
    /// The same, but the client is hung up on at once.
    Late,
}

struct Trap {
    fate: Fate,
    moment: Moment,
    marker: String,
}

struct Link {
    listens: bool,
    fate: watch::Sender<Option<Fate>>,
}

#[derive(Default)]
struct State {
    links: Vec<Link>,
    /// What new links meet.
    outage: Option<Fate>,
    trap: Option<Trap>,
}

pub struct Proxy {
    /// A value for `JOBLEDGER_DATABASE_URL`.
    pub url: String,
    pub port: u16,
    state: Arc<Mutex<State>>,
    acceptor: JoinHandle<()>,
}

impl Proxy {
    /// To the shared cluster.
    pub async fn start() -> Self {
        let config: tokio_postgres::Config = database_url().parse().unwrap();
        let Host::Unix(folder) = &config.get_hosts()[0] else {
            panic!("the cluster listens on a socket")
        };
        Self::to(folder.join(".s.PGSQL.5432")).await
    }

    /// To whichever server listens on `socket` when a link opens. With none there, the link closes.
    pub async fn to(socket: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let acceptor = tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                client.set_nodelay(true).unwrap();
                if let Ok(server) = UnixStream::connect(&socket).await {
                    tokio::spawn(carry(client, server, shared.clone()));
                }
            }
        });
        Self {
            url: format!("postgres://jobledger@127.0.0.1:{port}/postgres?sslmode=disable"),
            port,
            state,
            acceptor,
        }
    }

    /// Deals `fate`, once, to the link that next sends `marker`: in that statement, or at its next commit.
    pub fn trap(&self, fate: Fate, moment: Moment, marker: &str) {
        self.state.lock().unwrap().trap = Some(Trap { fate, moment, marker: marker.to_owned() });
    }

    /// Whether a link has met the [`Self::trap`].
    pub fn has_sprung(&self) -> bool {
        self.state.lock().unwrap().trap.is_none()
    }

    /// Lets held links go on.
    pub fn release(&self) {
        for link in &self.state.lock().unwrap().links {
            link.fate.send_if_modified(|fate| {
                fate.take_if(|it| matches!(it, Fate::Held | Fate::Late)).is_some()
            });
        }
    }

    /// Closes the links that were black-holed, as each end's keepalive would in time.
    pub fn cut_black_holes(&self) {
        self.doom(Fate::Cut, |link| *link.fate.borrow() == Some(Fate::BlackHole));
    }

    /// How many working links have sent `LISTEN`.
    pub fn listeners(&self) -> usize {
        let works =
            |link: &&Link| link.listens && !link.fate.is_closed() && link.fate.borrow().is_none();
        self.state.lock().unwrap().links.iter().filter(works).count()
    }

    /// How many links have ended.
    pub fn ended_links(&self) -> usize {
        self.state.lock().unwrap().links.iter().filter(|link| link.fate.is_closed()).count()
    }

    pub fn cut_listeners(&self) {
        self.doom(Fate::Cut, |link| link.listens);
    }

    /// Leaves the `LISTEN` links open, with nothing passing either way.
    pub fn black_hole_listeners(&self) {
        self.doom(Fate::BlackHole, |link| link.listens);
    }

    /// Cuts every link, and new ones too until [`Self::heal`].
    pub fn cut_all(&self) {
        self.state.lock().unwrap().outage = Some(Fate::Cut);
        self.doom(Fate::Cut, |_| true);
    }

    /// Silences every link for good, and new ones too until [`Self::heal`].
    pub fn black_hole_all(&self) {
        self.state.lock().unwrap().outage = Some(Fate::BlackHole);
        self.doom(Fate::BlackHole, |_| true);
    }

    /// Lets new links work again.
    pub fn heal(&self) {
        self.state.lock().unwrap().outage = None;
    }

    fn doom(&self, fate: Fate, chosen: impl Fn(&Link) -> bool) {
        for link in self.state.lock().unwrap().links.iter().filter(|link| chosen(link)) {
            link.fate.send_replace(Some(fate));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.cut_all();
    }
}

async fn carry(mut client: TcpStream, mut server: UnixStream, state: Arc<Mutex<State>>) {
    let (index, mut fate) = {
        let mut state = state.lock().unwrap();
        let (sender, receiver) = watch::channel(state.outage);
        state.links.push(Link { listens: false, fate: sender });
        (state.links.len() - 1, receiver)
    };
    tokio::select! {
        biased;
        _ = fate.wait_for(|fate| matches!(fate, Some(Fate::Cut | Fate::BlackHole))) => {}
        _ = relay(&mut client, &mut server, &state, index) => return,
    }
    fate.wait_for(|fate| *fate == Some(Fate::Cut)).await.ok();
}

/// Copies both ways until a side closes.
async fn relay(
    client: &mut TcpStream,
    server: &mut UnixStream,
    state: &Mutex<State>,
    index: usize,
) -> io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let fate = state.lock().unwrap().links[index].fate.clone();
    let (marked, in_a_transaction) = (AtomicBool::new(false), AtomicBool::new(false));
    let spring = |now: Moment, place: usize| {
        let is_due = |trap: &mut Trap| trap.moment == now && marked.swap(false, Relaxed);
        Some((place, state.lock().unwrap().trap.take_if(is_due)?.fate))
    };
    let mut commit_name = None;
    let upstream = copy(&mut from_client, &mut to_server, &fate, |seen| {
        if seen.len() <= LONE_STATEMENT_BYTES_MAX {
            state.lock().unwrap().links[index].listens |=
                memmem::find(&seen.to_ascii_uppercase(), b"LISTEN ").is_some();
            commit_name = prepared_commit(seen).or(commit_name.take());
        }
        let marker = memmem::find(seen, state.lock().unwrap().trap.as_ref()?.marker.as_bytes());
        marked.fetch_or(marker.is_some(), Relaxed);
        let find = |start: usize, bytes: &[u8]| Some(start + memmem::find(&seen[start..], bytes)?);
        let in_statement = || spring(Moment::InStatement, find(marker?, EXECUTE)?);
        let commit = || match in_a_transaction.load(Relaxed) {
            true => find(marker.unwrap_or(0), commit_name.as_ref()?),
            false => Some(find(marker.unwrap_or(0), EXECUTE)? + EXECUTE.len()),
        };
        spring(Moment::BeforeStatement, 0)
            .or_else(in_statement)
            .or_else(|| spring(Moment::BeforeCommit, commit()?))
    });
    let downstream = copy(&mut from_server, &mut to_client, &fate, |seen| {
        in_a_transaction.store(seen.ends_with(READY_IN_A_TRANSACTION), Relaxed);
        let find = |bytes| marked.load(Relaxed).then(|| memmem::find(seen, bytes))?;
        spring(Moment::AfterCommit, find(COMMITTED).or_else(|| find(COMMITTED_BY_ITSELF))?)
    });
    let mut upstream = pin!(upstream);
    let mut fates = fate.subscribe();
    tokio::select! {
        ended = &mut upstream => return ended,
        ended = downstream => return ended,
        _ = fates.wait_for(|fate| *fate == Some(Fate::Late)) => {}
    }
    to_client.shutdown().await?;
    upstream.await?;
    // Until the server has had its say.
    from_server.read(&mut [0]).await.map(drop)
}

/// If `sent` prepares `commit`: the statement's name, as the message that runs it will spell it.
fn prepared_commit(sent: &[u8]) -> Option<Vec<u8>> {
    let end = memmem::find(sent, b"\0commit\0")?;
    Some([b"\0", &sent[memchr::memrchr(b's', &sent[..end])?..=end]].concat())
}

/// `stop` sees each read, and may name the place in it at which the link meets a fate.
async fn copy(
    from: &mut (impl AsyncReadExt + Unpin),
    to: &mut (impl AsyncWriteExt + Unpin),
    fate: &watch::Sender<Option<Fate>>,
    mut stop: impl FnMut(&[u8]) -> Option<(usize, Fate)>,
) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES_MAX];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..length];
        if let Some((place, met)) = stop(rest) {
            to.write_all(&rest[..place]).await?;
            rest = &rest[place..];
            fate.send_replace(Some(met));
            fate.subscribe().wait_for(Option::is_none).await.unwrap();
        }
        to.write_all(rest).await?;
    }
}
