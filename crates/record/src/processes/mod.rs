//! The set of targets, kept in step with the time of the sample being read.

mod cpu_clocks;
mod cpu_time;
mod frameless;
mod generated;
mod load_bias;
mod mirroring;
mod modules;
mod moved_code;
mod process;
mod quota;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_system::ids::Pid;
use sampler_walker::python::layout::Interpreter;

use self::cpu_time::CpuTime;
pub use self::modules::{Loaded, Modules};
pub use self::process::{Image, Process, name_from};
use self::quota::Quotas;
use crate::access::TargetAccess;
use crate::address_space::ModuleId;
use crate::source::{Change, ProcessEvent};

pub struct Processes {
    pub modules: Modules,
    pub cpu_time: CpuTime,
    quotas: Quotas,
    by_pid: FxHashMap<Pid, Process>,
    follows_children: bool,
    launcher: Option<Pid>,
    /// The processes whose copy in the mirror may be out of date, and whether it surely is.
    stale: FxHashMap<Pid, bool>,
    /// The processes whose main thread has exited, and since when they are known to be gone.
    leaving: FxHashMap<Pid, Option<u64>>,
    /// The processes whose mappings were read again because a sample lay outside them, in this sweep.
    rescanned: FxHashSet<Pid>,
    /// The processes that have mapped anonymous code, and when to see whether `mremap` has put it elsewhere.
    may_remap: FxHashMap<Pid, u64>,
    last_exec_ns: u64,
    pub lost_events: bool,
    /// How many have ended in this window.
    ended_threads: u64,
}

impl Processes {
    pub fn new(follows_children: bool, access: Rc<dyn TargetAccess>) -> Self {
        Self {
            modules: Modules::new(access),
            cpu_time: CpuTime::default(),
            quotas: Quotas::default(),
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
        self.ended_threads + self.pids().map(|pid| self.modules.access.threads(pid).len() as u64).sum::<u64>()
    }

    pub fn is_concerned_by(&self, event: &ProcessEvent) -> bool {
        self.by_pid.contains_key(if let Change::Forked { parent } = &event.change { parent } else { &event.pid })
    }

    /// Whether a target has just called exec, and so may be about to load an interpreter.
    pub fn is_starting_a_program(&self) -> bool {
        const LOADING_NS: u64 = 20_000_000;
        self.modules.access.now_ns().saturating_sub(self.last_exec_ns) < LOADING_NS
    }

    /// Starts to track a process that is already running.
    pub fn adopt(&mut self, pid: Pid) -> std::io::Result<()> {
        let mut process = Process::new(pid, self.modules.access.now_ns());
        // Mappings found now are taken to be old, so that earlier samples count too.
        let scanned = process.scan(0, &mut self.modules);
        process.clock.settled_ns = self.modules.access.cpu_time_ns(pid).unwrap_or(0);
        if scanned.is_err() {
            self.leaving.insert(pid, None);
        }
        if process.image.python.mapping().is_some() {
            self.stale.insert(pid, true);
        }
        self.by_pid.insert(pid, process);
        scanned
    }

    /// Tracks a process only so that the command which it starts is followed.
    pub fn expect_command(&mut self, pid: Pid) {
        let mut launcher = Process::new(pid, 0);
        launcher.find_container(&self.modules);
        launcher.find_root(pid.main_thread(), &self.modules);
        launcher.left_ns = Some(u64::MAX);
        self.by_pid.insert(pid, launcher);
        self.launcher = Some(pid);
    }

    pub fn dismiss_launcher(&mut self) {
        if let Some(launcher) = self.launcher.and_then(|pid| self.by_pid.get_mut(&pid)) {
            launcher.left_ns = launcher.left_ns.min(Some(self.modules.access.now_ns()));
        }
    }

    pub(crate) fn follows_children(&self) -> bool {
        self.follows_children
    }

    fn running(&self, pid: Pid) -> Option<&Process> {
        self.by_pid.get(&pid).filter(|process| process.left_ns.is_none() && !process.has_exited)
    }

    pub(crate) fn have_all_ended(&self) -> bool {
        self.pids().all(|pid| self.running(pid).is_none())
    }

    /// The name of a target that has not ended, and the modules that it has mapped. `None` before it has any.
    pub fn running_files(&self, pid: Pid) -> Option<(String, Vec<ModuleId>)> {
        let Process { name, image, .. } = self.running(pid)?;
        let name = String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?);
        let files: Vec<_> = image.space.mappings().iter().map(|mapping| mapping.module).collect();
        (!files.is_empty()).then(|| (format!("pid {pid} ({name})"), files))
    }

