//! The erasable half of an event.

use serde::Serialize;

use crate::Seq;

/// Named JSON values that may be personal, such as an input or a note.
///
/// They are held as text from the start: nothing between a request and the log looks inside.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Content {
    /// `,"name":value` for each field.
    members: String,
    /// The size of the content that this one stands for, if it does.
    repeated_kib: Option<u32>,
}

impl Content {
    /// Keeps the record's hash of a short text from being guessed once the text is erased.
    const SALT: &str = "salt";
    /// The digests of a call's arguments, which tell a retry from another call with its key.
    pub const FINGERPRINT: &str = "fingerprint";
    const REPEATS: &str = "repeats";

    /// Stands for all the content of the event at `seq`, until either of the two is erased.
    pub fn repeating(seq: Seq, kib: Option<u32>) -> Self {
        Self { repeated_kib: kib, ..Self::of(Self::REPEATS, &seq) }
    }

    /// The event whose content a stored text stands for, if it does.
    pub fn repeated(stored: &str) -> Option<Seq> {
        let (_salt, members) = stored.split_once(',')?;
        let value = members.strip_prefix('"')?.strip_prefix(Self::REPEATS)?.strip_prefix("\":")?;
        value.strip_suffix('}')?.parse().ok()
    }

    pub fn of(name: &'static str, value: &impl Serialize) -> Self {
        Self::default().and(name, value)
    }

    pub fn and(mut self, name: &'static str, value: &impl Serialize) -> Self {
        self.members.extend([",\"", name, "\":", &crate::text::json(value)]);
        self
    }

    /// Adds a field that the caller may have left out.
    pub fn and_some(self, name: &'static str, value: Option<&impl Serialize>) -> Self {
        match value {
            Some(value) => self.and(name, value),
            None => self,
        }
    }

    /// Its size in whole KiB, if it has one.
    pub fn kib(&self) -> Option<u32> {
        self.repeated_kib.or(u32::try_from(self.members.len() >> 10).ok().filter(|kib| *kib > 0))
    }

    /// The text to store, if there is anything to say.
    pub fn salted(&self, salt: [u8; 12]) -> Option<String> {
        let (name, salt, members) = (Self::SALT, hex::encode(salt), &self.members);
        (!members.is_empty()).then(|| ["{\"", name, "\":\"", &salt, "\"", members, "}"].concat())
    }

    /// Whether a field is the event's own, rather than the log's bookkeeping.
    pub fn is_shown(field: &str) -> bool {
        field != Self::SALT && field != Self::FINGERPRINT
    }
}
