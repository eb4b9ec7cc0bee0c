//! Finds where files were loaded, in a process that may no longer map their code.

use std::collections::BTreeMap;
use std::sync::Arc;

use sampler_symbolize::binary::Root;
use sampler_system::ids::Tid;
use sampler_system::procfs::Region;

use super::Modules;
use super::modules::Backing;
use crate::address_space::{ModuleId, Space};

/// The files whose code may lie under the generated code in `space`, each with its bias. The surest
/// come last.
pub(super) fn of_loaded_files(
    tid: Tid,
    root: Option<&Arc<Root>>,
    space: &Space,
    modules: &mut Modules,
) -> Vec<(ModuleId, u64)> {
    let data = modules.access.data_regions(tid);
    let mut found = Vec::from_iter(of_program(tid, root, modules));

    // A file's other segments lie on either side of its code.
    let mut neighbours = BTreeMap::new();
    for mapping in space.mappings().iter().filter(|mapping| mapping.is_generated) {
        let after = data.partition_point(|region| region.start < mapping.start);
        neighbours.extend(data.iter().enumerate().skip(after.saturating_sub(1)).take(2));
    }
    for (index, neighbour) in neighbours {
        let Backing::Elf(id) = modules.of_region(tid, root, neighbour) else { continue };
        let Some(elf) = modules[id].module.elf() else { continue };
        let biases = |region: &Region| {
            let start = region.start;
            elf.addresses_of_data(region.offset).map(move |address| start.wrapping_sub(address.0))
        };
        // Segments may share a page of the file, so take the bias that explains the most mappings.
        const NEARBY: usize = 8;
        let nearby = data.iter().skip(index.saturating_sub(NEARBY)).take(2 * NEARBY + 1);
        let of_file: Vec<_> = nearby.filter(|region| region.inode == neighbour.inode).collect();
        let support = |&bias: &u64| of_file.iter().filter(|region| biases(region).any(|other| other == bias)).count();
        found.extend(biases(neighbour).max_by_key(support).map(|bias| (id, bias)));
    }

    let still_mapped = space.mappings().iter().filter(|mapping| !mapping.is_generated);
    found.extend(still_mapped.map(|mapping| (mapping.module, mapping.bias)));
    found
}

/// The kernel remembers the program and its entry point, even if every segment has been moved.
fn of_program(tid: Tid, root: Option<&Arc<Root>>, modules: &mut Modules) -> Option<(ModuleId, u64)> {
    let (region, entry) = modules.access.program(tid)?;
    let Backing::Elf(id) = modules.of_region(tid, root, &region) else { return None };
    Some((id, entry.wrapping_sub(modules[id].module.elf()?.entry.0)))
}
