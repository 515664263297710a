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
}

pub struct Header {
    /// Its index among the sheet's rows.
    pub index: usize,
    pub cells: Vec<Cell>,
    pub columns: Vec<Matched>,
    pub ignored: Vec<String>,
}

pub struct Matched {
    pub position: usize,
    pub property: Property,
    pub is_key: bool,
}

impl Header {
    /// A report's sums: labelled as such in the key column, or elsewhere with the key left blank.
    pub fn is_totals_row(&self, cells: &[Cell]) -> bool {
        const LABELS: [&str; 11] = [
            "subtotal",
            "zwischensumme",
            "小计",
            "total",
            "totals",
            "grandtotal",
            "sum",
            "summe",
            "gesamt",
            "合计",
            "总计",
        ];
        let is_label = |cell: &Cell| LABELS.contains(&folded(cell.text()).as_str());
        let mut keys = self
            .columns
            .iter()
            .filter(|column| column.is_key)
            .filter_map(|column| cells.get(column.position));
        cells.iter().any(is_label) && keys.all(|cell| is_label(cell) || cell.text().is_empty())
    }

    pub fn properties(&self) -> Vec<Property> {
        self.columns.iter().map(|column| column.property.clone()).collect()
    }
}

/// Letter case, spaces and punctuation do not tell headers apart.
fn folded(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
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
            destination.mapped.push((header.clone(), index));
        }
        Ok(destination)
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
            .find(|(typed, _)| folded(typed) == folded(header))
            .map(|(_, index)| *index);
        mapped.or_else(|| {
            self.spelt(header).filter(|index| !self.mapped.iter().any(|(_, taken)| taken == index))
        })
    }

    /// The index of the first row that names the most columns, and how many it names.
    pub fn best_row(&self, sheet: &Sheet) -> (usize, usize) {
        let named = |cells: &[Cell]| {
            cells.iter().filter(|cell| self.column_of(cell.text()).is_some()).count()
        };
        let scores =
            sheet.rows.iter().take(SEARCHED_ROWS).map(|(_, cells)| named(cells)).enumerate();
        scores.rev().max_by_key(|(_, score)| *score).unwrap_or_default()
    }

    pub fn header(&self, sheet: &Sheet) -> Result<Header> {
        let index = self.best_row(sheet).0;
        let (row, cells) = sheet.rows.get(index).context("there are no rows")?;
        let texts = || cells.iter().map(Cell::text).filter(|text| !text.is_empty());
        for (typed, _) in &self.mapped {
            let found = texts().any(|text| folded(text) == folded(typed));
            ensure!(
                found,
                "row {row}: --map names the header `{typed}`, which is not there; {}",
                suggest(typed, texts())
            );
        }
        let mut header =
            Header { index, cells: cells.clone(), columns: Vec::new(), ignored: Vec::new() };
        for (position, text) in
            cells.iter().map(Cell::text).enumerate().filter(|(_, text)| !text.is_empty())
        {
            let Some(property) =
                self.column_of(text).map(|index| self.columns[index].property.clone())
            else {
                header.ignored.push(text.to_owned());
                continue;
            };
            if let Some(twin) =
                header.columns.iter().find(|other| other.property.name == property.name)
            {
                let twin = cells[twin.position].text();
                bail!(
                    "row {row}: the headers `{twin}` and `{text}` both mean the column `{}`; rename one",
                    property.name
                );
            }
            header.columns.push(Matched {
                position,
                is_key: self.keys.contains(&property.name),
                property,
            });
        }
        if let Some(key) = self
            .keys
            .iter()
            .find(|key| !header.columns.iter().any(|column| column.property.name == **key))
        {
            let found = texts().take(20).collect::<Vec<_>>().join(", ");
            bail!(
                "row {row}: no header matches the key column `{key}` (found: {found}); name it with --map HEADER={key}"
            );
        }
        Ok(header)
    }
}
