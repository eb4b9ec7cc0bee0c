//! Frames that defeat simple stack walkers.

use sampler_tests::{Build, Process, Record, Scratch, Stacks, Test, test};

use crate::fixtures::{
    LIBC_DEBUG_FILES, around, assert_chain, build_with_library, recording_tests, start, start_source,
};

const SHAPES: [(&str, &str); 5] = [
    ("alloca", "ALLOCA"),
    ("realigned", "REALIGNED"),
    ("realigned_with_alloca", "REALIGNED_ALLOCA"),
    ("frames_of_64_kib", "BYTES(65536)"),
    ("frames_of_1_mib", "BYTES(1048576)"),
];

pub fn tests() -> Vec<Test> {
    let shapes = SHAPES.map(|(name, shape)| Test::new(name, [], move |s| shaped(s, shape)));
    let others = [
        test!(plt_stub),
        test!(dynamic_linker_resolver, LIBC_DEBUG_FILES),
        test!(vdso),
        Test::new("signal_handler", [], |scratch| signal_handler(scratch, &[])),
        Test::new("signal_handler_on_an_alternate_stack", [], |scratch| {
            signal_handler(scratch, &["alternate"]);
        }),
        test!(call_as_last_instruction),
        test!(system_calls_and_page_faults),
        test!(assembly_without_unwind_data),
    ];
    recording_tests(shapes.into_iter().chain(others))
}

fn record(scratch: &Scratch, source: &str, arguments: &[&str]) -> Stacks {
    let target = start_source(scratch, source, arguments);
    Record::new(scratch).attach(&target).stacks
}

fn shaped(scratch: &Scratch, shape: &str) {
    let build = Build::new(scratch, "frames/shapes.c").flags(&[&format!("-DSHAPE={shape}")]);
    let target = start(scratch, &build.compile(), &[]);
    // Until the kernel has the rules, a sample's stack is copied, and such a copy cannot hold these frames.
    let seconds = if shape.contains("1048576") { 4.0 } else { 1.0 };
    let stacks = Record::new(scratch).seconds(seconds).attach(&target).stacks;
    assert_chain(&stacks, &["main", "outer", "middle", "work"]);
}

fn plt_stub(scratch: &Scratch) {
    let program = build_with_library(scratch, "frames/plt.c", "frames/empty.c");
    let record = Record::new(scratch).rate("--frequency", "4999");
    let stacks = record.attach(&start(scratch, &program, &[])).stacks;
    assert_chain(&stacks, &["main", "call_library"]);
    let in_stub = stacks.select("in the stub", |stack| stack.leaf() == "empty@plt");
    assert_chain(&in_stub, &["main", "call_library", "empty@plt"]);
}

fn dynamic_linker_resolver(scratch: &Scratch) {
    let program = build_with_library(scratch, "frames/plt.c", "frames/empty.c");
    let target = Process::ready(scratch.command(program).env("LD_BIND_NOT", "1"));
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["main", "call_library"]);
    let resolving = stacks.select("resolving", |stack| stack.has("_dl_fixup"));
    resolving.assert_all("through the trampoline", |stack| {
        stack.frames.windows(3).any(|frames| {
            frames[0] == "call_library" && frames[1].starts_with("_dl_runtime_resolve") && frames[2] == "_dl_fixup"
        })
    });
}

fn vdso(scratch: &Scratch) {
    let stacks = record(scratch, "frames/vdso.c", &[]);
    assert_chain(&stacks, &["main", "read_clock"]);
    let in_vdso = stacks.select("below libc's wrapper", |stack| {
        let mut from_caller = stack.user_frames().iter().skip_while(|f| *f != "read_clock");
        from_caller.nth(2).is_some()
    });
    assert_chain(&in_vdso, &["read_clock", "clock_gettime"]);
}

fn signal_handler(scratch: &Scratch, arguments: &[&str]) {
    let stacks = record(scratch, "frames/signal.c", arguments);
    assert_chain(&stacks, &["main", "provoke", "interrupted"]);
    stacks.assert_nearly_all("the handler is above what it interrupted", |stack| {
        stack.has_in_order(&["interrupted", "handler", "work"])
    });
    stacks.assert_none("the function before", |stack| stack.has("neighbour"));
}

fn call_as_last_instruction(scratch: &Scratch) {
    let packed = ["-fno-align-functions", "-fno-toplevel-reorder"];
    let build = Build::new(scratch, "frames/noreturn.c").flags(&packed);
    let target = start(scratch, &build.compile(), &[]);
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["main", "doomed", "work"]);
}

fn system_calls_and_page_faults(scratch: &Scratch) {
    let stacks = record(scratch, "frames/kernel.c", &[]);
    assert_chain(&stacks, &["main"]);
    let reading = stacks.select("in read(2)", |stack| stack.has("vfs_read_[k]"));
    reading.assert_all("called by read_zeros", |stack| {
        stack.has_in_order(&["main", "read_zeros", "do_syscall_64_[k]", "vfs_read_[k]"])
    });
    let faulting =
        stacks.select("in a page fault", |stack| stack.has("asm_exc_page_fault_[k]") && !stack.has("read_zeros"));
    assert_chain(&faulting, &["main", "touch_pages", "asm_exc_page_fault_[k]"]);
    stacks.assert_all("kernel frames come last", |stack| {
        let above_user = &stack.frames[stack.user_frames().len()..];
        above_user.iter().all(|frame| frame.ends_with("_[k]"))
    });
}

fn assembly_without_unwind_data(scratch: &Scratch) {
    let stacks = record(scratch, "frames/assembly.c", &[]);
    assert_chain(&stacks, &["main", "multiply", "bare_kernel"]);
    stacks.assert_share("the callback", around(50.0, 10.0), |stack| stack.has_chain(&["bare_kernel", "called_back"]));
    stacks.assert_none("misled", |stack| stack.has_in_order(&["decoy", "bare_kernel"]));
}
