//! A contract's `approval`: the conditions under which a person must approve.

use serde_json::{Value, json};

use super::contract_keys::{Condition, Translations};
use super::contract_reader::saying;
use crate::domain::expr::{Expr, Saying, Scope, Shape, Shapes, WrittenExpr, parse_decimal};
use crate::support::words::{Text, text};
use crate::support::yaml::{Form, FromYaml, Later, Node, section};

pub struct ApprovalRule {
    pub when: Expr,
    pub because: Option<Saying>,
}

impl ApprovalRule {
    /// A condition that cannot be judged is no leave to go without.
    pub fn asks(&self, scope: &impl Scope) -> Option<Text> {
        match (self.when.holds(scope), &self.because) {
            (Ok(false), _) => None,
            (Ok(true), Some(because)) => Some(needs_approval(because.fill(scope))),
            _ => Some(self.comparison(scope).map(needs_approval).unwrap_or_else(|| {
                text!(
                    "It needs approval, as {condition} ({values}).",
                    condition = self.when.text(),
                    values = self.when.with_values(scope)
                )
            })),
        }
    }

    /// `inputs.size > 10` reads "size is 12, which is more than 10". Anything more has no such words.
    fn comparison(&self, scope: &impl Scope) -> Option<Text> {
        let name = self.when.written_paths().first().filter(|path| path.before.is_empty())?;
        let (name, filled) = (name.names.last()?, self.when.with_values(scope));
        let [value, sign, limit] = filled.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (value, limit) = (parse_decimal(value)?, parse_decimal(limit)?);
        match sign {
            ">" => Some(text!("{name} is {value}, which is more than {limit}", name, value, limit)),
            "<" => Some(text!("{name} is {value}, which is less than {limit}", name, value, limit)),
            ">=" => Some(text!("{name} is {value}, which is at least {limit}", name, value, limit)),
            "<=" => Some(text!("{name} is {value}, which is at most {limit}", name, value, limit)),
            _ => None,
        }
    }
}

fn needs_approval(why: Text) -> Text {
    text!("It needs approval, as {why}.", why)
}

section! {
    struct RuleKeys<'d> {
        when: WrittenExpr<'d>,
        /// The reason that is shown, after "It needs approval, as". `{EXPR}` is filled in.
        because: Option<Form<Later<'d, String>, Translations<'d>>>,
    }
}

type WrittenRule<'d> = Form<Condition<'d>, RuleKeys<'d>>;

/// One condition, or a list of them.
pub struct ApprovalKeys<'d>(Vec<WrittenRule<'d>>);

impl<'d> FromYaml<'d> for ApprovalKeys<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        let nodes = if node.is_list() { node.items() } else { vec![node.clone()] };
        Some(Self(nodes.iter().filter_map(WrittenRule::read).collect()))
    }

    fn schema() -> Value {
        let rule = WrittenRule::schema();
        json!({"if": {"type": "array"}, "then": {"items": rule}, "else": rule})
    }
}

impl ApprovalKeys<'_> {
    pub fn compile(self, scope: &Shapes) -> Vec<ApprovalRule> {
        let compile = |rule| {
            let RuleKeys { when, because } = match rule {
                Form::Short(Condition(when)) => RuleKeys { when, because: None },
                Form::Long(keys) => keys,
            };
            let because = because.and_then(|form| saying(form, scope));
            Some(ApprovalRule { when: when.compile(scope, &Shape::Boolean)?, because })
        };
        self.0.into_iter().filter_map(compile).collect()
    }
}
