//! The path of one call: who, whether they may, which version, then the operation's handler.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
};

use jobledger_projections::catalog::{Catalog, Edition};
use jobledger_schema::{
    BuyerId, Id, KeyId, RequestId, Seq, Timestamp,
    event::{By, Quote},
};
use jobledger_webhooks::dispatcher::Sender;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    AnyOperation, Body, Credential, Operation, Registry,
    admission::{Entry, Gate},
    arguments::excerpt,
    capacity::{Holder, Limits, Pool, Share, Taken},
    credentials::Principal,
    key_cache::KeyCache,
    operation::run,
    ranges::WantedRange,
    refusal::render,
    reply::{Encoded, Reply},
    tools::ToolsCache,
    upload::Upload,
};
use crate::{
    log::{Head, Log, Subscription, key_uses::KeyUses, readers::Followers},
    mail::Mailer,
    rules::{Code, Error, Flaw, Origin, Result, access},
    stripe::Stripe,
};

/// What every call on this node shares.
pub struct Node {
    pub registry: Registry,
    pub log: Log,
    pub mailer: Mailer,
    pub stripe: Option<Stripe>,
    /// The base of links, with no final slash.
    pub public_url: String,
    /// Set once the node is shutting down: waits end early.
    pub draining: CancellationToken,
    /// Of webhooks. Its guard says where they may go.
    pub sender: Sender,
    /// Whether it runs the sandbox's worker.
    pub simulates: bool,
    /// Under `dev`, the sandbox buyer's key.
    pub key_of_the_keyless: Option<KeyId>,
    pub keys: KeyCache,
    pub key_uses: KeyUses,
    pub followers: Followers,
    /// Where streams run: not an HTTP worker, where rendering history would hold up other calls.
    pub runtime: Handle,
    pub tools: ToolsCache,
    pub gate: Gate,
}

/// What the frame of every page needs.
pub struct Site {
    pub brand: String,
    /// The public URL's path, with no final slash.
    pub base: String,
}

impl Node {
    pub fn new(
        (registry, log): (Registry, Log),
        (mailer, stripe): (Mailer, Option<Stripe>),
        public_url: &str,
        sender: Sender,
        limits: Limits,
        simulates: bool,
        key_of_the_keyless: Option<KeyId>,
    ) -> Arc<Self> {
        let public_url = public_url.trim_end_matches('/').into();
        let (draining, keys, key_uses, followers) = Default::default();
        Arc::new(Self {
            registry,
            log,
            mailer,
            stripe,
            public_url,
            draining,
            sender,
            simulates,
            key_of_the_keyless,
            keys,
            key_uses,
            followers,
            runtime: Handle::current(),
            tools: ToolsCache::default(),
            gate: Gate::new(limits),
        })
    }

    pub fn site(&self) -> Site {
        let brand = self.log.catalog.get().identity.as_ref().map(|it| it.brand.clone());
        let base = Url::parse(&self.public_url).map(|url| url.path().trim_end_matches('/').into());
        Site { brand: brand.unwrap_or_default(), base: base.unwrap_or_default() }
    }

    /// The catalog as the log has it now.
    pub async fn fresh_catalog(&self) -> Result<Arc<Catalog>> {
        let mut session = self.log.db.session().await?;
        let head = Head::decode(&session.query(Head::query()).await?)?;
        Ok(self.log.catalog.at(&head, &mut session).await?)
    }

    /// The answer to a request that reached no operation.
    pub fn refuse(&self, error: &Error) -> Response {
        let id = RequestId::random();
        let reply = Encoded::new(error.status(), Body::Json(render(self, id, error, None)));
        self.respond(id, None, self.share_of_the_keyless(), reply)
    }

    /// An answer that is a surface's own, such as a protocol's handshake.
    pub fn answer(&self, status: u16, body: Body) -> Response {
        self.respond(
            RequestId::random(),
            None,
            self.share_of_the_keyless(),
            Encoded::new(status, body),
        )
    }

    fn respond(
        &self,
        id: RequestId,
        pinned: Option<String>,
        share: Share,
        reply: Encoded,
    ) -> Response {
        let current = || Some(self.log.catalog.get().current().ok()?.settings.version.clone());
        Response {
            status: reply.status,
            // A refusal's body names its request, and a replay must not contradict it.
            id: reply.replay_of.flatten().filter(|_| reply.status >= 400).unwrap_or(id),
            version: pinned.or_else(current).unwrap_or_default(),
            is_replay: reply.replay_of.is_some(),
            body: reply.body,
            flaw: None,
            share,
        }
    }
}

