//! Email addresses as a way in: one spelling for each mailbox, and the buyers that have it.

use jobledger_projections::{
    Contradiction,
    buyers::Buyer,
    sql::{Database, Listing},
};
use jobledger_schema::{brand::is_email, event::facts::BuyerCreated};
use url::{Host, quirks::domain_to_unicode};

use super::buyer_search::Search;
use crate::{
    log::contents,
    rules::{Error, Result},
};

/// Of the buyers that share an address, only the newest so many are found.
const BUYERS_MAX: i64 = 50;

/// With its domain in punycode. Quotes are refused, since they give one mailbox endless spellings.
pub fn spelling_of(typed: &str) -> Result<String> {
    let parts = typed.rsplit_once('@').filter(|_| is_email(typed) && !typed.contains(['"', '\\']));
    match parts.map(|(user, domain)| (user, Host::parse(domain))) {
        Some((user, Ok(Host::Domain(domain)))) if !domain.ends_with('.') => {
            Ok(format!("{user}@{domain}"))
        }
        _ => Err(Error::invalid("email", "email must be an address such as name@example.com.")),
    }
}

/// The buyers whose address may be this one. It takes as long whether or not there are any.
pub async fn candidates(db: &Database, email: &str) -> Result<Listing<Buyer>> {
    let mut found = Search::Email(email).read(db, i64::MAX, BUYERS_MAX).await?;
    let (user, domain) = email.rsplit_once('@').unwrap_or_default();
    let in_unicode = format!("{user}@{}", domain_to_unicode(domain));
    if in_unicode != email {
        found.rows.extend(Search::Email(&in_unicode).read(db, i64::MAX, BUYERS_MAX).await?.rows);
    }
    Ok(found)
}

/// A search folds letters that are different mailboxes, such as K and the Kelvin sign. Here only those
/// of ASCII count as the same.
pub async fn buyers_with(db: &Database, email: &str) -> Result<Vec<Buyer>> {
    let is_it =
        |recorded: &String| spelling_of(recorded).is_ok_and(|it| it.eq_ignore_ascii_case(email));
    let mut buyers = Vec::new();
    for buyer in candidates(db, email).await?.rows {
        let seq = Contradiction::require(buyer.email_seq, "email")?;
        let recorded = contents::read(db, seq, BuyerCreated::EMAIL).await?.flatten();
        buyers.extend(recorded.filter(is_it).map(|_| buyer));
    }
    Ok(buyers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mailbox_has_one_spelling() {
        for typed in ["cy@Example.COM", "cy@ｅxample.com"] {
            assert_eq!(spelling_of(typed).unwrap(), "cy@example.com");
        }
        assert_eq!(spelling_of("Ann@bücher.example").unwrap(), "Ann@xn--bcher-kva.example");
        for typed in
            ["\"cy\"@example.com", "cy@[127.0.0.1]", "cy@127.0.0.1", "cy@example.com.", "cy"]
        {
            assert!(spelling_of(typed).is_err(), "{typed}");
        }
    }
}
