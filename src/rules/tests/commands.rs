//! Each rule as one short call on a [`Ledger`].

use jobledger_projections::jobs::Queue;
use jobledger_schema::{
    AcceptPolicy, BuyerId, Cents, Derivation, JobId, KeyId, Policy, Role, WorkId,
    event::{By, Content, Fact, facts::*},
};
use serde_json::{Map, Value};

use super::ledger::{Ledger, Outcome};
use crate::rules::{
    Decision, Origin,
    access::{self, BuyerChange},
    jobs::{self, PolicyChange},
    money::{self, Payment, PaymentKind},
    orders::{self, Order},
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
        let order = self.order_for(service, amount, accept);
        self.when(self.buyer, |decision| orders::place(decision, order))
    }

    pub fn order_for(&self, service: &str, amount: Cents, accept: AcceptPolicy) -> Order {
        let definition = self.state.catalog.current().unwrap().services[service].clone();
        let policy = Policy { accept, ..definition.service.default_policy() };
        Order {
            files: Default::default(),
            definition,
            amount,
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
        self.when(self.buyer, |decision| jobs::accept(decision, job))
    }

    pub fn send_back(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, |decision| jobs::send_back(decision, job, "More formal, please."))
    }

    pub fn cancel(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, |decision| jobs::cancel(decision, job))
    }

    pub fn end(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.buyer, |decision| jobs::end(decision, job))
    }

    pub fn set_policy(&mut self, job: JobId, accept: AcceptPolicy) -> Outcome<()> {
        let change = PolicyChange { accept: Some(accept), review: None };
        self.when(self.buyer, |decision| jobs::set_policy(decision, job, change))
    }

    pub fn signal(&mut self, job: JobId, name: &str) -> Outcome<()> {
        self.when(self.buyer, |decision| jobs::signal(decision, job, name, &Value::Null))
    }

    pub fn message(&mut self, by: Origin, job: JobId) -> Outcome<()> {
        self.when(by, |decision| jobs::message(decision, job, "Hello.").map(drop))
    }
}

/// The worker's commands.
impl Ledger {
    pub fn claim(&mut self, services: &[&str], max: usize) -> Outcome<Vec<WorkClaimed>> {
        let services = services.iter().map(ToString::to_string).collect();
        let queue = Queue { services, simulated_only: false };
        let Outcome { events, result } =
            self.when(self.worker, |decision| work::claim(decision, &queue, max, LEASE_SECONDS));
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
        self.when(self.worker, |decision| work::heartbeat(decision, work, Some(0.1), None))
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
        self.when(self.worker, |decision| {
            work::complete(decision, work, (output, None), Cents(cost))
        })
    }

    pub fn fail(&mut self, work: WorkId, retry: bool, cost: i64) -> Outcome<JobId> {
        let failure = Failure { reason: None, message: None, retry, not_submitted: false };
        self.when(self.worker, |decision| work::fail(decision, work, failure, Cents(cost)))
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
        self.when(Origin::system("timer.fire"), |decision| {
            while timers::sweep(decision)? == timers::Round::Full {}
            Ok(())
        })
    }

    pub fn end_as_seller(&mut self, job: JobId) -> Outcome<()> {
        self.when(self.operator, |decision| jobs::end(decision, job))
    }

    pub fn refund(&mut self, job: JobId, cents: Option<i64>) -> Outcome<()> {
        self.when(self.operator, |decision| money::refund(decision, job, cents.map(Cents), None))
    }

    pub fn pay(&mut self, kind: PaymentKind, cents: i64, reference: Option<&str>) -> Outcome<()> {
        let (buyer, amount, reference) = (self.buyer_id(), Cents(cents), reference.map(Into::into));
        let payment = Payment { buyer, kind, amount, value_date: None, reference };
        self.when(self.operator, |decision| money::record(decision, payment).map(drop))
    }

    pub fn set_credit_limit(&mut self, cents: Option<i64>) -> Outcome<()> {
        let buyer = self.buyer_id();
        let change = BuyerChange { credit_limit: Some(cents.map(Cents)), ..BuyerChange::default() };
        self.when(self.operator, |decision| access::update_buyer(decision, buyer, &change))
    }

    pub fn set_cap(&mut self, cents: Option<i64>) -> Outcome<()> {
        let key = self.buyer.key.unwrap();
        self.when(self.operator, |decision| {
            access::set_caps(decision, key, Some(cents.map(Cents)), None)
        })
    }

    /// Answers a new buyer, as the holder of its first key.
    pub fn new_buyer(&mut self) -> Origin {
        let create = |decision: &mut Decision| {
            let id = decision.new_id();
            access::create_buyer(decision, id, &BuyerChange::default()).map(|()| id)
        };
        let buyer = self.when(self.operator, create).done();
        self.issue_key(Role::Buyer, Some(buyer)).done()
    }

    pub fn issue_key(&mut self, role: Role, buyer: Option<BuyerId>) -> Outcome<Origin> {
        self.when(self.operator, |decision| {
            let key: KeyId = decision.new_id();
            let issued = KeyIssued {
                key,
                role,
                read_only: false,
                version: None,
                cap_cents: None,
                max_cap_cents: None,
                derivation: Derivation { secret_id: String::new(), nonce: [0; 16] },
            };
            access::issue_key(decision, buyer, issued)?;
            let by = By::from_word(role.as_str()).unwrap();
            Ok(Origin { by, key: Some(key), buyer, ..Origin::system("test") })
        })
    }
}
