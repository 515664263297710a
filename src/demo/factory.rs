//! Gives a demo workspace a bill of materials, a schedule and the projection that walks them.

use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::plant::edit;
use crate::config;

static BKN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/factory/bkn");

const SHORT_TODAY: &str =
    "when: material.active != false and material.current_stock < material.safety_stock";
/// What is made here is not bought, so it gets no alert.
const SHORT_IN_TIME: &str = "when: >-
      material.active != false and len(made_of) == 0 and
      (material.current_stock < material.safety_stock or ahead.need > 0 or
      (ahead.out_in ?? 1000) < (material.lead_time_days ?? 0))";

pub fn furnish(workspace: &Path) -> Result<()> {
    BKN.extract(workspace.join("bkn"))?;
    for (file, more) in [
        ("assets/schema.sql", include_str!("../../assets/factory/schema.sql")),
        (config::FILE, include_str!("../../assets/factory/projection.yaml")),
    ] {
        let path = workspace.join(file);
        std::fs::write(&path, std::fs::read_to_string(&path)? + "\n" + more)?;
    }
    edit(&workspace.join(config::FILE), &[(SHORT_TODAY, SHORT_IN_TIME)])
}
