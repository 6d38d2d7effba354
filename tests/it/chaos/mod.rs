//! Three nodes and a replicated PostgreSQL, under load while things break. Afterwards all that callers,
//! readers and receivers saw is checked against the log and a model. See `docs/faults.md`.

mod calls;
mod faults;
mod followers;
mod greed;
mod history;
mod load;
mod model;
mod postgres;
mod rig;
mod standby;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use self::{
    faults::{Fault, Injector, SHARES, Tally},
    followers::Followers,
    rig::Rig,
};

const NODES: usize = 3;
const FROZEN_STALL_MAX: Duration = Duration::from_secs(10);
const FINDINGS_SHOWN_PER_KIND: usize = 3;

struct Plan {
    seed: u64,
    faults: usize,
    calls: usize,
    calls_per_second: u32,
}

impl Plan {
    /// Half a second's worth, so that a busy machine gets fewer calls rather than long queues.
    fn calls_under_way_max(&self) -> usize {
        self.calls_per_second.div_ceil(2) as usize
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_fault_of_each_kind_loses_nothing() {
    let seed = setting("CHAOS_SEED", 1);
    run(Plan { seed, faults: SHARES.len(), calls: 1000, calls_per_second: 50 }).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes about 12 minutes"]
async fn long_run() {
    let plan = Plan {
        seed: setting("CHAOS_SEED", rand::random::<u32>().into()),
        faults: setting("CHAOS_FAULTS", 200),
        calls: setting("CHAOS_CALLS", 200_000),
        calls_per_second: setting("CHAOS_CALLS_PER_SECOND", 400),
    };
    for (fault, Tally { longest_stall, .. }) in run(plan).await {
        let is_kept = !matches!(fault, Fault::Freeze(_)) || longest_stall <= FROZEN_STALL_MAX;
        assert!(is_kept, "{fault:?} stopped writes for {longest_stall:?}");
    }
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}

async fn run(plan: Plan) -> BTreeMap<Fault, Tally> {
    println!("seed {}", plan.seed);
    let began = Instant::now();
    let mut rig = Rig::start(&plan).await;
    let callers = rig.callers.clone();
    let followers = Followers::new(&callers).await;
    let mut log = Vec::new();
    let tallies = tokio::select! {
        () = followers.follow(&callers) => unreachable!("followers never stop"),
        tallies = async {
            let tallies = inject_under_load(&mut rig, &plan).await;
            history::read_log(&rig.postgres.url(), &mut log).await;
            let stuck = followers.catch_up(&log, &rig.nodes[0].url).await;
            callers.findings.borrow_mut().extend(stuck);
            tallies
        } => tallies,
    };

    // Leases go on lapsing until the nodes stop, and followers need not have seen those events.
    let followed_through = log.len() as u64;
    for node in 0..NODES {
        assert!(rig.nodes[node].terminate().await.success(), "an unclean stop");
        rig.retire(node);
    }
    history::read_log(&rig.postgres.url(), &mut log).await;
    let verdict = history::check_each(&callers.history.borrow(), &rig.lost, &log);
    let mut findings = [verdict.findings, callers.findings.take()].concat();
    findings.extend(followers.check(&log, &rig.lost, followed_through));
    findings.extend(verify(&rig).await);

    print_faults(&tallies);
    let count = |kind| callers.requests.borrow().get(kind).copied().unwrap_or(0);
    let ([done, refused, unknown], [took_effect, did_not]) =
        (["done", "refused", "unknown"].map(count), verdict.settled);
    let charges = log.iter().filter(|event| event.kind == "payment.charged").count();
    println!(
        "{} calls: {done} done, {refused} refused, {unknown} unknown",
        done + refused + unknown
    );
    println!(
        "of the keys that were ever in doubt, {took_effect} have events and {did_not} have none"
    );
    println!("{} events, {charges} charges, {}", log.len(), followers.summary());
    println!("{} findings in {:.0?}", findings.len(), began.elapsed());
    assert!(findings.is_empty(), "seed {}:\n{}", plan.seed, digest(&findings));
    assert!([refused, took_effect, did_not, charges].iter().all(|&it| it > 0), "too tame a run");
    tallies
}

async fn inject_under_load(rig: &mut Rig, plan: &Plan) -> BTreeMap<Fault, Tally> {
    let (callers, stop) = (rig.callers.clone(), CancellationToken::new());
    let inject = async {
        let _then_stop = stop.drop_guard_ref();
        Injector::run(rig, plan).await
    };
    tokio::join!(inject, load::run(&callers, plan, &stop)).0
}

/// With no time limit, unlike other commands in tests: a long run's log is large.
async fn verify(rig: &Rig) -> Option<String> {
    let mut command = tokio::process::Command::from(rig.direct().command());
    let ran = command.arg("verify").output().await.unwrap();
    let printed = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
    (!ran.status.success()).then(|| format!("verify failed: {printed}"))
}

fn print_faults(tallies: &BTreeMap<Fault, Tally>) {
    println!("{:<28} {:>5} {:>15}", "fault", "times", "longest stall");
    for (fault, Tally { count, longest_stall }) in tallies {
        let (fault, seconds) = (format!("{fault:?}"), longest_stall.as_secs_f64());
        println!("{fault:<28} {count:>5} {seconds:>13.1} s");
    }
}

/// The first few findings of each kind, which is what comes before the colon.
fn digest(findings: &[String]) -> String {
    let mut kinds = BTreeMap::<_, Vec<&str>>::new();
    for finding in findings {
        kinds.entry(finding.split(':').next()).or_default().push(finding);
    }
    let first_few = |all: Vec<&str>| {
        let shown = all[..all.len().min(FINDINGS_SHOWN_PER_KIND)].join("\n");
        format!("{shown}\n({} of this kind)\n", all.len())
    };
    kinds.into_values().map(first_few).collect()
}
