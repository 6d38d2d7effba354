//! What a job keeps of files: which ones its input and results name, and which its buyer may see.

use std::collections::{BTreeMap, BTreeSet};

use jobledger_schema::{
    FileId, Seq,
    event::{By, Fact, NamedFiles, Record},
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// By the event that names them.
    named: BTreeMap<Seq, NamedFiles>,
    /// Those that were delivered, or shown to a party.
    revealed: BTreeSet<FileId>,
    put_by_workers: u32,
    put_by_others: u32,
    /// Whether those that were put for it are gone.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub are_erased: bool,
}

impl Files {
    pub fn named(&self) -> impl Iterator<Item = FileId> {
        self.named.values().flat_map(NamedFiles::values).flatten().copied()
    }

    /// Those that the event at `seq` names, in one field or in any.
    pub fn named_at(&self, seq: Seq, field: Option<&str>) -> impl Iterator<Item = FileId> {
        let fields = self.named.get(&seq).into_iter().flatten();
        let wanted = fields.filter(move |(name, _)| field.is_none_or(|field| field == *name));
        wanted.flat_map(|(_, files)| files).copied()
    }

    pub fn is_revealed(&self, file: FileId) -> bool {
        self.revealed.contains(&file)
    }

    /// How many were put by the side that `by` is on.
    pub fn put_by(&self, by: By) -> u32 {
        if by == By::Worker { self.put_by_workers } else { self.put_by_others }
    }

    pub(super) fn fold(&mut self, record: &Record) {
        if !record.files.is_empty() {
            self.named.insert(record.seq, record.files.clone());
        }
        match &record.data {
            Fact::FileStored(_) if record.by == By::Worker => self.put_by_workers += 1,
            Fact::FileStored(_) => self.put_by_others += 1,
            Fact::JobDelivered(delivered) => {
                let files: Vec<_> = self.named_at(delivered.output_seq, None).collect();
                self.revealed.extend(files);
            }
            Fact::ErasureRequested(_) => (self.named, self.are_erased) = (BTreeMap::new(), true),
            Fact::AskOpened(opened) => self.revealed.extend(&opened.shown_files),
            _ => {}
        }
    }
}
