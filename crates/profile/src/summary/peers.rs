//! Finds the one among a job's ranks, or among a pool's workers, that has much more to do than the others.

use std::collections::BTreeMap;

use super::{Blamed, Remark, ranked, ranked_lines, weight_of};
use crate::labels::{PID, RANK};
use crate::view::View;
use crate::{Language, Line};

/// Parts of the names of functions that spin while they wait for other processes, or for a GPU that does.
const SPINNING: [&str; 9] = [
    "nccl",
    "gloo::",
    "MPI_",
    "opal_progress",
    "ucp_worker_progress",
    "StreamSynchronize",
    "DeviceSynchronize",
    "CtxSynchronize",
    "sched_yield",
];
const FEWEST_SAMPLES: u64 = 30;

pub struct OddPeer {
    /// `rank` or `pid`.
    pub key: &'static str,
    pub value: String,
    pub others: Vec<String>,
    /// The costliest line of the function that sets it apart.
    pub line: Line,
    /// Its time in that function, the others' median, and all the time in which it worked.
    pub weight: u64,
    pub usual: u64,
    pub working: u64,
    /// Where the others wait most, beyond what it does there, and what that line calls.
    pub others_wait: Option<(Line, Option<u32>)>,
}

/// Each peer's samples, by the value of its label.
type Peers<'a> = BTreeMap<String, Vec<&'a Blamed<'a>>>;

pub(super) fn odd_one(view: &View<'_>, samples: &[&Blamed<'_>]) -> Option<Remark> {
    let ranks = by_label(view, samples.iter().copied(), RANK);
    if ranks.len() > 1 {
        return odd_among(view, RANK, &ranks).map(Remark::OddPeer);
    }
    // Processes are peers if they have one name, and start in one function.
    let mut pools = BTreeMap::<_, Peers<'_>>::new();
    for (pid, samples) in by_label(view, samples.iter().copied(), PID) {
        let costliest = samples.iter().max_by_key(|sample| sample.aggregate.weight)?.aggregate;
        let frames = view.frames_of(costliest)?.iter().map(|frame| frame.function);
        let root = frames.into_iter().find(|&function| view.function(function).language == Language::Python);
        pools
            .entry((&view.profile.threads[costliest.thread as usize].process_name, root))
            .or_default()
            .insert(pid, samples);
    }
    let working = weight_of(samples.iter().copied().filter(|sample| sample.wait.is_none()));
    let odd = pools.values().filter(|peers| peers.len() > 1).filter_map(|peers| odd_among(view, PID, peers));
    odd.filter(|odd| odd.weight - odd.usual > working / 5).max_by_key(|odd| odd.weight).map(Remark::OddPeer)
}

fn by_label<'a>(view: &View<'_>, samples: impl Iterator<Item = &'a Blamed<'a>>, key: &str) -> Peers<'a> {
    let mut peers = Peers::new();
    for sample in samples {
        if let Some(value) = view.profile.label_values(sample.aggregate, key).next() {
            peers.entry(value.into_owned()).or_default().push(sample);
        }
    }
    peers
}

fn odd_among(view: &View<'_>, key: &'static str, peers: &Peers<'_>) -> Option<OddPeer> {
    let profile = view.profile;
    let spins: Vec<_> =
        profile.functions.iter().map(|function| SPINNING.iter().any(|part| function.name.contains(part))).collect();
    let works = |sample: &&Blamed<'_>| {
        let mut lines = profile.lines_of(&profile.stacks[sample.aggregate.stack as usize]);
        sample.wait.is_none() && !lines.any(|line| spins[line.function as usize])
    };
    // For each function, the peers that work in it, with their times.
    let mut by_function = BTreeMap::<u32, Vec<(u64, &String)>>::new();
    for (value, samples) in peers {
        let costs = ranked(samples.iter().copied().filter(works).map(|sample| (sample.blame.line.function, sample)));
        costs.into_iter().for_each(|(function, weight)| by_function.entry(function).or_default().push((weight, value)));
    }
    let excesses = by_function.into_iter().filter_map(|(function, mut costs)| {
        costs.sort_unstable_by(|left, right| right.cmp(left));
        let ((weight, value), usual) = (costs[0], costs.get(peers.len() / 2).map_or(0, |cost| cost.0));
        (weight >= usual.saturating_mul(2)).then_some((weight - usual, function, value, usual))
    });
    let (excess, function, value, usual) = excesses.max()?;
    let at_work: Vec<_> = peers[value].iter().copied().filter(works).collect();
    let in_function = at_work.iter().copied().filter(|sample| sample.blame.line.function == function);
    let (working, count) =
        (weight_of(at_work.iter().copied()), in_function.clone().map(|sample| sample.aggregate.samples).sum::<u64>());
    if excess < working / 4 || count < FEWEST_SAMPLES {
        return None;
    }

    let others = || peers.iter().filter(|(other, _)| *other != value);
    let waits = |samples: Vec<_>| ranked_lines(view, samples.into_iter().filter(|sample| !works(sample)));
    let (own_waits, others_waits) =
        (waits(peers[value].clone()), waits(others().flat_map(|(_, samples)| samples.clone()).collect()));
    let longer = others_waits.iter().filter(|(_, group)| group[0].blame.is_own).map(|(weight, group)| {
        let own = own_waits.iter().find(|(_, own)| own[0].blame.line == group[0].blame.line).map_or(0, |own| own.0);
        ((weight / (peers.len() as u64 - 1)).saturating_sub(own), group)
    });
    let others_wait =
        longer.filter(|&(longer, _)| longer > excess / 4).max_by_key(|&(longer, _)| longer).map(|(_, group)| {
            let callees = ranked(group.iter().filter_map(|&sample| Some((sample.blame.callee?, sample))));
            (group[0].blame.line, callees.first().map(|callee| callee.0))
        });
    let (line, weight) = (ranked_lines(view, in_function)[0].1[0].blame.line, excess + usual);
    let others = others().map(|(other, _)| other.clone()).collect();
    Some(OddPeer { key, value: value.clone(), others, line, weight, usual, working, others_wait })
}
