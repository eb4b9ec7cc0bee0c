//! Stacks that the profiler calls complete, checked against the machine code.

use std::collections::HashMap;

use sampler_tests::{Need, Process, Record, Scratch, Stack, Stacks, Test, test};

use crate::disassembly::{Disassembly, locate};
use crate::fixtures::{build_with_library, recording_tests, start_source};
use crate::real_programs::write_compressible_input;

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(assembly_without_unwind_data),
        test!(signal_handler),
        test!(resolver),
        test!(threaded_xz, Need::Tool("xz")),
    ];
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("objdump")])))
}

fn record_addresses(scratch: &Scratch) -> Record<'_> {
    Record::new(scratch).args(&["--addresses"])
}

fn assembly_without_unwind_data(scratch: &Scratch) {
    let target = start_source(scratch, "frames/assembly.c", &[]);
    assert_sound(scratch, &record_addresses(scratch).attach(&target).stacks);
}

fn signal_handler(scratch: &Scratch) {
    let target = start_source(scratch, "frames/signal.c", &["alternate"]);
    assert_sound(scratch, &record_addresses(scratch).attach(&target).stacks);
}

fn resolver(scratch: &Scratch) {
    let program = build_with_library(scratch, "frames/plt.c", "frames/empty.c");
    let target = Process::ready(scratch.command(program).env("LD_BIND_NOT", "1"));
    assert_sound(scratch, &record_addresses(scratch).attach(&target).stacks);
}

fn threaded_xz(scratch: &Scratch) {
    write_compressible_input(scratch);
    let command = ["xz", "--threads=2", "--block-size=1MiB", "input.txt"];
    let stacks = record_addresses(scratch).launch(command).stacks;
    let in_xz = stacks.filter(|stack| stack.process == "xz" && !stack.user_frames().is_empty());
    assert_sound(scratch, &in_xz);
}

#[track_caller]
fn assert_sound(scratch: &Scratch, stacks: &Stacks) {
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    let complete = stacks.filter(|stack| !stack.is_truncated());
    let code = Code::of(scratch, &complete);
    complete
        .assert_all("rooted in an entry point", |stack| code.satisfies(stack.root(), Disassembly::is_in_entry_point));
    complete.assert_all("each caller follows a call", |stack| code.callers_follow_calls(stack));
    complete.assert_all("the leaf is an instruction", |stack| {
        !stack.leaf().starts_with('/') || code.satisfies(stack.leaf(), Disassembly::is_instruction)
    });
    // The control: an arbitrary address passes neither of the first two checks.
    complete.assert_share("leaves that would pass as callers", 0.0..=50.0, |stack| {
        code.satisfies(stack.leaf(), Disassembly::follows_call)
            || code.satisfies(stack.leaf(), Disassembly::is_in_entry_point)
    });
}

/// Every file that a profile mentions.
struct Code(HashMap<String, Disassembly>);

impl Code {
    fn of(scratch: &Scratch, stacks: &Stacks) -> Self {
        let mut files = HashMap::new();
        for frame in stacks.iter().flat_map(Stack::user_frames) {
            let (file, _) = locate(frame);
            if file.starts_with('/') && !files.contains_key(file) {
                files.insert(file.to_owned(), Disassembly::of(scratch, file));
            }
        }
        Self(files)
    }

    fn satisfies(&self, frame: &str, check: fn(&Disassembly, u64) -> bool) -> bool {
        let (file, address) = locate(frame);
        self.0.get(file).is_some_and(|code| check(code, address))
    }

    fn callers_follow_calls(&self, stack: &Stack) -> bool {
        stack.user_frames().windows(2).all(|pair| {
            let (caller, callee) = (&pair[0], &pair[1]);
            if self.satisfies(callee, Disassembly::is_signal_return) {
                return self.satisfies(caller, Disassembly::is_instruction);
            }
            // The vDSO has no file to disassemble.
            caller.starts_with("[vdso]")
                || self.satisfies(caller, Disassembly::is_signal_return)
                || self.satisfies(caller, Disassembly::follows_call)
        })
    }
}
