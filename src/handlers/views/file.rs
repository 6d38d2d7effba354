//! A file, and the links to a delivered one.

use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use jobledger_projections::{Contradiction, Row, files::File, jobs::Job, keys::Key};
use jobledger_schema::{
    FileId, KeyId, Seq, Timestamp,
    event::{
        Fact, Object, Quote, Quoted, Record,
        facts::{FileStored, WorkCompleted},
    },
};
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use crate::{
    log::contents,
    operations::{
        Body, Context, Download, Reply, capacity::Pool, credentials::is_same, idempotency::Written,
        ranges,
    },
    rules::{Code, Decision, Error, Result, access},
};

const LINK_DAYS_MIN: u32 = 7;
const MAC_BYTES: usize = 16;

#[derive(Serialize, JsonSchema)]
pub struct FileView {
    pub id: FileId,
    #[schemars(extend("const" = "file"))]
    object: &'static str,
    /// What an order, an answer or an output names it by. Reading it takes a credential.
    pub url: String,
    pub name: Quoted<String>,
    /// In bytes.
    pub size: u64,
    pub sha256: String,
}

impl FileView {
    fn new(call: &Context, file: &File) -> Self {
        Self {
            id: file.id,
            object: "file",
            url: format!("{}/files/{}", call.node.public_url, file.id),
            name: call.quote(file.seq, FileStored::NAME),
            size: file.size,
            sha256: file.sha256.clone(),
        }
    }

    pub fn decided(decision: &mut Decision, call: &Context, id: FileId) -> Result<Self> {
        Ok(Self::new(call, decision.state().files.get(&id)?))
    }
}

impl Written for FileView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = if let Fact::FileStored(stored) = event.data { Some(stored.file) } else { None };
        let file = File::find(&call.log().db, Contradiction::require(id, "file")?).await?;
        Ok(Self::new(call, &Contradiction::require(file, "file")?))
    }
}

impl Context {
    /// A job's delivered output, in which each stored file's URL is a link that needs no key.
    pub(super) fn delivered_output(&self, job: &Job, seq: Seq) -> Result<Quoted<Object>> {
        // It moves a day at a time, so that reading a job twice gives the same answer.
        let days_old = (self.now().since(job.created).as_secs() / Timestamp::DAY.as_secs()) as u32;
        let expires =
            (job.created + Timestamp::DAY * (days_old + 1 + LINK_DAYS_MIN)).millis() / 1000;
        let link = |file| {
            let token = self.link_tokens(file, expires, self.origin().key)?.swap_remove(0);
            Ok((file, format!("/download?expires={expires}&token={token}")))
        };
        let endings = job.files.named_at(seq, None).map(link).collect::<Result<_>>()?;
        Ok(self.quoting(Quote::new(seq, WorkCompleted::OUTPUT).linking(endings)))
    }

    /// Under each of the server's secrets, the current one first. Each is a MAC, and then the id of the
    /// key that it is shown to.
    fn link_tokens(
        &self,
        file: FileId,
        expires: i64,
        reader: Option<KeyId>,
    ) -> Result<Vec<String>> {
        let ledger = self.log().catalog.get().identity()?.ledger;
        let reader = reader.map(|id| Uuid::from(id).as_bytes().to_vec()).unwrap_or_default();
        let statement =
            [&Uuid::from(file).as_bytes()[..], &expires.to_be_bytes(), &reader].concat();
        let signatures = self.log().secrets.signatures(ledger, "file link", &statement);
        Ok(signatures.map(|mac| hex::encode([&mac[..MAC_BYTES], &reader].concat())).collect())
    }

    /// Refuses a link that is forged, has expired, or was shown to a key that no longer works.
    pub(in crate::handlers) async fn require_link(
        &self,
        file: FileId,
        expires: i64,
        token: &str,
    ) -> Result {
        let reader = token.get(2 * MAC_BYTES..).and_then(|id| Uuid::try_parse(id).ok());
        let (reader, now) = (reader.map(KeyId::from), self.now());
        if !self.link_tokens(file, expires, reader)?.iter().any(|it| is_same(it, token)) {
            return Err(Error::not_found(file));
        }
        let stopped = |cause| {
            let reason = format!("This link {cause}. Reading the job again gives a fresh one.");
            Error::refused(Code::LinkExpired, reason)
        };
        if now.millis() / 1000 >= expires {
            return Err(stopped("has expired"));
        }
        let Some(reader) = reader else { return Ok(()) };
        let key = Key::find(&self.log().db, reader).await?.ok_or_else(|| Error::not_found(file))?;
        access::require_valid(&key, self.node.member(key.member).await?.as_ref(), now)
            .map_err(|_| stopped("was shown to a key or a session that no longer works"))
    }

    /// Answers with the bytes of a file that the caller may read.
    pub(in crate::handlers) async fn download(&self, file: &File) -> Result<Reply<String>> {
        // Erasure takes the name first.
        let name = contents::read(&self.log().db, file.seq, FileStored::NAME).await?;
        let name = name.ok_or_else(|| Error::not_found(file.id))?;
        let (size, entity_tag) = (file.size, ranges::entity_tag(&file.sha256));
        let part = self.range.as_ref().map_or(Ok(None), |it| it.within(size, &entity_tag))?;
        let wanted = part.clone().unwrap_or(0..size);
        let mut rest = self.log().storage.read(file.id, wanted).fuse().boxed();
        // The first bytes come before the status, so that a store that is down is a refusal.
        self.trade_place(&self.share_for_file_of(file.buyer), Pool::Fetches)?;
        let first = rest.try_next().await?;
        if first.is_none() && size > 0 {
            tracing::warn!("the bytes of {} are gone: just erased, or else lost", file.id);
            return Err(Error::not_found(file.id));
        }
        // The length is sent ahead, so a reader can tell when the bytes end early.
        let rest = rest.filter_map(|chunk| {
            ready(chunk.inspect_err(|error| tracing::warn!("a download was cut off: {error}")).ok())
        });
        let chunks = stream::iter(first).chain(rest).boxed();
        let download = Some(Download { name, size, entity_tag, part, buyer: file.buyer });
        Ok(Reply::Body(Body::Stream { content_type: "application/octet-stream", chunks, download }))
    }
}
