//! An ELF file's segments and sections.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadRef};
use sampler_system::limits::page_bytes;

use super::compressed::decompress;
use super::identity::identity;
use super::mapped::{MappedFile, most_real_bytes};
use crate::FileAddress;
use crate::unwind::ELF_MACHINE;

type Header = FileHeader64<LE>;

enum Bytes {
    Mapped(MappedFile),
    Owned(Vec<u8>),
}

pub struct Elf {
    bytes: Bytes,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    pub entry: FileAddress,
    /// A program, as opposed to a library or the dynamic linker.
    pub is_program: bool,
    pub build_id: Option<Vec<u8>>,
    /// Why the section headers are unusable. The segments alone still give unwind data.
    pub damage: Option<String>,
    /// The user whose file it is.
    pub owner: u32,
    /// When the file was last written.
    pub modified: Option<SystemTime>,
    /// No section or segment is taken to be larger.
    pub most_real_bytes: u64,
    /// The file's last bytes when it was opened, which are usually a section header.
    tail: Option<[u8; 64]>,
    identity: OnceLock<String>,
}

struct Segment {
    kind: u32,
    executable: bool,
    address: u64,
    offset: u64,
    size: u64,
}

pub struct Section {
    pub name: String,
    pub kind: u32,
    pub address: u64,
    pub size: u64,
    pub link: usize,
    pub executable: bool,
    compressed: bool,
    offset: u64,
    unpacked: OnceLock<Option<Vec<u8>>>,
}

impl Section {
    pub fn contains(&self, address: FileAddress) -> bool {
        address.0.wrapping_sub(self.address) < self.size
    }
}

impl Elf {
    pub fn map(file: &File) -> Result<Self> {
        let facts = file.metadata()?;
        let elf = Self::parse(Bytes::Mapped(MappedFile::new(file)?), facts.uid(), most_real_bytes(file, &facts))?;
        Ok(Self { modified: facts.modified().ok(), ..elf })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::parse(Bytes::Owned(bytes), 0, u64::MAX)
    }

    fn parse(bytes: Bytes, owner: u32, most_real_bytes: u64) -> Result<Self> {
        let mut parsed = Self {
            bytes,
            segments: Vec::new(),
            sections: Vec::new(),
            entry: FileAddress(0),
            is_program: false,
            build_id: None,
            damage: None,
            owner,
            modified: None,
            most_real_bytes,
            tail: None,
            identity: OnceLock::new(),
        };
        let data = parsed.data();
        let header =
            Header::parse(data).ok().filter(|header| header.endian().is_ok()).context("not a 64-bit ELF file")?;
        ensure!(header.e_machine(LE) == ELF_MACHINE, "not a file for this kind of CPU");
        ensure!(header.phnum(LE, data)? as u64 <= u16::MAX.into(), "too many segments");
        let segments: Vec<_> = (header.program_headers(LE, data)?.iter())
            .map(|segment| Segment {
                kind: segment.p_type(LE),
                executable: segment.p_flags(LE) & elf::PF_X != 0,
                address: segment.p_vaddr(LE),
                offset: segment.p_offset(LE),
                size: segment.p_filesz(LE).min(most_real_bytes),
            })
            .collect();
        let sections = read_sections(header, data);
        let is_program =
            header.e_type(LE) == elf::ET_EXEC || segments.iter().any(|segment| segment.kind == elf::PT_INTERP);
        (parsed.entry, parsed.is_program, parsed.segments) = (FileAddress(header.e_entry(LE)), is_program, segments);
        match sections {
            Ok(sections) => parsed.sections = sections,
            Err(error) => parsed.damage = Some(error.to_string()),
        }
        parsed.build_id = parsed.read_build_id();
        parsed.tail = parsed.data().last_chunk().copied();
        Ok(parsed)
    }

