//! Loading the rows that are wanted, with all that they lead to.

use std::marker::PhantomData;

use jobledger_schema::{BuyerId, KeyId, Seq, Timeline, Timestamp};

use super::Projection;
use crate::{
    PROJECTIONS, Row, State,
    buyers::{self, Buyer},
    jobs::{self, Job, Queue},
    keys::{self, Key},
    members::{self, Member},
    payments::{self, RecordedPayment},
    sql::{self, Query, Session},
    subscriptions::{self, Subscription},
    watches::{self, Watch},
};

/// Rows that are wanted by something other than their ids.
#[derive(Debug, Clone, PartialEq)]
pub enum Search {
    /// The buyer that has this `external_id`.
    BuyerKnownAs(String),
    /// The buyers created since a recent seq.
    BuyersAfter(Seq),
    /// The keys that a buyer's key made, and that are not revoked.
    ChildrenOf(KeyId),
    /// The members whose address has this digest.
    MembersWith(String),
    /// Enough of a buyer's open jobs to tell whether it has any.
    OpenJobsOf(BuyerId),
    /// The payments that have this reference.
    PaymentsWith(String),
    /// A buyer's sessions and the keys made in them, while they work.
    PersonalTo(BuyerId),
    /// The oldest jobs that a worker could claim.
    Ready(Queue, u32),
    /// Enough of a buyer's subscriptions to tell whether any still renews.
    RenewingFor(BuyerId),
    /// Whatever holds the soonest timers on a timeline.
    Timers(Timeline),
    WatchesOfBuyer(BuyerId),
    /// The watches that revoking a key disables.
    WatchesOfKey(KeyId),
}

impl Search {
    /// Its query, and whose rows that finds. Timers are in three tables, and have a load of their own.
    fn query(self, now: Timestamp) -> Option<(Query<'static>, &'static dyn Projection)> {
        Some(match self {
            Self::BuyerKnownAs(id) => (buyers::known_as(&id), &PhantomData::<Buyer>),
            Self::PaymentsWith(it) => {
                (payments::with_reference(&it), &PhantomData::<RecordedPayment>)
            }
            Self::BuyersAfter(seq) => (buyers::created_after(seq), &PhantomData::<Buyer>),
            Self::PersonalTo(buyer) => (keys::personal_to(buyer, now), &PhantomData::<Key>),
            Self::ChildrenOf(key) => (keys::children_of(key), &PhantomData::<Key>),
            Self::MembersWith(it) => (members::select_with_email(it), &PhantomData::<Member>),
            Self::OpenJobsOf(buyer) => (jobs::open_of(buyer), &PhantomData::<Job>),
            Self::Ready(queue, count) => (queue.oldest(count, now), &PhantomData::<Job>),
            Self::RenewingFor(it) => {
                (subscriptions::renewing_for(it), &PhantomData::<Subscription>)
            }
            Self::Timers(_) => return None,
            Self::WatchesOfBuyer(buyer) => (watches::of_buyer(buyer), &PhantomData::<Watch>),
            Self::WatchesOfKey(key) => (watches::of_key(key), &PhantomData::<Watch>),
        })
    }
}

impl State {
    pub(crate) fn want_found_by(&mut self, search: Search) {
        if let Search::Timers(timeline) = search {
            self.horizons.insert(timeline, None);
        }
        for earlier in &mut self.searches {
            match (earlier, &search) {
                // Each claim takes jobs of its own.
                (Search::Ready(queue, total), Search::Ready(same, more)) if queue == same => {
                    return *total += more;
                }
                (earlier, search) if earlier == search => return,
                _ => {}
            }
        }
        self.searches.push(search);
    }

    /// Loads all that is wanted and cannot be [recalled](Self::recall) from `earlier`. `opening`
    /// statements go ahead of it in the same round trip, and their results come back.
    pub async fn load(
        &mut self,
        session: &mut Session,
        earlier: &[&Self],
        opening: Vec<Query<'_>>,
    ) -> sql::Result<Vec<Vec<tokio_postgres::Row>>> {
        let opened = self.load_once(session, earlier, opening).await?.unwrap_or_default();
        self.load_timers(session).await?;
        while self.load_once(session, earlier, Vec::new()).await?.is_some() {}
        Ok(opened)
    }

    /// One round trip, or `None` if there is nothing to ask.
    async fn load_once(
        &mut self,
        session: &mut Session,
        earlier: &[&Self],
        mut queries: Vec<Query<'_>>,
    ) -> sql::Result<Option<Vec<Vec<tokio_postgres::Row>>>> {
        self.recall(earlier);
        let (opening_count, now) = (queries.len(), self.loads_at);
        let searches = std::mem::take(&mut self.searches).into_iter();
        let by_id = PROJECTIONS.iter().filter_map(|&it| Some((it.take_query(self)?, it)));
        let (asked, askers): (Vec<_>, Vec<_>) =
            by_id.chain(searches.filter_map(|search| search.query(now))).unzip();
        queries.extend(asked);
        if queries.is_empty() {
            return Ok(None);
        }
        let mut results = session.pipeline(&queries).await?;
        for (projection, rows) in askers.into_iter().zip(results.split_off(opening_count)) {
            projection.receive(self, &rows)?;
        }
        Ok(Some(results))
    }

    pub(crate) fn receive_all<R: Row>(&mut self, rows: &[tokio_postgres::Row]) -> sql::Result<()> {
        rows.iter().try_for_each(|row| R::decode(row).map(|row| self.receive(row)))
    }

    pub(super) fn receive<R: Row>(&mut self, row: R) {
        row.leads_to().into_iter().for_each(|need| self.want(need));
        R::table_mut(self).receive(row);
    }
}
