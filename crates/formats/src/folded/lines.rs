//! Splits a folded file into distinct stacks of frame texts, and judges the lines that are no stack.

use anyhow::{Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sampler_profile::intern::{Interner, intern};

use super::count::{self, Count};
use crate::limits::{DEEPEST_STACK, LONGEST_LINE_BYTES};
use crate::text::excerpt;

const MOST_TITLE_LINES: usize = 20;

#[derive(Default)]
pub struct Lines {
    /// Copies, which lie close together: comparing with text all over a large file misses every cache.
    pub frames: Interner<String>,
    /// Indexes into `frames`.
    pub stacks: IndexMap<Vec<u32>, Count, FxBuildHasher>,
    /// The frames of the line that is being added.
    current: Vec<u32>,
    stack_lines: usize,
    two_count_lines: usize,
    first_rounded: Option<usize>,
}

/// A line, split before its last word.
#[derive(Clone, Copy)]
struct Entry<'a> {
    number: usize,
    text: &'a str,
    stack: &'a str,
    last_word: &'a str,
    count: Option<(Count, bool)>,
}

impl<'a> Entry<'a> {
    fn new(number: usize, text: &'a str) -> Self {
        let split = text.rsplit_once(char::is_whitespace);
        let (stack, last_word) = split.unwrap_or_default();
        Self { number, text, stack: stack.trim_end(), last_word, count: count::parse(last_word) }
    }

    /// Whether it may as well be a title that ends in a number, such as `Nightly run 12`.
    fn is_prose(&self) -> bool {
        let is_of_a_name = self.stack.contains(['<', '[', ';']) || self.stack.contains("::");
        self.stack.trim().contains([' ', ':']) && !is_of_a_name && !self.stack.ends_with(')')
    }

    fn complaint(&self, is_unfinished: bool) -> anyhow::Error {
        let (number, word) = (self.number, excerpt(self.last_word));
        if word.strip_prefix('-').and_then(count::parse).is_some() {
            anyhow!("line {number}: the count {word} is negative; give the profiles, not their difference")
        } else if word.contains(',') && count::parse(&word.replace([',', '.'], "")).is_some() {
            anyhow!("line {number}: the count {word} is ambiguous; write it with no comma, as in 1234 or 1.5")
        } else if is_unfinished {
            anyhow!("line {number}: the file is cut off before this line's count; copy it again, or remove the line")
        } else {
            let text = excerpt(self.text);
            anyhow!("line {number}: no count at the end of `{text}`; add one, or make the line a comment with #")
        }
    }
}

/// Each line, and whether it lacks its ending, which is LF, CRLF or CR.
fn split_lines(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let (line, rest) = Some(text.split_at(end.unwrap_or(text.len()))).filter(|_| !text.is_empty())?;
        text = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default();
        Some((line, end.is_none()))
    })
}

