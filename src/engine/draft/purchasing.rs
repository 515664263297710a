//! The template `purchasing`: the shipped skills, over one spreadsheet or table of parts.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use include_dir::{Dir, include_dir};
use serde_json::Value;

use super::{Drafted, PASSWORD_VARIABLE, SEED_FOLDER, tables, template, write};
use crate::config::{self, SourceAddress};
use crate::data::source::import::Outline;
use crate::data::source::{self, Column, Source};
use crate::domain::protocol::{DraftOptions, Problem};
use crate::domain::skill::shipped;
use crate::support::words::suggest;

pub const NAME: &str = "purchasing";
static BKN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bkn");
const MATERIAL: &str = "bkn/object_types/material.bkn";
const TAKEN: [&str; 5] = ["network", "material", "supplier", "supplied_by", "substitutable_by"];
const SKILLS: [&str; 5] = [
    "standard_replenish",
    "consolidated_replenish",
    "order_by_mail",
    "supplier_expedite",
    "substitute_swap",
];
/// A material's properties that are no numbers.
const TEXTS: [&str; 5] = ["sku", "name", "material_risk", "supplier_id", "bound_skill_id"];

enum Origin {
    File(Box<Outline>),
    Table(SourceAddress, String),
}

async fn origin(options: &DraftOptions) -> Result<(Origin, Vec<Column>)> {
    let from = Path::new(&options.from);
    if from.is_file() {
        let outline = Outline::of(from).with_context(|| options.from.clone())?;
        let columns = outline.columns.clone();
        return Ok((Origin::File(Box::new(outline)), columns));
    }
    let address = SourceAddress::parse(&std::env::current_dir()?, &options.from)
        .map_err(|why| anyhow!("--from: there is no such file, and for a database it {why}"))?;
    let choose = |names: Vec<String>| match tables::choose(names, &options.tables)? {
        chosen if chosen.len() == 1 => Ok(chosen),
        chosen => {
            bail!("name the table of parts with --tables, of these: {:.400}", chosen.join(", "))
        }
    };
    let table = source::catalogue(&Source::at(address.clone()), choose)
        .await?
        .pop()
        .context("it has no table")?;
    Ok((Origin::Table(address, table.name), table.columns))
}

pub async fn columns_to_choose_from(options: &DraftOptions) -> Result<Vec<String>> {
    Ok(origin(options).await?.1.into_iter().map(|column| column.name).collect())
}

