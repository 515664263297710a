//! The command of an `Entry shell:` line: a template of words, of which only the `<slots>` can change.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::Vars;
use crate::domain::protocol::{Fields, text_of};
use crate::support::words::{Text, text, tr};

/// Stands for the run's gateway, whatever `vars` says.
pub const GATEWAY_PLACEHOLDER: &str = "{{TOOL_BACKEND_PUBLIC_URL}}";
pub const GATEWAY_VARIABLE: &str = "TOOL_BACKEND_URL";
/// These take their first argument as code, or as the name of it.
const INTERPRETERS: [&str; 9] =
    ["python", "sh", "bash", "dash", "zsh", "node", "perl", "ruby", "env"];

static SLOT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<(\w[\w-]*)>"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{ *(\w+) *\}\}"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

/// A process to start. No shell reads any of it.
#[derive(Default)]
pub struct Invocation {
    pub environment: Vec<(String, String)>,
    pub words: Vec<String>,
}

impl Invocation {
    pub fn of(words: &[String]) -> Self {
        Self { words: words.to_vec(), ..Self::default() }
    }
}

pub struct CommandLine {
    pub program: String,
    /// The assignments, then the program and its arguments.
    words: Vec<Word>,
    /// Inputs that the line does not name. Each becomes the environment variable of its name.
    pub further_variables: Vec<String>,
}

struct Word {
    /// Set for `NAME=value` before the program; the pieces are then the value.
    variable: Option<String>,
    pieces: Vec<Piece>,
}

#[derive(PartialEq)]
enum Piece {
    Text(String),
    Gateway,
    Slot(Slot),
}

#[derive(PartialEq)]
pub struct Slot {
    /// The input that fills it: `qty` for `QTY=<integer>`, and otherwise its label.
    pub input: String,
    /// What stands between the angle brackets.
    pub label: String,
}

impl CommandLine {
    pub fn parse(line: &str, vars: &Vars) -> Result<Self, String> {
        static SPACED_SLOT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<\w[\w -]*\w>"));
        let line = SPACED_SLOT.replace_all(line, |found: &Captures| found[0].replace(' ', "_"));
        let written = split(&line)?;
        let mut words = Vec::new();
        for (variable, text) in written {
            words.push(Word { variable, pieces: pieces(&text, vars)? });
        }
        let mut command = words.iter().filter(|word| word.variable.is_none());
        let program = match command.next().map(|word| word.pieces.as_slice()) {
            Some([Piece::Text(program)]) if !program.contains('/') || program.starts_with('/') => {
                python_3(program)
            }
            _ => {
                return Err(tr!(
                    "start the command with an installed program, as in `python scripts/x.py`"
                ));
            }
        };
        let family = program
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches(|c: char| !c.is_alphabetic());
        let is_option = |word: &&Word| matches!(word.pieces.as_slice(), [Piece::Text(text)] if text.starts_with('-'));
        let code = command.find(|word| !is_option(word)).filter(|_| INTERPRETERS.contains(&family));
        if let Some(slot) = code.and_then(|word| word.slots().next()) {
            return Err(tr!(
                "`<{slot}>` would choose the code to run; name a script, and pass it that",
                slot = slot.label
            ));
        }
        let mut line = Self { program: program.to_owned(), words, further_variables: Vec::new() };
        line.name_slots_after_their_variables();
        Ok(line)
    }

