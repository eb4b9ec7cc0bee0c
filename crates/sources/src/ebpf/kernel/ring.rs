//! Decodes the records of the ring buffer.

use bytemuck::{try_cast_slice, try_from_bytes};
use sampler_ebpf::allocations::{Allocation, Release, Released, gives};
use sampler_ebpf::records::{
    ALLOCATION_EVENT, Blocked, Dropped, Freed, Sample, StackPage, ThreadExit, Unmapped, WAIT_EVENT, end, kind,
};
use sampler_ebpf::waits::Wait;
use sampler_record::health::Truncation;
use sampler_record::source::{
    self, Allocated, Cause, Change, NativeEnd, ProcessEvent, PythonEnd, StackCopy, ThreadEnd,
};
use sampler_system::ids::{Pid, Tid};
use sampler_system::limits::page_bytes;
use sampler_walker::NativeFrame;
use sampler_walker::cpu::Registers;
use sampler_walker::python::PythonEntry;

/// A target's own `malloc` can claim to have given any size. With this limit, the sum of all live blocks cannot overflow.
const LARGEST_BYTES: u64 = 1 << 40;

pub enum Record<'a> {
    Sample(SampleRecord<'a>),
    StackPage(&'a StackPage),
    /// The start of a [`sampler_walker::python::Code`].
    Code(&'a [u8]),
    Process(ProcessEvent),
    WaitEnded(&'a Wait),
    Blocked(&'a Blocked),
    Released(Pid, u64, source::Release),
}

pub struct SampleRecord<'a> {
    pub header: &'a Sample,
    pub kernel: &'a [u64],
    pub native: &'a [NativeFrame],
    /// Where unwinding is to go on, after `native`.
    pub deferred: Option<&'a Registers>,
    pub python: &'a [PythonEntry],
    pub allocation: Option<&'a Allocation>,
}

impl<'a> Record<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(match u32::from_ne_bytes(*bytes.first_chunk()?) {
            kind::SAMPLE => Self::Sample(SampleRecord::decode(bytes)?),
            kind::STACK_PAGE => Self::StackPage(try_from_bytes(bytes).ok()?),
            kind::CODE => Self::Code(bytes),
            kind::UNMAPPED => {
                let &Unmapped { pid, time_ns, start, end, .. } = try_from_bytes(bytes).ok()?;
                event(pid, time_ns, Change::Unmapped { start, end })
            }
            kind::THREAD_EXIT => {
                let &ThreadExit { pid, time_ns, cpu_time_ns, earlier_threads_ns, .. } = try_from_bytes(bytes).ok()?;
                event(pid, time_ns, Change::ThreadExited { cpu_time_ns, earlier_threads_ns })
            }
            kind::FREED => {
                let freed @ &Freed { cpu_time_ns, since_exit_ns, dead_threads_ns, .. } = try_from_bytes(bytes).ok()?;
                let end = ThreadEnd {
                    cpu_time_ns,
                    since_exit_ns,
                    dead_threads_ns,
                    is_main_thread: freed.is_main_thread != 0,
                };
                event(freed.pid, freed.time_ns, Change::ThreadFreed(end))
            }
            kind::DROPPED => {
                let &Dropped { pid, time_ns, cpu_time_ns, .. } = try_from_bytes(bytes).ok()?;
                event(pid, time_ns, Change::Dropped { cpu_time_ns })
            }
            kind::WAIT => Self::WaitEnded(try_from_bytes(bytes).ok()?),
            kind::BLOCKED => Self::Blocked(try_from_bytes(bytes).ok()?),
            kind::RELEASED => {
                let &Released { pid, time_ns, release, .. } = try_from_bytes(bytes).ok()?;
                Self::Released(Pid(pid), time_ns, release_of(release))
            }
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
        let (kernel, allocation) = match header.event {
            ALLOCATION_EVENT => (&kernel[..0], Some(try_from_bytes(kernel).ok()?)),
            _ => (kernel, None),
        };
        let (kernel, native, python) =
            (try_cast_slice(kernel).ok()?, try_cast_slice(native).ok()?, try_cast_slice(python).ok()?);
        Some(Self { native, deferred, python, allocation, ..Self::in_kernel(header, kernel) })
    }

    /// A sample with only kernel frames, which are the first of `words`.
    pub fn in_kernel(header: &'a Sample, words: &'a [u64]) -> Self {
        Self {
            header,
            kernel: kernel_frames(words, header.kernel_words.into()),
            native: &[],
            deferred: None,
            python: &[],
            allocation: None,
        }
    }

    /// As the recorder takes it. `stack` holds the pages that came before it.
    pub fn to_sample(&self, stack: &'a StackCopy) -> source::Sample<'a> {
        let &Self { header, kernel, native, deferred, python, allocation } = self;
        let cause = match (header.event, allocation) {
            (_, Some(allocation)) => Cause::Allocation(allocation_of(allocation, header.period)),
            (WAIT_EVENT, _) => Cause::Wait { start_ns: header.period },
            (index, _) => Cause::Event { index, weight: header.period.max(1), ip: header.event_ip },
        };
        let native_end = match (deferred, header.native_end) {
            (Some(registers), end) => NativeEnd::Unwind { registers, stack, is_cut: end == end::DEFERRED_IN_PART },
            (None, end::TOO_DEEP) => NativeEnd::Truncated(Truncation::TooDeep),
            (None, end::NOT_64_BIT) => NativeEnd::Truncated(Truncation::Not64Bit),
            (None, end::MISSED) => NativeEnd::Truncated(Truncation::UserStackMissed),
            (None, _) => NativeEnd::Root,
        };
        let python_end = match header.python_end {
            end::ABSENT => PythonEnd::Absent,
            end::TOO_DEEP => PythonEnd::TooDeep,
            end::UNREADABLE => PythonEnd::Unreadable,
            _ => PythonEnd::Root,
        };
        let in_kernel = source::Sample::in_kernel(
            cause,
            Pid(header.pid),
            Tid(header.tid),
            header.time_ns,
            header.thread_name,
            kernel,
        );
        source::Sample {
            native,
            native_end,
            mappings_as_of_ns: header.as_of_ns,
            python,
            python_end,
            python_activity: header.python_activity,
            ..in_kernel
        }
    }
}

/// The frames among the first `count` of `words`.
pub fn kernel_frames(words: &[u64], count: usize) -> &[u64] {
    /// A call chain that perf made starts with a word from here up, which says whose frames follow.
    const FIRST_MARKER: u64 = (-4095i64).cast_unsigned();
    let words = words.get(..count).unwrap_or_default();
    &words[words.iter().take_while(|&&word| word >= FIRST_MARKER).count()..]
}

pub fn wait_of(&Wait { pid, tid, thread_name, start_ns, end_ns, stride, throttled_ns, .. }: &Wait) -> source::Wait {
    let throttled_ns = throttled_ns.min(end_ns.saturating_sub(start_ns));
    source::Wait { pid: Pid(pid), tid: Tid(tid), thread_name, start_ns, end_ns, stride, throttled_ns }
}

fn allocation_of(
    &Allocation { gives, key, block, has_returned, replaces }: &Allocation,
    bytes: u64,
) -> source::Allocation {
    let [_, start] = key;
    let (allocated, weight) = match gives {
        gives::MAPPING => (Allocated::Mapping { start }, in_whole_pages(bytes)),
        gives::RESIZED_MAPPING => (Allocated::ResizedMapping { start }, in_whole_pages(bytes)),
        _ => (Allocated::Block { id: (block != 0).then_some(block), key }, bytes.min(LARGEST_BYTES)),
    };
    source::Allocation { allocated, weight, replaces: release_of(replaces), has_returned: has_returned != 0 }
}

fn release_of(Release { block, start, length }: Release) -> source::Release {
    source::Release { block, start, length: in_whole_pages(length) }
}

fn in_whole_pages(bytes: u64) -> u64 {
    bytes.min(LARGEST_BYTES).next_multiple_of(page_bytes() as u64)
}

fn event(pid: u32, time_ns: u64, change: Change) -> Record<'static> {
    Record::Process(ProcessEvent { time_ns, pid: Pid(pid), change })
}
