//! From the registry's answer to an HTTP response.

use std::convert::Infallible;

use actix_web::{
    HttpResponse,
    http::{
        StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
};
use futures_util::StreamExt;

use crate::operations::{Body, Response};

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
        StatusCode::SERVICE_UNAVAILABLE => http.insert_header((header::RETRY_AFTER, fixed("1"))),
        _ => &mut http,
    };
    if then_close {
        http.force_close();
    }
    match response.body {
        Body::Json(json) => http.content_type(fixed("application/json")).body(json),
        Body::Document { content_type, text } => http.content_type(fixed(content_type)).body(text),
        Body::Stream { content_type, chunks } => {
            // actix-web reads a body to its end even for HEAD, and this one may have none.
            let chunks = chunks.take(if is_head { 0 } else { usize::MAX });
            http.content_type(fixed(content_type)).insert_header((BUFFERING, fixed("no")));
            http.force_close().streaming(chunks.map(Ok::<_, Infallible>))
        }
    }
}
