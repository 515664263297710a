//! `import --as-of`: the importer's word that a file shows every call that was sent before a time.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use crate::bkn::{ObjectType, joined};
use crate::protocol::{Fields, Time};
use crate::runner::seen::{self, Done};
use crate::words::tr;
use crate::workspace::Workspace;

/// Clocks differ a little, and a person rounds.
const LEEWAY_MILLIS: i64 = 60_000;

/// What a file says of the instances that have an action on its way.
pub struct AsOf<'w> {
    workspace: &'w Workspace,
    time: Time,
    object_type: Option<&'w ObjectType>,
    actions: Vec<Done>,
    unlisted: HashSet<String>,
    columns: Vec<String>,
}

impl<'w> AsOf<'w> {
    /// `table` is as the person named it.
    pub async fn new(workspace: &'w Workspace, typed: &str, table: &str) -> Result<Self> {
        let now = Time::now();
        let time = if typed.trim().eq_ignore_ascii_case("now") {
            now
        } else {
            Time::typed(typed, &workspace.config.timezone)?
        };
        ensure!(
            time.0 <= now.0 + LEEWAY_MILLIS,
            tr!("no file shows the future; give the time of the export, or `now`")
        );
        let network = &workspace.network;
        let mut types = network.types_by_likelihood().into_iter().flatten();
        let object_type =
            types.find(|own| own.id == table || own.table.eq_ignore_ascii_case(table));
        let mut actions = Vec::new();
        if let Some(object_type) = object_type {
            actions = seen::done_for(&workspace.store, &object_type.id, time).await?;
        }
        let unlisted = actions.iter().map(|action| action.key.clone()).collect();
        Ok(Self { workspace, time, object_type, actions, unlisted, columns: Vec::new() })
    }

    /// A row of the file, by column.
    pub fn notice(&mut self, row: &Fields) {
        let Some(object_type) = self.object_type else { return };
        if self.columns.is_empty() {
            self.columns = row.keys().cloned().collect();
        }
        let column_of = |key: &String| {
            let property = object_type.property(key)?;
            self.columns.iter().find(|name| name.eq_ignore_ascii_case(&property.column)).cloned()
        };
        let keys: Option<Vec<String>> = object_type.keys.iter().map(column_of).collect();
        if let Some(key) = keys.and_then(|keys| joined(row, &keys)) {
            self.unlisted.remove(&key);
        }
    }

    /// The actions that the file newly shows, or why its word cannot be taken.
    pub async fn shown(mut self, warnings: &mut Vec<String>) -> Result<Vec<Done>> {
        let Some(object_type) = self.object_type else {
            warnings
                .push(tr!("--as-of changes nothing here, as no skill acts on this table's rows"));
            return Ok(Vec::new());
        };
        self.require_columns(object_type).await?;
        self.actions.retain(|action| !self.unlisted.contains(&action.key));
        let is_later = |action: &Done| action.ended_at > self.time;
        if let Some(Done { run, key, .. }) =
            self.actions.iter().find(|own| own.is_shown && is_later(own))
        {
            bail!(tr!(
                "the file is older than run {run} for {key}, which the data already shows, so it \
                 would be ordered again; import a newer export",
                run,
                key
            ));
        }
        self.actions.retain(|action| !action.is_shown && action.ended_at <= self.time);
        Ok(self.actions)
    }

    /// Without such a column, `again` would go by a figure from before the call.
    async fn require_columns(&self, object_type: &ObjectType) -> Result<()> {
        let registry = &self.workspace.registry;
        let is_in_file =
            |column: &str| self.columns.iter().any(|own| own.eq_ignore_ascii_case(column));
        for entry in registry.published(Some(&object_type.id), i64::MAX).await? {
            let loaded = registry.load(&entry).await?;
            let follow = loaded.skill.contract.as_ref().and_then(|own| own.follow.as_ref());
            let Some(again) = follow.and_then(|follow| follow.again.as_ref()) else { continue };
            let mut named = object_type.properties.iter().filter(|own| again.mentions(&own.name));
            if let Some(lacking) =
                named.find(|own| !self.columns.is_empty() && !is_in_file(&own.column))
            {
                bail!(tr!(
                    "the file lacks the column `{column}`, by which {skill} tells whether to act \
                     again; export it too, or leave out --as-of",
                    column = lacking.column,
                    skill = entry.id
                ));
            }
        }
        Ok(())
    }
}
