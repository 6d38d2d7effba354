//! PgBouncer in transaction mode, in front of the shared cluster.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown},
        net::UnixStream,
        process::CommandExt,
    },
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

use tokio_postgres::{Config, config::Host};

use super::{PATIENCE, database_url};

/// Stops it and removes its folder once the pipe closes, even if that is by the tests being killed.
const SUPERVISOR: &str =
    r#"PATH=$PATH:/usr/sbin; pgbouncer --quiet "$1/ini" & read -r _; kill -9 $!; rm -rf "$1""#;

pub struct PgBouncer {
    pub url: String,
    _supervisor: Child,
}

impl PgBouncer {
    /// It lends its backends in turn.
    pub fn start(backends: usize) -> Self {
        let config: Config = database_url().parse().unwrap();
        let Host::Unix(cluster) = &config.get_hosts()[0] else { panic!("not a socket") };
        let dir = tempfile::tempdir().unwrap().keep();
        // It will not run as root either.
        let owner = fs::metadata(cluster).unwrap().uid();
        chown(&dir, Some(owner), None).unwrap();
        let (folder, cluster) = (dir.to_str().unwrap(), cluster.display());
        let settings = format!(
            "[databases]\npostgres = host={cluster} port=5432 user=jobledger\n\
             [pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 5432\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = {backends}\nserver_round_robin = 1\n\
             max_client_conn = 500\n"
        );
        fs::write(dir.join("ini"), settings).unwrap();
        let mut supervisor = Command::new("sh");
        supervisor.args(["-c", SUPERVISOR, "supervisor", folder]).uid(owner).current_dir("/");
        let supervisor = supervisor.stdin(Stdio::piped()).spawn().unwrap();
        let deadline = Instant::now() + PATIENCE;
        while UnixStream::connect(dir.join(".s.PGSQL.5432")).is_err() {
            assert!(Instant::now() < deadline, "PgBouncer did not start: apt install pgbouncer");
            sleep(Duration::from_millis(25));
        }
        let url = format!("postgres://jobledger@{}/postgres", folder.replace('/', "%2F"));
        Self { url, _supervisor: supervisor }
    }
}

/// The shared cluster's URL for a node: with `TEST_BEHIND_PGBOUNCER` set, that of a pooler.
pub(super) fn url_for_nodes() -> &'static str {
    static SHARED: LazyLock<Option<PgBouncer>> =
        LazyLock::new(|| std::env::var_os("TEST_BEHIND_PGBOUNCER").map(|_| PgBouncer::start(100)));
    SHARED.as_ref().map_or(database_url(), |pooler| &pooler.url)
}
