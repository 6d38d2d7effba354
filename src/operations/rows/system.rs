//! Health, metrics, and the page behind each refusal's `docs`.

use askama::Template;
use jobledger_schema::Seq;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AUDITORS;
use crate::{
    log::Head,
    operations::{Body, Call, Method::Get, Row, input::Nothing, reply::Reply},
    rules::{Code, Refusal, Result},
};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("system.health", (Get, "/healthz"), health).public(),
        Row::new("system.ready", (Get, "/readyz"), ready).public(),
        Row::new("system.metrics", (Get, "/metrics"), metrics).by(AUDITORS),
        Row::new("docs.error", (Get, "/docs/errors/{code}"), error_page).public(),
    ]
}

#[derive(Serialize)]
struct Health {
    release: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    head_seq: Option<Seq>,
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

async fn health(call: Call, _: Nothing) -> Result<Reply<Health>> {
    call.reply(Health { release: RELEASE, head_seq: None }).await
}

async fn ready(call: Call, _: Nothing) -> Result<Reply<Health>> {
    let head = Head::read(&call.log().db).await?;
    if !head.fits_this_release() {
        return Err(Refusal::unavailable("A newer release has upgraded this ledger."));
    }
    call.reply(Health { release: RELEASE, head_seq: Some(head.seq) }).await
}

async fn metrics(call: Call, _: Nothing) -> Result<Reply<String>> {
    let head_seq = Head::read(&call.log().db).await?.seq;
    let text = call.log().metrics.render(head_seq).map_err(Refusal::fault)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(Reply::new(200, Body::Document { content_type, text }))
}

#[derive(Deserialize, JsonSchema, Template)]
#[template(path = "error.html")]
struct ErrorPage {
    code: Code,
}

async fn error_page(_: Call, page: ErrorPage) -> Result<Reply<String>> {
    let text = page.render().map_err(Refusal::fault)?;
    Ok(Reply::new(200, Body::Document { content_type: "text/html; charset=utf-8", text }))
}
