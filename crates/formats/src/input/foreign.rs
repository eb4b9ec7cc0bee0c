//! Tells what a file that could not be read is, and what to do about it.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

const OPENING_BYTES: usize = 4096;
const GIVE_SOURCE: &str = "give the recording (.pb.gz) or the folded stacks that it was made from";
const UNPACK: &str = "unpack it first";

/// A pattern for the file's opening, what the file then is, and the remedy.
const KINDS: &[(&str, &str, &str)] = &[
    (r"\A2ELIFREP", "a perf.data file of a big-endian machine", "give the text of `perf script`"),
    (r"\A\x7fELF", "a program", "record it: sudo sampler -- PROGRAM"),
    (r"\AFLR\x00", "a Java Flight Recorder file", "have async-profiler write it as collapsed stacks"),
    (r"\A(\x28\xb5\x2f\xfd|\xfd7zXZ|BZh[1-9]1AY|PK\x03\x04|\x1f\x8b)", "packed, and not simply by gzip", UNPACK),
    (r"(?s)\A.{257}ustar", "a tar archive", UNPACK),
    (r"(?i)\A\s*<(!doctype html|html)", "an HTML page", GIVE_SOURCE),
    (r"(?i)\A\s*<(\?xml|!doctype svg|svg)", "an SVG picture or other XML", GIVE_SOURCE),
    (r#"(?s)\A\s*[\[{].*"(traceEvents|ph)"\s*:"#, "JSON in Chrome's trace format", GIVE_SOURCE),
    (r#"\A\s*(\[\s*)?\{\s*["}]"#, "JSON that is neither speedscope's nor a V8 profile, such as totals", GIVE_SOURCE),
    (r"\A\s*digraph\b", "a DOT graph", GIVE_SOURCE),
    (r#"\A"?name"?[,;\t]"?file"?[,;\t]"#, "CSV totals, with no stacks", GIVE_SOURCE),
    (r"(?m)^ +self +% +total +% .*function\r?$", "a table of totals, with no stacks", GIVE_SOURCE),
    (
        r"(?m)^[ \t]+([^\s`]+`[^\r\n]+|0x[0-9a-f]+)\r?\n[ \t]+\d+[ \t]*\r?$",
        "DTrace's output, with a line for each frame",
        "fold it: inferno-collapse-dtrace FILE | sampler report -",
    ),
    (
        r"(?m)^@\w*\[[^\n]*(\]: \d+\r?$|\n[ \t]+\S)",
        "bpftrace's output",
        "fold it with FlameGraph's stackcollapse-bpftrace.pl",
    ),
    (
        r"(?m)^[ \t]+- +\S[^\n]* \(\d+\)\r?\n[ \t]+\d+\r?$",
        "the output of one of bcc's tools, with a line for each frame",
        "run that tool with -f",
    ),
    (
        r"(?m)^# +(Overhead|Children) +\w",
        "the text of `perf report`",
        "give the perf.data file, or the text of `perf script`",
    ),
];

static PATTERNS: LazyLock<Vec<Option<Regex>>> = LazyLock::new(|| {
    KINDS.iter().map(|(pattern, ..)| RegexBuilder::new(pattern).unicode(false).build().ok()).collect()
});

pub fn explain(bytes: &[u8]) -> Option<String> {
    let opening = &bytes[..bytes.len().min(OPENING_BYTES)];
    let index = PATTERNS.iter().position(|pattern| pattern.as_ref().is_some_and(|it| it.is_match(opening)))?;
    let (_, what, remedy) = KINDS[index];
    Some(format!("this is {what}, which sampler does not read; {remedy}"))
}
