//! Ordering: from arguments to an OFFER or a job.

use jobledger_projections::{
    Contradiction, Row as _,
    buyers::Buyer,
    catalog::{Catalog, Definition, Edition},
};
use jobledger_schema::{
    Cents, Dollars, JobId, Mode, Policy, SandboxBranch, Seq, TestClockId,
    brand::{Kind, ORDER_FIELDS, Service, Shown, Span},
    event::{Content, Record, facts::JobOrdered},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    BUYERS, caps, codes,
    jobs::policy_change,
    metadata,
    services::{as_sold, find_service},
    topups,
};
use crate::{
    handlers::views::job::JobView,
    log::contents,
    operations::{
        Call, Context, Reply,
        arguments::{bytes_held, is_blank},
        idempotency::Written,
        input::Label,
        next::{Next, Plan, tool_name},
        operations,
        schemas::tag,
    },
    rules::{
        Code, Decision, Error, NextCall, Refusal, Result, clocks,
        files::Mentions,
        orders::{self, Order},
        subjects::Named,
        test_clocks,
    },
};

operations! {
    ORDER = order(OrderInput) -> Ordered, "service.order", Post "/jobs"
        .acts("Orders a Service and holds its price, or without max_usd answers an OFFER.")
        .idempotent()
        .by(BUYERS)
        .answers(202)
        .with_key()
        .with_service_fields()
        .making_offers()
        .refuses(&[
            Code::NotFound, Code::PolicyInvalid, Code::NotLive,
            Code::CapReached, Code::FundsShort, Code::QuotaReached,
        ])
        .tool("order_{noun}");
}

/// Orders a Service. Its input's fields go beside these.
#[derive(Deserialize, JsonSchema)]
pub struct OrderInput {
    service: String,
    /// The most you will pay, in dollars. Missing or below the price, you get an offer instead of a job.
    max_usd: Option<Dollars>,
    /// Any string you choose. Retrying with the same key returns the same job.
    key: Option<Label>,
    /// Your own keys, echoed on the job and its events.
    #[schemars(extend("maxProperties" = metadata::KEYS_MAX))]
    metadata: Option<Map<String, Value>>,
    #[schemars(with = "Option<super::jobs::PolicySettings>")]
    policy: Option<Value>,
    /// A test clock the job runs on: tc_….
    test_clock: Option<TestClockId>,
}

/// Orders a job's input again, at today's price.
#[derive(Deserialize, JsonSchema)]
pub struct AgainInput {
    id: JobId,
    /// The most you will pay, in dollars. Missing or below the price, you get an offer instead of a job.
    max_usd: Option<Dollars>,
    /// Any string you choose. Retrying with the same key returns the same job.
    key: Option<Label>,
}

async fn order(call: Call, order: OrderInput) -> Result<Reply<Ordered>> {
    let fields = call.arguments.iter().filter(|(name, value)| {
        !ORDER_FIELDS.contains(&name.as_str()) && !is_unused(&call, &order.service, name, value)
    });
    let fields = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    let wanted = Requested { order, fields, erased_seq: None };
    if call.principal.is_none() {
        offer_to_a_stranger(&call, &wanted)
    } else {
        submit(call, wanted).await
    }
}

/// It reads the catalog alone, so a caller with no key costs the writer nothing and learns of no file.
fn offer_to_a_stranger(call: &Context, wanted: &Requested) -> Result<Reply<Ordered>> {
    let catalog = call.log().catalog.get();
    let order = wanted.check(call, &catalog)?;
    if wanted.would_pay(&order) {
        return Err(call.node.key_missing());
    }
    Ok(Reply::Bare(200, Ordered::Offer(Box::new(Offer::new(call, &catalog, &order)?))))
}

/// One order tool lists every Service's fields, and a model sends a blank for each that it does not need.
fn is_unused(call: &Context, service: &str, name: &str, value: &Value) -> bool {
    if !is_blank(value) {
        return false;
    }
    let catalog = call.log().catalog.get();
    let Ok(Edition { services, .. }) = call.edition(&catalog) else { return false };
    let in_input =
        |sold: &Definition| sold.service.input.iter().find(|it| it.name == name).cloned();
    match services.get(service).map(in_input) {
        Some(Some(own)) => *value == "" && !own.required && own.kind != Kind::Text,
        Some(None) => services.values().any(|other| in_input(other).is_some()),
        None => false,
    }
}

pub async fn again(call: Call, input: AgainInput) -> Result<Reply<Ordered>> {
    let job = call.job(input.id).await?;
    let fields = contents::read(&call.log().db, job.seq, JobOrdered::INPUT).await?;
    let Some(fields) = fields.map(|it| it.parse()).transpose()? else {
        let erased = Error::refused(Code::WrongStatus, format!("{}'s input was erased.", job.id));
        return call.refuse_unless_repeated(erased.param("id")).await;
    };
    let AgainInput { max_usd, key, .. } = input;
    let (metadata, policy, test_clock) = (None, None, job.ties.test_clock);
    let order = OrderInput { service: job.service, max_usd, key, metadata, policy, test_clock };
    submit(call, Requested { order, fields, erased_seq: None }).await
}

