//! Decodes the records of the ring buffer.

use bytemuck::{try_cast_slice, try_from_bytes};
use sampler_ebpf::records::{
    Blocked, Dropped, Freed, NativeFrame, PythonEntry, Sample, StackPage, ThreadExit, Unmapped, end, kind,
};
use sampler_ebpf::unwind::Registers;
use sampler_ebpf::waits::Wait;

pub enum Record<'a> {
    Sample(SampleRecord<'a>),
    StackPage(&'a StackPage),
    /// The start of a [`sampler_ebpf::records::Code`].
    Code(&'a [u8]),
    Unmapped(&'a Unmapped),
    ThreadExit(&'a ThreadExit),
    Freed(&'a Freed),
    WaitEnded(&'a Wait),
    Blocked(&'a Blocked),
    Dropped(&'a Dropped),
}

pub struct SampleRecord<'a> {
    pub header: &'a Sample,
    pub kernel: &'a [u64],
    pub native: &'a [NativeFrame],
    /// Where the host is to go on, after `native`.
    pub deferred: Option<&'a Registers>,
    pub python: &'a [PythonEntry],
}

impl<'a> Record<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(match u32::from_ne_bytes(*bytes.first_chunk()?) {
            kind::SAMPLE => Self::Sample(SampleRecord::decode(bytes)?),
            kind::STACK_PAGE => Self::StackPage(try_from_bytes(bytes).ok()?),
            kind::CODE => Self::Code(bytes),
            kind::UNMAPPED => Self::Unmapped(try_from_bytes(bytes).ok()?),
            kind::THREAD_EXIT => Self::ThreadExit(try_from_bytes(bytes).ok()?),
            kind::FREED => Self::Freed(try_from_bytes(bytes).ok()?),
            kind::WAIT => Self::WaitEnded(try_from_bytes(bytes).ok()?),
            kind::BLOCKED => Self::Blocked(try_from_bytes(bytes).ok()?),
            kind::DROPPED => Self::Dropped(try_from_bytes(bytes).ok()?),
            _ => return None,
        })
    }
}

impl<'a> SampleRecord<'a> {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(size_of::<Sample>())?;
        let header: &Sample = try_from_bytes(header).ok()?;
        let (native, rest) = rest.split_at_checked(8 * usize::from(header.native_words))?;
        let (python, kernel) = rest.split_at_checked(8 * usize::from(header.python_words))?;
        let (native, deferred) = if matches!(header.native_end, end::DEFERRED | end::DEFERRED_IN_PART) {
            let (native, registers) = native.split_at(native.len().checked_sub(size_of::<Registers>())?);
            (native, Some(try_from_bytes(registers).ok()?))
        } else {
            (native, None)
        };
        let (kernel, native, python) =
            (try_cast_slice(kernel).ok()?, try_cast_slice(native).ok()?, try_cast_slice(python).ok()?);
        Some(Self { native, deferred, python, ..Self::in_kernel(header, kernel) })
    }

    /// A sample with only kernel frames, which are the first of `words`.
    pub fn in_kernel(header: &'a Sample, words: &'a [u64]) -> Self {
        /// A call chain that perf made starts with a word from here up, which says whose frames follow.
        const FIRST_MARKER: u64 = (-4095i64).cast_unsigned();
        let words = words.get(..header.kernel_words.into()).unwrap_or_default();
        let kernel = &words[words.iter().take_while(|&&word| word >= FIRST_MARKER).count()..];
        Self { header, kernel, native: &[], deferred: None, python: &[] }
    }
}
