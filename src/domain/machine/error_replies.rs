//! Tells a reply that is plainly an error, for a contract with no checks of its own.

use serde_json::Value;

/// Many APIs report a refusal with 200, and a proxy sends its login page so too.
pub fn is_plainly_an_error(reply: &Value) -> bool {
    match reply {
        Value::String(text) => {
            let text = text.trim_start().to_lowercase();
            ["<!doctype html", "<html", "error"].iter().any(|start| text.starts_with(start))
        }
        Value::Object(fields) => {
            fields.iter().any(|(name, value)| tells_of_an_error(&name.to_lowercase(), value))
        }
        _ => false,
    }
}

fn tells_of_an_error(name: &str, value: &Value) -> bool {
    const FAILURES: [&str; 7] =
        ["error", "fail", "failed", "failure", "rejected", "refused", "denied"];
    match (name.replace('_', "").as_str(), value) {
        ("error" | "errors" | "errcode" | "errorcode" | "exception" | "fault", _) => is_set(value),
        ("ok" | "success" | "issuccess", _) => *value == false,
        ("status" | "state" | "result", Value::String(word)) => {
            FAILURES.contains(&word.to_lowercase().as_str())
        }
        ("status" | "code" | "statuscode", Value::Number(code)) => {
            code.as_u64().is_some_and(|code| (400..600).contains(&code))
        }
        _ => false,
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty() && text != "0",
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

#[test]
fn only_a_plain_error_is_one() {
    use serde_json::json;
    for (reply, is_error) in [
        (json!({"error": "credit limit exceeded"}), true),
        (json!({"jsonrpc": "2.0", "error": {"code": 200}}), true),
        (json!({"Errors": ["no such part"]}), true),
        (json!({"errcode": 40013}), true),
        (json!({"success": false}), true),
        (json!({"status": "FAILED"}), true),
        (json!({"code": 500, "msg": "busy"}), true),
        (json!("<!DOCTYPE html><title>Log in</title>"), true),
        (json!({"error": null, "errors": [], "errcode": 0, "ok": true, "code": 200}), false),
        (json!({"status": "submitted", "po_number": "PO-1"}), false),
        (json!("OK"), false),
        (Value::Null, false),
    ] {
        assert_eq!(is_plainly_an_error(&reply), is_error, "{reply}");
    }
}
