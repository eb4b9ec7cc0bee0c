//! Opens one event wherever it is to run, and keeps track of the time that it did not.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::descriptor::{Descriptor, is_thread_gone};
use super::pmu::TYPE_HARDWARE;
use super::{Encoding, Event, EventScope, Interval, Machine, explain_refusal};

/// One event, open everywhere.
pub struct PerfEvent {
    opened: Vec<Opened>,
    /// On a hybrid CPU a thread's event is enabled also while the thread runs on a kind of core that
    /// lacks it. These run exactly then, so that time is not mistaken for multiplexing.
    on_other_cores: Vec<Descriptor>,
    /// The lowest level of precision that the kernel agreed to.
    pub precise_ip: u8,
    pub throttles: u64,
    window_start: Instant,
    /// Of the descriptors that have been replaced.
    closed: Count,
    last_reading: Count,
    /// The reading that counts start from.
    zero: Count,
}

struct Opened {
    scope: EventScope,
    descriptor: Descriptor,
    throttled_since_ns: Option<u64>,
    interval: Interval,
    /// The event's count when it got that interval, and the overflows that were due before.
    count_at_change: u64,
    earlier_overflows: u64,
}

/// What the event did, in any process.
#[derive(Clone, Copy, Default)]
pub struct Count {
    /// The whole periods in its count, where the period is ours to choose.
    pub overflows: u64,
    enabled_ns: u64,
    running_ns: u64,
}

impl Count {
    /// Below 1 when the kernel multiplexed it with other events.
    pub fn running_share(self) -> f64 {
        if self.enabled_ns == 0 { 1.0 } else { (self.running_ns as f64 / self.enabled_ns as f64).min(1.0) }
    }
}

impl Opened {
    /// Each CPU keeps the rest of a period to itself, and an idle one never uses it up.
    fn overflows_at(&self, count: u64) -> u64 {
        let Interval::Period(period) = self.interval else { return 0 };
        self.earlier_overflows + count.saturating_sub(self.count_at_change) / period
    }
}

