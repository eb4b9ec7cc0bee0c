//! Sends the registers and a copy of the stack, for the recorder to walk.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use bytemuck::cast;
use sampler_ebpf::records::{MAX_STACK_PAGES, StackPage, end, kind};
use sampler_walker::cpu::RED_ZONE_BYTES;
use sampler_walker::memory::{Memory, PAGE_BYTES};

use crate::helpers::{UserMemory, ring_used_bytes};
use crate::maps::{RING, config, opaque};
use crate::repeat::{Repeat, repeat_by_lane};
use crate::scratch::Scratch;
use crate::task::Task;

/// How much to copy of a stack whose extent is not known, such as a coroutine's: 256 KiB.
const UNBOUNDED_STACK_PAGES: u64 = 64;
/// Once the kernel has walked this much of a stack, the recorder goes on from there.
const RESUME_BYTES: u64 = 128 << 10;

#[inline(never)]
pub fn send_stack(scratch: &mut Scratch) {
    let task = Task::current();
    let registers = &mut scratch.native.registers;
    // Starting over lets the recorder get past a wrong rule, but a deep stack might never fit the copy.
    if scratch.copy.can_resume != 0 && registers.sp().wrapping_sub(scratch.copy.sp) > RESUME_BYTES {
        // The frame that had no rule is the recorder's first.
        scratch.output.used_words = scratch.output.used_words.wrapping_sub(2);
    } else {
        task.user_registers(registers);
        scratch.output.used_words = 0;
    }
    scratch.copy.from = registers.sp();
    for pair in registers.values.as_chunks::<2>().0 {
        scratch.output.push(pair[0], pair[1]);
    }
    scratch.output.push(cast(registers.ip), registers.known);

    let sp = scratch.copy.from;
    let (signal_stack, signal_stack_size) = task.signal_stack();
    if sp.wrapping_sub(signal_stack) >= signal_stack_size {
        return copy_up(scratch, task.stack_top(sp));
    }
    copy_up(scratch, Some(signal_stack.wrapping_add(signal_stack_size)));
    // How deep the interrupted stack was is only in the signal frame, so take all that is resident.
    let sample = &scratch.output.record.sample;
    let top = if sample.pid == sample.tid { task.start_stack() } else { task.thread_pointer() };
    scratch.copy.page = top & !(PAGE_BYTES - 1);
    scratch.copy.stride = PAGE_BYTES.wrapping_neg();
    scratch.copy.skip_holes = 0;
    Pages(scratch).repeat(UNBOUNDED_STACK_PAGES as u32);
}

#[inline(always)]
fn copy_up(scratch: &mut Scratch, top: Option<u64>) {
    let copy = &mut scratch.copy;
    copy.page = copy.from.wrapping_sub(RED_ZONE_BYTES) & !(PAGE_BYTES - 1);
    copy.stride = PAGE_BYTES;
    copy.skip_holes = top.is_some().into();
    let pages = top.map_or(UNBOUNDED_STACK_PAGES, |top| top.wrapping_sub(copy.page) / PAGE_BYTES + 1);
    Pages(scratch).repeat(pages.min(MAX_STACK_PAGES) as u32);
}

struct Pages<'a>(&'a mut Scratch);

impl Repeat for Pages<'_> {
    repeat_by_lane!(page_round, page_rounds, |body| body.0.output.record.sample, |scratch| Some(Pages(scratch)));

    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { copy, output, .. } = self.0;
        let sample = &mut output.record.sample;
        // Copies leave a quarter of the ring to the samples themselves.
        let has_room = ring_used_bytes() < u64::from(config!(ring_bytes) / 4 * 3);
        let Some(mut slot) = has_room.then(|| RING.reserve::<StackPage>(0)).flatten() else {
            sample.native_end = end::DEFERRED_IN_PART;
            return false;
        };
        let address = copy.page;
        copy.page = address.wrapping_add(copy.stride);
        // SAFETY: any bytes are a valid `StackPage`, and all are set before it is submitted.
        let page = unsafe { slot.assume_init_mut() };
        (page.kind, page.lane, page.time_ns, page.address) =
            (kind::STACK_PAGE, sample.lane.into(), sample.time_ns, address);
        if UserMemory.read(address, &mut page.words, PAGE_BYTES as usize) {
            slot.submit(BPF_RB_NO_WAKEUP.into());
            return true;
        }
        slot.discard(BPF_RB_NO_WAKEUP.into());
        // The pages at and below the stack pointer may be new, and about to be touched.
        opaque(&copy.skip_holes) != 0 || (copy.stride == PAGE_BYTES && address <= copy.from)
    }
}
