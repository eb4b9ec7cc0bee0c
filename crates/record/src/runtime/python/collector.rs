//! Finds the garbage collector, also in an interpreter that has no symbol for it.
//!
//! The collector runs inside whichever allocation happens to cross its threshold, so without a name
//! its time looks like that of allocating. It is the one function that prints the messages of
//! `gc.DEBUG_STATS`, so the code that refers to those messages gives it away.

use std::ops::Range;

use memchr::memmem;
use sampler_profile::{Function, GARBAGE_COLLECTOR};
use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::Elf;
use sampler_symbolize::symbols::{Resolved, SourceFrame};
use sampler_symbolize::unwind::{CallFrameIndex, MachineCode};

const MESSAGE: &[u8] = b"gc: collecting generation ";
const MOST_SCANNED_BYTES: usize = 64 << 20;
const MOST_FUNCTION_BYTES: u64 = 1 << 20;
/// The compiler may have made several copies of the function.
const MOST_REFERENCES: usize = 8;

/// Whether it is one of the functions below which a whole collection runs, in any version.
pub fn is_collector(function: &Function) -> bool {
    const NAMES: [&str; 5] =
        ["collect", "collect_with_callback", "gc_collect_main", "gc_collect_with_callback", "_PyGC_Collect"];
    function.name == GARBAGE_COLLECTOR || function.mapping.is_python() && NAMES.contains(&function.name.as_str())
}

/// Names those of the interpreter's unnamed frames that are the collector's.
pub fn name_collector(elf: &Elf, addresses: &[FileAddress], resolved: &mut [Resolved]) {
    let mut parts = None;
    for (address, resolved) in addresses.iter().zip(resolved) {
        if !matches!(resolved, Resolved::Named(_))
            && parts.get_or_insert_with(|| find(elf).unwrap_or_default()).iter().any(|part| part.contains(&address.0))
        {
            *resolved = Resolved::Named(vec![SourceFrame { name: GARBAGE_COLLECTOR.into(), ..SourceFrame::default() }]);
        }
    }
}

/// The extents of the collector's main function.
fn find(elf: &Elf) -> Option<Vec<Range<u64>>> {
    let (strings, text) = (elf.section(".rodata")?, elf.section(".text")?);
    let bounded = |section| elf.contents(section).map(|bytes| &bytes[..bytes.len().min(MOST_SCANNED_BYTES)]);
    let message = strings.address.wrapping_add(memmem::find(bounded(strings)?, MESSAGE)? as u64);
    let code = MachineCode { start: text.address, bytes: bounded(text)? };
    let indexes = CallFrameIndex::all_of(elf);
    let function_around = |address| indexes.iter().find_map(|index| index.function_around(elf, FileAddress(address)));

    let mut parts = Vec::new();
    for part in code.references(message).take(MOST_REFERENCES).filter_map(function_around) {
        // Messages are rare, so the compiler splits them off into a part that jumps back into the rest.
        let targets = code.jump_targets(part.start, part.end.min(part.start.saturating_add(MOST_FUNCTION_BYTES)));
        let rest = targets
            .filter(|target| !part.contains(target))
            .find_map(|target| function_around(target).filter(|function| function.start != target));
        parts.extend(rest.into_iter().chain([part]));
    }
    Some(parts)
}
