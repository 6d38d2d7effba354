//! Reads the steps that wait on a person: asks and tasks.

use super::{
    document::{Node, Table},
    fields, names,
    references::Earlier,
};
use crate::{
    Act, Duty, Verify,
    brand::{Action, Choices, Item, Party, Permission, Request, Span},
};

const EXPIRES_DEFAULT: Span = Span::days(7);
const ITEMS_MAX: usize = 100;
const ITEMS_EXAMPLE: &str = "[{ id = \"terms\", label = \"Which terms stay in English?\" }]";

pub fn ask(table: &mut Table<'_>, earlier: Earlier<'_>, when: Option<&Choices>) -> Option<Request> {
    let to = table.require("to", "\"sign\"")?.one_of(Act::ALL)?;
    let party = table.get("party").map_or(Some(Party::Buyer), |node| earlier.party(node, when));
    let expires = table.get("expires").and_then(Node::parsed);
    let verify = table.get("verify").and_then(|node| node.one_of(Verify::ALL));
    let shows = table.get("shows").map(|node| earlier.shows(node));
    let listed =
        if to.fills_items() { table.require("items", ITEMS_EXAMPLE) } else { table.get("items") };
    let items = listed.and_then(items);
    let choices = if to == Act::Decide { choices(table) } else { Some(Vec::new()) };
    let permission = if to == Act::Grant { permission(table) } else { None };
    Some(Request {
        to,
        party: party.unwrap_or(Party::Buyer),
        expires: expires.unwrap_or(EXPIRES_DEFAULT),
        verify: verify.unwrap_or(Verify::Link),
        live_verify: (verify.is_none() && !to.fills_items()).then_some(Verify::Email),
        shows: shows.unwrap_or_default(),
        items: items.unwrap_or_default(),
        choices: choices?,
        permission,
    })
}

pub fn task(table: &mut Table<'_>, earlier: Earlier<'_>) -> Option<Action> {
    let to = table.require("to", "\"attest\"")?.one_of(&[Duty::Attest, Duty::Sign, Duty::Work])?;
    Some(Action::Task {
        to,
        credential: table.get("credential").and_then(names::title).map(|it| it.to_lowercase()),
        shows: table.get("shows").map(|node| earlier.shows(node)).unwrap_or_default(),
    })
}

fn items(node: Node<'_>) -> Option<Vec<Item>> {
    let nodes = node.items(&format!("List at least one, as in: {ITEMS_EXAMPLE}"))?;
    if nodes.len() > ITEMS_MAX {
        node.note(format!("There are over {ITEMS_MAX} items. Remove some."));
        return None;
    }
    let mut items: Vec<Item> = Vec::new();
    for node in nodes {
        let item = node.table(item)?;
        if items.iter().any(|earlier| earlier.id == item.id) {
            node.note(format!("An earlier item also has the id \"{}\". Rename one.", item.id));
        }
        items.push(item);
    }
    Some(items)
}

fn item(table: &mut Table<'_>) -> Option<Item> {
    let id = table.require("id", "\"terms\"").and_then(names::step_id);
    let label = table.require("label", "\"Which terms stay in English?\"").and_then(Node::prose);
    let required = table.get("required").and_then(Node::boolean).unwrap_or(true);
    Some(Item { id: id?, label: label?, required })
}

fn choices(table: &mut Table<'_>) -> Option<Vec<String>> {
    const FIX: &str = "List at least two, such as [\"file\", \"wait\"].";
    let node = table.require("choices", "[\"file\", \"wait\"]")?;
    let listed = node.items(FIX)?;
    if listed.len() < 2 { node.refuse(FIX) } else { Some(fields::distinct(listed)) }
}

fn permission(table: &mut Table<'_>) -> Option<Permission> {
    let scope = table.require("scope", "\"File with the registry\"").and_then(Node::prose);
    let lasts = table.require("lasts", "\"30d\"").and_then(Node::parsed);
    Some(Permission { scope: scope?, lasts: lasts? })
}
