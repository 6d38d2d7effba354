//! Each rule as one short call on a [`Ledger`].

use jobledger_projections::jobs::Queue;
use jobledger_schema::{
    AcceptPolicy, BuyerId, Cents, EventId, Exact, JobId, PaymentKind, Policy, Role, WorkId,
    event::{By, Content, Fact, facts::*},
};
use serde_json::{Map, Value};

use super::ledger::{Ledger, Outcome, derivation};
use crate::rules::{
    Origin, Rule,
    access::{self, BuyerChange},
    jobs::{self, PolicyChange},
    keys::{self, NewKey},
    metering, money,
    orders::{self, Order},
    payments::{self, Payment},
    timers,
    work::{self, Failure},
};

const LEASE_SECONDS: u32 = 60;

/// The buyer's commands.
impl Ledger {
    pub fn order(&mut self) -> Outcome<JobId> {
        self.order_of("translation", Cents(4900), AcceptPolicy::Manual)
    }

    pub fn order_of(
        &mut self,
        service: &str,
        amount: Cents,
        accept: AcceptPolicy,
    ) -> Outcome<JobId> {
        self.place(self.order_for(service, amount, accept))
    }

    pub fn place(&mut self, order: Order) -> Outcome<JobId> {
        self.when(self.buyer, self.placing(order))
    }

    pub fn placing(&self, order: Order) -> Rule<JobId> {
        let Order { files, test_clock, subject, .. } = &order;
        orders::prepare(self.buyer_id(), files, *test_clock, subject.as_ref())
            .then(move |decision, prepared| prepared.place(decision, order.clone()))
    }

    pub fn order_for(&self, service: &str, amount: Cents, accept: AcceptPolicy) -> Order {
        let definition = self.state.catalog.current().unwrap().services[service].clone();
        let policy = Policy { accept, ..definition.service.default_policy() };
        Order {
            files: Default::default(),
            definition,
            amount,
            max: amount,
            key: None,
            policy,
            sandbox: None,
            has_metadata: false,
            test_clock: None,
            subject: None,
            dates: Dates::new(),
            content: Content::default(),
        }
    }

    pub fn accept(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, jobs::accept(job))
    }

    pub fn send_back(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, jobs::send_back(job, "More formal, please.".into()))
    }

    pub fn cancel(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, jobs::cancel(job))
    }

    pub fn end(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, jobs::end(job, Default::default()))
    }

    pub fn agree(&mut self, job: JobId, max: i64) -> Outcome<()> {
        self.when(self.buyer, metering::agree(job, Cents(max)))
    }

    pub fn set_policy(&mut self, job: JobId, accept: AcceptPolicy) -> Outcome<()> {
        let change = PolicyChange { accept: Some(accept), review: None };
        self.when(self.buyer, jobs::set_policy(job, change))
    }

    pub fn signal(&mut self, job: JobId, name: &str) -> Outcome<()> {
        self.when(self.buyer, jobs::signal(job, name.into(), Value::Null))
    }

    pub fn message(&mut self, by: Origin, job: JobId) -> Outcome<()> {
        self.when(by, jobs::message(job, "Hello.".into())).map(drop)
    }
}

/// The worker's commands.
impl Ledger {
    pub fn claim(&mut self, services: &[&str], max: usize) -> Outcome<Vec<WorkClaimed>> {
        let services = services.iter().map(ToString::to_string).collect();
        let queue = Queue { services, simulated_only: false };
        let Outcome { events, result } =
            self.when(self.worker, work::claim(queue, max as u32, LEASE_SECONDS));
        let claims = events.iter().filter_map(|event| match &event.data {
            Fact::WorkClaimed(claim) => Some(claim.clone()),
            _ => None,
        });
        Outcome { result: result.map(|_| claims.collect()), events }
    }

    /// Claims the oldest job, if one is on offer.
    pub fn try_claim(&mut self) -> Option<WorkClaimed> {
        self.claim(&["translation"], 1).done().pop()
    }

    #[track_caller]
    pub fn claim_one(&mut self) -> WorkId {
        self.try_claim().expect("a job is on offer").work
    }

    pub fn heartbeat(&mut self, work: WorkId) -> Outcome<JobId> {
        self.when(self.worker, work::heartbeat(work, Some(0.1), None))
    }

