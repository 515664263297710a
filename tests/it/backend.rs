//! A backend on loopback that answers as a test tells it to, and keeps its own books.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Request {
    pub path: String,
    /// Its `Idempotency-Key`.
    pub key: String,
    pub body: Value,
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Accept,
    /// It takes nothing, and answers with this status and any further header lines.
    Decline(&'static str),
    /// It takes the order, and yet answers so.
    TakeAndSay(&'static str),
    /// It takes nothing, and answers 200 with this body.
    Page(&'static str),
}

type Script = Box<dyn FnMut(&Request) -> Answer + Send>;

pub struct Backend {
    pub url: String,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    /// It takes no second order under a key that it knows.
    is_idempotent: bool,
    received: Vec<Request>,
    taken: Vec<Request>,
    /// With none, it accepts everything.
    script: Option<Script>,
}

impl Backend {
    /// `taken` is what it holds already.
    pub fn start(is_idempotent: bool, taken: Vec<Request>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let books = Arc::new(Mutex::new(Books { is_idempotent, taken, ..Books::default() }));
        let shared = Arc::clone(&books);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let books = Arc::clone(&shared);
                std::thread::spawn(move || serve(stream, &books));
            }
        });
        Self { url, books }
    }

    pub fn answer_with(&self, script: impl FnMut(&Request) -> Answer + Send + 'static) {
        self.books.lock().unwrap().script = Some(Box::new(script));
    }

    /// Every request that reached it.
    pub fn received(&self) -> Vec<Request> {
        self.books.lock().unwrap().received.clone()
    }

    /// The requests that it acted on.
    pub fn taken(&self) -> Vec<Request> {
        self.books.lock().unwrap().taken.clone()
    }
}

fn serve(mut stream: TcpStream, books: &Mutex<Books>) -> std::io::Result<()> {
    let request = read_request(&stream)?;
    let mut books = books.lock().unwrap();
    books.received.push(request.clone());
    let answer = books.script.as_mut().map_or(Answer::Accept, |script| script(&request));
    let is_known = books.is_idempotent && books.taken.iter().any(|old| old.key == request.key);
    if matches!(answer, Answer::Accept | Answer::TakeAndSay(_)) && !is_known {
        books.taken.push(request);
    }
    let (status, body) = match answer {
        Answer::Accept => ("200 OK", json!({"number": books.taken.len()}).to_string()),
        Answer::Decline(status) | Answer::TakeAndSay(status) => (status, "{}".to_owned()),
        Answer::Page(body) => ("200 OK", body.to_owned()),
    };
    stream.write_all(format!("HTTP/1.0 {status}\r\n\r\n{body}").as_bytes())
}

fn read_request(stream: &TcpStream) -> std::io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head)? > 2 {}
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let length = header("content-length: ").parse().unwrap_or(0);
    Ok(Request {
        body: serde_json::from_reader(reader.take(length))?,
        path: head.split(' ').nth(1).unwrap_or_default().to_owned(),
        key: header("idempotency-key: ").to_owned(),
    })
}
