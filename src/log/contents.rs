//! Putting events' content into answers.
//!
//! An answer is first written with a [`Quote`] wherever it shows content, and filled in afterwards.
//! That costs a read after some writes. In return the writer never loads a megabyte of input under
//! the head's lock, and a kept answer holds no personal text for an erasure to chase.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, btree_map::Entry},
    sync::{Arc, LazyLock},
};

use jobledger_projections::{
    Contradiction,
    sql::{self, Database, Query},
};
use jobledger_schema::{
    FileId, Seq,
    event::{Content, Fields},
};
use memchr::memmem::Finder;
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::SerializeMap};
use serde_json::value::RawValue;

use super::erasure::SHOWN_CONTENT;

/// A page stops early rather than hold more content than this, but always has its first item.
pub const PAGE_BYTES_MAX: i64 = 4 << 20;

/// Stands for one field of one event's content, and becomes null if that was erased. It has no
/// schema of its own: a view names the content's, as in `#[schemars(with = "QuotedText")]`.
#[derive(Debug, Clone, Copy)]
pub struct Quote {
    pub seq: Seq,
    pub field: &'static str,
}

impl Quote {
    /// Stands for one member of the object that this stands for.
    pub fn member(self, name: &str) -> serde_json::Value {
        serde_json::json!({ "$quote": format!("{}/{}/{name}", self.seq, self.field) })
    }

    /// The value itself, for a handler that must act on it.
    pub async fn read<T: DeserializeOwned>(self, db: &Database) -> sql::Result<T> {
        Ok(serde_json::from_str(&Contents::default().fill(db, sql::to_state(&self)).await?)?)
    }
}

/// A quote is written `{"$quote":"12/input"}`. JSON escapes the quotation marks inside a string, so no
/// text from a caller can pass for one.
const QUOTE_START: &str = "{\"$quote\":\"";
const QUOTE_END: &str = "\"}";

impl Serialize for Quote {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("$quote", &format_args!("{}/{}", self.seq, self.field))?;
        map.end()
    }
}

/// A quote in which the URLs of some files gain an ending, such as a token. What is stored has none.
pub struct LinkedQuote {
    pub quote: Quote,
    /// An ending has no space, and nothing that JSON escapes.
    pub endings: Vec<(FileId, String)>,
}

/// It is written `{"$quote":"12/output file_… /download?…"}`.
impl Serialize for LinkedQuote {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut name = format!("{}/{}", self.quote.seq, self.quote.field);
        name.extend(self.endings.iter().map(|(file, ending)| format!(" {file} {ending}")));
        serializer.collect_map([("$quote", name)])
    }
}

/// Each quote in `json`: where it is, and the seq and field that it names.
fn quotes(json: &str) -> impl Iterator<Item = (std::ops::Range<usize>, Seq, &str)> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(QUOTE_START));
    FINDER.find_iter(json.as_bytes()).filter_map(|start| {
        let (name, _) = json[start + QUOTE_START.len()..].split_once('"')?;
        let (seq, field) = name.split_once('/')?;
        let end = start + QUOTE_START.len() + name.len() + QUOTE_END.len();
        Some((start..end, seq.parse().ok()?, field))
    })
}

/// The content of some events, by seq. `None` is content that was erased, or never there.
#[derive(Debug, Default)]
pub struct Contents(BTreeMap<Seq, Option<Arc<str>>>);

impl FromIterator<(Seq, Arc<str>)> for Contents {
    fn from_iter<I: IntoIterator<Item = (Seq, Arc<str>)>>(texts: I) -> Self {
        Self(texts.into_iter().map(|(seq, text)| (seq, Some(text))).collect())
    }
}

impl Contents {
    pub fn insert(&mut self, seq: Seq, text: Option<&str>) {
        self.0.insert(seq, text.map(Arc::from));
    }

    pub fn has(&self, seq: Seq) -> bool {
        self.0.contains_key(&self.source(seq))
    }

    pub fn text(&self, seq: Seq) -> Option<&str> {
        self.0.get(&self.source(seq))?.as_deref()
    }

    /// The event that has the text: another, where this one is known to repeat it.
    fn source(&self, seq: Seq) -> Seq {
        self.0.get(&seq).and_then(|text| Content::repeated(text.as_deref()?)).unwrap_or(seq)
    }

    /// Reads the content that a page's items need, and returns how many of them, from the first, now
    /// have all of theirs.
    pub async fn read_for(&mut self, db: &Database, items: &[Vec<Seq>]) -> sql::Result<usize> {
        let met_a_repeat = self.read_missing(db, items).await?;
        if met_a_repeat {
            self.read_missing(db, items).await?;
        }
        let whole = items.iter().take_while(|seqs| seqs.iter().all(|&seq| self.has(seq))).count();
        Contradiction::unless(whole > 0 || items.is_empty(), "a quoted event is not in the log")?;
        Ok(whole)
    }

