//! Reading jobs, and the acts that move them.

use jobledger_projections::{
    books,
    jobs::{self as stored, Job},
};
use jobledger_schema::{
    AcceptPolicy, Dollars, EndedBecause, JobId, JobStatus, ReviewPolicy, Seq, event::TypeSet,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AUDITORS, BUYERS, BUYERS_AND_AUDITORS, BUYERS_AND_SELLERS, orders};
use crate::{
    handlers::{
        books::{AsOf, Boundary, Zone, seqs_listed},
        views::{ask, job::JobView},
    },
    log::reader::Filter,
    operations::{
        Call, List, Page, Reply,
        arguments::{excerpt, suggestion},
        input::{ById, Label, Limit, Prose, Wait, Whole},
        operations,
    },
    rules::{
        Code, Error, Result, Rule, flow,
        jobs::{self, Ending, PolicyChange},
        metering,
    },
};

operations! {
    GET = get(GetInput) -> JobView, "job.get", Get "/jobs/{id}"
        .reads("Reads a {noun}, or waits until it needs you.")
        .by(BUYERS_AND_AUDITORS)
        .tool("get_{noun}")
        .resource();
    LIST = list(ListInput) -> List<JobView>, "job.list", Get "/jobs"
        .reads("Lists {noun}s, newest first.")
        .by(BUYERS_AND_AUDITORS)
        .tool("list_{noun}s");
    ACCEPT = accept(ById<JobId>) -> JobView, "job.accept", Post "/jobs/{id}/accept"
        .acts("Accepts a delivered {noun}, which makes it final and paid for.")
        .idempotent()
        .by(BUYERS)
        .refuses(&[Code::WrongStatus, Code::NeedsTheParty])
        .tool("accept_{noun}");
    SEND_BACK = send_back(SendBackInput) -> JobView, "job.send_back", Post "/jobs/{id}/send_back"
        .acts("Sends a delivered {noun} back with a note, to be redone at no charge.")
        .by(BUYERS)
        .refuses(&[Code::WrongStatus, Code::RevisionsUsed])
        .tool("send_back_{noun}");
    CANCEL = cancel(ById<JobId>) -> JobView, "job.cancel", Post "/jobs/{id}/cancel"
        .acts("Cancels a {noun} before it is delivered, for $0.")
        .idempotent()
        .by(BUYERS)
        .refuses(&[Code::WrongStatus])
        .tool("cancel_{noun}");
    AGREE = agree(AgreeInput) -> JobView, "job.agree", Post "/jobs/{id}/agree"
        .acts("Agrees to the higher price that a {noun} waits on.")
        .idempotent()
        .by(BUYERS)
        .refuses(&[Code::WrongStatus, Code::CapReached, Code::FundsShort])
        .tool("agree_{noun}");
    END = end(EndInput) -> JobView, "job.end", Post "/jobs/{id}/end"
        .acts("Stops an open {noun}; a buyer pays if it was ever delivered or has a receipt.")
        .idempotent()
        .by(BUYERS_AND_SELLERS)
        .refuses(&[Code::WrongStatus])
        .tool("end_{noun}");
    ENDING = ending(ById<JobId>) -> EndingView, "job.ending", Get "/owner/jobs/{id}/ending"
        .reads("Reads what the buyer would get back if the seller ended a {noun} now.")
        .by(AUDITORS);
    AGAIN = orders::again(orders::AgainInput) -> orders::Ordered, "job.again", Post "/jobs/{id}/again"
        .acts("Orders a {noun}'s input again, at today's price.")
        .by(BUYERS)
        .answers(202)
        .with_key()
        .refuses(&[Code::WrongStatus, Code::NotLive, Code::CapReached, Code::FundsShort, Code::QuotaReached])
        .tool("reorder_{noun}");
    SET_POLICY = set_policy(PolicyInput) -> JobView, "job.policy", Post "/jobs/{id}/policy"
        .records("Sets what happens when a {noun} is delivered.")
        .idempotent()
        .by(BUYERS)
        .refuses(&[Code::PolicyInvalid, Code::WrongStatus, Code::QuotaReached])
        .tool("set_{noun}_policy");
    SIGNAL = signal(SignalInput) -> JobView, "job.signal", Post "/jobs/{id}/signals"
        .records("Sends a signal that a {noun} waits on, or will.")
        .by(BUYERS)
        .refuses(&[Code::WrongStatus, Code::QuotaReached])
        .tool("send_{noun}_signal");
}

#[derive(Deserialize, JsonSchema)]
pub struct GetInput {
    pub id: JobId,
    /// Seconds, up to 50, to wait until the job is delivered, closed or waiting on you.
    pub wait: Option<Wait>,
    /// Wait instead until `job_version` is above this, as while a person acts.
    pub after_version: Option<Whole<0, { u32::MAX as i64 }>>,
    /// A past seq or time to read it at.
    pub as_of: Option<AsOf>,
}

