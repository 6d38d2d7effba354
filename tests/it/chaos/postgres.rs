//! A primary and its synchronous standby, with fsync on. They swap places at each failover.

use std::{
    fs::{self, File, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use jobledger::database::{Connector, Embedded};
use tempfile::TempDir;

use crate::support::{Proxy, connect, eventually};

/// A place is a data folder, and the number in the name of a socket.
const PLACES: [&str; 2] = ["5432", "5433"];
const SETTINGS: [&str; 8] = [
    "listen_addresses=",
    "fsync=on",
    "synchronous_commit=on",
    "synchronous_standby_names=standby",
    "wal_retrieve_retry_interval=100ms",
    // In place of a replication slot: more than is written while a standby is away.
    "wal_keep_size=64MB",
    "max_wal_size=256MB",
    "max_connections=200",
];

pub struct Postgres {
    /// First, so that they stop before their folder goes.
    servers: [Option<Server>; 2],
    primary: usize,
    /// What a standby reaches each place through.
    replication: [Proxy; 2],
    bin: PathBuf,
    /// The user and group that own the data, which is never root.
    owner: (u32, u32),
    dir: TempDir,
}

/// A postmaster, and a shell that crashes it when a pipe from us closes, as it does however we end.
struct Server {
    postmaster: Child,
    watcher: Child,
}

impl Server {
    fn start(mut command: Command) -> Self {
        let postmaster = command.spawn().unwrap();
        let mut watcher = Command::new("sh");
        // Every process quits at once, with no checkpoint, so the next start is a crash recovery.
        watcher.args(["-c", &format!("read -r _; kill -QUIT {}", postmaster.id())]);
        watcher.stdin(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        Self { postmaster, watcher: watcher.spawn().unwrap() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the pipe.
        self.watcher.wait().ok();
        self.postmaster.wait().ok();
    }
}

impl Postgres {
    pub async fn start() -> Self {
        // Not TMPDIR, which may be too long for a socket's path.
        let dir = tempfile::Builder::new().prefix("jobledger-chaos-").tempdir_in("/tmp").unwrap();
        // The embedded database knows where the programs are and whom to run them as.
        let embedded = Embedded::start_throwaway(dir.path()).await.unwrap();
        let sql = "select setting from pg_config where name = 'BINDIR'";
        let client = connect(embedded.url()).await;
        let row = client.query_one(sql, &[]).await.unwrap();
        // Each recovery and each new standby syncs every file, and most of them are the templates'.
        client.batch_execute("update pg_database set datistemplate = false").await.unwrap();
        for template in ["template0", "template1"] {
            client.batch_execute(&format!("drop database {template}")).await.unwrap();
        }
        embedded.stop().await;
        let data = dir.path().join(PLACES[0]);
        fs::rename(dir.path().join("postgres"), &data).unwrap();
        let owner = fs::metadata(data).map(|it| (it.uid(), it.gid())).unwrap();
        chown(&dir, Some(owner.0), Some(owner.1)).unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o700)).unwrap();

        let (bin, replication) = (row.get::<_, &str>(0).into(), proxies(&dir).await);
        let mut pair = Self { servers: [None, None], primary: 0, replication, bin, owner, dir };
        pair.recover().await;
        pair.seed_standby().await;
        pair
    }

    /// A new proxy to each place, and the URL that finds the primary through them.
    pub async fn proxied(&self) -> ([Proxy; 2], String) {
        let proxies = proxies(&self.dir).await;
        let hosts = proxies.each_ref().map(|proxy| format!("127.0.0.1:{}", proxy.port)).join(",");
        (proxies, format!("postgres://jobledger@{hosts}/postgres?sslmode=disable"))
    }

    /// The place of the primary.
    pub fn primary(&self) -> usize {
        self.primary
    }

    /// Reaches the primary through no proxy.
    pub fn url(&self) -> String {
        let folder = self.dir.path().to_str().unwrap().replace('/', "%2F");
        format!("postgres://jobledger@{folder}:{}/postgres", PLACES[self.primary])
    }

    /// The first value of a query on the primary, or `None` while that is away.
    async fn ask(&self, sql: &str) -> Option<bool> {
        let client = Connector::new(&self.url()).unwrap().pool(1).get().await.ok()?;
        Some(client.query_one(sql, &[]).await.ok()?.get(0))
    }

    async fn until(&self, what: &str, sql: &str) {
        eventually(what, async || self.ask(sql).await?.then_some(())).await;
    }

    pub fn stop_replication(&self) {
        self.replication[self.primary].black_hole_all();
    }

    /// Waits until the holder of the log's lock has committed, and hears nothing from the standby.
    pub async fn until_a_commit_is_stranded(&self) {
        // The delay tells it from the last commit that got through.
        let sql = "select exists (
                       select from pg_stat_activity, jobledger.head
                       where backend_xid = head.xmax and wait_event = 'SyncRep'
                         and state_change < now() - interval '200ms')";
        self.until("a commit to wait for the standby", sql).await;
    }

    pub async fn resume_replication(&self) {
        for proxy in &self.replication {
            proxy.heal();
            proxy.cut_black_holes();
        }
        let sql = "select exists (select from pg_stat_replication where sync_state = 'sync')";
        self.until("the standby to be synchronous", sql).await;
    }

    pub fn crash(&mut self) {
        self.servers[self.primary] = None;
    }

    pub async fn recover(&mut self) {
        self.run(self.primary);
        self.until("the primary to start", "select not pg_is_in_recovery()").await;
    }

    /// Crashes the primary and promotes the standby. Commits then wait until a new one has caught up.
    pub async fn fail_over(&mut self) {
        self.crash();
        self.replication[self.primary].cut_all();
        self.primary = 1 - self.primary;
        let sql = "select case when pg_is_in_recovery() then pg_promote() else true end";
        self.until("the standby to be promoted", sql).await;
        self.seed_standby().await;
    }

    async fn seed_standby(&mut self) {
        let place = 1 - self.primary;
        let data = self.dir.path().join(PLACES[place]);
        tokio::fs::remove_dir_all(&data).await.ok();
        let mut backup = tokio::process::Command::from(self.command("pg_basebackup"));
        backup.args(["--checkpoint=fast", "--no-sync", "--no-manifest", "--dbname", &self.url()]);
        let copied = backup.arg("--pgdata").arg(&data).kill_on_drop(true).status().await.unwrap();
        assert!(copied.success(), "pg_basebackup failed");
        File::create(data.join("standby.signal")).unwrap();
        chown(data.join("standby.signal"), Some(self.owner.0), Some(self.owner.1)).unwrap();
        self.run(place);
        self.resume_replication().await;
    }

    fn run(&mut self, place: usize) {
        let upstream = &self.replication[1 - place].url;
        let mut postgres = self.command("postgres");
        postgres.args(["-D", PLACES[place], "-p", PLACES[place], "-k"]).arg(self.dir.path());
        postgres.args(SETTINGS.map(|setting| format!("--{setting}")));
        postgres.arg(format!("--primary_conninfo={upstream}&application_name=standby"));
        self.servers[place] = Some(Server::start(postgres));
    }

    fn command(&self, program: &str) -> Command {
        let log = File::options().create(true).append(true).open(self.log()).unwrap();
        let mut command = Command::new(self.bin.join(program));
        command.uid(self.owner.0).gid(self.owner.1).current_dir(&self.dir);
        command.env_clear().stderr(log);
        command
    }

    fn log(&self) -> PathBuf {
        self.dir.path().join("servers.log")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        const LINES_QUOTED: usize = 20;
        if std::thread::panicking() {
            let log = fs::read_to_string(self.log()).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n");
            eprintln!("--- PostgreSQL's log ends:\n{last}");
        }
    }
}

async fn proxies(dir: &TempDir) -> [Proxy; 2] {
    let [one, other] = PLACES.map(|place| dir.path().join(format!(".s.PGSQL.{place}")));
    [Proxy::to(one).await, Proxy::to(other).await]
}
