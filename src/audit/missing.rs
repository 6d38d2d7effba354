//! Files' bytes against their hashes, and whatever is absent against the erasures that follow it.

use std::collections::{BTreeMap, HashMap};

use jobledger_schema::{
    BuyerId, FileId, JobId, Seq,
    event::{Fact, Record, facts::FileStored},
};
use sha2::{Digest, Sha256};

use super::{Finding, part::Chunk, report::require};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Absent {
    /// Any of an owner's content. One entry does for all of it.
    Content,
    /// These two go by their event's seq, since an erasure can name one file or subscription.
    Shared(Seq),
    FileBytes(Seq),
}

/// Ordered so that a buyer's entries are adjacent, and a job's within those.
type Place = (Option<BuyerId>, Option<JobId>, Absent);

#[derive(Default)]
pub struct Missing {
    /// What no erasure has explained yet, each with the first seq that lacks it.
    unexplained: BTreeMap<Place, Seq>,
    /// A receiver's reply may quote any event, so any later erasure explains it.
    first_reply: Option<Seq>,
    awaited: HashMap<FileId, Awaited>,
    arriving: Option<Arriving>,
    pub files_checked: u64,
}

struct Awaited {
    seq: Seq,
    place: Place,
    stored: FileStored,
}

struct Arriving {
    file: Awaited,
    size: u64,
    digest: Sha256,
}

impl Missing {
    pub fn follow(&mut self, record: &Record, lacks_content: bool) -> Result<(), Finding> {
        let &Record { seq, buyer, job, .. } = record;
        if lacks_content {
            let absent = match record.data {
                Fact::DeliveryAttempted(_) => None,
                Fact::FileStored(_) | Fact::SubscriptionCreated(_) => Some(Absent::Shared(seq)),
                _ => Some(Absent::Content),
            };
            match absent {
                Some(absent) => self.unexplained.entry((buyer, job, absent)).or_insert(seq),
                None => self.first_reply.get_or_insert(seq),
            };
        }
        match &record.data {
            Fact::FileStored(stored) => {
                let place = (buyer, job, Absent::FileBytes(seq));
                self.unexplained.insert(place, seq);
                let file = Awaited { seq, place, stored: stored.clone() };
                if stored.size == 0 {
                    return self.settle(Arriving { file, size: 0, digest: Sha256::new() });
                }
                self.awaited.insert(stored.file, file);
            }
            Fact::ErasureRequested(erasure) if buyer.is_some() => {
                let from = self.unexplained.range((buyer, job, Absent::Content)..).map(|it| *it.0);
                let covered = from.take_while(|it| it.0 == buyer && (job.is_none() || it.1 == job));
                let named = erasure.shared_seqs.iter();
                let named = named.flat_map(|&seq| [Absent::Shared(seq), Absent::FileBytes(seq)]);
                for place in Vec::from_iter(covered.chain(named.map(|it| (buyer, None, it)))) {
                    self.unexplained.remove(&place);
                }
                self.first_reply = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the seq that stored the chunk's file.
    pub fn take(&mut self, Chunk { file: id, start, bytes }: &Chunk) -> Result<Seq, Finding> {
        let mut arriving = match self.arriving.take().filter(|it| it.file.stored.file == *id) {
            Some(arriving) => arriving,
            None => {
                let stray = || Finding::new(format!("no event awaits these bytes of {id}"));
                let file = self.awaited.remove(id).ok_or_else(stray)?;
                Arriving { file, size: 0, digest: Sha256::new() }
            }
        };
        let (seq, size) = (arriving.file.seq, arriving.size);
        require!(*start == size, at seq, "the bytes of {id} skip from {size} to {start}");
        arriving.size += bytes.len() as u64;
        arriving.digest.update(bytes);
        if arriving.size >= arriving.file.stored.size {
            return self.settle(arriving).and(Ok(seq));
        }
        self.arriving = Some(arriving);
        Ok(seq)
    }

    fn settle(&mut self, Arriving { file, size, digest }: Arriving) -> Result<(), Finding> {
        let Awaited { seq, place, stored } = file;
        let is_same = size == stored.size && hex::encode(digest.finalize()) == stored.sha256;
        require!(is_same, at seq, "the bytes of {} are not those that it hashed", stored.file);
        self.unexplained.remove(&place);
        self.files_checked += 1;
        Ok(())
    }

    /// At the end of the log, nothing may be left unexplained.
    pub fn finish(&self) -> Result<(), Finding> {
        let absent = self.unexplained.iter().map(|(place, &seq)| (seq, place.2));
        let first = absent.chain(self.first_reply.map(|seq| (seq, Absent::Content))).min();
        let Some((seq, absent)) = first else { return Ok(()) };
        let what = match absent {
            Absent::FileBytes(_) => "its file's bytes are",
            Absent::Content | Absent::Shared(_) => "its content is",
        };
        Err(Finding::at(seq, format!("{what} missing, and no erasure explains that")))
    }
}
