//! The user that PostgreSQL runs as: ours, except that it refuses to run as root.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, chown},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};

/// All that PostgreSQL sees of our environment, which may hold secrets and `PG*` settings.
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

#[derive(Clone, Copy)]
pub(super) enum Account {
    Ours,
    Other { uid: u32, gid: u32 },
}

impl Account {
    /// As root: whoever owns `cluster` or, for a new one, `postgres` or `nobody`.
    pub(super) fn for_cluster(cluster: &Path) -> Result<Self> {
        if !Uid::effective().is_root() {
            return Ok(Self::Ours);
        }
        if let Ok(existing) = fs::metadata(cluster) {
            ensure!(
                existing.uid() != 0,
                "PostgreSQL does not run as root, who owns its files. Run: chown -R nobody '{}'",
                cluster.display()
            );
            return Ok(Self::Other { uid: existing.uid(), gid: existing.gid() });
        }
        let user = (["postgres", "nobody"].into_iter())
            .find_map(|name| User::from_name(name).ok().flatten())
            .context("PostgreSQL does not run as root, and there is no user `postgres` or `nobody` to run it as")?;
        Ok(Self::Other { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
    }

    pub(super) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear().env("LC_ALL", "C");
        command.envs(
            INHERITED_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?))),
        );
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Makes a new folder that only this account can enter.
    pub(super) fn create_private_dir(self, dir: &Path) -> Result<()> {
        let created = fs::DirBuilder::new().mode(0o700).create(dir).and_then(|()| match self {
            Self::Ours => Ok(()),
            Self::Other { uid, gid } => chown(dir, Some(uid), Some(gid)),
        });
        created.with_context(|| format!("cannot create {}", dir.display()))
    }
}
