//! A plant of two workers, two people and two backends: its state, its moves and its promises.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::backend::Backend;
use super::driver::{Job, Record};
use super::people::{Form, PEOPLE};
use super::setup::{KEY_LIFETIME, OldFault, Setup, Shape};
use crate::domain::ledger::{self, Backends, Budget, Case, Command, Ledger};
use crate::domain::protocol::{AlertState, Outcome, Reason, Time};

const SKEW: Duration = Duration::from_hours(2);

#[derive(Clone, Hash)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "two worlds are equal by their hashes")]
pub struct World {
    pub ledger: Ledger,
    pub records: BTreeMap<i64, Record>,
    /// By the workers' clock.
    pub now: Time,
    /// Until it is set back, that clock is ahead.
    pub is_clock_right: bool,
    /// What each case is short of.
    pub source: Vec<i64>,
    pub snapshot: Vec<i64>,
    /// Of the budget.
    pub limit: i64,
    pub is_bound: bool,
    pub is_published: bool,
    /// A worker that dies or loses its lease comes back under a new name.
    pub restarts: [u8; 2],
    pub jobs: Vec<Job>,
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

impl PartialEq for World {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|world| {
            let mut hasher = DefaultHasher::new();
            world.hash(&mut hasher);
            hasher.finish()
        });
        ours == theirs
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (&self.ledger.runs, &self.backend).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    // What happens by itself.
    Dispatch {
        worker: usize,
        case: i64,
        /// The next case goes with it.
        with_next: bool,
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
    CancelOrder {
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
    ClockIsSetBack,
    /// In the source, and not yet in the snapshot.
    NeedChanges {
        case: i64,
        by: i64,
    },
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
        let may_overdraw = world.has_human_error || world.has_ordered_by_file();
        world.backend.is_in_bounds() && (may_overdraw || !world.backend.is_overdrawn())
    }),
    ("verified means that it all landed", |setup, world| {
        let mut verified = world.ledger.runs.values().filter(|run| {
            run.outcome == Outcome::Verified
                || run.reason.as_ref().is_some_and(|reason| *reason.bare() == Reason::NoChecks)
        });
        let has_landed = |run: &ledger::Run, call| {
            let mut orders = world.backend.orders.iter().map(|(order, _)| order);
            orders.any(|order| (Some(order.case), order.index) == (run.case, call))
        };
        verified.all(|run| match &run.change {
            Some(change) => world.backend.has_cancelled(change.order),
            None => (0..setup.shape.calls()).all(|call| has_landed(run, call)),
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
                .is_some_and(|reason| reason.is_no_news() || *reason.bare() == Reason::ProcessDied);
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
    /// Its budget is enough for so many `orders`, and not for another.
    pub fn new(setup: &Setup, cases: i64, orders: i64, troubles: u8, requests: u8) -> Self {
        let limit = 20 + setup.need * orders;
        let mut key_lifetime = setup.is_idempotent.then_some(KEY_LIFETIME);
        if setup.has(OldFault::KeysNeverExpire) {
            key_lifetime = Some(Duration::MAX);
        }
        let backend = ledger::Backend { address: String::new(), is_mock: false, key_lifetime };
        // The budget is the ERP's, which the steps call second.
        let name = if setup.has(OldFault::ChargesFirstBackendAlone) { "none" } else { "erp" };
        let backends = Some(Backends::Named(name.to_owned()));
        let case = Case { is_alerting: true, is_unjudged: false, is_current: true };
        Self {
            ledger: Ledger {
                cases: (1..=cases).map(|id| (id, case)).collect(),
                backends: ["erp", "mes"].map(|name| (name.to_owned(), backend.clone())).into(),
                budgets: vec![Budget {
                    id: "erp".into(),
                    left: limit.into(),
                    backends,
                    ..Budget::default()
                }],
                dispatch_room: 1,
                max_repeats: 1,
                ..Ledger::default()
            },
            records: BTreeMap::new(),
            now: Time(0).after(KEY_LIFETIME),
            is_clock_right: false,
            source: vec![setup.need; cases as usize],
            snapshot: vec![setup.need; cases as usize],
            limit,
            is_bound: true,
            is_published: true,
            restarts: [0, 0],
            jobs: Vec::new(),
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
                moves.extend([Move::Cancel { run }, Move::CancelOrder { run }]);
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
            let troubles = self.troubles().into_iter().filter(|trouble| setup.tries(*trouble));
            moves.extend(troubles.map(Move::Trouble));
        }
        moves
    }

    fn own_moves(&self, setup: &Setup) -> Vec<Move> {
        let mut moves: Vec<Move> = (0..self.jobs.len()).map(|task| Move::Work { task }).collect();
        moves.extend(self.ledger.runs.keys().map(|&run| Move::Recover { run }));
        moves.push(Move::Wait);
        moves.extend([true, false].map(|is_fresh| Move::Snapshot { is_fresh }));
        for &case in self.ledger.cases.keys() {
            // Idle workers are alike, so the second takes work only while the first has some.
            let is_busy = self.jobs.iter().any(|job| job.task.worker == self.worker(0));
            let worker = usize::from(is_busy);
            moves.push(Move::Dispatch { worker, case, with_next: false });
            if setup.shape.is_shared() && self.ledger.cases.contains_key(&(case + 1)) {
                moves.push(Move::Dispatch { worker, case, with_next: true });
            }
        }
        moves
    }

    fn troubles(&self) -> Vec<Trouble> {
        let mut troubles =
            vec![Trouble::Rebind, Trouble::Retire, Trouble::DayPasses, Trouble::ClockIsSetBack];
        for &case in self.ledger.cases.keys() {
            troubles.extend([-20, 10].map(|by| Trouble::NeedChanges { case, by }));
        }
        troubles.extend(self.ledger.cases.keys().map(|&case| Trouble::Resolve { case }));
        troubles.extend(self.ledger.cases.keys().map(|&case| Trouble::UseUp { case }));
        for worker in 0..2 {
            if self.jobs.iter().any(|job| job.task.worker == self.worker(worker)) {
                troubles.extend([Trouble::Crash { worker }, Trouble::LostLease { worker }]);
            }
        }
        for (task, _) in self.jobs.iter().enumerate().filter(|(_, task)| task.is_on_wire()) {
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
            Move::Dispatch { worker, case, with_next } => {
                self.dispatch(setup, worker, &[case, case + 1][..=usize::from(with_next)])
            }
            Move::Work { task } => {
                self.work(setup, task);
                true
            }
            Move::Recover { run } => self.recover(run),
            Move::Snapshot { is_fresh } => self.snapshot(setup, is_fresh),
            Move::Wait => {
                // A contract's `after` is its author's word that no request takes longer.
                let due = self.lookup_due().filter(|_| !self.jobs.iter().any(Job::is_on_wire));
                self.now = due.unwrap_or(self.now);
                due.is_some()
            }
            Move::Approve { person, run } => self.approve(setup, person, run),
            Move::Reject { run } => {
                self.decide(Command::Reject { run, actor: String::new(), note: String::new() })
            }
            Move::Settle { run } => self.settle(setup, run),
            Move::Ask { person, case, qty } => self.ask(setup, person, case, qty),
            Move::Retry { person, run, qty } => self.retry(setup, person, run, qty),
            Move::Cancel { run } => self.decide(Command::Cancel { run, actor: String::new() }),
            Move::CancelOrder { run } => self.cancel_order(setup, run),
            Move::Trouble(trouble) => self.suffer(setup, trouble),
        };
        match chosen {
            _ if !was_played => {}
            Move::Trouble(_) => self.troubles_left -= 1,
            Move::Ask { .. }
            | Move::Retry { .. }
            | Move::Cancel { .. }
            | Move::CancelOrder { .. } => self.requests_left -= 1,
            _ => {}
        }
        was_played
    }

    fn suffer(&mut self, setup: &Setup, trouble: Trouble) -> bool {
        match trouble {
            Trouble::BadReply { task, lands, status } => self.deliver(setup, task, lands, status),
            Trouble::Crash { worker } => {
                let name = self.worker(worker);
                self.jobs.retain(|job| job.task.worker != name);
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
                    self.decide(Command::Withdraw { run });
                }
            }
            Trouble::UseUp { case } if self.backend.count(case, 0) < self.wanted(case) => {
                return false;
            }
            Trouble::UseUp { case } => self.used_up.push(case),
            // No request is on its way for a day.
            Trouble::DayPasses if self.jobs.iter().any(Job::is_on_wire) => return false,
            Trouble::DayPasses if !setup.is_idempotent => return false,
            Trouble::DayPasses => self.now = self.now.after(KEY_LIFETIME + SKEW),
            // Only a call that is stamped ahead can tell.
            Trouble::ClockIsSetBack if self.is_clock_right || self.ledger.actions.is_empty() => {
                return false;
            }
            Trouble::ClockIsSetBack => {
                self.is_clock_right = true;
                self.now = self.now.before(SKEW);
                for step in self.steps_mut().filter(|_| setup.has(OldFault::TrustsWrongClock)) {
                    step.last_sent = Time(0);
                }
            }
            Trouble::NeedChanges { case, by } if self.source[case as usize - 1] + by <= 0 => {
                return false;
            }
            Trouble::NeedChanges { case, by } => self.source[case as usize - 1] += by,
        }
        true
    }

    /// By the backends' clock, which is right.
    pub fn true_now(&self) -> Time {
        if self.is_clock_right { self.now } else { self.now.before(SKEW) }
    }

    fn wanted(&self, case: i64) -> usize {
        1 + self.used_up.iter().filter(|used| **used == case).count()
    }

    /// False if it changes nothing.
    fn snapshot(&mut self, setup: &Setup, is_fresh: bool) -> bool {
        let done =
            self.ledger.runs.values().filter(|run| run.outcome.is_done() && !run.is_errand());
        let done: Vec<(i64, Option<i64>)> = done.map(|run| (run.id, run.case)).collect();
        let mut has_changed = is_fresh && self.snapshot != self.source;
        if is_fresh {
            self.snapshot.clone_from(&self.source);
        }
        for (_, run) in self.backend.cancellations.iter().filter(|_| is_fresh) {
            has_changed |= self.in_data.remove(run).is_some();
        }
        // Data that is ahead of a run's end is the same to the ledger as data that follows it.
        for order in self.backend.requests().filter(|order| is_fresh && order.index == 0) {
            if done.iter().any(|(run, _)| *run == order.run) {
                has_changed |= self.in_data.insert(order.run, order.qty).is_none();
            }
        }
        for (run, case) in done {
            let shown = self.ledger.runs_of(case).filter(|run| self.in_data.contains_key(&run.id));
            let again = shown.count() < self.wanted(case.unwrap());
            let is_shown = self.in_data.contains_key(&run) || setup.has(OldFault::ReopensUnseen);
            let observe = |book: &mut crate::domain::machine::Book| {
                book.decide(Command::Observe { run, is_shown, again, is_counted: false })
                    .map(|()| !book.entries.is_empty())
            };
            has_changed |= self.commit(observe).unwrap();
        }
        has_changed
    }

    fn recover(&mut self, run: i64) -> bool {
        let worker = self.ledger.runs[&run].worker.clone();
        let is_alive = worker == self.worker(0) || worker == self.worker(1);
        let abandon = Command::Abandon { run, worker, cause: Reason::ProcessDied };
        !is_alive && self.decide(abandon)
    }

    pub fn worker(&self, number: usize) -> String {
        format!("w{number}.{}", self.restarts[number])
    }

    fn is_at_work(&self, setup: &Setup) -> bool {
        !self.jobs.is_empty()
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
            AlertState::Open if ledger.left_to_people(Some(case)).is_some() => true,
            AlertState::Open if ledger.repeats_until(Some(case), self.now).is_some() => true,
            AlertState::Open => ledger.runs_of(Some(case)).next().is_some_and(|run| {
                matches!(run.outcome, Outcome::Blocked | Outcome::Rejected) && run.reason.is_some()
            }),
            _ => false,
        }
    }
}
