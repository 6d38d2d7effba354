//! Pages for people, rendered by the server, with no script.
//!
//! A page calls operations as its visitor, through the same admission as any client. So it can show
//! and do nothing that they could not over the API.

mod ask;
mod cap;
mod clock;
mod entry;
pub(super) mod form;
pub(super) mod multipart;
pub(super) mod shown;
pub(super) mod sign_in;
mod tasks;
mod topup;
pub(super) mod visit;
pub(super) mod words;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, http::header, web};

use self::visit::{Outcome, Problem, Visit};
use super::{http::session, oauth};
use crate::operations::{Body, Node, Response};

const PAGES_CSS: &str = include_str!("../../../templates/pages.css");
const REFERENCE_CSS: &str = include_str!("../../../templates/reference.css");
pub(super) const POLICY: &str = "default-src 'none'; style-src 'self'; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

/// A page, and the id in its path.
pub enum Route<'p> {
    Stylesheet(&'static str),
    Ask(&'p str),
    Entry(&'p str),
    Cap(&'p str),
    Topup(&'p str),
    Clock(&'p str),
    Consent,
    SignIn,
    Link(&'p str),
    SignOut,
    Tasks,
    Task(&'p str),
}

impl<'p> Route<'p> {
    /// Where a page and an operation share a path, the page is for a client that asks for HTML.
    pub fn of(http: &'p HttpRequest) -> Option<Self> {
        let wants_html = || wants_html(http);
        let is_post = match http.method().as_str() {
            "GET" | "HEAD" => false,
            "POST" => true,
            _ => return None,
        };
        let mut segments = http.path().split('/').skip(1);
        Some(match std::array::from_fn(|_| segments.next()) {
            [Some("assets"), Some("pages.css"), None, None] if !is_post => {
                Self::Stylesheet(PAGES_CSS)
            }
            [Some("assets"), Some("reference.css"), None, None] if !is_post => {
                Self::Stylesheet(REFERENCE_CSS)
            }
            [Some("a"), Some(id), None, None] => Self::Ask(id),
            [Some("a"), Some(id), Some("open"), None] => Self::Entry(id),
            [Some("c"), Some(id), None, None] => Self::Clock(id),
            [Some("oauth"), Some("authorize"), None, None] => Self::Consent,
            [Some("k"), Some(id), None, None] => Self::Cap(id),
            [Some("p"), Some(id), None, None] => Self::Topup(id),
            [Some("login"), None, None, None] if !is_post || wants_html() => Self::SignIn,
            [Some("login"), Some(id), None, None] if wants_html() => Self::Link(id),
            [Some("logout"), None, None, None] if is_post => Self::SignOut,
            [Some("member"), Some("tasks"), None, None] if wants_html() => Self::Tasks,
            [Some("member"), Some("tasks"), Some(id), None] if wants_html() => Self::Task(id),
            _ => return None,
        })
    }

    pub async fn answer(
        self,
        node: &Arc<Node>,
        http: &HttpRequest,
        body: web::Payload,
    ) -> HttpResponse {
        let mut visit = Visit::new(node, http, body);
        let outcome: Outcome = match self {
            Self::Stylesheet(css) => Ok(stylesheet(css)),
            Self::Ask(id) => ask::page(&mut visit, id).await,
            Self::Entry(id) => entry::page(&mut visit, id).await,
            Self::Cap(id) => cap::page(&mut visit, id).await,
            Self::Topup(id) => topup::page(&mut visit, id).await,
            Self::Clock(id) => clock::page(&mut visit, id).await,
            Self::Consent => oauth::consent::page(&mut visit).await,
            Self::SignIn => sign_in::request_link(&mut visit).await,
            Self::Link(id) => sign_in::use_link(&mut visit, id).await,
            Self::SignOut => sign_in::sign_out(&mut visit, "/login").await,
            Self::Tasks => tasks::list(&mut visit).await,
            Self::Task(id) => tasks::page(&mut visit, id).await,
        };
        outcome.unwrap_or_else(|problem| visit.explain(&problem))
    }
}

pub(super) fn wants_html(http: &HttpRequest) -> bool {
    let accepted = http.headers().get(header::ACCEPT).and_then(|it| it.to_str().ok());
    accepted.is_some_and(|types| types.contains("text/html"))
}

/// A refusal as a page, for a browser that followed a link to the API, such as a file's.
pub fn for_a_refusal(
    node: &Arc<Node>,
    http: &HttpRequest,
    response: &Response,
) -> Option<HttpResponse> {
    let (status @ 400.., Body::Json(json)) = (response.status, &response.body) else { return None };
    if http.method() != "GET" || !wants_html(http) {
        return None;
    }
    let mut visit = Visit::with_no_body(node, http);
    // A file's link that has stopped is no matter of signing in.
    if status == 410 || session::token(http, &node.public_url).ok()?.is_none() {
        visit.by_link();
    }
    Some(visit.explain(&Problem::read(status, json).ok()?))
}

pub(super) fn stylesheet(css: &'static str) -> HttpResponse {
    asset("text/css; charset=utf-8", css)
}

pub(super) fn asset(content_type: &'static str, text: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(content_type)
        .insert_header((header::CACHE_CONTROL, "public, max-age=3600"))
        .body(text)
}

/// What every page is sent with. A page's address may hold a token, so no request repeats it.
pub fn guard(response: &mut HttpResponseBuilder) -> &mut HttpResponseBuilder {
    response
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header(("x-robots-tag", "noindex"))
}
