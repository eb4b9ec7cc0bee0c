//! Decodes the records of the ring buffer.

use bytemuck::{try_cast_slice, try_from_bytes};
use sampler_ebpf::records::{NativeFrame, PythonEntry, Sample, StackPage, ThreadExit, Unmapped, end, kind};
use sampler_ebpf::unwind::Registers;

pub enum Record<'a> {
    Sample(SampleRecord<'a>),
    StackPage(&'a StackPage),
    /// The start of a [`sampler_ebpf::records::Code`].
    Code(&'a [u8]),
    Unmapped(&'a Unmapped),
    ThreadExit(&'a ThreadExit),
}

pub struct SampleRecord<'a> {
    pub header: &'a Sample,
    pub kernel: &'a [u64],
    pub native: Walk<'a>,
    pub python: &'a [PythonEntry],
}

pub enum Walk<'a> {
    Done(&'a [NativeFrame]),
    Deferred(&'a Registers),
}

impl<'a> Record<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(match u32::from_ne_bytes(*bytes.first_chunk()?) {
            kind::SAMPLE => Self::Sample(SampleRecord::decode(bytes)?),
            kind::STACK_PAGE => Self::StackPage(try_from_bytes(bytes).ok()?),
            kind::CODE => Self::Code(bytes),
            kind::UNMAPPED => Self::Unmapped(try_from_bytes(bytes).ok()?),
            kind::THREAD_EXIT => Self::ThreadExit(try_from_bytes(bytes).ok()?),
            _ => return None,
        })
    }
}

impl<'a> SampleRecord<'a> {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(size_of::<Sample>())?;
        let header: &Sample = try_from_bytes(header).ok()?;
        let (kernel, rest) = rest.split_at_checked(8 * usize::from(header.kernel_words))?;
        let (native, python) = rest.split_at_checked(8 * usize::from(header.native_words))?;
        let native = match header.native_end {
            end::DEFERRED | end::DEFERRED_IN_PART => Walk::Deferred(try_from_bytes(native).ok()?),
            _ => Walk::Done(try_cast_slice(native).ok()?),
        };
        Some(Self { header, kernel: try_cast_slice(kernel).ok()?, native, python: try_cast_slice(python).ok()? })
    }
}
