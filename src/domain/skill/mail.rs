//! A contract's `mail`: one step, whose body is the message.

use lettre::message::Mailbox;
use reqwest::Method;
use serde_json::Value;

use super::HttpStep;
use super::path::PathTemplate;
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::protocol::{PlannedCall, text_of};
use crate::support::words::{Text, text};
use crate::support::yaml::section;

section! {
    pub struct MailKeys<'d> {
        /// One whose `url` is smtp:// or smtps://, or the mock.
        backend: String,
        /// One address.
        to: WrittenExpr<'d>,
        subject: WrittenExpr<'d>,
        text: WrittenExpr<'d>,
        /// A list of rows. It is set out below the text, and attached as a CSV file.
        table: Option<WrittenExpr<'d>>,
    }
}

impl MailKeys<'_> {
    pub fn step(self, scope: &mut Shapes) -> Option<HttpStep> {
        scope.entry("reference".to_owned()).or_insert(Shape::Text);
        let parts = [("to", Some(&self.to)), ("subject", Some(&self.subject))];
        let parts =
            parts.into_iter().chain([("text", Some(&self.text)), ("table", self.table.as_ref())]);
        let part = |(name, written): (&str, Option<&WrittenExpr>)| {
            Some(
                written?
                    .compile(scope, &Shape::Any)
                    .map(|value| format!("{name}: ({})", value.text())),
            )
        };
        let parts: Vec<Option<String>> = parts.filter_map(part).collect();
        let body = format!("{{{}}}", parts.into_iter().collect::<Option<Vec<_>>>()?.join(", "));
        Some(HttpStep {
            name: String::new(),
            backend: self.backend,
            method: Method::from_bytes(PlannedCall::MAIL.as_bytes()).ok()?,
            path: PathTemplate::none(),
            body: Some(self.text.node().accept(Expr::compile(&body, scope, &Shape::Any))?),
            headers: None,
            result: None,
            reads: false,
            refused: None,
            lookup: None,
        })
    }
}

/// Whom the body of such a step is addressed to.
pub fn recipient(body: &Value) -> Result<Mailbox, Text> {
    let to = text_of(&body["to"]);
    to.trim().parse().map_err(|_| text!("`{to}` is not one mail address", to))
}
