//! What the report's script is given: the stacks that pass the view's filters, for every event and
//! every kind of frames that the page can switch to.

use sampler_profile::columns::{FEWEST_SAMPLES, Ratio, ratios};
use sampler_profile::graph::exact;
use sampler_profile::labels::{THREAD, TID};
use sampler_profile::totals::{calls, totals};
use sampler_profile::view::{Frame, Frames, Options, Sort, View};
use sampler_profile::{AggregatedSample, Choice, Language, Profile, Role};
use serde::Serialize;
use serde_json::{Value, json};

use super::labels::{Label, labels};
use super::lines::Lines;
use super::paths::{NONE, Paths};
use super::stacks::Stacks;
use crate::display_names::TRUNCATED;
use crate::summary::Wording;
use crate::text::printable;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data {
    run: Value,
    health: Value,
    /// The state in which the page opens.
    start: Value,
    filters: Value,
    events: Vec<Value>,
    ratios: Vec<Ratio>,
    fewest_samples: u64,
    summary: Value,
    labels: Vec<Label>,
    lines: Lines,
    functions: Vec<Value>,
    /// The function, and the name unless it is the function's.
    frames: Vec<(i64, Option<String>)>,
    paths: Paths,
    modes: Vec<Mode>,
    aggregates: Aggregates,
    timed_samples: TimedSamples,
    is_subsampled: bool,
    is_estimate: bool,
}

#[derive(Serialize)]
struct Mode {
    name: String,
    /// By aggregate.
    paths: Vec<i64>,
}

/// Stored as one array for each field, which compresses better than an array of objects.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Aggregates {
    event: Vec<u32>,
    label_set: Vec<usize>,
    samples: Vec<u64>,
    weight: Vec<u64>,
    /// In the unit of folded stacks, and rounded as they are.
    value: Vec<u64>,
}

/// Stored as one array for each field, which compresses better than an array of objects.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct TimedSamples {
    /// Since the timed sample before.
    step_microseconds: Vec<u64>,
    aggregate: Vec<usize>,
    weight: Vec<u64>,
}

impl Data {
    pub fn new(view: &View<'_>) -> Self {
        let (profile, options) = (view.profile, view.options);
        let (kept, aggregates): (Vec<usize>, Vec<&AggregatedSample>) =
            profile.aggregates.iter().enumerate().filter(|(_, aggregate)| view.frames_of(aggregate).is_some()).unzip();
        let mut stacks = Stacks::default();
        let kinds = kinds_of_frames(view);
        let modes = kinds.iter().map(|&frames| Mode {
            name: frames.name().to_owned(),
            paths: if frames == options.frames {
                stacks.add(view, &aggregates)
            } else {
                stacks.add(&View::new(profile, &Options { frames, ..options.clone() }), &aggregates)
            },
        });
        let modes = modes.collect();
        let (events, values) = events(view, &mut stacks);
        let is_asked_for = |&function: &u32| options.callers.as_ref().is_some_and(|name| view.matches(name, function));
        let (labels, label_set) = labels(profile, &aggregates, view.shows_threads);
        let by_thread = labels.iter().position(|label| [TID, THREAD].contains(&label.key.as_str()));
        Self {
            run: as_text(json!(profile.run)),
            health: as_text(json!(profile.health)),
            start: json!({
                "event": view.event_index,
                "frames": kinds.iter().position(|&frames| frames == options.frames),
                "by": by_thread.filter(|_| view.shows_threads),
                "sortsByTotal": options.sort == Sort::Total,
                "top": options.top,
                "chosen": stacks.functions.iter().position(is_asked_for),
            }),
            filters: as_text(json!(filters(options))),
            events,
            ratios: ratios(profile),
            fewest_samples: FEWEST_SAMPLES,
            summary: summary(view, &stacks),
            labels,
            lines: Lines::new(view, &aggregates, &stacks.functions),
            functions: stacks.functions.iter().map(|&function| describe_function(view, function)).collect(),
            frames: stacks.frames.iter().map(|&frame| describe_frame(view, &stacks, frame)).collect(),
            paths: stacks.paths.paths(),
            modes,
            aggregates: Aggregates {
                event: aggregates.iter().map(|aggregate| aggregate.event).collect(),
                label_set,
                samples: aggregates.iter().map(|aggregate| aggregate.samples).collect(),
                weight: aggregates.iter().map(|aggregate| aggregate.weight).collect(),
                value: kept.iter().map(|&aggregate| values[aggregate]).collect(),
            },
            timed_samples: timed_samples(profile, &kept),
            is_subsampled: profile.timeline.overflowed,
            is_estimate: profile.call_graph.is_some(),
        }
    }
}

/// Those that differ in this profile. Exact figures from a call graph hold for one kind only.
fn kinds_of_frames(view: &View<'_>) -> Vec<Frames> {
    let functions = &view.profile.functions;
    let python = functions.iter().filter(|function| function.language == Language::Python).count();
    let is_mixed = (1..functions.len()).contains(&python) && view.profile.call_graph.is_none();
    let has_plumbing = functions.iter().any(|function| function.is_plumbing);
    let is_own = view.own_functions();
    let is_offered = |&frames: &Frames| match frames {
        _ if frames == view.options.frames => true,
        Frames::Own => view.profile.call_graph.is_none() && is_own.contains(&true) && is_own.contains(&false),
        Frames::Mixed => is_mixed || view.options.frames == Frames::Own,
        Frames::Python | Frames::Native => is_mixed,
        Frames::All => is_mixed && has_plumbing,
    };
    Frames::ALL.iter().copied().filter(is_offered).collect()
}

