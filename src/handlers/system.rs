//! Health, metrics, and the page behind each refusal's `docs`.

use askama::Template;
use jobledger_schema::Seq;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AUDITORS;
use crate::{
    log::Head,
    operations::{Body, Call, Reply, Site, input::Nothing, operations},
    rules::{Code, Error, Result},
};

const PROBE: &str = "a probe for load balancers: an agent sends ping";

operations! {
    HEALTH = health(Nothing) -> Health, "system.health", Get "/healthz"
        .reads("Says that the process is up.")
        .public()
        .no_tool(PROBE);
    READY = ready(Nothing) -> Health, "system.ready", Get "/readyz"
        .reads("Says whether this node can serve, which takes a database that it can write to.")
        .public()
        .no_tool(PROBE);
    METRICS = metrics(Nothing) -> String, "system.metrics", Get "/metrics"
        .reads("Reads this node's metrics, as OpenMetrics text.")
        .by(AUDITORS);
    ERROR_PAGE = error_page(ByCode) -> String, "docs.error", Get "/docs/errors/{code}"
        .reads("Explains a refusal's code, as a page.")
        .public()
        .no_tool("a page for people: an agent reads the refusal's reason and next");
}

#[derive(Serialize, JsonSchema)]
pub struct Health {
    release: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    head_seq: Option<Seq>,
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

async fn health(_call: Call, _: Nothing) -> Result<Health> {
    Ok(Health { release: RELEASE, head_seq: None })
}

async fn ready(call: Call, _: Nothing) -> Result<Health> {
    let head = Head::read(&call.log().db).await?;
    if !head.fits_this_release() {
        return Err(Error::unavailable("A newer release has upgraded this ledger."));
    }
    if !call.log().takes_writes().await {
        return Err(Error::unavailable("Writes keep failing. The node's log says why."));
    }
    Ok(Health { release: RELEASE, head_seq: Some(head.seq) })
}

async fn metrics(call: Call, _: Nothing) -> Result<Reply<String>> {
    let head_seq = Head::read(&call.log().db).await?.seq;
    let text = call.log().metrics.render(head_seq, &call.log().clock).map_err(Error::fault)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(Reply::Body(Body::Document { content_type, text }))
}

#[derive(Deserialize, JsonSchema)]
pub struct ByCode {
    code: Code,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    site: Site,
    code: Code,
}

async fn error_page(call: Call, ByCode { code }: ByCode) -> Result<Reply<String>> {
    let text = ErrorPage { site: call.node.site(), code }.render().map_err(Error::fault)?;
    Ok(Reply::Body(Body::Document { content_type: "text/html; charset=utf-8", text }))
}
