//! The rows that a batch of events touches, and the fold that changes them.

mod load;

use std::{collections::HashMap, sync::Arc};

use jobledger_schema::{BuyerId, KeyId, Seq, Timeline, Timestamp, event::Record};

pub use self::load::Need;
use crate::{
    Contradiction, Table,
    asks::{self, Ask},
    balances::{self, Balance},
    bindings::{self, Binding},
    buyers::{self, Buyer},
    catalog::Catalog,
    claims::{self, Claim},
    clocks::{self, Clock},
    deliveries::{self, Delivery},
    erasures::{self, Erasure},
    files::{self, File},
    jobs::{self, Job, Queue},
    keys::{self, Key},
    logins::{self, Login},
    members::{self, Member},
    payments::{self, RecordedPayment},
    sql::Query,
    subjects::{self, Digest, Subject},
    subscriptions::{self, Subscription},
    table::AnyTable,
    tasks::{self, Task},
    test_clocks::{self, TestClock},
    timers::Pending,
    totals,
    transfers::{self, Entry},
    watches::{self, Watch, WatchCount},
};

/// Each projection table's name, and the SQL that creates it.
pub const TABLES: &[(&str, &str)] = &[
    ("asks", asks::TABLE),
    ("balances", balances::TABLE),
    ("bindings", bindings::TABLE),
    ("buyers", buyers::TABLE),
    ("claims", claims::TABLE),
    ("clocks", clocks::TABLE),
    ("deliveries", deliveries::TABLE),
    ("erasures", erasures::TABLE),
    ("files", files::TABLE),
    ("jobs", jobs::TABLE),
    ("keys", keys::TABLE),
    ("logins", logins::TABLE),
    ("members", members::TABLE),
    ("payments", payments::TABLE),
    ("subject_digests", subjects::DIGESTS_TABLE),
    ("subjects", subjects::TABLE),
    ("subscriptions", subscriptions::TABLE),
    ("tasks", tasks::TABLE),
    ("test_clocks", test_clocks::TABLE),
    ("totals", totals::TABLE),
    ("transfers", transfers::TABLE),
    ("watch_counts", watches::COUNTS_TABLE),
    ("watches", watches::TABLE),
];

#[derive(Debug, Clone)]
pub struct State {
    /// The last event folded.
    pub seq: Seq,
    pub catalog: Arc<Catalog>,
    /// The time by which loading finds jobs ready and timers due.
    pub loads_at: Timestamp,
    pub asks: Table<Ask>,
    pub balances: Table<Balance>,
    pub bindings: Table<Binding>,
    pub buyers: Table<Buyer>,
    pub claims: Table<Claim>,
    pub clocks: Table<Clock>,
    pub deliveries: Table<Delivery>,
    pub erasures: Table<Erasure>,
    pub files: Table<File>,
    pub jobs: Table<Job>,
    pub keys: Table<Key>,
    pub logins: Table<Login>,
    pub members: Table<Member>,
    pub payments: Table<RecordedPayment>,
    pub subject_digests: Table<Digest>,
    pub subjects: Table<Subject>,
    pub subscriptions: Table<Subscription>,
    pub tasks: Table<Task>,
    pub test_clocks: Table<TestClock>,
    /// Only the entries folded since loading: no rule reads old ones.
    pub transfers: Vec<Entry>,
    pub watch_counts: Table<WatchCount>,
    pub watches: Table<Watch>,
    totals: totals::Changes,
    wanted_open_jobs_of: Vec<BuyerId>,
    /// The timelines whose timers are wanted, and once they are loaded, where that stopped short.
    pub(crate) horizons: HashMap<Timeline, Option<Pending>>,
    wanted_members_with: Vec<String>,
    wanted_queues: Vec<(Queue, u32)>,
    wanted_watches_of: Vec<KeyId>,
}

impl State {
    /// The whole state of an empty log, for folding in memory.
    pub fn empty() -> Self {
        Self::new(true)
    }

    /// A state with nothing loaded yet. Its `seq` and `catalog` are the caller's to set.
    pub fn unloaded() -> Self {
        Self::new(false)
    }

