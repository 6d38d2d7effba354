//! A call makes its answer's quotes and keeps hold of each, so none can go out unfilled.

use std::sync::{Arc, PoisonError};

use jobledger_schema::{
    Seq,
    event::{Field, Quote, Quoted},
};

use super::Context;
use crate::{log::contents::Contents, rules::Result};

impl Context {
    /// A field of the content of the event at `seq`. With no such event, it is null.
    pub fn quote<T>(&self, seq: impl Into<Option<Seq>>, field: Field<T>) -> Quoted<T> {
        seq.into().map_or(Quoted::Known(None), |seq| self.quoting(Quote::new(seq, field)))
    }

    pub fn quoting<T>(&self, quote: Quote) -> Quoted<T> {
        let quote = Arc::new(quote);
        self.quotes.lock().unwrap_or_else(PoisonError::into_inner).push(quote.clone());
        Quoted::At(quote)
    }

    /// Those made since the last time, which are now the caller's to fill.
    pub(super) fn take_quotes(&self) -> Vec<Arc<Quote>> {
        std::mem::take(&mut self.quotes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Fills the quotes made so far. A handler need call it only to look at one itself.
    pub async fn fill(&self) -> Result {
        Ok(Contents::default().fill(&self.log().db, &[self.take_quotes()]).await.map(drop)?)
    }
}
