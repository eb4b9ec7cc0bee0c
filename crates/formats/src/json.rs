//! `.totals.json`: the run, its health, and per-function totals.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;
use sampler_profile::Language;
use sampler_profile::columns::Columns;
use sampler_profile::durations::Spread;
use sampler_profile::entries::{Entry, Grain};
use sampler_profile::graph::exact;
use sampler_profile::health::Health;
use sampler_profile::markers::Seconds;
use sampler_profile::totals::{Total, all_totals, totals};
use sampler_profile::view::View;
use serde::Serialize;

use crate::Format;
use crate::summary::{self, Finding};

impl Format {
    pub const TOTALS_JSON: Self = Self {
        options: &["show", "lines", "addresses", "threads", "by", "sort", "top", "own", "tag"],
        ..Self::new("totals.json", "Per-function totals and the run's health", &[".totals.json"], write)
    };
}

#[derive(Serialize)]
struct Document<'a> {
    run: Run<'a>,
    findings: Vec<Finding<'a>>,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    backend: &'a str,
    event: &'a str,
    unit: &'a str,
    total: u64,
    complete: u64,
    truncated: u64,
    lost: u64,
    duration_seconds: f64,
    sampled_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    region_entries: Option<u64>,
    cpu_seconds: f64,
    events: Vec<Event<'a>>,
    tags: IndexMap<&'a str, Option<&'a str>>,
    environment: &'a BTreeMap<String, String>,
    /// Markers were dropped.
    overflow: bool,
    health: Option<&'a Health>,
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    unit: &'a str,
    samples: u64,
    total: u64,
}

#[derive(Serialize)]
struct Pair<T> {
    #[serde(rename = "self")]
    own: T,
    total: T,
}

impl<T> From<[T; 2]> for Pair<T> {
    fn from([own, total]: [T; 2]) -> Self {
        Self { own, total }
    }
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    file: &'a str,
    module: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    build_id: &'a str,
    kind: Language,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(flatten)]
    times: Option<Seconds>,
    #[serde(flatten)]
    spread: Option<Spread>,
    events: IndexMap<&'a str, Pair<u64>>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    derived: IndexMap<&'a str, Pair<Option<f64>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part<'a>>,
}

/// A function's cost on one line, at one address or in one thread.
#[derive(Serialize)]
struct Part<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<&'a str>,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
}

/// By function. Empty unless the view tells lines, addresses or threads apart.
fn parts<'a>(view: &View<'a>) -> BTreeMap<u32, Vec<Part<'a>>> {
    let rows = if view.splits_functions() { all_totals(view, Grain::Parts) } else { Vec::new() };
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for Total { entry: Entry { frame, thread }, own, total } in rows {
        let part = Part { line: view.line_of(frame), address: view.address_of(frame), thread, own, total };
        parts.entry(frame.function).or_default().push(part);
    }
    parts
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (run, health) = (&view.profile.run, view.profile.health.as_ref());
    let (events, columns) = (&view.profile.events, Columns::new(view, Grain::Functions));
    let (mut calls, times) = (call_counts(view), view.profile.markers.seconds());
    let (mut parts, spreads) = (parts(view), view.profile.markers.spreads());
    let functions = totals(view).into_iter().map(|row| {
        let (function, amounts) = (view.function(row.function()), columns.of(row.entry));
        Function {
            name: &function.name,
            file: &function.file,
            module: function.mapping.file_name(),
            build_id: &function.mapping.build_id,
            kind: function.language,
            own: row.own,
            total: row.total,
            calls: calls.swap_remove(&(&*function.name, &*function.file)),
            times: times.get(&(&*function.name, &*function.file)).copied(),
            spread: spreads.get(&(&*function.name, &*function.file)).copied(),
            events: events
                .iter()
                .zip(amounts)
                .map(|(event, amounts)| (&*event.name, amounts.map(|amount| amount.weight).into()))
                .collect(),
            derived: columns.ratios.iter().map(|ratio| (&*ratio.name, ratio.of(amounts).into())).collect(),
            parts: parts.remove(&row.function()).unwrap_or_default(),
        }
    });
    let mut functions: Vec<_> = functions.collect();
    // A traced function may have been too quick for any sample.
    let room = if view.options.has_filters() {
        0
    } else {
        view.options.top.unwrap_or(usize::MAX).saturating_sub(functions.len())
    };
    functions.extend(calls.into_iter().take(room).map(|((name, file), calls)| Function {
        name,
        file,
        module: "",
        build_id: "",
        kind: if file.is_empty() { Language::Native } else { Language::Python },
        own: 0,
        total: 0,
        calls: Some(calls),
        times: times.get(&(name, file)).copied(),
        spread: spreads.get(&(name, file)).copied(),
        events: events.iter().map(|event| (&*event.name, [0, 0].into())).collect(),
        derived: IndexMap::new(),
        parts: Vec::new(),
    }));
    let truncated = view.stacks.iter().filter(|(stack, _)| stack.truncated).map(|(_, value)| value).sum();
    let run = Run {
        backend: &run.backend,
        event: &view.event.name,
        unit: view.unit(),
        total: view.total(),
        complete: health.map_or(view.total() - truncated, |health| health.complete),
        truncated: health.map_or(truncated, |health| health.truncated),
        lost: health.map_or(0, |health| health.lost),
        tags: run.tags.iter().map(|tag| (&*tag.key, tag.value.as_deref())).collect(),
        duration_seconds: run.duration_seconds,
        sampled_seconds: run.sampled_seconds(),
        region_entries: run.region_entries(),
        cpu_seconds: run.cpu_seconds,
        events: (events.iter().zip(&columns.whole))
            .map(|(event, whole)| Event {
                name: &event.name,
                unit: &event.unit,
                samples: whole.samples,
                total: whole.weight,
            })
            .collect(),
        environment: &run.environment,
        overflow: view.profile.markers.overflowed,
        health,
    };
    serde_json::to_writer_pretty(&mut *out, &Document { run, findings: summary::findings(view), functions })?;
    writeln!(out)
}

/// By name and file, for the functions whose calls were counted.
fn call_counts<'a>(view: &View<'a>) -> IndexMap<(&'a str, &'a str), u64> {
    let mut counts = view.profile.markers.call_counts();
    let nodes = exact::graph(view).into_iter().flat_map(|graph| &graph.nodes);
    counts.extend(nodes.filter(|node| node.calls > 0).map(|node| {
        let function = &view.profile.functions[node.function as usize];
        ((&*function.name, &*function.file), node.calls)
    }));
    counts
}
