//! Lets the recorder ask for one kernel address's name. Listing all of `/proc/kallsyms` would take
//! the kernel a tenth of a second.

use aya_ebpf::helpers::generated;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use sampler_ebpf::records::KernelName;

use crate::maps::entry;

#[map]
static KERNEL_NAME: Array<KernelName> = Array::with_max_entries(1, 0);

#[unsafe(link_section = ".rodata")]
static SYMBOL_FORMAT: [u8; 4] = *b"%ps\0";

/// Never attached: the recorder runs it with the address as its argument.
#[raw_tracepoint]
pub fn name_kernel_address(context: RawTracePointContext) -> u32 {
    let address: u64 = context.arg(0);
    if let Some(name) = entry(KERNEL_NAME.get_ptr_mut(0)) {
        // SAFETY: each size is that of the buffer before it, and the format is constant.
        unsafe {
            generated::bpf_snprintf(
                name.as_mut_ptr().cast(),
                name.len() as u32,
                SYMBOL_FORMAT.as_ptr().cast(),
                (&raw const address).cast_mut(),
                8,
            )
        };
    }
    0
}
