//! Writing through the log, once for each idempotency key.

use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering},
};

use jobledger_projections::bindings::KeySlots;
use jobledger_schema::event::{By, Content, KeyScope, Record};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Context,
    arguments::{bytes_held, excerpt},
    fingerprint,
    input::Label,
    passes::Held,
    refusal::render,
    reply::{Body, Reply, success},
};
use crate::{
    log::{
        Answer, Command, Decided, Earlier, Idempotency, Outcome,
        answers::{self, FirstCall, FirstUse},
        contents::Contents,
    },
    rules::{Code, Decision, Error, Refusal, Result, Rule},
};

const HEADER: &str = "Idempotency-Key";
const COST: &str = "cost_usd";
const CONFLICT: u16 = 409;

/// What a write answers.
pub trait Written: Serialize + Sized + Send + 'static {
    /// The object that `event` made or changed, as it is now. This answers a repeat that comes after
    /// the kept answer has expired.
    fn recall(call: &Context, event: Record) -> impl Future<Output = Result<Self>> + Send;

    /// Whether it uses up the call's idempotency keys, and is kept for a repeat. One that is kept must
    /// not echo the caller's JSON, which would be searched for quotes.
    fn is_final(&self) -> bool {
        true
    }
}

impl Context {
    /// Runs `rule` under the log's lock, and then `answer` on what it leaves, unless this call repeats
    /// another.
    pub async fn write<R: 'static, T: Written>(
        self: &Arc<Self>,
        rule: Rule<R>,
        answer: impl Fn(&mut Decision, &Context, R) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        self.write_holding(0, rule, answer).await
    }

    /// [`Self::write`], for a command that holds `bytes` more than the call's arguments.
    pub async fn write_holding<R: 'static, T: Written>(
        self: &Arc<Self>,
        bytes: usize,
        rule: Rule<R>,
        answer: impl Fn(&mut Decision, &Context, R) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        let idempotency = self.idempotency()?;
        // Refused only if the call is no repeat: a retry may name a file as it was then.
        let files_usable = self.require_files_usable().await;
        let (call, keeper, has_key) = (self.clone(), self.clone(), idempotency.is_some());
        let rule = Rule::plain(move |_| files_usable.clone())
            .and(rule)
            .then(move |decision, result| answer(decision, &call, result))
            .settled()
            .then(move |_, result| {
                let kept = if has_key { keeper.to_keep(&result) } else { None };
                // What is kept is all that a caller of JSON needs, and the object is cheaper to drop here.
                let is_needed = kept.is_none() || !keeper.takes_json;
                let result = result.map(|object| is_needed.then_some(object));
                Ok(Decided::new(result, keeper.take_quotes(), kept))
            });
        let db = &self.log().db;
        match self.submit(bytes, idempotency, rule).await? {
            Outcome::Decided(mut decided, contents) => {
                let (kept, quotes) = (decided.kept.take(), std::mem::take(&mut decided.quotes));
                match (decided.into_result()?, kept) {
                    (Some(object), _) => {
                        contents.fill(db, &[quotes]).await.and(Ok(Reply::Object(object)))
                    }
                    (None, kept) => {
                        let json = kept.map(|answer| answer.body).unwrap_or_default();
                        contents
                            .fill_kept(db, &json)
                            .await
                            .map(|json| Reply::Body(Body::Json(json)))
                    }
                }
                .map_err(Error::from)
            }
            Outcome::Repeated(earlier) => Box::pin(self.repeat(&earlier)).await,
        }
    }

    /// For a refusal that a handler found by itself, over something that may have changed since a first
    /// call: a repeat of that call gets its answer instead.
    pub async fn refuse_unless_repeated<T: Written>(
        self: &Arc<Self>,
        error: Error,
    ) -> Result<Reply<T>> {
        self.write(Rule::plain(move |_| Err(error.clone())), |_, _, never: T| Ok(never)).await
    }

    /// Any refusal but a conflict asks for a change and a retry, so it leaves the key unused.
    fn to_keep(&self, result: &Result<impl Written, Refusal>) -> Option<Answer> {
        match result {
            Ok(object) => object.is_final().then(|| self.success(object)),
            Err(refusal) => (refusal.code.status() == CONFLICT).then(|| Answer {
                status: CONFLICT,
                body: render(&self.node, self.id, &Error::Refused(refusal.clone()), Some(self)),
            }),
        }
    }

    fn success(&self, object: &impl Written) -> Answer {
        Answer { status: self.operation.status, body: success(object) }
    }

    async fn submit(
        &self,
        bytes: usize,
        idempotency: Option<Idempotency>,
        rule: Rule<Decided>,
    ) -> Result<Outcome> {
        let (origin, bytes) = (self.origin(), bytes + bytes_held(&self.arguments));
        self.reached_the_writer.store(true, Ordering::Relaxed);
        self.log()
            .writer
            .submit(Command { origin, rule, idempotency, bytes, is_a_fence: false })
            .await
    }

    fn key_argument(&self) -> Option<&str> {
        self.arguments.get("key").filter(|_| self.operation.takes_key)?.as_str().map(str::trim)
    }

    pub fn idempotency(&self) -> Result<Option<Idempotency>> {
        let header = self.idempotency_key.clone().map(Label::new).transpose();
        let refuse = |cause| Error::invalid(HEADER, format!("{HEADER} is not valid: {cause}."));
        let mut keys = Vec::from_iter(header.map_err(refuse)?.map(|key| key.0));
        keys.extend(self.key_argument().map(String::from));
        keys.dedup();
        // A link has no key id to give it a space of its own.
        if let Some(holder) = self.held().map(Held::name) {
            keys.iter_mut().for_each(|key| *key = format!("{holder}/{key}"));
        }
        let origin = self.origin();
        let scope = match origin.by {
            _ if self.operation.is_private => KeyScope::Actor,
            By::Buyer => KeyScope::Buyer,
            By::Operator | By::Owner => KeyScope::Seller,
            _ => KeyScope::Actor,
        };
        if keys.is_empty() {
            return Ok(None);
        }
        let fingerprint = fingerprint::of(self.operation, &self.compared())?;
        let slots = keys.iter().map(|it| KeySlots::of(scope, origin.buyer, origin.key, it));
        Ok(Some(Idempotency { scope, slots: slots.collect(), keys, fingerprint }))
    }

    /// The `key` argument is left out: it means the same whether it comes there or as the header.
    fn compared(&self) -> fingerprint::Arguments<'_> {
        // A buyer's proof shows a delivery's fingerprint. With the claim's id, equal costs do not look alike.
        let cost =
            self.arguments.get(COST).filter(|it| it.is_number() && self.operation.noun() == "work");
        let masked =
            |value: &Value| Cow::Owned(self.log().secrets.mask(&fingerprint::digest(value)).into());
        let arguments = self.arguments.iter().map(|(name, value)| {
            let compared = match name.as_str() {
                COST if cost.is_some() => masked(&json!([self.arguments.get("id"), value])),
                _ if value.is_object() && self.operation.is_write_only(name) => masked(value),
                _ => Cow::Borrowed(value),
            };
            (name.as_str(), compared)
        });
        let arguments =
            arguments.chain(cost.map(|_| (Content::COST_IS_MASKED, Cow::Owned(true.into()))));
        let compared = arguments.filter(|(name, _)| !self.operation.takes_key || *name != "key");
        let bytes = self.upload.as_ref().and_then(|it| it.sha256.get().cloned()).map(Value::from);
        compared.chain(bytes.map(|sha256| ("file", Cow::Owned(sha256)))).collect()
    }

    /// Answers a call whose key is already in use: as the first was answered, if it is the same call.
    async fn repeat<T: Written>(&self, earlier: &[Option<Earlier>]) -> Result<Reply<T>> {
        let mut idempotency = self.idempotency()?.ok_or_else(|| Error::fault("no key"))?;
        let mut uses = Vec::new();
        for &earlier in earlier.iter().flatten() {
            let first = answers::first_use(self.log(), earlier).await?;
            let first =
                first.ok_or_else(|| reused(HEADER, "for a call whose answer is no longer kept"))?;
            self.require_same(&first.call)?;
            uses.push(first);
        }
        // The header comes first. Beside a used one, a `key` that is new or another job's is a
        // different body: it could not be bound for good, since a repeat appends nothing.
        match earlier {
            [Some(_), None] => return Err(differs("key")),
            [Some(Earlier::Event(one)), Some(Earlier::Event(other))] if one != other => {
                return Err(differs("key"));
            }
            _ => {}
        }
        // Where both are used, `key` says which job is meant.
        let FirstUse { call: first, answer, event } = uses.swap_remove(uses.len() - 1);
        let mut answer = match (answer, event) {
            (Some(answer), _) => answer,
            (None, Some(event)) => self.success(&T::recall(self, event).await?),
            (None, None) => return Err(Error::fault("a key's first use left no trace")),
        };

        // A new header that came along with a used `key` now stands for the same answer.
        let all = idempotency.keys.into_iter().zip(idempotency.slots).zip(earlier);
        (idempotency.keys, idempotency.slots) =
            all.filter_map(|(key, earlier)| earlier.is_none().then_some(key)).unzip();
        if !idempotency.keys.is_empty() {
            let kept = Some(answer.clone());
            let keep = Rule::plain(move |_| Ok(Decided::new(Ok(()), Vec::new(), kept.clone())));
            self.submit(0, Some(idempotency), keep).await?;
        }
        // A recalled object's are in its JSON now.
        drop(self.take_quotes());
        if !answer.is_refusal() {
            answer.body = Contents::default().fill_kept(&self.log().db, &answer.body).await?;
        }
        Ok(Reply::Repeated { answer, first: first.request })
    }

    fn require_same(&self, first: &FirstCall) -> Result {
        if first.operation != self.operation.name {
            return Err(reused(HEADER, &format!("to {}", first.operation)));
        }
        let Some(before) = &first.fingerprint else { return Ok(()) };
        let different = fingerprint::difference(self.operation, &self.compared(), before)?;
        different.map_or(Ok(()), |name| Err(differs(&name)))
    }
}

fn differs(name: &str) -> Error {
    let name = excerpt(name);
    reused(&name, &format!("with a different body: {name} differs"))
}

/// Whether the reason of a `key_reused` is this module's, and not about a reference or an external id.
pub fn is_about_the_key(reason: &str) -> bool {
    reason.starts_with(&format!("This {HEADER} "))
}

fn reused(param: &str, how: &str) -> Error {
    let reason = format!(
        "This {HEADER} was first sent {how}. To retry, send the first call unchanged. \
         A fresh key makes a second call, on top of the first."
    );
    Error::refused(Code::KeyReused, reason).param(param)
}
