//! What some expressions can read, by their parsed trees. Where that is unclear, it says more.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use zen_expression::functions::{
    ClosureFunction, DeprecatedFunction, FunctionKind, InternalFunction,
};
use zen_expression::lexer::{ArithmeticOperator, LogicalOperator, Operator};
use zen_expression::parser::Node;

use super::{Shapes, shape, syntax};

/// Each loop or `let` could double the paths. Past these limits, a value counts as used whole.
const MAX_DEPTH: usize = 8;
const MAX_ORIGINS: usize = 64;

/// The names that lead to a value from the top of the scope. A list and its items have the same path.
pub type Path = Vec<String>;
/// Where a value may have come from.
type Origins = BTreeSet<Path>;

#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Each path that is spelt out, in order.
    pub named: IndexSet<Path>,
    /// Those whose value is used with all that is inside it, as when a row is sent.
    pub whole: BTreeSet<Path>,
    /// It calls a date function, any of which may give the present time.
    pub reads_clock: bool,
    /// It does arithmetic, or calls `min`, `max`, `ceil`, `floor`, `round` or `sum`.
    pub calculates: bool,
    /// Each name that is read, whatever it is a member of.
    names: BTreeSet<String>,
    /// It reads a member whose name is worked out, as in `material[field]`.
    computes_names: bool,
    lets: HashMap<String, Origins>,
    /// Innermost last.
    loops: Vec<Loop>,
}

#[derive(Clone, Debug)]
struct Loop {
    alias: Option<String>,
    items: Origins,
}

