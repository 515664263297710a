//! Drafts a workspace from the tables of a business database.

mod files;
mod plan;

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::config::{self, SourceAddress};
use crate::protocol::Draft;
use crate::source::{self, Source};

const PASSWORD_VARIABLE: &str = "SOURCE_PASSWORD";

/// Writes nothing if the folder has a config or a network already.
pub async fn draft(root: &Path, url: &str) -> Result<Draft> {
    let address = SourceAddress::parse(&std::env::current_dir()?, url)
        .map_err(|why| anyhow!("--from: {why}"))?;
    if let Some(taken) =
        [config::FILE, "bkn"].iter().map(|name| root.join(name)).find(|path| path.exists())
    {
        bail!("{} is already there, and nothing was written; name a new folder", taken.display());
    }
    ensure!(address.file().is_none_or(Path::is_file), "there is no SQLite file at {address}");
    let tables = source::catalogue(&Source::at(address.clone())).await?;
    let plan = plan::Plan::of(&tables);
    let name = Path::new(&address.to_string())
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let (url, has_password) = address.without_password(PASSWORD_VARIABLE);
    let example = plan
        .objects
        .first()
        .with_context(|| format!("{address} has no table with a primary key to start from"))?;

    let mut written =
        vec![(config::FILE.to_owned(), files::config(&url, example, &plan.relations))];
    written.extend(files::network(&name, &plan));
    for (name, text) in written {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| fs::File::create_new(&path)?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Draft {
        object_types: plan.objects.iter().map(|object| object.id.clone()).collect(),
        relations: plan.relations.iter().map(|relation| relation.id.clone()).collect(),
        left_out: plan.left_out,
        password_variable: has_password.then(|| PASSWORD_VARIABLE.to_owned()),
    })
}
