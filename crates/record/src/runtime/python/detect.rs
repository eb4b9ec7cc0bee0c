//! Recognises a CPython interpreter in an ELF file, stripped or not.

use std::ops::Range;

use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::{Elf, Symbol};
use sampler_symbolize::unwind::{CallFrameIndex, MachineCode};
use sampler_walker::python::layout::{Interpreter, Layout};

use super::layout::ObjectLayout;
use super::layouts::VERSIONS;
use super::lines::LineFormat;
use super::release::{
    Release, Unsupported, release_in_constant, release_in_name, release_in_strings, release_in_table,
};

/// An interpreter that can be walked, in file addresses.
pub struct Runtime {
    pub release: Release,
    pub layout: Layout,
    pub(super) lines: LineFormat,
    pub(super) objects: ObjectLayout,
    pub(super) opcodes: &'static [u8],
    state: FileAddress,
    code_type: Option<FileAddress>,
    text: Range<u64>,
    /// `_PyEval_EvalFrameDefault` and the parts that the compiler split off it.
    evaluation_loop: Vec<Range<u64>>,
}

impl Runtime {
    /// The interpreter as loaded at `bias` above its file addresses.
    pub fn loaded_at(&self, bias: u64) -> Interpreter {
        Interpreter {
            runtime: self.state.0.wrapping_add(bias),
            code_type: self.code_type.map_or(0, |address| address.0.wrapping_add(bias)),
            text_start: self.text.start.wrapping_add(bias),
            text_end: self.text.end.wrapping_add(bias),
            layout: self.layout,
        }
    }

    /// For the fuzzer: each at address 0, with no code.
    pub fn of_every_version() -> Vec<Self> {
        let runtimes = VERSIONS.iter().map(|version| Self {
            release: Release { major: 3, minor: version.minor, free_threaded: version.free_threaded },
            layout: version.layout,
            lines: version.lines,
            objects: version.objects,
            opcodes: version.opcodes,
            state: FileAddress(0),
            code_type: None,
            text: 0..0,
            evaluation_loop: Vec::new(),
        });
        runtimes.collect()
    }

    pub fn evaluates_at(&self, address: FileAddress) -> bool {
        self.evaluation_loop.iter().any(|part| part.contains(&address.0))
    }
}

/// `None` if the file holds no interpreter.
pub fn detect(elf: &Elf, file_name: &str) -> Option<Result<Runtime, Unsupported>> {
    // PyPy renames the functions of Python's C interface.
    if elf.exported("PyPy_GetVersion").is_some() {
        return Some(Err(Unsupported::PyPy));
    }
    let section = elf.section(".PyRuntime").map(|section| FileAddress(section.address));
    // Searching every program's full symbol table would make attaching slow.
    let may_be_hidden = || section.is_some() || (elf.is_program && mentions_interpreter(elf));
    let is_exported = elf.exported("Py_GetVersion").is_some();
    if !is_exported && !may_be_hidden() {
        return None;
    }
    let find = |name: &str| if is_exported { elf.exported(name) } else { elf.all_symbols()?.find(name) };
    let state = find("_PyRuntime").map(|symbol| symbol.address()).or(section);
    let table = state.and_then(|state| elf.bytes_from(state)).unwrap_or_default();
    let release = release_in_table(table)
        .or_else(|| release_in_constant(elf.bytes_from(find("Py_Version")?.address())?))
        .or_else(|| release_in_strings(elf.section_data(".rodata")?))
        .or_else(|| release_in_name(file_name));
    let runtime = || {
        let release = release.filter(|release| release.major == 3)?;
        let version = VERSIONS
            .iter()
            .find(|version| (version.minor, version.free_threaded) == (release.minor, release.free_threaded))?;
        Some(Runtime {
            release,
            layout: version.layout_for(table)?,
            lines: version.lines,
            objects: version.objects_for(table),
            opcodes: version.opcodes,
            state: state?,
            code_type: find("PyCode_Type").map(|symbol| symbol.address()),
            text: elf.code_range(),
            evaluation_loop: find("_PyEval_EvalFrameDefault")
                .map(|symbol| parts_of(elf, symbol, release.minor < 10))
                .unwrap_or_default(),
        })
    };
    Some(runtime().ok_or(Unsupported::CPython(release)))
}

/// Before 3.10, a program that embeds the interpreter and exports nothing shows it only by name.
fn mentions_interpreter(elf: &Elf) -> bool {
    const PLAUSIBLE_BYTES: Range<usize> = 30_000..4 << 20;
    elf.section_data(".strtab").is_some_and(|names| {
        PLAUSIBLE_BYTES.contains(&names.len()) && memchr::memmem::find(names, b"_PyRuntimeState_Init\0").is_some()
    })
}

/// A function's extent and, if `with_cold`, that of the code that it jumps to and back from.
fn parts_of(elf: &Elf, function: Symbol<'_>, with_cold: bool) -> Vec<Range<u64>> {
    const MAX_BYTES: u64 = 1 << 20;
    let hot = function.address().0..function.address().0.saturating_add(function.size().min(MAX_BYTES));
    let mut parts = vec![hot.clone()];
    if with_cold && let Some((start, bytes)) = elf.segment_around(function.address()) {
        let code = MachineCode { start: start.0, bytes };
        let indexes = CallFrameIndex::all_of(elf);
        let mut examined: Vec<Range<u64>> = parts.clone();
        for target in code.jump_targets(hot.start, hot.end) {
            if examined.len() < 16
                && !examined.iter().any(|part| part.contains(&target))
                && let Some(part) = indexes.iter().find_map(|index| index.function_around(elf, FileAddress(target)))
            {
                if code
                    .jump_targets(part.start, part.end.min(part.start.saturating_add(MAX_BYTES)))
                    .any(|back| back > hot.start && back < hot.end)
                {
                    parts.push(part.clone());
                }
                examined.push(part);
            }
        }
    }
    parts
}
