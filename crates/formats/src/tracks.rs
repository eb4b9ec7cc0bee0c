//! A view's samples thread by thread, in order of time or added up.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sampler_profile::view::{Frame, View};
use sampler_profile::{AggregatedSample, Role, Thread};

use super::display_names::{DisplayNames, FrameNames, Kind, NO_FRAMES, TRUNCATED, clipped};

/// Names from the root; at least one.
pub type Path = Rc<[u32]>;

pub struct Sample {
    /// 0 where samples are added up.
    pub time_ns: u64,
    /// In the event's own unit.
    pub weight: u64,
    /// `None` if it is filtered out. Only samples in order of time can be.
    pub path: Option<Path>,
}

pub struct Track<'a> {
    /// With the last names that it had.
    pub thread: &'a Thread,
    pub samples: Vec<Sample>,
}

impl Track<'_> {
    pub fn shown(&self) -> impl Iterator<Item = (&[u32], u64)> {
        self.samples.iter().filter_map(|sample| Some((sample.path.as_deref()?, sample.weight)))
    }

    pub fn total(&self) -> u64 {
        self.shown().fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }

    pub fn process_name(&self) -> String {
        clipped(if self.thread.process_name.is_empty() { "profile" } else { &self.thread.process_name })
    }

    pub fn thread_name(&self) -> String {
        if self.thread.name.is_empty() { self.process_name() } else { clipped(&self.thread.name) }
    }
}

pub struct Tracks<'a> {
    view: &'a View<'a>,
    pub display_names: DisplayNames,
    /// By name, the first frame that had it.
    pub frames: FxHashMap<u32, Frame>,
    /// By aggregate; `None` if it is of another event, or filtered out.
    paths: Vec<Option<Path>>,
}

impl<'a> Tracks<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let (mut display_names, mut frame_names, mut frames) =
            (DisplayNames::default(), FrameNames::new(view), FxHashMap::default());
        let mut by_stack: Vec<Option<Path>> = vec![None; view.profile.stacks.len()];
        let path_of = |aggregate: &AggregatedSample| {
            let shown = view.frames_of(aggregate).filter(|_| view.is_of_event(aggregate))?;
            let path = by_stack[aggregate.stack as usize].get_or_insert_with(|| {
                let mut path = Vec::new();
                for &frame in shown {
                    let display_name = frame_names.index_of(frame, &mut display_names);
                    frames.entry(display_name).or_insert(frame);
                    path.push(display_name);
                }
                if view.is_truncated(aggregate) {
                    path.insert(view.label_frames(shown), display_names.add(TRUNCATED, Kind::Unknown));
                }
                if path.is_empty() {
                    path.push(display_names.add(NO_FRAMES, Kind::Unknown));
                }
                path.into()
            });
            Some(path.clone())
        };
        let paths = view.profile.aggregates.iter().map(path_of).collect();
        Self { view, display_names, frames, paths }
    }

    /// Each thread's distinct stacks, in the order of their names.
    pub fn added_up(&self) -> Vec<Track<'a>> {
        let aggregates = self.view.profile.aggregates.iter().zip(&self.paths).filter(|(_, path)| path.is_some());
        let mut tracks =
            self.by_thread(aggregates.map(|(aggregate, path)| {
                (aggregate, Sample { time_ns: 0, weight: aggregate.weight, path: path.clone() })
            }));
        for track in &mut tracks {
            track.samples.sort_by(|left, right| {
                let [left, right] = [left, right].map(|sample| sample.path.as_deref().unwrap_or_default());
                match left.iter().zip(right).find(|(left, right)| left != right) {
                    Some((&left, &right)) => self.display_names.get(left).cmp(self.display_names.get(right)),
                    None => left.len().cmp(&right.len()),
                }
            });
            track.samples.dedup_by(|next, kept| {
                let is_same = next.path == kept.path;
                kept.weight = kept.weight.saturating_add(if is_same { next.weight } else { 0 });
                is_same
            });
        }
        tracks
    }

    /// `None` if the timeline lacks samples, or has those of tasks, which overlap on their thread.
    /// Unless it was subsampled, the weights add up to the aggregates'.
    pub fn in_order_of_time(&self) -> Option<Vec<Track<'a>>> {
        let (aggregates, timeline) = (&self.view.profile.aggregates, &self.view.profile.timeline);
        let timed_samples = || {
            timeline
                .timed_samples
                .iter()
                .filter(|timed_sample| self.view.is_of_event(&aggregates[timed_sample.aggregate as usize]))
        };
        timed_samples().next().filter(|_| self.view.event.role != Role::Tasks)?;
        // By aggregate, the timed samples yet to come and the weight that is left for them.
        let mut left: Vec<(u64, u64)> = vec![(0, 0); aggregates.len()];
        for timed_sample in timed_samples() {
            let (count, weight) = &mut left[timed_sample.aggregate as usize];
            (*count, *weight) = (*count + 1, weight.saturating_add(timed_sample.weight));
        }
        // A multiplexed event's weights were scaled, and each was rounded by itself.
        for (aggregate, (count, weight)) in aggregates.iter().zip(&mut left) {
            if !timeline.overflowed && self.view.is_of_event(aggregate) && aggregate.weight.abs_diff(*weight) > *count {
                return None;
            }
            *weight = aggregate.weight;
        }
        Some(self.by_thread(timed_samples().map(|timed_sample| {
            let index = timed_sample.aggregate as usize;
            let (count, rest) = &mut left[index];
            let weight = match *count {
                _ if timeline.overflowed => timed_sample.weight,
                1 => *rest,
                _ => timed_sample.weight.min(*rest),
            };
            (*count, *rest) = (*count - 1, rest.saturating_sub(weight));
            (&aggregates[index], Sample { time_ns: timed_sample.time_ns, weight, path: self.paths[index].clone() })
        })))
    }

    /// A thread that was renamed, as by `exec`, stays one track.
    fn by_thread<'t>(&self, samples: impl Iterator<Item = (&'t AggregatedSample, Sample)>) -> Vec<Track<'a>> {
        let mut tracks = IndexMap::<_, Track<'a>, FxBuildHasher>::default();
        for (aggregate, sample) in samples.filter(|(_, sample)| sample.weight > 0) {
            let thread = &self.view.profile.threads[aggregate.thread as usize];
            let key = (thread.pid, thread.tid, (thread.tid == 0).then_some(aggregate.thread));
            let track = tracks.entry(key).or_insert(Track { thread, samples: Vec::new() });
            track.thread = thread;
            track.samples.push(sample);
        }
        tracks.sort_unstable_keys();
        tracks.into_values().filter(|track| track.shown().next().is_some()).collect()
    }
}
