//! `sampler dump`, on programs that are stuck in known places.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::signal::Signal;
use sampler_tests::{
    Need, Process, Scratch, Test, read_text, run, sampler, target_source, test, text_of, tools, wait_until,
};
use serde_json::{Value, json};

use crate::agent::{User, start_agent};
use crate::fixtures::{recording_tests, start_split};

/// Debian's has no symbols.
const PYTHON: &str = "/usr/bin/python3";

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(the_odd_threads_come_first),
        test!(the_gils_holder_and_its_waiter_are_told),
        test!(a_stopped_process_has_its_stacks),
        test!(a_running_thread_has_its_stack),
        test!(the_agent_serves_stacks_and_no_variables),
    ];
    for version in ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"] {
        tests.push(Test::new(format!("variables_are_read_on_{version}"), [Need::Python(version)], move |scratch| {
            assert_variables(scratch, &tools::python(version))
        }));
    }
    recording_tests(tests)
}

fn dump(scratch: &Scratch, target: &Process, options: &[&str]) -> String {
    run(sampler(scratch).args(["dump", "--pid", &target.pid().to_string()]).args(options)).expect_status(0).stdout
}

fn as_json(scratch: &Scratch, target: &Process, options: &[&str]) -> Value {
    dump(scratch, target, &[options, &["-o", "dump.json"]].concat());
    serde_json::from_str(&read_text(scratch.join("dump.json"))).unwrap()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|each| each["name"] == name).unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

fn start_stuck(scratch: &Scratch, python: &Path) -> Process {
    let target = Process::ready(scratch.command(python).args(["-Wignore", text_of(&target_source("python/stuck.py"))]));
    wait_until("both threads are stuck", || {
        let text = dump(scratch, &target, &[]);
        text.contains("stuck.py:27  transfer:") && text.contains("stuck.py:34  audit:") && !text.contains("for the GIL")
    });
    target
}

fn the_odd_threads_come_first(scratch: &Scratch) {
    let target = start_stuck(scratch, PYTHON.as_ref());
    let text = dump(scratch, &target, &[]);
    let overview: Vec<_> = text.lines().take_while(|line| !line.is_empty()).collect();
    let row = |words: &str| {
        overview.iter().position(|line| line.contains(words)).unwrap_or_else(|| panic!("{words}: {text}"))
    };
    assert!(overview[0].starts_with("7 threads in pid ") && overview.len() <= 12, "{text}");
    assert!(row("transfer:  second.acquire()").max(row("audit:  first.acquire()")) < row("3 threads: idle-"), "{text}");
    assert!(overview[row("os.read(reader, 1)") - 1].ends_with("waiting for a pipe"), "{text}");
    assert!(row("No thread holds the GIL") > 0 && !text.contains("rent"), "{text}");

    let all = as_json(scratch, &target, &[]);
    let [parent, child] = &all["processes"].as_array().unwrap()[..] else { panic!("{all:#}") };
    assert_eq!(
        (&parent["pid"], &parent["rank"], &child["threads"][0]["wait"]),
        (&json!(target.pid()), &Value::Null, &json!("pipe"))
    );
    let thread = named(&parent["threads"], "audit");
    let frames = thread["frames"].as_array().unwrap();
    let mut kinds: Vec<_> = frames.iter().map(|frame| frame["kind"].as_str().unwrap()).collect();
    kinds.dedup();
    assert_eq!((kinds, &thread["wait"]), (vec!["native", "python", "native", "kernel"], &json!("lock")));
    let frame = named(&thread["frames"], "audit");
    assert!(
        frame["line"] == 34
            && frame["file"] == text_of(&target_source("python/stuck.py"))
            && frame.get("locals").is_none()
    );
    assert_eq!(as_json(scratch, &target, &["--no-inherit"])["processes"].as_array().unwrap().len(), 1);
}

fn the_gils_holder_and_its_waiter_are_told(scratch: &Scratch) {
    let target = start_stuck(scratch, PYTHON.as_ref());
    target.cue();
    wait_until("a thread waits for the GIL", || {
        let text = dump(scratch, &target, &[]);
        text.contains("waiting for the GIL") && text.contains("stuck.py:53  <module>")
    });
    let threads = as_json(scratch, &target, &[])["processes"][0]["threads"].take();
    let holders: Vec<_> = threads.as_array().unwrap().iter().filter(|thread| thread["holds_gil"] == true).collect();
    assert_eq!((holders, &named(&threads, "transfer")["wait"]), (vec![named(&threads, "MainThread")], &json!("lock")));
}

fn a_stopped_process_has_its_stacks(scratch: &Scratch) {
    let target = start_stuck(scratch, PYTHON.as_ref());
    target.signal(Signal::SIGSTOP);
    let is_stopped = || read_text(format!("/proc/{}/status", target.pid())).contains("T (stopped)");
    wait_until("it has stopped", is_stopped);
    let text = dump(scratch, &target, &["--locals"]);
    assert!(
        ["), stopped\n      stuck.py:27", "amount = 12", "number = 2"].iter().all(|words| text.contains(words)),
        "{text}"
    );
    assert!(is_stopped());
}

fn a_running_thread_has_its_stack(scratch: &Scratch) {
    let threads = as_json(scratch, &start_split(scratch), &[])["processes"][0]["threads"].take();
    // On a busy machine it may be waiting for its turn.
    assert!(threads[0]["wait"].is_null() || threads[0]["wait"] == "cpu", "{threads:#}");
    assert!(
        threads[0]["frames"][0]["name"] == "_start" && named(&threads[0]["frames"], "run_split")["kind"] == "native"
    );
}

fn the_agent_serves_stacks_and_no_variables(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let pid = target.pid().to_string();
    assert!(user.sampler(&["dump", "--pid", &pid]).expect_status(0).stdout.contains("run_split"));
    user.sampler(&["dump", "--pid", &pid, "--locals"]).expect_status(1).assert_message("error", &["--locals", "sudo"]);
    User::second(scratch).sampler(&["dump", "--pid", &pid]).expect_status(1).assert_message("error", &["another user"]);
}

fn assert_variables(scratch: &Scratch, python: &Path) {
    let target = start_stuck(scratch, python);
    let threads = as_json(scratch, &target, &["--locals"])["processes"][0]["threads"].take();
    let locals = |thread: &str, function| &named(&named(&threads, thread)["frames"], function)["locals"];
    let expected = json!({
        "amount": "12",
        "memo": "'rent'",
        "account": "<Account>",
        "numbers": "[0, -7, 1180591620717411303424, -1180591620717411303424, 2.5, True, … 1 more]",
        "table": "{'a': (1,), 'b': [<list of 1>], 3: b'\\x00z'}",
        "long": format!("'{}…'", "é".repeat(60)),
        "huge": "<int>",
        "kinds": "<set of 2>",
        "captured": "'it\\'s\\n'",
    });
    assert_eq!(*locals("transfer", "transfer"), expected);
    // Threads with one stack each have their own.
    assert_eq!([0, 1, 2].map(|number| &locals(&format!("idle-{number}"), "idle")["number"]), ["0", "1", "2"]);
    assert_eq!(scratch.join("dump.json").metadata().unwrap().mode() & 0o077, 0);
}
