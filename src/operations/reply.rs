//! A handler's answer: one object, a list, a document that is not JSON, or a stream.

use std::marker::PhantomData;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use jobledger_projections::sql::{self, Listing};
use jobledger_schema::{BuyerId, RequestId, Seq};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, schemas::tag};
use crate::{log::contents::Contents, rules::Result};

pub enum Body {
    Json(String),
    Document {
        content_type: &'static str,
        text: String,
    },
    Stream {
        content_type: &'static str,
        chunks: BoxStream<'static, Bytes>,
        download: Option<Download>,
    },
    /// A CSV file to save. An error breaks the transfer off, so that no part passes for the whole.
    Sheet {
        name: String,
        chunks: BoxStream<'static, Result<Bytes>>,
    },
}

/// What makes a stream a file to save.
pub struct Download {
    pub name: String,
    pub bytes: u64,
    /// Whose share it takes from, if its link needs no key.
    pub buyer: BuyerId,
}

impl Body {
    /// The JSON of an answer that is known to be JSON, as a refusal or a tool's always is.
    pub fn into_json(self) -> String {
        if let Self::Json(json) = self { json } else { "null".into() }
    }
}

/// An answer that shows a `T`.
pub struct Reply<T> {
    pub status: u16,
    pub body: Body,
    /// For a repeat: the request that was answered first, if that is known.
    pub replay_of: Option<Option<RequestId>>,
    shows: PhantomData<fn() -> T>,
}

impl<T> Reply<T> {
    pub fn new(status: u16, body: Body) -> Self {
        Self { status, body, replay_of: None, shows: PhantomData }
    }

    pub fn json(status: u16, json: String) -> Self {
        Self::new(status, Body::Json(json))
    }

    pub fn replaying(self, first: Option<RequestId>) -> Self {
        Self { replay_of: Some(first), ..self }
    }

    pub fn untyped(self) -> Reply<()> {
        Reply { replay_of: self.replay_of, ..Reply::new(self.status, self.body) }
    }
}

/// An object's JSON, with `"type":"OK"` before its own fields.
pub fn success(object: &impl Serialize) -> String {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "OK")]
    struct Success<T> {
        #[serde(flatten)]
        object: T,
    }
    sql::to_state(&Success { object })
}

/// A page of `T`s.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "object", rename = "list")]
#[schemars(transform = tag("object", "list"))]
pub struct List<T> {
    pub data: Vec<T>,
    pub has_more: bool,
    pub url: String,
    /// The end of the log when the page was read: follow the feed from here to stay current.
    pub head_seq: Seq,
    /// On the feed alone: the `after` to send next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_seq: Option<Seq>,
}

impl<T> List<T> {
    /// The reply for this list with `items`, each already JSON, as its data.
    pub fn holding(self, items: &[String]) -> Reply<Self> {
        let Self { has_more, url, head_seq, next_seq, .. } = self;
        let empty = success(&List::<()> { data: Vec::new(), has_more, url, head_seq, next_seq });
        Reply::json(200, empty.replacen("[]", &format!("[{}]", items.join(",")), 1))
    }
}

impl Context {
    pub async fn reply<T: Serialize>(&self, object: T) -> Result<Reply<T>> {
        let json = Contents::default().fill(&self.log().db, success(&object)).await?;
        Ok(Reply::json(self.operation.status, json))
    }

    /// For an object that holds content rather than quotes, and so must not be filled.
    pub fn reply_as_is<T: Serialize>(&self, object: &T) -> Reply<T> {
        Reply::json(self.operation.status, success(object))
    }

    /// An empty list at this call's own path.
    pub fn list<T>(&self, head_seq: Seq) -> List<T> {
        let url = self.operation.path_with(&self.arguments);
        let head_seq = self.showing_head(head_seq);
        List { data: Vec::new(), has_more: false, url, head_seq, next_seq: None }
    }

    /// Answers a page. `listing` was read with one operation more than `limit`, to learn if there are more.
    pub async fn reply_page<Row, T: Serialize>(
        &self,
        listing: Listing<Row>,
        limit: usize,
        view: impl Fn(&Row) -> Result<T>,
    ) -> Result<Reply<List<T>>> {
        let items = listing.rows.iter().take(limit).map(|row| Ok(sql::to_state(&view(row)?)));
        let items = items.collect::<Result<_>>()?;
        let items = Contents::default().fill_page(&self.log().db, items).await?;
        let has_more = items.len() < listing.rows.len();
        Ok(List { has_more, ..self.list(listing.head_seq) }.holding(&items))
    }
}
