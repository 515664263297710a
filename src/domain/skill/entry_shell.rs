//! KWeaver's way to make a skill runnable: an `Entry shell:` line in SKILL.md, read here as a contract.

use std::sync::LazyLock;

use regex::Regex;

use super::command_line::Slot;
use super::{Action, CommandLine, Contract, Input, Origin, Package};
use crate::config::{DEFAULT_BACKEND, Vars};
use crate::domain::bkn::Kind;
use crate::support::words::tr;

const SCRIPT_ENDINGS: [&str; 4] = [".py", ".js", ".ts", ".sh"];

/// None if `body` has no such line. Otherwise its index among the lines, and its contract or what to mend.
pub fn read(
    body: &str,
    package: &Package,
    vars: &Vars,
) -> Option<(usize, Result<Contract, String>)> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^[\s#*_>-]*entry[ _]shell[\s*_]*(?:[:：][*_]*|$)(.*)$")
            .expect("a fixed pattern")
    });
    let lines: Vec<&str> = body.lines().collect();
    let (index, found) =
        lines.iter().enumerate().find_map(|(index, line)| Some((index, LABEL.captures(line)?)))?;
    let command = command(&found[1], &lines[index + 1..]);
    Some((index, CommandLine::parse(&command, vars).and_then(|line| contract(line, package))))
}

/// The first thing after the label: a code span, a plain line, or a fenced block, which a line may introduce.
fn command(beside: &str, below: &[&str]) -> String {
    let is_fence =
        |line: &str| ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
    let unwrapped = |line: &str| {
        line.strip_prefix('`').and_then(|span| span.split('`').next()).unwrap_or(line).to_owned()
    };
    let section = || below.iter().map(|line| line.trim()).take_while(|line| !line.starts_with('#'));
    let first = std::iter::once(beside.trim())
        .chain(section())
        .find(|line| !line.is_empty())
        .unwrap_or_default();
    let leads_to_block = is_fence(first) || first.ends_with([':', '：']);
    match section().position(is_fence).filter(|_| leads_to_block) {
        Some(fence) => {
            let block = below[fence + 1..].iter().copied().take_while(|line| !is_fence(line));
            block.filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
        }
        None => unwrapped(first),
    }
}

fn contract(line: CommandLine, package: &Package) -> Result<Contract, String> {
    let script = line.fixed_arguments().find(|word| !word.starts_with('-')).filter(|word| {
        !word.starts_with('/')
            && !word.contains(' ')
            && SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending))
    });
    if let Some(missing) =
        script.filter(|script| package.file(script.trim_start_matches("./")).is_none())
    {
        return Err(tr!("the package has no file {missing}; add it, or mend the name", missing));
    }
    let mut inputs: Vec<Input> = Vec::new();
    for slot in line.slots() {
        if !inputs.iter().any(|input| input.name == slot.input) {
            inputs.push(input(slot));
        }
    }
    let backend = Some(DEFAULT_BACKEND.to_owned());
    Ok(Contract { inputs, backend, ..Contract::of(Action::EntryShell(line)) })
}

fn input(Slot { input, label }: &Slot) -> Input {
    let kind = match label.to_lowercase().as_str() {
        "integer" | "int" => Kind::Integer,
        "decimal" | "float" => Kind::Decimal,
        _ => Kind::Text,
    };
    let origin = Origin::Slot { label: label.clone() };
    Input { name: input.clone(), kind, origin, min: None, max: None, choices: Vec::new() }
}
