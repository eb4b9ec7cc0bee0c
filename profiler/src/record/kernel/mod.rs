//! The eBPF side, as the host sees it: loading it, reading its records, and filling its maps.

mod btf;
mod followed;
mod loader;
mod offsets;
mod overflows;
mod privileges;
mod publish;
mod release;
mod ring;
mod row_store;
mod scope;
mod self_interrupts;
mod shared_array;
mod switches;

pub use followed::{Followed, Standing};
pub use loader::{Kernel, Uses};
pub use offsets::kernel_offsets;
pub use overflows::Overflows;
pub use privileges::{
    Obstacle, can_load_programs, how_to_pass, lacks_ptrace, no_privilege, shortfalls, why_events_are_forbidden,
};
pub use publish::{Published, Publisher};
pub use release::{check_release, check_user_copies};
pub use ring::{Record, SampleRecord};
pub use scope::{Limits, Scope};
pub use shared_array::SharedArray;
pub use switches::WaitTable;
