//! The ready workspaces of `templates/`, one for each ERP.

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::Value;

use super::Drafted;
use crate::config::SourceAddress;
use crate::data::source::Source;
use crate::domain::protocol::{Draft, text_of};
use crate::support::words::suggest;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
/// One row, whose columns fill in each `{{column}}` of the template. It is not copied.
const SETTINGS: &str = "settings.sql";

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
    let mut session = Source::at(address.clone()).read().await?;
    let settings = session.first_row(&query).await;
    let mut settings = settings.with_context(|| {
        format!("{address} is not a database that the template {name} can read")
    })?;
    settings.insert("source_url".to_owned(), url.into());
    for (_, text) in &mut files {
        for (name, value) in &settings {
            // JSON's quoting is also YAML's.
            *text =
                text.replace(&format!("{{{{{name}}}}}"), &Value::from(text_of(value)).to_string());
        }
    }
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
    Ok((files, draft))
}

fn gather(folder: &Dir<'static>, files: &mut Vec<(String, String)>) {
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
