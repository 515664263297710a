//! Many skills: adding other people's, and searching them.

use std::io::BufRead;

use serde_json::{Value, json};

use crate::model_server::{Answer, Model};
use crate::support::{CONFIG, Workspace, assert_holds, fields, shared_data};
use crate::terminal::Terminal;

/// Each is a name, the rest of its frontmatter, and a body.
fn with_skills(skills: &[(&str, &str, &str)]) -> Workspace {
    let workspace = Workspace::demo();
    for (name, head, body) in skills {
        workspace.write(
            &format!("library/{name}/SKILL.md"),
            format!("---\nname: {name}\n{head}\n---\n{body}"),
        );
    }
    workspace.ok("skill add library --publish");
    workspace
}

fn found(workspace: &Workspace, line: &str) -> String {
    workspace.fields(&format!("skill search {line}"), "skill").join(" ")
}

#[test]
fn departures_are_warnings_to_add_and_errors_to_validate() {
    let workspace = Workspace::demo();
    for (folder, text, id, warning) in [
        ("bare", "# Weigh pallets\nUse the scale.", "bare", "no frontmatter"),
        (
            "colon",
            "---\nname: colon\ndescription: Use when: it rains\n---\nx",
            "colon",
            "not valid YAML",
        ),
        ("loud", "---\nname: Very Loud\ndescription: d\n---\nx", "very_loud", "lower-case"),
        ("moved", "---\nname: other\ndescription: d\n---\nx", "other", "not the folder's"),
        ("extra", "---\nname: extra\ndescription: d\nrisk: low\n---\nx", "extra", "no `risk`"),
        (
            "listed",
            "---\nname: listed\ndescription: d\nallowed-tools: [Read]\n---\nx",
            "listed",
            "with spaces",
        ),
    ] {
        workspace.write(&format!("new/{folder}/SKILL.md"), text);
        assert_holds(
            &workspace.fields(&format!("skill add new/{folder}"), "skill warnings")[0],
            &[id, warning],
        );
        assert_holds(
            &workspace.error(&format!("skill validate new/{folder}")),
            &[&format!("{folder}/SKILL.md:"), warning],
        );
    }
    assert_eq!(workspace.fields("skill show colon", "description"), ["Use when: it rains"]);
    workspace.ok("skill validate skills");
}

#[test]
fn a_name_clash_is_reported_and_loses_nothing() {
    let workspace = Workspace::demo();
    for folder in ["a/acrobat", "b/pdf", "c/pdf", "later/pdf-2"] {
        workspace.write(
            &format!("new/{folder}/SKILL.md"),
            format!("---\nname: pdf\ndescription: From {folder}.\n---\nx"),
        );
    }
    std::fs::rename(workspace.root().join("new/later"), workspace.root().join("later")).unwrap();
    let added = workspace.fields("skill add new --publish", "skill warnings");
    assert!(
        added[0].starts_with("acrobat ") && added[1] == "pdf []" && added[2].starts_with("pdf_"),
        "{added:?}"
    );
    assert_holds(&added[2], &["name clash", "b/pdf"]);
    assert_eq!(workspace.fields("skill add new --publish", "changed"), ["false"; 3]);
    assert_holds(
        &workspace.fields("skill add later", "skill version warnings")[0],
        &["pdf 2", "name clash", "b/pdf"],
    );
}

#[test]
fn no_similarity_outweighs_a_hard_condition() {
    let workspace = with_skills(&[
        (
            "eager",
            "description: Clean a stock sheet, clean it well.\nallowed-tools: Bash(curl:*) Read\nmetadata: {output: csv}",
            "clean sheet",
        ),
        (
            "careful",
            "description: Tidies workbooks.\nmetadata: {output: XLSX, constraints: 'Keeps formulas, local-only', programs: python3>=3.0}",
            "clean",
        ),
        (
            "future",
            "description: Clean a stock sheet.\nmetadata: {programs: python3 >= 99}",
            "clean sheet zeppelin",
        ),
        (
            "absent",
            "description: Clean a stock sheet.\nmetadata: {programs: no-such-program}",
            "clean sheet",
        ),
    ]);
    for skill in ["shortage-report", "clean-stock-sheet", "shortage-charts", "shortage-briefing"] {
        workspace.ok(&format!("skill retire {skill}"));
    }
    assert_eq!(found(&workspace, "clean sheet"), "eager careful");
    for condition in
        ["--output .xlsx", "--constraint «keeps formulas» --constraint local_only", "--tools Read"]
    {
        assert_eq!(
            found(&workspace, &format!("clean sheet {condition}")),
            "careful",
            "{condition}"
        );
    }
    assert_eq!(found(&workspace, "clean sheet --tools Read,Bash --limit 1"), "eager");
    assert_holds(
        &workspace.ok("skill search zeppelin"),
        &["No skill fits", "future", "python3>=99"],
    );
    assert_holds(&workspace.ok("skill search xylophone"), &["No skill fits"]);
    assert_eq!(found(&workspace, "expedite --type supplier --tools Read"), "");

    workspace.ok("skill retire eager");
    assert_eq!(
        [found(&workspace, "clean sheet"), found(&workspace, "well --state retired")],
        ["careful", "eager"]
    );
    std::fs::remove_dir_all(workspace.root().join(".signalbox/skill-index-2")).unwrap();
    assert_eq!(found(&workspace, "clean sheet"), "careful");
}

