//! Safe forms of the kernel's helpers.

use core::ffi::c_void;
use core::ptr::{from_mut, from_ref};

use aya_ebpf::bindings::{BPF_F_CURRENT_CPU, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated;
use bytemuck::Pod;
use sampler_ebpf::records::{Counters, WAIT_EVENT};
use sampler_walker::MAX_KERNEL_FRAMES;
use sampler_walker::memory::Memory;

use crate::maps::{COUNTERS, RING, SELF_INTERRUPTS, config, entry, opaque};

/// The current process's memory. Pages that are not resident are unreadable.
pub struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        let length = opaque(&length);
        length <= size_of::<T>()
            // SAFETY: `into` has room for `length` bytes, and any bytes are a valid `T`.
            && unsafe { generated::bpf_probe_read_user(from_mut(into).cast(), length as u32, address as _) } == 0
    }
}

/// Reads kernel memory, or gives zero.
#[inline(always)]
pub fn read_kernel<T: Pod>(address: u64) -> T {
    let mut value = T::zeroed();
    // SAFETY: the helper checks the address, and any bytes are a valid `T`.
    unsafe { generated::bpf_probe_read_kernel(from_mut(&mut value).cast(), size_of::<T>() as u32, address as _) };
    value
}

/// The first 15 bytes of a string in the kernel, padded with zeros.
#[inline(always)]
pub fn read_kernel_name(address: u64) -> [u64; 2] {
    let mut name = [0; 2];
    // SAFETY: the helper checks the address, and the size is that of the buffer.
    unsafe { generated::bpf_probe_read_kernel_str(from_mut(&mut name).cast(), 16, address as _) };
    name
}

/// `CLOCK_MONOTONIC`.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { generated::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn current_cpu() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { generated::bpf_get_smp_processor_id() }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { generated::bpf_get_prandom_u32() }
}

/// Copies the kernel stack of the program's `context`, and gives its depth.
#[inline(always)]
pub fn kernel_frames(context: *mut c_void, frames: &mut [u64; MAX_KERNEL_FRAMES]) -> u8 {
    let (bytes, frames) = (size_of_val(frames) as u32, frames.as_mut_ptr().cast());
    // SAFETY: the size is that of the buffer.
    (unsafe { generated::bpf_get_stack(context, frames, bytes, 0) }.max(0) as u64 / 8) as u8
}

/// Has this CPU interrupt itself as soon as it takes interrupts, which runs the programs that wait for that.
#[inline(always)]
pub fn interrupt_self(context: *mut c_void) -> bool {
    let (map, mut nothing) = (from_ref(&SELF_INTERRUPTS).cast_mut().cast(), 0u32);
    // SAFETY: the context is the kernel's, and the size is that of the data.
    unsafe { generated::bpf_perf_event_output(context, map, BPF_F_CURRENT_CPU, (&raw mut nothing).cast(), 4) == 0 }
}

/// Copies a value that is too large for the compiler to copy without a call.
#[inline(always)]
pub fn copy<T: Pod>(from: &T, into: &mut T) {
    let (from, into) = (from_ref(from).cast(), from_mut(into).cast());
    // SAFETY: both have that size, and any bytes are a valid `T`.
    unsafe { generated::bpf_probe_read_kernel(into, size_of::<T>() as u32, from) };
}

#[inline(always)]
pub fn ring_used_bytes() -> u64 {
    RING.query(BPF_RB_AVAIL_DATA.into())
}

/// Sends the first `length` bytes of `record`. The recorder sleeps on unless the record is `urgent`
/// or the ring is filling up, because a wake-up costs more than a sample.
#[inline(always)]
pub fn send<T>(record: &T, length: usize, urgent: bool) -> bool {
    let wake = urgent || ring_used_bytes() > u64::from(config!(ring_bytes) / 8);
    let flags = if wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    let length = opaque(&length);
    if length > size_of::<T>() {
        return false;
    }
    // SAFETY: records have no padding, and `length` lies within this one.
    let bytes = unsafe { core::slice::from_raw_parts(from_ref(record).cast::<u8>(), length) };
    RING.output::<[u8]>(bytes, flags.into()).is_ok()
}

#[inline(always)]
pub fn count(counter: impl FnOnce(&mut Counters) -> &mut u64) {
    if let Some(counters) = entry(COUNTERS.get_ptr_mut(0)) {
        let count = counter(counters);
        *count = count.wrapping_add(1);
    }
}

#[inline(always)]
pub fn count_taken(event: u8) {
    count(|counters| &mut counters.taken_samples[usize::from(event.min(WAIT_EVENT))]);
}

#[inline(always)]
pub fn count_lost(event: u8) {
    count(|counters| &mut counters.lost_samples[usize::from(event.min(WAIT_EVENT))]);
}
