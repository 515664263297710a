//! Work that is one HTTP call.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::Transport;
use crate::protocol::{PlannedCall, Reason};
use crate::runner::{Exchange, Line};
use crate::words::{Text, ToText};

pub struct Http(pub PlannedCall);

impl Transport for Http {
    async fn carry(&self, line: &Arc<Line>) -> Result<Result<Value, Text>> {
        let made = line.call(self.0.clone()).await?;
        Ok(made.map(|exchange| exchange.reply.body).map_err(Text::from))
    }

    fn describe(
        &self,
        line: &Line,
        made: &[Exchange],
        trouble: Option<&Reason>,
    ) -> (Text, Vec<Text>) {
        let Some(Exchange { call, key, reply, .. }) = made.first() else {
            return (trouble.map(Reason::to_text).unwrap_or_default(), Vec::new());
        };
        let mut notes = vec![
            format!("→ {}", call.body).into(),
            Text::from("←").and(reply.answer()),
            format!("Idempotency-Key: {key}").into(),
        ];
        let backends = &line.runner.workspace.config.backends;
        if let Some(backend) = backends.get(&call.backend).filter(|_| !backends.all_mock()) {
            notes.push(format!("{}: {}", call.backend, backend.address).into());
        }
        (Text::from(format!("{} {}", call.method, call.path)).and(reply.brief()), notes)
    }
}
