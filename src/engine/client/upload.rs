//! A server cannot see this machine's files, so a request that names one takes it along.

use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::domain::protocol::{GivenFile, Request};
use crate::domain::skill::Package;
use crate::support::files::{self, MIB};

const MAX_FILE: u64 = 256 * MIB;
const MAX_GIVEN: u64 = 32 * MIB;

/// With no `name`, it goes by its file's.
pub fn given_file(name: Option<String>, path: &Path) -> Result<GivenFile> {
    let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let base64 = BASE64_STANDARD.encode(files::read(path, MAX_GIVEN)?);
    Ok(GivenFile { name: name.unwrap_or(file.clone()), file, base64 })
}

pub fn attach_file(mut request: Request) -> Result<Request> {
    let (path, content) = match &mut request {
        Request::Import(import) => {
            import.modified = import.file_time();
            (&import.path, &mut import.content)
        }
        Request::AddSkills(add) => (&add.path, &mut add.content),
        _ => return Ok(request),
    };
    let bytes = if path.is_dir() { zipped(path)? } else { files::read(path, MAX_FILE)? };
    *content = Some(BASE64_STANDARD.encode(bytes));
    Ok(request)
}

/// Only the skills' own files: nothing else in the folder leaves the machine.
fn zipped(folder: &Path) -> Result<Vec<u8>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (place, package) in Package::find(folder)? {
        let inside = files::relative_name(folder, Path::new(&place));
        let own_name =
            || Some(folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
        let name = Some(inside)
            .filter(|name| !name.is_empty())
            .or_else(own_name)
            .context("name the skill's folder")?;
        for (path, content) in package.files() {
            zip.start_file(format!("{name}/{path}"), zip::write::SimpleFileOptions::default())?;
            zip.write_all(content)?;
        }
    }
    Ok(zip.finish()?.into_inner())
}
