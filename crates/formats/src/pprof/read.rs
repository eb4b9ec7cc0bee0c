//! Reads a pprof file, and checks every index in it.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::labels::{Label, Value};
use sampler_profile::markers::Markers;
use sampler_profile::{
    AggregatedSample, Builder, CallGraph, Function, Language, Line, Location, Mapping, Profile, Role, Run, Stack,
    TimedSample, Timeline,
};

use super::messages::{self, Column, Extension, Facts, Header};
use super::{FORMAT_VERSION, events, function_flag, sample_flag};
use crate::display_names::TRUNCATED;
use crate::limits::DEEPEST_STACK;

const DAMAGED: &str = "this pprof file is damaged or cut off; copy or record it again";
/// Of all but samples, which are read one at a time. Two bytes of the file can become an entry of a hundred.
const MOST_ENTRIES: usize = 1 << 22;
/// Views spell out each stack's inlined frames, of which a small file can name a great many. Beyond this number,
/// there may be at most so many for each location of the distinct stacks.
const FREE_FRAMES: usize = 1 << 23;
const MOST_FRAMES_FOR_A_LOCATION: usize = 16;
const SAMPLE_FIELD: u32 = 2;
const LOCATION_FIELD: u32 = 4;
/// Of one sample or location. It is room enough for the deepest stack.
const LONGEST_ENTRY_BYTES: usize = 4 << 20;
/// What its names may take beyond twice the size of the file.
const FREE_TEXT_BYTES: u64 = 256 << 20;
const MOST_VALUES: usize = 256;

/// The number and the bytes of each of the file's outermost fields, up to the first that is not one of pprof's.
fn fields(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let start = bytes;
        let (field, wire_type) = decode_key(&mut bytes).ok()?;
        let fits = match wire_type {
            WireType::LengthDelimited => matches!(field, 1..=6 | 11 | 13 | 16..),
            WireType::Varint => matches!(field, 7..=10 | 12..),
            _ => false,
        };
        let is_whole = fits && skip_field(wire_type, field, &mut bytes, DecodeContext::default()).is_ok();
        is_whole.then(|| (field, &start[..start.len() - bytes.len()]))
    })
}

/// Text can start like a few fields by chance, but has none of the bytes that tag small numbers.
pub fn recognizes(bytes: &[u8]) -> bool {
    let start: Vec<_> = fields(bytes).take(3).collect();
    start.len() == 3 && start[0].0 <= 14 && bytes.iter().take(64).any(|byte| matches!(byte, 0x08 | 0x10))
}

pub fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    let file = all_but_samples(bytes)?;
    let extension = file.extension.as_deref().map(read_extension).transpose()?;
    let mut reader = Reader {
        file: &file,
        extension: extension.as_ref(),
        builder: Builder::default(),
        build_ids: BTreeMap::new(),
        known_labels: FxHashMap::default(),
        room: (FREE_TEXT_BYTES + 2 * bytes.len() as u64).into(),
    };
    ensure!(file.strings.first().is_some_and(Vec::is_empty), DAMAGED);
    ensure!(!file.sample_types.is_empty(), "this pprof file has no sample types, so it holds no profile");
    ensure!(file.sample_types.len() <= MOST_VALUES, "it has more than {MOST_VALUES} sample types; keep fewer");

    let (mut rest, mut columns) = (Profile::default(), Vec::new());
    if let Some(extension) = &extension {
        let Facts { mut run, health, events, call_graph } =
            serde_json::from_str(&extension.facts).ok().context(DAMAGED)?;
        ensure!((1..=MOST_VALUES).contains(&events.len()), DAMAGED);
        columns.extend(events.into_iter().map(|column| (column, 1)));
        reader.build_ids = std::mem::take(&mut run.build_ids);
        rest = Profile { run, health, call_graph, made_from: extension.made_from.clone(), ..rest };
        if !extension.markers.is_empty() {
            rest.markers = serde_json::from_str(&extension.markers).ok().filter(Markers::is_sound).context(DAMAGED)?;
        }
    } else {
        let types = file.sample_types.iter().map(|kind| Ok((reader.text(kind.name)?, reader.text(kind.unit)?)));
        columns = events::of_foreign(&types.collect::<Result<Vec<_>>>()?, &reader.text(file.default_sample_type)?);
        let duration_seconds = file.duration_nanos.max(0) as f64 / 1e9;
        rest.run = Run { started_unix_ns: file.time_nanos, duration_seconds, ..Run::default() };
        if file.locations.iter().any(|location| location.lines.is_empty()) {
            notes.push("some addresses have no names; `go tool pprof -proto PROGRAM FILE` adds them".to_owned());
        }
    }
    let functions =
        (0..extension.as_ref().map_or(0, |ours| ours.function_flags.len())).map(|index| reader.function(index, (0, 0)));
    let functions = functions.collect::<Result<Vec<_>>>()?;
    let locations = reader.locations()?;
    let aggregates = reader.aggregates(bytes, &columns, &locations)?;
    if let Some(extension) = &extension {
        rest.timeline = timeline(extension, &aggregates).context(DAMAGED)?;
    }
    if let Some(graph) = &mut rest.call_graph {
        renumber(graph, &functions, columns.len())?;
    }
    rest.events = columns.into_iter().map(|(column, _)| column.event).collect();
    for event in rest.events.iter_mut().filter(|event| event.role == Role::Elapsed) {
        event.role = Role::of_elapsed(&event.name);
    }
    let mut profile = reader.builder.finish(rest);
    // Early recordings have their spans only as frames.
    profile.label_spans();
    Ok(profile)
}

