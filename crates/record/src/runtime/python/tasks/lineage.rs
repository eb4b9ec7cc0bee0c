//! Reads one task's frames below those of the tasks that await it, and makes sure that they are of one moment.

use bytemuck::Zeroable;
use rustc_hash::FxHashSet;
use sampler_profile::WaitKind;
use sampler_walker::memory::Memory;
use sampler_walker::python::PythonEntry;
use sampler_walker::python::frames::{Item, Walk};
use sampler_walker::python::threads::Running;
use sampler_walker::{MAX_DEPTH, mix};

use super::coroutines::{Frame, Frames, State};
use super::futures::{Kind, Link, Shapes, Task};
use super::listing::{EventLoop, Listed};
use super::moment::Moment;
use crate::access::ThreadMemory;
use crate::runtime::python::layout::TaskLayout;
use crate::runtime::python::{Object, Objects, PythonProcess, Runtime};

const ATTEMPTS: usize = 24;
const MOST_ANCESTORS: usize = 64;
/// Two frames that never go together are read together at most one time in four, so they pass this many further
/// readings less than once in ten million times.
const CONFIRMATIONS: usize = 12;

pub struct Reader<'a> {
    pub runtime: &'a Runtime,
    pub at: TaskLayout,
    pub memory: ThreadMemory<'a>,
    pub loops: &'a [EventLoop],
    pub shapes: &'a mut Shapes,
    pub proven: &'a mut FxHashSet<u64>,
    pub max_depth: usize,
}

pub enum Outcome<'a> {
    /// With the memory as it was read.
    Read(Box<(Lineage, Objects<'a, Moment<'a>>)>),
    /// It has ended, its loop does not run, or its coroutine is not Python's.
    Absent,
    Changed,
}

pub struct Lineage {
    /// Root first.
    pub frames: Vec<Frame>,
    /// How many of them are of the tasks that await it.
    pub inherited: usize,
    pub hash: u64,
    pub is_truncated: bool,
    /// It changed while it was read, and lacks the frames that are in doubt.
    pub is_broken: bool,
    pub name: String,
    pub parent_name: Option<String>,
    pub awaited_by: Option<Link>,
    /// The link that a task has if this one awaits it: through a future, and through a group that it is leaving.
    pub awaits: [Link; 2],
    pub wait: Option<WaitKind>,
    pub thread: Object,
}

