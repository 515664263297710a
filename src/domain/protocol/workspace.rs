use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Amount, BudgetStatus, DispatchStatus, Time, named_enum};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    /// The id of the business knowledge network.
    pub network: String,
    /// Every backend is the built-in mock.
    pub mock: bool,
    /// All mock and seed data, so `Reset` is allowed.
    pub resettable: bool,
    pub read_only: bool,
    pub actor: String,
    pub role: super::Role,
    pub policy: String,
    pub sync: SyncMode,
    /// None in batch mode.
    pub stream: Option<StreamStatus>,
    pub snapshot: i64,
    pub snapshot_at: Time,
    /// The source holds data that the snapshot does not.
    pub source_changed: bool,
    pub dispatch: DispatchStatus,
    /// Runs that wait on a person.
    pub waiting: i64,
    /// Alerts that seem taken care of, and that a person should look at.
    #[serde(default)]
    pub attention: i64,
    /// Orders that are past their due date.
    #[serde(default)]
    pub late_orders: i64,
    /// Parts that will be short within a week. Null with no projection.
    #[serde(default)]
    pub short_soon: Option<i64>,
    #[serde(default)]
    pub currency: String,
    #[serde(default)]
    pub spent_today: Amount,
    #[serde(default)]
    pub budgets: Vec<BudgetStatus>,
    /// Backends whose latest call failed, within the last day.
    #[serde(default)]
    pub failing: Vec<super::BackendHealth>,
    /// Runs on record.
    pub runs: i64,
    pub not_evaluated: i64,
    /// What `Alerts::group` takes: `severity`, `state`, `owner`, `rule` and relation ids.
    pub groupings: Vec<String>,
    /// Standing trouble, such as a published skill whose program is missing.
    pub warnings: Vec<String>,
    /// Why the workspace's files, as they are now, are not in use. `warnings` has it too.
    pub definition_trouble: Option<String>,
}

named_enum! {
    #[derive(Default)]
    SyncMode {
        #[default]
        Batch = "batch",
        Streaming = "streaming",
        Kafka = "kafka",
        Polling = "polling",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StreamStatus {
    /// False while it connects or reads the tables afresh, and while there is `trouble`.
    pub connected: bool,
    /// From the last change's commit in the source to its being taken in.
    pub lag_ms: Option<i64>,
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NetworkSummary {
    pub id: String,
    pub name: String,
    pub object_types: Vec<ObjectTypeSummary>,
    pub relations: Vec<RelationSummary>,
    pub rules: Vec<RuleSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ObjectTypeSummary {
    pub id: String,
    pub name: String,
    pub description: String,
    /// None for the skill registry.
    pub table: Option<String>,
    pub keys: Vec<String>,
    pub properties: Vec<PropertySummary>,
    /// Skills can be bound to its instances.
    pub bindable: bool,
    pub count: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PropertySummary {
    pub name: String,
    pub display_name: String,
    pub kind: String,
    pub description: String,
    /// Nothing uses it, so it stays in the source.
    #[serde(default)]
    pub unread: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RelationSummary {
    pub id: String,
    pub name: String,
    pub description: String,
    pub source: String,
    pub target: String,
    pub link_table: Option<String>,
    /// The columns that join the two ends, in words.
    pub mapping: String,
    /// Rows of the link table, or rows that fill in a direct relation's columns.
    pub count: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RuleSummary {
    pub id: String,
    pub object_type: String,
    pub when: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SnapshotSummary {
    pub snapshot: i64,
    pub at: Time,
    pub actor: String,
    pub added: i64,
    pub changed: i64,
    pub removed: i64,
}

named_enum! {
    RowChangeKind {
        Added = "added",
        Changed = "changed",
        Removed = "removed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RowChange {
    pub change: RowChangeKind,
    /// An object type, or a relation that has a link table.
    pub of: String,
    pub key: String,
    /// Empty unless the row changed.
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FieldChange {
    pub name: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BuildReport {
    pub snapshot: i64,
    pub added: i64,
    pub changed: i64,
    pub removed: i64,
    /// At most the first 50.
    pub changes: Vec<RowChange>,
    pub alerts_opened: usize,
    pub alerts_resolved: usize,
    pub not_evaluated: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BackupReport {
    pub folder: String,
    pub snapshot: i64,
    /// The business database is a SQLite file inside the workspace, and was copied too.
    pub source_included: bool,
    /// The files that the config names outside the workspace, which were not copied.
    #[serde(default)]
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PruneReport {
    pub pruned: usize,
    pub kept: usize,
    pub rows_deleted: u64,
    #[serde(default)]
    pub artifacts_deleted: u64,
}

/// What `init --from` starts from.
#[derive(Clone, Debug, Default)]
pub struct DraftOptions {
    /// A database's URL, or a folder of CSV files.
    pub from: String,
    pub template: Option<String>,
    /// None for all.
    pub tables: Vec<String>,
    /// Tables, each with its key's columns between commas.
    pub keys: Vec<(String, String)>,
    /// For the template `purchasing`: the flags' names, each with the user's column.
    pub columns: Vec<(&'static str, String)>,
}

impl DraftOptions {
    pub fn is_for_purchasing(&self) -> bool {
        self.template.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("purchasing"))
    }
}

/// What `init --from` wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Draft {
    pub object_types: Vec<String>,
    pub relations: Vec<String>,
    /// Each table, column or foreign key, with the reason.
    pub left_out: Vec<String>,
    /// The environment variable that the config reads the password from, if the URL had one.
    pub password_variable: Option<String>,
}
