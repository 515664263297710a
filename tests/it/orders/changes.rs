//! Cancelling, amending and chasing.

use super::{book, later, plant, taken};
use crate::supply::{automatic, standing};
use crate::support::{CONFIG, Mock, Workspace, assert_holds, fields};

fn with_650_ordered() -> Workspace {
    let workspace = plant("A,15,80,0", "standard_replenish");
    workspace
        .write(CONFIG, workspace.read(CONFIG) + "budgets: [{id: year, limit: 2000, per: year}]\n");
    workspace.ok("run A --set qty=650");
    workspace
}

fn spent(workspace: &Workspace) -> String {
    workspace.fields("status", "budgets.0.spent").remove(0)
}

#[test]
fn a_cancelled_order_frees_its_money_and_is_left_to_people() {
    let workspace = with_650_ordered();
    automatic(&workspace, "");
    workspace.ok("order cancel 1 --dry-run");
    assert_eq!(workspace.fields("order cancel 1 --reason typo", "run status"), ["1 cancelled"]);
    assert_holds(&workspace.error("order cancel 1"), &["cancelled already"]);
    assert_eq!(spent(&workspace), "0");
    assert!(workspace.rows("report").is_empty());
    assert_eq!(standing(&workspace), ["open to_act cancelled"]);
    workspace.rows("dispatch once");
    assert_eq!(workspace.fields("run --all", "reason_code"), ["left_to_people"]);
    assert_eq!(taken(&workspace)[1..], [r#"/procurement/cancel {"po_number":"PO-A-0001"}"#]);
    assert_eq!(workspace.fields("run A", "inputs.qty"), ["65"]);
}

#[test]
fn an_amendment_cancels_and_orders_anew_though_the_data_still_has_the_old_order() {
    let workspace = with_650_ordered();
    workspace.update("A", "on_order = 650");
    assert_holds(&workspace.error("order amend 1 --set sku=B"), &["not editable"]);
    assert_eq!(
        workspace.fields("order amend 1 --set qty=65", "qty status"),
        ["650 cancelled", "65 awaited"]
    );
    assert_eq!(spent(&workspace), "130");
    for on_order in [650, 65] {
        workspace.update("A", &format!("on_order = {on_order}"));
        assert!(workspace.rows("run --all").is_empty());
    }
    assert_eq!(workspace.fields("orders", "qty status"), ["65 open"]);
    assert_eq!(workspace.fields("report", "number cost"), ["PO-A-0003 130"]);
}

#[test]
fn a_cancellation_in_doubt_frees_nothing_and_orders_nothing_until_it_is_settled() {
    for (word, expected, cost) in [("--done", "65", "130"), ("--not-done", "650", "1300")] {
        let workspace = plant("A,15,80,0", "standard_replenish");
        workspace.write(
            CONFIG,
            workspace.read(CONFIG) + "budgets: [{id: q, limit: 2000, per: quarter}]\n",
        );
        let mock = Mock::behind(&workspace, "", "");
        workspace.ok("run A --set qty=650");
        mock.set_faults(r#"{"drop_rate": 1}"#);
        assert_eq!(workspace.run("order amend 1 --set qty=65").status, 3);
        mock.set_faults("{}");
        assert_eq!(workspace.fields("runs --waiting", "run outcome"), ["2 unknown"]);
        assert_holds(&workspace.error("order cancel 1"), &["run 2", "unknown"]);
        assert_eq!((spent(&workspace), mock.orders().len()), ("1300".to_owned(), 2));
        workspace.rows(&format!("settle 2 {word}"));
        assert_eq!(workspace.fields("orders", "qty"), [expected]);
        assert_eq!(spent(&workspace), cost);
        // A cancellation that failed is no order to place again.
        assert_eq!(workspace.run("retry 2").status, 1);
    }
}

#[test]
fn a_lost_cancellation_is_resent_with_its_key() {
    let workspace = plant("A,15,80,0", "standard_replenish");
    let mock = Mock::behind(&workspace, "", "idempotent: true");
    workspace.ok("run A");
    mock.set_faults(r#"{"drop_rate": 1}"#);
    workspace.run("order cancel 1");
    mock.set_faults("{}");
    workspace.ok("retry 2");
    let paths = Vec::from_iter(mock.orders().iter().map(|order| fields(order, "path")));
    assert_eq!(paths, ["/procurement/order", "/procurement/cancel"]);
    assert_eq!(book(&workspace), ["1 65 0 cancelled"]);
}

#[test]
fn what_has_arrived_stays_bought() {
    let workspace = with_650_ordered();
    workspace.update("A", "current_stock = 65, on_order = 600");
    workspace.ok("order cancel 1 --by-hand");
    assert_eq!((spent(&workspace), taken(&workspace).len()), ("100".to_owned(), 1));
    assert_eq!(workspace.fields("report", "cost"), ["100"]);
}

#[test]
fn a_chase_notes_the_new_date_and_a_person_can_say_that_it_came() {
    let workspace = with_650_ordered();
    workspace.update("A", "on_order = 650");
    workspace.ok("order chase 1 --due 2031-05-06 --reason «they called»");
    assert_eq!(later(&workspace, 30, "orders", "due status"), ["2031-05-06 open"]);
    workspace.ok("order receive 1");
    assert_eq!(book(&workspace), ["1 650 0 received"]);
    assert_eq!(
        workspace.fields("audit", "action").iter().filter(|it| it.starts_with("order_")).count(),
        2
    );
}

#[test]
fn with_no_steps_for_it_a_cancellation_says_what_to_do() {
    let workspace = Workspace::demo();
    workspace.ok("run MAT-002");
    assert_holds(&workspace.error("order cancel 1"), &["--by-hand"]);
    assert_holds(&workspace.error("order cancel 9"), &["no run 9"]);
}

#[test]
fn what_a_person_has_received_counts_until_the_data_shows_it() {
    let workspace = plant("A,15,80,0", "standard_replenish");
    workspace.ok("run A");
    workspace.ok("order receive 1");
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(book(&workspace), ["1 65 0 received"]);
    workspace.update("A", "current_stock = 70");
    assert_eq!(workspace.fields("run --all", "inputs.qty"), ["10"]);
}

#[test]
fn an_amendment_by_hand_is_no_delivery_whichever_is_told_first() {
    for (before, qty, after) in [(650, 700, 700), (650, 65, 65), (65, 65, 65), (400, 400, 400)] {
        let workspace = with_650_ordered();
        workspace.update("A", "on_order = 650");
        workspace.update("A", &format!("on_order = {before}"));
        workspace.ok(&format!("order amend 1 --set qty={qty} --by-hand"));
        for on_order in [before, after] {
            workspace.update("A", &format!("on_order = {on_order}, name = 'at {on_order}'"));
            assert_eq!(book(&workspace), [format!("1 {qty} {qty} open")], "{before} {qty}");
        }
        assert_eq!(spent(&workspace), (2 * qty).to_string());
        assert_holds(&workspace.fields("report", "summary")[0], &[&format!("{qty} × A")]);
    }
}

#[test]
fn an_order_that_the_data_has_already_is_not_counted_twice() {
    let workspace = plant("A,15,80,40", "standard_replenish");
    workspace.ok("order add A --qty 40 --number P-7");
    assert_eq!(workspace.fields("run --all", "inputs.qty"), ["25"]);
    assert_eq!(book(&workspace)[0], "1 40 40 open");
}

#[test]
fn what_an_expedite_buys_is_seen_on_order() {
    let workspace = plant("A,15,80,0", "supplier_expedite");
    workspace.ok("run A");
    workspace.update("A", "on_order = 65");
    assert_eq!(book(&workspace), ["1 65 65 open"]);
}

#[test]
fn the_preview_of_an_amendment_counts_the_money_that_it_frees() {
    let printed = with_650_ordered().ok("order amend 1 --set qty=600 --dry-run");
    assert!(printed.contains("Order 600") && !printed.contains("budget"), "{printed}");
}
