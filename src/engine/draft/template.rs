//! The ready workspaces of `templates/`, one for each ERP.

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::Value;

use super::Drafted;
use crate::config::SourceAddress;
use crate::data::source::Source;
use crate::domain::protocol::{Draft, Fields, Problem, text_of};
use crate::engine::definition::Definition;
use crate::support::words::suggest;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
/// One row, whose columns fill in each `{{column}}` of the template. It is not copied.
const SETTINGS: &str = "settings.sql";

/// Its files are for reading the ERP by its API, and then go to `assets/queries`.
const BY_API: &str = "api/";

/// `url` is the config's, or with no database the ERP's own.
pub async fn fill(name: &str, address: SourceAddress, url: &str) -> Result<Drafted> {
    let folder = TEMPLATES.get_dir(name.to_lowercase()).with_context(|| {
        let names = TEMPLATES.dirs().filter_map(|folder| folder.path().to_str());
        format!("--template: there is no template `{name}`; {}", suggest(name, names))
    })?;
    let mut files = Vec::new();
    gather(folder, &mut files);
    for (path, _) in &mut files {
        path.drain(..=folder.path().as_os_str().len());
    }
    let query: String =
        files.extract_if(.., |(path, _)| path == SETTINGS).map(|(_, text)| text).collect();
    let tables = Vec::from_iter(files.extract_if(.., |(path, _)| path.starts_with(BY_API)));
    let mut settings;
    if address == SourceAddress::Api {
        ensure!(
            !tables.is_empty(),
            "--from: the template {name} reads a database, so give that one's URL"
        );
        files.extend(
            tables
                .into_iter()
                .map(|(path, text)| (path.replacen(BY_API, "assets/queries/", 1), text)),
        );
        settings = settings_by_api(files.clone(), &query, url).await?;
        settings.insert("source_url".to_owned(), "api".into());
    } else {
        let found = Source::at(address.clone()).read().await?.first_row(&query).await;
        settings = found.with_context(|| {
            format!("{address} is not a database that the template {name} can read")
        })?;
        settings.insert("source_url".to_owned(), url.into());
    }
    fill_in(&mut files, &settings);
    Ok(drafted(files))
}

/// With no key yet, the currency stays blank.
async fn settings_by_api(
    mut files: Vec<(String, String)>,
    query: &str,
    url: &str,
) -> Result<Fields> {
    let blank = Fields::from_iter([
        ("source_url".to_owned(), "api".into()),
        ("currency".to_owned(), "".into()),
    ]);
    if std::env::var_os("ERP_TOKEN").is_none() {
        return Ok(blank);
    }
    fill_in(&mut files, &blank);
    files
        .iter_mut()
        .for_each(|(_, text)| *text = text.replace("${ERP_URL}", &Value::from(url).to_string()));
    let (trial, mut problems) = (crate::support::files::private_folder()?, Vec::new());
    super::write(trial.path(), &files)?;
    let definition = Definition::load(trial.path(), &mut problems)?;
    Problem::refuse(&problems)?;
    let source = Source::with_queries(
        SourceAddress::Api,
        &definition.context("the template has no config")?.config.source,
    );
    source.read().await?.first_row(query).await
}

fn fill_in(files: &mut [(String, String)], settings: &Fields) {
    for (_, text) in files {
        for (name, value) in settings {
            // JSON's quoting is also YAML's.
            *text =
                text.replace(&format!("{{{{{name}}}}}"), &Value::from(text_of(value)).to_string());
        }
    }
}

pub(super) fn drafted(files: Vec<(String, String)>) -> Drafted {
    let ids_in = |folder: &str| {
        let id = |(path, _): &(String, _)| {
            Some(path.strip_prefix(folder)?.strip_suffix(".bkn")?.to_owned())
        };
        files.iter().filter_map(id).collect()
    };
    let draft = Draft {
        object_types: ids_in("bkn/object_types/"),
        relations: ids_in("bkn/relation_types/"),
        left_out: Vec::new(),
        password_variable: None,
    };
    (files, draft)
}

pub(super) fn gather(folder: &Dir<'static>, files: &mut Vec<(String, String)>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => gather(inner, files),
            DirEntry::File(file) => {
                let text = String::from_utf8_lossy(file.contents()).into_owned();
                files.push((file.path().to_string_lossy().into_owned(), text));
            }
        }
    }
}
