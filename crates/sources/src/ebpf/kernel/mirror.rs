//! Copies unwind tables and address spaces into the maps that the kernel's walker reads.

use std::ops::Range;

use anyhow::Result;
use aya::maps::{HashMap, Map, MapData};
use bytemuck::{Zeroable, cast};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_ebpf::tables::{
    MAPPING_SLOTS, MAPPINGS_PER_SPACE_BITS, MAX_INFERRED_RULES, MAX_RULES, Mapping, Space, inferred_key,
};
use sampler_record::address_space::ModuleId;
use sampler_record::source::{Mirror, WalkableRange, WalkableSpace};
use sampler_symbolize::unwind::Row;
use sampler_system::ids::Pid;
use sampler_walker::cpu::Rule;

use super::Followed;
use super::row_store::{ROW_WORDS, RowStore};
use super::shared_array::SharedArray;

type SpaceBytes = [u8; size_of::<Space>()];

pub struct KernelMirror {
    rows: RowStore,
    /// The words that each module's directory of chunks takes in `rows`.
    directories: FxHashMap<ModuleId, Range<u32>>,
    inferred_rules: HashMap<MapData, u64, u64>,
    /// The module and the key of each inferred rule.
    inferred_keys: FxHashSet<(ModuleId, u64)>,
    mappings: SharedArray<Mapping>,
    /// Counts every slot ever written, so it also tells when a list has been overwritten.
    mappings_written: u64,
    generation: u32,
    spaces: HashMap<MapData, u32, SpaceBytes>,
    followed: Followed,
    ran_out_of_room: bool,
}

impl KernelMirror {
    pub(super) fn new(take: &mut impl FnMut(&str) -> Result<Map>, followed: Followed) -> Result<Self> {
        Ok(Self {
            rows: RowStore::new(
                SharedArray::of(take("ROWS")?, ROW_WORDS)?,
                SharedArray::of(take("RULES")?, MAX_RULES as usize)?,
            ),
            directories: FxHashMap::default(),
            inferred_rules: take("INFERRED_RULES")?.try_into()?,
            inferred_keys: FxHashSet::default(),
            mappings: SharedArray::of(take("MAPPINGS")?, MAPPING_SLOTS as usize)?,
            mappings_written: 0,
            generation: 0,
            spaces: take("SPACES")?.try_into()?,
            followed,
            ran_out_of_room: false,
        })
    }

    fn directory(&self, module: ModuleId) -> u32 {
        self.directories[&module].start
    }

    fn write_mapping(&mut self, WalkableRange { addresses, table }: &WalkableRange) {
        let (origin, directory) =
            table.map_or((0, Mapping::FRAME_POINTERS), |(module, origin)| (origin, self.directory(module)));
        let mapping = Mapping { start: addresses.start, end: addresses.end, origin, directory, generation: 0 };
        let slot = (self.mappings_written % u64::from(MAPPING_SLOTS)) as usize;
        // A walk may be reading the old entry, and must not take half of it for valid.
        self.mappings.set(slot, Mapping::zeroed());
        self.mappings.set(slot, mapping);
        self.mappings.set(slot, Mapping { generation: self.generation, ..mapping });
        self.mappings_written += 1;
    }
}

impl Mirror for KernelMirror {
    fn add_table(&mut self, module: ModuleId, chunk_count: u32) -> bool {
        let start = self.rows.add_directory(chunk_count);
        self.directories.extend(start.map(|start| (module, start..start + chunk_count)));
        start.is_some()
    }

    fn has_chunk(&self, module: ModuleId, chunk: u32) -> bool {
        self.rows.has_chunk(self.directory(module), chunk)
    }

    fn add_chunk(&mut self, module: ModuleId, chunk: u32, rows: &[Row]) {
        self.rows.add_chunk(self.directory(module), chunk, rows);
    }

    fn add_inferred_rule(&mut self, module: ModuleId, offset: u64, rule: Rule) {
        let key = inferred_key(self.directory(module), offset);
        match self.inferred_rules.insert(key, cast::<_, u64>(rule), 0) {
            Ok(()) => drop(self.inferred_keys.insert((module, key))),
            Err(_) => self.ran_out_of_room = true,
        }
    }

    /// The number is that of its first slot.
    fn set_space(&mut self, pid: Pid, space: &WalkableSpace, as_of_ns: u64) -> u64 {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let first_slot = self.mappings_written;
        space.ranges.iter().take(1 << MAPPINGS_PER_SPACE_BITS).for_each(|range| self.write_mapping(range));
        let space = Space {
            as_of_ns,
            generation: self.generation,
            first_mapping: (first_slot % u64::from(MAPPING_SLOTS)) as u32,
            mapping_count: self.mappings_written - first_slot,
            interpreter: space.interpreter.unwrap_or(Zeroable::zeroed()),
        };
        self.ran_out_of_room |= self.spaces.insert(pid.0, cast::<_, SpaceBytes>(space), 0).is_err();
        first_slot
    }

    fn still_has_space(&self, first_slot: u64) -> bool {
        self.mappings_written - first_slot <= MAPPING_SLOTS.into()
    }

    fn forget(&mut self, pid: Pid) {
        self.followed.remove(pid);
        let _ = self.spaces.remove(&pid.0);
    }

    /// A map that is full is emptied, and so fills again with what is in use.
    fn keep_only(&mut self, modules: &FxHashSet<ModuleId>) {
        let is_full = self.inferred_keys.len() >= MAX_INFERRED_RULES as usize;
        for (_, key) in self.inferred_keys.extract_if(|(module, _)| is_full || !modules.contains(module)) {
            let _ = self.inferred_rules.remove(&key);
        }
        self.directories.retain(|module, _| modules.contains(module));
        let mut directories: Vec<_> = self.directories.values().cloned().collect();
        directories.sort_unstable_by_key(|words| words.start);
        self.rows.keep_only(&directories);
        self.ran_out_of_room = false;
    }

    fn has_overflowed(&self) -> bool {
        self.ran_out_of_room || self.rows.ran_out_of_room
    }

    fn version(&self) -> u64 {
        (self.rows.words_written() + self.inferred_keys.len()) as u64 + u64::from(self.generation)
    }
}
