//! The probes on an allocator's functions. A call's size is known at its entry, and its block only at its return.
//!
//! Only a thread's outermost call counts, so the `mmap` inside a `malloc` is no second allocation.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use bytemuck::Zeroable;
use sampler_ebpf::allocations::{Allocation, ByteSampler, Release, gives};
use sampler_walker::cpu::SMALLEST_FRAME_BYTES;
use sampler_walker::memory::Memory;

use crate::blocks;
use crate::cpu::Trap;
use crate::helpers::{UserMemory, count, now_ns, random};
use crate::maps::{COUNTERS, config, entry};

/// An exception or a `longjmp` leaves a call without its return. No allocator takes this long to call another.
const ABANDONED_AFTER_NS: u64 = 100_000_000;
/// What a call takes beyond this is the allocator's own work, and not the probes'.
const LONGEST_TRAP_NS: u64 = 12_000;

/// By thread.
#[map]
static CALLS: LruHashMap<u32, Call> = LruHashMap::with_max_entries(1, 0);

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Call {
    /// 0 between calls.
    started_ns: u64,
    sp: u64,
    bytes: u64,
    /// The bytes that it stands for, or 0 if it is not sampled.
    weight: u64,
    /// The block that is to be resized, or where the new one's address is to be stored.
    pointer: u64,
    /// Not zero if the kernel has replaced its return address, which no walk can pass until it has returned.
    has_return_probe: u64,
    allocation: Allocation,
    sampler: ByteSampler,
}

macro_rules! program_for_each_signature {
    ($($name:ident: |$trap:ident| $body:expr;)+) => {$(
        #[uprobe]
        pub fn $name(context: ProbeContext) -> u32 {
            let $trap = Trap(context.regs.cast());
            count(|counters| &mut counters.probes.traps);
            $body;
            0
        }
    )+};
}

program_for_each_signature! {
    enter_malloc: |trap| begin(trap.sp(), gives::BLOCK, trap.argument::<0>(), 0);
    enter_calloc: |trap| begin(trap.sp(), gives::BLOCK, trap.argument::<0>().wrapping_mul(trap.argument::<1>()), 0);
    enter_memalign: |trap| begin(trap.sp(), gives::BLOCK, trap.argument::<1>(), 0);
    enter_posix_memalign: |trap| begin(trap.sp(), gives::BLOCK_THROUGH_POINTER, trap.argument::<2>(), trap.argument::<0>());
    enter_realloc: |trap| begin_resizing(trap.sp(), trap.argument::<0>(), trap.argument::<1>());
    enter_reallocarray: |trap| begin_resizing(trap.sp(), trap.argument::<0>(), trap.argument::<1>().wrapping_mul(trap.argument::<2>()));
    enter_new: |trap| begin_call(trap.sp(), gives::BLOCK, trap.argument::<0>(), 0, false);
    enter_free: |trap| blocks::free(trap.argument::<0>());
    enter_mmap: |trap| begin_mapping(trap);
    enter_mremap: |trap| begin_remapping(trap);
    enter_munmap: |trap| unmap(trap);
    leave_new: |trap| leave(trap);
}

#[uretprobe]
pub fn after_return(context: RetProbeContext) -> u32 {
    let trap = Trap(context.regs.cast());
    count(|counters| &mut counters.probes.traps);
    finish(trap.sp().wrapping_sub(SMALLEST_FRAME_BYTES), trap.result(), true);
    0
}

/// At a return instruction.
#[inline(always)]
fn leave(trap: Trap) {
    count(|counters| &mut counters.probes.steps);
    finish(trap.sp(), trap.result(), false);
}

#[inline(always)]
fn unmap(trap: Trap) {
    count(|counters| &mut counters.probes.steps);
    blocks::report_release(&Release { block: 0, start: trap.argument::<0>(), length: trap.argument::<1>() });
}

#[inline(always)]
fn begin_resizing(sp: u64, block: u64, bytes: u64) {
    if let Some(call) = begin(sp, gives::BLOCK, bytes, block) {
        call.allocation.replaces.block = blocks::id_at(block);
    }
}

