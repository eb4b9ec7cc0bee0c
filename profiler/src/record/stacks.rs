//! Counts samples by stack, before anything has a name. Memory grows with distinct stacks only.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use sampler_ebpf::mix;
use sampler_ebpf::records::{NativeFrame, PythonEntry, WAIT_EVENT, end};
use sampler_ebpf::unwind::CodeAddress;

use super::kernel::SampleRecord;
use super::python_functions::PythonFunctions;
use super::sightings::{SightingId, Sightings};
use super::target::{Mapping, ModuleId, Modules, Process};
use super::threads::{self, RawThread};
use crate::ids::{FileAddress, Tid};
use crate::intern::{Interner, intern};
use crate::profile::Moment;
use crate::profile::health::Truncation;
use crate::profile::thinning::TimelineBuilder;
use crate::python::{self, Owner};

/// A frame, in terms that hold in any process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// `address` is for lookups: one less than a return address.
    Native {
        module: ModuleId,
        address: FileAddress,
        is_return: bool,
        sighting: SightingId,
    },
    Kernel(FileAddress),
    /// `function` is an index into [`Stacks::python_functions`].
    Python {
        function: u32,
        line: u32,
    },
    /// Code that the Python interpreter generated to run a Python frame.
    Interpreter(python::Stub),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RawStack {
    /// Indexes into [`Stacks::places`], leaf first.
    pub places: Vec<u32>,
    pub native_truncation: Option<(Truncation, Option<ModuleId>)>,
    pub python_truncation: Option<(Truncation, Option<ModuleId>)>,
    /// It was taken inside the scheduler, whose own frames are the same in every wait.
    pub is_wait: bool,
}

/// An index into [`Stacks::counts`].
#[derive(Clone, Copy, Default)]
pub struct TallyId(pub u32);

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub samples: u64,
    pub weight: u64,
}

#[derive(Clone, Default)]
pub struct Stacks {
    pub places: Interner<Place>,
    pub sightings: Sightings,
    pub python_functions: PythonFunctions,
    pub stacks: Interner<RawStack>,
    pub threads: Interner<RawThread>,
    /// By event, thread and stack.
    pub counts: IndexMap<(u8, u32, u32), Count, FxBuildHasher>,
    /// `None` if no output needs it.
    pub timeline: Option<TimelineBuilder>,
    /// Buffers that are reused from sample to sample.
    current: RawStack,
    mappings: Vec<Mapping>,
    /// The last native place seen for each hash of its address, which spares most frames the set.
    recent: Vec<Option<(Place, u32)>>,
}

/// A native walk, wherever it was done.
pub struct NativeStack<'a> {
    pub frames: &'a [NativeFrame],
    pub truncation: Option<Truncation>,
}

impl Stacks {
    /// Counts a sample, as yet with no weight.
    pub fn add(
        &mut self,
        sample: &SampleRecord<'_>,
        native: &NativeStack<'_>,
        process: &mut Process,
        modules: &Modules,
    ) -> TallyId {
        self.current.is_wait = sample.header.event == WAIT_EVENT;
        self.current.places.clear();
        for (index, &address) in sample.kernel.iter().enumerate() {
            let place = Place::Kernel(FileAddress(address.wrapping_sub(u64::from(index > 0))));
            self.current.places.push(intern(&mut self.places, &place));
        }
        let truncation = self.find_mappings(sample, native, process);
        let frames = &native.frames[..self.mappings.len()];
        self.current.native_truncation =
            truncation.map(|reason| (reason, self.mappings.last().map(|mapping| mapping.module)));

        let placed = self.place_python(sample, frames, process, modules);
        let mut python = placed.iter().peekable();
        for (index, frame) in frames.iter().enumerate() {
            while let Some(placed) = python.next_if(|placed| placed.runner <= index) {
                self.push_python(placed.frame, process);
            }
            let mapping = self.mappings[index];
            if let Some(stub) = self.interpreters_stub(frames, index, &placed, process, modules) {
                self.current.places.push(intern(&mut self.places, &Place::Interpreter(stub)));
                continue;
            }
            let (address, mut sighting) = (mapping.file_address(frame.ip.for_lookup()), SightingId::default());
            if mapping.is_generated {
                let unchanged_since_ns = process.image.generated.unchanged_since_ns;
                sighting = self.sightings.note(mapping.module, address, sample.header.time_ns, unchanged_since_ns);
            }
            self.push_native(mapping.module, address, !frame.ip.is_interrupted(), sighting);
        }
        python.for_each(|placed| self.push_python(placed.frame, process));

        let header = sample.header;
        let process_name = if header.pid == header.tid { header.thread_name } else { process.name };
        let python_name = process.image.thread_names.get(Tid(header.tid)).cloned();
        let thread =
            RawThread { process_name, kernel_name: header.thread_name, python_name, pid: header.pid, tid: header.tid };
        let thread = threads::add(&mut self.threads, thread);
        let entry = self.counts.entry((header.event, thread, intern(&mut self.stacks, &self.current)));
        let id = TallyId(entry.index() as u32);
        entry.or_default().samples += 1;
        id
    }

    pub fn add_weight(&mut self, tally: TallyId, weight: u64, time_ns: u64) {
        let Some((&(event, ..), count)) = self.counts.get_index_mut(tally.0 as usize) else { return };
        count.weight += weight;
        self.timeline.iter_mut().for_each(|timeline| timeline.add(event, Moment { time_ns, tally: tally.0, weight }));
    }

