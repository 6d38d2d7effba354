//! Who is calling.
//!
//! A token is its kind's prefix, its key's id and a MAC that only the server's secret can make. A read
//! looks its key up each time. A write may use the node's cache, because the writer checks the key
//! again under its lock. Either way a revocation holds at once, on every node.

use std::sync::Arc;

use jobledger_projections::{Row, catalog::Identity, keys::Key, logins::Login, members::Member};
use jobledger_schema::{BuyerId, KeyId, MemberId, Mode, Role, Timestamp, event::By, words};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::{
    AnyOperation, Node,
    passes::{self, Held},
    sealed::{AccessToken, Sealed},
};
use crate::{
    log::Log,
    rules::{Code, Error, Result, access},
    secrets::Secrets,
};

/// The query parameter that holds a link's token.
pub const LINK_TOKEN: &str = "t";
pub const MAC_BYTES: usize = 16;
pub(super) const KEY_MISSING: &str = "Send a key, as Authorization: Bearer <key>.";

words! {
    /// The kinds of caller that an operation can name.
    pub enum Caller {
        Buyer = "buyer",
        /// A buyer's key with `read_only`.
        Reader = "read-only buyer",
        /// A buyer who has signed in.
        Customer = "buyer session",
        Worker = "worker",
        Operator = "operator",
        /// An operator key with `read_only`.
        Auditor = "read-only operator",
        Owner = "owner session",
        Member = "member session",
        /// The link of an ask, a cap or a top-up.
        Party = "party link",
        Delegate = "delegated key",
    }
}

impl Caller {
    fn holding(key: &Key) -> Self {
        match key.role {
            Role::Buyer if key.is_session() => Self::Customer,
            Role::Buyer if key.read_only => Self::Reader,
            Role::Buyer => Self::Buyer,
            Role::Worker => Self::Worker,
            Role::Operator if key.read_only => Self::Auditor,
            Role::Operator => Self::Operator,
            Role::Owner => Self::Owner,
            Role::Member => Self::Member,
        }
    }

    pub fn by(self) -> By {
        match self {
            Self::Buyer | Self::Reader | Self::Customer => By::Buyer,
            Self::Worker => By::Worker,
            Self::Operator | Self::Auditor => By::Operator,
            Self::Owner => By::Owner,
            Self::Member => By::Member,
            Self::Party => By::Party,
            Self::Delegate => By::Agent,
        }
    }
}

/// What a surface was shown.
#[derive(Debug, Clone)]
pub enum Credential {
    Absent,
    Token(String),
    /// A token that came in a URL, where no key is taken.
    Link(String),
    /// What stands in for a delegated key under `dev`.
    SandboxDelegate,
    /// The sandbox's own worker, which no surface can present.
    Sandbox,
}

impl Credential {
    pub fn token(&self) -> Option<&str> {
        if let Self::Token(token) | Self::Link(token) = self { Some(token) } else { None }
    }
}

/// A caller whose credential was checked.
#[derive(Debug, Clone)]
pub struct Principal {
    pub caller: Caller,
    /// Whose key it is, or whose job a link is for.
    pub buyer: Option<BuyerId>,
    pub key: Option<Arc<Key>>,
    /// Whether the key came from the cache, and so may have been revoked since.
    pub is_cached: bool,
    /// What a party or their agent holds instead of a key.
    pub held: Option<Held>,
    /// For an OAuth access token: when it stops, though its key works on.
    pub token_expires_at: Option<Timestamp>,
}

impl Principal {
    /// An access token is for MCP, so it reaches only what MCP does, and the files that jobs name.
    pub fn may_call(&self, operation: &AnyOperation) -> bool {
        operation.callers.is_none_or(|callers| callers.contains(&self.caller))
            && (self.token_expires_at.is_none() || operation.takes_access_token())
    }
}

/// A key's secret, unless it came from a server secret that this node lacks.
pub fn token(secrets: &Secrets, ledger: &Identity, key: &Key) -> Option<String> {
    let prefix = match (key.role, ledger.mode) {
        (Role::Buyer, _) if key.is_session() => "ses_",
        (Role::Buyer, Mode::Test) => "sk_test_",
        (Role::Buyer, Mode::Live) => "sk_live_",
        (Role::Worker, _) => "wk_",
        (Role::Operator, _) => "op_",
        (Role::Owner | Role::Member, _) => "ses_",
    };
    let mac = secrets.derive(ledger.ledger, prefix, key.id, &key.derivation)?;
    Some(format!("{prefix}{}{}", Uuid::from(key.id).simple(), hex::encode(&mac[..MAC_BYTES])))
}

