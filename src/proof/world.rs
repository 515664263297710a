//! A plant of two workers, two people and one backend: its state, its moves and its promises.

use std::collections::{BTreeMap, BTreeSet};

use super::backend::Backend;
use super::people::{Form, PEOPLE};
use super::setup::{KEY_LIFETIME, OldFault, Setup, Shape};
use super::workers::{Stage, Task};
use crate::ledger::{self, Budget, Case, Command, Event, Ledger, Refusal};
use crate::protocol::{AlertState, Outcome, Reason, Time};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub ledger: Ledger,
    pub now: Time,
    /// Of the budget.
    pub limit: i64,
    pub is_bound: bool,
    pub is_published: bool,
    /// The cases whose facts have changed since automatic dispatch last tried them.
    pub changed: BTreeSet<i64>,
    /// A worker that dies or loses its lease comes back under a new name.
    pub restarts: [u8; 2],
    pub tasks: Vec<Task>,
    pub forms: BTreeMap<i64, Form>,
    pub backend: Backend,
    /// The quantities of the orders that the plant's data shows, by run.
    pub in_data: BTreeMap<i64, i64>,
    /// A case is in it once for each time that its part was used so much as to need another order.
    pub used_up: Vec<i64>,
    /// A person said "not done" of a call that then landed, or had an expired key sent again.
    pub has_human_error: bool,
    /// These two keep the world finite.
    pub troubles_left: u8,
    pub requests_left: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    // What happens by itself.
    Dispatch {
        worker: usize,
        case: i64,
    },
    Work {
        task: usize,
    },
    Recover {
        run: i64,
    },
    /// A snapshot, of data that has caught up with the backend or has not.
    Snapshot {
        is_fresh: bool,
    },
    /// Time passes, until a lookup that finds nothing counts.
    Wait,
    // What people do about a run that waits for them.
    Approve {
        person: usize,
        run: i64,
    },
    Reject {
        run: i64,
    },
    Settle {
        run: i64,
    },
    // What people ask for.
    Ask {
        person: usize,
        case: i64,
        qty: Option<i64>,
    },
    Retry {
        person: usize,
        run: i64,
        qty: Option<i64>,
    },
    Cancel {
        run: i64,
    },
    Trouble(Trouble),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// With no status, the reply is lost.
    BadReply {
        task: usize,
        lands: bool,
        status: Option<u16>,
    },
    Crash {
        worker: usize,
    },
    /// The worker goes on with what it was doing, so its replies come late.
    LostLease {
        worker: usize,
    },
    Rebind,
    Retire,
    Resolve {
        case: i64,
    },
    DayPasses,
    UseUp {
        case: i64,
    },
}

type Promise = fn(&Setup, &World) -> bool;

pub const PROMISES: [(&str, Promise); 6] = [
    ("nothing twice", |_, world| {
        world.has_human_error || !world.backend.has_double(|case| world.wanted(case))
    }),
    ("nothing out of bounds", |_, world| {
        world.backend.is_in_bounds() && (world.has_human_error || !world.backend.is_overdrawn())
    }),
    ("verified means that it all landed", |setup, world| {
        let mut verified =
            world.ledger.runs.values().filter(|run| run.outcome == Outcome::Verified);
        verified.all(|run| {
            (0..setup.shape.calls()).all(|call| world.backend.count(run.case.unwrap(), call) > 0)
        })
    }),
    ("never over budget", |_, world| {
        world.has_human_error || world.backend.spent_unapproved() <= world.limit
    }),
    ("a lookup needs no person", |setup, world| {
        let is_unfinished = |run: &ledger::Run| {
            // A refusal, or a route that is gone, is a person's business.
            let was_cut_off = run
                .reason
                .as_ref()
                .is_some_and(|own| own.is_no_news() || *own.bare() == Reason::ProcessDied);
            run.is_unsettled() && was_cut_off && run.lines == 1
        };
        setup.shape != Shape::Steps
            || world.has_human_error
            || !world.ledger.runs.values().any(is_unfinished)
            || world.is_at_work(setup)
    }),
    ("never silently stuck", |setup, world| {
        world.is_at_work(setup) || world.ledger.cases.keys().all(|case| world.is_cared_for(*case))
    }),
];

