//! Declared assistants, their knowledge, and what a model is and is not shown.

use serde_json::{Value, json};

use crate::model_server::{Answer, Model, calls, results, says};
use crate::support::{BINARY, Workspace, assert_holds, fields};
use crate::terminal::Terminal;

fn load(skill: &str) -> Answer {
    calls(&[("builtin_skill_load", json!({"skill_id": skill}))])
}

fn search(query: &str) -> Answer {
    calls(&[("knowledge_search", json!({"query": query}))])
}

fn tool_names(request: &Value) -> String {
    request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| fields(tool, "function.name"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn with_no_model_it_shows_the_best_passages_and_says_so() {
    let workspace = Workspace::demo();
    let answer = workspace.row("ask --agent suppliers What if an expedited delivery is late?");
    assert_holds(
        &fields(&answer, "answer"),
        &["No model is connected", "[suppliers/escalation.md#1]", "4 hours late"],
    );
    assert_eq!(
        fields(&answer, "model citations.0.id citations.0.retrieved"),
        "null suppliers/escalation.md#1 true"
    );
    assert_eq!(
        workspace.fields("ask 交接班要做什么？", "passages.0.id"),
        ["procedures/handover.md#2"]
    );
    assert_holds(
        &workspace.ok("ask Who supplies mat-002?"),
        &["supplied_by SUP-2", "surcharge of 12%"],
    );
    assert_holds(
        &workspace.ok("ask xylophone"),
        &["Which instance or which procedure do you mean?"],
    );
    assert_holds(&workspace.error("ask --agent supplier hello"), &["did you mean `suppliers`"]);
}

#[test]
fn a_reported_shortage_leads_to_its_preview_and_sends_nothing() {
    let workspace = Workspace::demo();
    for line in ["ask MAT-002 hit critical stock again", "ask --about MAT-002 handle this"] {
        assert_eq!(
            workspace.fields(line, "preview.skill preview.call.body.sku"),
            ["supplier_expedite MAT-002"]
        );
    }
    workspace.update("MAT-002", "bound_skill_id = NULL");
    assert_eq!(
        workspace.fields("ask MAT-002 hit critical stock again", "preview.outcome"),
        ["blocked"]
    );
    assert!(workspace.rows("runs").is_empty() && workspace.orders().is_empty());
}

#[test]
fn a_new_assistant_and_a_new_collection_need_only_files() {
    let workspace = Workspace::demo();
    workspace.write(
        "config/agents/safety.md",
        "---\nskills: [knowledge-retrieval]\n---\nYou keep people safe.",
    );
    workspace.write(
        "assets/knowledge/safety/forklifts.md",
        "# Forklifts\n\nSound the horn at each door.",
    );
    let ask = "ask --agent safety When does a forklift sound its horn?";
    assert!(!workspace.ok(ask).contains("each door"), "no route leads there yet");
    let routing = "skills/knowledge-retrieval/assets/index-routing.yaml";
    workspace.write(
        routing,
        workspace.read(routing)
            + "  - {name: safety, keywords: [Forklift], add_indexes: [safety, safty]}\n",
    );
    workspace.ok("skill add skills/knowledge-retrieval --publish");
    assert_holds(&workspace.ok(ask), &["[safety/forklifts.md#1]", "each door"]);

    workspace.write("config/agents/broken.md", "---\nskills: [knowlege-retrieval]\n---\nYou.");
    assert_holds(
        &workspace.ok("check"),
        &[
            "broken.md:2",
            "did you mean `knowledge_retrieval`",
            "index-routing.yaml:",
            "did you mean `safety`",
        ],
    );
}

#[test]
fn a_model_gets_each_layer_only_when_it_asks_and_an_invented_citation_is_flagged() {
    let workspace = Workspace::demo();
    // With so many skills, loading in steps pays.
    workspace.replace("config/agents/procedures.md", "[knowledge-retrieval]", "[\"*\"]");
    let read = calls(&[(
        "builtin_skill_read_file",
        json!({"skill_id": "knowledge-retrieval", "file_path": "references/answer-format.md"}),
    )]);
    let graph = calls(&[("query_object_instance", json!({"ot_id": "material"}))]);
    let words =
        says("Above 1,000 [procedures/shortages.md#4], by a director [procedures/board.md#1].");
    let model = Model::playing(vec![
        search("approval"),
        load("knowledge-retrieval"),
        search("approval"),
        graph,
        read,
        words,
    ])
    .connect(&workspace, "");
    let answer = workspace.row("ask --agent procedures When is approval needed?");

    let requests = model.requests();
    let has = |turn: usize, text: &str| requests[turn]["messages"].to_string().contains(text);
    assert!(
        has(0, "You know the plant's procedures")
            && has(0, "with citations")
            && !has(1, "Read a reference only")
    );
    assert!(
        has(2, "Read a reference only")
            && !has(4, "The form of an answer")
            && has(5, "The form of an answer")
    );
    assert!(!has(5, "After three searches"));
    assert!(
        !tool_names(&requests[0]).contains("knowledge_search")
            && tool_names(&requests[2]).contains("query_object")
    );
    assert!(requests.iter().all(|request| !tool_names(request).contains("execute")));
    let results = results(&requests[5]);
    assert_holds(&fields(&json!(results), "0.error 3.datas.0.sku"), &["allowed-tools", "MAT-001"]);

    assert_eq!(
        fields(&answer, "citations.0.retrieved citations.1.id citations.1.retrieved"),
        "true procedures/board.md#1 false"
    );
    let layers = ["descriptions", "instructions", "references"]
        .map(|layer| answer["loading"][layer].as_u64().unwrap());
    assert!(
        !layers.contains(&0)
            && layers.iter().sum::<u64>() < answer["loading"]["everything"].as_u64().unwrap(),
        "{answer}"
    );
    assert_holds(
        &workspace.ok("ask --agent procedures --history"),
        &["✗ [procedures/board.md#1] was never retrieved"],
    );
}

#[test]
fn what_was_asked_for_and_never_reached_the_model_is_told_apart() {
    let workspace = Workspace::demo();
    let down = Answer::Whole("400 Bad Request", "{}".to_owned());
    let _model = Model::playing(vec![load("knowledge-retrieval"), down]).connect(&workspace, "");
    let answer = workspace.row("ask When is approval needed?");
    assert_eq!(fields(&answer, "model loading.instructions"), "null 0");
    assert_holds(
        &answer.to_string(),
        &[
            "SKILL.md: asked for, and never reached the model",
            "The model did not finish",
            "1,000 units",
        ],
    );
}

#[test]
fn allowed_tools_holds_in_a_run_too() {
    let workspace = Workspace::demo();
    workspace.replace(
        "skills/standard-replenish/SKILL.md",
        "metadata:",
        "allowed-tools: search_schema\nmetadata:",
    );
    let skill = json!({"skill_id": "standard_replenish"});
    let reads = calls(&[
        ("query_object_instance", json!({"ot_id": "supplier"})),
        ("search_schema", json!({"query": "material"})),
    ]);
    let model = Model::playing(vec![
        load("standard_replenish"),
        reads,
        calls(&[("builtin_skill_execute_script", skill)]),
    ])
    .connect(&workspace, "");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["verified"]);
    let results = results(&model.requests()[2]);
    assert!(
        fields(&results[1], "error").contains("allowed-tools") && results[2]["error"].is_null(),
        "{results:?}"
    );
    assert_holds(
        &workspace.ok("trace 1"),
        &["standard_replenish SKILL.md: reached the model", "everything would have been"],
    );
}

#[test]
fn conversations_and_notes_outlast_the_process() {
    let workspace = Workspace::demo();
    let remember = calls(&[("remember", json!({"note": "Dock 3 is closed."}))]);
    let model =
        Model::playing(vec![remember, says("Noted, about the dock.")]).connect(&workspace, "");
    let sent = |line: &str| {
        workspace.ok(line);
        model.requests().pop().unwrap()["messages"].to_string()
    };
    sent("ask Keep in mind that a dock is closed");
    assert_holds(&sent("ask Which one?"), &["Noted, about the dock.", "Dock 3 is closed."]);
    let anew = sent("ask --new Which one?");
    assert!(
        anew.contains("Dock 3")
            && !anew.contains("Noted")
            && !sent("ask --agent suppliers Hello").contains("Dock 3")
    );
    assert_eq!(workspace.fields("agent forget 1", "note actor"), ["Dock 3 is closed. tester"]);
    assert!(!sent("ask And now?").contains("Dock 3"));
    assert_eq!(workspace.fields("ask --history", "question"), ["Which one?", "And now?"]);
}

#[test]
fn a_guided_model_only_words_what_the_engine_found() {
    let workspace = Workspace::demo();
    let model = Model::playing(vec![says("Above 1,000 [procedures/shortages.md#4].")])
        .connect(&workspace, "mode: guided");
    assert_eq!(
        workspace.fields("ask When is approval needed?", "model citations.0.retrieved"),
        ["scripted true"]
    );
    assert!(
        model.requests()[0].get("tools").is_none()
            && model.requests()[0].to_string().contains("Do not split")
    );
}

#[test]
fn an_outside_mcp_server_takes_the_place_of_the_built_in_search() {
    let (workspace, wiki) = (Workspace::demo(), Workspace::demo_on_sqlite());
    wiki.write("assets/knowledge/procedures/fire.md", "# Fire drill\n\nMeet at gate 4.");
    let server = json!({"wiki": {"command": [BINARY, "-C", wiki.root(), "mcp"]}});
    workspace.write(
        "config/agents/remote.md",
        format!("---\nskills: [knowledge-retrieval]\nmcp: {server}\n---\nYou."),
    );
    assert_holds(&workspace.ok("ask --agent remote fire drill"), &["Meet at gate 4"]);

    let execute =
        calls(&[("builtin_skill_execute_script", json!({"skill_id": "standard_replenish"}))]);
    let fetch = |page: &str| calls(&[("fetch_page_content", json!({"page": page}))]);
    let script = vec![
        load("knowledge-retrieval"),
        fetch("procedures/fire.md"),
        fetch("../../config/prompt.md"),
        execute,
        says("Gate 4 [procedures/fire.md#1]."),
    ];
    let model = Model::playing(script).connect(&workspace, "");
    assert_eq!(
        workspace.fields("ask --new --agent remote fire drill", "citations.0.retrieved"),
        ["true"]
    );
    let results = results(&model.requests().pop().unwrap());
    assert_holds(
        &(fields(&results[2], "error") + &fields(&results[3], "error")),
        &["there is no page", "allowed-tools"],
    );
}

#[test]
fn an_outside_server_may_be_reached_over_http() {
    let (workspace, wiki) = (Workspace::demo(), Workspace::demo());
    wiki.write("assets/knowledge/procedures/fire.md", "# Fire drill\n\nMeet at gate 4.");
    let (token, server) =
        (crate::serving::token(&wiki, "plant", "viewer"), crate::serving::Serving::start(&wiki));
    let declared = json!({"wiki": {"url": format!("{}/mcp", server.url), "headers": {"Authorization": format!("Bearer {token}")}}});
    workspace.write(
        "config/agents/remote.md",
        format!("---\nskills: [knowledge-retrieval]\nmcp: {declared}\n---\nYou."),
    );
    assert_holds(&workspace.ok("ask --agent remote fire drill"), &["Meet at gate 4"]);
    drop(server);
    assert_holds(
        &workspace.error("ask --agent remote fire drill"),
        &["MCP server `wiki`", "remote.md"],
    );
}

#[test]
fn the_ask_pane_knows_the_selected_alert_and_leads_to_its_preview() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], (120, 40));
    terminal
        .sees("enter handle")
        .send("ji")
        .sees("Ask · dispatcher · MAT-002")
        .send("who supplies this?\r")
        .sees("surcharge of 12%");
    terminal
        .send("handle it\r")
        .sees("Enter previews the call for MAT-002")
        .send("buy")
        .sees("> buy");
    assert!(workspace.orders().is_empty());
    terminal
        .send("\x7f\x7f\x7f\r")
        .sees("POST /supplier/expedite")
        .sees("y send")
        .send("y")
        .sees("verified");
    assert_eq!(workspace.orders().len(), 1);
}