fn all_but_samples(bytes: &[u8]) -> Result<messages::Profile> {
    let (mut file, mut entries, mut length) = (messages::Profile::default(), 0, 0);
    for (field, entry) in fields(bytes) {
        length += entry.len();
        if field == SAMPLE_FIELD {
            continue;
        }
        ensure!(field != LOCATION_FIELD || entry.len() <= LONGEST_ENTRY_BYTES, DAMAGED);
        file.merge(entry).ok().context(DAMAGED)?;
        entries += 1 + file.locations.last().filter(|_| field == LOCATION_FIELD).map_or(0, |last| last.lines.len());
        ensure!(entries <= MOST_ENTRIES, "it has more than {MOST_ENTRIES} names and locations; merge fewer profiles");
    }
    ensure!(length == bytes.len(), DAMAGED);
    Ok(file)
}

fn read_extension(bytes: &[u8]) -> Result<Extension> {
    let Header { version, writer } = Header::decode(bytes).ok().context(DAMAGED)?;
    ensure!(
        version <= FORMAT_VERSION,
        "this recording has format version {version}, from {writer:.80}, and this sampler reads up to version {FORMAT_VERSION}; use a newer sampler"
    );
    Extension::decode(bytes).ok().context(DAMAGED)
}

/// By sample and event.
type Aggregates = FxHashMap<(u32, u32), u32>;
/// By id: the location, how many frames it is, and whether it stands for a missing root.
type Locations = FxHashMap<u64, (u32, usize, bool)>;

struct Reader<'a> {
    file: &'a messages::Profile,
    extension: Option<&'a Extension>,
    builder: Builder,
    /// By path, for a recording that has none for each function.
    build_ids: BTreeMap<String, String>,
    /// The thread and the label set that each list of labels stands for.
    known_labels: FxHashMap<Vec<messages::Label>, (u32, Option<u32>)>,
    /// For text. A small file can refer to one long name a great many times.
    room: Cell<u64>,
}

