//! The books as a journal for hledger.
//!
//! It holds ids, types and amounts alone. hledger reads tags and dates out of comments, so no
//! caller's text could be made safe there.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use futures_util::{Stream, stream};
use jobledger_schema::{Seq, Timestamp, event::Record};

use super::{file::Piece, source::Source};

const PREAMBLE: &str = "commodity $1000.00\n";

/// One transaction for each event that moved money, dated by `date_of`.
pub async fn pieces(
    source: impl Source,
    date_of: impl Fn(Timestamp) -> String,
) -> Result<impl Stream<Item = Result<Piece>>> {
    let (end, _) = source.end().await?;
    Ok(stream::try_unfold((source, date_of, 0), move |(source, date_of, after)| async move {
        if after == end {
            return Ok(None);
        }
        let (mut text, mut seq) = (String::from(if after == 0 { PREAMBLE } else { "" }), after);
        for entry in source.events(after).await?.iter().take_while(|it| it.seq <= end) {
            seq += 1;
            ensure!(entry.seq == seq, "seq {seq} is missing");
            write_transaction(&mut text, seq, &entry.record, &date_of)?;
        }
        ensure!(seq > after, "seq {} is missing", seq + 1);
        Ok(Some((Piece { bytes: text.into(), seq, of: end }, (source, date_of, seq))))
    }))
}

fn write_transaction(
    text: &mut String,
    seq: Seq,
    record: &str,
    date_of: impl Fn(Timestamp) -> String,
) -> Result<()> {
    let record = Record::parse_envelope(record).with_context(|| format!("seq {seq}"))?;
    if record.transfers.is_empty() {
        return Ok(());
    }
    write!(text, "\n{} ({seq}) {}  ; event:{}", date_of(record.created), record.kind, record.id)?;
    record.job.iter().try_for_each(|job| write!(text, ", job:{job}"))?;
    for transfer in &record.transfers {
        for (account, cents) in [(&transfer.to, transfer.cents), (&transfer.from, -transfer.cents)]
        {
            write!(text, "\n    {account}  ${}", cents.decimal())?;
        }
    }
    Ok(writeln!(text)?)
}
