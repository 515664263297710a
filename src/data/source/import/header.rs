//! Finds a sheet's header row, and matches its cells to the columns of a table.

use anyhow::{Context, Result, ensure};

use super::sheet::{Cell, Sheet};
use super::{Stakes, currency};
use crate::data::source::Session;
use crate::domain::bkn::{Kind, Network, Property};
use crate::domain::protocol::{Choice, Fault, ask};
use crate::support::words::{suggest, tr};

/// How far down the header may be.
pub const SEARCHED_ROWS: usize = 50;
/// How many headers a refusal offers for a key.
const OFFERED_HEADERS: usize = 20;

/// A table of the source, and the headers that each of its columns answers to.
pub struct Destination {
    pub table: String,
    pub keys: Vec<String>,
    columns: Vec<Slot>,
    /// From `--map`: a header as typed, and the index of its column.
    mapped: Vec<(String, usize)>,
    /// From `--skip`.
    skipped: Vec<String>,
    constants: Vec<Constant>,
}

struct Slot {
    target: Target,
    spellings: Vec<String>,
}

/// A column of the table.
#[derive(Clone)]
pub struct Target {
    pub property: Property,
    pub is_key: bool,
    pub is_instant: bool,
    /// A rule or a contract reads it, and it is neither a key nor text.
    pub is_figure: bool,
    pub is_price: bool,
}

/// From `--set`: the value of a column in every row.
#[derive(Clone)]
pub struct Constant {
    pub target: Target,
    pub text: String,
}

pub struct Header {
    /// The index of the first row under it, among the sheet's rows.
    pub body: usize,
    /// The number of its first row.
    pub row: usize,
    pub cells: Vec<String>,
    pub columns: Vec<Matched>,
    pub constants: Vec<Constant>,
    pub ignored: Vec<String>,
}

pub struct Matched {
    pub position: usize,
    pub target: Target,
}

impl Header {
    /// The columns that the import fills, in the order of a row's values: first [`Self::columns`],
    /// and then those that have only a constant.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let constants = self.constants.iter().map(|constant| &constant.target);
        let further = constants.filter(|target| self.heading_of(&target.property.name).is_none());
        self.columns.iter().map(|column| &column.target).chain(further)
    }

    fn fills(&self, column: &str) -> bool {
        self.targets().any(|target| target.property.name == column)
    }

    pub fn properties(&self) -> Vec<Property> {
        self.targets().map(|target| target.property.clone()).collect()
    }

    pub fn figures(&self) -> Vec<String> {
        let figures = self.targets().filter(|target| target.is_figure);
        figures.map(|target| target.property.name.clone()).collect()
    }

    /// What the file calls a column of the table.
    pub fn heading_of(&self, column: &str) -> Option<&str> {
        let matched = self.columns.iter().find(|matched| matched.target.property.name == column)?;
        Some(&self.cells[matched.position])
    }

    /// Up to its last name.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Letter case, spaces and punctuation do not tell headers apart.
