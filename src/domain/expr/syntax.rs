//! Parses an expression, and finds where its paths and calls stand in the text.

use std::cell::RefCell;
use std::ops::Range;

use serde_json::Value;
use zen_expression::functions::{FunctionKind, InternalFunction};
use zen_expression::lexer::{ComparisonOperator, Lexer, LogicalOperator, Operator};
use zen_expression::parser::{Node, Parser, ParserResult};

use super::Scope;

/// None if it does not parse.
pub fn parse<T>(text: &str, read: impl FnOnce(&ParserResult) -> T) -> Option<T> {
    super::check_size(text).ok()?;
    let arena = Default::default();
    let tokens = Lexer::new().tokenize(&arena, text).ok()?;
    Some(read(&Parser::try_new(&tokens, &arena).ok()?.standard().with_metadata().parse()))
}

/// A path that is written out from the top of the scope, such as `material["on order"]`.
#[derive(Clone, Debug)]
pub struct WrittenPath {
    pub names: Vec<String>,
    pub text: String,
    /// The text since the path before it, on one line.
    pub before: String,
    /// It stands before `??`, or beside `==` or `!=`.
    pub may_be_blank: bool,
    /// It is given to `d`.
    pub is_date: bool,
}

impl WrittenPath {
    pub fn value<'s>(&self, scope: &'s impl Scope) -> Option<&'s Value> {
        let (first, rest) = self.names.split_first()?;
        rest.iter().try_fold(scope.named(first)?, |value, name| value.get(name))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Syntax {
    /// In the order of the text.
    pub paths: Vec<WrittenPath>,
    /// The text after the last path, on one line.
    pub after: String,
    /// In the order of the text.
    pub calls: Vec<Range<usize>>,
    /// The names that its loops give to their items.
    pub aliases: Vec<String>,
    pub has_assignments: bool,
}

impl Syntax {
    pub fn of(text: &str, tree: &ParserResult) -> Self {
        let finder = RefCell::new(Finder::default());
        tree.root.walk(|node| {
            let found = tree.metadata.as_ref().and_then(|spans| spans.get(&address(node)));
            let span = found.map(|found| found.span.0 as usize..found.span.1 as usize);
            finder.borrow_mut().visit(node, span.filter(|span| text.get(span.clone()).is_some()));
        });
        let Finder { mut syntax, mut paths, .. } = finder.into_inner();
        syntax.calls.sort_by_key(|span| span.start);
        // The sort is stable, so `a.b` stays ahead of the `a` in it.
        paths.sort_by_key(|(span, _)| span.start);
        let mut end = 0;
        for (span, path) in paths {
            if let Some(before) = text.get(end..span.start) {
                end = span.end;
                let (before, text) = (on_one_line(before), on_one_line(&text[span]));
                syntax.paths.push(WrittenPath { before, text, ..path });
            }
        }
        Self { after: on_one_line(&text[end..]), ..syntax }
    }
}

/// It visits each node before those inside it.
#[derive(Default)]
struct Finder {
    syntax: Syntax,
    paths: Vec<(Range<usize>, WrittenPath)>,
    /// The addresses of nodes.
    may_be_blank: Vec<usize>,
    dates: Vec<usize>,
}

impl Finder {
    fn visit(&mut self, node: &Node, span: Option<Range<usize>>) {
        let may_be_blank = self.may_be_blank.contains(&address(node));
        match *node {
            Node::Binary { left, operator, right } => match operator {
                Operator::Comparison(ComparisonOperator::Equal | ComparisonOperator::NotEqual) => {
                    self.may_be_blank.extend([address(left), address(right)]);
                }
                Operator::Logical(LogicalOperator::NullishCoalescing) => {
                    self.may_be_blank.push(address(left));
                    self.may_be_blank.extend(may_be_blank.then(|| address(right)));
                }
                _ => {}
            },
            Node::Parenthesized(inner) if may_be_blank => self.may_be_blank.push(address(inner)),
            Node::FunctionCall { ref kind, arguments } => {
                self.syntax.calls.extend(span);
                if *kind == FunctionKind::Internal(InternalFunction::Date) {
                    self.dates.extend(arguments.first().map(|date| address(date)));
                }
            }
            Node::Closure { alias, .. } => self.syntax.aliases.extend(alias.map(str::to_owned)),
            Node::Assignments { .. } => self.syntax.has_assignments = true,
            // `paths` ends with the longest path that starts here.
            _ if self.paths.last().map(|(last, _)| last.start)
                == span.as_ref().map(|s| s.start) => {}
            _ => {
                let names = names(node).filter(|names| !self.syntax.aliases.contains(&names[0]));
                let is_date = self.dates.contains(&address(node));
                let (text, before) = Default::default();
                let path =
                    names.map(|names| WrittenPath { names, text, before, may_be_blank, is_date });
                self.paths.extend(span.zip(path));
            }
        }
    }
}

fn names(mut node: &Node) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while let Node::Member { node: owner, property: Node::String(name) } = node {
        names.push(*name);
        node = owner;
    }
    names.push(match node {
        Node::Identifier(name) => name,
        Node::Root => "$root",
        _ => return None,
    });
    Some(names.into_iter().rev().map(str::to_owned).collect())
}

/// The parser knows each node by it.
fn address(node: &Node) -> usize {
    std::ptr::from_ref(node).addr()
}

pub fn on_one_line(text: &str) -> String {
    let mut letters: Vec<char> =
        text.chars().map(|letter| if letter.is_whitespace() { ' ' } else { letter }).collect();
    letters.dedup_by(|letter, before| *letter == ' ' && *before == ' ');
    letters.into_iter().collect()
}
