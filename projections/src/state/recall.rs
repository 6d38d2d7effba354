//! Taking rows from states that were in memory a moment ago, to spare the database a read.

use std::marker::PhantomData;

use crate::{PROJECTIONS, Row, State};

impl State {
    /// Takes what is wanted from the first of `earlier` that knows of it, and leaves the rest wanted.
    /// The caller answers for it that nothing else has changed those rows.
    pub fn recall(&mut self, earlier: &[&Self]) {
        let recall = |found, it: &&dyn super::Projection| it.recall(self, earlier) || found;
        if !earlier.is_empty() && PROJECTIONS.iter().fold(false, recall) {
            self.recall(earlier);
        }
    }

    /// Whether [`Self::recall`] finds all that is wanted, other than bindings. Those that it does not
    /// find pass for absent, which the caller must then check.
    pub fn recall_all(&mut self, earlier: &[&Self]) -> bool {
        self.searches.is_empty() && {
            self.recall(earlier);
            self.bindings.take_wanted();
            PROJECTIONS.iter().all(|projection| projection.take_query(self).is_none())
        }
    }

    /// Takes over all that `later` knows of rows, and returns how many it now knows of.
    pub fn absorb(&mut self, mut later: Self) -> usize {
        PROJECTIONS.iter().map(|projection| projection.absorb(self, &mut later)).sum()
    }
}

pub(crate) trait Recall {
    /// Answers whether any row was found.
    fn recall(&self, state: &mut State, earlier: &[&State]) -> bool;
    fn absorb(&self, state: &mut State, later: &mut State) -> usize;
}

impl<R: Row> Recall for PhantomData<R> {
    fn recall(&self, state: &mut State, earlier: &[&State]) -> bool {
        let known = |id: &R::Id| earlier.iter().find_map(|it| R::table(it).known(id));
        let mut found = Vec::new();
        R::table_mut(state).stop_wanting(|id| known(id).map(|row| found.extend(row)).is_some());
        found.iter().for_each(|&row| state.receive(row.clone()));
        !found.is_empty()
    }

    fn absorb(&self, state: &mut State, later: &mut State) -> usize {
        R::table_mut(state).absorb(R::table_mut(later))
    }
}
