//! Reads one of Debezium's JSON messages as changes that are harmless to replay.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Followed, Image, Transaction, debezium_values};
use crate::domain::bkn::Table;
use crate::domain::protocol::Time;

pub(super) struct Decoder<'d> {
    pub table: &'d Followed,
    /// The network's tables, of which some read this one.
    pub readers: &'d [Table<'d>],
    pub is_postgres: bool,
}

/// A message's key or value. Either is null where there is none.
#[derive(Default)]
struct Part {
    schema: Value,
    payload: Value,
}

impl Part {
    fn parse(bytes: Option<&[u8]>) -> Result<Self> {
        let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) else {
            return Ok(Self::default());
        };
        let mut json: Value = serde_json::from_slice(bytes).context("is not JSON")?;
        let is_wrapped =
            json.get("payload").is_some_and(|payload| payload.is_object() || payload.is_null());
        Ok(match is_wrapped {
            true => Self { schema: json["schema"].take(), payload: json["payload"].take() },
            false => Self { schema: Value::Null, payload: json },
        })
    }
}

/// Whether the message removes a row, or changes `column`.
pub fn may_cascade(value: Option<&[u8]>, column: &str) -> bool {
    let payload = Part::parse(value).unwrap_or_default().payload;
    match payload["op"].as_str() {
        Some("r" | "c") => false,
        Some("u") => {
            payload["before"].get(column).is_none_or(|old| *old != payload["after"][column])
        }
        _ => true,
    }
}

fn field_schema<'s>(schema: &'s Value, name: &str) -> &'s Value {
    let mut fields = schema["fields"].as_array().into_iter().flatten();
    fields.find(|field| field["field"] == name).unwrap_or(&Value::Null)
}

