//! Reports a sampled allocation with its stack, and follows its block until that is freed.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use sampler_ebpf::allocations::{Allocation, BlockKey, LANES_TRIED, Release, Released, gives};
use sampler_ebpf::records::{ALLOCATION_EVENT, kind};
use sampler_ebpf::tables::Process;
use sampler_walker::mix;

use crate::helpers::{UserMemory, copy, count, current_cpu, now_ns, ring_used_bytes, send};
use crate::lifecycle;
use crate::maps::{COUNTERS, SPACES, config, entry};
use crate::sample::{Cause, walk_in_lane};
use crate::task::current_pid;

const ALLOCATION_WORDS: usize = size_of::<Allocation>() / 8;
/// A walk that seems to take longer was preempted.
const LONGEST_WALK_NS: u64 = 200_000;

/// The id of each sampled block that has not been freed.
#[map]
static BLOCKS: HashMap<BlockKey, u64> = HashMap::with_max_entries(1, 0);
/// The scratch spaces that are in use. Inserting is atomic on every kernel, which no instruction is before 5.12.
#[map]
static BUSY_LANES: HashMap<u32, u32> = HashMap::with_max_entries(1, 0);

#[inline(always)]
pub fn key_of(address: u64) -> BlockKey {
    [bpf_get_current_pid_tgid() >> 32, address]
}

/// 0 for a block that is not followed.
#[inline(always)]
pub fn id_at(address: u64) -> u64 {
    entry(BLOCKS.get_ptr_mut(key_of(address))).map_or(0, |id| *id)
}

/// Another thread may already have a new block at that address.
#[inline(always)]
pub fn forget(address: u64, id: u64) {
    if id_at(address) == id {
        let _ = BLOCKS.remove(key_of(address));
    }
}

#[inline(always)]
pub fn free(address: u64) {
    if let block @ 1.. = id_at(address) {
        let _ = BLOCKS.remove(key_of(address));
        report_release(&Release { block, start: 0, length: 0 });
    }
}

/// Python frees all its objects on its way out. What leaked is what it held before that, so this part is not seen.
#[inline(never)]
fn watched(pid: u32) -> Option<&'static mut Process> {
    let process = lifecycle::sampled(pid, ALLOCATION_EVENT)?;
    let space = entry(SPACES.get_ptr_mut(pid)).filter(|space| space.as_of_ns >= process.exec_ns);
    (!space.is_some_and(|space| space.interpreter.is_finalizing(&mut UserMemory))).then_some(process)
}

#[inline(never)]
pub fn report_release(release: &Release) {
    let pid = current_pid();
    if watched(pid).is_some() {
        let released = Released { kind: kind::RELEASED, pid, time_ns: now_ns(), release: *release };
        if !send(&released, size_of::<Released>(), false) {
            count(|counters| &mut counters.probes.lost_releases);
        }
    }
}

/// False if nothing was sent.
#[inline(always)]
pub fn report_allocation(allocation: &mut Allocation, weight: u64) -> bool {
    let (pid, time_ns) = (current_pid(), now_ns());
    let Some(process) = watched(pid) else { return false };
    // The last of the ring is kept for releases, since a block whose release is lost would seem to leak.
    let has_room = ring_used_bytes() < u64::from(config!(ring_bytes) / 8 * 7);
    let cause = Cause { event: ALLOCATION_EVENT, time_ns, period: weight, ip: 0, in_kernel: false };
    let is_sent = has_room
        && claim_lane().is_some_and(|lane| {
            let is_sent = send_sample(allocation, &cause, pid, process, lane);
            let _ = BUSY_LANES.remove(lane);
            is_sent
        });
    count_walk(time_ns, is_sent);
    is_sent
}

#[inline(never)]
fn count_walk(started_ns: u64, is_sent: bool) {
    if let Some(counters) = entry(COUNTERS.get_ptr_mut(0)) {
        let counts = &mut counters.probes;
        counts.walks_ns = counts.walks_ns.wrapping_add(now_ns().wrapping_sub(started_ns).min(LONGEST_WALK_NS));
        counts.lost_samples = counts.lost_samples.wrapping_add((!is_sent).into());
    }
}

#[inline(never)]
fn claim_lane() -> Option<u32> {
    let first = current_cpu().wrapping_mul(2);
    let mut lanes = (0..LANES_TRIED).map(|step| first.wrapping_add(step));
    lanes.find(|&lane| BUSY_LANES.insert(lane, 0, BPF_NOEXIST.into()).is_ok())
}

#[inline(always)]
fn send_sample(allocation: &mut Allocation, cause: &Cause, pid: u32, process: &mut Process, lane: u32) -> bool {
    let Some(scratch) = walk_in_lane(cause, pid, process, lane) else { return false };
    allocation.block = mix(cause.time_ns, allocation.key[1]) | 1;
    if allocation.gives >= gives::MAPPING || BLOCKS.insert(allocation.key, allocation.block, 0).is_err() {
        allocation.block = 0;
    }
    let is_sent = scratch.output.send_with(|words| {
        words
            .first_chunk_mut::<ALLOCATION_WORDS>()
            .into_iter()
            .for_each(|words| copy(allocation, bytemuck::cast_mut(words)));
        ALLOCATION_WORDS as u8
    });
    if !is_sent {
        let _ = BLOCKS.remove(allocation.key);
    }
    is_sent
}
