//! The moves of a random script, and the small world that they are played in.

use std::sync::LazyLock;

use jobledger_schema::{Duty, Mode, PaymentKind, Resolution, Role, WorkId};
use proptest::{option, prelude::*, sample::select};

use super::sideline::{DOCKET, MONTHLY, Sideline};
use crate::rules::{
    Origin,
    access::BuyerChange,
    orders,
    payments::Payment,
    subscriptions,
    tests::{
        ledger::Outcome,
        people::{choosing, declining},
        *,
    },
};

const SERVICES: [&str; 12] = [
    "metered", "counted", "plain", "capped", "between", "last", "brief", "signed", "filed",
    "twice", "monthly", "docket",
];
/// Those after these are ordered only on the [`Sideline`].
const ONE_OFF_SERVICES: usize = 10;
const SIGNED: &str = "review = 'person'\nsteps = [{ id = 'ok', do = 'ask', to = 'consent' }, \
    { id = 'draft', do = 'work' }, { id = 'check', do = 'task', to = 'attest' }, \
    { id = 'sign', do = 'ask', to = 'sign', expires = '2d' }]";
const FILED_IF_CHOSEN: &str = "charged = 'on receipt'\nsteps = [{ id = 'draft', do = 'work' }, \
    { id = 'go', do = 'ask', to = 'decide', choices = ['yes', 'no'] }, \
    { id = 'file', do = 'submit', when = { go = 'yes' } }]";
const FILED_TWICE: &str = "charged = 'on receipt'\nsteps = [{ id = 'draft', do = 'work' }, \
    { id = 'may', do = 'ask', to = 'grant', scope = 'File it', lasts = '1d' }, \
    { id = 'reserve', do = 'submit', attempts = 2 }, { id = 'file', do = 'submit' }]";
/// Two keys of one buyer, and one of another.
const KEYS: usize = 3;

/// A job or a claim is picked by how many newer ones there are, so that most moves meet a live one.
#[derive(Debug, Clone)]
pub enum Move {
    Order {
        key: usize,
        service: &'static str,
        cents: i64,
        accept: AcceptPolicy,
    },
    OnJob {
        age: usize,
        act: Act,
    },
    Claim {
        max: usize,
    },
    Heartbeat {
        age: usize,
    },
    Complete {
        age: usize,
        cost: i64,
    },
    /// A worker says how large its job is, as it completes or before.
    Count {
        age: usize,
        quantity: &'static str,
        is_done: bool,
    },
    Void {
        age: usize,
    },
    Reverse {
        age: usize,
        cents: i64,
    },
    Fail {
        age: usize,
        retry: bool,
        not_submitted: bool,
        cost: i64,
    },
    /// Claims all that is on offer and completes it, so that scripts get past a first delivery.
    Work {
        cost: i64,
    },
    /// Every party and member does as asked, so that scripts get past them.
    Comply(Resolution),
    Pay {
        key: usize,
        kind: PaymentKind,
        cents: i64,
        reference: Option<&'static str>,
    },
    SetCap {
        key: usize,
        cents: Option<i64>,
    },
    SetCreditLimit {
        key: usize,
        cents: Option<i64>,
    },
    Wait(Duration),
    Sweep,
    Sideline {
        key: usize,
        age: usize,
        sideline: Sideline,
    },
}

#[derive(Debug, Clone)]
pub enum Act {
    Accept,
    SendBack,
    Cancel,
    End,
    EndAsSeller,
    EndAsStranger,
    Policy(AcceptPolicy),
    Signal,
    Message,
    Refund(Option<i64>),
    Agree(i64),
    Decline,
    ChooseNo,
    Revoke,
    Reissue,
    Return,
}

impl Act {
    fn any() -> impl Strategy<Value = Self> {
        use Act::*;
        prop_oneof![
            6 => select(vec![Accept, Cancel, End, EndAsSeller, EndAsStranger, Message]),
            9 => select(vec![SendBack, Signal]),
            5 => select(vec![Decline, ChooseNo, Revoke, Revoke, Reissue, Return]),
            1 => select(AcceptPolicy::ALL).prop_map(Policy),
            3 => select(vec![5500, 9000]).prop_map(Agree),
            2 => option::of(1..5000_i64).prop_map(Refund),
        ]
    }
}

