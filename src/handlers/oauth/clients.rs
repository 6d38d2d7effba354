//! OAuth clients: those that register (RFC 7591), and those whose id is the URL of a document about them.
//!
//! A registered client's id is its registration, so a stranger who registers stores nothing. The id
//! is not signed: anyone may register anything, and a changed id is just another client. It
//! therefore outlives any secret of the server's.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jobledger_schema::words;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{
    client::is_loopback,
    operations::{Context, capacity::Pool, credentials::is_same},
    rules::{Error, Result},
    secrets::short_digest,
};

const PREFIX: &str = "ocl_";
/// An id travels in the query of the consent page, and of the link that leads back to it.
pub const ID_BYTES_MAX: usize = 1500;
const NAME_CHARACTERS_MAX: usize = 60;
const DOCUMENT_BYTES_MAX: usize = 10 << 10;
const DOCUMENT_TIME_MAX: Duration = Duration::from_secs(5);

words! {
    /// How a client proves itself at the token endpoint.
    pub enum AuthMethod {
        None = "none",
        SecretBasic = "client_secret_basic",
        SecretPost = "client_secret_post",
    }
}

/// What a client says of itself. The rest of what it may say is of no use here.
#[derive(Deserialize)]
pub struct Metadata {
    client_id: Option<String>,
    client_name: Option<String>,
    redirect_uris: Option<Vec<String>>,
    token_endpoint_auth_method: Option<String>,
    /// Those that it can fall back to.
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Client {
    pub name: Option<String>,
    pub redirect_uris: Vec<String>,
    /// A public client is never told its secret, which then only makes its id unique.
    secret_digest: [u8; 16],
    is_confidential: bool,
}

pub struct Registration {
    pub id: String,
    pub secret: Option<String>,
    pub method: AuthMethod,
    pub client: Client,
}

/// `text` as a place to send a code to, if it is one that MCP allows.
fn redirect_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
    (is_private && is_bare(&url)).then_some(url)
}

fn is_bare(url: &Url) -> bool {
    url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
}

