//! Opens one event wherever it is to run, and keeps track of the time that it did not.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Instant;

use anyhow::{Result, anyhow};
use nix::errno::Errno;
use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat, SampleFlag, Sampler};

use super::sampling::{Pace, Sampling};
use super::{Encoding, Machine, Meaning, explain_refusal};
use crate::ids::Tid;

/// What one descriptor watches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Where {
    Cpu(u32),
    /// A thread, and the threads and processes that it starts.
    Thread(Tid),
}

/// One event, open everywhere.
pub struct Trigger {
    opened: Vec<Opened>,
    /// The lowest level of precision that the kernel agreed to.
    pub precise_ip: u8,
    pub throttles: u64,
    window_start: Instant,
}

struct Opened {
    place: Where,
    descriptor: Descriptor,
    throttled_since_ns: Option<u64>,
    last_reading: [u64; 3],
    /// The reading that counts start from.
    zero: [u64; 3],
}

/// Samples never reach the buffer, but notices of throttling do. An inherited event cannot have one.
enum Descriptor {
    Buffered(Sampler),
    Bare(Counter),
}

/// What the event counted, in any process.
pub struct Count {
    pub events: u64,
    /// Below 1 when it had to take turns with other events.
    pub running_share: f64,
}

impl Trigger {
    /// Opens the event, disabled, to run `program` on each sample.
    pub fn open(sampling: &Sampling, places: &[Where], program: BorrowedFd<'_>) -> Result<Self> {
        let mut opened = Vec::new();
        let mut precise_ip = u8::MAX;
        let mut encodings = sampling.event.encodings.clone();
        for &place in places {
            for encoding in &mut encodings {
                if matches!((place, &encoding.cpus), (Where::Cpu(cpu), Some(cpus)) if !cpus.contains(&cpu)) {
                    continue;
                }
                match open_most_precise(sampling, encoding, place, program) {
                    Ok(descriptor) => opened.push(Opened {
                        place,
                        descriptor,
                        throttled_since_ns: None,
                        last_reading: [0; 3],
                        zero: [0; 3],
                    }),
                    Err(error) if error.raw_os_error() == Some(Errno::ESRCH as i32) => {}
                    Err(error) => {
                        return Err(anyhow!(explain_refusal(&sampling.event, encoding, &error, &Machine::this())));
                    }
                }
                precise_ip = precise_ip.min(encoding.precise_ip);
            }
        }
        Ok(Self {
            precise_ip: if opened.is_empty() { 0 } else { precise_ip },
            opened,
            throttles: 0,
            window_start: Instant::now(),
        })
    }

    pub fn enable(&mut self) -> io::Result<()> {
        self.window_start = Instant::now();
        self.opened.iter_mut().try_for_each(|opened| opened.counter().enable())
    }

    pub fn disable(&mut self) {
        self.opened.iter_mut().for_each(|opened| drop(opened.counter().disable()));
    }

