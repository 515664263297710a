//! Keys as people write them, and which action each one means.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{ACTIONS, Action};
use super::view::Pane;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub ctrl: bool,
    pub alt: bool,
}

const NAMED: [(&str, KeyCode); 16] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("space", KeyCode::Char(' ')),
    ("tab", KeyCode::Tab),
    ("shift-tab", KeyCode::BackTab),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];

impl Key {
    /// Always quits, whatever the settings say.
    pub const INTERRUPT: Self = Self::ctrl('c');

    pub const fn ctrl(letter: char) -> Self {
        Self { code: KeyCode::Char(letter), ctrl: true, alt: false }
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let ctrl = event.modifiers.contains(KeyModifiers::CONTROL);
        let alt = event.modifiers.contains(KeyModifiers::ALT);
        // Windows reports a character typed with AltGr as having both.
        let alt_gr = ctrl
            && alt
            && matches!(event.code, KeyCode::Char(typed) if !typed.is_ascii_alphabetic());
        Self { code: event.code, ctrl: ctrl && !alt_gr, alt: alt && !alt_gr }
    }
}

impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        let mut modifiers = KeyModifiers::NONE;
        modifiers.set(KeyModifiers::CONTROL, key.ctrl);
        modifiers.set(KeyModifiers::ALT, key.alt);
        Self::new(key.code, modifiers)
    }
}

impl FromStr for Key {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (ctrl, rest) = text.strip_prefix("ctrl-").map_or((false, text), |rest| (true, rest));
        let (alt, name) = rest.strip_prefix("alt-").map_or((false, rest), |rest| (true, rest));
        let named = NAMED.iter().find(|(known, _)| *known == name);
        let function = name.strip_prefix('f').and_then(|number| number.parse().ok());
        let code = match (named, name.parse::<char>(), function) {
            (Some((_, code)), ..) => *code,
            (_, Ok(letter), _) => KeyCode::Char(letter),
            (.., Some(number @ 1..=24)) => KeyCode::F(number),
            _ => bail!("`{text}` is not a key; write one like x, X, enter, f5, ctrl-x or alt-x"),
        };
        Ok(Self { code, ctrl, alt })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.ctrl { "ctrl-" } else { "" })?;
        f.write_str(if self.alt { "alt-" } else { "" })?;
        match (NAMED.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (_, KeyCode::F(number)) => write!(f, "f{number}"),
            (_, code) => write!(f, "{code}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Keymap(HashMap<Action, Vec<Key>>);

impl Default for Keymap {
    fn default() -> Self {
        let parse = |key: &&str| key.parse().expect("the action table holds only valid keys");
        let bound = ACTIONS.iter().map(|spec| (spec.action, spec.keys.iter().map(parse).collect()));
        Self(bound.collect())
    }
}

impl Keymap {
    pub fn rebind(&mut self, action: Action, keys: Vec<Key>) {
        self.0.insert(action, keys);
    }

    /// Settings that were valid before an action had a key stay valid: that action loses the key.
    pub fn give_way_to(&mut self, chosen: &[Action]) {
        use Action::*;
        const YIELDING: [Action; 18] = [
            MarkSeen,
            FollowRuns,
            Jump,
            Copy,
            Messages,
            Details,
            Walk,
            WalkOn,
            Report,
            Handover,
            ShowOverview,
            Mend,
            TourBack,
            BindHere,
            RefreshHere,
            DropLine,
            Again,
            Export,
        ];
        for action in YIELDING.into_iter().filter(|action| !chosen.contains(action)) {
            while let Some((key, _)) = self.clash(action) {
                self.0.entry(action).or_default().retain(|bound| *bound != key);
            }
        }
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        self.0.get(&action).map_or(&[], Vec::as_slice)
    }

    /// What to tell someone to press. An action without a key is still in the palette.
    pub fn label(&self, action: Action) -> String {
        self.keys(action).first().map_or_else(|| format!(":{}", action.spec().name), Key::to_string)
    }

    pub fn action(&self, key: Key, pane: Option<Pane>) -> Option<Action> {
        let offered = ACTIONS.iter().filter(|spec| spec.scope.covers(pane));
        offered.map(|spec| spec.action).find(|action| self.keys(*action).contains(&key))
    }

    /// Another action that answers to one of this action's keys in the same place.
    pub fn clash(&self, action: Action) -> Option<(Key, Action)> {
        let rivals = ACTIONS
            .iter()
            .filter(|other| other.action != action && other.scope.overlaps(action.spec().scope));
        rivals
            .flat_map(|other| self.keys(other.action).iter().map(|key| (*key, other.action)))
            .find(|(key, _)| self.keys(action).contains(key))
    }
}
