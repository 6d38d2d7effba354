//! A running node: HTTP and the background tasks, from start to a clean stop.

use std::{net::TcpListener, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::{TcpSocket, lookup_host},
    signal::unix::{SignalKind, signal},
};
use tokio_util::task::TaskTracker;

use crate::{
    background, database::Connector, log::continuity::WENT_BACK, operations::Node,
    surfaces::http::Http,
};

const BACKLOG: u32 = 4096;
const DRAIN_TIME_MAX: Duration = Duration::from_secs(30);

/// HTTP takes one half and the writer's runtime the other, so that a node has no more threads than cores.
fn half_of_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2)
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(half_of_the_cores())
        .enable_all()
        .build()
}

pub async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let listen = async {
        let address = lookup_host(address).await?.next().context("it names no address")?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        anyhow::Ok(socket.listen(BACKLOG)?.into_std()?)
    };
    listen.await.with_context(|| format!("cannot listen on {address}"))
}

pub struct Server {
    pub node: Arc<Node>,
    pub connector: Connector,
    pub listener: TcpListener,
    pub local_only: bool,
    pub background: background::Settings,
}

impl Server {
    /// Serves until SIGTERM, SIGINT or the node's `draining`, then finishes what is under way.
    /// `on_ready` runs once calls are being answered.
    pub async fn run(self, on_ready: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Self { node, connector, listener, local_only, background } = self;
        allow_many_sockets();
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;

        // Now, so that the first order does not work them out under the writer's lock.
        node.tools()?;
        let under_way = TaskTracker::new();
        let http = Http { node: node.clone(), local_only, in_flight: under_way.clone() };
        let http = http.serve(listener, half_of_the_cores())?;
        let (handle, mut serving) = (http.handle(), tokio::spawn(http));
        let follow = node.log.tail.clone().follow(node.log.db.clone(), connector);
        tokio::spawn(node.draining.clone().run_until_cancelled_owned(follow));
        background::start(&node, background, &under_way)?;
        on_ready()?;

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = node.draining.cancelled() => {}
            () = node.log.tail.continuity.broken.cancelled() => bail!("{WENT_BACK}: start it again"),
            stopped = &mut serving => return stopped?.context("the HTTP server stopped"),
        }
        tracing::info!("finishing the calls under way");
        node.draining.cancel();
        under_way.close();
        if tokio::time::timeout(DRAIN_TIME_MAX, under_way.wait()).await.is_err() {
            tracing::warn!("stopping with work still under way after {DRAIN_TIME_MAX:?}");
        }
        handle.stop(true).await;
        Ok(())
    }
}

/// The usual soft limit of 1,024 open files is fewer than the streams that a node accepts.
fn allow_many_sockets() {
    const WANTED: u64 = 65_536;
    let raise = |(soft, hard): (u64, u64)| {
        setrlimit(Resource::RLIMIT_NOFILE, WANTED.clamp(soft, hard), hard)
    };
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE).and_then(raise) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
