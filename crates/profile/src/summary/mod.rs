//! What a profile says at first sight: the user's lines that cost most, and anything else that is large.
//!
//! Each sample is put down to one place, so the places' shares add up to the whole, with those of start-up.

mod blame;
mod contention;
mod event_loop;
mod memory;
mod peers;
mod remarks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::blame::{Blame, Blamer};
pub use self::contention::GilContention;
pub use self::event_loop::Stalls;
pub use self::peers::OddPeer;
pub use self::remarks::Remark;
use super::view::View;
use super::{AggregatedSample, Line, Role, WaitKind};

const MOST_PLACES: usize = 5;
/// Among this many, a place whose memory keeps growing is listed whatever its share.
const MOST_GROWING_PLACES: usize = 12;
/// A place with less than this share is not listed.
const SMALLEST_SHARE: f64 = 0.01;
/// A kind of wait with this share has its costliest place listed, however many others cost more.
const LARGE_WAIT_SHARE: f64 = 0.05;

/// All weights are in the unit of the view's event.
pub struct Summary {
    /// What the shares are of. Idle threads are no part of it.
    pub whole: u64,
    /// The time of each kind of wait, and with `None` that on a CPU. Largest first; empty if no waits were recorded.
    pub activities: Vec<(Option<WaitKind>, u64)>,
    /// Costliest first, but for memory that keeps growing, which goes before all else.
    pub places: Vec<Place>,
    pub remarks: Vec<Remark>,
}

/// A line of the user's own code, or a function where a stack has none.
pub struct Place {
    pub line: Line,
    pub wait: Option<WaitKind>,
    pub weight: u64,
    /// The function that it calls for at least half of that weight, with that part.
    pub callee: Option<(u32, u64)>,
    /// Those of its costliest stack, innermost first.
    pub callers: Vec<u32>,
    /// In bytes a second, for retained memory that keeps growing.
    pub growth: Option<f64>,
}

struct Blamed<'a> {
    aggregate: &'a AggregatedSample,
    /// Among the profile's aggregates.
    index: u32,
    blame: Blame,
    wait: Option<WaitKind>,
    /// It waits as a thread does that has no work.
    is_parked: bool,
}

impl Summary {
    pub fn new(view: &View<'_>) -> Self {
        let blamer = Blamer::new(view);
        let (samples, idle) = set_idle_aside(blame_samples(view, &blamer, &parts_of_shown(view)));
        let whole = weight_of(&samples);
        let has_waits = samples.iter().any(|sample| sample.wait.is_some());
        let activities =
            if has_waits { ranked(samples.iter().map(|sample| (sample.wait, sample))) } else { Vec::new() };
        let (start_up, work): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.blame.is_start_up);
        let mut places = costliest_places(view, &blamer, &work, whole);
        if view.event.role.is_memory() {
            let arenas = memory::arenas(view, &work);
            if let Some(Remark::Arenas { growing: Some(line), .. }) = arenas {
                // This line surely leaks, whereas another may only have been the first to need each arena.
                places.sort_by_key(|place| place.line != line || (place.weight as f64) < SMALLEST_SHARE * whole as f64);
            }
            let remarks = [
                remarks::start_up(view, &start_up, whole),
                arenas,
                memory::peak(view, &blamer, whole),
                memory::resident(view),
            ];
            return Self { whole, activities, places, remarks: remarks.into_iter().flatten().collect() };
        }
        let remarks = [
            remarks::mostly_waiting(view),
            event_loop::stalls(view, &blamer),
            peers::odd_one(view, &work),
            contention::gil(view, &blamer, &samples, whole),
            contention::quota(view),
            contention::crowded_cpus(&samples, whole),
            remarks::collector(view, &work, whole),
            remarks::spread(&work, &places),
            remarks::start_up(view, &start_up, whole),
            remarks::kernel(view, &work, whole),
            remarks::idle(&idle),
            event_loop::hidden_tasks(view),
            remarks::few_samples(view, &samples),
        ];
        Self { whole, activities, places, remarks: remarks.into_iter().flatten().collect() }
    }
}

fn weight_of<'a>(samples: impl IntoIterator<Item = &'a Blamed<'a>>) -> u64 {
    samples.into_iter().fold(0, |sum, sample| sum.saturating_add(sample.aggregate.weight))
}

/// Adds up the samples' weights by their keys. The largest comes first.
fn ranked<'a, K: Ord>(samples: impl Iterator<Item = (K, &'a Blamed<'a>)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, sample) in samples {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(sample.aggregate.weight);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|&(_, weight)| Reverse(weight));
    sums
}

/// Groups the samples by their lines, and those with no line by their functions. The costliest comes first.
/// A comprehension or a lambda is a function of its own, but shares its line with the code around it.
fn ranked_lines<'a>(view: &View<'_>, samples: impl Iterator<Item = &'a Blamed<'a>>) -> Vec<(u64, Vec<&'a Blamed<'a>>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        let Line { function, number } = sample.blame.line;
        let place = if number == 0 { Err(function) } else { Ok(view.function(function).file.as_str()) };
        groups.entry((number, place)).or_default().push(sample);
    }
    let mut groups: Vec<_> = groups.into_values().map(|group| (weight_of(group.iter().copied()), group)).collect();
    groups.sort_by_key(|&(weight, _)| Reverse(weight));
    groups
}

/// Wall time is read from the two events that it is the sum of, since only they tell a wait from work.
fn parts_of_shown(view: &View<'_>) -> Vec<u32> {
    let event_with = |role| view.profile.events.iter().position(|event| event.role == role).map(|index| index as u32);
    match (view.event.role, event_with(Role::OffCpu), event_with(Role::CpuTime)) {
        (Role::Wall, Some(waits), Some(running)) => vec![waits, running],
        _ => vec![view.event_index],
    }
}

