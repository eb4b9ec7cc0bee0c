//! Writes a recording.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexMap;
use prost::Message;
use rustc_hash::FxBuildHasher;
use sampler_profile::intern::Interner;
use sampler_profile::labels::{self, Value};
use sampler_profile::{Event, Language, Profile, ShownAs, Thread};

use super::messages::{self, Column, Extension, Facts, Label, Sample, ValueType};
use super::{FORMAT_VERSION, function_flag, sample_flag};
use crate::display_names::TRUNCATED;

struct Strings(Interner<String>);

impl Strings {
    fn of(&mut self, text: &str) -> i64 {
        sampler_profile::intern::intern(&mut self.0, text).into()
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut strings = Strings(Interner::from_iter([String::new()]));
    let mut file = messages::Profile {
        time_nanos: profile.run.started_unix_ns,
        duration_nanos: (profile.run.sampled_seconds() * 1e9) as i64,
        comments: profile.run.tags.iter().map(|tag| strings.of(&tag.to_string())).collect(),
        ..messages::Profile::default()
    };
    let mut extension = Extension {
        version: FORMAT_VERSION,
        writer: concat!("sampler ", env!("CARGO_PKG_VERSION")).to_owned(),
        made_from: profile.made_from.clone(),
        ..Extension::default()
    };
    let events = add_sample_types(profile, &mut file, &mut strings);
    add_code(profile, &mut file, &mut extension, &mut strings);
    let sample_of_aggregate = add_samples(profile, &events, &mut file, &mut extension, &mut strings);
    add_timeline(profile, &sample_of_aggregate, &mut extension);
    let Profile { run, health, call_graph, .. } = profile;
    extension.facts = serde_json::to_string(&Facts {
        run: run.clone(),
        health: health.clone(),
        events,
        call_graph: call_graph.clone(),
    })?;
    if !profile.markers.is_empty() {
        extension.markers = serde_json::to_string(&profile.markers)?;
    }
    file.extension = Some(extension.encode_to_vec());
    file.strings = strings.0.into_iter().map(String::into_bytes).collect();

    let mut packer = GzEncoder::new(out, Compression::new(3));
    packer.write_all(&file.encode_to_vec())?;
    packer.finish().map(drop)
}

/// A sampled event has two values, as in Go's own files: its samples and its weight.
fn add_sample_types(profile: &Profile, file: &mut messages::Profile, strings: &mut Strings) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, event) in profile.events.iter().enumerate() {
        let aggregates = profile.aggregates.iter().filter(|aggregate| aggregate.event as usize == index);
        let (samples, weight) = aggregates.fold((0, 0), |sum, aggregate| {
            (sum.0 + u128::from(aggregate.samples), sum.1 + u128::from(aggregate.weight))
        });
        let mut add = |name: &str, unit: &str| {
            file.sample_types.push(ValueType { name: strings.of(name), unit: strings.of(unit) });
            file.sample_types.len() - 1
        };
        let is_first_name_free = index == 0 && !profile.events.iter().any(|event| event.name == "samples");
        let samples_name = if is_first_name_free { "samples".to_owned() } else { format!("{}_samples", event.name) };
        // A window may hold only waits that began before it, and must still merge with the others.
        let is_sampled = samples > 0 || event.shown_as == ShownAs::Samples || profile.health.is_some();
        let samples_at = is_sampled.then(|| add(&samples_name, Event::COUNT));
        let weight_at = add(&event.name, if event.unit.is_empty() { Event::COUNT } else { &event.unit });
        if index == 0 {
            let shown = file.sample_types[weight_at];
            (file.period_type, file.default_sample_type) = (Some(shown), shown.name);
            file.period = weight.checked_div(samples).unwrap_or(1) as i64;
        }
        columns.push(Column { event: event.clone(), samples_at, weight_at });
    }
    columns
}

