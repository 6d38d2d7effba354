//! The API's description of itself.

use tokio::{sync::Mutex, task::spawn_blocking};

use crate::{
    operations::{
        Body, Call, Method::Get, Node, Row, description::Description, input::Nothing, reply::Reply,
        tools::Tools,
    },
    rules::{Refusal, Result},
};

const IN_THE_TOOLS: &str = "an agent reads each tool's own schema";

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("docs.openapi", (Get, "/openapi.json"), openapi)
            .reads("Describes this API and its webhooks, as OpenAPI 3.1.")
            .public_by_version()
            .no_tool(IN_THE_TOOLS),
        Row::new("docs.reference", (Get, "/docs"), reference)
            .reads("Describes this API, as a page.")
            .public_by_version()
            .no_tool(IN_THE_TOOLS),
    ]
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
        Description::of(&tools.brand).reference(tools, node).map_err(Refusal::fault)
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
    Ok(Reply::new(200, Body::Document { content_type, text: text.await.map_err(Refusal::fault)?? }))
}
