//! The perf source: events on the user's own threads, whose samples have the registers and a copy of the stack.

mod opening;
mod reading;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use perf_event::Builder;
use perf_event::events::Software;
use sampler_record::Recorder;
use sampler_record::access::Live;
use sampler_system::privileges::is_paranoid;
use sampler_system::readiness::wait_for_any;

use self::opening::Opened;
use self::reading::Reader;
use crate::RecordOptions;
use crate::events::{Interval, Meaning, Plan};
use crate::kernel_symbols::KernelSymbols;
use crate::relay::{self, Feeder, Queue, locked};

const READ_EVERY: Duration = Duration::from_millis(10);
/// An inherited event's period cannot be varied. Off by this much, it drifts through a program's own period.
const DETUNING: f64 = 1.00618;

fn probe(with_kernel: bool) -> io::Result<()> {
    Builder::new(Software::CPU_CLOCK).exclude_kernel(!with_kernel).build().map(drop)
}

pub fn check() -> Result<()> {
    probe(false).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::PermissionDenied if is_paranoid() => "kernel.perf_event_paranoid is above 2".to_owned(),
            _ => format!("{error}, as under a container's seccomp policy"),
        };
        anyhow!("you may not open perf events ({cause}); run it with sudo, or sample cpu-clock with --backend ptrace")
    })
}

/// Whether this user's events may count in the kernel.
pub fn sees_kernel() -> bool {
    probe(true).is_ok()
}

struct PerfFeeder {
    reader: Arc<Mutex<Reader>>,
    opened: Opened,
    /// `None` if samples have no kernel frames.
    kernel: Option<KernelSymbols>,
}

pub fn start(options: &RecordOptions, mut plan: Plan) -> Result<Recorder> {
    for sampling in plan.samplings.iter_mut().filter(|sampling| sampling.event.meaning == Meaning::Clock) {
        if let Interval::Period(period) = &mut sampling.interval {
            *period = (*period as f64 * DETUNING) as u64;
        }
    }
    let kernel = sees_kernel().then(KernelSymbols::with_modules).flatten();
    let (targets, queue) = (relay::first_targets(options), Queue::new()?);
    // Changes are recorded from before the mappings are read, so none falls between the two.
    let (opened, buffers) = Opened::on_targets(options, &plan.samplings, &targets, kernel.is_some(), &queue)?;
    let mut sink = relay::sink_for(options, &plan, &targets, Live::native_only())?;
    sink.events.sampled.iter_mut().zip(&opened.is_precise).for_each(|(event, &precise)| event.is_precise |= precise);

    let descriptors = buffers.iter().map(|buffer| opening::descriptor_of(buffer.as_counter()).try_clone_to_owned());
    let descriptors: Vec<OwnedFd> = descriptors.collect::<io::Result<_>>()?;
    let reader = Reader::new(options.clone(), buffers, opened.indexes.clone(), &targets, queue.clone());
    let reader = Arc::new(Mutex::new(reader));
    let (own_reader, own_queue) = (reader.clone(), queue.clone());
    let read = move || {
        while !own_queue.has_ended.load(Relaxed) {
            let _ = wait_for_any(descriptors.iter().map(AsFd::as_fd), Some(READ_EVERY));
            locked(&own_reader).read();
        }
    };
    std::thread::Builder::new().spawn(read).context("cannot start a thread")?;
    relay::start(options, plan, sink, queue, Box::new(PerfFeeder { reader, opened, kernel }))
}

impl Feeder for PerfFeeder {
    fn catch_up(&mut self) {
        locked(&self.reader).read();
    }

    fn command_started(&mut self) {
        // Its exec is recorded a moment after the launcher has heard of it.
        for _ in 0..1000 {
            if locked(&self.reader).has_found_command() {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn cause_of_shortfall(&self) -> &'static str {
        if sees_kernel() {
            "the perf backend misses each thread's last interval, and so all of a brief one; eBPF, with sudo, does not"
        } else {
            "without privilege, the perf backend misses time in the kernel, and brief threads; --backend ptrace counts a system call's time for its caller"
        }
    }

    fn running_share(&mut self, event: usize, starts_window: bool) -> f64 {
        self.opened.running_share(event, starts_window)
    }

    fn kernel_symbol(&mut self, address: u64) -> Option<Vec<u8>> {
        self.kernel.as_ref()?.name_at(address)
    }
}
