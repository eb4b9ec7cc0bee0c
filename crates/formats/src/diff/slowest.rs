//! The sentences of a comparison of the slowest calls with the others.

use sampler_profile::compare::{Activity, Cause, Comparison, Slowest};
use sampler_profile::{Choice, WaitKind};
use serde_json::{Value, json};

use crate::display_names::clipped;

fn time(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e-3, "ms")].into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-6, "µs"));
    let decimals = [100.0, 10.0].iter().take_while(|&&least| seconds / scale < least).count();
    format!("{:.decimals$} {unit}", seconds / scale)
}

pub fn share(comparison: &Comparison, change: f64) -> String {
    format!("{:.0}% of the difference", 100.0 * change / comparison.total.amount())
}

pub fn headline(comparison: &Comparison, Slowest { name, calls: [others, slowest], .. }: &Slowest) -> String {
    let [usual, slow] = [comparison.total.base, comparison.total.new].map(time);
    let what = if comparison.filters.is_empty() { "took" } else { "have, after the filters," };
    let all = others + slowest;
    format!(
        "The slowest {slowest} of {all} calls of {} {what} {slow} on average, and the others {usual}",
        clipped(name)
    )
}

pub fn causes(comparison: &Comparison, slowest: &Slowest) -> Vec<String> {
    let sentence = |Cause { activity, change, place }: &Cause| {
        let what = match activity {
            Activity::Running => "on the CPU".to_owned(),
            Activity::Collecting => "in garbage collection".to_owned(),
            Activity::Waiting(kind) => kind.activity(),
            Activity::NotRecorded => "that no sample shows; record with mode=\"wall\" to see waits".to_owned(),
        };
        let place = place.as_ref().map(|place| {
            let link = match activity {
                Activity::Collecting => ", set off at",
                Activity::Waiting(WaitKind::Loop) => ", which was busy at",
                _ => " at",
            };
            let line =
                if place.line > 0 { format!("{}:{}  ", clipped(&place.short_path), place.line) } else { String::new() };
            let callee = place.callee.as_ref().map(|callee| format!(", in {}", clipped(callee))).unwrap_or_default();
            format!("{link} {line}{}{callee}", clipped(&place.name))
        });
        format!("+{} ({}) {what}{}", time(*change), share(comparison, *change), place.unwrap_or_default())
    };
    match &slowest.causes[..] {
        [] => vec!["No one function or kind of wait has a tenth of the difference.".to_owned()],
        causes => causes.iter().map(sentence).collect(),
    }
}

pub fn as_json(Slowest { name, calls, causes }: &Slowest) -> Value {
    let cause = |Cause { activity, change, place }: &Cause| {
        let (kind, wait) = match activity {
            Activity::Running => ("running", None),
            Activity::Collecting => ("gc", None),
            Activity::Waiting(kind) => ("wait", Some(kind.name())),
            Activity::NotRecorded => ("not_recorded", None),
        };
        let place = place.as_ref();
        json!({
            "kind": kind,
            "wait": wait,
            "change": change,
            "name": place.map(|place| &place.name),
            "file": place.map(|place| &place.file),
            "line": place.map(|place| place.line).filter(|&line| line > 0),
            "call": place.and_then(|place| place.callee.as_ref()),
        })
    };
    json!({"name": name, "calls": calls, "causes": causes.iter().map(cause).collect::<Vec<_>>()})
}
