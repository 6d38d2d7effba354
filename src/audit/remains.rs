//! Content and files' bytes that a completed erasure covers, and that are still there.
//!
//! An erasure comes after what it covers, so each event leaves a trace here until the end. What
//! an erasure covers is worked out afresh, with no use of the SQL that removes it.

use std::collections::{BTreeMap, HashMap, HashSet};

use jobledger_schema::{
    BuyerId, JobId, Seq,
    event::{Fact, Record},
};

use super::{Entry, Finding, by_job::ByJob};

const FINDINGS_MAX: usize = 100;

/// A place in [`Remains::owners`]. The first stands for nobody.
type OwnerIndex = u32;

/// A job or a buyer.
#[derive(Default, Clone, Copy)]
struct Owner {
    buyer: OwnerIndex,
    /// The seq that asked for its latest completed erasure, or 0.
    erased_at: Seq,
}

#[derive(Clone, Copy)]
struct Trace {
    owner: OwnerIndex,
    has_content: bool,
}

pub struct Remains {
    owners: Vec<Owner>,
    jobs: ByJob<OwnerIndex>,
    buyers: HashMap<BuyerId, OwnerIndex>,
    /// Runs of adjacent events, each by its first seq. A whole log is one run.
    traces: BTreeMap<Seq, Vec<Trace>>,
    /// The `file.stored` events of the files that have any bytes.
    with_bytes: HashSet<Seq>,
    /// The events whose webhooks got the replies that a report holds.
    replies: HashMap<Seq, Vec<Seq>>,
    /// Erasures under way: whose each is, and the events of no job that it also covers.
    pending: HashMap<Seq, (OwnerIndex, Vec<Seq>)>,
    /// Those events, each with its erasure, once that has completed.
    shared: HashMap<Seq, Seq>,
}

impl Default for Remains {
    fn default() -> Self {
        Self {
            owners: vec![Owner::default()],
            jobs: ByJob::default(),
            buyers: HashMap::new(),
            traces: BTreeMap::new(),
            with_bytes: HashSet::new(),
            replies: HashMap::new(),
            pending: HashMap::new(),
            shared: HashMap::new(),
        }
    }
}

impl Remains {
    /// `head_seq` is where the log ended when reading began. An erasure that completed later may
    /// have removed what had been read by then.
    pub fn follow(&mut self, record: &Record, entry: &Entry, head_seq: Seq) {
        let (seq, owner) = (record.seq, self.owner(record.buyer, record.job));
        let trace = Trace { owner, has_content: entry.content.is_some() };
        match self.traces.last_entry().filter(|run| run.key() + run.get().len() as Seq == seq) {
            Some(mut run) => run.get_mut().push(trace),
            None => drop(self.traces.insert(seq, vec![trace])),
        }
        if entry.bytes_remain {
            self.note_bytes_of(seq);
        }
        match &record.data {
            _ if record.synthetic => {}
            Fact::DeliveryAttempted(report) if trace.has_content => {
                let answered = report.attempts.iter().filter(|it| it.reply.is_some());
                self.replies.insert(seq, answered.map(|it| it.seq).collect());
            }
            Fact::ErasureRequested(erasure) if owner > 0 => {
                self.pending.insert(seq, (owner, erasure.shared_seqs.clone()));
            }
            Fact::ErasureCompleted(completed) if seq <= head_seq => {
                let requested = completed.erasure.seq();
                if let Some((owner, shared_seqs)) = self.pending.remove(&requested) {
                    let erased_at = &mut self.owners[owner as usize].erased_at;
                    *erased_at = requested.max(*erased_at);
                    self.shared.extend(shared_seqs.into_iter().map(|it| (it, requested)));
                }
            }
            _ => {}
        }
    }

    pub fn note_bytes_of(&mut self, stored_seq: Seq) {
        self.with_bytes.insert(stored_seq);
    }

    fn owner(&mut self, buyer: Option<BuyerId>, job: Option<JobId>) -> OwnerIndex {
        let mut add = |buyer| {
            self.owners.push(Owner { buyer, erased_at: 0 });
            (self.owners.len() - 1) as OwnerIndex
        };
        let buyer = buyer.map_or(0, |id| *self.buyers.entry(id).or_insert_with(|| add(0)));
        let Some(job) = job else { return buyer };
        self.jobs.get_mut(job).copied().unwrap_or_else(|| {
            let index = add(buyer);
            self.jobs.add(job, index);
            index
        })
    }

    /// The latest completed erasure of an event's job, of its buyer, or of the event itself. Or 0.
    fn erasure_of(&self, seq: Seq) -> Seq {
        let run = self.traces.range(..=seq).next_back();
        let trace = run.and_then(|(first, run)| run.get((seq - first) as usize));
        let owner = self.owners[trace.map_or(0, |it| it.owner as usize)];
        let shared = self.shared.get(&seq).copied().unwrap_or(0);
        shared.max(owner.erased_at).max(self.owners[owner.buyer as usize].erased_at)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |(seq, trace): (Seq, &Trace)| {
            let what = match (trace.has_content, self.with_bytes.contains(&seq)) {
                (true, true) => "its content and its file's bytes are",
                (true, false) => "its content is",
                (false, true) => "its file's bytes are",
                (false, false) => return None,
            };
            let quoted = self.replies.get(&seq).into_iter().flatten().copied();
            let erasure = quoted.chain([seq]).map(|it| self.erasure_of(it)).find(|it| *it > seq)?;
            let problem =
                format!("{what} still there, though the erasure at seq {erasure} has completed");
            Some(Finding::at(seq, problem))
        };
        let traces = self.traces.iter().flat_map(|(&first, run)| (first..).zip(run));
        traces.filter_map(finding).take(FINDINGS_MAX).collect()
    }
}
