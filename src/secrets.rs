//! Everything that is derived from `JOBLEDGER_SECRET`.
//!
//! The database holds only ids and nonces, so a dump opens no door. The price is that the secret must
//! be backed up apart from it: without the secret, every key has to be issued again.

use anyhow::ensure;
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use ed25519_dalek::{Signer, SigningKey};
use hmac::{Hmac, KeyInit, Mac};
use jobledger_schema::{
    BuyerId, Derivation, LedgerId, Seq, ValueDigest, event::facts::SecretRotated,
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

const SECRET_CHARACTERS_MIN: usize = 32;
const NONCE_BYTES: usize = 24;

struct Secret {
    /// Names it in the log, and says nothing of it.
    id: String,
    mac: Hmac<Sha256>,
    cipher: XChaCha20Poly1305,
}

/// Length prefixes keep two different lists of parts from ever reading the same.
fn mac_of(mac: &Hmac<Sha256>, parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = mac.clone();
    for part in parts {
        mac.update(&(part.len() as u64).to_be_bytes());
        mac.update(part);
    }
    mac.finalize().into_bytes().into()
}

impl Secret {
    fn new(text: &str) -> Self {
        let mac = Hmac::new_from_slice(text.as_bytes()).expect("HMAC takes a key of any length");
        Self {
            id: hex::encode(&mac_of(&mac, &[b"id"])[..8]),
            cipher: XChaCha20Poly1305::new(&mac_of(&mac, &[b"answers"]).into()),
            mac,
        }
    }

    fn checkpoint_key(&self, ledger: LedgerId) -> SigningKey {
        SigningKey::from_bytes(&mac_of(&self.mac, &[Uuid::from(ledger).as_bytes(), b"checkpoints"]))
    }
}

/// The first half of a SHA-256. It takes no secret.
pub fn short_digest(text: &str) -> [u8; 16] {
    let hash = Sha256::digest(text);
    std::array::from_fn(|index| hash[index])
}

/// What a checkpoint key signs to hand over to the next.
pub fn rotation_statement(ledger: LedgerId, next_key: &str) -> String {
    format!("jobledger rotation 1\n{ledger}\n{next_key}\n")
}

/// The current secret, then earlier ones that still verify what they issued.
pub struct Secrets(Vec<Secret>);

impl Secrets {
    pub fn new<'a>(
        current: &'a str,
        old: impl IntoIterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let current = current.trim();
        ensure!(
            current.len() >= SECRET_CHARACTERS_MIN,
            "JOBLEDGER_SECRET must be at least {SECRET_CHARACTERS_MIN} random characters; \
             `openssl rand -hex 32` makes one"
        );
        let old = old.into_iter().map(str::trim).filter(|text| !text.is_empty());
        Ok(Self([current].into_iter().chain(old).map(Secret::new).collect()))
    }

    /// A value for `JOBLEDGER_SECRET`.
    pub fn generate() -> String {
        hex::encode(rand::random::<[u8; 32]>())
    }

    fn current(&self) -> &Secret {
        &self.0[0]
    }

    fn find(&self, id: &str) -> Option<&Secret> {
        self.0.iter().find(|secret| secret.id == id)
    }

    pub fn current_id(&self) -> &str {
        &self.current().id
    }

    /// What to log when a credential is issued.
    pub fn new_derivation(&self) -> Derivation {
        Derivation { secret_id: self.current_id().into(), nonce: rand::random() }
    }

    /// The secret bytes of object `id`, unless they came from a secret that this server lacks.
    pub fn derive(
        &self,
        ledger: LedgerId,
        purpose: &str,
        id: impl Into<Uuid>,
        derivation: &Derivation,
    ) -> Option<[u8; 32]> {
        let (ledger, id) = (Uuid::from(ledger), id.into());
        let parts = [ledger.as_bytes(), purpose.as_bytes(), id.as_bytes(), &derivation.nonce];
        Some(mac_of(&self.find(&derivation.secret_id)?.mac, &parts))
    }

    /// A MAC of `statement` under each secret, the current one first. It is for what is never logged.
    pub fn signatures(
        &self,
        ledger: LedgerId,
        purpose: &str,
        statement: &[u8],
    ) -> impl Iterator<Item = [u8; 32]> {
        let ledger = Uuid::from(ledger);
        self.0
            .iter()
            .map(move |it| mac_of(&it.mac, &[ledger.as_bytes(), purpose.as_bytes(), statement]))
    }

    /// Stands for `text` where it is compared, and lets nobody without the secret test a guess at it.
    pub fn mask(&self, text: &str) -> String {
        hex::encode(mac_of(&self.current().mac, &[b"mask", text.as_bytes()]))
    }

    /// What stands for a buyer's subject in the log: one digest for each secret, newest first.
    /// They change with the buyer's latest erasure, so nothing after it leads back to what it erased.
    pub fn subject_digests(
        &self,
        (buyer, erased_seq): (BuyerId, Option<Seq>),
        kind: &str,
        value: &str,
    ) -> Vec<ValueDigest> {
        let (buyer, era) = (Uuid::from(buyer), erased_seq.unwrap_or(0).to_be_bytes());
        let parts =
            [b"subject".as_slice(), buyer.as_bytes(), &era, kind.as_bytes(), value.as_bytes()];
        let macs = self.0.iter().map(|secret| mac_of(&secret.mac, &parts));
        macs.map(|mac| Uuid::from_bytes(std::array::from_fn(|index| mac[index])).into()).collect()
    }

    pub fn checkpoint_public_key(&self, ledger: LedgerId) -> String {
        hex::encode(self.current().checkpoint_key(ledger).verifying_key())
    }

    /// The handover from secret `previous` to the current one, if this server has both.
    pub fn rotation(&self, ledger: LedgerId, previous: &str) -> Option<SecretRotated> {
        let public_key = self.checkpoint_public_key(ledger);
        let (_, signature) =
            self.sign(ledger, previous, &rotation_statement(ledger, &public_key))?;
        Some(SecretRotated { secret_id: self.current_id().into(), public_key, signature })
    }

    /// A secret's public key and its signature in hex, if this server has that secret.
    pub fn sign(
        &self,
        ledger: LedgerId,
        secret_id: &str,
        statement: &str,
    ) -> Option<([u8; 32], String)> {
        let key = self.find(secret_id)?.checkpoint_key(ledger);
        Some((
            key.verifying_key().to_bytes(),
            hex::encode(key.sign(statement.as_bytes()).to_bytes()),
        ))
    }

    /// Encrypts `text` so that it opens only for the same `place`.
    pub fn seal(&self, place: &[u8], text: &[u8]) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let sealed =
            self.current().cipher.encrypt(&nonce.into(), Payload { msg: text, aad: place });
        [nonce.as_slice(), &sealed.expect("an answer is far below the cipher's limit")].concat()
    }

    pub fn open(&self, place: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        open_with(&self.0, place, sealed)
    }

    /// Seals again what only an old secret opens.
    pub fn reseal(&self, place: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        Some(self.seal(place, &open_with(&self.0[1..], place, sealed)?))
    }
}

