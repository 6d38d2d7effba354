//! Reads a PostgreSQL URL into one driver configuration per host.
//!
//! The driver parses most of it. This module takes out the TLS options, which the driver does not
//! know, and parts the hosts, so that each gets its own deadline. No error quotes the URL, since
//! it may hold a password.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::tls::TlsOptions;

/// Options that the URL may override, in seconds. A silent peer is noticed within half a minute.
const DEFAULT_OPTIONS: [&str; 5] = [
    "connect_timeout=5",
    "keepalives_idle=10",
    "keepalives_interval=5",
    "keepalives_retries=3",
    "tcp_user_timeout=30",
];

/// How jobledger's backends are told apart in `pg_stat_activity`.
const APPLICATION_NAME: &str = "jobledger";

/// Of several hosts, only one that accepts writes will do if `for_writing`.
pub(super) fn parse(url: &str, for_writing: bool) -> Result<(Vec<Config>, TlsOptions)> {
    let (_, rest) = (url.trim().split_once("://"))
        .filter(|(scheme, _)| {
            ["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str())
        })
        .context("it must look like postgres://user:password@host:5432/database")?;
    let credentials_end =
        rest.find(['@', '/']).filter(|&at| rest[at..].starts_with('@')).map_or(0, |at| at + 1);
    let (credentials, rest) = rest.split_at(credentials_end);
    ensure!(
        !rest.contains('@'),
        "inside a user name, password or option, write @ as %40 and / as %2F"
    );
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = location.split_once('/').unwrap_or((location, ""));

    let mut options = DEFAULT_OPTIONS.to_vec();
    if for_writing && hosts.contains(',') {
        options.push("target_session_attrs=read-write");
    }
    let mut tls = TlsOptions::default();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, value) =
            option.split_once('=').context("each option must be written name=value")?;
        match tls.slot(name) {
            Some(slot) => *slot = Some(percent_decode_str(value).decode_utf8()?.into_owned()),
            None => options.push(option),
        }
    }

    let options = options.join("&");
    let configs = hosts.split(',').map(|host| {
        let mut config: Config =
            format!("postgres://{credentials}{host}/{database}?{options}").parse()?;
        ensure!(
            !config.get_hosts().is_empty() || !config.get_hostaddrs().is_empty(),
            "it names no host"
        );
        config.application_name(APPLICATION_NAME);
        Ok(config)
    });
    Ok((configs.collect::<Result<_>>()?, tls))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio_postgres::config::{Host, TargetSessionAttrs};

    use super::parse;

    #[test]
    fn several_hosts_look_for_the_primary_unless_told_otherwise() {
        let (configs, _) = parse(" postgresql://ann:p%40ss@a:1,[::1]/books\n", true).unwrap();
        assert_eq!(configs.len(), 2);
        assert_eq!(
            (configs[1].get_hosts(), configs[1].get_ports()),
            (&[Host::Tcp("::1".into())][..], &[5432][..])
        );
        for config in configs {
            assert_eq!(config.get_password(), Some(&b"p@ss"[..]));
            assert_eq!(config.get_dbname(), Some("books"));
            assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        }
        let (configs, _) =
            parse("postgres://a,b?target_session_attrs=any&connect_timeout=9", true).unwrap();
        assert_eq!(configs[0].get_target_session_attrs(), TargetSessionAttrs::Any);
        assert_eq!(configs[0].get_connect_timeout(), Some(&Duration::from_secs(9)));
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
            ("postgres://ann:hunter2@host/db?colour=red", "colour"),
            ("postgres://ann@host/db?hunter2", "name=value"),
        ] {
            let error = format!("{:#}", parse(url, true).err().unwrap());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