pub struct Request {
    pub credential: Credential,
    pub version: Option<String>,
    pub idempotency_key: Option<String>,
    /// Path, query and body as one object. A surface that could not read them still asks, so that a
    /// stranger learns first that they are one.
    pub arguments: Result<Map<String, Value>>,
    pub upload: Option<Upload>,
    pub range: Option<WantedRange>,
}

impl Request {
    pub fn new(credential: Credential, arguments: Result<Map<String, Value>>) -> Self {
        Self {
            credential,
            version: None,
            idempotency_key: None,
            arguments,
            upload: None,
            range: None,
        }
    }
}

pub struct Response {
    pub status: u16,
    pub id: RequestId,
    pub version: String,
    pub is_replay: bool,
    pub body: Body,
    pub flaw: Option<Flaw>,
    /// What its unsent bytes and its connection count against.
    pub share: Share,
}

/// A call that has been let in.
pub struct Context {
    pub node: Arc<Node>,
    pub operation: &'static AnyOperation,
    pub id: RequestId,
    pub arguments: Map<String, Value>,
    /// `None` on a public operation.
    pub principal: Option<Principal>,
    pub pinned_version: Option<String>,
    pub idempotency_key: Option<String>,
    pub upload: Option<Upload>,
    pub range: Option<WantedRange>,
    pub reached_the_writer: AtomicBool,
    /// The `head_seq` in its answer, or 0.
    pub shown_head: AtomicI64,
    pub share: Share,
    /// Whether its answer goes out as JSON, and not to a page as an object.
    pub(super) takes_json: bool,
    pub(super) quotes: Mutex<Vec<Arc<Quote>>>,
    /// Kept here so that a command which outlives its caller in the writer's queue still holds it.
    place: Mutex<Option<Taken>>,
}

pub type Call = Arc<Context>;

/// Calls an operation for a surface that speaks JSON.
pub async fn call(
    node: &Arc<Node>,
    operation: &'static AnyOperation,
    request: Request,
) -> Response {
    let response = let_in(node, operation, (request, true), answer).await;
    let response =
        response.unwrap_or_else(|(error, share)| Response { share, ..node.refuse(&error) });
    node.log.metrics.count_call(operation.name, response.status);
    response
}

async fn answer(call: Call) -> Response {
    let reply = call.confirm(call.operation.handle(call.clone()).await).await;
    let place = call.place().take();
    let reply = reply.and_then(|it| Ok(Encoded { body: call.holding_room(it.body, place)?, ..it }));
    let flaw = reply.as_ref().err().and_then(|error| error.refusal()?.flaw);
    let reply = reply.unwrap_or_else(|error| {
        Encoded::new(error.status(), Body::Json(render(&call.node, call.id, &error, Some(&call))))
    });
    let version = call.pinned_version.clone();
    Response { flaw, ..call.node.respond(call.id, version, call.share.clone(), reply) }
}

impl<I: DeserializeOwned, O> Operation<I, O> {
    /// Calls it from inside the node: with the same admission as [`call`], and no JSON. With no
    /// `input`, it reads the request's arguments.
    pub async fn call(
        &'static self,
        node: &Arc<Node>,
        request: Request,
        input: Option<I>,
    ) -> Result<Reply<O>> {
        let answer = |call: Call| async move {
            let reply = call.confirm(run(self.handler, &call, input).await).await;
            let place = call.place().take();
            match reply? {
                Reply::Body(body) => call.holding_room(body, place).map(Reply::Body),
                reply => Ok(reply),
            }
        };
        let reply =
            let_in(node, self, (request, false), answer).await.unwrap_or_else(|(it, _)| Err(it));
        node.log
            .metrics
            .count_call(self.name, reply.as_ref().map_or_else(Error::status, |_| self.status));
        reply
    }
}

/// Runs `answer` in its caller's turn. A call that is kept out comes back with whose share it was.
async fn let_in<T, Answering: Future<Output = T>>(
    node: &Arc<Node>,
    operation: &'static AnyOperation,
    (request, takes_json): (Request, bool),
    answer: impl FnOnce(Call) -> Answering,
) -> Result<T, (Error, Share)> {
    let entry = node.enter(operation, &request.credential).await;
    let entry = entry.map_err(|error| (error, node.share_of_the_keyless()))?;
    let share = entry.share.clone();
    let admitted = pin!(async {
        let call = admit(node, operation, entry, request, takes_json).await;
        Ok(answer(call.map_err(|error| (error, share.clone()))?).await)
    });
    share.turns().taken_by(admitted).await
}

