//! The eBPF side, as the host sees it: loading it, reading its records, and filling its maps.

mod btf;
mod loader;
mod privileges;
mod publish;
mod ring;
mod row_store;
mod shared_array;
mod switches;

pub use btf::kernel_offsets;
pub use loader::{Kernel, Scope, check_release};
pub use privileges::{NO_PRIVILEGE, can_load_programs, can_open_mapped_files};
pub use publish::{Published, Publisher};
pub use ring::{Record, SampleRecord};
pub use switches::WaitTable;
