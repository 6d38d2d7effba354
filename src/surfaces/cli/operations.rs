//! Printing the registry.

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
};

use clap::Args;
use serde_json::{Value, json};

use super::brands;
use crate::operations::{Row, Tool, rows};

#[derive(Args)]
pub struct Operations {
    /// The brand whose noun names the tools: the current folder's, else the built-in one
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// Print each whole row as JSON, with its schemas and refusal codes
    #[arg(long)]
    json: bool,
}

impl Operations {
    pub fn run(self) -> anyhow::Result<()> {
        let noun = brands::here_or_built_in(self.brand.as_deref())?.settings.noun;
        let text = match self.json {
            true => {
                format!("{:#}\n", Value::from_iter(rows::all().iter().map(|it| whole(it, &noun))))
            }
            false => table(&noun),
        };
        match std::io::stdout().write_all(text.as_bytes()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

fn callers(row: &Row) -> Vec<&'static str> {
    row.callers.map_or(vec!["anyone"], |callers| callers.iter().map(|it| it.as_str()).collect())
}

fn whole(row: &Row, noun: &str) -> Value {
    let (tool, toolset, no_tool) = match row.for_agents() {
        Tool::Named(name, toolset) => (Some(name.replace("{noun}", noun)), Some(toolset), None),
        Tool::Absent(reason) => (None, None, Some(reason)),
    };
    json!({
        "name": row.name,
        "summary": row.summary.replace("{noun}", noun),
        "method": row.method,
        "path": row.path,
        "callers": callers(row),
        "effect": row.effect,
        "idempotent": row.is_idempotent,
        "tool": tool,
        "toolset": toolset,
        "no_tool": no_tool,
        "codes": row.codes(),
        "input": row.input,
        "successes": row.successes(),
        "refusal": row.refusals(),
    })
}

fn table(noun: &str) -> String {
    let cells = |row: &Row| {
        let tool = match row.for_agents() {
            Tool::Named(name, toolset) => format!("{} ({toolset})", name.replace("{noun}", noun)),
            Tool::Absent(reason) => format!("none: {reason}"),
        };
        let idempotent = if row.is_idempotent { "yes" } else { "no" }.into();
        let route = format!("{} {}", row.method, row.path);
        [row.name.into(), route, row.effect.to_string(), idempotent, callers(row).join(", "), tool]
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
