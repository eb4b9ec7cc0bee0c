//! Makes a profile of a Callgrind file.

use anyhow::{Result, ensure};
use sampler_profile::graph::estimate::{self, Lines};
use sampler_profile::{Builder, Event, Profile, Role, Run, ShownAs, Thread};

use super::contexts::{self, Meaning};
use super::parse::{Parsed, parse};
use super::{CREATOR, chains};

const HEADER_BYTES: usize = 1 << 20;

/// The format's first line is optional, but `events:` must end the header.
pub fn recognizes(bytes: &[u8]) -> bool {
    let lines = bytes[..bytes.len().min(HEADER_BYTES)].split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let is_field = |line: &[u8]| line.iter().find(|byte| !byte.is_ascii_lowercase()) == Some(&b':');
    let mut header = lines.take_while(|line| line.is_empty() || line.starts_with(b"#") || is_field(line));
    // A folded stack whose root is `events::run` is not one.
    header.any(|line| line == b"# callgrind format" || line.starts_with(b"events:") && !line.starts_with(b"events::"))
}

pub fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    let text = String::from_utf8_lossy(bytes);
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
    let parsed = parse(&text)?;
    check_sums(&parsed, notes)?;
    let mut builder = Builder::default();
    let thread = builder.thread(Thread::default());
    let meanings = contexts::meanings(&parsed, &mut builder);
    let graph = contexts::call_graph(&parsed, &meanings);
    let call_graph = if !chains::are_used(&parsed, &meanings) {
        estimate::add_stacks(&mut builder, thread, &graph, &own_lines(&parsed, &meanings));
        Some(graph)
    } else if chains::add_stacks(&mut builder, thread, &parsed, &meanings)? {
        notes.push("its stacks come from the callers in its names, and its call counts are left out".to_owned());
        None
    } else {
        notes.push("some chains of callers stop short of the root; raise valgrind's --separate-callers".to_owned());
        Some(graph)
    };
    let run = Run { target: parsed.command.to_owned(), recorder: parsed.creator.to_owned(), ..Run::default() };
    let events = parsed.events.iter().map(|name| event(&parsed, name)).collect();
    Ok(builder.finish(Profile { run, events, call_graph, ..Profile::default() }))
}

fn check_sums(parsed: &Parsed<'_>, notes: &mut Vec<String>) -> Result<()> {
    for (event, name) in parsed.events.iter().enumerate() {
        let sum = parsed.whole.of(event);
        let stated = parsed.totals.as_ref().filter(|_| !parsed.is_open).map_or(sum, |totals| totals.of(event));
        ensure!(
            stated == sum,
            "its costs of {name:.40} add up to {sum}, but `totals:` says {stated}; the file is damaged, so write it again"
        );
    }
    let summary = parsed.summary.as_ref().filter(|_| parsed.totals.is_none()).map_or(0, |summary| summary.of(0));
    if summary > parsed.whole.of(0) {
        let sum = parsed.whole.of(0);
        notes.push(format!("its costs add up to {sum}, but `summary:` says {summary}; it may be cut off"));
    }
    Ok(())
}

fn own_lines(parsed: &Parsed<'_>, meanings: &[Meaning<'_>]) -> Lines {
    let mut lines = Lines::default();
    for (&(context, line), costs) in &parsed.own {
        for (event, &weight) in costs.0.iter().enumerate().filter(|(_, weight)| **weight > 0) {
            lines.own.entry((event as u32, meanings[context as usize].function)).or_default().push((line, weight));
        }
    }
    lines
}

/// Our own files give an event's true name and unit as its long name: `cpu-clock (nanoseconds)`.
fn event(parsed: &Parsed<'_>, short_name: &str) -> Event {
    let long_name = parsed.long_event_names.get(short_name).filter(|_| parsed.creator.starts_with(CREATOR));
    let described = long_name.and_then(|long_name| long_name.strip_suffix(')')?.rsplit_once(" ("));
    let (name, unit) = described.unwrap_or((short_name, Event::COUNT));
    let (role, shown_as) = match (name, unit) {
        (_, Event::NANOSECONDS) => (Role::of_elapsed(name), ShownAs::Microseconds),
        ("Ir", _) => (Role::Instructions, ShownAs::Weight),
        _ => (Role::Other, ShownAs::Weight),
    };
    Event { name: name.to_owned(), unit: unit.to_owned(), role, shown_as }
}
