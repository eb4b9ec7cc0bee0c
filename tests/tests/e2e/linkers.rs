//! The same program, laid out by each linker and C library.

use sampler_tests::{Build, Need, Record, Scratch, Test, test};

use crate::disassembly::hexadecimal;
use crate::fixtures::{around, assert_split, recording_tests, start};

const LINKERS: [(&str, &str); 3] = [("bfd", "ld.bfd"), ("lld", "ld.lld"), ("mold", "ld.mold")];
const LAYOUTS: [&str; 4] = ["-pie", "-no-pie", "-static", "-static-pie"];

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for (linker, tool) in LINKERS {
        for layout in LAYOUTS {
            let name = format!("{linker}{}", layout.replace('-', "_"));
            tests.push(Test::new(name, [Need::Tool(tool)], move |scratch| {
                check_split(scratch, "gcc", &[&format!("-fuse-ld={linker}"), layout]);
            }));
        }
    }
    tests.extend([
        test!(musl_dynamic, Need::Tool("musl-gcc")),
        test!(musl_static, Need::Tool("musl-gcc")),
        test!(frame_pointers_kept),
        test!(no_eh_frame_header),
        test!(debug_frame_only, Need::Tool("readelf")),
        test!(stripped_functions_add_up, Need::Tool("strip")),
    ]);
    recording_tests(tests)
}

#[track_caller]
fn check_split(scratch: &Scratch, compiler: &str, flags: &[&str]) {
    let build = Build::new(scratch, "split.c").compiler(compiler);
    let target = start(scratch, &build.flags(flags).compile(), &["700", "cued"]);
    let record = Record::new(scratch).rate("--frequency", "2999");
    assert_split(&record.attach_and_cue(&target).stacks);
}

fn musl_dynamic(scratch: &Scratch) {
    check_split(scratch, "musl-gcc", &[]);
}

fn musl_static(scratch: &Scratch) {
    check_split(scratch, "musl-gcc", &["-static"]);
}

fn frame_pointers_kept(scratch: &Scratch) {
    check_split(scratch, "gcc", &["-O0", "-fno-omit-frame-pointer"]);
}

fn no_eh_frame_header(scratch: &Scratch) {
    check_split(scratch, "gcc", &["-Wl,--no-eh-frame-hdr"]);
}

fn debug_frame_only(scratch: &Scratch) {
    check_split(scratch, "gcc", &["-fno-asynchronous-unwind-tables"]);
    let sections = scratch.run_tool("readelf", &["--sections", "split"]);
    assert!(sections.stdout.contains(".debug_frame"), "{sections}");
}

/// With no symbols a frame is named after its function's start, which `nm` knew before stripping.
fn stripped_functions_add_up(scratch: &Scratch) {
    let program = Build::new(scratch, "split.c").compile();
    let symbols = scratch.run_tool("nm", &["split"]).stdout;
    let frame_of = |name: &str| {
        let ending = format!(" T {name}");
        let address = symbols.lines().find_map(|line| line.strip_suffix(&ending));
        format!("[split+{:#x}]", hexadecimal(address.expect("nm lists it")))
    };
    scratch.run_tool("strip", &["split"]);

    let target = start(scratch, &program, &["700", "cued"]);
    let record = Record::new(scratch).rate("--frequency", "2999");
    let stacks = record.attach_and_cue(&target).stacks;
    stacks.assert_nearly_all("rooted", |stack| stack.root() == frame_of("_start"));
    for (name, percent) in [("half", 50.0), ("fifth", 20.0)] {
        stacks.assert_share(name, around(percent, 5.0), |stack| {
            stack.has_chain(&[&frame_of("main"), &frame_of("run_split"), &frame_of(name)])
        });
    }
}
