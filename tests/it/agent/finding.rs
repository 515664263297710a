//! Search finds across languages, and says when nothing fits.

use serde_json::json;

use crate::model_server::{Model, calls, results, says};
use crate::support::{BINARY, Workspace, assert_holds, fields};

#[test]
fn the_shipped_skills_are_found_in_either_language_and_a_pizza_is_not() {
    let workspace = Workspace::demo();
    for (query, skill) in [
        ("draw charts", "shortage_charts"),
        ("expedite an order", "supplier_expedite"),
        ("替代料切换", "substitute_swap"),
        ("供应商加急", "supplier_expedite"),
        ("标准补货", "standard_replenish"),
    ] {
        assert_eq!(workspace.fields(&format!("skill search {query}"), "skill")[0], skill);
    }
    assert_holds(&workspace.ok("skill search «Order a pizza»"), &["No skill fits"]);
    assert_eq!(workspace.fields("ask Order a pizza", "passages"), ["[]"]);

    let on_topic = json!({"text": "expedite", "relevant": ["supplier_expedite"]});
    let off_topic = |text: &str| json!({"text": text, "relevant": []});
    workspace.write(
        "q.jsonl",
        format!("{on_topic}\n{}\n{}", off_topic("Order a pizza"), off_topic("expedite")),
    );
    assert_eq!(
        workspace.fields("skill eval q.jsonl", "hit_at_1.mean false_answers.mean"),
        ["1.0 0.5"]
    );
}

#[test]
fn a_second_library_with_the_same_folder_warns_and_an_undeclared_output_is_kept() {
    let workspace = Workspace::demo();
    for library in ["one", "two"] {
        let text = format!("---\nname: pdf\ndescription: Merges PDF files.\n---\n{library}");
        workspace.write(&format!("{library}/skills/pdf/SKILL.md"), text);
    }
    let warnings = |library: &str| workspace.run(&format!("skill add {library} --publish")).stderr;
    assert_eq!(warnings("one"), "");
    assert_holds(&warnings("two"), &["one/skills/pdf"]);
    let search = "skill search «merge pdf» --output pdf";
    assert_eq!(workspace.fields(search, "skill output_unknown"), ["pdf true"]);
    assert_holds(&workspace.ok(search), &["output not declared"]);
}

#[test]
fn a_link_in_a_quoted_passage_is_no_citation() {
    let workspace = Workspace::demo();
    workspace.write(
        "assets/knowledge/procedures/fire.md",
        "# Fire drill\n\nSee [the map](procedures/map.md#2).",
    );
    let answer = workspace.row("ask fire drill");
    assert_holds(&fields(&answer, "answer"), &["procedures/map.md#2"]);
    assert_eq!(answer["citations"], json!([{"id": "procedures/fire.md#1", "retrieved": true}]));
}

#[test]
fn an_assistant_keeps_the_graph_tools_and_an_outside_server_gets_the_indexes() {
    let (workspace, wiki) = (Workspace::demo(), Workspace::demo_on_sqlite());
    wiki.write("assets/knowledge/safety/fire.md", "# Fire drill\n\nMeet at gate 4.");
    let server = json!({"wiki": {"command": [BINARY, "-C", wiki.root(), "mcp"]}});
    let head = format!("skills: [knowledge-retrieval]\nindexes: [safety]\nmcp: {server}");
    workspace.write("config/agents/remote.md", format!("---\n{head}\n---\nYou."));
    let model = Model::playing(vec![
        calls(&[("builtin_skill_load", json!({"skill_id": "knowledge-retrieval"}))]),
        calls(&[
            ("query_object_instance", json!({"ot_id": "supplier"})),
            ("knowledge_search", json!({"query": "fire drill"})),
        ]),
        says("Gate 4."),
    ])
    .connect(&workspace, "");
    workspace.ok("ask --agent remote Where do we meet?");
    let told = results(&model.requests()[2]);
    assert_eq!(fields(&told[1], "datas.0.supplier_id"), "SUP-1");
    assert_holds(&told[2].to_string(), &["Meet at gate 4"]);
}

#[test]
fn a_passing_mention_in_a_long_skill_is_no_answer() {
    let workspace = Workspace::demo();
    let steps = "Split the queue, then retry its worker.\n".repeat(80);
    let aside = "As an example, a florist sells tulips.";
    let text = format!("---\nname: jobs\ndescription: Runs background jobs.\n---\n{steps}{aside}");
    workspace.write("library/jobs/SKILL.md", text);
    workspace.ok("skill add library --publish");
    assert_holds(&workspace.ok("skill search «sell tulips»"), &["No skill fits"]);
    for query in ["«retry a worker»", "tulips"] {
        assert_eq!(workspace.fields(&format!("skill search {query}"), "skill")[0], "jobs");
    }
}
