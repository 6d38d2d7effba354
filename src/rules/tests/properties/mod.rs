//! Random commands and time, from a fixed seed, against what must always hold.

mod invariants;
mod people;
mod sideline;
mod world;

use std::{cell::RefCell, collections::BTreeSet};

use jobledger_projections::{State, TABLES};
use jobledger_schema::event::Record;
use proptest::{
    collection::vec,
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

use self::world::{Act, Move, World};
use super::*;

const MOVES_MAX: usize = 150;

/// Runs `check` on each script, and shrinks the first that makes it panic.
fn for_each_script(cases: u32, moves: impl Strategy<Value = Move>, check: impl Fn(&[Move])) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&vec(moves, 1..MOVES_MAX), |script| {
        check(&script);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_books_hold_through_every_ending_and_refusal() {
    let reached = RefCell::new(BTreeSet::new());
    let check = |script: &[Move]| {
        let mut world = World::new();
        for step in script {
            let outcome = world.play(step);
            invariants::after_a_command(&world.ledger, step, &outcome);
            reached.borrow_mut().extend(outcome.result.err().map(|it| it.code().to_string()));
        }
        world.run_out_the_clock();
        invariants::at_the_end(&world.ledger);
        reached.borrow_mut().extend(world.ledger.log.iter().map(|event| event.kind.to_string()));
        reached.borrow_mut().extend(world.ledger.state.jobs.rows().map(|job| {
            let ending = job.ended_because.map_or(job.status.as_str(), EndedBecause::as_str);
            format!("{ending} {}", job.payment.status)
        }));
    };
    for_each_script(500, Move::of_jobs(), check);
    for_each_script(200, Move::any(), check);
    // A generator that stopped reaching one of these would leave the invariants unexercised.
    let expected = [
        "accepted charged",
        "accepted refunded",
        "buyer_ended charged",
        "buyer_ended released",
        "canceled released",
        "declined released",
        "expired charged",
        "expired released",
        "failed refunded",
        "failed released",
        "late charged",
        "late refunded",
        "late released",
        "revoked charged",
        "revoked released",
        "seller_ended charged",
        "seller_ended refunded",
        "seller_ended released",
        "balance.low",
        "entry.voided",
        "job.agreed",
        "payment.adjusted",
        "payment.voided",
        "cap_reached",
        "funds_short",
        "key_reused",
        "lease_lost",
        "link_expired",
        "needs_the_party",
        "not_found",
        "refund_too_large",
        "revisions_used",
        "wrong_status",
    ];
    let reached = reached.into_inner();
    let missed: Vec<_> = expected.iter().filter(|it| !reached.contains(**it)).collect();
    assert!(missed.is_empty(), "never reached: {missed:?}");
}

#[test]
fn a_late_sweeper_changes_no_answer_and_no_jobs_story() {
    for_each_script(150, Move::of_jobs(), |script| {
        let (mut prompt, mut late) = (World::new(), World::new());
        for step in script {
            // These reach no job by id. They see what the sweeper has freed so far: a lapsed
            // step, its task, or room under a limit.
            if matches!(
                step,
                Move::Order { .. }
                    | Move::Claim { .. }
                    | Move::Count { .. }
                    | Move::OnJob { act: Act::Agree(_), .. }
                    | Move::Work { .. }
                    | Move::OnJob { act: Act::Return, .. }
            ) {
                late.ledger.sweep().done();
            }
            if !matches!(step, Move::Sweep) {
                let code = |world: &mut World| world.play(step).result.map_err(|it| it.code());
                assert_eq!(code(&mut late), code(&mut prompt), "{step:?}");
            }
            prompt.ledger.sweep().done();
        }
        prompt.run_out_the_clock();
        late.run_out_the_clock();
        assert_eq!(stories(&late.ledger), stories(&prompt.ledger));
    });
}

/// What happened to each job and when, without the ids and seqs, which follow the order of the log.
fn stories(ledger: &Ledger) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let story = |id| -> Vec<_> {
        let events = ledger.log.iter().filter(|event| event.job == Some(id));
        events.map(|it| (it.kind, it.due.unwrap_or(it.created), it.by, it.after)).collect()
    };
    ledger.state.jobs.rows().map(|job| (story(job.id), job.ended_because, job.due_at)).collect()
}

#[test]
fn a_rebuild_from_the_stored_records_equals_every_live_table() {
    let filled = RefCell::new(BTreeSet::new());
    for_each_script(100, Move::any(), |script| {
        let mut world = World::new();
        Move::to_a_remainder().iter().chain(script).for_each(|step| drop(world.play(step)));
        let Ledger { state: live, log, .. } = &world.ledger;
        let rebuilt = rebuild(log, 1 + script.len() % 8);
        assert_eq!((rebuilt.seq, &rebuilt.catalog), (live.seq, &live.catalog));
        for (rebuilt, live) in rebuilt.dump().zip(live.dump()) {
            assert_eq!(rebuilt, live);
            filled.borrow_mut().extend((!live.1.is_empty()).then_some(live.0));
        }
    });
    // It grows from records' bytes, which only the writer has. Go's verifier checks it, in tests/suites.
    filled.borrow_mut().insert("tree");
    let empty =
        Vec::from_iter(TABLES.iter().map(|it| it.0).filter(|it| !filled.borrow().contains(it)));
    assert!(empty.is_empty(), "no move fills {empty:?}");
}

/// As `log::fold` does it: each run of records is folded into only the rows that it asks for.
fn rebuild(log: &[Record], records_per_run: usize) -> State {
    let mut whole = State::empty();
    for run in log.chunks(records_per_run) {
        let stored = Vec::from_iter(run.iter().map(|it| Record::parse(&it.to_json()).unwrap()));
        assert_eq!(stored, run);
        let mut state = State::unloaded();
        stored.iter().for_each(|record| state.want_for(record));
        state.load_from(&whole).unwrap();
        stored.iter().for_each(|record| state.evolve(record).unwrap());
        state.store_in(&mut whole).unwrap();
    }
    whole
}
