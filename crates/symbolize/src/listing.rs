//! Disassembles the functions of an ELF file, with or without symbols.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use crate::FileAddress;
use crate::binary::{Contents, Elf, Module, Root, reopen_regular};
use crate::symbols::{Resolved, Search, SourceFrame, function_start, resolve};
use crate::unwind::{CallFrameIndex, MachineCode};

/// A damaged file may claim that a function is of any size.
const MOST_FUNCTION_BYTES: u64 = 1 << 20;
/// How far to go on after the last sample in a function whose end is not known.
const TRAILING_BYTES: u64 = 32;

pub struct Listing(Module);

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: FileAddress,
    pub end: FileAddress,
    /// Also a jump, which a tail call is.
    pub is_call: bool,
    pub is_system_call: bool,
    /// Of a direct call.
    pub callee: Option<FileAddress>,
}

pub struct Description {
    pub text: String,
    /// The innermost frame, if it has a line.
    pub source: Option<SourceFrame>,
}

impl Listing {
    /// Fails unless the file is the build with this identity.
    pub fn open(path: &Path, identity: &str) -> io::Result<Self> {
        let file = reopen_regular(&open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?)?;
        let elf = Elf::map(&file).map_err(io::Error::other)?;
        if elf.identity() != identity {
            return Err(io::Error::other("it is not the build that was recorded"));
        }
        Ok(Self(Module {
            path: path.to_owned(),
            root: Root::at("/").ok().map(Into::into),
            contents: Contents::Elf(elf),
        }))
    }

    /// In order, the instructions of each function, or part of one, that holds one of `addresses`.
    pub fn functions_around(&self, addresses: impl Iterator<Item = FileAddress>) -> Vec<Instruction> {
        let Some(elf) = self.0.elf() else { return Vec::new() };
        let (indexes, mut ends) = (CallFrameIndex::all_of(elf), BTreeMap::new());
        for address in addresses {
            let by_symbol =
                || function_start(elf, address).unwrap_or(address).0..address.0.saturating_add(TRAILING_BYTES);
            let extent = indexes.iter().find_map(|index| index.function_around(elf, address)).unwrap_or_else(by_symbol);
            let end = ends.entry(extent.start).or_insert(0);
            *end = extent.end.min(extent.start.saturating_add(MOST_FUNCTION_BYTES)).max(*end);
        }
        let decoded =
            ends.into_iter().filter_map(|(start, end)| Some(self.code_at(FileAddress(start))?.listing(start..end)));
        let by_address: BTreeMap<_, _> =
            decoded.flatten().map(|instruction| (instruction.address, instruction)).collect();
        by_address.into_values().collect()
    }

    pub fn describe<'a>(&self, instructions: impl Iterator<Item = &'a Instruction> + Clone) -> Vec<Description> {
        let mut addresses: Vec<_> =
            instructions.clone().flat_map(|each| [Some(each.address), each.callee]).flatten().collect();
        addresses.sort_unstable();
        addresses.dedup();
        let resolved = resolve(&self.0, &addresses, &Search::new(Vec::new()), &mut Vec::new());
        let frames_at = |address| match addresses.binary_search(&address).map(|index| &resolved[index]) {
            Ok(Resolved::Named(frames)) => frames.as_slice(),
            _ => &[],
        };
        let describe = |&Instruction { address, callee, .. }: &Instruction| {
            let name = callee.and_then(|callee| frames_at(callee).first()).map(|frame| format!(" <{}>", frame.name));
            let text = self.code_at(address).map(|code| code.text_at(address.0)).unwrap_or_default()
                + &name.unwrap_or_default();
            Description { text, source: frames_at(address).last().filter(|frame| frame.line > 0).cloned() }
        };
        instructions.map(describe).collect()
    }

    fn code_at(&self, address: FileAddress) -> Option<MachineCode<'_>> {
        Some(MachineCode { start: address.0, bytes: self.0.elf()?.bytes_from(address)? })
    }
}
