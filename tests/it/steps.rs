//! Orders of several steps, refusals and lookups, against an ERP that has no idempotency.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::depot;
use crate::relay::{Asked, Mishap, Relay};
use crate::support::{CONFIG, Workspace, assert_holds};

const STEPS: &str = "group: {by: [stock.vendor]}
checks: ['result.state == \"confirmed\" and result.id == steps.create.id']
run:
  http:
    - name: create
      backend: erp
      path: /orders
      body: '{reference: reference, skus: map(lines, #.sku)}'
      refused: result.error != null
      lookup: {path: '/orders?reference={reference}', found: len(result) > 0, result: 'result[0]', after: 0s}
    - name: confirm
      path: /orders/{steps.create.id}/confirm
      lookup: {path: '/orders/{steps.create.id}', found: result.state == \"confirmed\", after: 0s}";

#[derive(Default)]
struct Books {
    orders: Vec<Value>,
    /// The answer to every request whose method and path start so. It then does nothing.
    fault: Option<(&'static str, u16, &'static str)>,
}

struct Erp {
    relay: Relay,
    books: Arc<Mutex<Books>>,
}

impl Books {
    fn answer(&mut self, Asked { method, path, body, .. }: &Asked) -> (u16, String) {
        if let Some((_, status, body)) =
            self.fault.filter(|own| format!("{method} {path}").starts_with(own.0))
        {
            return (status, body.to_owned());
        }
        let id = path.split('/').nth(2).map(|id| id.parse::<usize>().unwrap());
        let reply = match (method.as_str(), id) {
            ("POST", None) => {
                let mut order: Value = serde_json::from_str(body).unwrap();
                (order["id"], order["state"]) = (json!(self.orders.len()), json!("draft"));
                self.orders.push(order.clone());
                order
            }
            ("POST", Some(id)) => {
                self.orders[id]["state"] = json!("confirmed");
                self.orders[id].clone()
            }
            (_, Some(id)) => self.orders[id].clone(),
            (_, None) => self
                .orders
                .iter()
                .filter(|own| path.ends_with(own["reference"].as_str().unwrap()))
                .cloned()
                .collect(),
        };
        (200, reply.to_string())
    }
}

impl Erp {
    fn behind(contract: &str) -> (Workspace, Self) {
        let books = Arc::new(Mutex::new(Books::default()));
        let shared = Arc::clone(&books);
        let relay = Relay::start(move |asked| shared.lock().unwrap().answer(asked));
        let workspace = depot::on_sqlite(contract);
        depot::route_all(&workspace);
        workspace.use_backend(&relay.url, "");
        (workspace, Self { relay, books })
    }

    fn orders(&self) -> Vec<String> {
        self.books
            .lock()
            .unwrap()
            .orders
            .iter()
            .map(|own| format!("{} {}", own["skus"], own["state"]))
            .collect()
    }

    fn fail(&self, fault: Option<(&'static str, u16, &'static str)>) {
        self.books.lock().unwrap().fault = fault;
    }
}

const CONFIRMED: [&str; 1] = [r#"["A","B"] "confirmed""#];

fn mishaps() -> impl Iterator<Item = Mishap> {
    (0..2).flat_map(|post| [true, false].map(|lands| Mishap { post, lands }))
}

#[test]
fn a_cut_connection_is_looked_up_at_once() {
    for mishap in mishaps() {
        let (workspace, erp) = Erp::behind(STEPS);
        erp.relay.cut(mishap);
        assert_eq!(workspace.fields("run --all", "outcome"), ["verified"; 2], "{mishap:?}");
        assert_eq!(erp.orders(), CONFIRMED);
        let history = if mishap.lands {
            r#"[["unknown","found"]]"#
        } else {
            r#"[["unknown","not_found"],["accepted"]]"#
        };
        assert!(workspace.fields("calls", "history").contains(&history.to_owned()));
    }
}

#[test]
fn after_a_kill_the_order_ends_confirmed_once_with_nobody_deciding() {
    for (mishap, next) in mishaps().zip(["run --all", "dispatch once", "dispatch once", "run B"]) {
        let (workspace, erp) = Erp::behind(STEPS);
        workspace.write(CONFIG, workspace.read(CONFIG) + "dispatch: auto\nauto: {cooldown: 0s}\n");
        erp.relay.kill(mishap, &mut workspace.command("run --all"));
        if mishap.post == 1 && mishap.lands {
            // The order itself resolves the alerts.
            workspace.sql("INSERT INTO moves VALUES ('A', 6, 0), ('B', 3, 0)");
            workspace.ok("build");
        }
        workspace.ok(next);
        assert_eq!(workspace.fields("runs", "outcome"), ["verified"; 2], "{mishap:?}");
        assert_eq!(erp.orders(), CONFIRMED);
    }
}

#[test]
fn not_found_counts_only_after_its_time_and_a_failed_lookup_settles_nothing() {
    let (workspace, erp) = Erp::behind(&STEPS.replace("0s", "1h"));
    erp.relay.cut(Mishap { post: 0, lands: false });
    assert_eq!(workspace.fields("run --all", "outcome"), ["unknown"; 2]);
    assert_eq!(workspace.fields("retry 1", "outcome reason_code"), ["unknown not_found_yet"]);

    workspace.sql_in("state.db", "UPDATE calls SET at = at - 3600000");
    for (status, body) in
        [(500, "[]"), (404, "[]"), (200, "<html>Log in</html>"), (200, r#"{"error": "busy"}"#)]
    {
        erp.fail(Some(("GET", status, body)));
        assert_eq!(
            workspace.fields("run --all", "outcome reason_code"),
            ["unknown lookup_failed"],
            "{body}"
        );
    }
    erp.fail(None);
    assert_eq!(workspace.fields("run --all", "outcome"), ["verified"]);
    let creations: Vec<_> =
        erp.relay.asked().into_iter().filter(|own| own.path == "/orders").collect();
    assert!(creations.len() == 2 && creations[0].body == creations[1].body);
    assert_eq!(erp.orders(), CONFIRMED);
}

#[test]
fn a_lost_call_is_not_sent_again_once_a_colleague_has_ordered() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.relay.kill(Mishap { post: 0, lands: false }, &mut workspace.command("run --all"));
    workspace.sql("INSERT INTO moves VALUES ('A', 6, 0)");
    assert_eq!(workspace.fields("run --all", "outcome reason_code"), ["blocked source_changed"]);
    workspace.ok("build");
    workspace.ok("run --all");
    assert_eq!(erp.orders(), [r#"["B"] "confirmed""#]);
}

#[test]
fn a_refusal_shows_the_erps_own_message_and_a_later_one_leaves_the_earlier_steps() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some((
        "POST",
        200,
        r#"{"error": ["UserError", ["The supplier is on hold.", "", null]]}"#,
    )));
    assert_holds(
        &workspace.fields("run A", "outcome reason").concat(),
        &["failed", "UserError: The supplier is on hold"],
    );

    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some((
        "POST /orders/",
        400,
        r#"{"status": 400, "message": "Over the credit limit"}"#,
    )));
    let stopped = workspace.fields("run A B", "outcome reason");
    assert_holds(
        &stopped[1],
        &["partial", "refused the step confirm", "400 Over the credit limit"],
    );
    erp.fail(None);
    assert_eq!(workspace.fields("run --all", "outcome"), [""; 0]);
    assert_eq!(workspace.fields("retry 2", "outcome"), ["verified"]);
    assert_eq!(workspace.fields("runs", "outcome"), ["verified"; 2]);
    assert_eq!(erp.orders(), CONFIRMED);
}

#[test]
fn a_step_that_the_erp_could_not_take_goes_on_by_itself_but_not_past_the_gate() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some(("POST /orders/", 429, "")));
    assert_eq!(workspace.fields("run --all", "reason_code"), ["step_not_taken"; 2]);
    erp.fail(None);
    workspace.ok("bind B beg");
    workspace.ok("build");
    assert_eq!(workspace.fields("run --all", "outcome reason_code"), ["partial not_bound"]);
    workspace.ok("unbind B");
    workspace.ok("build");
    workspace.ok("retry 1");
    assert_eq!(erp.orders(), CONFIRMED);
}

