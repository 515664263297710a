//! Makes a task's calls, one at a time: replays, looks up, sends, and sends again.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::admission::in_words;
use super::source::source_changed;
use super::task::Line;
use super::{Book, Effect, Entry, FRESH_FOR, Fresh, Intent, Reply, RunResult, Task};
use crate::domain::gate::{self, Facts, Found, Steps, Work, Worksheet};
use crate::domain::ledger::{self, Clearance, Command, Lookup, NEVER, Part, Refusal};
use crate::domain::protocol::{
    CallState, Evidence, Fields, PlannedCall, Reason, Step, StepStatus, Time,
};
use crate::support::words::{Text, text};

const MAX_TRIES: usize = 3;
/// A backend that asks for a longer pause gets no further try.
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The call that a task is making.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Call {
    planned: PlannedCall,
    tries: usize,
    /// What the next reply is to.
    asked: Option<Asked>,
    is_looked_up: bool,
    /// The reply to its latest try.
    last: Option<Exchange>,
    /// Why its latest lookup settled nothing.
    unsettled: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Asked {
    Attempt(usize),
    Read,
    Lookup { began: Time },
}

/// A call, with its latest reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Exchange {
    pub call: PlannedCall,
    /// Its number and its idempotency key. A read has neither.
    pub on_record: Option<(i64, String)>,
    pub reply: Reply,
    /// What all its attempts add up to.
    pub state: CallState,
    /// A person found the call.
    pub is_settled: bool,
    /// They did, and nobody has its reply.
    pub lacks_reply: bool,
    pub failed_lookup: Option<Reason>,
}

enum Move {
    Effect(Effect),
    Made(Box<Exchange>),
    Stop(Reason),
}

impl Call {
    pub fn new(planned: PlannedCall) -> Self {
        Self { planned, tries: 0, asked: None, is_looked_up: false, last: None, unsettled: None }
    }
}

impl Task {
    pub(super) fn first_line(&self) -> Result<&Line, Refusal> {
        self.lines.first().ok_or(Refusal::NotInHand)
    }

    /// The number of the call that is next.
    fn number(&self) -> i64 {
        self.part().number + 1 + self.exchanges.len() as i64
    }

