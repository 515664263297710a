//! Decides which tables become object types and which relations, and what to call them.

use std::collections::{BTreeSet, HashSet};

use crate::data::source::{Column, ForeignKey, Listed};

/// An id may have 40 letters, and a number may have to follow.
const MAX_STEM: usize = 35;
const KEYWORDS: [&str; 7] = ["and", "or", "not", "in", "true", "false", "null"];
const RESERVED_IDS: [&str; 4] = ["skills", "alert", "inputs", "result"];

#[derive(Default)]
pub struct Plan<'t> {
    pub objects: Vec<Object<'t>>,
    pub relations: Vec<Relation<'t>>,
    /// Each with the reason.
    pub left_out: Vec<String>,
}

pub struct Object<'t> {
    pub id: String,
    pub table: &'t str,
    pub properties: Vec<(String, &'t Column)>,
}

pub struct Relation<'t> {
    pub id: String,
    pub name: String,
    pub link_table: Option<&'t str>,
    pub source: End,
    pub target: End,
}

pub struct End {
    pub object_type: String,
    /// Each property, with the foreign key's column that it equals.
    pub pairs: Vec<(String, String)>,
}

/// Hands out names that an expression can use, each once.
pub struct Names(HashSet<String>);

impl Names {
    pub fn without(reserved: &[&str]) -> Self {
        Self(KEYWORDS.iter().chain(reserved).map(|name| (*name).to_owned()).collect())
    }

    pub fn take(&mut self, wanted: &str, fallback: &str) -> String {
        let words: Vec<&str> = wanted
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let mut stem = words.join("_").to_lowercase();
        if !stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
            stem = format!("{fallback}_{stem}");
        }
        stem.truncate(MAX_STEM);
        let stem = stem.trim_end_matches('_');
        let (mut name, mut number) = (stem.to_owned(), 1);
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        name
    }
}

impl<'t> Plan<'t> {
    pub fn of(tables: &'t [Listed]) -> Self {
        let (mut plan, mut ids) = (Self::default(), Names::without(&RESERVED_IDS));
        let (mut links, mut entities) = (Vec::new(), Vec::new());
        for table in tables {
            if table.columns.is_empty() {
                plan.leave_out(&table.name, "its columns cannot be read");
            } else if !fits_a_cell(&table.name)
                || key_columns(table).iter().any(|name| !fits_a_cell(name))
            {
                plan.leave_out(&table.name, "a .bkn file cannot spell its name or its key's");
            } else if is_link(table, tables) {
                links.push(table);
            } else if key_columns(table).is_empty() {
                plan.leave_out(
                    &table.name,
                    &format!("it has no primary key; name one with --key {}=COLUMN", table.name),
                );
            } else {
                plan.add_object(table, ids.take(&table.name, "table"));
                entities.push(table);
            }
        }
        for table in entities {
            table.foreign_keys.iter().for_each(|key| plan.add_direct(table, key, &mut ids));
        }
        for table in links {
            let mut ends = table.foreign_keys.iter().map(|key| plan.target_of(key));
            let (Some(source), Some(target)) = (ends.next().flatten(), ends.next().flatten())
            else {
                plan.leave_out(&table.name, "it links something that is left out");
                continue;
            };
            let (id, name) = (ids.take(&table.name, "link"), table.name.clone());
            plan.relations.push(Relation {
                id,
                name,
                link_table: Some(&table.name),
                source,
                target,
            });
        }
        plan
    }

