//! The types of value that several sections of the config share.

use std::fmt::Display;
use std::str::FromStr;

use jiff::tz::TimeZone;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use super::{DispatchMode, ModelMode, Share, Written};
use crate::domain::protocol::{Period, SyncMode};
use crate::support::words::tr;
use crate::support::yaml::{FromYaml, Node};

/// The schema of a mapping to texts, where a number or a boolean needs no quotes.
pub fn texts_by_name() -> Value {
    json!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}})
}

impl FromYaml<'_> for Written {
    fn read(node: &Node) -> Option<Self> {
        Some(Self { text: node.setting()?, line: node.line() })
    }

    fn schema() -> Value {
        String::schema()
    }
}

impl FromYaml<'_> for Share {
    fn read(node: &Node) -> Option<Self> {
        let share = node.setting()?.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        node.accept(share.map(Self).ok_or_else(|| tr!("expected a share from 0 to 1, such as 0.5")))
    }

    fn schema() -> Value {
        json!({"type": ["number", "string"], "minimum": 0, "maximum": 1})
    }

    fn as_written(&self) -> Option<Value> {
        Some(self.0.into())
    }
}

impl FromYaml<'_> for TimeZone {
    fn read(node: &Node) -> Option<Self> {
        let name = node.setting()?;
        let unknown = |_| {
            tr!("this machine knows no time zone `{name}`; name one such as Asia/Shanghai", name)
        };
        node.accept(Self::get(&name).map_err(unknown))
    }

    fn schema() -> Value {
        String::schema()
    }
}

impl FromYaml<'_> for Url {
    fn read(node: &Node) -> Option<Self> {
        let url = Url::parse(&node.setting()?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        node.accept(url.ok_or_else(|| tr!("expected an http:// or https:// address")))
    }

    fn schema() -> Value {
        String::schema()
    }
}

impl FromYaml<'_> for HeaderMap {
    fn read(node: &Node) -> Option<Self> {
        Some(node.entries().iter().filter_map(|(name, value)| header(name, value)).collect())
    }

    fn schema() -> Value {
        texts_by_name()
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

fn header(name: &str, node: &Node) -> Option<(HeaderName, HeaderValue)> {
    const SECRET_WORDS: [&str; 5] = ["auth", "key", "token", "secret", "cookie"];
    let name: HeaderName = node.accept(name.parse())?;
    let mut value: HeaderValue = node.accept(node.setting()?.trim().parse())?;
    let from_environment = node.text()?.contains("${");
    let has_secret_name = SECRET_WORDS.iter().any(|word| name.as_str().contains(word));
    value.set_sensitive(from_environment || has_secret_name);
    Some((name, value))
}

/// A `named_enum!` that a key chooses from.
trait Choice: FromStr<Err = anyhow::Error> + Display + JsonSchema {}
impl Choice for super::ClientAuth {}
impl Choice for super::ChatService {}
impl Choice for super::SaslMechanism {}
impl Choice for DispatchMode {}
impl Choice for ModelMode {}
impl Choice for Period {}
impl Choice for SyncMode {}

impl<T: Choice> FromYaml<'_> for T {
    fn read(node: &Node) -> Option<Self> {
        node.accept(node.setting()?.to_lowercase().parse())
    }

    /// A pattern and not an `enum`, so that `${NAME}` fits too.
    fn schema() -> Value {
        let schema = schema_for!(T).to_value();
        // schemars lists plain variants under `enum`, and gives each documented one a `const`.
        let mut names = Vec::new();
        for group in schema["oneOf"].as_array().into_iter().flatten().chain([&schema]) {
            names.extend(group["enum"].as_array().into_iter().flatten().filter_map(Value::as_str));
            names.extend(group["const"].as_str());
        }
        let pattern = format!(r"^({})$|\$\{{", names.join("|"));
        json!({"type": "string", "examples": names, "pattern": pattern})
    }

    fn as_written(&self) -> Option<Value> {
        Some(self.to_string().into())
    }
}
