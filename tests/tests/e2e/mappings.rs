//! Code that changes under a running process, in memory or on disk.

use std::fs;

use sampler_tests::{Build, Record, Recording, Scratch, Test, test, text_of};

use crate::fixtures::{around, assert_chain, assert_worker, build_worker, recording_tests, start, start_source};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(another_library_at_the_same_address),
        test!(deleted_before_the_attach),
        test!(replaced_before_the_attach),
        test!(deleted_and_ended_during_the_recording),
        test!(one_path_holds_two_programs_in_turn),
        test!(other_code_at_a_files_address_does_not_get_its_name),
    ];
    // Without a segment of its own, the code starts with the file's header.
    let (apart, together) = ("separate-code", "noseparate-code");
    for (when, how, what, layout) in [
        ("before", "mremap", "program", apart),
        ("before", "mremap", "library", together),
        ("before", "mremap", "part", apart),
        ("before", "mremap", "everything", apart),
        ("before", "memfd", "program", together),
        ("after", "mremap", "program", apart),
        ("after", "overwrite", "program", apart),
        ("after", "memfd", "library", apart),
    ] {
        tests.push(Test::new(format!("{what}_moved_by_{how}_{when}_the_attach"), [], move |scratch| {
            let recording = record_moved_text(scratch, layout, &[when, how, what, "800"]);
            recording.stacks.assert_share("whole and named", 95.0..=100.0, |stack| {
                stack.root() == "_start" && stack.has_chain(&["main", "outer", "through_library", "middle", "leaf"])
            });
            let health = &recording.totals.run.health;
            assert!(health.walked_in_kernel > health.taken / 2, "{health:#?}");
        }));
    }
    recording_tests(tests)
}

fn record_moved_text(scratch: &Scratch, layout: &str, arguments: &[&str]) -> Recording {
    let build = |name| Build::new(scratch, "processes/moved_text.c").flags(&["-z", layout]).output(name);
    let mover = build("mover.so").shared().flags(&["-DMOVER"]).compile();
    let library = build("library.so").shared().flags(&["-DLIBRARY"]).compile();
    let program = build("program").flags(&[text_of(&mover), text_of(&library), "-z", "now"]).compile();
    Record::new(scratch).attach_and_cue(&start(scratch, &program, arguments))
}

fn other_code_at_a_files_address_does_not_get_its_name(scratch: &Scratch) {
    // Nothing reports an `mremap`, so it is found a moment late.
    for (when, how, least) in [("before", "mremap", 95.0), ("after", "overwrite", 95.0), ("after", "mremap", 75.0)] {
        let stacks = record_moved_text(scratch, "separate-code", &[when, how, "other", "1000"]).stacks;
        stacks.assert_share("unnamed, below its true callers", least..=100.0, |stack| {
            stack.has_chain(&["main", "outer", "through_library", "middle"]) && stack.leaf().starts_with("[anon+")
        });
        stacks.assert_share("the file's name", 0.0..=100.0 - least, |stack| stack.has("leaf"));
    }
}

fn another_library_at_the_same_address(scratch: &Scratch) {
    let plugins = [("first", 200), ("second", 600)];
    for (name, padding) in plugins {
        Build::new(scratch, "processes/plugin.c")
            .shared()
            .flags(&[&format!("-DWORK={name}_work"), &format!("-DPADDING={padding}")])
            .output(&format!("{name}.so"))
            .compile();
    }
    let libraries = ["./first.so", "./second.so"];
    let target = start_source(scratch, "processes/plugin_host.c", &libraries);
    let stacks = Record::new(scratch).attach_and_cue(&target).stacks;
    target.finish().expect_status(0);

    stacks.assert_nearly_all("complete", |stack| stack.root() == "_start");
    for (name, _) in plugins {
        let (user, work) = (format!("use_{name}"), format!("{name}_work"));
        stacks.assert_share(&work, around(50.0, 8.0), |stack| stack.has(&work));
        let working = stacks.filter(|stack| stack.has(&work));
        working.assert_all("in its own turn", |stack| stack.has_in_order(&["main", &user, "plugin_entry", &work]));
    }
}

fn deleted_before_the_attach(scratch: &Scratch) {
    let program = build_worker(scratch, "original");
    let target = start(scratch, &program, &["1e9"]);
    fs::remove_file(program).unwrap();
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["main", "original_work"]);
}

fn replaced_before_the_attach(scratch: &Scratch) {
    let program = build_worker(scratch, "original");
    let target = start(scratch, &program, &["1e9"]);
    fs::rename(build_worker(scratch, "upgrade"), program).unwrap();
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["main", "original_work"]);
}

fn deleted_and_ended_during_the_recording(scratch: &Scratch) {
    build_worker(scratch, "fleeting");
    let script = "./fleeting 400 | { read ready; rm fleeting; }";
    let stacks = Record::new(scratch).launch(["sh", "-c", script]).stacks;
    assert_worker(&stacks, "fleeting");
}

fn one_path_holds_two_programs_in_turn(scratch: &Scratch) {
    build_worker(scratch, "old");
    build_worker(scratch, "new");
    let script = "mv old program; ./program 400; mv new program; ./program 400";
    let stacks = Record::new(scratch).launch(["sh", "-c", script]).stacks;
    for work in ["old_work", "new_work"] {
        stacks.assert_share(work, around(50.0, 10.0), |stack| {
            stack.root() == "_start" && stack.has_chain(&["main", work])
        });
    }
}
