//! A guard that cannot be read, or that matches nothing, is an error.

use crate::supply::plant;
use crate::support::{CONFIG, Workspace, assert_holds};

const BACKENDS: &str = "backends:\n  default: {url: mock}";
const CONTRACT: &str = "skills/standard-replenish/assets/contract.yaml";

#[track_caller]
fn assert_sends_nothing(workspace: &Workspace, parts: &[&str]) {
    assert_holds(&workspace.error("check"), parts);
    assert_ne!(workspace.run("run --all").status, 0);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_slip_in_the_config_sends_nothing() {
    let budget = |only| format!("{BACKENDS}\nbudgets: [{{id: b, limit: 1, per: day, {only}}}]");
    for (config, message) in [
        (budget("backend: ERP"), "did you mean `erp`"),
        (budget("skill: standard_replenishment"), "would limit nothing"),
        (format!("{BACKENDS}\n  ERP: {{url: mock}}"), "the config has `ERP`"),
        (format!("{BACKENDS}\n  epr: {{url: mock}}"), "the config has `epr`"),
        ("backends:".to_owned(), "not under `backends`"),
        (String::new(), "not under `backends`"),
    ] {
        for is_in_use in [false, true] {
            let workspace = plant("A,40,100,0");
            if is_in_use {
                workspace.ok("status");
            }
            workspace.replace(CONFIG, BACKENDS, &config);
            assert_sends_nothing(&workspace, &[message]);
        }
    }
}

#[test]
fn a_budget_may_name_a_skill_that_is_only_in_the_registry() {
    let workspace = plant("A,40,100,0");
    workspace.ok("status");
    std::fs::remove_dir_all(workspace.root().join("skills")).unwrap();
    let budget = "budgets: [{id: b, limit: 1, per: day, skill: standard-replenish, backend: erp}]";
    workspace.replace(CONFIG, "dispatch: manual", budget);
    workspace.ok("check");
    assert_eq!(workspace.fields("run --all", "reason_code"), ["over_budget"]);
}

#[test]
fn a_pre_condition_that_cannot_be_read_is_an_error_while_its_action_is_on() {
    let workspace = plant("A,40,100,0");
    let action = "---\ntype: action_type\nid: reorder\nname: Reorder\nenabled: true\n---\n\
        ## ActionType: Reorder\n### Bound Object\n| Bound Object | Action Type |\n|---|---|\n| material | modify |\n\
        ### Trigger Condition\n```yaml\n{field: current_stock, operation: '<', value: 100}\n```\n\
        ### Pre-conditions\n| Object | Check | Condition | Message |\n|---|---|---|---|\n\
        | material | property:material_risk | != frozen, obsolete | Do not buy it |\n";
    workspace.write("bkn/action_types/reorder.bkn", action);
    assert_sends_nothing(&workspace, &["reorder.bkn:19", "cannot be read", "not_in"]);
    workspace.replace("bkn/action_types/reorder.bkn", "enabled: true", "enabled: false");
    workspace.ok("check");
}

#[test]
fn a_contract_cannot_carry_a_secret() {
    for call in [r#"path: /o, body: '{key: "${ERP_TOKEN}"}'"#, "path: '/o/${ERP_TOKEN}'"] {
        let workspace = plant("A,40,100,0");
        workspace.replace(CONTRACT, "path: /procurement/order", call);
        assert_sends_nothing(&workspace, &["contract.yaml:", "${ERP_TOKEN}", "`headers`"]);
    }
}
