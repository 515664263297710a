//! Filters and sorts by any column, rebinding by a filter, and edits to a rule.

use crate::support::{CONFIG, Workspace, assert_holds};

const WHEN: &str = "material.current_stock < material.safety_stock";

/// A has 10 days left, B has 2.5, C has 9, and D cannot tell. E is not short.
fn with_days() -> Workspace {
    let workspace = Workspace::with_materials(
        "sku,name,current_stock,safety_stock,daily_use,supplier_id,bound_skill_id
A,Axle,100,200,10,SUP-1,standard_replenish
B,Bolt,25,30,10,SUP-2,standard_replenish
C,Cam,9,1000,1,SUP-2,supplier_expedite
D,Disc,5,6,,SUP-3,
E,Eye,70,60,70,SUP-2,
",
    );
    let column = "columns: {Days left / 可用天数: material.current_stock / material.daily_use}";
    workspace.replace(CONFIG, "hold: 30m", &format!("hold: 30m\n    {column}"));
    workspace
}

fn keys(workspace: &Workspace, line: &str) -> String {
    workspace.fields(line, "key").concat()
}

#[test]
fn any_column_filters_alerts_as_a_number() {
    let workspace = with_days();
    for (filter, expected) in [
        ("days<3", "B"),
        ("days < 10", "BC"),
        ("days_left<=10", "ABC"),
        ("可用天数>9", "A"),
        ("days=2.50", "B"),
        ("days=", "D"),
        ("!days<10", "AD"),
        ("days<", "ABCD"),
        ("safety_stock>=200", "AC"),
        ("current_stock>9 supplier!=SUP-1", "B"),
        ("level<10 route=supplier_expedite", "C"),
        ("severity>warning", "C"),
        ("age<1h key>b", "CD"),
    ] {
        let line = format!("alerts --sort key --filter «{filter}»");
        assert_eq!(keys(&workspace, &line), expected, "{filter}");
    }
    assert_holds(&workspace.error("alerts --filter safty_stock<3"), &["`safety_stock`"]);
    assert_holds(&workspace.error("alerts --filter days<soon"), &["holds numbers"]);
    assert_holds(&workspace.error("alerts --filter safety_stock<1,000"), &["holds numbers"]);
}

#[test]
fn any_column_sorts_alerts_with_blanks_last() {
    let workspace = with_days();
    assert_eq!(keys(&workspace, "alerts --sort days"), "BCAD");
    assert_eq!(keys(&workspace, "alerts --sort safety_stock"), "DBAC");
    assert_eq!(keys(&workspace, "alerts --sort route --filter !key=A"), "BCD");
    assert_eq!(workspace.fields("alerts --sort days --filter days<3", "sorted_by"), ["2.5"]);
    assert_holds(&workspace.ok("alerts --sort days"), &["DAYS", "2.5"]);
    assert_holds(&workspace.error("alerts --sort dayz_left"), &["did you mean `days_left`"]);
}

#[test]
fn a_bulk_rebinding_takes_what_the_list_of_bindings_takes() {
    let workspace = with_days();
    for (filter, expected) in [
        ("supplier=sup-2", "BCE"),
        ("supplier=SUP-1,SUP-3", "AD"),
        ("supplier=SUP-2 days<3", "BE"),
        ("safety_stock>100", "AC"),
        ("route=standard_replenish !bolt", "A"),
        ("stage=blocked", "D"),
        ("~camx", "C"),
        ("/^[de]", "DE"),
    ] {
        assert_eq!(
            keys(&workspace, &format!("bindings --filter «{filter}»")),
            expected,
            "{filter}"
        );
        let report = workspace.row(&format!("bind --where «{filter}» substitute_swap --dry-run"));
        let rows = report["rows"].as_array().unwrap().iter();
        let changed: String = rows.map(|row| row["key"].as_str().unwrap()).collect();
        assert_eq!(changed, expected, "{filter}");
    }
    workspace.sql("INSERT INTO materials (sku, supplier_id) VALUES ('NEW', 'SUP-2')");
    assert_eq!(workspace.fields("bind --where supplier=SUP-2 substitute_swap", "matched"), ["4"]);
}

