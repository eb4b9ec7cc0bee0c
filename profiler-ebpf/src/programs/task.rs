//! The fields of the kernel's tasks that the programs need.

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, generated};
use bytemuck::Pod;
use sampler_walker::MAX_KERNEL_FRAMES;
use sampler_walker::cpu::UserContext;

use crate::helpers::read_kernel;
use crate::maps::{config, opaque};

/// A task whose type the verifier knows, so its fields can be loaded without a helper. In the baseline programs it
/// may be a bare address.
#[derive(Clone, Copy)]
pub struct Task(pub *const u8);

#[cfg(not(feature = "baseline"))]
#[inline(always)]
pub fn field<T: Pod>(structure: *const u8, offset: u32) -> T {
    // SAFETY: the verifier checks the offset against BTF, and a load that faults gives zero.
    unsafe { structure.add(offset as usize).cast::<T>().read_volatile() }
}

#[cfg(feature = "baseline")]
#[inline(always)]
pub fn field<T: Pod>(structure: *const u8, offset: u32) -> T {
    read_kernel((structure as u64).wrapping_add(offset.into()))
}

/// A member that is itself a pointer.
#[inline(always)]
fn pointer(structure: *const u8, offset: u32) -> *const u8 {
    field::<u64>(structure, offset) as *const u8
}

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        if cfg!(feature = "baseline") {
            return Self(current_address() as *const u8);
        }
        // SAFETY: the helper has no preconditions.
        Self(unsafe { generated::bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        field::<u8>(self.0, config!(offsets.task_on_cpu)) != 0
    }

    #[inline(always)]
    pub fn name(self) -> [u8; 16] {
        let offset = config!(offsets.task_name);
        bytemuck::cast([field::<u64>(self.0, offset), field::<u64>(self.0, offset.wrapping_add(8))])
    }

    /// Copies the kernel stack of a task that is not running, and gives its depth.
    #[inline(always)]
    pub fn kernel_frames(self, frames: &mut [u64; MAX_KERNEL_FRAMES]) -> u64 {
        let (task, bytes) = (self.0.cast_mut().cast(), size_of_val(frames) as u32);
        // SAFETY: the size is that of the buffer.
        unsafe { generated::bpf_get_task_stack(task, frames.as_mut_ptr().cast(), bytes, 0) }.max(0) as u64 / 8
    }

    /// False for a kernel thread, late in `exit`, and in `execve` between the two programs.
    #[inline(always)]
    pub fn has_program(self) -> bool {
        let memory = pointer(self.0, config!(offsets.task_mm));
        !memory.is_null() && field::<u64>(memory, config!(offsets.mm_end_code)) != 0
    }

    /// The stack pointer that the process started with.
    #[inline(always)]
    pub fn start_stack(self) -> u64 {
        let memory = pointer(self.0, config!(offsets.task_mm));
        if memory.is_null() { 0 } else { field(memory, config!(offsets.mm_start_stack)) }
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        field(self.0, config!(offsets.task_thread_pointer))
    }

    /// The start and size of the alternate signal stack.
    #[inline(always)]
    pub fn signal_stack(self) -> (u64, u64) {
        (field(self.0, config!(offsets.task_signal_stack)), field(self.0, config!(offsets.task_signal_stack_size)))
    }

    #[inline(always)]
    pub fn cpu_time_ns(self) -> u64 {
        field(self.0, config!(offsets.task_runtime))
    }

    #[inline(always)]
    pub fn dead_threads_cpu_time_ns(self) -> u64 {
        let signal = pointer(self.0, config!(offsets.task_signal));
        if signal.is_null() { 0 } else { field(signal, config!(offsets.signal_runtime)) }
    }

    /// Where the stack that holds `sp` ends, if it is the thread's own. The C libraries put a
    /// thread's descriptor, which the thread pointer leads to, just above its stack.
    #[inline(always)]
    pub fn stack_top(self, sp: u64) -> Option<u64> {
        const LARGEST_STACK: u64 = 64 << 20;
        let room = self.start_stack().wrapping_sub(sp).min(self.thread_pointer().wrapping_sub(sp));
        (room < LARGEST_STACK).then_some(sp.wrapping_add(room))
    }

    /// The `pt_regs` that the thread last had in user mode.
    #[inline(always)]
    pub fn saved_registers(self) -> *const u8 {
        if cfg!(feature = "baseline") {
            let stack = pointer(self.0, config!(offsets.task_stack));
            return stack.wrapping_add(config!(offsets.stack_saved_registers) as usize);
        }
        // SAFETY: the argument is a task.
        unsafe { generated::bpf_task_pt_regs(self.0.cast_mut().cast()) as *const u8 }
    }

    /// The address of the time for which its cgroup has been throttled on this CPU. It is 0 if the thread is about to
    /// sleep, and so will not wait for a quota, or if the kernel has no quotas.
    #[inline(always)]
    pub fn throttled_time_address(self) -> u64 {
        let offset = config!(offsets.run_queue_throttled_time);
        if offset == 0 || field::<u32>(self.0, config!(offsets.task_state)) != 0 {
            return 0;
        }
        read_kernel::<u64>(self.address().wrapping_add(config!(offsets.task_run_queue).into()))
            .wrapping_add(offset.into())
    }

    #[inline(always)]
    pub fn user_context(self, context: &mut UserContext) {
        context.is_64_bit = self.user_registers(&mut context.registers).into();
        context.thread_pointer = self.thread_pointer();
        context.stack_top = self.stack_top(context.registers.sp()).unwrap_or(0);
    }
}

#[inline(always)]
pub fn current_address() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { generated::bpf_get_current_task() }
}

/// The current process's id as the profiler sees it, or 0 if it cannot see it.
#[inline(always)]
pub fn current_pid() -> u32 {
    if config!(pid_namespace) == 0 { (bpf_get_current_pid_tgid() >> 32) as u32 } else { pid_of(current_address()) }
}

#[inline(always)]
pub fn current_tid() -> u32 {
    if config!(pid_namespace) == 0 { bpf_get_current_pid_tgid() as u32 } else { id_in_namespace(current_address()) }
}

#[inline(always)]
pub fn tid_of(task: u64) -> u32 {
    if config!(pid_namespace) == 0 {
        read_kernel(task.wrapping_add(config!(offsets.task_tid).into()))
    } else {
        id_in_namespace(task)
    }
}

#[inline(always)]
pub fn pid_of(task: u64) -> u32 {
    if config!(pid_namespace) == 0 {
        read_kernel(task.wrapping_add(config!(offsets.task_tgid).into()))
    } else {
        id_in_namespace(read_kernel(task.wrapping_add(config!(offsets.task_leader).into())))
    }
}

/// A task has an id in its own PID namespace and in each one above it.
#[inline(never)]
fn id_in_namespace(task: u64) -> u32 {
    const DEEPEST_NAMESPACE: u32 = 32;
    let ids: u64 = read_kernel(task.wrapping_add(config!(offsets.task_thread_pid).into()));
    let own_level: u32 = read_kernel(ids.wrapping_add(config!(offsets.pid_level).into()));
    for level in 1..=DEEPEST_NAMESPACE {
        if level > opaque(&own_level) {
            break;
        }
        let [id, namespace]: [u64; 2] =
            read_kernel(ids.wrapping_add((config!(offsets.pid_numbers) + level * 16).into()));
        if read_kernel::<u32>(namespace.wrapping_add(config!(offsets.namespace_inode).into())) == config!(pid_namespace)
        {
            return id as u32;
        }
    }
    0
}
