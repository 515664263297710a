//! Looking ahead: the projection, and what rules, skills and people do with it.

use std::path::Path;

use crate::support::{CONFIG, Ran, Workspace, assert_holds, fields, shared_data};

const PROJECTION: &str = "projection:
  object_type: material
  on_hand: material.current_stock
  floor: material.safety_stock
  lead_time: material.lead_time_days
  supply: [{rows: purchases, qty: '#.qty', date: '#.due', name: '#.number'}]
  demand: [{rows: jobs, qty: '#.qty', date: '#.due'}]
  components: {rows: made_of, per: '#._link.quantity'}
";

fn day(days: i64) -> String {
    (jiff::Zoned::now().date() + jiff::Span::new().days(days)).to_string()
}

fn with_a_projection(materials: &str, bom: &str, jobs: &str) -> Workspace {
    let workspace = Workspace::with_materials(materials);
    let factory = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/factory");
    workspace.copy_in(&factory.join("bkn"), "bkn");
    let tables = std::fs::read_to_string(factory.join("schema.sql")).unwrap();
    workspace.write("assets/schema.sql", workspace.read("assets/schema.sql") + &tables);
    workspace.write("assets/data/bom.csv", format!("sku,component_sku,quantity\n{bom}"));
    workspace.write("assets/data/jobs.csv", format!("number,sku,qty,due\n{jobs}"));
    workspace.write(CONFIG, workspace.read(CONFIG) + PROJECTION);
    workspace
}

/// 100 of TOP are due in 12 days. They take 2 days and 100 of MID, which take a day and 400 of A.
/// A has 300 in stock and a floor of 50, so it runs out in 9 days.
fn plant(lead_time: u32, capability: &str) -> Workspace {
    let materials = format!(
        "sku,current_stock,safety_stock,lead_time_days,unit_price,supplier_id
TOP,0,0,2,,\nMID,0,0,1,,\nA,300,50,{lead_time},2,S1\nB,900,0,5,2,S1\n"
    );
    let jobs = format!("J1,TOP,100,{}\n", day(12));
    let workspace = with_a_projection(&materials, "TOP,MID,1\nMID,A,4\n", &jobs);
    workspace.write(
        "assets/data/suppliers.csv",
        format!("supplier_id,name,capability\nS1,Volt,{capability}\n"),
    );
    workspace.write(
        "assets/data/substitutes.csv",
        "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours\nA,B,0.9,1,2\n",
    );
    let skills = "sku,skill_id,priority\nA,substitute_swap,1\nA,supplier_expedite,2\nA,standard_replenish,3\n";
    workspace.write("assets/data/material_skills.csv", skills);
    let rule = "len(made_of) == 0 and (ahead.need > 0 or ahead.late > 0)";
    workspace.replace(
        CONFIG,
        "material.active != false and material.current_stock < material.safety_stock",
        rule,
    );
    workspace.ok("build");
    workspace
}

fn purchase(workspace: &Workspace, number: &str, qty: u32, days: i64) {
    workspace
        .sql(&format!("INSERT INTO purchases VALUES ('{number}', 'A', {qty}, '{}')", day(days)));
    workspace.ok("build");
}

fn of_a(workspace: &Workspace, names: &str) -> String {
    let rows = workspace.rows("ahead");
    rows.iter().find(|row| row["key"] == "A").map_or_else(String::new, |row| fields(row, names))
}

#[test]
fn a_shortage_is_seen_through_the_bill_with_the_order_that_it_stops() {
    let workspace = plant(9, "normal");
    let expected = format!("{0} {0} 150 150 J1", day(9));
    assert_eq!(of_a(&workspace, "short_on out_on need total stops.0.number"), expected);
    assert_eq!(workspace.fields("ahead A", "qty level cause"), ["300 300 stock", "-400 -100 MID"]);
    assert_holds(&workspace.ok("ahead A"), &["stops J1", "A → MID → TOP"]);
    assert_eq!(workspace.fields("alerts --sort runs_out", "key"), ["A"]);
}

