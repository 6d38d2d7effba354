//! The check that every write makes of the stored files that its arguments name.

use jobledger_projections::{Row, files::File};
use jobledger_schema::{FileId, event::facts::FileStored};

use super::Context;
use crate::{
    log::contents,
    rules::{Error, Result, files},
};

impl Context {
    /// What only content and the node's address can tell of the files that a call names.
    pub(super) async fn require_files_usable(&self) -> Result {
        for (field, url, id) in files::Mentions::among(&self.arguments).urls() {
            Box::pin(self.require_usable(format!("{field:.100}"), url, id)).await?;
        }
        Ok(())
    }

    async fn require_usable(&self, field: String, url: &str, id: FileId) -> Result {
        let (db, home) = (&self.log().db, &self.node.public_url);
        let Some(file) = File::find(db, id).await? else { return Ok(()) };
        // A person would be shown the stored bytes while a worker fetched others, and a download
        // token would be sent there.
        if !url.starts_with(&format!("{home}/files/")) {
            let reason = format!("{field} must name {id} by its own url, {home}/files/{id}.");
            return Err(Error::invalid(field, reason));
        }
        let name_unless_erased = contents::read(db, file.seq, FileStored::NAME).await?;
        name_unless_erased.map(drop).ok_or_else(|| Error::not_found(id).param(field))
    }
}
