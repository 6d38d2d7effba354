//! SeaweedFS as an S3 server on loopback, and a way to it that a test can cut or hold.

use std::{
    fs,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use futures_util::TryStreamExt;
use memchr::memmem;
use object_store::{
    ObjectStore, ObjectStoreExt,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{OnceCell, watch},
    task::JoinHandle,
};

use super::{Client, Setup, eventually};

const BUCKET: &str = "files";
const KEY_ID: &str = "example-id";
const KEY: &str = "example-key-that-guards-nothing";

/// Stops it and removes its folder once the pipe closes, even if that is by the tests being killed.
const SUPERVISOR: &str =
    r#"dir=$1; shift; weed "$@" > "$dir/log" 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$dir""#;

struct SeaweedFs {
    port: u16,
    _supervisor: Child,
}

impl SeaweedFs {
    async fn start() -> Self {
        let found = Command::new("sh").args(["-c", "command -v weed"]).output().unwrap();
        assert!(
            found.status.success(),
            "SeaweedFS's `weed` is not on the PATH: run `.ci/run bucket`"
        );
        let dir = tempfile::tempdir().unwrap().keep();
        let credentials = [json!({"accessKey": KEY_ID, "secretKey": KEY})];
        let identity = json!({"name": "node", "credentials": credentials, "actions": ["Admin"]});
        fs::write(dir.join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();

        let free = [(); 8].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|it| it.local_addr().unwrap().port());
        let mut command = Command::new("sh");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &dir);
        command.env("AWS_EC2_METADATA_DISABLED", "true").current_dir(&dir);
        command.args(["-c", SUPERVISOR, "supervisor"]).arg(&dir).arg("server");
        command.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]);
        command.args(["-master.peers=none", "-master.volumeSizeLimitMB=1000", "-volume.max=32"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        for (part, ports) in ["s3", "filer", "master", "volume"].iter().zip(ports.chunks(2)) {
            command.arg(format!("-{part}.port={}", ports[0]));
            command.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        for part in ["s3", "filer"] {
            command.arg(format!("-{part}.localSocket={}/{part}.sock", dir.display()));
        }
        let _supervisor = command.stdin(Stdio::piped()).spawn().unwrap();

        let filer = Client::new(&format!("http://127.0.0.1:{}", ports[2]));
        let store = client(ports[0]);
        eventually("SeaweedFS to take an object", async || {
            let create = filer.request(reqwest::Method::POST, &format!("/buckets/{BUCKET}/"));
            create.send().await.ok()?;
            store.put(&"ready".into(), "yes".into()).await.ok()
        })
        .await;
        Self { port: ports[0], _supervisor }
    }
}

fn client(port: u16) -> AmazonS3 {
    let builder = AmazonS3Builder::new().with_endpoint(format!("http://127.0.0.1:{port}"));
    let builder = builder.with_access_key_id(KEY_ID).with_secret_access_key(KEY);
    builder.with_allow_http(true).with_bucket_name(BUCKET).build().unwrap()
}

/// The words in a request that is to be held, until one has been.
type Trap = Mutex<Option<[&'static str; 2]>>;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Open,
    Holding,
    Cut,
}

/// A prefix of its own in the shared server's bucket.
pub struct Bucket {
    pub url: String,
    /// Straight to the server.
    pub store: AmazonS3,
    prefix: Path,
    port: u16,
    way: watch::Sender<Way>,
    trap: Arc<Trap>,
    acceptor: JoinHandle<()>,
}

impl Bucket {
    pub async fn new() -> Self {
        static SERVER: OnceCell<SeaweedFs> = OnceCell::const_new();
        let server = SERVER.get_or_init(SeaweedFs::start).await.port;
        let prefix = format!("tests/{:016x}", rand::random::<u64>());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (way, trap) = (watch::Sender::new(Way::Open), Arc::<Trap>::default());
        let shared = (way.clone(), trap.clone());
        let acceptor = tokio::spawn(async move {
            loop {
                let (node, _) = listener.accept().await.unwrap();
                let server = TcpStream::connect(("127.0.0.1", server)).await.unwrap();
                tokio::spawn(carry(node, server, shared.clone()));
            }
        });
        let url = format!("s3://{BUCKET}/{prefix}");
        Self { url, store: client(server), prefix: prefix.into(), port, way, trap, acceptor }
    }

    /// `setup`, with its files here.
    pub fn given_to(&self, setup: Setup) -> Setup {
        (setup.env("JOBLEDGER_FILES_URL", &self.url))
            .env("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{}", self.port))
            .env("AWS_ACCESS_KEY_ID", KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", KEY)
            .env("NO_PROXY", "127.0.0.1")
    }

    /// Each object that has bytes of a file, with its size.
    pub async fn objects(&self) -> Vec<(Path, u64)> {
        let all: Vec<_> = self.store.list(Some(&self.prefix)).try_collect().await.unwrap();
        let of_files = all.into_iter().filter(|it| it.location.filename() != Some("owner"));
        of_files.map(|it| (it.location, it.size)).collect()
    }

    pub async fn bytes(&self) -> usize {
        self.objects().await.iter().map(|(_, size)| *size as usize).sum()
    }

    pub async fn settles_at(&self, bytes: usize) {
        let what = format!("{bytes} bytes in the bucket");
        eventually(&what, async || (self.bytes().await == bytes).then_some(())).await;
    }

    /// Closes every link, and new ones too until [`Self::open`].
    pub fn cut(&self) {
        self.way.send_replace(Way::Cut);
    }

    /// Holds the next request with this method whose path has this ending, until [`Self::open`].
    pub fn hold(&self, method: &'static str, ending: &'static str) {
        *self.trap.lock().unwrap() = Some([method, ending]);
    }

    pub async fn is_holding(&self) {
        eventually("a request to hold", async || {
            (*self.way.borrow() == Way::Holding).then_some(())
        })
        .await;
    }

    pub fn open(&self) {
        self.way.send_replace(Way::Open);
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn carry(node: TcpStream, server: TcpStream, (way, trap): (watch::Sender<Way>, Arc<Trap>)) {
    [&node, &server].iter().for_each(|it| it.set_nodelay(true).unwrap());
    let ((mut from_node, mut to_node), (mut from_server, mut to_server)) =
        (node.into_split(), server.into_split());
    let upstream = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from_node.read(&mut buffer).await? {
            let seen = &buffer[..length];
            let is_awaited = |[method, ending]: &mut [&str; 2]| {
                seen.starts_with(method.as_bytes())
                    && memmem::find(seen, format!("{ending} HTTP/1.1").as_bytes()).is_some()
            };
            if trap.lock().unwrap().take_if(is_awaited).is_some() {
                way.send_replace(Way::Holding);
                way.subscribe().wait_for(|it| *it == Way::Open).await.unwrap();
            }
            to_server.write_all(seen).await?;
        }
        std::io::Result::Ok(())
    };
    let mut changes = way.subscribe();
    tokio::select! {
        biased;
        _ = changes.wait_for(|it| *it == Way::Cut) => {}
        _ = upstream => {}
        _ = tokio::io::copy(&mut from_server, &mut to_node) => {}
    }
}
