//! A database across a network: a loopback proxy that holds every byte back, each way.
//!
//! It uses threads, because Tokio's timers are no finer than the delay itself.

use std::{
    io::{self, Read, Write},
    net::TcpListener,
    os::unix::net::UnixStream,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use tokio_postgres::config::Host;

pub const DELAY: Duration = Duration::from_millis(1);

/// Answers the URL of the same database, [`DELAY`] away.
pub fn far_from(database_url: &str) -> Result<String> {
    let config: tokio_postgres::Config = database_url.parse()?;
    let [Host::Unix(folder)] = config.get_hosts() else { bail!("the database has no socket") };
    let (socket, listener) = (folder.join(".s.PGSQL.5432"), TcpListener::bind("127.0.0.1:0")?);
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, UnixStream::connect(&socket)?);
            client.set_nodelay(true)?;
            let closer = server.try_clone()?;
            carry(server.try_clone()?, client.try_clone()?, || ());
            carry(client, server, move || drop(closer.shutdown(std::net::Shutdown::Both)));
        }
    });
    Ok(format!("postgres://jobledger@{address}/postgres?sslmode=disable"))
}

fn carry(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
    at_the_end: impl FnOnce() + Send + 'static,
) {
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            sender.send((Instant::now() + DELAY, buffer[..length].to_vec())).ok();
        }
    });
    thread::spawn(move || {
        for (due, bytes) in under_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes).ok();
        }
        at_the_end();
    });
}
