//! A whole state in the place of the database, so that a test loads and stores as the writer does.

use std::marker::PhantomData;

use jobledger_schema::{JobStatus, Timeline, WatchStatus};

use crate::{Contradiction, PROJECTIONS, Row, Search, State, TABLES, jobs::Job};

impl State {
    /// [`State::load`], from `whole`.
    pub fn load_from(&mut self, whole: &Self) -> Result<(), Contradiction> {
        (self.seq, self.catalog) = (whole.seq, whole.catalog.clone());
        // The database adds a batch's counts to its latest totals.
        whole.totals.rows().next_back().into_iter().for_each(|hour| self.receive(hour.clone()));
        for search in std::mem::take(&mut self.searches) {
            self.search_in(whole, search)?;
        }
        while PROJECTIONS.iter().any(|projection| projection.load(self, whole)) {}
        Ok(())
    }

    /// Stores [`State::changes`] in `whole`.
    pub fn store_in(&self, whole: &mut Self) -> Result<(), Contradiction> {
        (whole.seq, whole.catalog) = (self.seq, self.catalog.clone());
        PROJECTIONS.iter().try_for_each(|projection| projection.store(self, whole))
    }

    /// Each table's name, and its rows as sorted text.
    pub fn dump(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        TABLES.iter().zip(PROJECTIONS).map(|((name, _), projection)| (*name, projection.dump(self)))
    }

    fn search_in(&mut self, whole: &Self, search: Search) -> Result<(), Contradiction> {
        let (jobs, now) = (whole.jobs.rows(), self.loads_at);
        let watches = whole.watches.rows().filter(|it| it.status != WatchStatus::Deleted);
        match search {
            Search::BuyerKnownAs(id) => {
                self.take(whole.buyers.rows().filter(|it| it.external_id.as_ref() == Some(&id)))
            }
            Search::BuyersAfter(seq) => self.take(whole.buyers.rows().filter(|it| it.seq > seq)),
            Search::PersonalTo(id) => {
                self.take(whole.keys.rows().filter(|it| it.is_personal_to(id, now)))
            }
            Search::PaymentsWith(text) => {
                self.take(whole.payments.rows().filter(|it| it.has_reference(&text)))
            }
            Search::ChildrenOf(id) => {
                self.take(whole.keys.rows().filter(|it| it.is_unrevoked_child_of(id)))
            }
            Search::MembersWith(digest) => {
                self.take(whole.members.rows().filter(|it| {
                    it.removed_at.is_none() && it.email_digest.as_ref() == Some(&digest)
                }))
            }
            Search::OpenJobsOf(id) => {
                self.take(jobs.filter(|it| it.buyer == id && it.status.is_open()))
            }
            Search::Ready(queue, count) => {
                self.take(jobs.filter(|job| queue.offers(job, now)).take(count as usize))
            }
            Search::RenewingFor(id) => self.take(
                whole.subscriptions.rows().filter(|it| it.buyer == id && it.canceled_at.is_none()),
            ),
            Search::Timers(on) => self.timers_in(whole, on)?,
            Search::WatchesOfBuyer(id) => self.take(watches.filter(|it| it.buyer == Some(id))),
            Search::WatchesOfKey(id) => {
                self.take(watches.filter(|it| [it.api_key, it.url_key].contains(&Some(id))))
            }
        }
        Ok(())
    }

    fn timers_in(&mut self, whole: &Self, on: Timeline) -> Result<(), Contradiction> {
        let mut timers = Vec::new();
        for holder in whole.holders() {
            timers.extend(whole.next_timer(holder, on)?);
        }
        timers.retain(|timer| on.is_some() || timer.due <= self.loads_at);
        timers.sort_unstable();
        self.want_timers(on, &timers);
        let is_simulated = |job: &&Job| job.is_simulated() && job.status == JobStatus::Working;
        let on_it = whole.jobs.rows().filter(|job| on.is_some() && job.ties.test_clock == on);
        self.take(on_it.filter(is_simulated));
        Ok(())
    }

    fn take<'r, R: Row>(&mut self, rows: impl Iterator<Item = &'r R>) {
        rows.for_each(|row| self.receive(row.clone()));
    }
}

pub(crate) trait InMemory {
    /// Answers whether any row was wanted.
    fn load(&self, state: &mut State, whole: &State) -> bool;
    fn store(&self, state: &State, whole: &mut State) -> Result<(), Contradiction>;
    fn dump(&self, state: &State) -> Vec<String>;
}

impl<R: Row> InMemory for PhantomData<R> {
    fn load(&self, state: &mut State, whole: &State) -> bool {
        let wanted = R::table_mut(state).take_wanted();
        state.take(wanted.iter().filter_map(|id| R::table(whole).get(id).ok()));
        !wanted.is_empty()
    }

    fn store(&self, state: &State, whole: &mut State) -> Result<(), Contradiction> {
        let ([new, changed], table) = (R::table(state).changes(), R::table_mut(whole));
        changed.into_iter().for_each(|row| table.receive(row.clone()));
        new.into_iter().try_for_each(|row| table.add(row.clone()))
    }

    fn dump(&self, state: &State) -> Vec<String> {
        let mut rows = Vec::from_iter(R::table(state).rows().map(|row| format!("{row:?}")));
        rows.sort_unstable();
        rows
    }
}
