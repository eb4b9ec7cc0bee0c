//! speedscope's own format: a table of frames, and a profile for each thread, with stacks from the root.

mod read;
mod write;

use self::read::{read, recognizes};
use self::write::write;
use crate::Format;
use crate::format::Reader;

impl Format {
    pub const SPEEDSCOPE: Self = Self {
        options: &["show", "lines", "addresses", "by"],
        implied_options: &["threads"],
        needs_timeline: true,
        shows_stacks: true,
        reader: Some(Reader { is_text: true, recognizes, read }),
        ..Self::new("speedscope.json", "Each thread's samples, for speedscope", &[".speedscope.json"], write)
    };
}
