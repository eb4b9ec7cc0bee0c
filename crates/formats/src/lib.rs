//! The file formats, one module each. Each describes itself with a [`Format`], which is listed here.

mod call_times;
mod callgrind;
mod caption;
mod cpuprofile;
mod csv;
pub mod diff;
mod display_names;
mod dot;
pub mod dump;
mod extra_columns;
mod facts;
mod folded;
mod format;
mod graph_names;
pub mod health;
mod html;
mod input;
mod json;
pub mod limits;
mod markdown;
mod perf_script;
mod pprof;
mod pstats;
pub mod read;
mod rows;
mod source;
mod speedscope;
pub mod summary;
mod svg;
pub mod table;
pub mod text;
mod trace;
mod tracks;
mod tree;
#[cfg(test)]
mod viewer_tests;

use sampler_profile::Choice;

pub use self::format::{FileFormat, Format};
pub use self::pprof::{Plain, messages as pprof_messages, recording_bytes, write as write_recording};

impl Choice for Format {
    const ALL: &'static [Self] = &[
        Self::FOLDED,
        Self::PPROF,
        Self::TEXT,
        Self::MARKDOWN,
        Self::CSV,
        Self::TOTALS_JSON,
        Self::HTML,
        Self::SVG,
        Self::SPEEDSCOPE,
        Self::TRACE,
        Self::TRACE_GZ,
        Self::PSTATS,
        Self::CALLGRIND,
        Self::DOT,
        Self::CALL_GRAPH_SVG,
    ];

    fn name(self) -> &'static str {
        self.name
    }

    fn help(self) -> &'static str {
        self.help
    }
}
