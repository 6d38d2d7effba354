//! The console: the seller's pages over the whole ledger.
//!
//! Like the other pages it calls operations, so it shows and does nothing that its visitor's credential
//! could not over the API. Each page asks for a bounded number of bounded things.

mod acts;
mod balances;
mod buyers;
pub(super) mod chart;
mod clocks;
pub(super) mod event_words;
pub(super) mod events;
mod feed;
pub(super) mod frame;
mod jobs;
pub(super) mod listed;
pub(super) mod months;
pub(super) mod names;
pub(super) mod notice;
mod overview;
pub(super) mod payments;
mod reconciliation;
mod reports;
mod search;
mod sign_in;
mod statement;
mod tasks;
pub(super) mod text;
pub(super) mod typed;
pub(super) mod watches;
pub(super) mod zones;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, http::Method, web};

use self::{frame::Console, reports::Report};
use super::{
    http::session,
    pages::{
        self,
        visit::{Outcome, Visit},
    },
};
use crate::{
    operations::Node,
    rules::{Code, Error},
    surfaces::pages::visit::id_in,
};

const ROOT: &str = "/console";
const STYLES: &str = include_str!("../../../templates/console/console.css");
const FEED_SCRIPT: &str = include_str!("../../../templates/console/feed.js");

pub fn takes(http: &HttpRequest) -> bool {
    http.path().strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && matches!(*http.method(), Method::GET | Method::HEAD | Method::POST)
}

pub async fn answer(node: &Arc<Node>, http: &HttpRequest, body: web::Payload) -> HttpResponse {
    let path = Vec::from_iter(http.path().split('/').skip(2).filter(|it| !it.is_empty()));
    let mut console = Console::new(Visit::new(node, http, body), ROOT, path.first().copied());
    zones::showing(zones::wanted(&console), async {
        let outcome = route(&mut console, &path).await;
        let mut response = outcome.unwrap_or_else(|problem| console.explain(problem));
        zones::remember(&console, zones::chosen(&console.frame), &mut response);
        response
    })
    .await
}

async fn route(console: &mut Console<'_>, path: &[&str]) -> Outcome {
    let is_post = console.visit.is_post();
    if is_post {
        session::require_same_origin(console.visit.http, &console.visit.node.public_url)?;
    }
    match (is_post, path) {
        (false, ["console.css"]) => return Ok(pages::stylesheet(STYLES)),
        (false, ["feed.js"]) => return Ok(pages::asset("text/javascript", FEED_SCRIPT)),
        (true, ["sign-in"]) => return sign_in::with_key(console).await,
        (true, ["sign-out"]) => return sign_in::sign_out(console).await,
        _ => {}
    }
    if let Some(form) = sign_in::admit(console).await? {
        return Ok(form);
    }
    console.frame.news = notice::news(console).and_then(notice::Deed::sentence);
    let response = Box::pin(page(console, path)).await?;
    if console.frame.news.is_some() { notice::once(console, response) } else { Ok(response) }
}

async fn page(console: &mut Console<'_>, path: &[&str]) -> Outcome {
    match (console.visit.is_post(), path) {
        (false, []) => overview::page(console).await,
        (false, ["sign-in"]) => Ok(console.visit.go_to(ROOT)),
        (false, ["search"]) => search::page(console).await,
        (false, ["zone"]) => zones::page(console),
        (false, ["jobs"]) => jobs::list(console).await,
        (false, ["jobs", id]) => jobs::page(console, id_in(id)?).await,
        (_, ["jobs", id, "refund"]) => acts::jobs::refund(console, id_in(id)?).await,
        (_, ["jobs", id, "end"]) => acts::jobs::end(console, id_in(id)?).await,
        (_, ["jobs", id, "reply"]) => acts::jobs::reply(console, id_in(id)?).await,
        (_, ["jobs", id, "erase"]) => acts::jobs::erase(console, id_in(id)?).await,
        (false, ["payments"]) => payments::list(console).await,
        (false, ["payments", id]) => payments::page(console, id_in(id)?).await,
        (_, ["payments", id, "void"]) => acts::payments::void(console, id_in(id)?).await,
        (_, ["payments", id, "reverse"]) => acts::payments::reverse(console, id_in(id)?).await,
        (false, ["reports"]) => reports::page(console, Report::TrialBalance).await,
        (_, ["reports", "reconcile"]) => reconciliation::page(console).await,
        (false, ["reports", name]) if let Some(report) = Report::from_word(name) => {
            reports::page(console, report).await
        }
        (false, ["feed"]) => feed::page(console).await,
        (false, ["balances"]) => balances::page(console).await,
        (false, ["statement"]) => statement::page(console).await,
        (_, ["watches", rest @ ..]) => watches::route(console, rest).await,
        (false, ["tasks"]) => tasks::list(console).await,
        (false, ["clocks"]) => clocks::list(console).await,
        (false, ["buyers"]) => buyers::list(console).await,
        (false, ["buyers", id]) => buyers::page(console, id_in(id)?).await,
        (_, ["buyers", id, "record"]) => acts::payments::record(console, id_in(id)?).await,
        (_, ["buyers", id, "suspend"]) => acts::buyers::suspend(console, id_in(id)?, true).await,
        (_, ["buyers", id, "lift"]) => acts::buyers::suspend(console, id_in(id)?, false).await,
        (_, ["buyers", id, "erase"]) => acts::buyers::erase(console, id_in(id)?).await,
        (false, ["keys"]) => buyers::keys(console).await,
        (_, ["keys", id, "revoke"]) => acts::buyers::revoke_key(console, id_in(id)?).await,
        _ => Err(Error::refused(Code::NotFound, "The console has no such page.").into()),
    }
}
