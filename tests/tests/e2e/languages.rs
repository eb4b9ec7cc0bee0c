//! Names and stacks of C, C++, Rust and Go, from symbol tables and from DWARF.

use sampler_tests::{Build, Need, Record, Scratch, Stacks, Test, test};

use crate::fixtures::{assert_chain, recording_tests, start, start_source};
use crate::health::assert_explained;

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(c_compiler_suffixes_are_dropped, Need::Tool("nm")),
        Test::new("go", [Need::Tool("go")], |scratch| go(scratch, &[])),
        test!(go_stack_growth_is_not_called_complete, Need::Tool("go")),
        Test::new("go_stripped", [Need::Tool("go")], |scratch| {
            go(scratch, &["-ldflags=-s -w"]);
        }),
        Test::new("go_stripped_pie", [Need::Tool("go")], |scratch| {
            go(scratch, &["-ldflags=-s -w", "-buildmode=pie"]);
        }),
    ];
    let rust_needs = [Need::Tool("rustc"), Need::Tool("nm")];
    for (source, level) in [("symbols", 0), ("dwarf", 2)] {
        tests.extend([
            Test::new(format!("cpp_{source}"), [Need::Tool("g++")], move |s| {
                cpp(s, level);
            }),
            Test::new(format!("rust_legacy_{source}"), rust_needs, move |s| {
                rust(s, level, "legacy", " _ZN7mangled");
            }),
            Test::new(format!("rust_v0_{source}"), rust_needs, move |s| {
                rust(s, level, "v0", " _RNv");
            }),
        ]);
    }
    recording_tests(tests)
}

fn record(scratch: &Scratch, build: Build) -> Stacks {
    let target = start(scratch, &build.compile(), &[]);
    Record::new(scratch).attach(&target).stacks
}

fn c_compiler_suffixes_are_dropped(scratch: &Scratch) {
    let build = Build::new(scratch, "languages/clones.c").flags(&["-O3", "-g0"]);
    assert_chain(&record(scratch, build), &["main", "scaled"]);
    let symbols = scratch.run_tool("nm", &["clones"]);
    assert!(symbols.stdout.contains("scaled.constprop"), "{symbols}");
}

fn cpp(scratch: &Scratch, debug_level: u8) {
    let build = Build::new(scratch, "languages/names.cpp").flags(&[&format!("-g{debug_level}")]);
    let stacks = record(scratch, build);
    assert_chain(&stacks, &["main", "geometry::Runner::operator()"]);
    let innermost = ["geometry::accumulate<double>", "geometry::Vector<double, 3>::operator+="];
    assert_chain(&stacks, &innermost);
    stacks.assert_nearly_all("the lambda is named within its function", |stack| {
        stack.frames.windows(3).any(|frames| {
            frames[0] == "geometry::Runner::operator()"
                && frames[1].starts_with("geometry::Runner::operator()")
                && frames[1].contains("lambda")
                && frames[2] == innermost[0]
        })
    });
}

fn rust(scratch: &Scratch, debug_level: u8, mangling: &str, symbol_prefix: &str) {
    let mut build = Build::new(scratch, "languages/mangled.rs");
    // A stable compiler has no name for its default, so `nm` confirms which one was used.
    if mangling == "v0" {
        build = build.flags(&["-Csymbol-mangling-version=v0"]);
    }
    let stacks = record(scratch, build.flags(&[&format!("-Cdebuginfo={debug_level}")]));
    let symbols = scratch.run_tool("nm", &["mangled"]).stdout;
    let is_mangled_so = |line: &str| line.contains("4turn") && line.contains(symbol_prefix);
    assert!(symbols.lines().any(is_mangled_so), "not {mangling} mangling");

    let method = match mangling {
        "v0" => "<mangled::engine::Piston>::compress",
        _ => "mangled::engine::Piston::compress",
    };
    let trait_method = "<mangled::engine::Piston as mangled::engine::Stroke>::stroke";
    assert_chain(&stacks, &["mangled::main", "mangled::engine::turn", trait_method, method]);
}

fn go(scratch: &Scratch, flags: &[&str]) {
    let build = Build::new(scratch, "languages/gopher.go").flags(flags);
    let stacks = record(scratch, build);
    // The rest is the runtime preempting the goroutine, partly on stacks of its own.
    stacks.assert_share("the goroutine's stack", 90.0..=100.0, |stack| {
        stack.root().starts_with("runtime.goexit")
            && stack.has_chain(&["main.labour", "main.feed", "main.(*mill).grind"])
    });
    let grinding = stacks.filter(|stack| stack.leaf() == "main.(*mill).grind");
    grinding.assert_nearly_all("the frameless leaf keeps its parent", |stack| {
        stack.has_chain(&["main.feed", "main.(*mill).grind"])
    });
    stacks.assert_share("complete", 97.0..=100.0, |stack| !stack.is_truncated());
}

fn go_stack_growth_is_not_called_complete(scratch: &Scratch) {
    let recording = Record::new(scratch).attach(&start_source(scratch, "languages/growing.go", &[]));
    let copying = recording.stacks.select("copying a stack", |stack| stack.has("runtime.copystack"));
    copying.assert_all("marked", |stack| stack.is_truncated() || stack.has("runtime.gcBgMarkWorker"));
    let cause = &recording.totals.run.health.truncations[0];
    assert!(cause.reason.contains("goroutine"), "{cause:#?}");
    assert_explained(&recording.outcome.stderr, &cause.reason, &cause.remedy);
}
