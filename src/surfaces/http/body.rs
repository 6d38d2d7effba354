//! Reading a request's body, within its caller's share.

use std::{fmt::Display, pin::pin, time::Duration};

use actix_web::{HttpMessage, HttpRequest, http::header, web};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::{Http, request::credential};
use crate::{
    operations::{
        BODY_BYTES_MAX, BodyRoom,
        capacity::{Pool, Share},
    },
    rules::{Code, Error, Flaw, Result},
};

/// From then on, a body that is still arriving counts as a waiting call.
const SLOW_AFTER: Duration = Duration::from_secs(1);

pub fn declared_bytes(http: &HttpRequest) -> Option<u64> {
    http.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

pub fn unreadable(error: impl Display) -> Error {
    Error::refused(Code::BodyInvalid, format!("The body could not be read: {error}."))
}

fn refuse(reason: impl Into<String>) -> Error {
    Error::refused(Code::BodyInvalid, reason)
}

fn require_unencoded(http: &HttpRequest) -> Result {
    let mut codings = http.headers().get_all(header::CONTENT_ENCODING).map(|it| it.as_bytes());
    let reason = "Send the body as it is, not compressed, and with no Content-Encoding header.";
    match codings.all(|coding| coding.is_empty() || coding.eq_ignore_ascii_case(b"identity")) {
        true => Ok(()),
        false => Err(refuse(reason).flaw(Flaw::WrongMediaType).param("Content-Encoding")),
    }
}

/// Refuses a file that comes in an envelope, which would otherwise be stored as the file.
pub fn require_bare_file(http: &HttpRequest) -> Result {
    if http.content_type().eq_ignore_ascii_case("multipart/form-data") {
        let reason = "Send the file's bytes as the whole body, not in a form: with curl, \
                      -T FILE in place of -F.";
        return Err(refuse(reason).flaw(Flaw::WrongMediaType).param("Content-Type"));
    }
    require_unencoded(http)
}

pub async fn bytes_of(http: &HttpRequest, body: &mut web::Payload) -> Result<web::Bytes> {
    bytes_up_to(BODY_BYTES_MAX, http, body).await
}

pub async fn bytes_up_to(
    most: usize,
    http: &HttpRequest,
    body: &mut web::Payload,
) -> Result<web::Bytes> {
    require_unencoded(http)?;
    require_fit(declared_bytes(http).unwrap_or(0), most)?;
    let server = http.app_data::<web::Data<Http>>();
    let node = &server.ok_or_else(|| Error::fault("a request has no server"))?.node;
    let whose = async || match credential(http, &node.public_url) {
        Ok(credential) => Box::pin(node.share_of(&credential)).await,
        Err(_) => node.share_of_the_keyless(),
    };
    let mut reading = pin!(read(most, http, body, &whose));
    if let Ok(bytes) = timeout(SLOW_AFTER, &mut reading).await {
        return bytes;
    }
    let _place = whose().await.take(Pool::Waits)?;
    let time_max = node.gate.patience.for_a_body();
    let too_slow = |_| refuse(format!("The body took over {time_max:?} to arrive."));
    timeout(time_max - SLOW_AFTER, reading).await.map_err(too_slow)?
}

fn require_fit(bytes: u64, most: usize) -> Result {
    let too_large = || refuse(format!("The body is over {} MiB.", most >> 20)).flaw(Flaw::TooLarge);
    if bytes > most as u64 { Err(too_large()) } else { Ok(()) }
}

async fn read(
    most: usize,
    http: &HttpRequest,
    body: &mut web::Payload,
    whose: &impl AsyncFn() -> Share,
) -> Result<web::Bytes> {
    let (mut room, mut bytes) = (BodyRoom::default(), web::BytesMut::new());
    while let Some(piece) = body.next().await {
        let piece = piece.map_err(unreadable)?;
        require_fit((bytes.len() + piece.len()) as u64, most)?;
        room.for_bytes(bytes.len() + piece.len(), whose).await?;
        bytes.extend_from_slice(&piece);
    }
    room.for_values(&bytes, whose).await?;
    if room.is_taken() {
        http.extensions_mut().insert(room);
    }
    Ok(bytes.freeze())
}
