//! The moves beside a job's own life: subscriptions, clocks, watches, files and erasures.

use jobledger_projections::{Row, Table};
use jobledger_schema::{ClockOwner, DeliveryStatus, ValueDigest, WatchId};
use proptest::{prelude::*, sample::select};
use uuid::Uuid;

use crate::rules::{
    Origin, Result, clocks, erasure, grants, keys, orders::Order, subjects::Named, subscriptions,
    tests::*, watches,
};

pub const MONTHLY: &str = "per = 'month'\nwithin = '20d'";
pub const DOCKET: &str = "subject = { kind = 'mark', key = 'serial' }\n\
    steps = [{ id = 'check', do = 'task', to = 'attest' }, { id = 'draft', do = 'work' }, \
    { id = 'reply', do = 'clock', label = 'Reply', due = '3d', remind = ['1d'], \
    choices = ['yes'], owner = 'member' }]";

/// Each acts on one of the newest things of its kind, if there is any.
#[derive(Debug, Clone)]
pub enum Sideline {
    Order {
        service: &'static str,
        names_a_file: bool,
        on_a_test_clock: bool,
        secret: u128,
    },
    CancelSubscription,
    Advance(Duration),
    OnClock(clocks::Act),
    GiveClockToBuyer,
    CreateWatch,
    OnWatch(WatchAct),
    /// It still sends commands, since only the writer checks a key.
    RevokeKey,
    MakeKey,
    Connect,
    /// With the newest refresh token, or an older one.
    Refresh,
    PutFile {
        for_a_job: bool,
    },
    EraseJob,
    EraseBuyer,
    CompleteErasure,
}

#[derive(Debug, Clone)]
pub enum WatchAct {
    Report(DeliveryStatus),
    Pause,
    Resume,
    Rotate,
    Replay,
    Skip,
    Delete,
}

impl Sideline {
    pub fn any() -> impl Strategy<Value = Self> {
        use Sideline::*;
        use WatchAct::*;
        use clocks::Act::*;
        let order =
            (select(&["plain", "monthly", "docket", "docket"]), any::<(bool, bool)>(), 1..3_u128);
        prop_oneof![
            8 => order.prop_map(|(service, (names_a_file, on_a_test_clock), secret)| {
                Order { service, names_a_file, on_a_test_clock, secret }
            }),
            2 => select(vec![HOUR, 2 * DAY, 35 * DAY]).prop_map(Advance),
            2 => select(vec![Acknowledge, Satisfy, Choose("yes".into())]).prop_map(OnClock),
            3 => select(DeliveryStatus::ALL).prop_map(|status| OnWatch(Report(status))),
            3 => select(vec![Pause, Resume, Rotate, Replay, Skip, Delete]).prop_map(OnWatch),
            3 => any::<bool>().prop_map(|for_a_job| PutFile { for_a_job }),
            6 => select(vec![CreateWatch, EraseJob, CompleteErasure]),
            2 => select(vec![Connect, Refresh]),
            3 => select(vec![CancelSubscription, GiveClockToBuyer, RevokeKey, MakeKey, EraseBuyer]),
        ]
    }

