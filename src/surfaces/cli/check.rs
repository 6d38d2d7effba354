//! `jobledger check`: what to run before a brand is deployed. It reports all that it finds.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use clap::Args;
use jobledger_schema::{
    Mode,
    brand::{Brand, Mistakes},
    words,
};

use super::{brands, calls::has_command, diff::Comparison, print};
use crate::{
    handlers,
    operations::{
        AnyOperation, Tool, Toolset,
        credentials::Caller,
        tools::{TOKENS_MAX, Tools},
    },
    surfaces::{mcp::instructions, sdk::Language},
};

words! {
    enum Problem {
        BrandInvalid = "brand_invalid",
        SurfaceDrift = "surface_drift",
        InstructionsTooLong = "instructions_too_long",
        ToolsetTooLarge = "toolset_too_large",
        BreakingChange = "breaking_change",
    }
}

#[derive(Args)]
pub struct Check {
    /// The brand's folder [default: the current one, else the built-in brand]
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// A folder that `jobledger sdk` wrote, which must be up to date
    #[arg(long, value_name = "DIR")]
    sdk: Option<PathBuf>,
    /// What it must not break: live (the brand's live_url), a server's address, or a brand's folder
    #[arg(long, value_name = "live|URL|DIR")]
    against: Option<String>,
}

type Findings = Vec<(Problem, String)>;

impl Check {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut found = Findings::new();
        let measured = match brands::here_or_built_in(self.brand.as_deref()) {
            Ok(brand) => self.examine(brand, &mut found).await,
            Err(error) => {
                found.push((Problem::BrandInvalid, error.downcast::<Mistakes>()?.to_string()));
                Ok(String::new())
            }
        };
        found.iter().try_for_each(|(code, cause)| print(format!("{code}: {cause}")))?;
        let measured = measured?;
        let codes: BTreeSet<_> = found.iter().map(|(code, _)| code.as_str()).collect();
        ensure!(codes.is_empty(), "the check failed: {}", Vec::from_iter(codes).join(", "));
        print(measured)
    }

    /// Gives what to say if nothing is found.
    async fn examine(&self, brand: Brand, found: &mut Findings) -> anyhow::Result<String> {
        brand.warnings().iter().try_for_each(|warning| print(format!("warning: {warning}")))?;
        // Test mode has the longer instructions, and every tool that live mode has.
        let tools = Tools::new(handlers::all(), brand, Mode::Test)?;
        let brand = &tools.brand;

        let mut drift = route_drift(handlers::all(), brand);
        drift.extend(command_drift(&super::commands(&[])));
        drift.extend(tool_drift(&tools));
        drift.extend(self.sdk.iter().flat_map(|folder| sdk_drift(folder, brand)));
        found.extend(drift.into_iter().map(|cause| (Problem::SurfaceDrift, cause)));

        let (words, words_max) = (instructions::word_count(&tools), instructions::WORDS_MAX);
        if words > words_max {
            let fix = "They name each order tool, and each Service that charges differently or \
                       waits on a party. Set one_order_tool = true, or have fewer of those.";
            let cause = format!("the MCP instructions have {words} words, over {words_max}. {fix}");
            found.push((Problem::InstructionsTooLong, cause));
        }
        let tokens = tools.token_count()?;
        if tokens > TOKENS_MAX {
            let fix = "Shorten the inputs' descriptions, list fewer in tools, or split the brand.";
            let cause = format!("the buyer's tools take {tokens} tokens, over {TOKENS_MAX}. {fix}");
            found.push((Problem::ToolsetTooLarge, cause));
        }
        if let Some(against) = &self.against {
            let comparison = Comparison::new(brand, against).await?;
            let fix = format!("Set a version later than {} in brand.toml.", comparison.from);
            let causes = comparison.forbidden().map(|change| format!("{change}. {fix}"));
            let causes = causes.chain(comparison.superseded());
            found.extend(causes.map(|cause| (Problem::BreakingChange, cause)));
        }
        Ok(format!(
            "{} {} passes: {words} of {words_max} words, {tokens} of {TOKENS_MAX} tokens.",
            brand.settings.name, brand.settings.version
        ))
    }
}

