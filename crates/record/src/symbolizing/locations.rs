//! Turns one frame of a counted stack into a profile's location and functions.

use std::borrow::Cow;

use sampler_profile::intern::Interner;
use sampler_profile::{Function, Language, Line, Location, Mapping};
use sampler_symbolize::binary::{Elf, Module};
use sampler_symbolize::symbols::{Resolved, SourceFrame};

use super::snapshot::Snapshot;
use super::symbolizer::{SampledModule, Symbolizer};
use crate::address_space::ModuleId;
use crate::aggregation::RawFrame;
use crate::health::Unsymbolized;
use crate::runtime::python::{self, PythonFrame, nuitka};

pub const KERNEL: &str = "[kernel]";

/// A module, or `None` for the kernel.
pub type Home = Option<ModuleId>;

/// A raw frame's frames, and why it has no name if it has none.
pub fn locate(
    raw_frame: &RawFrame,
    snapshot: &Snapshot,
    symbolizer: &Symbolizer,
    functions: &mut Interner<Function>,
) -> (Location, Option<(Unsymbolized, Home)>) {
    let mut line = |function, number| Line { function: functions.insert_full(function).0 as u32, number };
    let (home, address, is_return, sighting) = match *raw_frame {
        RawFrame::Native { module, address, is_return, sighting } => (Some(module), address, is_return, sighting),
        RawFrame::Kernel(address) => (None, address, false, Default::default()),
        RawFrame::Python(PythonFrame { function, line: number }) => {
            let function = &snapshot.stacks.python_functions.list[function as usize];
            let lines = vec![line(function.in_profile(), if function.has_lines { number } else { 0 })];
            return (Location { address: 0, lines }, None);
        }
        RawFrame::Interpreter(stub) => {
            let (name, mapping) = (stub.name().to_owned(), Mapping::at(Module::GENERATED));
            let function = Function { name, mapping, is_plumbing: true, ..Function::default() };
            return (Location { address: 0, lines: vec![line(function, 0)] }, None);
        }
    };
    let sampled = home.map(|id| &snapshot.modules[&id]);
    let module = sampled.map_or(KERNEL.into(), |sampled| sampled.module.path.to_string_lossy());
    let build_id = sampled.and_then(|sampled| sampled.module.elf()).map_or("", Elf::identity);
    let in_interpreter = sampled.is_some_and(|sampled| sampled.is_interpreter);
    let language = if home.is_some() { Language::Native } else { Language::Kernel };
    let mut native = |SourceFrame { name, file, line: number, .. }, is_plumbing| {
        line(
            Function {
                name,
                file,
                mapping: Mapping { path: module.to_string(), build_id: build_id.to_owned() },
                language,
                is_plumbing,
            },
            number,
        )
    };
    let (lines, gap) = match home
        .map_or_else(|| &snapshot.kernel_names[&address], |module| symbolizer.get(module, address, sighting))
    {
        Resolved::Named(frames) => (
            frames
                .iter()
                .map(|frame| native(frame.clone(), in_interpreter && python::is_plumbing(&frame.name)))
                .collect(),
            None,
        ),
        Resolved::Unnamed(start) => {
            let name = sampled.map_or(KERNEL.to_owned(), |sampled| {
                format!("[{}+{:#x}]", sampled.module.name().trim_matches(['[', ']']), start.0)
            });
            let reason = sampled.map_or(Unsymbolized::KernelHidden, SampledModule::why_unsymbolized);
            // A stripped interpreter's plumbing cannot be told from its work, so the view hides
            // all such frames but the one in which the sample landed.
            (vec![native(SourceFrame { name, ..SourceFrame::default() }, in_interpreter)], Some((reason, home)))
        }
    };
    (Location { address: if home.is_some() { address.0.wrapping_add(is_return.into()) } else { 0 }, lines }, gap)
}

/// A stack's raw frames, leaf first, with the Python frames of Nuitka's functions moved beside their native ones.
pub fn with_compiled_frames_placed<'a>(
    raw_frames: &'a [u32],
    snapshot: &Snapshot,
    symbolizer: &Symbolizer,
) -> Cow<'a, [u32]> {
    let (stacks, mut raw_frames) = (&snapshot.stacks, Cow::Borrowed(raw_frames));
    let describe = |raw_frame: u32| match stacks.raw_frames[raw_frame as usize] {
        RawFrame::Python(PythonFrame { function, .. }) => match &stacks.python_functions.list[function as usize] {
            function if function.is_compiled => nuitka::Frame::Compiled(&function.code.name),
            _ => nuitka::Frame::Interpreted,
        },
        RawFrame::Native { module, address, sighting, .. }
            if let Resolved::Named(frames) = symbolizer.get(module, address, sighting) =>
        {
            nuitka::Frame::Native(frames.iter().map(|frame| frame.name.as_str()).collect())
        }
        _ => nuitka::Frame::Native(Vec::new()),
    };
    if stacks.python_functions.has_compiled {
        nuitka::place_compiled(raw_frames.to_mut(), describe);
    }
    raw_frames
}
