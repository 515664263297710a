//! A contract's `run.http`: one call, or several steps, each perhaps with a way to look it up.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::path::PathTemplate;
use crate::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::yaml::{FromYaml, Later, Node, section};

const MAX_STEPS: usize = 20;

pub struct HttpStep {
    /// Empty for a lone call.
    pub name: String,
    pub backend: String,
    pub method: Method,
    pub path: PathTemplate,
    /// With none, the inputs are the body.
    pub body: Option<Expr>,
    pub refused: Option<Expr>,
    pub lookup: Option<Lookup>,
}

pub struct Lookup {
    pub path: PathTemplate,
    pub found: Expr,
    /// With none, the whole reply stands for the lost one.
    pub result: Option<Expr>,
    /// With none, "not found" proves nothing.
    pub after: Option<Duration>,
}

impl HttpStep {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_lookup = self.lookup.iter().flat_map(|lookup| {
            lookup.path.expressions().chain([&lookup.found]).chain(&lookup.result)
        });
        self.path.expressions().chain(&self.body).chain(&self.refused).chain(of_lookup)
    }
}

section! {
    pub struct StepKeys<'d> {
        /// Later steps read its reply as `steps.NAME`.
        name: Option<Later<'d, String>>,
        /// A later step may leave it out, and goes where the first one does.
        backend: Option<String>,
        method: Method = Method::POST,
        /// `{NAME}` is filled in with an input, and `{EXPR}` with any other value.
        #[key(required = true, schema = json!({"pattern": "^/"}))]
        path: Option<Later<'d, String>>,
        /// By default the inputs.
        body: Option<WrittenExpr<'d>>,
        /// A reply (`result`, `status`) for which this holds means that nothing happened.
        refused: Option<WrittenExpr<'d>>,
        /// A GET that settles a call whose reply was lost.
        lookup: Option<LookupKeys<'d>>,
    }
}

section! {
    struct LookupKeys<'d> {
        #[key(schema = json!({"pattern": "^/"}))]
        path: Later<'d, String>,
        /// Holds for a `result` that shows the call.
        found: WrittenExpr<'d>,
        /// What then stands for the lost reply.
        result: Option<WrittenExpr<'d>>,
        /// How long the call may be on its way. Only then does "not found" count, and the call
        /// is sent again. With none, a person decides.
        after: Option<Duration>,
    }
}

/// One step, or a list of them.
pub struct HttpKeys<'d>(Node<'d>);

impl<'d> FromYaml<'d> for HttpKeys<'d> {
    fn read(node: &Node<'d>) -> Option<Self> {
        Some(Self(node.clone()))
    }

    fn schema() -> Value {
        let requiring = |key: &str| json!({"allOf": [StepKeys::schema(), {"required": [key]}]});
        let list = json!({"minItems": 1, "maxItems": MAX_STEPS, "items": requiring("name")});
        json!({"if": {"type": "array"}, "then": list, "else": requiring("backend")})
    }
}

impl HttpKeys<'_> {
    /// Adds the names that calls bring to `scope`, unless the user has taken them.
    pub fn steps(&self, scope: &mut Shapes, inputs: &Shapes) -> Option<Vec<HttpStep>> {
        let is_list = self.0.is_list();
        let nodes = if is_list { self.0.items() } else { vec![self.0.clone()] };
        if !(1..=MAX_STEPS).contains(&nodes.len()) {
            self.0.problem(format!("`http` takes from 1 to {MAX_STEPS} steps"));
            return None;
        }
        scope.entry("reference".to_owned()).or_insert(Shape::Text);
        let has_replies = is_list && !scope.contains_key("steps");
        let (mut steps, mut replies) = (Vec::<HttpStep>::new(), Shapes::new());
        for node in &nodes {
            let keys = StepKeys::read(node)?;
            let name = match &keys.name {
                Some(name) => step_name(name, &replies)?,
                None if is_list => return node.lacks("name"),
                None => String::new(),
            };
            let first = steps.first().map(|step| step.backend.clone());
            let backend = keys.backend.clone().or(first).or_else(|| node.lacks("backend"));
            steps.push(keys.compile(name.clone(), backend, scope, inputs)?);
            replies.insert(name, Shape::Any);
            if has_replies {
                scope.insert("steps".to_owned(), Shape::Object(replies.clone()));
            }
        }
        Some(steps)
    }
}

fn step_name(node: &Node, earlier: &Shapes) -> Option<String> {
    let name = node.text()?;
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || earlier.contains_key(&name) {
        node.problem("give each step a name of its own, in letters, digits and `_`");
    }
    Some(name)
}

impl StepKeys<'_> {
    fn compile(
        self,
        name: String,
        backend: Option<String>,
        scope: &Shapes,
        inputs: &Shapes,
    ) -> Option<HttpStep> {
        let mut of_reply = scope.clone();
        of_reply.insert("result".to_owned(), Shape::Any);
        of_reply.entry("status".to_owned()).or_insert(Shape::Number);
        let body = self.body.and_then(|body| body.compile(scope, &Shape::Any));
        let refused = self.refused.and_then(|own| own.compile(&of_reply, &Shape::Boolean));
        let lookup = self.lookup.and_then(|keys| {
            let result = keys.result.and_then(|own| own.compile(&of_reply, &Shape::Any));
            let found = keys.found.compile(&of_reply, &Shape::Boolean);
            let path = PathTemplate::read(&keys.path, scope, inputs)?;
            Some(Lookup { path, found: found?, result, after: keys.after })
        });
        let path = PathTemplate::read(self.path.as_deref()?, scope, inputs)?;
        Some(HttpStep { name, backend: backend?, method: self.method, path, body, refused, lookup })
    }
}
