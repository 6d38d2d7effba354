//! A buyer signing in, or a stranger signing up.

use actix_web::HttpResponse;
use askama::Template;
use serde_json::json;

use super::ROOT;
use crate::{
    handlers::{
        account_logins::{self, LinkView},
        sessions::OwnSession,
    },
    operations::Site,
    rules::Code,
    surfaces::{
        http::session,
        pages::{
            form::Form,
            sign_in::{any_session, keeping, link_in},
            visit::{Outcome, Result, Visit},
        },
    },
};

pub enum Admission {
    SignedIn(Box<OwnSession>),
    /// The sign-in form, whose link comes back to the page that was asked for.
    Asked(HttpResponse),
}

#[derive(Template)]
#[template(path = "account/sign_in.html")]
struct RequestPage {
    site: Site,
    form: Form,
    can_mail: bool,
    takes_signups: bool,
    is_sent: bool,
    /// What was posted after a session had ended.
    written: Vec<(String, String)>,
}

impl RequestPage {
    fn new(visit: &Visit<'_>, form: Form) -> Self {
        Self {
            site: visit.node.site(),
            form,
            can_mail: visit.node.mailer.require_set_up().is_ok(),
            takes_signups: visit.node.has_open_signup(),
            is_sent: false,
            written: Vec::new(),
        }
    }

    fn is_for_an_agent(&self) -> bool {
        self.form.value("return_to").starts_with("/oauth")
    }
}

/// Has `visit` call operations as the buyer who is signed in, if one is.
pub async fn admit(visit: &mut Visit<'_>) -> Result<Admission> {
    match any_session(visit).await {
        Ok(Some(person)) if person.session.buyer.is_some() => {
            return Ok(Admission::SignedIn(Box::new(person)));
        }
        // An API key is no way in.
        Err(problem) if problem.code != Code::NotAllowed => return Err(problem),
        _ => {}
    }
    let mut page = RequestPage::new(visit, Form::default());
    if visit.is_post() {
        session::require_same_origin(visit.http, &visit.node.public_url)?;
        page.written = visit.form().await?.written();
    }
    // The address that a form posts to may be no page.
    let here = visit.http.uri().path_and_query().map(|it| it.as_str());
    let here = here.filter(|it| !visit.is_post() || !it.starts_with(ROOT));
    page.form.set("return_to", here.unwrap_or(ROOT));
    visit.show(if visit.is_post() { 401 } else { 200 }, &page).map(Admission::Asked)
}

pub async fn request_link(visit: &mut Visit<'_>) -> Outcome {
    let form = visit.form().await?;
    let mut page = RequestPage::new(visit, form);
    if visit.is_post() {
        let arguments = page.form.arguments(json!({}), &["email", "return_to"]);
        let asked = visit.mail_code(&account_logins::REQUEST, arguments, &mut page.form).await;
        let asked = page.form.note(asked);
        page.is_sent = asked.is_some();
        page.takes_signups = asked.flatten().map_or(page.takes_signups, |it| it.takes_signups);
    } else {
        page.form.set("return_to", &visit.query("return_to").unwrap_or_default());
    }
    visit.show(page.form.status(), &page)
}

#[derive(Template)]
#[template(path = "account/use_link.html")]
struct LinkPage {
    site: Site,
    link: LinkView,
    form: Form,
}

/// Mail scanners open links, so only the button on this page uses one up.
pub async fn use_link(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let (link, mut form) = (link_in(visit, id), visit.form().await?);
    if visit.is_post() {
        // Or another site could sign a visitor in as someone else.
        session::require_same_origin(visit.http, &visit.node.public_url)?;
        let mut arguments = form.arguments(link.clone(), &["buyer", "name"]);
        // A browser drops the answer to the first of two taps, and the cookie with it.
        arguments["retry_secret"] = json!(Some(form.value("once")).filter(|it| !it.is_empty()));
        if let Some(opened) = form.note(visit.submit(&account_logins::USE, arguments).await) {
            let next = visit.go_to(opened.return_to.as_deref().unwrap_or(ROOT));
            return keeping(visit, opened.session, next);
        }
    }
    let link = visit.submit(&account_logins::GET, link).await?;
    visit.show(form.status(), &LinkPage { site: visit.node.site(), link, form })
}