fn open_with(secrets: &[Secret], place: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    secrets.iter().find_map(|it| it.cipher.decrypt(nonce.into(), Payload { msg, aad: place }).ok())
}

#[cfg(test)]
mod tests {
    use jobledger_schema::Id;

    use super::*;

    const OLD: &str = "an old secret, long enough to be one";
    const NEW: &str = "a new secret, long enough to be one too";

    #[test]
    fn what_an_old_secret_issued_works_only_while_it_is_listed() {
        let (ledger, id) = (LedgerId::random(), Uuid::from_u128(7));
        let before = Secrets::new(OLD, []).unwrap();
        let derivation = before.new_derivation();
        let derived = before.derive(ledger, "key", id, &derivation).unwrap();
        let sealed = before.seal(b"here", b"answer");

        let during = Secrets::new(NEW, [OLD]).unwrap();
        assert_eq!(during.derive(ledger, "key", id, &derivation), Some(derived));
        assert_eq!(during.open(b"here", &sealed).unwrap(), b"answer");

        let after = Secrets::new(NEW, []).unwrap();
        assert_eq!(after.derive(ledger, "key", id, &derivation), None);
        assert_eq!(after.open(b"here", &sealed), None);
    }

    #[test]
    fn a_sealed_answer_opens_only_in_its_own_place() {
        let secrets = Secrets::new(OLD, []).unwrap();
        assert_eq!(secrets.open(b"elsewhere", &secrets.seal(b"here", b"answer")), None);
    }

    #[test]
    fn a_short_secret_is_refused() {
        assert!(Secrets::new("hunter2", []).is_err());
    }
}
