//! Sending an operation's command, with the local files that it names, and printing the answer.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::Args;
use jobledger_schema::Role;
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    flags::{Field, Shape},
    show,
};
use crate::{
    handlers,
    operations::{
        AnyOperation, FILE_BYTES_MAX,
        credentials::{Caller, LINK_TOKEN},
    },
    surfaces::cli::{
        print,
        remote::{Refused, Remote, Target, web_address, with_key},
    },
};

/// What every operation's command takes.
#[derive(Args)]
pub struct Options {
    /// Print the answer's JSON, as HTTP sends it
    #[arg(long)]
    json: bool,
    /// Any text. The same key with the same command replays the first answer
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The brand's version to use [default: the key's, else the newest]
    #[arg(long, value_name = "DATE")]
    services_version: Option<String>,
    /// The link that a party was handed, in place of a key
    #[arg(long, value_name = "URL", value_parser = link_token)]
    link: Option<String>,
    #[command(flatten)]
    target: Target,
}

fn link_token(link: &str) -> Result<String, &'static str> {
    let url = web_address(link)?;
    let token = url.query_pairs().find(|(name, _)| name == LINK_TOKEN);
    token.map(|(_, token)| token.into()).ok_or("expected the whole link, with its ?t=")
}

impl Options {
    /// Under `dev`, it calls with the least of the keys that may.
    pub fn remote(&self, operation: &AnyOperation) -> anyhow::Result<Remote> {
        let roles = [
            (Caller::Buyer, Role::Buyer),
            (Caller::Operator, Role::Operator),
            (Caller::Worker, Role::Worker),
            (Caller::Owner, Role::Owner),
        ];
        let role =
            roles.iter().find(|(it, _)| operation.callers.is_some_and(|all| all.contains(it)));
        let mut remote = self.target.find(role.map_or(Role::Buyer, |(_, role)| *role))?;
        remote.version.clone_from(&self.services_version);
        remote.link.clone_from(&self.link);
        Ok(remote)
    }

    pub async fn send(
        self,
        operation: &AnyOperation,
        given: Vec<(Field, Value)>,
    ) -> anyhow::Result<ExitCode> {
        let shown = |body: String| if self.json { body } else { self.in_words(&body) };
        match self.answer(operation, given).await.map_err(anyhow::Error::downcast::<Refused>) {
            Ok(response)
                if operation.is_stream || operation.successes().is_empty() || is_csv(&response) =>
            {
                copy(response).await?
            }
            Ok(response) => print(shown(response.text().await?))?,
            Err(Ok(refused)) if refused.is_the_ledgers() => {
                match self.json {
                    true => print(refused.body)?,
                    false => eprintln!("{}", shown(refused.body)),
                }
                return Ok(ExitCode::FAILURE);
            }
            Err(other) => return Err(other.map_or_else(|error| error, Into::into)),
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A suggested command goes to the same server, under the same version and link.
    fn in_words(&self, body: &str) -> String {
        let link = self.link.as_ref().map(|_| "LINK");
        let server = self.target.server.as_ref().map(|url| url.as_str());
        let given = [
            ("server", server),
            ("services-version", self.services_version.as_deref()),
            ("link", link),
        ];
        let flag = |(name, value): (&str, Option<&str>)| {
            Some(format!(" --{name} {}", shlex::try_quote(value?).ok()?))
        };
        let flags: String = given.into_iter().filter_map(flag).collect();
        show::in_words(body, &flags)
    }

    async fn answer(
        &self,
        operation: &AnyOperation,
        given: Vec<(Field, Value)>,
    ) -> anyhow::Result<Response> {
        let remote = self.remote(operation)?;
        let own_key = given.iter().find(|(field, _)| operation.takes_key && field.name == "key");
        let key = own_key.and_then(|(_, key)| key.as_str()).or(self.idempotency_key.as_deref());
        let (key, mut arguments) = (key.map(String::from), Map::new());
        for (field, mut value) in given {
            let files = match (&field.shape, &mut value) {
                (Shape::File, file) => std::slice::from_mut(file),
                (Shape::List { of, .. }, Value::Array(files)) if **of == Shape::File => files,
                _ => &mut [],
            };
            for file in files {
                if let Some(path) = file.as_str() {
                    *file = upload(&remote, path, key.as_deref()).await?;
                }
            }
            // A URL would resolve these away, and the call would reach another route.
            let is_dots = matches!(value.as_str(), Some("" | "." | ".."));
            ensure!(
                !(is_dots && operation.has_in_path(&field.name)),
                "{} is not valid",
                field.name
            );
            arguments.insert(field.name, value);
        }

        let path = arguments.get("name").and_then(Value::as_str).filter(|_| operation.takes_bytes);
        let request = match path.map(LocalFile::read).transpose()? {
            Some(file) => file.put(&remote, operation, arguments),
            None => remote.request(operation, &arguments),
        };
        remote.send(with_key(request, self.idempotency_key.as_deref())).await
    }
}

/// Under the same `key` the same file gives the same URL, or a repeated order would look different.
async fn upload(remote: &Remote, path: &str, key: Option<&str>) -> anyhow::Result<Value> {
    let (file, operation) = (LocalFile::read(path)?, &handlers::files::PUT);
    let key = key.map(|key| {
        let hash = Sha256::new().chain_update(json!([key, file.name]).to_string());
        format!("upload-{}", hex::encode(hash.chain_update(&file.bytes).finalize()))
    });
    let request = with_key(file.put(remote, operation, Map::new()), key.as_deref());
    let stored: Value = remote.json(request).await?;
    Ok(json!({ "url": stored["url"], "name": stored["name"] }))
}

struct LocalFile {
    name: String,
    bytes: Vec<u8>,
}

impl LocalFile {
    fn read(path: &str) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path).map(|file| io::Read::take(file, FILE_BYTES_MAX + 1));
        let read = file.and_then(|mut file| io::copy(&mut file, &mut bytes));
        let size = read.with_context(|| format!("cannot read {path}"))?;
        ensure!(size <= FILE_BYTES_MAX, "{path} is over {} MiB", FILE_BYTES_MAX >> 20);
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, bytes })
    }

    fn put(
        self,
        remote: &Remote,
        operation: &AnyOperation,
        mut arguments: Map<String, Value>,
    ) -> reqwest::RequestBuilder {
        arguments.insert("name".into(), self.name.into());
        remote.request(operation, &arguments).body(self.bytes)
    }
}

fn is_csv(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/csv"))
}

/// A document or a stream goes to standard output as it comes.
async fn copy(mut response: Response) -> anyhow::Result<()> {
    while let Some(chunk) = response.chunk().await.context("the answer was cut off")? {
        match io::stdout().write_all(&chunk).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
