//! Whatever runs has its own stack: threads, forks, interpreters, generators, tasks, greenlets.

use sampler_tests::{Scratch, Test};

use super::interpreter::{Python, on_each, record, record_briefly};
use super::stack::{PythonStack, assert_complete, assert_share_ending};

pub fn tests() -> Vec<Test> {
    let since_3_14 = ["3.14", "3.14t", "3.15"].map(Python::conda);
    let tests = [
        on_each(Python::every_version(), "threads", threads),
        on_each(Python::each_frame_design(), "forked_pool", forked_pool),
        on_each(Python::every_version(), "subinterpreter", subinterpreter),
        on_each(since_3_14, "isolated_interpreters", isolated_interpreters),
        on_each(Python::every_version(), "generators", generators),
        on_each(Python::each_frame_design(), "asyncio", asyncio),
        on_each([Python::with_packages()], "greenlets", greenlets),
    ];
    tests.into_iter().flatten().collect()
}

/// The kernel's name for each thread is the evidence of whose Python stack it should have.
fn threads(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let target = python.start(scratch, "threads.py");
    let stacks = record(scratch).args(&["--threads"]).attach(&target).stacks;
    assert_complete(&stacks);

    let threads = ["holder", "left", "right"];
    for thread in threads {
        let own = stacks.select(thread, |stack| stack.root() == thread);
        own.assert_nearly_all("in its own function", |stack| {
            let calls = stack.calls();
            calls.first().is_some_and(|root| root.ends_with("_bootstrap")) && calls.get(3) == Some(&thread)
        });
        own.assert_none("in another thread's function", |stack| {
            let mut others = threads.iter().filter(|other| **other != thread);
            stack.is_below("<module>") || others.any(|other| stack.is_below(other))
        });
    }
    for thread in ["left", "right"] {
        stacks.assert_at_least("without the GIL", 50, |stack| {
            stack.is_below(thread) && stack.leaf() == "burn_without_gil"
        });
    }
}

fn forked_pool(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "pool.py");
    let stacks = record(scratch).attach_and_cue(&target).stacks;
    assert_complete(&stacks);

    // The tasks use 0.4 s of CPU, which is 800 samples. Forking and exiting take the rest.
    let in_tasks = stacks.filter(|stack| stack.is_below("spin_for"));
    in_tasks.assert_at_least("in the workers' tasks", 600, |_| true);
    for (task, percent) in [("crunch", 75.0), ("grind", 25.0)] {
        in_tasks.assert_share(task, percent - 5.0..=percent + 5.0, |stack| {
            let calls = stack.calls();
            let mut chains = calls.windows(3);
            chains.any(|chain| chain == ["worker", task, "spin_for"])
        });
    }
}

fn subinterpreter(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let target = python.start(scratch, "subinterpreter.py");
    let stacks = record_briefly(scratch).attach(&target).stacks;
    assert_complete(&stacks);

    let host = "host (subinterpreter.py)";
    let guest = stacks.select("in spin", |stack| stack.is_below("spin"));
    stacks.assert_nearly_all("in the guest", |stack| stack.is_below("guest"));
    guest.assert_nearly_all("both interpreters, with C between them", |stack| {
        stack.calls() == ["<module>", "host", "<module>", "guest", "spin"]
            && stack.has_in_order(&[host, "run_in_subinterpreter", "<module> (<string>)"])
    });
}

fn isolated_interpreters(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "isolated_interpreters.py");
    let stacks = record_briefly(scratch).attach(&target).stacks;
    assert_complete(&stacks);
    stacks.assert_nearly_all("in a guest", |stack| stack.is_below("spin"));

    for (host, guest) in [("host_east", "guest_east"), ("host_west", "guest_west")] {
        let own = stacks.select(guest, |stack| stack.is_below(guest));
        // The two scripts differ and have one name, so each gets its hash.
        own.assert_nearly_all("below its own host", |stack| {
            matches!(stack.calls()[..], [.., caller, "enter", "Interpreter.exec", script, callee, "spin"]
                if [caller, callee] == [host, guest] && script.starts_with("<module> [#"))
        });
    }
}

/// A generator's parent is whoever resumed it last, not whoever made it.
fn generators(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "generators.py");
    let stacks = record_briefly(scratch).attach(&target).stacks;
    assert_complete(&stacks);

    let chains = ["by_loop", "by_builtin"].map(|by| ["<module>", by, "relay", "produce", "spin_for"]);
    stacks.assert_nearly_all("a true chain", |stack| chains.iter().any(|chain| stack.calls().starts_with(chain)));
    for chain in chains {
        stacks.assert_share(chain[1], 45.0..=55.0, |stack| stack.calls().starts_with(&chain));
    }
}

fn asyncio(scratch: &Scratch, python: &Python) {
    let handle = if python.has_qualified_names() { "Handle._run" } else { "_run" };
    let target = python.start(scratch, "tasks.py");
    let stacks = record(scratch).attach(&target).stacks;
    assert_complete(&stacks);
    stacks.assert_none("in a waiting task", |stack| stack.is_below("idle") || stack.is_below("main"));
    stacks.assert_nearly_all("below the event loop", |stack| stack.calls().starts_with(&["<module>", "run"]));

    let working = stacks.select("in spin", |stack| stack.is_below("spin"));
    assert_share_ending(&working, 75.0, &[handle, "serve", "handle", "spin_for", "spin"]);
    assert_share_ending(&working, 25.0, &[handle, "poll", "spin_for", "spin"]);
}

/// As in a traceback, a greenlet's Python stack starts at its own function.
fn greenlets(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "greenlets.py");
    let stacks = record(scratch).attach(&target).stacks;
    stacks.assert_nearly_all("in one greenlet", |stack| {
        matches!(stack.calls()[..], ["ping" | "pong"] | ["ping" | "pong", "spin"])
    });
    assert_share_ending(&stacks, 75.0, &["ping", "spin"]);
    assert_share_ending(&stacks, 25.0, &["pong", "spin"]);
}
