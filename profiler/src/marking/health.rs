//! The health of a profile that was cut to its regions.
//!
//! Whole and truncated stacks are counted anew. What has no time, such as the expected count, is
//! scaled by the share that was kept. Lost samples all stay, since any may have been in a region.

use indexmap::IndexMap;

use super::collector::Collector;
use crate::profile::graph::share;
use crate::profile::health::{Health, Shortfall};
use crate::profile::{Profile, Role, Run, merge};

/// The facts and the health of all windows so far.
#[derive(Clone, Default)]
pub struct Account {
    /// It has no samples.
    sum: Option<Profile>,
    pub windows: usize,
    /// By a warning's text without its figures: the first such warning, and how many windows had one.
    warnings: IndexMap<String, (String, usize)>,
    has_thinned_window: bool,
}

impl Account {
    pub fn add(&mut self, window: &Profile) {
        let (run, events) = (window.run.clone(), window.events.clone());
        let health = window.health.clone().map(|health| Health { warnings: Vec::new(), ..health });
        let started_monotonic_ns = self.sum.as_ref().map_or(&run, |sum| &sum.run).started_monotonic_ns;
        let parts = self.sum.take().into_iter().chain([Profile { run, health, events, ..Profile::default() }]);
        self.sum = merge(parts.collect()).ok();
        self.sum.iter_mut().for_each(|sum| sum.run.started_monotonic_ns = started_monotonic_ns);
        for warning in window.warnings() {
            let kind = warning.replace(|character: char| character.is_ascii_digit(), "");
            let is_new_kind_or_window = self.warnings.get(&kind).is_none_or(|known| known.1 <= self.windows);
            // Two that differ only in their digits, such as those of two files' names, both stay.
            let key = if is_new_kind_or_window { kind } else { warning.clone() };
            self.warnings.entry(key).or_insert_with(|| (warning.clone(), 0)).1 += 1;
        }
        self.windows += 1;
        self.has_thinned_window |= window.timeline.overflowed;
    }

    pub fn run(&self) -> Run {
        self.sum.as_ref().map(|sum| sum.run.clone()).unwrap_or_default()
    }

    pub fn settle(self, cut: &mut Profile, collector: &Collector) {
        let Some(mut health) = self.sum.and_then(|sum| sum.health) else { return };
        // That one window had no samples or no waits says nothing of the run.
        let warnings =
            self.warnings.into_values().filter(|(text, count)| *count == self.windows || !text.starts_with("no "));
        health.warnings = warnings.map(|(text, _)| text).collect();
        let was_sampled = health.complete + health.truncated > 0;
        recount(&mut health, cut);
        let warnings = [
            (
                was_sampled && health.complete + health.truncated == 0,
                "no samples fell in a region; profile more work, or raise the frequency",
            ),
            (
                self.has_thinned_window,
                "the profiler fell behind, so some samples may count for the wrong region or span; lower the frequency",
            ),
            (
                cut.markers.overflowed,
                "the oldest markers were dropped from the timeline; raise max_markers or min_duration",
            ),
        ];
        health.warnings.extend(warnings.into_iter().filter(|warning| warning.0).map(|warning| warning.1.to_owned()));
        health.warnings.extend(collector.fault.clone());
        cut.health = Some(health);
    }
}

fn recount(health: &mut Health, cut: &mut Profile) {
    let (before, truncated_before) = (health.complete + health.truncated, health.truncated);
    (health.complete, health.truncated) = (0, 0);
    let (mut on_cpu, mut on_cpu_before) = (0, 0);
    for event in &mut health.events {
        let Some(index) = cut.events.iter().position(|known| known.name == event.name) else { continue };
        let (mut kept, read) = (0, event.taken.saturating_sub(event.lost));
        for tally in cut.tallies.iter().filter(|tally| tally.event as usize == index) {
            let stack = &cut.stacks[tally.stack as usize];
            let is_truncated = stack.native_truncated || stack.python_truncated;
            *(if is_truncated { &mut health.truncated } else { &mut health.complete }) += tally.samples;
            kept += tally.samples;
        }
        if cut.events[index].role != Role::Elapsed {
            (on_cpu, on_cpu_before) = (on_cpu + kept, on_cpu_before + read);
        }
        event.expected = share(event.expected, kept + event.lost, event.taken);
        event.taken = kept + event.lost;
    }
    let kept = health.complete + health.truncated;
    health.taken = kept + health.lost;
    health.expected = health.events.iter().map(|event| event.expected).sum();
    health.walked_in_kernel = share(kept, health.walked_in_kernel, before);
    health.finished_on_host = kept - health.walked_in_kernel;
    scale(&mut health.truncations, health.truncated, truncated_before);
    scale(&mut health.unnamed, kept, before);
    cut.run.cpu_seconds *= if on_cpu_before == 0 { 1.0 } else { on_cpu as f64 / on_cpu_before as f64 };
}

fn scale(shortfalls: &mut Vec<Shortfall>, part: u64, whole: u64) {
    for shortfall in shortfalls.iter_mut() {
        shortfall.samples = (shortfall.samples as f64 * part as f64 / whole.max(1) as f64).round() as u64;
    }
    shortfalls.retain(|shortfall| shortfall.samples > 0);
}
