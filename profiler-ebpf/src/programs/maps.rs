//! The maps and constants. The recorder sets the size of those declared with one entry.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerCpuArray, PerfEventArray, RingBuf};
use sampler_ebpf::config::Config;
use sampler_ebpf::periods::PeriodState;
use sampler_ebpf::records::{Counters, Overflow};
use sampler_ebpf::tables::{
    Block, MAPPING_SLOTS, MAX_INFERRED_RULES, MAX_PROCESSES, MAX_RULES, Mapping, Process, Space,
};
use sampler_ebpf::waits::{Wait, WaitSampler};
use sampler_walker::cpu::Rule;

#[unsafe(no_mangle)]
// SAFETY: `Config` is plain integers.
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// Reads a field of [`CONFIG`] in a way that the compiler cannot fold to zero.
macro_rules! config {
    ($($field:ident).+) => {
        $crate::maps::opaque(&$crate::maps::CONFIG.$($field).+)
    };
}
pub(crate) use config;

/// Loads a value afresh, so that the compiler assumes nothing about it. It would otherwise drop
/// a bounds check that it can prove and the verifier cannot.
#[inline(always)]
pub fn opaque<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(value) }
}

/// Zero, from memory that the verifier must assume to be writable.
#[inline(always)]
pub fn unknown_zero() -> u32 {
    #[unsafe(no_mangle)]
    static mut ZERO: u32 = 0;
    // SAFETY: nothing writes to it.
    unsafe { (&raw const ZERO).read_volatile() }
}

#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
pub static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);
/// By event, and then by CPU.
#[map]
pub static PERIODS: Array<PeriodState> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// By task and a small number, the samples that were taken as it left its CPU. Whoever removes an entry reports it.
#[map]
pub static PARKED: HashMap<u64, Overflow> = HashMap::with_max_entries(1, 0);
/// For each CPU, a perf event that nobody reads. Writing to it makes the CPU interrupt itself.
#[map]
pub static SELF_INTERRUPTS: PerfEventArray<u32> = PerfEventArray::new(0);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);
#[map]
pub static PROCESSES: HashMap<u32, Process> = HashMap::with_max_entries(MAX_PROCESSES, 0);
#[map]
pub static SPACES: HashMap<u32, Space> = HashMap::with_max_entries(MAX_PROCESSES, 0);

#[map]
pub static MAPPINGS: Array<Mapping> = Array::with_max_entries(MAPPING_SLOTS, BPF_F_MMAPABLE);
#[map]
pub static ROWS: Array<Block> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static RULES: Array<Rule> = Array::with_max_entries(MAX_RULES, BPF_F_MMAPABLE);
#[map]
pub static INFERRED_RULES: HashMap<u64, Rule> = HashMap::with_max_entries(MAX_INFERRED_RULES, 0);

pub const SENT_CODE_SETS: u32 = 1 << 14;
/// The ids of the code objects that the recorder has, two for each hash.
#[map]
pub static SENT_CODE: Array<[u64; 2]> = Array::with_max_entries(SENT_CODE_SETS, 0);

pub const THREAD_STATE_SLOTS: u32 = 1 << 13;
/// A thread's id and the Python thread state that it last had.
#[map]
pub static THREAD_STATES: Array<[u64; 2]> = Array::with_max_entries(THREAD_STATE_SLOTS, 0);

/// By the address of the thread's task.
#[map]
pub static WAITS: HashMap<u64, Wait> = HashMap::with_max_entries(1, 0);
#[map]
pub static WAIT_SAMPLERS: PerCpuArray<WaitSampler> = PerCpuArray::with_max_entries(1, 0);
/// While it is not zero, the recorder looks at the ring often, and a deferred sample need not wake it.
#[map]
pub static READER_POLLS: Array<u64> = Array::with_max_entries(1, 0);
/// While it is not zero, no wait begins.
#[map]
pub static PAUSED: Array<u64> = Array::with_max_entries(1, 0);
/// Part of every code object's id. The recorder changes it when it wants to forget the old ones.
#[map]
pub static CODE_EPOCH: Array<u64> = Array::with_max_entries(1, 0);

/// Turns what a map lookup returned into a reference.
#[inline(always)]
pub fn entry<T>(pointer: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: a preallocated map's values stay valid while the program runs. Another CPU may
    // write to one meanwhile, but they are plain integers, and every use checks its bounds.
    pointer.map(|pointer| unsafe { &mut *pointer })
}
