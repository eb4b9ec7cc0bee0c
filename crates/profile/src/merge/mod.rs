//! Adds up profiles of the same events.

mod facts;
mod levels;
mod timeline;

use anyhow::{Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use self::facts::Facts;
use self::levels::{Level, Levels};
use super::markers::Markers;
use super::{AggregatedSample, Builder, CallGraph, Edge, Event, Node, Profile};
use crate::intern::{Interner, intern};

/// Later threads are told apart by name alone, or memory would grow with every short-lived one.
const MOST_THREADS_WITH_IDS: usize = 8192;

/// The sums for each caller, event and function. A node has no caller.
type Figures = IndexMap<(Option<u32>, u32, u32), Node, FxBuildHasher>;

/// Says why two profiles cannot be added up or compared.
pub fn check_alike(left: &Profile, right: &Profile) -> Result<()> {
    let have_no_unit = [left, right].map(|profile| fineness(&profile.events).is_some());
    ensure!(
        have_no_unit[0] == have_no_unit[1],
        "one measures {}, and folded stacks do not say what their counts are; \
         give recordings alone, or convert them all to .folded",
        measures(if have_no_unit[0] { right } else { left })
    );
    let [left_events, right_events] = [left, right].map(|profile| without_derived(&profile.events));
    if !have_no_unit[0] && (left_events.len() != right_events.len() || places_of(&right_events, &left_events).is_none())
    {
        bail!(
            "one measures {} and the other {}; give only profiles of the same events in the same units",
            measures(left),
            measures(right)
        );
    }
    ensure!(
        left.call_graph.is_some() == right.call_graph.is_some(),
        "one holds stacks and the other only callers, as pstats and Callgrind files do; give one kind alone"
    );
    Ok(())
}

/// The events are in the first profile's order. The runs follow one another in the timeline.
pub fn merge(mut profiles: Vec<Profile>) -> Result<Profile> {
    if let Some(unit) = finest_unit(profiles.iter()) {
        profiles.iter_mut().for_each(|profile| use_unit(profile, &unit));
    }
    let events = events_of(profiles.iter());
    profiles.sort_by_key(|profile| profile.run.started_unix_ns);
    merge_in_order(events, profiles.into_iter().map(Ok))
}

/// The first profile's events, and the derived ones that only later ones have.
pub fn events_of<'a>(mut profiles: impl Iterator<Item = &'a Profile>) -> Vec<Event> {
    let mut events = profiles.next().map(|first| first.events.clone()).unwrap_or_default();
    for event in profiles.flat_map(|profile| &profile.events).filter(|event| event.role.is_derived()) {
        if !events.contains(event) {
            events.push(event.clone());
        }
    }
    events
}

fn without_derived(events: &[Event]) -> Vec<Event> {
    events.iter().filter(|event| !event.role.is_derived()).cloned().collect()
}

/// Takes one profile at a time, so that memory follows the distinct stacks and not the number of profiles.
pub fn merge_in_order(events: Vec<Event>, profiles: impl ExactSizeIterator<Item = Result<Profile>>) -> Result<Profile> {
    let (count, mut profiles) = (profiles.len(), profiles);
    let first = profiles.next().ok_or_else(|| anyhow!("there is no profile to merge"))??;
    if count == 1 {
        return Ok(first);
    }
    let outline =
        Profile { events, call_graph: first.call_graph.as_ref().map(|_| CallGraph::default()), ..Profile::default() };
    let (mut builder, mut axis, mut markers) =
        (Builder::default(), timeline::Axis::new(&outline.events), Markers::default());
    let (mut facts, mut figures, mut levels) = (Facts::default(), Figures::default(), Levels::default());
    for profile in std::iter::once(Ok(first)).chain(profiles) {
        let mut profile = profile?;
        check_alike(&outline, &profile)?;
        for lacking in outline.events.iter().filter(|event| event.role.is_derived() && !profile.events.contains(event))
        {
            let warning = format!("{} leaves out the runs that an earlier version recorded", lacking.name);
            profile.health.iter_mut().for_each(|health| health.warnings.push(warning.clone()));
        }
        facts.add(&mut profile);
        let places = places_of(&profile.events, &outline.events).unwrap_or_default();
        let level = Level::take_from(&mut profile);
        let (functions, aggregates) = add_parts(&mut profile, &places, &mut builder, MOST_THREADS_WITH_IDS);
        level.into_iter().for_each(|level| levels.add(level, &aggregates));
        profile.call_graph.iter().for_each(|graph| add_graph(graph, &places, &functions, &mut figures));
        let merged =
            |aggregate: usize| (places[profile.aggregates[aggregate].event as usize] as u8, aggregates[aggregate]);
        markers.append(profile.markers, axis.end_ns);
        axis.append(&profile.timeline, profile.run.duration_seconds, merged);
    }
    let (run, health) = facts.finish();
    let call_graph = outline.call_graph.as_ref().map(|_| graph_of(figures));
    let mut merged = builder.finish(Profile { run, health, timeline: axis.finish(), markers, call_graph, ..outline });
    levels.put_into(&mut merged);
    merged.check_totals().map(|()| merged)
}

