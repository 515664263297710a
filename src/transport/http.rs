//! Work that is an HTTP call, or several in a row.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::Transport;
use crate::protocol::{CallState, Reason};
use crate::runner::{Exchange, Line};
use crate::words::{Text, ToText, text};

pub struct Http;

impl Transport for Http {
    async fn carry(&self, line: &Arc<Line>) -> Result<Result<Value, Text>> {
        let mut steps = line.steps().await?;
        let mut result = Value::Null;
        while steps.step().is_some() {
            let call = match line.fixed_call().await?.map_or_else(|| steps.call(), Ok) {
                Ok(call) => call,
                Err(why) => {
                    line.stop(Reason::BadCall { why }).await;
                    break;
                }
            };
            let Ok(exchange) = line.call(call, Some(&steps)).await? else { break };
            result = exchange.reply.body;
            if exchange.state != CallState::Accepted {
                break;
            }
            steps.advance(result.clone());
        }
        Ok(Ok(result))
    }

    fn describe(
        &self,
        line: &Line,
        made: &[Exchange],
        trouble: Option<&Reason>,
    ) -> (Text, Vec<Text>) {
        let Some(last) = made.last() else {
            return (trouble.map(Reason::to_text).unwrap_or_default(), Vec::new());
        };
        let brief = |Exchange { call, reply, .. }: &Exchange| {
            let was_found = reply.status.is_none() && reply.error.is_none();
            let answer = if was_found { text!("(looked up)") } else { reply.brief() };
            Text::from(format!("{} {}", call.method, call.path)).and(answer)
        };
        let mut notes = Vec::new();
        for exchange @ Exchange { call, key, reply, .. } in made {
            notes.extend((made.len() > 1).then(|| brief(exchange)));
            notes.push(format!("→ {}", call.body).into());
            notes.push(Text::from("←").and(reply.answer()));
            notes.push(format!("Idempotency-Key: {key}").into());
        }
        let (name, backends) = (&last.call.backend, &line.runner.workspace.config.backends);
        if let Some(backend) = backends.get(name).filter(|_| !backends.all_mock()) {
            notes.push(format!("{name}: {}", backend.address).into());
        }
        (brief(last), notes)
    }
}
