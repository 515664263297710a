//! The YAML files of `assets/queries`. Each makes a table of what a backend's API answers.

use std::sync::Arc;

use reqwest::Method;
use serde_json::Value;

use super::{Address, Backend, Backends};
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::protocol::Problem;
use crate::support::words::tr;
use crate::support::yaml::{Document, FromYaml, Later, section};

pub struct ApiTable {
    pub name: String,
    pub file: String,
    pub backend_name: String,
    pub backend: Arc<Backend>,
    pub method: Method,
    pub path: String,
    pub query: Option<Expr>,
    pub body: Option<Expr>,
    pub rows: Option<Expr>,
    pub columns: Vec<String>,
    pub blank: Value,
    pub more: Option<Expr>,
    pub next: Option<Expr>,
}

section! {
    struct Keys<'d> {
        backend: Later<'d, String>,
        method: Method = Method::GET,
        path: Later<'d, String>,
        /// Gives an object of the address's parameters.
        query: Option<WrittenExpr<'d>>,
        body: Option<WrittenExpr<'d>>,
        /// Says that it changes nothing. Any method but GET needs `true` here.
        reads: Option<bool>,
        /// Where the rows are in `result`. By default, it is their list.
        rows: Option<WrittenExpr<'d>>,
        columns: Later<'d, Vec<String>>,
        /// A value that the API gives for a blank.
        blank: Option<Later<'d, String>>,
        /// While this holds of a page, the request is worked out and sent again.
        more: Option<WrittenExpr<'d>>,
        /// Gives the address of the next page, or null after the last.
        next: Option<WrittenExpr<'d>>,
    }
}

impl ApiTable {
    /// Tables of one backend share it, and so its login: `earlier` are those that have been read.
    pub(super) fn read(
        (name, file, text): (String, &str, &str),
        backends: &Backends,
        earlier: &[Self],
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let document =
            Document::parse(file, text).map_err(|problem| problems.push(problem)).ok()?;
        let table =
            Keys::read(&document.root()).and_then(|keys| keys.compile(name, backends, earlier));
        problems.extend(document.into_problems());
        table
    }
}

impl Keys<'_> {
    fn compile(self, name: String, backends: &Backends, earlier: &[ApiTable]) -> Option<ApiTable> {
        let names = ["page", "offset", "last", "columns"].into_iter();
        let mut scope = Shapes::from_iter(names.map(|name| (name.to_owned(), Shape::Any)));
        let compile =
            |written: Option<WrittenExpr>, scope: &Shapes| written?.compile(scope, &Shape::Any);
        scope.insert("result".to_owned(), Shape::Any);
        let (query, body) = (compile(self.query, &scope), compile(self.body, &scope));
        scope.insert("headers".to_owned(), Shape::Any);
        let rows = compile(self.rows, &scope);
        scope.insert("rows".to_owned(), Shape::List(Box::new(Shape::Any)));
        let more = self.more.and_then(|more| more.compile(&scope, &Shape::Boolean));
        let next = compile(self.next, &scope);
        if !self.reads.unwrap_or(self.method == Method::GET) {
            self.path.problem(tr!(
                "a table's request must change nothing; use GET, or say so with `reads: true`"
            ));
        }
        if more.is_some() == next.is_some() {
            self.path.problem(tr!("say how pages go on, with either `more` or `next`; write `more: false` if there is only one"));
        }
        let columns = self.columns.value()?;
        let distinct = std::collections::HashSet::<_>::from_iter(
            columns.iter().map(|name| name.to_lowercase()),
        );
        if columns.is_empty() || distinct.len() < columns.len() {
            self.columns.problem(tr!("list each of its columns once"));
        }
        let backend_name = self.backend.text()?;
        let backend = backends
            .get(&backend_name)
            .filter(|found| found.address != Address::Mock && !found.address.is_mail());
        let backend = self.backend.accept(
            backend.ok_or_else(|| tr!("the config has no live HTTP backend of this name")),
        )?;
        let sibling = earlier.iter().find(|table| table.backend_name == backend_name);
        Some(ApiTable {
            name,
            file: self.path.file().to_owned(),
            backend: sibling
                .map_or_else(|| Arc::new(backend.clone()), |table| Arc::clone(&table.backend)),
            backend_name,
            method: self.method,
            path: self.path.text()?,
            query,
            body,
            rows,
            columns,
            blank: self.blank.and_then(|blank| blank.json()).unwrap_or_default(),
            more,
            next,
        })
    }
}
