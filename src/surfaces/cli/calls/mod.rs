//! `jobledger <nouns> <verb>`: a command for every operation.
//!
//! An order's flags are its Service's fields, which only the server knows. So that one command line is
//! read twice: loosely, to find the server and the Service, and then with the real flags.

mod flags;
mod send;
mod show;

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueHint};
use jobledger_schema::brand::Service;

pub use self::flags::Field;
use self::send::Options;
use super::{brands, remote::Refused};
use crate::{
    handlers::{
        self,
        description::{kebab_case, properties},
    },
    operations::AnyOperation,
};

/// Adds each operation's command to `root`. A command that is already there keeps its own arguments and verbs.
pub fn add_commands(root: Command, service_fields: &[Field]) -> Command {
    let add = |root, operation: &AnyOperation| {
        graft(root, &operation.words(), command(operation, service_fields))
    };
    let described = |noun: Command| match noun.get_about() {
        Some(_) => noun,
        None => {
            let verbs: Vec<_> = noun.get_subcommands().map(Command::get_name).collect();
            let about = verbs.join(", ");
            noun.about(about)
        }
    };
    let nouns = |root: Command| root.mut_subcommands(|it| described(it.mut_subcommands(described)));
    nouns(handlers::all().iter().copied().fold(root, add))
}

fn graft(parent: Command, words: &[String], verb: Command) -> Command {
    let Some((word, rest)) = words.split_first() else { return parent };
    let name = kebab_case(word);
    let named = |it: Command| it.name(&name).aliases(Some(word).filter(|word| **word != name));
    match (parent.find_subcommand(&name), rest) {
        (Some(_), []) => parent,
        (None, []) => parent.subcommand(named(verb)),
        (Some(_), _) => parent.mut_subcommand(&name, |noun| {
            let is_a_command_too = !noun.is_subcommand_required_set();
            graft(noun.subcommand_negates_reqs(is_a_command_too), rest, verb)
        }),
        (None, _) => {
            let noun = Command::default().subcommand_required(true).arg_required_else_help(true);
            parent.subcommand(graft(named(noun), rest, verb))
        }
    }
}

fn positionals(operation: &AnyOperation) -> Vec<&'static str> {
    operation.in_path().chain(operation.takes_service_fields.then_some("service")).collect()
}

/// A field's flag. One that every command has, or that `is_taken`, gets `input-` before it.
fn long(field: &str, is_taken: impl Fn(&str) -> bool) -> String {
    const SHARED: [&str; 8] =
        ["api-key", "help", "idempotency-key", "json", "link", "log", "server", "services-version"];
    let mut long = kebab_case(field);
    while SHARED.contains(&long.as_str()) || is_taken(&long) {
        long.insert_str(0, "input-");
    }
    long
}

/// An operation's fields, each with whether it is typed without a flag.
fn fields(operation: &AnyOperation, service_fields: &[Field]) -> Vec<(Field, bool)> {
    let own = |name: &str| properties(operation.input.as_value()).find(|it| it.name == name);
    let bare = positionals(operation);
    let positionals = bare.iter().filter_map(|name| Some((Field::new(&own(name)?, false), true)));
    let theirs = service_fields
        .iter()
        .filter(|it| operation.takes_service_fields && own(&it.name).is_none());
    let flags = properties(operation.input.as_value()).filter(|it| !bare.contains(&it.name));
    let flags = theirs.cloned().chain(flags.map(|it| Field::new(&it, false)));
    positionals.chain(flags.map(|field| (field, false))).collect()
}

fn about(operation: &AnyOperation) -> String {
    operation.summary.replace("{noun}", "job").trim_end_matches('.').into()
}

