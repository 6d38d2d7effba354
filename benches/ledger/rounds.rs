//! Measuring several times over, in turns with another binary if there is one.
//!
//! A slow spell of the machine then falls on both, and each round gives a ratio of its own.

use std::fmt;

use anyhow::Result;

use crate::{Bench, report};

pub struct Rounds<T> {
    own: Vec<T>,
    other: Vec<T>,
}

impl<T> Rounds<T> {
    pub async fn of(bench: &Bench, measure: impl AsyncFn(&Bench) -> Result<T>) -> Result<Self> {
        let rival = bench.rival.clone().map(|binary| Bench { binary, ..bench.clone() });
        let (mut own, mut other) = (Vec::new(), Vec::new());
        for _ in 0..bench.size.rounds {
            own.push(measure(bench).await?);
            if let Some(rival) = &rival {
                other.push(measure(rival).await?);
            }
        }
        Ok(Self { own, other })
    }

    /// Prints one figure of each binary and their ratio, and answers this build's median.
    pub fn report(&self, label: &str, pick: impl Fn(&T) -> f64) -> f64 {
        let own = Spread::of(self.own.iter().map(&pick));
        report::figure(label, &own);
        if !self.other.is_empty() {
            report::figure("  the other binary", Spread::of(self.other.iter().map(&pick)));
            let ratios = self.own.iter().zip(&self.other).map(|(own, it)| pick(own) / pick(it));
            report::figure("  this one, to the other", Spread::of(ratios));
        }
        own.median()
    }
}

/// Sorted, and never empty.
struct Spread(Vec<f64>);

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (least, median, most) = (self.0[0], self.median(), self.0[self.0.len() - 1]);
        let places = if median < 100.0 { 2 } else { 0 };
        write!(f, "{median:.places$} ({least:.places$} to {most:.places$})")
    }
}
