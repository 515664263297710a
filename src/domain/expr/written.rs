//! An expression as the value of a key in a YAML file.

use serde_json::{Value, json};

use super::{Expr, MAX_LENGTH, Shape, Shapes};
use crate::support::yaml::{FromYaml, Node};

/// An expression that is not compiled yet, because that takes a scope.
pub struct WrittenExpr<'d>(Node<'d>);

impl WrittenExpr<'_> {
    pub fn compile(&self, scope: &Shapes, wanted: &Shape) -> Option<Expr> {
        self.0.accept(Expr::compile(&self.0.text()?, scope, wanted))
    }

    pub fn node(&self) -> &Node<'_> {
        &self.0
    }
}

impl<'d> FromYaml<'d> for WrittenExpr<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(Self(node.clone()))
    }

    fn schema() -> Value {
        json!({"type": ["string", "number", "boolean"], "maxLength": MAX_LENGTH})
    }
}
