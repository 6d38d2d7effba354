//! Signing in and out.

use actix_web::{HttpResponse, http::header::SET_COOKIE};
use askama::Template;
use jobledger_schema::{ClockId, TaskId};
use serde_json::{Value, json};

use super::{
    form::Form,
    visit::{Outcome, Result, Visit},
};
use crate::{
    handlers::{
        logins::{self, LoginView},
        sessions::{self, OwnSession, SessionView},
    },
    operations::{Site, input::Nothing},
    rules::{Code, Error, sessions::LOGIN_LASTS},
    surfaces::http::session,
};

/// The page to go back to after signing in. A mailed link cannot carry it.
const RETURN_COOKIE: (&str, &str) = ("jobledger_return", "/");

/// The visitor, if they have an owner's or a member's session that works.
pub async fn person(visit: &mut Visit<'_>) -> Result<Option<OwnSession>> {
    Ok(any_session(visit).await?.filter(|it| it.session.buyer.is_none()))
}

pub async fn any_session(visit: &mut Visit<'_>) -> Result<Option<OwnSession>> {
    visit.by_session()?;
    match visit.call(&sessions::GET, Nothing {}).await {
        Err(problem) if problem.code == Code::KeyInvalid => Ok(None),
        found => found.map(Some),
    }
}

#[derive(Template)]
#[template(path = "member/session_ended.html")]
struct EndedPage {
    site: Site,
    form: Form,
}

/// Answers a visitor who has no session. What they posted stays on the page, to be sent again.
pub async fn require_sign_in(visit: &mut Visit<'_>) -> Outcome {
    if !visit.is_post() {
        return returning_here(visit, visit.go_to("/login"));
    }
    let form = visit.form().await?;
    session_ended(visit, form)
}

pub fn session_ended(visit: &Visit<'_>, form: Form) -> Outcome {
    // Or another site could fill in a form of ours.
    session::require_same_origin(visit.http, &visit.node.public_url)?;
    let page = EndedPage { site: visit.node.site(), form };
    returning_here(visit, visit.show(401, &page)?)
}

fn is_a_page_to_return_to(path: &str) -> bool {
    path.strip_prefix("/member/tasks/").is_some_and(|id| id.parse::<TaskId>().is_ok())
        || path.strip_prefix("/c/").is_some_and(|id| id.parse::<ClockId>().is_ok())
}

/// Has the next sign-in in this browser come back to this page.
pub fn returning_here(visit: &Visit<'_>, response: HttpResponse) -> Outcome {
    let path = Some(visit.http.path()).filter(|path| is_a_page_to_return_to(path));
    let (url, seconds) = (&visit.node.public_url, path.map_or(0, |_| LOGIN_LASTS.as_secs()));
    with_cookie(response, session::named_cookie(url, RETURN_COOKIE, path.unwrap_or(""), seconds))
}

#[derive(Template)]
#[template(path = "member/request_link.html")]
struct RequestPage {
    site: Site,
    form: Form,
    can_mail: bool,
    is_sent: bool,
}

pub async fn request_link(visit: &mut Visit<'_>) -> Outcome {
    let (mut form, mut is_sent) = (visit.form().await?, false);
    if visit.is_post() {
        let asked = visit.submit(&logins::REQUEST, form.arguments(json!({}), &["email"])).await;
        is_sent = form.note(asked).is_some();
    }
    let (site, can_mail) = (visit.node.site(), visit.node.mailer.require_set_up().is_ok());
    visit.show(form.status(), &RequestPage { site, form, can_mail, is_sent })
}

#[derive(Template)]
#[template(path = "member/use_link.html")]
struct LinkPage {
    site: Site,
    login: LoginView,
    form: Form,
}

/// A sign-in link as an operation's arguments.
pub fn link_in(visit: &Visit<'_>, id: &str) -> Value {
    // With no token it is still refused as a link that was not copied whole.
    let token = visit.query("token").filter(|it| !it.is_empty()).unwrap_or_else(|| "-".into());
    json!({ "id": id, "token": token })
}

/// Mail scanners open links, so only the button on this page uses one up.
pub async fn use_link(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let mut link = link_in(visit, id);
    if !visit.is_post() {
        let login = visit.submit(&logins::GET, link).await?;
        return visit
            .show(200, &LinkPage { site: visit.node.site(), login, form: Form::default() });
    }
    // Or another site could sign a visitor in as someone else.
    session::require_same_origin(visit.http, &visit.node.public_url)?;
    // A browser drops the answer to the first of two taps, and the cookie with it.
    link["retry_secret"] =
        json!(Some(visit.form().await?.value("once")).filter(|it| !it.is_empty()));
    let opened = visit.submit(&logins::USE, link).await?;
    let url = &visit.node.public_url;
    let back = session::cookies(visit.http, RETURN_COOKIE.0).find(|it| is_a_page_to_return_to(it));
    let mut response = visit.go_to(back.unwrap_or("/member/tasks"));
    if back.is_some() {
        response = with_cookie(response, session::named_cookie(url, RETURN_COOKIE, "", 0))?;
    }
    keeping(visit, opened, response)
}

/// Has the browser keep a session that was just opened.
pub fn keeping(visit: &Visit<'_>, opened: SessionView, response: HttpResponse) -> Outcome {
    let lacking = || Error::unavailable("This node lacks the newest secret. Try again.");
    let (token, expires_at) = opened.token.zip(opened.expires_at).ok_or_else(lacking)?;
    let seconds = expires_at.since(opened.created).as_secs();
    with_cookie(response, session::cookie(&visit.node.public_url, &token, seconds))
}

pub async fn sign_out(visit: &mut Visit<'_>, then: &str) -> Outcome {
    if any_session(visit).await?.is_some() {
        visit.call(&sessions::END, Nothing {}).await?;
    }
    with_cookie(visit.go_to(then), session::cookie(&visit.node.public_url, "", 0))
}

fn with_cookie(mut response: HttpResponse, cookie: String) -> Outcome {
    response.headers_mut().append(SET_COOKIE, cookie.try_into().map_err(Error::fault)?);
    Ok(response)
}
