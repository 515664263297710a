//! How the tools are described to a model and to MCP clients.

use serde_json::{Value, json};

use super::{
    EXECUTE_SKILL, FIND_SKILLS, LOAD_SKILL, QUERY_INSTANCES, QUERY_SUBGRAPH, READ_FILE,
    SEARCH_SCHEMA,
};
use crate::domain::protocol::ToolSpec;

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// A model inside a run, whose instance is fixed.
    Run,
    Outside,
}

pub fn specs(audience: Audience) -> Vec<ToolSpec> {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let list = |items: Value| json!({"type": "array", "items": items});
    let identities = json!({"type": "array", "items": {"type": "object"}, "description": "Each maps property names to values."});
    let condition = json!({
        "type": "object",
        "description": "{field, operation, value}, with an operation of == != > >= < <= in not_in range like not_like match exist not_exist; \
                        or {operation: and|or, sub_conditions}.",
    });
    let sort =
        list(object(json!({"field": text, "direction": {"enum": ["asc", "desc"]}}), &["field"]));
    let node = object(json!({"id": text, "condition": condition, "limit": count}), &["id"]);
    let edge = object(
        json!({"relation_type_id": text, "source_object_type_id": text, "target_object_type_id": text}),
        &["relation_type_id"],
    );
    let path = object(
        json!({"object_types": list(node), "relation_types": list(edge), "limit": count}),
        &["object_types", "relation_types"],
    );

    let mut execution = json!({
        "reason": {"type": "string", "description": "Why this skill, in a sentence."},
        "skill_id": text,
        "inputs": {"type": "object", "description": "Values for the skill's free inputs. The engine works out the rest."},
        "entry_shell": {"type": "string", "description": "Only for a skill with an `Entry shell:` line: that line, with its <slots> filled."},
    });
    let mut needed = vec!["skill_id"];
    let mut recall = object(json!({}), &[]);
    if audience == Audience::Outside {
        (execution["object_type_id"], execution["instance_identities"]) =
            (text.clone(), identities.clone());
        needed.extend(["object_type_id", "instance_identities"]);
        recall = object(
            json!({"object_type_id": text, "instance_identities": identities, "skill_query": text, "top_k": count}),
            &["object_type_id"],
        );
    }
    let tools = [
        (
            FIND_SKILLS,
            "Lists the skills that may handle an instance, and says why others may not.",
            recall,
        ),
        (
            QUERY_INSTANCES,
            "Reads the instances of an object type that meet a condition.",
            object(
                json!({"ot_id": text, "condition": condition, "limit": count, "offset": count, "sort": sort, "properties": list(text.clone())}),
                &["ot_id"],
            ),
        ),
        (
            QUERY_SUBGRAPH,
            "Follows relations. A path lists n+1 object types, and the n relations between them.",
            object(json!({"relation_type_paths": list(path)}), &["relation_type_paths"]),
        ),
        (
            SEARCH_SCHEMA,
            "Finds object types, their properties, and relations.",
            object(
                json!({"query": text, "max_concepts": count, "schema_brief": {"type": "boolean"}}),
                &["query"],
            ),
        ),
        (
            LOAD_SKILL,
            "Reads a skill's instructions, and lists its free inputs.",
            object(json!({"skill_id": text}), &["skill_id"]),
        ),
        (
            READ_FILE,
            "Reads a text file in a skill's package.",
            object(json!({"skill_id": text, "file_path": text}), &["skill_id", "file_path"]),
        ),
        (
            EXECUTE_SKILL,
            "Executes a candidate skill for one instance, once. This has real effects.",
            object(execution, &needed),
        ),
    ];
    tools.map(|(name, description, parameters)| spec(name, description, parameters)).into()
}

pub fn spec(name: &str, description: &str, parameters: Value) -> ToolSpec {
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

pub fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}
