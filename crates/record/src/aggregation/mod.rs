//! Counts samples by stack, before anything has a name. Memory grows with distinct stacks only.

mod sightings;
pub mod threads;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use sampler_profile::intern::{Interner, intern};
use sampler_profile::labels::Allocator;
use sampler_profile::subsampling::TimelineBuilder;
use sampler_profile::{TimedSample, WaitKind};
use sampler_symbolize::FileAddress;
use sampler_walker::python::{Activity, PythonEntry};
use sampler_walker::{NativeFrame, mix};

pub use self::sightings::{SightingId, Sightings};
use self::threads::RawThread;
use crate::address_space::{Mapping, ModuleId};
use crate::health::Truncation;
use crate::processes::Process;
use crate::runtime::python::{self, Extent, PythonFrame, PythonFunctions, PythonProcess, TaskSample};
use crate::source::{Sample, SampleKind};

/// A frame, in terms that hold in any process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RawFrame {
    /// `address` is for lookups: one less than a return address.
    Native {
        module: ModuleId,
        address: FileAddress,
        is_return: bool,
        sighting: SightingId,
    },
    Kernel(FileAddress),
    Python(PythonFrame),
    /// Code that the Python interpreter generated to run a Python frame.
    Interpreter(python::Stub),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RawStack {
    /// Indexes into [`Stacks::raw_frames`], leaf first.
    pub raw_frames: Vec<u32>,
    pub native_truncation: Option<(Truncation, Option<ModuleId>)>,
    pub python_truncation: Option<(Truncation, Option<ModuleId>)>,
    /// It was taken inside the scheduler, whose own frames are the same in every wait.
    pub is_wait: bool,
    pub situation: Situation,
}

/// What a thread's frames do not tell.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Situation {
    /// `None` if it runs, or if its kernel frames tell what it waits for.
    pub wait: Option<WaitKind>,
    pub holds_gil: bool,
    pub interpreter_collects: bool,
    pub is_free_threaded: bool,
    /// Indexes into [`Stacks::task_names`].
    pub task: Option<u32>,
    pub awaited_by: Option<u32>,
    /// The length of the stall that it is part of, or 0.
    pub stall_ms: u32,
    pub allocator: Option<Allocator>,
}

/// An index into [`Stacks::counts`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct AggregateId(pub u32);

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub samples: u64,
    pub weight: u64,
}

#[derive(Clone, Default)]
pub struct Stacks {
    pub raw_frames: Interner<RawFrame>,
    pub sightings: Sightings,
    pub python_functions: PythonFunctions,
    pub stacks: Interner<RawStack>,
    pub threads: Interner<RawThread>,
    pub task_names: Interner<String>,
    /// By event, thread and stack.
    pub counts: IndexMap<(SampleKind, u32, u32), Count, FxBuildHasher>,
    /// `None` if no output needs it.
    pub timeline: Option<TimelineBuilder>,
    /// Buffers that are reused from sample to sample.
    current: RawStack,
    mappings: Vec<Mapping>,
    /// The last native raw frame seen for each hash of its address, so that most frames need no lookup in `raw_frames`.
    recent: Vec<Option<(RawFrame, u32)>>,
}

/// A native walk, wherever it was done.
pub struct NativeStack<'a> {
    pub frames: &'a [NativeFrame],
    pub truncation: Option<Truncation>,
}

impl Stacks {
    /// Counts a sample, as yet with no weight.
    pub fn add(&mut self, sample: &Sample<'_>, native: &NativeStack<'_>, process: &mut Process) -> AggregateId {
        self.current.is_wait = sample.kind() == SampleKind::Wait;
        self.current.raw_frames.clear();
        for (index, &address) in sample.kernel.iter().enumerate() {
            let raw_frame = RawFrame::Kernel(FileAddress(address.wrapping_sub(u64::from(index > 0))));
            self.current.raw_frames.push(intern(&mut self.raw_frames, &raw_frame));
        }
        let truncation = self.find_mappings(sample, native, process);
        let frames = &native.frames[..self.mappings.len()];
        self.current.native_truncation =
            truncation.map(|reason| (reason, self.mappings.last().map(|mapping| mapping.module)));

        let python = &mut process.image.python;
        let activity = sample.python_activity;
        self.current.situation = Situation {
            wait: (self.current.is_wait && activity.has(Activity::AWAITS_GIL))
                .then_some(WaitKind::Gil)
                .or(sample.wait_kind),
            holds_gil: activity.has(Activity::HOLDS_GIL),
            interpreter_collects: activity.has(Activity::INTERPRETER_COLLECTS),
            is_free_threaded: python.is_free_threaded(),
            allocator: sample.allocator,
            ..Situation::default()
        };
        let spliced = python.splice(sample, frames, truncation.is_none());
        self.current.python_truncation =
            spliced.truncation.map(|reason| (reason, python.mapping().map(|mapping| mapping.module)));
        let mut placed = spliced.placed.iter().peekable();
        for (index, frame) in frames.iter().enumerate() {
            while let Some(placed) = placed.next_if(|placed| placed.runner <= index) {
                self.push_python(placed.frame, python);
            }
            let mapping = self.mappings[index];
            if let Some(stub) = python.stub_at(index, frames, &self.mappings, &spliced) {
                self.current.raw_frames.push(intern(&mut self.raw_frames, &RawFrame::Interpreter(stub)));
                continue;
            }
            let (address, mut sighting) = (mapping.file_address(frame.ip.for_lookup()), SightingId::default());
            if mapping.is_generated {
                let unchanged_since_ns = process.image.generated.unchanged_since_ns;
                sighting = self.sightings.note(mapping.module, address, sample.time_ns, unchanged_since_ns);
            }
            self.push_native(mapping.module, address, !frame.ip.is_interrupted(), sighting);
        }
        placed.for_each(|placed| self.push_python(placed.frame, python));
        self.count_current(sample.kind(), sample, process)
    }

