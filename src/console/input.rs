//! Sends each key, paste and click to whatever has the keyboard.

use crossterm::event::KeyCode;
use ratatui::layout::Position;

use super::action::Action;
use super::app::App;
use super::chrome::{self, Button};
use super::data::Data;
use super::dialogs::Flow;
use super::event::{Effect, Input};
use super::keys::Key;
use super::panes;
use super::view::{Pane, Regions};

impl App {
    pub(super) fn receive(&mut self, input: Input) {
        if matches!(input, Input::Key(Key::INTERRUPT)) {
            self.effects.push(Effect::Quit);
        } else {
            self.typed_ahead.push_back(input);
        }
    }

    pub(super) fn replay_typed_ahead(&mut self) {
        while self.typed_ahead.front().is_some_and(|input| !self.must_wait(input)) {
            match self.typed_ahead.pop_front() {
                Some(Input::Click(at)) => self.click(at),
                Some(Input::Wheel(at, by)) => self.wheel(at, by),
                Some(input) => self.type_in(&input),
                None => {}
            }
            self.follow();
        }
    }

    /// A quick typist's key must not act on the row that a filter is about to replace.
    fn must_wait(&self, input: &Input) -> bool {
        if self.opening.is_some() {
            return true;
        }
        let Input::Key(key) = input else { return false };
        let list_has_keys = self.dialogs.is_empty() && self.filter_input.is_none();
        let action = self.settings.keymap.action(*key, Some(self.focus));
        let needs_rows = action.is_some_and(|action| !action.ignores_rows());
        let Data { neighbourhood, candidates, skill, .. } = &self.data;
        let is_on_the_way = self.focus == Pane::Graph
            && [&neighbourhood.fetch, &candidates.fetch, &skill.fetch]
                .iter()
                .any(|fetch| fetch.is_in_flight());
        let is_catching_up =
            self.data.nav(self.view.list()).is_some_and(|nav| nav.is_catching_up());
        list_has_keys && needs_rows && (is_on_the_way || is_catching_up)
    }

    fn type_in(&mut self, input: &Input) {
        let consumed = match self.dialogs.last() {
            Some(layer) => self.with_layer(layer.ticket, |dialog, app| dialog.type_in(input, app)),
            None => self.type_filter(input),
        };
        let pane = self.dialogs.is_empty().then_some(self.focus);
        if let (false, Input::Key(key)) = (consumed, input)
            && let Some(action) = self.settings.keymap.action(*key, pane)
        {
            self.act(action);
        }
    }

    /// Gives an action to the top dialog, or else to the pane in focus.
    pub(super) fn act(&mut self, action: Action) {
        let Some(layer) = self.dialogs.last() else { return self.perform(action) };
        let ticket = layer.ticket;
        if self.with_layer(ticket, |dialog, app| dialog.act(action, app)) {
            return;
        }
        match action.distance(usize::from(self.screen.height / 2)) {
            Some(by) => self.scroll_dialog(by),
            None if matches!(action, Action::Back | Action::Decline) => {
                self.with_layer(ticket, |_, _| Flow::Close);
            }
            None if action == Action::Details => self.perform(action),
            None => {}
        }
    }

    fn type_filter(&mut self, input: &Input) -> bool {
        let Some(mut field) = self.filter_input.take() else { return false };
        match input {
            Input::Key(Key { code: KeyCode::Enter, .. }) => return true,
            Input::Key(Key { code: KeyCode::Esc, .. }) => {
                self.set_filter(String::new());
                return true;
            }
            Input::Key(Key { code: KeyCode::Down, .. }) => self.move_in(self.focus, 1),
            Input::Key(Key { code: KeyCode::Up, .. }) => self.move_in(self.focus, -1),
            _ if field.edit(input) => self.set_filter(field.text()),
            _ => {}
        }
        self.filter_input = Some(field);
        true
    }

