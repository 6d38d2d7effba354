//! A loopback TCP proxy to the shared cluster, whose links a test can cut or black-hole.

use std::{
    io,
    sync::{Arc, Mutex},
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The server never hears `COMMIT`.
    BeforeCommit,
    /// The server commits, and the client never hears of it.
    AfterCommit,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Cut,
    BlackHole,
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
    trap: Option<(Moment, String)>,
}

pub struct Proxy {
    /// A value for `JOBLEDGER_DATABASE_URL`.
    pub url: String,
    pub port: u16,
    state: Arc<Mutex<State>>,
    acceptor: JoinHandle<()>,
}

impl Proxy {
    pub async fn start() -> Self {
        let config: tokio_postgres::Config = database_url().parse().unwrap();
        let Host::Unix(folder) = &config.get_hosts()[0] else {
            panic!("the cluster listens on a socket")
        };
        let socket = folder.join(".s.PGSQL.5432");
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let acceptor = tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                client.set_nodelay(true).unwrap();
                tokio::spawn(carry(
                    client,
                    UnixStream::connect(&socket).await.unwrap(),
                    shared.clone(),
                ));
            }
        });
        Self {
            url: format!("postgres://jobledger@127.0.0.1:{port}/postgres?sslmode=disable"),
            port,
            state,
            acceptor,
        }
    }

    /// Cuts, once, the link that next sends `marker`, at its next commit.
    pub fn cut_at(&self, moment: Moment, marker: &str) {
        self.state.lock().unwrap().trap = Some((moment, marker.to_owned()));
    }

    /// Whether the cut asked for by [`Self::cut_at`] has happened.
    pub fn has_cut(&self) -> bool {
        self.state.lock().unwrap().trap.is_none()
    }

    /// How many working links have sent `LISTEN`.
    pub fn listeners(&self) -> usize {
        let works =
            |link: &&Link| link.listens && !link.fate.is_closed() && link.fate.borrow().is_none();
        self.state.lock().unwrap().links.iter().filter(works).count()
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
        _ = fate.wait_for(Option::is_some) => {}
        _ = relay(&mut client, &mut server, &state, index) => return,
    }
    fate.wait_for(|fate| *fate == Some(Fate::Cut)).await.ok();
}

/// Copies both ways until a side closes or the trap springs.
async fn relay(
    client: &mut TcpStream,
    server: &mut UnixStream,
    state: &Mutex<State>,
    index: usize,
) -> io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let marked = Mutex::new(false);
    let springs = |now: Moment| {
        *marked.lock().unwrap()
            && state.lock().unwrap().trap.take_if(|(moment, _)| *moment == now).is_some()
    };
    let mut commit_name = None;
    let upstream = copy_until(&mut from_client, &mut to_server, |seen| {
        state.lock().unwrap().links[index].listens |=
            memmem::find(&seen.to_ascii_uppercase(), b"LISTEN ").is_some();
        commit_name = prepared_commit(seen).or(commit_name.take());
        let marker = state
            .lock()
            .unwrap()
            .trap
            .as_ref()
            .and_then(|(_, marker)| memmem::find(seen, marker.as_bytes()));
        *marked.lock().unwrap() |= marker.is_some();
        let start = marker.unwrap_or(0);
        let commit = start + memmem::find(&seen[start..], commit_name.as_ref()?)?;
        springs(Moment::BeforeCommit).then_some(commit)
    });
    let downstream = copy_until(&mut from_server, &mut to_client, |seen| {
        memmem::find(seen, COMMITTED).filter(|_| springs(Moment::AfterCommit))
    });
    tokio::select! {
        ended = upstream => ended,
        ended = downstream => ended,
    }
}

/// If `sent` prepares `commit`: the statement's name, as the message that runs it will spell it.
fn prepared_commit(sent: &[u8]) -> Option<Vec<u8>> {
    let end = memmem::find(sent, b"\0commit\0")?;
    Some([b"\0", &sent[memchr::memrchr(b's', &sent[..end])?..=end]].concat())
}

/// `stop` sees each read, and may name the place in it from which nothing more is passed on.
async fn copy_until(
    from: &mut (impl AsyncReadExt + Unpin),
    to: &mut (impl AsyncWriteExt + Unpin),
    mut stop: impl FnMut(&[u8]) -> Option<usize>,
) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES_MAX];
    loop {
        let length = from.read(&mut buffer).await?;
        let end = stop(&buffer[..length]);
        to.write_all(&buffer[..end.unwrap_or(length)]).await?;
        if length == 0 || end.is_some() {
            return Ok(());
        }
    }
}
