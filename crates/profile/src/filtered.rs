//! A view as a profile of its own, for a recording that is to hold only what passes the filters.

use std::borrow::Cow;

use super::view::{Frames, Options, View};
use super::{AggregatedSample, Builder, Line, Location, Profile, Stack, Thread, TimedSample, Timeline, recount};

pub fn filtered<'a>(profile: &'a Profile, options: &Options) -> Cow<'a, Profile> {
    let Options { no_kernel, frames, .. } = options;
    // The interpreter's plumbing and the libraries' frames stay, so that later views can choose.
    let frames = if matches!(frames, Frames::Mixed | Frames::Own) { Frames::All } else { *frames };
    if !(options.has_filters() || *no_kernel || frames != Frames::All) {
        return Cow::Borrowed(profile);
    }
    let options = Options { frames, addresses: false, ..options.clone() };
    Cow::Owned(Profile { made_from: profile.runs(), ..part_of(profile, &options, |_| true) })
}

/// The recording as if only these threads had been its target.
pub fn of_threads(profile: &Profile, is_kept: impl Fn(&Thread) -> bool) -> Profile {
    let mut part = part_of(profile, &Options { frames: Frames::All, ..Options::default() }, is_kept);
    if let Some(mut health) = part.health.take() {
        recount(&mut health, &mut part);
        part.health = Some(health);
    }
    part
}

fn part_of(profile: &Profile, options: &Options, is_kept: impl Fn(&Thread) -> bool) -> Profile {
    let (view, mut builder, frames) = (View::new(profile, options), Builder::default(), options.frames);
    let frames_of = |aggregate: &AggregatedSample| {
        view.frames_of(aggregate).filter(|_| is_kept(&profile.threads[aggregate.thread as usize]))
    };
    let mut functions = vec![None; profile.functions.len()];
    for frame in profile.aggregates.iter().filter_map(frames_of).flatten() {
        functions[frame.function as usize]
            .get_or_insert_with(|| builder.function(view.function(frame.function).clone()));
    }
    let keep_location = |Location { address, lines }: &Location| {
        let lines =
            lines.iter().filter_map(|line| Some(Line { function: functions[line.function as usize]?, ..*line }));
        Some(Location { address: *address, lines: lines.collect() }).filter(|location| !location.lines.is_empty())
    };
    let locations: Vec<_> =
        profile.locations.iter().map(|location| Some(builder.location(keep_location(location)?))).collect();
    let mut keep = |aggregate: &AggregatedSample| {
        frames_of(aggregate)?;
        let locations = profile.stacks[aggregate.stack as usize]
            .locations
            .iter()
            .filter_map(|&location| locations[location as usize]);
        let Stack { native_truncated, python_truncated, .. } = profile.stacks[aggregate.stack as usize];
        let stack = Stack {
            locations: locations.collect(),
            native_truncated: native_truncated && frames != Frames::Python,
            python_truncated: python_truncated && frames != Frames::Native,
        };
        let (thread, stack) =
            (builder.thread(profile.threads[aggregate.thread as usize].clone()), builder.stack(stack));
        let labels = builder.labels(profile.label_set(aggregate));
        Some(builder.aggregate(AggregatedSample { thread, labels, stack, ..*aggregate }))
    };
    let aggregates: Vec<_> = profile.aggregates.iter().map(&mut keep).collect();
    let timed_samples = profile.timeline.timed_samples.iter().filter_map(|timed_sample| {
        Some(TimedSample { aggregate: aggregates[timed_sample.aggregate as usize]?, ..*timed_sample })
    });
    builder.finish(Profile {
        run: profile.run.clone(),
        health: profile.health.clone(),
        events: profile.events.clone(),
        timeline: Timeline { timed_samples: timed_samples.collect(), ..profile.timeline },
        markers: profile.markers.clone(),
        ..Profile::default()
    })
}
