//! The words that say what a picture or a trace shows, and how far to trust it.

use sampler_profile::totals::percent;
use sampler_profile::view::View;
use sampler_profile::{Profile, Run};

use super::display_names::clipped;

pub const ESTIMATE: &str = "Estimate: the file held callers and callees, not stacks";

pub fn subject(profile: &Profile) -> String {
    if profile.run.target.is_empty() { "Profile".to_owned() } else { clipped(&profile.run.target) }
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `512 B`, `1.50 KiB` or `126 MiB`.
pub fn bytes(count: f64) -> String {
    let mut units = ["B", "KiB", "MiB", "GiB", "TiB"]
        .into_iter()
        .zip(0..5)
        .map(|(name, power)| (name, count / 1024f64.powi(power)));
    match units.clone().find(|unit| unit.1 < 999.5).or_else(|| units.next_back()).unwrap_or_default() {
        (name, size) if name == "B" || size >= 99.95 => format!("{size:.0} {name}"),
        (name, size @ 9.995..) => format!("{size:.1} {name}"),
        (name, size) => format!("{size:.2} {name}"),
    }
}

/// A value of the view, with its unit.
pub fn amount(view: &View<'_>, value: u64) -> String {
    let in_time = |nanoseconds: f64| match nanoseconds {
        1e9.. => format!("{:.2} s", nanoseconds / 1e9),
        1e6.. => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.1} µs", nanoseconds / 1e3),
    };
    match view.unit() {
        "nanoseconds" => in_time(value as f64),
        "microseconds" => in_time(value as f64 * 1e3),
        "bytes" => bytes(value as f64),
        "" | "count" => grouped(value),
        "samples" if value == 1 => "1 sample".to_owned(),
        unit => format!("{} {}", grouped(value), clipped(unit)),
    }
}

/// `1.20 s`, or after pauses and between regions `1.20 s sampled out of 3.00 s`.
pub fn sampled_time(run: &Run) -> String {
    let [sampled, whole] = [run.sampled_seconds(), run.duration_seconds].map(|seconds| format!("{seconds:.2} s"));
    if sampled == whole { sampled } else { format!("{sampled} sampled out of {whole}") }
}

pub fn region_entries(run: &Run) -> Option<String> {
    let entries = run.region_entries()?;
    Some(format!("{} region {}", grouped(entries), if entries == 1 { "entry" } else { "entries" }))
}

/// What was measured, where and when, as far as the profile says.
pub fn facts(view: &View<'_>) -> String {
    let (run, event) = (&view.profile.run, &view.event.name);
    let mut facts = vec![amount(view, view.total())];
    if !event.is_empty() && event != view.unit() {
        facts[0] += &format!(" {}{event}", if view.event.role.is_memory() { "" } else { "of " });
    }
    if run.duration_seconds > 0.0 {
        facts[0] += &format!(" in {}", sampled_time(run));
    }
    facts.extend(region_entries(run));
    facts.extend(run.started().map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string()));
    facts.extend([run.host.clone(), run.cpu.clone()]);
    facts.extend(run.tags.iter().map(ToString::to_string));
    facts.retain(|fact| !fact.is_empty());
    clipped(&facts.join(" · "))
}

/// `None` for a profile from another tool.
pub fn health(profile: &Profile) -> Option<String> {
    let health = profile.health.as_ref()?;
    let mut line = format!(
        "{} samples taken: {:.1}% complete, {} truncated, {} lost",
        grouped(health.taken),
        percent(health.complete, health.taken),
        grouped(health.truncated),
        grouped(health.lost)
    );
    if health.taken == 0 {
        "No samples taken".clone_into(&mut line);
    }
    match health.warnings.as_slice() {
        [] => {}
        [only] => line += &format!(" · warning: {only}"),
        all @ [first, ..] => line += &format!(" · {} warnings, the first: {first}", all.len()),
    }
    Some(clipped(&line))
}
