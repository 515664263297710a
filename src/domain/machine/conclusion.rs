//! Says what came of a task's calls, and ends its runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::closing::{end, note_reads};
use super::error_replies::is_plainly_an_error;
use super::sending::Exchange;
use super::{Book, Closing, Effect, Ending, Passage, Task, Verdict, is_about_the_request, verify};
use crate::domain::expr::Overlay;
use crate::domain::gate::Work;
use crate::domain::ledger::{Command, Ledger, Refusal};
use crate::domain::protocol::{
    CallState, Outcome, PlannedCall, Reason, Reference, Step, TraceEvent,
};
use crate::support::words::{Text, ToText, text};

impl Task {
    /// `output` is the work's result, or why there is none. `reads` are a script's notes.
    pub(super) fn conclude(
        &mut self,
        book: &mut Book,
        output: Result<Value, Text>,
        reads: Vec<Text>,
    ) -> Result<Effect, Refusal> {
        let (run, sheet) = self.first_line().map(|line| (line.run, Arc::clone(&line.sheet)))?;
        let has_effect = book.action(run)?.part(self.part().number).may_have_effect();
        let endings = match self.result_or_trouble(output, has_effect) {
            Ok(result) => {
                self.trace_calls(book, None, reads);
                self.check(book, result, has_effect)?
            }
            Err(ending) => {
                // A lookup has put its own words in the trace.
                if !ending.reason.is_no_news() {
                    self.trace_calls(book, Some(&ending), reads);
                }
                vec![*ending]
            }
        };
        let backends = sheet.skill.contract().into_iter().flat_map(|contract| contract.backends());
        let mut remark = which_were_mocks(&book.ledger, backends.map(String::as_str));
        if self.lines.len() > 1 {
            remark = text!("One call served {count} runs.", count = self.lines.len()).and(remark);
        }
        let ending_of =
            |place: usize| endings[place.min(endings.len() - 1)].clone().and(remark.clone());
        Ok(self.close_lines(book, ending_of))
    }

    /// The ledger has the last word: it turns this into `unknown` or `partial` where the attempts say so.
    fn result_or_trouble(
        &self,
        output: Result<Value, Text>,
        has_effect: bool,
    ) -> Result<Value, Box<Ending>> {
        let find = |state| self.exchanges.iter().rfind(|exchange| exchange.state == state);
        let in_doubt = find(CallState::Unknown).or(find(CallState::Sending));
        let with_reply = |outcome, exchange: &Exchange, reason| Ending {
            result: exchange.reply.body.clone(),
            ..Ending::new(outcome, reason)
        };
        let answer =
            |exchange: &Exchange| (exchange.call.backend.clone(), exchange.reply.summary());
        Err(Box::new(match (in_doubt, self.stopped.clone(), output, find(CallState::Refused)) {
            (Some(exchange), ..) => {
                let (backend, what) = answer(exchange);
                let lookup = exchange.failed_lookup.clone().map(Text::from).unwrap_or_default();
                with_reply(Outcome::Unknown, exchange, Reason::MayHaveLanded { backend, what })
                    .and(lookup)
            }
            // A new run puts it to a person.
            (_, Some(reason @ Reason::OverBudget { .. }), ..) => {
                Ending::new(Outcome::Failed, reason)
            }
            (_, Some(reason), ..) => Ending::new(Outcome::Blocked, reason),
            (_, _, Err(why), _) if has_effect => {
                Ending::new(Outcome::Unknown, Reason::ScriptFailedAfterCall { why })
            }
            (_, _, Err(why), _) => Ending::new(Outcome::Failed, Reason::ScriptFailed { why }),
            (_, _, Ok(_), Some(exchange)) if !has_effect => {
                let (backend, what) = answer(exchange);
                with_reply(Outcome::Failed, exchange, Reason::NoEffect { backend, what })
            }
            (_, _, Ok(_), Some(exchange)) if matches!(self.work, Work::Steps) => {
                let (backend, what) = answer(exchange);
                let step = self.name_of_last_step();
                let status = exchange.reply.status.map(i64::from);
                let reason = if is_about_the_request(status, Some(exchange.reply.evidence)) {
                    Reason::StepRefused { step, backend, what }
                } else {
                    Reason::StepNotTaken { step, backend, what }
                };
                with_reply(Outcome::Partial, exchange, reason)
            }
            (_, _, Ok(result), _) => return Ok(result),
        }))
    }

