//! Turns one frame of a counted stack into a profile's location and functions.

use std::borrow::Cow;

use super::names::{Nameable, Names};
use super::snapshot::Snapshot;
use super::stacks::Place;
use super::target::ModuleId;
use crate::binary::{Elf, Module};
use crate::intern::Interner;
use crate::profile::health::Nameless;
use crate::profile::{Function, Language, Line, Location};
use crate::python::{self, nuitka};
use crate::symbols::{Resolved, SourceFrame};

pub const KERNEL: &str = "[kernel]";

/// A module, or `None` for the kernel.
pub type Home = Option<ModuleId>;

/// A place's frames, and why it has no name if it has none.
pub fn locate(
    place: &Place,
    snapshot: &Snapshot,
    names: &Names,
    functions: &mut Interner<Function>,
) -> (Location, Option<(Nameless, Home)>) {
    let mut line = |function, number| Line { function: functions.insert_full(function).0 as u32, number };
    let (home, address, is_return, sighting) = match *place {
        Place::Native { module, address, is_return, sighting } => (Some(module), address, is_return, sighting),
        Place::Kernel(address) => (None, address, false, Default::default()),
        Place::Python { function, line: number } => {
            let function = &snapshot.stacks.python_functions.list[function as usize];
            let lines = vec![line(function.in_profile(), if function.has_lines { number } else { 0 })];
            return (Location { address: 0, lines }, None);
        }
        Place::Interpreter(stub) => {
            let (name, module) = (stub.name().to_owned(), Module::GENERATED.to_owned());
            let function = Function { name, module, is_plumbing: true, ..Function::default() };
            return (Location { address: 0, lines: vec![line(function, 0)] }, None);
        }
    };
    let nameable = home.map(|id| &snapshot.modules[&id]);
    let module = nameable.map_or(KERNEL.into(), |nameable| nameable.module.path.to_string_lossy());
    let build_id = nameable.and_then(|nameable| nameable.module.elf()).map_or("", Elf::identity);
    let in_interpreter = nameable.is_some_and(|nameable| nameable.is_interpreter);
    let language = if home.is_some() { Language::Native } else { Language::Kernel };
    let mut native = |SourceFrame { name, file, line: number, .. }, is_plumbing| {
        line(
            Function { name, file, module: module.to_string(), build_id: build_id.to_owned(), language, is_plumbing },
            number,
        )
    };
    let (lines, gap) =
        match home.map_or_else(|| &snapshot.kernel_names[&address], |module| names.get(module, address, sighting)) {
            Resolved::Named(frames) => (
                frames
                    .iter()
                    .map(|frame| native(frame.clone(), in_interpreter && python::is_plumbing(&frame.name)))
                    .collect(),
                None,
            ),
            Resolved::Unnamed(start) => {
                let name = nameable.map_or(KERNEL.to_owned(), |nameable| {
                    format!("[{}+{:#x}]", nameable.module.name().trim_matches(['[', ']']), start.0)
                });
                let reason = nameable.map_or(Nameless::KernelHidden, Nameable::why_nameless);
                // A stripped interpreter's plumbing cannot be told from its work, so the view hides
                // all such frames but the one in which the sample landed.
                (vec![native(SourceFrame { name, ..SourceFrame::default() }, in_interpreter)], Some((reason, home)))
            }
        };
    (Location { address: if home.is_some() { address.0.wrapping_add(is_return.into()) } else { 0 }, lines }, gap)
}

/// A stack's places, leaf first, with the Python frames of Nuitka's functions moved beside their native ones.
pub fn with_compiled_frames_placed<'a>(places: &'a [u32], snapshot: &Snapshot, names: &Names) -> Cow<'a, [u32]> {
    let (stacks, mut places) = (&snapshot.stacks, Cow::Borrowed(places));
    let describe = |place: u32| match stacks.places[place as usize] {
        Place::Python { function, .. } => match &stacks.python_functions.list[function as usize] {
            function if function.is_compiled => nuitka::Frame::Compiled(&function.code.name),
            _ => nuitka::Frame::Interpreted,
        },
        Place::Native { module, address, sighting, .. }
            if let Resolved::Named(frames) = names.get(module, address, sighting) =>
        {
            nuitka::Frame::Native(frames.iter().map(|frame| frame.name.as_str()).collect())
        }
        _ => nuitka::Frame::Native(Vec::new()),
    };
    if stacks.python_functions.has_compiled {
        nuitka::place_compiled(places.to_mut(), describe);
    }
    places
}