/// A name on one line, with nothing that could reorder the words that are shown around it.
fn tidy(name: &str) -> Option<String> {
    let steers = |it: char| {
        it.is_control() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let words = Vec::from_iter(name.split(steers).flat_map(str::split_whitespace));
    let name: String = words.join(" ").chars().take(NAME_CHARACTERS_MAX).collect();
    Some(name).filter(|it| !it.is_empty())
}

impl Metadata {
    /// The first way to authenticate that both sides have, if the client names any.
    fn method(&self, ours: &[AuthMethod]) -> Result<Option<AuthMethod>> {
        let fallbacks = self.token_endpoint_auth_methods_supported.iter().flatten();
        let named = Vec::from_iter(self.token_endpoint_auth_method.iter().chain(fallbacks));
        let mut known = named.iter().filter_map(|it| AuthMethod::from_word(it));
        match known.find(|it| ours.contains(it)) {
            None if !named.is_empty() => {
                let ours = Vec::from_iter(ours.iter().map(|it| it.as_str())).join(" or ");
                let reason = format!("token_endpoint_auth_method must be {ours}.");
                Err(Error::invalid("token_endpoint_auth_method", reason))
            }
            found => Ok(found),
        }
    }

    /// A client may list addresses for other servers too, so those that are not allowed are left out.
    fn into_client(self, secret: &str, method: AuthMethod) -> Result<Client> {
        let mut redirect_uris = self.redirect_uris.unwrap_or_default();
        redirect_uris.retain(|it| redirect_url(it).is_some());
        if redirect_uris.is_empty() {
            let reason = "redirect_uris must have a URL that is https, or http on localhost, with \
                          no fragment and no user name.";
            return Err(Error::invalid("redirect_uris", reason));
        }
        let (name, is_confidential) =
            (self.client_name.as_deref().and_then(tidy), method != AuthMethod::None);
        Ok(Client { name, redirect_uris, secret_digest: short_digest(secret), is_confidential })
    }

    pub fn register(self) -> Result<Registration> {
        // RFC 7591's default is a secret, which a client that names no method may never send.
        let method = self.method(AuthMethod::ALL)?.unwrap_or(AuthMethod::None);
        let secret = format!("ocs_{}", hex::encode(rand::random::<[u8; 32]>()));
        let client = self.into_client(&secret, method)?;
        let packed = postcard::to_stdvec(&client).map_err(Error::fault)?;
        let id = [PREFIX, &BASE64_URL_SAFE_NO_PAD.encode(packed)].concat();
        if id.len() > ID_BYTES_MAX {
            let reason = "redirect_uris and client_name must fit in about 1,000 bytes together.";
            return Err(Error::invalid("redirect_uris", reason));
        }
        Ok(Registration { id, secret: client.is_confidential.then_some(secret), method, client })
    }
}

fn unknown() -> Error {
    let reason = "client_id is neither one that was registered here, nor the https URL of a \
                  client's document, with a path and no fragment.";
    Error::invalid("client_id", reason)
}

/// A URL that is written as it is fetched, so that it has no `..` and shows its true host.
pub fn document_url(id: &str) -> Option<Url> {
    let url = Url::parse(id).ok().filter(|url| url.as_str() == id)?;
    (url.scheme() == "https" && url.path() != "/" && is_bare(&url)).then_some(url)
}

impl Client {
    fn registered(id: &str) -> Result<Self> {
        let packed = id.strip_prefix(PREFIX).filter(|_| id.len() <= ID_BYTES_MAX);
        let packed = packed.and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
        let client: Self =
            packed.and_then(|it| postcard::from_bytes(&it).ok()).ok_or_else(unknown)?;
        Ok(Self { name: client.name.as_deref().and_then(tidy), ..client })
    }

    pub async fn find(call: &Context, id: &str) -> Result<Self> {
        let Some(url) = document_url(id) else { return Self::registered(id) };
        call.trade_place(&call.share, Pool::Pings)?;
        let sender = call.node.sender.clone();
        let fetching =
            async move { sender.fetch(&url, DOCUMENT_BYTES_MAX, DOCUMENT_TIME_MAX).await };
        // Its connection is kept, so it must not belong to an HTTP worker.
        let fetched = AbortOnDropHandle::new(call.node.runtime.spawn(fetching)).await;
        let client = fetched.map_err(Error::fault)?.and_then(|it| Self::described(id, &it));
        client.map_err(|cause| {
            let reason = format!("The client's document, at {id}, cannot be used: {cause}");
            Error::invalid("client_id", reason)
        })
    }

    fn described(id: &str, document: &[u8]) -> Result<Self, String> {
        let metadata: Metadata =
            serde_json::from_slice(document).or(Err("it is not a client's metadata in JSON."))?;
        if metadata.client_id.as_deref() != Some(id) {
            return Err("its client_id is not its own URL.".into());
        }
        let method = metadata.method(&[AuthMethod::None]);
        let client = method.and_then(|_| metadata.into_client("", AuthMethod::None));
        let client = client.map_err(|refusal| refusal.reason().to_owned())?;
        if client.name.is_none() { Err("it has no client_name.".into()) } else { Ok(client) }
    }

    /// Refuses a client that has a secret and does not show it. One with a document has none.
    pub fn authenticate(id: &str, secret: Option<&str>) -> Result {
        if document_url(id).is_some() {
            return Ok(());
        }
        let client = Self::registered(id)?;
        let is_its =
            |it| is_same(&hex::encode(client.secret_digest), &hex::encode(short_digest(it)));
        match !client.is_confidential || secret.is_some_and(is_its) {
            true => Ok(()),
            false => Err(Error::invalid("client_secret", "client_secret is missing or wrong.")),
        }
    }

    /// The address that was asked for, if it is one of the client's, or else its only one.
    pub fn returns_to(&self, asked: Option<&str>) -> Result<Url> {
        // A program on the person's device listens on whatever port is free (RFC 8252).
        let but_for_its_port = |text: &str| {
            let mut url = redirect_url(text).filter(is_loopback)?;
            url.set_port(None).ok().and(Some(url))
        };
        let is_listed = |asked: &&str| {
            let portless = but_for_its_port(asked);
            let is_it = |it: &String| portless.is_some() && but_for_its_port(it) == portless;
            self.redirect_uris.iter().any(|it| it == asked || is_it(it))
        };
        let only = (self.redirect_uris.len() == 1).then(|| self.redirect_uris[0].as_str());
        let reason = "redirect_uri is not one of the addresses that this client has registered.";
        let url = asked.or(only).filter(is_listed).and_then(redirect_url);
        url.ok_or_else(|| Error::invalid("redirect_uri", reason))
    }
}
