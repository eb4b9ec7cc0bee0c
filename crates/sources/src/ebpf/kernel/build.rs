//! Which of the two builds of the programs the running kernel can take.
//!
//! Distributions add eBPF's features to old kernels, so the kernel is asked, and its version is not looked at.

use anyhow::{Result, ensure};
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};

use crate::cpu::{BASELINE_PROGRAMS, FULL_PROGRAMS};
use crate::kernel_symbols::KernelSymbols;

/// Linux 5.17 has them all.
const HELPERS_OF_FULL: [BpfHelper; 4] = [
    BpfHelper::BPF_FUNC_loop,
    BpfHelper::BPF_FUNC_task_pt_regs,
    BpfHelper::BPF_FUNC_snprintf,
    BpfHelper::BPF_FUNC_get_current_task_btf,
];
/// The second came with Linux 5.10, as did the last of what the programs need from its verifier.
const HELPERS_OF_BASELINE: [BpfHelper; 2] = [BpfHelper::BPF_FUNC_ringbuf_output, BpfHelper::BPF_FUNC_this_cpu_ptr];
/// Makes any kernel take the baseline programs.
const OVERRIDE: &str = "SAMPLER_EBPF_BASELINE";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Build {
    Full,
    /// It gives the same stacks more slowly, and cannot name the kernel's addresses.
    Baseline,
}

impl Build {
    /// A kernel that refuses to answer counts as a new one. Loading the programs then tells why it refuses.
    pub fn for_running_kernel() -> Result<Self> {
        let has = |helper| is_helper_supported(ProgramType::PerfEvent, helper).unwrap_or(true);
        if HELPERS_OF_FULL.into_iter().all(has) && std::env::var_os(OVERRIDE).is_none_or(|value| value != "1") {
            return Ok(Self::Full);
        }
        ensure!(
            HELPERS_OF_BASELINE.into_iter().all(has),
            "unsupported kernel: its eBPF is older than that of Linux 5.10; upgrade it, or use --backend perf or ptrace"
        );
        Ok(Self::Baseline)
    }

    pub(super) fn object(self) -> &'static [u8] {
        if self == Self::Full { FULL_PROGRAMS } else { BASELINE_PROGRAMS }
    }
}

pub fn can_name_kernel_frames() -> bool {
    !matches!(Build::for_running_kernel(), Ok(Build::Baseline)) || KernelSymbols::with_modules().is_some()
}