    /// Plays as `ledger.buyer`, or as `member` where it takes one.
    pub fn play(&self, ledger: &mut Ledger, member: Origin, age: usize) -> Option<Result> {
        let (state, buyer, seller) = (&ledger.state, ledger.buyer, ledger.operator);
        let test_clock = state.test_clocks.rows().find(|it| Some(it.buyer) == buyer.buyer)?.id;
        Some(match self {
            &Self::Order { service, names_a_file, on_a_test_clock, secret } => {
                let order = ledger.order_for(service, Cents(4900), AcceptPolicy::Manual);
                let file = pick(&state.files, age).filter(|_| names_a_file);
                let order = Order {
                    files: file.map(Ledger::naming).unwrap_or_default(),
                    test_clock: on_a_test_clock.then_some(test_clock),
                    subject: subject(ledger, &order, secret),
                    ..order
                };
                ledger.idempotency_key = Some(state.seq.to_string());
                ledger.place(order).result.map(drop)
            }
            Self::CancelSubscription => {
                ledger.when(seller, subscriptions::cancel(pick(&state.subscriptions, age)?)).result
            }
            Self::Advance(by) => {
                ledger.advance(test_clock, *by);
                Ok(())
            }
            Self::OnClock(act) => {
                ledger
                    .when(member, clocks::act(pick(&state.clocks, age)?, act.clone(), None))
                    .result
            }
            Self::GiveClockToBuyer => {
                let give = clocks::assign(pick(&state.clocks, age)?, (ClockOwner::Buyer, None));
                ledger.when(seller, give).result
            }
            Self::CreateWatch => ledger.create_watch(buyer).result.map(drop),
            Self::OnWatch(act) => act.play(pick(&state.watches, age)?, ledger),
            Self::RevokeKey => ledger.when(seller, keys::revoke(buyer.key?)).result,
            Self::MakeKey => ledger.make_child(buyer).result.map(drop),
            Self::Connect => {
                let consent = ledger.consent(Uuid::from_u128(state.seq as u128).into());
                ledger.when(buyer, grants::open(consent)).result.map(drop)
            }
            Self::Refresh => {
                let (key, grant) =
                    state.keys.rows().rev().find_map(|it| Some((it.id, it.grant?)))?;
                ledger.refresh(key, grant.generation.saturating_sub(age as u64)).result.map(drop)
            }
            Self::PutFile { for_a_job } => {
                ledger.put_for(pick(&state.jobs, age).filter(|_| *for_a_job)).result.map(drop)
            }
            Self::EraseJob => {
                let job = pick(&state.jobs, age)?;
                // A job that its own overdue timer closes has changed since the survey.
                ledger.sweep().done();
                ledger.erase(job, ledger.survey(job)).result
            }
            Self::EraseBuyer => ledger.erase_buyer().result,
            Self::CompleteErasure => {
                let complete = erasure::complete(pick(&state.erasures, age)?);
                ledger.when(Origin::system("test"), complete).result
            }
        })
    }
}

impl WatchAct {
    fn play(&self, id: WatchId, ledger: &mut Ledger) -> Result {
        let watch = ledger.watch(id);
        let rule = match *self {
            // Of one of a few events, so that a delivery is tried again.
            Self::Report(status) => {
                let (report, seq) = (watch.report + 1, 1 + ledger.state.seq % 3);
                return ledger.report(id, (1, report), (seq, status)).result;
            }
            Self::Pause => watches::pause(id),
            Self::Resume => watches::resume(id, true),
            Self::Rotate => watches::rotate(id, HOUR, derivation()),
            Self::Replay => watches::replay(id, (0, None), false),
            Self::Skip => watches::skip(id, 1 + ledger.state.seq % 3, true),
            Self::Delete => watches::delete(id, watch.buyer),
        };
        ledger.when(ledger.operator, rule).result
    }
}

/// The row with `age` newer ones, counting round if there are fewer.
fn pick<R: Row>(table: &Table<R>, age: usize) -> Option<R::Id> {
    table.rows().nth_back(age.checked_rem(table.rows().count())?).map(R::id)
}

/// The buyer's one subject, as a server with its first or second secret names it.
fn subject(ledger: &Ledger, order: &Order, secret: u128) -> Option<Named> {
    let buyer = ledger.state.buyers.get(&ledger.buyer_id()).unwrap();
    let (key, erased_seq) = (order.definition.service.subject.clone()?, buyer.erased_seq);
    let since = erased_seq.unwrap_or(buyer.seq) as u128;
    let digests = (1..=secret).rev().map(|it| ValueDigest::from(Uuid::from_u128(since << 8 | it)));
    Some(Named { key, value: "1".into(), digests: digests.collect(), erased_seq })
}
