//! The working memory of one walk. The kernel never runs two perf programs at once on a CPU.

use sampler_ebpf::config::MAX_DEPTH;
use sampler_ebpf::records::{MAX_KERNEL_FRAMES, MAX_NATIVE_FRAMES, Sample};

use crate::maps::opaque;
use crate::{defer, native, python};

const OUTPUT_WORDS: usize = MAX_KERNEL_FRAMES + 2 * MAX_NATIVE_FRAMES as usize + 4 * MAX_DEPTH as usize;

#[repr(C)]
pub struct Scratch {
    pub output: Output,
    pub native: native::State,
    pub copy: defer::State,
    pub python: python::State,
}

/// The sample under construction.
#[repr(C)]
pub struct Output {
    pub used_words: u64,
    pub record: Record,
}

#[repr(C)]
pub struct Record {
    pub sample: Sample,
    pub words: [u64; OUTPUT_WORDS],
}

impl Output {
    /// The next `PAIRS` pairs of words, to fill before `used_words` is raised.
    #[inline(always)]
    pub fn room<const PAIRS: usize>(&mut self) -> Option<&mut [[u64; 2]; PAIRS]> {
        let used = opaque(&self.used_words) as usize;
        if used > OUTPUT_WORDS - 2 * PAIRS {
            return None;
        }
        self.record.words[used..used + 2 * PAIRS].as_chunks_mut().0.first_chunk_mut()
    }

    /// False when the record is full.
    #[inline(always)]
    pub fn push(&mut self, first: u64, second: u64) -> bool {
        let used = opaque(&self.used_words) as usize;
        if used > OUTPUT_WORDS - 2 {
            return false;
        }
        self.record.words[used] = first;
        self.record.words[used + 1] = second;
        self.used_words = used as u64 + 2;
        true
    }
}
