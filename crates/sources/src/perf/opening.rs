//! Opens the events. One that is inherited can only have a buffer if it is bound to a CPU, so each thread has an event
//! for each CPU, and all those of a CPU write to one buffer.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::unistd::gettid;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler};
use rustc_hash::FxHashMap;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs;

use crate::cpu::PERF_REGISTERS;
use crate::events::descriptor::{builder_for, is_thread_gone};
use crate::events::{Encoding, EventScope, Interval, Machine, Sampling, explain_refusal, online_cpus};
use crate::relay::{Queue, Report};
use crate::{RecordOptions, Target};

/// The kernel's limit.
const COPIED_STACK_BYTES: u32 = 65528;
/// A user may lock 516 KiB for each CPU, and more as far as `ulimit -l` goes.
const BUFFER_BYTES: [usize; 5] = [4 << 20, 2 << 20, 1 << 20, 512 << 10, 128 << 10];
/// Software events that only ever happen in the kernel: context switches, migrations and switches of cgroups.
const KERNEL_ONLY_CONFIGS: [u64; 3] = [3, 4, 11];

#[derive(Default)]
pub struct Opened {
    /// By event and thread, one for each CPU.
    counters: Vec<Vec<Vec<Counter>>>,
    /// By the kernel's id of an event, its index and its period, if that is fixed.
    pub indexes: FxHashMap<u64, (u8, u64)>,
    pub is_precise: Vec<bool>,
    /// By event, how long it had been running and enabled at the start of the window.
    times_at_start: Vec<[u64; 2]>,
    /// Those that are never read: for the changes of processes, and events that take no turns on a counter.
    unread: Vec<Counter>,
}

/// What all events of a recording have in common.
#[derive(Clone, Copy)]
struct Common {
    has_kernel_frames: bool,
    sees_kernel: bool,
    starts_at_exec: bool,
    /// Only where the kernel chooses them. A software event that is asked for its period overflows every time.
    has_periods: bool,
}

#[allow(unsafe_code, reason = "perf-event2 only offers raw descriptors")]
pub fn descriptor_of(counter: &Counter) -> BorrowedFd<'_> {
    // SAFETY: the counter keeps its descriptor open for as long as it is borrowed.
    unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) }
}

impl Common {
    /// A buffer's records are parsed by the settings of the event that owns it, so these are the same for all.
    fn apply(self, builder: &mut Builder<'_>, cpu: u32) {
        let fields = SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::ID;
        let fields = if self.has_periods { fields | SampleFlag::PERIOD } else { fields };
        builder.sample(fields | SampleFlag::CALLCHAIN | SampleFlag::REGS_USER | SampleFlag::STACK_USER);
        builder.exclude_callchain_user(true).exclude_callchain_kernel(!self.has_kernel_frames);
        builder.sample_regs_user(PERF_REGISTERS).sample_stack_user(COPIED_STACK_BYTES);
        builder.sample_id_all(true).clockid(Clock::MONOTONIC).one_cpu(cpu as usize);
    }

    #[allow(unsafe_code, reason = "perf-event2 does not wrap this ioctl")]
    fn open(self, builder: &mut Builder<'_>, (cpu, buffer): (u32, &Sampler)) -> io::Result<Counter> {
        nix::ioctl_write_int_bad!(perf_event_ioc_set_output, nix::request_code_none!(b'$', 5));
        self.apply(builder, cpu);
        let mut counter = builder.enable_on_exec(self.starts_at_exec).build()?;
        // SAFETY: both descriptors are open perf events, and the call takes no pointer.
        unsafe { perf_event_ioc_set_output(counter.as_raw_fd(), buffer.as_raw_fd()) }?;
        if !self.starts_at_exec {
            counter.enable()?;
        }
        Ok(counter)
    }

    fn buffers(self, cpus: &[u32]) -> Result<Vec<Sampler>> {
        let of_size = |bytes: usize| {
            let open = |&cpu: &u32| {
                let mut builder = Builder::new(Software::DUMMY);
                self.apply(builder.wakeup_watermark(bytes / 4), cpu);
                builder.build()?.sampled(bytes)
            };
            cpus.iter().map(open).collect::<io::Result<Vec<_>>>().ok()
        };
        let sizes = BUFFER_BYTES.into_iter().filter(|bytes| bytes * cpus.len() <= 64 << 20 || *bytes <= 512 << 10);
        { sizes }.find_map(of_size).context(
            "no memory may be locked for the events' buffers; end your other recordings, raise `ulimit -l`, or use --backend ptrace",
        )
    }

    /// Lowers the encoding's precision until the kernel accepts it.
    fn sampling(self, of: &Sampling, encoding: &mut Encoding, tid: Tid, on: (u32, &Sampler)) -> io::Result<Counter> {
        let is_kernel_only = !of.event.in_user
            || !encoding.is_hardware() && (encoding.is_tracepoint() || KERNEL_ONLY_CONFIGS.contains(&encoding.config));
        loop {
            let mut builder = builder_for(encoding, EventScope::Thread(tid));
            match of.interval {
                Interval::Period(period) => builder.sample_period(period),
                Interval::Frequency(hz) => builder.sample_frequency(hz),
            };
            let in_kernel = of.event.in_kernel && (self.sees_kernel || is_kernel_only);
            match self.open(builder.exclude_user(!of.event.in_user).exclude_kernel(!in_kernel), on) {
                Err(error) if encoding.precise_ip > 0 && !is_thread_gone(&error) => encoding.precise_ip -= 1,
                outcome => return outcome,
            }
        }
    }

