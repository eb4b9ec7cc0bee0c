//! Keeps the source's copy of each address space up to date.

use sampler_system::ids::Pid;
use sampler_walker::CHUNK_SHIFT;

use super::{Modules, Process, Processes};
use crate::source::{Mirror, Sample, WalkableRange, WalkableSpace};

/// Enough to tell a runtime that keeps frame pointers from one that happens to have some.
const TRUSTED_VOTES: i32 = 16;

/// What the mirror was last told of a process.
#[derive(Clone)]
pub(super) struct Mirrored {
    space: WalkableSpace,
    as_of_ns: u64,
    sent_ns: u64,
    number: u64,
}

impl Processes {
    /// With `surely`, the mirror gets the process's mappings even if they seem to be the ones that it has.
    pub(crate) fn mark_stale(&mut self, pid: Pid, surely: bool) {
        *self.stale.entry(pid).or_default() |= surely;
    }

    /// Every change up to `as_of_ns` must have been applied.
    pub(crate) fn update_mirror(&mut self, as_of_ns: u64, mirror: &mut dyn Mirror) {
        for (pid, surely) in self.stale.drain() {
            let Some(process) = self.by_pid.get_mut(&pid) else { continue };
            let space = process.walkable_space(&self.modules);
            let holds = |old: &Mirrored| mirror.still_has_space(old.number) && old.space == space;
            if surely || !process.mirrored.as_ref().is_some_and(holds) {
                let number = mirror.set_space(pid, &space, as_of_ns);
                process.mirrored = Some(Mirrored { space, as_of_ns, sent_ns: self.modules.access.now_ns(), number });
            }
        }
    }
}

impl Process {
    /// Whether the source walked by other mappings than it was last given. A child gets what its parent had at
    /// the fork, which may be older than the recorder assumes.
    pub(crate) fn was_walked_by_old_mappings(&self, sample: &Sample<'_>) -> bool {
        self.mirrored
            .as_ref()
            .is_none_or(|last| last.sent_ns < sample.time_ns && last.as_of_ns != sample.mappings_as_of_ns)
    }

    fn walkable_space(&self, modules: &Modules) -> WalkableSpace {
        let mut ranges: Vec<WalkableRange> = Vec::new();
        let mut add = |start, end, table| match ranges.last_mut() {
            Some(last) if (last.addresses.end, last.table) == (start, table) => last.addresses.end = end,
            _ if start < end => ranges.push(WalkableRange { addresses: start..end, table }),
            _ => {}
        };
        for mapping in self.image.space.mappings() {
            let loaded = &modules[mapping.module];
            match loaded.table.as_ref().filter(|_| loaded.is_mirrored == Some(true)) {
                Some(table) => {
                    // A mapping may reach beyond the file's code, and so beyond its table.
                    let origin = table.origin.0.wrapping_add(mapping.bias);
                    let end = origin.saturating_add(u64::from(table.chunk_count) << CHUNK_SHIFT);
                    add(mapping.start.max(origin), mapping.end.min(end), Some((mapping.module, origin)));
                }
                // A sample in what may be a file's moved code must come to the recorder, which will find out.
                None if self.image.moved_code.candidates().within(mapping.start, mapping.end).next().is_some() => {}
                None if mapping.is_generated && self.image.frame_pointer_votes >= TRUSTED_VOTES => {
                    self.image
                        .frameless
                        .cut_from(mapping.start..mapping.end)
                        .for_each(|run| add(run.start, run.end, None));
                }
                None => {}
            }
        }
        WalkableSpace { ranges, interpreter: self.image.python.interpreter() }
    }
}
