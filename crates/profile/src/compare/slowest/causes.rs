//! Says what kind of time the slowest calls had more of, and at which of the user's lines.

use std::collections::BTreeMap;

use super::side::NOT_RECORDED;
use crate::labels::GC;
use crate::summary::Blamer;
use crate::view::{Options, View};
use crate::{Language, Profile, WaitKind};

const MOST_CAUSES: usize = 5;
/// Of what the slowest calls took longer. Any tenth that is picked for being slow has a little more of everything.
pub const SMALLEST_SHARE: f64 = 0.1;
/// Fewer samples on a CPU may have fallen into the slowest calls by chance.
const FEWEST_SAMPLES: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Running,
    Collecting,
    Waiting(WaitKind),
    NotRecorded,
}

pub struct Cause {
    pub activity: Activity,
    /// In seconds for each call.
    pub change: f64,
    /// `None` where no sample tells.
    pub place: Option<Place>,
}

/// Of the lines of a cause, the one that has most of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub name: String,
    pub file: String,
    pub short_path: String,
    /// 0 if it is not known.
    pub line: u32,
    /// The Python function that the line calls, or on a CPU any function.
    pub callee: Option<String>,
}

pub fn find(sides: [&Profile; 2], calls: [usize; 2], options: &Options) -> Vec<Cause> {
    // By activity and function: the samples of the slowest calls, and the change at each place.
    let mut groups = BTreeMap::<_, (u64, BTreeMap<Option<Place>, f64>)>::new();
    for ((profile, calls), sign) in sides.into_iter().zip(calls).zip([-1.0, 1.0]) {
        let view = View::new(profile, options);
        let blamer = Blamer::new(&view);
        for aggregate in profile.aggregates.iter().filter(|aggregate| view.frames_of(aggregate).is_some()) {
            let blame = blamer.blame(&profile.stacks[aggregate.stack as usize]);
            let blame = blame.filter(|blame| view.function(blame.line.function).name != NOT_RECORDED);
            let activity = match profile.wait_of(aggregate) {
                Some(kind) => Activity::Waiting(kind),
                None if blame.is_none() => Activity::NotRecorded,
                None if profile.label_values(aggregate, GC).next().is_some() => Activity::Collecting,
                None => Activity::Running,
            };
            let place = blame.map(|blame| {
                let (function, callee) =
                    (view.function(blame.line.function), blame.callee.map(|callee| view.function(callee)));
                let callee =
                    callee.filter(|callee| callee.language == Language::Python || activity == Activity::Running);
                Place {
                    name: function.name.clone(),
                    file: function.file.clone(),
                    short_path: view.short_path(blame.line.function).to_owned(),
                    line: blame.line.number,
                    callee: callee.map(|callee| callee.name.clone()),
                }
            });
            // These befall whichever function happens to run.
            let is_anywhere = matches!(
                activity,
                Activity::Collecting
                    | Activity::Waiting(WaitKind::Gil | WaitKind::Cpu | WaitKind::Quota | WaitKind::Loop)
            );
            let function =
                place.as_ref().filter(|_| !is_anywhere).map(|place| (place.name.clone(), place.file.clone()));
            let (samples, places) = groups.entry((activity, function)).or_default();
            *samples += if sign > 0.0 { aggregate.samples } else { 0 };
            *places.entry(place).or_default() += sign * aggregate.weight as f64 / 1e9 / calls as f64;
        }
    }
    let whole: f64 = groups.values().flat_map(|(_, places)| places.values()).sum();
    let mut causes = Vec::new();
    for ((activity, _), (samples, places)) in groups {
        let (change, is_sampled) =
            (places.values().sum(), matches!(activity, Activity::Running | Activity::Collecting));
        if change > SMALLEST_SHARE * whole.max(0.0) && (samples >= FEWEST_SAMPLES || !is_sampled) {
            let place = places.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).and_then(|(place, _)| place);
            causes.push(Cause { activity, change, place });
        }
    }
    causes.sort_by(|one, other| other.change.total_cmp(&one.change));
    causes.truncate(MOST_CAUSES);
    causes
}