/// The first operation that matches a request takes it, so one can hide another.
fn route_drift(operations: &[&AnyOperation], brand: &Brand) -> Vec<String> {
    let hidden = |operation: &AnyOperation, path: String| {
        let taker = operations
            .iter()
            .find(|it| it.method == operation.method && it.match_path(&path).is_some());
        let taker = taker.filter(|taker| taker.name != operation.name)?;
        Some(format!("{} {path} reaches {}, not {}.", operation.method, taker.name, operation.name))
    };
    let get: &AnyOperation = &handlers::services::GET;
    let manifests = brand.services.keys().map(|id| (get, get.path.replace("{id}", id)));
    let routes = operations.iter().map(|it| (*it, it.path.into())).chain(manifests);
    routes.filter_map(|(operation, path)| hidden(operation, path)).collect()
}

fn command_drift(root: &clap::Command) -> impl Iterator<Item = String> {
    let lacking = handlers::all().iter().filter(|operation| !has_command(root, operation));
    lacking.map(|operation| {
        format!("`jobledger {}` does not call {}.", operation.command(), operation.name)
    })
}

/// A brand's noun can give two operations the same tool name, which leaves one of them without.
fn tool_drift(tools: &Tools) -> Vec<String> {
    let listed: Vec<_> = tools.listed(Toolset::Sandbox).collect();
    let mut drift = Vec::new();
    for (name, entry) in listed.iter().filter(|(_, entry)| !entry.operation.takes(Caller::Buyer)) {
        drift.push(format!(
            "the tool {name} is for {}, which no agent may call.",
            entry.operation.name
        ));
    }
    for operation in handlers::all() {
        let Tool::Named(name, _) = operation.for_agents() else { continue };
        if listed.iter().all(|(_, entry)| entry.operation.name != operation.name) {
            let (operation, name) = (operation.name, tools.with_noun(name));
            drift.push(format!(
                "{operation} has no tool, since {name} is another's. Change the noun."
            ));
        }
    }
    drift
}

fn sdk_drift(folder: &Path, brand: &Brand) -> Vec<String> {
    let (language, mut causes) = (Language::of(folder), Vec::new());
    let calls_in = |source: &str| {
        BTreeSet::from_iter(
            source.lines().filter_map(|line| language.operation_in(line)).map(String::from),
        )
    };
    // A manifest is its owner's to change.
    let is_source = |(name, _): &(String, String)| name.ends_with(".ts") || name.ends_with(".py");
    for (name, fresh) in language.package(brand).into_iter().filter(is_source) {
        let file = folder.join(name);
        let mut found = |cause: String| causes.push(format!("{} {cause}", file.display()));
        let source = match fs::read_to_string(&file) {
            Ok(source) => source,
            Err(error) => {
                found(format!("cannot be read: {error}"));
                continue;
            }
        };
        let (calls, operations) = (calls_in(&source), calls_in(&fresh));
        operations.difference(&calls).for_each(|it| found(format!("has no call for {it}")));
        calls
            .difference(&operations)
            .for_each(|it| found(format!("calls {it}, which is no operation")));
        if calls == operations && source.trim_start_matches('\u{feff}').lines().ne(fresh.lines()) {
            found("is from another brand or release, or was edited".into());
        }
    }
    let flag = if language == Language::Python { " --language python" } else { "" };
    causes
        .iter()
        .map(|cause| format!("{cause}. Run: jobledger sdk{flag} --out {}", folder.display()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_that_another_route_hides_is_drift() {
        let mut brand = brands::here_or_built_in(None).unwrap();
        assert!(route_drift(handlers::all(), &brand).is_empty());
        brand.services.insert("openapi".into(), brand.services["translation"].clone());
        let expected = "GET /openapi.json reaches docs.openapi, not service.get.";
        assert_eq!(route_drift(handlers::all(), &brand), [expected]);
    }

    #[test]
    fn a_command_that_hides_a_rows_is_drift() {
        let jobs = clap::Command::new("jobs").subcommand(clap::Command::new("accept"));
        let root =
            super::super::calls::add_commands(clap::Command::default().subcommand(jobs), &[]);
        let expected = "`jobledger jobs accept` does not call job.accept.";
        assert_eq!(command_drift(&root).collect::<Vec<_>>(), [expected]);
    }
}
