//! pprof files, ours and other programs'. A recording is one with a field of our own added.

mod events;
pub mod messages;
mod plain;
mod read;
mod write;

pub use plain::Plain;
pub(super) use read::{read, recognizes};
pub(super) use write::write;

/// Raise it only for a change that an older reader would misread, and add a fixture.
const FORMAT_VERSION: u32 = 1;

/// The keys of each sample's labels.
mod label {
    pub const PROCESS: &str = "process";
    pub const THREAD: &str = "thread";
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
}

/// The bits of `Extension::function_flags`.
mod function_flag {
    pub const PYTHON: u8 = 1;
    pub const KERNEL: u8 = 2;
    pub const PLUMBING: u8 = 4;
}

/// The bits of `Extension::sample_flags`.
mod sample_flag {
    pub const NATIVE_TRUNCATED: u8 = 1;
    pub const PYTHON_TRUNCATED: u8 = 2;
}

#[cfg(test)]
mod tests;
