//! `jobledger diff`: a brand's folder against a server, or against another folder.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use jobledger_schema::brand::{Brand, Change, diff};
use serde_json::json;

use super::{
    brands,
    remote::{Definitions, Remote, web_address},
};

#[derive(Args)]
pub struct Diff {
    /// What to compare with: live (the brand's live_url), a server's address, or a brand's folder
    #[arg(long, value_name = "live|URL|DIR")]
    against: String,
    /// The brand's folder [default: the current one, else the built-in brand]
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub async fn run(self) -> anyhow::Result<()> {
        let brand = brands::here_or_built_in(self.brand.as_deref())?;
        let comparison = Comparison::new(&brand, &self.against).await?;
        let Comparison { from, to, changes } = &comparison;
        if self.json {
            return super::print(json!({ "from": from, "to": to, "changes": changes }));
        }
        for change in changes {
            super::print(format!(
                "{:10}{change}",
                if change.breaking { "breaking" } else { "safe" }
            ))?;
        }
        if let Some(warning) = comparison.superseded() {
            return super::print(warning);
        }
        super::print(match (changes.is_empty(), comparison.forbidden().next()) {
            (true, _) => format!("No Service has changed since version {from}."),
            (_, Some(_)) => format!("This needs a version later than {from} in brand.toml."),
            (_, None) => format!("This can be published as version {to}."),
        })
    }
}

pub struct Comparison {
    /// The version that was compared with.
    pub from: String,
    to: String,
    changes: Vec<Change>,
}

impl Comparison {
    pub async fn new(brand: &Brand, against: &str) -> anyhow::Result<Self> {
        let place = match against {
            "live" => brand.settings.live_url.as_deref().context(
                "--against live needs your server's address in brand.toml, as in: \
                 live_url = \"https://api.example.com\"",
            )?,
            other => other,
        };
        let old = match web_address(place) {
            Ok(url) => Remote::new(url, None)?.definitions().await?,
            Err(_) => Definitions::from(Brand::load(Path::new(place)).with_context(|| {
                format!("--against {place} is not live, an http or https address, or a sound brand")
            })?),
        };
        let (theirs, ours) = (&old.brand, &brand.settings.name);
        anyhow::ensure!(theirs == ours, "{place} has the brand {theirs}, not {ours}");
        let changes = diff(&old.services, brand.services.values());
        Ok(Self { from: old.version, to: brand.settings.version.clone(), changes })
    }

    pub fn superseded(&self) -> Option<String> {
        let Self { from, to, .. } = self;
        (to < from).then(|| format!("{to} is earlier than {from}: a server keeps {from} on sale."))
    }

    /// The breaking changes, unless they come with a later version.
    pub fn forbidden(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.breaking && self.to <= self.from)
    }
}
