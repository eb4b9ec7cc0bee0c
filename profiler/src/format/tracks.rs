//! A view's samples thread by thread, in order of time or added up.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::labels::{Kind, Labeller, Labels, NO_FRAMES, TRUNCATED, clipped};
use crate::profile::view::{Frame, View};
use crate::profile::{Tally, Thread};

/// Labels from the root; at least one.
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
    pub labels: Labels,
    /// By label, the first frame that had it.
    pub frames: FxHashMap<u32, Frame>,
    /// By tally; `None` if it is of another event, or filtered out.
    paths: Vec<Option<Path>>,
}

impl<'a> Tracks<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let (mut labels, mut labeller, mut frames) = (Labels::default(), Labeller::new(view), FxHashMap::default());
        let mut by_stack: Vec<Option<Path>> = vec![None; view.profile.stacks.len()];
        let path_of = |tally: &Tally| {
            let shown = view.frames_of(tally).filter(|_| view.is_of_event(tally))?;
            let path = by_stack[tally.stack as usize].get_or_insert_with(|| {
                let mut path = Vec::from_iter(view.is_truncated(tally).then(|| labels.add(TRUNCATED, Kind::Unknown)));
                for &frame in shown {
                    let label = labeller.label(frame, &mut labels);
                    frames.entry(label).or_insert(frame);
                    path.push(label);
                }
                if path.is_empty() {
                    path.push(labels.add(NO_FRAMES, Kind::Unknown));
                }
                path.into()
            });
            Some(path.clone())
        };
        let paths = view.profile.tallies.iter().map(path_of).collect();
        Self { view, labels, frames, paths }
    }

    /// Each thread's distinct stacks, in the order of their labels.
    pub fn added_up(&self) -> Vec<Track<'a>> {
        let tallies = self.view.profile.tallies.iter().zip(&self.paths).filter(|(_, path)| path.is_some());
        let mut tracks = self.by_thread(
            tallies.map(|(tally, path)| (tally, Sample { time_ns: 0, weight: tally.weight, path: path.clone() })),
        );
        for track in &mut tracks {
            track.samples.sort_by(|left, right| {
                let [left, right] = [left, right].map(|sample| sample.path.as_deref().unwrap_or_default());
                match left.iter().zip(right).find(|(left, right)| left != right) {
                    Some((&left, &right)) => self.labels.get(left).cmp(self.labels.get(right)),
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

    /// `None` if the timeline lacks samples. Unless it was thinned, the weights add up to the tallies'.
    pub fn in_order_of_time(&self) -> Option<Vec<Track<'a>>> {
        let (tallies, timeline) = (&self.view.profile.tallies, &self.view.profile.timeline);
        let moments =
            || timeline.moments.iter().filter(|moment| self.view.is_of_event(&tallies[moment.tally as usize]));
        moments().next()?;
        // By tally, the moments yet to come and the weight that is left for them.
        let mut left: Vec<(u64, u64)> = vec![(0, 0); tallies.len()];
        for moment in moments() {
            let (count, weight) = &mut left[moment.tally as usize];
            (*count, *weight) = (*count + 1, weight.saturating_add(moment.weight));
        }
        // A multiplexed event's weights were scaled, and each was rounded by itself.
        for (tally, (count, weight)) in tallies.iter().zip(&mut left) {
            if !timeline.overflowed && self.view.is_of_event(tally) && tally.weight.abs_diff(*weight) > *count {
                return None;
            }
            *weight = tally.weight;
        }
        Some(self.by_thread(moments().map(|moment| {
            let index = moment.tally as usize;
            let (count, rest) = &mut left[index];
            let weight = match *count {
                _ if timeline.overflowed => moment.weight,
                1 => *rest,
                _ => moment.weight.min(*rest),
            };
            (*count, *rest) = (*count - 1, rest.saturating_sub(weight));
            (&tallies[index], Sample { time_ns: moment.time_ns, weight, path: self.paths[index].clone() })
        })))
    }

    /// A thread that was renamed, as by `exec`, stays one track.
    fn by_thread<'t>(&self, samples: impl Iterator<Item = (&'t Tally, Sample)>) -> Vec<Track<'a>> {
        let mut tracks = IndexMap::<_, Track<'a>, FxBuildHasher>::default();
        for (tally, sample) in samples.filter(|(_, sample)| sample.weight > 0) {
            let thread = &self.view.profile.threads[tally.thread as usize];
            let key = (thread.pid, thread.tid, (thread.tid == 0).then_some(tally.thread));
            let track = tracks.entry(key).or_insert(Track { thread, samples: Vec::new() });
            track.thread = thread;
            track.samples.push(sample);
        }
        tracks.sort_unstable_keys();
        tracks.into_values().filter(|track| track.shown().next().is_some()).collect()
    }
}