    pub fn interpreter_of(&self, pid: Pid) -> Option<Interpreter> {
        self.by_pid.get(&pid)?.image.python.interpreter()
    }

    /// When the process stopped being a target, if it did.
    pub fn left_ns(&self, pid: Pid) -> Option<u64> {
        self.by_pid.get(&pid)?.left_ns
    }

    /// The process that was sampled. It may be new here: it may have joined the cgroup.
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
                .is_some_and(|process| process.scan(self.modules.access.now_ns(), &mut self.modules).is_ok())
    }

    /// Says whether the mirror must hear of the change at once. The recorder can neither finish a Python
    /// walk afterwards, nor undo a walk by the wrong table.
    pub fn apply(&mut self, ProcessEvent { time_ns, pid, change }: ProcessEvent) -> bool {
        match (change, self.by_pid.get_mut(&pid)) {
            (Change::ThreadExited { cpu_time_ns, earlier_threads_ns }, _) => {
                self.count_exit(pid, cpu_time_ns, earlier_threads_ns)
            }
            (Change::ThreadFreed(freed), _) => self.count_final_time(pid, freed),
            (Change::Dropped { cpu_time_ns }, _) => self.let_go(pid, time_ns, cpu_time_ns),
            (Change::Unmapped { start, end }, Some(process)) => {
                process.image.space.remove(start, end);
                process.image.moved_code.forget(start..end);
                self.mark_stale(pid, true);
            }
            // What was read of the process when it was adopted is newer.
            (_, Some(process)) if time_ns < process.known_since_ns => {}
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
            (Change::MainThreadExited, Some(process)) => {
                process.has_exited = true;
                self.leaving.insert(pid, None);
            }
            (_, Some(process)) if !process.is_followed_at(time_ns) => {}
            (Change::Renamed { name, by_exec }, Some(process)) => {
                process.name = name_from(&name);
                if by_exec {
                    self.last_exec_ns = time_ns;
                    process.find_container(&self.modules);
                    (process.image, process.mirrored, process.has_exited) = Default::default();
                    process.find_root(pid.main_thread(), &self.modules);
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
            let _ = process.scan(time_ns, &mut self.modules);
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
        self.follow_quotas(read_until_ns);
        let mut gone = Vec::new();
        for (&pid, gone_since) in &mut self.leaving {
            if self.modules.access.exists(pid) {
                *gone_since = None;
            } else if *gone_since.get_or_insert_with(|| self.modules.access.now_ns()) < read_until_ns {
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
            let _ = process.read_mappings(self.modules.access.now_ns(), &mut self.modules);
        }
    }

    pub fn holds_unused_code(&self) -> bool {
        let mut images = self.by_pid.values().map(|process| &process.image);
        images.any(|image| image.python.holds_unused_code())
    }

    /// Frees the modules that are neither mapped nor `kept`, and gives the others.
    pub fn next_window(&mut self, mut kept: FxHashSet<ModuleId>, starts_code_epoch: bool) -> FxHashSet<ModuleId> {
        self.cpu_time.restart();
        (self.lost_events, self.ended_threads, self.quotas) = Default::default();
        for Process { image, .. } in self.by_pid.values_mut() {
            image.python.next_window(starts_code_epoch);
            kept.extend(image.modules());
        }
        self.modules.keep_only(&kept);
        kept
    }
}
