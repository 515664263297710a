//! Skills that act through a script and its gateway.

use crate::support::{Mock, Ran, Workspace, assert_holds, fields};

const PRELUDE: &str = "
import json, os, sys, urllib.request, urllib.error
inputs = json.load(sys.stdin)
def order(qty):
    request = urllib.request.Request(os.environ['TOOL_BACKEND_URL'] + '/procurement/order', json.dumps({'sku': inputs['sku'], 'qty': qty}).encode())
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return {'status': error.code}
";

/// Material A, bound to a skill that runs `script`.
pub fn scripted(script: &str) -> Workspace {
    let workspace = Workspace::with_materials(
        "sku,current_stock,safety_stock,bound_skill_id\nA,1,9,scripted\n",
    );
    workspace.write(
        "skills/scripted/SKILL.md",
        "---\nname: scripted\ndescription: Orders through a script.\n---\n",
    );
    workspace.write("skills/scripted/scripts/act.py", format!("{PRELUDE}{script}\n"));
    workspace.write(
        "skills/scripted/assets/contract.yaml",
        "object_type: material\ninputs: {sku: {type: string, from: material.sku}}\nrun: {script: [python3, scripts/act.py], backend: erp}\nchecks: [result.po_number != null]\n",
    );
    workspace
}

#[test]
fn each_call_of_a_script_has_its_own_intent_and_key() {
    let workspace = scripted("order(1)\nprint(json.dumps(order(2)))");
    assert_eq!(workspace.fields("run A", "outcome result.po_number"), ["verified PO-A-0002"]);
    let keys: Vec<_> =
        workspace.orders().iter().map(|order| fields(order, "idempotency_key body.qty")).collect();
    assert_eq!(workspace.fields("calls", "idempotency_key body.qty"), keys);
}

#[test]
fn a_script_that_fails_after_its_call_is_unknown_and_not_run_again() {
    let workspace = scripted("order(1)\nsys.exit('out of paper')");
    assert_holds(&workspace.fields("run A", "outcome reason")[0], &["unknown", "out of paper"]);
    assert!(workspace.rows("run --all").is_empty());
    assert_eq!(workspace.fields("run A", "outcome"), ["skipped"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["unknown"]);
    assert_eq!(
        (workspace.orders().len(), workspace.fields("calls", "attempts")),
        (1, vec!["1".to_owned()])
    );
    assert_eq!(workspace.fields("settle 1 --not-done", "outcome"), ["failed"]);
}

#[test]
fn a_script_that_fails_before_any_call_has_failed() {
    assert_eq!(scripted("sys.exit(1)").fields("run A", "outcome"), ["failed"]);
}

#[test]
fn a_script_that_only_claims_success_after_a_refusal_has_failed() {
    assert_eq!(
        scripted("order(-1)\nprint('{\"po_number\": 1}')").fields("run A", "outcome"),
        ["failed"]
    );
}

#[test]
fn a_script_cannot_repeat_a_call_that_got_no_reply() {
    let workspace = scripted(
        "reply = order(1)\nprint(json.dumps(reply if 'po_number' in reply else order(1)))",
    );
    let mock = Mock::behind(&workspace, "--drop-rate 1 --fault-limit 1", "idempotent: true");
    assert_eq!(workspace.fields("run A", "outcome"), ["unknown"]);
    assert_eq!(workspace.fields("retry 1", "outcome"), ["verified"]);
    assert_eq!(mock.orders().len(), 1);
}

#[test]
fn a_script_sees_no_secret() {
    let workspace = scripted("print(json.dumps({**order(1), 'seen': dict(os.environ)}))");
    let _mock = Mock::behind(&workspace, "", "headers: {X-Key: \"${ERP_TOKEN}\"}");
    let ran = Ran::of(workspace.command("--json run A").env("ERP_TOKEN", "hush-hush-77"));
    assert!(
        ran.stdout.contains("TOOL_BACKEND_URL") && !ran.stdout.contains("hush-hush"),
        "{ran:?}"
    );
}

#[test]
fn endless_output_is_cut_off() {
    assert_holds(
        &scripted("while True: print('x' * 9999)").fields("run A", "outcome reason")[0],
        &["failed", "1 MiB"],
    );
}

#[test]
fn a_refusal_beside_an_accepted_call_is_named_and_unknown_unless_a_check_decides() {
    let script = "reply = order(1)\norder(-1)\nprint(json.dumps(reply))";
    let refusal = "refused POST /procurement/order (4";
    assert_holds(
        &scripted(script).fields("run A", "outcome reason")[0],
        &["verified Done", refusal],
    );
    let unchecked = scripted(script);
    unchecked.replace(
        "skills/scripted/assets/contract.yaml",
        "checks: [result.po_number != null]\n",
        "",
    );
    assert_holds(&unchecked.fields("run A", "outcome reason")[0], &["unknown", refusal]);
}
