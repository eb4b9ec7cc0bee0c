//! Looks addresses up in ELF symbol tables.

use super::nearest::Nearest;
use crate::FileAddress;
use crate::binary::{Elf, Symbol};

/// The symbol that covers each address, from all the tables of `files`.
pub(super) fn lookup<'a>(files: &[&'a Elf], addresses: &[FileAddress]) -> Vec<Option<Symbol<'a>>> {
    let numbers: Vec<u64> = addresses.iter().map(|address| address.0).collect();
    let (mut sized, mut any) = (Nearest::new(&numbers), Nearest::new(&numbers));
    for elf in files {
        for symbol in elf.all_symbols().into_iter().chain(elf.dynamic_symbols()).flat_map(|table| table.iter()) {
            let Some(section) = elf.sections().get(symbol.section_index()).filter(|section| section.executable) else {
                continue;
            };
            if symbol.is_function() || symbol.is_untyped() {
                let start = symbol.address().0;
                if symbol.size() != 0 {
                    sized.offer(start, symbol, |other| rank(&symbol) < rank(other));
                }
                any.offer(start, (symbol, section), |other| rank(&symbol) < rank(&other.0));
            }
        }
    }
    (addresses.iter().zip(sized.finish().zip(any.finish())))
        .map(|(&address, (sized, any))| {
            // Assembly often gives no size: such a symbol reaches to the next.
            let open_ended = any.filter(|(symbol, section)| {
                symbol.size() == 0 && section.contains(address) && !symbol.name().is_empty()
            });
            sized
                .filter(|symbol| address.0.wrapping_sub(symbol.address().0) < symbol.size())
                .or(open_ended.map(|(symbol, _)| symbol))
        })
        .collect()
}

/// Among aliases the lowest is the name that programmers know: `malloc`, not `__libc_malloc`.
fn rank<'a>(symbol: &Symbol<'a>) -> (bool, bool, usize, usize, &'a [u8]) {
    let name = symbol.name().split(|&byte| byte == b'@').next().unwrap_or_default();
    (symbol.size() == 0, symbol.is_local(), name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
}

/// The start of the symbol that covers `address`.
pub fn function_start(elf: &Elf, address: FileAddress) -> Option<FileAddress> {
    lookup(&[elf], &[address]).pop()?.map(|symbol| symbol.address())
}
