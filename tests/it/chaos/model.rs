//! What a ledger must do, as the manual tells it: one map of jobs and one of balances. It uses no
//! code of the product, so that a mistake there cannot also be made here.

use std::collections::HashMap;

use serde::Deserialize;

pub struct Service {
    pub id: &'static str,
    pub cents: i64,
    /// Or else on acceptance.
    pub is_charged_on_delivery: bool,
}

pub static SERVICES: [Service; 2] = [
    Service { id: "draft", cents: 700, is_charged_on_delivery: true },
    Service { id: "review", cents: 1299, is_charged_on_delivery: false },
];

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Order { buyer: String, service: usize },
    Pay { buyer: String, cents: i64 },
    ReadBalance { buyer: String },
    Claim,
    OnJob { buyer: String, job: String, act: Act },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Act {
    Complete { work: String },
    Fail { work: String },
    Accept,
    SendBack,
    Cancel,
    Refund { cents: i64 },
    Read,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Transfer {
    from: String,
    to: String,
    cents: i64,
}

/// An event's type, and the money that it moves.
pub type Effect<'a> = (&'a str, Vec<Transfer>);

struct Job {
    buyer: String,
    service: &'static Service,
    status: &'static str,
    was_delivered: bool,
    claim: Option<String>,
    held: i64,
    charged: i64,
    refunded: i64,
}

#[derive(Default)]
pub struct Model {
    jobs: HashMap<String, Job>,
    balances: HashMap<String, i64>,
}

fn plain(kind: &str) -> Effect<'_> {
    (kind, Vec::new())
}

fn moving(kind: &str, cents: i64, from: String, to: String) -> Effect<'_> {
    (kind, vec![Transfer { from, to, cents }])
}

impl Job {
    fn charge(&self) -> Option<Effect<'static>> {
        let (from, to) = (format!("held:{}", self.buyer), format!("revenue:{}", self.service.id));
        (self.held > 0).then(|| moving("payment.charged", self.held, from, to))
    }

    fn refund(&self, cents: i64) -> Effect<'static> {
        let (from, to) = (format!("revenue:{}", self.service.id), format!("buyer:{}", self.buyer));
        moving("payment.refunded", cents, from, to)
    }

    fn give_back(&self) -> Option<Effect<'static>> {
        let (from, to) = (format!("held:{}", self.buyer), format!("buyer:{}", self.buyer));
        let release = (self.held > 0).then(|| moving("payment.released", self.held, from, to));
        let left = self.charged - self.refunded;
        release.or_else(|| (left > 0).then(|| self.refund(left)))
    }

    fn decide(&self, act: &Act) -> Result<Vec<Effect<'static>>, &'static str> {
        let (kinds, money): (&[_], _) = match (act, self.status) {
            (Act::Complete { work } | Act::Fail { work }, _)
                if self.claim.as_ref() != Some(work) =>
            {
                return Err("lease_lost");
            }
            (Act::Complete { .. }, _) => {
                let charge = self.charge().filter(|_| self.service.is_charged_on_delivery);
                (&["work.completed", "job.delivered"], charge)
            }
            (Act::Fail { .. }, _) => (&["work.failed", "job.ended"], self.give_back()),
            (Act::Accept, "delivered") => (&["job.accepted"], self.charge()),
            (Act::SendBack, "delivered") => (&["job.sent_back"], None),
            (Act::Cancel, "working") if !self.was_delivered => {
                (&["job.canceled"], self.give_back())
            }
            (Act::Accept, "accepted") | (Act::Cancel, "canceled") | (Act::Read, _) => (&[], None),
            (Act::Accept | Act::SendBack | Act::Cancel, _) => return Err("wrong_status"),
            (&Act::Refund { cents }, _) if cents > self.charged - self.refunded => {
                return Err("refund_too_large");
            }
            (&Act::Refund { cents }, _) => (&[], Some(self.refund(cents))),
        };
        Ok(kinds.iter().copied().map(plain).chain(money).collect())
    }
}

