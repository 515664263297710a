//! `search_schema`: which types and relations a question is about.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::bkn::{Network, ObjectType, Relation, Trigger};

#[derive(Deserialize)]
pub struct Search {
    query: String,
    #[serde(default)]
    search_scope: Value,
    max_concepts: Option<usize>,
    schema_brief: Option<bool>,
}

/// Those that share the most words with the query come first. If none shares any, all are listed: a network is small.
pub fn search(network: &Network, search: Search) -> Value {
    let object_type = |found: &ObjectType| {
        let properties = found.properties.iter().map(|property| match search.schema_brief {
            Some(true) => json!({"name": property.name, "type": property.kind}),
            _ => json!({"name": property.name, "type": property.kind, "display_name": property.display_name, "comment": property.description}),
        });
        let properties: Vec<Value> = properties.collect();
        json!({"concept_id": found.id, "concept_name": found.name, "comment": found.description, "primary_keys": found.keys, "data_properties": properties})
    };
    let relation = |found: &Relation| {
        let (source, target) = (&found.source.object_type, &found.target.object_type);
        json!({"concept_id": found.id, "concept_name": found.name, "comment": found.description, "source_object_type_id": source, "target_object_type_id": target})
    };
    let action = |found: &Trigger| json!({"id": found.id, "object_type_id": found.object_type, "condition": found.condition.to_string()});
    let kinds: [(&str, Vec<Value>); 4] = [
        ("object_types", network.object_types.values().map(object_type).collect()),
        ("relation_types", network.relations.iter().map(relation).collect()),
        ("action_types", network.triggers.iter().map(action).collect()),
        ("metric_types", Vec::new()),
    ];

    let query = search.query.to_lowercase();
    // Chinese has no spaces, so each of its characters counts as a word.
    let latin = query
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.len() > 2)
        .map(|word| word.trim_end_matches('s').to_owned());
    let words: Vec<String> = latin
        .chain(query.chars().filter(|c| !c.is_ascii() && c.is_alphabetic()).map(String::from))
        .collect();
    let score = |concept: &Value| {
        let text = texts(concept).to_lowercase();
        words.iter().filter(|word| text.contains(*word)).count()
    };
    let any_match =
        kinds.iter().flat_map(|(_, concepts)| concepts).any(|concept| score(concept) > 0);
    let ranked = |(kind, mut concepts): (&str, Vec<Value>)| {
        concepts.retain(|concept| {
            search.search_scope[format!("include_{kind}")] != false
                && (!any_match || score(concept) > 0)
        });
        concepts.sort_by_cached_key(|concept| std::cmp::Reverse(score(concept)));
        concepts.truncate(search.max_concepts.unwrap_or(10));
        (kind.to_owned(), Value::from(concepts))
    };
    kinds.into_iter().map(ranked).collect()
}

/// The values, without the field names that every concept has.
fn texts(value: &Value) -> String {
    match value {
        Value::Object(fields) => fields.values().map(texts).collect(),
        Value::Array(items) => items.iter().map(texts).collect(),
        other => format!("{other} "),
    }
}