pub async fn draft(options: &DraftOptions) -> Result<Drafted> {
    let (origin, columns) = origin(options).await?;
    let chosen = chosen(options, &columns)?;
    let mut files = Vec::new();
    template::gather(&BKN, &mut files);
    files.retain(|(path, _)| {
        TAKEN.iter().any(|name| Path::new(path).file_stem().is_some_and(|stem| stem == *name))
    });
    files.iter_mut().for_each(|(path, _)| path.insert_str(0, "bkn/"));
    for skill in shipped::all().iter().filter(|skill| SKILLS.contains(&skill.id.as_str())) {
        let file = |(path, bytes): (&str, &[u8])| {
            (format!("skills/{}/{path}", skill.name), String::from_utf8_lossy(bytes).into_owned())
        };
        files.extend(skill.package.files().map(file));
    }
    let material = files
        .iter_mut()
        .find(|(path, _)| path == MATERIAL)
        .map(|(_, text)| text)
        .context("the template has no material")?;
    let properties = Vec::from_iter(material.lines().filter_map(property_in).map(str::to_owned));
    let column_of = |property: &str| {
        chosen.iter().find(|(name, _)| *name == property).map(|(_, column)| column.as_str())
    };
    let is_mysql = matches!(origin, Origin::Table(SourceAddress::MySql(_), _));
    let quoted = |name: &str| match is_mysql {
        true => format!("`{}`", name.replace('`', "``")),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    };
    let text_type = if is_mysql { "CHAR" } else { "TEXT" };
    let type_of = |property: &str| match property {
        "active" if !is_mysql => "BOOLEAN",
        _ if TEXTS.contains(&property) => text_type,
        _ => "DECIMAL(18, 4)",
    };
    let blank = |(name, kind): (&str, &str)| format!("CAST(NULL AS {kind}) AS {name}");

    let (mut queries, mut has_password) = (Vec::new(), false);
    let (source, table) = match &origin {
        // The table takes the file's own headers, so that tomorrow's export is imported as it is.
        Origin::File(outline) => {
            let named = |property: &str| {
                column_of(property).map_or_else(|| own_name(property, &chosen), str::to_owned)
            };
            let line = |line: &str| match property_in(line) {
                Some(property) => format!(
                    "{}| {} |\n",
                    line.trim_end_matches('|').rsplit_once('|').map_or("", |(head, _)| head),
                    named(property).replace('|', "\\|")
                ),
                None => format!("{line}\n"),
            };
            *material = material.lines().map(line).collect();
            let declared = Vec::from_iter(properties.iter().map(|property| {
                format!("    {} {},\n", quoted(&named(property)), type_of(property))
            }));
            let schema = format!(
                "CREATE TABLE materials (\n{}    PRIMARY KEY ({})\n);\n",
                declared.concat(),
                quoted(&named("sku"))
            );
            let kept = Vec::from_iter(chosen.iter().map(|(_, column)| column.as_str()));
            files.push(("assets/schema.sql".to_owned(), schema));
            files.push((format!("{SEED_FOLDER}/materials.csv"), outline.with_only(&kept)?));
            (
                format!("sqlite:{}/business.db\n  seed: {SEED_FOLDER}", config::STATE_FOLDER),
                "materials".to_owned(),
            )
        }
        Origin::Table(address, name) => {
            let table = Vec::from_iter(name.split('.').map(quoted)).join(".");
            let selected = |property: &String| match column_of(property) {
                Some(column) if TEXTS.contains(&property.as_str()) => {
                    format!("CAST({} AS {text_type}) AS {property}", quoted(column))
                }
                Some(column) => format!("{} AS {property}", quoted(column)),
                None => blank((property, type_of(property))),
            };
            let selected = Vec::from_iter(properties.iter().map(selected)).join(",\n       ");
            queries.push(("materials", format!("SELECT {selected}\n  FROM {table}")));
            let url;
            (url, has_password) = address.without_password(PASSWORD_VARIABLE);
            (Value::from(url).to_string(), table)
        }
    };
    let supplier = format!(
        "CAST({} AS {text_type})",
        column_of("supplier_id").map_or("NULL".to_owned(), quoted)
    );
    let terms =
        [("capability", text_type), ("email", text_type), ("min_order_value", "DECIMAL(18, 4)")]
            .map(blank)
            .join(", ");
    queries.push(("suppliers", format!("SELECT DISTINCT {supplier} AS supplier_id, {supplier} AS name,\n       {terms}\n  FROM {table} WHERE {supplier} <> ''")));
    let keys = ["sku", "substitute_sku"].map(|name| (name, text_type)).into_iter();
    let figures =
        ["compat_score", "cost_delta_pct", "lead_time_hours"].map(|name| (name, "DECIMAL(18, 4)"));
    let none = Vec::from_iter(keys.chain(figures).map(blank)).join(",\n       ");
    queries.push((
        "substitutes",
        format!("-- No part has one yet.\nSELECT {none}\n  FROM {table} WHERE 1 = 0"),
    ));
    files.extend(
        queries.into_iter().map(|(name, text)| (format!("assets/queries/{name}.sql"), text + "\n")),
    );
    files.push((
        config::FILE.to_owned(),
        include_str!("purchasing.yaml").replace("{{source}}", &source),
    ));
    for (_, text) in files.iter_mut().filter(|(path, _)| path == "bkn/network.bkn") {
        *text = text.replace(", skills\n", "\n").replace("applicable_skill, fallback_skill, ", "");
    }

    if matches!(origin, Origin::File(_)) {
        let trial = crate::support::files::private_folder()?;
        write(trial.path(), &files)?;
        let problems = Box::pin(crate::engine::check(trial.path())).await?;
        Problem::refuse(&problems)
            .with_context(|| format!("{} cannot be read with these columns", options.from))?;
    }
    let (files, mut draft) = template::drafted(files);
    draft.password_variable = has_password.then(|| PASSWORD_VARIABLE.to_owned());
    Ok((files, draft))
}

/// The name in a row of a table of properties.
fn property_in(line: &str) -> Option<&str> {
    let cells = Vec::from_iter(line.split('|').map(str::trim));
    (cells.len() == 7 && cells[1] == cells[5] && !cells[1].starts_with('-')).then(|| cells[1])
}

/// For a column that the file lacks, a name that none of its own has.
fn own_name(property: &str, chosen: &[(&str, String)]) -> String {
    let is_taken = chosen.iter().any(|(_, column)| column.eq_ignore_ascii_case(property));
    format!("{property}{}", if is_taken { "_2" } else { "" })
}

/// Each property with its column, as that is spelt. The key is the table's own, unless one is named.
fn chosen(options: &DraftOptions, columns: &[Column]) -> Result<Vec<(&'static str, String)>> {
    let mut chosen: Vec<(&str, String)> = Vec::new();
    for (property, typed) in &options.columns {
        let found =
            columns.iter().find(|column| column.name.to_lowercase() == typed.trim().to_lowercase());
        let names = columns.iter().map(|column| column.name.as_str());
        let column = found
            .with_context(|| format!("there is no column `{typed}`; {}", suggest(typed, names)))?;
        ensure!(
            chosen.iter().all(|(_, other)| *other != column.name),
            "the column `{typed}` is named twice"
        );
        chosen.push((property, column.name.clone()));
    }
    if chosen.iter().all(|(property, _)| *property != "sku") {
        let [key] = Vec::from_iter(columns.iter().filter(|column| column.is_key))[..] else {
            bail!("say which column tells the parts apart, with --part");
        };
        ensure!(
            chosen.iter().all(|(_, other)| *other != key.name),
            "say which column tells the parts apart, with --part"
        );
        chosen.push(("sku", key.name.clone()));
    }
    Ok(chosen)
}
