//! The facts and the health of several runs, as one.

use indexmap::{IndexMap, IndexSet};

use crate::profile::health::{EventHealth, Health, Shortfall, WaitHealth};
use crate::profile::{Profile, Run, Sources};

const MOST_LISTED: usize = 4;

/// Tags, variables and the command line are kept where all runs share them.
pub fn run_of(profiles: &[Profile]) -> Run {
    let runs = || profiles.iter().map(|profile| &profile.run);
    let list = |field: fn(&Run) -> &str| {
        let distinct: IndexSet<_> = runs().map(field).filter(|text| !text.is_empty()).collect();
        let listed = distinct.iter().copied().take(MOST_LISTED).collect::<Vec<_>>().join(", ");
        if distinct.len() > MOST_LISTED {
            format!("{listed} and {} more", distinct.len() - MOST_LISTED)
        } else {
            listed
        }
    };
    let first = &profiles[0].run;
    let has_one_command = runs().all(|run| run.command_line == first.command_line);
    Run {
        sources: Sources::merged(runs().map(|run| &run.sources)),
        started_unix_ns: runs().map(|run| run.started_unix_ns).filter(|&time| time != 0).min().unwrap_or(0),
        // The merged timeline has no gaps, and so keeps to no clock.
        started_monotonic_ns: 0,
        duration_seconds: runs().map(|run| run.duration_seconds).sum(),
        coverage: Run::joined_coverage(&Vec::from_iter(runs())),
        cpu_seconds: runs().map(|run| run.cpu_seconds).sum(),
        target: list(|run| &run.target),
        is_whole_command: runs().all(|run| run.is_whole_command),
        command_line: if has_one_command { first.command_line.clone() } else { Vec::new() },
        host: list(|run| &run.host),
        cpu: list(|run| &run.cpu),
        kernel: list(|run| &run.kernel),
        recorder: list(|run| &run.recorder),
        environment: (first.environment.clone().into_iter())
            .filter(|(name, value)| runs().all(|run| run.environment.get(name) == Some(value)))
            .collect(),
        tags: first.tags.iter().filter(|tag| runs().skip(1).all(|run| run.tags.contains(tag))).cloned().collect(),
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

pub fn health_of(profiles: &[Profile]) -> Option<Health> {
    let all: Vec<_> = profiles.iter().filter_map(|profile| profile.health.as_ref()).collect();
    let waits: Vec<_> = all.iter().filter_map(|health| health.waits.as_ref()).collect();
    let mut warnings: IndexSet<_> = all.iter().flat_map(|health| &health.warnings).cloned().collect();
    if all.len() < profiles.len() {
        warnings.insert(format!("the health covers only {} of the {} merged profiles", all.len(), profiles.len()));
    }
    let events = grouped(all.iter().flat_map(|health| &health.events), |event| &event.name);
    (!all.is_empty()).then(|| Health {
        expected: sum(&all, |health| health.expected),
        taken: sum(&all, |health| health.taken),
        complete: sum(&all, |health| health.complete),
        truncated: sum(&all, |health| health.truncated),
        lost: sum(&all, |health| health.lost),
        walked_in_kernel: sum(&all, |health| health.walked_in_kernel),
        finished_on_host: sum(&all, |health| health.finished_on_host),
        throttled: sum(&all, |health| health.throttled),
        events: events.map(|runs| event_health(&runs)).collect(),
        waits: (!waits.is_empty())
            .then(|| WaitHealth { seen: sum(&waits, |waits| waits.seen), lost: sum(&waits, |waits| waits.lost) }),
        truncations: shortfalls(all.iter().flat_map(|health| &health.truncations)),
        unnamed: shortfalls(all.iter().flat_map(|health| &health.unnamed)),
        warnings: warnings.into_iter().collect(),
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
