//! A model as the policy: both modes, the quirks of real servers, and budgets.

use serde_json::{Value, json};

use crate::model_server::{Answer, Model, calls, event, events, results, says};
use crate::support::{CONFIG, Process, Ran, Workspace, assert_holds, fields, wait_until};

const SKILL: &str = r#"{"skill_id":"standard_replenish"}"#;

pub fn load_and_execute() -> Answer {
    let skill = json!({"skill_id": "standard_replenish"});
    calls(&[("builtin_skill_load", skill.clone()), ("builtin_skill_execute_script", skill)])
}

/// The run of MAT-003 with a model that gives these answers.
pub fn play(answers: Vec<Answer>, settings: &str) -> (Workspace, Model, Value) {
    let workspace = Workspace::demo();
    let model = Model::playing(answers).connect(&workspace, settings);
    let run = workspace.row("run MAT-003");
    (workspace, model, run)
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/fixtures/llama-cpp/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

#[test]
fn both_modes_take_three_routes_and_a_rebind_on_one_prompt() {
    for (mode, hours) in [("react", 36), ("guided", 168)] {
        let (workspace, model) = (Workspace::demo(), Model::obedient());
        let flags = format!("--model-url {} --model tiny --model-mode {mode}", model.url);
        workspace.ok(&format!("run --all --jobs 1 {flags}"));
        workspace.update("MAT-002", "bound_skill_id = 'standard_replenish'");
        workspace.ok(&format!("run MAT-002 --again {flags}"));

        let prompt = workspace.row("prompt");
        let expected =
            ["standard_replenish", "supplier_expedite", "substitute_swap", "standard_replenish"];
        assert_eq!(
            workspace.fields("runs", "skill outcome policy prompt_digest"),
            expected.map(|skill| format!(
                "{skill} verified tiny ({mode}) {}",
                fields(&prompt, "digest")
            ))
        );
        assert_eq!(workspace.orders()[1]["body"]["sla_hours"], hours);
        assert!(
            model
                .requests()
                .iter()
                .all(|request| request["messages"][0]["content"] == prompt["text"]
                    && request["stream"] == true)
        );
        assert_eq!(
            fields(&prompt, "file text"),
            format!("config/prompt.md {}", workspace.read("config/prompt.md"))
        );
        assert!(
            ["replenish", "expedite", "swap", "stock", "material"]
                .iter()
                .all(|word| !fields(&prompt, "text").contains(word))
        );
        assert_holds(
            &workspace.fields("runs", "explanation")[0],
            &["The model says", "POST /procurement/order"],
        );
    }
}

#[test]
fn the_demo_check_runs_with_a_model() {
    let model = Model::start(|request| {
        match request["response_format"]["json_schema"]["schema"]["properties"]["skill_id"]["enum"]
            [0]
        .as_str()
        {
            Some(skill) => says(&json!({"skill_id": skill, "reason": "It fits."}).to_string()),
            None => says("{}"),
        }
    });
    Workspace::empty().ok(&format!("demo --check --model-url {} --model-mode guided", model.url));
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn guided_offers_only_the_candidates_and_asks_again_after_a_wrong_answer() {
    let workspace = Workspace::demo();
    workspace.ok("bind MAT-002 standard_replenish substitute_swap supplier_expedite");
    workspace.ok("build");
    let answers = [
        "Sure!",
        r#"{"skill_id": "substitute_swap"}"#,
        "```json\n{\"skill_id\": \"supplier-expedite\"}\n```",
        r#"{"sla_hours": 999}"#,
        r#"{"sla_hours": 12}"#,
    ];
    let model = Model::playing(answers.map(says).into()).connect(&workspace, "mode: guided");
    assert_eq!(
        workspace.fields("run MAT-002", "skill outcome inputs.sla_hours"),
        ["supplier_expedite verified 12"]
    );
    let first = &model.requests()[0];
    assert_eq!(
        fields(first, "response_format.json_schema.schema.properties.skill_id.enum"),
        r#"["standard_replenish","supplier_expedite","decline"]"#
    );
    assert!(first["tools"].is_null());
    assert_holds(&workspace.ok("trace 1"), &["must be one of", "above its maximum of 168"]);
}

#[test]
fn tool_call_deltas_are_assembled_whatever_their_index_and_id() {
    // The index and id of a call's first part, then of its continuation.
    type Labels = fn(usize) -> [Value; 2];
    let styles: [Labels; 6] = [
        |call| [json!({"id": format!("id{call}")}), json!({})],
        |call| [json!({"index": 0, "id": format!("id{call}")}), json!({"index": 0})],
        |call| [json!({"index": call}), json!({"index": call})],
        |call| {
            [json!({"index": call, "id": format!("id{call}")}), json!({"index": call, "id": ""})]
        },
        |_| [json!({"index": 0}), json!({"index": 0})],
        |_| [json!({}), json!({})],
    ];
    for labels in styles {
        let mut deltas = Vec::new();
        for (call, name) in
            ["builtin_skill_load", "builtin_skill_load", "builtin_skill_execute_script"]
                .into_iter()
                .enumerate()
        {
            let [mut first, mut rest] = labels(call);
            (first["function"], rest["function"]) =
                (json!({"name": name, "arguments": SKILL[..9]}), json!({"arguments": SKILL[9..]}));
            deltas.extend([first, rest].map(|part| json!({"tool_calls": [part]})));
        }
        let (_, model, run) = play(vec![Answer::Events(events(&deltas))], "");
        assert_eq!(run["outcome"], "verified", "{deltas:?}");
        let messages = model.requests()[1]["messages"].clone();
        let ids: std::collections::HashSet<_> =
            (0..3).map(|call| fields(&messages, &format!("2.tool_calls.{call}.id"))).collect();
        assert_eq!(
            ids,
            (3..6).map(|message| fields(&messages, &format!("{message}.tool_call_id"))).collect()
        );
        assert!(ids.len() == 3 && !ids.contains(""));
    }
}

#[test]
fn arguments_may_come_as_an_object_in_a_reply_that_is_not_streamed() {
    let call =
        |name| json!({"function": {"name": name, "arguments": {"skill_id": "standard_replenish"}}});
    let reply = json!({"choices": [{"message": {"tool_calls": [call("builtin_skill_load"), call("builtin_skill_execute_script")]}}]});
    let (_, _, run) = play(vec![Answer::Whole("200 OK", reply.to_string())], "");
    assert_eq!(fields(&run, "outcome tokens.estimated"), "verified true");
}

#[test]
fn recorded_llama_cpp_replies_are_read_and_broken_arguments_are_never_sent_back() {
    let answers = vec![
        Answer::Events(fixture("tool_call.sse")),
        Answer::Events(fixture("parallel_cut_off.sse")),
        Answer::Whole("200 OK", fixture("truncated.json")),
        load_and_execute(),
    ];
    let (_, model, run) = play(answers, "");
    assert_eq!(run["outcome"], "verified");
    let last = model.requests().pop().unwrap();
    let sent_back: Vec<&Value> = last["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|message| message["tool_calls"].as_array())
        .flatten()
        .collect();
    assert_eq!(sent_back.len(), 7);
    assert!(sent_back.iter().all(|call| {
        serde_json::from_str::<Value>(&fields(call, "function.arguments")).unwrap().is_object()
    }));
    assert_eq!(
        results(&last)
            .iter()
            .filter(|result| result["error"]
                .as_str()
                .is_some_and(|error| error.contains("cut off")))
            .count(),
        2
    );
}

#[test]
fn calls_run_beside_a_stop_and_usage_is_summed() {
    let (_, _, run) = play(vec![load_and_execute()], "");
    assert_eq!(
        fields(&run, "outcome tokens"),
        r#"verified {"prompt":200,"completion":20,"estimated":false}"#
    );
}

#[test]
fn reasoning_is_shown_and_sent_back_with_split_characters_intact() {
    let load = json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "builtin_skill_load", "arguments": SKILL}}]});
    let thinking = events(&[
        json!({"reasoning_content": "库存不足，"}),
        json!({"reasoning_content": "先加载 🙂"}),
        load,
    ]);
    let (workspace, model, _) = play(vec![Answer::Trickle(thinking), load_and_execute()], "");
    assert!(
        workspace
            .fields("trace 1", "step detail")
            .contains(&"think 库存不足，先加载 🙂".to_owned())
    );
    assert_eq!(model.requests()[2]["messages"][2]["reasoning_content"], "库存不足，先加载 🙂");
}

