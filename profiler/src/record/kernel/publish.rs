//! Writes unwind tables and address spaces into the maps that the kernel's walker reads.
//!
//! When a map is full nothing is evicted: walks that need what did not fit stay with the host.

use anyhow::{Result, bail};
use aya::maps::{HashMap, Map, MapData};
use bytemuck::{Pod, Zeroable, cast};
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::rule::Rule;
use sampler_ebpf::tables::{MAPPING_SLOTS, MAPPINGS_PER_SPACE_BITS, MAX_RULES, Mapping, Space, learned_key};

use super::shared_array::SharedArray;
use crate::ids::Pid;
use crate::intern::Interner;
use crate::unwind::Row;

/// 8 MiB, which holds the rows of about 100 MB of hot code. Allocating more would slow the start.
pub(super) const ROW_WORDS: usize = 2 << 20;

type SpaceBytes = [u8; size_of::<Space>()];

pub struct Publisher {
    rows: SharedArray<u32>,
    used_words: usize,
    rules: SharedArray<Rule>,
    known_rules: Interner<Rule>,
    learned: HashMap<MapData, u64, u64>,
    mappings: SharedArray<Mapping>,
    /// Counts every slot ever written, so it also tells when a list has been overwritten.
    mappings_written: u64,
    generation: u32,
    spaces: HashMap<MapData, u32, SpaceBytes>,
    pub ran_out_of_room: bool,
}

/// What the kernel was last told about one process.
#[derive(Clone)]
pub struct Published {
    pub mappings: Vec<Mapping>,
    pub interpreter: Interpreter,
    first_slot: u64,
}

fn shared<T: Pod>(map: Map, length: usize) -> Result<SharedArray<T>> {
    let Map::Array(data) = map else { bail!("not an array") };
    SharedArray::new(&data, length)
}

impl Publisher {
    pub(super) fn new(take: &mut impl FnMut(&str) -> Result<Map>) -> Result<Self> {
        Ok(Self {
            rows: shared(take("ROWS")?, ROW_WORDS)?,
            // Index 0 means "none".
            used_words: 1,
            rules: shared(take("RULES")?, MAX_RULES as usize)?,
            known_rules: [Rule::MISSING].into_iter().collect(),
            learned: take("LEARNED")?.try_into()?,
            mappings: shared(take("MAPPINGS")?, MAPPING_SLOTS as usize)?,
            mappings_written: 0,
            generation: 0,
            spaces: take("SPACES")?.try_into()?,
            ran_out_of_room: false,
        })
    }

    fn allocate(&mut self, words: usize) -> Option<usize> {
        let start = self.used_words;
        let fits = words <= self.rows.len() - start;
        self.ran_out_of_room |= !fits;
        fits.then(|| {
            self.used_words += words;
            start
        })
    }

    /// Makes an empty directory for a file.
    pub fn add_directory(&mut self, chunks: usize) -> Option<u32> {
        self.allocate(chunks).map(|start| start as u32)
    }

    pub fn add_chunk(&mut self, directory: u32, chunk: usize, rows: &[Row]) {
        let Some(start) = self.allocate(1 + rows.len()) else { return };
        self.rows.set(start, rows.len() as u32);
        for (index, row) in rows.iter().enumerate() {
            let word = u32::from(row.offset) << 16 | self.index_of(row.rule);
            self.rows.set(start + 1 + index, word);
        }
        self.rows.set(directory as usize + chunk, start as u32);
    }

    fn index_of(&mut self, rule: Rule) -> u32 {
        let index = self.known_rules.get_index_of(&rule).unwrap_or_else(|| {
            if self.known_rules.len() == self.rules.len() {
                self.ran_out_of_room = true;
                return 0;
            }
            self.rules.set(self.known_rules.len(), rule);
            self.known_rules.insert_full(rule).0
        });
        index as u32
    }

    /// Gives the kernel a rule for one address that has no unwind data.
    pub fn teach(&mut self, directory: u32, offset: u64, rule: Rule) {
        self.ran_out_of_room |= self.learned.insert(learned_key(directory, offset), cast::<_, u64>(rule), 0).is_err();
    }

    pub fn is_intact(&self, published: &Published) -> bool {
        self.mappings_written - published.first_slot <= MAPPING_SLOTS.into()
    }

    /// Replaces a process's mappings, which must be in order.
    pub fn set_space(
        &mut self,
        pid: Pid,
        as_of_ns: u64,
        mappings: Vec<Mapping>,
        interpreter: Interpreter,
    ) -> Published {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let first_slot = self.mappings_written;
        let count = mappings.len().min(1 << MAPPINGS_PER_SPACE_BITS);
        for mapping in &mappings[..count] {
            let slot = (self.mappings_written % u64::from(MAPPING_SLOTS)) as usize;
            // A walk may be reading the old entry, and must not take half of it for valid.
            self.mappings.set(slot, Mapping::zeroed());
            self.mappings.set(slot, *mapping);
            self.mappings.set(slot, Mapping { generation: self.generation, ..*mapping });
            self.mappings_written += 1;
        }
        let first_mapping = (first_slot % u64::from(MAPPING_SLOTS)) as u32;
        let space =
            Space { as_of_ns, generation: self.generation, first_mapping, mapping_count: count as u64, interpreter };
        self.ran_out_of_room |= self.spaces.insert(pid.0, cast::<_, SpaceBytes>(space), 0).is_err();
        Published { mappings, interpreter, first_slot }
    }

    pub fn remove_space(&mut self, pid: Pid) {
        let _ = self.spaces.remove(&pid.0);
    }
}
