//! Values as a table shows them: each kind in one form, so that a column lines up.

use jobledger_schema::{Cents, Dollars, Id, Timestamp};

use super::zones;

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

impl Money for Dollars {
    fn usd(&self) -> String {
        self.0.usd()
    }
}

pub trait Count {
    /// `1,250`.
    fn grouped(&self) -> String;
    /// Taken as seconds: `45 s`, `3 h`.
    fn span(&self) -> String;
}

impl<N: Copy + TryInto<i64>> Count for N {
    fn grouped(&self) -> String {
        Cents(whole(*self).saturating_mul(100)).to_string().replace('$', "")
    }

    fn span(&self) -> String {
        let (units, count) = ([(86_400, "days"), (3_600, "h"), (60, "min")], whole(*self));
        let (seconds, unit) = units.into_iter().find(|it| count >= 2 * it.0).unwrap_or((1, "s"));
        format!("{} {unit}", count / seconds)
    }
}

fn whole(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

pub trait Moment {
    /// In the zone that is shown, by a `strftime` pattern.
    fn written(&self, pattern: &str) -> String;

    fn day(&self) -> String {
        self.written("%Y-%m-%d")
    }

    fn minute(&self) -> String {
        self.written("%Y-%m-%d %H:%M")
    }

    fn second(&self) -> String {
        self.written("%Y-%m-%d %H:%M:%S")
    }
}

impl Moment for Timestamp {
    fn written(&self, pattern: &str) -> String {
        zones::shown().local(*self).strftime(pattern).to_string()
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
        let shown = [0, 7, -50, 125_000, 9_007_199_254_740_993].map(|cents| Cents(cents).usd());
        assert_eq!(shown, ["$0.00", "$0.07", "−$0.50", "$1,250.00", "$90,071,992,547,409.93"]);
    }

    #[test]
    fn a_span_takes_the_largest_unit_that_it_has_two_of() {
        let spans = [0, 119, 120, 7_199, 7_200, 172_800].map(|seconds: i64| seconds.span());
        assert_eq!(spans, ["0 s", "119 s", "2 min", "119 min", "2 h", "2 days"]);
    }
}