impl<'a> Reader<'a> {
    /// The first reading counts, as far as it or a later one proves it. To take a later one in its place would favour
    /// the chains that are easy to prove.
    pub fn read(&mut self, listed: Listed) -> Outcome<'a> {
        let (mut needed, mut first, mut repeats) = (Vec::new(), None::<(Lineage, _)>, Some(0));
        for _ in 0..ATTEMPTS {
            let Some((address, thread)) = self.find(listed) else { break };
            let version = thread.at(self.runtime.layout.thread_context_version);
            let mut objects = Objects::new(self.runtime, Moment::begin(self.memory, version, &needed));
            let lineage = self.lineage(&mut objects, address, thread);
            let is_of_one_moment = objects.memory.end(&mut needed);
            if let Some((first, _)) = &first {
                let is_same = lineage.as_ref().is_some_and(|lineage| lineage.hash == first.hash);
                repeats = repeats.filter(|_| is_same).map(|repeats| repeats + 1);
            }
            let Some(mut lineage) = lineage else { continue };
            let is_proof = (is_of_one_moment || repeats >= Some(CONFIRMATIONS)) && self.prove(&mut lineage);
            if first.is_none() && (is_proof || self.has_name(address, &lineage.name)) {
                first = Some((lineage, objects));
            }
            if first.as_ref().is_some_and(|(first, _)| self.proven.contains(&first.hash)) {
                break;
            }
        }
        let Some((mut lineage, objects)) = first else {
            return if self.find(listed).is_some() { Outcome::Changed } else { Outcome::Absent };
        };
        if !self.proven.contains(&lineage.hash) {
            // One frame alone is read at once.
            let sure = hashes(&lineage.frames).take_while(|hash| self.proven.contains(hash)).count().max(1);
            if sure <= lineage.inherited {
                return Outcome::Changed;
            }
            lineage.frames.truncate(sure);
            lineage.is_broken = true;
        }
        Outcome::Read((lineage, objects).into())
    }

    /// The task, and the state of the thread that runs its loop.
    fn find(&mut self, listed: Listed) -> Option<(Object, Object)> {
        let mut objects = self.fresh();
        let address = match listed {
            Listed::Task(task) => task,
            Listed::WeakReference(reference) => objects.pointer(reference, self.runtime.objects.header_bytes)?,
        };
        let task = self.shapes.task(&mut objects, address)?;
        let thread = self.loops.iter().find(|event_loop| event_loop.object == task.event_loop)?.thread;
        self.is_alive(&mut objects, &task).then_some((address, thread))
    }

    /// For a chain that was read within one callback, or many times in a row. False if none of the task's own frames is confirmed.
    fn prove(&mut self, lineage: &mut Lineage) -> bool {
        if lineage.is_broken {
            return false;
        }
        let confirmed = if lineage.wait.is_none() { self.confirmed_frames(lineage) } else { lineage.frames.len() };
        if confirmed <= lineage.inherited {
            return false;
        }
        // The frames that were not confirmed are of calls that lasted microseconds.
        lineage.frames.truncate(confirmed);
        lineage.hash = hash_of_whole(&lineage.frames, lineage.wait);
        self.proven.extend(hashes(&lineage.frames).chain([lineage.hash]));
        true
    }

    fn fresh(&self) -> Objects<'a, ThreadMemory<'a>> {
        Objects::new(self.runtime, self.memory)
    }

    fn is_alive(&mut self, objects: &mut Objects<'a, impl Memory>, task: &Task) -> bool {
        matches!(self.shapes.kind(objects, task.coroutine), Kind::Coroutine | Kind::Generator)
            && Frames { objects, at: &self.at }.of(task.coroutine).is_some_and(|(_, state)| state != State::Finished)
    }

    /// A new task may have taken the address of one that has ended.
    fn has_name(&mut self, task: Object, name: &str) -> bool {
        let mut objects = self.fresh();
        self.shapes.task(&mut objects, task).and_then(|task| task.name(&mut objects)).is_some_and(|now| now == name)
    }

    fn lineage(&mut self, objects: &mut Objects<'a, Moment<'a>>, address: Object, thread: Object) -> Option<Lineage> {
        let task = self.shapes.task(objects, address)?;
        let (mut frames, state, is_broken) = self.frames_of(objects, &task, thread)?;
        let (own, leaf) = (frames.len(), frames.last()?.address);
        let has_callbacks = |future| self.shapes.callbacks(objects, future).is_none_or(|all| !all.is_empty());
        let wait = match state {
            State::Executing => None,
            _ if task.awaited.is_some_and(has_callbacks) => Some(WaitKind::Await),
            _ => Some(WaitKind::Loop),
        };
        let awaited_by = self.shapes.awaiter(objects, &self.at, address);
        let (mut next, mut passed, mut parent_name) = (awaited_by, vec![address], None);
        // Tasks can await each other in a circle, which is a deadlock.
        while let Some(link) = next.filter(|link| !passed.contains(&link.task)) {
            if passed.len() > MOST_ANCESTORS || frames.len() >= self.max_depth {
                break;
            }
            let parent = self.shapes.task(objects, link.task)?;
            if !self.is_alive(objects, &parent) {
                next = None;
                break;
            }
            parent_name = parent_name.or_else(|| parent.name(objects));
            frames.splice(..0, self.frames_above(objects, &parent, link, thread)?);
            passed.push(link.task);
            next = self.shapes.awaiter(objects, &self.at, link.task);
        }
        let excess = frames.len().saturating_sub(self.max_depth);
        frames.drain(..excess);
        let leaving = Frames { objects, at: &self.at }.local(leaf, 0);
        Some(Lineage {
            inherited: frames.len().saturating_sub(own),
            hash: if is_broken { 1 } else { hash_of_whole(&frames, wait) },
            is_broken,
            is_truncated: excess > 0 || next.is_some_and(|link| !passed.contains(&link.task)),
            name: task.name(objects)?,
            awaits: [task.awaited, leaving].map(|through| Link { task: address, through: through.unwrap_or(address) }),
            frames,
            parent_name,
            awaited_by,
            wait,
            thread,
        })
    }

    /// Also says whether the reading broke off.
    fn frames_of(
        &mut self,
        objects: &mut Objects<'a, Moment<'a>>,
        task: &Task,
        thread: Object,
    ) -> Option<(Vec<Frame>, State, bool)> {
        let mut reader = Frames { objects, at: &self.at };
        let (root, state) = reader.of(task.coroutine)?;
        let mut frames = Vec::new();
        let whole = match state {
            State::Created => Some(()),
            State::Suspended => reader.add_awaited(task.coroutine, self.shapes, MAX_DEPTH as usize + 1, &mut frames),
            State::Executing => reader.running_below(thread, root, 2 * MAX_DEPTH as usize).map(|all| frames = all),
            State::Finished => return None,
        };
        if frames.is_empty() {
            frames.push(reader.frame(root)?);
        }
        Some((frames, state, whole.is_none()))
    }

    /// The frames of `parent` that lead to a task that it awaits. A task that has entered a group may be doing anything
    /// meanwhile, so they end with the frame that has the group.
    fn frames_above(
        &mut self,
        objects: &mut Objects<'a, Moment<'a>>,
        parent: &Task,
        link: Link,
        thread: Object,
    ) -> Option<Vec<Frame>> {
        let (mut frames, _, false) = self.frames_of(objects, parent, thread)? else { return None };
        if parent.awaited != Some(link.through) {
            let mut reader = Frames { objects, at: &self.at };
            let has_group = |&frame| reader.has_group(frame, link.through, self.shapes) == Some(true);
            frames.truncate(frames.iter().position(has_group).unwrap_or(0) + 1);
        }
        Some(frames)
    }

    /// How many of a running task's frames are sure to go together. The last may have moved on to another line.
    fn confirmed_frames(&mut self, lineage: &Lineage) -> usize {
        let frames = &lineage.frames;
        let known = hashes(frames).take_while(|hash| self.proven.contains(hash)).count();
        let (start, mut end) = (known.saturating_sub(1).max(lineage.inherited), frames.len());
        for _ in 0..CONFIRMATIONS {
            if end <= known.max(start + 1) {
                break;
            }
            let root = frames[start].address;
            let mut reader = Frames { objects: &mut self.fresh(), at: &self.at };
            let now = reader.running_below(lineage.thread, root, 2 * MAX_DEPTH as usize).unwrap_or_default();
            let same = frames[start..end].iter().zip(&now).take_while(|(one, other)| one == other).count();
            let is_same_call =
                |(one, other): (&Frame, &Frame)| (one.address, one.place.0) == (other.address, other.place.0);
            let next = frames[start..end].get(same).zip(now.get(same));
            end = start + same + usize::from(next.is_some_and(is_same_call));
        }
        end.max(known)
    }
}