    /// Makes a tally like one of `earlier`'s, with nothing counted yet.
    pub fn carry_over(&mut self, earlier: &Self, tally: TallyId) -> TallyId {
        let Some((&(event, thread, stack), _)) = earlier.counts.get_index(tally.0 as usize) else { return tally };
        let mut stack = earlier.stacks[stack as usize].clone();
        for index in &mut stack.places {
            let mut place = earlier.places[*index as usize];
            if let Place::Python { function, .. } = &mut place {
                let known = &earlier.python_functions.list[*function as usize];
                *function = self.python_functions.add(&known.code, &known.origin, known.is_compiled);
            }
            if let Place::Native { sighting, .. } = &mut place {
                *sighting = self.sightings.carry_over(&earlier.sightings, *sighting);
            }
            *index = intern(&mut self.places, &place);
        }
        let thread = intern(&mut self.threads, &earlier.threads[thread as usize]);
        let entry = self.counts.entry((event, thread, intern(&mut self.stacks, &stack)));
        let id = TallyId(entry.index() as u32);
        entry.or_default();
        id
    }

    /// Those that a stack has a frame in, or blames.
    pub fn modules(&self) -> FxHashSet<ModuleId> {
        let in_frames = self
            .places
            .iter()
            .filter_map(|place| if let Place::Native { module, .. } = place { Some(*module) } else { None });
        let truncations = self.stacks.iter().flat_map(|stack| [stack.native_truncation, stack.python_truncation]);
        in_frames.chain(truncations.filter_map(|truncation| truncation?.1)).collect()
    }

    /// Fills `self.mappings` for as many frames as can be trusted.
    fn find_mappings(
        &mut self,
        sample: &SampleRecord<'_>,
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
            // The kernel left such a frame by the rules of the code that was there before.
            if self.mappings.len() <= sample.native.len() && mapping.since_ns > sample.header.as_of_ns {
                return Some(Truncation::CodeReplaced);
            }
        }
        native.truncation
    }

    fn place_python(
        &mut self,
        sample: &SampleRecord<'_>,
        frames: &[NativeFrame],
        process: &Process,
        modules: &Modules,
    ) -> Vec<python::Placed> {
        self.current.python_truncation = None;
        let Some((runtime, interpreter)) = process.runtime(modules).zip(process.image.interpreter) else {
            return Vec::new();
        };
        let is_evaluating = |ip: CodeAddress| runtime.evaluates_at(interpreter.file_address(ip.for_lookup()));
        let truncation = match sample.header.python_end {
            end::TOO_DEEP => Some(Truncation::TooDeep),
            end::UNREADABLE => Some(Truncation::PythonUnreadable),
            // One evaluation frame may be just starting or ending, but not one that has called another.
            end::ABSENT
                if frames.iter().filter(|frame| is_evaluating(frame.ip)).count()
                    > usize::from(sample.header.as_of_ns != 0) =>
            {
                Some(Truncation::PythonNotFound)
            }
            _ => None,
        };
        self.current.python_truncation = truncation.map(|reason| (reason, Some(interpreter.module)));
        let (code_objects, reached_root) = (&process.image.code_objects, self.current.native_truncation.is_none());
        let evaluates = |index: usize| is_evaluating(frames[index].ip);
        python::place(runtime.layout.link, sample.python, frames, reached_root, evaluates, |frame| {
            code_objects.is_compiled(frame)
        })
    }

    /// What the frame at `index` is, if it is in code that the Python interpreter generated.
    fn interpreters_stub(
        &self,
        frames: &[NativeFrame],
        index: usize,
        placed: &[python::Placed],
        process: &mut Process,
        modules: &Modules,
    ) -> Option<python::Stub> {
        let interpreter = process.image.interpreter.filter(|_| self.mappings[index].is_generated)?;
        let runtime = process.runtime(modules)?;
        // This also finds the part of the evaluation loop that the compiler split off as rarely used.
        let runs_python = |index: usize| placed.binary_search_by_key(&index, |placed| placed.runner).is_ok();
        let owner = |index: usize| {
            let (mapping, ip) = (self.mappings.get(index)?, frames[index].ip);
            Some(match mapping.module {
                _ if mapping.is_generated => Owner::Generated,
                module if module != interpreter.module => Owner::Other,
                _ if runs_python(index) || runtime.evaluates_at(mapping.file_address(ip.for_lookup())) => {
                    Owner::EvaluationLoop
                }
                _ => Owner::Interpreter,
            })
        };
        python::Stub::at(index, owner, runtime.release, &mut process.image.has_trampolines)
    }

    fn push_native(&mut self, module: ModuleId, address: FileAddress, is_return: bool, sighting: SightingId) {
        const SLOTS: usize = 1 << 11;
        let place = Place::Native { module, address, is_return, sighting };
        self.recent.resize(SLOTS, None);
        let slot = &mut self.recent[mix(0, address.0) as usize % SLOTS];
        slot.take_if(|(known, _)| *known != place);
        self.current.places.push(slot.get_or_insert_with(|| (place, intern(&mut self.places, &place))).1);
    }

    fn push_python(&mut self, frame: PythonEntry, process: &mut Process) {
        let key = (frame.value, frame.position);
        if let Some(&known) = process.image.python_places.get(&key) {
            return self.current.places.extend(known);
        }
        let origin = process.source_origin();
        let image = &mut process.image;
        let Some(code) = image.code_objects.get(frame.value) else {
            self.current.python_truncation =
                Some((Truncation::ReaderBehind, image.interpreter.map(|mapping| mapping.module)));
            return;
        };
        let place = (!code.is_shim()).then(|| {
            let function = self.python_functions.add(code, &origin, code.is_compiled(frame.position));
            intern(&mut self.places, &Place::Python { function, line: code.line(frame.position) })
        });
        image.python_places.insert(key, place);
        self.current.places.extend(place);
    }
}
