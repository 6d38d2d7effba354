//! The tokens of people who have no key: an ask's link, a delegated key, a cap's link and a top-up's.
//!
//! Each is a prefix, the id of what it opens and a MAC, as a key is. None is stored anywhere: the
//! buyer's view of a job derives the link again each time.

use jobledger_projections::{Row, asks::Ask, jobs::Job, keys::Key};
use jobledger_schema::{AskId, BuyerId, Cents, Derivation, KeyId, Timestamp};
use uuid::{Uuid, fmt::Simple};

use super::{
    Context, Node,
    credentials::{Caller, MAC_BYTES, Principal, is_same},
};
use crate::rules::{Code, Error, Result, asks::Pass, caps, codes, topups};

const LINK: &str = "lnk_";
const DELEGATED: &str = "dlg_";
const CAP: &str = "cap_";
const TOPUP: &str = "top_";

#[derive(Debug, Clone)]
pub enum Held {
    Ask(Pass),
    Cap(caps::Link),
    Topup(topups::Link),
}

impl Held {
    /// Tells its holder from any other's.
    pub fn name(&self) -> String {
        match self {
            Self::Ask(pass) => pass.ask().map_or_else(|| "sandbox".into(), |ask| ask.to_string()),
            Self::Cap(caps::Link { key, .. }) | Self::Topup(topups::Link { key, .. }) => {
                key.to_string()
            }
        }
    }

    fn into_principal(self, buyer: Option<BuyerId>) -> Principal {
        let caller = match self {
            Self::Ask(Pass::Link { .. }) | Self::Cap(_) | Self::Topup(_) => Caller::Party,
            Self::Ask(Pass::Delegated { .. } | Pass::Sandbox) => Caller::Delegate,
        };
        Principal {
            caller,
            buyer,
            key: None,
            is_cached: false,
            held: Some(self),
            token_expires_at: None,
        }
    }
}

pub fn is_pass(token: &str) -> bool {
    [LINK, DELEGATED, CAP, TOPUP].iter().any(|prefix| token.starts_with(prefix))
}

/// Each of these is `None` if it came from a server secret that this node lacks.
impl Node {
    fn derive(&self, purpose: &str, id: Uuid, derivation: &Derivation) -> Option<[u8; 32]> {
        let ledger = self.log.catalog.get().identity.as_ref()?.ledger;
        self.log.secrets.derive(ledger, purpose, id, derivation)
    }

    /// The MAC covers `terms`, which follow it.
    fn token(&self, prefix: &str, id: Uuid, from: &Derivation, terms: &str) -> Option<String> {
        let mac = self.derive(&format!("{prefix}{terms}"), id, from)?;
        Some(format!("{prefix}{}{}{terms}", id.simple(), hex::encode(&mac[..MAC_BYTES])))
    }

    pub fn link_token(&self, ask: AskId, link: &Derivation) -> Option<String> {
        self.token(LINK, ask.into(), link, "")
    }

    pub fn delegated_key(&self, ask: &Ask) -> Option<String> {
        self.token(DELEGATED, ask.id.into(), &ask.delegate.as_ref()?.derivation, "")
    }

    pub fn cap_token(&self, key: &Key, link: caps::Link) -> Option<String> {
        let terms = format!("-{}-{}-{}", link.raises, link.expires_at.millis(), link.order.0);
        self.token(CAP, key.id.into(), &key.derivation, &terms)
    }

    pub fn topup_token(&self, key: &Key, link: topups::Link) -> Option<String> {
        let terms = format!("-{}-{}-{}", link.asked.0, link.expires_at.millis(), link.order.0);
        self.token(TOPUP, key.id.into(), &key.derivation, &terms)
    }

    /// The digits of a one-time code for an ask or a key.
    pub fn code(&self, id: Uuid, derivation: &Derivation) -> Option<String> {
        let number = u64::from_be_bytes(*self.derive("code", id, derivation)?.first_chunk()?);
        Some(format!("{:01$}", number % 10_u64.pow(codes::DIGITS as u32), codes::DIGITS))
    }
}

