//! Putting files and reading them.

use jobledger_projections::{
    Row as _,
    files::{self as stored, File},
    jobs::Job,
    sql,
    tasks::Task,
};
use jobledger_schema::{
    FileId, JobId,
    event::{By, facts::FileStored},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{BUYERS, asks::opened};
use crate::{
    handlers::views::file::FileView,
    operations::{
        Call, Context, Reply,
        credentials::Caller::{
            Auditor, Buyer, Customer, Member, Operator, Owner, Party, Reader, Worker,
        },
        input::{ById, Label},
        operations,
        passes::Held,
    },
    rules::{Code, Error, Result, asks::Pass, files},
};

const BYTES: &str = "a file is bytes: send it over HTTP or the SDK, and name it by URL in an order";

operations! {
    PUT = put(PutInput) -> FileView, "file.put", Put "/files/{name}"
        .records("Stores a file ahead of an order.")
        .by(BUYERS)
        .with_bytes()
        .no_tool(BYTES);
    GET = get(ById<FileId>) -> String, "file.get", Get "/files/{id}"
        .reads("Downloads a file.")
        .sending_a_file()
        .by(&[Buyer, Reader, Customer, Worker, Operator, Auditor, Owner, Member, Party])
        .no_tool(BYTES);
    DOWNLOAD = download(LinkInput) -> String, "file.download", Get "/files/{id}/download"
        .reads("Downloads a delivered file through its link, which needs no key.")
        .sending_a_file()
        .public()
        .refuses(&[Code::LinkExpired])
        .no_tool(BYTES);
    PUT_FOR_JOB = put_for_job(Within<JobId>) -> FileView, "job.files.put", Put "/jobs/{id}/files/{name}"
        .records("Stores a file for a {noun}. A worker's stays hidden until delivered or shown.")
        .by(&[Buyer, Worker])
        .with_bytes()
        .refuses(&[Code::WrongStatus])
        .no_tool(BYTES);
    GET_FOR_JOB = get_for_job(Within<JobId>) -> String, "job.files.get", Get "/jobs/{id}/files/{name}"
        .reads("Downloads a {noun}'s newest file of a name.")
        .sending_a_file()
        .by(&[Buyer, Reader, Customer, Worker, Operator, Auditor, Owner])
        .no_tool(BYTES);
}

/// A file's name, with no folder.
#[derive(Deserialize, JsonSchema)]
pub struct Name(#[schemars(with = "Label")] pub String);

impl Name {
    /// A name comes in the path, where a malformed one would only be reported as not found.
    pub fn checked(self) -> Result<String> {
        let is_plain = !self.0.contains(|it: char| it.is_control() || matches!(it, '/' | '\\'));
        let name = Label::new(self.0).ok().filter(|it| is_plain && !matches!(&**it, "." | ".."));
        let reason =
            "A file's name is 1 to 255 characters, with no slash and no control character.";
        name.map(|name| name.0).ok_or_else(|| Error::invalid("name", reason))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PutInput {
    name: Name,
}

#[derive(Deserialize, JsonSchema)]
pub struct Within<I> {
    pub id: I,
    pub name: Name,
}

async fn put(call: Call, input: PutInput) -> Result<Reply<FileView>> {
    let (_draft, arrived) = call.receive(input.name.checked()?).await?;
    call.write(files::put(None, arrived), FileView::decided).await
}

async fn put_for_job(call: Call, Within { id, name }: Within<JobId>) -> Result<Reply<FileView>> {
    files::require_room(&call.job(id).await?, call.origin().by)?;
    let (_draft, arrived) = call.receive(name.checked()?).await?;
    call.write(files::put(Some(id), arrived), FileView::decided).await
}

impl Context {
    async fn file(&self, id: FileId) -> Result<File> {
        File::find(&self.log().db, id).await?.ok_or_else(|| Error::not_found(id))
    }

    /// Downloads the file that `wanted` names or is the id of: the newest of those in `files`.
    pub(super) async fn download_among(
        &self,
        files: &[File],
        wanted: &Name,
    ) -> Result<Reply<String>> {
        let names = Vec::from_iter(files.iter().map(|it| self.quote(it.seq, FileStored::NAME)));
        self.fill().await?;
        let found = files.iter().zip(names).find(|(it, name)| {
            name.text().as_ref() == Some(&wanted.0) || wanted.0.parse() == Ok(it.id)
        });
        let reason = || format!("There is no file called {:.255} here.", wanted.0);
        let (file, _) =
            found.ok_or_else(|| Error::refused(Code::NotFound, reason()).param("name"))?;
        self.download(file).await
    }
}

async fn get(call: Call, ById { id }: ById<FileId>) -> Result<Reply<String>> {
    let file = call.file(id).await?;
    match may_read(&call, &file).await? {
        true => call.download(&file).await,
        false => Err(Error::not_found(id)),
    }
}

async fn may_read(call: &Context, file: &File) -> Result<bool> {
    let (db, caller) = (&call.log().db, call.origin());
    if let Some(Held::Ask(Pass::Link { ask, .. })) = call.held() {
        return Ok(files::is_open_to_party(file, &opened(call, *ask).await?.ask));
    }
    let mut jobs = Vec::new();
    if matches!(caller.by, By::Worker | By::Member) {
        jobs = stored::attended_jobs_naming(db, file.id).await?;
    }
    if let Some(member) = call.node.member(caller.member).await? {
        let ids = jobs.iter().filter_map(|job| job.people.task).collect();
        let tasks = db.query(Task::select(ids)).await?;
        let tasks = tasks.iter().map(Task::decode).collect::<sql::Result<Vec<_>>>()?;
        return Ok(tasks.iter().any(|task| files::is_open_to_member(file, task, &member)));
    }
    if let Some(home) = file.job {
        jobs.extend(Job::find(db, home).await?);
    }
    Ok(files::may_read(file, &jobs, &caller))
}

async fn get_for_job(call: Call, Within { id, name }: Within<JobId>) -> Result<Reply<String>> {
    let job = call.job(id).await?;
    let mut files = stored::of_job(&call.log().db, &job).await?;
    if call.buyer().is_some() {
        // A file of another job was already open to the buyer when it named it in this one.
        files.retain(|file| file.job != Some(id) || files::is_open_to_buyer(file, Some(&job)));
    }
    if call.buyer().is_none() {
        // Or the buyer could put other bytes under the name of what was signed, before it is filed.
        files.sort_by_key(|file| file.by != By::Worker);
    }
    call.download_among(&files, &name).await
}

#[derive(Deserialize, JsonSchema)]
pub struct LinkInput {
    id: FileId,
    /// When the link stops working, in seconds since 1970.
    expires: i64,
    token: Label,
}

async fn download(
    call: Call,
    LinkInput { id, expires, token }: LinkInput,
) -> Result<Reply<String>> {
    call.require_link(id, expires, &token).await?;
    call.download(&call.file(id).await?).await
}