impl Move {
    pub fn any() -> impl Strategy<Value = Self> {
        let sideline = (0..KEYS, 0..3_usize, Sideline::any())
            .prop_map(|(key, age, sideline)| Self::Sideline { key, age, sideline });
        prop_oneof![3 => Self::of_jobs(), 1 => sideline]
    }

    /// Moves that leave a fraction of a cent, which few random scripts do.
    pub fn to_a_remainder() -> [Self; 3] {
        [
            Self::Order { key: 0, service: SERVICES[0], cents: 4900, accept: AcceptPolicy::Manual },
            Self::Claim { max: 1 },
            Self::Count { age: 0, quantity: "12.5", is_done: true },
        ]
    }

    pub fn of_jobs() -> impl Strategy<Value = Self> {
        use AcceptPolicy::{Auto, Manual};
        use Move::*;
        let (key, age) = (0..KEYS, 0..3_usize);
        let cost = || select(vec![0, 0, 0, 1, 490, 980]);
        let limit = || option::of(select(vec![0, 4900, 9800, 30_000]));
        // Sums of these land on deadlines exactly, as well as on either side of them.
        let waits = vec![MILLISECOND, SECOND, 30 * SECOND, MINUTE, HOUR, DAY, 2 * DAY, 5 * DAY];
        let order = (
            key.clone(),
            select(&SERVICES[..ONE_OFF_SERVICES]),
            select(vec![0, 1, 1999, 4900, 4900, 4900]),
        );
        let payment = (select(PaymentKind::ALL), 1..10_000_i64, option::of(select(&["a", "b"])));
        prop_oneof![
            5 => (order, select(vec![Manual, Manual, Manual, Auto]))
                .prop_map(|((key, service, cents), accept)| Order { key, service, cents, accept }),
            16 => (age.clone(), Act::any()).prop_map(|(age, act)| OnJob { age, act }),
            4 => (1..4_usize).prop_map(|max| Claim { max }),
            1 => age.clone().prop_map(|age| Heartbeat { age }),
            2 => (age.clone(), cost()).prop_map(|(age, cost)| Complete { age, cost }),
            4 => (age.clone(), select(&["0", "12.5", "55", "90"]), any::<bool>())
                .prop_map(|(age, quantity, is_done)| Count { age, quantity, is_done }),
            1 => (age.clone(), option::of(1..10_000_i64))
                .prop_map(|(age, cents)| cents.map_or(Void { age }, |cents| Reverse { age, cents })),
            3 => (age, any::<(bool, bool)>(), cost())
                .prop_map(|(age, (retry, not_submitted), cost)| Fail { age, retry, not_submitted, cost }),
            7 => select(Resolution::ALL).prop_map(Comply),
            5 => cost().prop_map(|cost| Work { cost }),
            1 => (key.clone(), payment)
                .prop_map(|(key, (kind, cents, reference))| Pay { key, kind, cents, reference }),
            1 => (key.clone(), limit()).prop_map(|(key, cents)| SetCap { key, cents }),
            1 => (key, limit()).prop_map(|(key, cents)| SetCreditLimit { key, cents }),
            6 => select(waits).prop_map(Wait),
            1 => Just(Sweep),
        ]
    }
}

#[derive(Clone)]
pub struct World {
    pub ledger: Ledger,
    keys: [Origin; KEYS],
    member: Origin,
    /// Each claim, and whether it is of a submit step.
    claims: Vec<(WorkId, bool)>,
}

impl World {
    pub fn new() -> Self {
        static OPENED: LazyLock<World> = LazyLock::new(World::open);
        OPENED.clone()
    }

