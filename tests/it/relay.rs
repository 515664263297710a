//! An HTTP server on loopback that hands each request to a function, and can spoil one call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    pub path: String,
    pub authorization: String,
    pub body: String,
}

/// What goes wrong with one POST. Those that read Odoo's tables are passed over.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    /// Counted from now, and from 0.
    pub post: usize,
    pub lands: bool,
}

pub struct Relay {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    asked: Vec<Asked>,
    /// With the way to say that its moment has come. The connection is cut once that is heard.
    mishap: Option<(Mishap, mpsc::SyncSender<()>)>,
}

impl Relay {
    pub fn start(answer: impl Fn(&Asked) -> (u16, String) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Mutex::new(Shared::default()));
        let own = Arc::clone(&shared);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(asked) = read(&stream) else { continue };
                let mishap = own.lock().unwrap().note(&asked);
                if let Some((mishap, moment)) = mishap {
                    if mishap.lands {
                        answer(&asked);
                    }
                    moment.send(()).and_then(|()| moment.send(())).ok();
                    continue;
                }
                let (status, body) = answer(&asked);
                write!(stream, "HTTP/1.0 {status} -\r\n\r\n{body}").ok();
            }
        });
        Self { url, shared }
    }

    /// In front of a real server.
    pub fn to(address: String) -> Self {
        Self::start(move |asked| pass_on(&address, asked))
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.shared.lock().unwrap().asked.clone()
    }

    pub fn cut(&self, mishap: Mishap) {
        self.shared.lock().unwrap().mishap = Some((mishap, mpsc::sync_channel(0).0));
    }

    /// Runs a command, and kills it while it waits for that reply.
    pub fn kill(&self, mishap: Mishap, command: &mut Command) {
        let (moment, has_come) = mpsc::sync_channel(0);
        self.shared.lock().unwrap().mishap = Some((mishap, moment));
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let came = has_come.recv_timeout(std::time::Duration::from_secs(60));
        child.kill().unwrap();
        child.wait().unwrap();
        came.expect("the call was never made");
    }
}

impl Shared {
    fn note(&mut self, asked: &Asked) -> Option<(Mishap, mpsc::SyncSender<()>)> {
        self.asked.push(asked.clone());
        let (mishap, _) = self
            .mishap
            .as_mut()
            .filter(|_| asked.method == "POST" && !asked.path.ends_with("/search_read"))?;
        if mishap.post == 0 {
            return self.mishap.take();
        }
        mishap.post -= 1;
        None
    }
}

pub fn pass_on(address: &str, asked: &Asked) -> (u16, String) {
    let Asked { method, path, authorization, body } = asked;
    let mut stream = TcpStream::connect(address).unwrap();
    let headers = format!(
        "Host: {address}\r\nAuthorization: {authorization}\r\nContent-Type: application/json"
    );
    write!(
        stream,
        "{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn read(stream: &TcpStream) -> Option<Asked> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = String::new();
    reader.take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut body).ok()?;
    let mut start = head.split(' ').map(str::to_owned);
    Some(Asked {
        method: start.next()?,
        path: start.next()?,
        authorization: header("authorization: ").to_owned(),
        body,
    })
}
