//! The palette and the help: two listings of the action table, both of which run what is chosen.

use crate::console::action::{ACTIONS, Action, Scope, Spec};
use crate::console::app::App;
use crate::console::dialogs::menu::{Entry, Menu};
use crate::support::words::tr;

const RECENT_COMMANDS: usize = 5;

impl App {
    pub(super) fn open_palette(&mut self) {
        let is_command = |spec: &&Spec| !matches!(spec.scope, Scope::Everywhere | Scope::Dialogs);
        let mut specs: Vec<&Spec> = ACTIONS.iter().filter(is_command).collect();
        let recency = |action| self.recent_commands.iter().position(|recent| *recent == action);
        specs.sort_by_key(|spec| {
            (recency(spec.action).unwrap_or(usize::MAX), self.unavailable(spec.action).is_some())
        });
        let entries = specs.into_iter().map(|spec| {
            let mut entry = self.entry(spec.action, spec.name.to_owned());
            entry.aside = self.keys_of(spec.action);
            let section =
                if recency(spec.action).is_some() { tr!("Recent") } else { tr!("Commands") };
            entry.section = (!self.recent_commands.is_empty()).then_some(section);
            entry
        });
        self.open(Menu::new(tr!("Commands"), entries.collect()).searchable());
    }

    pub(super) fn open_help(&mut self) {
        let is_here =
            |spec: &Spec| matches!(spec.scope, Scope::In(panes) if panes.contains(&self.focus));
        let mut specs: Vec<&Spec> = ACTIONS.iter().collect();
        specs.sort_by_key(|spec| !is_here(spec));
        let entries = specs.into_iter().map(|spec| {
            let mut entry = self.entry(spec.action, self.keys_of(spec.action));
            entry.aside = spec.name.to_owned();
            entry.section =
                Some(if is_here(spec) { tr!("In this pane") } else { (spec.section)() });
            entry
        });
        self.open(Menu::new(tr!("Keys"), entries.collect()).searchable());
    }

    fn keys_of(&self, action: Action) -> String {
        let keys = self.settings.keymap.keys(action).iter();
        keys.map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    fn entry(&self, action: Action, label: String) -> Entry {
        let mut entry = Entry::new(label, (action.spec().summary)(), move |app| {
            app.recent_commands.retain(|recent| *recent != action);
            app.recent_commands.insert(0, action);
            app.recent_commands.truncate(RECENT_COMMANDS);
            app.perform(action);
        });
        entry.unavailable = self.unavailable(action);
        entry
    }
}
