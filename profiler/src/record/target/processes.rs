//! The set of targets, kept in step with the time of the sample being read.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_ebpf::records::{ThreadExit, Unmapped};

use super::process::name_from;
use super::{Modules, Process, Roots};
use crate::ids::Pid;
use crate::record::kernel::Publisher;
use crate::record::procfs;
use crate::record::sideband::{Change, Event, now_ns};

pub struct Processes {
    pub modules: Modules,
    roots: Roots,
    by_pid: FxHashMap<Pid, Process>,
    follows_children: bool,
    /// Those of which the kernel's picture may be out of date, and whether it surely is.
    stale: FxHashMap<Pid, bool>,
    /// Those whose main thread has exited, and since when they are known to be gone.
    leaving: FxHashMap<Pid, Option<u64>>,
    /// Those whose mappings were read again because a sample lay outside them, in this sweep.
    rescanned: FxHashSet<Pid>,
    ended_cpu_time_ns: u64,
    last_exec_ns: u64,
    pub lost_events: bool,
}

impl Processes {
    pub fn new(follows_children: bool) -> Self {
        Self {
            modules: Modules::default(),
            roots: Roots::default(),
            by_pid: FxHashMap::default(),
            follows_children,
            stale: FxHashMap::default(),
            leaving: FxHashMap::default(),
            rescanned: FxHashSet::default(),
            ended_cpu_time_ns: 0,
            last_exec_ns: 0,
            lost_events: false,
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.by_pid.keys().copied()
    }

    pub fn is_concerned_by(&self, event: &Event) -> bool {
        self.by_pid.contains_key(if let Change::Forked { parent } = &event.change { parent } else { &event.pid })
    }

    /// Whether a target has just called exec, and so may be about to load an interpreter.
    pub fn is_starting_a_program(&self) -> bool {
        const LOADING_NS: u64 = 20_000_000;
        now_ns().saturating_sub(self.last_exec_ns) < LOADING_NS
    }

    /// Starts to track a process that is already running.
    pub fn adopt(&mut self, pid: Pid) -> std::io::Result<()> {
        let mut process = Process::new(pid, now_ns());
        // Mappings found now are taken to be old, so that earlier samples count too.
        let scanned = process.scan(0, &mut self.modules, &mut self.roots);
        process.cpu_time.before_ns = procfs::cpu_time_ns(pid).unwrap_or(0);
        if scanned.is_err() {
            self.leaving.insert(pid, None);
        }
        if process.image.interpreter.is_some() {
            self.stale.insert(pid, true);
        }
        self.by_pid.insert(pid, process);
        scanned
    }

    /// Tracks the profiler itself, only so that the command which it starts is followed.
    pub fn expect_command(&mut self) {
        let mut own = Process::new(Pid::own(), 0);
        own.find_root(Pid::own().main_thread(), &mut self.roots);
        self.by_pid.insert(Pid::own(), own);
    }

    /// The process that the kernel sampled. It may be new here: it may have joined the cgroup.
    pub fn sampled(&mut self, pid: Pid) -> (&mut Process, &mut Modules) {
        if !self.by_pid.contains_key(&pid) {
            let _ = self.adopt(pid);
        }
        (self.by_pid.entry(pid).or_insert_with(|| Process::new(pid, 0)), &mut self.modules)
    }

    /// Reads the mappings again, since `mremap` moves code without a record. False if that was
    /// done a moment ago.
    pub fn rescan(&mut self, pid: Pid) -> bool {
        self.rescanned.insert(pid)
            && self
                .by_pid
                .get_mut(&pid)
                .is_some_and(|process| process.scan(now_ns(), &mut self.modules, &mut self.roots).is_ok())
    }

    pub fn mark_stale(&mut self, pid: Pid, surely: bool) {
        *self.stale.entry(pid).or_default() |= surely;
    }

    /// Says whether the kernel must hear of the change at once: the host cannot finish a Python
    /// walk for it, nor undo a walk by the wrong table.
    pub fn apply(&mut self, Event { time_ns, pid, change }: Event) -> bool {
        if self.by_pid.get(&pid).is_some_and(|process| time_ns < process.known_since_ns) {
            return false;
        }
        match (change, self.by_pid.get_mut(&pid)) {
            (Change::Forked { parent }, _) => {
                self.retire(pid);
                if let Some(parent) = self.by_pid.get(&parent).filter(|_| self.follows_children || parent == Pid::own())
                {
                    self.by_pid.insert(pid, parent.fork(pid, time_ns));
                }
            }
            (Change::Unknown, _) => self.rescan_all(time_ns),
            (_, None) => {}
            (Change::Renamed { name, by_exec }, Some(process)) => {
                process.name = name_from(&name);
                if by_exec {
                    self.last_exec_ns = time_ns;
                    (process.image, process.published) = Default::default();
                    process.find_root(pid.main_thread(), &mut self.roots);
                }
            }
            (Change::Mapped { by, region }, Some(process)) => {
                if process.map(by, &region, time_ns, &mut self.modules) {
                    self.mark_stale(pid, false);
                    return true;
                }
            }
            (Change::MainThreadExited, Some(_)) => drop(self.leaving.insert(pid, None)),
        }
        false
    }

    fn rescan_all(&mut self, time_ns: u64) {
        self.lost_events = true;
        for (&pid, process) in self.by_pid.iter_mut().filter(|(pid, _)| **pid != Pid::own()) {
            // Its exit may be among what was lost.
            self.leaving.entry(pid).or_default();
            self.stale.insert(pid, true);
            let _ = process.scan(time_ns, &mut self.modules, &mut self.roots);
        }
    }

    pub fn unmap(&mut self, unmapped: &Unmapped) {
        if let Some(process) = self.by_pid.get_mut(&Pid(unmapped.pid)) {
            process.image.space.remove(unmapped.start, unmapped.end);
            self.mark_stale(Pid(unmapped.pid), true);
        }
    }

    pub fn count_exit(&mut self, exit: &ThreadExit) {
        if let Some(process) = self.by_pid.get_mut(&Pid(exit.pid)) {
            *process.cpu_time.ended_ns.get_or_insert(exit.earlier_threads_ns) += exit.cpu_time_ns;
        }
    }

    fn retire(&mut self, pid: Pid) {
        self.leaving.remove(&pid);
        if let Some(process) = self.by_pid.remove(&pid) {
            self.ended_cpu_time_ns += process.cpu_time.ended_ns.unwrap_or(0).saturating_sub(process.cpu_time.before_ns);
        }
    }

    /// Forgets and returns the processes that were gone before `read_until_ns`, up to which all
    /// samples have been read.
    pub fn sweep(&mut self, read_until_ns: u64) -> Vec<Pid> {
        self.rescanned.clear();
        let mut gone = Vec::new();
        for (&pid, gone_since) in &mut self.leaving {
            if procfs::path_of(pid).exists() {
                *gone_since = None;
            } else if *gone_since.get_or_insert_with(now_ns) < read_until_ns {
                gone.push(pid);
            }
        }
        gone.iter().for_each(|&pid| self.retire(pid));
        gone
    }

    /// Brings the kernel's picture up to `as_of_ns`.
    pub fn publish(&mut self, as_of_ns: u64, publisher: &mut Publisher) {
        for (pid, surely) in self.stale.drain() {
            let Some(process) = self.by_pid.get_mut(&pid) else { continue };
            let (mappings, interpreter) = process.for_kernel(&self.modules);
            let holds = |(old, _): &(_, u64)| {
                publisher.is_intact(old) && old.mappings == mappings && old.interpreter == interpreter
            };
            if surely || !process.published.as_ref().is_some_and(holds) {
                process.published = Some((publisher.set_space(pid, as_of_ns, mappings, interpreter), now_ns()));
            }
        }
    }

    /// Counts CPU time from now.
    pub fn start_clocks(&mut self) {
        for process in self.by_pid.values_mut() {
            process.cpu_time.before_ns = procfs::cpu_time_ns(process.pid).unwrap_or(process.cpu_time.before_ns);
        }
    }

    /// What each process that is alive has used in all, to pass to [`Processes::cpu_time`].
    pub fn read_clocks(&self) -> FxHashMap<Pid, u64> {
        self.pids().filter_map(|pid| Some((pid, procfs::cpu_time_ns(pid)?))).collect()
    }

    pub fn cpu_time(&self, clocks: &FxHashMap<Pid, u64>, counts_own: bool) -> Duration {
        let used = |process: &Process| {
            let in_all = clocks.get(&process.pid).copied().max(process.cpu_time.ended_ns);
            in_all.unwrap_or(0).saturating_sub(process.cpu_time.before_ns)
        };
        let targets = self.by_pid.values().filter(|process| counts_own || process.pid != Pid::own());
        Duration::from_nanos(self.ended_cpu_time_ns + targets.map(used).sum::<u64>())
    }
}
