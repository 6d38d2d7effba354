//! Finding buyers by what their events' content says.
//!
//! The indexes hold only hashes, since an index's inner pages keep their keys after an erasure.

use jobledger_projections::{
    buyers::{self, Buyer},
    sql::{self, Database, Listing, Query},
};
use jobledger_schema::{Seq, text};

use crate::log::erasure::SHOWN_CONTENT;

/// No index has the middle of a name, so a search by that sifts this many of the newest buyers.
const SIFTED_MAX: usize = 10_000;

/// Each takes any letter case, but for `ExternalId`.
#[derive(Clone, Copy)]
pub enum Search<'a> {
    Name(&'a str),
    NameFrom(&'a str),
    NameWith(&'a str),
    Email(&'a str),
    ExternalId(&'a str),
}

impl Search<'_> {
    /// The seq that orders a buyer among those found.
    pub fn place_of(self, buyer: &Buyer) -> Option<Seq> {
        match self {
            Self::Name(_) | Self::NameFrom(_) => buyer.name_seq,
            Self::Email(_) => buyer.email_seq,
            Self::NameWith(_) | Self::ExternalId(_) => Some(buyer.seq),
        }
    }

    /// Those whose place is below `before`, from the highest down.
    pub async fn read(self, db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Buyer>> {
        let (field, value, hash) = match self {
            Self::Name(name) => ("name", name, "ledger.name_in"),
            Self::NameFrom(start) => ("name", start, "ledger.name_group"),
            Self::Email(email) => ("email", email, "ledger.email_in"),
            Self::NameWith(part) => {
                return db.list_by_index(with_in_name(part, before, limit)).await;
            }
            Self::ExternalId(id) => {
                let mut found: Listing<Buyer> = db.list_by_index(buyers::known_as(id)).await?;
                found.rows.retain(|buyer| buyer.seq < before);
                return Ok(found);
            }
        };
        let mut stored = format!("\"{field}\":{}", text::json(&value));
        if matches!(self, Self::NameFrom(_)) {
            stored.pop();
        }
        let (range, order) = match self {
            // A group is of two characters, so a search by one sifts them all.
            Self::NameFrom(start) if start.chars().count() == 1 => {
                ("0 and 255".into(), "e.seq + 0".into())
            }
            _ => (
                format!("{hash}($1 || '}}') and {hash}($1 || '}}')"),
                format!("{hash}(content) desc, e.seq"),
            ),
        };
        let sql = format!(
            "select (select state from projection.buyers where id = hidden_from) from ledger.events e
             where type in ('buyer.created', 'buyer.updated') and {hash}(content) between {range} and e.seq < $2
               and strpos(lower(split_part({SHOWN_CONTENT}, '\"metadata\":', 1)), lower($1)) > 0
               and e.seq = (select (state::json ->> '{field}_seq')::bigint from projection.buyers where id = hidden_from)
             order by {order} desc limit $3"
        );
        db.list_by_index(Query::new(sql).bind(stored).bind(before).bind(limit)).await
    }
}

/// It compares JSON as text, since PostgreSQL's parser refuses an escaped NUL.
fn with_in_name(part: &str, before: Seq, limit: i64) -> Query<'static> {
    let sql = format!(
        r#"select state from (select state, seq from projection.buyers order by seq desc limit {SIFTED_MAX}) b
           where b.seq < $2 and (
               select strpos(lower(substring({SHOWN_CONTENT} from '"name":"((?:[^"\\]|\\.)*)"')), lower($1))
               from ledger.events e where e.seq = substring(b.state from '"name_seq":([0-9]+)')::bigint
           ) > 0
           order by b.seq desc limit $3"#
    );
    let quoted = text::json(&part);
    Query::new(sql).bind(quoted[1..quoted.len() - 1].to_owned()).bind(before).bind(limit)
}
