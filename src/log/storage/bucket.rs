//! Reaching the bucket that `JOBLEDGER_FILES_URL` and the `AWS_` variables describe.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use object_store::{
    ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    path::Path,
};
use url::{Host, Url};

/// With its retries, a request ends well within the lease of an upload or a move.
const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
const SILENCE_MAX: Duration = Duration::from_secs(15);
const RETRY_FOR: Duration = Duration::from_secs(4);
const RETRIES_MAX: usize = 3;

#[derive(Clone)]
pub struct Bucket {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) name: String,
    pub(super) prefix: Path,
    /// False while a ledger is on its way into or out of the bucket, and some nodes lack it.
    pub(super) takes_new_files: bool,
}

impl Bucket {
    /// Sends nothing, so the store need not be up.
    pub fn new(url: &str, variables: &[(String, String)]) -> anyhow::Result<Self> {
        let (name, prefix, takes_new_files) = parse(url)?;
        let retry = RetryConfig {
            max_retries: RETRIES_MAX,
            retry_timeout: RETRY_FOR,
            ..Default::default()
        };
        // A download lasts as long as its reader likes. So the limit is on the time to an answer's
        // headers, which covers putting an object, and then on each silence.
        let options = ClientOptions::new()
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_TIME_MAX)
            .with_read_timeout(SILENCE_MAX);
        let mut builder = AmazonS3Builder::new().with_retry(retry).with_client_options(options);
        // Not every store can delete many objects in one request.
        builder = builder.with_disable_bulk_delete(true);
        for (variable, value) in variables.iter().filter(|(it, _)| it.starts_with("AWS_")) {
            let Ok(key) = variable.to_ascii_lowercase().parse() else { continue };
            ensure!(!value.contains(char::is_control), "{variable} has a control character in it");
            builder = builder.with_config(key, value);
        }
        require_credentials(&builder)?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let store = fit_to_endpoint(builder)?.with_bucket_name(&name).build()?;
        Ok(Self { store: Arc::new(store), name, prefix, takes_new_files })
    }
}

fn parse(text: &str) -> anyhow::Result<(String, Path, bool)> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "s3" && url.fragment().is_none());
    let url = url.context("it must be like s3://bucket/prefix")?;
    ensure!(
        !url.authority().is_empty() && url.authority().chars().all(is_plain),
        "it must be like s3://bucket/prefix, with the server in AWS_ENDPOINT_URL and the \
         credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    );
    let takes_new_files = match url.query() {
        None => true,
        Some("new_files=database") => false,
        Some(_) => bail!("its only option is ?new_files=database"),
    };
    let prefix = Path::from_url_path(url.path()).context("its prefix is not a path")?;
    Ok((url.authority().into(), prefix, takes_new_files))
}

/// Given none, the client would ask whatever answers at a cloud's metadata address.
fn require_credentials(builder: &AmazonS3Builder) -> anyhow::Result<()> {
    let sources: [&[Key]; 5] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    ensure!(
        sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some())),
        "there are no credentials for the bucket: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
         or AWS_METADATA_ENDPOINT to use this machine's role"
    );
    Ok(())
}

/// Plain HTTP is for this machine, unless the operator says otherwise.
fn fit_to_endpoint(builder: AmazonS3Builder) -> anyhow::Result<AmazonS3Builder> {
    let endpoint =
        [Key::S3Endpoint, Key::Endpoint].iter().find_map(|it| builder.get_config_value(it));
    let Some(endpoint) = endpoint else { return Ok(builder) };
    let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    // Errors name the address, so it may hold no password.
    let url = url.filter(|url| !url.authority().contains('@'));
    let url = url.context("AWS_ENDPOINT_URL must be like https://s3.example.com")?;
    if url.scheme() == "https" {
        return Ok(builder);
    }
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let allowed = builder.get_config_value(&Key::Client(ClientConfigKey::AllowHttp));
    ensure!(
        is_loopback || allowed.is_some_and(|it| it.eq_ignore_ascii_case("true")),
        "AWS_ENDPOINT_URL would send files unencrypted: use https, or set AWS_ALLOW_HTTP=true"
    );
    Ok(builder.with_allow_http(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")];
    const LOOPBACK: (&str, &str) = ("AWS_ENDPOINT_URL", "http://127.0.0.1:1");

    fn bucket(url: &str, variables: &[(&str, &str)]) -> anyhow::Result<Bucket> {
        Bucket::new(url, &Vec::from_iter(variables.iter().map(|&(a, b)| (a.into(), b.into()))))
    }

    #[track_caller]
    fn assert_refuses(url: &str, variables: &[(&str, &str)], words: &str) {
        let said = bucket(url, variables).err().expect(url).to_string();
        assert!(said.contains(words) && !said.contains("hunter2"), "{url}: {said}");
    }

    #[test]
    fn a_url_names_a_bucket_and_any_prefix() {
        for (url, prefix, takes_new_files) in [
            ("s3://acme", "", true),
            ("s3://acme/", "", true),
            ("s3://acme/a/b%20c/", "a/b c", true),
            ("s3://acme/a?new_files=database", "a", false),
        ] {
            let it = bucket(url, &[KEYS[0], KEYS[1], LOOPBACK]).unwrap();
            let found = (&*it.name, it.prefix.as_ref(), it.takes_new_files);
            assert_eq!(found, ("acme", prefix, takes_new_files));
        }
    }

    #[test]
    fn a_setting_that_cannot_work_is_refused_by_name() {
        let whole = [KEYS[0], KEYS[1], LOOPBACK];
        for url in ["acme", "gs://acme", "s3:///a", "s3://acme:9000", "s3://id:hunter2@acme"] {
            assert_refuses(url, &whole, "s3://bucket/prefix");
        }
        assert_refuses("s3://acme/a//b", &whole, "prefix");
        assert_refuses("s3://acme?region=eu", &whole, "only option");
        assert_refuses("s3://acme", &[LOOPBACK], "no credentials");
        assert_refuses("s3://acme", &[KEYS[0], LOOPBACK], "no credentials");
        for (variable, words) in [
            (("AWS_ENDPOINT_URL", "localhost:9000"), "must be like https"),
            (("AWS_ENDPOINT_URL", "http://store.invalid"), "AWS_ALLOW_HTTP"),
            (("AWS_SESSION_TOKEN", "hunter2\nx"), "AWS_SESSION_TOKEN"),
        ] {
            assert_refuses("s3://acme", &[KEYS[0], KEYS[1], variable], words);
        }
    }
}