impl PerfEvent {
    /// Opens the event, disabled, to run `program` on each overflow.
    pub fn open(event: &Event, interval: Interval, scopes: &[EventScope], program: BorrowedFd<'_>) -> Result<Self> {
        let machine = Machine::this();
        let mut encodings = event.encodings.clone();
        let other_cores = cycles_of_other_cores(event, &machine);
        let (mut opened, mut on_other_cores) = (Vec::new(), Vec::new());
        let keep = |outcome: io::Result<Descriptor>, encoding: &Encoding| match outcome {
            Err(error) if is_thread_gone(&error) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| anyhow!(explain_refusal(event, encoding, &error, &machine))),
        };
        for &scope in scopes {
            for encoding in &mut encodings {
                if matches!((scope, &encoding.cpus), (EventScope::Cpu(cpu), Some(cpus)) if !cpus.contains(&cpu)) {
                    continue;
                }
                if let Some(descriptor) =
                    keep(Descriptor::sampling(event, encoding, interval, scope, program), encoding)?
                {
                    let throttled_since_ns = None;
                    opened.push(Opened {
                        scope,
                        descriptor,
                        throttled_since_ns,
                        interval,
                        count_at_change: 0,
                        earlier_overflows: 0,
                    });
                }
            }
            for encoding in other_cores.iter().filter(|_| matches!(scope, EventScope::Thread(_))) {
                on_other_cores.extend(keep(Descriptor::pinned(encoding, scope), encoding)?);
            }
        }
        let precise_ip = encodings.iter().map(|encoding| encoding.precise_ip).min().unwrap_or(0);
        let (closed, last_reading, zero) = Default::default();
        let window_start = Instant::now();
        Ok(Self { opened, on_other_cores, precise_ip, throttles: 0, window_start, closed, last_reading, zero })
    }

    /// Goes on with the descriptors of `next`, which is the same event at another interval.
    pub fn replace_with(&mut self, next: Self) -> io::Result<()> {
        self.disable();
        self.closed = self.total();
        (self.opened, self.on_other_cores) = (next.opened, next.on_other_cores);
        self.enable()
    }

    fn descriptors(&mut self) -> impl Iterator<Item = &mut Descriptor> {
        self.opened.iter_mut().map(|opened| &mut opened.descriptor).chain(&mut self.on_other_cores)
    }

    pub fn enable(&mut self) -> io::Result<()> {
        self.window_start = Instant::now();
        self.descriptors().try_for_each(|descriptor| descriptor.counter().enable())
    }

    pub fn disable(&mut self) {
        self.descriptors().for_each(|descriptor| drop(descriptor.counter().disable()));
    }

    /// Those that have a descriptor of their own.
    pub fn cpus(&self) -> impl Iterator<Item = u32> {
        self.opened.iter().filter_map(|opened| if let EventScope::Cpu(cpu) = opened.scope { Some(cpu) } else { None })
    }

    /// Starts a whole new period on one CPU. What was counted towards the last one is dropped.
    pub fn set_interval(&mut self, cpu: u32, interval: Interval) -> io::Result<()> {
        let Some(opened) = self.opened.iter_mut().find(|opened| opened.scope == EventScope::Cpu(cpu)) else {
            return Ok(());
        };
        let count = opened.descriptor.counter().read()?;
        opened.descriptor.set_interval(interval)?;
        (opened.earlier_overflows, opened.count_at_change, opened.interval) =
            (opened.overflows_at(count), count, interval);
        Ok(())
    }

    /// The CPUs on which the kernel has paused the event since the last call, each with the share
    /// of that time.
    pub fn new_pauses(&mut self) -> Vec<(u32, f64)> {
        const THROTTLE: u32 = 5;
        const UNTHROTTLE: u32 = 6;
        let window_ns = std::mem::replace(&mut self.window_start, Instant::now()).elapsed().as_nanos() as f64;
        let mut pauses = Vec::new();
        for Opened { scope, descriptor, throttled_since_ns, .. } in &mut self.opened {
            let (EventScope::Cpu(cpu), Descriptor::Buffered(sampler)) = (*scope, descriptor) else { continue };
            let mut paused_ns = 0;
            while let Some(record) = sampler.next_record() {
                let time_ns = record.to_contiguous().first_chunk().map_or(0, |&time| u64::from_ne_bytes(time));
                if record.ty() == THROTTLE {
                    self.throttles += 1;
                    *throttled_since_ns = Some(time_ns);
                } else if let Some(since_ns) = throttled_since_ns.take().filter(|_| record.ty() == UNTHROTTLE) {
                    paused_ns += time_ns.saturating_sub(since_ns);
                }
            }
            pauses.extend((paused_ns > 0).then(|| (cpu, paused_ns as f64 / window_ns)));
        }
        pauses
    }

    /// Since the start, or since [`PerfEvent::count_from_last_reading`].
    pub fn count(&mut self) -> Count {
        let (now, zero) = (self.total(), self.zero);
        self.last_reading = now;
        Count {
            overflows: now.overflows.saturating_sub(zero.overflows),
            enabled_ns: now.enabled_ns.saturating_sub(zero.enabled_ns),
            running_ns: now.running_ns.saturating_sub(zero.running_ns),
        }
    }

    /// Leaves what [`PerfEvent::count`] last gave, and the throttles so far, out of later counts.
    pub fn count_from_last_reading(&mut self) {
        (self.throttles, self.zero) = (0, self.last_reading);
    }

    fn total(&mut self) -> Count {
        let (mut total, mut last_scope) = (self.closed, None);
        for opened in &mut self.opened {
            let Ok(reading) = opened.descriptor.counter().read_count_and_time() else { continue };
            total.overflows += opened.overflows_at(reading.count);
            total.running_ns += reading.time_running;
            // On a hybrid CPU a thread has an event for each kind of core. All are enabled all of the time.
            if last_scope.replace(opened.scope) != Some(opened.scope) {
                total.enabled_ns += reading.time_enabled;
            }
        }
        let elsewhere = self.on_other_cores.iter_mut().filter_map(|other| other.counter().read_count_and_time().ok());
        total.enabled_ns = total.enabled_ns.saturating_sub(elsewhere.map(|reading| reading.time_running).sum());
        total
    }
}

/// For an event of only some kinds of core, an event that each of the other kinds has.
fn cycles_of_other_cores(event: &Event, machine: &Machine) -> Vec<Encoding> {
    if event.encodings.iter().all(|encoding| encoding.cpus.is_none()) {
        return Vec::new();
    }
    let others = machine.cores().iter().filter(|pmu| event.encodings.iter().all(|encoding| encoding.pmu != pmu.name));
    others.map(|pmu| pmu.portable_encoding(TYPE_HARDWARE, 0, machine)).collect()
}
