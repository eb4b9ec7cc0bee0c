//! The health of a profile that was cut to its regions.

use indexmap::IndexMap;
use sampler_profile::health::Health;
use sampler_profile::{Profile, Run, merge, recount};

use super::collector::Collector;

/// The facts and the health of all windows so far.
#[derive(Clone, Default)]
pub struct Account {
    /// It has no samples.
    sum: Option<Profile>,
    pub windows: usize,
    /// By a warning's text without its figures: the first such warning, and how many windows had one.
    warnings: IndexMap<String, (String, usize)>,
    has_subsampled_window: bool,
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
        self.has_subsampled_window |= window.timeline.overflowed;
    }

    pub fn run(&self) -> Run {
        self.sum.as_ref().map(|sum| sum.run.clone()).unwrap_or_default()
    }

    pub fn settle(self, cut: &mut Profile, collector: &Collector) {
        let Some(mut health) = self.sum.and_then(|sum| sum.health) else { return };
        // One idle window is no reason to warn about the whole run.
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
                self.has_subsampled_window,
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
