//! From the registry's answer to an HTTP response.

use std::convert::Infallible;

use actix_web::{
    HttpResponse, HttpResponseBuilder,
    http::{
        StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    operations::{Body, Download, Response},
    rules::Flaw,
    surfaces::pages,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
const VERSION: HeaderName = HeaderName::from_static("services-version");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
/// Tells nginx to pass each chunk on as it comes.
const BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

pub fn write(response: Response, is_head: bool, then_close: bool) -> HttpResponse {
    let fixed = HeaderValue::from_static;
    let status = StatusCode::from_u16(response.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut http = HttpResponse::build(status);
    http.insert_header((REQUEST_ID, response.id.to_string()))
        .insert_header((VERSION, response.version))
        .insert_header((header::CACHE_CONTROL, fixed("no-store")));
    if response.is_replay {
        http.insert_header((REPLAYED, fixed("true")));
    }
    match status {
        StatusCode::UNAUTHORIZED => http.insert_header((header::WWW_AUTHENTICATE, fixed("Bearer"))),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            http.insert_header((header::RETRY_AFTER, fixed("1")))
        }
        _ => &mut http,
    };
    if let Some(Flaw::OutOfRange { size }) = response.flaw {
        http.insert_header((header::CONTENT_RANGE, format!("bytes */{size}")));
    }
    if then_close {
        http.force_close();
    }
    let share = response.share;
    match response.body {
        Body::Json(json) => {
            http.content_type(fixed("application/json")).body(share.until_sent(json))
        }
        Body::Document { content_type, text } => {
            if content_type.starts_with("text/html") {
                pages::guard(&mut http);
            }
            http.content_type(fixed(content_type)).body(share.until_sent(text))
        }
        Body::Stream { content_type, chunks, download } => {
            // actix-web reads a body to its end even for HEAD, and this one may have none.
            let chunks = chunks.take(if is_head { 0 } else { usize::MAX });
            http.content_type(fixed(content_type)).insert_header((BUFFERING, fixed("no")));
            if let Some(Download { name, size, entity_tag, part, .. }) = download {
                if let Some(part) = &part {
                    let range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
                    http.insert_header((header::CONTENT_RANGE, range));
                }
                save_as(&mut http, &name)
                    .insert_header((header::ACCEPT_RANGES, fixed("bytes")))
                    .insert_header((header::ETAG, entity_tag))
                    .no_chunking(part.map_or(size, |part| part.end - part.start));
            }
            http.force_close().streaming(chunks.map(Ok::<_, Infallible>))
        }
        Body::Sheet { name, chunks } => {
            let chunks = chunks.take(if is_head { 0 } else { usize::MAX });
            let chunks = chunks.map(|it| it.map_err(|why| std::io::Error::other(why.reason())));
            save_as(&mut http, &name)
                .content_type(fixed("text/csv; charset=utf-8"))
                .streaming(chunks)
        }
    }
}

/// Has a browser save the bytes, and never show or run them as a page of this server.
fn save_as<'h>(http: &'h mut HttpResponseBuilder, name: &str) -> &'h mut HttpResponseBuilder {
    // Older clients read only the plain name, and some of them unescape it.
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && !" .-_()".contains(it), "_");
    let exact = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}");
    http.insert_header((header::CONTENT_DISPOSITION, disposition))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"))
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
}