/// Of the first frame, the first two, and so on.
fn hashes(frames: &[Frame]) -> impl Iterator<Item = u64> {
    frames.iter().scan(0, |hash, &Frame { place: (code, instruction), .. }| {
        *hash = mix(mix(*hash, code), instruction);
        Some(*hash)
    })
}

/// A reading that broke off early is the start of a true chain, and must not pass for a whole one.
fn hash_of_whole(frames: &[Frame], wait: Option<WaitKind>) -> u64 {
    mix(hashes(frames).last().unwrap_or(0), 1 + u64::from(wait.is_some()))
}

impl PythonProcess {
    /// `objects` still has the frame as it was read.
    pub(super) fn entry_of(
        &mut self,
        frame: Object,
        runtime: &Runtime,
        objects: &mut Objects<'_, Moment<'_>>,
        memory: ThreadMemory<'_>,
    ) -> Option<PythonEntry> {
        let mut walk = Walk::zeroed();
        walk.begin(&runtime.layout, &Running { frame: frame.0, state: 0, cframe: 0, starting_cframe: 0 }, objects);
        let Item::Frame(_) = walk.next(&runtime.layout, objects) else { return None };
        let position = walk.read_code(&self.interpreter()?, objects)?;
        Some(PythonEntry { value: self.remember_code(&walk, runtime, memory), position })
    }
}