    fn sideband(self, tid: Tid, on: (u32, &Sampler)) -> io::Result<Counter> {
        let mut builder = Builder::new(Software::DUMMY);
        builder.observe_pid(tid.0.cast_signed()).inherit(true);
        self.open(builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true), on)
    }
}

impl Opened {
    /// Also gives the buffers. For a command, the events are on the calling thread, and start at its child's exec.
    pub fn on_targets(
        options: &RecordOptions,
        samplings: &[Sampling],
        targets: &[Pid],
        has_kernel_frames: bool,
        queue: &Queue,
    ) -> Result<(Self, Vec<Sampler>)> {
        let (cpus, starts_at_exec) = (online_cpus()?, matches!(options.target, Target::Command(_)));
        let has_periods = samplings.iter().any(|sampling| matches!(sampling.interval, Interval::Frequency(_)));
        let common = Common { has_kernel_frames, sees_kernel: super::sees_kernel(), starts_at_exec, has_periods };
        let buffers = common.buffers(&cpus)?;
        let places = || cpus.iter().copied().zip(&buffers);
        let launcher = starts_at_exec.then(|| (Pid::own(), Tid(gettid().as_raw().cast_unsigned())));
        let threads = targets.iter().flat_map(|&pid| procfs::threads(pid).map(move |tid| (pid, tid))).chain(launcher);
        let mut encodings = Vec::from_iter(samplings.iter().map(|sampling| sampling.event.encodings.clone()));
        let mut opened = Self { times_at_start: vec![[0; 2]; samplings.len()], ..Self::default() };
        opened.counters.resize_with(samplings.len(), Vec::new);
        for (pid, tid) in Vec::from_iter(threads) {
            match places().map(|on| common.sideband(tid, on)).collect::<io::Result<Vec<_>>>() {
                Ok(sidebands) => opened.unread.extend(sidebands),
                Err(error) if is_thread_gone(&error) => continue,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    queue.add(Report::Warning(crate::left_out_warning(&procfs::name(pid))));
                    continue;
                }
                Err(error) if error.raw_os_error() == Some(Errno::EMFILE as i32) => anyhow::bail!(
                    "the perf backend needs two descriptors for each thread and CPU; raise `ulimit -n`, or use --backend ptrace"
                ),
                Err(error) => return Err(error).context("cannot open perf events"),
            }
            for (index, (sampling, encodings)) in samplings.iter().zip(&mut encodings).enumerate() {
                let mut counters = Vec::new();
                for (on, encoding) in
                    places().flat_map(|on| (0..encodings.len()).map(move |index| (on, index))).collect::<Vec<_>>()
                {
                    let encoding = &mut encodings[encoding];
                    if encoding.cpus.as_ref().is_some_and(|cpus| !cpus.contains(&on.0)) {
                        continue;
                    }
                    match common.sampling(sampling, encoding, tid, on) {
                        Err(error) if is_thread_gone(&error) => {}
                        outcome => counters.push(outcome.map_err(|error| {
                            anyhow!(explain_refusal(&sampling.event, encoding, &error, &Machine::this()))
                        })?),
                    }
                }
                let (Interval::Period(period) | Interval::Frequency(period)) = sampling.interval;
                opened.indexes.extend(counters.iter().map(|counter| (counter.id(), (index as u8, period))));
                opened.counters[index].push(counters);
            }
        }
        opened.is_precise = encodings.iter().map(|all| all.iter().all(|encoding| encoding.precise_ip > 0)).collect();
        // On a hybrid CPU, an event that some cores lack would seem multiplexed.
        for (counters, sampling) in opened.counters.iter_mut().zip(samplings) {
            if !sampling.event.is_hardware() || counters.iter().all(|of_thread| of_thread.len() < cpus.len()) {
                opened.unread.extend(counters.drain(..).flatten());
            }
        }
        Ok((opened, buffers))
    }

    /// A thread's event on each CPU is enabled whenever the thread runs, on whichever CPU.
    pub fn running_share(&mut self, event: usize, starts_window: bool) -> f64 {
        let (mut running_ns, mut enabled_ns) = (0, 0);
        for of_thread in &mut self.counters[event] {
            let readings =
                Vec::from_iter(of_thread.iter_mut().filter_map(|counter| counter.read_count_and_time().ok()));
            running_ns += readings.iter().map(|reading| reading.time_running).sum::<u64>();
            enabled_ns += readings.iter().map(|reading| reading.time_enabled).max().unwrap_or(0);
        }
        let [earlier_running_ns, earlier_enabled_ns] = self.times_at_start[event];
        if starts_window {
            self.times_at_start[event] = [running_ns, enabled_ns];
        }
        match enabled_ns.saturating_sub(earlier_enabled_ns) {
            0 => 1.0,
            enabled_ns => (running_ns.saturating_sub(earlier_running_ns) as f64 / enabled_ns as f64).min(1.0),
        }
    }
}
