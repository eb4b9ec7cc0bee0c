//! Parses a large folded file in parts, on all cores.

use std::thread;

use anyhow::Result;

use super::count::Count;
use super::lines::Lines;
use crate::intern::{Interner, intern};

const SMALLEST_PART_BYTES: usize = 2 << 20;
const MOST_PARTS: usize = 8;

/// A stack may be there more than once.
#[derive(Default)]
pub struct Parsed {
    pub frames: Interner<String>,
    /// Indexes into `frames`.
    pub stacks: Vec<(Vec<u32>, Count)>,
}

impl From<Lines<'_>> for Parsed {
    fn from(lines: Lines<'_>) -> Self {
        Self { frames: lines.frames, stacks: lines.stacks.into_iter().collect() }
    }
}

pub fn parse(text: &str, notes: &mut Vec<String>) -> Result<Parsed> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let parts = (text.len() / SMALLEST_PART_BYTES).min(cores).min(MOST_PARTS);
    // What is said of a line needs its number and the lines above, so then the file is read in one go.
    (parts > 1)
        .then(|| parse_clean(text, parts))
        .flatten()
        .map_or_else(|| Lines::parse(text, notes).map(Parsed::from), Ok)
}

/// `None` unless there is nothing to say of any part.
fn parse_clean(text: &str, parts: usize) -> Option<Parsed> {
    let boundary = |part: usize| {
        let near = text.len() / parts * part;
        let line_end = memchr::memchr(b'\n', &text.as_bytes()[near..]).filter(|_| part < parts);
        if part == 0 { 0 } else { line_end.map_or(text.len(), |offset| near + offset + 1) }
    };
    let parse_part = |part: usize| {
        let mut notes = Vec::new();
        Lines::parse(&text[boundary(part)..boundary(part + 1)], &mut notes)
            .ok()
            .filter(|_| notes.is_empty())
            .map(Parsed::from)
    };
    thread::scope(|scope| {
        let others = (1..parts).map(|part| thread::Builder::new().spawn_scoped(scope, move || parse_part(part)));
        let others: Vec<_> = others.collect();
        let mut whole = parse_part(0)?;
        for other in others {
            let mut part = other.ok()?.join().ok()??;
            let indexes: Vec<_> = part.frames.iter().map(|frame| intern(&mut whole.frames, frame.as_str())).collect();
            part.stacks.iter_mut().flat_map(|(frames, _)| frames).for_each(|frame| *frame = indexes[*frame as usize]);
            whole.stacks.append(&mut part.stacks);
        }
        Some(whole)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(parsed: Parsed) -> Vec<(Vec<String>, Count)> {
        let spell = |frames: &[u32]| frames.iter().map(|&frame| parsed.frames[frame as usize].clone()).collect();
        parsed.stacks.iter().map(|(frames, count)| (spell(frames), *count)).collect()
    }

    #[test]
    fn parts_give_what_the_whole_gives_or_leave_it_to_the_whole() {
        let text: String = (0..101).map(|line| format!("main;größe{};f{line} {line}\r\n", line % 7)).collect();
        let whole = spelled(Lines::parse(&text, &mut Vec::new()).unwrap().into());
        for parts in 2..=MOST_PARTS {
            assert_eq!(parse_clean(&text, parts).map(spelled).as_ref(), Some(&whole));
            assert!(parse_clean(&format!("{text}a line with no count\n{text}"), parts).is_none());
        }
    }
}
