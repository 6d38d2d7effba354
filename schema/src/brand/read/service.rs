//! Reads one Service's file.

use toml::de::DeValue;

use super::{
    document::{Node, Table, WRITE_DOLLARS},
    fields, names, steps, subject,
};
use crate::{
    Cents, Dollars,
    brand::{
        Charged, Fields, Kind, ORDER_FIELDS, Per, Percent, Review, Service, Shown, Span, Step,
    },
    text::nearest,
};

const WITHIN_DEFAULT: Span = Span::hours(48);
const FINAL_AFTER_DEFAULT: Span = Span::days(7);
const REVISIONS_MAX: u32 = 1000;
const SAME_DATE_EACH_MONTH: &str =
    "Each month would start a clock for the same date of the input. Take the date from a step.";

pub fn read(id: &str, table: &mut Table<'_>) -> Option<Service> {
    let name = table.require("name", "\"Translation\"").and_then(names::title);
    let price = table.require("price", "49").and_then(price);
    let input = table.get("input").or_else(|| {
        table.missing("input", "Add an [input] table with a line per field: document = \"file\"")
    });
    let input = input.and_then(|node| fields::read(node, ORDER_FIELDS));
    let per = per(table, input.as_ref());
    let within = table.get("within").and_then(Node::parsed);
    let final_after = table.get("final_after").and_then(Node::parsed);
    let ai_cap = table.get("ai_cap").and_then(|node| ai_cap(node, price, per.as_ref()));
    let revisions = table.get("revisions").and_then(|node| node.count(0..=REVISIONS_MAX));
    let live = table.get("live").and_then(Node::boolean);
    let output = table.get("output").and_then(|node| fields::read(node, &[]));
    let steps = table.get("steps").map(|node| {
        let steps = steps::read(node, input.as_ref(), output.as_ref())?;
        let mut dates = steps.iter().filter_map(|step| step.action.date());
        if per == Some(Per::Month) && dates.any(|date| date.source == Shown::INPUT) {
            node.note(SAME_DATE_EACH_MONTH.into());
        }
        Some(steps)
    });
    let steps = steps.unwrap_or_else(|| Some(steps::default()));
    let review = table.get("review").and_then(|node| node.one_of(Review::ALL));
    let subject = subject::read(table, input.as_ref(), steps.as_deref());
    let (charged, charged_on) = charged(table, steps.as_deref())?;
    Some(Service {
        id: id.into(),
        name: name?,
        price: price?,
        per: per?,
        within: within.unwrap_or(WITHIN_DEFAULT),
        charged,
        charged_on,
        review: review.unwrap_or(Review::None),
        final_after: final_after.unwrap_or(FINAL_AFTER_DEFAULT),
        ai_cap,
        revisions,
        live: live.unwrap_or(true),
        subject,
        input: input?,
        output,
        steps: steps?,
    })
}

fn price(node: Node<'_>) -> Option<Cents> {
    let digits = match node.value {
        DeValue::Integer(integer) if integer.radix() == 10 => integer.as_str(),
        DeValue::Float(float) => float.as_str(),
        _ => return node.refuse(WRITE_DOLLARS),
    };
    // Much of the world writes a thousand as 1.000, which must not be sold for a dollar.
    let decimals = digits.split_once('.').map_or("", |(_, decimals)| decimals);
    let may_be_thousands =
        decimals.len() == 3 && decimals.bytes().all(|byte| byte.is_ascii_digit());
    match digits.parse() {
        Ok(_) if may_be_thousands => {
            node.refuse("That may be thousands or decimals. Write it as 1250 or as 1.25.")
        }
        Ok(Dollars(cents)) => Some(cents),
        Err(cause) => node.refuse(format!("Write another price: {cause}.")),
    }
}

/// `input` is `None` when it has mistakes of its own.
fn per(table: &mut Table<'_>, input: Option<&Fields>) -> Option<Per> {
    let (per, quantity) = (table.get("per"), table.get("quantity"));
    let word = per.map_or(Some("job".into()), names::unit)?;
    match (word.as_str(), quantity) {
        ("job", None) => Some(Per::Job),
        ("job", Some(quantity)) => {
            quantity.refuse("A price per job has no quantity. Remove it, or set per = \"page\".")
        }
        ("month", None) => Some(Per::Month),
        ("month", Some(quantity)) => quantity.refuse("A monthly price has no quantity. Remove it."),
        (_, None) => match nearest(&word, ["job", "month"]) {
            Some(meant) => per?.refuse(format!("Write \"{meant}\".")),
            None => per?.refuse(
                "Write \"job\" or \"month\". Any other unit needs the integer input that counts it. \
                 Add quantity = \"pages\".",
            ),
        },
        (_, Some(quantity)) => {
            let name = quantity.text()?;
            let field = input?.iter().find(|field| field.name == name);
            if !field.is_some_and(|field| field.kind == Kind::Integer && field.required) {
                return quantity.refuse("Name a required field of [input] whose type is integer.");
            }
            Some(Per::Unit { unit: word, quantity: name.into() })
        }
    }
}

/// `steps` is `None` when they have mistakes of their own.
fn charged(table: &mut Table<'_>, steps: Option<&[Step]>) -> Option<(Charged, Option<String>)> {
    let (node, on) = (table.get("charged"), table.get("charged_on"));
    let charged = node.map_or(Some(Charged::OnDelivery), |node| node.one_of(Charged::ALL))?;
    let mut submits = steps?.iter().filter(|step| step.action.is_submit());
    match (charged, on) {
        (Charged::OnReceipt, Some(on)) => {
            let id = on.text()?;
            let step = submits.find(|step| step.id == id).map(|_| (charged, Some(id.into())));
            step.or_else(|| on.refuse("Name a step with do = \"submit\"."))
        }
        (Charged::OnReceipt, None) if submits.next().is_none() => {
            node?.refuse("No step gives a receipt. Add one with do = \"submit\".")
        }
        (_, Some(on)) => on.refuse("It needs charged = \"on receipt\". Set that, or remove it."),
        (_, None) => Some((charged, None)),
    }
}

fn ai_cap(node: Node<'_>, price: Option<Cents>, per: Option<&Per>) -> Option<Percent> {
    let share: Percent = node.parsed()?;
    let is_always_spent = match per? {
        Per::Job | Per::Month => share.of(price?).is_zero(),
        Per::Unit { .. } => price?.is_zero(),
    };
    if is_always_spent {
        return node.refuse("That leaves workers less than a cent. Raise it, or remove it.");
    }
    Some(share)
}