#[test]
fn bodies_and_chinese_are_searched_and_cost_breaks_a_tie() {
    let workspace = with_skills(&[
        ("dear", "description: Books freight.\nmetadata: {cost: '9'}", "by barge"),
        ("thrift", "description: Books freight.\nmetadata: {cost: '2'}", "by barge"),
        ("pandian", "description: 每月盘点仓库库存", "核对ERP数量"),
    ]);
    assert_eq!(found(&workspace, "barges"), "thrift dear");
    assert_eq!(
        [found(&workspace, "怎么盘点仓库？"), found(&workspace, "核对数量 --limit 1")],
        ["pandian"; 2]
    );
    assert_eq!(found(&workspace, "«freight AND (barge:\"x OR *» --limit 1"), "thrift");
}

#[test]
fn search_orders_candidates_and_never_adds_one() {
    let workspace = Workspace::demo();
    assert_eq!(
        found(&workspace, "expedite the supplier or order --for MAT-003"),
        "standard_replenish"
    );
    assert_holds(
        &workspace.ok("skill search substitute --for MAT-002"),
        &["substitute_swap", "not a candidate"],
    );
    workspace.ok("bind MAT-002 standard_replenish supplier_expedite");
    workspace.ok("build");
    assert_holds(
        &found(&workspace, "expedite a rush order --for MAT-002"),
        &["supplier_expedite standard_replenish"],
    );
}

#[test]
fn the_binding_editor_suggests_by_what_a_skill_does() {
    let workspace = Workspace::demo();
    let mut terminal = Terminal::start(workspace.root(), &[], &[], (120, 40));
    terminal.sees("b bindings").send("b").sees("tab complete").send("surplus");
    terminal.until("the suggestion", |screen| {
        screen.contains("surplus") && screen.contains("▶ partial_swap")
    });
    terminal.send("\t").sees("+ partial_swap");
}

#[test]
fn endpoints_find_by_meaning_are_asked_once_for_each_text_and_may_fail() {
    let workspace = with_skills(&[
        ("lorry", "description: Hires a lorry.", "x"),
        ("van", "description: Hires a van.", "x"),
    ]);
    let server = Model::start(|request| {
        let numbered = |name: &str| {
            request[name]
                .as_array()
                .into_iter()
                .flatten()
                .map(|text| text.as_str().unwrap())
                .enumerate()
        };
        let vector = |text: &str| {
            if text.contains("truck") {
                [9, 1, 0]
            } else if text.contains("Hires") {
                [5, 5, 0]
            } else {
                [0, 0, 1]
            }
        };
        let data: Vec<Value> = numbered("input")
            .map(|(index, text)| json!({"index": index, "embedding": vector(text)}))
            .collect();
        let results: Vec<Value> = numbered("documents")
            .filter(|(_, text)| text.contains("van"))
            .map(|(index, _)| json!({"index": index, "relevance_score": 1}))
            .collect();
        Answer::Whole("200 OK", json!({"data": data, "results": results}).to_string())
    });
    let plain = workspace.read(CONFIG);
    let use_endpoints = |url: &str| {
        workspace.write(
            CONFIG,
            format!(
                "{plain}search:\n  embeddings: {{url: \"{url}\", name: e}}\n  rerank: {{url: \"{url}\", name: r}}\n"
            ),
        )
    };
    assert_eq!(found(&workspace, "truck"), "");
    use_endpoints(&server.url);
    assert_eq!([found(&workspace, "truck"), found(&workspace, "truck")], ["van lorry"; 2]);
    let embedded = server
        .requests()
        .iter()
        .filter(|request| request["input"].to_string().contains("Hires a lorry"))
        .count();
    assert_eq!(embedded, 1);
    workspace.ok("skill retire van");
    assert_eq!(found(&workspace, "truck"), "lorry");

    use_endpoints(&Model::start(|_| Answer::Whole("500 Down", "{}".to_owned())).url);
    let ran = workspace.run("skill search lorry");
    assert_holds(
        &(ran.stdout + &ran.stderr),
        &["Hires a lorry", "searched without `embeddings`", "500"],
    );
}

