//! Which events a reader wants, and where it starts: what the feed and the stream have in common.

use std::{sync::OnceLock, time::Duration};

use jobledger_projections::{Row as _, buyers::Buyer, keys::Key};
use jobledger_schema::{
    BuyerId, EventId, JobId, KeyId, Seq, Timestamp,
    event::{EventType, TypeSet},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    books::{self, Boundary, Zone},
    cursors::{Claim, Cursor},
    jobs::require_known,
};
use crate::{
    log::{
        Head, Log,
        reader::{self, Filter, Order, Page, Search},
    },
    operations::{
        Context,
        arguments::{excerpt, suggestion},
        input::{AfterSeq, Wait, Whole},
    },
    rules::{Code, Error, Origin, Result, Rule},
};

/// Nodes' clocks differ by far less, so this long after a period no new event is dated inside it.
const PERIOD_SETTLES_IN: Duration = Duration::from_secs(5);

/// The types that names such as `job.delivered` and families such as `job.*` stand for.
pub(super) fn parse_types<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<TypeSet> {
    let mut types = TypeSet::NONE;
    for pattern in patterns.into_iter().map(str::trim) {
        let matching = TypeSet::matching(pattern);
        if matching == TypeSet::NONE {
            let names = || EventType::ALL.iter().map(|kind| kind.as_str());
            let families: Vec<_> =
                names().filter_map(|name| Some(format!("{}.*", name.split_once('.')?.0))).collect();
            let known = Vec::from_iter(families.into_iter().chain(names().map(String::from)));
            let advice = suggestion(pattern, known.iter().map(String::as_str));
            let reason = format!("No event type matches \"{}\".{advice}", excerpt(pattern));
            return Err(Error::invalid("types", reason));
        }
        types |= matching;
    }
    Ok(types)
}

