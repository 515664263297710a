//! Bounds an expression's work and its result, since the evaluator cannot be stopped once it runs.
//!
//! The bound is an estimate made before the expression runs. It does not see a list that the
//! expression makes itself, as `split` does, so it guards against mistakes and not against an
//! author who means harm.

use std::sync::LazyLock;

use regex::Regex;
use zen_expression::Variable;
use zen_expression::compiler::Opcode;

use crate::support::words::{Text, text, tr};

const MAX_NESTING: usize = 64;
const MAX_BESIDE_RANGE: usize = 14;
const MAX_ASSIGNMENTS: usize = 8;
const MAX_STEPS: usize = 1_000_000;
const MAX_RESULT: usize = 64 << 20;
/// About what a value takes as JSON in memory, beside its text.
const VALUE_BYTES: usize = 128;

/// Before parsing, whose time grows quickly with depth.
pub fn check_nesting(unquoted: &str) -> Result<(), String> {
    let step = |depth: &mut usize, c| {
        *depth = (*depth + usize::from("([{".contains(c)))
            .saturating_sub(usize::from(")]}".contains(c)));
        Some(*depth)
    };
    match unquoted.chars().scan(0, step).any(|depth| depth > MAX_NESTING) {
        true => Err(tr!(
            "the expression nests deeper than the limit of {limit}; split it with `let`",
            limit = MAX_NESTING
        )),
        false => Ok(()),
    }
}

/// Where there is a range, the parser tries each bracket as one before it reads it again, so each can double its time.
pub fn check_ranges(text: &str) -> Result<(), String> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r"(?<plain>[\[(] *[-\w.]+? *\.\. *[-\w.]+ *[\])])";
        let keyword = r"\b(?:in|not|and|or)";
        // A range may also open with a closing bracket, as in `]0..1[`.
        let bracket = format!(
            r"(?<bracket>(?:{keyword})?[(\[]|(?:{keyword}|\w[(\[]|[-+*/%^<>=!?:,;{{])\s*[\])}}])"
        );
        Regex::new(&format!(r#""[^"]*"|'[^']*'|(?:\bin)?{plain}|{bracket}|\w[(\[]|(?<range>\.\.)"#))
            .expect("a fixed pattern")
    });
    let count = |name| PART.captures_iter(text).filter(|part| part.name(name).is_some()).count();
    let ranges = count("range") + count("plain");
    if ranges > 0 && count("range") + count("bracket") > MAX_BESIDE_RANGE {
        return Err(tr!(
            "an expression with a range has a limit of {limit} other brackets; split it with `let`",
            limit = MAX_BESIDE_RANGE
        ));
    }
    match ranges > 0 && unpaired_brackets(text) > 2 * ranges {
        true => {
            Err(tr!("a bracket in the expression has no partner; add it, or remove the stray one"))
        }
        false => Ok(()),
    }
}

fn unpaired_brackets(text: &str) -> usize {
    let step = |(open, stray), c| match c {
        '(' | '[' | '{' => (open + 1, stray),
        ')' | ']' | '}' if open == 0 => (0, stray + 1),
        ')' | ']' | '}' => (open - 1, stray),
        _ => (open, stray),
    };
    let (open, stray) = super::QUOTED.replace_all(text, "").chars().fold((0, 0), step);
    open + stray
}

#[derive(Clone, Debug, Default)]
pub struct Loops {
    /// How many `map`, `filter` and the like stand inside each other.
    depth: u32,
    /// Of the lists and ranges that are written in it.
    longest: usize,
}

impl Loops {
    pub fn of(code: &[Opcode]) -> Result<Self, String> {
        if code.iter().filter(|step| **step == Opcode::AssignedObjectStep).count() > MAX_ASSIGNMENTS
        {
            return Err(tr!(
                "the expression is over the limit of {limit} assignments; use `let`",
                limit = MAX_ASSIGNMENTS
            ));
        }
        let (mut loops, mut open) = (Self::default(), 0);
        for (at, step) in code.iter().enumerate() {
            let written = match (&code[..at], step) {
                (_, Opcode::Begin | Opcode::End) => {
                    open = if *step == Opcode::Begin { open + 1 } else { open - 1 };
                    0
                }
                ([.., Opcode::PushNumber(length)], Opcode::Array) => {
                    (*length).try_into().unwrap_or(0)
                }
                (before, Opcode::Interval { .. }) if code.get(at + 1) != Some(&Opcode::In) => {
                    range_length(before)?
                }
                _ => 0,
            };
            (loops.depth, loops.longest) = (loops.depth.max(open), loops.longest.max(written));
        }
        loops.allow(&Variable::Null).map(|()| loops).map_err(|why| why.to_string())
    }

    /// One loop over the data takes no longer than reading it did.
    pub fn allow(&self, read: &Variable) -> Result<(), Text> {
        let in_data = if self.depth > 1 { longest_list(read) } else { 0 };
        let (longest, depth) = (self.longest.max(in_data), self.depth);
        match longest.saturating_pow(depth) > MAX_STEPS {
            true => Err(text!(
                "loops {depth} deep over {longest} items are over the limit of {limit} steps",
                depth,
                longest,
                limit = MAX_STEPS
            )),
            false => Ok(()),
        }
    }
}

/// `before` ends with the code for its bounds. One that runs to a `len(...)` is as long as something in the data.
fn range_length(before: &[Opcode]) -> Result<usize, String> {
    let is_len = |step: &Opcode| matches!(step, Opcode::CallFunction { kind, .. } if kind.to_string() == "len");
    match before {
        [.., Opcode::PushNumber(from), Opcode::PushNumber(to)] => {
            Ok(to.saturating_sub(*from).abs().try_into().unwrap_or(usize::MAX))
        }
        [.., last] | [.., last, Opcode::PushNumber(_), Opcode::Subtract] if is_len(last) => Ok(0),
        _ => Err(tr!(
            "a range to loop over must end at a plain number or a `len(...)`, so that its length has a limit"
        )),
    }
}

fn longest_list(value: &Variable) -> usize {
    match value {
        Variable::Array(items) => {
            items.borrow().iter().map(longest_list).fold(items.borrow().len(), usize::max)
        }
        Variable::Object(fields) => fields.borrow().values().map(longest_list).max().unwrap_or(0),
        _ => 0,
    }
}

/// A result shares its parts until it becomes JSON, so a few `let` names could double it into gigabytes.
pub fn check_result(result: &Variable) -> Result<(), String> {
    fn left_after(room: usize, value: &Variable) -> Option<usize> {
        let room = room.checked_sub(VALUE_BYTES)?;
        match value {
            Variable::String(text) => room.checked_sub(text.len()),
            Variable::Array(items) => items.borrow().iter().try_fold(room, left_after),
            Variable::Object(fields) => {
                fields.borrow().iter().map(|(_, field)| field).try_fold(room, left_after)
            }
            _ => Some(room),
        }
    }
    left_after(MAX_RESULT, result)
        .map(drop)
        .ok_or_else(|| format!("the result is over the limit of {} MiB", MAX_RESULT >> 20))
}