    fn new(whole: bool) -> Self {
        Self {
            seq: 0,
            catalog: Arc::default(),
            loads_at: Timestamp::default(),
            asks: Table::new(whole),
            balances: Table::new(whole),
            bindings: Table::new(whole),
            buyers: Table::new(whole),
            claims: Table::new(whole),
            clocks: Table::new(whole),
            deliveries: Table::new(whole),
            erasures: Table::new(whole),
            files: Table::new(whole),
            jobs: Table::new(whole),
            keys: Table::new(whole),
            logins: Table::new(whole),
            members: Table::new(whole),
            payments: Table::new(whole),
            subject_digests: Table::new(whole),
            subjects: Table::new(whole),
            subscriptions: Table::new(whole),
            tasks: Table::new(whole),
            test_clocks: Table::new(whole),
            transfers: Vec::new(),
            watch_counts: Table::new(whole),
            watches: Table::new(whole),
            totals: totals::Changes::default(),
            wanted_open_jobs_of: Vec::new(),
            horizons: HashMap::new(),
            wanted_members_with: Vec::new(),
            wanted_queues: Vec::new(),
            wanted_watches_of: Vec::new(),
        }
    }

    fn tables(&mut self) -> [&mut dyn AnyTable; 21] {
        [
            &mut self.asks,
            &mut self.balances,
            &mut self.bindings,
            &mut self.buyers,
            &mut self.claims,
            &mut self.clocks,
            &mut self.deliveries,
            &mut self.erasures,
            &mut self.files,
            &mut self.jobs,
            &mut self.keys,
            &mut self.logins,
            &mut self.members,
            &mut self.payments,
            &mut self.subject_digests,
            &mut self.subjects,
            &mut self.subscriptions,
            &mut self.test_clocks,
            &mut self.watch_counts,
            &mut self.watches,
            &mut self.tasks,
        ]
    }

    /// Applies the next event. It decides nothing, and reads no clock and no content.
    pub fn evolve(&mut self, record: &Record) -> Result<(), Contradiction> {
        self.fold(record).map_err(|Contradiction(cause)| {
            Contradiction(format!("seq {} ({}): {cause}", record.seq, record.kind))
        })
    }

    fn fold(&mut self, record: &Record) -> Result<(), Contradiction> {
        Contradiction::unless(record.seq == self.seq + 1, "the event before it is missing")?;
        self.seq = record.seq;
        // A retry of the call that made a synthetic event must still find it.
        bindings::fold(&mut self.bindings, record)?;
        if record.synthetic {
            return Ok(());
        }
        Catalog::fold(&mut self.catalog, record)?;
        buyers::fold(&mut self.buyers, record)?;
        let was = totals::status_before(&self.jobs, record)?;
        jobs::fold(&mut self.jobs, record)?;
        self.totals.fold(&self.jobs, was, record)?;
        keys::fold(&mut self.keys, &self.jobs, record)?;
        members::fold(&mut self.members, record)?;
        logins::fold(&mut self.logins, record)?;
        erasures::fold(&mut self.erasures, record)?;
        files::fold(&mut self.files, record)?;
        asks::fold(&mut self.asks, record)?;
        tasks::fold(&mut self.tasks, &self.jobs, record)?;
        claims::fold(&mut self.claims, record)?;
        payments::fold(&mut self.payments, record)?;
        watches::fold(&mut self.watches, &mut self.watch_counts, record)?;
        deliveries::fold(&mut self.deliveries, &mut self.watches, record)?;
        test_clocks::fold(&mut self.test_clocks, record)?;
        subscriptions::fold(&mut self.subscriptions, &self.jobs, record)?;
        subjects::fold((&mut self.subjects, &mut self.subject_digests), &self.jobs, record)?;
        clocks::fold(&mut self.clocks, record)?;
        transfers::fold(&mut self.transfers, &mut self.balances, record)
    }

    /// The statements that store every row that was added or changed.
    pub fn changes(&mut self) -> Vec<Query<'_>> {
        let mut queries = Vec::from_iter(transfers::insert(&std::mem::take(&mut self.transfers)));
        queries.extend(self.totals.take_query());
        for table in self.tables() {
            let table: &dyn AnyTable = table;
            table.store(&mut queries);
        }
        queries
    }
}
