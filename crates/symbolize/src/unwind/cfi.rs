//! Finds and evaluates call frame information: `.eh_frame` and `.debug_frame`.

use std::cell::Cell;
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    UnwindContext, UnwindSection,
};
use sampler_walker::cpu::Rule;
use sampler_walker::search::last_at_or_before;

use super::cpu::{CFI_VENDOR, CfiFunction};
use crate::FileAddress;
use crate::binary::Elf;

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Bounds the work that one hostile file can cause.
const MAX_ENTRIES: usize = 1 << 23;
const MAX_INSTRUCTION_BYTES: usize = 1 << 20;

/// One section's function entries, in address order.
pub struct CallFrameIndex {
    section: Section,
    entries: Entries,
}

#[derive(Clone, Copy)]
enum Section {
    EhFrame(FileAddress),
    DebugFrame,
}

enum Entries {
    /// The linker's sorted table in `.eh_frame_hdr`, used in place, so that the size of a library
    /// costs nothing up front.
    Linked { header: FileAddress, count: u32 },
    /// Start addresses and section offsets.
    Scanned(Vec<(u64, usize)>),
}

/// A function and the rule for each run of its instructions.
pub(super) struct FunctionRules {
    pub range: Range<u64>,
    pub runs: Vec<(Range<u64>, Rule)>,
}

macro_rules! with_section {
    ($which:expr, $elf:expr, |$section:ident, $bases:ident| $body:expr) => {
        match $which {
            Section::EhFrame(address) => {
                let bytes = $elf
                    .section_data(".eh_frame")
                    .filter(|_| $elf.section(".eh_frame").is_some_and(|found| found.address == address.0));
                let mut $section =
                    EhFrame::new(bytes.or_else(|| $elf.bytes_from(address)).unwrap_or_default(), LittleEndian);
                $section.set_vendor(CFI_VENDOR);
                let $bases = BaseAddresses::default().set_eh_frame(address.0);
                $body
            }
            Section::DebugFrame => {
                let mut $section = DebugFrame::new($elf.section_data(".debug_frame").unwrap_or_default(), LittleEndian);
                $section.set_vendor(CFI_VENDOR);
                let $bases = BaseAddresses::default();
                $body
            }
        }
    };
}

impl CallFrameIndex {
    /// An index for each section that the file has, the preferred one first.
    pub fn all_of(elf: &Elf) -> Vec<Self> {
        let scanned = |section| Self {
            section,
            entries: Entries::Scanned(with_section!(section, elf, |data, bases| scan(&data, &bases))),
        };
        let eh_frame = Self::linked(elf)
            .or_else(|| Some(scanned(Section::EhFrame(FileAddress(elf.section(".eh_frame")?.address)))));
        let debug_frame = elf.section(".debug_frame").map(|_| scanned(Section::DebugFrame));
        eh_frame.into_iter().chain(debug_frame).filter(|index| index.len() > 0).collect()
    }

    fn linked(elf: &Elf) -> Option<Self> {
        /// Version 1, with the encodings that every linker uses.
        const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        let header = elf.eh_frame_header()?;
        let bytes = elf.bytes_from(header)?;
        let count = u32::from_le_bytes(*bytes.strip_prefix(&USUAL_HEADER)?.get(4..)?.first_chunk()?);
        let parsed =
            EhFrameHdr::new(bytes, LittleEndian).parse(&BaseAddresses::default().set_eh_frame_hdr(header.0), 8).ok()?;
        let section = Section::EhFrame(FileAddress(parsed.eh_frame_ptr().direct().ok()?));
        (count > 0).then_some(Self { section, entries: Entries::Linked { header, count } })
    }

    pub fn section_name(&self) -> &'static str {
        match self.section {
            Section::EhFrame(_) => ".eh_frame",
            Section::DebugFrame => ".debug_frame",
        }
    }

    fn len(&self) -> u32 {
        match &self.entries {
            Entries::Linked { count, .. } => (*count).min(MAX_ENTRIES as u32),
            Entries::Scanned(entries) => entries.len() as u32,
        }
    }

    fn entry(&self, elf: &Elf, index: u32) -> Option<(u64, usize)> {
        match (&self.entries, self.section) {
            (Entries::Linked { header, .. }, Section::EhFrame(eh_frame)) => {
                let pair = elf.bytes_from(*header)?.get(12 + 8 * index as usize..)?;
                let address = |at: usize| {
                    Some(header.0.wrapping_add_signed(i32::from_le_bytes(*pair.get(at..)?.first_chunk()?).into()))
                };
                Some((address(0)?, address(4)?.checked_sub(eh_frame.0)? as usize))
            }
            (Entries::Scanned(entries), _) => entries.get(index as usize).copied(),
            _ => None,
        }
    }

    /// The offsets of the entries that may overlap `range`. There cannot be more than bytes in it.
    fn offsets(&self, elf: &Elf, range: Range<u64>) -> impl Iterator<Item = usize> {
        let first = last_at_or_before::<23>(self.len(), 0, |index| {
            self.entry(elf, index).is_some_and(|(start, _)| start <= range.start)
        });
        (first..self.len())
            .map_while(|index| self.entry(elf, index))
            .take_while(move |&(start, _)| start < range.end)
            .take((range.end - range.start) as usize)
            .map(|(_, offset)| offset)
    }

    /// The extent of the function that holds `address`.
    pub fn function_around(&self, elf: &Elf, address: FileAddress) -> Option<Range<u64>> {
        let offset = self.offsets(elf, address.0..address.0.checked_add(1)?).next()?;
        let entry = with_section!(self.section, elf, |section, bases| parse(&section, &bases, offset))?;
        entry.contains(address.0).then(|| entry.initial_address()..entry.end_address())
    }

    /// The functions that overlap `range`, with their rules inside it. Sets `is_damaged` if one
    /// does not parse.
    pub(super) fn functions(&self, elf: &Elf, range: &Range<u64>, is_damaged: &Cell<bool>) -> Vec<FunctionRules> {
        let mut context = UnwindContext::new();
        let mut budget = 4 * MAX_INSTRUCTION_BYTES;
        with_section!(self.section, elf, |section, bases| {
            (self.offsets(elf, range.clone()))
                .map(|offset| parse(&section, &bases, offset))
                .inspect(|entry| is_damaged.set(is_damaged.get() || entry.is_none()))
                .flatten()
                .filter(|entry| entry.end_address() > range.start)
                .map_while(|entry| {
                    budget = budget.checked_sub(entry.entry_len() + entry.cie().entry_len())?;
                    Some(evaluate(&section, &bases, &entry, range, &mut context))
                })
                .collect()
        })
    }
}

fn parse<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<FrameDescriptionEntry<Reader<'a>>> {
    section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut found = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next()
        && found.len() < MAX_ENTRIES
    {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            found.push((entry.initial_address(), entry.offset()));
        }
    }
    found.sort_unstable();
    found
}

fn evaluate<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Reader<'a>>,
    range: &Range<u64>,
    context: &mut UnwindContext<usize>,
) -> FunctionRules {
    let (function, mut runs) = (CfiFunction::of(entry, section, bases), Vec::new());
    if let Ok(mut rows) = entry.rows(section, bases, context) {
        while let Ok(Some(row)) = rows.next_row()
            && row.start_address() < range.end
        {
            if row.end_address() > range.start {
                runs.push((row.start_address()..row.end_address(), function.rule_of(row, section)));
            }
        }
    }
    FunctionRules { range: entry.initial_address()..entry.end_address(), runs }
}
