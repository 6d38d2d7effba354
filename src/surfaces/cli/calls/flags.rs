//! A field as a flag: from its schema to an argument, and from what was typed to JSON.
//!
//! Nothing is checked here that the server checks, not even that a field is required, so a mistake
//! gets the same refusal as on any other surface.

use std::{ffi::OsStr, fs, path::Path};

use clap::{
    Arg, ArgAction, ArgMatches, Command, ValueHint,
    builder::{PossibleValue, StringValueParser, TypedValueParser},
};
use percent_encoding::percent_decode_str;
use serde_json::{Number, Value, json};

use crate::{
    handlers::description::{Property, properties, without_null},
    operations::parse_body,
    surfaces::cli::remote::web_address,
};

/// How a value is typed.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    /// With the words to suggest.
    Text(Vec<String>),
    Number,
    Boolean,
    /// A local path stays a string, until it is uploaded.
    File,
    Person,
    Object,
    List {
        of: Box<Shape>,
        splits_at_commas: bool,
    },
    Any,
}

impl Shape {
    /// `is_prose` says that a comma may be part of an item of text.
    pub fn of(schema: &Value, is_prose: bool) -> Self {
        let schema = without_null(schema);
        let members: Vec<_> = properties(&schema).map(|it| it.name).collect();
        let words = schema["enum"].as_array().into_iter().flatten().flat_map(Value::as_str);
        match (schema["type"].as_str(), &members[..]) {
            (Some("string"), _) => Self::Text(words.map(String::from).collect()),
            (Some("number" | "integer"), _) => Self::Number,
            (Some("boolean"), _) => Self::Boolean,
            (Some("object"), ["url", "name"]) => Self::File,
            (Some("object"), ["name", "email"]) => Self::Person,
            (Some("object"), _) => Self::Object,
            (Some("array"), _) => {
                let of = Box::new(Self::of(&schema["items"], is_prose));
                Self::List { splits_at_commas: !is_prose && matches!(*of, Self::Text(_)), of }
            }
            _ => Self::Any,
        }
    }

    fn value_name(&self) -> &'static str {
        match self {
            Self::Text(_) => "TEXT",
            Self::Number => "NUMBER",
            Self::Boolean => "true|false",
            Self::File => "PATH|URL",
            Self::Person => "NAME <EMAIL>",
            Self::Object => "NAME=TEXT|JSON|@FILE",
            Self::List { of, .. } => of.value_name(),
            Self::Any => "JSON",
        }
    }

    fn read(&self, text: &str) -> Result<Value, String> {
        let object =
            |json: &[u8]| parse_body(json).map(Value::from).map_err(|it| it.reason().to_owned());
        let is_json = |opening| text.trim_start().starts_with(opening);
        match self {
            Self::Text(_) => Ok(text.into()),
            Self::Any => Ok(text.parse().unwrap_or_else(|_| text.into())),
            _ if text == "null" => Ok(Value::Null),
            Self::Number => text
                .trim()
                .parse::<Number>()
                .map(Value::from)
                .map_err(|_| "expected a number such as 49 or 19.99, with no $ or comma".into()),
            Self::Boolean => (text.trim().to_lowercase().parse::<bool>().map(Value::from))
                .map_err(|_| "expected true or false".into()),
            Self::List { of, splits_at_commas } => match text.parse() {
                Ok(Value::Array(items)) => Ok(items.into()),
                _ if *splits_at_commas => Ok(text.split(',').map(str::trim).collect()),
                _ => Ok(json!([of.read(text)?])),
            },
            Self::File if Path::new(text).exists() => Ok(text.into()),
            _ if is_json('{') => object(text.as_bytes()),
            Self::File => remote_file(text),
            Self::Person => person(text),
            Self::Object => match (text.strip_prefix('@'), text.split_once('=')) {
                (Some(path), _) => object(&fs::read(path).map_err(|error| error.to_string())?),
                (_, Some((name, value))) => Ok(json!({ name: value })),
                _ => {
                    Err("expected NAME=TEXT, a JSON object, or @ and a file that holds one".into())
                }
            },
        }
    }
}

