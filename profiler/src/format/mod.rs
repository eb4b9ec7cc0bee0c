//! The file formats, one module each.

mod callgrind;
mod caption;
mod csv;
pub mod diff;
mod dot;
mod extra_columns;
mod facts;
mod folded;
mod graph_names;
pub mod health;
mod html;
mod input;
mod json;
mod labels;
pub mod limits;
mod pprof;
mod pstats;
pub mod read;
mod rows;
mod source;
mod speedscope;
mod svg;
pub mod table;
pub mod text;
mod trace;
mod tracks;
mod tree;
#[cfg(test)]
mod viewer_tests;

use std::io::{self, Write};
use std::path::Path;

pub use self::pprof::Plain;
#[cfg(any(fuzzing, test))]
pub use self::pprof::messages as pprof_messages;
use crate::profile::Profile;
use crate::profile::filtered::filtered;
use crate::profile::view::View;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Folded stacks
    #[value(alias = "collapsed")]
    Folded,
    /// The whole recording, a pprof file
    #[value(name = "pb.gz", alias = "pprof")]
    Pprof,
    /// Per-function totals, as a table
    #[value(alias = "text")]
    Txt,
    /// Per-function totals, for a spreadsheet
    Csv,
    /// Per-function totals and the run's health
    #[value(name = "totals.json", aliases = ["json", "totals-json"])]
    TotalsJson,
    /// An interactive report, in one file
    Html,
    /// A flame graph, as a picture
    Svg,
    /// Each thread's samples, for speedscope
    #[value(name = "speedscope.json", alias = "speedscope")]
    Speedscope,
    /// A timeline in Chrome's trace format, for Perfetto and vizviewer
    #[value(name = "trace.json", alias = "trace")]
    Trace,
    /// The same, gzipped
    #[value(name = "trace.json.gz")]
    TraceGz,
    /// Python's pstats, for snakeviz and gprof2dot
    #[value(alias = "prof")]
    Pstats,
    /// Costs by line and call, for KCachegrind and callgrind_annotate
    Callgrind,
    /// A call graph, for Graphviz
    Dot,
    /// The same, drawn by Graphviz
    #[value(name = "callgraph.svg", alias = "callgraph")]
    CallGraphSvg,
}

pub const ENDINGS: &[(&str, Format)] = &[
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".txt", Format::Txt),
    (".csv", Format::Csv),
    (".totals.json", Format::TotalsJson),
    (".html", Format::Html),
    (".svg", Format::Svg),
    (".speedscope.json", Format::Speedscope),
    (".trace.json", Format::Trace),
    (".trace.json.gz", Format::TraceGz),
    (".pstats", Format::Pstats),
    (".prof", Format::Pstats),
    (".callgrind", Format::Callgrind),
    (".dot", Format::Dot),
    (".callgraph.svg", Format::CallGraphSvg),
];

impl Format {
    /// The format of the longest known ending of the file's name, or else of valgrind's own names.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        ENDINGS
            .iter()
            .filter(|(ending, _)| name.ends_with(ending))
            .max_by_key(|(ending, _)| ending.len())
            .map(|&(_, format)| format)
            .or(name.starts_with("callgrind.out").then_some(Self::Callgrind))
    }

    /// Fails if a program that writing needs is missing.
    pub fn check(self) -> io::Result<()> {
        if self == Self::CallGraphSvg { dot::check_graphviz() } else { Ok(()) }
    }

    pub fn needs_timeline(self) -> bool {
        matches!(self, Self::Pprof | Self::Html | Self::Speedscope | Self::Trace | Self::TraceGz)
    }

    /// Whether it shows whole stacks, and not just functions and their callers.
    pub fn shows_stacks(self) -> bool {
        matches!(self, Self::Folded | Self::Html | Self::Svg | Self::Speedscope | Self::Trace | Self::TraceGz)
    }

    pub fn write(self, view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => folded::write(view, out),
            Self::Pprof => pprof::write(&filtered(view.profile, view.options), out),
            Self::Txt => table::write_report(view, out),
            Self::Csv => csv::write(view, out),
            Self::TotalsJson => json::write(view, out),
            Self::Html => html::write(view, out),
            Self::Svg => svg::write(view, out),
            Self::Speedscope => speedscope::write(view, out),
            Self::Trace => trace::write(view, out),
            Self::TraceGz => trace::write_gzipped(view, out),
            Self::Pstats => pstats::write(view, out),
            Self::Callgrind => callgrind::write(view, out),
            Self::Dot => dot::write(view, out),
            Self::CallGraphSvg => dot::write_svg(view, out),
        }
    }
}

/// All of a profile, as a `.pb.gz`.
pub fn recording_bytes(profile: &Profile) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pprof::write(profile, &mut bytes).map(|()| bytes)
}
