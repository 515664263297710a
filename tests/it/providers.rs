//! The ways in which providers refuse a request that then goes through.

use serde_json::{Value, json};

use crate::model_server::{Answer, Model, calls, event, results, says};
use crate::support::{Workspace, assert_holds, fields};

/// The answer to a question, and the requests that it took, when the server first gives `refusal`.
fn after(refusal: Answer, settings: &str) -> (String, Vec<Value>) {
    let workspace = Workspace::demo();
    let model = Model::playing(vec![refusal, says("Fine.")]).connect(&workspace, settings);
    (workspace.ok("ask --trace xylophone"), model.requests())
}

fn in_stream(error: &Value) -> Answer {
    let half = event(&json!({"content": "Half"}));
    Answer::Events(format!("{half}data: {}\n\ndata: [DONE]\n\n", json!({"error": error})))
}

#[test]
fn an_error_after_the_status_200_is_retried_if_it_passes() {
    let whole = json!({"error": {"message": "Busy", "code": "429"}}).to_string();
    for refusal in [
        in_stream(&json!({"message": "Busy", "code": 503})),
        in_stream(&json!({"message": "Busy", "type": "overloaded_error"})),
        Answer::Whole("200 OK", whole),
    ] {
        let (said, requests) = after(refusal, "");
        assert_holds(&said, &["Busy; trying again", "Fine."]);
        assert_eq!(requests[0]["messages"], requests[1]["messages"]);
    }
    let (said, requests) = after(in_stream(&json!({"message": "Too long", "code": 400})), "");
    assert_holds(&said, &["Too long"]);
    assert_eq!(requests.len(), 1);
}

#[test]
fn a_delay_in_the_body_is_waited_for_unless_it_outlasts_the_time_budget() {
    let quota = |delay: &str| {
        let body = json!([{"error": {"message": "Quota", "details": [{}, {"retryDelay": delay}]}}]);
        Answer::Whole("429 Too Many Requests", body.to_string())
    };
    assert_holds(&after(quota("0.7s"), "").0, &["429: Quota; trying again in 1s", "Fine."]);
    assert_eq!(after(quota("86400s"), "").1.len(), 1);
}

#[test]
fn a_model_that_refuses_tools_while_it_reasons_is_asked_without_unless_the_user_chose() {
    let message =
        "Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'.";
    let refusal =
        Answer::Whole("400 Bad Request", json!({"error": {"message": message}}).to_string());
    let efforts = |requests: &[Value]| {
        Vec::from_iter(requests.iter().map(|request| request["reasoning_effort"].clone()))
    };
    let (said, requests) = after(refusal.clone(), "");
    assert_holds(&said, &["under `extra`", "Fine."]);
    assert_eq!(efforts(&requests), [Value::Null, "none".into()]);
    let (said, requests) = after(refusal, "extra: {reasoning_effort: high}");
    assert_holds(&said, &[message]);
    assert_eq!(efforts(&requests), ["high"]);
}

/// Each of its tools answers with its own name.
const ECHO: &str = r#"
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "wiki", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "description": "Of the wiki.", "inputSchema": {"type": "object"}} for name in sys.argv[1:]]},
        "tools/call": {"content": [{"type": "text", "text": asked.get("params", {}).get("name")}]},
    }
    if "id" in asked:
        known = asked["method"] in results
        answer = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"#;

#[test]
fn an_outside_tool_is_offered_under_a_name_that_providers_take_and_called_by_its_own() {
    let long = "x".repeat(100);
    let names = ["wiki.search", "wiki_search", "3d.view", &long];
    let workspace = Workspace::demo();
    workspace.write("wiki.py", ECHO);
    let head = format!("name: wiki\ndescription: Searches.\nallowed-tools: {}", names.join(" "));
    workspace.write("skills/wiki/SKILL.md", format!("---\n{head}\n---\nSearch."));
    workspace.ok("skill add skills/wiki --publish");
    let head = format!(
        "skills: [wiki]\nmcp: {{wiki: {{command: [python3, wiki.py, {}]}}}}",
        names.join(", ")
    );
    workspace.write("config/agents/wiki.md", format!("---\n{head}\n---\nYou."));
    let model = Model::start(|request| {
        let tools = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
        let of_wiki = tools.filter(|tool| tool["description"] == "Of the wiki.");
        let all = Vec::from_iter(of_wiki.map(|tool| (tool["name"].as_str().unwrap(), json!({}))));
        match all.len() {
            0 => calls(&[("builtin_skill_load", json!({"skill_id": "wiki"}))]),
            _ if results(request).len() < all.len() => calls(&all),
            _ => says("Done."),
        }
    })
    .connect(&workspace, "");
    assert_holds(&workspace.ok("ask --agent wiki What does it say?"), &["Done."]);
    let last = model.requests().pop().unwrap();
    let echoed = results(&last);
    assert_eq!(
        echoed.last_chunk::<4>().unwrap().each_ref().map(|result| fields(result, "text")),
        names
    );
    let turns = last["messages"].as_array().unwrap().iter();
    let called = turns.filter_map(|turn| turn["tool_calls"].as_array()).flatten();
    let rule = regex::Regex::new("^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$").unwrap();
    for tool in last["tools"].as_array().unwrap().iter().chain(called) {
        assert!(rule.is_match(&fields(tool, "function.name")), "{tool}");
    }
}
