//! Theme, mouse and keys: from the environment, then the workspace, then a personal file, then flags.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::action::{ACTIONS, Action};
use super::keys::{Key, Keymap};
use super::look::theme::{Scheme, Theme};
use crate::domain::protocol::Problem;
use crate::support::words::{suggest, tr};
use crate::support::yaml::{Document, Node};

const WORKSPACE_FILE: &str = "config/console.yaml";

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "console")]
#[command(next_help_heading = "Console")]
pub struct Options {
    /// Colours; mono where NO_COLOR is set
    #[arg(long, value_enum)]
    theme: Option<Scheme>,
    /// Leave the mouse to the terminal, for selecting text
    #[arg(long)]
    no_mouse: bool,
    /// Your own keys and theme, read after the workspace's config/console.yaml
    #[arg(long, value_name = "FILE", env = "SIGNALBOX_CONSOLE")]
    settings: Option<PathBuf>,
}

impl Options {
    pub fn or(self, other: Self) -> Self {
        Self {
            theme: self.theme.or(other.theme),
            no_mouse: self.no_mouse || other.no_mouse,
            settings: self.settings.or(other.settings),
        }
    }
}

pub struct Settings {
    pub theme: Theme,
    pub mouse: bool,
    /// The time between two steps of a new trace.
    pub pace: Duration,
    pub keymap: Keymap,
}

impl Default for Settings {
    fn default() -> Self {
        let theme = Theme { scheme: Scheme::Dark, accent: None, true_colour: true };
        Self { theme, mouse: true, pace: Duration::from_millis(80), keymap: Keymap::default() }
    }
}

impl Settings {
    pub fn load(workspace: &Path, options: &Options) -> Result<Self> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let mut settings = Self::default();
        settings.theme.true_colour =
            cfg!(windows) || matches!(&*variable("COLORTERM"), "truecolor" | "24bit");
        if matches!(variable("COLORFGBG").rsplit(';').next(), Some("7" | "15")) {
            settings.theme.scheme = Scheme::Light;
        }
        let mut problems = settings.read_workspace(workspace);
        if let Some(path) = &options.settings {
            problems.extend(settings.read_file(path, &path.display().to_string()));
        }
        Problem::refuse(&problems)?;
        let no_colour = (!variable("NO_COLOR").is_empty()).then_some(Scheme::Mono);
        settings.theme.scheme = options.theme.or(no_colour).unwrap_or(settings.theme.scheme);
        settings.mouse &= !options.no_mouse;
        Ok(settings)
    }

    pub fn read_workspace(&mut self, workspace: &Path) -> Vec<Problem> {
        let path = workspace.join(WORKSPACE_FILE);
        if path.exists() { self.read_file(&path, WORKSPACE_FILE) } else { Vec::new() }
    }

    fn read_file(&mut self, path: &Path, name: &str) -> Vec<Problem> {
        match std::fs::read_to_string(path) {
            Ok(text) => self.read(name, &text),
            Err(error) => vec![Problem::error(name, 1, tr!("cannot be read: {error}", error))],
        }
    }

    pub fn read(&mut self, name: &str, text: &str) -> Vec<Problem> {
        let document = match Document::parse(name, text) {
            Ok(document) => document,
            Err(problem) => return vec![problem],
        };
        let root = document.root();
        root.only_keys(&["theme", "accent", "mouse", "pace", "keys"]);
        self.theme.scheme =
            root.get("theme").and_then(|node| node.parse()).unwrap_or(self.theme.scheme);
        self.theme.accent = root.get("accent").and_then(|node| colour(&node)).or(self.theme.accent);
        self.mouse = root.get("mouse").and_then(|node| node.parse()).unwrap_or(self.mouse);
        self.pace = root.get("pace").and_then(|node| node.duration()).unwrap_or(self.pace);
        if let Some(keys) = root.get("keys") {
            self.read_keys(&keys);
        }
        document.into_problems()
    }

    fn read_keys(&mut self, keys: &Node) {
        let mut rebound: Vec<(Action, Node)> = Vec::new();
        for (name, node) in keys.entries() {
            let Some(spec) = ACTIONS.iter().find(|spec| spec.name == name) else {
                let remedy = suggest(&name, ACTIONS.iter().map(|spec| spec.name));
                node.problem(tr!("unknown action `{name}`; {remedy}", name, remedy));
                continue;
            };
            let is_list = node.json().is_some_and(|value| value.is_array());
            let items = if is_list { node.items() } else { vec![node.clone()] };
            let keys = items.iter().filter_map(|item| item.accept(item.text()?.parse::<Key>()));
            self.keymap.rebind(spec.action, keys.collect());
            rebound.push((spec.action, node));
        }
        // Only now, so that two actions may trade keys.
        let chosen: Vec<Action> = rebound.iter().map(|(action, _)| *action).collect();
        self.keymap.give_way_to(&chosen);
        for (action, node) in rebound {
            if self.keymap.keys(action).contains(&Key::INTERRUPT) {
                node.problem(tr!("`ctrl-c` always quits; choose another key"));
            } else if let Some((key, other)) = self.keymap.clash(action) {
                let other = other.spec().name;
                node.problem(tr!(
                    "`{key}` is also the key of `{other}`; rebind one of them",
                    key,
                    other
                ));
            }
        }
    }
}

fn colour(node: &Node) -> Option<u32> {
    let text = node.text()?;
    let digits = text.strip_prefix('#').filter(|digits| digits.len() == 6);
    let rgb = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
    node.accept(rgb.ok_or_else(|| tr!("expected a colour in quotes, such as \"#ff7b86\"")))
}
