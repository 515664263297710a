//! What a contract consumes and produces.

use super::front::label;
use crate::expr::{Expr, Shape, Shapes};
use crate::yaml::Node;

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

impl Consumes {
    pub fn accepts(&self, skill: &str, version: &str) -> bool {
        self.from.as_ref().is_none_or(|from| from == skill)
            && self.version.as_ref().is_none_or(|range| super::versions::within(version, range))
    }
}

pub fn consumes(name: String, node: &Node, scope: &Shapes) -> Option<Consumes> {
    node.only_keys(&["kind", "file", "optional", "when", "from", "version"]);
    let when = node
        .get("when")
        .and_then(|when| when.accept(Expr::compile(&when.text()?, scope, &Shape::Boolean)));
    let version = node.get("version").and_then(|range| {
        range.accept(
            Some(range.text()?)
                .filter(|text| super::versions::is_range(text))
                .ok_or("write a range such as `>=1.0, <2`"),
        )
    });
    Some(Consumes {
        kind: label(&node.require("kind")?.text()?),
        file: file(node).or_else(|| node.accept(plain_name(name.clone())))?,
        required: !node.get("optional").and_then(|flag| flag.parse()).unwrap_or(false),
        when: when.map(|when| when.text().to_owned()),
        from: node.get("from").and_then(|from| from.text()).map(|name| super::id_of(&name)),
        version,
        name,
    })
}

pub fn produces(name: String, node: &Node) -> Option<Produces> {
    node.only_keys(&["kind", "file"]);
    Some(Produces {
        name: node.accept(plain_name(name))?,
        kind: label(&node.require("kind")?.text()?),
        file: file(node),
    })
}

fn file(parent: &Node) -> Option<String> {
    parent.get("file").and_then(|node| node.accept(plain_name(node.text()?)))
}

/// It becomes part of a path.
pub fn plain_name(name: String) -> Result<String, &'static str> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    is_plain.then_some(name).ok_or("use a plain name of letters, digits and . _ -")
}