async fn admit(
    node: &Arc<Node>,
    operation: &'static AnyOperation,
    Entry { principal: sender, share, place }: Entry,
    request: Request,
    takes_json: bool,
) -> Result<Call> {
    let (mut principal, mut reader) = (None, None);
    match (operation.callers, sender) {
        (Some(callers), Some(mut found)) => {
            let is_allowed = found.may_call(operation);
            // Only a call that is on its way to the writer may trust the cache.
            if !is_allowed
                || operation.is_read()
                || operation.takes_bytes
                || request.arguments.is_err()
            {
                found = Box::pin(node.refresh(found)).await?;
            }
            if !is_allowed {
                let allowed: Vec<_> = callers.iter().map(|caller| caller.as_str()).collect();
                let (name, allowed) = (operation.name, allowed.join(", "));
                let yours = match found.token_expires_at {
                    Some(_) => "an OAuth access token, which is for MCP and files",
                    None => found.caller.as_str(),
                };
                let reason =
                    format!("{name} takes these credentials: {allowed}. Yours is: {yours}.");
                return Err(Error::refused(Code::NotAllowed, reason));
            }
            principal = Some(found);
        }
        (Some(_), None) if operation.makes_offers => {}
        (Some(_), None) => return Err(Error::fault("a call that needs a key came in with none")),
        (None, sender) => reader = sender.filter(|_| operation.describes_the_brand),
    }
    let pin_of_key = || principal.as_ref().or(reader.as_ref())?.key.as_ref()?.version.clone();
    let pinned_version = request.version.or_else(pin_of_key);
    if let Some(version) = &pinned_version
        && node.log.catalog.get().version(version).is_none()
    {
        edition(&*Box::pin(node.fresh_catalog()).await?, Some(version))?;
    }
    Ok(Arc::new(Context {
        node: node.clone(),
        operation,
        id: RequestId::random(),
        arguments: request.arguments?,
        // A stranger has no keys of their own, and must not use up or replay anyone else's.
        idempotency_key: request.idempotency_key.filter(|_| principal.is_some()),
        principal,
        pinned_version,
        upload: request.upload,
        range: request.range,
        reached_the_writer: AtomicBool::new(false),
        shown_head: AtomicI64::new(0),
        share,
        takes_json,
        quotes: Mutex::default(),
        place: Mutex::new(place),
    }))
}

/// The edition that `version` names, or the current one.
pub fn edition<'c>(catalog: &'c Catalog, version: Option<&str>) -> Result<&'c Edition> {
    let Some(version) = version else { return Ok(catalog.current()?) };
    catalog.version(version).ok_or_else(|| {
        let was_served = catalog.editions.iter().any(|it| it.settings.version == version);
        let lacks = if was_served { "has retired" } else { "has no" };
        let (version, served) = (excerpt(version), catalog.versions().join(", "));
        let reason = format!("This brand {lacks} version {version}. It serves {served}.");
        Error::refused(Code::VersionUnknown, reason).param("Services-Version")
    })
}

impl Context {
    pub fn log(&self) -> &Log {
        &self.node.log
    }

    /// The ledger's time.
    pub fn now(&self) -> Timestamp {
        self.log().clock.now()
    }

    /// The buyer that the caller is confined to. An operator has none.
    pub fn buyer(&self) -> Option<BuyerId> {
        self.principal.as_ref()?.key.as_ref()?.buyer
    }

    pub fn origin(&self) -> Origin {
        let principal = self.principal.as_ref();
        Origin {
            operation: self.operation.name,
            request: Some(self.id),
            by: principal.map_or(By::System, |it| it.caller.by()),
            key: principal.and_then(|it| Some(it.key.as_ref()?.id)),
            buyer: self.buyer(),
            member: principal.and_then(|it| it.key.as_ref()?.member),
        }
    }

