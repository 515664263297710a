//! What only a plan can get wrong: which nodes it leaves out.

use super::rig::{Kind, Rig};
use crate::support::{Process, Workspace, wait_until};

#[test]
fn plans_that_lose_the_race_for_a_substitute_order_instead() {
    let mut materials = "sku,current_stock,safety_stock,bound_skill_id\n".to_owned();
    let mut links = "sku,substitute_sku,compat_score,cost_delta_pct,lead_time_hours\n".to_owned();
    for spare in 0..5 {
        materials += &format!("S{spare},140,100,\n");
    }
    for part in 0..40 {
        materials += &format!("P{part},90,100,swap_then_order\n");
        for spare in 0..5 {
            links += &format!("P{part},S{spare},0.{},1,1\n", 9 - spare);
        }
    }
    let workspace = Workspace::with_materials(&materials);
    workspace.write("assets/data/substitutes.csv", links);
    assert_eq!(workspace.fields("run --all --jobs 32", "outcome"), ["verified"; 40]);

    let orders = workspace.orders();
    let total = |field: &str, sku: String| -> f64 {
        let about = orders.iter().filter(|order| order["body"][field] == sku);
        about.map(|order| order["body"]["qty"].as_f64().unwrap()).sum()
    };
    for part in 0..40 {
        assert_eq!(total("from_sku", format!("P{part}")) + total("sku", format!("P{part}")), 10.0);
    }
    for spare in 0..5 {
        assert!(total("to_sku", format!("S{spare}")) <= 40.0, "S{spare} gave more than it had");
    }
}

#[test]
fn a_database_error_is_no_reason_to_leave_an_optional_node_out() {
    let rig = Rig::new(Kind::Plan, "A").with_steps(&["hold", "wait", "swap", "order"]);
    rig.replace("skills/act/assets/contract.yaml", "swap@1.0.0,", "swap@1.0.0, optional: true,");
    rig.pause();
    let mut process = Process::start(&mut rig.command("run A"));
    wait_until("the plan has begun", || rig.received() == 1);
    rig.sql_in("state.db", "UPDATE skills SET state = 'damaged' WHERE id = 'swap'");
    rig.go_on();
    assert!(!process.0.wait().unwrap().success());
    assert_eq!(rig.taken(), ["/hold A 60"]);

    rig.sql_in("state.db", "UPDATE skills SET state = 'published' WHERE id = 'swap'");
    assert_eq!(rig.outcome("retry 1"), "verified");
    assert_eq!(rig.taken(), ["/hold A 60", "/swap A 60", "/order A 60"]);
}