/// Ids are indexes plus one. After the profile's own come a function and a location for a missing root.
fn add_code(profile: &Profile, file: &mut messages::Profile, extension: &mut Extension, strings: &mut Strings) {
    // With no system name, pprof does not take `<module>` for a C++ template and shorten it to nothing.
    let mut add_function = |name: &str, path: &str| {
        let id = file.functions.len() as u64 + 1;
        file.functions.push(messages::Function { id, name: strings.of(name), system_name: 0, file: strings.of(path) });
        id
    };
    profile.functions.iter().for_each(|function| _ = add_function(&function.name, &function.file));
    let truncated = add_function(TRUNCATED, "");
    for function in &profile.functions {
        let language = match function.language {
            Language::Native | Language::Label => 0,
            Language::Python => function_flag::PYTHON,
            Language::Kernel => function_flag::KERNEL,
        };
        extension.function_flags.push(language | if function.is_plumbing { function_flag::PLUMBING } else { 0 });
        extension.function_modules.push(strings.of(&function.mapping.path));
        extension.function_build_ids.push(strings.of(&function.mapping.build_id));
    }

    // pprof takes the first mapping for the program, and the outermost frames are the program's.
    let module_of = |location: u32| {
        let line = profile.locations[location as usize].lines.first()?;
        let function = &profile.functions[line.function as usize];
        (!function.mapping.path.is_empty())
            .then_some((function.mapping.path.as_str(), function.mapping.build_id.as_str()))
    };
    let busiest = profile.aggregates.iter().max_by_key(|aggregate| aggregate.samples);
    let root = busiest.and_then(|aggregate| module_of(*profile.stacks[aggregate.stack as usize].locations.first()?));
    let mut modules = Interner::from_iter(root);
    for (index, location) in profile.locations.iter().enumerate() {
        let lines = location.lines.iter().rev();
        file.locations.push(messages::Location {
            id: index as u64 + 1,
            mapping: module_of(index as u32).map_or(0, |module| modules.insert_full(module).0 as u64 + 1),
            address: location.address,
            lines: lines
                .map(|line| messages::Line { function: u64::from(line.function) + 1, number: line.number.into() })
                .collect(),
        });
    }
    let lines = vec![messages::Line { function: truncated, number: 0 }];
    file.locations.push(messages::Location { id: file.locations.len() as u64 + 1, lines, ..Default::default() });
    // It is marked as fully symbolized, or pprof would look for the file on the machine that reads it.
    file.mappings.extend(modules.into_iter().zip(1..).map(|((path, build_id), id)| messages::Mapping {
        id,
        start: 0,
        limit: 1 << 63,
        file_offset: 0,
        path: strings.of(path),
        build_id: strings.of(build_id),
        has_functions: true,
        has_files: true,
        has_lines: true,
        has_inlined_frames: true,
    }));
}

/// One sample for each thread, label set and stack. Gives each aggregate's.
fn add_samples(
    profile: &Profile,
    columns: &[Column],
    file: &mut messages::Profile,
    extension: &mut Extension,
    strings: &mut Strings,
) -> Vec<u32> {
    let mut values = IndexMap::<_, Vec<i64>, FxBuildHasher>::default();
    let mut sample_of_aggregate = Vec::new();
    for aggregate in &profile.aggregates {
        let entry = values.entry((aggregate.thread, aggregate.labels, aggregate.stack));
        sample_of_aggregate.push(entry.index() as u32);
        let (values, column) =
            (entry.or_insert_with(|| vec![0; file.sample_types.len()]), &columns[aggregate.event as usize]);
        for (at, amount) in column
            .samples_at
            .map(|at| (at, aggregate.samples))
            .into_iter()
            .chain([(column.weight_at, aggregate.weight)])
        {
            values[at] = values[at].saturating_add_unsigned(amount);
        }
    }
    for ((thread, label_set, stack), values) in values {
        let (thread, stack) = (&profile.threads[thread as usize], &profile.stacks[stack as usize]);
        let flags = [
            (stack.native_truncated, sample_flag::NATIVE_TRUNCATED),
            (stack.python_truncated, sample_flag::PYTHON_TRUNCATED),
        ];
        let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
        let shown =
            stack.locations.iter().rev().filter(|&&location| !profile.locations[location as usize].lines.is_empty());
        let missing_root = (flags != 0).then_some(file.locations.len() as u64);
        let others = label_set.map_or(&[][..], |index| &profile.label_sets[index as usize]);
        extension.sample_flags.push(flags);
        file.samples.push(Sample {
            locations: shown.map(|&location| u64::from(location) + 1).chain(missing_root).collect(),
            values,
            labels: labels_of(thread, others, strings),
        });
    }
    sample_of_aggregate
}

fn labels_of(thread: &Thread, others: &[labels::Label], strings: &mut Strings) -> Vec<Label> {
    let of_thread = [
        (labels::PROCESS, thread.process_name.as_str(), 0, ""),
        (labels::THREAD, thread.name.as_str(), 0, ""),
        (labels::PID, "", thread.pid.into(), ""),
        (labels::TID, "", thread.tid.into(), ""),
    ];
    let known = of_thread.into_iter().filter(|&(_, text, number, _)| !text.is_empty() || number != 0);
    let others = others.iter().map(|label| match &label.value {
        Value::Text(text) => (label.key.as_str(), text.as_str(), 0, ""),
        Value::Number(number, unit) => (label.key.as_str(), "", *number, unit.as_str()),
    });
    let encode = |(key, text, number, unit)| {
        let [key, text, unit] = [key, text, unit].map(|text| strings.of(text));
        Label { key, text, number, unit }
    };
    known.chain(others).map(encode).collect()
}

fn add_timeline(profile: &Profile, sample_of_aggregate: &[u32], extension: &mut Extension) {
    let mut last_ns = 0;
    for timed_sample in &profile.timeline.timed_samples {
        extension
            .timed_delays_ns
            .push(timed_sample.time_ns.wrapping_sub(std::mem::replace(&mut last_ns, timed_sample.time_ns)));
        extension.timed_sample_indexes.push(sample_of_aggregate[timed_sample.aggregate as usize]);
        extension.timed_events.push(profile.aggregates[timed_sample.aggregate as usize].event);
        extension.timed_weights.push(timed_sample.weight);
    }
    extension.timeline_overflowed = profile.timeline.overflowed;
    extension.timeline_whole_until_ns = profile.timeline.whole_until_ns;
}
