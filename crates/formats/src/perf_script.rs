//! Reads the text that `perf script` prints: for each sample a line, and below it a line for each frame from the leaf.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;
use sampler_profile::{
    AggregatedSample, Builder, Event, Function, Language, Line, Location, Mapping, Profile, Role, Run, Stack, Thread,
};

use crate::format::Reader;
use crate::limits::{DEEPEST_STACK, LONGEST_LINE_BYTES};

pub const READER: Reader = Reader { is_text: true, recognizes, read };

const MOST_EVENTS: usize = 200;
const KERNEL_START: u64 = 0xffff_8000_0000_0000;

/// A thread's name may hold spaces and digits, so the time is what marks this line.
static SAMPLE: LazyLock<Regex> = LazyLock::new(|| {
    let thread = r"^[ \t]*(?<name>[^;]*?)[ \t]+(?:(?<pid>-?[0-9]+)/)?(?<tid>-?[0-9]+)[ \t]+(?:\[[0-9]+\][ \t]+)?";
    let rest = r"(?<time>[0-9]+\.[0-9]+):(?:(?:[ \t]+(?<period>[0-9]+))?[ \t]+(?<event>[^ \t]+):)?(?<rest>[ \t].*)?$";
    Regex::new(&format!("{thread}{rest}")).expect("the pattern is valid")
});

fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(if text.contains('\n') { '\n' } else { '\r' }).map(str::trim_end)
}

fn is_content(line: &&str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

fn recognizes(text: &[u8]) -> bool {
    let first = str::from_utf8(text).ok().and_then(|text| lines_of(text).find(is_content));
    first.is_some_and(|line| line.len() <= LONGEST_LINE_BYTES && SAMPLE.is_match(line))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame<'a> {
    symbol: &'a str,
    /// Empty for a function that was inlined into the next.
    module: &'a str,
    is_kernel: bool,
    source: Option<(&'a str, u32)>,
}

struct Sample<'a> {
    event: u32,
    thread: u32,
    weight: u64,
    /// From its own line, which is all that there is without a call graph.
    leaf: Option<Frame<'a>>,
    frames: Vec<Frame<'a>>,
}

#[derive(Default)]
struct Collector<'a> {
    builder: Builder,
    /// By name, and whether its samples give their periods.
    events: IndexMap<(&'a str, bool), ()>,
    locations: FxHashMap<Frame<'a>, u32>,
    times: Option<[f64; 2]>,
    current: Option<Sample<'a>>,
    has_frames: bool,
}

fn read(text: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    let (mut collector, mut skipped) = (Collector::default(), None);
    for (line, number) in lines_of(str::from_utf8(text)?).zip(1..).filter(|(line, _)| is_content(line)) {
        ensure!(
            line.len() <= LONGEST_LINE_BYTES,
            "line {number}: longer than the limit of {} MiB",
            LONGEST_LINE_BYTES >> 20
        );
        // A thread's name can look like an address, but no frame has a time.
        let heading = line.contains(':').then(|| SAMPLE.captures(line)).flatten();
        match (heading, &mut collector.current) {
            (Some(heading), _)
                if heading.name("rest").is_some_and(|rest| rest.as_str().starts_with(" PERF_RECORD_")) =>
            {
                collector.end_sample()
            }
            (Some(heading), _) => collector.begin_sample(&heading)?,
            (None, Some(sample)) if line.starts_with([' ', '\t']) => {
                if let Some(frame) = frame_of(line) {
                    ensure!(
                        sample.frames.len() < DEEPEST_STACK,
                        "line {number}: over the limit of {DEEPEST_STACK} frames"
                    );
                    sample.frames.push(frame);
                } else if let Some(frame) = sample.frames.last_mut().or(sample.leaf.as_mut()) {
                    frame.source = source_of(line);
                }
            }
            _ => skipped = skipped.or(Some(number)),
        }
    }
    collector.end_sample();
    notes.extend(
        skipped.map(|number| format!("line {number}: skipped, as it is no sample or frame, and perhaps more below")),
    );
    if !collector.has_frames {
        bail!("this text of `perf script` has no frames; run that with its default fields, or give the perf.data file");
    }
    let events = collector.events.keys().map(|&(name, has_periods)| event_of(name, has_periods)).collect();
    let duration_seconds = collector.times.map_or(0.0, |[first, last]| (last - first).clamp(0.0, 1e9));
    let run = Run { duration_seconds, is_whole_command: true, recorder: "perf script".to_owned(), ..Run::default() };
    Ok(collector.builder.finish(Profile { run, events, ..Profile::default() }))
}

fn event_of(name: &str, has_periods: bool) -> Event {
    let role = match name {
        _ if !has_periods => Role::Other,
        "cpu-clock" | "task-clock" => Role::CpuTime,
        "cycles" | "cpu-cycles" => Role::Cycles,
        "instructions" => Role::Instructions,
        _ => Role::Other,
    };
    Event::recorded(name, role)
}

/// `ADDRESS SYMBOL+0xOFFSET (MODULE)`. A C++ symbol and a path may hold spaces and parentheses.
fn frame_of(text: &str) -> Option<Frame<'_>> {
    let (address, rest) = text.trim_start().split_once([' ', '\t']).unwrap_or((text.trim_start(), ""));
    let (address, rest) = (u64::from_str_radix(address, 16).ok()?, rest.trim_start());
    let inner = rest.strip_suffix(')');
    let start = inner.and_then(|inner| {
        [" (/", " (["].iter().filter_map(|mark| inner.rfind(mark)).max().or_else(|| inner.rfind(" ("))
    });
    let (symbol, module) = inner.zip(start).map_or((rest, ""), |(inner, start)| (&inner[..start], &inner[start + 2..]));
    let is_offset = |offset: &str| !offset.is_empty() && offset.bytes().all(|byte| byte.is_ascii_hexdigit());
    let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_offset(offset)).map_or(symbol, |(symbol, _)| symbol);
    let module = if module == "inlined" { "" } else { module.trim_end_matches(" (deleted)") };
    Some(Frame { symbol, module, is_kernel: address >= KERNEL_START && address != u64::MAX, source: None })
}