fn remote_file(text: &str) -> Result<Value, String> {
    let url =
        web_address(text).map_err(|_| "there is no such file, and it is not a web address")?;
    let last = url.path_segments().and_then(|mut it| it.rfind(|segment| !segment.is_empty()));
    let name = percent_decode_str(last.unwrap_or(url.authority())).decode_utf8_lossy();
    Ok(json!({ "url": text, "name": name }))
}

fn person(text: &str) -> Result<Value, String> {
    let parts = text.trim().strip_suffix('>').and_then(|it| it.rsplit_once('<'));
    let (name, email) =
        parts.ok_or("expected a person, such as 'Sam Example <sam@example.com>'")?;
    Ok(json!({ "name": name.trim().trim_matches('"'), "email": email.trim() }))
}

impl TypedValueParser for Shape {
    type Value = Value;

    fn parse_ref(
        &self,
        of: &Command,
        arg: Option<&Arg>,
        raw: &OsStr,
    ) -> Result<Value, clap::Error> {
        let shape = self.clone();
        StringValueParser::new().try_map(move |text| shape.read(&text)).parse_ref(of, arg, raw)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        match self {
            Self::Text(words) if !words.is_empty() => Some(Box::new(words.iter().map(Into::into))),
            Self::List { of, .. } => of.possible_values(),
            _ => None,
        }
    }
}

/// One field of an operation's input, or of a Service's.
#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    help: String,
}

impl Field {
    pub fn new(property: &Property, is_prose: bool) -> Self {
        let shape = Shape::of(property.schema, is_prose);
        let notes = [
            property.schema["description"].as_str(),
            property.is_required.then_some("[required]"),
            matches!(shape, Shape::List { .. }).then_some("[repeat for each]"),
        ];
        let help = notes.into_iter().flatten().collect::<Vec<_>>().join(" ").replace('\n', " ");
        Self { name: property.name.into(), shape, help }
    }

    /// A flag of which only the name is known.
    pub fn unknown(flag: &str) -> Self {
        Self { name: flag.replace('-', "_"), shape: Shape::Any, help: String::new() }
    }

    /// Apart from the ids of the command's own options.
    fn id(&self) -> String {
        format!("field {}", self.name)
    }

    pub fn positional(&self) -> Arg {
        let help = self.help.trim_end_matches("[required]").trim_end().to_owned();
        let arg = Arg::new(self.id()).value_name(self.name.to_uppercase()).required(true);
        arg.help(help).value_parser(self.shape.clone())
    }

    pub fn flag(&self, long: String) -> Arg {
        let as_in_json = Some(long.replace('-', "_")).filter(|it| *it != long);
        let arg = (Arg::new(self.id()).long(long).aliases(as_in_json).help(self.help.clone()))
            .value_name(self.shape.value_name())
            .value_parser(self.shape.clone())
            .allow_negative_numbers(true);
        match &self.shape {
            Shape::Boolean => arg.num_args(0..=1).default_missing_value("true"),
            Shape::Any => {
                arg.num_args(0..=1).default_missing_value("true").overrides_with(self.id())
            }
            Shape::File => arg.value_hint(ValueHint::FilePath),
            Shape::Object | Shape::List { .. } => arg.action(ArgAction::Append),
            _ => arg,
        }
    }

    /// What was typed for it. A flag that is repeated adds to its list or object.
    pub fn value(&self, matches: &ArgMatches) -> Option<Value> {
        matches.get_many::<Value>(&self.id())?.cloned().reduce(|all, more| match (all, more) {
            (Value::Array(all), Value::Array(more)) => all.into_iter().chain(more).collect(),
            (Value::Object(all), Value::Object(more)) => all.into_iter().chain(more).collect(),
            (_, last) => last,
        })
    }
}