/// Stores equal parts once, and orders the aggregates as reading a recording does. Views round a running
/// sum, so a profile shows the same figures as its own file only in this form.
pub fn tidied(mut profile: Profile) -> Profile {
    let (mut builder, events) = (Builder::default(), Vec::from_iter(0..profile.events.len() as u32));
    let (_, merged_into) = add_parts(&mut profile, &events, &mut builder, usize::MAX);
    let mut profile = builder.finish(profile);
    let mut samples = Interner::default();
    let keyed = profile
        .aggregates
        .iter()
        .zip(0..)
        .map(|(aggregate, at)| (intern(&mut samples, &(aggregate.thread, aggregate.labels, aggregate.stack)), at));
    let mut order: Vec<(u32, usize)> = keyed.collect();
    order.sort_unstable();
    let mut moved_to = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&(_, from), to)| moved_to[from] = to);
    profile.aggregates = order.iter().map(|&(_, from)| profile.aggregates[from]).collect();
    for timed_sample in &mut profile.timeline.timed_samples {
        timed_sample.aggregate = moved_to[merged_into[timed_sample.aggregate as usize] as usize];
    }
    profile
}

fn measures(profile: &Profile) -> String {
    let describe = |event: &Event| format!("{} ({})", event.name, event.unit);
    profile.events.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// For counts with no unit, how many times over they were multiplied by 1000 to make them whole.
fn fineness(events: &[Event]) -> Option<u32> {
    let [event] = events else { return None };
    let position = Event::UNKNOWN_UNITS.iter().position(|unit| *unit == event.unit);
    position.filter(|_| event.name == Event::UNKNOWN_NAME).map(|position| position as u32)
}

/// Of the counts with no unit, the event with the most decimals.
pub fn finest_unit<'a>(profiles: impl Iterator<Item = &'a Profile>) -> Option<Event> {
    let finest = profiles.filter_map(|profile| Some((fineness(&profile.events)?, &profile.events[0])));
    finest.max_by_key(|pair| pair.0).map(|pair| pair.1.clone())
}

/// Gives counts with no unit the decimals of `finest`.
pub fn use_unit(profile: &mut Profile, finest: &Event) {
    let Some((own, wanted)) = fineness(&profile.events).zip(fineness(std::slice::from_ref(finest))) else { return };
    let factor = 1000u64.pow(wanted.saturating_sub(own));
    for aggregate in &mut profile.aggregates {
        (aggregate.samples, aggregate.weight) =
            (aggregate.samples.saturating_mul(factor), aggregate.weight.saturating_mul(factor));
    }
    profile.events = vec![finest.clone()];
}

/// Where each of `events` is in `among`, if all are there.
fn places_of(events: &[Event], among: &[Event]) -> Option<Vec<u32>> {
    let mut free: Vec<_> = among.iter().zip(0..).collect();
    let place = |event: &Event| {
        let found = free.iter().position(|(other, _)| other.is_called(&event.name) && other.unit == event.unit)?;
        Some(free.remove(found).1)
    };
    events.iter().map(place).collect()
}

/// Gives the new indexes of the profile's functions and aggregates.
fn add_parts(
    profile: &mut Profile,
    events: &[u32],
    builder: &mut Builder,
    most_threads: usize,
) -> (Vec<u32>, Vec<u32>) {
    let functions: Vec<_> = profile.functions.drain(..).map(|function| builder.function(function)).collect();
    let locations = profile.locations.drain(..).map(|mut location| {
        location.lines.iter_mut().for_each(|line| line.function = functions[line.function as usize]);
        builder.location(location)
    });
    let locations: Vec<_> = locations.collect();
    let stacks = profile.stacks.drain(..).map(|mut stack| {
        stack.locations.iter_mut().for_each(|location| *location = locations[*location as usize]);
        builder.stack(stack)
    });
    let stacks: Vec<_> = stacks.collect();
    let threads: Vec<_> = profile.threads.drain(..).map(|thread| builder.thread_within(most_threads, thread)).collect();
    let label_sets: Vec<_> = profile.label_sets.drain(..).map(|set| builder.labels(&set)).collect();
    let aggregates = profile.aggregates.iter().map(|aggregate| {
        let labels = aggregate.labels.and_then(|set| label_sets[set as usize]);
        let (thread, stack) = (threads[aggregate.thread as usize], stacks[aggregate.stack as usize]);
        builder.aggregate(AggregatedSample {
            event: events[aggregate.event as usize],
            thread,
            labels,
            stack,
            ..*aggregate
        })
    });
    (functions, aggregates.collect())
}

fn add_graph(graph: &CallGraph, events: &[u32], functions: &[u32], figures: &mut Figures) {
    let edges = graph.edges.iter().map(|edge| (Some(functions[edge.caller as usize]), &edge.callee));
    for (caller, node) in graph.nodes.iter().map(|node| (None, node)).chain(edges) {
        let (event, function) = (events[node.event as usize], functions[node.function as usize]);
        figures.entry((caller, event, function)).or_insert(Node::empty(event, function)).add(node);
    }
}

fn graph_of(figures: Figures) -> CallGraph {
    let mut graph = CallGraph::default();
    for ((caller, ..), node) in figures {
        match caller {
            Some(caller) => graph.edges.push(Edge { caller, callee: node }),
            None => graph.nodes.push(node),
        }
    }
    graph
}

#[cfg(test)]
mod tests;
