//! Printing the registry.

use std::path::PathBuf;

use clap::Args;
use jobledger_schema::Mode;
use serde_json::{Value, json};

use super::brands;
use crate::{
    handlers,
    operations::{
        AnyOperation, Tool, Toolset,
        tools::{TOKENS_MAX, Tools},
    },
    surfaces::mcp::instructions::{self, WORDS_MAX},
};

#[derive(Args)]
pub struct Operations {
    /// The brand whose tools to name: the current folder's, else the built-in one
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// Print each whole operation as JSON, with its schemas and refusal codes
    #[arg(long)]
    json: bool,
}

impl Operations {
    pub fn run(self) -> anyhow::Result<()> {
        let tools = Tools::new(
            handlers::all(),
            brands::here_or_built_in(self.brand.as_deref())?,
            Mode::Test,
        )?;
        let text = match self.json {
            true => {
                format!(
                    "{:#}\n",
                    Value::from_iter(handlers::all().iter().copied().map(|it| whole(it, &tools)))
                )
            }
            false => table(&tools) + &cost(&tools)?,
        };
        super::print(text.trim_end())
    }
}

fn tool(operation: &AnyOperation, tools: &Tools) -> Option<(String, Toolset)> {
    let (name, entry) =
        tools.listed(Toolset::Sandbox).find(|(_, it)| it.operation.name == operation.name)?;
    let service = entry.service.as_ref().map(|id| id.replace('-', "_"));
    Some((
        service.map_or(name.into(), |id| name.replace(&format!("_{id}"), "_<service>")),
        entry.toolset,
    ))
}

/// What the brand takes of an agent's context.
fn cost(tools: &Tools) -> anyhow::Result<String> {
    let (count, tokens) = (tools.listed(Toolset::Buyer).count(), tools.token_count()?);
    let words = instructions::word_count(tools);
    Ok(format!(
        "\nAn agent reads {count} tools in {tokens} of {TOKENS_MAX} tokens, \
         and instructions in {words} of {WORDS_MAX} words.\n"
    ))
}

fn whole(operation: &AnyOperation, tools: &Tools) -> Value {
    let no_tool =
        if let Tool::Absent(reason) = operation.for_agents() { Some(reason) } else { None };
    let (tool, toolset) = tool(operation, tools).unzip();
    json!({
        "name": operation.name,
        "summary": tools.with_noun(operation.summary),
        "method": operation.method,
        "path": operation.path,
        "callers": operation.caller_names(),
        "effect": operation.effect,
        "idempotent": operation.is_idempotent,
        "command": operation.command(),
        "sdk": operation.sdk_call(),
        "tool": tool,
        "toolset": toolset,
        "no_tool": no_tool,
        "codes": operation.codes(),
        "input": operation.input,
        "successes": operation.successes(),
        "refusal": operation.refusals(),
    })
}

fn table(tools: &Tools) -> String {
    let cells = |operation: &AnyOperation| {
        let tool = match (tool(operation, tools), operation.for_agents()) {
            (_, Tool::Absent(reason)) => format!("none: {reason}"),
            (tool, _) => {
                tool.map(|(name, toolset)| format!("{name} ({toolset})")).unwrap_or_default()
            }
        };
        let idempotent = if operation.is_idempotent { "yes" } else { "no" }.into();
        let route = format!("{} {}", operation.method, operation.path);
        [
            operation.name.into(),
            route,
            operation.effect.to_string(),
            idempotent,
            operation.caller_names().join(", "),
            tool,
        ]
    };
    let heading = ["OPERATION", "ROUTE", "EFFECT", "IDEMPOTENT", "CALLERS", "TOOL"];
    let mut lines = vec![heading.map(String::from)];
    lines.extend(handlers::all().iter().copied().map(cells));
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0) + 2;
    let padded = |line: &[String; 6]| {
        let cells = line.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    lines.iter().map(padded).collect()
}
