//! Edges, repair and comparison go by evidence.

use serde_json::json;

use crate::handoffs::{RUN, diamond, nodes, repairs, skill};
use crate::model_server::{Model, says};
use crate::plans::short_by_100;
use crate::support::Workspace;

#[test]
fn a_skill_that_is_named_as_required_gives_an_edge_with_the_passage() {
    let workspace = Workspace::demo();
    let body = "This requires the clean-stock-sheet skill. See also shortage-charts.";
    workspace
        .write("skills/audit/SKILL.md", format!("---\nname: audit\ndescription: d\n---\n{body}"));
    assert_eq!(
        workspace.fields("skill deps audit", "producer origin passage")[0],
        "clean_stock_sheet inferred This requires the clean-stock-sheet skill"
    );
    assert!(!workspace.ok("skill deps audit").contains("shortage_charts"));
}

#[test]
fn a_producer_that_loses_rows_is_suspected_replaced_and_demoted() {
    let workspace = diamond(json!({}), json!({}));
    let lossy = "done(text.strip() if 'a' in text else text[1])";
    skill(&workspace, "trim", ("raw", "trimmed"), lossy, "");
    skill(&workspace, "whittle", ("raw", "trimmed"), "done(text.strip())", "");
    workspace.replace(
        "skills/shout/assets/contract.yaml",
        "result.made != null",
        "len(result.made) == 2",
    );
    let edges = || workspace.fields("skill deps shout", "producer origin")[..2].join(", ");
    workspace.ok(RUN);
    assert_eq!(edges(), "trim confirmed, whittle inferred");

    workspace.write("in.txt", " xy ");
    assert_eq!(
        workspace.fields("retry 1 --file raw=in.txt", "outcome result.nodes.join.result.made"),
        ["verified 4XY"]
    );
    assert_eq!(repairs(&workspace), ["shout retry", "shout replace_producer"]);
    assert_eq!(nodes(&workspace, "spec.skill")[0], "whittle");
    assert_eq!(edges(), "whittle confirmed, trim inferred");
}

#[test]
fn substitutes_are_tried_by_record_and_then_by_cost() {
    let workspace = diamond(json!({}), json!({}));
    skill(&workspace, "shout", ("trimmed", "loud"), "", "requires: [{check: 'false'}]");
    for (name, cost, code) in
        [("bawl", 9, "done('bawl')"), ("howl", 5, "done('howl')"), ("yell", 1, "sys.exit(1)")]
    {
        skill(&workspace, name, ("trimmed", "loud"), code, "");
        let head = format!("metadata: {{cost: '{cost}'}}\ndescription");
        workspace.replace(&format!("skills/{name}/SKILL.md"), "description", &head);
    }
    let tried = |run: u8| {
        workspace.run(RUN);
        workspace.fields(&format!("plan {run}"), "nodes.1.spec.skill nodes.1.replaced").remove(0)
    };
    assert!(tried(1).contains("yell"), "the cheapest comes first");
    let second = tried(2);
    assert!(second.starts_with("howl") && !second.contains("yell"), "{second}");
}

#[test]
fn the_baselines_of_a_comparison_can_win_and_can_lose() {
    let workspace = short_by_100();
    let case = |expect: &str| json!({"key": "MAT-001", "expect": expect}).to_string();
    workspace.write("cases.jsonl", case("len(calls) == 2") + "\n" + &case("len(calls) == 3"));
    let model = Model::start(|request| {
        if request["messages"][0]["content"].as_str().unwrap().contains("Do the job yourself") {
            return says(&json!({"calls": [{}, {}, {}]}).to_string());
        }
        says(
            &json!({"run": [{"skill": "partial_swap"}, {"skill": "standard_replenish"}]})
                .to_string(),
        )
    })
    .connect(&workspace, "");
    let rows = workspace
        .fields("skill compare swap-then-order cases.jsonl", "variant succeeded calls tokens");
    assert_eq!(rows[5..], ["direct_model 1 6 220", "flat_choice 1 4 220"]);
    assert!(model.requests()[0].to_string().contains("SUB-001A"), "it is shown the data");
    assert!(workspace.orders().is_empty());
}
