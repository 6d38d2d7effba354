//! The files that a party puts, and those that their link reads.

use jobledger_projections::files as stored;
use jobledger_schema::AskId;

use super::{PARTIES, PERSONS_OWN, asks::opened, files::Within};
use crate::{
    handlers::views::file::FileView,
    operations::{Call, Reply, credentials::Caller, operations},
    rules::{Code, Result, asks, files},
};

operations! {
    PUT = put(Within<AskId>) -> FileView, "ask.files.put", Put "/asks/{id}/files/{name}"
        .records("Stores a party's file, for their answers to name.")
        .by(&[Caller::Party, Caller::Delegate])
        .with_bytes()
        .refuses(&[Code::NeedsTheParty, Code::WrongStatus])
        .no_tool(PERSONS_OWN);
    GET = get(Within<AskId>) -> String, "ask.files.get", Get "/asks/{id}/files/{name}"
        .reads("Downloads a file that an ask shows, or that was put for it.")
        .sending_a_file()
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
}

async fn put(call: Call, Within { id, name }: Within<AskId>) -> Result<Reply<FileView>> {
    let pass = call.pass(id)?;
    // Once before the bytes, so that a refusal is quick, and again after them.
    call.log().writer.decide(call.origin(), asks::job_taking_files(id, pass.clone())).await?;
    let (_draft, mut arrived) = call.receive(name.checked()?).await?;
    arrived.stored.ask = Some(id);
    call.write(asks::put_file(id, pass, arrived), FileView::decided).await
}

async fn get(call: Call, Within { id, name }: Within<AskId>) -> Result<Reply<String>> {
    let found = opened(&call, id).await?;
    let mut files = stored::of_job(&call.log().db, &found.job).await?;
    files.retain(|file| files::is_open_to_party(file, &found.ask));
    call.download_among(&files, &name).await
}
