//! States, outcomes and other fixed values, as the commands show them to people.

pub use crate::support::words::name_of;

#[cfg(test)]
mod tests {
    use schemars::schema_for;
    use serde_json::Value;

    use super::name_of;
    use crate::domain::protocol::{
        AlertOrder, AlertState, Attention, CallState, EdgeOrigin, EventKind, Finding, NodeState,
        OrderStatus, Outcome, Period, RepairKind, Role, RowChangeKind, Severity, SkillState, Stage,
        Step, SyncMode,
    };
    use crate::support::words::Language;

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
            schema_for!(AlertOrder),
            schema_for!(AlertState),
            schema_for!(Attention),
            schema_for!(CallState),
            schema_for!(EdgeOrigin),
            schema_for!(EventKind),
            schema_for!(Finding),
            schema_for!(NodeState),
            schema_for!(OrderStatus),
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
