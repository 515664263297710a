//! Type checking of an expression before it ever runs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use zen_expression::intellisense::diagnostic::{Diagnostic, Severity};
use zen_expression::intellisense::{IntelliSense, ReadDependency};
use zen_expression::variable::VariableType;

use crate::support::words::{suggest, tr};

const MAX_PARTS: usize = 2000;

/// The type of a value. Unlike the crate's own, it can cross threads.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Any,
    Number,
    Text,
    Boolean,
    List(Box<Shape>),
    Object(Shapes),
}

pub type Shapes = BTreeMap<String, Shape>;

impl Shape {
    pub(super) fn is_related_list(&self) -> bool {
        matches!(self, Self::List(item) if matches!(&**item, Self::Object(row) if row.contains_key("_reserved")))
    }

    fn to_zen(&self) -> VariableType {
        match self {
            Self::Any => VariableType::Any,
            Self::Number => VariableType::Number,
            Self::Text => VariableType::String,
            Self::Boolean => VariableType::Bool,
            Self::List(item) => item.to_zen().array(),
            Self::Object(fields) => zen_object(fields),
        }
    }

    /// Past its `room`, parts go unchecked: each `let` could double it.
    fn from_zen(kind: &VariableType, room: &mut usize) -> Self {
        *room = room.saturating_sub(1);
        match kind {
            _ if *room == 0 => Self::Any,
            VariableType::Number => Self::Number,
            VariableType::String | VariableType::Const(_) | VariableType::Enum(..) => Self::Text,
            VariableType::Bool => Self::Boolean,
            VariableType::Nullable(inner) => Self::from_zen(inner, room),
            VariableType::Array(item) => Self::List(Box::new(Self::from_zen(item, room))),
            VariableType::Object(fields) => Self::Object(
                fields
                    .borrow()
                    .iter()
                    .map(|(name, kind)| (name.to_string(), Self::from_zen(kind, room)))
                    .collect(),
            ),
            _ => Self::Any,
        }
    }

    fn in_words(&self) -> String {
        match self {
            Self::Any => tr!("anything"),
            Self::Number => tr!("a number"),
            Self::Text => tr!("text"),
            Self::Boolean => tr!("true or false"),
            Self::List(_) => tr!("a list"),
            Self::Object(_) => tr!("an object"),
        }
    }

    fn member(&self, name: &str) -> Option<&Self> {
        match self {
            Self::List(item) => item.member(name),
            Self::Object(fields) => fields.get(name),
            _ => None,
        }
    }

    fn member_names<'s>(&'s self, names: &mut Vec<&'s str>) {
        match self {
            Self::List(item) => item.member_names(names),
            Self::Object(fields) => {
                for (name, shape) in fields {
                    if !names.contains(&name.as_str()) {
                        names.push(name);
                    }
                    shape.member_names(names);
                }
            }
            _ => {}
        }
    }
}

/// The shape at a path, which may go through lists.
pub fn at<'s>(scope: &'s Shapes, path: &[String]) -> Option<&'s Shape> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(scope.get(first)?, |shape, name| shape.member(name))
}

/// All the names that are known to lie below a path.
pub fn names_inside<'s>(scope: &'s Shapes, path: &[String]) -> Vec<&'s str> {
    let mut names = Vec::new();
    if path.is_empty() {
        names.extend(scope.keys().map(String::as_str));
        scope.values().for_each(|shape| shape.member_names(&mut names));
    } else if let Some(shape) = at(scope, path) {
        shape.member_names(&mut names);
    }
    names
}

fn zen_object(fields: &Shapes) -> VariableType {
    let fields = fields.iter().map(|(name, shape)| (Rc::from(name.as_str()), shape.to_zen()));
    VariableType::Object(Rc::new(RefCell::new(fields.collect())))
}

/// The shape of what `text` yields, or everything that is wrong with it.
pub fn check(text: &str, scope: &Shapes, wanted: &Shape) -> Result<Shape, String> {
    let data = zen_object(scope);
    // Only strict analysis reports a misspelt property, but it also refuses sums over `list[0].x`.
    let strict = IntelliSense::new().with_strict(true).analyze(text, &data);
    let lenient = IntelliSense::new().analyze(text, &data);

    let mut faults = Vec::new();
    unknown_names(&strict.reads, scope, &mut Vec::new(), &mut faults);
    faults.extend(strict.diagnostics.iter().filter_map(|found| unknown_member(found, text, scope)));
    if faults.is_empty() {
        let errors = lenient.diagnostics.iter().filter(|found| found.severity == Severity::Error);
        faults.extend(
            errors
                .map(|found| {
                    tr!(
                        "{fault} in `{expression}`",
                        fault = found.message.trim_end_matches('.'),
                        expression = text.trim()
                    )
                })
                .take(1),
        );
    }
    let yields = Shape::from_zen(&lenient.return_type, &mut { MAX_PARTS });
    if faults.is_empty() && yields != *wanted && yields != Shape::Any && *wanted != Shape::Any {
        faults.push(tr!(
            "the expression gives {given}, but must give {wanted}",
            given = yields.in_words(),
            wanted = wanted.in_words()
        ));
    }
    faults.dedup();
    if faults.is_empty() { Ok(yields) } else { Err(faults.join(&tr!("; also, "))) }
}

fn unknown_member(found: &Diagnostic, text: &str, scope: &Shapes) -> Option<String> {
    let name = found.args.get("name").filter(|_| found.code == Some("type.unknown-member"))?;
    let mut known = Vec::new();
    match scope.iter().find(|(owner, _)| text.contains(&format!("{owner}.{name}"))) {
        Some((_, owner)) => owner.member_names(&mut known),
        None => scope.values().for_each(|shape| shape.member_names(&mut known)),
    }
    known.retain(|other| other != name);
    Some(tr!("unknown property `{name}`; {remedy}", name, remedy = suggest(name, known)))
}

fn unknown_names(
    reads: &[ReadDependency],
    scope: &Shapes,
    aliases: &mut Vec<Rc<str>>,
    faults: &mut Vec<String>,
) {
    for read in reads {
        let path = match read {
            ReadDependency::Direct { path, .. }
            | ReadDependency::Iteration { collection: path, .. } => path,
            ReadDependency::Unresolved { .. } => continue,
        };
        if let Some(name) = path.first()
            && !scope.contains_key(name.as_ref())
            && !aliases.contains(name)
            && !name.starts_with(['#', '$'])
        {
            let inside = scope
                .iter()
                .find(|(_, shape)| matches!(shape, Shape::Object(fields) if fields.contains_key(name.as_ref())));
            faults.push(match inside {
                Some((owner, _)) => {
                    tr!("unknown name `{name}`; did you mean `{owner}.{name}`?", name, owner)
                }
                None => tr!(
                    "unknown name `{name}` (text needs quotes); {remedy}",
                    name,
                    remedy = suggest(name, scope.keys().map(String::as_str))
                ),
            });
        }
        if let ReadDependency::Iteration { alias, reads, .. } = read {
            aliases.extend(alias.clone());
            unknown_names(reads, scope, aliases, faults);
        }
    }
}