#[test]
fn the_three_routes_follow_from_the_facts() {
    for (lead_time, capability, due, expected) in [
        (9, "expedite", None, r#"standard_replenish {"sku":"A","qty":150}"#),
        (
            9,
            "expedite",
            Some(20),
            r#"supplier_expedite {"sku":"A","supplier_id":"S1","sla_hours":36,"po_number":"P1"}"#,
        ),
        (15, "normal", None, r#"substitute_swap {"from_sku":"A","to_sku":"B","qty":150}"#),
    ] {
        let workspace = plant(lead_time, capability);
        due.into_iter().for_each(|days| purchase(&workspace, "P1", 150, days));
        let skill = workspace.fields("run --all", "skill").join(" ");
        assert_eq!(format!("{skill} {}", workspace.orders()[0]["body"]), expected);
        // What was sent is supply at once, and nothing more goes.
        workspace.ok("build");
        assert!(workspace.rows("run --all").is_empty(), "{expected}");
        assert_eq!(workspace.orders().len(), 1);
    }
}

#[test]
fn an_alert_opens_on_the_day_that_the_part_must_be_ordered() {
    let workspace = plant(7, "normal");
    for (days, expected) in [(1, 0), (2, 1)] {
        let mut command = workspace.command("--json alerts");
        let alerts = Ran::of(command.env("SIGNALBOX_CLOCK_AHEAD", format!("{days}d"))).rows();
        assert_eq!(alerts.len(), expected, "{days}");
    }
}

#[test]
fn an_order_that_is_placed_after_the_snapshot_is_found_by_the_fresh_read() {
    let workspace = plant(9, "normal");
    workspace.sql(&format!("INSERT INTO purchases VALUES ('P1', 'A', 150, '{}')", day(3)));
    assert_eq!(workspace.fields("run A", "outcome"), ["blocked"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn the_sources_own_orders_are_in_the_book_with_advice() {
    for (qty, days, expected) in [(150, 20, "pull_in"), (150, 1, "push_out"), (150, 8, "null")] {
        let workspace = plant(9, "normal");
        purchase(&workspace, "P1", qty, days);
        purchase(&workspace, "P2", 10, 30);
        let advised = |row: &serde_json::Value| {
            format!(
                "{} {}",
                fields(row, "number"),
                row["advice"]["action"].as_str().unwrap_or("null")
            )
        };
        let book = Vec::from_iter(workspace.rows("orders").iter().map(advised));
        assert_eq!(book, [format!("P1 {expected}"), "P2 cancel".to_owned()]);
    }
}

#[test]
fn a_dry_run_shows_what_a_new_schedule_would_do_and_changes_nothing() {
    let workspace = plant(9, "normal");
    workspace.write("plan.csv", format!("number,sku,qty,due\nJ1,TOP,10,{}\n", day(12)));
    let before = (workspace.rows("snapshots"), workspace.rows("ahead"));
    let printed = workspace.ok("import plan.csv --table jobs --dry-run");
    assert_holds(&printed, &["would close: 1 (A)", "could go again: 1 (J1)"]);
    workspace.write("plan.csv", format!("number,sku,qty,due\nJ1,TOP,100,{}\n", day(4)));
    assert_holds(&workspace.ok("import plan.csv --table jobs --dry-run"), &["stopped: 1 (J1)"]);
    assert_eq!((workspace.rows("snapshots"), workspace.rows("ahead")), before);
    assert_eq!(workspace.fields("alerts", "key"), ["A"]);
}

#[test]
fn our_order_that_slips_is_rushed_or_needs_a_person() {
    for (capability, sent, attention) in
        [("expedite", "supplier_expedite", ""), ("normal", "", "runs_out")]
    {
        let workspace = plant(9, capability);
        workspace.sql("DELETE FROM substitutes");
        workspace.ok("build");
        workspace.ok("run --all");
        purchase(&workspace, "PO-A-0001", 150, 9);
        workspace.sql(&format!("UPDATE purchases SET due = '{}'", day(15)));
        workspace.ok("build");
        assert_eq!(workspace.fields("orders", "due"), [day(15)]);
        assert_eq!(workspace.fields("run --all", "skill").concat(), sent);
        assert!(workspace.rows("run --all").is_empty());
        if sent.is_empty() {
            assert_eq!(workspace.fields("alerts --attention", "attention"), [attention]);
        }
    }
}

#[test]
fn an_order_that_the_projection_counts_can_be_amended() {
    let workspace = plant(9, "normal");
    workspace.ok("run A --set qty=650");
    purchase(&workspace, "PO-A-0001", 650, 9);
    assert_eq!(
        workspace.fields("order amend 1 --set qty=160", "qty status"),
        ["650 cancelled", "160 awaited"]
    );
}

#[test]
fn each_late_order_is_rushed_once() {
    let workspace = plant(9, "expedite");
    purchase(&workspace, "P1", 50, 20);
    purchase(&workspace, "P2", 100, 25);
    workspace.ok("run --all");
    workspace.sql(&format!("UPDATE purchases SET due = '{}' WHERE number = 'P1'", day(2)));
    for _ in 0..2 {
        workspace.ok("build");
        workspace.rows("run --all");
    }
    let rushed =
        Vec::from_iter(workspace.orders().iter().map(|order| fields(order, "body.po_number")));
    assert_eq!(rushed, ["P1", "P2"]);
}

#[test]
fn a_swap_leaves_the_substitute_what_its_own_jobs_need() {
    let workspace = plant(20, "normal");
    workspace
        .sql(&format!("INSERT INTO jobs VALUES ('J2', 'B', 900, '{}')", day(2).replace('-', "/")));
    workspace.ok("build");
    assert_eq!(workspace.fields("run --all", "skill"), ["standard_replenish"]);
}

#[test]
fn a_blank_figure_or_a_loop_stops_only_its_own_parts() {
    let workspace = plant(9, "normal");
    workspace.sql(
        "INSERT INTO materials (sku, current_stock, safety_stock, lead_time_days) VALUES
             ('X', 0, 5, 1), ('Y', 0, 5, 1), ('Z', NULL, 5, 1);
         INSERT INTO bom VALUES ('X', 'Y', 1), ('Y', 'X', 1)",
    );
    workspace.ok("build");
    let ran = workspace.run("--json ahead");
    assert_holds(&ran.stderr, &["has a loop: X, Y", "Z is not evaluated", "current_stock"]);
    assert_eq!(
        Vec::from_iter(ran.rows().iter().map(|row| fields(row, "key"))),
        ["A", "MID", "TOP"]
    );
}

#[test]
fn a_bad_projection_is_named_with_its_line() {
    let workspace = plant(9, "normal");
    workspace.replace(CONFIG, "rows: jobs", "rows: job");
    let line =
        workspace.read(CONFIG).lines().position(|line| line.contains("rows: job")).unwrap() + 1;
    assert_holds(&workspace.run("check").stdout, &[&format!("{CONFIG}:{line}"), "`jobs`"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_chinese_factorys_plan_runs_out_of_97_bought_parts() {
    let table = |name: &str| {
        let mut file =
            csv::Reader::from_path(shared_data(&format!("factory-zh/{name}.csv"))).unwrap();
        Vec::from_iter(
            file.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap),
        )
    };
    let (mut lines, stock) = (table("bom"), table("stock"));
    lines.retain(|line| line["alternative_part"] != "替代");
    let mut per = std::collections::BTreeMap::<_, f64>::new();
    for line in &lines {
        *per.entry((&line["parent_code"], &line["child_code"])).or_default() +=
            line["child_quantity"].parse::<f64>().unwrap();
    }
    let on_hand = |key: &String| stock.iter().find(|row| row["material_code"] == *key);
    let keys = std::collections::BTreeSet::from_iter(
        per.keys().flat_map(|(above, below)| [*above, *below]),
    );
    let material = |key: &String| {
        format!("{key},{},0,0\n", on_hand(key).map_or("0", |row| &row["available_quantity"]))
    };
    let job = |row: std::collections::HashMap<String, String>| {
        format!(
            "{},{},{},{}\n",
            row["order_number"], row["code"], row["quantity"], row["start_time"]
        )
    };
    let workspace = with_a_projection(
        &format!(
            "sku,current_stock,safety_stock,lead_time_days\n{}",
            String::from_iter(keys.into_iter().map(material))
        ),
        &String::from_iter(
            per.iter().map(|((above, below), qty)| format!("{above},{below},{qty}\n")),
        ),
        &String::from_iter(table("production_plan").into_iter().map(job)),
    );
    let mut out = workspace.fields("ahead", "key");
    out.retain(|key| per.keys().all(|(above, _)| *above != key));
    let stocked = Vec::from_iter(out.iter().filter_map(on_hand));
    let number = |row: &std::collections::HashMap<String, String>, name: &str| {
        row[name].parse::<f64>().unwrap()
    };
    let flagged = stocked
        .iter()
        .filter(|row| number(row, "available_quantity") < number(row, "safety_stock"));
    assert_eq!((out.len(), stocked.len(), flagged.count()), (97, 11, 3));
}
