//! Why a file was not imported, and the choices that would settle it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Blank, Dash, DateOrder, DecimalMark, Hidden, Quotes};
use crate::domain::protocol::ask;
use crate::support::words::tr;

/// An error that front ends can take apart. The command line prints it, and the console makes a menu of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ImportRefusal {
    pub file: String,
    /// The first of them, by row.
    pub faults: Vec<Fault>,
    /// How many further faults there are.
    pub more: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Fault {
    /// Null if it is about the file as a whole.
    pub row: Option<usize>,
    pub cause: String,
    /// Any one of them settles it. With none, the file must be mended.
    pub choices: Vec<Choice>,
}

/// What a person can say about a file. Each is a flag, and a change to the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Map { header: String, column: String },
    Set { column: String, value: String },
    Skip(String),
    Sheet(String),
    Encoding(String),
    Quotes(Quotes),
    Decimal(DecimalMark),
    Dates(DateOrder),
    Dash(Dash),
    Blank(Blank),
    Hidden(Hidden),
    Currency(String),
    Sum(String),
    KeepTotals,
    SkipTotals,
    NewKeys,
    KeepAbsent,
    ZeroAbsent(String),
    RemoveAbsent,
    WholeTable,
    Older,
    ShortLastLine,
    TrustFormulas,
    Unchanged(String),
}

impl Choice {
    /// As it is typed into a shell.
    pub fn flag(&self) -> String {
        let with = |flag: &str, value: &str| {
            let is_plain = value.chars().all(|c| c.is_alphanumeric() || "_-=./".contains(c));
            match shlex::try_quote(value) {
                Ok(quoted) if !is_plain => format!("{flag} {quoted}"),
                _ => format!("{flag} {value}"),
            }
        };
        match self {
            Self::Map { header, column } => with("--map", &format!("{header}={column}")),
            Self::Set { column, value } => with("--set", &format!("{column}={value}")),
            Self::Skip(header) => with("--skip", header),
            Self::Sheet(name) => with("--sheet", name),
            Self::Encoding(label) => with("--encoding", label),
            Self::Quotes(style) => with("--quotes", style.as_str()),
            Self::Decimal(mark) => with("--decimal", mark.as_str()),
            Self::Dates(order) => with("--dates", order.as_str()),
            Self::Dash(meaning) => with("--dash", meaning.as_str()),
            Self::Blank(meaning) => with("--blank", meaning.as_str()),
            Self::Hidden(treatment) => with("--hidden", treatment.as_str()),
            Self::Currency(mark) => with("--currency", mark),
            Self::Sum(column) => with("--sum", column),
            Self::KeepTotals => "--keep-totals".to_owned(),
            Self::SkipTotals => "--skip-totals".to_owned(),
            Self::NewKeys => "--new-keys".to_owned(),
            Self::KeepAbsent => "--keep-absent".to_owned(),
            Self::ZeroAbsent(column) => with("--zero-absent", column),
            Self::RemoveAbsent => "--remove-absent".to_owned(),
            Self::WholeTable => "--whole-table".to_owned(),
            Self::Older => "--older".to_owned(),
            Self::ShortLastLine => "--short-last-line".to_owned(),
            Self::TrustFormulas => "--trust-formulas".to_owned(),
            Self::Unchanged(column) => with("--unchanged", column),
        }
    }

    pub fn meaning(&self) -> String {
        match self {
            Self::Map { header, column } => tr!("`{header}` holds `{column}`", header, column),
            Self::Set { column, value } => {
                tr!("The file covers only the rows whose `{column}` is {value}", column, value)
            }
            Self::Skip(header) => tr!("Leave out the column `{header}`", header),
            Self::Sheet(name) => tr!("Read the sheet {name}", name),
            Self::Encoding(label) => tr!("The text is in the encoding {label}", label),
            Self::Quotes(Quotes::Double) => tr!("A quoted value may take several lines"),
            Self::Quotes(Quotes::Backslash) => tr!("A quote inside a value follows a backslash"),
            Self::Quotes(Quotes::None) => tr!("Quotes are ordinary characters, such as inch marks"),
            Self::Decimal(DecimalMark::Point) => tr!("The decimal mark is a point, as in 1,234.5"),
            Self::Decimal(DecimalMark::Comma) => tr!("The decimal mark is a comma, as in 1.234,5"),
            Self::Dates(DateOrder::DayFirst) => tr!("The day comes first, as in 31/01/2026"),
            Self::Dates(DateOrder::MonthFirst) => tr!("The month comes first, as in 01/31/2026"),
            Self::Dash(Dash::Zero) => tr!("A dash means 0"),
            Self::Dash(Dash::Blank) => tr!("A dash is a blank cell"),
            Self::Blank(Blank::Keep) => tr!("A blank cell leaves the known value as it is"),
            Self::Blank(Blank::Zero) => tr!("A blank figure means 0"),
            Self::Blank(Blank::Clear) => tr!("A blank cell clears the known value"),
            Self::Hidden(Hidden::Skip) => tr!("Leave out hidden rows and columns"),
            Self::Hidden(Hidden::Read) => tr!("Read hidden rows and columns too"),
            Self::Currency(mark) => tr!("Take sums in {mark} as they are, unconverted", mark),
            Self::Sum(column) => tr!("Add up `{column}` over the rows of one key", column),
            Self::KeepTotals => tr!("Such rows are data"),
            Self::SkipTotals => tr!("Such rows are totals, to be left out"),
            Self::NewKeys => tr!("Such keys are new rows"),
            Self::KeepAbsent => tr!("Absent rows keep their values"),
            Self::ZeroAbsent(column) => tr!("Set `{column}` to 0 in the absent rows", column),
            Self::RemoveAbsent => tr!("Delete the absent rows"),
            Self::WholeTable => tr!("The file covers the whole table"),
            Self::Older => tr!("Write the older figures over the newer ones"),
            Self::ShortLastLine => tr!("The file is complete as it stands"),
            Self::TrustFormulas => tr!("The saved results of formulas are right"),
            Self::Unchanged(column) => tr!("The table's `{column}` is up to date", column),
        }
    }