    /// The CPUs on which the kernel has paused the event since the last call, each with the share
    /// of that time.
    pub fn new_pauses(&mut self) -> Vec<(u32, f64)> {
        const THROTTLE: u32 = 5;
        const UNTHROTTLE: u32 = 6;
        let window_ns = std::mem::replace(&mut self.window_start, Instant::now()).elapsed().as_nanos() as f64;
        let mut pauses = Vec::new();
        for Opened { place, descriptor, throttled_since_ns, .. } in &mut self.opened {
            let (Where::Cpu(cpu), Descriptor::Buffered(sampler)) = (*place, descriptor) else { continue };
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

    pub fn count(&mut self) -> Count {
        let readings = self.opened.iter_mut().filter_map(|opened| {
            let reading = opened.counter().read_count_and_time().ok()?;
            opened.last_reading = [reading.count, reading.time_enabled, reading.time_running];
            Some((opened.place, std::array::from_fn(|at| opened.last_reading[at].saturating_sub(opened.zero[at]))))
        });
        sum(&readings.collect::<Vec<_>>())
    }

    /// Leaves what [`Trigger::count`] last gave, and the throttles so far, out of later counts.
    pub fn count_from_last_reading(&mut self) {
        self.throttles = 0;
        self.opened.iter_mut().for_each(|opened| opened.zero = opened.last_reading);
    }
}

/// Each reading is a count, the time enabled and the time running.
fn sum(readings: &[(Where, [u64; 3])]) -> Count {
    let total = |index: usize| readings.iter().map(|(_, reading)| reading[index]).sum::<u64>();
    // On a hybrid CPU a thread has an event for each kind of core. Both are enabled all of the time.
    let enabled: u64 = readings.chunk_by(|left, right| left.0 == right.0).map(|kinds| kinds[0].1[1]).sum();
    Count {
        events: total(0),
        running_share: if enabled == 0 { 1.0 } else { (total(2) as f64 / enabled as f64).min(1.0) },
    }
}

impl Opened {
    fn counter(&mut self) -> &mut Counter {
        match &mut self.descriptor {
            Descriptor::Buffered(sampler) => sampler.as_counter_mut(),
            Descriptor::Bare(counter) => counter,
        }
    }
}

/// Lowers the encoding's precision until the kernel accepts it.
fn open_most_precise(
    sampling: &Sampling,
    encoding: &mut Encoding,
    place: Where,
    program: BorrowedFd<'_>,
) -> io::Result<Descriptor> {
    loop {
        match open(sampling, encoding, place, program) {
            Err(error) if encoding.precise_ip > 0 && error.raw_os_error() != Some(Errno::ESRCH as i32) => {
                encoding.precise_ip -= 1;
            }
            outcome => return outcome,
        }
    }
}

fn open(sampling: &Sampling, encoding: &Encoding, place: Where, program: BorrowedFd<'_>) -> io::Result<Descriptor> {
    let event = &sampling.event;
    let mut builder = Builder::new(Software::DUMMY);
    let attributes = builder.attrs_mut();
    (attributes.type_, attributes.config) = (encoding.type_, encoding.config);
    (attributes.config1, attributes.config2) = (encoding.config1, encoding.config2);
    attributes.set_precise_ip(encoding.precise_ip.into());
    match sampling.pace {
        Pace::Every(period) => builder.sample_period(period),
        Pace::PerSecond(hz) => builder.sample_frequency(hz),
    };
    builder.read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    // Some PMUs refuse any filter that they do not need.
    builder.exclude_user(!event.in_user).exclude_kernel(!event.in_kernel).exclude_hv(false);
    // A CPU that idles has no tick to reset its count of samples, and would be throttled.
    builder.exclude_idle(event.meaning == Meaning::Clock);
    if encoding.precise_ip > 0 {
        // The kernel attaches a program that reads the stack to a precise event only with this.
        builder.sample(SampleFlag::CALLCHAIN);
    }
    match place {
        Where::Cpu(cpu) => builder.any_pid().one_cpu(cpu as usize),
        Where::Thread(tid) => builder.observe_pid(tid.0.cast_signed()).any_cpu().inherit(true),
    };
    let mut counter = builder.build()?;
    counter.set_bpf(program.as_raw_fd())?;
    Ok(match place {
        Where::Cpu(_) => Descriptor::Buffered(counter.sampled(32 << 10)?),
        Where::Thread(_) => Descriptor::Bare(counter),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_turns_lowers_the_share_but_moving_between_kinds_of_core_does_not() {
        let turns = sum(&[(Where::Cpu(0), [10, 100, 50]), (Where::Cpu(1), [5, 100, 30])]);
        assert_eq!((turns.events, turns.running_share), (15, 0.4));
        let thread = Where::Thread(Tid(1));
        assert_eq!(sum(&[(thread, [10, 100, 70]), (thread, [5, 100, 30])]).running_share, 1.0);
    }
}
