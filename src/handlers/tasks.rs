//! What members do: tasks, and the review before a delivery.

use std::{collections::BTreeSet, sync::Arc};

use jobledger_projections::{
    Contradiction, Row as _,
    buyers::Buyer,
    jobs::Job,
    sql,
    tasks::{self as stored, Task},
};
use jobledger_schema::{
    BuyerId, Duty, Issuer, JobId, MemberId, Resolution, TaskId, TaskStatus, Timestamp,
    brand::{Service, Shown},
    event::{
        Json, Quoted, Record,
        facts::{BuyerCreated, MemberCreated, TaskCompleted, TaskReturned},
    },
    words,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AUDITORS, PEOPLE, PERSONS_OWN, work::ReceiptInput};
use crate::{
    handlers::views::shown::sha256,
    operations::{
        Call, Context, List, Page, Reply,
        idempotency::Written,
        input::{ById, Label, Limit, Prose},
        lists::not_in_the_list,
        operations,
    },
    rules::{
        Code, Decision, Error, Result,
        tasks::{self, Completion},
    },
};

operations! {
    LIST = list(ListInput) -> List<ListedTask>, "task.list", Get "/member/tasks"
        .reads("Lists the tasks that you may do, newest first.")
        .by(PEOPLE)
        .no_tool(PERSONS_OWN);
    GET = get(ById<TaskId>) -> TaskPage, "task.get", Get "/member/tasks/{id}"
        .reads("Reads a task, and all that it shows.")
        .by(PEOPLE)
        .no_tool(PERSONS_OWN);
    COMPLETE = complete(CompleteInput) -> TaskView, "task.complete", Post "/member/tasks/{id}/complete"
        .acts("Completes a task, and stamps the record with who did.")
        .refuses(&[Code::WrongStatus])
        .by(PEOPLE)
        .no_tool(PERSONS_OWN);
    APPROVE = approve(ApproveInput) -> TaskView, "job.approve", Post "/{portal}/jobs/{id}/approve"
        .acts("Approves a {noun} that waits for review, which delivers it.")
        .refuses(&[Code::WrongStatus])
        .by(PEOPLE)
        .no_tool(PERSONS_OWN);
    RETURN = return_to_worker(ReturnInput) -> TaskView, "job.return", Post "/{portal}/jobs/{id}/return"
        .acts("Returns a {noun} that waits on a member to the worker, with a note.")
        .refuses(&[Code::WrongStatus])
        .by(PEOPLE)
        .no_tool(PERSONS_OWN);
    LIST_ALL = list(ListInput) -> List<ListedTask>, "task.list_all", Get "/owner/tasks"
        .reads("Lists every member's tasks, newest first, without what they show.")
        .by(AUDITORS);
}

#[derive(Serialize, JsonSchema)]
pub struct TaskView {
    pub id: TaskId,
    #[schemars(extend("const" = "task"))]
    object: &'static str,
    pub job: JobId,
    pub buyer: BuyerId,
    pub service: String,
    /// Null for a review.
    pub step: Option<String>,
    pub to: Duty,
    pub credential: Option<String>,
    pub status: TaskStatus,
    pub created: Timestamp,
    /// When the job is late.
    pub due_at: Timestamp,
    /// If the work was returned or sent back before this task: with what note.
    pub redo_note: Quoted<String>,
    pub closed_at: Option<Timestamp>,
    pub stamp: Option<Stamp>,
}

/// Who put their name to a task, and to what.
#[derive(Serialize, JsonSchema)]
pub struct Stamp {
    /// Null for an owner.
    member: Option<MemberId>,
    /// The credential that the task needed, which they held then.
    credential: Option<String>,
    session_issued_by: Option<Issuer>,
    /// Null once the job is erased.
    shown_sha256: Quoted<String>,
}

impl TaskView {
    fn of(call: &Context, task: &Task) -> Self {
        let closing_seq = task.closing.map(|it| it.seq);
        Self {
            id: task.id,
            object: "task",
            job: task.job,
            buyer: task.buyer,
            service: task.service.clone(),
            step: task.step.clone(),
            to: task.to,
            credential: task.credential.clone(),
            status: task.status,
            created: task.created,
            due_at: task.due_at,
            redo_note: call.quote(task.redo_seq, TaskReturned::NOTE),
            closed_at: task.closing.map(|it| it.at),
            stamp: task.stamp.clone().map(|it| Stamp {
                member: it.member,
                credential: it.credential,
                session_issued_by: it.session_issued_by,
                shown_sha256: match it.shown_sha256 {
                    None => call.quote(closing_seq, TaskCompleted::SHOWN_SHA256),
                    in_the_record => Quoted::Known(in_the_record),
                },
            }),
        }
    }

