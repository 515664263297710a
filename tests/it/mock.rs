//! `signalbox mock` on its own.

use crate::support::{Mock, Workspace, fields};

#[test]
fn it_validates_numbers_each_order_and_honours_keys() {
    let mock = Mock::start(&Workspace::empty(), "");
    assert_eq!(mock.request("GET /healthz", "").1["status"], "ok");
    for (path, body) in [
        ("procurement/order", r#"{"sku":"A","qty":0}"#),
        ("procurement/order", "no"),
        ("mes/swap", r#"{"from_sku":"A"}"#),
        ("supplier/expedite", r#"{"sku":"A"}"#),
    ] {
        assert_eq!(mock.request(&format!("POST /{path}"), body).0, 400);
    }
    let order = |key: &str, qty| {
        mock.request(
            &format!("POST /procurement/order\nIdempotency-Key: {key}"),
            &format!(r#"{{"sku":"A","qty":{qty}}}"#),
        )
    };
    assert_eq!(
        ["a", "b", "a"].map(|key| fields(&order(key, 1).1, "po_number")),
        ["PO-A-0001", "PO-A-0002", "PO-A-0001"]
    );
    assert_eq!(order("a", 2).0, 422);
    assert_eq!(
        fields(
            &mock.request("POST /mes/swap", r#"{"from_sku":"A","to_sku":"B"}"#).1,
            "status ticket"
        ),
        "swap_acknowledged MES-0003"
    );
    assert_eq!(mock.orders().len(), 3);
}

#[test]
fn its_admin_route_rebinds_a_material() {
    let workspace = Workspace::demo();
    let mock = Mock::start(&workspace, "");
    let rebind = |body| mock.request("POST /admin/material-binding", body);
    assert_eq!(
        fields(
            &rebind(r#"{"sku":"MAT-002","bound_skill_id":"standard_replenish"}"#).1,
            "updated sku"
        ),
        "1 MAT-002"
    );
    for body in [
        r#"{"sku":"MAT-002","bound_skill_id":"nope"}"#,
        r#"{"bound_skill_id":"standard_replenish"}"#,
    ] {
        let (status, reply) = rebind(body);
        assert_eq!((status, fields(&reply, "error").as_str()), (400, "invalid request"));
    }
    workspace.ok("build");
    assert_eq!(
        workspace.fields("candidates MAT-002", "candidates.0.skill"),
        ["standard_replenish"]
    );
}
