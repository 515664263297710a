//! The server's log: one JSON object a line, on standard error.

use std::io::Write;

use serde_json::{Value, json};

use crate::protocol::Time;

pub fn info(message: &str, fields: Value) {
    write("info", message, fields);
}

pub fn warn(message: &str, fields: Value) {
    write("warn", message, fields);
}

fn write(level: &str, message: &str, fields: Value) {
    let mut line = json!({"at": Time::now(), "level": level, "message": message});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| line[name] = value.clone());
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}