    /// `sample` says on which thread it is.
    pub fn add_task(
        &mut self,
        task: &TaskSample,
        extent: Extent,
        sample: &Sample<'_>,
        process: &mut Process,
    ) -> AggregateId {
        let [name, awaited_by] = [Some(&task.name), task.awaited_by.as_ref()].map(|name| match extent {
            Extent::Sample => threads::add_task_name(&mut self.task_names, name?),
            Extent::List => Some(intern(&mut self.task_names, name?)),
        });
        let python = &mut process.image.python;
        let module = python.mapping().map(|mapping| mapping.module);
        self.current = RawStack {
            python_truncation: task.is_truncated.then_some((Truncation::TooDeep, module)),
            situation: Situation { wait: task.wait, task: name, awaited_by, ..Situation::default() },
            ..RawStack::default()
        };
        task.frames.iter().for_each(|&entry| self.push_python(entry, python));
        self.count_current(SampleKind::Task, sample, process)
    }

    fn count_current(&mut self, kind: SampleKind, sample: &Sample<'_>, process: &Process) -> AggregateId {
        let thread = RawThread {
            process_name: if sample.tid == sample.pid.main_thread() { sample.thread_name } else { process.name },
            kernel_name: sample.thread_name,
            python_name: process.image.python.thread_name(sample.tid),
            pid: sample.pid.0,
            tid: sample.tid.0,
            container: process.container.clone(),
            rank: process.rank,
        };
        let thread = threads::add(&mut self.threads, thread);
        let stack = intern(&mut self.stacks, &self.current);
        self.count((kind, thread, stack), 1)
    }

    fn count(&mut self, key: (SampleKind, u32, u32), samples: u64) -> AggregateId {
        let entry = self.counts.entry(key);
        let id = AggregateId(entry.index() as u32);
        entry.or_default().samples += samples;
        id
    }

    fn key_of(&self, aggregate: AggregateId) -> (SampleKind, u32, u32) {
        *self.counts.get_index(aggregate.0 as usize).expect("only `count` makes an id").0
    }

    /// For a sample that was added only to find its aggregate.
    pub fn take_back(&mut self, aggregate: AggregateId) {
        self.counts[aggregate.0 as usize].samples -= 1;
    }

    /// Counts one observation of another kind on the same thread and stack, as yet with no weight.
    pub fn add_derived(&mut self, aggregate: AggregateId, kind: SampleKind) -> AggregateId {
        let (_, thread, stack) = self.key_of(aggregate);
        self.count((kind, thread, stack), 1)
    }

    /// The aggregate for the part of a wait that was due to a quota.
    pub fn throttled_part(&mut self, aggregate: AggregateId) -> AggregateId {
        let (kind, thread, stack) = self.key_of(aggregate);
        let stack = self.in_situation(stack, |situation| situation.wait = Some(WaitKind::Quota));
        self.count((kind, thread, stack), 0)
    }

    /// The aggregate for a part of a stall. Its samples are the number of stalls that were mostly there.
    pub fn add_stall(&mut self, aggregate: AggregateId, length_ns: u64, stalls: u64) -> AggregateId {
        let (_, thread, stack) = self.key_of(aggregate);
        // Each distinct length is a label's value, so long ones keep only their first digits.
        let milliseconds = (length_ns as f64 / 1e6).round().max(1.0);
        let step = 10f64.powf(milliseconds.log10().floor() - 2.0).max(1.0);
        let stack =
            self.in_situation(stack, |situation| situation.stall_ms = ((milliseconds / step).round() * step) as u32);
        self.count((SampleKind::LoopStall, thread, stack), stalls)
    }

