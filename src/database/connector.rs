//! Opens connections to the database that a URL names.
//!
//! Hosts are tried here rather than by the driver, whose `connect_timeout` ends with the TCP
//! handshake: a frozen host still completes that, and would keep the next one from being tried.

use std::{future::poll_fn, sync::Arc, time::Duration};

use anyhow::Context;
use deadpool_postgres::{Manager, ManagerConfig, Pool, RecyclingMethod, Runtime};
use futures_util::future::BoxFuture;
use jobledger_projections::sql::Canceler;
use rand::seq::SliceRandom;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_postgres::{
    AsyncMessage, Client, Config, Error, Socket,
    config::{Host, LoadBalanceHosts, SslMode, TargetSessionAttrs},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{options, url::Keywords};

/// How long a caller waits for a pooled connection that others are using.
const POOL_WAIT_MAX: Duration = Duration::from_secs(5);
/// Notifications are hints, so those that a slow reader has no room for are dropped.
const NOTIFICATIONS_QUEUED_MAX: usize = 256;

type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A parsed database URL. Cheap to clone.
#[derive(Clone)]
pub struct Connector {
    /// Never empty.
    hosts: Arc<[Config]>,
    tls: MakeRustlsConnect,
}

impl Connector {
    /// Reads `url` and the certificates that it names, without connecting. Given several hosts,
    /// connections go to the one that accepts writes, unless `target_session_attrs` says otherwise.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        Self::parse(url, |keywords| keywords, true)
    }

    /// Like [`Self::new`], with `PGPASSWORD` and its like for what `url` leaves out.
    pub fn with_variables(url: &str) -> anyhow::Result<Self> {
        Self::parse(url, options::with_variables, true)
    }

    /// Like [`Self::with_variables`], but any of several hosts will do.
    pub fn for_reading(url: &str) -> anyhow::Result<Self> {
        Self::parse(url, options::with_variables, false)
    }

    fn parse(
        url: &str,
        complete: fn(Keywords) -> Keywords,
        for_writing: bool,
    ) -> anyhow::Result<Self> {
        let (mut hosts, tls) = super::url::parse(url)
            .and_then(|keywords| options::read(complete(keywords), for_writing))
            .context("the database URL is not valid")?;
        let (ssl_mode, tls) =
            tls.build().context("the database URL's TLS options are not valid")?;
        for host in &mut hosts {
            // A server offers no TLS on a Unix socket, so libpq ignores sslmode there.
            let is_socket = matches!(host.get_hosts(), [Host::Unix(_)]);
            host.ssl_mode(if is_socket { SslMode::Disable } else { ssl_mode });
        }
        Ok(Self { hosts: hosts.into(), tls })
    }

    /// A pool of up to `size` connections, opened on demand and reused without a test query.
    pub fn pool(&self, size: usize) -> Pool {
        let config = ManagerConfig { recycling_method: RecyclingMethod::Fast };
        Pool::builder(Manager::from_connect(Config::new(), self.clone(), config))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(POOL_WAIT_MAX))
            .build()
            .expect("a pool with a runtime always builds")
    }

    /// What cancels a query on one of these connections.
    pub fn canceler(&self) -> Canceler {
        let tls = self.tls.clone();
        Arc::new(move |token| {
            let tls = tls.clone();
            Box::pin(async move {
                if let Err(error) = token.cancel_query(tls).await {
                    tracing::debug!(%error, "cannot cancel a query");
                }
            })
        })
    }

    /// A connection of its own, on which the caller runs `LISTEN`, and the payloads that arrive on
    /// it. The channel closes when the connection ends, and dropping it ends the connection.
    pub async fn listen(&self) -> Result<(Client, mpsc::Receiver<String>), Error> {
        let (client, mut connection) = self.open().await?;
        let (sender, receiver) = mpsc::channel(NOTIFICATIONS_QUEUED_MAX);
        tokio::spawn(async move {
            let forward = async {
                while let Some(Ok(message)) =
                    poll_fn(|context| connection.poll_message(context)).await
                {
                    if let AsyncMessage::Notification(notification) = message {
                        sender.try_send(notification.payload().to_owned()).ok();
                    }
                }
            };
            tokio::select! {
                () = forward => {}
                () = sender.closed() => {}
            }
        });
        Ok((client, receiver))
    }

    /// The first host that answers in time, or the last one's error.
    async fn open(&self) -> Result<(Client, Connection), Error> {
        let mut hosts: Vec<&Config> = self.hosts.iter().collect();
        if hosts[0].get_load_balance_hosts() == LoadBalanceHosts::Random {
            hosts.shuffle(&mut rand::rng());
            // Under `prefer-standby`, settling for any host still comes last.
            hosts.sort_by_key(|host| host.get_target_session_attrs() == TargetSessionAttrs::Any);
        }
        let mut opened = self.open_host(hosts[0]).await;
        for host in &hosts[1..] {
            if opened.is_err() {
                opened = self.open_host(host).await;
            }
        }
        opened
    }

    async fn open_host(&self, host: &Config) -> Result<(Client, Connection), Error> {
        let limit = host.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        let opened = tokio::time::timeout(limit, host.connect(self.tls.clone())).await;
        // The driver has no other way to make its timeout error; its own blocking client uses this one.
        opened.unwrap_or_else(|_| Err(Error::__private_api_timeout()))
    }
}

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, connection) = self.open().await?;
            let task = tokio::spawn(async {
                if let Err(error) = connection.await {
                    tracing::debug!(%error, "a database connection ended");
                }
            });
            Ok((client, task))
        })
    }
}