fn blame_samples<'a>(view: &View<'_>, blamer: &Blamer<'a>, events: &[u32]) -> Vec<Blamed<'a>> {
    let profile = blamer.profile;
    let blame = |(aggregate, index): (&'a AggregatedSample, u32)| {
        view.frames_of(aggregate)?;
        let stack = &profile.stacks[aggregate.stack as usize];
        let from_stack = || WaitKind::of(profile.lines_of(stack).map(|line| view.function(line.function)));
        let wait = match profile.events[aggregate.event as usize].role {
            Role::OffCpu => Some(profile.wait_of(aggregate).unwrap_or_else(from_stack)),
            Role::Tasks | Role::LoopStall => profile.wait_of(aggregate),
            _ => None,
        };
        let blame = blamer.blame(stack)?;
        let accepts = || profile.lines_of(stack).any(|line| view.function(line.function).name.ends_with("_accept"));
        let awaits_work = match wait {
            Some(WaitKind::Lock | WaitKind::Poll | WaitKind::Sleep | WaitKind::Pipe | WaitKind::Await) => true,
            Some(WaitKind::Network) => accepts(),
            _ => false,
        };
        let is_stall = profile.events[aggregate.event as usize].role == Role::LoopStall;
        let is_idle = awaits_work && !blame.is_own || wait == Some(WaitKind::Poll) && blame.is_in_event_loop;
        // The tasks that a task awaits have the same time, on more telling lines.
        let is_parked = is_idle && !is_stall || wait == Some(WaitKind::Task);
        Some(Blamed { aggregate, index, wait, is_parked, blame })
    };
    let wanted = profile
        .aggregates
        .iter()
        .zip(0..)
        .filter(|(aggregate, _)| events.contains(&aggregate.event) && aggregate.weight > 0);
    wanted.filter_map(blame).collect()
}

/// A pool's thread that has no work waits for some, with none of the user's code on its stack.
/// In a program with no such code at all, any wait looks like that, so there the thread must also hardly have run.
fn set_idle_aside(samples: Vec<Blamed<'_>>) -> (Vec<Blamed<'_>>, Vec<Blamed<'_>>) {
    const BUSY_SHARE: u64 = 100;
    let is_parked = |sample: &Blamed<'_>| sample.is_parked;
    if !samples.iter().any(is_parked) || samples.iter().all(is_parked) {
        return (samples, Vec::new());
    }
    let mut busy_threads = FxHashSet::default();
    if !samples.iter().any(|sample| sample.blame.is_own) {
        let by_thread = samples.iter().map(|sample| (sample.aggregate.thread, sample));
        let whole: FxHashMap<_, _> = ranked(by_thread.clone()).into_iter().collect();
        let at_work = ranked(by_thread.filter(|(_, sample)| !is_parked(sample)));
        busy_threads
            .extend(at_work.iter().filter(|(thread, weight)| *weight > whole[thread] / BUSY_SHARE).map(|pair| pair.0));
    }
    samples.into_iter().partition(|sample| !is_parked(sample) || busy_threads.contains(&sample.aggregate.thread))
}

fn costliest_places(view: &View<'_>, blamer: &Blamer<'_>, samples: &[&Blamed<'_>], whole: u64) -> Vec<Place> {
    let kinds: BTreeSet<_> = samples.iter().map(|sample| sample.wait).collect();
    let of_kind = |wait| ranked_lines(view, samples.iter().copied().filter(move |sample| sample.wait == wait));
    let mut groups: Vec<_> = kinds.into_iter().flat_map(of_kind).collect();
    groups.sort_by_key(|&(weight, _)| Reverse(weight));

    let is_share = |weight: u64, share: f64| weight as f64 >= share * whole as f64;
    let mut unlisted_waits = ranked(samples.iter().filter_map(|&sample| Some((sample.wait?, sample))));
    unlisted_waits.retain(|&(_, weight)| is_share(weight, LARGE_WAIT_SHARE));
    let mut places = Vec::new();
    for (rank, (weight, group)) in groups.into_iter().enumerate() {
        let is_first_of_its_kind = unlisted_waits.extract_if(.., |(kind, _)| Some(*kind) == group[0].wait).count() > 0;
        let growth = (rank < MOST_GROWING_PLACES).then(|| memory::growth(view, &group)).flatten();
        let is_large = rank == 0 || rank < MOST_PLACES && is_share(weight, SMALLEST_SHARE);
        if is_large || is_first_of_its_kind || growth.is_some() {
            places.push(Place { growth, ..place_of(blamer, &group, weight) });
        }
    }
    places.sort_by_key(|place| place.growth.is_none());
    places
}

fn place_of(blamer: &Blamer<'_>, group: &[&Blamed<'_>], weight: u64) -> Place {
    let (function, _) = ranked(group.iter().map(|&sample| (sample.blame.line.function, sample)))[0];
    let of_function = group.iter().filter(|sample| sample.blame.line.function == function);
    let costliest = of_function.max_by_key(|sample| sample.aggregate.weight).expect("the function came from the group");
    let callees = ranked(group.iter().filter_map(|&sample| Some((sample.blame.callee?, sample))));
    Place {
        line: costliest.blame.line,
        wait: costliest.wait,
        weight,
        callee: callees.first().copied().filter(|&(_, part)| part >= weight.div_ceil(2)),
        callers: blamer.callers(&blamer.profile.stacks[costliest.aggregate.stack as usize], function),
        growth: None,
    }
}