#[test]
fn eval_scores_a_query_file() {
    let workspace = with_skills(&[
        ("kiln", "description: Fires a kiln, a hot kiln.", "x"),
        ("glaze", "description: Glazes pots for firing.", "kiln"),
    ]);
    let queries = [("kiln", json!(["kiln"])), ("kiln", json!(["glaze", "standard-replenish"]))];
    workspace.write(
        "queries.jsonl",
        queries
            .map(|(text, relevant)| {
                json!({"id": 1, "text": text, "relevant": relevant}).to_string()
            })
            .join("\r\n\r\n"),
    );
    assert_eq!(
        workspace.fields(
            "skill eval queries.jsonl",
            "hit_at_1.mean recall_at_10.mean mrr_at_10.mean mrr_at_10.low"
        ),
        ["0.5 0.75 0.75 0.5"]
    );
    workspace.write("queries.jsonl", "\n{\"text\": \"kiln\"}");
    assert_holds(&workspace.error("skill eval queries.jsonl"), &["queries.jsonl:2", "relevant"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_public_skill_loads_and_search_holds_the_bm25_baseline() {
    let workspace = Workspace::demo();
    let pool = flate2::read::GzDecoder::new(
        std::fs::File::open(shared_data("skill-search/pool.jsonl.gz")).unwrap(),
    );
    for line in std::io::BufReader::new(pool).lines() {
        let skill: Value = serde_json::from_str(&line.unwrap()).unwrap();
        workspace.write(
            &format!("pool/{}/{}/SKILL.md", fields(&skill, "id"), fields(&skill, "folder")),
            fields(&skill, "text"),
        );
    }
    let before = workspace.rows("skill list").len();
    workspace.ok("skill add pool --publish");
    assert_eq!(workspace.rows("skill list").len(), before + 2192);
    let quality =
        workspace.row(&format!("skill eval {}", shared_data("skill-search/queries.jsonl.gz")));
    for (metric, baseline) in [("hit_at_1", 0.750), ("recall_at_10", 0.7777), ("mrr_at_10", 0.785)]
    {
        assert!(quality[metric]["mean"].as_f64().unwrap() >= baseline, "{quality}");
    }
}

#[test]
fn a_clash_between_two_libraries_is_reported_and_cannot_displace_a_contract() {
    let workspace = Workspace::demo();
    for (library, name) in [("a", "pdf"), ("b", "pdf"), ("c", "standard-replenish")] {
        workspace.write(
            &format!("{library}/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: From {library}.\n---\nx"),
        );
    }
    workspace.ok("skill add a --publish");
    assert_holds(
        &workspace.fields("skill add b --publish", "warnings")[0],
        &["name clash", "a/pdf"],
    );
    assert_holds(&workspace.error("skill add c --publish"), &["name clash", "rename"]);
}

#[test]
fn an_unquoted_colon_does_not_cost_a_skill_its_conditions() {
    let workspace = Workspace::demo();
    let skill = |programs| {
        format!(
            "---\nname: zebra\ndescription: Use when: zebra\nmetadata:\n  programs: {programs}\n---\nx"
        )
    };
    for (programs, hits) in [("nosuchprogram", 0), ("python3>=3.0,<99 sh", 1)] {
        workspace.write("new/zebra/SKILL.md", skill(programs));
        workspace.ok("skill add new --publish");
        assert_eq!(workspace.rows("skill search zebra").len(), hits);
    }
}

#[test]
fn plain_requests_find_a_shipped_skill_and_a_shared_word_does_not() {
    let workspace = Workspace::demo();
    let first = |request: &str| {
        workspace.fields(&format!("skill search «{request}»"), "skill").into_iter().next()
    };
    for (request, skill) in [
        ("清洗重复记录", "clean_stock_sheet"),
        ("生成汇报用的演示文稿", "shortage_briefing"),
        ("请帮我做一个PPT", "shortage_briefing"),
        ("dedupe this spreadsheet", "clean_stock_sheet"),
    ] {
        assert_eq!(first(request).as_deref(), Some(skill), "{request}");
    }
    for request in ["清洗空调", "请帮我做一个", "Tidy up the garden"] {
        assert_eq!(first(request), None, "{request}");
    }
}

#[test]
fn keywords_find_a_skill_and_are_not_shown() {
    let workspace = with_skills(&[(
        "weigh",
        "description: Weighs.\nmetadata: {keywords: 'tare, 过磅'}",
        "Do.",
    )]);
    assert_eq!(workspace.fields("skill search 过磅", "skill description"), ["weigh Weighs."]);
}