    /// The edition that this call is pinned to, or the current one.
    pub fn edition<'c>(&self, catalog: &'c Catalog) -> Result<&'c Edition> {
        edition(catalog, self.pinned_version.as_deref())
    }

    /// A catalog that has the definition at `seq`, which another node may have published just now.
    pub async fn catalog_with(&self, seq: Seq) -> Result<Arc<Catalog>> {
        let known = self.log().catalog.get();
        if known.seq >= seq { Ok(known) } else { self.node.fresh_catalog().await }
    }

    /// Waits for news, and returns false if the deadline or a shutdown came first. A key that is
    /// revoked or expires meanwhile ends the wait with a refusal.
    pub async fn wait(&self, subscription: &Subscription, deadline: Instant) -> Result<bool> {
        if Instant::now() < deadline {
            self.trade_place(&self.share, Pool::Waits)?;
        }
        let has_news = Instant::now() < deadline
            && tokio::select! {
                () = subscription.changed() => true,
                () = sleep_until(deadline) => false,
                () = self.node.draining.cancelled() => false,
            };
        if let Some(principal) = self.principal.as_ref().filter(|_| subscription.saw_revocation()) {
            self.node.check_again(principal).await?;
        }
        self.require_unexpired().map(|()| has_news)
    }

    /// Lets a handler's reply stand, unless the key was only cached and has since stopped.
    async fn confirm<T>(&self, reply: Result<T>) -> Result<T> {
        let cached = self.principal.as_ref().filter(|principal| principal.is_cached);
        if let Some(principal) = cached.filter(|_| !self.reached_the_writer.load(Ordering::Relaxed))
        {
            self.node.check_again(principal).await?;
        }
        if !reply.as_ref().is_err_and(|error| error.code() == Code::KeyInvalid) {
            self.note_use();
        }
        if self.operation.is_read() && reply.is_ok() {
            self.note_shown_head().await;
        }
        reply
    }

    /// A call that goes on for long says so again from time to time.
    pub fn note_use(&self) {
        if let Some(key) = self.principal.as_ref().and_then(|it| it.key.as_ref()) {
            self.node.key_uses.note(key.id, self.now());
        }
    }

    fn place(&self) -> MutexGuard<'_, Option<Taken>> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives up the place of a call at work for good, so that a crowd which waits crowds out no call.
    pub fn trade_place(&self, share: &Share, pool: Pool) -> Result {
        if let Some(place) = self.place().as_mut().filter(|it| it.is_of(&self.share, Pool::Calls)) {
            *place = share.take(pool)?;
        }
        Ok(())
    }

    /// Whose share a download of this buyer's file takes from: the buyer's, if its link needs no key.
    pub fn share_for_file_of(&self, buyer: BuyerId) -> Share {
        match self.share.holder() {
            Holder::Keyless => self.node.gate.share(Holder::Buyer(buyer)),
            _ => self.share.clone(),
        }
    }

    /// Finds room for sending `body`, which takes longer than the call if it is large or a stream.
    fn holding_room(&self, body: Body, place: Option<Taken>) -> Result<Body> {
        Ok(match body {
            Body::Stream { content_type, chunks, download } => {
                let of_file = download.as_ref().map(|file| self.share_for_file_of(file.buyer));
                let share = of_file.unwrap_or_else(|| self.share.clone());
                let place = place.filter(|_| self.operation.is_stream);
                let place = place.map_or_else(|| share.take(Pool::Downloads), Ok)?;
                Body::Stream { content_type, chunks: place.for_the_life_of(chunks), download }
            }
            Body::Sheet { name, chunks } => {
                let chunks = self.share.take(Pool::Downloads)?.for_the_life_of(chunks);
                Body::Sheet { name, chunks }
            }
            Body::Json(ref text) | Body::Document { ref text, .. } => {
                if self.operation.is_read() && !self.operation.is_probe() {
                    self.share.require_room_to_send(text.len())?;
                }
                body
            }
        })
    }

    /// For a call that goes on for long: refuses once the caller's key or session has run out.
    pub fn require_unexpired(&self) -> Result {
        // A wait is short enough to outlast its access token, but a stream has no end of its own.
        let token_expires_at = self.principal.as_ref().and_then(|it| it.token_expires_at);
        if let Some(at) =
            token_expires_at.filter(|at| self.operation.is_stream && *at <= self.now())
        {
            let reason = format!("This access token expired at {at}.");
            return Err(Error::refused(Code::KeyInvalid, reason));
        }
        let key = self.principal.as_ref().and_then(|it| it.key.as_ref());
        key.map_or(Ok(()), |key| access::require_valid(key, None, self.now()))
    }
}
