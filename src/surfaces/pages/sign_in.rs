//! Signing in and out.

use actix_web::http::header::SET_COOKIE;
use askama::Template;
use jobledger_schema::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    form::Form,
    visit::{Outcome, Result, Visit},
};
use crate::{
    operations::Site,
    rules::{Code, Refusal},
    surfaces::http::session,
};

/// Who is signed in.
#[derive(Deserialize)]
pub struct Person {
    /// An owner has none.
    pub name: Option<String>,
    #[serde(default)]
    pub credentials: Vec<String>,
}

/// The visitor, if they have a session that works.
pub async fn person(visit: &mut Visit<'_>) -> Result<Option<Person>> {
    visit.by_session()?;
    match visit.call("session.get", json!({})).await {
        Err(problem) if problem.code == Code::KeyInvalid => Ok(None),
        found => found.map(Some),
    }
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
        let asked =
            visit.call::<IgnoredAny>("login.request", form.arguments(json!({}), &["email"])).await;
        is_sent = form.note(asked).is_some();
    }
    let (site, can_mail) = (visit.node.site(), visit.node.mailer.require_set_up().is_ok());
    visit.show(form.status(), &RequestPage { site, form, can_mail, is_sent })
}

#[derive(Template)]
#[template(path = "member/use_link.html")]
struct LinkPage {
    site: Site,
    person: Person,
}

#[derive(Deserialize)]
struct Opened {
    token: String,
    created: Timestamp,
    expires_at: Timestamp,
}

/// Mail scanners open links, so only the button on this page uses one up.
pub async fn use_link(visit: &mut Visit<'_>, id: &str) -> Outcome {
    // With no token it is still refused as a link that was not copied whole.
    let token = visit.query("token").filter(|it| !it.is_empty()).unwrap_or_else(|| "-".into());
    let link = json!({ "id": id, "token": token });
    if !visit.is_post() {
        let person = visit.call("login.get", link).await?;
        return visit.show(200, &LinkPage { site: visit.node.site(), person });
    }
    // Or another site could sign a visitor in as someone else.
    session::require_same_origin(visit.http, &visit.node.public_url)?;
    let Opened { token, created, expires_at } = visit.call("login.use", link).await?;
    with_cookie(visit, "/member/tasks", &token, expires_at.since(created).as_secs())
}

pub async fn sign_out(visit: &mut Visit<'_>) -> Outcome {
    if person(visit).await?.is_some() {
        visit.call::<IgnoredAny>("session.end", json!({})).await?;
    }
    with_cookie(visit, "/login", "", 0)
}

fn with_cookie(visit: &Visit<'_>, path: &str, token: &str, seconds: u64) -> Outcome {
    let mut response = visit.go_to(path);
    let cookie = session::cookie(&visit.node.public_url, token, seconds);
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(Refusal::fault)?);
    Ok(response)
}
