//! What each action does, and why it may not be possible just now.

mod ahead;
mod alerts;
mod attention;
mod bindings;
mod causes;
mod copy;
mod expand;
mod import;
mod marks;
mod orders;
mod palette;
mod replay;
mod reports;
mod runs;
mod skills;
mod sync;
mod workspace;

use super::action::{Access, Action, Scope};
use super::app::{App, RunScope};
use super::dialogs::field::Field;
use super::event::Effect;
use super::look::theme::{Scheme, Tone};
use super::panes::list_rows;
use super::view::{Pane, Regions, View};
use crate::support::words::tr;
use attention::is_awaited;
use marks::Marking;

impl App {
    /// Whether the person's role, and a read-only console, allow it.
    pub fn may(&self, action: Action) -> bool {
        let access = action.spec().access;
        self.status().is_some_and(|status| status.role.includes(access.role()))
            && !(self.is_read_only() && matches!(access, Access::Handles | Access::Writes))
    }

    pub fn unavailable(&self, action: Action) -> Option<String> {
        use Action::*;
        let spec = action.spec();
        let status = self.status();
        let is_refused = action.decision().is_some_and(|decision| {
            self.marks.is_empty()
                && !self.selected_run().is_some_and(|run| run.allowed.contains(&decision))
        });
        let sends_many = action == Handle && !self.marks.is_empty();
        let needed = spec.access.role();
        let reason = match (action, spec.scope) {
            _ if status.is_some_and(|status| !status.role.includes(needed)) => {
                tr!("This needs the role {needed}.", needed)
            }
            _ if (matches!(spec.access, Access::Handles | Access::Writes) || sends_many)
                && self.is_read_only() =>
            {
                tr!("This console is read-only.")
            }
            (_, Scope::Dialogs) => tr!("Works in a dialog."),
            (_, Scope::In(panes)) if !panes.contains(&self.focus) => {
                let titles: Vec<String> = panes.iter().map(|pane| pane.title()).collect();
                tr!("Works in: {panes}", panes = titles.join(", "))
            }

            (Shortages | Movements | Stops, _)
                if status.is_none_or(|now| now.short_soon.is_none()) =>
            {
                tr!("this workspace does not look ahead; add `projection` to config/signalbox.yaml")
            }
            _ if self.lacks_subject(action) => tr!("Nothing is selected."),
            (CancelRun, _) if self.run_under_way().is_none() => tr!("No run is under way here."),
            (ShowPlan, _) if self.data.trace.shown.is_none() => tr!("Nothing is selected."),
            (Approve | Reject, _) if is_refused => tr!("This run does not wait for your approval."),
            (SettleDone | SettleNotDone, _) if is_refused => tr!("This run's outcome is known."),
            (Retry, _) if is_refused => tr!("This run cannot be retried."),
            (MarkSeen, _) if !self.selected_alert().is_some_and(is_awaited) => {
                tr!("This alert awaits no action.")
            }
            (Reset, _) if !status.is_some_and(|status| status.resettable) => {
                tr!("Only a workspace of mock backends and seed data can be reset.")
            }
            (Refresh, _) if self.refresh.is_some() => tr!("A refresh is under way."),
            (DropSlot, _) if self.is_streaming() => tr!(
                "The stream would make the slot again. Press {key} for batch first.",
                key = self.settings.keymap.label(SwitchSync)
            ),
            (Tour, _) if !self.offers_tour() => {
                tr!("The tour needs the demo workspace: run `signalbox demo`.")
            }
            (EndTour | TourBack, _) if !self.tour.running => tr!("No tour is running."),
            _ => return None,
        };
        Some(reason)
    }

    fn lacks_subject(&self, action: Action) -> bool {
        use Action::*;
        let has_rows =
            |pane| self.data.nav(pane).map_or(self.reveal.shown > 0, |nav| nav.matched > 0);
        match action {
            Handle | EditBindings | Snooze | Assign | Note => {
                self.marks.is_empty() && !has_rows(self.view.list())
            }
            Expand => !has_rows(self.focus),
            OpenRuns if self.focus == Pane::Calls => !has_rows(Pane::Calls),
            Undo => !has_rows(Pane::History),
            Mark | MarkRange | MarkAll | InvertMarks | OpenRuns | CandidatesAt | Decide
            | Versions | Publish | Retire | Rollback | Compare | Mend | Walk | ChangeOrder
            | ChaseOrder | RushOrder | AmendOrder | CancelOrder | ReceiveOrder | Movements
            | Stops => !has_rows(self.view.list()),
            _ => false,
        }
    }

