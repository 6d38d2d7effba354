//! OAuth's codes and tokens, and buyers' sign-in links. Each is what it grants, sealed with the server's
//! secret, so none is stored.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jobledger_schema::{KeyId, Timestamp, text};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Node;
use crate::rules::{Code, Error, Result};

pub trait Sealed: Serialize + DeserializeOwned {
    const PREFIX: &str;
    const NOUN: &str;

    /// Whom it is for. It opens for no other.
    fn audience(_: &Node) -> String {
        String::new()
    }
}

/// Stands for a grant's key, for a while.
#[derive(Serialize, Deserialize)]
pub struct AccessToken(pub KeyId);

impl Sealed for AccessToken {
    const PREFIX: &str = "oat_";
    const NOUN: &str = "access token";

    fn audience(node: &Node) -> String {
        node.resource()
    }
}

impl Node {
    /// The MCP server, as OAuth names it.
    pub fn resource(&self) -> String {
        format!("{}/mcp", self.public_url)
    }

    fn place_of<T: Sealed>(&self) -> Result<String> {
        let ledger = self.log.catalog.get().identity()?.ledger;
        Ok(format!("{} {ledger} {}", T::PREFIX, T::audience(self)))
    }

    pub fn seal<T: Sealed>(&self, value: &T, expires_at: Timestamp) -> Result<String> {
        let (place, json) = (self.place_of::<T>()?, text::json(&(value, expires_at.millis())));
        let sealed = self.log.secrets.seal(place.as_bytes(), json.as_bytes());
        Ok([T::PREFIX, &BASE64_URL_SAFE_NO_PAD.encode(sealed)].concat())
    }

    /// What a genuine token holds, and when it expires or did.
    pub fn open_sealed<T: Sealed>(&self, token: &str) -> Option<(T, Timestamp)> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(T::PREFIX)?).ok()?;
        let json = self.log.secrets.open(self.place_of::<T>().ok()?.as_bytes(), &sealed)?;
        let (value, millis) = serde_json::from_slice(&json).ok()?;
        Some((value, Timestamp::from_millis(millis)))
    }

    /// The same, but it refuses one that has expired.
    pub fn unseal<T: Sealed>(&self, token: &str) -> Result<(T, Timestamp)> {
        let reason = match self.open_sealed(token) {
            Some((value, at)) if self.log.clock.now() < at => return Ok((value, at)),
            Some((_, at)) => format!("This {} expired at {at}.", T::NOUN),
            None => format!("This is no {} of this server.", T::NOUN),
        };
        Err(Error::refused(Code::KeyInvalid, reason))
    }
}
