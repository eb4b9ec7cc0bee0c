//! Python frames in waits: those walked in the scheduler, and those of threads that never wake.

use sampler_tests::{Scratch, Test};

use super::interpreter::{Python, on_each, record};
use super::stack::PythonStack;
use crate::fixtures::around;

pub fn tests() -> Vec<Test> {
    let tests = [
        on_each([Python::debian(), Python::conda("3.14")], "wall_shares", wall_shares),
        on_each(Python::every_version(), "blocked_threads", blocked_threads),
    ];
    tests.into_iter().flatten().collect()
}

fn wall_shares(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "wall.py");
    let stacks = record(scratch).args(&["--mode", "wall"]).seconds(3.0).attach(&target).stacks;
    let stacks = stacks.select("the main thread", |stack| stack.is_below("main"));
    for (name, percent) in [("compute", 30.0), ("take_a_nap", 50.0), ("wait_for_lock", 20.0)] {
        stacks.assert_share(name, around(percent, 3.0), |stack| stack.calls().starts_with(&["<module>", "main", name]));
    }
}

fn blocked_threads(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "blocked.py");
    let stacks = record(scratch).args(&["--mode", "off-cpu"]).seconds(0.3).attach(&target).stacks;
    for calls in [["<module>", "listener"], ["sleeper", "sort_key"]] {
        stacks.assert_share(calls[1], around(50.0, 3.0), |stack| {
            stack.calls() == calls && stack.is_in_kernel() && !stack.is_truncated()
        });
    }
}
