//! Finds a sheet's header row, and matches its cells to the columns of a table.

use anyhow::{Context, Result, bail, ensure};

use super::sheet::{Cell, Sheet};
use crate::bkn::{Network, Property};
use crate::source::Session;
use crate::words::suggest;

/// How far down the header may be.
pub const SEARCHED_ROWS: usize = 50;

/// A table of the source, and the headers that each of its columns answers to.
pub struct Destination {
    pub table: String,
    pub keys: Vec<String>,
    columns: Vec<Slot>,
    /// From `--map`: a header as typed, and the index of its column.
    mapped: Vec<(String, usize)>,
}

struct Slot {
    property: Property,
    spellings: Vec<String>,
    is_instant: bool,
}

pub struct Header {
    /// The index of the first row under it, among the sheet's rows.
    pub body: usize,
    /// The number of its first row.
    pub row: usize,
    pub cells: Vec<String>,
    pub columns: Vec<Matched>,
    pub ignored: Vec<String>,
}

pub struct Matched {
    pub position: usize,
    pub property: Property,
    pub is_key: bool,
    pub is_instant: bool,
}

impl Header {
    pub fn properties(&self) -> Vec<Property> {
        self.columns.iter().map(|column| column.property.clone()).collect()
    }
}

/// Letter case, spaces and punctuation do not tell headers apart.
fn folded(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `Stock %` is not the `Stock #` that `--map` names.
fn is_mapped(typed: &str, header: &str) -> bool {
    folded(typed) == folded(header) && typed.contains('%') == header.contains('%')
}

impl Destination {
    /// `name` is a table, or the id of the object type or relation that reads it.
    pub async fn find(
        session: &mut Session,
        network: &Network,
        name: &str,
        map: &[(String, String)],
    ) -> Result<Self> {
        let (known, described) = (session.table_names().await?, network.tables());
        let in_source = |name: &str| known.iter().find(|table| table.eq_ignore_ascii_case(name));
        let table = in_source(name)
            .or_else(|| in_source(described.iter().find(|table| table.id == name)?.name))
            .with_context(|| {
                format!(
                    "the source has no table `{name}`; {}",
                    suggest(name, known.iter().map(String::as_str))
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
            columns.push(Slot {
                property: Property::of_column(
                    &column.name,
                    properties.first().map_or(column.kind, |p| p.kind),
                ),
                spellings,
                is_instant: column.is_instant,
            });
        }
        // A link table's own key may go beyond the pair that it links.
        let keeps_own_key = described
            .first()
            .is_none_or(|table| table.is_link && network_keys.iter().all(|key| keys.contains(key)));
        let keys = if keeps_own_key { keys } else { network_keys };
        ensure!(
            !keys.is_empty(),
            "the table `{table}` has no primary key to match rows by; give it one"
        );

        let mut destination = Self { table: table.clone(), keys, columns, mapped: Vec::new() };
        for (header, column) in map {
            let remedy = || {
                suggest(column, destination.columns.iter().map(|slot| slot.property.name.as_str()))
            };
            let index = destination.spelt(column).with_context(|| {
                format!("--map: the table `{table}` has no column `{column}`; {}", remedy())
            })?;
            ensure!(
                !destination
                    .mapped
                    .iter()
                    .any(|(other, own)| is_mapped(other, header) && *own != index),
                "--map gives the header `{header}` two columns; keep one"
            );
            destination.mapped.push((header.clone(), index));
        }
        Ok(destination)
    }

    /// The table's columns that are not in the file.
    pub fn missing(&self, header: &Header) -> Vec<String> {
        let names = self.columns.iter().map(|slot| slot.property.name.clone());
        names.filter(|name| !header.columns.iter().any(|own| own.property.name == *name)).collect()
    }

    /// The columns that a flag names, by their headers or their own names. Each holds numbers.
    pub fn amounts(&self, header: &Header, flag: &str, names: &[String]) -> Result<Vec<String>> {
        let numbers =
            header.columns.iter().filter(|own| own.property.kind.is_number() && !own.is_key);
        let numbers: Vec<&str> = numbers.map(|own| own.property.name.as_str()).collect();
        let amount = |name: &String| {
            let column =
                self.column_of(name).or(self.spelt(name)).map(|at| &self.columns[at].property.name);
            column.filter(|own| numbers.contains(&own.as_str())).cloned().with_context(|| {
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
            self.columns.iter().position(|slot| folded(&slot.property.name) == header);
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
        let is_key = |name: &String| {
            self.column_of(name)
                .is_some_and(|own| self.keys.contains(&self.columns[own].property.name))
        };
        // Under the key's name, a row of data has a key, and a second row of names has none.
        let Some(key) = single.iter().position(is_key) else { return (single, 1) };
        let has_figures =
            lower.iter().any(|cell| cell.text().starts_with(|c: char| c.is_ascii_digit()));
        let is_second = ["", &single[key]].contains(&at(&lower, key).as_str()) && next == row + 1;
        if !is_second
            || has_figures
            || lower.iter().filter(|own| !own.text().is_empty()).count() < 2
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

    pub fn header(&self, sheet: &Sheet) -> Result<Header> {
        let index = self.best_row(sheet).0;
        let (row, _) = sheet.rows(index).next().context("there are no rows")?;
        let (cells, height) = self.names_at(sheet, index);
        let texts = || cells.iter().map(String::as_str).filter(|text| !text.is_empty());
        for (typed, _) in &self.mapped {
            let found = texts().any(|text| is_mapped(typed, text));
            ensure!(
                found,
                "row {row}: --map names the header `{typed}`, which is not there; {}",
                suggest(typed, texts())
            );
        }
        let mut header = Header {
            body: index + height,
            row,
            cells: cells.clone(),
            columns: Vec::new(),
            ignored: Vec::new(),
        };
        for (position, text) in
            cells.iter().map(String::as_str).enumerate().filter(|(_, text)| !text.is_empty())
        {
            let Some(Slot { property, is_instant, .. }) =
                self.column_of(text).map(|index| &self.columns[index])
            else {
                header.ignored.push(text.to_owned());
                continue;
            };
            if let Some(twin) =
                header.columns.iter().find(|other| other.property.name == property.name)
            {
                let twin = &cells[twin.position];
                bail!(
                    "row {row}: the headers `{twin}` and `{text}` both mean the column `{}`; rename one",
                    property.name
                );
            }
            header.columns.push(Matched {
                position,
                is_key: self.keys.contains(&property.name),
                property: property.clone(),
                is_instant: *is_instant,
            });
        }
        if let Some(key) = self
            .keys
            .iter()
            .find(|key| !header.columns.iter().any(|column| column.property.name == **key))
        {
            let found =
                texts().take(20).map(|text| format!("{text:.40}")).collect::<Vec<_>>().join(", ");
            bail!(
                "row {row}: no header matches the key column `{key}` (found: {found}); name it with --map HEADER={key}"
            );
        }
        Ok(header)
    }
}
