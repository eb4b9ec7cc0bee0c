//! The facts and the health of several runs, as one.

use indexmap::{IndexMap, IndexSet};

use crate::health::{EventHealth, Health, ProbeHealth, Shortfall, WaitHealth};
use crate::{Profile, Run, Sources, Throttling};

const MOST_LISTED: usize = 4;
/// Each window may bring the same warning with other figures.
const MOST_WARNINGS: usize = 1000;

/// The merged facts of the runs so far.
#[derive(Default)]
pub struct Facts {
    run: Option<Run>,
    health: Option<Health>,
    /// The distinct values of each of [`listed_texts`].
    texts: [IndexSet<String>; 6],
    runs: usize,
    runs_with_health: usize,
}

/// The fields that, after merging, list each run's value.
fn listed_texts(run: &mut Run) -> [&mut String; 6] {
    [&mut run.target, &mut run.host, &mut run.cpu, &mut run.kernel, &mut run.recorder, &mut run.backend]
}

impl Facts {
    pub fn add(&mut self, profile: &mut Profile) {
        for (distinct, text) in self.texts.iter_mut().zip(listed_texts(&mut profile.run)) {
            distinct.extend(Some(std::mem::take(text)).filter(|text| !text.is_empty()));
        }
        self.run = Some(run_of(&Vec::from_iter(self.run.iter().chain([&profile.run]))));
        self.health = health_of(Vec::from_iter(self.health.iter().chain(&profile.health)));
        self.runs += 1;
        self.runs_with_health += usize::from(profile.health.is_some());
    }

    pub fn finish(self) -> (Run, Option<Health>) {
        let Self { run, mut health, texts, runs, runs_with_health } = self;
        let mut run = run.unwrap_or_default();
        for (distinct, text) in texts.iter().zip(listed_texts(&mut run)) {
            *text = distinct.iter().take(MOST_LISTED).cloned().collect::<Vec<_>>().join(", ");
            if distinct.len() > MOST_LISTED {
                *text += &format!(" and {} more", distinct.len() - MOST_LISTED);
            }
        }
        if let Some(health) = health.as_mut().filter(|_| runs_with_health < runs) {
            health.warnings.push(format!("the health covers only {runs_with_health} of the {runs} merged profiles"));
        }
        (run, health)
    }
}

/// Tags, variables and the command line are kept where all runs share them.
fn run_of(all: &[&Run]) -> Run {
    let runs = || all.iter().copied();
    let first = all[0];
    let has_one_command = runs().all(|run| run.command_line == first.command_line);
    Run {
        sources: Sources::merged(runs().map(|run| &run.sources)),
        started_unix_ns: runs().map(|run| run.started_unix_ns).filter(|&time| time != 0).min().unwrap_or(0),
        // The merged timeline has no gaps, and so keeps to no clock.
        started_monotonic_ns: 0,
        duration_seconds: runs().map(|run| run.duration_seconds).sum(),
        coverage: Run::joined_coverage(&Vec::from_iter(runs())),
        cpu_seconds: runs().map(|run| run.cpu_seconds).sum(),
        is_whole_command: runs().all(|run| run.is_whole_command),
        command_line: if has_one_command { first.command_line.clone() } else { Vec::new() },
        environment: (first.environment.clone().into_iter())
            .filter(|(name, value)| runs().all(|run| run.environment.get(name) == Some(value)))
            .collect(),
        tags: first.tags.iter().filter(|tag| runs().skip(1).all(|run| run.tags.contains(tag))).cloned().collect(),
        throttling: runs().filter_map(|run| run.throttling).reduce(|sum, more| Throttling {
            periods: sum.periods.saturating_add(more.periods),
            throttled_periods: sum.throttled_periods.saturating_add(more.throttled_periods),
        }),
        has_free_threaded_python: runs().any(|run| run.has_free_threaded_python),
        ..Run::default()
    }
}

fn sum<'a, T: 'a>(parts: impl IntoIterator<Item = &'a &'a T>, field: fn(&T) -> u64) -> u64 {
    parts.into_iter().map(|part| field(part)).fold(0, u64::saturating_add)
}

fn grouped<'a, T, K: std::hash::Hash + Eq>(
    parts: impl Iterator<Item = &'a T>,
    key: fn(&'a T) -> K,
) -> impl Iterator<Item = Vec<&'a T>> {
    let mut groups = IndexMap::<K, Vec<&T>>::new();
    parts.for_each(|part| groups.entry(key(part)).or_default().push(part));
    groups.into_values()
}

fn health_of(all: Vec<&Health>) -> Option<Health> {
    let waits: Vec<_> = all.iter().filter_map(|health| health.waits.as_ref()).collect();
    let warnings: IndexSet<_> = all.iter().flat_map(|health| &health.warnings).collect();
    let events = grouped(all.iter().flat_map(|health| &health.events), |event| &event.name);
    (!all.is_empty()).then(|| Health {
        expected: sum(&all, |health| health.expected),
        taken: sum(&all, |health| health.taken),
        complete: sum(&all, |health| health.complete),
        truncated: sum(&all, |health| health.truncated),
        lost: sum(&all, |health| health.lost),
        walked_in_kernel: sum(&all, |health| health.walked_in_kernel),
        unwound_in_user_space: sum(&all, |health| health.unwound_in_user_space),
        throttled: sum(&all, |health| health.throttled),
        events: events.map(|runs| event_health(&runs)).collect(),
        waits: (!waits.is_empty())
            .then(|| WaitHealth { seen: sum(&waits, |waits| waits.seen), lost: sum(&waits, |waits| waits.lost) }),
        probes: all.iter().filter_map(|health| health.probes.clone()).reduce(ProbeHealth::plus),
        discarded_chains: all.iter().filter_map(|health| health.discarded_chains).reduce(u64::saturating_add),
        truncations: shortfalls(all.iter().flat_map(|health| &health.truncations)),
        unnamed: shortfalls(all.iter().flat_map(|health| &health.unnamed)),
        warnings: warnings.into_iter().take(MOST_WARNINGS).cloned().collect(),
    })
}

fn event_health(runs: &[&EventHealth]) -> EventHealth {
    let mean = |field: fn(&EventHealth) -> f64| {
        let weight = |run: &&EventHealth| run.taken.max(1) as f64;
        runs.iter().map(|run| field(run) * weight(run)).sum::<f64>() / runs.iter().map(weight).sum::<f64>()
    };
    EventHealth {
        name: runs[0].name.clone(),
        expected: sum(runs, |run| run.expected),
        taken: sum(runs, |run| run.taken),
        lost: sum(runs, |run| run.lost),
        throttled: sum(runs, |run| run.throttled),
        running_percent: mean(|run| run.running_percent),
        scale: mean(|run| run.scale),
    }
}

fn shortfalls<'a>(all: impl Iterator<Item = &'a Shortfall>) -> Vec<Shortfall> {
    let groups = grouped(all, |shortfall| (&shortfall.reason, &shortfall.module));
    let mut list: Vec<_> =
        groups.map(|group| Shortfall { samples: sum(&group, |part| part.samples), ..group[0].clone() }).collect();
    list.sort_by_key(|shortfall| std::cmp::Reverse(shortfall.samples));
    list
}
