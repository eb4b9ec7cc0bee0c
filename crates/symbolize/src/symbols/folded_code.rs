//! The frames of code that several functions share, and of the calls to it.
//!
//! Which function such code stands for depends on its caller, and is decided for each stack. It gets no
//! lines or inlined frames, because linkers leave those of all the functions at the one address.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::CallFacts;
use super::dwarf::Dwarf;
use super::frames::Frames;
use super::{SourceFrame, folding};
use crate::FileAddress;
use crate::binary::{Elf, Symbol};

const MAX_LISTED_NAMES: usize = 3;

pub(super) struct FoldedCode<'a, 'd> {
    elf: &'a Elf,
    dwarf: Option<&'a Dwarf<'d>>,
    /// By the start of the code, the names of the functions that share it. Sorted.
    names: FxHashMap<FileAddress, Arc<[String]>>,
}

impl<'a, 'd> FoldedCode<'a, 'd> {
    /// Among the functions at `starts`. The module is the first of `sources`.
    pub fn find(
        sources: &[&'a Elf],
        starts: &FxHashSet<FileAddress>,
        dwarf: Option<&'a Dwarf<'d>>,
        frames: &Frames<'a, 'd>,
    ) -> Self {
        let names = folding::find(sources, starts, dwarf).into_iter().filter_map(|(start, symbols)| {
            let mut names: Vec<_> = symbols.iter().map(|symbol| frames.name_at(symbol, start)).collect();
            names.sort_unstable();
            names.dedup();
            // Overloads have one name, and so have the variants of a constructor.
            (names.len() > 1).then(|| (start, names.into()))
        });
        Self { elf: sources[0], dwarf, names: names.collect() }
    }

    /// As [`Frames::at`], but shared code is one frame, with a name that shows the sharing.
    pub fn frames_at(
        &self,
        address: FileAddress,
        symbol: Option<Symbol<'a>>,
        frames: &mut Frames<'a, 'd>,
    ) -> Vec<SourceFrame> {
        if let Some(names) = symbol.and_then(|symbol| self.names.get(&symbol.address())) {
            let calls = CallFacts { sharers: Some(names.clone()), ..CallFacts::default() };
            return vec![SourceFrame { name: shared_name(names), calls, ..SourceFrame::default() }];
        }
        let mut found = frames.at(address, symbol);
        if let Some(innermost) = found.last_mut()
            && let Some(target) = call_target(self.elf, address).filter(|target| self.names.contains_key(target))
            && let Some(callee) = self.dwarf.and_then(|dwarf| dwarf.callee(address))
        {
            innermost.calls.callee = Some(frames.name_at(&callee, target));
        }
        found
    }
}

/// Such as `sum_orders | sum_refunds`.
fn shared_name(names: &[String]) -> String {
    let listed = names[..names.len().min(MAX_LISTED_NAMES)].join(" | ");
    match names.len().saturating_sub(MAX_LISTED_NAMES) {
        0 => listed,
        others => format!("{listed} | {others} more"),
    }
}

/// Where the call goes whose last byte is at `address`, if it is a direct one.
pub(super) fn call_target(elf: &Elf, address: FileAddress) -> Option<FileAddress> {
    let &[0xe8, ref distance @ ..] = elf.bytes_from(FileAddress(address.0.checked_sub(4)?))?.first_chunk::<5>()? else {
        return None;
    };
    Some(FileAddress(address.0.wrapping_add(1).wrapping_add_signed(i32::from_le_bytes(*distance).into())))
}
