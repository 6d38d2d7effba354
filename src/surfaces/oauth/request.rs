//! OAuth's parameters, in a query or a form, and the client that sent them.

use std::collections::BTreeMap;

use actix_web::HttpRequest;
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use url::form_urlencoded;

use crate::{
    handlers::oauth::clients::Client,
    rules::{Code, Error, Result},
    surfaces::http::request::text_of,
};

const PARAMETERS_MAX: usize = 100;

/// As RFC 6749 has it, an empty one is absent, an unknown one is passed over, and none comes twice.
/// Only `resource` may (RFC 8707).
pub struct Parameters {
    single: BTreeMap<String, String>,
    resources: Vec<String>,
}

fn malformed(reason: String) -> Error {
    Error::refused(Code::InputInvalid, reason)
}

impl Parameters {
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let (mut single, mut resources) = (BTreeMap::new(), Vec::new());
        let pairs = form_urlencoded::parse(encoded).into_owned();
        for (count, (name, value)) in pairs.filter(|(_, value)| !value.is_empty()).enumerate() {
            if count == PARAMETERS_MAX {
                return Err(malformed(format!("Send at most {PARAMETERS_MAX} parameters.")));
            } else if name == "resource" {
                resources.push(value);
            } else if single.insert(name.clone(), value).is_some() {
                return Err(malformed(format!("{name:.100} is sent twice.")));
            }
        }
        Ok(Self { single, resources })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.single.get(name).map(String::as_str)
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        let reason = || format!("{name} is missing. Send it as application/x-www-form-urlencoded.");
        self.get(name).ok_or_else(|| malformed(reason()))
    }

    /// The id of the client, once it has shown any secret that it has.
    pub fn client(&self, http: &HttpRequest) -> Result<String> {
        let scheme = text_of(http, "Authorization")?.and_then(|it| it.split_once(' '));
        let basic = scheme.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let (id, secret) = match basic {
            Some((_, encoded)) => basic_credentials(encoded.trim()).unzip(),
            None => ["client_id", "client_secret"].map(|it| self.get(it).map(Into::into)).into(),
        };
        let id = id.filter(|id| self.get("client_id").is_none_or(|it| it == id));
        let reason = "Name one client: in client_id, or with Authorization: Basic.";
        let id = id.ok_or_else(|| Error::invalid("client_id", reason))?;
        Client::authenticate(&id, secret.as_deref()).and(Ok(id))
    }
}

fn basic_credentials(encoded: &str) -> Option<(String, String)> {
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = text.rsplit_once(':')?;
    Some([id, secret].map(|it| percent_decode_str(it).decode_utf8_lossy().into()).into())
}
