//! Starts a workspace for a plant's own data: drafted from its tables, or from a template.

mod files;
mod folder;
mod plan;
mod purchasing;
mod tables;
mod template;

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::config::{self, SourceAddress};
use crate::data::source::{self, Source};
use crate::domain::protocol::{Draft, DraftOptions};

pub use purchasing::columns_to_choose_from;

const SEED_FOLDER: &str = "assets/data";
const PASSWORD_VARIABLE: &str = "SOURCE_PASSWORD";

/// Writes nothing if the folder has a config or a network already.
pub async fn draft(root: &Path, options: &DraftOptions) -> Result<Draft> {
    if let Some(taken) =
        [config::FILE, "bkn"].iter().map(|name| root.join(name)).find(|path| path.exists())
    {
        bail!("{} is already there, and nothing was written; name a new folder", taken.display());
    }
    let is_an_api = ["http://", "https://"].iter().any(|scheme| options.from.starts_with(scheme));
    let (written, draft) = if options.is_for_purchasing() {
        purchasing::draft(options).await?
    } else if let Some(name) = options.template.as_ref().filter(|_| is_an_api) {
        template::fill(name, SourceAddress::Api, &options.from).await?
    } else if Path::new(&options.from).is_dir() && options.template.is_none() {
        folder::draft(&std::path::absolute(&options.from)?, options).await?
    } else {
        from_database(options).await?
    };
    if let Some((taken, _)) = written.iter().find(|(name, _)| root.join(name).exists()) {
        bail!("{taken} is already there, and nothing was written; name a new folder");
    }
    write(root, &written)?;
    Ok(draft)
}

fn write(root: &Path, files: &[(String, String)]) -> Result<()> {
    for (name, text) in files {
        let path = root.join(name);
        let create = || match name.starts_with(SEED_FOLDER) {
            true => crate::support::files::create_private(&path),
            false => fs::File::create_new(&path),
        };
        fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| create()?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Each file's path and text, and what to tell the user.
type Drafted = (Vec<(String, String)>, Draft);

async fn from_database(options: &DraftOptions) -> Result<Drafted> {
    let address = SourceAddress::parse(&std::env::current_dir()?, &options.from)
        .map_err(|why| anyhow!("--from: {why}; or name a folder of CSV files"))?;
    ensure!(address.file().is_none_or(Path::is_file), "there is no SQLite file at {address}");
    let (url, has_password) = address.without_password(PASSWORD_VARIABLE);
    let (written, mut draft) = match &options.template {
        Some(name) => template::fill(name, address, &url).await?,
        None => {
            let choose = |names| tables::choose(names, &options.tables);
            let mut tables = source::catalogue(&Source::at(address.clone()), choose).await?;
            if !options.tables.is_empty() {
                tables::drop_keys_to_others(&mut tables);
            }
            tables::set_keys(&mut tables, &options.keys)?;
            from_tables(&tables, &address.to_string(), &format!("url: {}", Value::from(url)))?
        }
    };
    draft.password_variable = has_password.then(|| PASSWORD_VARIABLE.to_owned());
    Ok((written, draft))
}

fn from_tables(tables: &[source::Listed], place: &str, source: &str) -> Result<Drafted> {
    let plan = plan::Plan::of(tables);
    let example = plan.objects.first().with_context(|| {
        format!("{place} has no table with a primary key to start from; name one with --key TABLE=COLUMN")
    })?;
    let name = Path::new(place).file_stem().unwrap_or_default().to_string_lossy();
    let mut written =
        vec![(config::FILE.to_owned(), files::config(source, example, &plan.relations))];
    written.extend(files::network(&name, &plan));
    let draft = Draft {
        object_types: plan.objects.iter().map(|object| object.id.clone()).collect(),
        relations: plan.relations.iter().map(|relation| relation.id.clone()).collect(),
        left_out: plan.left_out.clone(),
        password_variable: None,
    };
    Ok((written, draft))
}
