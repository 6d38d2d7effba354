//! Sets of event types, as filters and watches name them.

use std::ops;

use super::EventType;

/// A set of event types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TypeSet(u128);

const _: () = assert!(EventType::ALL.len() < u128::BITS as usize);

impl TypeSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self::of(EventType::ALL);
    /// Sending `delivery.attempted` would log another, without end.
    pub const WATCHABLE: Self = Self(Self::ALL.0 & !Self::of(&[EventType::DeliveryAttempted]).0);
    /// What every follower is sent, whatever it asked for.
    pub const UNASKED: Self = Self::of(&[EventType::LogRestored]);

    pub const fn of(mut types: &[EventType]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = types {
            bits |= 1 << *first as u32;
            types = rest;
        }
        Self(bits)
    }

    /// The types that a name such as `job.ordered`, a family such as `job.*`, or `*` stands for.
    pub fn matching(pattern: &str) -> Self {
        let family = pattern.strip_suffix('*').filter(|it| it.is_empty() || it.ends_with('.'));
        let matches = |name: &str| family.map_or(name == pattern, |start| name.starts_with(start));
        Self::ALL.iter().filter(|kind| matches(kind.as_str())).collect()
    }

    /// What a watch with these patterns is sent.
    pub fn watched(patterns: &[String]) -> Self {
        let named = patterns.iter().fold(Self::UNASKED.0, |bits, it| bits | Self::matching(it).0);
        Self(named & Self::WATCHABLE.0)
    }

    pub fn contains(self, kind: EventType) -> bool {
        self.overlaps(Self::of(&[kind]))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = EventType> {
        EventType::ALL.iter().copied().filter(move |kind| self.contains(*kind))
    }

    pub fn names(self) -> Vec<&'static str> {
        self.iter().map(EventType::as_str).collect()
    }
}

impl ops::BitOrAssign for TypeSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<EventType> for TypeSet {
    fn from_iter<I: IntoIterator<Item = EventType>>(types: I) -> Self {
        Self(types.into_iter().fold(0, |bits, kind| bits | Self::of(&[kind]).0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_name_a_family_or_everything() {
        assert_eq!(TypeSet::matching("job.ended").names(), ["job.ended"]);
        assert_eq!(TypeSet::matching("buyer.*").names(), ["buyer.created", "buyer.updated"]);
        assert_eq!(TypeSet::matching("*"), TypeSet::ALL);
        for pattern in ["job", "job.", "jo*", "job.order*", ""] {
            assert_eq!(TypeSet::matching(pattern), TypeSet::NONE, "{pattern}");
        }
    }
}
