//! Reads the asyncio tasks of a running interpreter, which is not stopped for that.
//!
//! A reading takes microseconds, in which the loop may run a task on. A reading that mixed two moments could show a
//! chain that never existed. So a chain is proven by a reading in which the loop's thread entered no other callback,
//! or by many equal readings in a row. Of any other reading, only the start that a proven chain shares is kept.

mod coroutines;
mod futures;
mod lineage;
mod listing;
mod moment;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::WaitKind;
use sampler_system::ids::{Pid, Tid};
use sampler_walker::mix;
use sampler_walker::python::PythonEntry;

use self::coroutines::Frame;
use self::futures::{Link, Shapes};
use self::lineage::{Outcome, Reader};
use self::listing::{EventLoop, Listed, Registry};
use super::{Object, Objects, PythonProcess};
use crate::access::{TargetAccess, ThreadMemory};

/// Of the tasks that were last seen with one and the same chain, about this many are read each time.
const READ_OF_A_CROWD: u64 = 256;
/// The same for those that have never been read.
const READ_OF_THE_NEW: u64 = 4096;
const LONGEST_READING_NS: u64 = 2_000_000_000;
const LONGEST_LISTING_NS: u64 = 30_000_000_000;
const MOST_PROVEN_CHAINS: usize = 1 << 20;

/// What is remembered of one process from reading to reading.
#[derive(Default)]
pub struct Tasks {
    registry: Registry,
    shapes: Shapes,
    known: FxHashMap<Listed, Known>,
    /// Hashes of the chains that are known to exist, and of their starts.
    proven: FxHashSet<u64>,
    /// By the address of a loop's thread state.
    tids: FxHashMap<Object, Tid>,
    random: u64,
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// The hash of its last chain, or 0 if it has never been read.
    chain: u64,
    awaited_by: Option<Link>,
    /// The time of readings that were discarded, which is spread over its next ones.
    owed_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Each task's frames lie below those of the tasks that await it. Of many tasks that are alike, some stand for all.
    Sample,
    /// Every task, with its own frames.
    List,
}

pub struct TaskSample {
    pub tid: Tid,
    pub name: String,
    /// Only in a list.
    pub awaited_by: Option<String>,
    /// Leaf first.
    pub frames: Vec<PythonEntry>,
    pub is_truncated: bool,
    /// `None` while it has the loop.
    pub wait: Option<WaitKind>,
    pub weight: u64,
}

#[derive(Default)]
pub struct TaskReading {
    pub samples: Vec<TaskSample>,
    /// The chains that changed while they were read.
    pub discarded: u64,
    /// The loops run, but their tasks could not all be read.
    pub is_incomplete: bool,
}

impl PythonProcess {
    /// `elapsed_ns` is the time that the reading stands for.
    pub(crate) fn read_tasks(
        &mut self,
        (pid, access): (Pid, &dyn TargetAccess),
        extent: Extent,
        elapsed_ns: u64,
        max_depth: u32,
    ) -> TaskReading {
        let Some((mapping, runtime)) = self.loaded.clone() else { return TaskReading::default() };
        let Some(layout) = runtime.objects.tasks else { return TaskReading::default() };
        let (interpreter, memory) = (runtime.loaded_at(mapping.bias), ThreadMemory(access, pid.main_thread()));
        let mut tasks = std::mem::take(&mut self.tasks);
        let loops = listing::running_loops(&mut Objects::new(&runtime, memory), interpreter.runtime, &layout);
        tasks.find_threads(&loops, pid, access);
        let listed = tasks.registry.list(&runtime, memory, interpreter.runtime, &loops, &mut tasks.shapes);
        let mut reading = TaskReading { is_incomplete: listed.is_none(), ..TaskReading::default() };
        let chosen = listed.map(|listed| tasks.choose(&listed, extent)).unwrap_or_default();

        let Tasks { shapes, proven, known, tids, .. } = &mut tasks;
        let mut reader = Reader {
            runtime: &runtime,
            at: layout,
            memory,
            loops: &loops,
            shapes,
            proven,
            max_depth: max_depth as usize,
        };
        let (mut entries, mut awaiting, mut running) = (FxHashMap::default(), Vec::new(), Vec::new());
        let deadline_ns =
            access.now_ns() + if extent == Extent::List { LONGEST_LISTING_NS } else { LONGEST_READING_NS };
        for (listed, stands_for) in chosen {
            if access.now_ns() > deadline_ns {
                reading.is_incomplete = true;
                break;
            }
            let (known, weight) = (known.entry(listed).or_default(), (elapsed_ns as f64 * stands_for) as u64);
            let (mut lineage, mut objects) = match reader.read(listed) {
                Outcome::Read(read) => *read,
                Outcome::Absent => {
                    *known = Known { chain: u64::MAX, ..Known::default() };
                    continue;
                }
                Outcome::Changed => {
                    (known.owed_ns, reading.discarded) = (known.owed_ns + weight, reading.discarded + 1);
                    continue;
                }
            };
            reading.discarded += u64::from(lineage.is_broken);
            let repaid_ns = known.owed_ns.min(weight);
            let weight = weight + repaid_ns;
            *known = Known { chain: lineage.hash, awaited_by: lineage.awaited_by, owed_ns: known.owed_ns - repaid_ns };
            let shown = &lineage.frames[if extent == Extent::List { lineage.inherited } else { 0 }..];
            let frames = shown.iter().rev().map(|frame| {
                *entries
                    .entry(frame.place)
                    .or_insert_with(|| self.entry_of(frame.address, &runtime, &mut objects, memory))
            });
            let (Some(frames), Some(&tid)) = (frames.collect::<Option<Vec<_>>>(), tids.get(&lineage.thread)) else {
                reading.discarded += 1;
                continue;
            };
            awaiting.push(lineage.awaits);
            if lineage.wait.is_none() && extent == Extent::Sample {
                running.push((reading.samples.len(), lineage.frames.split_off(lineage.inherited)));
            }
            reading.samples.push(TaskSample {
                tid,
                name: lineage.name,
                awaited_by: lineage.parent_name.filter(|_| extent == Extent::List),
                frames,
                is_truncated: lineage.is_truncated,
                wait: lineage.wait,
                weight,
            });
        }
        tasks.mark_those_that_await_tasks(&mut reading.samples, &awaiting);
        drop_eager_steps(&mut reading.samples, &running);
        self.tasks = tasks;
        if !reading.samples.is_empty() && !access.still_allows(pid, pid.main_thread()) {
            reading.samples.iter().for_each(|sample| self.forget_code_of(&sample.frames));
            return TaskReading::default();
        }
        reading
    }
}

