//! The faults, and what must happen after each before the next.
//!
//! Two things take long, and go on beside later faults: a node finding out that its links are silent,
//! and a rebuild.

use std::{
    collections::BTreeMap,
    process::Stdio,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::{process::Child, time::sleep};

use super::{NODES, Plan, calls::KEY_PREFIX, greed, rig::Rig};
use crate::support::{
    Fate,
    Moment::{self, AfterCommit, BeforeCommit, InStatement},
    eventually, set_clock,
};

/// Longer than a node waits for an answer on a link.
const SILENCE_NOTICED_AFTER: Duration = Duration::from_secs(16);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGKILL, at any time or at that moment of a write.
    Kill(Option<Moment>),
    /// SIGSTOP, until the other nodes have written.
    Freeze(Option<Moment>),
    Cut(Moment),
    CutAllLinks,
    BlackHole(Moment),
    BlackHoleAllLinks,
    /// With a commit that the standby lacks, and gets afterwards.
    PrimaryCrash,
    /// With a commit that the standby lacks, and never gets.
    Failover,
    Rebuild,
    RebuildKilled,
    RollingRestart,
    /// From a backup that lacks acknowledged writes, with the nodes left running.
    Restore,
    /// The database's clock is a year fast, until every node has written.
    ClockStep,
    GreedyBuyer,
}

/// Each kind's share of a hundred faults. Those that stop all writes for seconds get less.
pub const SHARES: [(Fault, usize); 21] = [
    (Fault::Kill(None), 6),
    (Fault::Kill(Some(InStatement)), 5),
    (Fault::Kill(Some(AfterCommit)), 5),
    (Fault::Freeze(None), 6),
    (Fault::Freeze(Some(InStatement)), 4),
    (Fault::Freeze(Some(BeforeCommit)), 4),
    (Fault::Cut(InStatement), 6),
    (Fault::Cut(BeforeCommit), 8),
    (Fault::Cut(AfterCommit), 9),
    (Fault::CutAllLinks, 7),
    (Fault::BlackHole(BeforeCommit), 3),
    (Fault::BlackHole(AfterCommit), 4),
    (Fault::BlackHoleAllLinks, 3),
    (Fault::PrimaryCrash, 5),
    (Fault::Failover, 5),
    (Fault::Rebuild, 4),
    (Fault::RebuildKilled, 4),
    (Fault::RollingRestart, 3),
    (Fault::Restore, 3),
    (Fault::ClockStep, 3),
    (Fault::GreedyBuyer, 3),
];

#[derive(Default)]
pub struct Tally {
    pub count: usize,
    /// The longest time in which no node acknowledged a write.
    pub longest_stall: Duration,
}

pub struct Injector<'a> {
    rig: &'a mut Rig,
    /// A node with silent links, and since when.
    ailing: Option<(usize, Instant)>,
    rebuild: Option<Child>,
    tallies: BTreeMap<Fault, Tally>,
}

impl<'a> Injector<'a> {
    /// Injects the plan's faults, spread over at least its calls.
    pub async fn run(rig: &'a mut Rig, plan: &Plan) -> BTreeMap<Fault, Tally> {
        let (mut deck, began) = (deal(plan), Instant::now());
        let mut injector = Self { rig, ailing: None, rebuild: None, tallies: BTreeMap::new() };
        for number in 1..=plan.faults {
            let place = injector.first_ready(&deck).await;
            let fault = deck.remove(place);
            let made = injector.rig.callers.requests_made();
            println!("{:.0?}, {made} calls: fault {number}, {fault:?}", began.elapsed());
            injector.inject_and_recover(fault).await;
            while injector.rig.callers.requests_made() < plan.calls * number / plan.faults {
                injector.pause_up_to(100).await;
            }
        }
        injector.await_ailing().await;
        injector.await_rebuild().await;
        injector.tallies
    }

    /// The first fault that would not undo what is still going on, or else the first of all.
    async fn first_ready(&mut self, deck: &[Fault]) -> usize {
        if self.ailing.is_some_and(|(_, since)| since.elapsed() > SILENCE_NOTICED_AFTER) {
            self.await_ailing().await;
        }
        if self.rebuild.as_mut().is_some_and(|it| it.try_wait().unwrap().is_some()) {
            self.await_rebuild().await;
        }
        let is_ready = |fault: &Fault| {
            !(fault.needs_all_nodes() && self.ailing.is_some()
                || fault.would_end_a_rebuild() && self.rebuild.is_some())
        };
        deck.iter().position(is_ready).unwrap_or(0)
    }

    async fn inject_and_recover(&mut self, fault: Fault) {
        if fault.needs_all_nodes() {
            self.await_ailing().await;
        }
        if fault.would_end_a_rebuild() {
            self.await_rebuild().await;
        }
        let well = self.well_nodes();
        let (node, began) = (well[self.rig.callers.below(well.len())], Instant::now());
        self.inject(fault, node).await;
        self.rig.serve(&self.well_nodes()).await;
        let writes = self.rig.callers.writes.borrow();
        let writes = &writes[writes.partition_point(|&at| at < began).saturating_sub(1)..];
        let stall = writes.windows(2).map(|pair| pair[1] - pair[0].max(began)).max();
        let tally = self.tallies.entry(fault).or_default();
        tally.count += 1;
        tally.longest_stall = tally.longest_stall.max(stall.unwrap());
    }

