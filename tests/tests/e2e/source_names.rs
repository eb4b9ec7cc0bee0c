//! Frames have their authors' names, whatever the compiler and the linker made of them.

use sampler_tests::{Build, Need, Record, Scratch, Stack, Stacks, Test, test};

use crate::fixtures::{around, assert_chain, recording_tests, start};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(templates_read_as_in_cxxfilt, Need::Tool("c++filt"), Need::Tool("nm")),
        test!(folded_code_without_debug_data, Need::Tool("ld.lld")),
    ];
    for (linker, tool) in [("lld", "ld.lld"), ("gold", "ld.gold"), ("mold", "ld.mold")] {
        tests.push(Test::new(format!("folded_by_{linker}"), [Need::Tool(tool)], move |s| folded_code(s, linker)));
    }
    for (source, flag, program) in [("symbols", "-g0", "MAIN__"), ("dwarf", "-g", "weather")] {
        tests.extend([
            Test::new(format!("openmp_{source}"), [], move |s| openmp(s, flag)),
            Test::new(format!("fortran_{source}"), [Need::Tool("gfortran")], move |s| fortran(s, flag, program)),
        ]);
    }
    recording_tests(tests.into_iter().map(|test| test.needing(&[Need::Tool("g++")])))
}

fn record(scratch: &Scratch, build: Build) -> Stacks {
    // OpenMP's threads would otherwise spin while they wait for each other.
    let target = start(scratch, "env".as_ref(), &["OMP_WAIT_POLICY=passive", build.compile().to_str().unwrap()]);
    Record::new(scratch).attach(&target).stacks
}

fn templates_read_as_in_cxxfilt(scratch: &Scratch) {
    let stacks = record(scratch, Build::new(scratch, "languages/templates.cpp").flags(&["-fno-inline"]));
    let symbols = scratch.run_tool("nm", &["templates"]).stdout;
    for prefix in ["_ZSt4swap", "_Z6crunch"] {
        let symbol = symbols.split_whitespace().find(|word| word.starts_with(prefix)).unwrap();
        let name = scratch.run_tool("c++filt", &["--no-params", symbol.split('.').next().unwrap()]).stdout;
        stacks.assert_share(&name, around(50.0, 10.0), |stack| stack.has_chain(&["main", name.trim_end()]));
    }
}

fn record_folded(scratch: &Scratch, linker: &str, debug_flag: &str) -> Stacks {
    let flags = ["-ffunction-sections", &format!("-fuse-ld={linker}"), "-Wl,--icf=all", debug_flag];
    record(scratch, Build::new(scratch, "languages/folded.cpp").flags(&flags))
}

fn shows_sharing(stack: &Stack) -> bool {
    stack.leaf() == "sum_fees | sum_orders | sum_refunds | 1 more"
}

fn folded_code(scratch: &Scratch, linker: &str) {
    let stacks = record_folded(scratch, linker, "-g");
    for [caller, callee] in [["bill", "sum_orders"], ["repay", "sum_refunds"], ["charge", "sum_fees"]] {
        let calls = stacks.select(caller, |stack| stack.has(caller));
        calls.assert_share(callee, 97.0..=100.0, |stack| stack.has_chain(&[caller, callee]));
    }
    let calls = stacks.select("by_pointer", |stack| stack.has("by_pointer"));
    calls.assert_share("no call site tells", 97.0..=100.0, shows_sharing);
}

fn folded_code_without_debug_data(scratch: &Scratch) {
    record_folded(scratch, "lld", "-g0").assert_nearly_all("all four callers", shows_sharing);
}

fn openmp(scratch: &Scratch, debug_flag: &str) {
    let stacks = record(scratch, Build::new(scratch, "languages/regions.cpp").flags(&["-fopenmp", debug_flag]));
    for (number, percent) in [(0, 75.0), (1, 25.0)] {
        let region = format!("grid::solve [OpenMP region {number}]");
        stacks.assert_share(&region, around(percent, 8.0), |stack| stack.has(&region));
    }
    stacks.assert_none("recursion", |stack| stack.frames.iter().filter(|frame| *frame == "grid::solve").count() > 1);
}

fn fortran(scratch: &Scratch, debug_flag: &str, program: &str) {
    let build = Build::new(scratch, "languages/weather.f90").compiler("gfortran").flags(&["-O0", debug_flag]);
    assert_chain(&record(scratch, build), &["main", program, "one_day", "physics::step", "settle"]);
}
