//! The names that a process's threads have in Python's `threading` module.
//!
//! They can only be read while the thread lives, so a source should hurry with a thread's first
//! sample with Python frames. After that a name is read again from time to time, as it may change.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_system::ids::{Pid, Tid};

use super::{Object, Objects, ThreadFacts, Threading};
use crate::access::{TargetAccess, ThreadMemory};

/// A name is taken to hold for samples up to this long after it was read.
const FRESH_NS: u64 = 10_000_000;
/// What is known of a thread that has ended is kept this long, for its samples that are on their way.
const KEPT_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct ThreadNames {
    threading: Option<Threading>,
    /// Whether the process has ids of its own for its threads.
    is_in_other_namespace: Option<bool>,
    /// By the process's own id for the thread.
    named: FxHashMap<u32, Named>,
    sampled: FxHashMap<Tid, Sampled>,
    searched_ns: u64,
    pruned_ns: u64,
}

struct Named {
    object: Object,
    name: Arc<str>,
    seen_ns: u64,
    /// It was seen in the list of running threads, and so were all before it.
    is_listed: bool,
}

struct Sampled {
    native_id: u32,
    read_ns: u64,
    has_run_python: bool,
}

/// A sample whose thread is to be named.
#[derive(Clone, Copy)]
pub struct SampledThread {
    pub pid: Pid,
    pub tid: Tid,
    pub time_ns: u64,
    pub runs_python: bool,
}

impl ThreadNames {
    pub fn get(&self, tid: Tid) -> Option<&Arc<str>> {
        Some(&self.named.get(&self.sampled.get(&tid)?.native_id)?.name)
    }

    /// Whether [`ThreadNames::update`] could learn something new.
    pub fn is_outdated(&self, sample: SampledThread) -> bool {
        self.sampled.get(&sample.tid).is_none_or(|known| {
            // The threads of a native library never get a name, and there may be many.
            let fresh_ns = if known.has_run_python { FRESH_NS } else { KEPT_NS };
            sample.time_ns > known.read_ns + fresh_ns || (sample.runs_python && !known.has_run_python)
        })
    }

    /// Reads the thread's name from the process, and says whether any name is new.
    /// `runtime` is the address of the runtime's state.
    pub fn update(
        &mut self,
        access: &dyn TargetAccess,
        sample: SampledThread,
        objects: &mut Objects<'_, ThreadMemory<'_>>,
        runtime: u64,
    ) -> bool {
        let now_ns = access.now_ns();
        let earlier = self.sampled.get(&sample.tid).map(|known| (known.native_id, known.has_run_python));
        self.prune(objects, now_ns);
        let Some(native_id) = earlier.map(|(id, _)| id).or_else(|| self.native_id(access, sample)) else {
            return false;
        };
        let had_run_python = earlier.is_some_and(|(_, has_run)| has_run);
        let has_run_python = had_run_python || sample.runs_python;
        self.sampled.insert(sample.tid, Sampled { native_id, read_ns: now_ns, has_run_python });
        // In a forked child, the main thread's object may still hold the parent's id.
        let is_main = sample.tid == sample.pid.main_thread() && sample.runs_python;

        if let Some(named) = self.named.get_mut(&native_id) {
            named.seen_ns = now_ns;
            let facts = ThreadFacts::read(objects, named.object);
            let renamed = facts.filter(|facts| (is_main || facts.native_id == native_id) && *facts.name != *named.name);
            return renamed.map(|facts| named.name = facts.name.into()).is_some();
        }
        // The search reads the name of every module, and most programs that lack `threading` never import it.
        let is_new = sample.runs_python && !had_run_python;
        if self.threading.is_none() && (is_new || now_ns > self.searched_ns + 10 * FRESH_NS) {
            (self.threading, self.searched_ns) = (Threading::find(objects, runtime), now_ns);
        }
        let (Some(threading), known_before) = (self.threading, self.named.len()) else { return false };
        if let Some(object) = threading.main_thread(objects).filter(|_| is_main)
            && let Some(facts) = ThreadFacts::read(objects, object)
        {
            self.add(object, ThreadFacts { native_id, ..facts }, now_ns);
        }
        self.add_new_threads(threading, objects, now_ns);
        self.named.len() > known_before
    }

    fn add_new_threads(&mut self, threading: Threading, objects: &mut Objects<'_, ThreadMemory<'_>>, now_ns: u64) {
        // A thread moves from the first list to the second, so in this order it is not missed.
        let (starting, active) = (threading.starting(objects), threading.active(objects));
        let mut read = |object| Some((object, ThreadFacts::read(objects, object)?));
        let is_new = |(object, facts): &(Object, ThreadFacts)| {
            !self.named.get(&facts.native_id).is_some_and(|named| named.is_listed && named.object == *object)
        };
        let newest_first: Vec<_> = active.into_iter().rev().filter_map(&mut read).take_while(is_new).collect();
        for (object, facts) in newest_first.into_iter().rev() {
            self.add(object, facts, now_ns).is_listed = true;
        }
        for (object, facts) in starting.into_iter().filter_map(read) {
            self.add(object, facts, now_ns);
        }
    }

    /// The first object with an id keeps it: under gevent, later ones are greenlets on that thread.
    fn add(&mut self, object: Object, facts: ThreadFacts, now_ns: u64) -> &mut Named {
        let named = || Named { object, name: facts.name.into(), seen_ns: now_ns, is_listed: false };
        self.named.entry(facts.native_id).or_insert_with(named)
    }

    fn native_id(&mut self, access: &dyn TargetAccess, sample: SampledThread) -> Option<u32> {
        let innermost = |id: u32| access.status(Tid(id))?.last_number("NSpid");
        if self.is_in_other_namespace.is_none() {
            self.is_in_other_namespace = Some(innermost(sample.pid.0)? != sample.pid.0);
        }
        if self.is_in_other_namespace? { innermost(sample.tid.0) } else { Some(sample.tid.0) }
    }

    /// Forgets the threads that have ended, whose ids the kernel will give to others.
    fn prune(&mut self, objects: &mut Objects<'_, ThreadMemory<'_>>, now_ns: u64) {
        if now_ns < self.pruned_ns + KEPT_NS {
            return;
        }
        self.pruned_ns = now_ns;
        let active: FxHashSet<_> = self.threading.iter().flat_map(|threading| threading.active(objects)).collect();
        self.named.retain(|_, named| now_ns < named.seen_ns + KEPT_NS || active.contains(&named.object));
        self.sampled.retain(|_, sampled| now_ns < sampled.read_ns + KEPT_NS);
    }
}
