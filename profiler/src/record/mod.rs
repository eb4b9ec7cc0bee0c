//! Records a profile: loads the programs, follows the targets, and reads samples until told to stop.

mod account;
mod attach;
mod blocked_python;
mod counting;
mod host_walk;
pub mod kernel;
mod names;
mod naming;
mod priority;
pub mod procfs;
mod reader;
mod sideband;
mod skid;
mod snapshot;
mod stack_copy;
mod stacks;
pub mod target;
mod timeline;
mod waits;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use aya::maps::{MapData, RingBuf};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};
use rustc_hash::FxHashMap;
use sampler_ebpf::waits::Wait;

pub use self::account::events_of;
pub use self::attach::process_of;
use self::kernel::{Kernel, Scope};
use self::names::Nameable;
pub use self::names::Names;
use self::priority::RaisedPriority;
use self::reader::Reader;
use self::sideband::{Sideband, now_ns};
pub use self::snapshot::Snapshot;
use self::stacks::{Place, Stacks};
use self::target::Processes;
use self::waits::Waits;
use crate::events::{Mode, Plan, Trigger, Where, online_cpus};
use crate::ids::{FileAddress, Pid};
use crate::profile::{Profile, Run};
use crate::symbols::{self, Resolved};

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
    pub plan: Plan,
    pub max_depth: u32,
    pub keeps_timeline: bool,
    /// The facts to store, but for the times.
    pub run: Run,
}

pub struct Recorder {
    settings: Settings,
    kernel: Kernel,
    ring: RingBuf<MapData>,
    reader: Reader,
    triggers: Vec<Trigger>,
    started: Instant,
    /// The same moment, on the samples' clock and on the calendar.
    started_at: (u64, SystemTime),
    last_sweep: Instant,
    kernel_names: FxHashMap<FileAddress, Resolved>,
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
    pub fn start(mut settings: Settings) -> Result<Self> {
        let scope = scope_of(&settings)?;
        let cpus = online_cpus()?;
        let times_waits = settings.plan.mode != Mode::Cpu;
        let (mut kernel, ring, publisher) = Kernel::load(&scope, settings.max_depth, &cpus, times_waits)?;
        let waits = times_waits.then(|| Waits::load(&mut kernel)).transpose()?;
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
        let triggers = open_triggers(&mut settings.plan, &places, &mut kernel)?;
        for (index, (trigger, sampling)) in triggers.iter().zip(&settings.plan.samplings).enumerate() {
            let is_ibs = sampling.event.encodings.iter().any(|encoding| encoding.pmu == "ibs_op");
            reader.is_precise[index] = is_ibs || trigger.precise_ip > 0;
        }
        (reader.waits, reader.stacks.timeline) = (waits, settings.keeps_timeline.then(Default::default));
        reader.publish();
        reader.processes.start_clocks();
        // A command would inherit the priority, so then it is raised once that has started.
        let priority = if matches!(settings.target, Target::Command) { None } else { RaisedPriority::new() };
        let (started, started_at) = (Instant::now(), (now_ns(), SystemTime::now()));
        let mut recorder = Self {
            settings,
            kernel,
            ring,
            reader,
            triggers,
            started,
            started_at,
            last_sweep: started,
            kernel_names: FxHashMap::default(),
            priority,
        };
        if let Some(waits) = &mut recorder.reader.waits {
            recorder.kernel.start_switches()?;
            waits.search(&mut recorder.kernel)?;
        }
        recorder.triggers.iter_mut().try_for_each(Trigger::enable)?;
        Ok(recorder)
    }

