//! The working memory of one walk. The kernel never runs two perf programs at once on a CPU, and the
//! other walks run with interrupts off, so two for each CPU are enough. An allocator's probes claim theirs.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use sampler_ebpf::records::{Sample, end};
use sampler_walker::{MAX_DEPTH, MAX_KERNEL_FRAMES, MAX_NATIVE_FRAMES};

use crate::helpers::send;
use crate::maps::{READER_POLLS, entry, opaque};
use crate::state::{CopyState, NativeState, PythonState};

const USER_WORDS: usize = 2 * MAX_NATIVE_FRAMES as usize + 4 * MAX_DEPTH as usize;

/// One entry for each CPU, and another where its walks can nest. A per-CPU map's values are limited
/// to 32 KiB.
#[map]
static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn of_lane(lane: u32) -> Option<&'static mut Scratch> {
    entry(SCRATCH.get_ptr_mut(lane))
}

#[repr(C)]
pub struct Scratch {
    /// Each round of a loop must see the same space, and the recorder may replace the map's at any time.
    #[cfg(feature = "baseline")]
    pub space: sampler_ebpf::tables::Space,
    pub output: Output,
    pub native: NativeState,
    pub copy: CopyState,
    pub python: PythonState,
}

#[cfg(feature = "baseline")]
impl Scratch {
    #[inline(always)]
    pub fn interpreter(&self) -> &'static sampler_walker::python::layout::Interpreter {
        // SAFETY: it is in a map's value, and nothing writes to it during a walk.
        unsafe { &*core::ptr::from_ref(&self.space.interpreter) }
    }
}

/// The sample under construction.
#[repr(C)]
pub struct Output {
    /// Those of the user stack.
    pub used_words: u64,
    /// Not zero if the recorder must read this sample at once.
    pub is_urgent: u64,
    pub record: Record,
}

#[repr(C)]
pub struct Record {
    pub sample: Sample,
    pub words: [u64; USER_WORDS + MAX_KERNEL_FRAMES],
}

impl Output {
    /// The next `PAIRS` pairs of words, to fill before `used_words` is raised.
    #[inline(always)]
    pub fn room<const PAIRS: usize>(&mut self) -> Option<&mut [[u64; 2]; PAIRS]> {
        let used = opaque(&self.used_words) as usize;
        if used > USER_WORDS - 2 * PAIRS {
            return None;
        }
        self.record.words[used..used + 2 * PAIRS].as_chunks_mut().0.first_chunk_mut()
    }

    /// False when the record is full.
    #[inline(always)]
    pub fn push(&mut self, first: u64, second: u64) -> bool {
        let used = opaque(&self.used_words) as usize;
        if used > USER_WORDS - 2 {
            return false;
        }
        self.record.words[used] = first;
        self.record.words[used + 1] = second;
        self.used_words = used as u64 + 2;
        true
    }

    /// Sends the sample, with the kernel frames that `fill` writes and counts. False if it is lost.
    #[inline(always)]
    pub fn send_with(&mut self, fill: impl FnOnce(&mut [u64; MAX_KERNEL_FRAMES]) -> u8) -> bool {
        let (used, record) = (opaque(&self.used_words) as usize, &mut self.record);
        if used > USER_WORDS {
            return false;
        }
        record.sample.kernel_words = record.words[used..].first_chunk_mut().map_or(0, fill);
        let length = size_of::<Sample>() + 8 * (used + usize::from(record.sample.kernel_words));
        let needs_rules = record.sample.native_end == end::DEFERRED && READER_POLLS.get(0) == Some(&0);
        send(record, length, core::mem::take(&mut self.is_urgent) != 0 || needs_rules)
    }
}