    /// The columns of a table that have a place in the network. None for one that is left out.
    pub fn columns_of(&self, table: &'t Listed) -> Option<Vec<&'t str>> {
        let is_link =
            self.relations.iter().any(|link| link.link_table == Some(table.name.as_str()));
        let is_object = self.objects.iter().any(|object| object.table == table.name);
        let names = table.columns.iter().map(|column| column.name.as_str());
        (is_link || is_object).then(|| names.filter(|name| is_link || fits_a_cell(name)).collect())
    }

    fn add_object(&mut self, table: &'t Listed, id: String) {
        let (mut names, mut properties) = (Names::without(&[]), Vec::new());
        for column in &table.columns {
            match fits_a_cell(&column.name) {
                true => properties.push((names.take(&column.name, "column"), column)),
                false => self.leave_out(
                    &format!("{}.{}", table.name, column.name),
                    "a .bkn file cannot spell its name",
                ),
            }
        }
        self.objects.push(Object { id, table: &table.name, properties });
    }

    fn add_direct(&mut self, table: &Listed, key: &ForeignKey, ids: &mut Names) {
        let columns: Vec<&str> = key.pairs.iter().map(|(column, _)| column.as_str()).collect();
        let name = format!("{} ({})", table.name, columns.join(", "));
        let source =
            self.end(&table.name, key.pairs.iter().map(|(column, _)| (column, column)).collect());
        let Some((source, target)) = source.zip(self.target_of(key)) else {
            return self.leave_out(
                &name,
                &format!("it refers to `{}`, and one end is left out", key.target),
            );
        };
        // One column's name tells two keys to the same table apart, as with `ship_to_id` and `bill_to_id`.
        let role = match source.pairs.as_slice() {
            [(property, _)] if property != "id" => property.trim_end_matches("_id"),
            _ => &target.object_type,
        };
        let id = ids.take(&format!("{}_{role}", source.object_type), "relation");
        self.relations.push(Relation { id, name, link_table: None, source, target });
    }

    fn target_of(&self, key: &ForeignKey) -> Option<End> {
        self.end(&key.target, key.pairs.iter().map(|(column, other)| (other, column)).collect())
    }

    /// SQLite keeps a foreign key as it was typed, in any letter case.
    fn end(&self, table: &str, pairs: Vec<(&String, &String)>) -> Option<End> {
        let object = named(&self.objects, table, |object| object.table)?;
        let pair = |(column, key_column): (&String, &String)| {
            let (property, _) = named(&object.properties, column, |(_, column)| &column.name)?;
            fits_a_cell(key_column).then(|| (property.clone(), key_column.clone()))
        };
        Some(End {
            object_type: object.id.clone(),
            pairs: pairs.into_iter().map(pair).collect::<Option<_>>()?,
        })
    }

    fn leave_out(&mut self, what: &str, why: &str) {
        self.left_out.push(format!("`{what}`: {why}"));
    }
}

fn named<'i, T>(items: &'i [T], wanted: &str, name: impl Fn(&'i T) -> &'i str) -> Option<&'i T> {
    let exact = items.iter().find(|item| name(item) == wanted);
    exact.or_else(|| items.iter().find(|item| name(item).eq_ignore_ascii_case(wanted)))
}

fn key_columns(table: &Listed) -> BTreeSet<&str> {
    table.columns.iter().filter(|column| column.is_key).map(|column| column.name.as_str()).collect()
}

/// Two foreign keys, and no identity of its own. An id marks a thing, such as an order line.
fn is_link(table: &Listed, all: &[Listed]) -> bool {
    let linking: BTreeSet<&str> = table
        .foreign_keys
        .iter()
        .flat_map(|key| &key.pairs)
        .map(|(column, _)| column.as_str())
        .collect();
    let keys = key_columns(table);
    let is_referred_to = all
        .iter()
        .flat_map(|other| &other.foreign_keys)
        .any(|key| key.target.eq_ignore_ascii_case(&table.name));
    table.foreign_keys.len() == 2 && !is_referred_to && (keys.is_empty() || keys == linking)
}

/// Whether it reads back unchanged from a Markdown table.
fn fits_a_cell(name: &str) -> bool {
    !matches!(name, "" | "-" | "—")
        && name.trim() == name
        && !name.contains("{{")
        && !name.contains(|c: char| c.is_control() || matches!(c, '`' | '\\'))
}
