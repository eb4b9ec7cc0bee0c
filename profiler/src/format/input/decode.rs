//! Turns text, however it was saved, into UTF-8 with no byte-order mark.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail};

pub fn text_of<'a>(bytes: &'a [u8], notes: &mut Vec<String>) -> Result<Cow<'a, str>> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes)?,
        [1..=255, 0, 1..=255, 0, ..] => from_utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=255, 0, 1..=255, ..] => from_utf16(bytes, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            refuse_binary(rest)?;
            return Ok(from_utf8(rest, notes));
        }
    };
    refuse_binary(text.as_bytes()).map(|()| text.into())
}

fn last_line_of(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count() + 1
}

fn refuse_binary(bytes: &[u8]) -> Result<()> {
    let Some(at) = memchr::memchr(0, bytes) else { return Ok(()) };
    let line = last_line_of(&bytes[..at]);
    bail!("line {line}: a zero byte, so this is damaged or no profile; give a pprof, folded, pstats or Callgrind file")
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let mut characters = char::decode_utf16(pairs.iter().copied().map(unit));
    if characters.all(|character| character.map(|character| text.push(character)).is_ok()) && odd.is_empty() {
        return Ok(text);
    }
    Err(anyhow!("line {}: its UTF-16 is cut off or damaged; save it again, as UTF-8", last_line_of(text.as_bytes())))
}

/// Other bytes are read as Latin-1, which is often right and keeps different names different.
fn from_utf8<'a>(bytes: &'a [u8], notes: &mut Vec<String>) -> Cow<'a, str> {
    str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|error| {
        let line = last_line_of(&bytes[..error.valid_up_to()]);
        notes.push(format!("line {line}: bytes that are not UTF-8, here and perhaps below, are read as Latin-1"));
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(char::from));
        }
        text.into()
    })
}
