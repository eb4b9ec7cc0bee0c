//! Python's pstats: one marshalled dictionary.
//!
//! ```text
//! {(file, line, name): (primitive calls, calls, self seconds, total seconds,
//!                       {caller: (calls, primitive calls, self seconds, total seconds)})}
//! ```
//!
//! The format has no header, so the root that is written here says in its file name what the
//! figures are: `seconds of cpu-clock, calls are samples`.

mod marshal;
mod read;
mod write;

use self::read::{read, recognizes};
use self::write::write;
use crate::Format;
use crate::format::Reader;

impl Format {
    pub const PSTATS: Self = Self {
        options: &["show", "by"],
        reader: Some(Reader { is_text: false, recognizes, read }),
        ..Self::new("pstats", "Python's pstats, for snakeviz and gprof2dot", &[".pstats", ".prof"], write)
    };
}

/// The file of a function that has no Python source.
const NO_FILE: &str = "~";
const SECONDS: &str = "seconds";
const CALLS_ARE_SAMPLES: &str = ", calls are samples";
