//! The `files` commands that look after the bucket. They sit beside those that call a server.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::{environment::Access, progress::with_bar_of};
use crate::log::{
    self,
    storage::{
        Storage,
        moving::{To, move_all},
    },
};

#[derive(Subcommand)]
pub enum Files {
    /// Move files between the database and the bucket in JOBLEDGER_FILES_URL, beside live traffic
    Move(Move),
    /// After restoring a dump: let this database, and no other, delete the bucket's files
    Adopt(Access),
    /// Count the objects in this ledger's folder of the bucket that it does not know
    Prune(Prune),
}

#[derive(Args)]
pub struct Move {
    /// Where the files go
    #[arg(long, value_enum, ignore_case = true)]
    to: To,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub struct Prune {
    /// Delete them
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    access: Access,
}

impl Files {
    pub async fn run(self) -> Result<()> {
        let (Self::Move(Move { access, .. })
        | Self::Adopt(access)
        | Self::Prune(Prune { access, .. })) = &self;
        let run = async |storage: &Storage| {
            log::require_tables(&storage.db).await?;
            ensure!(storage.has_a_bucket(), "JOBLEDGER_FILES_URL is not set");
            match &self {
                Self::Move(command) => return move_files(storage, command.to).await,
                Self::Adopt(_) => match storage.adopt().await? {
                    true => println!("The files in the bucket now belong to this database."),
                    false => println!("This ledger has never put a file in a bucket."),
                },
                Self::Prune(Prune { delete, .. }) => match storage.prune(*delete).await? {
                    0 => println!("The ledger knows every object in its folder."),
                    count if *delete => println!("Unknown objects deleted: {count}."),
                    count => println!("Unknown objects: {count}. Add --delete to delete them."),
                },
            }
            Ok(())
        };
        access.with_storage(run).await
    }
}

async fn move_files(storage: &Storage, to: To) -> Result<()> {
    let name = format!("{to:?}").to_lowercase();
    let moved = with_bar_of("files", async |bar| Ok(move_all(storage, to, bar).await?)).await?;
    println!("Moved {} files, of {} bytes, to the {name}.", moved.files, moved.bytes);
    let damaged = Vec::from_iter(moved.damaged.iter().map(ToString::to_string)).join(", ");
    ensure!(
        damaged.is_empty(),
        "these were left where they are, because their bytes are missing or not those that the log \
         hashed: {damaged}"
    );
    Ok(())
}
