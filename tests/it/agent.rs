//! The agent's work around the governed loop, most of it with skills that others wrote.

mod action_types;
mod briefing;
mod choosing;
mod declining;
mod evidence;
mod finding;
mod from_words;
mod instructions;
mod shift;
