//! A handler's answer: one object, a list, a document that is not JSON, or a stream.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use jobledger_projections::sql;
use jobledger_schema::{BuyerId, RequestId};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    log::Answer,
    rules::{Error, Result},
};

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
    /// Of the whole file.
    pub size: u64,
    pub entity_tag: String,
    /// The bytes that are sent, if the caller asked for a range.
    pub part: Option<Range<u64>>,
    /// Whose share it takes from, if its link needs no key.
    pub buyer: BuyerId,
}

impl Body {
    /// The JSON of an answer that is known to be JSON, as a refusal or a tool's always is.
    pub fn into_json(self) -> String {
        if let Self::Json(json) = self { json } else { "null".into() }
    }
}

/// An answer that shows a `T`. A refusal is no reply, but an error.
pub enum Reply<T> {
    /// Sent with the operation's status, and `"type":"OK"`.
    Object(T),
    /// An object with a `type` of its own, such as an offer or an event, and its status.
    Bare(u16, T),
    /// A document, a stream, a sheet, or an object whose JSON is already written.
    Body(Body),
    /// What the first call with this idempotency key was answered, which may be a refusal.
    Repeated { answer: Answer, first: Option<RequestId> },
}

impl<T> From<T> for Reply<T> {
    fn from(object: T) -> Self {
        Self::Object(object)
    }
}

impl<T> Reply<T> {
    /// For a call that sent no idempotency key, and asked for no document.
    pub fn into_object(self) -> Result<T> {
        match self {
            Self::Object(object) | Self::Bare(_, object) => Ok(object),
            Self::Body(_) | Self::Repeated { .. } => Err(Error::fault("a reply has no object")),
        }
    }

    pub fn is_repeated(&self) -> bool {
        matches!(self, Self::Repeated { .. })
    }
}

impl<T: DeserializeOwned> Reply<T> {
    /// Also for a call with an idempotency key, and for a repeat of one that succeeded.
    pub fn into_first_object(self) -> Result<T> {
        match self {
            Self::Repeated { answer: Answer { body, .. }, .. } | Self::Body(Body::Json(body)) => {
                Ok(serde_json::from_str(&body)?)
            }
            reply => reply.into_object(),
        }
    }
}

/// A reply as it goes over the wire.
pub struct Encoded {
    pub status: u16,
    pub body: Body,
    /// For a repeat: the request that was answered first, if that is known.
    pub replay_of: Option<Option<RequestId>>,
}

impl Encoded {
    pub fn new(status: u16, body: Body) -> Self {
        Self { status, body, replay_of: None }
    }
}

impl<T: Serialize> Reply<T> {
    /// Some of a success's fields, as a client would read them. A repeat has nothing but its JSON.
    pub fn read_as<Part: DeserializeOwned>(self) -> Result<Part> {
        Ok(serde_json::from_str(&self.encode(200).body.into_json())?)
    }

    /// `status` is the operation's own, for a success.
    pub(super) fn encode(self, status: u16) -> Encoded {
        match self {
            Self::Object(object) => Encoded::new(status, Body::Json(success(&object))),
            Self::Bare(status, object) => Encoded::new(status, Body::Json(sql::to_state(&object))),
            Self::Body(
                body @ Body::Stream { download: Some(Download { part: Some(_), .. }), .. },
            ) => Encoded::new(206, body),
            Self::Body(body) => Encoded::new(status, body),
            Self::Repeated { answer: Answer { status, body }, first } => {
                Encoded { status, body: Body::Json(body), replay_of: Some(first) }
            }
        }
    }
}

/// An object's JSON, with `"type":"OK"` before its own fields.
pub(super) fn success(object: &impl Serialize) -> String {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "OK")]
    struct Success<T> {
        #[serde(flatten)]
        object: T,
    }
    sql::to_state(&Success { object })
}
