//! A whole ledger in memory, with a clock that the test moves.

use std::{fmt::Debug, time::Duration};

use jobledger_projections::{State, jobs::Job};
use jobledger_schema::{
    Account, BuyerId, Entropy, JobId, Mode, Role, Timestamp,
    brand::Brand,
    event::{Record, facts::LedgerOpened},
};

use crate::rules::{Code, Decision, Draft, Origin, Refusal, Result, setup};

/// A brand of $49 Services, each from its id and the top-level keys that it adds.
pub fn brand(services: &[(&str, &str)]) -> Brand {
    let file = |keys| format!("name = 'A'\nprice = 49\n{keys}\n[input]\n[output]\nnote = 'text'");
    let files: Vec<_> = services.iter().map(|(id, keys)| (*id, file(keys))).collect();
    let files: Vec<_> = files.iter().map(|(id, text)| (*id, text.as_str())).collect();
    Brand::parse("name = 'lingua'\nversion = 2026-10-25", &files).unwrap()
}

/// What one command did.
#[must_use]
pub struct Outcome<T> {
    pub events: Vec<Record>,
    pub result: Result<T>,
}

impl<T: Debug> Outcome<T> {
    #[track_caller]
    pub fn done(self) -> T {
        self.result.unwrap()
    }

    /// It succeeded, and appended exactly `types`.
    #[track_caller]
    pub fn then(self, types: &[&str]) -> T {
        assert_eq!(self.types(), types, "{:?}", self.result);
        self.done()
    }

    /// It was refused, and appended nothing.
    #[track_caller]
    pub fn then_refused(self, code: Code) -> Refusal {
        self.then_refused_after(&[], code)
    }

    /// It was refused, once overdue timers had appended `types`.
    #[track_caller]
    pub fn then_refused_after(self, types: &[&str], code: Code) -> Refusal {
        assert_eq!(self.types(), types, "{:?}", self.result);
        let refusal = self.result.unwrap_err();
        assert_eq!(refusal.code, code, "{}", refusal.reason);
        refusal
    }

    fn types(&self) -> Vec<&'static str> {
        self.events.iter().map(|event| event.kind.as_str()).collect()
    }
}

/// Commands are sent by whoever is in `buyer`, `worker` or `operator` at the time.
#[derive(Clone)]
pub struct Ledger {
    pub state: State,
    pub log: Vec<Record>,
    pub now: Timestamp,
    pub buyer: Origin,
    pub worker: Origin,
    pub operator: Origin,
    ids_drawn: u128,
}

impl Ledger {
    pub fn selling(service: &str) -> Self {
        Self::open(Mode::Test, &brand(&[("translation", service)]))
    }

    pub fn open(mode: Mode, brand: &Brand) -> Self {
        let system = Origin::system("test");
        let mut ledger = Self {
            state: State::empty(),
            log: Vec::new(),
            now: "2026-10-25T14:00:00Z".parse().unwrap(),
            buyer: system,
            worker: system,
            operator: system,
            ids_drawn: 0,
        };
        let open = |decision: &mut Decision| {
            let (ledger, brand_name) = (decision.new_id(), brand.settings.name.clone());
            let (secret_id, public_key) = Default::default();
            let opened = LedgerOpened { ledger, brand: brand_name, mode, secret_id, public_key };
            decision.emit(Draft::new(opened))?;
            setup::publish(decision, brand, false)
        };
        ledger.when(system, open).done();
        ledger.operator = ledger.issue_key(Role::Operator, None).done();
        ledger.worker = ledger.issue_key(Role::Worker, None).done();
        ledger.buyer = ledger.new_buyer();
        ledger
    }

    pub fn when<T>(
        &mut self,
        by: Origin,
        rule: impl FnOnce(&mut Decision) -> Result<T>,
    ) -> Outcome<T> {
        let mut entropy = || -> Entropy {
            self.ids_drawn += 1;
            *self.ids_drawn.to_be_bytes().last_chunk().unwrap()
        };
        let mut decision = Decision::new(&mut self.state, by, self.now, &mut entropy);
        let result = rule(&mut decision);
        let events: Vec<_> = decision.into_events().into_iter().map(|event| event.record).collect();
        self.log.extend(events.clone());
        Outcome { events, result }
    }

    /// Moves the clock. No timer fires until something reaches its job.
    pub fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    pub fn job(&self, id: JobId) -> &Job {
        self.state.jobs.get(&id).unwrap()
    }

    pub fn buyer_id(&self) -> BuyerId {
        self.buyer.buyer.unwrap()
    }

    pub fn balance(&self, account: Account) -> i64 {
        self.state.balances.of(&account).unwrap().0
    }

    /// The cents in the buyer's account, in its held account, and in the Service's revenue.
    pub fn books(&self) -> [i64; 3] {
        let (buyer, revenue) = (self.buyer_id(), Account::Revenue("translation".into()));
        [Account::Buyer(buyer), Account::Held(buyer), revenue].map(|account| self.balance(account))
    }
}