pub fn login_token(log: &Log, login: &Login) -> Result<String> {
    let ledger = log.catalog.get().identity()?.ledger;
    let mac = log.secrets.derive(ledger, "login", login.id, &login.derivation);
    let lost = || Error::refused(Code::LinkExpired, "This link is from before a change of secret.");
    Ok(hex::encode(&mac.ok_or_else(lost)?[..MAC_BYTES]))
}

/// A sign-in link, on the server at `base`.
pub fn login_url(log: &Log, base: &str, login: &Login) -> Result<String> {
    let (base, token) = (base.trim_end_matches('/'), login_token(log, login)?);
    Ok(format!("{base}/login/{}?token={token}", login.id))
}

/// Compares in a time that says nothing of where two secrets differ.
pub fn is_same(expected: &str, shown: &str) -> bool {
    expected.as_bytes().ct_eq(shown.as_bytes()).into()
}

fn invalid() -> Error {
    Error::refused(Code::KeyInvalid, "This is not a key of this ledger.")
}

fn key_id(token: &str) -> Option<KeyId> {
    let (_, body) = token.rsplit_once('_')?;
    Uuid::try_parse(body.get(..uuid::fmt::Simple::LENGTH)?).ok().map(KeyId::from)
}

impl Node {
    /// Trusts the cache, so the key may have been revoked since: see [`Self::check_again`].
    pub async fn authenticate(&self, credential: &Credential) -> Result<Principal> {
        let mut token_expires_at = None;
        let id = match credential {
            Credential::Sandbox => {
                return Ok(Principal {
                    caller: Caller::Worker,
                    buyer: None,
                    key: None,
                    is_cached: false,
                    held: None,
                    token_expires_at,
                });
            }
            Credential::Token(token) if token.starts_with(AccessToken::PREFIX) => {
                let (AccessToken(id), expires_at) = self.unseal(token)?;
                token_expires_at = Some(expires_at);
                id
            }
            Credential::Token(token) if !passes::is_pass(token) => {
                key_id(token).ok_or_else(invalid)?
            }
            Credential::Token(token) | Credential::Link(token) => {
                return Box::pin(self.gate.look_up(credential, self.authenticate_pass(token)))
                    .await;
            }
            Credential::SandboxDelegate => return self.sandbox_delegate(),
            Credential::Absent => self
                .key_of_the_keyless
                .ok_or_else(|| Error::refused(Code::KeyMissing, KEY_MISSING))?,
        };
        let known = self.keys.get(id);
        let is_cached = known.is_some();
        let key = match known {
            Some(key) => key,
            None => Box::pin(self.gate.look_up(credential, self.read_key_with_others(id)))
                .await?
                .ok_or_else(invalid)?,
        };
        if let (Credential::Token(shown), None) = (credential, token_expires_at) {
            let expected = token(&self.log.secrets, self.log.catalog.get().identity()?, &key);
            let genuine = expected.is_some_and(|it| is_same(&it, shown));
            genuine.then_some(()).ok_or_else(invalid)?;
        }
        self.require_valid(&key).await?;
        let (caller, buyer) = (Caller::holding(&key), key.buyer);
        Ok(Principal { caller, buyer, key: Some(key), is_cached, held: None, token_expires_at })
    }

    /// The same caller, with its key as the database has it now.
    pub async fn refresh(&self, principal: Principal) -> Result<Principal> {
        let Some(cached) = principal.key.as_ref().filter(|_| principal.is_cached) else {
            return Ok(principal);
        };
        let key = self.read_key(cached.id).await?.ok_or_else(invalid)?;
        self.require_valid(&key).await?;
        Ok(Principal { key: Some(key), is_cached: false, ..principal })
    }

    /// Refuses if a caller's key has been revoked since it was checked.
    pub async fn check_again(&self, principal: &Principal) -> Result {
        let Some(key) = &principal.key else { return Ok(()) };
        let Some(key) = Box::pin(self.read_key(key.id)).await? else { return Ok(()) };
        self.require_valid(&key).await
    }

    async fn require_valid(&self, key: &Key) -> Result {
        access::require_valid(key, self.member(key.member).await?.as_ref(), self.log.clock.now())
    }

    /// The member that a session or a link is for, if it is for one.
    pub async fn member(&self, id: Option<MemberId>) -> Result<Option<Member>> {
        let Some(id) = id else { return Ok(None) };
        Ok(Box::pin(Member::find(&self.log.db, id)).await?)
    }
}