#[test]
fn reasoning_shows_while_it_streams_and_a_cancel_stops_the_run() {
    let workspace = Workspace::demo();
    let _model =
        Model::playing(vec![Answer::Stall(event(&json!({"reasoning_content": "Let me see"})))])
            .connect(&workspace, "fallback: true");
    let mut process = Process::start(&mut workspace.command("run MAT-003"));
    wait_until("the first words are on the trace", || {
        workspace.run("trace 1").stdout.contains("Let me see")
    });
    workspace.ok("cancel 1");
    assert_eq!(process.0.wait().unwrap().code(), Some(3));
    assert_eq!(workspace.fields("runs", "outcome reason"), ["rejected Cancelled by tester."]);
    assert_holds(&workspace.error("cancel 1"), &["cannot be cancelled"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn each_budget_ends_the_run_and_leaves_the_alert_open() {
    let looping = vec![calls(&[("search_schema", json!({"query": "stock"}))]); 20];
    for (answers, settings, why, requests) in [
        (looping.clone(), "max_steps: 3", "budget of 3 steps", 3),
        (looping, "token_budget: 200", "budget of 200 tokens", 2),
        (
            vec![Answer::Stall(event(&json!({"content": "la ".repeat(999)})))],
            "token_budget: 200",
            "budget of 200 tokens",
            1,
        ),
        (vec![Answer::Stall(String::new())], "timeout: 2s", "time budget of 2s", 1),
        (
            vec![Answer::Whole("429 Busy\r\nRetry-After: 3600", String::new())],
            "",
            "answered 429",
            1,
        ),
        (
            vec![Answer::Events(events(&[json!({"content": "So"})]).replace("stop", "length"))],
            "",
            "max_tokens",
            1,
        ),
        (
            vec![Answer::Whole("503 Busy\r\nRetry-After: 0", String::new()); 9],
            "retries: 2",
            "answered 503",
            3,
        ),
        (
            vec![Answer::Whole("400 Bad", fixture("context_overflow.json"))],
            "",
            "exceeds the available context size",
            1,
        ),
    ] {
        let (workspace, model, run) = play(answers, settings);
        assert_holds(&fields(&run, "outcome reason"), &["failed", why]);
        assert_eq!(
            (model.requests().len(), workspace.fields("alerts --filter mat-003", "state")),
            (requests, vec!["open".to_owned()]),
            "{why}"
        );
    }
}

#[test]
fn a_busy_server_or_a_broken_stream_is_tried_again() {
    let Answer::Events(whole) = load_and_execute() else { unreachable!() };
    let half = Answer::Events(whole.split_inclusive("\n\n").take(2).collect());
    let (workspace, _, run) = play(
        vec![Answer::Whole("429 Busy\r\nRetry-After: 0", String::new()), half, says("No.")],
        "",
    );
    assert_eq!(run["outcome"], "blocked", "the calls of half an answer must not run");
    assert_holds(&workspace.ok("trace 1"), &["answered 429", "no complete answer"]);
}

#[test]
fn with_the_server_down_falling_back_is_opt_in_and_shown() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let workspace = Workspace::demo();
    workspace.write(
        CONFIG,
        workspace.read(CONFIG)
            + &format!(
                "model: {{url: \"http://{}/v1\", retries: 0}}\n",
                socket.local_addr().unwrap()
            ),
    );
    assert_holds(
        &workspace.fields("run MAT-003", "outcome reason")[0],
        &["failed", "cannot be reached"],
    );
    workspace.replace(CONFIG, "retries: 0", "retries: 0, fallback: true");
    assert_eq!(workspace.fields("run MAT-003", "outcome policy"), ["verified built-in (fallback)"]);
    assert_holds(&workspace.ok("trace 2"), &["cannot be reached", "built-in policy takes over"]);
}

#[test]
fn a_server_that_fails_after_the_call_changes_nothing() {
    let (workspace, _, run) =
        play(vec![load_and_execute(), Answer::Whole("400 Bad", String::new())], "fallback: true");
    assert_eq!(
        (fields(&run, "outcome policy").as_str(), workspace.orders().len()),
        ("verified scripted (react)", 1)
    );
}

#[test]
fn extra_fields_and_the_key_go_to_the_configured_server_alone() {
    let workspace = Workspace::demo();
    let settings = "api_key: \"${LLM_KEY}\", extra: {enable_thinking: false, stream_options: null}";
    let model = Model::start(|request| {
        Answer::Whole("401 No", json!({"error": request["_head"]}).to_string())
    })
    .connect(&workspace, settings);
    let run = |flags: &str| {
        Ran::of(workspace.command(&format!("run MAT-003 {flags}")).env("LLM_KEY", "sk-hush-hush"))
            .stdout
    };
    assert_holds(&run(""), &["Bearer [redacted]"]);
    let request = &model.requests()[0];
    assert_holds(
        &fields(request, "_head enable_thinking"),
        &["POST /v1/chat/completions", "Bearer sk-hush-hush", "false"],
    );
    assert!(request.get("stream_options").is_none());

    let other = Model::playing(Vec::new());
    run(&format!("--model-url {}", other.url));
    assert!(!fields(&other.requests()[0], "_head").contains("hush"));
}

#[test]
fn with_no_candidate_the_model_is_not_asked() {
    let workspace = Workspace::demo();
    workspace.update("MAT-003", "on_order = 65");
    let model = Model::playing(Vec::new()).connect(&workspace, "");
    assert_eq!(workspace.fields("run MAT-003", "outcome policy"), ["blocked built-in"]);
    assert!(model.requests().is_empty());
}

#[test]
fn an_agent_json_gives_the_prompt_mode_skills_and_sampling() {
    let workspace = Workspace::demo();
    let agent = json!({
        "system_prompt": "Be brief.",
        "mode": "default",
        "skills": {"tools": [], "skills": [{"skill_id": "{{ORDER_SKILL}}"}]},
        "llms": [{"is_default": true, "llm_config": {"name": "{{LLM_NAME}}", "temperature": 0.7, "max_tokens": 4096}}],
        "memory": {"is_enabled": false},
    });
    workspace.write("config/agent.json", format!("{agent:#}"));
    assert_holds(
        &workspace.error("check"),
        &["config/agent.json:8: `{{ORDER_SKILL}}` has no value"],
    );
    workspace.write(CONFIG, workspace.read(CONFIG) + "vars: {ORDER_SKILL: standard-replenish}\n");
    assert_holds(&workspace.ok("check"), &["ignored: memory, skills.tools, llms.llm_config.name"]);

    let model = Model::obedient().connect(&workspace, "extra: {max_tokens: 99}");
    assert_eq!(workspace.fields("run MAT-003", "outcome policy"), ["verified scripted (guided)"]);
    assert_eq!(
        fields(&model.requests()[0], "messages.0.content temperature max_tokens"),
        "Be brief. 0.7 99"
    );
    assert_holds(
        &workspace.fields("run MAT-002", "outcome reason")[0],
        &["blocked", "skill list of agent.json"],
    );
}

#[test]
fn broken_and_interrupted_requests_are_counted_and_budgeted() {
    let words = event(&json!({"content": "la ".repeat(100)}));
    let (_, model, run) = play(vec![Answer::Events(words.clone()); 3], "token_budget: 500");
    assert_holds(&fields(&run, "reason"), &["budget of 500 tokens"]);
    assert_eq!(
        (model.requests().len(), fields(&run, "tokens.completion tokens.estimated").as_str()),
        (1, "75 true")
    );

    let (_, _, run) = play(vec![Answer::Events(words.clone()), load_and_execute()], "");
    assert_eq!(fields(&run, "outcome tokens.completion"), "verified 95");
    let (_, _, run) = play(vec![Answer::Stall(words)], "timeout: 2s");
    assert_eq!(fields(&run, "outcome tokens.completion"), "failed 75");
    let (_, _, run) = play(vec![Answer::Whole("400 Bad", String::new())], "");
    assert_eq!(run["tokens"]["prompt"], 0);
}

#[test]
fn the_skill_that_is_executed_is_the_one_traced_as_selected() {
    let other = calls(&[("builtin_skill_load", json!({"skill_id": "supplier_expedite"}))]);
    let (workspace, ..) = play(vec![other, load_and_execute()], "");
    let mut steps = workspace.fields("trace 1", "step detail");
    steps.retain(|step| step.starts_with("select"));
    assert_eq!(steps, ["select standard_replenish"]);
}

#[test]
fn a_skill_list_that_cannot_be_read_is_an_error() {
    let workspace = Workspace::demo();
    for skills in [json!({"skills": [{"id": "a"}]}), json!({"skills": "a"}), json!(["a"])] {
        workspace.write("config/agent.json", json!({"skills": skills}).to_string());
        assert_holds(&workspace.error("check"), &["config/agent.json:1: cannot read"]);
        workspace.error("run MAT-003");
    }
    workspace.write(
        "config/agent.json",
        json!({"skills": {"skills": ["standard_replenis"]}}).to_string(),
    );
    assert_holds(&workspace.ok("check"), &["`standard_replenis` names no skill", "did you mean"]);
}
