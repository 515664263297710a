//! Recognises the scripts that come with Signalbox, by their content.

use include_dir::{Dir, include_dir};

use crate::domain::skill::{CONTRACT, INSTRUCTIONS, Invocation, Package};

static SKILLS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/skills");
const INTERPRETER: &str = "python3";

/// Whether every file is that of one shipped skill, since a script imports what lies beside it.
/// The contract and the instructions are there to be edited.
pub fn has_code_of(package: &Package) -> bool {
    let code: Vec<_> = package.files().filter(|(path, _)| !is_editable(path)).collect();
    let is_from = |skill: &Dir| {
        code.iter().all(|(path, content)| {
            SKILLS.get_file(skill.path().join(path)).is_some_and(|file| file.contents() == *content)
        })
    };
    !code.is_empty() && SKILLS.dirs().any(is_from)
}

/// Whether this starts a shipped script, and has the interpreter do nothing else.
pub fn runs(invocation: &Invocation, package: &Package) -> bool {
    let [program, script, ..] = invocation.words.as_slice() else { return false };
    program == INTERPRETER
        && invocation.environment.is_empty()
        && package.file(script).is_some()
        && !is_editable(script)
        && has_code_of(package)
}

fn is_editable(path: &str) -> bool {
    [CONTRACT, INSTRUCTIONS].contains(&path)
}