impl Node {
    /// A link that was replaced, used or left to expire is let in, so that its operation can say which.
    pub async fn authenticate_pass(&self, token: &str) -> Result<Principal> {
        let id = token.get(LINK.len()..LINK.len() + Simple::LENGTH).map(Uuid::try_parse);
        let held = match id {
            Some(Ok(id)) if token.starts_with(CAP) || token.starts_with(TOPUP) => {
                self.keys_link(id.into(), token).await?
            }
            Some(Ok(id)) if is_pass(token) => self.ask_pass(id.into(), token).await?,
            _ => None,
        };
        let reason = match token.starts_with(DELEGATED) {
            true => "This delegated key is mistyped or was replaced.",
            false => "This link is not valid. Check that all of it was copied.",
        };
        let principal = held.map(|(held, buyer)| held.into_principal(buyer));
        principal.ok_or_else(|| Error::refused(Code::KeyInvalid, reason))
    }

    async fn ask_pass(&self, id: AskId, token: &str) -> Result<Option<(Held, Option<BuyerId>)>> {
        let Some(ask) = Ask::find(&self.log.db, id).await? else { return Ok(None) };
        let is_it = |expected: Option<String>| expected.is_some_and(|it| is_same(&it, token));
        let pass = if is_it(self.delegated_key(&ask)) {
            ask.delegate.map(|it| Pass::Delegated { ask: id, derivation: it.derivation })
        } else {
            let mut links = [ask.link].into_iter().chain(ask.replaced_links);
            let link = links.find(|link| is_it(self.link_token(id, link)));
            link.map(|derivation| Pass::Link { ask: id, derivation })
        };
        let Some(pass) = pass else { return Ok(None) };
        Ok(Some((Held::Ask(pass), Job::find(&self.log.db, ask.job).await?.map(|job| job.buyer))))
    }

    async fn keys_link(&self, id: KeyId, token: &str) -> Result<Option<(Held, Option<BuyerId>)>> {
        let genuine = |key: &Key| {
            let mut terms = token.split('-').skip(1).map(|it| it.parse::<i64>().ok());
            let (first, millis, cents) = (terms.next()??, terms.next()??, terms.next()??);
            let (expires_at, order) = (Timestamp::from_millis(millis), Cents(cents));
            let (expected, held) = if token.starts_with(CAP) {
                let link =
                    caps::Link { key: id, raises: first.try_into().ok()?, expires_at, order };
                (self.cap_token(key, link)?, Held::Cap(link))
            } else {
                let link = topups::Link { key: id, asked: Cents(first), expires_at, order };
                (self.topup_token(key, link)?, Held::Topup(link))
            };
            is_same(&expected, token).then_some((held, key.buyer))
        };
        Ok(self.read_key(id).await?.as_deref().and_then(genuine))
    }

    pub fn sandbox_delegate(&self) -> Result<Principal> {
        let reason = "x-services-test-dlg stands in for a delegated key under jobledger dev only.";
        let stand_in =
            self.key_of_the_keyless.map(|_| Held::Ask(Pass::Sandbox).into_principal(None));
        stand_in.ok_or_else(|| Error::refused(Code::KeyInvalid, reason))
    }
}

impl Context {
    pub fn held(&self) -> Option<&Held> {
        self.principal.as_ref()?.held.as_ref()
    }

    /// The caller's pass, for a call about ask `id`. A cap's link reaches no ask.
    pub fn pass(&self, id: AskId) -> Result<Pass> {
        let Some(Held::Ask(pass)) = self.held() else { return Err(Error::not_found(id)) };
        Ok(pass.clone())
    }

    /// The caller's link, if it is for this key's cap.
    pub fn cap_link(&self, key: KeyId) -> Result<caps::Link> {
        match self.held() {
            Some(Held::Cap(link)) if link.key == key => Ok(*link),
            _ => Err(Error::not_found(key).param("key")),
        }
    }
}
