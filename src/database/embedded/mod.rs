//! A private, real PostgreSQL for `dev` and the tests, supervised here because no crate does it
//! as root, with fsync on and without leaving orphans.
//!
//! In the data folder it keeps:
//! - `postgres/`, the cluster, which appears only once it is whole;
//! - `postgres.lock`, locked by the process that runs the server, and holding its URL;
//! - `postgres.log`, what the latest run printed.
//!
//! The server listens on a socket in a folder that only its own user (and root) can enter.

mod account;
mod binaries;
mod process;

use std::{
    env,
    fs::{self, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use tokio::time::{Instant, sleep};

use self::{
    account::Account,
    process::{Launcher, POLL_INTERVAL, Process, lock_cluster, lock_within},
};
use super::Connector;

const CLUSTER: &str = "postgres";
const CLUSTER_UNFINISHED: &str = "postgres.new";
const LOCK: &str = "postgres.lock";
const LOG: &str = "postgres.log";

/// A killed owner's lock outlives the signal by a moment.
const OWNER_WAIT_MAX: Duration = Duration::from_secs(2);
/// Long enough for crash recovery to replay `max_wal_size`.
const START_WAIT_MAX: Duration = Duration::from_secs(300);

/// Options for `initdb`, and settings for `postgres`.
struct Profile {
    initdb: &'static [&'static str],
    settings: &'static [&'static str],
}

/// Keeps the log's hot indexes in memory, and makes checkpoints rare under steady writes.
const DURABLE: Profile = Profile {
    initdb: &[],
    settings: &["fsync=on", "shared_buffers=256MB", "max_wal_size=4GB", "max_connections=200"],
};
const THROWAWAY: Profile = Profile {
    initdb: &["--no-sync"],
    settings: &["fsync=off", "full_page_writes=off", "max_connections=1000"],
};

/// A running private server. If this process started it, it stops when this is dropped or the process dies.
pub struct Embedded {
    url: String,
    /// The server, and the lock that says it is ours.
    owned: Option<(Process, File)>,
}

impl Embedded {
    /// Starts the database in `data_dir`, creating both on first use.
    pub async fn start(data_dir: &Path) -> Result<Self> {
        Self::start_as(&DURABLE, data_dir).await
    }

    /// Like [`Self::start`], for tests: many connections, and nothing is flushed to disk.
    pub async fn start_throwaway(data_dir: &Path) -> Result<Self> {
        Self::start_as(&THROWAWAY, data_dir).await
    }

    pub(crate) fn exists_in(data_dir: &Path) -> bool {
        data_dir.join(CLUSTER).exists()
    }

    /// Uses the server that another process runs in `data_dir`, or else starts it. Never creates a database.
    pub async fn attach(data_dir: &Path) -> Result<Self> {
        let has_database = (data_dir.join(CLUSTER).try_exists())
            .with_context(|| format!("cannot read {}", data_dir.display()))?;
        ensure!(
            has_database,
            "{} holds no database: `jobledger dev --data DIR` makes one",
            data_dir.display()
        );
        let lock = open_lock(data_dir)?;
        let deadline = Instant::now() + START_WAIT_MAX;
        while !lock_within(&lock, POLL_INTERVAL).await? {
            let url = fs::read_to_string(data_dir.join(LOCK))?;
            if answers(&url).await {
                return Ok(Self { url, owned: None });
            }
            ensure!(
                Instant::now() < deadline,
                "the database in {} is in use but does not answer",
                data_dir.display()
            );
        }
        Self::run(&DURABLE, data_dir, lock).await
    }

    /// The URL to connect to. It changes with each start.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Shuts the server down cleanly and waits for it, unless another process runs it.
    pub async fn stop(self) {
        if let Some((server, _lock)) = self.owned
            && let Err(error) = server.stop().await
        {
            tracing::warn!(%error, "could not wait for PostgreSQL to stop");
        }
    }

    async fn start_as(profile: &Profile, data_dir: &Path) -> Result<Self> {
        // Parents keep the usual mode: as root, the database's user finds downloaded programs under one.
        (data_dir.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::DirBuilder::new().recursive(true).mode(0o700).create(data_dir))
            .with_context(|| format!("cannot create the data folder {}", data_dir.display()))?;
        let lock = open_lock(data_dir)?;
        ensure!(
            lock_within(&lock, OWNER_WAIT_MAX).await?,
            "another jobledger process is already running the database in {}: stop it, or choose another --data",
            data_dir.display()
        );
        Self::run(profile, data_dir, lock).await
    }