    pub fn apply_to(self, request: &mut ask::Import) {
        match self {
            Self::Map { header, column } => request.map.push((header, column)),
            Self::Set { column, value } => request.set.push((column, value)),
            Self::Skip(header) => request.skip.push(header),
            Self::Sheet(name) => request.sheet = Some(name),
            Self::Encoding(label) => request.encoding = Some(label),
            Self::Quotes(style) => request.quotes = Some(style),
            Self::Decimal(mark) => request.decimal = Some(mark),
            Self::Dates(order) => request.dates = Some(order),
            Self::Dash(meaning) => request.dash = Some(meaning),
            Self::Blank(meaning) => request.blank = Some(meaning),
            Self::Hidden(treatment) => request.hidden = Some(treatment),
            Self::Currency(mark) => request.currency.push(mark),
            Self::Sum(column) => request.sum.push(column),
            Self::KeepTotals => request.keep_totals = true,
            Self::SkipTotals => request.skip_totals = true,
            Self::NewKeys => request.new_keys = true,
            Self::KeepAbsent => request.keep_absent = true,
            Self::ZeroAbsent(column) => request.zero_absent.push(column),
            Self::RemoveAbsent => request.remove_absent = true,
            Self::WholeTable => request.whole_table = true,
            Self::Older => request.older = true,
            Self::ShortLastLine => request.short_last_line = true,
            Self::TrustFormulas => request.trust_formulas = true,
            Self::Unchanged(column) => request.unchanged.push(column),
        }
    }
}

impl Fault {
    pub fn new(cause: String) -> Self {
        Self { row: None, cause, choices: Vec::new() }
    }

    pub fn in_row(self, row: usize) -> Self {
        Self { row: Some(row), ..self }
    }

    pub fn in_column(self, header: &str) -> Self {
        Self { cause: tr!("column `{header}`: {cause}", header, cause = self.cause), ..self }
    }

    pub fn settled_by(mut self, choices: impl IntoIterator<Item = Choice>) -> Self {
        self.choices.extend(choices);
        self
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::new(cause)
    }
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row {
            Some(row) => f.write_str(&tr!("row {row}: {cause}", row, cause = self.cause)),
            None => f.write_str(&self.cause),
        }
    }
}

impl ImportRefusal {
    pub fn of(request: &ask::Import, faults: Vec<Fault>) -> Self {
        Self { file: request.path.display().to_string(), faults, more: 0 }
    }

    /// The faults in groups that the same choices settle, in the order of each group's first.
    pub fn questions(&self) -> Vec<Question<'_>> {
        let mut questions: Vec<Question> = Vec::new();
        for fault in &self.faults {
            match questions.iter_mut().find(|question| question.choices == fault.choices) {
                Some(question) => question.faults.push(fault),
                None => questions.push(Question { faults: vec![fault], choices: &fault.choices }),
            }
        }
        questions
    }
}

pub struct Question<'r> {
    pub faults: Vec<&'r Fault>,
    pub choices: &'r [Choice],
}

impl std::error::Error for ImportRefusal {}

impl fmt::Display for ImportRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Question { faults, choices } in self.questions() {
            for fault in faults {
                writeln!(f, "{}: {fault}", self.file)?;
            }
            let flags: Vec<String> = choices.iter().map(Choice::flag).collect();
            let width = flags.iter().map(|flag| flag.chars().count()).max().unwrap_or(0);
            for (flag, choice) in flags.iter().zip(choices) {
                writeln!(f, "  {flag:width$}  {}", choice.meaning())?;
            }
        }
        if self.more > 0 {
            writeln!(f, "{}", tr!("further faults: {count}", count = self.more))?;
        }
        f.write_str(&tr!("nothing was written"))
    }
}
