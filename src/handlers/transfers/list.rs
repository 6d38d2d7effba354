//! Transfers, by account, job and time.

use futures_util::TryStreamExt;
use jobledger_projections::{Row as _, books::Movements, jobs::Job};
use jobledger_schema::{Account, Cents, EventId, JobId, Transfer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cause, page, pages, require_account, start_after, transfers_in};
use crate::{
    handlers::books::{
        Boundary, Zone, seqs_between,
        sheet::{self, Cell, Format},
    },
    log::Head,
    operations::{Call, List, Reply, input::Limit},
    rules::{Error, Result},
};

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Only those into or out of this account, such as `revenue:translation`.
    account: Option<Account>,
    job: Option<JobId>,
    /// The first moment to include: a time, or a date for its midnight.
    from: Option<Boundary>,
    /// The first moment to leave out.
    to: Option<Boundary>,
    /// The time zone of dates and of times with no offset, such as `Europe/Berlin`: UTC unless given.
    tz: Option<Zone>,
    /// `csv` answers all of them as one file, whatever `limit` says.
    format: Option<Format>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<EventId>,
}

#[derive(Serialize, JsonSchema)]
pub struct TransferView {
    /// A transfer is its event.
    id: EventId,
    #[schemars(extend("const" = "transfer"))]
    object: &'static str,
    #[serde(flatten)]
    cause: Cause,
    from: Account,
    to: Account,
    cents: Cents,
}

pub(super) async fn list(call: Call, input: ListInput) -> Result<Reply<List<TransferView>>> {
    let (db, zone, account) = (&call.log().db, input.tz.unwrap_or_default(), input.account);
    if let Some(account) = &account {
        require_account(&call, account).await?;
    }
    if let Some(id) = input.job {
        let unknown = || Error::invalid("job", format!("There is no job {id}."));
        Job::find(db, id).await?.ok_or_else(unknown)?;
    }
    let head_seq = Head::read(db).await?.seq;
    let period = Boundary::period([input.from, input.to], &zone)?;
    let seqs = seqs_between(db, period, head_seq).await?;
    let mut wanted =
        Movements { account: account.clone(), job: input.job, seqs, newest_first: true };
    start_after(db, &mut wanted, input.starting_after).await?;

    if input.format == Some(Format::Csv) {
        let name = sheet::name("transfers", period, &zone);
        let rows = pages(db.clone(), wanted).map_ok(move |records| {
            let row = |(cause, it): (Cause, Transfer)| {
                cause
                    .cells(&zone, [Cell::text(it.from), Cell::text(it.to), Cell::dollars(it.cents)])
            };
            transfers_in(&records, account.as_ref()).map(row).collect()
        });
        let columns = Cause::columns(["from", "to", "amount_usd"]);
        return Ok(sheet::reply(name, columns, rows));
    }
    let (records, has_more) = page(db, &wanted, Limit::or_default(input.limit)).await?;
    let view = |(cause, Transfer { from, to, cents, .. }): (Cause, _)| TransferView {
        id: cause.id,
        object: "transfer",
        cause,
        from,
        to,
        cents,
    };
    let data = transfers_in(&records, account.as_ref()).map(view).collect();
    Ok(List { has_more, ..call.list(data, head_seq) }.into())
}