impl Reader<'_> {
    fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.room.get().checked_sub(bytes as u64);
        self.room.set(left.context("its repeated names would take too much memory; merge fewer profiles")?);
        Ok(())
    }

    fn text(&self, index: i64) -> Result<String> {
        let bytes = self.file.strings.get(index as usize).context(DAMAGED)?;
        self.spend(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The file's function at `index`. Other programs give its module and build id only with each location.
    fn function(&mut self, index: usize, (module, build_id): (i64, i64)) -> Result<u32> {
        let entry = self.file.functions.get(index).context(DAMAGED)?;
        let (name, file) =
            (self.text(if entry.name == 0 { entry.system_name } else { entry.name })?, self.text(entry.file)?);
        let ours = self
            .extension
            .and_then(|ours| Some((*ours.function_flags.get(index)?, *ours.function_modules.get(index)?)));
        let module = self.text(ours.map_or(module, |ours| ours.1))?;
        let build_id = match self.extension.map(|ours| ours.function_build_ids.get(index)) {
            Some(Some(&id)) => self.text(id)?,
            Some(None) => self.build_ids.get(&module).cloned().unwrap_or_default(),
            None => self.text(build_id)?,
        };
        self.spend(build_id.len())?;
        let language = match ours {
            Some((flags, _)) if flags & function_flag::PYTHON != 0 => Language::Python,
            Some((flags, _)) if flags & function_flag::KERNEL != 0 => Language::Kernel,
            None if file.ends_with(".py") || file.starts_with("<frozen ") => Language::Python,
            None if module.starts_with("[kernel") => Language::Kernel,
            _ => Language::Native,
        };
        let is_plumbing = ours.is_some_and(|(flags, _)| flags & function_flag::PLUMBING != 0);
        Ok(self.builder.function(Function {
            name,
            file,
            mapping: Mapping { path: module, build_id },
            language,
            is_plumbing,
        }))
    }

    fn locations(&mut self) -> Result<Locations> {
        let file = self.file;
        let mappings: FxHashMap<_, _> = file.mappings.iter().map(|mapping| (mapping.id, mapping)).collect();
        let indexes: FxHashMap<_, _> =
            file.functions.iter().zip(0..).map(|(function, index)| (function.id, index)).collect();
        let is_marker = |line: &messages::Line| {
            let name = indexes
                .get(&line.function)
                .and_then(|&index: &usize| file.strings.get(file.functions[index].name as usize));
            name.is_some_and(|name| name == TRUNCATED.as_bytes())
        };
        let (mut functions, mut locations) = (FxHashMap::default(), Locations::default());
        for (index, entry) in file.locations.iter().enumerate() {
            let is_last = index + 1 == file.locations.len();
            if entry.lines.first().is_some_and(is_marker) && (is_last || self.extension.is_none()) {
                locations.insert(entry.id, (0, 0, true));
                continue;
            }
            let mapping = mappings.get(&entry.mapping);
            let module = mapping.map_or((0, 0), |mapping| (mapping.path, mapping.build_id));
            let address = mapping.map_or(entry.address, |mapping| {
                entry.address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset)
            });
            let mut lines = Vec::new();
            for line in entry.lines.iter().rev() {
                let key = (*indexes.get(&line.function).context(DAMAGED)?, module);
                let function = match functions.get(&key) {
                    Some(&known) => known,
                    None => *functions.entry(key).or_insert(self.function(key.0, module)?),
                };
                lines.push(Line { function, number: line.number.try_into().unwrap_or(0) });
            }
            if lines.is_empty() && self.extension.is_none() {
                let mut function = Function {
                    mapping: Mapping { path: self.text(module.0)?, build_id: self.text(module.1)? },
                    ..Function::default()
                };
                function.name = format!(
                    "[{}+{address:#x}]",
                    Some(function.mapping.file_name()).filter(|name| !name.is_empty()).unwrap_or("unknown")
                );
                lines.push(Line { function: self.builder.function(function), number: 0 });
            }
            let frames = lines.len();
            locations.insert(entry.id, (self.builder.location(Location { address, lines }), frames, false));
        }
        Ok(locations)
    }

    /// The sample's thread and label set.
    fn labels(&mut self, sample: &messages::Sample) -> Result<(u32, Option<u32>)> {
        if let Some(&known) = self.known_labels.get(&sample.labels) {
            return Ok(known);
        }
        self.spend(size_of::<Label>() * sample.labels.len())?;
        let label = |entry: &messages::Label| {
            let value = match entry.text {
                0 => Value::Number(entry.number, self.text(entry.unit)?),
                text => Value::Text(self.text(text)?),
            };
            Ok(Label { key: self.text(entry.key)?, value })
        };
        let mut set = sample.labels.iter().map(label).collect::<Result<Vec<_>>>()?;
        let thread = super::labels::take_thread(&mut set);
        let indexes = (self.builder.thread(thread), self.builder.labels(&set));
        self.known_labels.insert(sample.labels.clone(), indexes);
        Ok(indexes)
    }

    /// Gives the aggregates of those samples that the timeline names.
    fn aggregates(&mut self, bytes: &[u8], columns: &[(Column, u64)], locations: &Locations) -> Result<Aggregates> {
        let in_timeline: FxHashSet<_> = self.extension.iter().flat_map(|ours| &ours.timed_sample_indexes).collect();
        let (mut aggregates, mut sample) = (Aggregates::default(), messages::Sample::default());
        let (mut distinct_stacks, mut frames_left) = (0, FREE_FRAMES);
        for (index, (_, mut entry)) in fields(bytes).filter(|&(field, _)| field == SAMPLE_FIELD).enumerate() {
            sample.clear();
            let is_read = entry.len() <= LONGEST_ENTRY_BYTES
                && decode_key(&mut entry).and_then(|_| sample.merge_length_delimited(entry)).is_ok();
            ensure!(is_read, DAMAGED);
            let (mut stack, mut depth) = (Stack::default(), 0);
            for id in sample.locations.iter().rev() {
                let &(location, frames, is_marker) = locations.get(id).context(DAMAGED)?;
                stack.locations.extend((!is_marker).then_some(location));
                (depth, stack.native_truncated) = (depth + frames, stack.native_truncated || is_marker);
            }
            ensure!(
                depth <= DEEPEST_STACK,
                "sample {} is more than {DEEPEST_STACK} frames deep; limit the depth",
                index + 1
            );
            if let Some(extension) = self.extension {
                let flags = extension.sample_flags.get(index).context(DAMAGED)?;
                stack.native_truncated = flags & sample_flag::NATIVE_TRUNCATED != 0;
                stack.python_truncated = flags & sample_flag::PYTHON_TRUNCATED != 0;
            }
            let ((thread, labels), stack) = (self.labels(&sample)?, self.builder.stack(stack));
            if stack == distinct_stacks {
                distinct_stacks += 1;
                frames_left = (frames_left + MOST_FRAMES_FOR_A_LOCATION * sample.locations.len()).checked_sub(depth).context(
                    "its inlined frames would take too much memory; leave them out with `go tool pprof -proto -noinlines FILE`",
                )?;
            }
            let value = |at: usize| match sample.values.get(at).map(|&value| u64::try_from(value)) {
                Some(Ok(value)) => Ok(value),
                Some(Err(_)) => bail!(
                    "sample {} is negative, as in a difference of two profiles; give the two themselves",
                    index + 1
                ),
                None => bail!(DAMAGED),
            };
            for ((column, factor), event) in columns.iter().zip(0..) {
                let (samples, weight) =
                    (column.samples_at.map_or(Ok(0), value)?, value(column.weight_at)?.saturating_mul(*factor));
                if samples != 0 || weight != 0 {
                    let aggregate =
                        self.builder.aggregate(AggregatedSample { event, thread, labels, stack, samples, weight });
                    if in_timeline.contains(&(index as u32)) {
                        aggregates.insert((index as u32, event), aggregate);
                    }
                }
            }
        }
        Ok(aggregates)
    }
}