/// `FILE:LINE`, which `-F +srcline` puts below a frame.
fn source_of(line: &str) -> Option<(&str, u32)> {
    let (file, number) = line.trim_start().trim_end_matches(" (inlined)").rsplit_once(':')?;
    Some((file, number.parse().ok().filter(|&number| number > 0)?))
}

impl<'a> Collector<'a> {
    fn begin_sample(&mut self, heading: &Captures<'a>) -> Result<()> {
        self.end_sample();
        let field = |name| heading.name(name).map_or("", |found| found.as_str());
        let period = field("period").parse::<u64>().ok();
        // perf adds modifiers such as `:P` to an event's name. A tracepoint's name has a colon too.
        let is_modifiers = |text: &str| text.bytes().all(|byte| b"ukhIGHpPSDWeb".contains(&byte));
        let event = field("event")
            .rsplit_once(':')
            .filter(|(_, end)| is_modifiers(end))
            .map_or(field("event"), |(name, _)| name);
        let event = if event.is_empty() { Event::UNKNOWN_NAME } else { event };
        let event = self.events.insert_full((event, period.is_some()), ()).0;
        ensure!(event < MOST_EVENTS, "it has over {MOST_EVENTS} events, which is the limit; record fewer");
        let [pid, tid] = ["pid", "tid"].map(|name| field(name).parse().unwrap_or(0));
        let name = field("name").to_owned();
        let thread = self.builder.thread(Thread { process_name: name.clone(), name, pid, tid });
        let time = field("time").parse().unwrap_or(0.0);
        self.times = Some(self.times.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]));
        let (weight, leaf) = (period.unwrap_or(1), frame_of(field("rest")));
        self.current = Some(Sample { event: event as u32, thread, weight, leaf, frames: Vec::new() });
        Ok(())
    }

    fn end_sample(&mut self) {
        let Some(Sample { event, thread, weight, leaf, mut frames }) = self.current.take() else { return };
        let lacks_callers = frames.is_empty();
        frames.extend(leaf.filter(|_| lacks_callers));
        self.has_frames |= !frames.is_empty();
        // A walk that has lost its way ends in addresses that belong to no module.
        let is_lost = |frame: &Frame<'_>| frame.symbol == "[unknown]" && frame.module == "[unknown]";
        let lost = frames.iter().skip(1).rev().take_while(|frame| is_lost(frame)).count();
        frames.truncate(frames.len() - lost);
        let mut module = "";
        let locations = frames.into_iter().rev().map(|frame| {
            module = if frame.module.is_empty() { module } else { frame.module };
            *self
                .locations
                .entry(Frame { module, ..frame })
                .or_insert_with_key(|frame| locate(frame, &mut self.builder))
        });
        let stack = Stack { locations: locations.collect(), native_truncated: lacks_callers, python_truncated: false };
        let stack = self.builder.stack(stack);
        self.builder.aggregate(AggregatedSample { event, thread, labels: None, stack, samples: 1, weight });
    }
}

fn locate(&Frame { symbol, module, is_kernel, source }: &Frame<'_>, builder: &mut Builder) -> u32 {
    let mapping = Mapping::at(if is_kernel { "[kernel]" } else { module });
    // Python's `-X perf` names its frames `py::FUNCTION:FILE`.
    let function = match symbol.strip_prefix("py::").and_then(|rest| rest.split_once(':')) {
        Some((name, file)) => {
            Function { name: name.into(), file: file.into(), language: Language::Python, ..Function::default() }
        }
        None => Function {
            name: if matches!(symbol, "[unknown]" | "") {
                format!("[{}]", mapping.file_name().trim_matches(['[', ']']))
            } else {
                symbol.to_owned()
            },
            file: source.map_or("", |(file, _)| file).to_owned(),
            language: if is_kernel { Language::Kernel } else { Language::Native },
            mapping,
            is_plumbing: false,
        },
    };
    let line = Line { function: builder.function(function), number: source.map_or(0, |(_, number)| number) };
    builder.location(Location { address: 0, lines: vec![line] })
}
