//! A person's session as a cookie.
//!
//! A browser sends a cookie whichever site made the request, so a write that rests on one must come
//! from a page of this server. The browser's own headers say that, and forms need no hidden token.

use actix_web::{HttpRequest, http::header};
use url::Url;

use crate::rules::{Code, Error, Result};

const COOKIE: &str = "jobledger_session";

/// The `Set-Cookie` value that keeps `token` for a time. No time removes it.
pub fn cookie(public_url: &str, token: &str, seconds: u64) -> String {
    // Under a prefix, the host's other paths are other programs'.
    let url = Url::parse(public_url);
    named_cookie(public_url, (COOKIE, url.as_ref().map_or("/", Url::path)), token, seconds)
}

pub fn named_cookie(
    public_url: &str,
    (name, path): (&str, &str),
    value: &str,
    seconds: u64,
) -> String {
    let secure = if public_url.starts_with("https:") { "; Secure" } else { "" };
    format!("{name}={value}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
}

/// The values of the request's cookies of this name.
pub fn cookies<'r>(http: &'r HttpRequest, wanted: &'r str) -> impl Iterator<Item = &'r str> {
    let lines = http.headers().get_all(header::COOKIE).map(|it| it.as_bytes());
    // Another program on this host may have set a cookie that is not UTF-8.
    let pairs = lines.flat_map(|line| line.split(|byte| *byte == b';'));
    let pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
    pairs.filter_map(move |(name, value)| (name == wanted).then_some(value))
}

/// The session's token, if the request has one in its cookie.
pub fn token(http: &HttpRequest, public_url: &str) -> Result<Option<String>> {
    let token = cookies(http, COOKIE).find(|value| value.starts_with("ses_"));
    if token.is_some() && !http.method().is_safe() {
        require_same_origin(http, public_url)?;
    }
    Ok(token.map(String::from))
}

/// Refuses a request that a browser says another site made.
pub fn require_same_origin(http: &HttpRequest, public_url: &str) -> Result {
    let sent = |name| http.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let is_ours = |origin: &str| {
        Url::parse(public_url).is_ok_and(|url| url.origin().ascii_serialization() == origin)
            || origin.split_once("://").is_some_and(|(_, host)| Some(host) == sent("host"))
    };
    let is_same = match sent("sec-fetch-site") {
        Some(site) => matches!(site, "same-origin" | "none"),
        None => sent("origin").is_none_or(is_ours),
    };
    let reason = "Another site sent this request, so your session was not used for it.";
    is_same.then_some(()).ok_or_else(|| Error::refused(Code::NotAllowed, reason).param("Origin"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sessions_cookie_goes_only_to_the_public_urls_path() {
        assert!(cookie("https://example.com/shop", "ses_a", 1).contains("; Path=/shop;"));
        assert!(cookie("https://example.com", "ses_a", 1).contains("; Path=/;"));
    }
}
