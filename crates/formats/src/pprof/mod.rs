//! pprof files, ours and other programs'. A recording is one with a field of our own added.

mod events;
mod labels;
pub mod messages;
mod plain;
mod read;
mod write;

pub use plain::Plain;

use self::read::{read, recognizes};
pub use self::write::write;

/// All of a profile, as a `.pb.gz`.
pub fn recording_bytes(profile: &Profile) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(profile, &mut bytes).map(|()| bytes)
}

/// Raise it only for a change that an older reader would misread, and add a fixture.
const FORMAT_VERSION: u32 = 1;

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
use sampler_profile::Profile;
use sampler_profile::filtered::filtered;

use crate::Format;
use crate::format::Reader;

impl Format {
    pub const PPROF: Self = Self {
        options: &["tag"],
        needs_timeline: true,
        reader: Some(Reader { is_text: false, recognizes, read }),
        ..Self::new("pb.gz", "The whole recording, a pprof file", &[".pb.gz", ".pprof"], |view, out| {
            write(&filtered(view.unsplit, view.options), out)
        })
    };
}
