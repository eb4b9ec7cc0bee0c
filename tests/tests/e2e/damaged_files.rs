//! A damaged program or debug file costs that file's names and a warning, never the profile.

use std::fs;
use std::ops::Range;
use std::path::Path;

use sampler_tests::{Build, Need, Record, Recording, Scratch, Test, test, text_of};

use crate::debug_data::{WITH_SYMBOLS, assert_unnamed, build_with_debug_dir};
use crate::disassembly::hexadecimal;
use crate::fixtures::{assert_chain, recording_tests, start};

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(section_table_out_of_bounds),
        test!(dwarf_overwritten),
        test!(unwind_data_overwritten),
        test!(compressed_section_claims_a_terabyte),
        test!(debug_file_cut_short),
        test!(debug_file_is_a_pipe),
    ];
    let needs = [Need::Tool("readelf"), Need::Tool("objcopy")];
    recording_tests(tests.map(|test| test.needing(&needs)))
}

fn section_bytes(scratch: &Scratch, file: &Path, name: &str) -> Range<usize> {
    let table = scratch.run_tool("readelf", &["--sections", "--wide", text_of(file)]);
    // The name is followed by the type, address, offset and size.
    let words = table.stdout.split_whitespace();
    let fields: Vec<_> = words.skip_while(|word| *word != name).take(5).collect();
    let [offset, size] = [3, 4].map(|index| hexadecimal(fields[index]) as usize);
    offset..offset + size
}

fn overwrite(file: &Path, range: Range<usize>, pattern: &[u8]) {
    let mut contents = fs::read(file).unwrap();
    for (byte, replacement) in contents[range].iter_mut().zip(pattern.iter().cycle()) {
        *byte = *replacement;
    }
    fs::write(file, contents).unwrap();
}

fn record(scratch: &Scratch, options: &[&str]) -> Recording {
    let target = start(scratch, &scratch.join("inlined"), &[]);
    let record = Record::new(scratch).args(options).seconds(0.5);
    record.attach(&target)
}

#[track_caller]
fn assert_warned_of(recording: &Recording, file_name: &str) {
    recording.outcome.assert_message("warning", &[file_name]);
    let warnings = &recording.totals.run.health.warnings;
    let is_recorded = warnings.iter().any(|warning| warning.contains(file_name));
    assert!(is_recorded, "the health report has only {warnings:#?}");
}

/// The kernel reads only program headers, so the program runs and its unwind data can be found.
fn section_table_out_of_bounds(scratch: &Scratch) {
    const SECTION_TABLE_OFFSET: Range<usize> = 0x28..0x30;
    let program = Build::new(scratch, "inlined.c").compile();
    overwrite(&program, SECTION_TABLE_OFFSET, &[0x7f]);
    let recording = record(scratch, &[]);
    assert_unnamed(&recording.stacks);
    assert_warned_of(&recording, "inlined");
}

fn dwarf_overwritten(scratch: &Scratch) {
    let program = Build::new(scratch, "inlined.c").compile();
    let dwarf = section_bytes(scratch, &program, ".debug_info");
    overwrite(&program, dwarf, b"\xf3\x81\x07\xff\x2e");
    let recording = record(scratch, &[]);
    assert_chain(&recording.stacks, &WITH_SYMBOLS);
    assert_warned_of(&recording, "inlined");
}

fn unwind_data_overwritten(scratch: &Scratch) {
    let program = Build::new(scratch, "inlined.c").flags(&["-g0"]).compile();
    let unwind_data = section_bytes(scratch, &program, ".eh_frame");
    overwrite(&program, unwind_data, b"\xf3\x81\x07\xff\x2e");
    let recording = record(scratch, &[]);
    recording.stacks.assert_nearly_all("right or marked", |stack| {
        stack.leaf() == "inner" && (stack.is_truncated() || stack.has_chain(&WITH_SYMBOLS))
    });
    assert_warned_of(&recording, "inlined");
}

fn compressed_section_claims_a_terabyte(scratch: &Scratch) {
    let program = Build::new(scratch, "inlined.c").flags(&["-gz"]).compile();
    // The uncompressed size is the second word of the section's header.
    let size_at = section_bytes(scratch, &program, ".debug_info").start + 8;
    overwrite(&program, size_at..size_at + 8, &(1_u64 << 40).to_le_bytes());
    let recording = record(scratch, &[]);
    assert_chain(&recording.stacks, &WITH_SYMBOLS);
    assert_warned_of(&recording, "inlined");
}

fn debug_file_cut_short(scratch: &Scratch) {
    let debug_file = build_with_debug_dir(scratch);
    let contents = fs::read(&debug_file).unwrap();
    fs::write(&debug_file, &contents[..contents.len() / 2]).unwrap();
    let recording = record(scratch, &["--debug-dir", "debug"]);
    assert_unnamed(&recording.stacks);
    assert_warned_of(&recording, &debug_file.file_name().unwrap().to_string_lossy());
}

fn debug_file_is_a_pipe(scratch: &Scratch) {
    let debug_file = build_with_debug_dir(scratch);
    fs::remove_file(&debug_file).unwrap();
    scratch.run_tool("mkfifo", &[text_of(&debug_file)]);
    assert_unnamed(&record(scratch, &["--debug-dir", "debug"]).stacks);
}