    pub fn perform(&mut self, action: Action) {
        use Action::*;
        if let Some(reason) = self.unavailable(action) {
            return self.tell(Tone::Warn, reason);
        }
        let takes_marks = matches!(action, Handle | EditBindings | Snooze | Assign | Note | Decide)
            || action.decision().is_some();
        let is_filtered = self.data.nav(self.view.list()).is_some_and(|nav| !nav.filter.is_empty());
        if takes_marks && is_filtered && !self.marks.is_empty() {
            return self.ask_about_hidden_marks(action);
        }
        self.carry_out(action);
    }

    fn carry_out(&mut self, action: Action) {
        use Action::*;
        match action {
            Handle => self.handle(),
            HandleAll => self.handle_all(),
            Snooze => self.snooze(self.targets()),
            MarkSeen => {
                self.selected_target().into_iter().for_each(|target| self.mark_seen(target))
            }
            Assign => self.assign(),
            Note => self.note(),
            Ask => super::dialogs::ask::AskPane::open(self),
            FollowRuns => self.toggle_following(),
            Jump => self.jump(),
            Mend => self.mend(),
            Report => self.report(),
            Replay => self.replay(),
            Handover => self.handover(),
            Sort => self.choose_order(),
            Reverse => self.rearrange_alerts(|alerts| alerts.reverse = !alerts.reverse),
            Group if self.view == View::Orders => self.regroup_orders(),
            ShowResolved if self.view == View::Orders => self.order_book.all = !self.order_book.all,
            Group => self.choose_grouping(),
            ShowResolved => self.arrangement.resolved_too = !self.arrangement.resolved_too,
            NotEvaluated => self.list_not_evaluated(),
            Pause => self.toggle_pause(),
            DispatchOnce => self.dispatch_once(),

            Mark => self.toggle_mark(),
            MarkRange => self.mark_many(Marking::Range),
            MarkAll => self.mark_many(Marking::All),
            InvertMarks => self.mark_many(Marking::Invert),

            Decide | Approve | Reject | Retry | SettleDone | SettleNotDone
                if !self.marks.is_empty() =>
            {
                self.decide_marked(action);
            }
            Decide if self.offer_ways_out() => {}
            Decide | Approve | Reject | Retry | SettleDone | SettleNotDone => {
                self.selected_run().cloned().into_iter().for_each(|run| self.decide(action, run));
            }
            CancelRun => self.cancel_run(),
            ShowPlan => self.show_plan(),
            ShowPrompt => self.show_prompt(),
            Expand => self.expand(),
            OpenRuns => self.open_runs(),

            ChangeOrder | ChaseOrder | RushOrder | AmendOrder | CancelOrder | ReceiveOrder => {
                let order = self.data.orders.selected().cloned();
                order.into_iter().for_each(|order| self.change_order(action, order));
            }
            AddOrder => self.add_order(),

            Shortages => self.list_shortages(),
            Movements => {
                self.selected_target().into_iter().for_each(|part| self.show_movements(part))
            }
            Stops => self.selected_target().into_iter().for_each(|part| self.show_stops(part)),

            EditBindings => self.edit_bindings(),
            BindWhere => self.bind_where(false),
            StandingRoutes => self.standing_routes(),
            Undo => self.undo(),
            ChooseType => self.choose_bound_type(),
            CandidatesAt => self.candidates_at(),

            Walk => self.walk_from_selection(),
            WalkOn => self.walk_on(),

            Versions | Publish | Retire | Rollback => self.change_skill(action),
            AddSkills => self.add_skills(),
            UpgradeSkills => self.upgrade_skills(),

            Refresh => self.take_snapshot(),
            SwitchSync => self.switch_sync(),
            Polling => self.switch_to_polling(),
            DropSlot => self.drop_slot(),
            Compare => self.toggle_comparison(),
            Import => self.import(),
            Check => self.check(),
            VerifyAudit => self.verify_audit(),
            ExportAudit => self.export_audit(),
            Backup => self.backup(),
            Prune => self.prune(),
            Reset => self.reset(),

            ShowAlerts | ShowQueue | ShowRuns | ShowBindings | ShowSkills | ShowNetwork
            | ShowSnapshots | ShowAudit | ShowOverview | ShowOrders => {
                if let Some((view, _)) = View::TABS.iter().find(|(_, opener)| *opener == action) {
                    self.show(*view);
                }
            }
            NextView => self.show(neighbour(&View::TABS.map(|(view, _)| view), self.view, 1)),
            PreviousView => self.show(neighbour(&View::TABS.map(|(view, _)| view), self.view, -1)),
            Down | Up | PageDown | PageUp | Top | Bottom => {
                let page = Regions::of(self).pane(self.focus).map_or(1, list_rows);
                self.move_in(self.focus, action.distance(page).unwrap_or(0));
            }
            Next => self.focus = neighbour(self.view.panes(), self.focus, 1),
            Previous => self.focus = neighbour(self.view.panes(), self.focus, -1),
            Zoom => self.zoomed = !self.zoomed,
            Back => self.back(),
            Confirm | Choose | Decline | EditInputs | TakeAdvice | FollowCall | BindHere
            | RefreshHere | DropLine | Again | Export => {}

            Filter => self.start_filter(),
            Details => self.detailed = !self.detailed,
            Copy => self.copy(),
            Messages => self.show_messages(),
            Palette => self.open_palette(),
            Help => self.open_help(),
            Tour if self.tour.running => self.tour.nudges += 1,
            Tour => self.start_tour(),
            TourBack => self.tour.steps_back += 1,
            EndTour => self.end_tour(),
            SwitchTheme => {
                let scheme = &mut self.settings.theme.scheme;
                *scheme = if *scheme == Scheme::Dark { Scheme::Light } else { Scheme::Dark };
            }
            SwitchLanguage => {
                self.effects.push(Effect::SwitchLanguage);
                self.invalidate();
            }
            SwitchMouse => {
                self.settings.mouse = !self.settings.mouse;
                self.effects.push(Effect::CaptureMouse(self.settings.mouse));
                let news = if self.settings.mouse {
                    tr!("The mouse works the console.")
                } else {
                    tr!("The mouse selects text.")
                };
                self.tell(Tone::Accent, news);
            }
            Quit => self.effects.push(Effect::Quit),
        }
    }