    /// So `QTY=<integer> DAYS=<integer>` has two inputs. A name that another slot has as its label stays with that one.
    fn name_slots_after_their_variables(&mut self) {
        let labels: Vec<String> = self.slots().map(|slot| slot.label.clone()).collect();
        for word in &mut self.words {
            if let (Some(variable), [Piece::Slot(slot)]) =
                (&word.variable, word.pieces.as_mut_slice())
                && !labels.contains(&variable.to_lowercase())
            {
                slot.input = variable.to_lowercase();
            }
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.words.iter().flat_map(Word::slots)
    }

    /// The arguments that hold no slot.
    pub fn fixed_arguments(&self) -> impl Iterator<Item = &str> {
        self.arguments().filter_map(|word| match word.pieces.as_slice() {
            [Piece::Text(text)] => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether this input's value can stand at the start of an argument. Slots before it may be empty.
    pub fn begins_an_argument(&self, input: &str) -> bool {
        let mut leading = self.arguments().flat_map(|word| {
            word.pieces.iter().take_while(|piece| matches!(piece, Piece::Slot(_)))
        });
        leading.any(|piece| matches!(piece, Piece::Slot(slot) if slot.input == input))
    }

    fn arguments(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().filter(|word| word.variable.is_none()).skip(1)
    }

    pub fn invocation(&self, inputs: &Fields, gateway: &str) -> Invocation {
        let fill = |word: &Word| word.filled(inputs, gateway, &str::to_owned);
        // An address written into the line would take calls past the record.
        let keeps_gateway = |word: &&Word| {
            word.variable.as_deref() != Some(GATEWAY_VARIABLE)
                || word.pieces.starts_with(&[Piece::Gateway])
        };
        let assignments = self.words.iter().filter(keeps_gateway);
        Invocation {
            environment: assignments
                .filter_map(|word| Some((word.variable.clone()?, fill(word))))
                .chain(
                    self.further_variables
                        .iter()
                        .filter_map(|name| Some((name.clone(), text_of(inputs.get(name)?)))),
                )
                .collect(),
            words: std::iter::once(self.program.clone())
                .chain(self.arguments().map(fill))
                .collect(),
        }
    }

    /// The line with its slots filled, quoted so that a reader can tell its words apart.
    pub fn shown(&self, inputs: &Fields) -> String {
        let quote =
            |text: &str| shlex::try_quote(text).map_or_else(|_| format!("{text:?}"), String::from);
        let show = |word: &Word| {
            let name = word.variable.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
            let further =
                word.variable.as_ref().filter(|name| self.further_variables.contains(name));
            match further.and_then(|name| inputs.get(name)) {
                Some(value) => name + &quote(&text_of(value)),
                None => name + &word.filled(inputs, GATEWAY_PLACEHOLDER, &quote),
            }
        };
        self.words.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    /// What `line` puts in the slots, by input. It must be this template everywhere else.
    pub fn values_in(&self, line: &str) -> Result<Vec<(String, String)>, Text> {
        let given = split(line)?;
        let program_at = self.words.iter().position(|word| word.variable.is_none());
        let mut values = Vec::new();
        for (index, (variable, text)) in given.iter().enumerate() {
            let differs =
                || text!("it differs at `{word}`", word = variable.as_ref().unwrap_or(text));
            let word = self
                .words
                .get(index)
                .filter(|word| word.variable == *variable)
                .ok_or_else(differs)?;
            if Some(index) != program_at || python_3(text) != self.program {
                values.extend(word.values_in(text).ok_or_else(differs)?);
            }
        }
        if given.len() < self.words.len() { Err(text!("it ends too soon")) } else { Ok(values) }
    }
}

impl Word {
    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.pieces
            .iter()
            .filter_map(|piece| if let Piece::Slot(slot) = piece { Some(slot) } else { None })
    }

    /// One pass, so nothing inside a value is ever expanded. A slot with no value stays as it is written.
    fn filled(&self, inputs: &Fields, gateway: &str, spell: &dyn Fn(&str) -> String) -> String {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => spell(text),
            Piece::Gateway => gateway.to_owned(),
            Piece::Slot(Slot { input, label }) => inputs
                .get(input)
                .map_or_else(|| format!("<{label}>"), |value| spell(&text_of(value))),
        };
        self.pieces.iter().map(fill).collect()
    }

    fn values_in(&self, text: &str) -> Option<Vec<(String, String)>> {
        let part = |piece: &Piece| match piece {
            Piece::Text(text) => regex::escape(text),
            Piece::Gateway => regex::escape(GATEWAY_PLACEHOLDER),
            Piece::Slot(_) => "(.*?)".to_owned(),
        };
        let whole =
            Regex::new(&format!("(?s)^{}$", self.pieces.iter().map(part).collect::<String>()))
                .ok()?;
        let found = whole.captures(text)?;
        let values = self.slots().zip(found.iter().skip(1).flatten());
        let filled = values.filter(|(slot, value)| value.as_str() != format!("<{}>", slot.label));
        Some(filled.map(|(slot, value)| (slot.input.clone(), value.as_str().to_owned())).collect())
    }
}

/// `text` with each `{{ NAME }}` written as `{{NAME}}`.
pub fn tighten_placeholders(text: &str) -> String {
    PLACEHOLDER.replace_all(text, "{{$1}}").into_owned()
}

fn python_3(program: &str) -> &str {
    if program == "python" { "python3" } else { program }
}

/// The words of one simple command, each leading assignment cut into its name and its value.
fn split(line: &str) -> Result<Vec<(Option<String>, String)>, String> {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)^([A-Za-z_][A-Za-z0-9_]*)=(.*)$"));
    let line = line.replace("\\\n", "");
    if let Some(sign) = shell_syntax(SLOT.replace_all(line.trim(), "_").as_ref()) {
        let sign = sign.escape_debug();
        return Err(tr!(
            "`{sign}` needs a shell, and none is used; quote it, or move that part into a script",
            sign
        ));
    }
    let words = shlex::split(&line).ok_or_else(|| tr!("a quote is never closed; close it"))?;
    let mut is_leading = true;
    let cut = |word: String| {
        let assignment = ASSIGNMENT.captures(&word).filter(|_| is_leading);
        is_leading = assignment.is_some();
        assignment
            .map_or((None, word.clone()), |found| (Some(found[1].to_owned()), found[2].to_owned()))
    };
    Ok(words.into_iter().map(cut).collect())
}

/// The first character that a shell would act on, beyond quoting. shlex would pass it on as plain text.
fn shell_syntax(line: &str) -> Option<char> {
    let (mut quote, mut previous, mut chars) = (None, ' ', line.chars());
    while let Some(next) = chars.next() {
        match (quote, next) {
            (Some(open), _) if next == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(chars.next()),
            (None, '\'' | '"') => quote = Some(next),
            (None, '#') if previous.is_whitespace() => return chars.find(|later| *later == '\n'),
            (_, '$' | '`') | (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '\n') => {
                return Some(next);
            }
            _ => {}
        }
        previous = next;
    }
    None
}

/// `vars` are filled in last, so that their values are only ever text.
fn pieces(word: &str, vars: &Vars) -> Result<Vec<Piece>, String> {
    let text = |written: &str| {
        let filled = vars.fill(written);
        match PLACEHOLDER.find(&filled) {
            Some(name) => {
                Err(tr!("`{name}` has no value; give it one under `vars`", name = name.as_str()))
            }
            None => Ok((!filled.is_empty() || word.is_empty()).then_some(Piece::Text(filled))),
        }
    };
    let mut pieces = Vec::new();
    for (index, part) in word.split(GATEWAY_PLACEHOLDER).enumerate() {
        pieces.extend((index > 0).then_some(Piece::Gateway));
        let mut labels = SLOT.captures_iter(part).map(|found| found[1].to_owned());
        for between in SLOT.split(part) {
            pieces.extend(text(between)?);
            pieces.extend(
                labels.next().map(|label| Piece::Slot(Slot { input: label.clone(), label })),
            );
        }
    }
    Ok(pieces)
}

#[test]
fn fuzz() {
    let line = "TOOL_BACKEND_URL={{TOOL_BACKEND_URL}} python send.py --sku <sku> --qty=<integer> \\\n '{{A}} <a|b>'";
    let known =
        CommandLine::parse("python send.py --sku <sku> --qty=<integer>", &Vars::default()).unwrap();
    crate::support::fuzz::run(&[line, "python send.py --sku 'M 1' --qty=5"], |text| {
        let parsed = CommandLine::parse(&tighten_placeholders(text), &Vars::default());
        (
            parsed.map(|line| (line.shown(&Fields::new()), line.values_in(text))),
            known.values_in(text),
        )
    });
}
