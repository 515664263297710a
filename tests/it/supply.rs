//! A plant over time: actions that are followed through, and data and files that change under it.

mod attention;
mod definition;
mod doubt;
mod following;

use crate::support::{CONFIG, Workspace, fields};

/// `rows` are `sku,current_stock,safety_stock,on_order`, and each part is replenished.
pub fn plant(rows: &str) -> Workspace {
    let rows: String = rows.split(' ').map(|row| format!("{row},standard_replenish\n")).collect();
    let head = "sku,current_stock,safety_stock,on_order,bound_skill_id";
    Workspace::with_materials(&format!("{head}\n{rows}"))
}

/// So many parts, which all have this stock against a safety stock of 100.
pub fn plant_of(count: usize, stock: i64) -> Workspace {
    plant(&(0..count).map(|n| format!("P{n:02},{stock},100,0")).collect::<Vec<_>>().join(" "))
}

pub fn automatic(workspace: &Workspace, limits: &str) {
    workspace.replace(CONFIG, "dispatch: manual", &format!("dispatch: auto\nauto: {{{limits}}}"));
}

pub fn ordered(workspace: &Workspace) -> Vec<String> {
    workspace.orders().iter().map(|order| fields(order, "body.sku body.qty")).collect()
}

pub fn standing(workspace: &Workspace) -> Vec<String> {
    workspace.fields("alerts", "state stage attention")
}
