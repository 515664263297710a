//! A contract's `options`: one way to act for each related row, such as a part's vendors.
//!
//! Each is a candidate, named `SKILL#KEY`. The key is pinned in the scope, picks the `let` name `option`,
//! and is kept as the input `option`, so that it is on record with the call.

use std::borrow::Cow;

use super::{Contract, Input, Origin};
use crate::domain::bkn::Kind;
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::protocol::{Amount, Fields, Offered, text_of};
use crate::support::words::tr;
use crate::support::yaml::section;

pub const OPTION: &str = "option";
pub(super) const PINNED: &str = "_option";
/// Further rows are not offered.
const MAX_OPTIONS: usize = 50;

pub struct Options {
    pub(super) keys: Expr,
    /// These are for people, and decide nothing.
    name: Option<Expr>,
    price: Option<Expr>,
    minimum: Option<Expr>,
}

section! {
    pub struct OptionKeys<'d> {
        /// The related rows that are offered. The rest of the contract reads one as `option`.
        rows: WrittenExpr<'d>,
        /// Tells the row `#` from the others.
        key: WrittenExpr<'d>,
        /// These three are shown side by side.
        name: Option<WrittenExpr<'d>>,
        price: Option<WrittenExpr<'d>>,
        minimum: Option<WrittenExpr<'d>>,
    }
}

impl OptionKeys<'_> {
    /// The `let` name and the input that it stands for. It adds their names to `scope`.
    pub(super) fn pick(&self, scope: &mut Shapes) -> Option<(Expr, Input)> {
        self.rows.compile(scope, &Shape::Any)?;
        let (rows, key) = (self.rows.node().text()?, self.key.node().text()?);
        scope.insert(PINNED.to_owned(), Shape::Text);
        let compile = |text: &str| self.key.node().accept(Expr::compile(text, scope, &Shape::Any));
        let (row, from) =
            (compile(&format!("filter({rows}, string({key}) == {PINNED})[0]"))?, compile(PINNED)?);
        if scope.insert(OPTION.to_owned(), row.yields().clone()).is_some() {
            self.rows
                .node()
                .problem(tr!("`options` needs the name `option`, which a relation has"));
        }
        let (origin, choices) =
            (Origin::Computed { from: from.into(), editable: false }, Vec::new());
        Some((
            row,
            Input {
                name: OPTION.to_owned(),
                kind: Kind::Text,
                origin,
                min: None,
                max: None,
                choices,
            },
        ))
    }

    /// `scope` has the inputs too.
    pub(super) fn compile(self, scope: &Shapes) -> Option<Options> {
        let keys =
            format!("map({}, string({}))", self.rows.node().text()?, self.key.node().text()?);
        let [name, price, minimum] = [self.name, self.price, self.minimum]
            .map(|written| written?.compile(scope, &Shape::Any));
        Some(Options { keys: Expr::compile(&keys, scope, &Shape::Any).ok()?, name, price, minimum })
    }
}

impl Options {
    pub(super) fn words(&self) -> impl Iterator<Item = &Expr> {
        [&self.name, &self.price, &self.minimum].into_iter().flatten()
    }

    /// `scope` is a worksheet's.
    pub fn offered(&self, scope: &Fields) -> Offered {
        let value = |written: &Option<Expr>| {
            written.as_ref()?.value(scope).ok().filter(|value| !value.is_null())
        };
        Offered {
            name: value(&self.name).map(|name| text_of(&name)),
            price: value(&self.price).map(|price| text_of(&price)),
            minimum: self.minimum.as_ref().and_then(|least| least.number(scope).ok()).map(Amount),
            row: scope.get(OPTION).cloned().unwrap_or_default(),
        }
    }
}

impl Contract {
    /// Empty if it has no `options`, or if one is pinned already.
    pub fn option_keys(&self, scope: &Fields) -> Vec<String> {
        let options = self.options.as_ref().filter(|_| !scope.contains_key(PINNED));
        let keys = options.and_then(|options| options.keys.value(scope).ok()).unwrap_or_default();
        let keys =
            indexmap::IndexSet::<_>::from_iter(keys.as_array().into_iter().flatten().map(text_of));
        keys.into_iter().take(MAX_OPTIONS).collect()
    }

    /// The option that these inputs were worked out for.
    pub fn option_of<'i>(&self, inputs: &'i Fields) -> Option<&'i str> {
        inputs.get(OPTION).filter(|_| self.options.is_some())?.as_str()
    }
}

/// `scope`, for this option alone.
pub fn pinned<'s>(scope: &'s Fields, option: Option<&str>) -> Cow<'s, Fields> {
    let mut scope = Cow::Borrowed(scope);
    if let Some(key) = option {
        scope.to_mut().insert(PINNED.to_owned(), key.into());
    }
    scope
}

/// What follows the `#` in a candidate's name.
pub fn option_in(name: &str) -> Option<&str> {
    Some(name.split_once('#')?.1.trim())
}

pub fn candidate_name(skill: &str, option: Option<&str>) -> String {
    let id = super::id_of(skill);
    option.or(option_in(skill)).map_or_else(|| id.clone(), |key| format!("{id}#{key}"))
}
