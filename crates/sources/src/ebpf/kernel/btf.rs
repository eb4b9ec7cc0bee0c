//! Reads the offsets of kernel structures' members from the kernel's BTF.
//!
//! Rust's eBPF target has no relocations for them, and aya keeps members private.

use anyhow::{Context, Result};

const PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;
/// `typedef`, `volatile` and `const`.
const ALIASES: std::ops::RangeInclusive<u32> = 8..=10;

pub(super) struct Btf<'a> {
    /// Each type's words, by its id less one: name, kind and count, size or type, and members.
    types: Vec<&'a [[u8; 4]]>,
    names: &'a [u8],
}

fn word(words: &[[u8; 4]], index: usize) -> Option<u32> {
    words.get(index).copied().map(u32::from_le_bytes)
}

fn kind(words: &[[u8; 4]]) -> Option<u32> {
    Some(word(words, 1)? >> 24 & 31)
}

impl<'a> Btf<'a> {
    pub fn with_kernels<T>(read: impl FnOnce(&Btf<'_>) -> Result<T>) -> Result<T> {
        let bytes = std::fs::read(PATH).with_context(|| {
            format!(
                "unsupported kernel: no BTF at {PATH}; use a kernel built with CONFIG_DEBUG_INFO_BTF, and mount sysfs"
            )
        })?;
        let btf = Btf::parse(&bytes)
            .with_context(|| format!("unsupported kernel: {PATH} is not valid BTF; use a distribution's kernel"))?;
        read(&btf)
    }

    pub fn offset(&self, structure: &str, path: &str) -> Result<u32> {
        self.find(structure, path).with_context(|| {
            format!("unsupported kernel: its struct {structure} has no member {path}; try a newer sampler")
        })
    }

    pub fn size(&self, structure: &str) -> Result<u32> {
        let size = self.structure(structure).and_then(|words| word(words, 2));
        size.with_context(|| format!("unsupported kernel: it has no struct {structure}; try a newer sampler"))
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.types.iter().any(|words| kind(words) == Some(FUNCTION) && self.is_named(words, name))
    }

    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = bytes.starts_with(&[0x9f, 0xeb]).then_some(bytes.as_chunks().0)?;
        let part = |index| {
            bytes
                .get(word(header, 1)? as usize..)?
                .get(word(header, index)? as usize..)?
                .get(..word(header, index + 1)? as usize)
        };
        let mut rest = part(2)?.as_chunks().0;
        let mut types = Vec::new();
        while !rest.is_empty() {
            let count = word(rest, 1)? as usize & 0xff_ffff;
            let extra_words = match kind(rest)? {
                1 | 14 | 17 => 1,
                3 => 3,
                STRUCT | UNION | 15 | 19 => 3 * count,
                6 | 13 => 2 * count,
                _ => 0,
            };
            let (words, after) = rest.split_at_checked(3 + extra_words)?;
            types.push(words);
            rest = after;
        }
        Some(Self { types, names: part(4)? })
    }

    fn is_named(&self, words: &[[u8; 4]], name: &str) -> bool {
        word(words, 0).and_then(|offset| self.names.get(offset as usize..)?.strip_prefix(name.as_bytes())?.first())
            == Some(&0)
    }

    fn structure(&self, name: &str) -> Option<&'a [[u8; 4]]> {
        self.types.iter().copied().find(|words| kind(words) == Some(STRUCT) && self.is_named(words, name))
    }

    fn find(&self, structure: &str, path: &str) -> Option<u32> {
        let (bits, _) = path.split('.').try_fold((0, self.structure(structure)?), |(bits, parent), name| {
            self.member(parent, name, 0).map(|(more, member)| (bits + more, member))
        })?;
        Some(bits / 8)
    }

    fn type_with_id(&self, id: u32) -> Option<&'a [[u8; 4]]> {
        self.types.get((id as usize).checked_sub(1)?).copied()
    }

    /// A member's offset in bits and its type, looking inside members that have no name.
    fn member(&self, parent: &'a [[u8; 4]], name: &str, depth: u32) -> Option<(u32, &'a [[u8; 4]])> {
        if ALIASES.contains(&kind(parent)?) && depth <= 8 {
            return self.member(self.type_with_id(word(parent, 2)?)?, name, depth + 1);
        }
        if !matches!(kind(parent)?, STRUCT | UNION) || depth > 8 {
            return None;
        }
        parent[3..].chunks_exact(3).find_map(|member| {
            let (inner, bits) = (self.type_with_id(word(member, 1)?)?, word(member, 2)? & 0xff_ffff);
            if self.is_named(member, "") {
                return self.member(inner, name, depth + 1).map(|(more, found)| (bits + more, found));
            }
            self.is_named(member, name).then_some((bits, inner))
        })
    }
}
