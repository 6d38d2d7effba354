//! The operations, one file for each noun: what each takes, does and answers.

pub mod account_keys;
pub mod account_logins;
pub mod account_payments;
mod agents;
pub mod ask_entry;
pub mod ask_files;
pub mod asks;
pub mod audit;
pub mod books;
mod buyer_search;
pub mod buyers;
pub mod caller;
pub mod caps;
pub mod clocks;
pub mod codes;
mod cursors;
pub mod description;
pub mod docs;
pub mod erasures;
pub mod events;
pub mod files;
pub mod holds;
pub mod jobs;
pub mod keys;
pub mod logins;
pub mod lookups;
mod mailboxes;
pub mod members;
pub mod messages;
mod metadata;
pub mod money;
mod next;
pub mod oauth;
pub mod orders;
pub mod payments;
pub mod proofs;
pub mod receivables;
pub mod selection;
pub mod services;
pub mod sessions;
pub mod stream;
pub mod subjects;
pub mod subscriptions;
pub mod synthetic;
pub mod system;
pub mod tasks;
pub mod test_clocks;
pub mod topups;
pub mod totals;
pub mod transfers;
pub mod trial_balance;
pub mod views;
pub mod watches;
pub mod work;

use std::sync::LazyLock;

use crate::operations::{AnyOperation, Registry, credentials::Caller};

const BUYERS: &[Caller] = &[Caller::Buyer];
/// Those who may change a buyer's account.
const ACCOUNT_HOLDERS: &[Caller] = &[Caller::Buyer, Caller::Customer];
/// Any credential of a buyer's, even one that can only read.
const READERS: &[Caller] = &[Caller::Buyer, Caller::Reader, Caller::Customer];
const PARTIES: &[Caller] = &[Caller::Party];
const WORKERS: &[Caller] = &[Caller::Worker];
const OWNERS: &[Caller] = &[Caller::Owner];
/// The seller's people who sign in.
const PEOPLE: &[Caller] = &[Caller::Owner, Caller::Member];
/// Those who act for the seller.
const SELLERS: &[Caller] = &[Caller::Operator, Caller::Owner];
/// Those who may read all of the seller's ledger.
const AUDITORS: &[Caller] = &[Caller::Operator, Caller::Auditor, Caller::Owner];
const BUYERS_AND_SELLERS: &[Caller] = &[Caller::Buyer, Caller::Operator, Caller::Owner];
const BUYERS_AND_AUDITORS: &[Caller] = &[
    Caller::Buyer,
    Caller::Reader,
    Caller::Customer,
    Caller::Operator,
    Caller::Auditor,
    Caller::Owner,
];

const PERSONS_OWN: &str =
    "a person's own: it takes their session or their link, and an agent holds neither";

/// Every operation. Where two paths match a request, the earlier one takes it.
pub fn all() -> &'static [&'static AnyOperation] {
    static ALL: LazyLock<Vec<&AnyOperation>> = LazyLock::new(|| {
        let nouns = [
            orders::all(),
            jobs::all(),
            messages::all(),
            files::all(),
            ask_files::all(),
            asks::all(),
            ask_entry::all(),
            caps::all(),
            tasks::all(),
            work::all(),
            clocks::all(),
            subjects::all(),
            subscriptions::all(),
            test_clocks::all(),
            events::all(),
            synthetic::all(),
            watches::all(),
            money::all(),
            payments::all(),
            account_payments::all(),
            topups::all(),
            holds::all(),
            transfers::all(),
            totals::all(),
            receivables::all(),
            trial_balance::all(),
            lookups::all(),
            caller::all(),
            audit::all(),
            proofs::all(),
            erasures::all(),
            buyers::all(),
            keys::all(),
            account_keys::all(),
            account_logins::all(),
            oauth::all(),
            members::all(),
            logins::all(),
            sessions::all(),
            system::all(),
            docs::all(),
            services::all(),
        ];
        nouns.into_iter().flatten().collect()
    });
    &ALL
}

/// For a name that came over the wire.
pub fn named(name: &str) -> Option<&'static AnyOperation> {
    all().iter().copied().find(|operation| operation.name == name)
}

pub fn registry() -> Registry {
    Registry { operations: all(), plan: next::plan }
}
