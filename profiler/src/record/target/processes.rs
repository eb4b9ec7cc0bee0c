//! The set of targets, kept in step with the time of the sample being read.

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_ebpf::records::{Dropped, Freed, ThreadExit, Unmapped};

use super::cpu_time::{Clock, CpuTime};
use super::process::name_from;
use super::{ModuleId, Modules, Process, Roots};
use crate::ids::Pid;
use crate::record::guard::Guard;
use crate::record::kernel::Publisher;
use crate::record::procfs;
use crate::record::sideband::{Change, Event, now_ns};

pub struct Processes {
    pub modules: Modules,
    pub guard: Guard,
    pub cpu_time: CpuTime,
    roots: Roots,
    by_pid: FxHashMap<Pid, Process>,
    follows_children: bool,
    launcher: Option<Pid>,
    /// Those of which the kernel's picture may be out of date, and whether it surely is.
    stale: FxHashMap<Pid, bool>,
    /// Those whose main thread has exited, and since when they are known to be gone.
    leaving: FxHashMap<Pid, Option<u64>>,
    /// Those whose mappings were read again because a sample lay outside them, in this sweep.
    rescanned: FxHashSet<Pid>,
    /// Those that have mapped anonymous code, and when to see whether `mremap` has put it elsewhere.
    may_remap: FxHashMap<Pid, u64>,
    last_exec_ns: u64,
    pub lost_events: bool,
    /// In this window.
    ended_threads: u64,
}

impl Processes {
    pub fn new(follows_children: bool, guard: Guard) -> Self {
        Self {
            modules: Modules::default(),
            guard,
            cpu_time: CpuTime::default(),
            roots: Roots::default(),
            by_pid: FxHashMap::default(),
            follows_children,
            launcher: None,
            stale: FxHashMap::default(),
            leaving: FxHashMap::default(),
            rescanned: FxHashSet::default(),
            may_remap: FxHashMap::default(),
            last_exec_ns: 0,
            lost_events: false,
            ended_threads: 0,
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.by_pid.keys().copied()
    }

    /// How many threads the targets have had in this window.
    pub fn count_threads(&self) -> u64 {
        self.ended_threads + self.pids().flat_map(procfs::threads).count() as u64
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
        let scanned = process.scan_under(&self.guard, 0, &mut self.modules, &mut self.roots);
        process.clock.settled_ns = procfs::cpu_time_ns(pid).unwrap_or(0);
        if scanned.is_err() {
            self.leaving.insert(pid, None);
        }
        if process.image.interpreter.is_some() {
            self.stale.insert(pid, true);
        }
        self.by_pid.insert(pid, process);
        scanned
    }

    /// Tracks a process only so that the command which it starts is followed.
    pub fn expect_command(&mut self, pid: Pid) {
        let mut launcher = Process::new(pid, 0);
        launcher.find_root(pid.main_thread(), &mut self.roots);
        launcher.left_ns = Some(u64::MAX);
        self.by_pid.insert(pid, launcher);
        self.launcher = Some(pid);
    }

    pub fn dismiss_launcher(&mut self) {
        if let Some(launcher) = self.launcher.and_then(|pid| self.by_pid.get_mut(&pid)) {
            launcher.left_ns = launcher.left_ns.min(Some(now_ns()));
        }
    }

    /// The process stays known until it ends, since earlier samples and waits of it may yet come.
    pub fn let_go(&mut self, dropped: &Dropped) {
        let pid = Pid(dropped.pid);
        let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.left_ns.is_none()) else { return };
        // The record is exact for one thread, and the clock only a little late for several.
        let reading_ns = procfs::threads(pid).nth(1).and_then(|_| procfs::cpu_time_ns(pid));
        self.cpu_time.settle(&mut process.clock, reading_ns.or(Some(dropped.cpu_time_ns)));
        process.left_ns = Some(dropped.time_ns);
    }

