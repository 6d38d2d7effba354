//! Reading subjects. Ordering a Service that declares one finds or makes it.

use jobledger_projections::{
    Row as _,
    clocks::{self, Clock},
    members::Member,
    sql,
    subjects::{self as stored, Subject},
};
use jobledger_schema::{
    BuyerId, JobId, MemberId, SubjectId, Timestamp,
    event::{
        Quoted,
        facts::{MemberCreated, SubjectCreated},
    },
};
use schemars::JsonSchema;
use serde::Serialize;

use super::clocks::{CLOCK_READERS, ClockView};
use crate::{
    operations::{
        Call, Context, List,
        input::{ById, Paging},
        operations,
    },
    rules::{Error, Result},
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
    pub id: SubjectId,
    #[schemars(extend("const" = "subject"))]
    object: &'static str,
    pub buyer: BuyerId,
    pub kind: String,
    /// The input that has its value.
    pub key: String,
    pub value: Quoted<String>,
    /// The newest 100.
    pub jobs: Vec<JobId>,
    pub job_count: u64,
    /// The newest 100.
    pub clocks: Vec<ClockView>,
    pub of_record: Option<OfRecordView>,
    pub created: Timestamp,
}

/// The last member who attested or signed.
#[derive(Serialize, JsonSchema)]
pub struct OfRecordView {
    member: MemberId,
    name: Quoted<String>,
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
            let name = call.quote(member.map(|it| it.name_seq), MemberCreated::NAME);
            let stored::OfRecord { member, credential, job, since } = it;
            OfRecordView { member, name, credential, job, since }
        });
        SubjectView {
            id: subject.id,
            object: "subject",
            buyer: subject.buyer,
            kind: subject.kind.clone(),
            key: subject.key.clone(),
            value: call.quote(subject.seq, SubjectCreated::VALUE),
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
        found.filter(|subject| self.may_see(subject)).ok_or_else(|| Error::not_found(id))
    }
}

async fn list(call: Call, input: Paging<SubjectId>) -> Result<List<SubjectView>> {
    let place = |subject: &Subject| call.may_see(subject).then_some(subject.seq);
    let read = |before, count| stored::list(&call.log().db, call.buyer(), before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    let related = Related::to(&call, &page.rows).await?;
    call.show(page, |subject| Ok(related.view(&call, subject))).await
}

async fn get(call: Call, input: ById<SubjectId>) -> Result<SubjectView> {
    let subjects = [call.subject(input.id).await?];
    Ok(Related::to(&call, &subjects).await?.view(&call, &subjects[0]))
}
