//! Turns a sample's Python entries into frames, each in its index among the native ones.

use std::sync::Arc;

use sampler_symbolize::binary::Root;
use sampler_system::ids::Pid;
use sampler_walker::NativeFrame;
use sampler_walker::python::PythonEntry;

use super::splice::{Placed, place};
use super::stubs::Owner;
use super::{Origin, PythonFunctions, PythonProcess, Stub};
use crate::access::TargetAccess;
use crate::address_space::Mapping;
use crate::health::Truncation;
use crate::source::{PythonEnd, Sample};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PythonFrame {
    /// An index into [`PythonFunctions::list`].
    pub function: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct Spliced {
    /// From the leaf.
    pub placed: Vec<Placed>,
    pub truncation: Option<Truncation>,
}

impl PythonProcess {
    pub(crate) fn splice(&self, sample: &Sample<'_>, native: &[NativeFrame], reached_root: bool) -> Spliced {
        let Some((interpreter, runtime)) = &self.loaded else { return Spliced::default() };
        let evaluates = |index: usize| runtime.evaluates_at(interpreter.file_address(native[index].ip.for_lookup()));
        let truncation = match sample.python_end {
            PythonEnd::TooDeep => Some(Truncation::TooDeep),
            PythonEnd::Unreadable => Some(Truncation::PythonUnreadable),
            PythonEnd::Absent => {
                // One evaluation frame may be just starting or ending, but not one that has called another.
                let evaluating = (0..native.len()).filter(|&index| evaluates(index)).count();
                (evaluating > usize::from(sample.mappings_as_of_ns != 0)).then_some(Truncation::PythonNotFound)
            }
            PythonEnd::Root => None,
        };
        let is_compiled = |frame: &PythonEntry| self.code_objects.is_compiled(frame);
        Spliced {
            placed: place(runtime.layout.link, sample.python, native, reached_root, evaluates, is_compiled),
            truncation,
        }
    }

    /// What the native frame at `index` is, if it is in code that the interpreter generated.
    pub(crate) fn stub_at(
        &mut self,
        index: usize,
        native: &[NativeFrame],
        mappings: &[Mapping],
        spliced: &Spliced,
    ) -> Option<Stub> {
        let (interpreter, runtime) = self.loaded.as_ref().filter(|_| mappings[index].is_generated)?;
        // This also finds the part of the evaluation loop that the compiler split off as rarely used.
        let runs_python = |index: usize| spliced.placed.binary_search_by_key(&index, |placed| placed.runner).is_ok();
        let owner = |index: usize| {
            let (mapping, ip) = (mappings.get(index)?, native[index].ip);
            Some(match mapping.module {
                _ if mapping.is_generated => Owner::Generated,
                module if module != interpreter.module => Owner::Other,
                _ if runs_python(index) || runtime.evaluates_at(mapping.file_address(ip.for_lookup())) => {
                    Owner::EvaluationLoop
                }
                _ => Owner::Interpreter,
            })
        };
        Stub::at(index, owner, runtime.release, &mut self.has_trampolines)
    }

    /// Notes where the process finds its source files, as of its first Python frame.
    pub(crate) fn find_origin(&mut self, pid: Pid, root: Option<&Arc<Root>>, access: &dyn TargetAccess) {
        if let (None, Some((mapping, _))) = (&self.origin, &self.loaded) {
            self.origin = Some(Origin::of(access, pid, root.cloned(), mapping.since_ns).into());
        }
    }

    /// The index that `add` gave the entry's frame, or `None` if it is not shown. Fails if its code object was lost.
    pub(crate) fn frame_index(
        &mut self,
        entry: PythonEntry,
        functions: &mut PythonFunctions,
        add: impl FnOnce(PythonFrame) -> u32,
    ) -> Result<Option<u32>, Truncation> {
        let key = (entry.value, entry.position);
        if let Some(&known) = self.frame_indexes.get(&key) {
            return Ok(known);
        }
        let (code, origin) =
            self.code_objects.get(entry.value).zip(self.origin.as_ref()).ok_or(Truncation::ReaderBehind)?;
        let index = (!code.is_shim()).then(|| {
            let function = functions.add(code, origin, code.is_compiled(entry.position));
            add(PythonFrame { function, line: code.line(entry.position) })
        });
        self.frame_indexes.insert(key, index);
        Ok(index)
    }
}