async fn get(call: Call, input: GetInput) -> Result<JobView> {
    if let Some(as_of) = input.as_of {
        return get_past(call, input.id, as_of).await;
    }
    let deadline = Wait::deadline(input.wait);
    let filter = Filter { buyer: call.buyer(), job: Some(input.id), types: TypeSet::ALL };
    let changes = call.log().tail.subscribe(filter);
    let is_worth_telling = |job: &Job| match input.after_version {
        Some(Whole(seen)) => i64::from(job.version) > seen,
        None => !job.is_on_the_seller(),
    };
    let mut job = call.job(input.id).await?;
    while !is_worth_telling(&job) && call.wait(&changes, deadline).await? {
        job = call.job(input.id).await?;
    }
    JobView::read(&call, &job).await
}

/// The past does not change, so there is nothing to wait for.
async fn get_past(call: Call, id: JobId, as_of: AsOf) -> Result<JobView> {
    let (db, ordered) = (&call.log().db, call.job(id).await?.seq);
    let seq = as_of.seq(db, &Zone::default()).await?;
    let Some(mut job) = books::job_at(db, id, seq).await? else {
        let reason = format!("{id} did not exist at seq {seq}: it was ordered at seq {ordered}.");
        return Err(Error::refused(Code::NotFound, reason).param("as_of"));
    };
    // Between the events of one command, an ask can be open while the job is not waiting on it.
    job.people.ask.take_if(|_| job.wait.is_none_or(|wait| wait.expires_at.is_none()));
    JobView::read(&call, &job).await
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ListInput {
    pub status: Option<JobStatus>,
    pub service: Option<String>,
    /// Ordered from this date or time on.
    pub from: Option<Boundary>,
    /// Ordered before this one.
    pub to: Option<Boundary>,
    /// Their time zone: UTC unless given.
    pub tz: Option<Zone>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<JobId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<JobView>> {
    let known = call.log().catalog.get().service_ids();
    let services = match input.service {
        Some(service) => vec![require_known(service, &known, "service")?],
        None => known,
    };
    let statuses = input.status.as_ref().map_or(JobStatus::ALL, std::slice::from_ref);
    let filter = stored::Filter::new(call.buyer(), statuses, &services);
    let place = |job: &Job| jobs::is_visible(job, &call.origin()).then_some(job.seq);
    let db = &call.log().db;
    let seqs = seqs_listed(db, [input.from, input.to], input.tz).await?;
    let read = async |before: Seq, count| {
        let before = before.min(seqs.end().saturating_add(1));
        let mut listing = stored::list(db, &filter, before, count).await?;
        listing.rows.retain(|job| seqs.contains(&job.seq));
        Ok(listing)
    };
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    show(&call, page).await
}

pub(super) async fn show(call: &Call, page: Page<Job>) -> Result<List<JobView>> {
    let newest = page.rows.iter().map(|job| job.definition_seq).max();
    let catalog = call.catalog_with(newest.unwrap_or(0)).await?;
    call.show(page, |job| JobView::new(call, &catalog, job)).await
}

/// A mistyped Service is refused, since matching nothing would look like having no jobs.
pub(super) fn require_known(service: String, known: &[String], param: &str) -> Result<String> {
    if known.contains(&service) {
        return Ok(service);
    }
    let advice = suggestion(&service, known.iter().map(String::as_str));
    let reason = format!("There is no Service {}.{advice}", excerpt(&service));
    Err(Error::invalid(param, reason).fillable())
}

/// Runs a rule on one job, and answers the job.
pub(super) async fn act(call: &Call, id: JobId, rule: Rule) -> Result<Reply<JobView>> {
    call.write(rule.giving(id), JobView::decided).await
}

async fn accept(call: Call, ById { id }: ById<JobId>) -> Result<Reply<JobView>> {
    let reply = act(&call, id, jobs::accept(id)).await;
    // The party's name is content, which no rule can read.
    if reply.as_ref().is_err_and(|error| error.code() == Code::NeedsTheParty) {
        ask::refuse_if_awaited(&call, id).await?;
    }
    reply
}

async fn cancel(call: Call, input: ById<JobId>) -> Result<Reply<JobView>> {
    act(&call, input.id, jobs::cancel(input.id)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct EndInput {
    id: JobId,
    /// Both sides see it.
    reason: Option<Prose>,
    /// Refuses, unless the buyer would get just this much back.
    returns_usd: Option<Dollars>,
}

async fn end(call: Call, EndInput { id, reason, returns_usd }: EndInput) -> Result<Reply<JobView>> {
    let ending = Ending { reason: reason.map(|it| it.0), returns: returns_usd.map(|it| it.0) };
    act(&call, id, jobs::end(id, ending)).await
}

#[derive(Serialize, JsonSchema)]
pub struct EndingView {
    #[schemars(extend("const" = "ending"))]
    object: &'static str,
    job: JobId,
    /// Released or refunded. It is 0 for a job that is closed.
    pub returns_usd: Dollars,
}

async fn ending(call: Call, ById { id }: ById<JobId>) -> Result<EndingView> {
    let job = call.job(id).await?;
    let catalog = call.catalog_with(job.definition_seq).await?;
    let service = catalog.definition(job.definition_seq)?;
    let returned = flow::returned_by_ending(service, &job, EndedBecause::SellerEnded);
    let returns_usd = if job.status.is_open() { Dollars(returned) } else { Dollars::default() };
    Ok(EndingView { object: "ending", job: id, returns_usd })
}

#[derive(Deserialize, JsonSchema)]
pub struct AgreeInput {
    id: JobId,
    /// The most you will now pay in all, in dollars.
    max_usd: Dollars,
}

async fn agree(call: Call, AgreeInput { id, max_usd }: AgreeInput) -> Result<Reply<JobView>> {
    let sender = call.clone();
    let rule = metering::agree(id, max_usd.0).advising(move |decision, refusal| {
        let Ok(job) = decision.job(id) else { return refusal };
        // The cap is that of the key that ordered, and only its holder gets the link to raise it.
        let is_anothers =
            refusal.code() == Code::CapReached && decision.origin().key != Some(job.api_key);
        match job.open_quote().filter(|_| !is_anothers) {
            Some(quote) => {
                orders::with_remedy(refusal, quote.price - job.payment.amount, decision, &sender)
            }
            None => refusal,
        }
    });
    act(&call, id, rule).await
}

#[derive(Deserialize, JsonSchema)]
pub struct SendBackInput {
    id: JobId,
    /// What to change.
    note: Prose,
}

async fn send_back(call: Call, input: SendBackInput) -> Result<Reply<JobView>> {
    act(&call, input.id, jobs::send_back(input.id, input.note.0)).await
}

// Read as plain values, since a wrong one is `policy_invalid` rather than `input_invalid`.
#[derive(Deserialize, JsonSchema)]
pub struct PolicySettings {
    /// `auto` accepts each delivery at once.
    #[schemars(with = "Option<AcceptPolicy>")]
    accept: Option<Value>,
    /// `person` has someone at the seller check the work first, where the Service offers that.
    #[schemars(with = "Option<ReviewPolicy>")]
    review: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PolicyInput {
    id: JobId,
    #[serde(flatten)]
    settings: PolicySettings,
}

impl PolicySettings {
    fn change(&self) -> Result<PolicyChange> {
        fn read<T>(
            name: &str,
            value: Option<&Value>,
            words: &str,
            parse: fn(&str) -> Option<T>,
        ) -> Result<Option<T>> {
            let refuse = || Error::refused(Code::PolicyInvalid, format!("{name} must be {words}."));
            value
                .map(|it| it.as_str().and_then(parse).ok_or_else(|| refuse().param(name)))
                .transpose()
        }
        Ok(PolicyChange {
            accept: read(
                "accept",
                self.accept.as_ref(),
                "manual or auto",
                AcceptPolicy::from_word,
            )?,
            review: read(
                "review",
                self.review.as_ref(),
                "none or person",
                ReviewPolicy::from_word,
            )?,
        })
    }
}

/// Reads the `policy` of an order.
pub(super) fn policy_change(settings: &Map<String, Value>) -> Result<PolicyChange> {
    const NAMES: [&str; 2] = ["accept", "review"];
    if let Some(name) = settings.keys().find(|name| !NAMES.contains(&name.as_str())) {
        let reason = format!("A policy has no {}.{}", excerpt(name), suggestion(name, NAMES));
        return Err(Error::refused(Code::PolicyInvalid, reason).param(excerpt(name)));
    }
    PolicySettings::deserialize(settings)?.change()
}

async fn set_policy(call: Call, input: PolicyInput) -> Result<Reply<JobView>> {
    let change = input.settings.change().map_err(Error::fillable)?;
    act(&call, input.id, jobs::set_policy(input.id, change)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct SignalInput {
    id: JobId,
    /// The signal that one of the job's steps waits on.
    name: Label,
    /// Anything that later steps should know.
    data: Option<Value>,
}

async fn signal(call: Call, input: SignalInput) -> Result<Reply<JobView>> {
    let SignalInput { id, name, data } = input;
    act(&call, id, jobs::signal(id, name.0, data.unwrap_or_default())).await
}
