//! Threads have the names that `threading` gives them. Each runs a function that tells which it is.

use sampler_tests::{Need, Scratch, Stacks, Test, text_of};

use super::interpreter::{Python, on_each, record, script};
use super::stack::PythonStack;

pub fn tests() -> Vec<Test> {
    let mut tests = on_each(Python::every_version(), "thread_names", launched);
    tests.extend(on_each(Python::each_frame_design(), "blocked_thread_names", blocked));
    tests.push(Python::debian().test("thread_names_in_namespace", in_namespace).needing(&[Need::Tool("unshare")]));
    tests
}

fn launched(scratch: &Scratch, python: &Python) {
    let command = [python.executable.clone(), script("named_threads.py")];
    assert_named(&record(scratch).args(&["--threads"]).launch(command).stacks);
}

/// The process knows its threads by other ids than the profiler does.
fn in_namespace(scratch: &Scratch, python: &Python) {
    let file = script("named_threads.py");
    let command = ["unshare", "--pid", "--fork", text_of(&python.executable), text_of(&file)];
    assert_named(&record(scratch).args(&["--threads"]).launch(command).stacks);
}

#[track_caller]
fn assert_named(stacks: &Stacks) {
    let long_name = "größer als die fünfzehn Bytes";
    for (function, name) in [("ingest", "ingest"), ("long_name", long_name), ("in_child", "forked")] {
        stacks.select(function, |stack| stack.is_below(function)).assert_all(name, |stack| stack.root() == name);
    }
    // On a crowded machine, one of these may end before the profiler has had its turn.
    for (function, name) in [("even_job", "even"), ("odd_job", "odd"), ("after_renaming", "second name")] {
        let own = stacks.select(function, |stack| stack.is_below(function));
        own.assert_share(name, 80.0..=100.0, |stack| stack.root() == name);
    }
    stacks.assert_none("with another thread's name", |stack| {
        stack.is_below("even_job") && stack.root() == "odd" || stack.is_below("odd_job") && stack.root() == "even"
    });
}

fn blocked(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "idle_threads.py");
    let stacks = record(scratch).args(&["--threads", "--mode", "wall"]).seconds(0.3).attach(&target).stacks;
    for (function, name) in [("watch", "watchdog"), ("query", "database_0"), ("main", "MainThread")] {
        stacks.select(function, |stack| stack.is_below(function)).assert_all(name, |stack| stack.root() == name);
    }
}
