//! Gives libpq's keywords libpq's meanings, as one driver configuration for each host.
//!
//! The driver reads some under other names or in other units, and does not know the TLS ones. A
//! keyword that would change what libpq does, and cannot be honoured here, is refused by name.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::{Config, config::TargetSessionAttrs};

use super::{tls::TlsOptions, url::Keywords};

/// With these, a silent peer is noticed within half a minute.
const DEFAULTS: [(&str, &str); 5] = [
    ("connect_timeout", "5"),
    ("keepalives_idle", "10"),
    ("keepalives_interval", "5"),
    ("keepalives_count", "3"),
    ("tcp_user_timeout", "30000"),
];

const VARIABLES: [(&str, &str); 9] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// How a node tells its own backends in `pg_stat_activity`, and a pooler from PostgreSQL.
const APPLICATION_NAME: &str = "jobledger";

/// Takes what a URL leaves out from libpq's environment variables.
pub(super) fn with_variables(mut keywords: Keywords) -> Keywords {
    for (name, variable) in VARIABLES {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
            keywords.entry(name.into()).or_insert(value);
        }
    }
    keywords
}

/// Of several hosts, only one that accepts writes will do if `for_writing`.
pub(super) fn read(mut keywords: Keywords, for_writing: bool) -> Result<(Vec<Config>, TlsOptions)> {
    for (name, value) in DEFAULTS {
        keywords.entry(name.into()).or_insert(value.into());
    }
    let places = take_places(&mut keywords)?;
    let wanted = keywords.remove("target_session_attrs");
    let kinds = session_kinds(wanted.as_deref(), for_writing && places.len() > 1)?;
    let user_timeout = keywords.remove("tcp_user_timeout").unwrap_or_default().parse();
    let user_timeout = user_timeout.context("tcp_user_timeout must be in whole milliseconds")?;

    let (mut shared, mut tls) = (String::new(), TlsOptions::default());
    for (name, value) in keywords {
        if let Some(slot) = tls.slot(&name) {
            *slot = Some(value);
        } else if let Some(name) = drivers_name(&name, &value)? {
            shared += &setting(name, &value);
        }
    }
    let mut configs = Vec::new();
    for &kind in kinds {
        for place in &places {
            let mut config: Config = format!("{shared}{place}").parse()?;
            config.application_name(APPLICATION_NAME).target_session_attrs(kind);
            config.tcp_user_timeout(Duration::from_millis(user_timeout));
            configs.push(config);
        }
    }
    Ok((configs, tls))
}

/// Each host's `host`, `hostaddr` and `port`, as the driver reads them.
fn take_places(keywords: &mut Keywords) -> Result<Vec<String>> {
    let lists = ["host", "hostaddr", "port"].map(|name| {
        let list = keywords.remove(name);
        (name, list.iter().flat_map(|it| it.split(',')).map(String::from).collect::<Vec<_>>())
    });
    let [(_, hosts), (_, addresses), _] = &lists;
    let count = hosts.len().max(addresses.len());
    ensure!(count > 0, "it names no host");
    let mut places = vec![String::new(); count];
    for (name, values) in &lists {
        let is_for_all = values.is_empty() || (*name == "port" && values.len() == 1);
        ensure!(is_for_all || values.len() == count, "{name} must have one value for each host");
        if *name == "port" {
            ensure!(places.iter().all(|place| !place.is_empty()), "it names no host");
        }
        let given = places.iter_mut().zip(values.iter().cycle()).filter(|(_, it)| !it.is_empty());
        given.for_each(|(place, value)| *place += &setting(name, value));
    }
    Ok(places)
}

/// The kinds of server to look for, in turn. A standby is one that refuses writes.
fn session_kinds(wanted: Option<&str>, must_write: bool) -> Result<&'static [TargetSessionAttrs]> {
    use TargetSessionAttrs::{Any, ReadOnly, ReadWrite};
    Ok(match wanted.unwrap_or(if must_write { "read-write" } else { "any" }) {
        "any" => &[Any],
        "read-write" | "primary" => &[ReadWrite],
        "read-only" | "standby" => &[ReadOnly],
        "prefer-standby" => &[ReadOnly, Any],
        _ => bail!(
            "target_session_attrs must be any, read-write, read-only, primary, standby or prefer-standby"
        ),
    })
}

