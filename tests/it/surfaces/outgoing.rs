//! What other software sees of jobledger as a client: mail servers, firewalls and TLS servers.

use std::process::Stdio;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::support::{Mailbox, Receiver, Setup, eventually, order};

const USER_AGENT: &str = concat!("jobledger/", env!("CARGO_PKG_VERSION"));

#[tokio::test]
async fn mail_greets_as_the_public_host_and_writes_domains_in_punycode() {
    let mut mailbox = Mailbox::start().await;
    let node = (Setup::new().env("JOBLEDGER_SMTP_URL", &mailbox.url))
        .env("JOBLEDGER_PUBLIC_URL", "https://api.example.com")
        .env("JOBLEDGER_MAIL_FROM", "Acme <post@köln.example>")
        .start()
        .await;
    let email = json!({"email": "ann@münchen.example"});
    node.new_member(email.clone()).await;
    node.anonymous.post("/login", email).await;
    let letter = mailbox.next().await;
    assert_eq!(letter.greeting, "api.example.com");
    assert_eq!(letter.to, ["ann@xn--mnchen-3ya.example"]);
    assert!(letter.headers.contains("<post@xn--kln-sna.example>"), "{}", letter.headers);
}

#[tokio::test]
async fn commands_and_the_relay_name_themselves() {
    let (setup, server) = (Setup::new(), Receiver::start());
    setup.run(&["jobs", "list", "--server", &server.url]).await;
    assert_eq!(server.take()[0].headers["user-agent"], USER_AGENT);

    let mut relay = Command::from(setup.command());
    relay.arg("mcp").env("JOBLEDGER_URL", &server.url).env("JOBLEDGER_KEY", "sk_test_1");
    let mut relay =
        relay.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let list = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}\n";
    relay.stdin.as_mut().unwrap().write_all(list).await.unwrap();
    assert_eq!(server.wait_for(1).await[0].headers["user-agent"], USER_AGENT);
}

#[tokio::test]
async fn a_certificate_file_that_gives_nothing_stops_whatever_would_use_it() {
    let (setup, closed) = (Setup::new(), Receiver::closed());
    std::fs::write(setup.dir().join("empty.pem"), "").unwrap();
    let https = closed.url.replace("http:", "https:");
    for file in ["absent.pem", "empty.pem"] {
        let setup = setup.clone().env("SSL_CERT_FILE", file);
        for said in [
            setup.refuses_to("serve").await,
            setup.run(&["listen", "--forward-to", &https, "--server", &closed.url]).await.failed(),
            setup.run(&["jobs", "list", "--server", &https]).await.failed(),
        ] {
            assert!(said.contains("SSL_CERT_FILE") && said.contains(file), "{said}");
        }
    }
}

/// Serves HTTPS with `cert.pem`, answers 204 to anything, and prints its port.
const HTTPS_SERVER: &str = "
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";

#[tokio::test]
async fn listen_says_why_a_certificate_is_refused_and_its_advice_works() {
    let node = Setup::new().no_simulate().start().await;
    node.buyer.order(order()).await;
    let dir = node.setup.dir();
    // The first line that `listen` prints with `words`, given a certificate made by `command`.
    let said_with = async |command: &str, words: &str| {
        let made = Command::new("sh").args(["-c", command]).current_dir(dir).output().await;
        assert!(made.unwrap().status.success(), "{command}");
        let mut server = Command::new("python3");
        server.args(["-c", HTTPS_SERVER]).current_dir(dir).stdout(Stdio::piped());
        let mut server = server.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let mut printed = BufReader::new(server.stdout.take().unwrap()).lines();
        let url = format!("https://localhost:{}", printed.next_line().await.unwrap().unwrap());

        let log = std::fs::File::create(dir.join("listen.log")).unwrap();
        let mut listen = Command::from(node.setup.command());
        listen.args(["listen", "--after", "0", "--server", &node.url, "--forward-to", &url]);
        listen.env("SSL_CERT_FILE", "cert.pem").stdout(log.try_clone().unwrap()).stderr(log);
        let _listen = listen.kill_on_drop(true).spawn().unwrap();
        eventually(words, async || {
            let log = std::fs::read_to_string(dir.join("listen.log")).unwrap();
            log.lines().find(|line| line.contains(words)).map(String::from)
        })
        .await
    };
    let usual = "openssl req -x509 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost";
    let said = said_with(usual, "no answer from").await;
    assert!(said.contains("CaUsedAsEndEntity") && said.contains("subjectAltName"), "{said}");
    said_with(said.split_once("To make one: ").unwrap().1, "· 204 in").await;
}
