//! `jobledger sdk`.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

use super::brands;
use crate::surfaces::sdk::{BANNER, SOURCE_FILE, package};

#[derive(Args)]
pub struct Sdk {
    /// The folder to write the package to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The brand's folder [default: the current one, else the built-in brand]
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
}

impl Sdk {
    pub fn run(self) -> anyhow::Result<()> {
        let files = package(&brands::here_or_built_in(self.brand.as_deref())?);
        let files = files.map(|(name, text)| (self.out.join(name), text));
        let source = fs::read_to_string(self.out.join(SOURCE_FILE));
        let is_an_sdk = source.is_ok_and(|source| source.contains(BANNER));
        for (path, _) in files.iter().filter(|_| !is_an_sdk) {
            ensure!(!path.exists(), "{} is not an SDK's, so nothing was written", path.display());
        }
        let out = self.out.display();
        fs::create_dir_all(&self.out).with_context(|| format!("cannot create {out}"))?;
        for (path, text) in files {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            println!("Wrote {}", path.display());
        }
        Ok(())
    }
}