    fn open() -> Self {
        let files = [
            METERED.into(),
            [METERED, ON_ACCEPTANCE, TWO_STEPS].concat(),
            PLAIN.into(),
            [AI_CAP, TWO_STEPS, "revisions = 1"].concat(),
            [AI_CAP, ON_ACCEPTANCE, SIGNAL_BETWEEN].concat(),
            [ON_ACCEPTANCE, SIGNAL_LAST].concat(),
            [ON_ACCEPTANCE, "within = '1m'\nfinal_after = '1h'\nrevisions = 0"].concat(),
            SIGNED.into(),
            FILED_IF_CHOSEN.into(),
            FILED_TWICE.into(),
            MONTHLY.into(),
            DOCKET.into(),
        ];
        let services: Vec<_> = SERVICES.into_iter().zip(files.iter().map(String::as_str)).collect();
        let mut ledger = Ledger::open(Mode::Test, &brand(&services));
        let second_key = ledger.issue_key(Role::Buyer, ledger.buyer.buyer).done();
        let member = ledger.new_member(&[]);
        let keys = [ledger.buyer, second_key, ledger.new_buyer()];
        for buyer in [keys[0], keys[2]] {
            ledger.buyer = buyer;
            ledger.test_clock();
            ledger
                .change_buyer(BuyerChange {
                    low_balance: Some(Some(Cents::ZERO)),
                    ..BuyerChange::default()
                })
                .done();
        }
        Self { keys, member, ledger, claims: Vec::new() }
    }

    /// Leaves the key that played in `ledger.buyer`.
    pub fn play(&mut self, step: &Move) -> Outcome<()> {
        let start = self.ledger.log.len();
        let result = self.try_play(step);
        Outcome { events: self.ledger.log[start..].to_vec(), result }
    }

    fn try_play(&mut self, step: &Move) -> crate::rules::Result {
        match *step {
            Move::Order { key, service, cents, accept } => {
                let order = self.with_key(key).order_for(service, Cents(cents), accept);
                self.ledger
                    .place(orders::Order { max: Cents(cents + 1000), ..order })
                    .result
                    .map(drop)
            }
            Move::OnJob { age, ref act } => self.act_on_job(age, act),
            Move::Claim { max } => self.claim(max).map(drop),
            Move::Heartbeat { age } => self.on_claim(age, |it, work, _| it.heartbeat(work)),
            Move::Complete { age, cost } => self.complete(age, cost),
            Move::Count { age, quantity, is_done: true } => {
                self.on_claim(age, |it, work, _| it.complete_counting(work, quantity, "0.004"))
            }
            Move::Count { age, quantity, .. } => {
                self.on_claim(age, |it, work, _| it.requote(work, quantity))
            }
            Move::Void { age } | Move::Reverse { age, .. } => {
                let payments = Vec::from_iter(self.ledger.state.payments.rows().cloned());
                match (payments.iter().nth_back(age), step) {
                    (Some(it), &Move::Reverse { cents, .. }) => {
                        let opposite = Payment::plain(it.buyer, it.kind.opposite(), Cents(cents));
                        self.ledger
                            .record(Payment { reverses: Some(it.id), ..opposite })
                            .result
                            .map(drop)
                    }
                    (Some(it), _) => self.ledger.void(it.id).result,
                    (None, _) => Ok(()),
                }
            }
            Move::Fail { age, retry, not_submitted: true, .. } => {
                self.on_claim(age, |it, work, _| it.fail_to_submit(work, retry))
            }
            Move::Fail { age, retry, cost, .. } => {
                self.on_claim(age, |it, work, _| it.fail(work, retry, cost))
            }
            Move::Work { cost } => {
                (0..self.claim(100)?).try_for_each(|age| self.complete(age, cost))
            }
            Move::Comply(outcome) => self.comply(outcome),
            Move::Pay { key, kind, cents, reference } => {
                self.with_key(key).pay(kind, cents, reference).result.map(drop)
            }
            Move::SetCap { key, cents } => self.with_key(key).set_cap(cents).result,
            Move::SetCreditLimit { key, cents } => {
                self.with_key(key).set_credit_limit(cents).result
            }
            Move::Wait(time) => {
                self.ledger.wait(time);
                Ok(())
            }
            Move::Sweep => self.ledger.sweep().result,
            Move::Sideline { key, age, ref sideline } => {
                let member = self.member;
                sideline.play(self.with_key(key), member, age).unwrap_or(Ok(()))
            }
        }
    }

    fn with_key(&mut self, key: usize) -> &mut Ledger {
        self.ledger.buyer = self.keys[key];
        &mut self.ledger
    }

