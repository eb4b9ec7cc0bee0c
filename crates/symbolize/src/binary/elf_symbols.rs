//! An ELF file's symbol tables.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::Elf;
use crate::FileAddress;

/// Far above the largest real program, and low enough to scan in a second.
const MAX_SYMBOLS: usize = 1 << 25;
const MAX_NAME_BYTES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct SymbolTable<'a> {
    symbols: &'a [Sym64<LE>],
    strings: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    raw: &'a Sym64<LE>,
    strings: &'a [u8],
}

impl<'a> Symbol<'a> {
    /// Read only when needed: the strings of a large library fill tens of megabytes.
    pub fn name(&self) -> &'a [u8] {
        let rest = self.strings.get(self.raw.st_name.get(LE) as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    pub fn address(&self) -> FileAddress {
        FileAddress(self.raw.st_value.get(LE))
    }

    pub fn size(&self) -> u64 {
        self.raw.st_size.get(LE)
    }

    pub fn section_index(&self) -> usize {
        self.raw.st_shndx.get(LE).into()
    }

    pub fn is_defined(&self) -> bool {
        self.raw.st_shndx.get(LE) != elf::SHN_UNDEF
    }

    pub fn is_local(&self) -> bool {
        self.raw.st_bind() == elf::STB_LOCAL
    }

    pub fn is_weak(&self) -> bool {
        self.raw.st_bind() == elf::STB_WEAK
    }

    pub fn is_function(&self) -> bool {
        matches!(self.raw.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
    }

    /// Assembly often leaves its functions without a type. On arm64, `$x` and `$d` only mark where code and data start.
    pub fn is_untyped(&self) -> bool {
        self.raw.st_type() == elf::STT_NOTYPE && !self.name().starts_with(b"$")
    }
}

impl<'a> SymbolTable<'a> {
    pub fn iter(self) -> impl Iterator<Item = Symbol<'a>> {
        self.symbols.iter().take(MAX_SYMBOLS).map(move |raw| Symbol { raw, strings: self.strings })
    }

    pub fn get(self, index: usize) -> Option<Symbol<'a>> {
        self.symbols.get(index).map(|raw| Symbol { raw, strings: self.strings })
    }

    pub fn find(self, name: &str) -> Option<Symbol<'a>> {
        self.iter().find(|symbol| symbol.is_defined() && symbol.name() == name.as_bytes())
    }
}

impl Elf {
    /// `.symtab`, which stripping removes.
    pub fn all_symbols(&self) -> Option<SymbolTable<'_>> {
        self.symbol_table(elf::SHT_SYMTAB)
    }

    /// `.dynsym`.
    pub fn dynamic_symbols(&self) -> Option<SymbolTable<'_>> {
        self.symbol_table(elf::SHT_DYNSYM)
    }

    fn symbol_table(&self, kind: u32) -> Option<SymbolTable<'_>> {
        let section = self.sections().iter().find(|section| section.kind == kind)?;
        let symbols = object::pod::slice_from_all_bytes(self.contents(section)?).ok()?;
        Some(SymbolTable { symbols, strings: self.contents(self.sections().get(section.link)?)? })
    }

    /// Finds an exported symbol through the hash table, whatever the size of the library.
    pub fn exported(&self, name: &str) -> Option<Symbol<'_>> {
        let table = self.dynamic_symbols()?;
        let Some(hashes) = self.section_data(".gnu.hash") else { return table.find(name) };
        let word =
            |index: usize| Some(u32::from_le_bytes(*hashes.get(index.checked_mul(4)?..)?.first_chunk()?) as usize);
        let (bucket_count, first_hashed, buckets) = (word(0)?, word(1)?, 4 + 2 * word(2)?);
        let first = word(buckets + (elf::gnu_hash(name.as_bytes()) as usize).checked_rem(bucket_count)?)?;
        for index in (first..).take(1 << 12) {
            let symbol = table.get(index)?;
            if symbol.is_defined() && symbol.name() == name.as_bytes() {
                return Some(symbol);
            }
            let ends_chain = word(buckets + bucket_count + index.checked_sub(first_hashed)?)? & 1 == 1;
            if ends_chain {
                break;
            }
        }
        None
    }
}
