//! Finds the stretches in which one callback kept an event loop for too long.
//!
//! A loop runs each callback in a context of `contextvars`, and the interpreter counts each entry into one and each exit.
//! A thread's samples and waits with the same count are thus of one callback, however busy the loop is with others.

use rustc_hash::FxHashMap;
use sampler_system::ids::Tid;
use sampler_walker::python::Activity;

use super::Sink;
use super::gil_ledger::Stretch;
use crate::aggregation::{AggregateId, RawFrame};

/// A callback that never ends is counted in pieces of this many samples.
const MOST_PARTS: usize = 1 << 12;
/// Beyond this, threads that have not been heard of for long are taken to have ended.
const MOST_THREADS: usize = 1 << 12;
const LONG_NS: u64 = 10_000_000_000;

#[derive(Default)]
pub struct StallLedger(FxHashMap<Tid, Callback>);

/// What a thread has done since its count last changed.
struct Callback {
    context_version: u16,
    /// The thread was seen elsewhere at this time.
    after_ns: u64,
    /// It is known to have lasted from the first of these to the second.
    seen_ns: [u64; 2],
    /// The time of its waits, and that which its samples stand for.
    estimate_ns: u64,
    parts: Vec<(AggregateId, Stretch)>,
    /// The length of its pieces that were already counted, and whether they counted as a stall.
    earlier: (u64, bool),
}

impl Sink {
    /// For a wait, or for a sample of the CPU clock, which is a stretch of one nanosecond.
    pub(super) fn follow_callback(&mut self, tid: Tid, activity: Activity, stretch: Stretch, aggregate: AggregateId) {
        if self.events.stall.is_none() || !activity.has(Activity::USES_CONTEXTS) {
            return;
        }
        let Stretch { start_ns, end_ns, weight } = stretch;
        let starting_after = |after_ns| Callback {
            context_version: activity.context_version,
            after_ns,
            seen_ns: [start_ns, end_ns],
            estimate_ns: 0,
            parts: Vec::new(),
            earlier: (0, false),
        };
        let mut callback = self.stalls.0.remove(&tid).unwrap_or_else(|| starting_after(0));
        if callback.context_version != activity.context_version {
            self.count_callback(&mut callback, start_ns);
            callback = starting_after(callback.seen_ns[1]);
        } else if callback.parts.len() >= MOST_PARTS {
            self.count_callback(&mut callback, start_ns);
        }
        if callback.parts.is_empty() {
            callback.seen_ns[0] = start_ns;
        }
        callback.seen_ns[1] = end_ns;
        // A short wait may stand for many, but those can be of other callbacks.
        callback.estimate_ns += if end_ns - start_ns > 1 { end_ns - start_ns } else { weight };
        callback.parts.push((aggregate, stretch));
        self.stalls.0.insert(tid, callback);
    }

    /// Counts the callbacks that go on, as far as they have come.
    pub(super) fn count_unfinished_callbacks(&mut self) {
        let mut callbacks = std::mem::take(&mut self.stalls.0);
        callbacks.values_mut().for_each(|callback| self.count_callback(callback, u64::MAX));
        self.stalls.0 = callbacks;
    }

    pub(super) fn forget_old_callbacks(&mut self, now_ns: u64) {
        if self.stalls.0.len() > MOST_THREADS {
            let old = Vec::from_iter(self.stalls.0.extract_if(|_, callback| callback.seen_ns[1] + LONG_NS < now_ns));
            old.into_iter().for_each(|(_, mut callback)| self.count_callback(&mut callback, u64::MAX));
        }
    }

    /// The thread was seen again at `next_ns`.
    fn count_callback(&mut self, callback: &mut Callback, next_ns: u64) {
        let (parts, [first_ns, last_ns]) = (std::mem::take(&mut callback.parts), callback.seen_ns);
        let Some(main) = (0..parts.len()).max_by_key(|&index| parts[index].1.weight) else { return };
        let (sure_ns, (earlier_ns, was_counted)) = (last_ns.saturating_sub(first_ns), callback.earlier);
        let length_ns = callback.estimate_ns.min(next_ns.saturating_sub(callback.after_ns)).max(sure_ns);
        let limit_ns = self.events.stall.map_or(u64::MAX, |limit| limit.as_nanos() as u64);
        // At a low rate, a single sample would stand for a stall.
        let is_stall = earlier_ns + length_ns > limit_ns
            && earlier_ns + sure_ns > limit_ns / 2
            && (was_counted || self.is_in_callback(parts[main].0));
        (callback.after_ns, callback.estimate_ns, callback.earlier) = (last_ns, 0, (earlier_ns + length_ns, is_stall));
        if is_stall {
            let scale = length_ns as f64 / parts.iter().map(|(_, part)| part.weight as f64).sum::<f64>();
            for (index, (aggregate, part)) in parts.into_iter().enumerate() {
                let stalls = u64::from(index == main && !was_counted);
                let stalled = self.stacks.add_stall(aggregate, earlier_ns + length_ns, stalls);
                self.stacks.add_weight(stalled, (part.weight as f64 * scale).round() as u64, part.start_ns);
            }
        }
    }

    /// Whether an event loop called it. The loop's own wait for events is no callback.
    fn is_in_callback(&self, aggregate: AggregateId) -> bool {
        let mut has_python = false;
        let mut verdicts = self.stacks.frames_of(aggregate).filter_map(|frame| match frame {
            RawFrame::Python(frame) => {
                has_python = true;
                let code = &self.stacks.python_functions.list[frame.function as usize].code;
                let is_handle = code.name.ends_with("_run") && code.file.ends_with("asyncio/events.py");
                (is_handle || code.name.ends_with("_run_once")).then_some(is_handle)
            }
            RawFrame::Native { module, .. } if has_python => {
                self.processes.modules[module].module.path.iter().any(|part| part == "uvloop").then_some(true)
            }
            _ => None,
        });
        verdicts.next().unwrap_or(false)
    }
}
