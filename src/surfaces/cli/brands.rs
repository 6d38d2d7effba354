//! Finding a brand's folder, writing a new one, and putting one on sale.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use jobledger_schema::{Mode, Timestamp, brand::Brand};

use crate::{
    log::Log,
    rules::{
        Origin,
        setup::{self, Publication},
    },
};

const LINGUA: &str = include_str!("../../../brands/lingua/brand.toml");
const LINGUA_SERVICES: &[(&str, &str)] = &[
    ("translation", include_str!("../../../brands/lingua/services/translation.toml")),
    ("filed-translation", include_str!("../../../brands/lingua/services/filed-translation.toml")),
];
const STARTER_SERVICE: &str = include_str!("../../../brands/starter.toml");

/// The brand in `folder`, else the current folder's, else the built-in one.
pub fn here_or_built_in(folder: Option<&Path>) -> anyhow::Result<Brand> {
    let here = Some(Path::new(".")).filter(|here| here.join("brand.toml").exists());
    Ok(folder.or(here).map_or_else(|| Brand::parse(LINGUA, LINGUA_SERVICES), Brand::load)?)
}

/// Opens the ledger for a brand if it is new, and publishes the brand if it has changed.
pub async fn publish(log: &Log, brand: Brand, mode: Mode, rollback: bool) -> anyhow::Result<()> {
    let open = setup::open(brand.settings.name.clone(), mode, log.secrets.clone());
    let rule = open.and(setup::publish(brand, rollback));
    let publication = log.writer.decide(Origin::system("brand.publish"), rule);
    if publication.await? == Publication::Superseded {
        tracing::warn!(
            "this brand folder was superseded by a later one, which stays on sale; \
             start with --rollback to publish this one again"
        );
    }
    Ok(())
}

#[derive(Args)]
pub struct Init {
    /// The folder to create. Its name becomes the brand's
    dir: PathBuf,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let dir = std::path::absolute(&self.dir)?;
        let folder_name = dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words = folder_name.split(|it: char| !it.is_ascii_alphanumeric());
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let settings =
            |name| format!("name = \"{name}\"\nversion = \"{}\"\n", Timestamp::now().date());
        let is_valid = Brand::parse(&settings(&*name), &[("summary", STARTER_SERVICE)]).is_ok();
        let files = [
            (self.dir.join("brand.toml"), settings(if is_valid { &name } else { "my-brand" })),
            (self.dir.join("services/summary.toml"), STARTER_SERVICE.into()),
        ];
        for (path, _) in &files {
            ensure!(!path.exists(), "{} already exists, so nothing was written", path.display());
        }
        let services = self.dir.join("services");
        fs::create_dir_all(&services)
            .with_context(|| format!("cannot create {}", services.display()))?;
        for (path, text) in &files {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
            println!("Wrote {}", path.display());
        }
        println!("Run it with: jobledger dev --brand {}", self.dir.display());
        Ok(())
    }
}