    fn name_of_last_step(&self) -> String {
        let contract = self.lines.first().and_then(|line| line.sheet.skill.contract().ok());
        let step = contract.and_then(|contract| contract.steps().get(self.exchanges.len() - 1));
        step.map(|step| step.name.clone()).unwrap_or_default()
    }

    /// An ending for each line, or one for them all.
    fn check(
        &self,
        book: &mut Book,
        result: Value,
        has_effect: bool,
    ) -> Result<Vec<Ending>, Refusal> {
        let first = self.first_line()?;
        let Ok(contract) = first.sheet.skill.contract() else { return Err(Refusal::NotInHand) };
        let checks = &contract.checks;
        let mut names = self.steps(book, &first.sheet).map(|steps| steps.names).unwrap_or_default();
        names.insert("result".to_owned(), result.clone());
        let refused = self.exchanges.iter().filter(|exchange| exchange.state == CallState::Refused);
        let refused = refused.map(|Exchange { call, reply, .. }| {
            let PlannedCall { method, path, .. } = call;
            text!("{method} {path} ({answer})", method, path, answer = reply.brief())
        });
        let refused = Text::join(", ", refused);
        let error = self.exchanges.iter().find(|exchange| {
            let is_unchecked = checks.is_empty() && exchange.state == CallState::Accepted;
            is_unchecked && is_plainly_an_error(&exchange.reply.body)
        });
        let last = self.exchanges.last().filter(|_| matches!(self.work, Work::Steps));
        let reply_to = last.and_then(|last| Some(last.on_record.as_ref()?.0));

        let mut endings = Vec::new();
        for line in &self.lines {
            let scope = Overlay { above: &names, below: &line.sheet.scope };
            let (mut ending, mut step) = verify(checks, &scope, has_effect, book.now);
            if contract.awaits_approval.as_ref().is_some_and(|test| test.holds(&scope) == Ok(true))
            {
                let backend = contract.backend.clone().unwrap_or_default();
                ending = Ending::new(Outcome::Unverified, Reason::AwaitsErpApproval { backend });
                step.status = ending.outcome.status();
            } else if let Some(Exchange { call, reply, .. }) = error {
                let (backend, what) = (call.backend.clone(), reply.summary());
                ending = Ending::new(Outcome::Unknown, Reason::ReadsAsError { backend, what });
            }
            self.trace(book, line.run, step);
            if !refused.is_empty() {
                if checks.is_empty() {
                    ending = Ending::new(Outcome::Unknown, Reason::PartlyRefused);
                }
                ending = ending.and(text!("The backend refused {calls}.", calls = refused));
            }
            let reply_to = reply_to.filter(|_| ending.outcome.is_done());
            let ending = Ending { result: result.clone(), reply_to, ..ending };
            // One reply speaks for all its lines.
            if ending.outcome == Outcome::Unknown {
                let (worker, part) = (self.worker.clone(), self.part().number);
                book.decide(Command::Doubt { run: first.run, worker, part }).ok();
                return Ok(vec![ending]);
            }
            endings.push(ending);
        }
        Ok(endings)
    }

    /// Only the first line's trace holds the whole of a shared call.
    fn trace_calls(&self, book: &mut Book, trouble: Option<&Ending>, reads: Vec<Text>) {
        let Some((first, others)) = self.lines.split_first() else { return };
        let status = trouble.map_or(Outcome::Verified, |ending| ending.outcome).status();
        let mut step = book.step(
            Step::Execute,
            status,
            trouble.map(|ending| ending.reason.to_text()).unwrap_or_default(),
        );
        if let Work::Steps = self.work {
            self.describe_steps(book, &mut step);
        } else {
            let (command, count) = (&first.sheet.skill.entry.id, self.exchanges.len());
            if trouble.is_none() {
                step.detail = text!("script of {command}; calls: {count}", command, count);
            }
            let calls = self.exchanges.iter().map(|Exchange { call, reply, .. }| {
                request_line(call).and(reply.brief()).and(call.body.to_text())
            });
            step.notes = reads.into_iter().chain(calls).collect();
        }
        for line in others {
            let note = text!("It is a line in the call of run {run}.", run = first.run);
            let step = book.step(Step::Execute, status, step.detail.clone());
            self.trace(book, line.run, step.with_notes(vec![note]));
        }
        self.trace(book, first.run, step);
    }