    pub fn show(&mut self, view: View) {
        if view != self.view {
            let first_alert = self.data.alerts.selected().map(|alert| alert.target());
            self.walk = super::walk::Walk::from(self.selected_target().or(first_alert));
            self.spotlight = None;
            self.followed_run = None;
            self.marks.clear();
            self.scroll.clear();
            (self.last_mark, self.zoomed) = (None, false);
            self.set_run_scope(None);
            // Each view shows other calls in the same pane.
            self.data.calls.nav.filter.clear();
            self.data.calls.nav.rearrange(true);
        }
        (self.view, self.focus, self.filter_input) = (view, view.list(), None);
    }

    pub fn show_runs(&mut self, scope: RunScope) {
        self.show(View::Runs);
        self.set_run_scope(Some(scope));
    }

    fn set_run_scope(&mut self, scope: Option<RunScope>) {
        if scope.is_some() || self.run_scope.is_some() {
            self.data.runs.nav.filter.clear();
            self.data.runs.nav.rearrange(scope.is_some());
        }
        self.run_scope = scope;
    }

    fn start_filter(&mut self) {
        if self.data.nav(self.focus).is_none() {
            self.focus = self.view.list();
        }
        let filter = self.data.nav(self.focus).map_or("", |nav| &nav.filter);
        self.filter_input =
            Some(Field::new(filter).placeholder(&tr!("words, field=value, !not, ~fuzzy, /regex")));
    }

    /// One layer for each press, the most recent kind first.
    fn back(&mut self) {
        self.toast = None;
        if let Some(refresh) = self.refresh.take() {
            self.cancel(refresh);
            self.invalidate();
            self.tell(Tone::Warn, tr!("Refresh cancelled."));
        } else if !self.marks.is_empty() {
            self.marks.clear();
        } else if self.data.nav(self.focus).is_some_and(|nav| !nav.filter.is_empty()) {
            self.set_filter(String::new());
        } else if self.focus == Pane::Graph && !self.walk.trail.is_empty() {
            self.walk.step_back();
        } else if self.zoomed {
            self.zoomed = false;
        } else if self.focus != self.view.list() {
            self.focus = self.view.list();
        } else if self.run_scope.is_some() {
            self.set_run_scope(None);
        } else if self.view == View::Snapshots && self.compared_snapshot.is_some() {
            self.compared_snapshot = None;
        } else if self.view != View::Alerts {
            self.show(View::Alerts);
        } else {
            self.tour.invited = true;
        }
    }
}

fn neighbour<T: Copy + PartialEq>(ring: &[T], of: T, by: isize) -> T {
    let place = ring.iter().position(|item| *item == of).unwrap_or(0);
    ring[(place as isize + by).rem_euclid(ring.len() as isize) as usize]
}
