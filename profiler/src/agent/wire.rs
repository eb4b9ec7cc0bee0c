//! Framing: a line of JSON, and after some lines the bytes whose length they give.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// For what the agent and its workers send. A list of runs repeats many orders' texts.
const LONGEST_REPLY_BYTES: u64 = 256 << 20;

pub fn send(mut stream: impl Write, message: &impl Serialize, payload: &[u8]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)?;
    stream.write_all(payload)
}

/// The error is `QuotaExceeded` for a line that is too long, and `UnexpectedEof` at the end.
pub fn read_line(stream: &mut impl BufRead, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match stream.take(most_bytes + 1).read_until(b'\n', &mut line)? as u64 {
        0 => Err(ErrorKind::UnexpectedEof.into()),
        length if length > most_bytes => Err(ErrorKind::QuotaExceeded.into()),
        _ => Ok(line),
    }
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_line(stream, LONGEST_REPLY_BYTES)?)?)
}

pub fn read_payload(stream: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut payload = Vec::new();
    let is_whole = stream.take(length).read_to_end(&mut payload)? as u64 == length;
    if is_whole { Ok(payload) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
