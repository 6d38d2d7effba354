//! Values as a table shows them: each kind in one form, so that a column lines up.

use chrono::{DateTime, Utc};
use jobledger_schema::{Cents, Id, Timestamp};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Number;

/// An id begins with its time, so its end tells it from its neighbours.
const ID_CHARACTERS_SHOWN: usize = 8;

pub trait Money {
    /// `−$1,250.00`.
    fn usd(&self) -> String;
}

impl Money for Cents {
    fn usd(&self) -> String {
        let cents = if self.0 % 100 == 0 { ".00" } else { "" };
        format!("{self}{cents}").replace('-', "−")
    }
}

/// An operation's `…_usd`. Unlike an amount that a caller sends, a sum of them has no upper limit.
#[derive(Clone, Copy)]
pub struct Usd(pub Cents);

impl Money for Usd {
    fn usd(&self) -> String {
        self.0.usd()
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        let (dollars, cents) = number.as_str().split_once('.').unwrap_or((number.as_str(), ""));
        format!("{dollars}{cents:0<2}").parse().map(Cents).map(Self).map_err(Error::custom)
    }
}

pub trait Count {
    /// `1,250`.
    fn grouped(&self) -> String;
    /// Taken as seconds: `45 s`, `3 h`.
    fn span(&self) -> String;
}

impl Count for i64 {
    fn grouped(&self) -> String {
        Cents(self.saturating_mul(100)).to_string().replace('$', "")
    }

    fn span(&self) -> String {
        let units = [(86_400, "days"), (3_600, "h"), (60, "min")];
        let (seconds, unit) = units.into_iter().find(|it| *self >= 2 * it.0).unwrap_or((1, "s"));
        format!("{} {unit}", self / seconds)
    }
}

pub trait Moment {
    /// In UTC, by chrono's pattern.
    fn written(&self, pattern: &str) -> String;

    fn minute(&self) -> String {
        self.written("%Y-%m-%d %H:%M")
    }

    fn second(&self) -> String {
        self.written("%Y-%m-%d %H:%M:%S")
    }
}

impl Moment for Timestamp {
    fn written(&self, pattern: &str) -> String {
        DateTime::<Utc>::from(*self).format(pattern).to_string()
    }
}

pub trait Short {
    /// `job_…9f3a01bc`.
    fn short(&self) -> String;
}

impl<I: Id> Short for I {
    fn short(&self) -> String {
        let whole = self.to_string();
        format!("{}_…{}", I::PREFIX, &whole[whole.len() - ID_CHARACTERS_SHOWN..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_keep_every_cent_at_any_size() {
        for (json, shown) in [
            ("0", "$0.00"),
            ("0.07", "$0.07"),
            ("-0.5", "−$0.50"),
            ("1250", "$1,250.00"),
            ("90071992547409.93", "$90,071,992,547,409.93"),
        ] {
            assert_eq!(serde_json::from_str::<Usd>(json).unwrap().usd(), shown);
        }
    }

    #[test]
    fn a_span_takes_the_largest_unit_that_it_has_two_of() {
        let spans = [0, 119, 120, 7_199, 7_200, 172_800].map(|seconds: i64| seconds.span());
        assert_eq!(spans, ["0 s", "119 s", "2 min", "119 min", "2 h", "2 days"]);
    }
}
