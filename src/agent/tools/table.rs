//! The one table of tools: what each is called, who is offered it, and how it is described.

use std::sync::LazyLock;

use serde_json::{Value, json};

use self::Audience::*;
use super::knowledge;
use crate::domain::protocol::ToolSpec;
pub use crate::domain::protocol::tools::{ASSIGN, DECLINE, EXECUTE_SKILL, NOTE, SNOOZE};

pub const FIND_SKILLS: &str = "find_skills";
pub const QUERY_INSTANCES: &str = "query_object_instance";
pub const QUERY_SUBGRAPH: &str = "query_instance_subgraph";
pub const SEARCH_SCHEMA: &str = "search_schema";
pub const LOAD_SKILL: &str = "builtin_skill_load";
pub const READ_FILE: &str = "builtin_skill_read_file";
pub const LIST_ALERTS: &str = "list_alerts";
pub const LIST_ORDERS: &str = "list_orders";
pub const LIST_RUNS: &str = "list_runs";
pub const LIST_SENT: &str = "list_sent";
pub const AHEAD: &str = "look_ahead";
pub const PREVIEW: &str = "preview_alert";
pub const SEARCH_SKILLS: &str = "search_skills";
pub const REMEMBER: &str = "remember";

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// A model inside a run, whose instance is fixed.
    Run,
    /// It gets the tools for documents from the skills that it loads.
    Assistant,
    /// An MCP client.
    Outside,
}

pub fn specs(audience: Audience) -> &'static [ToolSpec] {
    static ALL: LazyLock<[Vec<ToolSpec>; 3]> =
        LazyLock::new(|| [Run, Assistant, Outside].map(table));
    &ALL[audience as usize]
}

pub fn is_offered(audience: Audience, tool: &str) -> bool {
    specs(audience).iter().any(|spec| spec.name == tool)
}

