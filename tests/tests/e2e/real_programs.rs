//! Debian's `xz`, which is stripped and has no frame pointers, checked by other people's tools.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use sampler_tests::{Need, Record, Scratch, Test, test, text_of};

use crate::disassembly::{hexadecimal, locate};

pub fn tests() -> Vec<Test> {
    [
        test!(xz_is_drawn_by_inferno, Need::Tool("inferno-flamegraph")),
        test!(xz_agrees_with_perf, Need::Tool("perf"), Need::Tool("readelf")),
    ]
    .map(|test| test.needing(&[Need::Root, Need::Tool("xz")]))
    .into()
}

const COMPRESS: [&str; 4] = ["xz", "-6", "--threads=1", "input.txt"];

/// Writes text that is neither random nor repetitive, so that the match finder has work to do.
pub fn write_compressible_input(scratch: &Scratch) {
    let mut text = String::new();
    let mut state = 1_u64;
    while text.len() < 3 << 20 {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        write!(text, "{} ", (state >> 40) % 5000).expect("write to a string");
    }
    scratch.write("input.txt", text);
}

fn xz_is_drawn_by_inferno(scratch: &Scratch) {
    write_compressible_input(scratch);
    let recording = Record::new(scratch).launch(COMPRESS);
    let stacks = &recording.stacks;
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    stacks.assert_share("compressing", 90.0..=100.0, |stack| {
        stack.process == "xz" && stack.has_in_order(&["__libc_start_main", "lzma_code"])
    });

    let drawn = scratch.run_tool("inferno-flamegraph", &[text_of(&recording.folded_path)]);
    assert!(drawn.stderr.is_empty(), "inferno complained: {drawn}");
    let total = format!(r#"total_samples="{}""#, stacks.total());
    assert!(drawn.stdout.contains(&total), "no {total}: {drawn}");
    assert!(drawn.stdout.contains("<title>lzma_code ("), "{drawn}");
}

/// Both profilers watch the same run, at rates that share no factor.
fn xz_agrees_with_perf(scratch: &Scratch) {
    write_compressible_input(scratch);
    let perf = "perf record --no-buildid-cache -e cpu-clock -F 3989 -o perf.data --";
    let record = Record::new(scratch).rate("--frequency", "4999");
    let recording = record.args(&["--addresses"]).launch(perf.split(' ').chain(COMPRESS));
    let stacks = recording.stacks.select("xz", |stack| stack.process == "xz");
    let in_library = stacks.select("in liblzma", |stack| !stack.is_in_kernel() && stack.leaf().contains("liblzma"));
    let leaves: Vec<_> = in_library.iter().map(|stack| (locate(stack.leaf()), stack.count)).collect();
    let functions = function_ranges(scratch, Path::new(leaves[0].0.0));
    let ours = percent_by_function(&functions, leaves.iter().map(|&((_, address), count)| (address, count)));
    let theirs = percent_by_function(&functions, perf_leaves_in_liblzma(scratch));

    let mut ranked: Vec<_> = theirs.into_iter().collect();
    ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
    assert!(ranked.len() >= 5, "perf saw only {ranked:x?}");
    for (function, percent) in &ranked[..5] {
        let our_percent = ours.get(function).copied().unwrap_or(0.0);
        assert!(
            (our_percent - percent).abs() <= 3.0,
            "function at {function:#x}: {our_percent:.1}%, but perf has {percent:.1}%"
        );
    }
}

/// perf prints offsets into the file. In liblzma's code these equal the ELF addresses.
fn perf_leaves_in_liblzma(scratch: &Scratch) -> Vec<(u64, u64)> {
    let arguments = "script -i perf.data --show-mmap-events -F ip,dso";
    let script = scratch.run_tool("perf", &arguments.split(' ').collect::<Vec<_>>());
    let (mappings, samples): (Vec<_>, Vec<_>) = script
        .stdout
        .lines()
        .filter(|line| line.contains("liblzma"))
        .partition(|line| line.contains("PERF_RECORD_MMAP"));
    // A mapping reads `... [START(LENGTH) @ OFFSET ...`.
    let fields: Vec<_> = mappings[0].split(['[', '(', ')', '@', ' ']).collect();
    let numbers: Vec<_> = fields.iter().filter_map(|f| f.strip_prefix("0x")).collect();
    let bias = hexadecimal(numbers[0]) - hexadecimal(numbers[2]);
    samples
        .iter()
        .filter_map(|line| line.split_whitespace().next())
        .map(|address| (hexadecimal(address) - bias, 1))
        .collect()
}

/// The library has no symbols for its inner functions, so they are told apart by its unwind data.
fn function_ranges(scratch: &Scratch, library: &Path) -> Vec<Range<u64>> {
    let arguments = ["--debug-dump=frames,no-follow-links", text_of(library)];
    let frames = scratch.run_tool("readelf", &arguments).stdout;
    frames
        .lines()
        .filter_map(|line| line.split_once(" pc=")?.1.split_once(".."))
        .map(|(start, end)| hexadecimal(start)..hexadecimal(end))
        .collect()
}

fn percent_by_function(functions: &[Range<u64>], leaves: impl IntoIterator<Item = (u64, u64)>) -> BTreeMap<u64, f64> {
    let mut counts = BTreeMap::new();
    for (address, count) in leaves {
        if let Some(function) = functions.iter().find(|range| range.contains(&address)) {
            *counts.entry(function.start).or_insert(0.0) += count as f64;
        }
    }
    let total: f64 = counts.values().sum();
    for count in counts.values_mut() {
        *count *= 100.0 / total;
    }
    counts
}
