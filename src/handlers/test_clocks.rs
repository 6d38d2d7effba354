//! Making a test clock, reading it, and moving it on.

use std::time::Duration;

use jobledger_projections::{
    Contradiction, Row as _,
    jobs::Job,
    test_clocks::{TestClock, named_by},
    timers,
};
use jobledger_schema::{
    BuyerId, TestClockId, Timestamp,
    brand::Span,
    event::{EventType, Record, TypeSet},
    words,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{BUYERS, BUYERS_AND_AUDITORS};
use crate::{
    log::reader::Filter,
    operations::{Call, Context, Node, Reply, idempotency::Written, input::ById, operations},
    rules::{
        Code, Error, Origin, Result,
        test_clocks::{self, Goal, TIMERS_PER_ADVANCE_MAX},
        timers::Round,
    },
};

/// A seller's worker taking a job from the sandbox's also ends a hold, with no event for the buyer.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const ENDS_WORK: TypeSet = TypeSet::of(&[
    EventType::JobWaiting,
    EventType::JobDelivered,
    EventType::JobCanceled,
    EventType::JobEnded,
]);

operations! {
    CREATE = create(CreateInput) -> TestClockView, "test_clock.create", Post "/test_clocks"
        .records("Makes a test clock, whose time an order can follow instead of real time.")
        .by(BUYERS)
        .answers(201)
        .refuses(&[Code::NotLive])
        .sandbox_tool("create_test_clock");
    GET = get(ById<TestClockId>) -> TestClockView, "test_clock.get", Get "/test_clocks/{id}"
        .reads("Reads a test clock.")
        .by(BUYERS_AND_AUDITORS)
        .refuses(&[Code::NotLive])
        .no_tool("create_test_clock and advance_test_clock each answer the clock");
    ADVANCE = advance(AdvanceInput) -> TestClockView, "test_clock.advance", Post "/test_clocks/{id}/advance"
        .acts("Moves a test clock on, and answers once every timer on the way has fired.")
        .by(BUYERS)
        .refuses(&[Code::NotLive, Code::WrongStatus])
        .sandbox_tool("advance_test_clock");
}

words! {
    enum Status {
        Ready = "ready",
        Advancing = "advancing",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct TestClockView {
    id: TestClockId,
    #[schemars(extend("const" = "test_clock"))]
    object: &'static str,
    buyer: BuyerId,
    status: Status,
    /// The time that it reads.
    frozen_at: Timestamp,
    advancing_to: Option<Timestamp>,
    created: Timestamp,
}

impl TestClockView {
    fn of(&TestClock { id, buyer, created, now, advancing_to, .. }: &TestClock) -> Self {
        let status = if advancing_to.is_some() { Status::Advancing } else { Status::Ready };
        Self { id, object: "test_clock", buyer, status, frozen_at: now, advancing_to, created }
    }

    /// As it will be when any advance is over, which is when a write answers.
    fn at_rest(clock: &TestClock) -> Self {
        let now = clock.advancing_to.unwrap_or(clock.now);
        Self::of(&TestClock { now, advancing_to: None, ..*clock })
    }
}

impl Written for TestClockView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = Contradiction::require(named_by(&event), "test clock")?;
        Ok(Self::at_rest(&call.test_clock(id).await?))
    }
}

impl Context {
    pub(super) fn require_test_mode(&self, what: &str) -> Result {
        test_clocks::require_test_mode(self.log().catalog.get().identity()?.mode, what)
    }

    /// Reads a test clock that the caller may see.
    async fn test_clock(&self, id: TestClockId) -> Result<TestClock> {
        self.require_test_mode("Test clocks")?;
        let found = TestClock::find(&self.log().db, id).await?;
        let found = found.filter(|clock| self.buyer().is_none_or(|buyer| buyer == clock.buyer));
        found.ok_or_else(|| Error::not_found(id))
    }
}

impl Node {
    /// The time that a job's deadlines are held against.
    pub async fn time_for(&self, job: &Job) -> Result<Timestamp> {
        let Some(id) = job.ties.test_clock else { return Ok(self.log.clock.now()) };
        Ok(Contradiction::require(TestClock::find(&self.log.db, id).await?, "test clock")?.now)
    }

    /// Runs one round of a test clock's advance.
    pub async fn go_on_advancing(&self, id: TestClockId) -> Result<Round> {
        let round = test_clocks::go_on(id, self.simulates);
        self.log.writer.decide(Origin::system("timer.fire"), round).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// The time that it starts at: now unless given.
    frozen_at: Option<Timestamp>,
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<TestClockView>> {
    call.require_test_mode("Test clocks")?;
    call.write(test_clocks::create(input.frozen_at), |decision, _, id| {
        Ok(TestClockView::of(test_clocks::own(decision, id)?))
    })
    .await
}

async fn get(call: Call, input: ById<TestClockId>) -> Result<TestClockView> {
    Ok(TestClockView::of(&call.test_clock(input.id).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct AdvanceInput {
    id: TestClockId,
    /// How far to move it, such as 7d or 48h.
    #[schemars(with = "Option<String>")]
    by: Option<Span>,
    /// The time to move it to, instead of `by`.
    to: Option<Timestamp>,
}

async fn advance(call: Call, input: AdvanceInput) -> Result<Reply<TestClockView>> {
    let (id, clock) = (input.id, call.test_clock(input.id).await?);
    let goal = match (input.by, input.to) {
        (Some(by), None) => Goal::By(by.duration()),
        (None, Some(to)) => Goal::To(to),
        (Some(_), Some(_)) => return Err(Error::invalid("to", "Send by or to, not both.")),
        (None, None) => {
            let refusal = Error::invalid("by", "Send by, such as 7d, or the time to move to.");
            return Err(refusal.fillable());
        }
    };
    let way = (id, goal.for_clock(&clock));
    let timers = timers::count_until(&call.log().db, way, TIMERS_PER_ADVANCE_MAX).await?;
    let reply = call.write(test_clocks::advance(id, goal, timers), move |decision, _, _| {
        Ok(TestClockView::at_rest(test_clocks::own(decision, id)?))
    });
    let reply = reply.await?;
    if !matches!(&reply, Reply::Repeated { answer, .. } if answer.is_refusal()) {
        finish(&call, id).await?;
    }
    Ok(reply)
}

/// Runs rounds until the clock is at rest. If this call is dropped, the sweeper runs the others.
async fn finish(call: &Context, id: TestClockId) -> Result {
    let work = Filter { buyer: call.buyer(), job: None, types: ENDS_WORK };
    let work = call.log().tail.subscribe(work);
    while !call.node.draining.is_cancelled() {
        match call.node.go_on_advancing(id).await? {
            Round::Done => return Ok(()),
            Round::Full => {}
            Round::Held => drop(call.wait(&work, Instant::now() + LOOK_EVERY).await?),
        }
    }
    Err(Error::unavailable("This node is stopping. The advance goes on at the next one to run."))
}
