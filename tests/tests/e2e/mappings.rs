//! Code that changes under a running process, in memory or on disk.

use std::fs;

use sampler_tests::{Build, Record, Scratch, Test, test};

use crate::fixtures::{around, assert_chain, assert_worker, build_worker, recording_tests, start, start_source};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(another_library_at_the_same_address),
        test!(deleted_before_the_attach),
        test!(replaced_before_the_attach),
        test!(deleted_and_ended_during_the_recording),
        test!(one_path_holds_two_programs_in_turn),
    ])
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
