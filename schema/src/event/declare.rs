//! What a declaration in [`facts`](super::facts) turns into.
//!
//! Visibility is marked on each field, and not by grouping them, because a stored record keeps its
//! fields in their declared order.

use schemars::{Schema, SchemaGenerator};

use super::{Field, Json};

/// What one type of event is made of.
pub struct Shape {
    /// Each with whether it may be absent.
    pub parts: &'static [(Part, bool)],
    pub record: &'static [Member],
    pub content: &'static [Member],
}

/// What a record has beside its fact. Callers see each as a few more fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Its job, as the event left it.
    Job,
    /// A transfer.
    Money,
    Subscription,
    Subject,
}

impl Shape {
    pub fn always_has(&self, part: Part) -> bool {
        self.parts.contains(&(part, false))
    }
}

/// One field of a record's `data`, or of content.
pub struct Member {
    pub name: &'static str,
    pub doc: &'static str,
    pub is_shown: bool,
    pub may_be_absent: bool,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Member {
    pub const fn field(&self) -> Field<Json> {
        Field::named(self.name)
    }

    /// Whether callers see the field of this name. One that was never declared, they do not.
    pub fn shows(members: &[Self], name: &str) -> bool {
        members.iter().any(|member| member.is_shown && member.name == name)
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The only markers that there are, so that a misspelt one does not compile.
macro_rules! marked {
    (shown) => {
        true
    };
    (internal) => {
        false
    };
    (absent?) => {
        false
    };
    (absent? absent) => {
        true
    };
}

macro_rules! member {
    ($($doc:literal)*, $visibility:ident, $name:expr, $kind:ty, $($absent:ident)?) => {
        $crate::event::Member {
            name: $name,
            doc: concat!($($doc),*).trim_ascii_start(),
            is_shown: marked!($visibility),
            may_be_absent: marked!(absent? $($absent)?),
            schema: <$kind as ::schemars::JsonSchema>::json_schema,
        }
    };
}

/// A struct for a record's `data`: with fields of its own, or around those that it shares.
macro_rules! fact {
    ($(#[doc = $doc:literal])* $name:ident {$(
        $(#[doc = $field_doc:literal])*
        $visibility:ident $field:ident: $kind:ty $(| $absent:ident)?,
    )*}) => {
        $(#[doc = $doc])*
        #[derive(Debug, Clone, PartialEq, ::serde::Serialize, ::serde::Deserialize)]
        pub struct $name {$(
            $(#[doc = $field_doc])*
            $(
                #[doc = concat!("With its default, it is ", stringify!($absent), " from the JSON.")]
                #[serde(default, skip_serializing_if = "super::declare::is_default")]
            )?
            pub $field: $kind,
        )*}

        impl $name {
            const MEMBERS: &[$crate::event::Member] = &[$(
                member!($($field_doc)*, $visibility, stringify!($field), $kind, $($absent)?)
            ),*];
        }
    };
    ($(#[doc = $doc:literal])* $name:ident($shared:ident)) => {
        $(#[doc = $doc])*
        #[derive(Debug, Clone, PartialEq, ::serde::Serialize, ::serde::Deserialize)]
        pub struct $name(pub $shared);

        impl $name {
            const MEMBERS: &[$crate::event::Member] = $shared::MEMBERS;
        }
    };
}

macro_rules! events {
    ($(
        #[doc = $meaning:literal]
        $name:ident = $word:literal for $audience:ident
        with [$($part:ident $(| $part_absent:ident)?),*] $fields:tt
        $(content {$(
            $(#[doc = $doc:literal])*
            $visibility:ident $constant:ident = $field:literal: $kind:ty $(| $absent:ident)?,
        )*})?
    )*) => {
        $(
            fact! { #[doc = $meaning] $name $fields }

            impl $name {$($(
                $(#[doc = $doc])*
                pub const $constant: $crate::event::Field<$kind> =
                    $crate::event::Field::named($field);
            )*)?}

            impl From<$name> for Fact {
                fn from(fact: $name) -> Self {
                    Self::$name(fact)
                }
            }
        )*

        $crate::words! {
            pub enum EventType {
                $(#[doc = $meaning] $name = $word,)*
            }
        }

        impl EventType {
            pub const fn audience(self) -> $crate::event::Audience {
                match self {
                    $(Self::$name => $crate::event::Audience::$audience,)*
                }
            }

            /// One sentence for the catalogue.
            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => $meaning.trim_ascii_start(),)*
                }
            }

            pub const fn shape(self) -> &'static $crate::event::Shape {
                match self {
                    $(Self::$name => &const { $crate::event::Shape {
                        parts: &[$(($crate::event::Part::$part, marked!(absent? $($part_absent)?))),*],
                        record: $name::MEMBERS,
                        content: &[$($(member!($($doc)*, $visibility, $field, $kind, $($absent)?)),*)?],
                    } },)*
                }
            }
        }

        /// What happened: a record's `data`.
        #[derive(Debug, Clone, PartialEq, ::serde::Serialize)]
        #[serde(untagged)]
        pub enum Fact {
            $(#[doc = $meaning] $name($name),)*
        }

        impl Fact {
            pub fn kind(&self) -> EventType {
                match self {
                    $(Self::$name(_) => EventType::$name,)*
                }
            }

            pub fn parse(kind: EventType, data: &str) -> serde_json::Result<Self> {
                match kind {
                    $(EventType::$name => serde_json::from_str(data).map(Self::$name),)*
                }
            }
        }
    };
}

pub(super) use {events, fact, marked, member};
