//! Charges the time that threads wait for a GIL to the stacks that hold it meanwhile.
//!
//! A wait and a hold are each heard of when they end, in either order. Each is matched with the recent ones of the
//! other kind, so every overlap counts once. A sample on the CPU is a hold of one nanosecond that weighs a period.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use sampler_system::ids::Pid;

use crate::aggregation::AggregateId;

/// A wait for the GIL ends with each switch interval, which is 5 ms unless the program has changed it.
const HOLDS_KEPT_NS: u64 = 10_000_000_000;
/// A hold can last for hours, so old waits are joined and not forgotten.
const MOST_WAITS: usize = 1024;

/// A weight that is spread evenly over a time.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start_ns: u64,
    pub end_ns: u64,
    pub weight: u64,
}

pub struct Blame {
    pub holder: AggregateId,
    pub start_ns: u64,
    pub weight: u64,
}

/// By process and GIL.
#[derive(Default)]
pub struct GilLedger(FxHashMap<(Pid, u32), Recent>);

/// Both are in the order of their ends.
#[derive(Default)]
struct Recent {
    holds: VecDeque<(Stretch, AggregateId)>,
    waits: Vec<Stretch>,
}

impl GilLedger {
    pub fn add_hold(&mut self, gil: (Pid, u32), hold: Stretch, holder: AggregateId) -> Option<Blame> {
        let Recent { holds, waits } = self.0.entry(gil).or_default();
        holds.push_back((hold, holder));
        let meanwhile = waits.iter().rev().take_while(|wait| wait.end_ns > hold.start_ns);
        let weight = meanwhile.map(|&wait| overlap(wait, hold)).sum();
        (weight > 0).then_some(Blame { holder, start_ns: hold.start_ns, weight })
    }

    pub fn add_wait(&mut self, gil: (Pid, u32), wait: Stretch) -> Vec<Blame> {
        let Recent { holds, waits } = self.0.entry(gil).or_default();
        if waits.len() == MOST_WAITS {
            let older: Vec<_> = waits[..MOST_WAITS / 2].as_chunks().0.iter().map(joined).collect();
            waits.splice(..MOST_WAITS / 2, older);
        }
        waits.push(wait);
        let meanwhile = holds.iter().rev().take_while(|(hold, _)| hold.end_ns > wait.start_ns);
        let blame = |&(hold, holder): &(Stretch, AggregateId)| Blame {
            holder,
            start_ns: hold.start_ns.max(wait.start_ns),
            weight: overlap(wait, hold),
        };
        meanwhile.map(blame).filter(|blame| blame.weight > 0).collect()
    }

    pub fn sweep(&mut self, now_ns: u64, gone: &[Pid]) {
        self.0.retain(|(pid, _), Recent { holds, .. }| {
            holds.drain(..holds.partition_point(|(hold, _)| hold.end_ns + HOLDS_KEPT_NS < now_ns));
            !gone.contains(pid)
        });
    }
}

fn joined([one, other]: &[Stretch; 2]) -> Stretch {
    let (start_ns, end_ns) = (one.start_ns.min(other.start_ns), one.end_ns.max(other.end_ns));
    Stretch { start_ns, end_ns, weight: one.weight + other.weight }
}

fn overlap(wait: Stretch, hold: Stretch) -> u64 {
    let density = |stretch: Stretch| stretch.weight as f64 / (stretch.end_ns - stretch.start_ns).max(1) as f64;
    let shared_ns = wait.end_ns.min(hold.end_ns).saturating_sub(wait.start_ns.max(hold.start_ns));
    (shared_ns as f64 * density(wait) * density(hold)).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIL: (Pid, u32) = (Pid(1), 0);

    fn whole(start_ns: u64, end_ns: u64) -> Stretch {
        Stretch { start_ns, end_ns, weight: end_ns - start_ns }
    }

    #[test]
    fn a_long_hold_gets_all_the_waits_within_it_and_no_other() {
        let mut ledger = GilLedger::default();
        for start in (0..1_000_000).step_by(10) {
            // Two threads wait all the time, and a third waits for another interpreter's GIL.
            for gil in [GIL, GIL, (Pid(1), 64)] {
                ledger.add_wait(gil, whole(start, start + 10));
            }
        }
        let blame = ledger.add_hold(GIL, whole(400_000, 1_000_005), AggregateId(7)).unwrap();
        assert_eq!(blame.weight, 1_200_000);
        let late: Vec<_> = ledger.add_wait(GIL, whole(1_000_000, 1_000_010)).iter().map(|late| late.weight).collect();
        assert_eq!(late, [5]);
    }

    #[test]
    fn a_sample_counts_once_for_each_thread_that_waits_at_its_time() {
        let mut ledger = GilLedger::default();
        ledger.add_hold(GIL, Stretch { start_ns: 50, end_ns: 51, weight: 3000 }, AggregateId(7));
        let mut blamed = |wait| ledger.add_wait(GIL, wait).iter().map(|blame| blame.weight).sum::<u64>();
        let one_of_four = Stretch { weight: 80, ..whole(40, 60) };
        assert_eq!([whole(10, 49), whole(40, 60), one_of_four, whole(51, 70)].map(&mut blamed), [0, 3000, 12_000, 0]);
    }
}
