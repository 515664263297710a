//! What other ERPs take: tables from an API, logins and headers, several vendors, and one spreadsheet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::{CONFIG, Workspace, assert_holds, fields, shared_data};

struct Request {
    line: String,
    headers: String,
    body: String,
}

type Answer = (u16, &'static [&'static str], Value);

fn serve(mut answer: impl FnMut(Request) -> Answer + Send + 'static) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let body = std::io::read_to_string(request.as_reader()).unwrap();
            let headers = String::from_iter(request.headers().iter().map(|one| format!("{one}\n")))
                .to_lowercase();
            let (status, headers, body) = answer(Request {
                line: format!("{} {}", request.method(), request.url()),
                headers,
                body,
            });
            let mut response = Response::from_string(body.to_string()).with_status_code(status);
            headers
                .iter()
                .for_each(|header| response.add_header(header.parse::<Header>().unwrap()));
            request.respond(response).ok();
        }
    });
    url
}

fn with_contract(workspace: &Workspace, contract: &str) {
    workspace.write("skills/buy/SKILL.md", "---\nname: buy\ndescription: Buys.\n---\n");
    workspace
        .write("skills/buy/assets/contract.yaml", format!("object_type: material\n{contract}"));
}

fn from_a_sheet(sheet: &str, flags: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("stock.csv", sheet);
    workspace.ok(&format!("init . --template purchasing --from stock.csv {flags}"));
    workspace
}

/// The purchasing template, with its three parts coming from an API in pages of two.
fn from_an_api(url: &str, paging: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write(".signalbox/erp.db", "");
    workspace.sql_in("erp.db", "CREATE TABLE parts (id TEXT PRIMARY KEY, stock INT, least INT)");
    workspace.ok("init . --template purchasing --from sqlite:.signalbox/erp.db --stock stock --minimum least --on-order none");
    let source =
        workspace.read(CONFIG).lines().find(|line| line.contains("erp.db")).unwrap().to_owned();
    workspace.replace(CONFIG, &source, "  url: api");
    workspace.use_backend(url, "timeout: 5s");
    workspace.write("assets/queries/parts.yaml", format!("backend: erp\npath: /parts\nrows: result.value\ncolumns: [id, stock, least]\n{paging}\n"));
    workspace
}

fn page(line: &str, stock: usize) -> Value {
    let part = |id| json!({"id": id, "stock": stock as f64 + 0.5, "least": 10});
    match line.ends_with("skip=2") {
        true => json!({"value": [part("C")]}),
        false => json!({"value": [part("A"), part("B")], "next": "parts?skip=2"}),
    }
}

#[test]
fn a_table_comes_in_pages_and_a_page_that_fails_fails_the_snapshot() {
    for paging in ["next: result.next", "query: '{skip: offset}'\nmore: len(rows) == 2"] {
        let (mood, mut has_waited) = (Arc::new(AtomicUsize::new(1)), false);
        let told = Arc::clone(&mood);
        let url = serve(move |Request { line, .. }| {
            match (told.load(SeqCst), line.ends_with("skip=2")) {
                _ if line.starts_with("POST") => (200, &[], json!({"po_number": "P1"})),
                (_, true) if !std::mem::replace(&mut has_waited, true) => {
                    (429, &["Retry-After: 0"], Value::Null)
                }
                (0, true) => (500, &[], json!({"message": "out of order"})),
                (stock, _) => (200, &[], page(&line, stock)),
            }
        });
        let workspace = from_an_api(&url, paging);
        assert_eq!(workspace.fields("alerts --sort key", "key level"), ["A 1.5", "B 1.5", "C 1.5"]);
        assert_eq!(workspace.fields("run A", "outcome inputs.qty"), ["verified 9"]);
        mood.store(0, SeqCst);
        assert_holds(&workspace.run("build").stderr, &["parts.yaml", "page 2", "out of order"]);
        assert_eq!(workspace.rows("alerts").len(), 3);
        mood.store(50, SeqCst);
        assert_eq!(workspace.fields("run B", "reason_code"), ["source_changed"]);
    }
}

#[test]
fn paging_that_would_never_end_or_leave_the_backend_is_refused() {
    let url = serve(|Request { line, .. }| (200, &[], page(&line, 1)));
    for (paging, why) in [
        ("more: true", "the same request"),
        ("next: '\"http://127.0.0.1:1/parts\"'", "outside the backend's address"),
        ("", "either `more` or `next`"),
    ] {
        assert_holds(&from_an_api(&url, paging).run("build").stderr, &["parts.yaml", why]);
    }
}

