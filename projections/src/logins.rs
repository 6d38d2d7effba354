//! Sign-in links. Each opens one session, once.

use jobledger_schema::{
    Derivation, Issuer, KeyId, LoginId, MemberId, Timestamp,
    event::{Fact, Record, facts::SessionOpened},
};
use serde::{Deserialize, Serialize};

use crate::{
    Contradiction, Row, Table,
    sql::{self, Query},
};

pub(crate) const TABLE: &str = "
    create table projection.logins (
        id    uuid primary key,
        state text not null
    );
";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub id: LoginId,
    /// `None` signs in an owner.
    pub member: Option<MemberId>,
    pub issued_by: Issuer,
    pub expires_at: Timestamp,
    /// The one that it opened.
    pub session: Option<KeyId>,
    pub derivation: Derivation,
}

pub(crate) fn fold(logins: &mut Table<Login>, record: &Record) -> Result<(), Contradiction> {
    match &record.data {
        Fact::LoginIssued(issued) => logins.add(Login {
            id: issued.login,
            member: issued.member,
            issued_by: issued.issued_by,
            expires_at: issued.expires_at,
            session: None,
            derivation: issued.derivation.clone(),
        }),
        Fact::SessionOpened(SessionOpened { login: Some(id), key, .. }) => {
            let was_used = logins.get_mut(id)?.session.replace(*key).is_some();
            Contradiction::unless(!was_used, "its link had already opened a session")
        }
        _ => Ok(()),
    }
}

impl Row for Login {
    type Id = LoginId;

    const ON_CONFLICT: &str = "on conflict (id) do update set state = excluded.state";

    fn id(&self) -> LoginId {
        self.id
    }

    fn select(ids: Vec<LoginId>) -> Query<'static> {
        Query::new("select state from projection.logins where id = any($1)").bind(ids)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        let sql = "insert into projection.logins select * from unnest($1::uuid[], $2::text[])";
        Query::new(sql).column(rows, |login| login.id).column(rows, sql::to_state)
    }
}
