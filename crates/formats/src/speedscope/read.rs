//! Reads speedscope's sampled profiles, and its evented ones, in which frames open and close.

use std::collections::hash_map::Entry;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use sampler_profile::{
    AggregatedSample, Builder, Event, Function, Language, Line, Location, Profile, Role, Run, ShownAs, Stack, Thread,
};
use serde::Deserialize;

use crate::display_names::TRUNCATED;
use crate::folded::{is_python_file, spell_all};
use crate::input::budget::FrameBudget;
use crate::input::json;

#[derive(Deserialize)]
struct Document {
    shared: Shared,
    profiles: Vec<Track>,
    exporter: Option<String>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

/// It has either samples and weights, or events.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Track {
    name: Option<String>,
    unit: Option<String>,
    samples: Vec<Vec<u32>>,
    weights: Vec<f64>,
    events: Vec<Change>,
    #[serde(rename = "endValue")]
    end: Option<f64>,
}

#[derive(Deserialize)]
struct Change {
    #[serde(rename = "type")]
    kind: char,
    frame: u32,
    at: f64,
}

pub fn recognizes(text: &[u8]) -> bool {
    json::has_keys(text, &["shared", "profiles"])
}

pub fn read(text: &[u8], _: &mut Vec<String>) -> Result<Profile> {
    let Document { shared: Shared { frames }, profiles, exporter } = json::parse(text, "speedscope file")?;
    let mut builder = Builder::default();
    let locations = locations_of(&frames, &mut builder);
    let (mut events, mut budget) = (Vec::new(), FrameBudget::default());
    for track in &profiles {
        let name = track.name.clone().unwrap_or_default();
        let stacks = track.stacks(&mut budget).with_context(|| format!("its profile `{name}`"))?;
        let (event, scale) = track.event()?;
        let index = events.iter().position(|known| *known == event).unwrap_or(events.len());
        events.extend((index == events.len()).then_some(event));
        let thread = builder.thread(Thread { name, ..Thread::default() });
        for (stack, (samples, weight)) in stacks {
            let is_truncated =
                stack.first().and_then(|&root| frames.get(root as usize)).is_some_and(|root| root.name == TRUNCATED);
            let stack = stack[usize::from(is_truncated)..].iter().map(|&frame| locations.get(frame as usize).copied());
            let stack =
                stack.collect::<Option<_>>().context("a stack has a frame that the file lacks; save it again")?;
            let stack = builder.stack(Stack {
                locations: stack,
                native_truncated: is_truncated,
                python_truncated: is_truncated,
            });
            let weight = (weight * scale).round() as u64;
            builder.aggregate(AggregatedSample { event: index as u32, thread, labels: None, stack, samples, weight });
        }
    }
    ensure!(!events.is_empty(), "this speedscope file has no profile; record it again");
    let run = Run { recorder: exporter.unwrap_or_default(), ..Run::default() };
    Ok(builder.finish(Profile { run, events, ..Profile::default() }))
}

/// A frame's name may be spelled as in folded stacks, as ours are.
fn locations_of(frames: &[Frame], builder: &mut Builder) -> Vec<u32> {
    let spellings = spell_all(frames.iter().map(|frame| frame.name.as_str()));
    let locate = |(frame, spelling): (&Frame, crate::folded::Spelling<'_>)| {
        let spelled = spelling.function();
        let file = frame.file.clone().filter(|file| !file.is_empty()).unwrap_or_else(|| spelled.file.clone());
        let language = if is_python_file(&file) { Language::Python } else { spelled.language };
        let number = frame.line.and_then(|line| line.try_into().ok()).unwrap_or(spelling.line);
        let function = builder.function(Function { file, language, ..spelled });
        builder.location(Location { address: 0, lines: vec![Line { function, number }] })
    };
    frames.iter().zip(spellings).map(locate).collect()
}

type Stacks = indexmap::IndexMap<Vec<u32>, (u64, f64)>;

impl Track {
    /// With what its values are to be multiplied by.
    fn event(&self) -> Result<(Event, f64)> {
        let plain = |name: &str, unit: &str| Event {
            name: name.into(),
            unit: unit.into(),
            role: Role::Other,
            shown_as: ShownAs::Weight,
        };
        let times = [("nanoseconds", 1.0), ("microseconds", 1e3), ("milliseconds", 1e6), ("seconds", 1e9)];
        let unit = self.unit.as_deref().unwrap_or("none");
        let values = self.weights.iter().copied().chain(self.events.iter().map(|change| change.at));
        Ok(match unit {
            _ if let Some(&(_, scale)) = times.iter().find(|time| time.0 == unit) => {
                (Event::recorded("time", Role::Elapsed), scale)
            }
            "bytes" => (plain("bytes", "bytes"), 1.0),
            "none" if { values }.all(|value| value.fract() == 0.0) => (plain(Event::UNKNOWN_NAME, ""), 1.0),
            "none" => (plain(Event::UNKNOWN_NAME, Event::UNKNOWN_UNITS[2]), 1e6),
            _ => bail!("`{unit}` is none of speedscope's units; give one such as seconds, bytes or none"),
        })
    }

    /// Each with its number of samples, and its weight. Frames that open and close are no samples.
    fn stacks(&self, budget: &mut FrameBudget) -> Result<Stacks> {
        ensure!(self.samples.len() == self.weights.len(), "it has not as many weights as samples; save it again");
        ensure!(self.weights.iter().all(|&weight| weight >= 0.0), "a weight is negative; save it again");
        let mut stacks = Stacks::default();
        for (stack, weight) in self.samples.iter().zip(&self.weights).filter(|(_, weight)| **weight > 0.0) {
            budget.spend(if stacks.contains_key(stack) { 0 } else { stack.len() })?;
            let sum = stacks.entry(stack.clone()).or_default();
            *sum = (sum.0 + 1, sum.1 + weight);
        }
        // Each open frame has a number for its path from the root, so that a stack is spelled out only once.
        let (mut open, mut paths, mut places) =
            (Vec::<(u32, usize)>::new(), FxHashMap::default(), FxHashMap::default());
        let ends = self.events.iter().skip(1).map(|next| next.at).chain(self.end);
        for (change, end) in self.events.iter().zip(ends.chain([0.0])) {
            match change.kind {
                'O' => {
                    let new = paths.len();
                    open.push((
                        change.frame,
                        *paths.entry((open.last().map(|last| last.1), change.frame)).or_insert(new),
                    ));
                }
                'C' if open.pop().is_some_and(|(frame, _)| frame == change.frame) => {}
                _ => {
                    bail!("the event at {} closes a frame that is not the innermost open one; save it again", change.at)
                }
            }
            let Some(&(_, path)) = open.last().filter(|_| end > change.at) else { continue };
            if let Entry::Vacant(place) = places.entry(path) {
                budget.spend(open.len())?;
                let entry = stacks.entry(open.iter().map(|(frame, _)| *frame).collect());
                place.insert(entry.index());
                entry.or_default();
            }
            stacks[places[&path]].1 += end - change.at;
        }
        Ok(stacks)
    }
}
