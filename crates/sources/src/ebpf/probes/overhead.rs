//! Estimates what the probes cost the targets, and stops the recording when that is too much.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use sampler_ebpf::records::ProbeCounters;
use sampler_system::ids::Pid;

const CHECKED_EVERY: Duration = Duration::from_millis(50);
/// The time from a call's entry to its return leaves out the programs' own, and the slower start of a breakpoint.
const TRAP_PER_CALL_TIME: f64 = 1.25;
/// For where no call has been timed.
const USUAL_TRAP_NS: f64 = 700.0;
/// An instruction that the kernel cannot emulate is single-stepped. This is the cost of that in a virtual machine.
const STEP_NS: f64 = 10_000.0;

/// What the probes may cost.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Of the targets' CPU time, or of the elapsed time if that is more.
    pub share: f64,
    /// How much they may take beyond that share in a burst.
    pub burst: Duration,
}

pub fn cost_of(counts: &ProbeCounters) -> Duration {
    let timed_ns = (counts.calls > 0).then(|| TRAP_PER_CALL_TIME * counts.calls_ns as f64 / counts.calls as f64);
    let traps_ns = counts.traps as f64 * timed_ns.unwrap_or(USUAL_TRAP_NS);
    Duration::from_nanos((traps_ns + counts.steps as f64 * STEP_NS) as u64 + counts.walks_ns)
}

/// A token bucket.
pub struct Account {
    budget: Budget,
    /// What is left of the burst, in seconds.
    credit: f64,
    /// The cost and the targets' time, since the credit was last whole.
    drawn: (f64, f64),
    checked: Instant,
    counts: ProbeCounters,
    cpu_times_ns: FxHashMap<Pid, u64>,
}

impl Account {
    pub fn new(budget: Budget) -> Self {
        let (drawn, counts, cpu_times_ns) = Default::default();
        Self { budget, credit: budget.burst.as_secs_f64(), drawn, checked: Instant::now(), counts, cpu_times_ns }
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= CHECKED_EVERY
    }

    pub fn is_overdrawn(&self) -> bool {
        self.credit < 0.0
    }

    /// Both arguments count from the start.
    pub fn settle(&mut self, counts: ProbeCounters, cpu_times_ns: FxHashMap<Pid, u64>) -> Result<()> {
        let used = |(pid, now_ns): (&Pid, &u64)| Some(now_ns.saturating_sub(*self.cpu_times_ns.get(pid)?));
        let cpu_time = Duration::from_nanos(cpu_times_ns.iter().filter_map(used).sum());
        let time = cpu_time.max(self.checked.elapsed()).as_secs_f64();
        let cost = cost_of(&crate::ebpf::counts::since(self.counts, counts)).as_secs_f64().min(time);
        (self.checked, self.counts, self.cpu_times_ns) = (Instant::now(), counts, cpu_times_ns);

        let (share, burst) = (self.budget.share, self.budget.burst.as_secs_f64());
        self.credit = (self.credit + share * time - cost).min(burst);
        self.drawn = if self.credit < burst { (self.drawn.0 + cost, self.drawn.1 + time) } else { (0.0, 0.0) };
        ensure!(
            !self.is_overdrawn(),
            "it stopped to protect the target, which allocates so often that the probes took about {:.0}% of its time, where {:.0}% are allowed; to accept that cost, give --max-overhead 100",
            100.0 * self.drawn.0 / self.drawn.1,
            100.0 * share
        );
        Ok(())
    }
}
