//! The rows, one file for each noun.

mod ask_entry;
mod ask_files;
mod asks;
mod audit;
mod books;
mod buyers;
mod caller;
mod caps;
mod clocks;
mod codes;
mod docs;
mod erasures;
mod events;
mod files;
mod holds;
mod jobs;
mod keys;
mod logins;
mod lookups;
mod members;
mod messages;
mod orders;
mod services;
mod sessions;
mod subjects;
mod subscriptions;
mod synthetic;
mod system;
mod tasks;
mod test_clocks;
mod totals;
mod transfers;
mod watches;
mod work;

use std::sync::LazyLock;

use jobledger_projections::Row as Stored;
use jobledger_schema::Seq;

pub(super) use self::codes::email_of;
use super::{Context, Row, credentials::Caller};
use crate::rules::{Refusal, Result};

const BUYERS: &[Caller] = &[Caller::Buyer];
const PARTIES: &[Caller] = &[Caller::Party];
const WORKERS: &[Caller] = &[Caller::Worker];
const OWNERS: &[Caller] = &[Caller::Owner];
/// Those who sign in.
const PEOPLE: &[Caller] = &[Caller::Owner, Caller::Member];
/// Those who act for the seller.
const SELLERS: &[Caller] = &[Caller::Operator, Caller::Owner];
/// Those who may read all of the seller's ledger.
const AUDITORS: &[Caller] = &[Caller::Operator, Caller::Auditor, Caller::Owner];
const BUYERS_AND_SELLERS: &[Caller] = &[Caller::Buyer, Caller::Operator, Caller::Owner];
const BUYERS_AND_AUDITORS: &[Caller] =
    &[Caller::Buyer, Caller::Operator, Caller::Auditor, Caller::Owner];

const PERSONS_OWN: &str =
    "a person's own: it takes their session or their link, and an agent holds neither";

/// Every row. Where two paths match a request, the earlier row takes it.
pub fn all() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        let nouns = [
            orders::rows(),
            jobs::rows(),
            messages::rows(),
            files::rows(),
            ask_files::rows(),
            asks::rows(),
            ask_entry::rows(),
            caps::rows(),
            tasks::rows(),
            work::rows(),
            clocks::rows(),
            subjects::rows(),
            subscriptions::rows(),
            test_clocks::rows(),
            events::rows(),
            synthetic::rows(),
            watches::rows(),
            books::rows(),
            holds::rows(),
            transfers::rows(),
            totals::rows(),
            lookups::rows(),
            caller::rows(),
            audit::rows(),
            erasures::rows(),
            buyers::rows(),
            keys::rows(),
            members::rows(),
            logins::rows(),
            sessions::rows(),
            system::rows(),
            docs::rows(),
            services::rows(),
        ];
        nouns.into_iter().flatten().collect()
    });
    &ROWS
}

pub fn named(name: &str) -> Option<&'static Row> {
    all().iter().find(|row| row.name == name)
}

impl Context {
    /// The seq that a page starts below. `place` gives a row's seq, if it belongs to the list.
    async fn seq_before<R: Stored>(
        &self,
        starting_after: Option<R::Id>,
        place: impl FnOnce(&R) -> Option<Seq>,
    ) -> Result<Seq> {
        let Some(id) = starting_after else { return Ok(Seq::MAX) };
        let row = R::find(&self.log().db, id).await?;
        row.as_ref().and_then(place).ok_or_else(not_in_the_list)
    }
}

fn not_in_the_list() -> Refusal {
    Refusal::invalid("starting_after", "starting_after must be an id from this list.")
}
