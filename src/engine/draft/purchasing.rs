//! The template `purchasing`: the shipped skills, over one spreadsheet or table of parts.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Drafted, PASSWORD_VARIABLE, SEED_FOLDER, tables, template, write};
use crate::config::{self, SourceAddress};
use crate::data::source::import::Outline;
use crate::data::source::{self, Column, Source};
use crate::domain::protocol::{DraftOptions, Problem};
use crate::domain::skill::shipped;
use crate::support::words::suggest;

static BKN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bkn");
static FACTORY_BKN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/factory/bkn");
const TEMPLATE: &str = include_str!("../../../templates/purchasing/template.yaml");
const CONFIG: &str = include_str!("../../../templates/purchasing/signalbox.yaml");
/// The flag for the key.
const KEY: &str = "part";

/// Its file says what each of these is.
#[derive(Deserialize)]
struct Template {
    bkn: Vec<String>,
    skills: Vec<String>,
    type_file: String,
    table: String,
    properties: IndexMap<String, String>,
    texts: Vec<String>,
    booleans: Vec<String>,
    queries: IndexMap<String, String>,
    from_a_file: IndexMap<String, String>,
    factory_bkn: Vec<String>,
    queries_for_a_file: IndexMap<String, String>,
}

enum Origin {
    File(Box<Outline>),
    Table(SourceAddress, String),
}

/// The template, with the user's answers.
struct Fitting {
    template: Template,
    /// The user's columns, by property.
    columns: IndexMap<String, String>,
    is_mysql: bool,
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
    let ((origin, found), mut template) =
        (origin(options).await?, serde_yaml::from_str::<Template>(TEMPLATE)?);
    if matches!(origin, Origin::File(_)) {
        template.queries.append(&mut template.queries_for_a_file);
    }
    let columns = chosen(options, &found)?
        .into_iter()
        .map(|(flag, column)| (template.properties[flag].clone(), column))
        .collect();
    let fitting = Fitting {
        template,
        columns,
        is_mysql: matches!(origin, Origin::Table(SourceAddress::MySql(_), _)),
    };
    let Template { type_file, table: name, .. } = &fitting.template;
    let mut files = fitting.shipped_files();
    let (_, object_type) =
        files.iter_mut().find(|(path, _)| path == type_file).context("the template has no type")?;
    let properties = Vec::from_iter(object_type.lines().filter_map(property_in).map(str::to_owned));

    let (source, table, has_password) = match &origin {
        // The table takes the file's own headers, so that tomorrow's export is imported as it is.
        Origin::File(outline) => {
            *object_type = object_type.lines().map(|line| fitting.mapped(line)).collect();
            let kept = Vec::from_iter(fitting.columns.values().map(String::as_str));
            files.push(("assets/schema.sql".to_owned(), fitting.schema(&properties)));
            files.push((format!("{SEED_FOLDER}/{name}.csv"), outline.with_only(&kept)?));
            (
                format!("sqlite:{}/business.db\n  seed: {SEED_FOLDER}", config::STATE_FOLDER),
                name.clone(),
                false,
            )
        }
        Origin::Table(address, theirs) => {
            let table =
                Vec::from_iter(theirs.split('.').map(|part| fitting.quoted(part))).join(".");
            files.push((format!("assets/queries/{name}.sql"), fitting.select(&properties, &table)));
            let (url, has_password) = address.without_password(PASSWORD_VARIABLE);
            (Value::from(url).to_string(), table, has_password)
        }
    };
    files.extend(fitting.further_queries(&table));
    files.push((config::FILE.to_owned(), CONFIG.replace("{{source}}", &source)));