    pub fn data(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
        }
    }

    /// Equal for copies of one build, and different for other builds.
    pub fn identity(&self) -> &str {
        self.identity.get_or_init(|| identity(self))
    }

    /// Takes what was read so far out of resident memory.
    pub fn release(&self) {
        if let Bytes::Mapped(bytes) = &self.bytes {
            bytes.release();
        }
    }

    /// Whether the file was cut short or written over since it was opened.
    pub fn has_changed(&self) -> bool {
        self.read_build_id() != self.build_id || self.data().last_chunk() != self.tail.as_ref()
    }

    fn read_build_id(&self) -> Option<Vec<u8>> {
        let in_segments = self
            .segments
            .iter()
            .filter(|segment| segment.kind == elf::PT_NOTE)
            .map(|segment| (segment.offset, segment.size));
        let in_sections = self
            .sections
            .iter()
            .filter(|section| section.kind == elf::SHT_NOTE)
            .map(|section| (section.offset, section.size));
        in_sections.chain(in_segments).take(64).find_map(|(offset, size)| {
            let notes =
                NoteIterator::<Header>::new(LE, 4, self.data().read_bytes_at(offset, size.min(4096)).ok()?).ok()?;
            let note = notes
                .map_while(Result::ok)
                .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
            (2..=64).contains(&note.desc().len()).then(|| note.desc().to_vec())
        })
    }

    fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The address of the first byte of an executable mapping of these bytes of the file.
    ///
    /// Linkers such as lld let segments share a page of the file, so the offset alone can name
    /// the wrong segment.
    pub fn address_of_mapping(&self, offset: u64, length: u64) -> Option<FileAddress> {
        let overlaps = |segment: &&Segment| {
            segment.offset < offset.saturating_add(length) && offset < segment.offset.saturating_add(segment.size)
        };
        let segment = self.loaded().filter(overlaps).min_by_key(|segment| !segment.executable)?;
        Some(FileAddress(segment.address.wrapping_add(offset).wrapping_sub(segment.offset)))
    }

    /// The addresses that a page at `offset` has in the segments that hold no code.
    pub fn addresses_of_data(&self, offset: u64) -> impl Iterator<Item = FileAddress> {
        const MOST_SEGMENTS: usize = 16;
        let holds = move |segment: &&Segment| {
            (segment.offset & !(page_bytes() as u64 - 1)..segment.offset.saturating_add(segment.size)).contains(&offset)
        };
        let segments = self.loaded().take(MOST_SEGMENTS).filter(|segment| !segment.executable).filter(holds);
        segments.map(move |segment| FileAddress(segment.address.wrapping_add(offset).wrapping_sub(segment.offset)))
    }

    /// From the first byte of machine code to the last.
    pub fn code_range(&self) -> Range<u64> {
        let code = || self.loaded().filter(|segment| segment.executable);
        let start = code().map(|segment| segment.address).min().unwrap_or(0);
        start..code().map(|segment| segment.address.saturating_add(segment.size)).max().unwrap_or(0)
    }

    /// The start and the contents of the segment that holds `address`.
    pub fn segment_around(&self, address: FileAddress) -> Option<(FileAddress, &[u8])> {
        let segment = self.loaded().find(|segment| address.0.wrapping_sub(segment.address) < segment.size)?;
        let rest = self.data().get(usize::try_from(segment.offset).ok()?..)?;
        Some((FileAddress(segment.address), rest.get(..segment.size as usize).unwrap_or(rest)))
    }

    /// Where in the file the code at `address` is.
    pub fn offset_of(&self, address: FileAddress) -> Option<u64> {
        let holds = |segment: &&Segment| segment.executable && address.0.wrapping_sub(segment.address) < segment.size;
        self.loaded().find(holds).map(|segment| segment.offset.wrapping_add(address.0.wrapping_sub(segment.address)))
    }

    /// The contents from `address` to the end of its segment.
    pub fn bytes_from(&self, address: FileAddress) -> Option<&[u8]> {
        let (start, bytes) = self.segment_around(address)?;
        bytes.get(address.0.wrapping_sub(start.0) as usize..)
    }

    pub fn eh_frame_header(&self) -> Option<FileAddress> {
        self.segments
            .iter()
            .find(|segment| segment.kind == elf::PT_GNU_EH_FRAME)
            .map(|segment| FileAddress(segment.address))
    }

    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        let old_style = name.strip_prefix(".debug");
        self.sections.iter().find(|section| {
            section.kind != elf::SHT_NOBITS
                && (section.name == name || (old_style.is_some() && section.name.strip_prefix(".zdebug") == old_style))
        })
    }

    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        self.contents(self.section(name)?)
    }

    /// A section's bytes, unpacked if they are compressed. `None` if they are damaged.
    pub fn contents<'a>(&'a self, section: &'a Section) -> Option<&'a [u8]> {
        let stored = self.data().read_bytes_at(section.offset, section.size).ok();
        let stored = stored.filter(|_| section.size <= self.most_real_bytes)?;
        if !section.compressed && !section.name.starts_with(".zdebug") {
            return Some(stored);
        }
        section.unpacked.get_or_init(|| decompress(stored, section.compressed)).as_deref()
    }
}

fn read_sections(header: &Header, data: &[u8]) -> Result<Vec<Section>> {
    const MAX_SECTIONS: usize = 1 << 17;
    let table = header.sections(LE, data)?;
    ensure!(table.len() <= MAX_SECTIONS, "too many sections");
    (table.iter())
        .map(|section| {
            let name = table.section_name(LE, section).map_err(|error| anyhow!(error))?;
            Ok(Section {
                name: String::from_utf8_lossy(&Vec::from(&name[..name.len().min(64)])).into_owned(),
                kind: section.sh_type(LE),
                address: section.sh_addr(LE),
                size: section.sh_size(LE),
                link: section.sh_link(LE) as usize,
                executable: section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0,
                compressed: section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) != 0,
                offset: section.sh_offset(LE),
                unpacked: OnceLock::new(),
            })
        })
        .collect()
}
