//! The rules, in memory: given a ledger, when a command, then these events or that refusal.

mod access;
mod accounts;
mod asks;
mod caps;
mod clocks;
mod commands;
mod deadlines;
mod erasure;
mod grants;
mod keys;
mod ledger;
mod lifecycle;
mod metering;
mod money;
mod payments;
mod people;
mod properties;
mod publishing;
mod quotas;
mod rule;
mod sessions;
mod signals;
mod submissions;
mod subscriptions;
mod tasks;
mod test_clocks;
mod watches;
mod workers;

use std::time::Duration;

use jobledger_schema::{
    AcceptPolicy, Account, Cents, EndedBecause, JobId, JobStatus, PaymentStatus,
    event::{By, Fact},
};

use self::ledger::{Ledger, brand, derivation};
use super::{Code, Error, NextCall};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

// Pieces of a Service's file. Left alone, it is $49, within 48h, final after 7d, with 3 attempts.
const PLAIN: &str = "";
const ON_ACCEPTANCE: &str = "charged = 'on acceptance'\n";
/// Workers may spend $9.80.
const AI_CAP: &str = "ai_cap = '20%'\n";
const METERED: &str = "price = 1\nper = 'minute'\nquantity = 'minutes'\n";
const TWO_STEPS: &str = "steps = [{ id = 'draft', do = 'work' }, { id = 'polish', do = 'work' }]\n";
const FILED: &str = "steps = [{ id = 'draft', do = 'work' }, { id = 'file', do = 'submit' }]\n";
const SIGNAL_FIRST: &str =
    "steps = [{ id = 'go', do = 'signal', expires = '5d' }, { id = 'draft', do = 'work' }]\n";
const SIGNAL_LAST: &str =
    "steps = [{ id = 'draft', do = 'work' }, { id = 'go', do = 'signal', expires = '5d' }]\n";
const SIGNAL_BETWEEN: &str = "steps = [{ id = 'draft', do = 'work' }, \
    { id = 'go', do = 'signal', expires = '5d' }, { id = 'polish', do = 'work' }]\n";

/// A job that was just ordered.
fn given_ordered(service: &str) -> (Ledger, JobId) {
    let mut ledger = Ledger::selling(service);
    let job = ledger.order().done();
    (ledger, job)
}

/// A job whose first work step was just completed. For most Services, that delivers it.
fn given_worked(service: &str) -> (Ledger, JobId) {
    let (mut ledger, job) = given_ordered(service);
    ledger.work().done();
    (ledger, job)
}

/// A job that was delivered and is being redone.
fn given_sent_back(service: &str) -> (Ledger, JobId) {
    let (mut ledger, job) = given_worked(service);
    ledger.send_back(job).done();
    (ledger, job)
}
