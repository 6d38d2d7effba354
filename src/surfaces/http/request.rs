//! From an HTTP request to an operation and its arguments.

use std::net::{IpAddr, SocketAddr};

use actix_web::{HttpRequest, web};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::{Host, Url, form_urlencoded};

pub use super::body::{bytes_of, bytes_up_to, unreadable};
use super::{body::require_bare_file, session};
use crate::{
    handlers,
    operations::{
        AnyOperation, Credential, Method, Request, credentials::LINK_TOKEN, parse_body,
        ranges::WantedRange,
    },
    rules::{Code, Error, Flaw, Result},
};

/// The one argument in a query that is a list, with commas or by repeating it.
const LIST: &str = "types";

pub async fn read(
    http: &HttpRequest,
    body: &mut web::Payload,
    public_url: &str,
) -> Result<(&'static AnyOperation, Request)> {
    let (operation, in_path) = route(http)?;
    let request = Request {
        upload: None,
        range: operation.sends_a_file.then(|| range(http)).flatten(),
        credential: credential(http, public_url)?,
        version: text_of(http, "Services-Version")?.map(String::from),
        idempotency_key: text_of(http, "Idempotency-Key")?.map(unquote),
        arguments: arguments(operation, &in_path, http, body).await,
    };
    Ok((operation, request))
}

pub fn route(http: &HttpRequest) -> Result<(&'static AnyOperation, Vec<(&'static str, &str)>)> {
    // actix-web leaves out the body of an answer to HEAD.
    let method = match http.method().as_str() {
        "HEAD" => Some(Method::Get),
        other => Method::from_word(other),
    };
    let path = http.uri().path();
    let mut by_method =
        handlers::all().iter().copied().filter(|operation| Some(operation.method) == method);
    by_method.find_map(|operation| Some((operation, operation.match_path(path)?))).ok_or_else(
        || {
            let refuse = |advice: &str| {
                let reason = format!("There is no route {} {path}. {advice}", http.method());
                Error::refused(Code::NotFound, reason)
            };
            match methods_at(path).join(" or ") {
                none if none.is_empty() => refuse("GET / lists the Services."),
                methods => refuse(&format!("That path takes {methods}.")).flaw(Flaw::WrongMethod),
            }
        },
    )
}

pub fn methods_at(path: &str) -> Vec<&'static str> {
    let is_taken = |method: &&Method| {
        handlers::all()
            .iter()
            .copied()
            .any(|operation| operation.method == **method && operation.match_path(path).is_some())
    };
    Method::ALL.iter().filter(is_taken).map(|method| method.as_str()).collect()
}

async fn arguments(
    operation: &AnyOperation,
    in_path: &[(&str, &str)],
    http: &HttpRequest,
    body: &mut web::Payload,
) -> Result<Map<String, Value>> {
    if operation.takes_bytes {
        require_bare_file(http)?;
    }
    let mut arguments =
        if operation.has_query() { Map::new() } else { parse_body(&bytes_of(http, body).await?)? };
    for (name, text) in in_path {
        operation.add_text(&mut arguments, name, &percent_decode_str(text).decode_utf8_lossy())?;
    }
    let mut listed = Vec::new();
    for (name, text) in query(http) {
        match &*name {
            LINK_TOKEN => {}
            LIST => listed.push(text),
            _ => operation.add_text(&mut arguments, &name, &text)?,
        }
    }
    if !listed.is_empty() {
        operation.add_text(&mut arguments, LIST, &listed.join(","))?;
    }
    // A client reconnects to the URL that it began with, so the header is the later word.
    if operation.is_stream
        && let Some(seq) = last_event_id(http)?
    {
        arguments.insert("after".into(), seq.into());
    }
    Ok(arguments)
}

/// Only GET has ranges. A header that cannot be read asks for none.
fn range(http: &HttpRequest) -> Option<WantedRange> {
    let range = text_of(http, "Range").ok()?.filter(|_| http.method() == "GET")?;
    WantedRange::parse(range, text_of(http, "If-Range").ok()?)
}