impl<'d> Decoder<'d> {
    /// Gives the time of the change in the source. An error completes the sentence "The message ...".
    pub fn add(
        &self,
        changes: &mut Transaction,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Option<Time>> {
        let (key, value) = (Part::parse(key)?, Part::parse(value)?);
        let operation = match value.payload["op"].as_str() {
            // A tombstone, which may be all that compaction has left of a delete.
            None if value.payload.is_null() => "d",
            Some(operation @ ("r" | "c" | "u" | "d")) => operation,
            Some("t") => bail!("says that the table was truncated"),
            _ => bail!("is not a Debezium change event"),
        };
        let image = |side: &str, names: &[&str]| {
            self.image(&value.payload[side], field_schema(&value.schema, side), names)
        };
        for reader in self.readers.iter().filter(|reader| reader.name == self.table.name) {
            let mut add = |before, after| {
                changes.add(std::slice::from_ref(reader), reader.name, Some(before), after)
            };
            let properties = reader.properties.iter();
            let read: Vec<&str> =
                properties.clone().map(|property| property.column.as_str()).collect();
            let keys: Vec<&str> = properties
                .filter(|property| reader.keys.contains(&property.name))
                .map(|key| key.column.as_str())
                .collect();
            // Kafka keeps order only among the messages of one key, so a row told by other columns may not come or go.
            let is_keyed_alike = key.payload.as_object().is_some_and(|fields| {
                fields.len() == keys.len()
                    && keys
                        .iter()
                        .all(|name| fields.keys().any(|field| field.eq_ignore_ascii_case(name)))
            });
            let old_key = (operation == "u").then(|| image("before", &keys).ok()).flatten();
            let new_key = match operation {
                "d" if is_keyed_alike => self.image(&key.payload, &key.schema, &keys)?,
                "d" => Image::new(),
                _ => image("after", &keys)?,
            };
            ensure!(
                is_keyed_alike || old_key.as_ref() == Some(&new_key),
                "is not keyed by {}, as `{}` is",
                keys.join(", "),
                reader.id
            );
            if let Some(old_key) = old_key.filter(|old_key| *old_key != new_key) {
                add(old_key, None)?;
            }
            add(new_key, (operation != "d").then(|| image("after", &read)).transpose()?)?;
        }
        Ok(value.payload["source"]["ts_ms"].as_i64().filter(|_| operation != "r").map(Time))
    }

    /// These columns of a row, but for those whose value Debezium did not have.
    fn image(&self, row: &Value, schema: &Value, names: &[&str]) -> Result<Image<'d>> {
        let is_wanted = |name: &str| names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name));
        let mut image = Image::new();
        for column in self.table.columns.iter().filter(|column| is_wanted(&column.name)) {
            let name = column.name.as_str();
            let sent = row.get(name).with_context(|| format!("has no `{name}`"))?;
            if !debezium_values::is_unavailable(sent) {
                let value = debezium_values::value(
                    column,
                    field_schema(schema, name),
                    sent,
                    self.is_postgres,
                );
                image.push((
                    column,
                    value.with_context(|| format!("has a `{name}` that cannot be read"))?,
                ));
            }
        }
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::data::source::Column;
    use crate::domain::bkn::{Kind, Property};

    /// Each change as `[before, after]`, for a network that tells the rows by `by`.
    fn decoded(server: &str, by: &str, key: &Value, value: &Value) -> Result<Value> {
        let is_postgres = server == "postgres";
        let columns = [
            ("id", Kind::Integer, "int"),
            ("sku", Kind::Text, "varchar(20)"),
            ("price", Kind::Decimal, if is_postgres { "numeric(10,2)" } else { "decimal(10,2)" }),
            ("updated_at", Kind::DateTime, if is_postgres { "timestamp" } else { "datetime" }),
        ];
        let properties = columns.map(|(name, kind, _)| Property::of_column(name, kind));
        let columns = columns.map(|(name, kind, native)| Column {
            is_key: name == "id",
            ..Column::new(name, kind, native)
        });
        let table =
            &Followed { name: "inventory".to_owned(), columns: columns.into(), read: Vec::new() };
        let readers = &[Table::plain("inventory", &properties, vec![by.to_owned()])];
        let (mut changes, key, value) =
            (Transaction::default(), key.to_string(), value.to_string());
        Decoder { table, readers, is_postgres }.add(
            &mut changes,
            Some(key.as_bytes()),
            Some(value.as_bytes()),
        )?;
        Ok(changes.0.iter().map(|change| json!([change.before, change.after])).collect())
    }

    fn sample(server: &str, name: &str) -> Value {
        let path =
            format!("{}/tests/fixtures/debezium/{server}/{name}.json", env!("CARGO_MANIFEST_DIR"));
        serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
    }

    #[test]
    fn real_events_read_alike_with_and_without_their_schema() {
        let row = |id: i64, sku: &str, price: f64, at: &str| json!({"id": id, "sku": sku, "price": price, "updated_at": at});
        let expected = [
            ("1-snapshot", json!([[{"id": 1}, row(1, "库存-A", 19.99, "2026-01-02 03:04:05")]])),
            ("2-insert", json!([[{"id": 2}, row(2, "B-200", 1234.5, "2026-02-03 04:05:06")]])),
            ("3-update", json!([[{"id": 2}, row(2, "B-200", -0.75, "2026-02-03 04:05:06")]])),
            ("4-delete", json!([[{"id": 2}, null]])),
            ("5-tombstone", json!([[{"id": 2}, null]])),
        ];
        for server in ["mysql8", "postgres"] {
            for (name, changes) in &expected {
                let event = sample(server, name);
                let (key, value) = (&event["key"], &event["value"]);
                assert_eq!(&decoded(server, "id", key, value).unwrap(), changes, "{server} {name}");
                assert_eq!(
                    &decoded(server, "id", &key["payload"], &value["payload"]).unwrap(),
                    changes,
                    "bare {server} {name}"
                );
            }
        }
    }

    #[test]
    fn a_changed_key_removes_the_old_row_and_a_placeholder_is_left_out() {
        let after = json!({"id": 3, "sku": "__debezium_unavailable_value", "price": null, "updated_at": null});
        let changes = decoded(
            "postgres",
            "id",
            &json!({"id": 3}),
            &json!({"op": "u", "before": {"id": 2}, "after": after}),
        );
        assert_eq!(
            changes.unwrap(),
            json!([[{"id": 2}, null], [{"id": 3}, {"id": 3, "price": null, "updated_at": null}]])
        );
    }

    #[test]
    fn a_row_told_by_other_columns_may_only_change_in_place() {
        let is_read = |server, name| {
            let event = sample(server, name);
            decoded(server, "sku", &event["key"], &event["value"]).is_ok()
        };
        assert!(is_read("mysql8", "3-update"));
        assert!(
            !is_read("postgres", "3-update")
                && !is_read("postgres", "4-delete")
                && !is_read("mysql8", "2-insert")
        );
    }

    #[test]
    fn what_cannot_be_applied_is_an_error() {
        for (value, why) in [
            (json!({"op": "t"}), "truncated"),
            (json!({"id": 1, "sku": "flattened"}), "not a Debezium change event"),
            (json!({"op": "c", "after": {"id": 1}}), "has no `sku`"),
            (
                json!({"op": "c", "after": {"id": 1, "sku": "A", "price": "?"}}),
                "`price` that cannot be read",
            ),
        ] {
            let error = decoded("mysql8", "id", &json!({"id": 1}), &value).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }

    #[test]
    fn fuzz() {
        for (server, text) in [
            ("mysql8", include_str!("../../../../tests/fixtures/debezium/mysql8/3-update.json")),
            (
                "postgres",
                include_str!("../../../../tests/fixtures/debezium/postgres/3-update.json"),
            ),
        ] {
            crate::support::fuzz::run_json(&[serde_json::from_str(text).unwrap()], |sent| {
                decoded(server, "id", &sent["key"], &sent["value"])
            });
        }
    }
}