impl Reach {
    pub fn of<'t>(expressions: impl IntoIterator<Item = &'t str>) -> Self {
        let mut reach = Self::default();
        expressions.into_iter().for_each(|text| reach.add(text));
        reach
    }

    pub fn add(&mut self, expression: &str) {
        let origins = self.parse(expression);
        self.whole.extend(origins);
    }

    /// Later expressions have its value under `name`, and use only what they take from it.
    pub fn add_let(&mut self, name: &str, expression: &str) {
        let origins = self.parse(expression);
        self.lets.entry(name.to_owned()).or_default().extend(origins);
    }

    /// Whether it may read this path, or something inside it.
    pub fn reads_path(&self, path: &[&str]) -> bool {
        let agrees = |other: &Path| other.iter().zip(path).all(|(a, b)| a == b);
        self.named.iter().any(|named| named.len() >= path.len() && agrees(named))
            || self.whole.iter().any(agrees)
    }

    pub fn spells(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether it may read a name, where the scope is not known.
    pub fn mentions(&self, name: &str) -> bool {
        self.computes_names || self.names.contains(name) || self.reads_path(&[name])
    }

    /// The names that it reads: those that it spells out, and those inside what it uses whole.
    pub fn names(&self, scope: &Shapes) -> BTreeSet<String> {
        let inside = self.whole.iter().flat_map(|path| shape::names_inside(scope, path));
        inside.map(str::to_owned).chain(self.names.iter().cloned()).collect()
    }

    /// What does not parse cannot run, and so reaches nothing.
    fn parse(&mut self, expression: &str) -> Origins {
        syntax::parse(expression, |tree| self.origins(tree.root)).unwrap_or_default()
    }

    /// Notes all that `node` reads. The caller decides whether its value is used whole.
    pub(super) fn origins(&mut self, node: &Node) -> Origins {
        self.note_work(node);
        match *node {
            Node::Null | Node::Bool(_) | Node::Number(_) | Node::String(_) | Node::Error { .. } => {
                Origins::new()
            }
            Node::Root => Origins::from([Path::new()]),
            Node::Pointer => self.loops.last().map(|inner| inner.items.clone()).unwrap_or_default(),
            Node::Identifier(name) => {
                match self.loops.iter().rfind(|outer| outer.alias.as_deref() == Some(name)) {
                    Some(outer) => outer.items.clone(),
                    None => self.member(Origins::from([Path::new()]), name),
                }
            }
            Node::Member { node, property: Node::String(name) } => {
                let owners = self.origins(node);
                self.member(owners, name)
            }
            Node::Member { node, property } if is_number(property) => {
                self.use_whole([property]);
                self.origins(node)
            }
            Node::Member { node, property } => {
                self.computes_names = true;
                self.use_whole([node, property])
            }
            Node::Slice { node, from, to } => {
                self.use_whole(from.into_iter().chain(to));
                self.origins(node)
            }
            Node::Parenthesized(inner) | Node::Closure { body: inner, .. } => self.origins(inner),
            Node::Array(items) => self.any_of(items),
            Node::Conditional { condition, on_true, on_false } => {
                self.use_whole([condition]);
                self.any_of(&[on_true, on_false])
            }
            Node::Binary {
                left,
                operator: Operator::Logical(LogicalOperator::NullishCoalescing),
                right,
            } => self.any_of(&[left, right]),
            Node::Binary { left: tested, right: Node::Null, .. }
            | Node::Binary { left: Node::Null, right: tested, .. } => {
                self.origins(tested);
                Origins::new()
            }
            Node::Binary { left, right, .. } | Node::Interval { left, right, .. } => {
                self.use_whole([left, right])
            }
            Node::Unary { node, .. } => self.use_whole([node]),
            Node::TemplateString(parts) => self.use_whole(parts.iter().copied()),
            Node::Object(pairs) => self.use_whole(both_sides(pairs)),
            Node::Assignments { list, output } => self.use_whole(both_sides(list).chain(output)),
            Node::MethodCall { this, arguments, .. } => {
                self.use_whole(arguments.iter().copied().chain([this]))
            }
            Node::FunctionCall { ref kind, arguments } => self.call(kind, arguments),
        }
    }

    fn note_work(&mut self, node: &Node) {
        use InternalFunction::{Ceil, Date, Floor, Max, Min, Round, Sum};
        match node {
            Node::Unary { node: Node::Number(_), .. } => {}
            Node::Binary { operator: Operator::Arithmetic(_), .. }
            | Node::Unary { operator: Operator::Arithmetic(_), .. } => self.calculates = true,
            Node::FunctionCall { kind, .. } => match kind {
                FunctionKind::Internal(Min | Max | Ceil | Floor | Round | Sum) => {
                    self.calculates = true;
                }
                FunctionKind::Deprecated(DeprecatedFunction::Duration) => {}
                FunctionKind::Internal(Date) | FunctionKind::Deprecated(_) => {
                    self.reads_clock = true;
                }
                _ => {}
            },
            // Only dates have methods.
            Node::MethodCall { .. } => self.reads_clock = true,
            _ => {}
        }
    }

    fn call(&mut self, function: &FunctionKind, arguments: &[&Node]) -> Origins {
        match (function, arguments) {
            (FunctionKind::Internal(InternalFunction::Flatten), [list]) => self.origins(list),
            (FunctionKind::Internal(InternalFunction::Len), [list]) => {
                self.origins(list);
                Origins::new()
            }
            (FunctionKind::Closure(function), [list, Node::Closure { body, alias }]) => {
                let items = self.origins(list);
                self.loops.push(Loop { alias: alias.map(str::to_owned), items: items.clone() });
                let origins = match function {
                    ClosureFunction::Map | ClosureFunction::FlatMap => self.origins(body),
                    ClosureFunction::Filter => {
                        self.use_whole([*body]);
                        items
                    }
                    _ => self.use_whole([*body]),
                };
                self.loops.pop();
                origins
            }
            _ => self.use_whole(arguments.iter().copied()),
        }
    }

    fn member(&mut self, owners: Origins, name: &str) -> Origins {
        self.names.insert(name.to_owned());
        let (mut members, are_too_many) = (Origins::new(), owners.len() > MAX_ORIGINS);
        for mut path in owners {
            if are_too_many || path.len() == MAX_DEPTH {
                self.whole.insert(path);
                continue;
            }
            if path.is_empty() {
                members.extend(self.lets.get(name).into_iter().flatten().cloned());
            }
            path.push(name.to_owned());
            self.named.insert(path.clone());
            members.insert(path);
        }
        members
    }

    fn any_of(&mut self, nodes: &[&Node]) -> Origins {
        nodes.iter().flat_map(|node| self.origins(node)).collect()
    }

    /// What is made of them has no origin, since all of it is accounted for.
    fn use_whole<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node<'n>>) -> Origins {
        for node in nodes {
            let origins = self.origins(node);
            self.whole.extend(origins);
        }
        Origins::new()
    }
}

fn both_sides<'n>(pairs: &'n [(&'n Node, &'n Node)]) -> impl Iterator<Item = &'n Node<'n>> {
    pairs.iter().flat_map(|(name, value)| [*name, *value])
}

/// Such an index picks an item of a list. Any other may be the name of a property.
fn is_number(index: &Node) -> bool {
    matches!(
        index,
        Node::Number(_)
            | Node::Binary { operator: Operator::Arithmetic(ArithmeticOperator::Subtract), .. }
    )
}