#[test]
fn an_order_that_was_left_is_not_confirmed_on_top_of_a_colleagues() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some(("POST /orders/", 429, "")));
    workspace.fields("run --all", "outcome");
    erp.fail(None);
    workspace.sql("INSERT INTO moves VALUES ('A', 1, 0)");
    assert_eq!(workspace.fields("run --all", "outcome reason_code")[0], "partial need_has_fallen");
    // More has been used since, which is no reason to stop.
    workspace.sql("INSERT INTO moves VALUES ('A', -2, 0)");
    workspace.ok("retry 1");
    assert_eq!(erp.orders(), CONFIRMED);
}

#[test]
fn a_login_page_is_no_draft_and_a_draft_that_a_person_finds_is_no_order() {
    let (workspace, erp) = Erp::behind(&STEPS.replace("0s", "1h"));
    erp.fail(Some(("POST", 200, "<html>Log in</html>")));
    assert_eq!(workspace.fields("run A", "outcome"), ["unknown"]);
    workspace.run("settle 1 --not-done");

    erp.fail(Some(("GET", 503, "")));
    erp.relay.cut(Mishap { post: 0, lands: true });
    assert_eq!(workspace.fields("run A", "outcome"), ["unknown"]);
    assert_holds(&workspace.run("--json settle 2 --done").stdout, &[r#""outcome":"partial""#]);
    erp.fail(None);
    workspace.ok("retry 2");
    assert_eq!(erp.orders(), [r#"["A"] "confirmed""#]);
}

#[test]
fn check_names_a_step_that_reads_a_later_one_or_has_no_name() {
    for (old, new, expected) in [
        (
            "/orders/{steps.create.id}/confirm",
            "/orders/{steps.confirm.id}",
            "contract.yaml:18: unknown property `confirm`",
        ),
        ("- name: confirm\n     ", "-", "lacks `name`"),
        ("name: confirm", "name: create", "a name of its own"),
    ] {
        assert_holds(&depot::on_sqlite(&STEPS.replace(old, new)).error("check"), &[expected]);
    }
}

#[test]
fn a_scripts_read_is_no_effect_and_is_never_answered_from_the_record() {
    let (workspace, erp) = Erp::behind("run: {script: [python3, ask.py], backend: erp}");
    let script = "import os, urllib.request\nurllib.request.urlopen(os.environ['TOOL_BACKEND_URL'] + '/orders')\nraise SystemExit(1)";
    workspace.write("skills/buy/ask.py", script);
    assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["failed"]);
    assert_eq!((erp.relay.asked().len(), workspace.rows("calls").len()), (2, 0));
    assert_holds(&workspace.ok("trace 1"), &["GET /orders 200"]);
}

#[test]
fn a_step_that_reads_a_lost_reply_waits_for_a_person_to_give_it() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some((
        "GET",
        500,
        r#"{"error": {"message": "Server Error", "data": {"message": "No access"}}}"#,
    )));
    erp.relay.cut(Mishap { post: 0, lands: true });
    let lost = workspace.fields("run A", "outcome reason").concat();
    assert_holds(
        &lost,
        &["unknown", "may have landed", "could not be looked up", "Server Error: No access"],
    );
    workspace.rows("settle 1 --done");
    assert_eq!(workspace.fields("retry 1", "outcome reason_code"), ["partial reply_missing"]);
    assert_eq!(erp.orders(), [r#"["A"] "draft""#]);

    workspace.rows(r#"settle 1 --done --reply {"ID":0}"#);
    assert_eq!(workspace.fields("retry 1", "outcome reason_code"), ["partial reply_missing"]);
    assert_eq!(workspace.fields(r#"settle 1 --done --reply {"id":0}"#, "outcome"), ["partial"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["verified"]);
    assert_eq!(erp.orders(), [r#"["A"] "confirmed""#]);
}

#[test]
fn a_read_is_no_effect_and_is_not_charged() {
    let search = "  http:\n    - {name: search, backend: erp, path: /orders}\n";
    let (workspace, erp) =
        Erp::behind(&STEPS.replace("  http:\n", &search.replace("path:", "method: GET, path:")));
    erp.fail(Some(("POST", 403, "")));
    assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    assert_eq!(workspace.fields("status", "spent_today"), ["0"]);
    erp.fail(Some(("GET", 503, "")));
    assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    erp.fail(None);
    assert_eq!(workspace.fields("run A", "outcome"), ["verified"]);
    assert_eq!(workspace.fields("calls", "method"), ["POST"; 3]);
}

#[test]
fn an_orders_own_effect_on_the_data_does_not_stop_its_later_steps() {
    for is_built in [false, true] {
        let (workspace, erp) = Erp::behind(STEPS);
        erp.fail(Some(("POST /orders/", 429, "")));
        assert_eq!(workspace.fields("run A", "outcome"), ["partial"]);
        erp.fail(None);
        workspace.sql("INSERT INTO moves VALUES ('A', 6, 0)");
        if is_built {
            workspace.ok("build");
        }
        assert_eq!(workspace.fields("retry 1", "outcome"), ["verified"]);
        assert_eq!(erp.orders(), [r#"["A"] "confirmed""#]);
    }
}

#[test]
fn an_order_that_the_erp_holds_for_its_own_approval_is_placed() {
    let (workspace, erp) =
        Erp::behind(&format!("{STEPS}\nawaits_approval: result.state == \"to approve\""));
    erp.fail(Some(("POST /orders/", 200, r#"{"state": "to approve"}"#)));
    let placed = workspace.fields("run A", "outcome reason").concat();
    assert_holds(&placed, &["unverified", "waits for approval in erp"]);
    assert_eq!(workspace.fields("run A", "outcome"), ["skipped"]);
}

#[test]
fn a_call_that_never_landed_is_charged_to_the_day_that_it_goes_out() {
    let (workspace, erp) = Erp::behind(STEPS);
    workspace
        .write(CONFIG, workspace.read(CONFIG) + "budgets: [{id: daily, limit: 20, per: day}]\n");
    erp.fail(Some(("", 502, "")));
    assert_eq!(workspace.fields("run A", "outcome cost"), ["unknown 15"]);
    workspace.sql_in("state.db", "UPDATE spending SET at = at - 172800000");
    erp.fail(None);
    assert_eq!(workspace.fields("run B", "outcome cost"), ["verified 7.5"]);
    assert_eq!(workspace.fields("run A", "outcome reason_code"), ["failed over_budget"]);
    assert_eq!(workspace.fields("run A", "outcome"), ["needs_approval"]);
    assert_eq!(erp.orders(), [r#"["B"] "confirmed""#]);
}

#[test]
fn a_500_that_the_contract_calls_a_refusal_is_not_the_backend_failing() {
    let (workspace, erp) = Erp::behind(STEPS);
    erp.fail(Some(("POST", 500, r#"{"error": "The item is blocked"}"#)));
    for _ in 0..4 {
        assert_eq!(workspace.fields("run A", "outcome"), ["failed"]);
    }
    workspace.write(CONFIG, workspace.read(CONFIG) + "dispatch: auto\n");
    erp.fail(None);
    assert_eq!(workspace.fields("dispatch once", "key outcome"), ["B verified"]);
}
