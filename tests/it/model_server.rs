//! A scripted OpenAI-compatible server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{CONFIG, Workspace};

#[derive(Clone)]
pub enum Answer {
    Events(String),
    /// Each byte in an HTTP chunk of its own.
    Trickle(String),
    /// These events, and then silence for as long as the client waits.
    Stall(String),
    /// A status with any further header lines, and a JSON body.
    Whole(&'static str, String),
}

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    /// Each request that `script` gets also has its head, under `_head`.
    pub fn start(script: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, script) = (Arc::clone(&model.requests), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (Arc::clone(&requests), Arc::clone(&script));
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    respond(stream, script(&request))
                });
            }
        });
        model
    }

    /// Answers in order, and then with a plain sentence.
    pub fn playing(answers: Vec<Answer>) -> Self {
        let answers = Mutex::new(answers.into_iter());
        Self::start(move |_| answers.lock().unwrap().next().unwrap_or(says("That is all.")))
    }

    /// Follows the procedure in either mode, knowing nothing but what it is sent.
    pub fn obedient() -> Self {
        Self::start(|request| {
            if let Some(schema) = request.pointer("/response_format/json_schema/schema/properties")
            {
                let value = |property: &Value| {
                    [&property["enum"][0], &property["maximum"], &json!("It fits.")]
                        .into_iter()
                        .find(|found| !found.is_null())
                        .cloned()
                };
                return says(
                    &schema
                        .as_object()
                        .unwrap()
                        .iter()
                        .map(|(name, property)| (name.clone(), value(property).unwrap()))
                        .collect::<Value>()
                        .to_string(),
                );
            }
            let (task, results) = (task(request), results(request));
            let skill = || json!({"skill_id": results[0]["entries"][0]["skill_id"]});
            match results.len() {
                0 => calls(&[(
                    "find_skills",
                    json!({"object_type_id": task["object_type_id"], "instance_identities": task["instance_identities"]}),
                )]),
                1 => calls(&[("builtin_skill_load", skill())]),
                2 => calls(&[("builtin_skill_execute_script", skill())]),
                _ => says("It was the first candidate."),
            }
        })
    }

    /// `settings` are further keys under `model`.
    pub fn connect(self, workspace: &Workspace, settings: &str) -> Self {
        workspace.write(
            CONFIG,
            workspace.read(CONFIG)
                + &format!("model: {{url: \"{}\", name: scripted, {settings}}}\n", self.url),
        );
        self
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

/// What the engine said of the alert.
pub fn task(request: &Value) -> Value {
    let text = request["messages"][1]["content"].as_str().unwrap();
    serde_json::Deserializer::from_str(&text[text.find('{').unwrap()..])
        .into_iter()
        .next()
        .unwrap()
        .unwrap()
}

/// The results of the tool calls so far.
pub fn results(request: &Value) -> Vec<Value> {
    let answers =
        request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    answers
        .map(|message| serde_json::from_str(message["content"].as_str().unwrap()).unwrap())
        .collect()
}

pub fn event(delta: &Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
}

/// Always ends with `stop`, and with a usage chunk that has no choices.
pub fn events(deltas: &[Value]) -> String {
    let stop = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]});
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}});
    format!(
        "{}data: {stop}\n\ndata: {usage}\n\ndata: [DONE]\n\n",
        deltas.iter().map(event).collect::<String>()
    )
}

pub fn says(text: &str) -> Answer {
    Answer::Events(events(&[json!({"content": text})]))
}

pub fn calls(calls: &[(&str, Value)]) -> Answer {
    let delta = |(index, (name, arguments)): (usize, &(&str, Value))| json!({"tool_calls": [{"index": index, "id": format!("id{index}"), "function": {"name": name, "arguments": arguments.to_string()}}]});
    Answer::Events(events(&calls.iter().enumerate().map(delta).collect::<Vec<_>>()))
}

fn read_request(stream: &TcpStream) -> std::io::Result<Value> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(0, |length| length.parse().unwrap());
    let mut request: Value = serde_json::from_reader(reader.take(length))?;
    request["_head"] = head.into();
    Ok(request)
}

fn respond(mut stream: TcpStream, answer: Answer) -> std::io::Result<()> {
    const STREAM: &str =
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\n";
    stream.set_nodelay(true)?;
    match answer {
        Answer::Whole(status, body) => {
            write!(stream, "HTTP/1.0 {status}\r\nContent-Type: application/json\r\n\r\n{body}")
        }
        Answer::Events(events) => stream.write_all(format!("{STREAM}\r\n{events}").as_bytes()),
        Answer::Stall(events) => {
            write!(stream, "{STREAM}\r\n{events}").and_then(|()| stream.read(&mut [0]).map(drop))
        }
        Answer::Trickle(events) => {
            write!(stream, "{STREAM}Transfer-Encoding: chunked\r\n\r\n")?;
            events
                .bytes()
                .try_for_each(|byte| stream.write_all(&[b'1', b'\r', b'\n', byte, b'\r', b'\n']))?;
            stream.write_all(b"0\r\n\r\n")
        }
    }
}
