//! Reading subjects. Ordering a Service that declares one finds or makes it.

use jobledger_projections::{
    Row as _,
    clocks::{self, Clock},
    members::Member,
    sql,
    subjects::{self as stored, Subject},
};
use jobledger_schema::{BuyerId, JobId, MemberId, SubjectId, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::clocks::{CLOCK_READERS, ClockView};
use crate::{
    log::contents::Quote,
    operations::{
        Call, Context,
        input::{ById, Limit, Paging},
        operations,
        reply::{List, Reply},
        schemas::QuotedText,
    },
    rules::{Refusal, Result},
};

const NO_TOOL: &str =
    "a subject is the buyer's record: an agent reads subject:// for one, or list_clocks";

operations! {
    LIST = list(Paging<SubjectId>) -> List<SubjectView>, "subject.list", Get "/subjects"
        .reads("Lists subjects, newest first.")
        .by(CLOCK_READERS)
        .no_tool(NO_TOOL);
    GET = get(ById<SubjectId>) -> SubjectView, "subject.get", Get "/subjects/{id}"
        .reads("Reads a subject, with its {noun}s, its clocks and who is of record.")
        .resource()
        .by(CLOCK_READERS)
        .no_tool(NO_TOOL);
}

#[derive(Serialize, JsonSchema)]
pub struct SubjectView {
    id: SubjectId,
    #[schemars(extend("const" = "subject"))]
    object: &'static str,
    buyer: BuyerId,
    kind: String,
    /// The input that has its value.
    key: String,
    #[schemars(with = "QuotedText")]
    value: Quote,
    /// The newest 100.
    jobs: Vec<JobId>,
    job_count: u64,
    /// The newest 100.
    clocks: Vec<ClockView>,
    of_record: Option<OfRecordView>,
    created: Timestamp,
}

/// The last member who attested or signed.
#[derive(Serialize, JsonSchema)]
pub struct OfRecordView {
    member: MemberId,
    #[schemars(with = "QuotedText")]
    name: Option<Quote>,
    credential: Option<String>,
    job: JobId,
    since: Timestamp,
}

/// The rows that some subjects show beside their own.
struct Related {
    clocks: Vec<Clock>,
    members: Vec<Member>,
}

impl Related {
    async fn to(call: &Context, subjects: &[Subject]) -> Result<Self> {
        let db = &call.log().db;
        let members = subjects.iter().filter_map(|it| Some(it.of_record.as_ref()?.member));
        let members = db.query(Member::select(members.collect())).await?;
        Ok(Self {
            members: members.iter().map(Member::decode).collect::<sql::Result<_>>()?,
            clocks: clocks::of_subjects(db, subjects.iter().map(|it| it.id).collect()).await?,
        })
    }

    fn view(&self, call: &Context, subject: &Subject) -> SubjectView {
        let clocks = self.clocks.iter().filter(|clock| clock.subject == subject.id);
        let of_record = subject.of_record.clone().map(|it| {
            let member = self.members.iter().find(|member| member.id == it.member);
            let name = member.map(|member| Quote { seq: member.name_seq, field: "name" });
            let stored::OfRecord { member, credential, job, since } = it;
            OfRecordView { member, name, credential, job, since }
        });
        SubjectView {
            id: subject.id,
            object: "subject",
            buyer: subject.buyer,
            kind: subject.kind.clone(),
            key: subject.key.clone(),
            value: Quote { seq: subject.seq, field: "value" },
            jobs: subject.jobs.clone(),
            job_count: subject.job_count,
            clocks: clocks.map(|clock| ClockView::of(call, clock)).collect(),
            of_record,
            created: subject.created,
        }
    }
}

impl Context {
    fn may_see(&self, subject: &Subject) -> bool {
        self.buyer().is_none_or(|buyer| buyer == subject.buyer)
    }

    /// Reads a subject that the caller may see.
    pub(super) async fn subject(&self, id: SubjectId) -> Result<Subject> {
        let found = Subject::find(&self.log().db, id).await?;
        found.filter(|subject| self.may_see(subject)).ok_or_else(|| Refusal::not_found(id))
    }
}

async fn list(call: Call, input: Paging<SubjectId>) -> Result<Reply<List<SubjectView>>> {
    let place = |subject: &Subject| call.may_see(subject).then_some(subject.seq);
    let before = call.seq_before(input.starting_after, place).await?;
    let limit = Limit::or_default(input.limit);
    let listing = stored::list(&call.log().db, call.buyer(), before, limit as i64 + 1).await?;
    let related = Related::to(&call, &listing.rows).await?;
    call.reply_page(listing, limit, |subject| Ok(related.view(&call, subject))).await
}

async fn get(call: Call, input: ById<SubjectId>) -> Result<Reply<SubjectView>> {
    let subjects = [call.subject(input.id).await?];
    call.reply(Related::to(&call, &subjects).await?.view(&call, &subjects[0])).await
}
