//! The types that a key may have: how each is read, and its JSON Schema.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Deref;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Node;

pub trait FromYaml<'d>: Sized {
    /// Notes a problem and returns `None` if the value is wrong.
    fn read(node: &Node<'d>) -> Option<Self>;

    fn schema() -> Value;

    /// What a key of this type holds if it is left out, or wrong.
    fn absent() -> Option<Self> {
        None
    }

    /// As a file would have it, for the schema's `default`. None if it is not a single value.
    fn as_written(&self) -> Option<Value> {
        None
    }
}

/// The schema of a whole file that is read as `T`.
pub fn file_schema<'d, T: FromYaml<'d>>(title: &str, description: &str) -> Value {
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": title,
        "description": description,
    });
    for (keyword, value) in T::schema().as_object().into_iter().flatten() {
        schema[keyword] = value.clone();
    }
    schema
}

macro_rules! plain_types {
    ($($type:ty: $read:ident, $schema:tt;)+) => {$(
        impl FromYaml<'_> for $type {
            fn read(node: &Node) -> Option<Self> {
                node.$read()
            }

            fn schema() -> Value {
                json!($schema)
            }

            fn as_written(&self) -> Option<Value> {
                Some(json!(self))
            }
        }
    )+};
}

plain_types! {
    String: setting, {"type": "string"};
    bool: parse, {"type": "boolean"};
    f32: parse, {"type": "number"};
    u32: parse, {"type": "integer", "minimum": 0};
    NonZeroU32: parse, {"type": "integer", "minimum": 1};
    NonZeroUsize: parse, {"type": "integer", "minimum": 1};
    usize: parse, {"type": "integer", "minimum": 0};
    Value: json, {};
}

impl FromYaml<'_> for Duration {
    fn read(node: &Node) -> Option<Self> {
        node.duration()
    }

    fn schema() -> Value {
        json!({"type": ["string", "integer"], "examples": ["30s", "15m", "2h"]})
    }

    /// Whole days are told as such: humantime would make months of them.
    fn as_written(&self) -> Option<Value> {
        const DAY: u64 = 24 * 60 * 60;
        Some(Value::String(match self.as_secs() {
            seconds if seconds >= DAY && seconds % DAY == 0 => format!("{}d", seconds / DAY),
            _ => humantime::format_duration(*self).to_string(),
        }))
    }
}

impl<'d, T: FromYaml<'d>> FromYaml<'d> for Option<T> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(T::read(node))
    }

    fn schema() -> Value {
        T::schema()
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// Holds the items that are right.
impl<'d, T: FromYaml<'d>> FromYaml<'d> for Vec<T> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(node.items().iter().filter_map(T::read).collect())
    }

    fn schema() -> Value {
        json!({"type": "array", "items": T::schema()})
    }
}

/// Holds the entries that are right, in the order of the file.
impl<'d, T: FromYaml<'d>> FromYaml<'d> for IndexMap<String, T> {
    fn read(node: &Node<'d>) -> Option<Self> {
        let entries = node.entries().into_iter();
        Some(entries.filter_map(|(name, node)| Some((name, T::read(&node)?))).collect())
    }

    fn schema() -> Value {
        json!({"type": "object", "additionalProperties": T::schema()})
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

impl<'d, T: FromYaml<'d>> FromYaml<'d> for BTreeMap<String, T> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(IndexMap::read(node)?.into_iter().collect())
    }

    fn schema() -> Value {
        IndexMap::<String, T>::schema()
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

/// A `T` that is not read yet, because it takes more than the file to judge it. It is also the node
/// to note a problem at.
pub struct Later<'d, T>(Node<'d>, PhantomData<T>);

impl<'d, T: FromYaml<'d>> Later<'d, T> {
    pub fn value(&self) -> Option<T> {
        T::read(&self.0)
    }
}

impl<'d, T> Deref for Later<'d, T> {
    type Target = Node<'d>;

    fn deref(&self) -> &Node<'d> {
        &self.0
    }
}

impl<'d, T: FromYaml<'d>> FromYaml<'d> for Later<'d, T> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(Self(node.clone(), PhantomData))
    }

    fn schema() -> Value {
        T::schema()
    }
}

/// A mapping, or a short form of it that is not a mapping.
pub enum Form<S, L> {
    Short(S),
    Long(L),
}

impl<'d, S: FromYaml<'d>, L: FromYaml<'d>> FromYaml<'d> for Form<S, L> {
    fn read(node: &Node<'d>) -> Option<Self> {
        if node.is_mapping() {
            L::read(node).map(Self::Long)
        } else {
            S::read(node).map(Self::Short)
        }
    }

    fn schema() -> Value {
        json!({"if": {"type": "object"}, "then": L::schema(), "else": S::schema()})
    }
}