fn summary(view: &View<'_>, stacks: &Stacks) -> Value {
    let wording = Wording::new(view);
    let function = |function: Option<u32>| stacks.functions.get_index_of(&function?);
    let places = wording.summary.places.iter().map(|place| {
        json!({
            "cost": wording.cost(place).split_whitespace().collect::<Vec<_>>().join(" "),
            "text": wording.place(place).text,
            "detail": wording.detail(place),
            "isSource": place.line.number > 0,
            "function": function(Some(place.line.function)),
        })
    });
    let remarks = wording.remarks().map(|remark| json!({"text": remark.text, "function": function(remark.function)}));
    json!({"heading": wording.heading(), "places": Value::from_iter(places), "remarks": Value::from_iter(remarks)})
}

/// The events, and the value of each of the profile's aggregates.
fn events(view: &View<'_>, stacks: &mut Stacks) -> (Vec<Value>, Vec<u64>) {
    let profile = view.profile;
    let mut values = vec![0; profile.aggregates.len()];
    let events = profile.events.iter().map(|event| {
        let options = Options { show: Some(event.name.clone()), top: None, ..view.options.clone() };
        let other = (event != view.event || view.options.top.is_some()).then(|| View::new(profile, &options));
        let view = other.as_ref().unwrap_or(view);
        let slots = values.iter_mut().zip(&profile.aggregates).filter(|(_, aggregate)| view.is_of_event(aggregate));
        slots.zip(&view.aggregate_values).for_each(|((slot, _), &value)| *slot = value);
        json!({
            "name": printable(&event.name),
            "unit": printable(view.unit()),
            "isTime": event.is_time(),
            "isCounted": matches!(event.role, Role::Instructions | Role::Other),
            "isDerived": event.role.is_derived(),
            "weightOfOne": view.weight_of_one,
            "exact": exact::graph(view).map(|_| exact_figures(view, stacks)),
        })
    });
    (events.collect(), values)
}

/// Each function's self and total, and each call as caller, callee and value.
fn exact_figures(view: &View<'_>, stacks: &mut Stacks) -> Value {
    let rows: Vec<_> = totals(view).iter().map(|row| (stacks.function(row.function()), row.own, row.total)).collect();
    let calls = calls(view, |_, _| true).into_iter();
    let calls: Vec<_> =
        calls.map(|call| (stacks.function(call.caller), stacks.function(call.callee), call.value)).collect();
    json!({"totals": rows, "calls": calls})
}

fn describe_function(view: &View<'_>, index: u32) -> Value {
    let function = view.function(index);
    as_text(json!({
        "name": function.name,
        "label": view.display_name(Frame { function: index, detail: 0 }),
        "file": function.file,
        "module": view.module_display_name(index),
        "kind": function.language,
    }))
}

fn describe_frame(view: &View<'_>, stacks: &Stacks, frame: Option<Frame>) -> (i64, Option<String>) {
    let Some(frame) = frame else { return (NONE, Some(TRUNCATED.to_owned())) };
    let function = stacks.functions.get_index_of(&frame.function).map_or(NONE, |index| index as i64);
    (function, (frame.detail != 0).then(|| printable(&view.display_name(frame)).into_owned()))
}

/// Those of the aggregates in `kept`, which is in order.
fn timed_samples(profile: &Profile, kept: &[usize]) -> TimedSamples {
    let (mut timed_samples, mut last_microseconds) = (TimedSamples::default(), 0);
    for timed_sample in &profile.timeline.timed_samples {
        let Ok(aggregate) = kept.binary_search(&(timed_sample.aggregate as usize)) else { continue };
        let step = (timed_sample.time_ns / 1000).saturating_sub(last_microseconds);
        last_microseconds += step;
        timed_samples.step_microseconds.push(step);
        timed_samples.aggregate.push(aggregate);
        timed_samples.weight.push(timed_sample.weight);
    }
    timed_samples
}

/// The options that left something out, which a reader of the page would not know of.
fn filters(options: &Options) -> Vec<String> {
    let patterns = [("--focus", &options.focus), ("--ignore", &options.ignore), ("--hide", &options.hide)];
    let switches = [
        ("--include-files", !options.include_files.is_empty()),
        ("--exclude-files", !options.exclude_files.is_empty()),
        ("--no-kernel", options.no_kernel),
    ];
    let patterns = patterns.into_iter().filter_map(|(flag, pattern)| Some(format!("{flag} {}", pattern.as_ref()?)));
    let labels = options.labels.iter().map(|(key, value)| format!("--where {key}={value}"));
    labels
        .chain(patterns)
        .chain(switches.into_iter().filter(|switch| switch.1).map(|switch| switch.0.to_owned()))
        .collect()
}

/// Makes every string printable.
pub(super) fn as_text(value: Value) -> Value {
    match value {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(as_text).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, as_text(value))).collect(),
        other => other,
    }
}