    pub(super) fn set_filter(&mut self, filter: String) {
        if let Some(nav) = self.data.nav_mut(self.focus) {
            nav.rearrange(!filter.is_empty());
            nav.filter = filter;
        }
        self.last_mark = None;
    }

    fn click(&mut self, at: Position) {
        let regions = Regions::of(self);
        let pressed =
            |buttons: Vec<Button>| buttons.into_iter().find(|button| button.area.contains(at));
        if !self.dialogs.is_empty() {
            if let Some(key) = pressed(self.dialog_buttons()).and_then(|button| button.key) {
                self.type_in(&Input::Key(key));
            }
            return;
        }
        let was_filtering = self.filter_input.take().is_some();
        let hints = if was_filtering { Vec::new() } else { chrome::hints(self, regions.footer) };
        if let Some(key) = pressed(chrome::tabs(self, regions.tabs))
            .or(pressed(hints))
            .and_then(|button| button.key)
        {
            return self.type_in(&Input::Key(key));
        }
        let mut panes = regions.panes.iter().filter(|(pane, _)| self.view.panes().contains(pane));
        let Some(&(pane, area)) = panes.find(|(_, area)| area.contains(at)) else { return };
        let item = panes::panel(self, pane, area).item_at(area, at.y);
        self.focus = pane;
        match (item, self.data.nav(pane)) {
            (Some(item), Some(nav)) => self.move_in(pane, item as isize - nav.cursor as isize),
            (Some(item), None) if pane == Pane::Graph => self.walk.cursor = item,
            (Some(item), None) => self.reveal.cursor = item,
            (None, _) => {}
        }
    }

    fn wheel(&mut self, at: Position, by: isize) {
        if !self.dialogs.is_empty() {
            return self.act(if by > 0 { Action::Down } else { Action::Up });
        }
        if let Some(&(pane, _)) = Regions::of(self).panes.iter().find(|(_, area)| area.contains(at))
        {
            let has_rows = self.data.nav(pane).is_some() || pane == Pane::Trace;
            self.move_in(pane, if has_rows { by } else { 3 * by });
        }
    }

    /// Moves a list's cursor, or scrolls prose.
    pub(super) fn move_in(&mut self, pane: Pane, by: isize) {
        if pane == self.view.list() {
            self.scroll.clear();
            self.spotlight = None;
            self.followed_run = None;
        }
        if let Some(nav) = self.data.nav_mut(pane) {
            nav.step(by);
        } else if pane == Pane::Trace {
            let steps = panes::trace::steps_shown(self);
            let place = steps.partition_point(|step| *step < self.reveal.cursor);
            let place = place.saturating_add_signed(by).min(steps.len().saturating_sub(1));
            self.reveal.cursor = steps.get(place).copied().unwrap_or(0);
        } else if pane == Pane::Graph {
            let last = self.ways_on().len().saturating_sub(1);
            self.walk.cursor = self.walk.cursor.saturating_add_signed(by).min(last);
        } else if let Some(area) = Regions::of(self).pane(pane) {
            let most = panes::panel(self, pane, area).overflow(area);
            let scroll = self.scroll.entry(pane).or_default();
            *scroll = (*scroll).min(most).saturating_add_signed(by).min(most);
        }
    }
}

impl Action {
    /// How many rows it moves, if it is a motion.
    pub fn distance(self, page: usize) -> Option<isize> {
        let page = page.max(1) as isize;
        match self {
            Self::Down => Some(1),
            Self::Up => Some(-1),
            Self::PageDown => Some(page),
            Self::PageUp => Some(-page),
            Self::Bottom => Some(isize::MAX),
            Self::Top => Some(isize::MIN),
            _ => None,
        }
    }

    fn ignores_rows(self) -> bool {
        matches!(
            self,
            Self::Quit
                | Self::Back
                | Self::Filter
                | Self::Zoom
                | Self::NextView
                | Self::PreviousView
        )
    }
}