#[test]
fn a_slip_in_a_bulk_rebinding_is_an_error_and_never_every_row() {
    let workspace = with_days();
    for slip in ["!suplier=SUP-2", "!material.activ", "days<", "current_stock<safety_stock", "!"] {
        workspace.error(&format!("bind --where «{slip}» substitute_swap"));
    }
    assert!(workspace.rows("changes").is_empty());
}

#[test]
fn a_standing_route_takes_a_filter_and_says_who_will_use_it() {
    let workspace = with_days();
    let set = |filter: &str| {
        workspace.row(&format!("bind --standing --where «{filter}» supplier_expedite"))
    };
    for (filter, why) in [("supplier=SUP-1", "a binding of its own"), ("key=Z", "no row fits")] {
        let report = set(filter);
        assert_eq!(report["taken_by"], 0);
        assert_holds(&report["warnings"].to_string(), &["nothing will use this route", why]);
    }
    assert_eq!(set("supplier=sup-2,SUP-9 safety_stock<100 !name=bolt")["taken_by"], 1);
    workspace.ok("build");
    assert_eq!(keys(&workspace, "bindings --filter skill=supplier_expedite"), "CE");

    assert_eq!(set("true")["taken_by"], 2);
    let older = "--standing --where «supplier=sup-2,SUP-9 safety_stock<100 !name=bolt»";
    let shadowed = workspace.row(&format!("bind {older} substitute_swap"));
    assert_holds(&shadowed["warnings"].to_string(), &["a newer standing route"]);
    workspace.ok(&format!("unbind {older}"));
    assert_eq!(workspace.rows("bindings --standing").len(), 3);
    let refusal = workspace.error("bind --standing --where stage=blocked supplier_expedite");
    assert_holds(&refusal, &["cannot go by `stage=blocked`"]);
}

fn edits(workspace: &Workspace) -> Vec<String> {
    let mut entries = workspace.fields("audit", "action actor subject detail");
    entries.retain(|entry| entry.contains("_edit "));
    entries
}

#[test]
fn check_shows_what_an_edited_rule_does_and_the_audit_log_has_it_once() {
    let workspace = with_days();
    workspace.ok("build");
    workspace.replace(CONFIG, &format!("and {WHEN}"), "and material.current_stock > 20");
    let expected = "`low_stock` goes from 4 alerts to 3. New: 1 (E). Resolved: 2 (C, D).";
    assert_holds(&workspace.ok("check"), &[expected]);

    let entries = edits(&workspace);
    assert_eq!(entries.len(), 1, "{entries:?}");
    assert_holds(&entries[0], &["rule_edit tester low_stock alerts: 4 → 3; when:", WHEN, "> 20"]);
    assert_holds(&workspace.ok("check"), &[expected]);
    workspace.ok("build");
    assert_eq!(keys(&workspace, "alerts --sort key"), "ABE");
    assert_eq!(workspace.problems(), [""; 0]);

    let config = workspace.read(CONFIG);
    workspace.write(CONFIG, format!("{config}\nbudgets: [{{id: daily, limit: 200, per: day}}]\n"));
    assert_eq!(edits(&workspace)[1..], ["budget_edit tester daily added; limit: 200; per: day"]);
    workspace.replace(CONFIG, "    when:", "    choose: candidate.cost\n    when:");
    assert_holds(&edits(&workspace)[2], &["rule_edit", "choose: (none) → candidate.cost"]);
    workspace.ok("audit --verify");
}

#[test]
fn a_draft_of_the_rules_is_checked_and_never_comes_into_force() {
    let workspace = with_days();
    workspace.ok("build");
    let config = workspace.read(CONFIG);
    workspace.write("config/draft.yaml", config.replace(&format!("and {WHEN}"), ""));
    assert_holds(&workspace.ok("check"), &["config/draft.yaml:", "from 4 alerts to 5"]);
    workspace.ok("build");
    assert_eq!((workspace.rows("alerts").len(), edits(&workspace).len()), (4, 0));

    workspace.write("config/draft.yaml", config.replace("material.active", "material.activ"));
    assert_holds(&workspace.error("check"), &["config/draft.yaml:", "did you mean `active`"]);
}