impl World {
    /// Its budget is enough for so many `orders` of 50, and not for another.
    pub fn new(setup: &Setup, cases: i64, orders: i64, troubles: u8, requests: u8) -> Self {
        let limit = 20 + 50 * orders;
        let mut key_lifetime = setup.is_idempotent.then_some(KEY_LIFETIME);
        if setup.fault == Some(OldFault::KeysNeverExpire) {
            key_lifetime = Some(std::time::Duration::MAX);
        }
        let backend = ledger::Backend { address: String::new(), key_lifetime };
        let case = Case { is_alerting: true, is_unjudged: false, is_current: true };
        Self {
            ledger: Ledger {
                cases: (1..=cases).map(|id| (id, case)).collect(),
                backends: [("erp".to_owned(), backend)].into(),
                budgets: vec![Budget { id: "all".into(), left: limit.into() }],
                dispatch_room: 1,
                max_repeats: 1,
                ..Ledger::default()
            },
            now: Time(0),
            limit,
            is_bound: true,
            is_published: true,
            changed: BTreeSet::new(),
            restarts: [0, 0],
            tasks: Vec::new(),
            forms: BTreeMap::new(),
            backend: Backend::default(),
            in_data: BTreeMap::new(),
            used_up: Vec::new(),
            has_human_error: false,
            troubles_left: troubles,
            requests_left: requests,
        }
    }

    /// Moves that may be possible. People try whatever they like; it is for the ledger to refuse.
    pub fn moves(&self, setup: &Setup) -> Vec<Move> {
        let mut moves = self.own_moves(setup);
        let typed = || setup.quantities.iter().copied().map(Some).chain([None]);
        let people = || 0..PEOPLE.len();
        for &run in self.ledger.runs.keys() {
            moves.extend(people().map(|person| Move::Approve { person, run }));
            moves.extend([Move::Reject { run }, Move::Settle { run }]);
            if self.requests_left > 0 {
                moves.push(Move::Cancel { run });
                for person in people() {
                    moves.extend(typed().map(|qty| Move::Retry { person, run, qty }));
                }
            }
        }
        for &case in self.ledger.cases.keys().filter(|_| self.requests_left > 0) {
            // Until one of them has asked, the two people are alike.
            for person in people().take(if self.forms.is_empty() { 1 } else { 2 }) {
                moves.extend(typed().map(|qty| Move::Ask { person, case, qty }));
            }
        }
        if self.troubles_left > 0 {
            moves.extend(self.troubles().into_iter().map(Move::Trouble));
        }
        moves
    }

    fn own_moves(&self, setup: &Setup) -> Vec<Move> {
        let mut moves: Vec<Move> = (0..self.tasks.len()).map(|task| Move::Work { task }).collect();
        moves.extend(self.ledger.runs.keys().map(|&run| Move::Recover { run }));
        moves.push(Move::Wait);
        moves.extend([true, false].map(|is_fresh| Move::Snapshot { is_fresh }));
        for &case in self.ledger.cases.keys() {
            // Idle workers are alike, so the second takes work only while the first has some.
            let is_busy = self.tasks.iter().any(|task| task.worker == self.worker(0));
            moves.push(Move::Dispatch { worker: usize::from(is_busy), case });
            if is_busy && setup.shape.is_shared() {
                moves.push(Move::Dispatch { worker: 0, case });
            }
        }
        moves
    }

