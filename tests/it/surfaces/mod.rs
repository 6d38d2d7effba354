//! What is written from the registry: commands, the API's description, and a brand's checks and versions.

mod check;
mod commands;
mod compose;
mod description;
mod outgoing;
mod versions;
mod work;

use serde_json::Value;

use crate::support::{Client, Ran, Setup};

/// Runs `line`, split as a shell would, against `caller`'s node and with its key.
async fn run(setup: &Setup, caller: &Client, line: &str) -> Ran {
    let words = shlex::split(line).unwrap();
    with_server(setup, caller).run(&words.iter().map(String::as_str).collect::<Vec<_>>()).await
}

/// The same with `--json`, for a command that must succeed.
async fn json(setup: &Setup, caller: &Client, line: &str) -> Value {
    run(setup, caller, &format!("{line} --json")).await.succeeded().parse().unwrap()
}

fn with_server(setup: &Setup, caller: &Client) -> Setup {
    let key = caller.key.as_deref().unwrap_or_default();
    setup.clone().env("JOBLEDGER_URL", &caller.url).env("JOBLEDGER_KEY", key)
}

fn write_settings(setup: &Setup, version: &str, more: &str) {
    setup.write_brand_file("brand.toml", format!("name = 'acme'\nversion = {version}\n{more}"));
}