    if matches!(origin, Origin::File(_)) {
        files.extend(taken_of(&FACTORY_BKN, &fitting.template.factory_bkn));
        for (path, more) in &fitting.template.from_a_file {
            match files.iter_mut().find(|(other, _)| other == path) {
                Some((_, text)) => text.push_str(more),
                None => files.push((path.clone(), more.clone())),
            }
        }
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

/// The BKN files with these names, each with its path in a workspace.
fn taken_of(folder: &Dir<'static>, names: &[String]) -> Vec<(String, String)> {
    let mut files = Vec::new();
    template::gather(folder, &mut files);
    files.retain(|(path, _)| {
        names.iter().any(|name| Path::new(path).file_stem().is_some_and(|stem| stem == &**name))
    });
    for (path, text) in &mut files {
        path.insert_str(0, "bkn/");
        // The demo's overview lists types that are not taken.
        text.truncate(text.find("\n## Network Overview").unwrap_or(text.len()));
    }
    files
}

impl Fitting {
    fn shipped_files(&self) -> Vec<(String, String)> {
        let mut files = taken_of(&BKN, &self.template.bkn);
        for skill in shipped::all().iter().filter(|skill| self.template.skills.contains(&skill.id))
        {
            let file = |(path, bytes)| {
                (
                    format!("skills/{}/{path}", skill.name),
                    String::from_utf8_lossy(bytes).into_owned(),
                )
            };
            files.extend(skill.package.files().map(file));
        }
        files
    }

    fn quoted(&self, name: &str) -> String {
        let mark = if self.is_mysql { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    fn text_type(&self) -> &'static str {
        if self.is_mysql { "CHAR" } else { "TEXT" }
    }

    fn type_of(&self, property: &String) -> &'static str {
        match property {
            _ if self.template.texts.contains(property) => self.text_type(),
            _ if self.template.booleans.contains(property) && !self.is_mysql => "BOOLEAN",
            _ => "DECIMAL(18, 4)",
        }
    }

    /// The file's own column, or else a name that none of those has.
    fn column_for(&self, property: &str) -> String {
        let is_taken = self.columns.values().any(|column| column.eq_ignore_ascii_case(property));
        let spare_name = || format!("{property}{}", if is_taken { "_2" } else { "" });
        self.columns.get(property).cloned().unwrap_or_else(spare_name)
    }

    /// A line of the type's file, with the column in its last cell.
    fn mapped(&self, line: &str) -> String {
        match property_in(line).zip(line.trim_end_matches('|').rsplit_once('|')) {
            Some((property, (head, _))) => {
                format!("{head}| {} |\n", self.column_for(property).replace('|', "\\|"))
            }
            None => format!("{line}\n"),
        }
    }

    fn schema(&self, properties: &[String]) -> String {
        let column = |property: &String| self.quoted(&self.column_for(property));
        let declared = properties
            .iter()
            .map(|property| format!("    {} {},\n", column(property), self.type_of(property)));
        let Template { table, properties, .. } = &self.template;
        format!(
            "CREATE TABLE {table} (\n{}    PRIMARY KEY ({})\n);\n",
            String::from_iter(declared),
            column(&properties[KEY])
        )
    }

    fn select(&self, properties: &[String], table: &str) -> String {
        let selected = |property: &String| match self
            .columns
            .get(property)
            .map(|column| self.quoted(column))
        {
            Some(column) if !self.template.texts.contains(property) => {
                format!("{column} AS {property}")
            }
            column => format!(
                "CAST({} AS {}) AS {property}",
                column.as_deref().unwrap_or("NULL"),
                self.type_of(property)
            ),
        };
        format!(
            "SELECT {}\n  FROM {table}\n",
            Vec::from_iter(properties.iter().map(selected)).join(",\n       ")
        )
    }

    fn further_queries(&self, table: &str) -> Vec<(String, String)> {
        let filled = |(name, text): (&String, &String)| {
            let mut text = text.replace("{{text}}", self.text_type()).replace("{{table}}", table);
            for (flag, property) in &self.template.properties {
                let column = self
                    .columns
                    .get(property)
                    .map_or("NULL".to_owned(), |column| self.quoted(column));
                text = text.replace(&format!("{{{{{flag}}}}}"), &column);
            }
            (format!("assets/queries/{name}.sql"), text)
        };
        self.template.queries.iter().map(filled).collect()
    }
}

/// The name in a row of a table of properties.
fn property_in(line: &str) -> Option<&str> {
    let cells = Vec::from_iter(line.split('|').map(str::trim));
    (cells.len() == 7 && cells[1] == cells[5] && !cells[1].starts_with('-')).then(|| cells[1])
}

/// Each flag with its column, as that is spelt. The key is the table's own, unless one is named.
fn chosen(options: &DraftOptions, columns: &[Column]) -> Result<IndexMap<&'static str, String>> {
    let mut chosen = IndexMap::new();
    for (flag, typed) in &options.columns {
        let found =
            columns.iter().find(|column| column.name.to_lowercase() == typed.trim().to_lowercase());
        let names = columns.iter().map(|column| column.name.as_str());
        let column = found.with_context(|| {
            format!("--{flag}: there is no column `{typed}`; {}", suggest(typed, names))
        })?;
        ensure!(
            chosen.values().all(|other| *other != column.name),
            "the column `{typed}` is named twice"
        );
        chosen.insert(*flag, column.name.clone());
    }
    if !chosen.contains_key(KEY) {
        match Vec::from_iter(columns.iter().filter(|column| column.is_key))[..] {
            [key] if chosen.values().all(|other| *other != key.name) => {
                chosen.insert(KEY, key.name.clone())
            }
            _ => bail!("say which column tells the parts apart, with --{KEY}"),
        };
    }
    Ok(chosen)
}
