//! The functions into which compilers move the bodies of OpenMP constructs.

use crate::FileAddress;
use crate::binary::Elf;

/// A region lies in the same object file as the function that it came from.
const MAX_REFERENCE_DISTANCE: usize = 4 << 20;

pub(super) struct Outlined<'a> {
    /// The symbol of the function that it came from. Clang leaves that out before version 17.
    pub parent: Option<&'a str>,
    /// Such as `[OpenMP region 1]`, with the compiler's own number. `None` for the inner function that
    /// Clang adds to a region for debuggers.
    pub label: Option<String>,
}

/// What each compiler puts after the parent's name, and the construct. A number may follow.
const MARKS: [(&str, Option<&str>); 7] = [
    ("._omp_fn", Some("region")),
    (".omp_outlined", Some("region")),
    (".omp_outlined_debug__", None),
    (".omp_outlined._debug__", None),
    (".omp_task_entry", Some("task")),
    ("..omp_par", Some("region")),
    ("._loopfn", Some("loop")),
];

pub(super) fn outlined(symbol: &str) -> Option<Outlined<'_>> {
    let stem = symbol.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    let (parent, construct) =
        MARKS.iter().find_map(|&(mark, construct)| Some((stem.strip_suffix(mark)?, construct)))?;
    let number = Some(symbol[stem.len()..].trim_matches('.')).filter(|number| !number.is_empty()).unwrap_or("0");
    Some(Outlined {
        parent: Some(parent).filter(|parent| !parent.is_empty() && !parent.contains(".omp_outlined")),
        label: construct.map(|construct| format!("[OpenMP {construct} {number}]")),
    })
}

/// Within the nearest instruction that calls `function` or takes its address.
pub(super) fn reference_to(elf: &Elf, function: FileAddress) -> Option<FileAddress> {
    let (start, code) = elf.segment_around(function)?;
    let at = usize::try_from(function.0.wrapping_sub(start.0)).ok()?;
    let before = (at.saturating_sub(MAX_REFERENCE_DISTANCE)..at.min(code.len())).rev();
    let refers = |&offset: &usize| {
        let Some(&[first, second, ref operand @ ..]) = code[offset..].first_chunk::<6>() else { return false };
        let operand = i64::from(i32::from_le_bytes(*operand));
        match (first, second) {
            // lea from rip, call and jmp.
            (0x8d, 0x05 | 0x0d | 0x15 | 0x1d | 0x25 | 0x2d | 0x35 | 0x3d) | (_, 0xe8 | 0xe9) => {
                offset as i64 + 6 + operand == at as i64
            }
            // mov of a constant, in code that is not position-independent.
            (_, 0xb8..=0xbf) => operand as u64 == function.0,
            _ => false,
        }
    };
    let offset = before.chain(at..code.len().min(at.saturating_add(MAX_REFERENCE_DISTANCE))).find(refers)?;
    Some(FileAddress(start.0.wrapping_add(offset as u64 + 1)))
}
