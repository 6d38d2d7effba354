//! A rule, with the rows that it reads.
//!
//! Only this folder can say what a rule needs, so whoever sends one cannot load too little for it. A
//! rule owns its arguments and only borrows them to decide, so it can be decided again on newer rows.
//! The price is a copy of whatever it moves into an event.

use jobledger_projections::Need;

use super::{Decision, Error, Refusal, Result};

type Decide<T> = Box<dyn Fn(&mut Decision) -> Result<T> + Send>;

#[must_use]
pub struct Rule<T = ()> {
    needs: Vec<Need>,
    decide: Decide<T>,
}

impl<T: 'static> Rule<T> {
    /// `decide` may read `needs`, the sender's key, and all that those lead to.
    pub(super) fn new(
        needs: impl IntoIterator<Item = Need>,
        decide: impl Fn(&mut Decision) -> Result<T> + Send + 'static,
    ) -> Self {
        Self { needs: needs.into_iter().collect(), decide: Box::new(decide) }
    }

    /// One that reads only the catalog, the sender's rows and those that it makes.
    pub fn plain(decide: impl Fn(&mut Decision) -> Result<T> + Send + 'static) -> Self {
        Self::new([], decide)
    }

    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    pub fn run(&self, decision: &mut Decision) -> Result<T> {
        (self.decide)(decision)
    }

    /// Goes on from its result, on the same rows.
    pub fn then<U: 'static>(
        self,
        next: impl Fn(&mut Decision, T) -> Result<U> + Send + 'static,
    ) -> Rule<U> {
        self.whatever_comes(move |decision, decided| next(decision, decided?))
    }

    /// Gives `value` in place of its own result.
    pub fn giving<U: Copy + Send + 'static>(self, value: U) -> Rule<U> {
        self.then(move |_, _| Ok(value))
    }

    /// Runs `next` after it, in the same command.
    pub fn and<U: 'static>(mut self, next: Rule<U>) -> Rule<U> {
        self.needs.extend_from_slice(&next.needs);
        self.then(move |decision, _| next.run(decision))
    }

    /// Adds to its refusal what only the sender knows.
    pub fn advising(self, advise: impl Fn(&Decision, Error) -> Error + Send + 'static) -> Self {
        self.whatever_comes(move |decision, decided| decided.map_err(|it| advise(decision, it)))
    }

    /// Makes a result of its refusal, to commit along with any events that stand in spite of it. A
    /// refusal after any other event is a fault: the command would be left half done.
    pub fn settled(self) -> Rule<Result<T, Refusal>> {
        self.whatever_comes(|decision, decided| match (decided, decision.first_own()) {
            (Err(Error::Refused(refusal)), None) => Ok(Err(refusal)),
            (Err(refused @ Error::Refused(_)), Some(kind)) => {
                let operation = decision.origin().operation;
                Err(Error::fault(format!("{operation} was refused after its {kind}: {refused}")))
            }
            (decided, _) => decided.map(Ok),
        })
    }

    fn whatever_comes<U: 'static>(
        self,
        next: impl Fn(&mut Decision, Result<T>) -> Result<U> + Send + 'static,
    ) -> Rule<U> {
        let Self { needs, decide } = self;
        Rule::new(needs, move |decision| {
            let decided = decide(decision);
            next(decision, decided)
        })
    }
}
