//! Getting in: with a header, an owner's session, or an operator key that was typed once.
//!
//! The browser keeps a typed key, sealed with the id of the session that typing it opened. That
//! cookie opens the console alone, and stops when either the key or the session does.

use actix_web::{
    HttpResponse,
    http::header::{AUTHORIZATION, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE},
};
use askama::Template;
use jobledger_schema::KeyId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    ROOT,
    frame::{Console, Frame},
};
use crate::{
    handlers::{caller, sessions},
    operations::input::Nothing,
    rules::{Code, Error, sessions::CONSOLE_SESSION_LASTS},
    surfaces::{
        http::session,
        pages::visit::{Outcome, Problem, Result},
    },
};

const COOKIE: &str = "jobledger_console";

/// What the cookie holds.
#[derive(Serialize, Deserialize)]
struct Kept {
    key: KeyId,
    secret: String,
    session: KeyId,
}

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct SignInPage<'a> {
    frame: &'a Frame,
    /// The page to go on to.
    next: &'a str,
    error: Option<&'a str>,
    /// What a form had, whose sign-in ran out before it was sent.
    written: &'a [(String, String)],
}

/// Learns who the visitor is, or returns the form that asks.
pub async fn admit(console: &mut Console<'_>) -> Result<Option<HttpResponse>> {
    let http = console.visit.http;
    match kept(console).filter(|_| !http.headers().contains_key(AUTHORIZATION)) {
        Some(kept) if console.visit.node.is_session_open(kept.session).await? => {
            console.visit.by_key(&kept.secret);
        }
        _ => console.visit.by_session()?,
    }
    let Err(problem) = identify(console).await else { return Ok(None) };
    let mut typed = console.visit.form().await.unwrap_or_default();
    // An act is posted to its own page, where it can be begun again.
    let is_an_act = ["review", "confirm"].contains(&typed.value("do"));
    typed.forget(&["returns_usd"]);
    let written = if is_an_act { typed.written() } else { Vec::new() };
    let here = http.uri().path_and_query().filter(|_| is_an_act || !console.visit.is_post());
    let form = ask(console, (here.map_or(ROOT, |it| it.as_str()), &written), problem, false)?;
    // A key that has stopped working must not stand in the way of a session.
    keeping(console, form, "").map(Some)
}

pub async fn with_key(console: &mut Console<'_>) -> Outcome {
    let form = console.visit.form().await?;
    let (key, next) = (form.value("key"), console.frame.page_or_home(form.value("next")));
    console.visit.by_key(key);
    let id = match identify(console).await {
        Ok(id) => id,
        Err(problem) => return ask(console, (next, &[]), problem, true),
    };
    let node = console.visit.node;
    let kept = Kept { key: id, secret: key.into(), session: node.open_console_session(id).await? };
    let sealed = node.log.secrets.seal(COOKIE.as_bytes(), json!(kept).to_string().as_bytes());
    keeping(console, console.visit.go_to(next), &hex::encode(sealed))
}

/// Ends whichever sessions the browser has: a typed key's, and an owner's.
pub async fn sign_out(console: &mut Console<'_>) -> Outcome {
    let unless_over = |ended: Result<()>| match ended {
        Err(problem) if is_about_the_credential(&problem) || problem.code == Code::NotFound => {
            Ok(())
        }
        ended => ended,
    };
    if let Some(Kept { key, session, .. }) = kept(console) {
        unless_over(
            console.visit.node.end_console_session(key, session).await.map_err(Into::into),
        )?;
    }
    console.visit.by_session()?;
    unless_over(console.visit.call(&sessions::END, Nothing {}).await.map(drop))?;
    keeping(console, console.visit.go_to(ROOT), "")
}

/// Returns the id of the visitor's key or session.
async fn identify(console: &mut Console<'_>) -> Result<KeyId> {
    let visitor = console.visit.call(&caller::GET, Nothing {}).await?;
    Ok(console
        .frame
        .visitor
        .insert(visitor)
        .id
        .ok_or_else(|| Error::fault("a visitor has no key"))?)
}

fn is_about_the_credential(problem: &Problem) -> bool {
    matches!(problem.code, Code::KeyInvalid | Code::LinkExpired | Code::NotAllowed)
}

fn ask(
    console: &Console<'_>,
    (next, written): (&str, &[(String, String)]),
    problem: Problem,
    was_typed: bool,
) -> Outcome {
    let error = match problem.code {
        _ if !is_about_the_credential(&problem) => return Err(problem),
        Code::NotAllowed => Some("The console takes an operator key or an owner’s session."),
        _ => was_typed.then_some(&*problem.reason),
    };
    let page = SignInPage { frame: &console.frame, next, error, written };
    let mut response = console.visit.show(problem.status, &page)?;
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    Ok(response)
}

fn kept(console: &Console<'_>) -> Option<Kept> {
    session::cookies(console.visit.http, COOKIE).find_map(|sealed| {
        let secrets = &console.visit.node.log.secrets;
        serde_json::from_slice(&secrets.open(COOKIE.as_bytes(), &hex::decode(sealed).ok()?)?).ok()
    })
}

/// Has the browser keep a sealed key. A blank one removes it.
fn keeping(console: &Console<'_>, mut response: HttpResponse, sealed: &str) -> Outcome {
    let seconds = if sealed.is_empty() { 0 } else { CONSOLE_SESSION_LASTS.as_secs() };
    let place = (COOKIE, &*console.frame.home);
    let cookie = session::named_cookie(&console.visit.node.public_url, place, sealed, seconds);
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(Error::fault)?);
    Ok(response)
}
