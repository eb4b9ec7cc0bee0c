//! Finds the targets' new threads and children, by the ids that the kernel has given out since the last look.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use sampler_record::source::{Change, ProcessEvent};
use sampler_system::clock::now_ns;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::{self, Stat, Status};

use super::hold::{grants_privilege, lost_privilege_warning};
use super::look::Thread;
use super::process::Process;
use crate::relay::{InterpreterSlot, Queue, Report, is_left_out};
use crate::{RecordOptions, Target};

/// With more new ids than this, it is quicker to search all processes.
const MOST_NEW_IDS: u32 = 512;
/// All processes are also searched in one part in this many of the time, since a container may be shown false ids.
const TIME_PER_SEARCH: u64 = 200;

pub struct Targets {
    options: RecordOptions,
    queue: Arc<Queue>,
    processes: FxHashMap<Pid, Arc<Mutex<Process>>>,
    threads: FxHashMap<Tid, (Pid, Arc<Mutex<Thread>>)>,
    last_id: u32,
    /// An id is given out a moment before `/proc` shows it, so these are tried once more.
    unseen_ids: Vec<u32>,
    search_again_ns: u64,
}

impl Targets {
    pub fn new(options: RecordOptions, queue: Arc<Queue>) -> Self {
        let (processes, threads, unseen_ids) = Default::default();
        let (last_id, search_again_ns) = (procfs::last_id().unwrap_or(0), now_ns() + 1_000_000_000);
        Self { options, queue, processes, threads, last_id, unseen_ids, search_again_ns }
    }

    /// For a process that was running at the start.
    pub fn adopt(&mut self, pid: Pid) -> InterpreterSlot {
        let process = Process::adopt(pid);
        let slot = process.image.interpreter.clone();
        self.processes.insert(pid, Arc::new(process.into()));
        self.add_threads(pid, false);
        slot
    }

    pub fn threads(&self) -> impl Iterator<Item = (Tid, Arc<Mutex<Thread>>)> {
        self.threads.iter().map(|(&tid, (_, thread))| (tid, thread.clone()))
    }

    /// Follows what the launcher has just started.
    pub fn find_command(&mut self) {
        let Target::Command(launcher) = self.options.target else { return };
        let newest_first = (self.last_id + 1..=procfs::last_id().unwrap_or(0)).rev().take(MOST_NEW_IDS as usize);
        let is_command = |&pid: &Pid| procfs::parent(pid) == Some(launcher);
        if let Some(pid) =
            newest_first.map(Pid).filter(is_command).last().or_else(|| procfs::processes().find(is_command))
        {
            self.add_child(pid, launcher);
        }
    }

    pub fn find_new(&mut self) {
        if self.processes.is_empty() {
            return;
        }
        let (last_id, started_ns) = (procfs::last_id().unwrap_or(0), now_ns());
        let earlier_id = std::mem::replace(&mut self.last_id, last_id);
        if last_id.wrapping_sub(earlier_id) > MOST_NEW_IDS || started_ns >= self.search_again_ns {
            let known = Vec::from_iter(self.processes.keys().copied());
            known.iter().for_each(|&pid| self.add_threads(pid, true));
            let children = procfs::descendants(&known, |pid| !self.follows(pid));
            children.into_iter().for_each(|(pid, parent)| self.add_child(pid, parent));
            self.search_again_ns = started_ns + ((now_ns() - started_ns) * TIME_PER_SEARCH).max(500_000_000);
            return;
        }
        for id in std::mem::take(&mut self.unseen_ids).into_iter().chain(earlier_id + 1..=last_id) {
            let owners = |status: Status| status.last_number("Tgid").zip(status.last_number("PPid"));
            match Status::of(Pid(id)).ok().and_then(owners).map(|(pid, parent)| (Pid(pid), Pid(parent))) {
                Some((pid, _)) if self.processes.contains_key(&pid) => self.add_thread(pid, Tid(id), true),
                Some((pid, parent)) if self.processes.contains_key(&parent) && self.follows(pid) => {
                    self.add_child(pid, parent)
                }
                None if id > earlier_id => self.unseen_ids.push(id),
                _ => {}
            }
        }
    }

    fn follows(&self, child: Pid) -> bool {
        self.options.with_descendants && !is_left_out(&self.options, child) && !has_ended(child)
    }

    fn add_child(&mut self, pid: Pid, parent: Pid) {
        self.processes.insert(pid, Arc::new(Process::forked(pid, parent, &self.queue).into()));
        self.add_threads(pid, true);
        self.drop_if_left_out(pid);
        self.drop_if_empty(pid);
    }

    fn add_threads(&mut self, pid: Pid, are_new: bool) {
        procfs::threads(pid).for_each(|tid| self.add_thread(pid, tid, are_new));
    }

    fn add_thread(&mut self, pid: Pid, tid: Tid, is_new: bool) {
        if let (false, Some(process)) = (self.threads.contains_key(&tid), self.processes.get(&pid)) {
            let thread = Thread::open(pid, tid, process.clone(), is_new);
            self.threads.extend(thread.map(|thread| (tid, (pid, Arc::new(thread.into())))));
        }
    }

    pub fn remove_thread(&mut self, tid: Tid) {
        let Some((pid, _)) = self.threads.remove(&tid) else { return };
        // A thread that calls exec takes the main thread's id.
        self.add_thread(pid, pid.main_thread(), false);
        self.drop_if_empty(pid);
    }

    /// For a thread that a worker has attached to. If it is not the main one and calls exec, a kernel may detach it
    /// without a stop, and the worker never hears of it again.
    pub fn remove_if_gone(&mut self, tid: Tid) {
        let Some(&(pid, _)) = self.threads.get(&tid).filter(|_| !procfs::path_of(Pid(tid.0)).exists()) else { return };
        if grants_privilege(pid.main_thread()) == Some(true) {
            self.queue.add(Report::Warning(lost_privilege_warning(pid)));
        }
        self.remove_thread(tid);
    }

    /// For a process that has just called exec.
    pub fn drop_if_left_out(&mut self, pid: Pid) {
        let is_named = matches!(&self.options.target, Target::Processes(named) if named.contains(&pid));
        if !is_named && is_left_out(&self.options, pid) && self.processes.remove(&pid).is_some() {
            let threads = self.threads.extract_if(|_, (owner, _)| *owner == pid);
            threads.for_each(|(tid, _)| self.queue.add(Report::WaitEnded(tid, now_ns())));
            self.report(pid, Change::Dropped { cpu_time_ns: 0 });
        }
    }

    fn drop_if_empty(&mut self, pid: Pid) {
        let is_empty = |targets: &Self| targets.threads.values().all(|(owner, _)| *owner != pid);
        if is_empty(self) {
            self.add_threads(pid, true);
        }
        if is_empty(self) && self.processes.remove(&pid).is_some() {
            self.report(pid, Change::MainThreadExited);
        }
    }

    fn report(&self, pid: Pid, change: Change) {
        self.queue.add(Report::Changes(vec![ProcessEvent { time_ns: now_ns(), pid, change }], None));
    }
}

fn has_ended(pid: Pid) -> bool {
    procfs::threads(pid).all(|tid| Stat::at(&procfs::path_of(Pid(tid.0))).is_none_or(|stat| stat.has_ended()))
}