    async fn run(profile: &Profile, data_dir: &Path, mut lock: File) -> Result<Self> {
        lock.set_len(0)?;
        let data_dir = path::absolute(data_dir)?;
        let cluster = data_dir.join(CLUSTER);
        let account = Account::for_cluster(&cluster)?;
        let major = cluster_major(&cluster)?;
        let bin = (binaries::find(account, major).await)
            .with_context(|| format!("cannot start the database in {}", data_dir.display()))?;
        let launcher = Launcher { account, bin, log: data_dir.join(LOG) };
        if major.is_none() {
            create_cluster(profile, &launcher, &data_dir).await?;
        }

        let mut url = String::new();
        let arguments = |sockets: &str| {
            url = format!("postgres://jobledger@{}/postgres", sockets.replace('/', "%2F"));
            let place =
                ["listen_addresses=", "port=5432", &format!("unix_socket_directories={sockets}")];
            place.iter().chain(profile.settings).map(|setting| format!("--{setting}")).collect()
        };
        let mut server = launcher.spawn("postgres", &cluster, arguments).await?;
        let deadline = Instant::now() + START_WAIT_MAX;
        while !answers(&url).await {
            if server.exit_status()?.is_some() || Instant::now() >= deadline {
                return Err(server.failure("PostgreSQL did not start"));
            }
            sleep(POLL_INTERVAL).await;
        }
        lock.write_all(url.as_bytes())?;
        Ok(Self { url, owned: Some((server, lock)) })
    }
}

/// Where `dev` keeps a brand's data when it is given no `--data`.
pub fn default_data_dir(brand_name: &str) -> PathBuf {
    // Escaping keeps any name to one folder of its own, and off the dot folders beside it.
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    state_dir().join(percent_encoding::utf8_percent_encode(brand_name, ESCAPED).to_string())
}

fn state_dir() -> PathBuf {
    let per_user = || {
        let chosen =
            env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))
    };
    let parent = if Uid::effective().is_root() { None } else { per_user() };
    parent.unwrap_or_else(|| "/var/lib".into()).join("jobledger")
}

fn open_lock(data_dir: &Path) -> Result<File> {
    (File::options().write(true).create(true).truncate(false).mode(0o600).open(data_dir.join(LOCK)))
        .with_context(|| format!("cannot write in the data folder {}", data_dir.display()))
}

/// The major version that made `cluster`, if it exists.
fn cluster_major(cluster: &Path) -> Result<Option<u32>> {
    if !cluster.exists() {
        return Ok(None);
    }
    let unreadable =
        || format!("{} is not a PostgreSQL cluster that this user can read", cluster.display());
    let version = fs::read_to_string(cluster.join("PG_VERSION")).with_context(unreadable)?;
    Ok(Some(version.trim().parse().with_context(unreadable)?))
}

/// Builds the cluster under another name, so that a kill halfway leaves nothing that looks like one.
async fn create_cluster(profile: &Profile, launcher: &Launcher, data_dir: &Path) -> Result<()> {
    let unfinished = data_dir.join(CLUSTER_UNFINISHED);
    if unfinished.exists() {
        lock_cluster(&unfinished).await?;
        fs::remove_dir_all(&unfinished)
            .with_context(|| format!("cannot remove {}", unfinished.display()))?;
    }
    launcher.account.create_private_dir(&unfinished)?;
    let options = [
        "--username=jobledger",
        "--auth-local=trust",
        "--auth-host=reject",
        "--encoding=UTF8",
        "--locale=C",
    ];
    let arguments =
        |_: &str| options.iter().chain(profile.initdb).map(ToString::to_string).collect();
    let mut initdb = launcher.spawn("initdb", &unfinished, arguments).await?;
    if !initdb.wait().await?.success() {
        return Err(initdb.failure("initdb could not create the database"));
    }
    fs::rename(&unfinished, data_dir.join(CLUSTER))?;
    Ok(File::open(data_dir)?.sync_all()?)
}

async fn answers(url: &str) -> bool {
    match Connector::new(url) {
        Ok(connector) => connector.listen().await.is_ok(),
        Err(_) => false,
    }
}
