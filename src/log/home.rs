//! Noticing that the database is not the one that the log was last written to.
//!
//! The table `home` says where that was, and no restore or failover leaves it true. Whoever next holds
//! the log's lock then appends `log.restored`, ahead of any other event. Nothing here can tell whether
//! events were lost: only a follower knows how far it had read.

use jobledger_projections::sql::{self, Query};
use tokio_postgres::Row;
use uuid::Uuid;

use super::Log;
use crate::rules::{Origin, Result, Rule};

/// Differs after each restore.
pub(super) type Mark = Uuid;

/// Finds no row unless the log is at home.
pub(super) const MARK: &str = "select mark from ledger.home join ledger.place using (place)";

pub(super) fn query() -> Query<'static> {
    Query::new(MARK)
}

pub(super) fn decode(rows: &[Row]) -> sql::Result<Option<Mark>> {
    Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
}

/// Makes this database the log's home.
pub(super) fn settle() -> Query<'static> {
    Query::new(
        "with earlier as (delete from ledger.home)
         insert into ledger.home (place) select place from ledger.place",
    )
}

impl Log {
    /// Appends `log.restored` if it is owed. Any batch does that first, so an empty command will do.
    pub async fn announce_any_restore(&self) -> Result {
        if decode(&self.db.query(query()).await?)?.is_none() {
            self.writer.decide(Origin::system("log.restore"), Rule::plain(|_| Ok(()))).await?;
        }
        Ok(())
    }

    /// For a node that saw events which are gone. A copy of a stopped server's files passes for home,
    /// so it says otherwise, unless another node has announced the restore already.
    pub async fn leave_home(&self) -> sql::Result<()> {
        let leave = Query::new("delete from ledger.home where mark = $1");
        self.db.query(leave.bind(self.tail.continuity.home())).await.map(drop)
    }
}
