//! Memory follows the distinct stacks, and not the number of files or of repeated samples.

use sampler_tests::{Need, Outcome, Scratch, Test, run, test};

use crate::fixtures::sampler_under;

pub fn tests() -> Vec<Test> {
    let tests = [test!(many_files), test!(repeated_samples), test!(a_flood_of_inlined_frames)];
    tests.map(|test| test.needing(&[Need::Tool("prlimit")])).into()
}

/// An abort shows as a status that no test expects.
fn report_within_400_mb(scratch: &Scratch, input: &str) -> Outcome {
    run(sampler_under(scratch, &["prlimit", "--data=400000000"]).args(["report", input, "--format", "csv"]))
}

/// Holding them all at once would take over twice the cap.
fn many_files(scratch: &Scratch) {
    let name = "x".repeat(1000);
    let stacks: String = (0..2000).map(|number| format!("app;main;{name}{number} 1\n")).collect();
    let first = scratch.write("first", stacks);
    let folder = scratch.folder("day");
    (0..400).for_each(|number| std::fs::hard_link(&first, folder.join(format!("{number}.folded"))).unwrap());
    let table = report_within_400_mb(scratch, "day").expect_status(0).stdout;
    assert!(table.contains("main,,,0,0.00,800000,"), "{table:.300}");
}

fn number(field: u8, value: usize) -> Vec<u8> {
    let mut bytes = vec![field << 3];
    bytes.extend((0..4).map(|index| (value >> (7 * index)) as u8 & 127 | u8::from(index < 3) << 7));
    bytes
}

fn nested(field: u8, contents: &[u8]) -> Vec<u8> {
    let mut bytes = [&number(field, contents.len()), contents].concat();
    bytes[0] |= 2;
    bytes
}

/// A pprof file with one function, `leaf`, and locations that each have it inlined `depth` times.
fn pprof_with(samples: &[u8], locations: usize, depth: usize) -> Vec<u8> {
    let sample_type = nested(1, &[8, 1, 16, 2]);
    let line = |line| nested(4, &[number(1, 1), number(2, line)].concat());
    let location = |id| nested(4, &[number(1, id), line(id).repeat(depth)].concat());
    let function = nested(5, &[number(1, 1), number(2, 3)].concat());
    let strings = ["", "samples", "count", "leaf"].map(|text| nested(6, text.as_bytes())).concat();
    [&sample_type, samples, &Vec::from_iter((1..=locations).flat_map(location)), &function, &strings].concat()
}

fn repeated_samples(scratch: &Scratch) {
    scratch.write("in.pprof", pprof_with(&[2 << 3 | 2, 4, 8, 1, 16, 1].repeat(5_000_000), 1, 1));
    let table = report_within_400_mb(scratch, "in.pprof").expect_status(0).stdout;
    assert!(table.contains("leaf,,,5000000,"), "{table}");
}

/// Its 10,000 distinct stacks would have 10,000 frames each.
fn a_flood_of_inlined_frames(scratch: &Scratch) {
    let sample =
        |index: usize| nested(2, &[number(1, 1 + index / 100), number(1, 1 + index % 100), number(2, 1)].concat());
    scratch.write("in.pprof", pprof_with(&Vec::from_iter((0..10_000).flat_map(sample)), 100, 5000));
    report_within_400_mb(scratch, "in.pprof").expect_status(1).assert_message("error", &["inlined frames"]);
}
