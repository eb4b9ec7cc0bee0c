//! The members of the kernel's structures that the programs read.

use anyhow::{Result, ensure};
use sampler_ebpf::config::{KernelOffsets, OwnerOffsets, ProgramOffsets};
use sampler_system::limits::page_bytes;

use super::btf::Btf;
use crate::cpu::THREAD_POINTER_MEMBER;

pub fn kernel_offsets() -> Result<KernelOffsets> {
    Btf::with_kernels(|btf| btf.kernel_offsets())
}

impl Btf<'_> {
    pub fn kernel_offsets(&self) -> Result<KernelOffsets> {
        let offset = |structure, path| self.offset(structure, path);
        Ok(KernelOffsets {
            task_mm: offset("task_struct", "mm")?,
            task_tid: offset("task_struct", "pid")?,
            task_name: offset("task_struct", "comm")?,
            // Only kernels for one CPU lack it, and only timing waits needs it.
            task_on_cpu: offset("task_struct", "on_cpu").unwrap_or(0),
            task_tgid: offset("task_struct", "tgid")?,
            task_leader: offset("task_struct", "group_leader")?,
            task_thread_pid: offset("task_struct", "thread_pid")?,
            task_thread_pointer: offset("task_struct", THREAD_POINTER_MEMBER)?,
            task_id_address: offset("task_struct", "clear_child_tid")?,
            task_signal: offset("task_struct", "signal")?,
            task_runtime: offset("task_struct", "se.sum_exec_runtime")?,
            task_signal_stack: offset("task_struct", "sas_ss_sp")?,
            task_signal_stack_size: offset("task_struct", "sas_ss_size")?,
            task_state: offset("task_struct", "__state").or(offset("task_struct", "state"))?,
            task_stack: offset("task_struct", "stack")?,
            stack_saved_registers: self.kernel_stack_bytes() - self.size("pt_regs")?,
            task_run_queue: offset("task_struct", "se.cfs_rq").unwrap_or(0),
            run_queue_throttled_time: offset("task_struct", "se.cfs_rq")
                .and(offset("cfs_rq", "throttled_clock_pelt_time").or(offset("cfs_rq", "throttled_clock_task_time")))
                .unwrap_or(0),
            signal_runtime: offset("signal_struct", "sum_sched_runtime")?,
            mm_start_stack: offset("mm_struct", "start_stack")?,
            mm_end_code: offset("mm_struct", "end_code")?,
            pid_level: offset("pid", "level")?,
            pid_numbers: offset("pid", "numbers")?,
            namespace_inode: offset("pid_namespace", "ns.inum")?,
            unmapped_area_length: offset("vm_unmapped_area_info", "length")?,
        })
    }

    /// Up to the end of the user's registers.
    fn kernel_stack_bytes(&self) -> u32 {
        let padding = if self.has_function("fred_entry_from_user") { 16 } else { 0 };
        let least: u32 = if self.has_function("kasan_report") { 32 << 10 } else { 16 << 10 };
        least.max(page_bytes() as u32) - padding
    }

    pub fn owner_offsets(&self) -> Result<OwnerOffsets> {
        let credentials_ids = self.offset("cred", "uid")?;
        for (name, distance) in ["uid", "gid", "suid", "sgid", "euid", "egid"].into_iter().zip((0..).step_by(4)) {
            ensure!(
                self.offset("cred", name)? == credentials_ids + distance,
                "unsupported kernel: its struct cred has its ids in a new order; use sudo, or try a newer sampler"
            );
        }
        // Newer kernels keep it with the task. Older ones have it in the lowest bits of the flags.
        let (task_dumpable_holder, holder_dumpable) = match self.offset("task_struct", "exec_state") {
            Ok(holder) => (holder, self.offset("task_exec_state", "dumpable")?),
            Err(_) => {
                // It moved together with this, without which the flags may mean anything.
                self.offset("mm_struct", "user_ns")?;
                (self.offset("task_struct", "mm")?, self.offset("mm_struct", "flags")?)
            }
        };
        Ok(OwnerOffsets {
            task_credentials: self.offset("task_struct", "real_cred")?,
            credentials_ids,
            credentials_permitted: self.offset("cred", "cap_permitted")?,
            credentials_namespace: self.offset("cred", "user_ns")?,
            namespace_inode: self.offset("user_namespace", "ns.inum")?,
            task_dumpable_holder,
            holder_dumpable,
        })
    }

    pub fn program_offsets(&self) -> Result<ProgramOffsets> {
        Ok(ProgramOffsets {
            mm_file: self.offset("mm_struct", "exe_file")?,
            file_entry: self.offset("file", "f_path.dentry")?,
            entry_name: self.offset("dentry", "d_name.name")?,
        })
    }
}
