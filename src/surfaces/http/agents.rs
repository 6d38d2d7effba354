//! The headers that MCP's and OAuth's clients need: where to sign in, and CORS.
//!
//! These routes read no cookie, so another site's page can do on them only what any program can.

use actix_web::{
    HttpRequest, HttpResponse,
    http::header::{self, HeaderMap, HeaderValue},
};

use crate::{
    operations::Node,
    surfaces::{mcp, oauth},
};

const EXPOSED: &str =
    "WWW-Authenticate, Retry-After, Request-Id, Services-Version, Idempotent-Replayed";

fn is_theirs(http: &HttpRequest) -> bool {
    http.path() == mcp::http::PATH || oauth::takes(http.path())
}

/// The answer to a browser that asks whether a page may make a request.
pub fn preflight(http: &HttpRequest) -> Option<HttpResponse> {
    let asks = || http.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    (http.method() == "OPTIONS" && asks() && is_theirs(http)).then(|| {
        HttpResponse::NoContent()
            .insert_header((header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"))
            .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"))
            // The wildcard covers every header but this one.
            .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, *"))
            .insert_header((header::ACCESS_CONTROL_MAX_AGE, "7200"))
            .finish()
    })
}

pub fn add_headers(node: &Node, http: &HttpRequest, headers: &mut HeaderMap) {
    if !is_theirs(http) {
        return;
    }
    if http.headers().contains_key(header::ORIGIN) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
    }
    if let Some(value) = headers.get_mut(header::WWW_AUTHENTICATE) {
        let has_token = http.headers().contains_key(header::AUTHORIZATION);
        let challenge = match http.path() {
            mcp::http::PATH => oauth::metadata::challenge(node, has_token),
            _ => r#"Basic realm="OAuth clients""#.into(),
        };
        *value = challenge.try_into().unwrap_or_else(|_| value.clone());
    }
}
