//! Model providers and chat services, scripted to demand what they document.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::model_server::{Answer, Model, events, says};
use crate::support::{CONFIG, Mock, Process, Ran, Workspace, assert_holds, fields, wait_until};

fn refuses(why: &str) -> Answer {
    Answer::Whole("400 Bad Request", json!({"error": {"message": why}}).to_string())
}

fn with_config(more: &str) -> Workspace {
    let workspace = Workspace::demo();
    workspace.write(CONFIG, workspace.read(CONFIG) + more);
    workspace
}

#[test]
fn a_providers_own_fields_go_back_with_its_turn() {
    let workspace = Workspace::demo();
    let signature = json!({"google": {"thought_signature": "abc"}});
    let call = json!({"id": "1", "extra_content": signature, "function": {"name": "search_schema", "arguments": "{}"}});
    let turn = [
        json!({"next_quirk": "x", "refusal": null}),
        json!({"next_quirk": "y", "tool_calls": [call]}),
    ];
    let model = Model::playing(vec![Answer::Events(events(&turn))]).connect(&workspace, "");
    workspace.ok("ask hello");
    let sent_back = &model.requests()[1]["messages"][2];
    assert_eq!(
        fields(sent_back, "next_quirk tool_calls.0.extra_content.google.thought_signature"),
        "xy abc"
    );
    assert!(sent_back.get("refusal").is_none());

    workspace.ok("ask again");
    let later = model.requests().pop().unwrap()["messages"].to_string();
    assert!(later.contains("That is all.") && !later.contains("\"role\":\"assistant\""), "{later}");
}

#[test]
fn a_format_is_asked_for_only_where_it_is_taken_and_wanted() {
    let workspace = Workspace::demo();
    let model = Model::start(|request| match request["response_format"]["type"].as_str() {
        Some("json_schema") => refuses("This response_format type is unavailable now"),
        _ => says(r#"{"skill_id": "standard_replenish", "reason": "It fits."}"#),
    })
    .connect(&workspace, "mode: guided");
    assert_eq!(workspace.fields("run MAT-003", "outcome"), ["verified"]);
    assert_eq!(model.requests()[1]["response_format"]["type"], "json_object");

    workspace.replace(
        CONFIG,
        "mode: guided",
        "mode: guided, extra: {response_format: {type: json_object}}",
    );
    workspace.ok("ask hello");
    assert_eq!(model.requests().pop().unwrap()["response_format"], Value::Null);
}

#[test]
fn azure_gets_its_query_and_its_header_and_embeddings_come_ten_at_a_time() {
    let server = Model::start(|request| match request["input"].as_array() {
        Some(texts) if texts.len() > 10 => refuses("batch size is invalid"),
        Some(texts) => Answer::Whole(
            "200 OK",
            json!({"data": vec![json!({"embedding": [1, 0]}); texts.len()]}).to_string(),
        ),
        None => says("Hello."),
    });
    let keys = format!(
        "{{url: '{}/deployments/d?api-version=2024-10-21', name: d, api_key: hush-hush}}",
        server.url
    );
    let workspace = with_config(&format!("model: {keys}\nsearch: {{embeddings: {keys}}}\n"));
    assert_eq!(workspace.fields("ask hello", "answer"), ["Hello."]);
    let head = fields(&server.requests().pop().unwrap(), "_head");
    assert_holds(
        &head,
        &["/deployments/d/chat/completions?api-version=2024-10-21", "api-key: hush-hush"],
    );
    assert_eq!(workspace.run("skill search order").stderr, "");
    assert!(server.requests().iter().any(|request| request["input"][9].is_string()));
}

#[test]
fn an_unset_variable_stops_only_what_needs_it() {
    let workspace = with_config(
        "webhooks: {outgoing: {url: '${NO_HOOK}'}}\nsearch: {rerank: {url: '${NO_RERANK}', name: r}}\n",
    );
    let mock = Mock::start(&workspace, "");
    let backends = format!(
        "default: {{url: '{0}'}}\n  erp: {{url: '{0}', headers: {{x-key: '${{NO_KEY}}'}}}}",
        mock.url
    );
    workspace.replace(CONFIG, "default: {url: mock}", &backends);
    assert_holds(&workspace.error("check"), &["NO_HOOK", "NO_RERANK", "NO_KEY"]);
    assert_holds(&fields(&workspace.row("status"), "warnings"), &["NO_HOOK"]);
    assert_eq!(workspace.fields("run MAT-002", "outcome"), ["verified"]);
    assert_holds(
        &workspace.fields("run MAT-003", "outcome reason").concat(),
        &["failed", "NO_KEY is not set"],
    );
    assert_eq!(mock.orders().len(), 1);
    assert_eq!(Ran::of(workspace.command("retry 2").env("NO_KEY", "k")).status, 0);

    workspace.write(
        CONFIG,
        workspace.read(CONFIG)
            + &format!("model: {{url: '{}', api_key: '${{NO_MODEL}}'}}\n", mock.url),
    );
    assert_eq!(workspace.rows("alerts").len(), 3);
    assert_holds(&workspace.fields("run MAT-001", "reason").concat(), &["NO_MODEL is not set"]);
}

#[test]
fn each_chat_service_gets_its_own_format_and_its_refusal_shows() {
    for (path, refusal, text) in [
        (
            "/open-apis/bot/v2/hook/x",
            json!({"code": 19021, "msg": "sign match fail"}),
            "content.text",
        ),
        (
            "/robot/send?access_token=x",
            json!({"errcode": 310_000, "errmsg": "sign not match"}),
            "text.content",
        ),
        (
            "/cgi-bin/webhook/send?key=x",
            json!({"errcode": 93000, "errmsg": "no match for the key"}),
            "text.content",
        ),
    ] {
        let accepts = Arc::new(AtomicBool::new(false));
        let is_mended = Arc::clone(&accepts);
        let chat = Model::start(move |_| {
            Answer::Whole(
                "200 OK",
                if is_mended.load(SeqCst) { "{}".to_owned() } else { refusal.to_string() },
            )
        });
        let url = chat.url.replace("/v1", path);
        let workspace =
            with_config(&format!("webhooks: {{outgoing: {{url: '{url}', secret: hush}}}}\n"));
        workspace.update("MAT-003", "safety_stock = 2000");
        workspace.rows("run MAT-003");
        let warnings = || fields(&workspace.row("status"), "warnings");
        let follower = Process::start(&mut workspace.command("follow"));
        wait_until("the refusal shows", || warnings().contains("match"));
        drop(follower);
        let sent = &chat.requests()[0];
        assert_holds(&fields(sent, text), &["Run 1 for MAT-003 waits", "more than 1000"]);
        assert_eq!(
            sent.to_string().contains("sign\":") || fields(sent, "_head").contains("&sign="),
            !path.contains("cgi-bin")
        );

        accepts.store(true, SeqCst);
        let _follower = Process::start(&mut workspace.command("follow"));
        wait_until("the warning goes", || warnings() == "[]");
    }
}