/// As SAP's OData services: the token goes with the session's cookie, and may expire.
#[test]
fn a_csrf_token_is_fetched_again_and_steps_pass_headers_on() {
    let (orders, mut fetched) = (Arc::new(AtomicUsize::new(0)), 0);
    let taken = Arc::clone(&orders);
    let url = serve(move |Request { line, headers, body }| match line.as_str() {
        "GET /" if headers.contains("x-csrf-token: fetch") => {
            fetched += 1;
            let given: &[_] =
                &["X-CSRF-Token: second-token", "Set-Cookie: SAP_SESSIONID=0123456789abcdefgh"];
            (200, if fetched == 1 { &["X-CSRF-Token: first-token"] } else { given }, Value::Null)
        }
        _ if !headers.contains("x-csrf-token: second-token")
            || !headers.contains("sap_sessionid=") =>
        {
            (403, &["X-CSRF-Token: Required"], Value::Null)
        }
        "POST /orders" => {
            taken.fetch_add(1, SeqCst);
            (201, &["ETag: W/7"], json!({"id": 4, "echo": [headers, body]}))
        }
        _ if headers.contains("if-match: w/7") => (200, &[], json!({"released": true})),
        _ => (412, &[], Value::Null),
    });
    let workspace =
        Workspace::with_materials("sku,current_stock,safety_stock,bound_skill_id\nA,1,5,buy\n");
    workspace.use_backend(&url, "csrf: {path: /}, in_body: {/key: very-secret-key}");
    with_contract(&workspace, "run:
  http:
    - {name: create, backend: erp, path: /orders, body: '{key: null}', result: '{id: result.id, echo: result.echo, tag: headers.etag, status: status}'}
    - {name: release, method: PATCH, path: '/orders/{steps.create.id}', headers: '{\"If-Match\": steps.create.tag}'}
checks: [result.released and steps.create.status == 201]
");
    assert_eq!(workspace.fields("run A", "outcome"), ["verified"]);
    assert_eq!(orders.load(SeqCst), 1);
    let record = workspace.ok("--json calls") + &workspace.ok("--json trace 1");
    assert_holds(&record, &[r#"key\":\"[redacted]"#]);
    for secret in ["very-secret-key", "second-token", "0123456789abcdefgh"] {
        assert!(!record.contains(secret), "{record}");
    }
}

#[test]
fn each_vendor_that_is_not_blocked_is_a_candidate() {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id,unit_price,active\nA,1,5,buy,,\nDear,9,0,,7,\nCheap,9,0,,3,\nBlocked,9,0,,1,false\n",
    );
    workspace
        .write("assets/data/substitutes.csv", "sku,substitute_sku\nA,Dear\nA,Cheap\nA,Blocked\n");
    workspace.replace(CONFIG, "hold: 30m", "hold: 30m\n    choose: 0 - candidate.cost");
    with_contract(&workspace, "options: {rows: 'filter(substitutable_by, #.active != false)', key: '#.sku', price: option.unit_price}
inputs: {sku: {type: string, from: option.sku}, qty: {type: integer, from: '4'}}
cost: inputs.qty * option.unit_price
approval: ['true']
run: {http: {backend: erp, path: /procurement/order}}
");
    let names = "candidates.0.skill candidates.0.cost candidates.1.skill candidates.1.option.price";
    assert_eq!(workspace.fields("candidates A", names), ["buy#Dear 28 buy#Cheap 3"]);
    for (skill, expected) in [("buy", "28"), ("buy#Cheap", "12"), ("buy#Blocked", "null")] {
        assert_eq!(
            workspace.fields(&format!("run A --dry-run --skill {skill}"), "cost"),
            [expected]
        );
    }
    // The yes is for the vendor that was shown, though another would be chosen.
    let run = workspace.fields("run A --skill buy#Dear", "run").remove(0);
    workspace.update("Cheap", "unit_price = 9");
    workspace.ok(&format!("approve {run}"));
    assert_eq!(fields(&workspace.orders()[0], "body.sku"), "Dear");
}

#[test]
fn one_spreadsheet_gives_a_right_order_and_takes_tomorrows_export() {
    let sheet = "Stock list\nPart no;Title;On hand;Min.;Ordered;Secret\n007;Bolt;1,5;10;0;x\nB;Nut;1;10;20;y\n";
    let workspace =
        from_a_sheet(sheet, "--stock «on hand» --minimum Min. --on-order Ordered --name Title");
    assert_eq!(workspace.fields("run --all", "key inputs.qty"), ["007 9"]);
    assert!(!workspace.read("assets/data/materials.csv").contains("Secret"));
    workspace.write("stock.csv", sheet.replace("1;10;20", "1;10;4"));
    workspace.ok("import stock.csv --table materials");
    workspace.ok("build");
    assert_eq!(workspace.fields("run --all", "key inputs.qty"), ["B 5"]);

    let refusal = workspace.error("init other --template purchasing --from stock.csv --stock Min.");
    assert_holds(&refusal, &["--minimum, --on-order", "Part no, Title"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn northwind_gives_its_two_orders_from_the_template() {
    let sheet = std::fs::read_to_string(shared_data("northwind/products.csv")).unwrap();
    let workspace = from_a_sheet(
        &sheet,
        "--stock unitsInStock --minimum reorderLevel --on-order unitsOnOrder --price unitPrice --supplier supplierID",
    );
    let mut orders = workspace.fields("run --all", "key inputs.qty");
    orders.sort();
    assert_eq!(orders, ["30 5", "70 5"]);
}

#[test]
fn a_sheet_orders_whole_packs_looks_ahead_and_tries_an_import() {
    let sheet = "Part,Have,Least,Box,Maker\nA,4,20,10,Acme\nB,50,10,1,Acme\nPUMP,0,0,1,\n";
    let workspace = from_a_sheet(
        sheet,
        "--stock Have --minimum Least --on-order none --pack Box --supplier Maker",
    );
    assert_eq!(workspace.fields("run --all", "key inputs.qty"), ["A 20"]);
    workspace.write("terms.csv", "supplier,capability\nAcme,expedite\n");
    workspace.ok("import terms.csv --table supplier_terms");
    workspace.ok("build");
    assert!(!workspace.ok("candidates A").contains("cannot expedite"));
    assert_holds(&workspace.ok("bind A substitute_swap --dry-run"), &["a lower cost is no saving"]);
    workspace.write("bom.csv", "sku,component_sku,quantity\nPUMP,B,2\n");
    workspace.write("jobs.csv", "number,sku,qty,due\nJ-7,PUMP,30,2020-01-01\n");
    workspace.ok("import bom.csv --table bom");
    assert_holds(
        &workspace.row("import jobs.csv --table jobs --dry-run")["what_if"].to_string(),
        &["J-7"],
    );
    workspace.ok("import jobs.csv --table jobs");
    workspace.ok("build");
    assert!(workspace.fields("ahead", "key stops.0._name").contains(&"B J-7".to_owned()));
}

#[test]
fn an_order_with_no_due_date_does_not_hide_a_shortage() {
    let sheet = "Part,Have,Least,Use,Days\nA,4,20,1,10\n";
    let workspace = from_a_sheet(
        sheet,
        "--stock Have --minimum Least --on-order none --daily-use Use --lead-time Days",
    );
    workspace.replace(
        "skills/standard-replenish/assets/contract.yaml",
        "lead_time: material.lead_time_days\n",
        "",
    );
    workspace.ok("run A");
    workspace.ok("build");
    assert_eq!(workspace.fields("orders", "due"), ["null"]);
    assert_eq!(workspace.fields("ahead", "key out_in"), ["A 5"]);
}

#[test]
fn an_order_keeps_its_date_once_a_total_shows_it() {
    let sheet = "Part,Have,Least,Use,Days,Coming\nA,10,50,5,7,0\n";
    let flags = "--stock Have --minimum Least --on-order Coming --daily-use Use --lead-time Days";
    let workspace = from_a_sheet(sheet, flags);
    assert_eq!(workspace.fields("run A", "inputs.qty"), ["75"]);
    workspace.write("stock.csv", sheet.replace(",7,0", ",7,75"));
    workspace.ok("import stock.csv --table materials");
    workspace.ok("build");
    assert_eq!(workspace.fields("orders", "qty status"), ["75 open"]);
    assert_eq!(workspace.fields("ahead", "out_in need"), ["3 0"]);
    workspace.run("run --all");
    assert_eq!(workspace.orders().len(), 1);
}

#[test]
fn a_slip_in_a_filter_rebinds_nothing() {
    let workspace = Workspace::demo();
    let many = Vec::from_iter((0..32).map(|number| format!("X{number},"))).concat();
    for filter in
        ["!active", "stage!=blokced", "supplier=SUP-1 ! MAT-001", &format!("supplier!={many}SUP-1")]
    {
        workspace.error(&format!("bind --where «{filter}» supplier_expedite"));
    }
    assert!(workspace.rows("changes").is_empty());
}
