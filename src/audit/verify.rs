//! The three things that can be verified. An `Err` means that the check could not be made.

use std::path::Path;

use anyhow::Result;
use futures_util::TryStreamExt;

use super::{
    Anchors, Checker, Finding, Parts, Report, file, rows,
    source::{self, Source},
};
use crate::log::{fold::Progress, storage::Storage};

pub async fn of_file(path: &Path, anchors: Anchors, progress: Progress<'_>) -> Result<Report> {
    judge(Checker::of_file(anchors), file::read(path).await?, progress).await
}

/// The log and its files.
pub async fn of_log(log: impl Source, anchors: Anchors, progress: Progress<'_>) -> Result<Report> {
    judge(Checker::of_ledger(anchors), source::parts(log), progress).await
}

/// The log and its files, and then every projection row.
pub async fn of_database(
    storage: &Storage,
    anchors: Anchors,
    progress: Progress<'_>,
) -> Result<Report> {
    let report = of_log(storage.clone(), anchors, progress).await?;
    if !report.ok {
        return Ok(report);
    }
    let (rows, findings) = rows::compare(&storage.db, report.seq, progress).await?;
    Ok(Report { ok: findings.is_empty(), rows: Some(rows), findings, ..report })
}

async fn judge(mut checker: Checker, mut parts: Parts, progress: Progress<'_>) -> Result<Report> {
    let finding: Option<Finding> = loop {
        let Some(some) = parts.try_next().await? else { break checker.finish().err() };
        if let Err(finding) = some.iter().try_for_each(|part| checker.take(part)) {
            break Some(finding);
        }
        let (done, total) = checker.progress();
        progress(done, total);
    };
    let findings = finding.map_or_else(|| checker.remains.findings(), |fault| vec![fault]);
    Ok(checker.report(findings))
}