    fn in_situation(&mut self, stack: u32, change: impl FnOnce(&mut Situation)) -> u32 {
        self.current.clone_from(&self.stacks[stack as usize]);
        change(&mut self.current.situation);
        intern(&mut self.stacks, &self.current)
    }

    /// Leaf first.
    pub fn frames_of(&self, aggregate: AggregateId) -> impl Iterator<Item = RawFrame> {
        self.stacks[self.key_of(aggregate).2 as usize].raw_frames.iter().map(|&frame| self.raw_frames[frame as usize])
    }

    pub fn add_weight(&mut self, aggregate: AggregateId, weight: u64, time_ns: u64) {
        let Some((&(kind, ..), count)) = self.counts.get_index_mut(aggregate.0 as usize) else { return };
        count.weight += weight;
        // The timeline subsamples each number by itself.
        let event = match kind {
            SampleKind::Event(index) => index,
            SampleKind::Wait => u8::MAX,
            SampleKind::GilBlame => u8::MAX - 1,
            SampleKind::LoopStall => u8::MAX - 2,
            SampleKind::Task => u8::MAX - 3,
            SampleKind::Allocated => u8::MAX - 4,
            SampleKind::Retained => u8::MAX - 5,
            SampleKind::Peak => u8::MAX - 6,
        };
        self.timeline
            .iter_mut()
            .for_each(|timeline| timeline.add(event, TimedSample { time_ns, aggregate: aggregate.0, weight }));
    }

    /// Makes an aggregate like one of `earlier`'s, with nothing counted yet.
    pub fn carry_over(&mut self, earlier: &Self, aggregate: AggregateId) -> AggregateId {
        let (event, thread, stack) = earlier.key_of(aggregate);
        let mut stack = earlier.stacks[stack as usize].clone();
        for index in &mut stack.raw_frames {
            let mut raw_frame = earlier.raw_frames[*index as usize];
            if let RawFrame::Python(PythonFrame { function, .. }) = &mut raw_frame {
                let known = &earlier.python_functions.list[*function as usize];
                *function = self.python_functions.add(&known.code, &known.origin, known.is_compiled);
            }
            if let RawFrame::Native { sighting, .. } = &mut raw_frame {
                *sighting = self.sightings.carry_over(&earlier.sightings, *sighting);
            }
            *index = intern(&mut self.raw_frames, &raw_frame);
        }
        let thread = intern(&mut self.threads, &earlier.threads[thread as usize]);
        let stack = intern(&mut self.stacks, &stack);
        self.count((event, thread, stack), 0)
    }

    /// The modules that some stack has a frame in, or names as the cause of its truncation.
    pub fn modules(&self) -> FxHashSet<ModuleId> {
        let in_frames = self
            .raw_frames
            .iter()
            .filter_map(|raw_frame| if let RawFrame::Native { module, .. } = raw_frame { Some(*module) } else { None });
        let truncations = self.stacks.iter().flat_map(|stack| [stack.native_truncation, stack.python_truncation]);
        in_frames.chain(truncations.filter_map(|truncation| truncation?.1)).collect()
    }

    /// Fills `self.mappings` for as many frames as can be trusted.
    fn find_mappings(
        &mut self,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        process: &Process,
    ) -> Option<Truncation> {
        self.mappings.clear();
        for frame in native.frames {
            let same_as_last = self.mappings.last().filter(|mapping| mapping.holds(frame.ip));
            let Some(&mapping) = same_as_last.or_else(|| process.image.space.find(frame.ip)) else {
                return Some(Truncation::UnknownCode);
            };
            self.mappings.push(mapping);
            // The source left such a frame by the rules of the code that was there before.
            if self.mappings.len() <= sample.native.len() && mapping.since_ns > sample.mappings_as_of_ns {
                return Some(Truncation::CodeReplaced);
            }
        }
        native.truncation
    }

    fn push_python(&mut self, entry: PythonEntry, python: &mut PythonProcess) {
        let add = |frame| intern(&mut self.raw_frames, &RawFrame::Python(frame));
        match python.frame_index(entry, &mut self.python_functions, add) {
            Ok(index) => self.current.raw_frames.extend(index),
            Err(reason) => {
                self.current.python_truncation = Some((reason, python.mapping().map(|mapping| mapping.module)))
            }
        }
    }

    fn push_native(&mut self, module: ModuleId, address: FileAddress, is_return: bool, sighting: SightingId) {
        const SLOTS: usize = 1 << 11;
        let raw_frame = RawFrame::Native { module, address, is_return, sighting };
        self.recent.resize(SLOTS, None);
        let slot = &mut self.recent[mix(0, address.0) as usize % SLOTS];
        slot.take_if(|(known, _)| *known != raw_frame);
        self.current
            .raw_frames
            .push(slot.get_or_insert_with(|| (raw_frame, intern(&mut self.raw_frames, &raw_frame))).1);
    }
}
