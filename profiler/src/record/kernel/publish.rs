//! Writes unwind tables and address spaces into the maps that the kernel's walker reads.

use std::ops::Range;

use anyhow::Result;
use aya::maps::{HashMap, Map, MapData};
use bytemuck::{Zeroable, cast};
use rustc_hash::FxHashSet;
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::rule::Rule;
use sampler_ebpf::tables::{
    MAPPING_SLOTS, MAPPINGS_PER_SPACE_BITS, MAX_LEARNED_RULES, MAX_RULES, Mapping, Space, learned_key,
};

use super::row_store::{ROW_WORDS, RowStore};
use super::shared_array::SharedArray;
use crate::ids::Pid;

type SpaceBytes = [u8; size_of::<Space>()];

pub struct Publisher {
    pub rows: RowStore,
    learned: HashMap<MapData, u64, u64>,
    /// The directory and the key of each learned rule.
    lessons: FxHashSet<(u32, u64)>,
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
    pub as_of_ns: u64,
    first_slot: u64,
}

impl Publisher {
    pub(super) fn new(take: &mut impl FnMut(&str) -> Result<Map>) -> Result<Self> {
        Ok(Self {
            rows: RowStore::new(
                SharedArray::of(take("ROWS")?, ROW_WORDS)?,
                SharedArray::of(take("RULES")?, MAX_RULES as usize)?,
            ),
            learned: take("LEARNED")?.try_into()?,
            mappings: SharedArray::of(take("MAPPINGS")?, MAPPING_SLOTS as usize)?,
            lessons: FxHashSet::default(),
            mappings_written: 0,
            generation: 0,
            spaces: take("SPACES")?.try_into()?,
            ran_out_of_room: false,
        })
    }

    /// Gives the kernel a rule for one address that has no unwind data.
    pub fn teach(&mut self, directory: u32, offset: u64, rule: Rule) {
        let key = learned_key(directory, offset);
        match self.learned.insert(key, cast::<_, u64>(rule), 0) {
            Ok(()) => drop(self.lessons.insert((directory, key))),
            Err(_) => self.ran_out_of_room = true,
        }
    }

    /// Frees all but these directories, which must be in order. A table that is full is emptied,
    /// and so fills again with what is in use.
    pub fn keep_only(&mut self, directories: &[Range<u32>]) {
        let is_full = self.lessons.len() >= MAX_LEARNED_RULES as usize;
        let is_kept = |start| directories.binary_search_by_key(&start, |words| words.start).is_ok();
        for (_, key) in self.lessons.extract_if(|&(directory, _)| is_full || !is_kept(directory)) {
            let _ = self.learned.remove(&key);
        }
        self.rows.keep_only(directories);
        self.ran_out_of_room = false;
    }

    /// Changes whenever the kernel is told something new.
    pub fn version(&self) -> (usize, usize, u32) {
        (self.rows.words_written(), self.lessons.len(), self.generation)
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
        Published { mappings, interpreter, as_of_ns, first_slot }
    }

    pub fn remove_space(&mut self, pid: Pid) {
        let _ = self.spaces.remove(&pid.0);
    }
}
