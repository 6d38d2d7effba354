//! Trading a code or a refresh token for new tokens, and giving a grant up.
//!
//! These are no operations: OAuth fixes their encoding and their errors, and a code or a token is the
//! only credential that they take.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jobledger_schema::{BuyerId, Id, KeyId, RequestId, event::By};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    operations::{
        Node,
        credentials::is_same,
        sealed::{AccessToken, Sealed},
    },
    rules::{
        Code, Error, Origin, Result, Rule,
        grants::{self, ACCESS_LASTS, Consent, REFRESH_LASTS},
        keys,
    },
    secrets::short_digest,
};

/// Stands for a client's id, which may be long.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ClientDigest(#[serde(with = "hex")] [u8; 16]);

impl ClientDigest {
    pub fn of(client_id: &str) -> Self {
        Self(short_digest(client_id))
    }

    fn require(self, client_id: &str) -> Result {
        require(self == Self::of(client_id), "This was issued to another client.")
    }
}

fn require(holds: bool, reason: &str) -> Result {
    holds.then_some(()).ok_or_else(|| Error::refused(Code::KeyInvalid, reason))
}

#[derive(Serialize, Deserialize)]
pub struct AuthorizationCode {
    pub consent: Consent,
    pub session: KeyId,
    pub client: ClientDigest,
    pub redirect_uri: String,
    pub challenge: String,
}

impl Sealed for AuthorizationCode {
    const PREFIX: &str = "oac_";
    const NOUN: &str = "code";
}

#[derive(Serialize, Deserialize)]
struct RefreshToken {
    key: KeyId,
    buyer: BuyerId,
    client: ClientDigest,
    generation: u64,
}

impl Sealed for RefreshToken {
    const PREFIX: &str = "ort_";
    const NOUN: &str = "refresh token";
}

pub struct Tokens {
    pub access: String,
    pub refresh: String,
}

/// A genuine code or refresh token, from the client that it was issued to.
pub struct Trade {
    pub key: KeyId,
    pub buyer: BuyerId,
    client: ClientDigest,
    /// The operation that the log will name, and the key or session that sends it.
    sent_as: (&'static str, KeyId),
    rule: Rule<u64>,
}

impl Trade {
    /// Only whoever has the verifier gets further, so nobody else can revoke a grant with a used code.
    pub fn of_code(
        node: &Node,
        client_id: &str,
        (code, verifier): (&str, &str),
        redirect_uri: Option<&str>,
    ) -> Result<Self> {
        let (code, _) = node.unseal::<AuthorizationCode>(code)?;
        code.client.require(client_id)?;
        let is_the_same = |it| Url::parse(it).is_ok_and(|it| it.as_str() == code.redirect_uri);
        require(redirect_uri.is_none_or(is_the_same), "The code went to another redirect_uri.")?;
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
        let is_proved =
            (43..=128).contains(&verifier.len()) && is_same(&code.challenge, &challenge);
        require(
            is_proved,
            "code_verifier must be the 43 to 128 characters behind code_challenge.",
        )?;
        let Consent { key, buyer, .. } = code.consent;
        let (sent_as, rule) = (("grant.open", code.session), grants::open(code.consent));
        Ok(Self { key, buyer, client: code.client, sent_as, rule })
    }

    pub fn of_refresh_token(node: &Node, client_id: &str, token: &str) -> Result<Self> {
        let (RefreshToken { key, buyer, client, generation }, _) = node.unseal(token)?;
        client.require(client_id)?;
        let (sent_as, rule) = (("grant.refresh", key), grants::refresh(key, generation));
        Ok(Self { key, buyer, client, sent_as, rule })
    }

    pub async fn make(self, node: &Node) -> Result<Tokens> {
        let Self { key, buyer, client, sent_as, rule } = self;
        let (generation, now) = (decide(node, sent_as, rule).await?, node.log.clock.now());
        let refresh = RefreshToken { key, buyer, client, generation };
        Ok(Tokens {
            access: node.seal(&AccessToken(key), now + ACCESS_LASTS)?,
            refresh: node.seal(&refresh, now + REFRESH_LASTS)?,
        })
    }
}

/// Revokes the grant of either kind of token. One that no longer works is no error (RFC 7009).
pub async fn revoke(node: &Node, client_id: &str, token: &str) -> Result {
    let key = match (node.unseal::<RefreshToken>(token), node.unseal(token)) {
        (Ok((refresh, _)), _) => refresh.client.require(client_id).and(Ok(refresh.key))?,
        (_, Ok((AccessToken(key), _))) => key,
        _ => return Ok(()),
    };
    match decide(node, ("grant.revoke", key), keys::revoke(key)).await {
        Err(refusal) if refusal.code() == Code::KeyInvalid => Ok(()),
        revoked => revoked,
    }
}

/// The writer refuses a sender that has stopped working.
async fn decide<T: Send + 'static>(
    node: &Node,
    (operation, sender): (&'static str, KeyId),
    rule: Rule<T>,
) -> Result<T> {
    let lost = || Error::refused(Code::KeyInvalid, "The ledger has no record of this grant.");
    let buyer = node.read_key(sender).await?.ok_or_else(lost)?.buyer;
    let (request, key) = (Some(RequestId::random()), Some(sender));
    let origin = Origin { request, by: By::Buyer, key, buyer, ..Origin::system(operation) };
    node.log.writer.decide(origin, rule).await
}
