//! Records a profile: loads the programs, follows the targets, and reads samples until told to stop.

mod attach;
mod host_walk;
pub mod kernel;
mod naming;
mod priority;
pub mod procfs;
mod reader;
mod sideband;
mod stack_copy;
mod stacks;
pub mod target;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use aya::maps::{MapData, RingBuf};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};

pub use self::attach::process_of;
use self::kernel::{Kernel, Scope};
use self::priority::RaisedPriority;
use self::reader::Reader;
use self::sideband::{Sideband, now_ns};
use self::target::Processes;
use crate::events::{Sampling, Trigger, Where, online_cpus};
use crate::ids::Pid;
use crate::profile::health::Health;
use crate::profile::{Profile, Run};
use crate::symbols::Search;

/// A sample reaches the ring a little after its time, so changes are applied this much late.
const SAMPLE_LAG: Duration = Duration::from_micros(500);
const IDLE_WAKE: Duration = Duration::from_millis(100);
/// By this time the kernel has the tables that most samples need.
const WARM_UP: Duration = Duration::from_millis(500);
/// After a wake-up for other processes' changes, such wake-ups pause for this long.
const BYSTANDER_PAUSE: Duration = Duration::from_millis(5);
/// The kernel hears of new tables at least this often while records keep coming.
const RECORDS_PER_BATCH: usize = 256;

pub enum Target {
    Processes(Vec<Pid>),
    /// Whatever this process starts before [`Recorder::command_started`].
    Command,
    Cgroup(PathBuf),
    All,
}

pub struct Settings {
    pub target: Target,
    pub with_descendants: bool,
    pub per_task: bool,
    pub sampling: Sampling,
    pub max_depth: u32,
}

pub struct Recorder {
    settings: Settings,
    kernel: Kernel,
    ring: RingBuf<MapData>,
    reader: Reader,
    triggers: Vec<Trigger>,
    started: Instant,
    last_sweep: Instant,
    throttled: u64,
    priority: Option<RaisedPriority>,
}

impl Recorder {
    /// The quick checks, for before anything is opened or started.
    pub fn check_host() -> Result<()> {
        procfs::check_namespace()?;
        kernel::check_release()?;
        ensure!(kernel::can_load_programs(), kernel::NO_PRIVILEGE);
        Ok(())
    }

    /// Returns once samples are flowing.
    pub fn start(settings: Settings) -> Result<Self> {
        let scope = scope_of(&settings)?;
        let cpus = online_cpus()?;
        let (mut kernel, ring, publisher) = Kernel::load(&scope, settings.max_depth, &cpus)?;
        // Changes are recorded from before `/proc` is read, so none falls between the two.
        let sideband = Sideband::open(&cpus)?;
        let mut processes = Processes::new(!matches!(scope, Scope::Listed));
        match &settings.target {
            Target::Processes(pids) => {
                attach::follow_trees(pids, settings.with_descendants, &mut kernel, &mut processes)?
            }
            Target::Cgroup(folder) => attach::follow_cgroup(folder, &mut kernel, &mut processes)?,
            Target::All => attach::follow_all(&mut kernel, &mut processes)?,
            Target::Command => {
                ensure!(kernel.follow(Pid::own(), true), "cannot follow the command");
                processes.expect_command();
            }
        }
        let mut reader = Reader::new(sideband, processes, publisher, settings.max_depth);
        reader.advance_to(now_ns());
        let places = if settings.per_task {
            reader.processes.pids().flat_map(procfs::threads).map(Where::Thread).collect()
        } else {
            cpus.into_iter().map(Where::Cpu).collect::<Vec<_>>()
        };
        let program = kernel.sample_program()?;
        let opened = places.into_iter().map(|place| settings.sampling.open(place, program));
        let mut triggers: Vec<Trigger> = (opened.filter(|result| {
            result.as_ref().err().and_then(|error| error.raw_os_error()) != Some(Errno::ESRCH as i32)
        }))
        .collect::<Result<_, _>>()
        .with_context(|| format!("cannot sample {}; `sampler doctor` says more", settings.sampling.event_name()))?;
        reader.publish();
        reader.processes.start_clocks();
        // A command would inherit the priority, so then it is raised once that has started.
        let priority = if matches!(settings.target, Target::Command) { None } else { RaisedPriority::new() };
        triggers.iter_mut().try_for_each(|trigger| trigger.counter().enable())?;
        let started = Instant::now();
        Ok(Self { settings, kernel, ring, reader, triggers, started, last_sweep: started, throttled: 0, priority })
    }

