//! The part that the perf and ptrace sources share. Each takes its samples on threads of its own, which never wait for
//! a file to be parsed, and a queue relays them to the sink.

mod queue;
mod reaped;

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use sampler_profile::health::EventHealth;
use sampler_record::access::Live;
use sampler_record::processes::Processes;
use sampler_record::source::{NativeEnd, NoMirror, Sample, SourceHealth, Wait, WaitCounts};
use sampler_record::{Recorder, Sink, Source};
use sampler_system::clock::{now_ns, tick};
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs;
use sampler_system::readiness::wait_for_any;

pub use self::queue::{Capture, InterpreterSlot, Queue, Report, locked};
use self::reaped::Reaped;
use crate::events::{Plan, Sampling, scale_for};
use crate::{RecordOptions, Target, is_client};

/// Samples wake nobody, and are fetched this often.
const FETCH_EVERY: Duration = Duration::from_millis(20);
/// A process's CPU clock is gone with it, so the clocks are read this often.
const SWEEP_EVERY: Duration = Duration::from_millis(50);

/// What fills the queue.
pub trait Feeder: Send {
    /// Returns once all that was sampled so far is in the queue.
    fn catch_up(&mut self);

    fn command_started(&mut self);

    /// See [`SourceHealth::cause_of_shortfall`].
    fn cause_of_shortfall(&self) -> &'static str;

    /// The share of the window in which the event had a counter.
    fn running_share(&mut self, _event: usize, _starts_window: bool) -> f64 {
        1.0
    }

    fn kernel_symbol(&mut self, _address: u64) -> Option<Vec<u8>> {
        None
    }
}

struct Relay {
    feeder: Box<dyn Feeder>,
    queue: Arc<Queue>,
    samplings: Vec<Sampling>,
    waits: FxHashMap<Tid, Wait>,
    /// `None` unless descendants are targets.
    reaped: Option<Reaped>,
    last_sweep: Instant,
    window: WindowCounts,
}

#[derive(Default)]
struct WindowCounts {
    /// By event, and under `None` for waits.
    delivered: FxHashMap<Option<u8>, u64>,
    lost: FxHashMap<Option<u8>, u64>,
    throttled: FxHashMap<u8, u64>,
    waits: u64,
    warnings: Vec<String>,
}

/// The targets at the start, each after its parent. A command has none yet.
pub fn first_targets(options: &RecordOptions) -> Vec<Pid> {
    let Target::Processes(roots) = &options.target else { return Vec::new() };
    let descendants = procfs::descendants(roots, |pid| !options.with_descendants || is_left_out(options, pid));
    roots.iter().copied().chain(descendants.into_iter().map(|(pid, _)| pid)).collect()
}

pub fn is_left_out(options: &RecordOptions, pid: Pid) -> bool {
    pid == Pid::own() || options.left_out.contains(&pid) || (options.leaves_out_clients && is_client(pid))
}

/// A sink that knows the `targets`.
pub fn sink_for(options: &RecordOptions, plan: &Plan, targets: &[Pid], access: Live) -> Result<Sink> {
    let mut processes = Processes::new(options.with_descendants, Rc::new(access));
    if let Target::Command(launcher) = options.target {
        processes.expect_command(launcher);
    }
    for &pid in targets {
        let is_denied = processes.adopt(pid).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
        if is_denied && matches!(&options.target, Target::Processes(named) if named.contains(&pid)) {
            bail!("pid {pid} is another user's, or has more privilege than you; run it with sudo");
        }
    }
    Ok(Sink::new(processes, Box::new(NoMirror), plan.events(), options.max_depth))
}

pub fn start(
    options: &RecordOptions,
    plan: Plan,
    mut sink: Sink,
    queue: Arc<Queue>,
    feeder: Box<dyn Feeder>,
) -> Result<Recorder> {
    let reaped = options.with_descendants.then(|| Reaped::so_far(&mut sink.processes));
    let (waits, window) = Default::default();
    let relay = Relay { feeder, queue, samplings: plan.samplings, waits, reaped, last_sweep: Instant::now(), window };
    let mut recorder = Recorder::start(Box::new(relay), sink, options.facts(), options.keeps_timeline)?;
    recorder.notes = plan.notes;
    Ok(recorder)
}

impl Relay {
    fn deliver(&mut self, sink: &mut Sink) {
        for report in self.queue.take() {
            match report {
                Report::Changes(events, slot) => {
                    let pid = events.first().map(|event| event.pid);
                    events.into_iter().for_each(|event| sink.add_event(event));
                    slot.zip(pid)
                        .into_iter()
                        .for_each(|(slot, pid)| *locked(&slot) = sink.processes.interpreter_of(pid));
                }
                Report::Code(mut code) => sink.add_python_code(&mut code),
                Report::Sample(capture) => self.add_capture(&capture, sink),
                Report::Lost(event, count) => *self.window.lost.entry(event).or_default() += count,
                Report::Throttled(event) => *self.window.throttled.entry(event).or_default() += 1,
                Report::WaitBegan(wait) => {
                    self.window.waits += 1;
                    self.waits.insert(wait.tid, wait);
                }
                Report::WaitEnded(tid, end_ns) => {
                    self.waits.remove(&tid).into_iter().for_each(|wait| sink.end_wait(&Wait { end_ns, ..wait }));
                }
                Report::Warning(text) if self.window.warnings.contains(&text) => {}
                Report::Warning(text) => self.window.warnings.push(text),
            }
        }
    }

