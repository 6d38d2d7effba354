//! Getting in: with a header, an owner's session, or an operator key that was typed once.
//!
//! A key cannot obtain a session, so the browser keeps the key itself, sealed with the time that it
//! stops working here. That cookie opens the console alone, and revoking the key ends it.

use std::time::Duration;

use actix_web::{
    HttpResponse,
    http::header::{AUTHORIZATION, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE},
};
use askama::Template;
use jobledger_schema::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    ROOT,
    frame::{Console, Frame},
};
use crate::{
    rules::{Code, Refusal},
    surfaces::{
        http::session,
        pages::visit::{Outcome, Problem, Result},
    },
};

const COOKIE: &str = "jobledger_console";
const COOKIE_LIFE: Duration = Duration::from_secs(12 * 3600);

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct SignInPage<'a> {
    frame: &'a Frame,
    /// The page to go on to.
    next: &'a str,
    error: Option<&'a str>,
}

/// Learns who the visitor is, or returns the form that asks.
pub async fn admit(console: &mut Console<'_>) -> Result<Option<HttpResponse>> {
    let http = console.visit.http;
    match kept_key(console).filter(|_| !http.headers().contains_key(AUTHORIZATION)) {
        Some(key) => console.visit.by_key(&key),
        None => console.visit.by_session()?,
    }
    let Err(problem) = identify(console).await else { return Ok(None) };
    let here = http.uri().path_and_query().filter(|_| !console.visit.is_post());
    let form = ask(console, here.map_or(ROOT, |it| it.as_str()), problem, false)?;
    // A key that has stopped working must not stand in the way of a session.
    keeping(console, form, "").map(Some)
}

pub async fn with_key(console: &mut Console<'_>) -> Outcome {
    let form = console.visit.form().await?;
    let is_a_page = |it: &&str| it.starts_with(ROOT) && it.bytes().all(|it| it.is_ascii_graphic());
    let (key, next) = (form.value("key"), Some(form.value("next")).filter(is_a_page));
    let next = next.unwrap_or(ROOT);
    console.visit.by_key(key);
    if let Err(problem) = identify(console).await {
        return ask(console, next, problem, true);
    }
    let text = json!([Timestamp::now() + COOKIE_LIFE, key]).to_string();
    let sealed = console.visit.node.log.secrets.seal(COOKIE.as_bytes(), text.as_bytes());
    keeping(console, console.visit.go_to(next), &hex::encode(sealed))
}

/// Forgets the key, and ends the session if the browser has one.
pub async fn sign_out(console: &mut Console<'_>) -> Outcome {
    console.visit.by_session()?;
    match console.visit.call::<IgnoredAny>("session.end", json!({})).await {
        Err(problem) if !is_about_the_credential(&problem) => Err(problem),
        _ => keeping(console, console.visit.go_to(ROOT), ""),
    }
}

async fn identify(console: &mut Console<'_>) -> Result<()> {
    console.frame.visitor = Some(console.visit.call("caller.get", json!({})).await?);
    Ok(())
}

fn is_about_the_credential(problem: &Problem) -> bool {
    matches!(problem.code, Code::KeyInvalid | Code::LinkExpired | Code::NotAllowed)
}

fn ask(console: &Console<'_>, next: &str, problem: Problem, was_typed: bool) -> Outcome {
    let error = match problem.code {
        _ if !is_about_the_credential(&problem) => return Err(problem),
        Code::NotAllowed => Some("The console takes an operator key or an owner’s session."),
        _ => was_typed.then_some(&*problem.reason),
    };
    let page = SignInPage { frame: &console.frame, next, error };
    let mut response = console.visit.show(problem.status, &page)?;
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    Ok(response)
}

fn kept_key(console: &Console<'_>) -> Option<String> {
    session::cookies(console.visit.http, COOKIE).find_map(|sealed| {
        let secrets = &console.visit.node.log.secrets;
        let text = secrets.open(COOKIE.as_bytes(), &hex::decode(sealed).ok()?)?;
        let (until, key): (Timestamp, String) = serde_json::from_slice(&text).ok()?;
        (Timestamp::now() < until).then_some(key)
    })
}

/// Has the browser keep a sealed key. A blank one removes it.
fn keeping(console: &Console<'_>, mut response: HttpResponse, sealed: &str) -> Outcome {
    let seconds = if sealed.is_empty() { 0 } else { COOKIE_LIFE.as_secs() };
    let place = (COOKIE, &*console.frame.home);
    let cookie = session::named_cookie(&console.visit.node.public_url, place, sealed, seconds);
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(Refusal::fault)?);
    Ok(response)
}