fn command(operation: &AnyOperation, service_fields: &[Field]) -> Command {
    let mut command = Options::augment_args(Command::default()).about(about(operation));
    command = command.mut_arg("idempotency_key", |it| it.hide(!operation.keeps_answers()));
    command = command.mut_arg("link", |it| it.hide(!operation.takes_link()));
    for (field, is_positional) in fields(operation, service_fields) {
        let is_taken = |long: &str| command.get_arguments().any(|it| it.get_long() == Some(long));
        let arg = match is_positional {
            true if operation.takes_bytes && field.name == "name" => (field.positional())
                .value_name("PATH")
                .value_hint(ValueHint::FilePath)
                .help("The file to store, under its own name"),
            true => field.positional(),
            false => field.flag(long(&field.name, is_taken)).help_heading("Fields"),
        };
        command = command.arg(arg);
    }
    let hint = match operation.takes_service_fields && service_fields.is_empty() {
        true => "\nName a Service before --help to see its own fields.",
        false => "",
    };
    let (method, path, callers) =
        (operation.method, operation.path, operation.caller_names().join(", "));
    command.after_help(format!("{} is {method} {path}, for: {callers}.{hint}", operation.name))
}

/// Whether `root` has `operation`'s command, and not another under its name.
pub fn has_command(root: &Command, operation: &AnyOperation) -> bool {
    let found = operation.command().split(' ').try_fold(root, |at, word| at.find_subcommand(word));
    found.and_then(Command::get_about).is_some_and(|it| it.to_string() == about(operation))
}

/// An operation's command, as it was typed.
pub struct Typed<'m> {
    operation: &'static AnyOperation,
    matches: &'m ArgMatches,
}

impl<'m> Typed<'m> {
    pub fn find(mut matches: &'m ArgMatches) -> Option<Self> {
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.subcommand() {
            words.push(word);
            matches = inner;
        }
        let typed = words.join(" ");
        Some(Self {
            operation: handlers::all()
                .iter()
                .copied()
                .find(|operation| operation.command() == typed)?,
            matches,
        })
    }

    pub async fn run(self, service_fields: &[Field]) -> anyhow::Result<std::process::ExitCode> {
        let fields = fields(self.operation, service_fields).into_iter();
        let given = fields.filter_map(|(field, _)| field.value(self.matches).map(|it| (field, it)));
        Options::from_arg_matches(self.matches)?.send(self.operation, given.collect()).await
    }
}

pub fn fields_of<'s>(services: impl IntoIterator<Item = &'s Service>) -> Vec<Field> {
    let mut fields = Vec::new();
    for schema in services.into_iter().map(|service| service.input.json_schema()) {
        fields.extend(properties(&schema).map(|it| Field::new(&it, true)));
    }
    without_repeats(fields)
}

fn without_repeats(mut fields: Vec<Field>) -> Vec<Field> {
    let mut seen = std::collections::HashSet::new();
    fields.retain(|field| seen.insert(field.name.clone()));
    fields
}

/// The fields of the Service that `line` orders, if it orders one. `root` has no operation's command yet.
pub async fn service_fields(root: Command, line: &[OsString]) -> anyhow::Result<Vec<Field>> {
    let is_help = |word: &&OsString| *word == "--help" || *word == "-h";
    let flags = line.iter().filter_map(|it| it.to_str()?.strip_prefix("--")?.split('=').next());
    let flags = flags.filter(|flag| flag.starts_with(char::is_alphabetic)).map(Field::unknown);
    let is_free = |field: &Field| long(&field.name, |_| false) == kebab_case(&field.name);
    let unknown = without_repeats(flags.filter(is_free).collect());

    let rest = line.iter().filter(|word| !is_help(word));
    let Ok(matches) = add_commands(root, &unknown).try_get_matches_from(rest) else {
        // The second reading says what is wrong, and must not blame a flag that may be right.
        return Ok(if line.iter().any(|word| is_help(&word)) { Vec::new() } else { unknown });
    };
    let Some(Typed { operation, matches }) =
        Typed::find(&matches).filter(|it| it.operation.takes_service_fields)
    else {
        return Ok(Vec::new());
    };
    let id = Field::unknown("service").value(matches).unwrap_or_default();
    let services = match Options::from_arg_matches(matches)?.remote(operation)?.definitions().await
    {
        Ok(definitions) => definitions.services,
        Err(_) if line.iter().any(|word| is_help(&word)) => {
            brands::here_or_built_in(None)?.services.into_values().collect()
        }
        // The order will be refused for the same cause, as it will if there is no such Service.
        Err(error) if Refused::is_final(&error) => Vec::new(),
        Err(error) => return Err(error),
    };
    Ok(services.iter().find(|it| id == it.id).map_or(unknown, |service| fields_of([service])))
}
