//! Reads the lines of a Callgrind file, and adds up its parts.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sampler_profile::intern::{Interner, intern};

use super::{Call, Costs};
use crate::limits::{LONGEST_LINE_BYTES, MOST_NAME_BYTES};

/// Valgrind has about 20 with every simulation on.
const MOST_EVENTS: usize = 256;

/// A function as the file names it, perhaps with its recursion level and callers. Each field is an
/// index into [`Parsed::texts`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub object: u32,
    pub file: u32,
    pub name: u32,
}

#[derive(Default)]
pub struct Parsed<'a> {
    /// The first is empty.
    pub texts: Interner<String>,
    pub contexts: Interner<Context>,
    pub events: Interner<&'a str>,
    pub long_event_names: FxHashMap<&'a str, &'a str>,
    /// By context and line. Code that was inlined from another file is at line 0.
    pub own: IndexMap<(u32, u32), Costs, FxBuildHasher>,
    /// By the caller's and the callee's context.
    pub calls: IndexMap<(u32, u32), Call, FxBuildHasher>,
    pub creator: &'a str,
    pub command: &'a str,
    /// The sum of the cost lines, and what the `totals:` and `summary:` lines say of it.
    pub whole: Costs,
    pub totals: Option<Costs>,
    pub summary: Option<Costs>,
    /// Whether costs follow the last `totals:` line.
    pub is_open: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Object,
    File,
    Function,
}

#[derive(Default)]
struct Parser<'a> {
    parsed: Parsed<'a>,
    abbreviations: FxHashMap<(Kind, u64), u32>,
    name_bytes: u64,
    /// The event of each column of this part.
    columns: Vec<usize>,
    /// The last value of each position, and which of them is the line.
    positions: Vec<u64>,
    line_position: Option<usize>,
    /// What `ob=`, `fl=` and `fn=` last said, and the function that they named together.
    named: Context,
    function: Option<u32>,
    source_file: u32,
    callee_object: Option<u32>,
    callee_file: Option<u32>,
    callee_name: Option<u32>,
    /// The callee and count of a `calls=` line, whose cost is on the next.
    call: Option<(u32, u64)>,
    weights: Vec<(usize, u64)>,
}

pub fn parse(text: &str) -> Result<Parsed<'_>> {
    let mut parser = Parser { positions: vec![0], line_position: Some(0), ..Parser::default() };
    intern(&mut parser.parsed.texts, "");
    let mut count = 0;
    for line in text.lines() {
        count += 1;
        parser.line(line.trim_ascii()).map_err(|cause| {
            let is_cut = !text.ends_with('\n') && text.lines().count() == count;
            anyhow!(
                "line {count}: {cause}; the file is {}, so write it again",
                if is_cut { "cut off" } else { "damaged" }
            )
        })?;
    }
    let parsed = parser.parsed;
    // Valgrind ends each part with its totals, and so do we.
    let promises_totals = ["callgrind-", super::CREATOR].iter().any(|creator| parsed.creator.starts_with(creator));
    ensure!(
        parser.call.is_none() && !parsed.events.is_empty() && !(promises_totals && parsed.is_open),
        "line {count}: the file is cut off before its totals; let its writer finish, or copy it again"
    );
    Ok(parsed)
}