    pub fn command_started(&mut self) {
        self.kernel.forget(Pid::own());
        self.priority = RaisedPriority::new();
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn samples_so_far(&self) -> u64 {
        self.reader.walked_in_kernel + self.reader.finished_on_host
    }

    /// Reads what has arrived, and then sleeps until more needs reading, one of `others` is
    /// readable, or `longest` has passed.
    pub fn work(&mut self, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        let deadline = Instant::now() + longest.min(IDLE_WAKE);
        let is_drained = self.read_batch();
        let (sideband, processes) = (&self.reader.sideband, &self.reader.processes);
        let (patience, hears_changes) = match sideband.pending().next() {
            _ if !is_drained => return Ok(()),
            None => (IDLE_WAKE, true),
            Some(_)
                if processes.is_starting_a_program()
                    || sideband.pending().any(|event| processes.is_concerned_by(event)) =>
            {
                (SAMPLE_LAG, false)
            }
            Some(_) => (BYSTANDER_PAUSE, false),
        };
        let descriptors =
            others.iter().copied().chain([self.ring.as_fd()]).chain(sideband.descriptors().filter(|_| hears_changes));
        let mut waits: Vec<_> = descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        match ppoll(&mut waits, Some(deadline.saturating_duration_since(Instant::now()).min(patience).into()), None) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Says whether the ring is now empty.
    fn read_batch(&mut self) -> bool {
        let read_until_ns = now_ns().saturating_sub(SAMPLE_LAG.as_nanos() as u64);
        self.reader.sideband.read();
        let is_drained =
            (0..RECORDS_PER_BATCH).any(|_| self.ring.next().map(|record| self.reader.read(&record)).is_none());
        if is_drained {
            self.reader.advance_to(read_until_ns);
        }
        self.reader.publish();
        if is_drained && self.last_sweep.elapsed() >= IDLE_WAKE {
            self.last_sweep = Instant::now();
            self.priority.iter().filter(|_| self.elapsed() > WARM_UP).for_each(RaisedPriority::follow_load);
            self.throttled += self.triggers.iter_mut().map(Trigger::new_throttles).sum::<u64>();
            for pid in self.reader.processes.sweep(read_until_ns) {
                self.kernel.forget(pid);
                self.reader.publisher.remove_space(pid);
            }
        }
        is_drained
    }

    pub fn finish(mut self, search: &Search) -> Result<Profile> {
        self.triggers.iter_mut().for_each(|trigger| drop(trigger.counter().disable()));
        let duration = self.elapsed();
        let clocks = self.reader.processes.read_clocks();
        let counters = self.kernel.counters()?;
        // Threads may go on ending, so the ring need never be empty. It holds at most this many batches.
        let _ = (0..1 << 14).any(|_| self.read_batch());
        let cpu_time = self.reader.processes.cpu_time(&clocks, !matches!(self.settings.target, Target::Command));
        let taken = self.samples_so_far() + counters.lost_samples;
        let mut health = Health {
            expected: self
                .settings
                .sampling
                .expected_in(cpu_time)
                .unwrap_or_else(|| self.expected_from_counts(taken, counters.runs)),
            lost: counters.lost_samples,
            walked_in_kernel: self.reader.walked_in_kernel,
            finished_on_host: self.reader.finished_on_host,
            throttled: self.throttled + self.triggers.iter_mut().map(Trigger::new_throttles).sum::<u64>(),
            ..Health::default()
        };
        health.warnings = self.warnings(&health, taken, counters.lost_processes, cpu_time);
        let run = Run {
            event: self.settings.sampling.event_name().to_owned(),
            duration_seconds: duration.as_secs_f64(),
            cpu_seconds: cpu_time.as_secs_f64(),
        };
        let Self { kernel, ring, triggers, reader, priority, .. } = self;
        priority.into_iter().for_each(RaisedPriority::lower);
        let Reader { stacks, processes, sideband, publisher, .. } = reader;
        // Detaching waits for the kernel, which can happen while names are looked up.
        Ok(std::thread::scope(|scope| {
            let _ =
                std::thread::Builder::new().spawn_scoped(scope, move || drop((triggers, sideband, ring, publisher)));
            naming::into_profile(&stacks, &processes.modules, kernel, search, run, health)
        }))
    }

    /// The events count for all processes, so the targets are taken to have missed their share.
    fn expected_from_counts(&mut self, taken: u64, runs: u64) -> u64 {
        let Sampling::Cycles { period } = self.settings.sampling else { return taken };
        let due: u64 = self.triggers.iter_mut().map(|trigger| trigger.counter().read().unwrap_or(0) / period).sum();
        (u128::from(taken) * u128::from(due.max(runs))).checked_div(runs.into()).unwrap_or(0) as u64
    }

    fn warnings(&self, health: &Health, taken: u64, lost_processes: u64, cpu_time: Duration) -> Vec<String> {
        let Health { expected, lost, throttled, .. } = *health;
        // Chance alone moves a count by about its square root.
        let falls_short = (taken as f64) < 0.9 * expected as f64 - 4.0 * (expected as f64).sqrt();
        let cpu_ms = cpu_time.as_secs_f64() * 1e3;
        let possible = [
            (taken == 0 && !falls_short, format!("no samples: the target used no CPU, or too little ({cpu_ms:.1} ms); record while it works, or raise --frequency")),
            (falls_short, format!("only {taken} of {expected} expected samples were taken; another profiler, throttling or a busy hypervisor can hide samples, so try another --frequency")),
            (lost > 0, format!("{lost} samples were lost because the profiler fell behind; lower --frequency")),
            (throttled > 0, format!("the kernel throttled sampling {throttled} times, so busy moments are under-counted; lower --frequency")),
            (lost_processes > 0, format!("{lost_processes} processes were not followed because too many ran at once; pick fewer with --pid")),
            (self.reader.processes.lost_events, "some changes of mappings were missed because the profiler fell behind, so short-lived processes may lack names".to_owned()),
            (self.reader.publisher.ran_out_of_room || self.reader.publisher.rows.ran_out_of_room, "the kernel's unwind tables filled up, so more stacks were copied to the host; they are still whole".to_owned()),
        ];
        possible.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }
}

fn scope_of(settings: &Settings) -> Result<Scope> {
    Ok(match &settings.target {
        Target::All => Scope::All,
        Target::Cgroup(path) => {
            let not_a_cgroup = || {
                format!(
                    "{} is not a cgroup; give a folder below the cgroup2 mount, usually /sys/fs/cgroup",
                    path.display()
                )
            };
            ensure!(path.is_dir(), not_a_cgroup());
            let folder = File::open(path).with_context(not_a_cgroup)?;
            ensure!(fstatfs(&folder)?.filesystem_type() == CGROUP2_SUPER_MAGIC, not_a_cgroup());
            Scope::Cgroup(folder)
        }
        _ if settings.with_descendants => Scope::Descendants,
        _ => Scope::Listed,
    })
}
