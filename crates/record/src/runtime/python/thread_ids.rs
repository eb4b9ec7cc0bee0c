//! Finds the kernel's id of a thread that Python knows by the address of its descriptor.

use rustc_hash::FxHashMap;
use sampler_system::ids::{Pid, Tid};
use sampler_walker::cpu::THREAD_ID_OFFSETS;
use sampler_walker::memory::Memory;

use crate::access::{TargetAccess, ThreadMemory};

pub struct ThreadIds<'a> {
    /// By the id in the process's own PID namespace.
    by_own_id: FxHashMap<u32, Tid>,
    memory: ThreadMemory<'a>,
}

impl<'a> ThreadIds<'a> {
    pub fn of(pid: Pid, access: &'a dyn TargetAccess) -> Self {
        let with_own_id = |tid| Some((access.status(tid)?.last_number("NSpid")?, tid));
        let by_own_id = access.threads(pid).into_iter().filter_map(with_own_id).collect();
        Self { by_own_id, memory: ThreadMemory(access, pid.main_thread()) }
    }

    pub fn by_descriptor(&self, descriptor: u64) -> Option<Tid> {
        own_ids_at(descriptor, &mut { self.memory }).find_map(|id| self.by_own_id.get(&id).copied())
    }
}

/// One of these is the id that the thread has in its own PID namespace.
pub fn own_ids_at(descriptor: u64, memory: &mut impl Memory) -> impl Iterator<Item = u32> {
    THREAD_ID_OFFSETS.into_iter().filter_map(move |offset| Some(memory.word(descriptor.wrapping_add(offset))? as u32))
}
