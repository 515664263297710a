//! A contract's `run.http`: one call, or several steps, each perhaps with a way to look it up.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::path::PathTemplate;
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::support::words::tr;
use crate::support::yaml::{FromYaml, Later, Node, section};

const MAX_STEPS: usize = 20;

pub struct HttpStep {
    /// Empty for a lone call.
    pub name: String,
    pub backend: String,
    pub method: Method,
    pub path: PathTemplate,
    /// With none, the inputs are the body.
    pub body: Option<Expr>,
    pub headers: Option<Expr>,
    /// What is kept of a reply that says yes. With none, its body.
    pub result: Option<Expr>,
    /// A read is not an effect: it is not gated, charged or left in doubt.
    pub reads: bool,
    pub refused: Option<Expr>,
    pub lookup: Option<Lookup>,
}

pub struct Lookup {
    pub method: Method,
    pub path: PathTemplate,
    /// With none, it has no body.
    pub body: Option<Expr>,
    pub found: Expr,
    /// With none, the whole reply stands for the lost one.
    pub result: Option<Expr>,
    /// With none, "not found" proves nothing.
    pub after: Option<Duration>,
}

impl HttpStep {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_lookup = self.lookup.iter().flat_map(|lookup| {
            lookup
                .path
                .expressions()
                .chain(&lookup.body)
                .chain([&lookup.found])
                .chain(&lookup.result)
        });
        self.sent().chain(&self.refused).chain(&self.result).chain(of_lookup)
    }

    /// Those that make up its request.
    pub fn sent(&self) -> impl Iterator<Item = &Expr> {
        self.path.expressions().chain(&self.body).chain(&self.headers)
    }

    /// Whether its request reads `steps.NAME`.
    pub fn reads_reply_of(&self, step_name: &str) -> bool {
        self.sent().any(|expression| expression.reads_path(&["steps", step_name]))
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
        /// Gives an object, with a text for each header.
        headers: Option<WrittenExpr<'d>>,
        /// What stands for its reply from then on. It reads `result`, `status` and `headers`.
        result: Option<WrittenExpr<'d>>,
        /// A read is not an effect: it is not gated, charged or left in doubt. By default, a GET
        /// reads if another step has another method.
        reads: Option<bool>,
        /// A reply (`result`, `status`, `headers`) for which this holds means that nothing happened.
        refused: Option<WrittenExpr<'d>>,
        /// A read that settles a call whose reply was lost.
        lookup: Option<LookupKeys<'d>>,
    }
}

section! {
    struct LookupKeys<'d> {
        method: Method = Method::GET,
        #[key(schema = json!({"pattern": "^/"}))]
        path: Later<'d, String>,
        /// By default it has none.
        body: Option<WrittenExpr<'d>>,
        /// Says that it changes nothing. Any method but GET needs `true` here.
        reads: Option<bool>,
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
            self.0.problem(tr!("`http` takes from 1 to {limit} steps", limit = MAX_STEPS));
            return None;
        }
        scope.entry("reference".to_owned()).or_insert(Shape::Text);
        let has_replies = is_list && !scope.contains_key("steps");
        let (mut steps, mut replies) = (Vec::<HttpStep>::new(), Shapes::new());
        let mut said_reads = Vec::new();
        for node in &nodes {
            let keys = StepKeys::read(node)?;
            let name = match &keys.name {
                Some(name) => step_name(name, &replies)?,
                None if is_list => return node.lacks("name"),
                None => String::new(),
            };
            let first = steps.first().map(|step| step.backend.clone());
            let backend = keys.backend.clone().or(first).or_else(|| node.lacks("backend"));
            said_reads.push(keys.reads);
            steps.push(keys.compile(name.clone(), backend, scope, inputs)?);
            replies.insert(name, Shape::Any);
            if has_replies {
                scope.insert("steps".to_owned(), Shape::Object(replies.clone()));
            }
        }
        // Where there are only GETs, the backend must be one that acts on a GET.
        let has_other_method = steps.iter().any(|step| step.method != Method::GET);
        for (step, said) in steps.iter_mut().zip(said_reads) {
            step.reads = said.unwrap_or(has_other_method && step.method == Method::GET);
        }
        if steps.iter().all(|step| step.reads) {
            self.0.problem(tr!("every step only reads; give the one that acts `reads: false`"));
        }
        Some(steps)
    }
}

fn step_name(node: &Node, earlier: &Shapes) -> Option<String> {
    let name = node.text()?;
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || earlier.contains_key(&name) {
        node.problem(tr!("give each step a name of its own, in letters, digits and `_`"));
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
        of_reply.entry("headers".to_owned()).or_insert(Shape::Any);
        let body = self.body.and_then(|body| body.compile(scope, &Shape::Any));
        let headers = self.headers.and_then(|headers| headers.compile(scope, &Shape::Any));
        let result = self.result.and_then(|result| result.compile(&of_reply, &Shape::Any));
        let refused = self.refused.and_then(|refused| refused.compile(&of_reply, &Shape::Boolean));
        let lookup = self.lookup.and_then(|keys| {
            if !keys.reads.unwrap_or(keys.method == Method::GET) {
                keys.path.problem(tr!(
                    "a lookup must change nothing; use GET, or say so with `reads: true`"
                ));
            }
            let body = keys.body.and_then(|body| body.compile(scope, &Shape::Any));
            let result = keys.result.and_then(|result| result.compile(&of_reply, &Shape::Any));
            let found = keys.found.compile(&of_reply, &Shape::Boolean);
            let path = PathTemplate::read(&keys.path, scope, inputs)?;
            Some(Lookup {
                method: keys.method,
                path,
                body,
                found: found?,
                result,
                after: keys.after,
            })
        });
        let path = PathTemplate::read(self.path.as_deref()?, scope, inputs)?;
        let (backend, method) = (backend?, self.method);
        // `reads` rests on the other steps too, so the caller sets it.
        Some(HttpStep {
            name,
            backend,
            method,
            path,
            body,
            headers,
            result,
            reads: false,
            refused,
            lookup,
        })
    }
}
