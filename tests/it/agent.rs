//! The agent's work around the governed loop, most of it with skills that others wrote.

mod action_types;
mod choosing;
mod evidence;
mod finding;
mod from_words;
mod instructions;
mod shift;
