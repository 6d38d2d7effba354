//! Takes a PostgreSQL URL apart into libpq's keywords, as libpq does.
//!
//! No error quotes the URL, since it may hold a password.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;

/// Such as `host`, `port` and `sslmode`. Several hosts or ports are separated by commas.
pub(super) type Keywords = BTreeMap<String, String>;

/// An option in the query wins over the same part of the URL. What is empty is left out.
pub(super) fn parse(url: &str) -> Result<Keywords> {
    let (_, rest) = (url.trim().split_once("://"))
        .filter(|(scheme, _)| {
            ["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str())
        })
        .context("it must look like postgres://user:password@host:5432/database")?;
    let (credentials, rest) =
        rest.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", rest));
    ensure!(
        !rest.contains('@'),
        "inside a user name, password or option, write @ as %40 and / as %2F"
    );
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (places, database) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = places.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut written = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    for option in query.split('&').filter(|option| !option.is_empty()) {
        written.push(match option {
            // JDBC's spelling, which libpq takes too.
            "ssl=true" => ("sslmode", "require"),
            _ => option.split_once('=').context("each option must be written name=value")?,
        });
    }
    let decode = |(name, value): (&str, &str)| {
        let value = percent_decode_str(value).decode_utf8();
        Ok((name.into(), value.with_context(|| format!("{name} is not UTF-8"))?.into()))
    };
    written.into_iter().filter(|(_, value)| !value.is_empty()).map(decode).collect()
}

fn host_and_port(place: &str) -> (&str, &str) {
    match place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => place.split_once(':').unwrap_or((place, "")),
    }
}
