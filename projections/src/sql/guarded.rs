//! Several writes as one statement, which makes all of them or none.

use std::fmt::Write;

use super::Query;

impl<'a> Query<'a> {
    /// Runs `writes` only if this query, the guard, gives a row. `result` is the statement's own
    /// query, and may read from `guard`.
    ///
    /// An update must end in a `where`. An insert must end in a `select` that has none, or in an
    /// `on conflict` after that. No write sees another's rows.
    pub fn guarding(self, writes: Vec<Query<'a>>, result: Query<'a>) -> Self {
        let mut whole = Query::new("");
        let mut sql = format!("with guard as ({})", whole.adopt(self));
        for (number, text) in writes.into_iter().map(|it| whole.adopt(it)).enumerate() {
            let (rows, rest) = text.split_at(text.find("on conflict").unwrap_or(text.len()));
            let joint = if text.starts_with("update") { "and" } else { "where" };
            write!(sql, ", write_{number} as ({rows} {joint} exists (table guard) {rest})").ok();
        }
        sql.extend([" ", &whole.adopt(result)]);
        Self { sql: sql.into(), ..whole }
    }

    /// Takes over a part's parameters, and gives its SQL with their new numbers.
    fn adopt(&mut self, part: Query<'a>) -> String {
        let mut pieces = part.sql.split('$');
        let mut sql = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
            match piece[..piece.len() - rest.len()].parse::<usize>() {
                Ok(number) => write!(sql, "${}{rest}", self.parameters.len() + number).ok(),
                Err(_) => write!(sql, "${piece}").ok(),
            };
        }
        self.parameters.extend(part.parameters);
        sql
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_waits_for_the_guard_and_keeps_its_own_parameters() {
        let writes = vec![
            Query::new("insert into a select $1, $2, $1").bind(1).bind(2),
            Query::new("insert into b select $1 on conflict do nothing").bind(3),
            Query::new("update c set d = 0 where e"),
        ];
        let whole = Query::new("select where $1")
            .bind(true)
            .guarding(writes, Query::new("select $1 from guard").bind(4));
        assert_eq!(
            Vec::from_iter(whole.sql.split_whitespace()).join(" "),
            "with guard as (select where $1), \
             write_0 as (insert into a select $2, $3, $2 where exists (table guard) ), \
             write_1 as (insert into b select $4 where exists (table guard) on conflict do nothing), \
             write_2 as (update c set d = 0 where e and exists (table guard) ) \
             select $5 from guard"
        );
        assert_eq!(format!("{:?}", whole.parameters), "[true, 1, 2, 3, 4]");
    }
}