    async fn inject(&mut self, fault: Fault, node: usize) {
        match fault {
            Fault::Kill(moment) => {
                self.hold(node, moment).await;
                self.rig.nodes[node].kill();
                self.rig.proxy(node).release();
                self.rig.restart(node).await;
            }
            Fault::Freeze(moment) => self.freeze(node, moment).await,
            Fault::Cut(moment) => self.trap(node, Fate::Cut, moment).await,
            Fault::CutAllLinks => {
                self.rig.proxy(node).cut_all();
                self.pause_up_to(1000).await;
                self.rig.proxy(node).heal();
            }
            Fault::BlackHole(moment) => {
                self.trap(node, Fate::BlackHole, moment).await;
                self.ailing = Some((node, Instant::now()));
            }
            Fault::BlackHoleAllLinks => {
                self.rig.proxy(node).black_hole_all();
                self.ailing = Some((node, Instant::now()));
                self.pause_up_to(1000).await;
                self.rig.proxy(node).heal();
            }
            Fault::PrimaryCrash => {
                self.strand_a_commit().await;
                self.rig.postgres.crash();
                self.rig.postgres.recover().await;
                self.rig.postgres.resume_replication().await;
            }
            Fault::Failover => {
                self.strand_a_commit().await;
                self.rig.postgres.fail_over().await;
            }
            Fault::Rebuild => self.rebuild = Some(self.start_rebuild()),
            Fault::RebuildKilled => {
                let mut rebuild = self.start_rebuild();
                self.pause_up_to(1500).await;
                rebuild.kill().await.unwrap();
            }
            Fault::RollingRestart => {
                for node in 0..NODES {
                    assert!(self.rig.nodes[node].terminate().await.success(), "an unclean stop");
                    self.rig.restart(node).await;
                }
            }
            Fault::Restore => self.rig.restore().await,
            Fault::ClockStep => {
                set_clock(&self.rig.postgres.url(), "365 days").await;
                self.rig.serve(&self.well_nodes()).await;
                self.pause_up_to(1000).await;
                set_clock(&self.rig.postgres.url(), "0").await;
            }
            Fault::GreedyBuyer => greed::inject(self.rig, node).await,
        }
    }

    /// The node stays frozen until the others have written, so they cannot be waiting it out.
    async fn freeze(&mut self, node: usize, moment: Option<Moment>) {
        self.hold(node, moment).await;
        self.rig.nodes[node].signal(Signal::SIGSTOP);
        self.pause_up_to(1000).await;
        let others: Vec<_> = self.well_nodes().into_iter().filter(|&it| it != node).collect();
        self.rig.serve(&others).await;
        self.rig.nodes[node].signal(Signal::SIGCONT);
        self.rig.proxy(node).release();
    }

    async fn hold(&self, node: usize, moment: Option<Moment>) {
        if let Some(moment) = moment {
            self.trap(node, Fate::Held, moment).await;
        }
    }

    /// Returns once a write of some caller's events has met its fate.
    async fn trap(&self, node: usize, fate: Fate, moment: Moment) {
        let proxy = self.rig.proxy(node);
        proxy.trap(fate, moment, KEY_PREFIX);
        eventually("a write to trap", async || proxy.has_sprung().then_some(())).await;
    }

    async fn strand_a_commit(&self) {
        self.rig.postgres.stop_replication();
        self.rig.postgres.until_a_commit_is_stranded().await;
    }

    fn start_rebuild(&self) -> Child {
        let mut command = tokio::process::Command::from(self.rig.direct().command());
        command.arg("rebuild").stdout(Stdio::null()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn().unwrap()
    }

    async fn await_rebuild(&mut self) {
        if let Some(rebuild) = self.rebuild.take() {
            let ended = rebuild.wait_with_output().await.unwrap();
            if !ended.status.success() {
                let finding = format!("rebuild failed: {}", String::from_utf8_lossy(&ended.stderr));
                self.rig.callers.findings.borrow_mut().push(finding);
            }
        }
    }

    /// The links stay silent until the node has got over them by itself.
    async fn await_ailing(&mut self) {
        if let Some((node, _)) = self.ailing.take() {
            self.rig.serve(&[node]).await;
            self.rig.cut_black_holes(node);
        }
    }

    fn well_nodes(&self) -> Vec<usize> {
        (0..NODES).filter(|&node| self.ailing.is_none_or(|(ailing, _)| ailing != node)).collect()
    }

    async fn pause_up_to(&self, milliseconds: usize) {
        sleep(Duration::from_millis(self.rig.callers.below(milliseconds) as u64)).await;
    }
}

impl Fault {
    fn needs_all_nodes(self) -> bool {
        matches!(
            self,
            Self::BlackHole(_) | Self::BlackHoleAllLinks | Self::RollingRestart | Self::Restore
        )
    }

    fn would_end_a_rebuild(self) -> bool {
        matches!(
            self,
            Self::PrimaryCrash
                | Self::Failover
                | Self::Rebuild
                | Self::RebuildKilled
                | Self::Restore
        )
    }
}

/// One of each kind, and the rest by their shares, in a random order.
fn deal(plan: &Plan) -> Vec<Fault> {
    let turns = 0..SHARES.iter().map(|(_, share)| *share).max().unwrap();
    let with_a_turn = |turn| SHARES.iter().filter(move |it| turn < it.1).map(|it| it.0);
    let mut deck: Vec<_> = turns.flat_map(with_a_turn).cycle().take(plan.faults).collect();
    deck.shuffle(&mut StdRng::seed_from_u64(plan.seed));
    deck
}
