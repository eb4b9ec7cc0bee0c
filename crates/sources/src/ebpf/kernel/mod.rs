//! Loads the eBPF programs, decodes their records, and fills their maps.

mod btf;
mod build;
mod followed;
mod loader;
mod mirror;
mod multi_uprobe;
mod offsets;
mod overflows;
mod release;
mod ring;
mod row_store;
mod scope;
mod self_interrupts;
mod shared_array;
mod switches;
mod uprobes;

pub use build::{Build, can_name_kernel_frames};
pub use followed::{Followed, Standing};
pub use loader::{Kernel, Uses};
pub use mirror::KernelMirror;
pub use offsets::kernel_offsets;
pub use overflows::Overflows;
pub use release::{check_return_probes, check_user_copies};
pub use ring::{Record, SampleRecord, kernel_frames, wait_of};
pub use scope::Scope;
pub use shared_array::SharedArray;
pub use switches::WaitTable;
pub use uprobes::Link;
