//! A buyer's own pages. They call operations with the buyer's session.

pub(super) mod sign_in;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, http::Method, web};
use askama::Template;

use self::sign_in::Admission;
use super::pages::{
    self,
    visit::{Outcome, Visit},
};
use crate::{
    handlers::sessions::OwnSession,
    operations::{Node, Site},
    rules::{Code, Error},
    surfaces::http::request,
};

const ROOT: &str = "/account";

/// Where a page and an operation share a path, the page is for a client that asks for HTML.
pub fn takes(http: &HttpRequest) -> bool {
    http.path().strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && matches!(*http.method(), Method::GET | Method::HEAD | Method::POST)
        && (pages::wants_html(http) || request::methods_at(http.path()).is_empty())
}

pub async fn answer(node: &Arc<Node>, http: &HttpRequest, body: web::Payload) -> HttpResponse {
    let path = Vec::from_iter(http.path().split('/').skip(2));
    let mut visit = Visit::new(node, http, body);
    route(&mut visit, &path).await.unwrap_or_else(|problem| visit.explain(&problem))
}

#[derive(Template)]
#[template(path = "account/home.html")]
struct HomePage {
    site: Site,
    person: Box<OwnSession>,
}

async fn route(visit: &mut Visit<'_>, path: &[&str]) -> Outcome {
    match (visit.is_post(), path) {
        (_, ["sign-in"]) => return sign_in::request_link(visit).await,
        (_, ["sign-in", id]) => return sign_in::use_link(visit, id).await,
        (true, ["sign-out"]) => return pages::sign_in::sign_out(visit, ROOT).await,
        _ => {}
    }
    let person = match sign_in::admit(visit).await? {
        Admission::SignedIn(person) => person,
        Admission::Asked(form) => return Ok(form),
    };
    match (visit.is_post(), path) {
        (false, []) => visit.show(200, &HomePage { site: visit.node.site(), person }),
        _ => Err(Error::refused(Code::NotFound, "There is no such page.").into()),
    }
}