    fn add_capture(&mut self, capture: &Capture, sink: &mut Sink) {
        let &Capture { cause, pid, tid, time_ns, thread_name, python_end, python_activity, wait_kind, .. } = capture;
        let native_end = match &capture.registers {
            Ok(registers) => NativeEnd::Unwind { registers, stack: &capture.stack, is_cut: false },
            Err(reason) => NativeEnd::Truncated(*reason),
        };
        let sample = Sample::in_kernel(cause, pid, tid, time_ns, thread_name, &capture.kernel);
        let sample = Sample { native_end, python: &capture.python, python_end, python_activity, wait_kind, ..sample };
        for _ in 0..capture.count {
            *self.window.delivered.entry(capture.event()).or_default() += 1;
            sink.add_sample(&sample);
        }
    }

    fn sweep(&mut self, sink: &mut Sink, delivered_until_ns: u64) {
        self.last_sweep = Instant::now();
        match &mut self.reaped {
            Some(reaped) => reaped.settle(&mut sink.processes),
            None => sink.processes.settle_clocks(&FxHashMap::default()),
        }
        sink.update_mirror();
        // A sample may reach the queue a while after its time.
        sink.sweep(delivered_until_ns.saturating_sub(FETCH_EVERY.as_nanos() as u64));
    }
}

impl Source for Relay {
    fn resume(&mut self) -> Result<()> {
        self.queue.is_sampling.store(true, Relaxed);
        Ok(())
    }

    fn pause(&mut self) -> Result<()> {
        self.feeder.catch_up();
        self.queue.is_sampling.store(false, Relaxed);
        Ok(())
    }

    fn work(&mut self, sink: &mut Sink, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let (started, started_ns) = (Instant::now(), now_ns());
        self.deliver(sink);
        if self.last_sweep.elapsed() >= SWEEP_EVERY {
            self.sweep(sink, started_ns);
        }
        let descriptors = others.iter().copied().chain([self.queue.bell.as_fd()]);
        Ok(wait_for_any(descriptors, Some(longest.saturating_sub(started.elapsed()).min(FETCH_EVERY)))?)
    }

    fn flush(&mut self, sink: &mut Sink) {
        let started_ns = now_ns();
        self.feeder.catch_up();
        self.deliver(sink);
        self.sweep(sink, started_ns);
    }

    fn health(&mut self, sink: &mut Sink, _: bool) -> Result<SourceHealth> {
        let (window, cpu_time) = (&self.window, sink.processes.cpu_time.total());
        let counts = |event| [&window.delivered, &window.lost].map(|counts| counts.get(&event).copied().unwrap_or(0));
        let events = self.samplings.iter().enumerate().map(|(index, sampling)| {
            let ([delivered, lost], share) = (counts(Some(index as u8)), self.feeder.running_share(index, false));
            let (taken, throttled) = (delivered + lost, window.throttled.get(&(index as u8)).copied().unwrap_or(0));
            let expected = sampling.expected_in(cpu_time).map_or(taken, |all| (all * share).round() as u64);
            // A pause ends at the next tick, so that much is the most that throttling can have hidden.
            let most_hidden = sampling.expected_in(tick()).unwrap_or(0.0) * throttled as f64;
            let hidden = most_hidden.min(expected.saturating_sub(taken) as f64);
            EventHealth {
                name: sampling.event.name.clone(),
                expected,
                taken,
                lost,
                throttled,
                running_percent: 100.0 * share,
                scale: scale_for(share, hidden / taken.max(1) as f64),
            }
        });
        let ([walked, lost_samples], lost) = (counts(None), window.lost.values().sum::<u64>());
        let behind = format!("{lost} samples were lost because the profiler fell behind; lower --frequency");
        Ok(SourceHealth {
            probes: None,
            events: events.collect(),
            waits: WaitCounts { seen: window.waits, lost: 0, taken_samples: walked + lost_samples, lost_samples },
            is_per_thread: false,
            cause_of_shortfall: self.feeder.cause_of_shortfall(),
            warnings: window.warnings.iter().cloned().chain((lost > 0).then_some(behind)).collect(),
        })
    }

    fn next_window(&mut self) {
        self.window = WindowCounts::default();
        (0..self.samplings.len()).for_each(|event| _ = self.feeder.running_share(event, true));
    }

    fn unfinished_waits(&mut self) -> Vec<Wait> {
        self.waits.values().copied().collect()
    }

    fn renumber_python_code(&mut self) -> bool {
        self.queue.code_epoch.store(now_ns(), Relaxed);
        true
    }

    fn kernel_symbol(&mut self, address: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.feeder.kernel_symbol(address))
    }

    fn command_started(&mut self, sink: &mut Sink) {
        self.feeder.command_started();
        self.deliver(sink);
        sink.processes.dismiss_launcher();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.queue.has_ended.store(true, Relaxed);
    }
}