/// Even an order that is bound to be refused goes to the writer: its key may already have an answer,
/// and only under the lock is the catalog sure to be current.
async fn submit(call: Call, mut wanted: Requested) -> Result<Reply<Ordered>> {
    let buyer = Contradiction::require(call.buyer(), "buyer")?;
    let catalog = call.log().catalog.get();
    let mut checked = wanted.check(&call, &catalog);
    if checked.as_ref().is_ok_and(|order| order.subject.is_some()) {
        wanted.erased_seq = Buyer::find(&call.log().db, buyer).await?.and_then(|it| it.erased_seq);
        if let Ok(order) = &mut checked {
            order.subject = wanted.subject(&call, &order.definition.service);
        }
    }
    let mailable = match &checked {
        Ok(order) => codes::require_mailable(&call, &catalog, &order.definition.service).await,
        Err(_) => Ok(()),
    };
    let subject = checked.as_ref().ok().and_then(|order| order.subject.clone());
    let files = Mentions::among(&wanted.fields);
    let prepare = orders::prepare(buyer, &files, wanted.order.test_clock, subject.as_ref());
    let ordering =
        call.write_holding(bytes_held(&wanted.fields), prepare, move |decision, call, prepared| {
            let current = &decision.state().catalog;
            let order = if current.seq == catalog.seq {
                checked.clone()
            } else {
                wanted.check(call, current)
            }?;
            if !wanted.would_pay(&order) {
                prepared.check(decision, &order)?;
                return Ok(Ordered::Offer(Box::new(Offer::new(call, current, &order)?)));
            }
            if order.subject.is_some() && order.subject != subject {
                return Err(Error::unavailable(
                    "The Service has just changed. Send the order again.",
                ));
            }
            mailable.clone()?;
            let amount = order.amount;
            let placed = prepared.place(decision, order);
            let id = placed.map_err(|it| with_remedy(it, amount, decision, call))?;
            Ok(Ordered::Job(Box::new(JobView::decided(decision, call, id)?)))
        });
    Ok(match ordering.await? {
        Reply::Object(offer @ Ordered::Offer(_)) => Reply::Bare(200, offer),
        reply => reply,
    })
}

/// Gives a refusal to hold `amount` the link where a person can make room for it.
pub(super) fn with_remedy(
    refusal: Error,
    amount: Cents,
    decision: &Decision,
    call: &Context,
) -> Error {
    let key = decision.origin().key.and_then(|id| decision.state().keys.get(&id).ok());
    match (refusal.code(), key) {
        (Code::CapReached, Some(key)) => {
            caps::with_link(refusal, (key, amount), decision.now(), call)
        }
        (Code::FundsShort, Some(key)) => {
            topups::with_link(refusal, (key, amount), decision.now(), call)
        }
        _ => refusal,
    }
}

struct Requested {
    order: OrderInput,
    fields: Map<String, Value>,
    /// The buyer's latest erasure, which is read only for an order about a subject.
    erased_seq: Option<Seq>,
}

impl Requested {
    fn would_pay(&self, order: &Order) -> bool {
        self.order.max_usd.is_some_and(|Dollars(most)| most >= order.amount)
    }

    fn check(&self, call: &Context, catalog: &Catalog) -> Result<Order> {
        let mode = catalog.identity()?.mode;
        // A pinned caller keeps its version's fields, and pays today's price.
        let definition = find_service(call.edition(catalog)?, &self.order.service)?;
        let on_sale = catalog.latest(&definition.service);
        if mode == Mode::Live && !on_sale.live {
            let reason = format!("{} can be ordered in test mode only.", on_sale.id);
            return Err(Error::refused(Code::NotLive, reason).param("service"));
        }
        if self.order.test_clock.is_some() {
            test_clocks::require_test_mode(mode, "Test clocks")
                .map_err(|it| it.param("test_clock"))?;
        }
        self.check_fields(call, &definition.service)?;
        let metadata = self.metadata()?;
        let no_metadata = Map::new();
        Ok(Order {
            amount: self.amount(definition, on_sale)?,
            max: self.order.max_usd.unwrap_or_default().0,
            key: self.order.key.as_deref().or(call.idempotency_key.as_deref()).map(String::from),
            policy: self.policy(&definition.service)?,
            sandbox: self.sandbox(mode)?,
            has_metadata: metadata.is_some(),
            test_clock: self.order.test_clock,
            subject: self.subject(call, &definition.service),
            dates: clocks::dates_in(&definition.service, (Shown::INPUT, ""), |it| {
                self.fields.get(it)
            })
            .map_err(Error::fillable)?,
            files: Mentions::among(&self.fields),
            content: Content::of(JobOrdered::INPUT, &self.fields)
                .and(JobOrdered::METADATA, metadata.unwrap_or(&no_metadata)),
            definition: definition.clone(),
        })
    }