    fn troubles(&self) -> Vec<Trouble> {
        let mut troubles = vec![Trouble::Rebind, Trouble::Retire, Trouble::DayPasses];
        troubles.extend(self.ledger.cases.keys().map(|&case| Trouble::Resolve { case }));
        troubles.extend(self.ledger.cases.keys().map(|&case| Trouble::UseUp { case }));
        for worker in 0..2 {
            if self.tasks.iter().any(|task| task.worker == self.worker(worker)) {
                troubles.extend([Trouble::Crash { worker }, Trouble::LostLease { worker }]);
            }
        }
        for (task, _) in self.tasks.iter().enumerate().filter(|(_, task)| task.is_on_wire()) {
            let replies = [(false, Some(400)), (false, Some(503)), (true, Some(409)), (true, None)];
            troubles.extend(replies.map(|(lands, status)| Trouble::BadReply {
                task,
                lands,
                status,
            }));
        }
        troubles
    }

    /// False if the move is not possible, which leaves the world as it was.
    pub fn play(&mut self, setup: &Setup, chosen: Move) -> bool {
        let was_played = match chosen {
            Move::Dispatch { worker, case } => self.dispatch(worker, case),
            Move::Work { task } => self.work(setup, task),
            Move::Recover { run } => self.recover(run),
            Move::Snapshot { is_fresh } => self.snapshot(setup, is_fresh),
            Move::Wait => {
                // A contract's `after` is its author's word that no request takes longer.
                let due = self.lookup_due().filter(|_| !self.tasks.iter().any(Task::is_on_wire));
                self.now = due.unwrap_or(self.now);
                due.is_some()
            }
            Move::Approve { person, run } => self.approve(setup, person, run),
            Move::Reject { run } => self.reject(run),
            Move::Settle { run } => self.settle(setup, run),
            Move::Ask { person, case, qty } => self.ask(person, case, qty),
            Move::Retry { person, run, qty } => self.retry(setup, person, run, qty),
            Move::Cancel { run } => self.cancel(run),
            Move::Trouble(trouble) => self.suffer(setup, trouble),
        };
        match chosen {
            _ if !was_played => {}
            Move::Trouble(_) => self.troubles_left -= 1,
            Move::Ask { .. } | Move::Retry { .. } | Move::Cancel { .. } => self.requests_left -= 1,
            _ => {}
        }
        was_played
    }

    fn suffer(&mut self, setup: &Setup, trouble: Trouble) -> bool {
        match trouble {
            Trouble::BadReply { task, lands, status } => self.deliver(setup, task, lands, status),
            Trouble::Crash { worker } => {
                let name = self.worker(worker);
                self.tasks.retain(|task| task.worker != name);
                self.restarts[worker] += 1;
            }
            Trouble::LostLease { worker } => self.restarts[worker] += 1,
            Trouble::Rebind => self.is_bound = !self.is_bound,
            Trouble::Retire => self.is_published = !self.is_published,
            Trouble::Resolve { case } => {
                if !self.ledger.cases[&case].is_alerting {
                    return false;
                }
                self.ledger.cases.get_mut(&case).unwrap().is_alerting = false;
                let runs: Vec<i64> = self.ledger.runs_of(Some(case)).map(|run| run.id).collect();
                for run in runs {
                    self.commit(Command::Withdraw { run }).unwrap();
                }
            }
            Trouble::UseUp { case } if self.backend.count(case, 0) < self.wanted(case) => {
                return false;
            }
            Trouble::UseUp { case } => self.used_up.push(case),
            // No request is on its way for a day.
            Trouble::DayPasses if self.tasks.iter().any(Task::is_on_wire) => return false,
            Trouble::DayPasses if !setup.is_idempotent => return false,
            Trouble::DayPasses => self.now = self.now.after(KEY_LIFETIME),
        }
        if matches!(trouble, Trouble::Rebind | Trouble::Retire) {
            self.changed = self.ledger.cases.keys().copied().collect();
        }
        true
    }

    fn wanted(&self, case: i64) -> usize {
        1 + self.used_up.iter().filter(|own| **own == case).count()
    }