/// An eager task's first step is a call of the task that creates it, whose sample has those frames already.
/// `running` has the own frames of the samples at these indexes.
fn drop_eager_steps(samples: &mut Vec<TaskSample>, running: &[(usize, Vec<Frame>)]) {
    let called: FxHashSet<_> = running.iter().flat_map(|(_, frames)| &frames[1..]).map(|frame| frame.address).collect();
    for (index, _) in running.iter().rev().filter(|(_, frames)| called.contains(&frames[0].address)) {
        samples.remove(*index);
    }
}

impl Tasks {
    fn find_threads(&mut self, loops: &[EventLoop], pid: Pid, access: &dyn TargetAccess) {
        self.tids.retain(|state, _| loops.iter().any(|event_loop| event_loop.thread == *state));
        if self.tids.len() < loops.len() {
            let ids = super::thread_ids::ThreadIds::of(pid, access);
            let tid = |event_loop: &EventLoop| ids.by_descriptor(event_loop.descriptor).unwrap_or(pid.main_thread());
            self.tids = loops.iter().map(|event_loop| (event_loop.thread, tid(event_loop))).collect();
        }
    }

    /// The tasks to read now, each with the number of tasks that it stands for. The chance of each is fixed before it
    /// is read, so the sums are right on average. A task that is unlike most others is always read.
    fn choose(&mut self, listed: &[Listed], extent: Extent) -> Vec<(Listed, f64)> {
        let earlier = std::mem::take(&mut self.known);
        self.known = listed.iter().map(|task| (*task, earlier.get(task).copied().unwrap_or_default())).collect();
        if self.proven.len() > MOST_PROVEN_CHAINS {
            self.proven.clear();
        }
        let mut crowds = FxHashMap::<u64, u64>::default();
        let seen = self.known.values().filter(|_| extent == Extent::Sample);
        seen.for_each(|known| *crowds.entry(known.chain).or_default() += 1);
        let mut chosen = Vec::new();
        for (task, known) in &self.known {
            let read = if known.chain == 0 { READ_OF_THE_NEW } else { READ_OF_A_CROWD };
            let crowd = crowds.get(&known.chain).copied().unwrap_or(0).max(read);
            self.random = mix(self.random, crowd);
            if (self.random >> 16) % crowd < read {
                chosen.push((*task, crowd as f64 / read as f64));
            }
        }
        // A task that lives briefly may be gone when the crowds have been read.
        chosen.sort_by(|one, other| one.1.total_cmp(&other.1));
        chosen
    }

    /// `awaiting` has for each sample the links that a task below it would have.
    fn mark_those_that_await_tasks(&self, samples: &mut [TaskSample], awaiting: &[[Link; 2]]) {
        let links: FxHashSet<_> = self.known.values().filter_map(|known| known.awaited_by).collect();
        for (sample, own) in samples.iter_mut().zip(awaiting) {
            if sample.wait == Some(WaitKind::Await) && own.iter().any(|link| links.contains(link)) {
                sample.wait = Some(WaitKind::Task);
            }
        }
    }
}