    fn describe_steps(&self, book: &Book, step: &mut TraceEvent) {
        let Some(last) = self.exchanges.last() else { return };
        let brief = |Exchange { call, reply, is_settled, .. }: &Exchange| {
            request_line(call).and(match reply.status.is_none() && reply.error.is_none() {
                _ if *is_settled => text!("(settled as done)"),
                true => text!("(looked up)"),
                false => reply.brief(),
            })
        };
        let (notes, mut replies) = (&mut step.notes, Vec::new());
        for exchange @ Exchange { call, on_record, reply, state, .. } in &self.exchanges {
            notes.extend((self.exchanges.len() > 1).then(|| brief(exchange)));
            notes.push(format!("→ {}", call.body).into());
            match on_record {
                // No later attempt writes over a reply that was accepted.
                Some((number, _)) if *state == CallState::Accepted && reply.error.is_none() => {
                    replies.push((notes.len(), *number));
                    notes.push("←".into());
                }
                _ => notes.push(Text::from("←").and(reply.answer())),
            }
            notes.extend(
                on_record.as_ref().map(|(_, key)| format!("Idempotency-Key: {key}").into()),
            );
        }
        let name = &last.call.backend;
        if let Some(backend) = book.ledger.backends.get(name).filter(|_| book.has_live_backends) {
            notes.push(format!("{name}: {}", backend.address).into());
        }
        step.detail = brief(last);
        step.refers_to =
            Some(replies).filter(|replies| !replies.is_empty()).map(Reference::Replies);
    }

    /// `ending_of` goes by a line's place in the call.
    pub(super) fn close_lines(
        &mut self,
        book: &mut Book,
        ending_of: impl Fn(usize) -> Ending,
    ) -> Effect {
        let names = self.lines.first().and_then(|first| self.steps(book, &first.sheet));
        let mut names = names.map(|steps| steps.names).unwrap_or_default();
        for (place, line) in std::mem::take(&mut self.lines).into_iter().enumerate() {
            let (run, ending) = (line.run, ending_of(place));
            let held =
                book.ledger.held(run, &self.worker).ok().filter(|_| self.role.node.is_none());
            if let Some(mut order) = held.and_then(|held| held.order.clone()) {
                // What came back with a doubt is no reply to go by.
                let is_done = ending.outcome.is_done();
                names.insert("result".to_owned(), is_done.then(|| ending.result.clone()).into());
                line.sheet.complete(&mut order, &names);
                book.decide(Command::Note { run, order: Box::new(order) }).ok();
            }
            let reason = &ending.reason;
            let account = match &line.call {
                Some(PlannedCall { method, path, body, .. }) => {
                    text!(
                        "The action was {method} {path} with {body}. {reason}",
                        method,
                        path,
                        body,
                        reason
                    )
                }
                None => reason.to_text(),
            };
            if line.closing != Closing::Never {
                if let Some((facts, proposal)) = line.grounds.as_deref()
                    && book.ledger.held(run, &self.worker).is_ok()
                {
                    note_reads(book, run, facts, proposal, &ending);
                }
                end(
                    book,
                    run,
                    &self.worker,
                    &ending,
                    line.closing.explanation(reason, account.clone()),
                );
            }
            let (place, passage, ending) = (line.place, Passage::Admitted, Some(ending));
            self.verdicts.push(Verdict { place, run, passage, ending, account, choice: None });
        }
        Effect::Done
    }
}

fn request_line(call: &PlannedCall) -> Text {
    format!("{} {}", call.method, call.path).into()
}

/// Nobody should take a mock's order for a real one, or a real one for a mock's.
pub fn which_were_mocks<'b>(ledger: &Ledger, backends: impl IntoIterator<Item = &'b str>) -> Text {
    let backends: BTreeSet<&str> = backends.into_iter().collect();
    let is_mock = |name: &str| ledger.backends.get(name).is_some_and(|backend| backend.is_mock);
    let of_one = |backend: &str| match is_mock(backend) {
        true => text!("{backend} was the mock.", backend),
        false => text!("{backend} was live.", backend),
    };
    match backends.iter().filter(|name| is_mock(name)).count() {
        0 => Text::default(),
        mocks if mocks == backends.len() => text!("The backend was the mock."),
        _ => Text::join(" ", backends.into_iter().map(of_one)),
    }
}
