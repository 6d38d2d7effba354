//! Runs one of PostgreSQL's programs so that it cannot outlive us.
//!
//! A small shell script stands between us and the program, and stops it when a pipe from us closes,
//! as it does however we die. The program also inherits the cluster's folder, open and locked:
//! - The lock lasts until its last process is gone, which tells a successor when to start.
//! - On Linux it reaches the folder through that descriptor, so the path may be long, or lead
//!   through folders that its user cannot enter.

use std::{
    fs::{self, File, TryLockError},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::{Instant, sleep};

use super::account::Account;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long the processes of a killed predecessor get to stop.
const PREDECESSOR_WAIT_MAX: Duration = Duration::from_secs(60);
const LOG_LINES_QUOTED: usize = 8;

pub(super) struct Process {
    supervisor: Child,
    log: PathBuf,
}

/// What it takes to start a program.
pub(super) struct Launcher {
    pub(super) account: Account,
    pub(super) bin: PathBuf,
    /// Started afresh by each program.
    pub(super) log: PathBuf,
}

impl Launcher {
    /// Starts `program` on `cluster`. `arguments` is given a private folder that lasts as long as the program.
    pub(super) async fn spawn(
        &self,
        program: &str,
        cluster: &Path,
        arguments: impl FnOnce(&str) -> Vec<String>,
    ) -> Result<Process> {
        let locked_cluster = lock_cluster(cluster).await?;
        let log =
            (File::options().write(true).create(true).truncate(true).mode(0o600).open(&self.log))
                .with_context(|| format!("cannot write {}", self.log.display()))?;
        // Not TMPDIR, which may be private to root, or too long for a socket's path (107 bytes).
        let scratch = format!("/tmp/jobledger-{:016x}", rand::random::<u64>());
        self.account.create_private_dir(Path::new(&scratch))?;
        let has_proc = Path::new("/proc/self/fd").is_dir();
        let supervisor = (self.account.command("/bin/sh"))
            .args(["-c", include_str!("supervise.sh"), "jobledger-postgres", &scratch])
            .arg(self.bin.join(program))
            .arg("-D")
            .arg(if has_proc { Path::new("/proc/self/fd/9") } else { cluster })
            .args(arguments(&scratch))
            .stdin(Stdio::piped())
            .stdout(locked_cluster)
            .stderr(log)
            // Ctrl-C must not stop the database while we still drain.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {program}"))?;
        Ok(Process { supervisor, log: self.log.clone() })
    }
}

impl Process {
    pub(super) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.supervisor.try_wait()?)
    }

    pub(super) async fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    pub(super) async fn stop(mut self) -> Result<ExitStatus> {
        drop(self.supervisor.stdin.take());
        self.wait().await
    }

    /// An error that quotes the program's last words.
    pub(super) fn failure(&self, what: &str) -> anyhow::Error {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(LOG_LINES_QUOTED)..].join("\n");
        anyhow!("{what}. {} ends:\n{last}", self.log.display())
    }
}

/// Opens and locks `cluster`, once no earlier program is left in it.
pub(super) async fn lock_cluster(cluster: &Path) -> Result<File> {
    let folder =
        File::open(cluster).with_context(|| format!("cannot open {}", cluster.display()))?;
    ensure!(
        lock_within(&folder, PREDECESSOR_WAIT_MAX).await?,
        "an earlier PostgreSQL still runs in {}: stop the process named in its postmaster.pid",
        cluster.display()
    );
    Ok(folder)
}

/// Whether `file` could be locked within `limit`.
pub(super) async fn lock_within(file: &File, limit: Duration) -> Result<bool> {
    let deadline = Instant::now() + limit;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(false),
            Err(TryLockError::WouldBlock) => sleep(POLL_INTERVAL).await,
            Err(TryLockError::Error(error)) => {
                return Err(error).context("cannot lock the data folder");
            }
        }
    }
}