/// A reservation, a stack or a file's mapping is no allocation, but it can take the place of one.
#[inline(always)]
fn begin_mapping(trap: Trap) {
    const PROT_WRITE: u64 = 2;
    const MAP_FIXED: u64 = 0x10;
    const MAP_ANONYMOUS: u64 = 0x20;
    const MAP_NORESERVE: u64 = 0x4000;
    const MAP_STACK: u64 = 0x2_0000;
    let (start, length, flags) = (trap.argument::<0>(), trap.argument::<1>(), trap.argument::<3>());
    let is_memory =
        trap.argument::<2>() & PROT_WRITE != 0 && flags & (MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK) == MAP_ANONYMOUS;
    if let Some(call) = begin(trap.sp(), gives::MAPPING, if is_memory { length } else { 0 }, 0)
        && flags & MAP_FIXED != 0
    {
        call.allocation.replaces = Release { block: 0, start, length };
    }
}

#[inline(always)]
fn begin_remapping(trap: Trap) {
    let (start, length) = (trap.argument::<0>(), trap.argument::<1>());
    if let Some(call) = begin(trap.sp(), gives::RESIZED_MAPPING, trap.argument::<2>(), 0) {
        call.allocation.replaces = Release { block: 0, start, length };
    }
}

#[inline(always)]
fn begin(sp: u64, gives: u64, bytes: u64, pointer: u64) -> Option<&'static mut Call> {
    begin_call(sp, gives, bytes, pointer, true)
}

/// `None` inside another call. After a tail call, the two have the same stack pointer and the same return.
#[inline(always)]
fn begin_call(sp: u64, gives: u64, bytes: u64, pointer: u64, has_return_probe: bool) -> Option<&'static mut Call> {
    let thread = bpf_get_current_pid_tgid() as u32;
    let call = entry(CALLS.get_ptr_mut(thread)).or_else(|| first_call(thread))?;
    let now = now_ns();
    if sp <= call.sp && now.wrapping_sub(call.started_ns) < ABANDONED_AFTER_NS {
        call.has_return_probe |= u64::from(has_return_probe && sp == call.sp);
        return None;
    }
    call.has_return_probe = has_return_probe.into();
    (call.started_ns, call.sp, call.bytes, call.pointer) = (now, sp, bytes, pointer);
    (call.allocation.gives, call.allocation.replaces) = (gives, Release { block: 0, start: 0, length: 0 });
    Some(call)
}

#[inline(never)]
fn first_call(thread: u32) -> Option<&'static mut Call> {
    let sampler = ByteSampler::new(config!(sample_bytes), random());
    CALLS.insert(thread, Call { sampler, ..Call::zeroed() }, 0).ok()?;
    entry(CALLS.get_ptr_mut(thread))
}

/// `sp` is as at the entry of the call that ends.
#[inline(always)]
fn finish(sp: u64, result: u64, has_returned: bool) {
    let Some(call) = complete(sp, result, has_returned) else { return };
    let is_reported = call.weight != 0 && blocks::report_allocation(&mut call.allocation, call.weight);
    let Release { block, length, .. } = call.allocation.replaces;
    if !is_reported && block | length != 0 {
        blocks::report_release(&call.allocation.replaces);
    }
}

/// Gives the call if it has succeeded. Not inlined, since a walk needs nearly all of the stack.
#[inline(never)]
fn complete(sp: u64, result: u64, has_returned: bool) -> Option<&'static mut Call> {
    let call = entry(CALLS.get_ptr_mut(bpf_get_current_pid_tgid() as u32))?;
    if call.started_ns == 0 || sp < call.sp || (call.has_return_probe != 0 && !has_returned) {
        return None;
    }
    let (now, counts) = (now_ns(), &mut entry(COUNTERS.get_ptr_mut(0))?.probes);
    counts.calls = counts.calls.wrapping_add(1);
    counts.calls_ns = counts.calls_ns.wrapping_add(now.wrapping_sub(call.started_ns).min(LONGEST_TRAP_NS));
    call.started_ns = 0;

    let is_mapping = call.allocation.gives >= gives::MAPPING;
    let address = match call.allocation.gives {
        gives::BLOCK_THROUGH_POINTER => UserMemory.word(call.pointer).filter(|_| result as u32 == 0)?,
        _ => result,
    };
    // `realloc` gives null both when it fails and when it frees.
    if (is_mapping && address == u64::MAX) || (address == 0 && call.bytes != 0) {
        return None;
    }
    if call.allocation.replaces.block != 0 {
        blocks::forget(call.pointer, call.allocation.replaces.block);
    }
    call.weight = if is_mapping { call.bytes } else { call.sampler.weigh(call.bytes, config!(sample_bytes), random) };
    (call.allocation.key, call.allocation.has_returned) = (blocks::key_of(address), has_returned.into());
    Some(call)
}
