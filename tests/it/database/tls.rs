//! Each `sslmode`, and finding the primary, against a server that listens on TCP.

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use jobledger::database::Embedded;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::ask;
use crate::support::{Proxy, connect, database_url, eventually};

const IS_ENCRYPTED: &str = "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

/// A read-only server whose certificate names `localhost`. The user `holder` must show a certificate.
struct Server {
    dir: TempDir,
    port: u16,
    postgres: Child,
}

impl Server {
    async fn start(signer: Option<&str>) -> Self {
        Self::certified_by(|cluster| certify(cluster, "localhost", signer)).await
    }

    async fn certified_by(certify_localhost: impl FnOnce(&Path)) -> Self {
        let dir = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        let embedded = Embedded::start_throwaway(dir.path()).await.unwrap();
        let bin = ask(embedded.url(), "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
            .await
            .unwrap();
        connect(embedded.url()).await.batch_execute("CREATE USER holder").await.unwrap();
        embedded.stop().await;

        let cluster = dir.path().join("postgres");
        let owner = fs::metadata(&cluster).unwrap();
        for (name, signer) in [("ca", None), ("stranger", None), ("holder", Some("ca"))] {
            certify(&cluster, name, signer);
        }
        certify_localhost(&cluster);
        chown(cluster.join("localhost.key"), Some(owner.uid()), None).unwrap();
        let rules = "hostssl all holder 127.0.0.1/32 cert\nhost all jobledger 127.0.0.1/32 trust\n";
        fs::write(cluster.join("pg_hba.conf"), rules).unwrap();

        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let postgres = (Command::new(Path::new(&bin).join("postgres")).arg("-D").arg(&cluster))
            .args([
                "-F",
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-k",
                "",
                "--default_transaction_read_only=on",
            ])
            .args([
                "--ssl=on",
                "--ssl_cert_file=localhost.crt",
                "--ssl_key_file=localhost.key",
                "--ssl_ca_file=ca.crt",
            ])
            .current_dir("/")
            .uid(owner.uid())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { dir, port, postgres };
        eventually("the server to start", async || {
            server.encrypts("localhost", "sslmode=disable").await.ok()
        })
        .await;
        server
    }

    fn cluster(&self) -> PathBuf {
        self.dir.path().join("postgres")
    }

    /// `~` in `options` stands for the folder of certificates.
    async fn encrypts(&self, host: &str, options: &str) -> Result<bool, String> {
        let options = options.replace('~', self.cluster().to_str().unwrap());
        let url = format!(
            "postgres://jobledger:hunter2@{host}:{}/postgres?hostaddr=127.0.0.1&{options}",
            self.port
        );
        let answer = ask(&url, IS_ENCRYPTED).await;
        answer
            .map(|ssl| ssl == "true")
            .inspect_err(|error| assert!(!error.contains("hunter2"), "{error}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.postgres.id().try_into().unwrap()), Signal::SIGINT).ok();
        self.postgres.wait().ok();
    }
}

/// Writes `<name>.crt` and `<name>.key`. With no signer, the certificate is an authority.
fn certify(dir: &Path, name: &str, signer: Option<&str>) {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.crt -addext subjectAltName=DNS:{name}"
    );
    if let Some(signer) = signer {
        arguments +=
            &format!(" -CA {signer}.crt -CAkey {signer}.key -addext basicConstraints=CA:FALSE");
    }
    openssl(dir, &arguments);
}

fn openssl(dir: &Path, arguments: &str) {
    let made = Command::new("openssl")
        .args(arguments.split(' '))
        .current_dir(dir)
        .output()
        .expect("openssl runs");
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

#[tokio::test]
async fn each_mode_checks_what_libpq_checks() {
    let server = Server::start(Some("ca")).await;
    for (host, options, expected) in [
        ("localhost", "sslmode=disable", Ok(false)),
        ("localhost", "", Ok(true)),
        ("other.invalid", "sslmode=require", Ok(true)),
        ("other.invalid", "sslmode=require&sslrootcert=~/ca.crt", Ok(true)),
        ("localhost", "sslmode=require&sslrootcert=~/stranger.crt", Err("UnknownIssuer")),
        ("other.invalid", "sslmode=verify-ca&sslrootcert=~/ca.crt", Ok(true)),
        ("localhost", "sslmode=verify-ca&sslrootcert=~/stranger.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/ca.crt", Ok(true)),
        ("other.invalid", "sslmode=verify-full&sslrootcert=~/ca.crt", Err("not valid for name")),
        ("localhost", "sslmode=verify-full", Err("needs sslrootcert")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/absent.crt", Err("absent.crt")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/PG_VERSION", Err("no certificate")),
        ("localhost", "sslrootcert=system", Err("UnknownIssuer")),
        ("localhost", "sslrootcert=system&sslmode=require", Err("needs sslmode=verify-full")),
        ("localhost", "sslmode=yes", Err("sslmode must be")),
        ("localhost", "user=holder", Err("client certificate")),
        ("localhost", "user=holder&sslcert=~/holder.crt&sslkey=~/holder.key", Ok(true)),
    ] {
        match (server.encrypts(host, options).await, expected) {
            (Ok(encrypted), Ok(expected)) if encrypted == expected => {}
            (Err(error), Err(cause)) if error.contains(cause) => {}
            (got, _) => panic!("{host} with {options}: expected {expected:?}, got {got:?}"),
        }
    }

    let primary = Proxy::start().await;
    let both = format!(
        "postgres://jobledger@127.0.0.1:{},127.0.0.1:{}/postgres",
        server.port, primary.port
    );
    assert_eq!(ask(&both, "SHOW transaction_read_only").await.unwrap(), "off");
}

#[tokio::test]
async fn a_self_signed_server_can_be_its_own_root() {
    let server = Server::start(None).await;
    let pinned = "sslmode=verify-full&sslrootcert=~/localhost.crt";
    assert_eq!(server.encrypts("localhost", pinned).await, Ok(true));
    assert!(server.encrypts("other.invalid", pinned).await.is_err());
    assert!(server.encrypts("localhost", "sslmode=verify-ca&sslrootcert=~/ca.crt").await.is_err());
}

#[tokio::test]
async fn a_version_1_certificate_encrypts_and_checking_it_says_how_to_make_a_later_one() {
    // As in PostgreSQL's manual. OpenSSL 3.2 and later make version 3 of this.
    let server = Server::certified_by(|dir| {
        openssl(
            dir,
            "req -new -nodes -out localhost.csr -keyout localhost.key -subj /CN=localhost",
        );
        openssl(dir, "x509 -req -in localhost.csr -CA ca.crt -CAkey ca.key -out localhost.crt");
    })
    .await;
    for options in ["", "sslmode=require"] {
        assert_eq!(server.encrypts("localhost", options).await, Ok(true));
    }
    let checked = server.encrypts("localhost", "sslmode=verify-full&sslrootcert=~/ca.crt").await;
    assert!(checked.unwrap_err().contains("subjectAltName"));
}

#[tokio::test]
async fn require_refuses_a_server_without_tls_except_on_a_socket() {
    let plain = Proxy::start().await;
    assert_eq!(ask(&format!("{}&sslmode=prefer", plain.url), IS_ENCRYPTED).await.unwrap(), "false");
    let error = ask(&format!("{}&sslmode=require", plain.url), IS_ENCRYPTED).await.unwrap_err();
    assert!(error.contains("does not support TLS"), "{error}");
    assert_eq!(
        ask(&format!("{}?sslmode=require", database_url()), IS_ENCRYPTED).await.unwrap(),
        "false"
    );
}
