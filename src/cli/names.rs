//! States, outcomes and other fixed values, as the commands show them to people.

use std::fmt::Display;

use crate::words::{Language, tr, translate};

/// In English, the spelling that JSON and the flags use, such as `needs_approval`.
pub fn name_of(value: impl Display) -> String {
    let spelling = value.to_string();
    if Language::current() == Language::English {
        return spelling;
    }
    match spelling.as_str() {
        "info" => tr!("INFO"),
        "warning" => tr!("WARN"),
        "critical" => tr!("CRIT"),
        "open" => tr!("still open"),
        "waiting" => tr!("waiting on a person"),
        "handled" => tr!("handled"),
        "added" => tr!("ADDED"),
        "changed" => tr!("CHANGED"),
        "removed" => tr!("REMOVED"),
        "day" => tr!("day"),
        "week" => tr!("week"),
        "month" => tr!("month"),
        "fix_input" => tr!("fix the input"),
        "insert_producer" => tr!("insert a producer"),
        "substitute" => tr!("use another skill"),
        "replace_producer" => tr!("replace the producer"),
        "bypass" => tr!("bypass the node"),
        "stop" => tr!("stop the plan"),
        "declared" => tr!("declared"),
        "inferred" => tr!("inferred"),
        "confirmed" => tr!("confirmed"),
        "alerter" => tr!("alerter"),
        "viewer" => tr!("viewer"),
        "dispatcher" => tr!("dispatcher"),
        "operator" => tr!("operator"),
        "trace" => tr!("Trace"),
        "run" => tr!("RUN"),
        "audit" => tr!("Audit"),
        "snapshot" => tr!("Snapshot"),
        "kafka" => "Kafka".to_owned(),
        "built-in" => tr!("built-in"),
        // The console has the rest in the catalogue, with spaces for underscores.
        other => {
            let words = other.replace('_', " ");
            let name = translate(&words);
            if name == words { other.to_owned() } else { name.to_owned() }
        }
    }
}

#[cfg(test)]
mod tests {
    use schemars::schema_for;
    use serde_json::Value;

    use super::name_of;
    use crate::protocol::{
        AlertState, Attention, CallState, EdgeOrigin, EventKind, Finding, NodeState, Outcome,
        Period, RepairKind, Role, RowChangeKind, Severity, SkillState, Stage, Step, SyncMode,
    };
    use crate::words::Language;

    /// A schema lists plain variants under `enum`, and gives each documented one a `const`.
    fn spellings(schema: &Value) -> Vec<String> {
        let list = |key: &str| schema[key].as_array().cloned().unwrap_or_default();
        let mut found: Vec<String> = list("oneOf").iter().flat_map(spellings).collect();
        found.extend(list("enum").iter().filter_map(Value::as_str).map(str::to_owned));
        found.extend(schema["const"].as_str().map(str::to_owned));
        found
    }

    #[tokio::test]
    async fn every_value_keeps_its_english_spelling_and_has_a_chinese_name() {
        for schema in [
            schema_for!(AlertState),
            schema_for!(Attention),
            schema_for!(CallState),
            schema_for!(EdgeOrigin),
            schema_for!(EventKind),
            schema_for!(Finding),
            schema_for!(NodeState),
            schema_for!(Outcome),
            schema_for!(Period),
            schema_for!(RepairKind),
            schema_for!(Role),
            schema_for!(RowChangeKind),
            schema_for!(Severity),
            schema_for!(SkillState),
            schema_for!(Stage),
            schema_for!(Step),
            schema_for!(SyncMode),
        ] {
            let values = spellings(schema.as_value());
            assert!(!values.is_empty(), "{schema:?}");
            for value in &values {
                assert_eq!(&Language::English.during(async { name_of(value) }).await, value);
                assert_ne!(&Language::Chinese.during(async { name_of(value) }).await, value);
            }
        }
    }
}
