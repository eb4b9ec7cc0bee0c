//! The unwind rows that have been built, and their copy in the source's mirror.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use sampler_profile::intern::Interner;
use sampler_symbolize::FileAddress;
use sampler_symbolize::unwind::{Row, Table};
use sampler_walker::cpu::Rule;

use crate::address_space::ModuleId;
use crate::processes::Loaded;
use crate::source::Mirror;

/// 4 MiB, which holds the rows of about 20 MB of C++. Beyond it the older half goes, and is built again if needed.
const MOST_ROWS: usize = 1 << 20;

pub struct UnwindRows {
    /// By module and chunk, oldest first.
    chunks: IndexMap<(ModuleId, u32), Chunk, FxBuildHasher>,
    row_count: usize,
    pub mirror: Box<dyn Mirror>,
}

/// Most rows repeat a rule, so each is an offset and an index into the chunk's distinct rules.
struct Chunk {
    rows: Box<[(u16, u16)]>,
    rules: Box<[Rule]>,
}

impl Chunk {
    fn new(rows: &[Row]) -> Self {
        let mut rules = Interner::default();
        let rows = rows.iter().map(|row| (row.offset, rules.insert_full(row.rule).0 as u16)).collect();
        Self { rows, rules: rules.into_iter().collect() }
    }

    fn rule_at(&self, offset: u16) -> Rule {
        let before = &self.rows[..self.rows.partition_point(|row| row.0 <= offset)];
        before.last().map_or(Rule::MISSING, |row| self.rules[usize::from(row.1)])
    }
}

impl UnwindRows {
    pub fn new(mirror: Box<dyn Mirror>) -> Self {
        Self { chunks: IndexMap::default(), row_count: 0, mirror }
    }

    /// Builds the chunk around `address` if it is missing here or in the mirror.
    pub fn rule_at(&mut self, id: ModuleId, loaded: &mut Loaded, address: FileAddress) -> Rule {
        let Some(elf) = loaded.module.elf() else { return Rule::MISSING };
        let table = loaded.table.get_or_insert_with(|| Table::new(elf));
        let is_mirrored = *loaded.is_mirrored.get_or_insert_with(|| self.mirror.add_table(id, table.chunk_count));
        let Some((chunk, offset)) = table.locate(address) else { return Rule::MISSING };
        let mut built = None;
        if is_mirrored && !self.mirror.has_chunk(id, chunk) {
            for near in table.chunks_for_miss(chunk) {
                if !self.mirror.has_chunk(id, near) {
                    let rows = table.build(elf, near);
                    self.mirror.add_chunk(id, near, &rows);
                    built = built.or((near == chunk).then_some(rows));
                }
            }
        }
        if let Some(known) = self.chunks.get(&(id, chunk)) {
            return known.rule_at(offset);
        }
        let new = Chunk::new(&built.unwrap_or_else(|| table.build(elf, chunk)));
        if self.row_count + new.rows.len() > MOST_ROWS {
            self.chunks.drain(..self.chunks.len().div_ceil(2));
            self.count_rows();
        }
        self.row_count += new.rows.len();
        self.chunks.entry((id, chunk)).or_insert(new).rule_at(offset)
    }

    pub fn mirror_inferred(&mut self, id: ModuleId, loaded: &Loaded, address: FileAddress, rule: Rule) {
        if let Some(table) = loaded.table.as_ref().filter(|_| loaded.is_mirrored == Some(true)) {
            self.mirror.add_inferred_rule(id, address.0.wrapping_sub(table.origin.0), rule);
        }
    }

    pub fn keep_only(&mut self, modules: &FxHashSet<ModuleId>) {
        self.chunks.retain(|(module, _), _| modules.contains(module));
        self.count_rows();
        self.mirror.keep_only(modules);
    }

    fn count_rows(&mut self) {
        self.row_count = self.chunks.values().map(|chunk| chunk.rows.len()).sum();
    }
}
