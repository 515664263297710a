//! A rule's `choose`, and what a change of route would cost.

use super::{ALONE, priced};
use crate::support::{CONFIG, Workspace, assert_holds, fields};

const BY_COVER: &str = "choose: 'candidate.cost + (candidate.lead_time * material.daily_use > material.current_stock ? 10000 : 0)'
    because: 'Stock lasts {material.current_stock / material.daily_use} days; {runner_up.skill} takes {runner_up.lead_time}.'";

fn choosing(rows: &str, choose: &str) -> Workspace {
    let workspace = priced(rows, "", "");
    workspace.replace(CONFIG, "hold: 30m", choose);
    workspace.ok("bind --where true supplier_expedite standard_replenish");
    workspace.ok("build");
    workspace
}

#[test]
fn the_lowest_score_wins_and_the_trace_says_why() {
    let workspace = choosing("A,20,SUP-2,10 B,80,SUP-2,10", BY_COVER);
    let runs = workspace.fields("run --all --jobs 1", "key skill cost");
    assert_eq!(runs, ["A supplier_expedite 960", "B standard_replenish 200"]);
    assert_holds(
        &workspace.ok("trace 1"),
        &[
            "Stock lasts 2 days; standard_replenish takes 7.",
            "costs 160 EUR more, helps 5.5 days sooner",
            "standard_replenish: Order 80 × A · 800 EUR · 7 days · score 10800",
        ],
    );
}

#[test]
fn ties_go_by_binding_order_and_what_cannot_be_scored_goes_last() {
    for (choose, price, winner) in [
        ("choose: '1'", "10", "supplier_expedite"),
        ("choose: candidate.cost", "", "supplier_expedite"),
        ("choose: candidate.cost", "10", ALONE),
        ("choose: 'candidate.lead_time > 2 ? 5 : candidate.cost'", "", ALONE),
    ] {
        let workspace = choosing(&format!("A,20,SUP-2,{price}"), choose);
        assert_eq!(workspace.fields("run A", "skill"), [winner], "{choose}");
    }
}

#[test]
fn an_outside_agent_is_shown_the_same_options() {
    let workspace = choosing("A,80,SUP-2,10", BY_COVER);
    let token = crate::serving::token(&workspace, "agent", "viewer");
    let arguments =
        serde_json::json!({"object_type_id": "material", "instance_identities": [{"sku": "A"}]});
    let request = serde_json::json!({"name": "find_skills", "arguments": arguments});
    let found = crate::serving::Serving::start(&workspace).post(&token, "/v1/use_tool", request);
    let shown = fields(&found, "options.0.skill_id options.0.cost options.1.lead_time");
    assert_eq!(shown, "standard_replenish 200 1.5");
}

#[test]
fn a_rebinding_shows_spend_and_lead_time_before_and_after() {
    let workspace = priced("A,20,SUP-2,10 B,80,SUP-2,10", ALONE, "");
    let line = "bind --where true supplier_expedite --dry-run";
    assert_holds(&workspace.ok(line), &["1,000 EUR · 7 days → 1,200 EUR · 1.5 days"]);
    assert_eq!(workspace.fields(line, "impact.0.before.cost impact.0.after.cost"), ["800 960"]);
}
