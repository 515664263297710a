//! What a contract consumes and produces.

use serde_json::json;

use super::front::label;
use crate::domain::expr::{Shape, Shapes, WrittenExpr};
use crate::support::words::tr;
use crate::support::yaml::{Later, Node, section};

pub struct Consumes {
    pub name: String,
    pub kind: String,
    /// Its name in the script's folder of inputs.
    pub file: String,
    pub required: bool,
    pub when: Option<String>,
    /// The one skill that may produce it.
    pub from: Option<String>,
    /// The producer's versions that will do, such as `>=1.0, <2`.
    pub version: Option<String>,
}

#[derive(Clone)]
pub struct Produces {
    pub name: String,
    pub kind: String,
    /// None where the artifact is the skill's JSON result.
    pub file: Option<String>,
}

impl Produces {
    pub fn file_name(&self) -> String {
        self.file.clone().unwrap_or_else(|| format!("{}.json", self.name))
    }
}

/// A file that no contract describes is of the kind that its ending names.
pub fn kind_of_file(name: &str) -> String {
    label(name.rsplit('.').next().unwrap_or_default())
}

impl Consumes {
    pub fn takes(&self, kind: &str) -> bool {
        kind == self.kind || (self.file.contains('.') && kind == kind_of_file(&self.file))
    }

    pub fn accepts(&self, skill: &str, version: &str) -> bool {
        self.from.as_ref().is_none_or(|from| from == skill)
            && self.version.as_ref().is_none_or(|range| super::versions::within(version, range))
    }
}

section! {
    pub struct ConsumesKeys<'d> {
        #[key(required = true)]
        kind: Option<String>,
        file: Option<Later<'d, String>>,
        optional: bool = false,
        when: Option<WrittenExpr<'d>>,
        /// The one skill that may produce it.
        from: Option<String>,
        #[key(schema = json!({"examples": [">=1.0, <2"]}))]
        version: Option<Later<'d, String>>,
    }
}

section! {
    pub struct ProducesKeys<'d> {
        #[key(required = true)]
        kind: Option<String>,
        file: Option<Later<'d, String>>,
    }
}

pub fn consumes<'d>(
    name: String,
    node: &Later<'d, ConsumesKeys<'d>>,
    scope: &Shapes,
) -> Option<Consumes> {
    let keys = node.value()?;
    let when = keys.when.and_then(|when| when.compile(scope, &Shape::Boolean));
    let version = keys.version.and_then(|range| {
        range.accept(
            Some(range.text()?)
                .filter(|text| super::versions::is_range(text))
                .ok_or_else(|| tr!("write a range such as `>=1.0, <2`")),
        )
    });
    Some(Consumes {
        kind: label(&keys.kind?),
        file: keys
            .file
            .as_deref()
            .and_then(file)
            .or_else(|| node.accept(plain_name(name.clone())))?,
        required: !keys.optional,
        when: when.map(|when| when.text().to_owned()),
        from: keys.from.map(|name| super::id_of(&name)),
        version,
        name,
    })
}

pub fn produces<'d>(name: String, node: &Later<'d, ProducesKeys<'d>>) -> Option<Produces> {
    let keys = node.value()?;
    Some(Produces {
        name: node.accept(plain_name(name))?,
        kind: label(&keys.kind?),
        file: keys.file.as_deref().and_then(file),
    })
}

fn file(node: &Node) -> Option<String> {
    node.accept(plain_name(node.text()?))
}

/// It becomes part of a path.
pub fn plain_name(name: String) -> Result<String, String> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    is_plain.then_some(name).ok_or_else(|| tr!("use a plain name of letters, digits and . _ -"))
}
