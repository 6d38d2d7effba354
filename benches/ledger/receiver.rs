//! A webhook receiver on loopback that answers at once, and hands on what arrived.

use std::{net::SocketAddr, time::Instant};

use anyhow::{Context, Result};
use bytes::BytesMut;
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};

use crate::http::Connection;

pub struct Arrival {
    pub at: Instant,
    pub event: BytesMut,
}

/// Stops listening when it is dropped.
pub struct Receiver {
    pub address: SocketAddr,
    arrivals: mpsc::UnboundedReceiver<Arrival>,
    _listening: JoinSet<()>,
}

impl Receiver {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (sender, arrivals) = mpsc::unbounded_channel();
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, sender.clone()));
            }
        });
        Ok(Self { address, arrivals, _listening: listening })
    }

    pub async fn next(&mut self) -> Result<Arrival> {
        self.arrivals.recv().await.context("the receiver stopped")
    }
}

/// Runs until the sender closes the connection.
async fn serve(
    socket: tokio::net::TcpStream,
    arrivals: mpsc::UnboundedSender<Arrival>,
) -> Result<()> {
    let mut connection = Connection::over(socket)?;
    loop {
        let event = connection.receive().await?;
        arrivals.send(Arrival { at: Instant::now(), event })?;
    }
}