    fn decided(decision: &mut Decision, call: &Context, id: TaskId) -> Result<Self> {
        Ok(Self::of(call, decision.state().tasks.get(&id)?))
    }
}

impl Written for TaskView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = Contradiction::require(stored::named_by(&event.data), "task")?;
        Ok(Self::of(call, &read(call, id).await?))
    }
}

async fn read(call: &Context, id: TaskId) -> Result<Task> {
    Task::find(&call.log().db, id).await?.ok_or_else(|| Error::not_found(id))
}

/// A member's credentials. An owner, who may read every task, has `None`.
async fn credentials(call: &Context) -> Result<Option<Vec<String>>> {
    Ok(call.node.member(call.origin().member).await?.map(|member| member.credentials))
}

words! {
    pub enum TaskOrder {
        Newest = "newest",
        Due = "due",
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// `open` unless given.
    pub status: Option<TaskStatus>,
    /// `due` puts the most urgent first.
    pub order: Option<TaskOrder>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<TaskId>,
}

#[derive(Serialize, JsonSchema)]
pub struct ListedTask {
    #[serde(flatten)]
    pub task: TaskView,
    pub buyer_name: Quoted<String>,
}

async fn list(call: Call, input: ListInput) -> Result<List<ListedTask>> {
    let db = &call.log().db;
    let last = match input.starting_after {
        Some(id) => Some(Task::find(db, id).await?.ok_or_else(not_in_the_list)?),
        None => None,
    };
    let order = match input.order {
        Some(TaskOrder::Due) => stored::Page::SoonestDueFirst(last),
        Some(TaskOrder::Newest) | None => stored::Page::NewestFirst(last),
    };
    let filter = (input.status.unwrap_or(TaskStatus::Open), credentials(&call).await?);
    let limit = Limit::or_default(input.limit);
    let page = Page::of(stored::list(db, filter, order, limit as i64 + 1).await?, limit);
    let buyers = db.query(Buyer::select(page.rows.iter().map(|it| it.buyer).collect())).await?;
    let buyers = buyers.iter().map(Buyer::decode).collect::<sql::Result<Vec<_>>>()?;
    call.show(page, |task| {
        let name_seq = buyers.iter().find(|it| it.id == task.buyer).and_then(|it| it.name_seq);
        let buyer_name = call.quote(name_seq, BuyerCreated::NAME);
        Ok(ListedTask { task: TaskView::of(&call, task), buyer_name })
    })
    .await
}

/// All that the member's page has.
#[derive(Serialize, JsonSchema)]
pub struct TaskPage {
    #[serde(flatten)]
    pub task: TaskView,
    pub brand: String,
    pub service_name: String,
    /// What the step `shows`, by name. A review, or a task to resolve, has the input and each result.
    pub shown: Map<String, Value>,
    /// Of `shown`, as compact JSON.
    pub shown_sha256: String,
    /// The fields that `output` must have, because a later step shows each to a person.
    pub fields: BTreeSet<String>,
    /// The fields of `output` that must be dates, because each sets a clock.
    pub dates: BTreeSet<String>,
    /// Whether there is work that `job.return` could have redone.
    pub can_return: bool,
    /// Once somebody has completed or returned it.
    pub closed_by: Option<ClosedBy>,
}

/// Who completed or returned a task, and what they sent.
#[derive(Serialize, JsonSchema)]
pub struct ClosedBy {
    /// Null for an owner.
    pub name: Quoted<String>,
    pub is_you: bool,
    pub note: Quoted<String>,
    pub output: Quoted<Json>,
}

async fn closed_by(call: &Context, task: &Task) -> Result<Option<ClosedBy>> {
    let Some(closing) = task.closing.filter(|it| it.session.is_some()) else { return Ok(None) };
    let (member, caller) = (call.node.member(closing.member).await?, call.origin());
    Ok(Some(ClosedBy {
        name: call.quote(member.map(|it| it.name_seq), MemberCreated::NAME),
        is_you: closing.session == caller.key
            || closing.member.is_some_and(|it| Some(it) == caller.member),
        note: call.quote(closing.seq, TaskCompleted::NOTE),
        output: call.quote(closing.seq, TaskCompleted::OUTPUT.untyped()),
    }))
}

async fn job_of(call: &Context, id: JobId) -> Result<(Job, Arc<Service>)> {
    let job = Job::find(&call.log().db, id).await?.ok_or_else(|| Error::not_found(id))?;
    let catalog = call.catalog_with(job.definition_seq).await?;
    let service = catalog.definition(job.definition_seq)?.clone();
    Ok((job, service))
}

async fn shown(call: &Context, service: &Service, task: &Task) -> Result<Map<String, Value>> {
    let step = task.step.as_deref().filter(|_| task.to != Duty::Resolve);
    let shows = match step.and_then(|id| service.step(id)) {
        Some(step) => step.action.shows().to_vec(),
        None => {
            let sources = [Shown::INPUT].into_iter().chain(service.steps.iter().map(|it| &*it.id));
            sources.map(|source| Shown { source: source.into(), field: None }).collect()
        }
    };
    call.read_shown(service, &task.sources, &shows).await
}

async fn get(call: Call, ById { id }: ById<TaskId>) -> Result<TaskPage> {
    let task = read(&call, id).await?;
    if let Some(member) = call.node.member(call.origin().member).await? {
        tasks::require_credential(&task, Some(&member))?;
    }
    let (job, service) = job_of(&call, task.job).await?;
    let shown = shown(&call, &service, &task).await?;
    let step = task.step.as_deref().filter(|_| task.to != Duty::Resolve);
    let dates = step.into_iter().flat_map(|step| service.dates_taken_from(step));
    let fields = step.into_iter().flat_map(|step| service.fields_shown_of(step));
    let (dates, fields) =
        (dates.map(|(_, field)| field.into()).collect(), fields.map(String::from).collect());
    Ok(TaskPage {
        dates,
        fields,
        brand: call.log().catalog.get().identity()?.brand.clone(),
        service_name: service.name.clone(),
        shown_sha256: sha256(&shown),
        shown,
        can_return: task.status == TaskStatus::Open && tasks::redo(&service, &job, &task).is_some(),
        closed_by: closed_by(&call, &task).await?,
        task: TaskView::of(&call, &task),
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct CompleteInput {
    id: TaskId,
    /// The step's result, for later steps.
    output: Option<Map<String, Value>>,
    /// For the seller's record.
    note: Option<Prose>,
    /// For a task to resolve: what became of the submission.
    outcome: Option<Resolution>,
    /// For a task to resolve, if the submission went through.
    receipt: Option<ReceiptInput>,
    /// The task's `shown_sha256` as you read it. The act is refused if it is another now.
    shown_sha256: Option<Label>,
}

async fn complete(call: Call, input: CompleteInput) -> Result<Reply<TaskView>> {
    let completion = Completion {
        output: input.output,
        note: input.note.map(|note| note.0),
        outcome: input.outcome,
        receipt: input.receipt.map(Into::into),
        seen_sha256: input.shown_sha256.map(|hash| hash.0),
        ..Completion::default()
    };
    let task = read(&call, input.id).await?;
    stamp(call, task, completion).await
}

async fn stamp(call: Call, task: Task, completion: Completion) -> Result<Reply<TaskView>> {
    let (_, service) = job_of(&call, task.job).await?;
    let shown_sha256 = sha256(&shown(&call, &service, &task).await?);
    let rule = tasks::complete(task.id, Completion { shown_sha256, ..completion });
    call.write(rule.giving(task.id), TaskView::decided).await
}

words! {
    /// Where a session belongs. Either takes both kinds: the session says who is calling.
    enum Portal {
        Owner = "owner",
        Member = "member",
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ApproveInput {
    #[serde(rename = "portal")]
    _portal: Portal,
    id: JobId,
    /// For the seller's record.
    note: Option<Prose>,
    /// The review's `shown_sha256` as you read it. Approval is refused if it is another now.
    shown_sha256: Option<Label>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReturnInput {
    #[serde(rename = "portal")]
    _portal: Portal,
    id: JobId,
    /// What the worker should change.
    note: Prose,
}

/// The task that a job waits on.
async fn awaited(call: &Context, id: JobId) -> Result<Option<Task>> {
    let Some(task) = job_of(call, id).await?.0.people.task else { return Ok(None) };
    read(call, task).await.map(Some)
}

async fn waits_on_no(call: Call, id: JobId, what: &str) -> Result<Reply<TaskView>> {
    let refusal =
        Error::refused(Code::WrongStatus, format!("{id} waits on no {what}.")).param("id");
    call.refuse_unless_repeated(refusal).await
}

async fn approve(call: Call, input: ApproveInput) -> Result<Reply<TaskView>> {
    let Some(task) = awaited(&call, input.id).await?.filter(|task| task.to == Duty::Review) else {
        return waits_on_no(call, input.id, "review").await;
    };
    let (note, seen_sha256) = (input.note.map(|it| it.0), input.shown_sha256.map(|it| it.0));
    stamp(call, task, Completion { note, seen_sha256, ..Completion::default() }).await
}

async fn return_to_worker(call: Call, input: ReturnInput) -> Result<Reply<TaskView>> {
    let Some(task) = awaited(&call, input.id).await? else {
        return waits_on_no(call, input.id, "member").await;
    };
    call.write(tasks::return_to_worker(task.id, input.note.0).giving(task.id), TaskView::decided)
        .await
}