    /// Returns whether some of what it read only stands for another event's content.
    async fn read_missing(&mut self, db: &Database, items: &[Vec<Seq>]) -> sql::Result<bool> {
        let mut met_a_repeat = false;
        let mut seen = std::collections::HashSet::new();
        let mut is_missing = |seq: &Seq| !self.has(*seq) && seen.insert(*seq);
        let mut missing: Vec<Seq> = Vec::new();
        let mut first_item_count = 0;
        for (index, seqs) in items.iter().enumerate() {
            missing.extend(seqs.iter().map(|&seq| self.source(seq)).filter(&mut is_missing));
            if index == 0 {
                first_item_count = missing.len() as i64;
            }
        }
        if !missing.is_empty() {
            // A long text's length is in its pointer, so only those within the budget are read.
            let sql = format!(
                "select seq, {SHOWN_CONTENT} from (
                     select seq, content, place, sum(octet_length(content)) over (order by place)
                     from unnest($1::bigint[]) with ordinality wanted (seq, place)
                     cross join lateral (select content from ledger.events where seq = wanted.seq) found
                 ) sized (seq, content, place, bytes)
                 where place <= $2 or coalesce(bytes, 0) <= $3"
            );
            let query = Query::new(sql).bind(missing).bind(first_item_count).bind(PAGE_BYTES_MAX);
            let [rows] = db.by_index([query]).await?;
            for row in rows {
                let text: Option<&str> = row.try_get(1)?;
                met_a_repeat |= text.and_then(Content::repeated).is_some();
                self.insert(row.try_get(0)?, text);
            }
        }
        Ok(met_a_repeat)
    }

    /// The seqs that `json` quotes and that are not here.
    pub fn lacking(&self, json: &str) -> Vec<Seq> {
        quotes(json).map(|(_, seq, _)| seq).filter(|&seq| !self.has(seq)).collect()
    }

    /// Takes those of `seqs` that `other` has.
    pub fn share(&mut self, other: &Self, seqs: &[Seq]) {
        self.0.extend(seqs.iter().filter_map(|seq| Some((*seq, other.0.get(seq)?.clone()))));
    }

    /// Fills in one answer.
    pub async fn fill(self, db: &Database, json: String) -> sql::Result<String> {
        if self.lacking(&json).is_empty() {
            return Ok(self.splice(json)?);
        }
        Ok(Box::pin(self.fill_page(db, vec![json])).await?.swap_remove(0))
    }

    /// Fills in the items of a page, as many from the first as fit.
    pub async fn fill_page(
        mut self,
        db: &Database,
        mut items: Vec<String>,
    ) -> sql::Result<Vec<String>> {
        let seqs: Vec<_> =
            items.iter().map(|json| quotes(json).map(|(_, seq, _)| seq).collect()).collect();
        items.truncate(self.read_for(db, &seqs).await?);
        // Many items may show one text, as a subscription's periods do.
        let (mut page, mut added_bytes) = (Vec::with_capacity(items.len()), 0);
        for json in items {
            if added_bytes > PAGE_BYTES_MAX as usize {
                break;
            }
            let bare_bytes = json.len();
            let filled = self.splice(json)?;
            added_bytes += filled.len().saturating_sub(bare_bytes);
            page.push(filled);
        }
        Ok(page)
    }

    fn splice(&self, json: String) -> serde_json::Result<String> {
        let (mut filled, mut copied) = (String::new(), 0);
        let mut parsed = BTreeMap::new();
        for (place, seq, field) in quotes(&json) {
            let fields = match parsed.entry(seq) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(Fields::of_content(self.text(seq))?),
            };
            let mut words = field.split(' ');
            let mut path = words.next().unwrap_or_default().split('/');
            let mut value = path.next().and_then(|name| fields.get(name));
            if let Some((object, member)) = value.zip(path.next()) {
                let members: HashMap<String, &RawValue> = serde_json::from_str(object.get())?;
                value = members.get(member).copied();
            }
            let mut value = Cow::from(value.map_or("null", |raw| raw.get()));
            while let Some((file, ending)) = words.next().zip(words.next()) {
                let (bare, linked) =
                    (format!("/files/{file}\""), format!("/files/{file}{ending}\""));
                value = value.replace(&bare, &linked).into();
            }
            filled.reserve(json.len() - copied + value.len());
            filled.extend([&json[copied..place.start], &value]);
            copied = place.end;
        }
        Ok(if copied == 0 { json } else { filled + &json[copied..] })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quote_is_filled_but_text_that_looks_like_one_is_not() {
        let contents = Contents::from_iter([(12, r#"{"salt":"s","input":{"a":1.10}}"#.into())]);
        let answer = json!({
            "key": r#"{"$quote":"12/salt"}"#,
            "input": Quote { seq: 12, field: "input" },
            "erased": Quote { seq: 13, field: "input" },
        });
        assert_eq!(
            contents.splice(answer.to_string()).unwrap(),
            r#"{"key":"{\"$quote\":\"12/salt\"}","input":{"a":1.10},"erased":null}"#
        );
    }
}
