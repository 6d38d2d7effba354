//! The API's description of itself.

use tokio::{sync::Mutex, task::spawn_blocking};

use crate::{
    handlers::description::Description,
    operations::{Body, Call, Node, Reply, input::Nothing, operations, tools::Tools},
    rules::{Error, Result},
};

const IN_THE_TOOLS: &str = "an agent reads each tool's own schema";

operations! {
    OPENAPI = openapi(Nothing) -> String, "docs.openapi", Get "/openapi.json"
        .reads("Describes this API and its webhooks, as OpenAPI 3.1.")
        .public_by_version()
        .no_tool(IN_THE_TOOLS);
    REFERENCE = reference(Nothing) -> String, "docs.reference", Get "/docs"
        .reads("Describes this API, as a page.")
        .public_by_version()
        .no_tool(IN_THE_TOOLS);
}

async fn openapi(call: Call, _: Nothing) -> Result<Reply<String>> {
    write(call, "application/json", |node, tools| {
        let catalog = node.log.catalog.get();
        Ok(Description::of(&tools.brand).openapi(&node.public_url, &catalog.versions()).to_string())
    })
    .await
}

async fn reference(call: Call, _: Nothing) -> Result<Reply<String>> {
    write(call, "text/html; charset=utf-8", |node, tools| {
        Description::of(&tools.brand).reference(tools, node).map_err(Error::fault)
    })
    .await
}

/// Anyone may ask, so these are written one at a time, and off the threads that answer calls.
async fn write(
    call: Call,
    content_type: &'static str,
    writer: fn(&Node, &Tools) -> Result<String>,
) -> Result<Reply<String>> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let tools = call.node.tools_at(call.pinned_version.as_deref()).await?;
    let turn = TURN.lock().await;
    let text = spawn_blocking(move || {
        let _until_it_is_written = turn;
        writer(&call.node, &tools)
    });
    Ok(Reply::Body(Body::Document { content_type, text: text.await.map_err(Error::fault)?? }))
}