impl Lines {
    pub fn parse(text: &str, notes: &mut Vec<String>) -> Result<Self> {
        let mut lines = Self::default();
        let (mut titles, mut comments) = (Vec::<Entry<'_>>::new(), (0, 0));
        let mut first_stack = None;
        for ((line, is_unfinished), number) in split_lines(text).zip(1..) {
            ensure!(
                line.len() <= LONGEST_LINE_BYTES,
                "line {number}: longer than the limit of {} MiB; check that this is a profile",
                LONGEST_LINE_BYTES >> 20
            );
            // Joined files have a byte-order mark at each joint, and DOS ends a file with Ctrl-Z.
            let line = line.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').trim_end();
            if line.is_empty() {
                continue;
            }
            let entry = Entry::new(number, line);
            if line.trim_start().starts_with('#') {
                if entry.count.is_some() && line.contains(';') {
                    comments = (comments.0 + 1, number);
                }
            } else if first_stack.is_none()
                && titles.len() < MOST_TITLE_LINES
                && entry.count.map_or(!line.trim_end_matches(';').contains(';'), |_| entry.is_prose())
            {
                titles.push(entry);
            } else {
                ensure!(entry.count.is_some(), entry.complaint(is_unfinished));
                first_stack.get_or_insert(entry);
                lines.add(entry)?;
            }
        }
        lines.settle_titles(&titles, notes)?;
        lines.check_flat(&titles)?;
        if let Some(first) = first_stack.or(titles.last().copied())
            && lines.two_count_lines == lines.stack_lines
        {
            bail!(
                "line {}: this and every other stack ends in two numbers, as in a comparison, so which one counts \
                 is ambiguous; give each profile in a file of its own",
                first.number
            );
        }
        if let (count @ 1.., last) = comments {
            notes.push(format!("skipped {count} comments that look like stacks, the last on line {last}"));
        }
        notes.extend(lines.first_rounded.map(|number| format!("line {number}: counts are rounded to nine decimals")));
        Ok(lines)
    }

    /// A line above the stacks that has a count is a stack if its text is a frame elsewhere, or if
    /// the file has nothing more like a stack.
    fn settle_titles(&mut self, titles: &[Entry<'_>], notes: &mut Vec<String>) -> Result<()> {
        let has_stacks = self.stack_lines > 0;
        for &title in titles {
            if title.count.is_some() && (!has_stacks || self.frames.contains(title.stack.trim())) {
                self.add(title)?;
            } else if has_stacks {
                notes.push(format!("line {}: skipped `{}` as a title", title.number, excerpt(title.text)));
            } else {
                return Err(title.complaint(false));
            }
        }
        Ok(())
    }

    /// With no `;` anywhere, only lines that all read as `function count` are taken for a profile.
    fn check_flat(&self, titles: &[Entry<'_>]) -> Result<()> {
        if self.stacks.keys().any(|frames| frames.len() > 1) {
            return Ok(());
        }
        let has_bare_count = self.stacks.keys().any(Vec::is_empty);
        let is_indented = |title: &&Entry<'_>| title.text.starts_with(char::is_whitespace);
        let skipped = || titles.iter().filter(|title| !self.frames.contains(title.stack.trim()));
        let cause = if let Some(title) = skipped().find(|title| has_bare_count || is_indented(title)) {
            format!("line {}: `{}` has no count of its own", title.number, excerpt(title.text.trim()))
        } else if let Some(title) = skipped().next().filter(|_| skipped().count() > self.stack_lines) {
            format!("line {}: most lines are like `{}`", title.number, excerpt(title.text))
        } else if let Some(frame) = self.frames.iter().find(|frame| frame.ends_with([':', '=']) || frame.contains("  "))
        {
            format!("`{}` is no function's name", excerpt(frame))
        } else {
            return Ok(());
        };
        bail!("{cause}, so this is not folded stacks; give each stack on one line, as in `main;work;leaf 12`")
    }

    fn add(&mut self, Entry { number, stack, count, .. }: Entry<'_>) -> Result<()> {
        let (count, is_rounded) = count.unwrap_or_default();
        let frames = &mut self.current;
        frames.clear();
        let mut start = 0;
        for end in memchr::memchr_iter(b';', stack.as_bytes()).chain([stack.len()]) {
            let frame = stack[start..end].trim();
            start = end + 1;
            if !frame.is_empty() {
                frames.push(intern(&mut self.frames, frame));
            }
            ensure!(
                frames.len() <= DEEPEST_STACK,
                "line {number}: deeper than the limit of {DEEPEST_STACK} frames; shorten the stack, or remove the line"
            );
        }
        let sum = self.stacks.entry(frames.clone()).or_default();
        *sum = sum.saturating_add(count);
        let before_number = stack.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
        self.two_count_lines += usize::from(before_number.ends_with(char::is_whitespace));
        self.stack_lines += 1;
        self.first_rounded = self.first_rounded.or(is_rounded.then_some(number));
        Ok(())
    }
}