    pub fn complete(&mut self, work: WorkId, cost: i64) -> Outcome<JobId> {
        self.complete_with(work, &Map::from_iter([("note".into(), "Done.".into())]), cost)
    }

    pub fn complete_with(
        &mut self,
        work: WorkId,
        output: &Map<String, Value>,
        cost: i64,
    ) -> Outcome<JobId> {
        self.when(
            self.worker,
            work::complete(work, (output.clone(), None), (Cents(cost).into(), None)),
        )
    }

    /// `cost` is in dollars.
    pub fn complete_counting(
        &mut self,
        work: WorkId,
        quantity: &str,
        cost: &str,
    ) -> Outcome<JobId> {
        let output = Map::from_iter([("note".into(), "Done.".into())]);
        self.when(
            self.worker,
            work::complete(work, (output, None), (cost.parse().unwrap(), quantity.parse().ok())),
        )
    }

    pub fn requote(&mut self, work: WorkId, quantity: &str) -> Outcome<JobId> {
        self.when(
            self.worker,
            metering::requote(work, quantity.parse().unwrap(), None, Exact::ZERO),
        )
    }

    pub fn fail(&mut self, work: WorkId, retry: bool, cost: i64) -> Outcome<JobId> {
        let failure = Failure { reason: None, message: None, retry, not_submitted: false };
        self.when(self.worker, work::fail(work, failure, Cents(cost).into()))
    }

    /// Claims a step and completes it at no cost. The outcome is the completion's.
    #[track_caller]
    pub fn work(&mut self) -> Outcome<JobId> {
        let work = self.claim_one();
        self.complete(work, 0)
    }
}

/// The operator's commands, and the sweeper's.
impl Ledger {
    pub fn sweep(&mut self) -> Outcome<()> {
        let start = self.log.len();
        while self.when(Origin::system("timer.fire"), timers::sweep()).done() == timers::Round::Full
        {
        }
        Outcome { events: self.log[start..].to_vec(), result: Ok(()) }
    }

    pub fn end_as_seller(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.operator, jobs::end(job, Default::default()))
    }

    pub fn refund(&mut self, job: JobId, cents: Option<i64>) -> Outcome<()> {
        self.when(self.operator, money::refund(job, cents.map(Cents), None))
    }

    pub fn pay(
        &mut self,
        kind: PaymentKind,
        cents: i64,
        reference: Option<&str>,
    ) -> Outcome<EventId> {
        self.record(Payment { reference: reference.map(Into::into), ..self.payment(kind, cents) })
    }

    /// The buyer's, if it is of a kind that has one.
    pub fn payment(&self, kind: PaymentKind, cents: i64) -> Payment {
        Payment::plain(
            self.buyer.buyer.filter(|_| kind.accounts(None).is_none()),
            kind,
            Cents(cents),
        )
    }

    pub fn record(&mut self, payment: Payment) -> Outcome<EventId> {
        self.when(self.operator, payments::record(payment))
    }

    pub fn void(&mut self, payment: EventId) -> Outcome<()> {
        self.when(self.operator, payments::void(payment, None, None))
    }

    pub fn change_buyer(&mut self, change: BuyerChange) -> Outcome<()> {
        self.when(self.operator, access::update_buyer(self.buyer_id(), change))
    }

    pub fn set_credit_limit(&mut self, cents: Option<i64>) -> Outcome<()> {
        self.change_buyer(BuyerChange {
            credit_limit: Some(cents.map(Cents)),
            ..BuyerChange::default()
        })
    }

    pub fn set_cap(&mut self, cents: Option<i64>) -> Outcome<()> {
        let key = self.buyer.key.unwrap();
        self.when(self.operator, keys::update(key, None, [Some(cents.map(Cents)), None]))
    }

    /// Answers a new buyer, as the holder of its first key.
    pub fn new_buyer(&mut self) -> Origin {
        let buyer = self.when(self.operator, access::create_buyer(BuyerChange::default())).done();
        self.issue_key(Role::Buyer, Some(buyer)).done()
    }

    pub fn issue_key(&mut self, role: Role, buyer: Option<BuyerId>) -> Outcome<Origin> {
        let issue = keys::issue(NewKey::plain(role, buyer), derivation());
        let by = By::from_word(role.as_str()).unwrap();
        self.when(self.operator, issue).map(|key| Origin {
            by,
            key: Some(key),
            buyer,
            ..Origin::system("test")
        })
    }
}