    /// False if it changes nothing.
    fn snapshot(&mut self, setup: &Setup, is_fresh: bool) -> bool {
        let done = self.ledger.runs.values().filter(|run| run.outcome.is_done());
        let done: Vec<(i64, Option<i64>)> = done.map(|run| (run.id, run.case)).collect();
        let mut has_changed = false;
        // Data that is ahead of a run's end is the same to the ledger as data that follows it.
        for order in self.backend.requests().filter(|order| is_fresh && order.index == 0) {
            if done.iter().any(|(run, _)| *run == order.run) {
                has_changed |= self.in_data.insert(order.run, order.qty).is_none();
            }
        }
        for (run, case) in done {
            let shown = self.ledger.runs_of(case).filter(|own| self.in_data.contains_key(&own.id));
            let again = shown.count() < self.wanted(case.unwrap());
            let is_shown =
                self.in_data.contains_key(&run) || setup.fault == Some(OldFault::ReopensUnseen);
            let events =
                ledger::decide(&self.ledger, Command::Observe { run, is_shown, again }, self.now);
            has_changed |= !events.as_ref().unwrap().is_empty();
            self.apply(events.unwrap());
        }
        if has_changed {
            self.changed = self.ledger.cases.keys().copied().collect();
        }
        has_changed
    }

    fn recover(&mut self, run: i64) -> bool {
        let worker = self.ledger.runs[&run].worker.clone();
        let is_alive = worker == self.worker(0) || worker == self.worker(1);
        let abandon = Command::Abandon { run, worker, cause: Reason::ProcessDied };
        !is_alive && self.commit(abandon).is_ok()
    }

    pub fn worker(&self, number: usize) -> String {
        format!("w{number}.{}", self.restarts[number])
    }

    pub fn commit(&mut self, command: Command) -> Result<(), Refusal> {
        let events = ledger::decide(&self.ledger, command, self.now)?;
        self.apply(events);
        Ok(())
    }

    pub fn apply(&mut self, events: Vec<Event>) {
        for event in events {
            self.ledger.apply(event);
        }
        // Neither the rate cap nor the record of a refused claim bears on what follows.
        self.ledger.dispatch_room = 1;
        self.ledger.runs.retain(|_, run| run.case.is_some());
    }

    pub fn start(&mut self, worker: String, run: i64, is_asked_for: bool) {
        let has_begun = self.ledger.action_of(&self.ledger.runs[&run]).may_have_effect();
        let stage = if has_begun { Stage::Send(0) } else { Stage::Admit };
        let record = &self.ledger.runs[&run];
        for line in self.ledger.lines_to_resume(record).into_iter().skip(1) {
            let stage = Stage::LineOf(run);
            self.tasks.push(Task { worker: worker.clone(), run: line.id, is_asked_for, stage });
        }
        self.tasks.push(Task { worker, run, is_asked_for, stage });
    }

    fn is_at_work(&self, setup: &Setup) -> bool {
        !self.tasks.is_empty()
            || self.own_moves(setup).into_iter().any(|next| self.clone().play(setup, next))
    }

    /// It is done, or over, or a person can see why not and has something to decide.
    fn is_cared_for(&self, case: i64) -> bool {
        let ledger = &self.ledger;
        match ledger.alert_state(case) {
            AlertState::Handled => {
                self.backend.count(case, 0) >= self.wanted(case) || self.has_human_error
            }
            AlertState::Waiting => {
                !ledger.allowed(ledger.obstacle(Some(case)).unwrap(), "", self.now).is_empty()
            }
            AlertState::Open if !ledger.cases[&case].is_alerting => true,
            AlertState::Open if ledger.repeats_until(Some(case), self.now).is_some() => true,
            AlertState::Open => ledger.runs_of(Some(case)).next().is_some_and(|run| {
                matches!(run.outcome, Outcome::Blocked | Outcome::Rejected) && run.reason.is_some()
            }),
            _ => false,
        }
    }
}
