//! Declares the keys of a YAML mapping once, for its reader and for its JSON Schema.

use serde_json::{Map, Value, json};

use super::Node;

/// Declares a struct with a field for each key, and implements [`FromYaml`](super::FromYaml).
///
/// ```text
/// section! {
///     pub struct Oven {
///         /// A comment is also the key's description in the schema.
///         pub name: String,                                 // required
///         pub timer: Option<Duration>,                      // optional
///         pub fan: bool = true,                             // has a default
///         pub trays: u32 as NonZeroU32 = 1,                 // read as one type, kept as another
///         #[key(name = "type")]                             // sets any field of `Key`
///         pub kind: String,
///     }
/// }
/// ```
///
/// The first sentence of a comment in the config stands in `docs/settings.md`. A default that the
/// schema cannot hold as a value is told in a last sentence, `Default: ...`.
///
/// Every key is read even if another is wrong, so that all problems are reported at once. A default
/// may use the fields above it, each as an `Option`. A struct with a [`Later`](super::Later) field
/// takes the lifetime `'d`.
macro_rules! section {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {$(
            $(#[doc = $doc:literal])*
            $(#[key($($option:ident = $setting:expr),+)])?
            $field_visibility:vis $field:ident: $type:ty $(as $written:ty)? $(= $default:expr)?,
        )+}
    ) => {
        $(#[$attribute])*
        $visibility struct $name $(<$lifetime>)? {
            $($(#[doc = $doc])* $field_visibility $field: $type,)+
        }

        const _: () = {
            use $crate::support::yaml::{FromYaml, Key, Node};

            // Only some sections name the lifetime in a key's type.
            #[allow(clippy::extra_unused_lifetimes)]
            fn keys<$($lifetime)?>() -> Vec<Key> {
                vec![$({
                    let has_default = !stringify!($($default)?).is_empty();
                    let may_be_absent = <section!(@first $($written,)? $type)>::absent().is_some();
                    let key = Key {
                        name: stringify!($field),
                        required: !has_default && !may_be_absent,
                        description: concat!($($doc),*),
                        type_schema: <section!(@first $($written,)? $type)>::schema,
                        schema: serde_json::Value::Null,
                        goes_with: None,
                    };
                    $(let key = Key { $($option: $setting,)+ ..key };)?
                    key
                },)+]
            }

            /// `nodes` are in the order of the keys.
            fn from_nodes<'d>(nodes: Vec<Option<Node<'d>>>) -> Option<$name $(<$lifetime>)?> {
                let mut nodes = nodes.into_iter();
                $(
                    let $field = nodes.next().flatten()
                        .and_then(|node| <section!(@first $($written,)? $type)>::read(&node))
                        .or_else(FromYaml::absent)
                        .map(<$type>::from)
                        $(.or(Some($default)))?;
                )+
                Some($name { $($field: $field?,)+ })
            }

            /// In the order of the keys.
            #[allow(clippy::extra_unused_lifetimes)]
            fn defaults<$($lifetime)?>() -> Vec<Option<serde_json::Value>> {
                $(let $field = None::<$type>$(.or(Some($default)))?;)+
                vec![$($field.as_ref().and_then(FromYaml::as_written),)+]
            }

            impl<'d> FromYaml<'d> for $name $(<$lifetime>)? {
                fn read(node: &Node<'d>) -> Option<Self> {
                    from_nodes(Key::find_all(&keys(), node))
                }

                fn absent() -> Option<Self> {
                    from_nodes(Vec::new())
                }

                fn schema() -> serde_json::Value {
                    Key::schema_of_all(&keys(), defaults())
                }
            }
        };
    };
    (@first $first:ty $(, $other:ty)?) => { $first };
}
pub(crate) use section;

pub struct Key {
    pub name: &'static str,
    /// Set it on an `Option` to report the key as missing, and still read the rest of its section.
    pub required: bool,
    pub description: &'static str,
    pub type_schema: fn() -> Value,
    /// Keywords that add to those of the type's schema, or replace them. A null removes one, as
    /// `default` must be where it depends on another key.
    pub schema: Value,
    /// Another key that the schema asks for wherever this one is written.
    pub goes_with: Option<&'static str>,
}

impl Key {
    /// The node of each key. Unknown and missing keys are noted as problems.
    pub fn find_all<'d>(keys: &[Self], mapping: &Node<'d>) -> Vec<Option<Node<'d>>> {
        mapping.only_keys(&keys.iter().map(|key| key.name).collect::<Vec<_>>());
        let find = |key: &Self| {
            if key.required { mapping.require(key.name) } else { mapping.get(key.name) }
        };
        keys.iter().map(find).collect()
    }

    pub fn schema_of_all(keys: &[Self], defaults: Vec<Option<Value>>) -> Value {
        let properties: Map<String, Value> = keys
            .iter()
            .zip(defaults)
            .map(|(key, default)| (key.name.to_owned(), key.full_schema(default)))
            .collect();
        let mut schema =
            json!({"type": "object", "additionalProperties": false, "properties": properties});
        let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        for key in keys {
            if let Some(other) = key.goes_with {
                schema["dependentRequired"][key.name] = json!([other]);
            }
        }
        schema
    }

    fn full_schema(&self, default: Option<Value>) -> Value {
        let mut schema = (self.type_schema)();
        schema["default"] = default.into();
        for (keyword, value) in self.schema.as_object().into_iter().flatten() {
            schema[keyword] = value.clone();
        }
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|_, value| !value.is_null());
        }
        if !self.description.is_empty() {
            schema["description"] = self.description.trim().into();
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;
    use std::time::Duration;

    use serde_json::json;

    use crate::support::yaml::{Document, FromYaml};

    section! {
        #[derive(Debug, PartialEq)]
        struct Oven {
            /// What kind
            /// it is.
            #[key(name = "type", schema = json!({"minLength": 2}))]
            kind: String,
            #[key(goes_with = Some("trays"))]
            timer: Option<Duration>,
            trays: u32 as NonZeroU32 = 1,
        }
    }

    fn read(yaml: &str) -> (Option<Oven>, Vec<(usize, String)>) {
        let document = Document::parse("oven.yaml", yaml).unwrap();
        let oven = Oven::read(&document.root());
        let problems = document.into_problems().into_iter();
        (oven, problems.map(|problem| (problem.line, problem.message)).collect())
    }

    #[test]
    fn keys_that_are_left_out_take_their_defaults_and_the_environment_is_not_read() {
        let oven = Oven { kind: "${PATH}".to_owned(), timer: None, trays: 1 };
        assert_eq!(read("type: ${PATH}"), (Some(oven), vec![]));
    }

    #[test]
    fn every_problem_is_reported_with_its_line() {
        let (oven, problems) = read("timer: soon\ntrays: 0\ntray: 2\n");
        assert_eq!(oven, None);
        let expected = [
            (3, "unknown key `tray`; did you mean `trays`?"),
            (1, "the file lacks `type`; add it"),
            (1, "`timer`: expected a length of time"),
            (2, "`trays`: invalid value"),
        ];
        assert_eq!(problems.len(), expected.len());
        for ((line, message), (expected_line, start)) in problems.iter().zip(expected) {
            assert_eq!(*line, expected_line);
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn the_schema_follows_the_declaration() {
        let expected = json!({
            "type": "object",
            "additionalProperties": false,
            "required": ["type"],
            "dependentRequired": {"timer": ["trays"]},
            "properties": {
                "type": {"type": "string", "minLength": 2, "description": "What kind it is."},
                "timer": Duration::schema(),
                "trays": {"type": "integer", "minimum": 1, "default": 1},
            },
        });
        assert_eq!(Oven::schema(), expected);
    }
}
