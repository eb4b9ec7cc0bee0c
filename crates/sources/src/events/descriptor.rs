//! One perf event on one CPU or thread: opening it, changing its period, and reading it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat, SampleFlag, Sampler};
use sampler_system::ids::Tid;

use super::{Encoding, Event, Interval, Meaning};

/// What one descriptor watches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventScope {
    Cpu(u32),
    /// A thread, and the threads and processes that it starts.
    Thread(Tid),
}

/// Samples never reach the buffer, but notices of throttling do. An inherited event cannot have one.
pub(super) enum Descriptor {
    Buffered(Sampler),
    Bare(Counter),
}

impl Descriptor {
    /// Opens the event, disabled, and lowers the encoding's precision until the kernel accepts it.
    pub fn sampling(
        event: &Event,
        encoding: &mut Encoding,
        interval: Interval,
        scope: EventScope,
        program: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        loop {
            match Self::open(event, encoding, interval, scope, program) {
                Err(error) if encoding.precise_ip > 0 && !is_thread_gone(&error) => encoding.precise_ip -= 1,
                outcome => return outcome,
            }
        }
    }

    fn open(
        event: &Event,
        encoding: &Encoding,
        interval: Interval,
        scope: EventScope,
        program: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        let mut builder = builder_for(encoding, scope);
        match interval {
            Interval::Period(period) => builder.sample_period(period),
            Interval::Frequency(hz) => builder.sample_frequency(hz),
        };
        builder.exclude_user(!event.in_user).exclude_kernel(!event.in_kernel);
        // A CPU that idles has no tick to reset its count of samples, and would be throttled.
        builder.exclude_idle(event.meaning == Meaning::Clock);
        if encoding.precise_ip > 0 || event.is_always_precise() {
            // The registers then mix the event's IP with the interrupt's stack, so the driver must
            // unwind the kernel's frames itself.
            builder.sample(SampleFlag::CALLCHAIN);
        }
        let mut counter = builder.build()?;
        counter.set_bpf(program.as_raw_fd())?;
        Ok(match scope {
            EventScope::Cpu(_) => Self::Buffered(counter.sampled(32 << 10)?),
            EventScope::Thread(_) => Self::Bare(counter),
        })
    }

    /// Opens a pinned event, which only counts and is never multiplexed.
    pub fn pinned(encoding: &Encoding, scope: EventScope) -> io::Result<Self> {
        Ok(Self::Bare(builder_for(encoding, scope).pinned(true).build()?))
    }

    pub fn counter(&mut self) -> &mut Counter {
        match self {
            Self::Buffered(sampler) => sampler.as_counter_mut(),
            Self::Bare(counter) => counter,
        }
    }

    /// `interval` must be of the kind that it was opened with. Copies that threads have inherited keep theirs.
    #[allow(unsafe_code, reason = "perf-event2 does not wrap this ioctl")]
    pub fn set_interval(&mut self, interval: Interval) -> io::Result<()> {
        nix::ioctl_write_ptr!(perf_event_ioc_period, b'$', 4, u64);
        let (Interval::Period(value) | Interval::Frequency(value)) = interval;
        // SAFETY: the descriptor is a perf event's, and the value outlives the call.
        unsafe { perf_event_ioc_period(self.counter().as_raw_fd(), &value) }?;
        Ok(())
    }
}

pub fn is_thread_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::ESRCH as i32)
}

pub fn builder_for(encoding: &Encoding, scope: EventScope) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    let attributes = builder.attrs_mut();
    (attributes.type_, attributes.config) = (encoding.type_, encoding.config);
    (attributes.config1, attributes.config2) = (encoding.config1, encoding.config2);
    attributes.set_precise_ip(encoding.precise_ip.into());
    builder.read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    // Some PMUs refuse any filter that they do not need.
    builder.exclude_kernel(false).exclude_hv(false);
    match scope {
        EventScope::Cpu(cpu) => builder.any_pid().one_cpu(cpu as usize),
        EventScope::Thread(tid) => builder.observe_pid(tid.0.cast_signed()).any_cpu().inherit(true),
    };
    builder
}