fn renumber(graph: &mut CallGraph, functions: &[u32], events: usize) -> Result<()> {
    let renumber = |function: &mut u32| functions.get(*function as usize).map(|&new| *function = new).context(DAMAGED);
    graph.edges.iter_mut().try_for_each(|edge| renumber(&mut edge.caller))?;
    for node in graph.nodes.iter_mut().chain(graph.edges.iter_mut().map(|edge| &mut edge.callee)) {
        ensure!((node.event as usize) < events, DAMAGED);
        renumber(&mut node.function)?;
    }
    Ok(())
}

fn timeline(extension: &Extension, aggregates: &Aggregates) -> Option<Timeline> {
    let (mut timed_samples, mut time_ns) = (Vec::new(), 0_u64);
    for (index, &delay_ns) in extension.timed_delays_ns.iter().enumerate() {
        time_ns = time_ns.checked_add(delay_ns).filter(|&time_ns| time_ns < 1 << 62)?;
        let aggregate =
            *aggregates.get(&(*extension.timed_sample_indexes.get(index)?, *extension.timed_events.get(index)?))?;
        timed_samples.push(TimedSample {
            time_ns,
            aggregate,
            weight: *extension.timed_weights.get(index).filter(|&&weight| weight < 1 << 62)?,
        });
    }
    Some(Timeline {
        timed_samples,
        overflowed: extension.timeline_overflowed,
        whole_until_ns: extension.timeline_whole_until_ns,
    })
}
