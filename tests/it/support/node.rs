//! A running `jobledger dev` or `jobledger serve`, killed when it is dropped.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, ExitStatus},
};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use serde_json::{Value, json};

use super::{Client, Setup, eventually, text, with};

pub struct Node {
    /// First, so that it is dropped while its output is still there to print.
    process: Process,
    pub setup: Setup,
    pub url: String,
    pub anonymous: Client,
    pub buyer: Client,
    pub worker: Client,
    pub operator: Client,
    /// The `--data` folder of `dev`.
    pub data_dir: PathBuf,
}

struct Process {
    child: Child,
    subcommand: &'static str,
    output: PathBuf,
}

impl Node {
    /// The ready node, or what it printed before it failed.
    pub(super) async fn start(setup: &Setup, subcommand: &'static str) -> Result<Self, String> {
        let name = format!("node-{:08x}", rand::random::<u32>());
        let data_dir = setup.dir().join(if setup.has_own_database() { "data" } else { &name });
        let credentials_file = data_dir.join("credentials.json");
        let earlier_credentials = fs::read(&credentials_file).ok();

        let mut command = setup.command();
        match subcommand {
            "dev" => command.args(["dev", "--port", "0", "--data"]).arg(&data_dir),
            _ => command.args(["serve", "--listen", "127.0.0.1:0"]),
        };
        if setup.brand_dir().exists() {
            command.arg("--brand").arg(setup.brand_dir());
        } else if subcommand == "serve" {
            command.args(["--brand", concat!(env!("CARGO_MANIFEST_DIR"), "/brands/lingua")]);
        }
        let output = setup.dir().join(format!("{name}.log"));
        let log = File::create(&output).unwrap();
        let child =
            command.args(&setup.args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut process = Process { child, subcommand, output };

        let credentials = eventually("the node to start", async || {
            if let Some(status) = process.child.try_wait().unwrap() {
                assert!(
                    !status.success() && !process.output().contains("panicked"),
                    "{}",
                    process.output()
                );
                return Some(Err(process.output()));
            }
            if subcommand == "serve" {
                return process.printed_url().map(|url| Ok(json!({"url": url})));
            }
            let written = fs::read(&credentials_file)
                .ok()
                .filter(|now| Some(now) != earlier_credentials.as_ref())?;
            serde_json::from_slice::<Value>(&written).ok().map(Ok)
        });
        let credentials = credentials.await?;

        let url = text(&credentials["url"]).to_owned();
        let anonymous = Client::new(&url);
        let [buyer, worker, operator] = match subcommand {
            "dev" => ["buyer", "worker", "operator"]
                .map(|role| anonymous.with_key(text(&credentials[role]))),
            _ => bootstrap(setup, &anonymous).await,
        };
        Ok(Self {
            setup: setup.clone(),
            url,
            anonymous,
            buyer,
            worker,
            operator,
            data_dir,
            process,
        })
    }

    /// Everything that the process has printed.
    pub fn output(&self) -> String {
        self.process.output()
    }

    /// The most memory that the process has had resident, as Linux counts it.
    pub fn peak_memory_bytes(&self) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.process.child.id().try_into().unwrap());
        kill(pid, signal).unwrap();
        // On a busy machine, its threads may run on for a while.
        if signal == Signal::SIGSTOP {
            waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exited().await
    }

    pub fn is_running(&mut self) -> bool {
        self.process.child.try_wait().unwrap().is_none()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the node to exit", async || self.process.child.try_wait().unwrap()).await
    }

    /// Kills the node if it still runs, and starts it again from `self.setup`, on a new port.
    pub async fn restart(&mut self) {
        self.kill();
        let started = Self::start(&self.setup, self.process.subcommand).await;
        *self = started.unwrap_or_else(|output| panic!("the node did not restart:\n{output}"));
    }

    /// Makes a buyer with these fields, and gives its id and a client with its key.
    pub async fn new_buyer(&self, fields: Value) -> (String, Client) {
        new_buyer(&self.operator, fields).await
    }

    /// Makes a key with these fields, and gives its id and a client with it.
    pub async fn new_key(&self, fields: Value) -> (String, Client) {
        new_key(&self.operator, fields).await
    }

    /// The seq of the last event.
    pub async fn head_seq(&self) -> u64 {
        self.operator.get("/jobs?limit=1").await.expect(200)["head_seq"].as_u64().unwrap()
    }
}

async fn bootstrap(setup: &Setup, anonymous: &Client) -> [Client; 3] {
    let printed = setup.run(&["bootstrap"]).await.succeeded();
    let operator = anonymous
        .with_key(printed.split_whitespace().find(|word| word.starts_with("op_")).unwrap());
    [
        new_buyer(&operator, json!({})).await.1,
        new_key(&operator, json!({"role": "worker"})).await.1,
        operator,
    ]
}

async fn new_buyer(operator: &Client, fields: Value) -> (String, Client) {
    let buyer = operator.post("/owner/buyers", with(json!({"name": "A buyer"}), fields)).await;
    assert!(buyer.status < 300, "{}", buyer.text());
    let id = text(&buyer.json["id"]);
    (id.to_owned(), new_key(operator, json!({"role": "buyer", "buyer": id})).await.1)
}

async fn new_key(operator: &Client, fields: Value) -> (String, Client) {
    let key = operator.post("/owner/keys", fields).await;
    assert!(key.status < 300, "{}", key.text());
    (text(&key.json["id"]).to_owned(), operator.with_key(text(&key.json["secret"])))
}

impl Process {
    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap_or_default()).into_owned()
    }

    fn printed_url(&self) -> Option<String> {
        let output = self.output();
        let (_, rest) = output.split_once("http://127.0.0.1:")?;
        let (port, _) = rest.split_once(|c: char| !c.is_ascii_digit())?;
        Some(format!("http://127.0.0.1:{port}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- jobledger {} printed:\n{}", self.subcommand, self.output());
        } else if let Some(line) =
            self.output().lines().find(|it| it.contains("undeclared refusal"))
        {
            panic!("{line}");
        }
    }
}
