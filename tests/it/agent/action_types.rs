//! KWeaver's networks mean what they say.

use crate::kweaver::{ACTION, fired, pump_shop, trigger, with_action};
use crate::support::{CONFIG, assert_holds};

#[test]
fn a_pre_condition_is_judged_at_the_gate_also_after_an_approval() {
    let workspace = pump_shop();
    let table = "### Pre-conditions\n\n| Object | Check | Condition | Message |\n|---|---|---|---|\n\
        | part | property:supplier_id | != V-9 | V-9 is barred |\n| part | relation:routed_to | exist | No route |\n";
    let rest = trigger("{field: sku, operation: ==, value: P-1}") + table;
    with_action(&workspace, "requires_approval: true", &rest);
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(workspace.fields("run P-1", "outcome"), ["needs_approval"]);
    workspace.sql("UPDATE parts SET supplier_id = 'V-9'");
    workspace.ok("build");
    assert_holds(
        &workspace.fields("approve 1", "outcome reason")[0],
        &["blocked", "V-9 is barred"],
    );
    assert!(workspace.orders().is_empty());
    assert_eq!(workspace.fields("run P-2", "outcome"), ["unverified"], "it has no such alert");

    workspace.replace(ACTION, "!= V-9", "!= V-9 and != V-8");
    assert_holds(&workspace.error("check"), &["cannot be read", "a row of its own"]);
    workspace.replace(ACTION, " and != V-8", "");
    workspace.replace(ACTION, "property:supplier_id", "property:supplier");
    assert_holds(&workspace.error("check"), &["this pre-condition cannot be read", "supplier_id"]);
}

#[test]
fn a_trigger_is_judged_on_its_schedule() {
    for (schedule, rest_ms) in
        [("FIX_RATE | 1h", 3_600_000_i64), ("CRON | 0 6 29 2 *", 1500 * 86_400_000)]
    {
        let workspace = pump_shop();
        let table = format!("### Schedule\n\n| Type | Expression |\n|---|---|\n| {schedule} |\n");
        with_action(
            &workspace,
            "",
            &(trigger("{field: supplier_id, operation: ==, value: V-2}") + &table),
        );
        assert_eq!(fired(&workspace), "P-2");
        workspace
            .sql("UPDATE parts SET supplier_id = CASE sku WHEN 'P-3' THEN 'V-2' ELSE 'V-1' END");
        assert_eq!(fired(&workspace), "P-2", "{schedule}");
        workspace.sql("UPDATE parts SET on_hand = '500' WHERE sku = 'P-2'");
        workspace.ok("build");
        assert_holds(
            &workspace.fields("run P-2", "outcome reason")[0],
            &["blocked", "no longer holds"],
        );
        let earlier = format!(
            "UPDATE settings SET value = CAST(value AS BIGINT) - {rest_ms} WHERE name LIKE 'judged_at act%'"
        );
        workspace.sql_in("state.db", &earlier);
        assert_eq!(fired(&workspace), "P-3", "{schedule}");
    }
}

#[test]
fn an_action_type_with_no_enabled_is_named() {
    let workspace = pump_shop();
    with_action(&workspace, "", &trigger("{field: sku, operation: exist}"));
    workspace.replace(ACTION, "enabled: true\n", "");
    assert_holds(&workspace.ok("check"), &["act.bkn:1: warning", "no `enabled`"]);
}

#[test]
fn a_relation_on_an_undeclared_property_is_left_out_unless_something_uses_it() {
    let workspace = pump_shop();
    let relation =
        workspace.read("bkn/relation_types/routed_to.bkn").replace("routed_to", "fits_into");
    let relation =
        relation.replace("| skills |", "| part |").replace("route | skill_id", "parent | sku");
    workspace.write("bkn/relation_types/fits_into.bkn", relation);
    assert_holds(&workspace.ok("check"), &["fits_into.bkn", "warning", "left out"]);
    assert_eq!(workspace.rows("alerts").len(), 3);
    workspace.replace(CONFIG, "when: ", "when: len(fits_into) == 0 and ");
    assert_holds(&workspace.error("check"), &["no property `parent`"]);
}

#[test]
fn agent_json_is_found_at_the_top() {
    let workspace = pump_shop();
    workspace.write("agent.json", r#"{"skills": {"skills": [{"skill_id": "use_spare"}]}}"#);
    assert_eq!(workspace.fields("run P-2", "outcome"), ["blocked"]);
    assert_eq!(workspace.fields("run P-1", "outcome"), ["unverified"]);
    workspace.replace("agent.json", "use_spare", "{{SPARE_ID}}");
    assert_holds(&workspace.ok("check"), &["agent.json:1: warning", "limits no skills"]);
}