#[test]
fn a_bad_page_is_left_out_and_a_long_table_is_cut() {
    let workspace = Workspace::demo();
    workspace.write("assets/knowledge/quality/latin.md", b"caf\xe9");
    let rows: String = (0..2500).map(|row| format!("| bin{row} | aisle {row} |\n")).collect();
    workspace.write(
        "assets/knowledge/procedures/bins.markdown",
        format!("| Bin | Place |\n|---|---|\n{rows}"),
    );
    let answer = workspace.row("ask Where is bin2400?");
    assert_holds(
        &fields(&answer, "passages.0.text warnings"),
        &["aisle 2400", "latin.md", "UTF-8"],
    );
    assert_eq!(workspace.fields("ask What is the weather on Mars?", "passages"), ["[]"]);
}

#[test]
fn an_assistant_searches_its_own_collection_and_this_means_the_selected_alert() {
    let workspace = Workspace::demo();
    assert_holds(
        &workspace.fields("ask --agent suppliers Is there a surcharge?", "passages.0.id")[0],
        &["suppliers/"],
    );
    assert_eq!(
        workspace.fields("ask --about MAT-002 This is critical again", "preview.skill"),
        ["supplier_expedite"]
    );
    assert_eq!(workspace.fields("ask MAT-002 的供应商是谁", "preview"), ["null"]);
}
