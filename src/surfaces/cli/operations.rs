//! Printing the registry.

use std::path::PathBuf;

use clap::Args;
use jobledger_schema::Mode;
use serde_json::{Value, json};

use super::brands;
use crate::{
    operations::{
        Row, Tool, Toolset, rows,
        tools::{TOKENS_MAX, Tools},
    },
    surfaces::mcp::instructions::{self, WORDS_MAX},
};

#[derive(Args)]
pub struct Operations {
    /// The brand whose tools to name: the current folder's, else the built-in one
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// Print each whole row as JSON, with its schemas and refusal codes
    #[arg(long)]
    json: bool,
}

impl Operations {
    pub fn run(self) -> anyhow::Result<()> {
        let tools = Tools::new(brands::here_or_built_in(self.brand.as_deref())?, Mode::Test)?;
        let text = match self.json {
            true => {
                format!("{:#}\n", Value::from_iter(rows::all().iter().map(|it| whole(it, &tools))))
            }
            false => table(&tools) + &cost(&tools)?,
        };
        super::print(text.trim_end())
    }
}

fn tool(row: &Row, tools: &Tools) -> Option<(String, Toolset)> {
    let (name, entry) = tools.listed(Toolset::Sandbox).find(|(_, it)| it.row.name == row.name)?;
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

fn whole(row: &Row, tools: &Tools) -> Value {
    let no_tool = if let Tool::Absent(reason) = row.for_agents() { Some(reason) } else { None };
    let (tool, toolset) = tool(row, tools).unzip();
    json!({
        "name": row.name,
        "summary": tools.with_noun(row.summary),
        "method": row.method,
        "path": row.path,
        "callers": row.caller_names(),
        "effect": row.effect,
        "idempotent": row.is_idempotent,
        "command": row.command(),
        "sdk": row.sdk_call(),
        "tool": tool,
        "toolset": toolset,
        "no_tool": no_tool,
        "codes": row.codes(),
        "input": row.input,
        "successes": row.successes(),
        "refusal": row.refusals(),
    })
}

fn table(tools: &Tools) -> String {
    let cells = |row: &Row| {
        let tool = match (tool(row, tools), row.for_agents()) {
            (_, Tool::Absent(reason)) => format!("none: {reason}"),
            (tool, _) => {
                tool.map(|(name, toolset)| format!("{name} ({toolset})")).unwrap_or_default()
            }
        };
        let idempotent = if row.is_idempotent { "yes" } else { "no" }.into();
        let route = format!("{} {}", row.method, row.path);
        [
            row.name.into(),
            route,
            row.effect.to_string(),
            idempotent,
            row.caller_names().join(", "),
            tool,
        ]
    };
    let heading = ["OPERATION", "ROUTE", "EFFECT", "IDEMPOTENT", "CALLERS", "TOOL"];
    let mut lines = vec![heading.map(String::from)];
    lines.extend(rows::all().iter().map(cells));
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0) + 2;
    let padded = |line: &[String; 6]| {
        let cells = line.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    lines.iter().map(padded).collect()
}
