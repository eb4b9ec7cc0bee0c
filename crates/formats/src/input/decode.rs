//! Turns a file's bytes into text. It is UTF-8, unless a byte-order mark says that it is UTF-16.

use std::borrow::Cow;

use anyhow::{Result, bail};

pub fn text_of<'a>(bytes: &'a [u8], notes: &mut Vec<String>) -> Result<Cow<'a, str>> {
    let (text, encoding, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let line_with = |character| Some(text[..text.find(character)?].matches('\n').count() + 1);
    if let Some(line) = line_with('\0') {
        bail!("line {line}: a zero byte, so this is damaged or no profile; give a pprof file, or text saved as UTF-8");
    }
    if let Some(line) = had_errors.then(|| line_with(char::REPLACEMENT_CHARACTER)).flatten() {
        notes.push(format!("line {line}: bytes that are not {}, here and perhaps below, are shown as U+FFFD; save it as UTF-8 to keep such names apart", encoding.name()));
    }
    Ok(text)
}