/// Declares the stream's input, and the feed's with a few fields more. Flattened, serde would lose the
/// name of a field that it refuses.
macro_rules! inputs {
    ({ $($(#[$doc:meta])* $field:ident: $kind:ty,)* } and on the feed { $($more:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        pub struct Selection {
            $($(#[$doc])* $field: Option<$kind>,)*
        }

        #[derive(Default, Deserialize, JsonSchema)]
        pub struct ListInput {
            $($(#[$doc])* pub $field: Option<$kind>,)*
            $($more)*
        }

        impl From<ListInput> for Selection {
            fn from(input: ListInput) -> Self {
                Self { $($field: input.$field,)* }
            }
        }
    };
}

inputs! {
    {
        /// The seq to start after: 0, the beginning, unless given. Then each page's `next_seq`.
        after: AfterSeq,
        /// The id of the last event that you handled. If the log lacks it, the answer is `log_diverged`.
        after_event: EventId,
        /// Types, separated by commas. `job.*` is a whole family.
        types: String,
        /// Only this job's events.
        job: JobId,
        /// Only this Service's events.
        service: String,
        /// Only the events that concern this buyer.
        buyer: BuyerId,
        /// For operators: only what this key or session did.
        actor: KeyId,
        /// Only events from this date or time on.
        from: Boundary,
        /// Only events before this date or time.
        to: Boundary,
        /// The time zone of those, such as Europe/Berlin: UTC unless given.
        tz: Zone,
    } and on the feed {
        /// `desc` lists the newest first, and `after` is then the seq to start below.
        pub order: Option<Order>,
        /// How many to list: 20 unless given.
        pub limit: Option<Whole<1, 1000>>,
        /// Seconds, up to 50, that an empty page waits for an event.
        pub wait: Option<Wait>,
        /// True if `after` is only a place to look, and not how far you have read. It is then never refused.
        pub seek: Option<bool>,
    }
}

impl Selection {
    /// With `seek`, `after` is only a place to look.
    pub(super) async fn resolve(
        self,
        call: &Context,
        order: Order,
        seek: bool,
    ) -> Result<(Wanted, Cursor)> {
        let types = self.types.as_ref().map(|types| parse_types(types.split(',')));
        let mut types = types.unwrap_or(Ok(TypeSet::ALL))?;
        types |= TypeSet::UNASKED;
        let period = Boundary::period([self.from, self.to], &self.tz.clone().unwrap_or_default())?;
        // First, since a restore may have taken what the filters name too.
        let cursor = self.cursor(call, seek).await?;
        if let Some(id) = self.job {
            call.job(id).await.map_err(|refusal| refusal.param("job"))?;
        }
        let (actor, mut about) = (self.actor(call).await?, call.other_buyer(self.buyer).await?);
        // All that a buyer's key does concerns its buyer, for whom there is an index.
        about = about.or(actor.as_ref().and_then(|key| key.buyer));
        let service = match self.service {
            Some(id) => {
                Some(require_known(id, &call.node.fresh_catalog().await?.service_ids(), "service")?)
            }
            None => None,
        };
        let filter = Filter { buyer: call.buyer(), job: self.job, types };
        let search = Search { filter, order, about, service, actor: self.actor };
        let [from, to] =
            period.map(|time| time.map(|time| Edge { time, last_before: OnceLock::new() }));
        Ok((Wanted { search, first_seq: actor.map_or(1, |key| key.seq), from, to }, cursor))
    }

    async fn cursor(&self, call: &Context, seek: bool) -> Result<Cursor> {
        let after = self.after.map(|after| after.0).or(self.after_event.map(EventId::seq));
        let claim = Claim { after: after.unwrap_or(0), proof: self.after_event, job: self.job };
        if let Some(id) = self.after_event
            && call.event(id).await?.is_none()
        {
            let reason =
                format!("The log has no event {id}, so it is not the log that you were reading.");
            let claim = Claim { after: id.seq(), ..claim };
            return Err(claim.diverged(call, "after_event", reason).await?);
        }
        if seek { Ok(Cursor::at(claim.after)) } else { claim.check(call).await }
    }

    async fn actor(&self, call: &Context) -> Result<Option<Key>> {
        let Some(id) = self.actor else { return Ok(None) };
        call.require_an_operator_for("actor")?;
        let found = Key::find(&call.log().db, id).await?;
        found.map(Some).ok_or_else(|| Error::not_found(id).param("actor"))
    }
}

impl Context {
    /// Checks a list's `buyer` filter. A buyer may name itself, which changes nothing.
    pub(super) async fn other_buyer(&self, named: Option<BuyerId>) -> Result<Option<BuyerId>> {
        let Some(id) = named.filter(|id| self.buyer() != Some(*id)) else { return Ok(None) };
        self.require_an_operator_for("buyer")?;
        let found = Buyer::find(&self.log().db, id).await?;
        found.map(|_| Some(id)).ok_or_else(|| Error::not_found(id).param("buyer"))
    }

    fn require_an_operator_for(&self, param: &str) -> Result {
        let refusal =
            || Error::refused(Code::NotAllowed, format!("Only an operator can filter by {param}."));
        self.buyer().map_or(Ok(()), |_| Err(refusal().param(param)))
    }
}

/// One end of a period.
struct Edge {
    time: Timestamp,
    /// Known once no more events can come before it.
    last_before: OnceLock<Seq>,
}

impl Edge {
    async fn last_before(&self, log: &Log, head: &Head) -> Result<Seq> {
        match self.last_before.get() {
            Some(&seq) => Ok(seq),
            None if head.created < self.time => Ok(head.seq),
            None => {
                let seq = books::last_before(&log.db, self.time, head.seq).await?;
                Ok(*self.last_before.get_or_init(|| seq))
            }
        }
    }
}

/// A selection that has been checked.
pub(super) struct Wanted {
    search: Search,
    /// Nothing before this can match.
    first_seq: Seq,
    from: Option<Edge>,
    to: Option<Edge>,
}

impl Wanted {
    /// What every event that it wants passes.
    pub fn filter(&self) -> Filter {
        self.search.filter
    }

    pub async fn page(&self, log: &Log, after: Seq, limit: usize) -> Result<Page> {
        let before_from = self.from.as_ref().map_or(Some(&0), |from| from.last_before.get());
        if let Some(after) = before_from.map(|&seq| after.max(seq))
            && self.to.is_none()
            && self.search.is_plain(log, after)
        {
            return Ok(reader::history(log, self.filter(), after, limit).await?);
        }
        let head = Head::read(&log.db).await?;
        let (mut first, mut last) = (self.first_seq, head.seq);
        if let Some(from) = &self.from {
            first = first.max(from.last_before(log, &head).await? + 1);
        }
        if let Some(to) = &self.to {
            last = to.last_before(log, &head).await?;
        }
        let seqs = match self.search.order {
            Order::Asc => first.max(after.saturating_add(1))..=last.max(after),
            Order::Desc if after == 0 => first..=last,
            Order::Desc => first..=last.min(after - 1),
        };
        Ok(self.search.page(log, (seqs, head.seq), limit).await?)
    }

    /// Whether its period ends at or before `seq`, so that nothing more will come.
    pub fn ends_by(&self, seq: Seq) -> bool {
        self.to.as_ref().and_then(|to| to.last_before.get()).is_some_and(|last| *last <= seq)
    }

    /// Finds the end of a period that has passed with no later event to show it. Returns whether it did.
    pub async fn close_period(&self, log: &Log) -> Result<bool> {
        let has_passed = |to: &&Edge| to.time + PERIOD_SETTLES_IN < log.clock.now();
        let Some(to) = self.to.as_ref().filter(has_passed) else { return Ok(false) };
        // A batch from inside the period may still be waiting to commit.
        log.writer
            .decide_behind_a_fence(Origin::system("event.stream"), Rule::plain(|_| Ok(())))
            .await?;
        let seq = to.last_before(log, &Head::read(&log.db).await?).await?;
        to.last_before.set(seq).ok();
        Ok(true)
    }
}
