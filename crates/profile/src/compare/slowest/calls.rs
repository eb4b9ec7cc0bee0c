//! Finds each call of a span or traced function among a recording's markers.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;

use crate::markers::{CALL, COROUTINE, Markers, SPAN, Shape, Subject, Turn};

pub struct Call<'a> {
    pub subject: &'a Subject,
    pub tid: u32,
    pub start_ns: u64,
    pub length_ns: u64,
    /// Empty if it had its thread all the time.
    pub turns: &'a [Turn],
}

fn is_timed(subject: &&Subject) -> bool {
    [SPAN, CALL, COROUTINE].contains(&subject.category.as_str())
}

/// Also gives how many calls were made, some of which may no longer be among the markers.
pub fn named<'a>(markers: &'a Markers, name: &str) -> Result<(Vec<Call<'a>>, u64)> {
    let mut calls = Vec::new();
    for marker in &markers.list {
        let (subject, track) = (&markers.subjects[marker.subject as usize], &markers.tracks[marker.track as usize]);
        if let (Shape::Slice(length_ns), true) = (marker.shape, is_timed(&subject) && subject.name == name) {
            ensure!(
                !track.is_task || subject.category == CALL || !marker.turns.is_empty(),
                "the recording does not say when each call of {name} had its event loop; record it again"
            );
            calls.push(Call { subject, tid: track.tid, start_ns: marker.time_ns, length_ns, turns: &marker.turns });
        }
    }
    let is_named = |&(subject, _): &&(u32, _)| markers.subjects[*subject as usize].name == name;
    let spreads = markers.durations.iter().filter(is_named).map(|(_, durations)| durations.spread());
    let Some(counted) = spreads.map(|spread| Some(u128::from(spread?.calls))).sum::<Option<u128>>() else {
        bail!("{name} is a generator, whose steps do not make one call; put a span around the loop over it")
    };
    // Each step of a coroutine has a marker of its own, beside that of the whole call.
    let coroutines = calls.iter().filter(|call| call.subject.category == COROUTINE);
    let steps = coroutines.flat_map(|call| call.turns.iter().map(|turn| (call.tid, call.start_ns + turn.start_ns)));
    let steps: FxHashSet<_> = steps.collect();
    calls.retain(|call| call.subject.category != CALL || !steps.contains(&(call.tid, call.start_ns)));
    Ok((calls, counted.try_into().unwrap_or(u64::MAX)))
}

/// A method may be given without its class, and a request without its method, where that is not ambiguous.
pub fn full_name<'a>(markers: &'a Markers, given: &str) -> Result<&'a str> {
    const MOST_LISTED: usize = 10;
    let names: BTreeSet<_> = markers.subjects.iter().filter(is_timed).map(|subject| subject.name.as_str()).collect();
    let fits = |name: &&str| name.strip_suffix(given).is_some_and(|start| start.ends_with(['.', ' ']));
    match (names.get(given), &Vec::from_iter(names.iter().copied().filter(fits))[..]) {
        (Some(name), _) | (None, [name]) => Ok(name),
        _ if names.is_empty() => bail!(
            "the recording has no spans or traced calls; mark them with the Python package's span, trace or middleware"
        ),
        _ => {
            let listed = Vec::from_iter(names.iter().copied().take(MOST_LISTED)).join(", ");
            let more = if names.len() > MOST_LISTED { ", and more that `sampler report --traced` lists" } else { "" };
            bail!("no span or traced function is called {given}; give one of {listed}{more}")
        }
    }
}
