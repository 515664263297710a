//! How a piece of work reaches its backend: as HTTP calls, or as a script that makes its own.

mod access;
mod http;
mod script;
mod wire;

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use crate::protocol::Reason;
use crate::runner::{Exchange, Line};
use crate::words::Text;

pub use http::Http;
pub use script::Script;
pub use wire::{Reply, Wire};

pub trait Transport {
    /// Makes each call through `line`. It gives the work's result, or why there is none.
    async fn carry(&self, line: &Arc<Line>) -> Result<Result<Value, Text>>;

    /// A line for the trace, and its notes.
    fn describe(
        &self,
        line: &Line,
        made: &[Exchange],
        trouble: Option<&Reason>,
    ) -> (Text, Vec<Text>);
}
