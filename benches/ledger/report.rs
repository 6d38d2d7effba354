//! Prints figures, and how they stand against their targets.

use std::{fmt::Display, time::Duration};

pub fn figure(label: impl Display, value: impl Display) {
    println!("  {:<46} {value}", label.to_string());
}

pub fn millis(duration: Duration) -> String {
    format!("{:.2} ms", duration.as_secs_f64() * 1000.0)
}

fn verdict(label: &str, value: String, target: String, is_met: bool) {
    figure(label, format!("{value} (target: {target}) {}", if is_met { "met" } else { "MISSED" }));
}

pub fn at_least(label: &str, ratio: f64, least: f64) {
    verdict(label, format!("{ratio:.2}x"), format!("at least {least}x"), ratio >= least);
}

pub fn at_most(label: &str, ratio: f64, most: f64) {
    verdict(label, format!("{ratio:.2}x"), format!("at most {most}x"), ratio <= most);
}

pub fn below(label: &str, value: f64, limit: f64, unit: &str) {
    verdict(label, format!("{value:.2}{unit}"), format!("below {limit}{unit}"), value < limit);
}

pub fn memory(peak_bytes: Option<u64>, megabytes_max: f64) {
    const LABEL: &str = "peak resident memory";
    match peak_bytes {
        Some(bytes) => below(LABEL, bytes as f64 / 1e6, megabytes_max, " MB"),
        None => figure(LABEL, "not measured: this system has no /proc"),
    }
}