    fn check_fields(&self, call: &Context, service: &Service) -> Result {
        service.input.check(&self.fields, ORDER_FIELDS).map_err(|mut misfit| {
            if !call.operation.takes_service_fields {
                let (id, field) = (&service.id, misfit.param);
                let reason =
                    format!("This job's input no longer fits {id}, at {field}. Order it anew.");
                let required = service.input.iter().filter(|it| it.required);
                let fields = required.map(|it| it.name.clone()).collect();
                let anew = NextCall::OrderAnew { service: id.clone(), fields };
                return Error::invalid("id", reason).next(anew);
            }
            if misfit.missing.first() == Some(&misfit.param) {
                let tool = tool_name(&call.node, call.operation, Some(&service.id));
                let tool = tool.as_deref().unwrap_or(call.operation.name);
                misfit.reason = format!("{tool} needs {}.", misfit.missing.join(" and "));
            }
            misfit.into()
        })
    }

    fn subject(&self, call: &Context, service: &Service) -> Option<Named> {
        let key = service.subject.clone()?;
        let value = key.value_in(&self.fields)?;
        let (buyer, erased_seq) = (call.buyer()?, self.erased_seq);
        let digests = call.log().secrets.subject_digests((buyer, erased_seq), &key.kind, &value);
        Some(Named { key, value, digests, erased_seq })
    }

    fn amount(&self, definition: &Definition, on_sale: &Service) -> Result<Cents> {
        on_sale.amount(&self.fields).map_err(|misfit| {
            if definition.service.input.iter().any(|field| field.name == misfit.param) {
                return misfit.into();
            }
            let (id, unit) = (&on_sale.id, on_sale.per.word());
            let reason = format!("{id} is now priced per {unit}: use the newest version.");
            Error::refused(Code::VersionUnknown, reason).param("Services-Version")
        })
    }

    fn metadata(&self) -> Result<Option<&Map<String, Value>>> {
        let metadata = self.order.metadata.as_ref().filter(|metadata| !metadata.is_empty());
        metadata.map_or(Ok(()), metadata::require_fit).map_err(Error::fillable).and(Ok(metadata))
    }

    fn policy(&self, service: &Service) -> Result<Policy> {
        let Some(settings) = &self.order.policy else { return Ok(service.default_policy()) };
        let not_an_object = || Error::refused(Code::PolicyInvalid, "policy must be an object.");
        let settings =
            settings.as_object().ok_or_else(|| not_an_object().param("policy").fillable())?;
        let policy =
            policy_change(settings).and_then(|it| it.applied_to(service.default_policy(), service));
        policy.map_err(|refusal| {
            let within =
                |it: &mut Refusal| it.param.get_or_insert_default().insert_str(0, "policy.");
            refusal.amend(within).fillable()
        })
    }

    /// Live mode has no sandbox, so there `metadata.sandbox` is only the caller's own data.
    fn sandbox(&self, mode: Mode) -> Result<Option<SandboxBranch>> {
        let picked = self.order.metadata.as_ref().and_then(|metadata| metadata.get("sandbox"));
        let Some(picked) = picked.filter(|it| mode == Mode::Test && !it.is_null()) else {
            return Ok(None);
        };
        picked.as_str().and_then(SandboxBranch::from_word).map(Some).ok_or_else(|| {
            let branches: Vec<_> = SandboxBranch::ALL.iter().map(|it| it.as_str()).collect();
            let reason = format!("metadata.sandbox must be one of: {}.", branches.join(", "));
            Error::invalid("metadata.sandbox", reason).fillable()
        })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Ordered {
    Job(Box<JobView>),
    Offer(Box<Offer>),
}

impl Written for Ordered {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Ok(Self::Job(Box::new(JobView::recall(call, event).await?)))
    }

    fn is_final(&self) -> bool {
        matches!(self, Self::Job(_))
    }
}

/// The price, the terms, and the exact call that orders.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename = "OFFER")]
#[schemars(transform = tag("type", "OFFER"))]
pub struct Offer {
    #[schemars(extend("const" = "offer"))]
    object: &'static str,
    service: String,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    price: OfferedPrice,
    #[schemars(with = "String")]
    eta: Span,
    terms: String,
    next: Option<Next>,
}

#[derive(Serialize, JsonSchema)]
pub struct OfferedPrice {
    usd: Dollars,
    cents: Cents,
    sentence: String,
}

impl Offer {
    fn new(call: &Context, catalog: &Catalog, order: &Order) -> Result<Self> {
        let service = as_sold(call, catalog, &order.definition.service.id)?;
        let usd = Dollars(order.amount);
        let random_key = || format!("order-{}", hex::encode(rand::random::<[u8; 12]>()));
        let next = Plan::repeating(call)
            .with("max_usd", serde_json::to_value(usd)?)
            .with("key", order.key.clone().unwrap_or_else(random_key));
        Ok(Self {
            object: "offer",
            price: OfferedPrice { usd, cents: order.amount, sentence: service.sentence() },
            terms: service.terms(),
            next: call.next(next).map(|next| Next { action: "order", ..next }),
            service: service.id,
            title: service.name,
            description: service.description,
            eta: service.within,
        })
    }
}
