//! Reading and canceling subscriptions. Ordering a monthly Service opens one.

use jobledger_projections::{
    Contradiction, Row as _,
    subscriptions::{self as stored, Subscription},
};
use jobledger_schema::{
    BuyerId, Dollars, JobId, Shortfall, SubjectId, SubscriptionId, SubscriptionStatus, TestClockId,
    Timestamp,
    event::{Object, Quoted, Record, facts::SubscriptionCreated},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BUYERS_AND_AUDITORS, BUYERS_AND_SELLERS};
use crate::{
    operations::{
        Call, Context, List, Reply,
        idempotency::Written,
        input::{ById, Limit},
        operations,
    },
    rules::{Error, Result, subscriptions},
};

operations! {
    LIST = list(ListInput) -> List<SubscriptionView>, "subscription.list", Get "/subscriptions"
        .reads("Lists subscriptions, newest first.")
        .by(BUYERS_AND_AUDITORS)
        .sandbox_tool("list_subscriptions");
    GET = get(ById<SubscriptionId>) -> SubscriptionView, "subscription.get", Get "/subscriptions/{id}"
        .reads("Reads a subscription.")
        .by(BUYERS_AND_AUDITORS)
        .sandbox_tool("get_subscription");
    CANCEL = cancel(ById<SubscriptionId>) -> SubscriptionView, "subscription.cancel", Post "/subscriptions/{id}/cancel"
        .acts("Cancels a subscription: the current period runs out, and no more are ordered.")
        .idempotent()
        .by(BUYERS_AND_SELLERS)
        .sandbox_tool("cancel_subscription");
}

#[derive(Serialize, JsonSchema)]
pub struct SubscriptionView {
    id: SubscriptionId,
    #[schemars(extend("const" = "subscription"))]
    object: &'static str,
    service: String,
    buyer: BuyerId,
    status: SubscriptionStatus,
    past_due_because: Option<Shortfall>,
    /// Of each period, as first agreed.
    price_usd: Dollars,
    input: Quoted<Object>,
    metadata: Quoted<Object>,
    /// The job of the last period that was ordered.
    job: JobId,
    current_period_start: Timestamp,
    current_period_end: Timestamp,
    periods_ordered: u32,
    /// When the next period is ordered, or a refused one is tried again.
    renews_at: Option<Timestamp>,
    canceled_at: Option<Timestamp>,
    subject: Option<SubjectId>,
    test_clock: Option<TestClockId>,
    created: Timestamp,
}

impl SubscriptionView {
    fn of(call: &Context, it: &Subscription) -> Self {
        Self {
            id: it.id,
            object: "subscription",
            service: it.service.clone(),
            buyer: it.buyer,
            status: it.status(),
            past_due_because: it.past_due_because,
            price_usd: Dollars(it.terms.price),
            input: call.quote(it.seq, SubscriptionCreated::INPUT),
            metadata: call.quote(it.seq, SubscriptionCreated::METADATA),
            job: it.period.job,
            current_period_start: it.period.start,
            current_period_end: it.period.end,
            periods_ordered: it.periods_ordered,
            renews_at: it.orders_at,
            canceled_at: it.canceled_at,
            subject: it.subject,
            test_clock: it.test_clock,
            created: it.created,
        }
    }

    async fn read(call: &Context, id: SubscriptionId) -> Result<Self> {
        let found = Subscription::find(&call.log().db, id).await?;
        let found = found.filter(|it| subscriptions::is_visible(it, call.buyer()));
        found.map(|it| Self::of(call, &it)).ok_or_else(|| Error::not_found(id))
    }
}

impl Written for SubscriptionView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, Contradiction::require(event.subscription, "subscription")?).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    status: Option<SubscriptionStatus>,
    /// How many to list: 20 unless given.
    limit: Option<Limit>,
    /// The last id of the page before.
    starting_after: Option<SubscriptionId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<SubscriptionView>> {
    let statuses = input.status.as_ref().map_or(SubscriptionStatus::ALL, std::slice::from_ref);
    let place = |it: &Subscription| subscriptions::is_visible(it, call.buyer()).then_some(it.seq);
    let read =
        |before, count| stored::list(&call.log().db, (call.buyer(), statuses), before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |it| Ok(SubscriptionView::of(&call, it))).await
}

async fn get(call: Call, input: ById<SubscriptionId>) -> Result<SubscriptionView> {
    SubscriptionView::read(&call, input.id).await
}

async fn cancel(call: Call, ById { id }: ById<SubscriptionId>) -> Result<Reply<SubscriptionView>> {
    call.write(subscriptions::cancel(id), move |decision, call, ()| {
        Ok(SubscriptionView::of(call, decision.state().subscriptions.get(&id)?))
    })
    .await
}