    fn act_on_job(&mut self, age: usize, act: &Act) -> crate::rules::Result {
        let jobs: Vec<_> = self.ledger.state.jobs.rows().map(|job| (job.id, job.buyer)).collect();
        let Some(&(job, buyer)) = jobs.iter().nth_back(age) else { return Ok(()) };
        let is_stranger = matches!(act, Act::EndAsStranger);
        let key = self.keys.iter().position(|key| (key.buyer == Some(buyer)) != is_stranger);
        let member = self.member;
        let ledger = self.with_key(key.unwrap());
        let links = ledger.links(job);
        let outcome = match *act {
            Act::Accept => ledger.accept(job),
            Act::SendBack => ledger.send_back(job),
            Act::Cancel => ledger.cancel(job),
            Act::End | Act::EndAsStranger => ledger.end(job),
            Act::EndAsSeller => ledger.end_as_seller(job),
            Act::Policy(accept) => ledger.set_policy(job, accept),
            Act::Signal => ledger.signal(job, "go"),
            Act::Message => ledger.message(ledger.buyer, job),
            Act::Agree(max) => ledger.agree(job, max),
            Act::Refund(cents) => ledger.refund(job, cents),
            Act::Return if ledger.task(job).is_some() => ledger.return_to_worker(member, job),
            _ if links.is_empty() || matches!(act, Act::Return) => return Ok(()),
            Act::Decline => ledger.reply(&ledger.link(job), &declining(), None),
            Act::ChooseNo => ledger.reply(&ledger.link(job), &choosing("no"), None),
            Act::Reissue => ledger.reissue(ledger.link(job).0),
            Act::Revoke | Act::Return => ledger.revoke(&links[0]),
        };
        outcome.result
    }

    /// Answers how many steps it got.
    fn claim(&mut self, max: usize) -> crate::rules::Result<usize> {
        let claims = self.ledger.claim(&SERVICES, max).result?;
        self.claims.extend(claims.iter().map(|claim| (claim.work, claim.submits)));
        Ok(claims.len())
    }

    fn on_claim(
        &mut self,
        age: usize,
        act: impl FnOnce(&mut Ledger, WorkId, bool) -> Outcome<JobId>,
    ) -> crate::rules::Result {
        let work = self.claims.iter().nth_back(age);
        work.map_or(Ok(()), |&(work, submits)| {
            act(&mut self.ledger, work, submits).result.map(drop)
        })
    }

    fn complete(&mut self, age: usize, cost: i64) -> crate::rules::Result {
        self.on_claim(
            age,
            |it, work, submits| if submits { it.submit(work) } else { it.complete(work, cost) },
        )
    }

    /// `outcome` is what members find of any submission that is in doubt.
    fn comply(&mut self, outcome: Resolution) -> crate::rules::Result {
        let ledger = &mut self.ledger;
        ledger.sweep().result?;
        let waits: Vec<_> = ledger.state.jobs.rows().map(|it| (it.id, it.people.clone())).collect();
        for (job, people) in waits {
            if let Some(task) = people.task {
                let is_in_doubt = ledger.state.tasks.get(&task)?.to == Duty::Resolve;
                ledger.do_task(self.member, job, is_in_doubt.then_some(outcome)).result?;
            } else if people.ask.is_some() {
                ledger.act(job).result?;
            }
        }
        Ok(())
    }

    /// Lets every timer fire. Nobody acts, but to end the subscriptions and submissions that no timer may.
    pub fn run_out_the_clock(&mut self) {
        let ledger = &mut self.ledger;
        for id in Vec::from_iter(ledger.state.subscriptions.rows().map(|it| it.id)) {
            ledger.when(ledger.operator, subscriptions::cancel(id)).done();
        }
        ledger.wait(365 * DAY);
        ledger.sweep().done();
        for (id, buyer) in
            Vec::from_iter(ledger.state.test_clocks.rows().map(|it| (it.id, it.buyer)))
        {
            ledger.buyer = *self.keys.iter().find(|key| key.buyer == Some(buyer)).unwrap();
            ledger.advance(id, 365 * DAY);
        }
        self.comply(Resolution::End).unwrap();
    }
}
