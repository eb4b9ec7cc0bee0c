//! Files that shrink or claim terabytes. Pipes in their place are in `damaged_files.rs` and `jit.rs`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use sampler_tests::{Need, Record, Scratch, Test, read_text, test, wait_until};

use super::{jit_map_of, record_briefly, start_jit_with_own_tmp, start_with_libraries};
use crate::debug_data::{WITH_SYMBOLS, assert_unnamed, build_with_debug_dir};
use crate::fixtures::{assert_chain, start};

const TERABYTE: u64 = 1 << 40;

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_library_cut_short_while_mapped_costs_only_its_names),
        test!(a_sparse_debug_file_does_not_hang, Need::Tool("objcopy")),
        test!(a_sparse_jit_map_does_not_hang, Need::Tool("unshare")),
    ]
}

fn resize(path: &Path, length: u64) -> File {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(length).unwrap();
    file
}

/// One keeps its first page, with the build id, and one keeps nothing.
fn a_library_cut_short_while_mapped_costs_only_its_names(scratch: &Scratch) {
    let target = start_with_libraries(scratch, 3, "150");
    let recorder = Record::new(scratch).start_on(&target);
    target.cue();
    target.stdout_line("done");
    for (name, length) in [("lib0.so", 0), ("lib1.so", 4096)] {
        wait_until("sampler has mapped it", || {
            read_text(format!("/proc/{}/maps", recorder.process.pid())).contains(name)
        });
        resize(&scratch.join(name), length);
    }
    let recording = recorder.interrupt();
    for name in ["lib0.so", "lib1.so"] {
        recording.outcome.assert_message("warning", &[name, "during the recording"]);
        recording.stacks.assert_at_least(name, 75, |stack| stack.mentions(&format!("[{name}+0x")));
    }
    recording.stacks.assert_at_least("the third", 75, |stack| stack.has_chain(&["plugin_entry", "library_work"]));
}

fn a_sparse_debug_file_does_not_hang(scratch: &Scratch) {
    let debug_file = build_with_debug_dir(scratch);
    let name = debug_file.file_name().unwrap().to_str().unwrap();
    let (original, target) = (fs::read(&debug_file).unwrap(), start(scratch, &scratch.join("inlined"), &[]));
    let number = |at: usize, size| original[at..at + size].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let record = || record_briefly(Record::new(scratch).args(&["--debug-dir", "debug"]), &target);

    // The right build id and symbols, and DWARF sections that are each a hole of half a terabyte.
    let file = resize(&debug_file, TERABYTE);
    for header in (0..number(0x3c, 2)).map(|index| number(0x28, 8) + 64 * index) {
        let (kind, address) = (number(header + 4, 4), number(header + 16, 8));
        if (kind, address) == (1, 0) {
            file.write_all_at(&[(TERABYTE / 2).to_le_bytes(); 2].concat(), header as u64 + 24).unwrap();
        }
    }
    let recording = record();
    assert_chain(&recording.stacks, &WITH_SYMBOLS);
    recording.outcome.assert_message("warning", &[name]);

    // With 0xffff in the header, the first section gives the number of segments.
    file.write_all_at(&[0xff; 2], 0x38).unwrap();
    file.write_all_at(&[0xff; 4], number(0x28, 8) as u64 + 44).unwrap();
    let recording = record();
    assert_unnamed(&recording.stacks);
    recording.outcome.assert_message("warning", &[name, "too many segments"]);
}

fn a_sparse_jit_map_does_not_hang(scratch: &Scratch) {
    let target = start_jit_with_own_tmp(scratch, &[]);
    resize(&jit_map_of(&target), TERABYTE);
    let recording = record_briefly(Record::new(scratch), &target);
    assert_chain(&recording.stacks, &["main", "enter_generated", "generated loop"]);
    recording.outcome.assert_message("warning", &["JIT map"]);
}
