//! A loopback server that holds each request to Pyroscope's ingest API, and answers as it is told.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Instant, SystemTime};

use sampler_tests::{Scratch, wait_until};

use crate::recordings::go;

type Pairs = BTreeMap<String, String>;

pub enum Answer {
    /// A status, further header lines, and a body.
    With(u16, String, String),
    Hang,
    HangUp,
}

pub fn status(code: u16) -> Answer {
    Answer::With(code, String::new(), String::new())
}

#[derive(Clone)]
pub struct Request {
    line: String,
    /// By their names in lower case.
    pub headers: Pairs,
    pub body: Vec<u8>,
    pub arrived: Instant,
}

pub struct Push {
    pub service: String,
    pub labels: Pairs,
    pub from: u64,
    pub until: u64,
}

pub struct StandIn {
    pub port: u16,
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl StandIn {
    pub fn accepting() -> Self {
        Self::start(|_, _| status(200))
    }

    /// `answer` gets each request with its number, from 0.
    pub fn start(mut answer: impl FnMut(usize, &Request) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, requests) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&requests);
        thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let mut seen = seen.lock().unwrap();
                match answer(seen.len(), &request) {
                    Answer::With(code, headers, body) => {
                        let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}", body.len());
                        let _ = stream.write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes());
                    }
                    Answer::Hang => hanging.push(stream),
                    Answer::HangUp => {}
                }
                seen.push(request);
            }
        });
        Self { port, url: format!("http://127.0.0.1:{port}"), requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        let requests = self.requests.lock().unwrap().clone();
        requests.iter().for_each(|request| drop(request.push()));
        requests
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until("the requests have come", || self.requests().len() >= count);
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?;
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: Pairs = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Request { line, headers, body, arrived: Instant::now() })
}

/// As Go reads a query, to which a bare semicolon is an error.
fn decode(text: &str) -> String {
    assert!(!text.contains([';', '#']), "{text}");
    let text = text.replace('+', " ");
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

impl Request {
    /// Fails unless it is as the server wants it.
    pub fn push(&self) -> Push {
        let query = self.line.strip_prefix("POST /ingest?").and_then(|rest| rest.strip_suffix(" HTTP/1.1"));
        let pairs = query.expect(&self.line).split('&').map(|pair| pair.split_once('=').unwrap());
        let query: BTreeMap<_, _> = pairs.map(|(key, value)| (key, decode(value))).collect();
        assert!(
            query.keys().eq(&["format", "from", "name", "spyName", "until"]) && query["format"] == "pprof",
            "{query:?}"
        );
        let is_made_of = |text: &str, others: &str| {
            !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || others.contains(letter))
        };
        let (service, rest) = query["name"].split_once('{').unwrap();
        let mut labels = Pairs::new();
        for label in rest.strip_suffix('}').unwrap().split([',', '}']) {
            let (key, value) = label.split_once('=').expect(rest);
            assert!(is_made_of(key, "_") && !key.starts_with(char::is_numeric) && !key.starts_with("__"), "{rest}");
            assert!(labels.insert(key.to_owned(), value.to_owned()).is_none(), "{rest}");
        }
        let [from, until] = ["from", "until"].map(|key| query[key].parse::<u64>().unwrap());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        assert!(is_made_of(service, "_.-") && now - 3600 < from && from < until && until < now + 600, "{query:?}");
        Push { service: service.to_owned(), labels, from, until }
    }

    /// What `go tool pprof` makes of the body.
    pub fn shown_by_pprof(&self, scratch: &Scratch, report: &str) -> String {
        scratch.write("body.pb.gz", &self.body);
        go(scratch, &["tool", "pprof", report, "body.pb.gz"])
    }

    /// Its one sample type as `NAME/UNIT`, and the sum of its values.
    pub fn total(&self, scratch: &Scratch) -> (String, u64) {
        let raw = self.shown_by_pprof(scratch, "-raw");
        let mut lines =
            raw.lines().skip_while(|line| *line != "Samples:").skip(1).take_while(|line| *line != "Locations");
        let sample_type = lines.next().expect(&raw).to_owned();
        assert!(raw.contains(&format!("PeriodType: {}", sample_type.replace('/', " "))), "{raw}");
        (sample_type, lines.filter_map(|line| line.split_once(':')?.0.trim().parse::<u64>().ok()).sum())
    }
}
