//! A list, a page at a time.

use jobledger_projections::{
    Row,
    sql::{self, Listing},
};
use jobledger_schema::Seq;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, input::Limit, schemas::tag};
use crate::{
    log::contents::Contents,
    rules::{Error, Result},
};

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
    /// What the next page starts after, if there is one.
    pub fn last_before_more(&self) -> Option<&T> {
        self.data.last().filter(|_| self.has_more)
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> List<U> {
        let Self { data, has_more, url, head_seq, next_seq } = self;
        List { data: data.into_iter().map(change).collect(), has_more, url, head_seq, next_seq }
    }
}

/// The rows that a page shows.
pub struct Page<R> {
    pub rows: Vec<R>,
    pub has_more: bool,
    pub head_seq: Seq,
}

impl<R> Page<R> {
    /// `listing` was read with one row more than `limit`, to learn if there are more.
    pub fn of(Listing { mut rows, head_seq }: Listing<R>, limit: usize) -> Self {
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        Self { rows, has_more, head_seq }
    }
}

pub fn not_in_the_list() -> Error {
    Error::invalid("starting_after", "starting_after must be an id from this list.")
}

impl Context {
    /// The seq that a page starts below. `place` gives a row's seq, if it belongs to the list.
    pub async fn seq_before<R: Row>(
        &self,
        starting_after: Option<R::Id>,
        place: impl FnOnce(&R) -> Option<Seq>,
    ) -> Result<Seq> {
        let Some(id) = starting_after else { return Ok(Seq::MAX) };
        let row = R::find(&self.log().db, id).await?;
        row.as_ref().and_then(place).ok_or_else(not_in_the_list)
    }

    /// A page of a list that runs newest first. `read` takes the seq to start below, and a count.
    pub async fn page<R: Row, Read: Future<Output = sql::Result<Listing<R>>>>(
        &self,
        (limit, starting_after): (Option<Limit>, Option<R::Id>),
        place: impl FnOnce(&R) -> Option<Seq>,
        read: impl FnOnce(Seq, i64) -> Read,
    ) -> Result<Page<R>> {
        let (before, limit) =
            (self.seq_before(starting_after, place).await?, Limit::or_default(limit));
        Ok(Page::of(read(before, limit as i64 + 1).await?, limit))
    }

    /// A list at this call's own path, with nothing after `data`.
    pub fn list<T>(&self, data: Vec<T>, head_seq: Seq) -> List<T> {
        let url = self.operation.path_with(&self.arguments);
        List { data, has_more: false, url, head_seq: self.showing_head(head_seq), next_seq: None }
    }

    /// Shows a page's rows, or as many as have room for the content that they quote.
    pub async fn show<R, T>(
        &self,
        page: Page<R>,
        view: impl Fn(&R) -> Result<T>,
    ) -> Result<List<T>> {
        let items = page.rows.iter().map(|row| Ok((view(row)?, self.take_quotes())));
        let (mut data, quotes): (Vec<_>, Vec<_>) = items.collect::<Result<_>>()?;
        data.truncate(Contents::default().fill(&self.log().db, &quotes).await?);
        let has_more = page.has_more || data.len() < page.rows.len();
        Ok(List { has_more, ..self.list(data, page.head_seq) })
    }
}