    /// When the process stopped being a target, if it did.
    pub fn left_ns(&self, pid: Pid) -> Option<u64> {
        self.by_pid.get(&pid)?.left_ns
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
            && self.by_pid.get_mut(&pid).is_some_and(|process| {
                process.scan_under(&self.guard, now_ns(), &mut self.modules, &mut self.roots).is_ok()
            })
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
                let is_inherited = self.follows_children || self.launcher == Some(parent);
                if let Some(parent) =
                    self.by_pid.get(&parent).filter(|parent| is_inherited && parent.is_followed_at(time_ns))
                {
                    self.by_pid.insert(pid, parent.fork(pid, time_ns));
                }
            }
            (Change::Unknown, _) => self.rescan_all(time_ns),
            (_, None) => {}
            (Change::MainThreadExited, Some(_)) => drop(self.leaving.insert(pid, None)),
            (_, Some(process)) if !process.is_followed_at(time_ns) => {}
            (Change::Renamed { name, by_exec }, Some(process)) => {
                process.name = name_from(&name);
                if by_exec {
                    self.last_exec_ns = time_ns;
                    (process.image, process.published) = Default::default();
                    process.find_root(pid.main_thread(), &mut self.roots);
                }
            }
            (Change::Mapped { by, region }, Some(process)) => {
                let is_urgent = process.map(by, &region, time_ns, &mut self.modules);
                if process.image.space.within(region.start, region.end).any(|mapping| mapping.is_generated) {
                    // A JIT maps code all the time, so the delay doubles, up to some ten seconds.
                    const FIRST_DELAY_NS: u64 = 10_000_000;
                    self.may_remap.entry(pid).or_insert(time_ns + (FIRST_DELAY_NS << process.image.rereads.min(10)));
                }
                if is_urgent {
                    self.mark_stale(pid, false);
                    return true;
                }
            }
        }
        false
    }

    fn rescan_all(&mut self, time_ns: u64) {
        self.lost_events = true;
        for (&pid, process) in self.by_pid.iter_mut().filter(|(_, process)| process.left_ns.is_none()) {
            // Its exit may be among what was lost.
            self.leaving.entry(pid).or_default();
            self.stale.insert(pid, true);
            let _ = process.scan_under(&self.guard, time_ns, &mut self.modules, &mut self.roots);
        }
    }

    pub fn unmap(&mut self, unmapped: &Unmapped) {
        if let Some(process) = self.by_pid.get_mut(&Pid(unmapped.pid)) {
            process.image.space.remove(unmapped.start, unmapped.end);
            process.image.moved_code.forget(unmapped.start..unmapped.end);
            self.mark_stale(Pid(unmapped.pid), true);
        }
    }

    pub fn count_exit(&mut self, exit: &ThreadExit) {
        self.ended_threads += 1;
        if let Some(process) = self.by_pid.get_mut(&Pid(exit.pid)) {
            process.clock.count_exit(exit);
        } else {
            // The record of its fork was lost, and the kernel must still be told to forget it.
            self.leaving.entry(Pid(exit.pid)).or_default();
        }
    }

    pub fn count_final_time(&mut self, freed: &Freed) {
        if let Some(process) = self.by_pid.get_mut(&Pid(freed.pid)) {
            process.clock.count_freed(freed);
        } else if freed.is_main_thread != 0 && self.leaving.contains_key(&Pid(freed.pid)) {
            // Only its exit was heard of, so none of its time has been counted.
            self.cpu_time.settle(&mut Clock::default(), Some(freed.dead_threads_ns.max(freed.cpu_time_ns)));
        }
    }

    pub fn retire(&mut self, pid: Pid) {
        self.leaving.remove(&pid);
        self.launcher.take_if(|launcher| *launcher == pid);
        if let Some(mut process) = self.by_pid.remove(&pid).filter(|process| process.left_ns.is_none()) {
            self.cpu_time.settle(&mut process.clock, None);
        }
    }

    /// Forgets and returns the processes that were gone before `read_until_ns`, up to which all
    /// samples have been read.
    pub fn sweep(&mut self, read_until_ns: u64) -> Vec<Pid> {
        self.rescanned.clear();
        self.find_remapped_code(read_until_ns);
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

    /// `mremap` can put anonymous code in place of a file's, and leaves no record of that.
    fn find_remapped_code(&mut self, read_until_ns: u64) {
        for (pid, _) in self.may_remap.extract_if(|_, due_ns| *due_ns < read_until_ns) {
            let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.left_ns.is_none()) else { continue };
            process.image.rereads = process.image.rereads.saturating_add(1);
            let _ = process.read_mappings(&self.guard, now_ns(), &mut self.modules, &mut self.roots);
        }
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

    /// What each process that is alive has used in all, to pass to [`Processes::settle_clocks`].
    pub fn read_clocks(&self) -> FxHashMap<Pid, u64> {
        self.pids().filter_map(|pid| Some((pid, procfs::cpu_time_ns(pid)?))).collect()
    }

    /// Brings the CPU time up to these readings, and up to now for processes that have none.
    pub fn settle_clocks(&mut self, readings: &FxHashMap<Pid, u64>) {
        for (&pid, process) in &mut self.by_pid {
            let reading_ns = readings.get(&pid).copied().or_else(|| procfs::cpu_time_ns(pid));
            if process.left_ns.is_none() {
                self.cpu_time.settle(&mut process.clock, reading_ns);
            }
            // Its exit may have come before it was adopted.
            if reading_ns.is_none() {
                self.leaving.entry(pid).or_default();
            }
        }
    }

    pub fn holds_unused_code(&self) -> bool {
        let mut images = self.by_pid.values().map(|process| &process.image);
        images.any(|image| image.code_objects.is_mostly_unused(image.python_places.len()))
    }

    /// Frees the modules that are neither mapped nor `kept`, and the roots that nothing has.
    pub fn next_window(&mut self, mut kept: FxHashSet<ModuleId>, starts_code_epoch: bool) {
        self.cpu_time.restart();
        (self.lost_events, self.ended_threads) = (false, 0);
        for Process { image, .. } in self.by_pid.values_mut() {
            image.python_places = FxHashMap::default();
            image.code_objects.next_window(starts_code_epoch);
            kept.extend(image.modules());
        }
        self.modules.keep_only(&kept);
        self.roots.free_unused();
    }
}
