//! The main job on public data sets, which the repository does not carry.

use crate::support::{Workspace, assert_holds, fields, shared_data};

pub fn northwind() -> Workspace {
    let workspace = Workspace::with_materials("");
    workspace.write("assets/data/suppliers.csv", "");
    let map = "--map productID=sku --map productName=name --map unitsInStock=current_stock --map reorderLevel=safety_stock --map unitsOnOrder=on_order";
    let printed = workspace
        .ok(&format!("import «{}» --table materials {map}", shared_data("northwind/products.csv")));
    assert_holds(&printed, &["77 inserted", "discontinued"]);
    workspace.ok(&format!(
        "import «{}» --table suppliers --map companyName=name",
        shared_data("northwind/suppliers.csv")
    ));
    workspace.ok("bind --where true standard_replenish");
    workspace.ok("build");
    workspace
}

#[test]
#[ignore = "needs ../shared/data"]
fn northwind_needs_exactly_two_orders() {
    let workspace = northwind();
    assert_eq!(workspace.rows("alerts").len(), 18);
    assert_eq!(workspace.rows("alerts --filter stage=covered").len(), 16);
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 2]);
    let mut orders: Vec<_> =
        workspace.orders().iter().map(|order| fields(order, "path body.sku body.qty")).collect();
    orders.sort();
    assert_eq!(orders, ["/procurement/order 30 5", "/procurement/order 70 5"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_chinese_factory_has_nine_alerts() {
    let workspace = Workspace::with_materials("");
    let import = |file: &str, rest: &str| {
        format!("import «{}» {rest}", shared_data(&format!("factory-zh/{file}")))
    };
    let materials = "--table materials --map material_code=sku --map material_name=name";
    workspace.ok(&import("materials.csv", materials));
    workspace
        .ok(&import("stock.csv", &format!("{materials} --map available_quantity=current_stock")));
    workspace.ok("build");
    let expected = "108-000328 108-000519 126-000655 128-000701 129-000390 130-000010 131-000114 135-000686 203-000072";
    assert_eq!(workspace.fields("alerts --sort key", "key").join(" "), expected);
    assert_holds(
        &workspace.error(&import(
            "suppliers.csv",
            "--table suppliers --map supplier_code=supplier_id --map supplier=name",
        )),
        &["`01004004` is also in row 3"],
    );
}