    fn recorded<'b>(&self, book: &'b Book) -> Result<Option<&'b ledger::Step>, Refusal> {
        Ok(book.action(self.first_line()?.run)?.step(self.number()))
    }

    /// At the step that is next. None for a script, which makes its own calls.
    pub(super) fn steps<'s>(&self, book: &Book, sheet: &'s Worksheet) -> Option<Steps<'s>> {
        let Work::Steps = self.work else { return None };
        let action = book.ledger.run(self.lines.first()?.run).ok()?.action;
        let nonce = &book.ledger.run(action).ok()?.nonce;
        let reference = format!("sbx-{nonce:.12}-{}", self.part().number / Part::SIZE + 1);
        let mut steps = Steps::begin(sheet, &self.inputs, &reference).ok()?;
        self.exchanges.iter().for_each(|exchange| steps.advance(&exchange.reply.body));
        Some(steps)
    }

    /// Until it has an effect to ask for.
    pub(super) fn go_on(&mut self, book: &mut Book) -> Result<Effect, Refusal> {
        let sheet = Arc::clone(&self.first_line()?.sheet);
        loop {
            let steps = self.steps(book, &sheet);
            let next = match (self.stopped.clone(), self.call.take(), &steps) {
                (Some(reason), ..) => Move::Stop(reason),
                (_, Some(call), _) => self.make(book, call, steps.as_ref())?,
                (_, _, Some(steps)) if steps.step().is_some() => self.begin_step(book, steps)?,
                _ => return self.conclude_steps(book),
            };
            if let Some(effect) = self.follow(book, next)? {
                return Ok(effect);
            }
        }
    }

    /// None if there is a further step to take.
    fn follow(&mut self, book: &mut Book, next: Move) -> Result<Option<Effect>, Refusal> {
        let answer = match next {
            Move::Effect(effect) => return Ok(Some(effect)),
            Move::Made(exchange) => {
                self.exchanges.push(*exchange);
                Ok(&self.exchanges[self.exchanges.len() - 1])
            }
            Move::Stop(reason) => Err(self.stopped.insert(reason).clone()),
        };
        match (&self.work, answer) {
            (Work::Script, answer) => {
                Ok(Some(Effect::AnswerScript(answer.map(|exchange| exchange.reply.clone()))))
            }
            (_, Ok(exchange)) if exchange.state == CallState::Accepted => Ok(None),
            _ => self.conclude_steps(book).map(Some),
        }
    }

    fn conclude_steps(&mut self, book: &mut Book) -> Result<Effect, Refusal> {
        let result = self.exchanges.last().map_or(Value::Null, |last| last.reply.body.clone());
        self.conclude(book, Ok(result), Vec::new())
    }

    fn begin_step(&mut self, book: &mut Book, steps: &Steps) -> Result<Move, Refusal> {
        if let Some(recorded) = self.recorded(book)? {
            return self.make(book, Call::new(recorded.call.clone()), Some(steps));
        }
        let all =
            self.first_line()?.sheet.skill.contract().map_or(&[][..], |contract| contract.steps());
        let Some(step) = steps.step() else { return Err(Refusal::NotInHand) };
        let is_missed = |(earlier, exchange): &(&crate::domain::skill::HttpStep, &Exchange)| {
            // What a person typed may be mistyped.
            (exchange.lacks_reply && step.reads_reply_of(&earlier.name))
                || (exchange.is_settled && steps.misses_part_of(&earlier.name))
        };
        if let Some((earlier, _)) = all.iter().zip(&self.exchanges).find(is_missed) {
            let (step, earlier) = (step.name.clone(), earlier.name.clone());
            return Ok(Move::Stop(Reason::ReplyMissing { step, earlier }));
        }
        match steps.call().map(Call::new) {
            Err(why) => Ok(Move::Stop(Reason::BadCall { why })),
            Ok(call) if step.reads => {
                let read = Effect::Read(call.planned.clone());
                Ok(self.ask(Call { asked: Some(Asked::Read), ..call }, read))
            }
            Ok(call) => self.make(book, call, Some(steps)),
        }
    }

    fn ask(&mut self, call: Call, effect: Effect) -> Move {
        self.call = Some(call);
        Move::Effect(effect)
    }

    fn make(
        &mut self,
        book: &mut Book,
        mut call: Call,
        steps: Option<&Steps>,
    ) -> Result<Move, Refusal> {
        let is_asked_for = self.is_asked_for && call.tries == 0;
        if let Some(step) = self.recorded(book)? {
            let backend = book.ledger.backends.get(&step.call.backend);
            if let Some((steps, lookup)) = steps.and_then(|steps| Some((steps, steps.lookup()?)))
                && !call.is_looked_up
                && (self.lacks_reply(step) || step.may_look_up(backend, is_asked_for))
            {
                call.is_looked_up = true;
                let backend = step.call.backend.clone();
                match steps.lookup_call(lookup, &backend) {
                    Ok(read) => {
                        call.asked = Some(Asked::Lookup { began: book.now });
                        return Ok(self.ask(call, Effect::Read(read)));
                    }
                    Err(what) => {
                        self.unsettled(book, &mut call, Reason::LookupFailed { backend, what })?
                    }
                }
            }
        }
        if let Some(exchange) = self.replay(book, &call.planned)? {
            return Ok(Move::Made(Box::new(exchange)));
        }
        // After a pause or a slow read, a colleague may have ordered. Later, the source shows our own order.
        let steps_sent = &book.action(self.first_line()?.run)?.steps;
        self.checks.is_stale |= book.now.since(self.checks.fresh_at) > FRESH_FOR
            && steps_sent.iter().all(|step| step.state() != CallState::Accepted);
        if let Some(read) = self.needs_reading(book) {
            return Ok(self.ask(call, read));
        }
        let (run, number) = (self.first_line()?.run, self.number());
        let send = ledger::Send {
            run,
            worker: self.worker.clone(),
            part: self.part().clone(),
            step: number,
            call: call.planned.clone(),
            lookup_after: steps.and_then(Steps::lookup_after),
            gate: self.permit(book)?,
            is_asked_for,
        };
        match book.decide(Command::Send(send)) {
            Ok(()) => {}
            Err(Refusal::Stopped(reason)) => {
                let failed_lookup =
                    call.unsettled.clone().filter(|why| matches!(why, Reason::LookupFailed { .. }));
                return Ok(match call.last {
                    Some(last) => Move::Made(Box::new(Exchange { failed_lookup, ..last })),
                    None => Move::Stop(call.unsettled.unwrap_or(reason)),
                });
            }
            Err(other) => return Err(other),
        }
        let step = self.recorded(book)?.ok_or(Refusal::NotInHand)?;
        call.asked = Some(Asked::Attempt(step.attempts.len() - 1));
        let (key, worker, attempt) = (step.key.clone(), self.worker.clone(), step.attempts.len());
        let intent = Intent { call: step.call.clone(), key, worker, attempt };
        Ok(self.ask(call, Effect::Send(intent)))
    }

    /// A person's word brings no reply, unless they gave one.
    fn lacks_reply(&self, step: &ledger::Step) -> bool {
        let is_given = |reply: &Reply| reply.status.is_none() && !reply.body.is_null();
        step.has(&[Evidence::Landed])
            && !step.has(&[Evidence::Accepted, Evidence::Found])
            && !self.on_record.get(&step.number).is_some_and(is_given)
    }

    /// The record's answer to a call, if it has one.
    fn replay(&self, book: &Book, call: &PlannedCall) -> Result<Option<Exchange>, Refusal> {
        let Some(step) = self.recorded(book)?.filter(|step| step.call == *call) else {
            return Ok(None);
        };
        let lacks_reply = self.lacks_reply(step);
        let is_answered = match step.state() {
            // Later steps may do without its reply, and a script could not.
            CallState::Accepted => !lacks_reply || matches!(self.work, Work::Steps),
            CallState::Refused => book.action(self.first_line()?.run)?.has_gone_past(step),
            CallState::Sending | CallState::Unknown => false,
        };
        let Some(reply) = self.on_record.get(&step.number).filter(|_| is_answered) else {
            return Ok(None);
        };
        let reply = match step.state() {
            CallState::Refused => Reply { evidence: Evidence::Refused, ..reply.clone() },
            _ => Reply { evidence: Evidence::Accepted, error: None, ..reply.clone() },
        };
        Ok(Some(Exchange { lacks_reply, ..Exchange::of(step, reply) }))
    }

    /// What the gate must see before it can permit another intent.
    fn needs_reading(&self, book: &Book) -> Option<Effect> {
        let checks = &self.checks;
        if !self.role.permission.is_gated() {
            None
        } else if checks.is_stale && checks.source.is_none() {
            Some(Effect::ReadSource)
        } else if checks.facts.is_none()
            && (checks.is_stale || checks.permitted.as_ref() != Some(&book.stamp))
        {
            Some(Effect::ReadFacts)
        } else {
            None
        }
    }

    /// The gate's word on every line. Work that was released is charged anew, as a first call is.
    fn permit(&mut self, book: &mut Book) -> Result<Result<(), Reason>, Refusal> {
        let Some(facts) = self.checks.facts.take() else { return Ok(Ok(())) };
        let source = self.checks.source.take().unwrap_or_default();
        let sent = book.action(self.first_line()?.run)?.part(self.part().number);
        let has_landed = sent.steps.iter().any(|step| step.state() == CallState::Accepted);
        for (place, (line, facts)) in self.lines.iter().zip(&facts).enumerate() {
            if let Err(why) = self.permit_line(line, facts, source.get(place), has_landed) {
                return Ok(Err(why));
            }
        }
        let is_released = self.checks.is_released;
        self.checks = super::task::Checks {
            permitted: Some(book.stamp.clone()),
            fresh_at: book.now,
            ..Default::default()
        };
        for (Line { run, sheet, .. }, facts) in
            self.lines.iter().zip(&facts).filter(|_| is_released)
        {
            let clearance = Clearance {
                gate: Ok(()),
                has_effects: true,
                approval: None,
                covers: Vec::new(),
                reservation: sheet
                    .reservation()
                    .unwrap_or_default()
                    .map(|wanted| sheet.within_limit_of(&facts.scope, wanted)),
                account: self.role.account(sheet, &self.work, &book.ledger),
                cost: sheet.cost().ok(),
                counted: sheet.counted(),
                order: None,
                rushes: None,
            };
            let (worker, part) = (self.worker.clone(), self.part().clone());
            match book.decide(Command::Admit {
                run: *run,
                worker,
                part,
                clearance: Box::new(clearance),
            }) {
                Ok(()) => {}
                Err(Refusal::OverBudget(overruns)) => {
                    let why = in_words(&overruns, sheet.cost(), &book.currency);
                    return Ok(Err(Reason::OverBudget { why }));
                }
                Err(Refusal::Stopped(why)) => return Ok(Err(why)),
                Err(other) => return Err(other),
            }
        }
        Ok(Ok(()))
    }

    /// Until something has landed, the rule for a yes holds in full. After that only a smaller need
    /// stops an action that was left, and its own effect never does.
    fn permit_line(
        &self,
        Line { sheet, subject, .. }: &Line,
        facts: &Facts,
        fresh: Option<&Fresh>,
        has_landed: bool,
    ) -> Result<(), Reason> {
        let is_own = |now: &Fields| !self.checks.is_stale || gate::shows_own_effect(sheet, now);
        gate::permit(
            facts,
            &sheet.skill,
            &self.role.permission,
            has_landed && is_own(&facts.scope),
        )?;
        let fresh =
            fresh.map(|fresh| fresh.over(&facts.scope, &subject.key)).transpose()?.flatten();
        let now = fresh.as_ref().unwrap_or(&facts.scope);
        let has_fallen = |why: Text| Reason::NeedHasFallen {
            why: text!("{key}: {why}", key = subject.key, why),
        };
        if has_landed {
            let fall = if is_own(now) { None } else { gate::fall_in_need(sheet, now) };
            return fall.map(has_fallen).map_or(Ok(()), Err);
        }
        gate::recheck(sheet, now).map_err(|why| match gate::recheck(sheet, &facts.scope) {
            Ok(()) => source_changed(sheet, now),
            Err(_) => Reason::Outdated { why },
        })
    }

    pub(super) fn take_reply(
        &mut self,
        book: &mut Book,
        mut reply: Reply,
    ) -> Result<Effect, Refusal> {
        let sheet = Arc::clone(&self.first_line()?.sheet);
        let steps = self.steps(book, &sheet);
        let asked = self.call.as_ref().and_then(|call| call.asked);
        let next = match (asked, &steps) {
            (Some(Asked::Lookup { began }), Some(steps)) => {
                self.take_lookup(book, steps, &reply, began)?
            }
            (Some(Asked::Read), Some(steps)) => {
                if let Some(status) = reply.whole_status() {
                    reply.evidence =
                        steps.with_headers(&reply.headers).judge(status, &mut reply.body);
                }
                let call = self.call.take().ok_or(Refusal::NotInHand)?.planned;
                let is_read = reply.evidence == Evidence::Accepted;
                let state = if is_read { CallState::Accepted } else { CallState::Refused };
                let (on_record, is_settled, lacks_reply, failed_lookup) = Default::default();
                let read = Exchange {
                    call,
                    on_record,
                    reply,
                    state,
                    is_settled,
                    lacks_reply,
                    failed_lookup,
                };
                Some(Move::Made(Box::new(read)))
            }
            _ => {
                let exchange = self.record_answer(book, reply)?;
                let can_look_up = steps.is_some_and(|steps| steps.lookup().is_some());
                self.after_attempt(exchange, can_look_up)?
            }
        };
        match next.map(|next| self.follow(book, next)).transpose()?.flatten() {
            Some(effect) => Ok(effect),
            None => self.go_on(book),
        }
    }

    /// Whoever made an attempt may report its answer, however late.
    pub(super) fn record_answer(
        &self,
        book: &mut Book,
        mut reply: Reply,
    ) -> Result<Exchange, Refusal> {
        let Some(Asked::Attempt(attempt)) = self.call.as_ref().and_then(|call| call.asked) else {
            return Err(Refusal::NotInHand);
        };
        let Line { run, sheet, .. } = self.first_line()?;
        if let (Some(status), Some(steps)) = (reply.whole_status(), self.steps(book, sheet)) {
            reply.evidence = steps.with_headers(&reply.headers).judge(status, &mut reply.body);
        }
        let (run, step, action) = (*run, self.number(), book.ledger.run(*run)?.action);
        if self.recorded(book)?.is_some_and(|step| step.state() != CallState::Accepted) {
            book.entries.push(Entry::Reply { action, step, reply: reply.clone() });
        }
        let before = book.ledger.run(run)?.reason.clone();
        book.decide(Command::Answer { run, step, attempt, evidence: reply.evidence })?;
        // It came late, and has put the run in doubt.
        if book.ledger.run(run)?.reason != before {
            book.entries.push(Entry::Result { run, result: RunResult::Value(reply.body.clone()) });
        }
        Ok(Exchange::of(self.recorded(book)?.ok_or(Refusal::NotInHand)?, reply))
    }

    /// None if the call is to be made again, beginning with its lookup.
    fn after_attempt(
        &mut self,
        exchange: Exchange,
        can_look_up: bool,
    ) -> Result<Option<Move>, Refusal> {
        let call = self.call.take().ok_or(Refusal::NotInHand)?;
        let tries = call.tries + 1;
        let pause = exchange.reply.pause.filter(|pause| *pause <= MAX_PAUSE);
        let goes_again = pause.is_some() || (can_look_up && exchange.state == CallState::Unknown);
        if !goes_again || tries == MAX_TRIES {
            return Ok(Some(Move::Made(Box::new(exchange))));
        }
        self.call = Some(Call { tries, last: Some(exchange), ..Call::new(call.planned) });
        Ok(pause.map(|pause| Move::Effect(Effect::Wait(pause))))
    }

    fn take_lookup(
        &mut self,
        book: &mut Book,
        steps: &Steps,
        reply: &Reply,
        began: Time,
    ) -> Result<Option<Move>, Refusal> {
        let mut call = self.call.take().ok_or(Refusal::NotInHand)?;
        let (run, step) = (self.first_line()?.run, self.number());
        let backend = call.planned.backend.clone();
        let found = match (steps.lookup(), reply.whole_status()) {
            (Some(lookup), Some(status)) => {
                steps.with_headers(&reply.headers).found(lookup, status, &reply.body)
            }
            _ => Found::Unclear(None),
        };
        if let Found::Unclear(why) = found {
            let what = reply.summary().and(why.unwrap_or_default());
            self.unsettled(book, &mut call, Reason::LookupFailed { backend, what })?;
            self.call = Some(call);
            return Ok(None);
        }
        let is_asked_for = self.is_asked_for && call.tries == 0;
        let lookup = Lookup { is_found: matches!(found, Found::Yes(_)), began, is_asked_for };
        match book.decide(Command::LookedUp { run, worker: self.worker.clone(), step, lookup }) {
            Ok(()) => {}
            Err(Refusal::Stopped(why)) => return Ok(Some(Move::Stop(why))),
            Err(other) => return Err(other),
        }
        if let Found::Yes(reply) = found {
            let action = book.ledger.run(run)?.action;
            self.on_record.insert(step, Reply::new(None, reply.clone()));
            book.entries.push(Entry::Found { action, step, reply });
        }
        let request = format!("{} {}", call.planned.method, call.planned.path);
        let recorded = self.recorded(book)?.ok_or(Refusal::NotInHand)?;
        let settled = match (recorded.state(), recorded.lookup_after.unwrap_or_default()) {
            (CallState::Accepted, _) => Ok(text!("looked up {request}: it had landed", request)),
            (CallState::Refused, _) => Ok(text!("looked up {request}: it had not landed", request)),
            (_, NEVER) => Err(Reason::NotFound { backend }),
            (_, after) => {
                let after = humantime::format_duration(after).to_string();
                Err(Reason::NotFoundYet { backend, after })
            }
        };
        match settled {
            Ok(detail) => {
                call.last = None;
                self.trace(book, run, book.step(Step::Execute, StepStatus::Done, detail));
                self.release_if_nothing_landed(book)?;
            }
            Err(why) => self.unsettled(book, &mut call, why)?,
        }
        self.call = Some(call);
        Ok(None)
    }

    /// This is then a first call again: a colleague may have ordered since, and it is another day's cost.
    fn release_if_nothing_landed(&mut self, book: &mut Book) -> Result<(), Refusal> {
        let part = self.part().number;
        if book.action(self.first_line()?.run)?.part(part).may_have_effect()
            || !self.role.permission.is_gated()
        {
            return Ok(());
        }
        for line in &self.lines {
            book.decide(Command::Release { run: line.run, worker: self.worker.clone(), part })?;
        }
        (self.checks.is_stale, self.checks.is_released) = (true, true);
        Ok(())
    }

    fn unsettled(&self, book: &mut Book, call: &mut Call, why: Reason) -> Result<(), Refusal> {
        let step = book.step(Step::Execute, StepStatus::Doubtful, Text::from(why.clone()));
        self.trace(book, self.first_line()?.run, step);
        call.unsettled = Some(why);
        Ok(())
    }
}

impl Exchange {
    fn of(step: &ledger::Step, reply: Reply) -> Self {
        Self {
            call: step.call.clone(),
            on_record: Some((step.number, step.key.clone())),
            reply,
            state: step.state(),
            is_settled: step.has(&[Evidence::Landed])
                && !step.has(&[Evidence::Accepted, Evidence::Found]),
            lacks_reply: false,
            failed_lookup: None,
        }
    }
}
