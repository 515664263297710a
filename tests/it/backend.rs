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
    let is_known = books.is_idempotent && books.taken.iter().any(|old| old.key == request.key);
    if !is_known {
        books.taken.push(request);
    }
    let body = json!({"number": books.taken.len()});
    write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}")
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
