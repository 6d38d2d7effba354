//! A buyer's own pages. They call operations with the buyer's session, and have the console's frame and parts.

mod jobs;
mod keys;
mod overview;
mod payments;
pub(super) mod sign_in;
mod statement;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, http::Method, web};

use self::sign_in::Admission;
use super::{
    console::{
        frame::{Console, Customer},
        notice::{self, Deed},
        watches, zones,
    },
    pages::{
        self,
        visit::{Outcome, Visit, id_in},
    },
};
use crate::{
    operations::Node,
    rules::{Code, Error},
    surfaces::http::request,
};

const ROOT: &str = "/account";
const STYLES: &str = concat!(
    include_str!("../../../templates/console/console.css"),
    include_str!("../../../templates/account/account.css"),
);

/// Where a page and an operation share a path, the page is for a client that asks for HTML.
pub fn takes(http: &HttpRequest) -> bool {
    http.path().strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && matches!(*http.method(), Method::GET | Method::HEAD | Method::POST)
        && (pages::wants_html(http) || request::methods_at(http.path()).is_empty())
}

pub async fn answer(node: &Arc<Node>, http: &HttpRequest, body: web::Payload) -> HttpResponse {
    let path = Vec::from_iter(http.path().split('/').skip(2));
    let mut account = Console::new(Visit::new(node, http, body), ROOT, path.first().copied());
    zones::showing(zones::wanted(&account), async {
        let mut response = match route(&mut account, &path).await {
            Ok(response) => response,
            Err(problem) if account.frame.customer.is_some() => account.explain(problem),
            Err(problem) => account.visit.explain(&problem),
        };
        zones::remember(&account, zones::chosen(&account.frame), &mut response);
        response
    })
    .await
}

async fn route(account: &mut Console<'_>, path: &[&str]) -> Outcome {
    let visit = &mut account.visit;
    match (visit.is_post(), path) {
        (false, ["account.css"]) => return Ok(pages::stylesheet(STYLES)),
        (_, ["sign-in"]) => return sign_in::request_link(visit).await,
        (_, ["sign-in", id]) => return sign_in::use_link(visit, id).await,
        (true, ["sign-out"]) => return pages::sign_in::sign_out(visit, ROOT).await,
        _ => {}
    }
    let person = match sign_in::admit(visit).await? {
        Admission::SignedIn(person) => person,
        Admission::Asked(form) => return Ok(form),
    };
    let (name, email) = (person.session.name.text(), person.email.text());
    account.frame.customer = person.session.buyer.map(|id| Customer { id, name, email });
    account.frame.news = notice::news(account).and_then(Deed::sentence);
    let response = Box::pin(page(account, path)).await?;
    if account.frame.news.is_some() { notice::once(account, response) } else { Ok(response) }
}

async fn page(account: &mut Console<'_>, path: &[&str]) -> Outcome {
    match (account.visit.is_post(), path) {
        (false, []) => overview::page(account).await,
        (false, ["zone"]) => zones::page(account),
        (false, ["jobs"]) => jobs::list(account).await,
        (false, ["jobs", id]) => jobs::page(account, id_in(id)?).await,
        (false, ["statement"]) => statement::page(account).await,
        (false, ["payments"]) => payments::list(account).await,
        (false, ["payments", id]) => payments::receipt(account, id_in(id)?).await,
        (_, ["keys"]) => keys::list(account).await,
        (_, ["keys", id]) => keys::page(account, id_in(id)?).await,
        (_, ["keys", id, "revoke"]) => keys::revoke(account, id_in(id)?).await,
        (_, ["watches", rest @ ..]) => watches::route(account, rest).await,
        _ => Err(Error::refused(Code::NotFound, "Your account has no such page.").into()),
    }
}
