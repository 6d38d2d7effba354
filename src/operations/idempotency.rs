//! Writing through the log, once for each idempotency key.

use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering},
};

use jobledger_projections::Need;
use jobledger_schema::event::{By, KeyScope, Record};
use serde::Serialize;
use serde_json::Value;

use super::{
    Context,
    arguments::{bytes_held, excerpt},
    fingerprint,
    input::Label,
    passes::Held,
    refusal::render,
    reply::{Reply, success},
};
use crate::{
    log::{
        Answer, Command, Earlier, Idempotency, Outcome,
        answers::{self, FirstCall, FirstUse},
        contents::Contents,
    },
    rules::{Code, Decision, Refusal, Result},
};

const HEADER: &str = "Idempotency-Key";

/// What a write answers.
pub trait Written: Serialize + Sized + Send {
    /// The object that `event` made or changed, as it is now. This answers a repeat that comes after
    /// the kept answer has expired.
    fn recall(call: &Context, event: Record) -> impl Future<Output = Result<Self>> + Send;

    /// An answer that binds no key is sent as it is, so it alone may echo the caller's JSON.
    fn answer(&self, status: u16) -> Answer {
        Answer { status, body: success(self), binds: true }
    }
}

impl Context {
    /// Loads `needs` under the log's lock and runs `decide` there, unless this call repeats another.
    pub async fn write<T: Written>(
        self: &Arc<Self>,
        needs: Vec<Need>,
        decide: impl FnOnce(&mut Decision, &Context) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        self.write_holding(0, needs, decide).await
    }

    /// [`Self::write`], for a `decide` that holds `bytes` more than the call's arguments.
    pub async fn write_holding<T: Written>(
        self: &Arc<Self>,
        bytes: usize,
        needs: Vec<Need>,
        decide: impl FnOnce(&mut Decision, &Context) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        let idempotency = self.idempotency()?;
        // Refused only if the call is no repeat: a retry may name a file as it was then.
        let files_usable = self.require_files_usable().await;
        let decide = |decision: &mut Decision, call: &Context| {
            files_usable.and_then(|()| decide(decision, call))
        };
        let call = self.clone();
        let decide = move |decision: &mut Decision| match decide(decision, &call) {
            Ok(object) => Ok(object.answer(call.operation.status)),
            Err(fault) if fault.status >= 500 => Err(fault),
            Err(refusal) => {
                let body = render(&call.node, call.id, &refusal, Some(&call));
                // Any other refusal asks for a change and a retry, so it leaves the key unused.
                Ok(Answer { status: refusal.status, body, binds: refusal.status == 409 })
            }
        };
        match self.submit(bytes, needs, idempotency, decide).await? {
            Outcome::Answered(answer, contents) => self.send(answer, contents).await,
            Outcome::Repeated(earlier) => Box::pin(self.repeat(&earlier)).await,
        }
    }

    async fn submit(
        &self,
        bytes: usize,
        needs: Vec<Need>,
        idempotency: Option<Idempotency>,
        decide: impl FnOnce(&mut Decision) -> Result<Answer> + Send + 'static,
    ) -> Result<Outcome> {
        let (origin, bytes) = (self.origin(), bytes + bytes_held(&self.arguments));
        self.reached_the_writer.store(true, Ordering::Relaxed);
        let command = Command { origin, needs, idempotency, bytes, decide: Box::new(decide) };
        self.log().writer.submit(command).await
    }

    async fn send<T>(&self, answer: Answer, contents: Contents) -> Result<Reply<T>> {
        let body = match answer.has_quotes() {
            true => contents.fill(&self.log().db, answer.body).await?,
            false => answer.body,
        };
        Ok(Reply::json(answer.status, body))
    }

    fn key_argument(&self) -> Option<&str> {
        self.arguments.get("key").filter(|_| self.operation.takes_key)?.as_str().map(str::trim)
    }

    pub fn idempotency(&self) -> Result<Option<Idempotency>> {
        let header = self.idempotency_key.clone().map(Label::new).transpose();
        let refuse = |cause| Refusal::invalid(HEADER, format!("{HEADER} is not valid: {cause}."));
        let mut keys = Vec::from_iter(header.map_err(refuse)?.map(|key| key.0));
        keys.extend(self.key_argument().map(String::from));
        keys.dedup();
        // A link has no key id to give it a space of its own.
        if let Some(holder) = self.held().map(Held::name) {
            keys.iter_mut().for_each(|key| *key = format!("{holder}/{key}"));
        }
        let scope = match self.origin().by {
            By::Buyer => KeyScope::Buyer,
            By::Operator | By::Owner => KeyScope::Seller,
            _ => KeyScope::Actor,
        };
        if keys.is_empty() {
            return Ok(None);
        }
        let fingerprint = fingerprint::of(self.operation, &self.compared())?;
        Ok(Some(Idempotency { scope, keys, fingerprint }))
    }

    /// The `key` argument is left out: it means the same whether it comes there or as the header.
    fn compared(&self) -> fingerprint::Arguments<'_> {
        let arguments = self.arguments.iter().map(|(name, it)| (name.as_str(), Cow::Borrowed(it)));
        let compared = arguments.filter(|(name, _)| !self.operation.takes_key || *name != "key");
        let bytes = self.upload.as_ref().and_then(|it| it.sha256.get().cloned()).map(Value::from);
        compared.chain(bytes.map(|sha256| ("file", Cow::Owned(sha256)))).collect()
    }

    /// Answers a call whose key is already in use: as the first was answered, if it is the same call.
    async fn repeat<T: Written>(&self, earlier: &[Option<Earlier>]) -> Result<Reply<T>> {
        let mut idempotency = self.idempotency()?.ok_or_else(|| Refusal::fault("no key"))?;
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
        let answer = match (answer, event) {
            (Some(answer), _) => answer,
            (None, Some(event)) => T::recall(self, event).await?.answer(self.operation.status),
            (None, None) => return Err(Refusal::fault("a key's first use left no trace")),
        };

        // A new header that came along with a used `key` now stands for the same answer.
        let mut is_unused = earlier.iter().map(Option::is_none);
        idempotency.keys.retain(|_| is_unused.next() == Some(true));
        if !idempotency.keys.is_empty() {
            let answer = answer.clone();
            self.submit(0, Vec::new(), Some(idempotency), |_| Ok(answer)).await?;
        }
        let reply = self.send(answer, Contents::default()).await?;
        Ok(reply.replaying(first.request))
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

fn differs(name: &str) -> Refusal {
    let name = excerpt(name);
    reused(&name, &format!("with a different body: {name} differs"))
}

fn reused(param: &str, how: &str) -> Refusal {
    let reason = format!(
        "This {HEADER} was first sent {how}. To retry, send the first call unchanged. \
         A fresh key makes a second call, on top of the first."
    );
    Refusal::new(Code::KeyReused, reason).param(param)
}