fn last_event_id(http: &HttpRequest) -> Result<Option<i64>> {
    const NAME: &str = "Last-Event-ID";
    let refusal = || Error::invalid(NAME, format!("{NAME} must be a frame's id, which is a seq."));
    let seq = |text: &str| text.parse().ok().filter(|seq| *seq >= 0).ok_or_else(refusal);
    text_of(http, NAME)?.filter(|text| !text.is_empty()).map(seq).transpose()
}

pub fn query(http: &HttpRequest) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(http.query_string().as_bytes())
}

pub fn text_of<'r>(http: &'r HttpRequest, name: &str) -> Result<Option<&'r str>> {
    let mut values = http.headers().get_all(name);
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(Error::invalid(name, format!("{name} is sent twice, with different values.")));
    }
    let not_text = |_| Error::invalid(name, format!("The {name} header is not UTF-8."));
    str::from_utf8(value.as_bytes()).map(Some).map_err(not_text)
}

pub fn credential(http: &HttpRequest, public_url: &str) -> Result<Credential> {
    // A link counts for more than a header or a cookie that its client sends everywhere.
    if let Some((_, token)) = query(http).find(|(name, _)| name == LINK_TOKEN) {
        return Ok(Credential::Link(token.trim().into()));
    }
    if text_of(http, "x-services-test-dlg")?.is_some_and(|key| key.starts_with("dlg_")) {
        return Ok(Credential::SandboxDelegate);
    }
    match text_of(http, "Authorization")? {
        Some(authorization) => bearer(authorization),
        None => Ok(session::token(http, public_url)?.map_or(Credential::Absent, Credential::Token)),
    }
}

pub fn bearer(authorization: &str) -> Result<Credential> {
    match authorization.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(Credential::Token(token.trim().into()))
        }
        _ => Err(Error::refused(
            Code::KeyInvalid,
            "Authorization must be Bearer, a space and the key.",
        )),
    }
}

/// The IETF draft sends the key as a quoted string, whose two escapes are JSON's too.
pub fn unquote(key: &str) -> String {
    let unquoted = key.starts_with('"').then(|| serde_json::from_str(key).ok());
    unquoted.flatten().unwrap_or_else(|| key.into())
}

/// Refuses a request whose `Host` or `Origin` names another site, as after DNS rebinding or from
/// another site's form.
pub fn require_local(http: &HttpRequest, public_url: &str) -> Result {
    let is_loopback = |host: &str| host.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback());
    let host = text_of(http, "Host")?.filter(|host| !is_loopback(host));
    let host = host.map(|host| format!("http://{host}"));
    // A page that sends no Referer posts with `Origin: null`, even to itself.
    let is_own_page = text_of(http, "Sec-Fetch-Site")? == Some("same-origin");
    let origin = text_of(http, "Origin")?.filter(|origin| !(is_own_page && *origin == "null"));
    for (name, url) in [("Host", host.as_deref()), ("Origin", origin)] {
        if url.is_some_and(|url| !is_own_site(url, public_url)) {
            let reason =
                format!("jobledger dev answers this machine only, and {name} names another.");
            return Err(Error::refused(Code::NotAllowed, reason).param(name));
        }
    }
    Ok(())
}

/// Whether `url` is on this machine, or on the host that links name.
pub fn is_own_site(url: &str, public_url: &str) -> bool {
    match Url::parse(url).ok().as_ref().and_then(Url::host) {
        Some(Host::Ipv4(address)) => IpAddr::from(address).is_loopback(),
        Some(Host::Ipv6(address)) => IpAddr::from(address).is_loopback(),
        Some(Host::Domain("localhost")) => true,
        Some(host) => Url::parse(public_url).is_ok_and(|public| public.host() == Some(host)),
        None => false,
    }
}
