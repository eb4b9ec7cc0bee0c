//! The way in for every file: unpacks it, tells its format by its content, and reads it.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use sampler_profile::{Choice, Profile};

use super::format::Reader;
use super::input::{decode, foreign, unpack};
use super::{Format, cpuprofile, folded, perf_script};

const ONLY_READ: [Reader; 2] = [cpuprofile::READER, perf_script::READER];

/// `-` is standard input. `notes` gets what the user should know of how the file was read.
pub fn read_file(path: &Path, notes: &mut Vec<String>) -> Result<Profile> {
    read_file_with(path, notes, |bytes, notes| read(&bytes, notes))
}

/// The same, for a caller that knows more formats. `read` gets the unpacked bytes.
pub fn read_file_with(
    path: &Path,
    notes: &mut Vec<String>,
    read: impl FnOnce(Vec<u8>, &mut Vec<String>) -> Result<Profile>,
) -> Result<Profile> {
    let mut found = Vec::new();
    let profile = unpack::bytes_of(path).and_then(|bytes| read(bytes, &mut found));
    let profile = profile.and_then(|profile| profile.check_totals().map(|()| profile));
    let profile = profile.with_context(|| name_of(path))?;
    notes.extend(found.iter().map(|note| format!("{}: {note}", name_of(path))));
    Ok(profile)
}

/// For a file that is in memory.
pub fn read_bytes(bytes: Vec<u8>) -> Result<Profile> {
    let profile = read(&unpack::unpacked(bytes)?, &mut Vec::new())?;
    profile.check_totals().map(|()| profile)
}

/// A file as messages name it.
pub fn name_of(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

fn reader_for(bytes: &[u8], is_text: bool) -> Option<Reader> {
    let mut readers = Format::ALL.iter().filter_map(|format| format.reader).chain(ONLY_READ);
    readers.find(|reader| reader.is_text == is_text && (reader.recognizes)(bytes))
}

/// Folded stacks have no header, so they are what a text is taken for if no other format recognizes it.
pub fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    if let Some(reader) = reader_for(bytes, false) {
        return (reader.read)(bytes, notes);
    }
    let explain = |bytes, error| foreign::explain(bytes).map_or(error, |explanation| anyhow!(explanation));
    let text = decode::text_of(bytes, notes).map_err(|error| explain(bytes, error))?;
    match reader_for(text.as_bytes(), true) {
        Some(reader) => (reader.read)(text.as_bytes(), notes),
        None => read_folded(&text, notes).map_err(|error| explain(text.as_bytes(), error)),
    }
}

/// Many texts have lines that end in a number, and those read as stacks of one frame.
fn read_folded(text: &str, notes: &mut Vec<String>) -> Result<Profile> {
    let profile = folded::read(text, notes)?;
    let is_flat = profile.stacks.iter().all(|stack| stack.locations.len() <= 1);
    ensure!(!is_flat || foreign::explain(text.as_bytes()).is_none(), "not folded stacks");
    Ok(profile)
}