fn folded(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `Stock %` is not the `Stock #` that `--map` names, nor `Price $` the `Price €`.
fn is_mapped(typed: &str, header: &str) -> bool {
    folded(typed) == folded(header)
        && typed.contains('%') == header.contains('%')
        && currency::in_header(typed).is_none_or(|mark| {
            currency::in_header(header).is_none_or(|other| currency::agree(mark, other))
        })
}

impl Destination {
    /// The request names a table, or the id of the object type or relation that reads it.
    pub async fn find(
        session: &mut Session,
        network: &Network,
        request: &ask::Import,
        stakes: &Stakes,
    ) -> Result<Self> {
        let name = request.table.as_str();
        let network = network.whole();
        let (known, described) = (session.table_names().await?, network.tables());
        let in_source = |name: &str| known.iter().find(|table| table.eq_ignore_ascii_case(name));
        let table = in_source(name)
            .or_else(|| in_source(described.iter().find(|table| table.id == name)?.name))
            .with_context(|| {
                tr!(
                    "the source has no table `{name}`; {remedy}",
                    name,
                    remedy = suggest(name, known.iter().map(String::as_str))
                )
            })?;
        let described: Vec<_> =
            described.iter().filter(|other| other.name.eq_ignore_ascii_case(table)).collect();

        let (mut columns, mut keys, mut network_keys) = (Vec::new(), Vec::new(), Vec::new());
        for column in session.columns(table).await? {
            let all = described.iter().flat_map(|table| table.properties);
            let properties: Vec<_> =
                all.filter(|property| property.column.eq_ignore_ascii_case(&column.name)).collect();
            // A display name may give several spellings, as in "Stock / 库存".
            let names = properties.iter().flat_map(|p| {
                p.display_name.split(" / ").chain([p.name.as_str(), &p.display_name])
            });
            let spellings = names
                .chain([column.name.as_str()])
                .map(folded)
                .filter(|name| !name.is_empty())
                .collect();
            let is_network_key = described
                .first()
                .is_some_and(|table| properties.iter().any(|p| table.keys.contains(&p.name)));
            network_keys.extend(is_network_key.then(|| column.name.clone()));
            keys.extend(column.is_key.then(|| column.name.clone()));
            let kind = properties.first().map_or(column.kind, |p| p.kind);
            let is_among =
                |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
            let target = Target {
                property: Property::of_column(&column.name, kind),
                is_key: false,
                is_instant: column.is_instant,
                is_figure: kind != Kind::Text && (stakes.feeds_query || is_among(&stakes.read)),
                is_price: kind.is_number() && is_among(&stakes.prices),
            };
            columns.push(Slot { target, spellings });
        }
        // A link table's own key may go beyond the pair that it links.
        let keeps_own_key = described
            .first()
            .is_none_or(|table| table.is_link && network_keys.iter().all(|key| keys.contains(key)));
        let keys = if keeps_own_key { keys } else { network_keys };
        ensure!(
            !keys.is_empty(),
            tr!("the table `{table}` has no primary key to match rows by; give it one", table)
        );

        for Slot { target, .. } in &mut columns {
            target.is_key = keys.contains(&target.property.name);
            target.is_figure &= !target.is_key;
        }

        let mut destination = Self {
            table: table.clone(),
            keys,
            columns,
            mapped: Vec::new(),
            skipped: request.skip.clone(),
            constants: Vec::new(),
        };
        for (column, text) in &request.set {
            let target = destination.columns[destination.require("--set", column)?].target.clone();
            let is_twin = |other: &Constant| other.target.property.name == target.property.name;
            ensure!(
                !destination.constants.iter().any(is_twin),
                "--set gives the column `{column}` two values; keep one"
            );
            destination.constants.push(Constant { target, text: text.clone() });
        }
        for (header, column) in &request.map {
            let index = destination.require("--map", column)?;
            ensure!(
                !destination
                    .mapped
                    .iter()
                    .any(|(other, taken)| is_mapped(other, header) && *taken != index),
                "--map gives the header `{header}` two columns; keep one"
            );
            destination.mapped.push((header.clone(), index));
        }
        Ok(destination)
    }

    /// The index of the column that a flag names.
    fn require(&self, flag: &str, column: &str) -> Result<usize> {
        self.spelt(column).with_context(|| {
            let known = self.columns.iter().map(|slot| slot.target.property.name.as_str());
            let (table, remedy) = (&self.table, suggest(column, known));
            format!("{flag}: the table `{table}` has no column `{column}`; {remedy}")
        })
    }

    /// The table's columns that are not in the file.
    pub fn missing(&self, header: &Header) -> Vec<String> {
        let names = self.columns.iter().map(|slot| slot.target.property.name.clone());
        names.filter(|name| !header.fills(name)).collect()
    }

    /// The columns that a flag names, by their headers or their own names. Each holds numbers.
    pub fn amounts(&self, header: &Header, flag: &str, names: &[String]) -> Result<Vec<String>> {
        let numbers =
            header.targets().filter(|target| target.property.kind.is_number() && !target.is_key);
        let numbers: Vec<&str> = numbers.map(|target| target.property.name.as_str()).collect();
        let amount = |name: &String| {
            let column = self
                .column_of(name)
                .or(self.spelt(name))
                .map(|at| &self.columns[at].target.property.name);
            column.filter(|column| numbers.contains(&column.as_str())).cloned().with_context(|| {
                format!(
                    "{flag}: the file has no column of numbers called `{name}`; {}",
                    suggest(name, numbers.clone())
                )
            })
        };
        names.iter().map(amount).collect()
    }

    fn spelt(&self, header: &str) -> Option<usize> {
        let header = folded(header);
        let by_own_name =
            self.columns.iter().position(|slot| folded(&slot.target.property.name) == header);
        by_own_name
            .or_else(|| self.columns.iter().position(|slot| slot.spellings.contains(&header)))
    }

    /// A column that `--map` fills is not also filled by its own name.
    fn column_of(&self, header: &str) -> Option<usize> {
        let mapped = self
            .mapped
            .iter()
            .find(|(typed, _)| is_mapped(typed, header) && !header.is_empty())
            .map(|(_, index)| *index);
        mapped.or_else(|| {
            self.spelt(header).filter(|index| !self.mapped.iter().any(|(_, taken)| taken == index))
        })
    }

    /// The index of the first row that names the most columns, and how many it names.
    pub fn best_row(&self, sheet: &Sheet) -> (usize, usize) {
        let score = |index| (index, self.count_named(&self.names_at(sheet, index).0));
        let scores = (0..sheet.len().min(SEARCHED_ROWS)).map(score);
        scores.rev().max_by_key(|(_, score)| *score).unwrap_or_default()
    }

    fn count_named(&self, names: &[String]) -> usize {
        names.iter().filter(|name| self.column_of(name).is_some()).count()
    }

    /// The names in a header that begins at this row, and whether it takes one row or two.
    fn names_at(&self, sheet: &Sheet, index: usize) -> (Vec<String>, usize) {
        let mut rows = sheet.rows(index);
        let ((row, upper), (next, lower)) =
            (rows.next().unwrap_or_default(), rows.next().unwrap_or_default());
        let single: Vec<String> = upper.iter().map(|cell| cell.text().to_owned()).collect();
        let at =
            |cells: &[Cell<'_>], place: usize| cells.get(place).map_or("", Cell::text).to_owned();
        let is_key =
            |name: &String| self.column_of(name).is_some_and(|at| self.columns[at].target.is_key);
        // Under the key's name, a row of data has a key, and a second row of names has none.
        let Some(key) = single.iter().position(is_key) else { return (single, 1) };
        let has_figures =
            lower.iter().any(|cell| cell.text().starts_with(|c: char| c.is_ascii_digit()));
        let is_second = ["", &single[key]].contains(&at(&lower, key).as_str()) && next == row + 1;
        if !is_second
            || has_figures
            || lower.iter().filter(|cell| !cell.text().is_empty()).count() < 2
        {
            return (single, 1);
        }
        let (mut names, mut group) = (Vec::new(), String::new());
        for place in 0..upper.len().max(lower.len()) {
            let (top, below) = (at(&upper, place), at(&lower, place));
            // One name over several is their group's, and names no column by itself.
            let is_group = top.is_empty()
                || (at(&upper, place + 1).is_empty() && !at(&lower, place + 1).is_empty());
            if !top.is_empty() {
                group.clone_from(&top);
            }
            let both = format!("{group} {below}");
            let mut readings = vec![both.clone(), format!("{below} {group}"), below.clone()];
            readings.extend((!is_group).then(|| top.clone()));
            let reading =
                readings.into_iter().find(|name| self.column_of(name).is_some()).unwrap_or(both);
            names.push(if below.is_empty() || below == top { top } else { reading });
        }
        (names, 2)
    }

    pub fn header(&self, sheet: &Sheet) -> Result<Header, Fault> {
        let index = self.best_row(sheet).0;
        let (row, _) = sheet.rows(index).next().ok_or_else(|| tr!("there are no rows"))?;
        let (cells, height) = self.names_at(sheet, index);
        let texts = || cells.iter().map(String::as_str).filter(|text| !text.is_empty());
        let mut named = self.mapped.iter().map(|(typed, _)| typed).chain(&self.skipped);
        if let Some(typed) = named.find(|typed| !texts().any(|text| is_mapped(typed, text))) {
            let remedy = suggest(typed, texts());
            let cause = tr!("there is no header `{typed}`; {remedy}", typed, remedy);
            return Err(Fault::new(cause).in_row(row));
        }
        let mut header = Header {
            body: index + height,
            row,
            cells: cells.clone(),
            columns: Vec::new(),
            constants: self.constants.clone(),
            ignored: Vec::new(),
        };
        for (position, text) in cells.iter().map(String::as_str).enumerate() {
            if text.is_empty() || self.skipped.iter().any(|typed| is_mapped(typed, text)) {
                continue;
            }
            let Some(Slot { target, .. }) = self.column_of(text).map(|index| &self.columns[index])
            else {
                header.ignored.push(text.to_owned());
                continue;
            };
            if let Some(twin) = header.heading_of(&target.property.name) {
                let cause = tr!(
                    "the headers `{twin}` and `{text}` both mean the column `{column}`; keep only one",
                    twin,
                    text,
                    column = target.property.name
                );
                let distinct = [twin, text].into_iter().filter(|_| !is_mapped(twin, text));
                let choices = distinct.map(|heading| Choice::Skip(heading.to_owned()));
                return Err(Fault::new(cause).in_row(row).settled_by(choices));
            }
            header.columns.push(Matched { position, target: target.clone() });
        }
        if let Some(key) = self.keys.iter().find(|key| !header.fills(key)) {
            let found: Vec<_> =
                texts().take(OFFERED_HEADERS).map(|text| format!("{text:.40}")).collect();
            let mut cause = tr!(
                "no header matches the key column `{key}` (found: {found})",
                key,
                found = found.join(", ")
            );
            if self.keys.len() > 1 {
                cause = tr!(
                    "{cause}; if it is the same in every row, set it to a constant: --set {key}=VALUE",
                    cause,
                    key
                );
            }
            let offered = header.ignored.into_iter().filter(|text| text.len() <= 80);
            let choices = offered.map(|header| Choice::Map { header, column: key.clone() });
            return Err(Fault::new(cause).in_row(row).settled_by(choices.take(OFFERED_HEADERS)));
        }
        Ok(header)
    }
}