impl Model {
    pub fn balance(&self, account: &str) -> i64 {
        self.balances.get(account).copied().unwrap_or(0)
    }

    /// The events that `action` must append now, or the code that refuses it. A claim is not
    /// decided: it may take any jobs that [`Self::apply`] lets it, or none.
    pub fn decide(&self, action: &Action) -> Result<Vec<Effect<'static>>, &'static str> {
        match action {
            Action::Order { buyer, service } => {
                let (cents, account) = (SERVICES[*service].cents, format!("buyer:{buyer}"));
                if self.balance(&account) < cents {
                    return Err("funds_short");
                }
                Ok(vec![moving("job.ordered", cents, account, format!("held:{buyer}"))])
            }
            Action::Pay { buyer, cents } => {
                let account = format!("buyer:{buyer}");
                Ok(vec![moving("payment.received", *cents, "cash".into(), account)])
            }
            Action::ReadBalance { .. } | Action::Claim => Ok(Vec::new()),
            Action::OnJob { job, act, .. } => self.jobs.get(job).ok_or("not_found")?.decide(act),
        }
    }

    /// What the answer to `action` shows of the ledger as it now is, leaving out new ids.
    pub fn shows(&self, action: &Action) -> Vec<String> {
        match action {
            Action::ReadBalance { buyer } => ["buyer", "held"]
                .map(|kind| self.balance(&format!("{kind}:{buyer}")).to_string())
                .into(),
            Action::OnJob { job, act: Act::Complete { .. } | Act::Fail { .. }, .. } => {
                vec![self.jobs[job].status.into()]
            }
            Action::OnJob { job, .. } => {
                let Job { status, held, charged, refunded, .. } = self.jobs[job];
                vec![status.into(), held.to_string(), charged.to_string(), refunded.to_string()]
            }
            Action::Order { .. } | Action::Pay { .. } | Action::Claim => Vec::new(),
        }
    }

    pub fn open_job(&mut self, id: &str, buyer: &str, service: usize) {
        let job = Job {
            buyer: buyer.into(),
            service: &SERVICES[service],
            status: "working",
            was_delivered: false,
            claim: None,
            held: SERVICES[service].cents,
            charged: 0,
            refunded: 0,
        };
        self.jobs.insert(id.into(), job);
    }

    /// Takes in one event, and says so if it breaks a rule that holds whoever asked for it.
    pub fn apply(
        &mut self,
        (kind, transfers): (&str, &[Transfer]),
        job: Option<&str>,
        work: Option<&str>,
    ) -> Result<(), &'static str> {
        for Transfer { from, to, cents } in transfers {
            *self.balances.entry(from.clone()).or_default() -= cents;
            *self.balances.entry(to.clone()).or_default() += cents;
        }
        let Some(job) = job else { return Ok(()) };
        let job = self.jobs.get_mut(job).ok_or("its job was never ordered")?;
        let cents = transfers.iter().map(|transfer| transfer.cents).sum();
        match kind {
            "job.ordered" => {}
            "work.claimed" if job.status != "working" || job.claim.is_some() => {
                return Err("its job is not free to be claimed");
            }
            "work.claimed" => job.claim = work.map(String::from),
            "work.completed" | "work.failed" | "work.lapsed" => {
                job.claim.take().filter(|it| Some(&**it) == work).ok_or("its claim is over")?;
            }
            "job.delivered" => (job.status, job.was_delivered) = ("delivered", true),
            "job.sent_back" => job.status = "working",
            "job.accepted" => job.status = "accepted",
            "job.canceled" => (job.status, job.claim) = ("canceled", None),
            "job.ended" => (job.status, job.claim) = ("ended", None),
            "payment.charged" | "payment.released" if job.held == 0 => {
                return Err("its job's hold has already ended");
            }
            "payment.charged" => (job.held, job.charged) = (0, cents),
            "payment.released" => job.held = 0,
            "payment.refunded" => job.refunded += cents,
            _ => return Err("no call or timer leads to it"),
        }
        Ok(())
    }
}