    pub fn notes(&self) -> &[String] {
        &self.settings.plan.notes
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
        let mut deadline = Instant::now() + longest.min(IDLE_WAKE);
        let is_drained = self.read_batch();
        if let Some(waits) = self.reader.waits.as_mut().filter(|_| is_drained)
            && let Some(due) = waits.next_search()
        {
            if due <= Instant::now() {
                return waits.search(&mut self.kernel);
            }
            deadline = deadline.min(due);
        }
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
            self.allow_for_throttling();
            for pid in self.reader.processes.sweep(read_until_ns) {
                self.kernel.forget(pid);
                self.reader.publisher.remove_space(pid);
            }
        }
        is_drained
    }

    fn allow_for_throttling(&mut self) {
        let events = self.triggers.iter_mut().zip(&mut self.reader.weights);
        events.for_each(|(trigger, weights)| weights.allow_for(&trigger.new_pauses()));
    }

    fn drain(&mut self) {
        // Threads may go on ending, so the ring need never be empty. It holds at most this many batches.
        let _ = (0..1 << 14).any(|_| self.read_batch());
    }

    /// Counts the waits that are still going on, up to the end of the recording.
    fn finish_waits(&mut self) -> Result<()> {
        const MOST_SEARCHES: u32 = 64;
        for round in 0..MOST_SEARCHES {
            // Busy targets always have a new wait, so only a search that filled the ring is repeated.
            let before = self.samples_so_far();
            let Some(waits) = &mut self.reader.waits else { return Ok(()) };
            waits.search(&mut self.kernel)?;
            self.drain();
            if round > 0 && self.samples_so_far() - before < 1000 {
                break;
            }
        }
        self.kernel.stop_switches()?;
        self.drain();
        let unfinished = self.reader.waits.iter().flat_map(|waits| waits.table.unfinished());
        unfinished
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|wait| self.reader.end_wait(&Wait { end_ns: u64::MAX, ..wait }));
        Ok(())
    }

    /// What has been read so far. The recording goes on.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut snapshot = self.account(self.elapsed(), &self.reader.processes.read_clocks())?;
        snapshot.stacks = self.reader.stacks.clone();
        for (tally, weight, start_ns) in self.reader.waits.iter().flat_map(Waits::so_far) {
            snapshot.stacks.add_weight(tally, weight, start_ns);
        }
        Ok(snapshot)
    }

    /// A snapshot with all but its stacks.
    fn account(&mut self, duration: Duration, clocks: &FxHashMap<Pid, u64>) -> Result<Snapshot> {
        let (plan, counters) = (&self.settings.plan, self.kernel.counters()?);
        let cpu_time = self.reader.processes.cpu_time(clocks, !matches!(self.settings.target, Target::Command));
        let mut health = account::settle(plan, &mut self.triggers, &self.reader, &counters, cpu_time);
        let mut refusal = None;
        for place in &self.reader.stacks.places {
            let Place::Kernel(address) = *place else { continue };
            self.kernel_names.entry(address).or_insert_with(|| {
                let symbol = refusal
                    .is_none()
                    .then(|| self.kernel.symbol_at(address.0).map_err(|error| refusal = Some(error)).ok());
                symbols::in_kernel(symbol.flatten().flatten().as_deref())
            });
        }
        health.warnings.extend(
            refusal.map(|error| format!("the kernel would not name its functions ({error}); please report this")),
        );
        let (started_ns, started_on) = self.started_at;
        let run = Run {
            started_unix_ns: started_on.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64),
            duration_seconds: duration.as_secs_f64(),
            cpu_seconds: cpu_time.as_secs_f64(),
            ..self.settings.run.clone()
        };
        let (modules, kernel_names) =
            (self.reader.processes.modules.iter().map(Nameable::of).collect(), self.kernel_names.clone());
        Ok(Snapshot {
            stacks: Stacks::default(),
            modules,
            kernel_names,
            mode: plan.mode,
            events: events_of(plan),
            run,
            health,
            started_ns,
        })
    }

    pub fn finish(mut self, names: &mut Names) -> Result<Profile> {
        self.triggers.iter_mut().for_each(Trigger::disable);
        self.reader.waits.iter_mut().for_each(Waits::end_now);
        let (duration, clocks) = (self.elapsed(), self.reader.processes.read_clocks());
        self.drain();
        self.allow_for_throttling();
        let missing_waits = self.finish_waits().err();
        let mut snapshot = self.account(duration, &clocks)?;
        snapshot
            .health
            .warnings
            .extend(missing_waits.map(|error| format!("the last waits are missing ({error}); please report this")));
        let Self {
            kernel, ring, triggers, reader: Reader { stacks, sideband, publisher, waits, .. }, priority, ..
        } = self;
        snapshot.stacks = stacks;
        priority.into_iter().for_each(RaisedPriority::lower);
        drop(kernel);
        // Detaching waits for the kernel, which can happen while names are looked up.
        Ok(std::thread::scope(|scope| {
            let _ = std::thread::Builder::new()
                .spawn_scoped(scope, move || drop((triggers, sideband, ring, publisher, waits)));
            snapshot.into_profile(names)
        }))
    }
}

fn open_triggers(plan: &mut Plan, places: &[Where], kernel: &mut Kernel) -> Result<Vec<Trigger>> {
    let mut triggers = Vec::new();
    for (index, sampling) in plan.samplings.iter().enumerate() {
        let trigger = Trigger::open(sampling, places, kernel.sample_program(index)?)?;
        let event = &sampling.event;
        if event.encodings.iter().all(|encoding| encoding.precise_ip > trigger.precise_ip) {
            plan.notes.push(format!("the kernel offers {} at precise level {} only", event.name, trigger.precise_ip));
        }
        triggers.push(trigger);
    }
    Ok(triggers)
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