fn table(audience: Audience) -> Vec<ToolSpec> {
    const ALL: &[Audience] = &[Run, Assistant, Outside];
    const DECIDING: &[Audience] = &[Run, Outside];
    const ON_SHIFT: &[Audience] = &[Assistant, Outside];

    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    let list = |items: Value| json!({"type": "array", "items": items});
    let described = |words: &str| json!({"type": "string", "description": words});
    let identities = json!({"type": "array", "items": {"type": "object"}, "description": "Each maps property names to values."});
    // Outside a run, a tool that is about one instance must be told which.
    let of_one = |mut properties: Value, required: &[&str]| {
        if audience != Run {
            properties["key"] = described("The instance's key.");
            properties["object_type_id"] = text.clone();
        }
        if audience == Outside {
            properties["instance_identities"] = identities.clone();
        }
        object(properties, required)
    };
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
    let filtered = |example: &str| {
        let filter = described(&format!("Words, or field=value, such as {example}."));
        object(json!({"filter": filter, "limit": count, "offset": count}), &[])
    };
    let recall = match audience {
        Outside => object(
            json!({"object_type_id": text, "instance_identities": identities, "skill_query": text, "top_k": count}),
            &["object_type_id"],
        ),
        _ => object(json!({}), &[]),
    };
    let execution = json!({
        "reason": described("Why this skill, in a sentence."),
        "skill_id": text,
        "inputs": {"type": "object", "description": "Values for the skill's free inputs. The engine works out the rest."},
        "entry_shell": described("Only for a skill with an `Entry shell:` line: that line, with its <slots> filled."),
    });
    let trial = match audience {
        Outside => json!({"skill_id": text, "inputs": {"type": "object"}, "entry_shell": text}),
        _ => json!({}),
    };

    let tools: Vec<(&str, &[Audience], &str, Value)> = vec![
        (
            FIND_SKILLS,
            DECIDING,
            "Lists the skills that may handle an instance, and says why others may not.",
            recall,
        ),
        (
            QUERY_INSTANCES,
            ALL,
            "Reads the instances of an object type that meet a condition.",
            object(
                json!({"ot_id": text, "condition": condition, "limit": count, "offset": count, "sort": sort, "properties": list(text.clone())}),
                &["ot_id"],
            ),
        ),
        (
            QUERY_SUBGRAPH,
            ALL,
            "Follows relations. A path lists n+1 object types, and the n relations between them.",
            object(json!({"relation_type_paths": list(path)}), &["relation_type_paths"]),
        ),
        (
            SEARCH_SCHEMA,
            ALL,
            "Finds object types, their properties, and relations.",
            object(
                json!({"query": text, "max_concepts": count, "schema_brief": {"type": "boolean"}}),
                &["query"],
            ),
        ),
        (
            LOAD_SKILL,
            ALL,
            "Reads a skill's instructions, and lists its free inputs.",
            object(json!({"skill_id": text}), &["skill_id"]),
        ),
        (
            READ_FILE,
            ALL,
            "Reads a text file in a skill's package.",
            object(json!({"skill_id": text, "file_path": text}), &["skill_id", "file_path"]),
        ),
        (
            EXECUTE_SKILL,
            DECIDING,
            "Executes a candidate skill for one instance, once. This has real effects.",
            of_one(
                execution,
                if audience == Run { &["reason", "skill_id"] } else { &["skill_id"] },
            ),
        ),
        (
            DECLINE,
            DECIDING,
            "Sends nothing, and hands the alert to a person. Use it when no candidate should run.",
            of_one(json!({"reason": described("Why, for that person.")}), &["reason"]),
        ),
        (
            LIST_ALERTS,
            ON_SHIFT,
            "Lists unresolved alerts, the most urgent first. Only those whose `stage` is to_act, and that have no `attention`, need a skill.",
            filtered("stage=to_act"),
        ),
        (
            PREVIEW,
            ON_SHIFT,
            "Gives the briefing on one instance, with each candidate's exact call and cost. It sends nothing.",
            of_one(trial, &[]),
        ),
        (
            AHEAD,
            ON_SHIFT,
            "Lists the parts that will be short, the soonest first, with the orders that each stops. With `key`, gives that part's movements.",
            object(json!({"key": text, "limit": count, "offset": count}), &[]),
        ),
        (
            LIST_ORDERS,
            ON_SHIFT,
            "Lists the orders that are on their way, the most overdue first.",
            filtered("late=yes"),
        ),
        (
            LIST_RUNS,
            ON_SHIFT,
            "Lists what has been done, the newest first. `since` is today, a date, or such as 8h.",
            object(json!({"key": text, "since": text, "limit": count}), &[]),
        ),
        (
            LIST_SENT,
            ON_SHIFT,
            "Lists only what went to a backend, the newest first, with the total cost. `since` is as for list_runs.",
            object(json!({"key": text, "since": text, "limit": count}), &["since"]),
        ),
        (
            NOTE,
            &[Outside],
            "Adds to the note on an instance's alerts.",
            of_one(json!({"note": text}), &["note"]),
        ),
        (
            ASSIGN,
            &[Outside],
            "Gives an instance's alerts to a colleague.",
            of_one(json!({"owner": text}), &["owner"]),
        ),
        (
            SNOOZE,
            &[Outside],
            "Sets an instance's alerts aside for a while.",
            of_one(json!({"duration": described("Such as 8h, and at most 24h.")}), &["duration"]),
        ),
        (
            SEARCH_SKILLS,
            &[Assistant],
            "Finds more skills than those listed, by what they do.",
            object(json!({"query": text}), &["query"]),
        ),
        (
            REMEMBER,
            &[Assistant],
            "Keeps a short note for all later conversations.",
            object(json!({"note": text}), &["note"]),
        ),
    ];
    let offered = tools.into_iter().filter(|(_, audiences, ..)| audiences.contains(&audience));
    let for_documents = knowledge::specs().into_iter().filter(|spec| match audience {
        Run => spec.name == knowledge::SEARCH,
        Assistant => false,
        Outside => true,
    });
    let specs = offered.map(|(name, _, words, parameters)| spec(name, words, parameters));
    specs.chain(for_documents).collect()
}

pub fn spec(name: &str, description: &str, parameters: Value) -> ToolSpec {
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

pub fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}
