//! One ledger's settings: its schema, brand folder and environment.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
};

use tempfile::TempDir;

use super::{Node, PATIENCE, connect, database_url, pgbouncer::url_for_nodes};

pub const SECRET: &str = "5e0c1b7a9d3f48e2a6c4b8d0f1e3a5c7092b4d6f8a1c3e5079b2d4f6a8c0e1f3";

/// Nodes started from one `Setup`, or from its clones, share a ledger.
#[derive(Clone)]
pub struct Setup {
    pub schema: String,
    dir: Arc<TempDir>,
    env: BTreeMap<String, String>,
    pub(super) args: Vec<String>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Setup {
    fn default() -> Self {
        Self::new()
    }
}

impl Setup {
    /// The built-in brand, in a fresh schema of the shared cluster.
    pub fn new() -> Self {
        let schema = format!("test_{:016x}", rand::random::<u64>());
        (Self::without_database().env("JOBLEDGER_DATABASE_URL", url_for_nodes()))
            .env("JOBLEDGER_SECRET", SECRET)
            .env("JOBLEDGER_SCHEMA", &schema)
    }

    /// No variables at all, so that `dev` runs its own database.
    pub fn without_database() -> Self {
        let dir = Arc::new(tempfile::tempdir().unwrap());
        Self { schema: "jobledger".to_owned(), dir, env: BTreeMap::new(), args: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        if name == "JOBLEDGER_SCHEMA" {
            value.clone_into(&mut self.schema);
        }
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Adds a flag to `dev` and `serve`.
    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.to_owned());
        self
    }

    pub fn no_simulate(self) -> Self {
        self.arg("--no-simulate")
    }

    /// Writes `services/<id>.toml` in a brand folder, which takes the built-in brand's place.
    pub fn service(self, id: &str, toml: &str) -> Self {
        if !self.brand_dir().exists() {
            self.write_brand_file("brand.toml", "name = \"acme\"\nversion = \"2026-10-25\"\n");
        }
        self.write_brand_file(&format!("services/{id}.toml"), toml);
        self
    }

    pub fn write_brand_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.brand_dir().join("services")).unwrap();
        fs::write(self.brand_dir().join(name), content).unwrap();
    }

    /// A scratch folder, in which commands run.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn brand_dir(&self) -> PathBuf {
        self.dir().join("brand")
    }

    /// Starts `dev`, and waits until it is ready.
    pub async fn start(&self) -> Node {
        Node::start(self, "dev")
            .await
            .unwrap_or_else(|output| panic!("dev did not start:\n{output}"))
    }

    /// Starts `serve`, and makes its keys with `bootstrap` and the API.
    pub async fn serve(&self) -> Node {
        Node::start(self, "serve")
            .await
            .unwrap_or_else(|output| panic!("serve did not start:\n{output}"))
    }

    /// Asserts that `dev` or `serve` exits with a failure instead of starting, and gives what it printed.
    pub async fn refuses_to(&self, subcommand: &'static str) -> String {
        Node::start(self, subcommand).await.err().unwrap_or_else(|| panic!("{subcommand} started"))
    }

    /// The binary (`JOBLEDGER_BIN` picks another), with this ledger's variables and no others of ours.
    pub fn command(&self) -> Command {
        let binary = std::env::var("JOBLEDGER_BIN");
        let binary = binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_jobledger"));
        let mut command = Command::new(std::path::absolute(binary).unwrap());
        let ours = |name: &String| {
            name.starts_with("AWS_")
                || (name.starts_with("JOBLEDGER_") && name != "JOBLEDGER_POSTGRES_BIN")
        };
        for name in std::env::vars().map(|(name, _)| name).filter(ours) {
            command.env_remove(name);
        }
        command.envs(&self.env).current_dir(self.dir()).stdin(Stdio::null());
        command
    }

    /// Runs a command such as `rebuild` to its end.
    pub async fn run(&self, args: &[&str]) -> Ran {
        let output =
            tokio::process::Command::from(self.command()).args(args).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(PATIENCE, output).await.expect("the command did not end").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// A connection to the shared cluster, in which this ledger's tables need no prefix.
    pub async fn sql(&self) -> deadpool_postgres::Client {
        self.sql_at(database_url()).await
    }

    pub fn variable(&self, name: &str) -> &str {
        &self.env[name]
    }

    pub async fn sql_at(&self, url: &str) -> deadpool_postgres::Client {
        let client = connect(url).await;
        client.batch_execute(&format!("SET search_path = \"{}\"", self.schema)).await.unwrap();
        client
    }

    pub(super) fn has_own_database(&self) -> bool {
        !self.env.contains_key("JOBLEDGER_DATABASE_URL")
    }
}

impl Ran {
    /// Asserts success, and gives standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert!(self.status.success(), "{self:?}");
        self.stdout
    }

    /// Asserts a failure that is not a panic, and gives standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.status.success() && !self.stderr.contains("panicked"), "{self:?}");
        self.stderr
    }
}