fn number(word: &str) -> Result<u64> {
    let number = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
    number.map_err(|_| anyhow!("`{word:.40}` is not a whole number from 0 to 2^64"))
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        ensure!(line.len() <= LONGEST_LINE_BYTES, "it is longer than {} MiB", LONGEST_LINE_BYTES >> 20);
        match line.as_bytes().first() {
            None | Some(b'#') => return Ok(()),
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => return self.cost_line(line),
            _ => ensure!(self.call.is_none(), "the cost of the call above is missing"),
        }
        let key_length = line.bytes().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (key, rest) = line.split_at(key_length);
        match rest.split_at_checked(1) {
            Some(("=", value)) => self.specification(key, value.trim_ascii_start()),
            Some((":", value)) => self.header(key, value.trim_ascii_start()),
            _ => bail!("`{line:.40}` is no line of the Callgrind format"),
        }
    }

    fn header(&mut self, key: &str, value: &'a str) -> Result<()> {
        let words = value.split_ascii_whitespace();
        match key {
            "version" => ensure!(value.starts_with(['0', '1']), "there is no version {value:.40} of the format"),
            "creator" => self.parsed.creator = value,
            "cmd" => self.parsed.command = value,
            "event" => {
                let names = value.split_once(':').map(|(short, long)| (short.trim(), long.trim()));
                self.parsed.long_event_names.extend(names);
            }
            "events" => {
                self.columns = words.map(|name| self.parsed.events.insert_full(name).0).collect();
                ensure!(self.parsed.events.len() <= MOST_EVENTS, "there are more than {MOST_EVENTS} events");
                self.parsed.is_open = true;
            }
            "positions" => {
                self.line_position = words.clone().position(|word| word == "line");
                self.positions = vec![0; words.count()];
            }
            "totals" | "summary" => {
                self.read_weights(words)?;
                let stated = if key == "totals" { &mut self.parsed.totals } else { &mut self.parsed.summary };
                stated.get_or_insert_default().add_all(&self.weights);
                self.parsed.is_open &= key != "totals";
            }
            _ => {}
        }
        Ok(())
    }

    fn specification(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "ob" => self.named.object = self.name(Kind::Object, value)?,
            "fl" => {
                self.named.file = self.name(Kind::File, value)?;
                self.source_file = self.named.file;
            }
            "fi" | "fe" => self.source_file = self.name(Kind::File, value)?,
            "fn" => {
                self.named.name = self.name(Kind::Function, value)?;
                self.source_file = self.named.file;
                self.function = Some(self.context(self.named)?);
            }
            "cob" => self.callee_object = Some(self.name(Kind::Object, value)?),
            "cfi" | "cfl" => self.callee_file = Some(self.name(Kind::File, value)?),
            "cfn" => self.callee_name = Some(self.name(Kind::Function, value)?),
            "calls" => {
                let callee = Context {
                    object: self.callee_object.take().unwrap_or(self.named.object),
                    file: self.callee_file.take().unwrap_or(self.source_file),
                    name: self.callee_name.context("a call has no `cfn=` line before it")?,
                };
                let count = number(value.split_ascii_whitespace().next().unwrap_or_default())?;
                self.call = Some((self.context(callee)?, count));
            }
            // Jumps carry no cost, but may be the first to spell out a name.
            "jfi" => drop(self.name(Kind::File, value)?),
            "jfn" | "frfn" => drop(self.name(Kind::Function, value)?),
            "jump" | "jcnd" | "rec" => {}
            _ => bail!("`{key:.40}=` is no line of the Callgrind format"),
        }
        Ok(())
    }

    /// `(7) name` gives a name its number, and `(7)` then stands for it.
    fn name(&mut self, kind: Kind, value: &str) -> Result<u32> {
        let numbered = value.strip_prefix('(').and_then(|value| value.split_once(')'));
        let Some((id, name)) = numbered.and_then(|(id, name)| Some((number(id).ok()?, name.trim_ascii()))) else {
            return Ok(intern(&mut self.parsed.texts, value));
        };
        if !name.is_empty() {
            self.abbreviations.insert((kind, id), intern(&mut self.parsed.texts, name));
        }
        self.abbreviations.get(&(kind, id)).copied().with_context(|| format!("({id}) was never given a name"))
    }

    fn context(&mut self, context: Context) -> Result<u32> {
        let (index, is_new) = self.parsed.contexts.insert_full(context);
        if is_new {
            let texts = [context.object, context.file, context.name];
            self.name_bytes += texts.iter().map(|&text| self.parsed.texts[text as usize].len() as u64).sum::<u64>();
            ensure!(self.name_bytes <= MOST_NAME_BYTES, "the names take more than {} MiB", MOST_NAME_BYTES >> 20);
        }
        Ok(index as u32)
    }

    fn read_weights<'w>(&mut self, words: impl Iterator<Item = &'w str>) -> Result<()> {
        self.weights.clear();
        for (column, word) in words.enumerate() {
            let event = self.columns.get(column).context("there are more costs than the `events:` line has names")?;
            self.weights.push((*event, if word == "." { 0 } else { number(word)? }));
        }
        Ok(())
    }

    fn cost_line(&mut self, line: &str) -> Result<()> {
        let mut words = line.split_ascii_whitespace();
        for position in &mut self.positions {
            let word = words.next().context("a position is missing")?;
            *position = match word.split_at_checked(1) {
                Some(("*", "")) => *position,
                Some(("+", step)) => position.wrapping_add(number(step)?),
                Some(("-", step)) => position.wrapping_sub(number(step)?),
                _ => number(word)?,
            };
        }
        self.read_weights(words)?;
        let (parsed, function) = (&mut self.parsed, self.function.context("a cost has no `fn=` line before it")?);
        parsed.is_open = true;
        if let Some((callee, count)) = self.call.take() {
            let call = parsed.calls.entry((function, callee)).or_default();
            call.count = call.count.saturating_add(count);
            call.costs.add_all(&self.weights);
        } else if !self.weights.is_empty() {
            let is_in_own_file = self.source_file == parsed.contexts[function as usize].file;
            let line = self.line_position.filter(|_| is_in_own_file).map_or(0, |index| self.positions[index]);
            parsed.own.entry((function, line.try_into().unwrap_or(0))).or_default().add_all(&self.weights);
            parsed.whole.add_all(&self.weights);
            ensure!(parsed.whole.0.iter().all(|&sum| sum <= i64::MAX as u64), "the costs add up to more than 2^63");
        }
        Ok(())
    }
}
