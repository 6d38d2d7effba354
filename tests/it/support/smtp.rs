//! A mail server on loopback that keeps what it is sent.

use std::io;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinHandle,
    time::timeout,
};

use super::PATIENCE;

pub struct Mailbox {
    /// For `JOBLEDGER_SMTP_URL`.
    pub url: String,
    letters: mpsc::UnboundedReceiver<Letter>,
    server: JoinHandle<()>,
}

#[derive(Debug)]
pub struct Letter {
    /// The name that the sender gave in `EHLO`.
    pub greeting: String,
    /// The envelope's recipients.
    pub to: Vec<String>,
    pub headers: String,
    /// The body, decoded.
    pub text: String,
}

impl Mailbox {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let (deliver, letters) = mpsc::unbounded_channel();
        let server = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(converse(socket, deliver.clone()));
            }
        });
        Self { url, letters, server }
    }

    /// Waits for the next letter.
    pub async fn next(&mut self) -> Letter {
        timeout(PATIENCE, self.letters.recv()).await.expect("no mail came").unwrap()
    }

    pub fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Letter {
    fn new(greeting: String, to: Vec<String>, data: &str) -> Self {
        let (headers, body) = data.split_once("\r\n\r\n").unwrap();
        let bytes = if headers.contains("Encoding: quoted-printable") {
            quoted_printable::decode(body, quoted_printable::ParseMode::Robust).unwrap()
        } else if headers.contains("Encoding: base64") {
            use base64::prelude::*;
            BASE64_STANDARD.decode(body.replace("\r\n", "")).unwrap()
        } else {
            body.into()
        };
        Self { greeting, to, headers: headers.into(), text: String::from_utf8(bytes).unwrap() }
    }

    /// The first link in it.
    pub fn link(&self) -> &str {
        self.text.split_whitespace().find(|word| word.starts_with("http")).unwrap()
    }
}

async fn converse(socket: TcpStream, deliver: mpsc::UnboundedSender<Letter>) -> io::Result<()> {
    let (reader, mut writer) = socket.into_split();
    let (mut lines, mut to) = (BufReader::new(reader).lines(), Vec::new());
    let mut greeting = String::new();
    writer.write_all(b"220 localhost\r\n").await?;
    while let Some(command) = lines.next_line().await? {
        if let Some(name) = command.strip_prefix("EHLO ") {
            name.clone_into(&mut greeting);
        }
        if let Some(address) = command.strip_prefix("RCPT TO:") {
            to.push(address.trim_matches(['<', '>']).to_owned());
        }
        if command == "DATA" {
            writer.write_all(b"354 go on\r\n").await?;
            let mut data = String::new();
            while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                data.extend([line.strip_prefix('.').unwrap_or(&line), "\r\n"]);
            }
            deliver.send(Letter::new(greeting.clone(), std::mem::take(&mut to), &data)).ok();
        }
        writer.write_all(if command == "QUIT" { b"221 ok\r\n" } else { b"250 ok\r\n" }).await?;
    }
    Ok(())
}
