//! Counts a run's tokens as they are spent, so that a request which never ends well is counted too.

use anyhow::{Result, ensure};

use super::reply::Reply;
use crate::domain::protocol::Tokens;
use crate::support::words::{text, tokens_in};

pub struct Meter {
    budget: u64,
    earlier: Tokens,
    /// The request under way, or the last one.
    current: Tokens,
}

impl Meter {
    pub fn new(earlier: Tokens, budget: u64) -> Self {
        Self { budget, earlier, current: Tokens::default() }
    }

    pub fn total(&self) -> Tokens {
        Tokens {
            prompt: self.earlier.prompt + self.current.prompt,
            completion: self.earlier.completion + self.current.completion,
            estimated: self.earlier.estimated || self.current.estimated,
        }
    }

    /// Before each request, a retry included. It fails if the budget is spent.
    pub fn begin(&mut self, request_bytes: usize) -> Result<()> {
        *self = Self::new(self.total(), self.budget);
        self.afford(0)?;
        self.current = Tokens { prompt: tokens_in(request_bytes), completion: 0, estimated: true };
        Ok(())
    }

    /// The request never reached a model.
    pub fn waive(&mut self) {
        self.current = Tokens::default();
    }

    /// As a reply grows. It fails once that outgrows the budget.
    pub fn hear(&mut self, reply: &Reply) -> Result<()> {
        let (heard, most) = (tokens_in(reply.bytes()), u32::MAX.into());
        let (prompt, completion) = reply.usage.unwrap_or((self.current.prompt, heard));
        self.current = Tokens {
            prompt: prompt.min(most),
            completion: completion.min(most),
            estimated: reply.usage.is_none(),
        };
        self.afford(heard)
    }

    fn afford(&self, more: u64) -> Result<()> {
        let spent = self.earlier.prompt + self.earlier.completion + more;
        ensure!(
            spent < self.budget,
            text!("it used its budget of {tokens} tokens", tokens = self.budget)
        );
        Ok(())
    }
}