/// What the driver calls a keyword, or `None` if it asks for nothing that is not so already.
fn drivers_name<'a>(name: &'a str, value: &str) -> Result<Option<&'a str>> {
    Ok(match (name, value) {
        ("user" | "password" | "dbname" | "options" | "connect_timeout", _)
        | ("keepalives" | "keepalives_idle" | "keepalives_interval", _)
        | ("channel_binding" | "sslnegotiation" | "load_balance_hosts", _) => Some(name),
        ("keepalives_count", "0") => None,
        ("keepalives_count", _) => Some("keepalives_retries"),
        ("application_name" | "fallback_application_name" | "client_encoding", _)
        | ("gssencmode", "disable" | "prefer")
        | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
        | ("sslcompression", _)
        | ("sslsni", "1") => None,
        ("gssencmode" | "ssl_min_protocol_version" | "sslsni", _) => {
            bail!("{name}={value} is not supported")
        }
        _ => bail!("the option {name} is not supported: docs/operations.md lists those that are"),
    })
}

/// In the driver's `name='value'` syntax.
fn setting(name: &str, value: &str) -> String {
    format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::{Host, TargetSessionAttrs::*};

    use super::*;
    use crate::database::url;

    fn configs(text: &str) -> Result<Vec<Config>> {
        Ok(read(url::parse(text)?, true)?.0)
    }

    #[test]
    fn several_hosts_look_for_the_primary_unless_told_otherwise() {
        let both = configs(" postgresql://ann:p%40s'\\%20s@a:1,[::1]/books\n").unwrap();
        assert_eq!((both.len(), both[0].get_ports()), (2, &[1][..]));
        assert_eq!(both[1].get_hosts(), [Host::Tcp("::1".into())]);
        assert!(both[1].get_ports().is_empty());
        for config in both {
            assert_eq!(config.get_password(), Some(&br"p@s'\ s"[..]));
            assert_eq!(config.get_dbname(), Some("books"));
            assert_eq!(config.get_target_session_attrs(), ReadWrite);
        }
        for (wanted, kinds) in [
            ("any", &[Any, Any][..]),
            ("primary", &[ReadWrite, ReadWrite]),
            ("standby", &[ReadOnly, ReadOnly]),
            ("prefer-standby", &[ReadOnly, ReadOnly, Any, Any]),
        ] {
            let tried = configs(&format!("postgres://a,b?target_session_attrs={wanted}")).unwrap();
            assert_eq!(Vec::from_iter(tried.iter().map(Config::get_target_session_attrs)), kinds);
        }
    }

    #[test]
    fn options_have_libpqs_names_and_units() {
        let one = |query: &str| configs(&format!("postgres://a:1/db?{query}")).unwrap().remove(0);
        assert_eq!(one("").get_tcp_user_timeout(), Some(&Duration::from_secs(30)));
        let timeout = one("tcp_user_timeout=1500").get_tcp_user_timeout().copied();
        assert_eq!(timeout, Some(Duration::from_millis(1500)));
        assert_eq!(one("keepalives_count=7").get_keepalives_retries(), Some(7));
        assert_eq!(one("connect_timeout=9").get_connect_timeout(), Some(&Duration::from_secs(9)));
        assert_eq!(one("connect_timeout=0").get_connect_timeout(), None);
        assert_eq!(one("port=6432").get_ports(), [6432]);
        assert_eq!(one("host=/run/postgresql").get_hosts(), [Host::Unix("/run/postgresql".into())]);
        assert_eq!(one("gssencmode=disable&client_encoding=utf8"), one(""));
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (url, cause) in [
            ("mysql://ann:hunter2@host/db", "postgres://"),
            ("host=a password=hunter2", "postgres://"),
            ("postgres://ann:x@y?hunter2=z@host/db", "%40"),
            ("postgres://ann:x/hunter2@host/db", "%2F"),
            ("postgres://ann:hunter2@host:port/db", "port"),
            ("postgres://ann:hunter2@/db", "no host"),
            ("postgres://ann:hunter2@a,:1/db", "no host"),
            ("postgres://ann:hunter2@a,b/db?port=1,2,3", "one value for each host"),
            ("postgres://ann:hunter2@host/db?colour=red", "colour"),
            ("postgres://ann@host/db?sslpassword=hunter2", "sslpassword"),
            ("postgres://ann:hunter2@host/db?gssencmode=require", "gssencmode=require"),
            ("postgres://ann:hunter2@host/db?tcp_user_timeout=30s", "milliseconds"),
            ("postgres://ann@host/db?hunter2", "name=value"),
        ] {
            let error = format!("{:#}", configs(url).unwrap_err());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
