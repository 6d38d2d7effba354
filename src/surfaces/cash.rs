//! The ledger's side of a reconciliation, read through operations by the command and by the console.

use jobledger_schema::{Cents, EventId, Seq};
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use crate::{
    handlers,
    operations::AnyOperation,
    reconcile::{Books, Entry, Period, Void},
};

const PAGE: usize = 100;

#[derive(Deserialize)]
struct Statement {
    opening_seq: Seq,
    closing_seq: Seq,
    opening_cents: Cents,
    closing_cents: Cents,
    lines: Vec<Line>,
    has_more: bool,
}

#[derive(Deserialize)]
struct Line {
    id: EventId,
    #[serde(rename = "type")]
    kind: String,
    reference: Option<String>,
    cents: Cents,
}

/// The statement comes first, so that the entries have all that is on it, even in a period that
/// is not over. `cash` is minus the processor's balance.
pub async fn read_books<E: From<serde_json::Error>>(
    period: &Period,
    read: impl AsyncFn(&'static AnyOperation, Value) -> Result<Value, E>,
) -> Result<Books, E> {
    let (mut voids, mut after) = (Vec::new(), None);
    let last = loop {
        let arguments = json!({
            "account": "cash", "from": period.from, "to": period.to,
            "limit": PAGE, "starting_after": after,
        });
        let page: Statement = from_value(read(&handlers::transfers::STATEMENT, arguments).await?)?;
        let of_voids = page.lines.iter().filter(|it| it.kind.ends_with(".voided"));
        voids.extend(of_voids.map(|it| Void {
            id: it.id,
            reference: it.reference.clone(),
            change: -it.cents,
        }));
        match page.lines.last() {
            Some(line) if page.has_more => after = Some(line.id),
            _ => break page,
        }
    };
    Ok(Books {
        seqs: last.opening_seq + 1..=last.closing_seq,
        change: last.opening_cents - last.closing_cents,
        voids,
        entries: read_entries(period, read).await?,
    })
}

async fn read_entries<E: From<serde_json::Error>>(
    period: &Period,
    read: impl AsyncFn(&'static AnyOperation, Value) -> Result<Value, E>,
) -> Result<Vec<Entry>, E> {
    #[derive(Deserialize)]
    struct Page {
        data: Vec<Entry>,
        has_more: bool,
    }
    let mut entries: Vec<Entry> = Vec::new();
    loop {
        let after = entries.last().map(|it| it.id);
        let arguments =
            json!({"from": period.entries_from(), "limit": PAGE, "starting_after": after});
        let page: Page = from_value(read(&handlers::payments::LIST, arguments).await?)?;
        entries.extend(page.data);
        if !page.has_more {
            return Ok(entries);
        }
    }
}
