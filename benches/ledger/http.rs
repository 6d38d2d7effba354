//! Just enough HTTP/1.1 for both ends of a kept-alive loopback connection.
//!
//! A full client would take a good part of the CPU that it is there to measure.

use std::{io::Write, net::SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BytesMut};
use httparse::{EMPTY_HEADER, Header, Status};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const HEADERS_MAX: usize = 24;
const READ_BYTES_MIN: usize = 4096;

/// Answers how many bytes it used and what they meant, or `None` when it needs more.
type Parser<T> = fn(&[u8]) -> Result<Option<(usize, T)>>;

pub struct Connection {
    socket: TcpStream,
    incoming: BytesMut,
    outgoing: Vec<u8>,
    /// Whether the last answer said that it is the last.
    pub is_closing: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await;
        Self::over(socket.context("cannot connect; is `ulimit -n` at least 4096?")?)
    }

    pub fn over(socket: TcpStream) -> Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, incoming: BytesMut::new(), outgoing: Vec::new(), is_closing: false })
    }

    /// Sends a request. `target` is a method and a path, and each of `headers` ends with CRLF.
    pub async fn send(
        &mut self,
        target: &str,
        headers: impl std::fmt::Display,
        body: &str,
    ) -> Result<()> {
        self.outgoing.clear();
        let length = body.len();
        write!(
            self.outgoing,
            "{target} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n{body}"
        )?;
        Ok(self.socket.write_all(&self.outgoing).await?)
    }

    /// The body of the next answer, which must have the status `expected`.
    pub async fn answer(&mut self, expected: u16) -> Result<BytesMut> {
        let length = self.answer_head(expected).await?;
        self.take(length.context("an answer has no content-length")?).await
    }

    /// Reads up to the body, and answers its length unless it is chunked.
    pub async fn answer_head(&mut self, expected: u16) -> Result<Option<usize>> {
        let (status, length) = self.any_head().await?;
        if status != expected {
            let body = self.take(length.unwrap_or(0)).await?;
            bail!("expected {expected}, got {status}: {}", String::from_utf8_lossy(&body));
        }
        Ok(length)
    }

    /// The same, with the status, whatever it is.
    pub async fn any_head(&mut self) -> Result<(u16, Option<usize>)> {
        let (head, is_closing) = self
            .parse(|bytes| {
                let mut headers = [EMPTY_HEADER; HEADERS_MAX];
                let mut head = httparse::Response::new(&mut headers);
                let Status::Complete(used) = head.parse(bytes)? else { return Ok(None) };
                let closes =
                    head.headers.iter().any(|it| it.name == "connection" && it.value == b"close");
                Ok(Some((used, ((head.code.unwrap_or(0), content_length(head.headers)), closes))))
            })
            .await?;
        self.is_closing = is_closing;
        Ok(head)
    }

    /// The next chunk of a body that should never end.
    pub async fn chunk(&mut self) -> Result<BytesMut> {
        let length = self
            .parse(|bytes| match httparse::parse_chunk_size(bytes) {
                Ok(Status::Complete(parsed)) => Ok(Some(parsed)),
                Ok(Status::Partial) => Ok(None),
                Err(error) => bail!(error),
            })
            .await? as usize;
        ensure!(length > 0, "the stream ended");
        let mut chunk = self.take(length + "\r\n".len()).await?;
        chunk.truncate(length);
        Ok(chunk)
    }

    /// As a server: the body of the next request, which is answered 204.
    pub async fn receive(&mut self) -> Result<BytesMut> {
        let length = self
            .parse(|bytes| {
                let mut headers = [EMPTY_HEADER; HEADERS_MAX];
                let mut head = httparse::Request::new(&mut headers);
                let Status::Complete(used) = head.parse(bytes)? else { return Ok(None) };
                Ok(Some((used, content_length(head.headers))))
            })
            .await?;
        let body = self.take(length.unwrap_or(0)).await?;
        self.socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
        Ok(body)
    }

    async fn parse<T>(&mut self, parser: Parser<T>) -> Result<T> {
        loop {
            if let Some((used, parsed)) = parser(&self.incoming)? {
                self.incoming.advance(used);
                return Ok(parsed);
            }
            self.fill(0).await?;
        }
    }

    pub async fn take(&mut self, length: usize) -> Result<BytesMut> {
        while self.incoming.len() < length {
            self.fill(length - self.incoming.len()).await?;
        }
        Ok(self.incoming.split_to(length))
    }

    async fn fill(&mut self, wanted: usize) -> Result<()> {
        self.incoming.reserve(wanted.max(READ_BYTES_MIN));
        ensure!(self.socket.read_buf(&mut self.incoming).await? > 0, "the connection was closed");
        Ok(())
    }
}

fn content_length(headers: &[Header<'_>]) -> Option<usize> {
    let header =
        headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"))?;
    str::from_utf8(header.value).ok()?.parse().ok()
}

/// The string or number after the first `"name":` in compact JSON, found without parsing the rest.
pub fn member<'a>(json: &'a [u8], name: &str) -> Result<&'a str> {
    let key = format!("\"{name}\":");
    let start = memchr::memmem::find(json, key.as_bytes());
    let rest = &json[start.with_context(|| format!("an answer has no {name}"))? + key.len()..];
    let end = memchr::memchr2(b',', b'}', rest).context("an answer is cut short")?;
    Ok(str::from_utf8(&rest[..end])?.trim_matches('"'))
}
