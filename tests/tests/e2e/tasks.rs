//! asyncio's tasks and an event loop's stalls, against what the programs measure of themselves.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sampler_tests::{Need, Process, Record, Scratch, Stack, Stacks, Test, run, sampler, target_source, test, tools};
use serde_json::Value;

use crate::agent::{User, start_agent};
use crate::fixtures::{around, own_figures, recording_tests};

const VERSIONS: [&str; 8] = ["debian", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
/// Debian's Python, with FastAPI, uvicorn and uvloop.
const WEB: &str = "web";

pub fn tests() -> Vec<Test> {
    let on = |name: &str, version: &'static str, check: fn(&Scratch, &str, &str), argument: &'static str| {
        let need = match version {
            "debian" => None,
            WEB => Some(Need::Other("the web frameworks", || tools::folder().join("web/bin/python").exists())),
            _ => Some(Need::Python(version)),
        };
        Test::new(format!("{name}_on_{version}"), need, move |scratch| check(scratch, version, argument))
    };
    let mut tests = vec![
        on("awaits_have_their_times_with_uvloop", WEB, assert_awaits, "uvloop"),
        on("tasks_in_python_have_their_times", "debian", assert_awaits, "python"),
        on("stalls_have_their_times_with_uvloop", WEB, assert_stalls, "0.02 uvloop"),
        on("the_limit_for_stalls_can_be_raised", "debian", assert_stalls, "0.2"),
        on("a_service_is_explained_with_asyncio", WEB, assert_service, "asyncio"),
        on("a_service_is_explained_with_uvloop", WEB, assert_service, "uvloop"),
        on("a_circle_of_generators_ends", "debian", assert_damage_is_bounded, ""),
        on("a_damaged_list_is_told", "3.15", assert_damage_is_bounded, ""),
        test!(an_eager_step_counts_once, Need::Python("3.15")),
        test!(the_agent_reads_a_users_tasks),
        test!(a_target_without_tasks_is_told_so),
    ];
    for version in VERSIONS {
        tests.push(on("awaits_have_their_times", version, assert_awaits, ""));
    }
    for version in VERSIONS.into_iter().filter(|&version| version != "3.10") {
        tests.push(on("a_task_is_below_the_frame_of_its_group", version, assert_groups, ""));
    }
    for version in ["3.10", "3.13", "3.14"] {
        tests.push(on("foreign_coroutines_cost_no_other_task", version, assert_foreign_coroutines, ""));
    }
    for version in ["debian", "3.13", "3.15"] {
        tests.push(on("stalls_have_their_times", version, assert_stalls, "0.02"));
        tests.push(on("no_chain_is_impossible", version, assert_no_chain_is_impossible, ""));
        tests.push(on("a_crowd_is_counted_and_listed", version, assert_crowd, "10000"));
    }
    recording_tests(tests)
}

fn start(scratch: &Scratch, version: &str, source: &str, arguments: &str) -> Process {
    let python = match version {
        "debian" => PathBuf::from("/usr/bin/python3"),
        WEB => tools::folder().join("web/bin/python"),
        _ => tools::python(version),
    };
    Process::ready(scratch.command(python).arg(target_source(source)).args(arguments.split_whitespace()))
}

/// At the default rates.
fn record<'a>(scratch: &'a Scratch, mode: &str) -> Record<'a> {
    Record::new(scratch).rate("--mode", mode).args(&["-o", "run.pb.gz"])
}

fn report(scratch: &Scratch, options: &str) -> String {
    run(sampler(scratch).args(["report", "run.pb.gz"]).args(options.split(' '))).expect_status(0).stdout
}

fn stacks(scratch: &Scratch, options: &str) -> Stacks {
    Stacks::parse(&report(scratch, &format!("{options} -o -")))
}

fn has(stack: &Stack, function: &str) -> bool {
    stack.mentions(&format!("{function} ("))
}

#[track_caller]
fn assert_near(what: &str, found: f64, truth: f64, tolerance: f64) {
    assert!((found / truth - 1.0).abs() <= tolerance, "{what}: {found}, and in truth {truth}");
}

fn assert_awaits(scratch: &Scratch, version: &str, argument: &str) {
    let target = start(scratch, version, "python/awaiting.py", argument);
    let all = record(scratch, "tasks").attach_and_cue(&target).stacks;
    let stdout = target.finish().stdout;
    let truths = own_figures(stdout.trim_start_matches("ready\n"));
    let parents = ["by_gather", "by_gather", "by_await", "by_group", "by_wait_for", "by_generator"];
    assert_eq!(truths.len(), parents.len());
    for ((name, truth), parent) in truths.into_iter().zip(parents) {
        let frames = ["main", parent, name].map(|function| format!("{function} (awaiting.py)"));
        let own = all.filter(|stack| stack.has(&frames[2]));
        assert_near(name, own.total() as f64, truth, 0.15);
        own.assert_share("below its parent", 95.0..=100.0, |stack| {
            stack.has_in_order(&frames.each_ref().map(String::as_str))
        });
    }
    all.assert_none("a task below what its parent does meanwhile", |stack| {
        has(stack, "elsewhere") && has(stack, "grouped")
    });
    let chosen = stacks(scratch, "--where task=chosen --lines");
    chosen.assert_share("the line", 90.0..=100.0, |stack| {
        stack.has_in_order(&["by_await (awaiting.py:63)", "awaited (awaiting.py:27)"])
    });
    let by_wait = stacks(scratch, "--by wait");
    by_wait.select("compute", |stack| has(stack, "compute")).assert_all("running", |stack| stack.has("[no wait]"));
    let gathering = by_wait.select("the parent", |stack| stack.leaf() == "by_gather (awaiting.py)");
    gathering.assert_share("waiting for tasks", 90.0..=100.0, |stack| stack.has("[wait=task]"));
}

fn assert_groups(scratch: &Scratch, version: &str, _: &str) {
    let target = start(scratch, version, "python/groups.py", "");
    let all = record(scratch, "tasks").seconds(0.3).attach(&target).stacks;
    let mut callers = BTreeSet::new();
    for stack in all.iter().filter(|stack| has(stack, "member")) {
        let names = stack.frames.iter().filter_map(|frame| frame.strip_suffix(" (groups.py)"));
        callers.insert(Vec::from_iter(names).join(";"));
    }
    let expected = ["nested;nested", "outer;in_attribute", "outer;in_cell", "outer;while_running"];
    assert_eq!(Vec::from_iter(callers), expected.map(|chain| format!("main;{chain};member")));
}

/// A task's layout is learned from whichever is read first, and that differs from process to process.
fn assert_foreign_coroutines(scratch: &Scratch, version: &str, _: &str) {
    for _ in 0..4 {
        let target = start(scratch, version, "python/foreign_tasks.py", "");
        let all = record(scratch, "tasks").seconds(0.2).attach(&target).stacks;
        all.assert_share("the main task, of 21", around(100.0 / 21.0, 0.1), |stack| has(stack, "main"));
    }
}

fn assert_no_chain_is_impossible(scratch: &Scratch, version: &str, _: &str) {
    let target = start(scratch, version, "python/restless_tasks.py", "");
    record(scratch, "tasks").args(&["-F", "2000"]).seconds(2.0).attach(&target);
    let all = stacks(scratch, "--by task --by wait --lines");
    let is_of = |stack: &Stack, side, line| stack.mentions(side) || stack.mentions(line);
    all.assert_none("both sides", |stack| {
        is_of(stack, "left", "restless_tasks.py:45)") && is_of(stack, "right", "restless_tasks.py:46)")
    });
    let main = all.filter(|stack| stack.has("[task=Task-1]"));
    assert_near("the main task", main.total() as f64, 2e6, 0.15);
    for line in ["restless_tasks.py:45)", "restless_tasks.py:46)"] {
        main.assert_share(line, around(50.0, 15.0), |stack| stack.mentions(line));
    }
    let bystander = all.select("the task that only sleeps", |stack| stack.has("[task=bystander]"));
    assert_near("its time", bystander.total() as f64, 2e6, 0.15);
    bystander.assert_all("whole", |stack| has(stack, "through") && stack.leaf().starts_with("sleep "));
    let totals: Value = serde_json::from_str(&report(scratch, "--format totals.json")).unwrap();
    let is_cut = |stack: &Stack| stack.leaf().starts_with("main ") && !stack.has("[no wait]");
    assert!(totals["run"]["health"]["discarded_chains"].as_u64().unwrap() > 0 || main.count(is_cut) == 0, "{totals:#}");
}

fn assert_crowd(scratch: &Scratch, version: &str, count: &str) {
    let target = start(scratch, version, "python/many_tasks.py", count);
    // So many tasks are read only some ten times a second, and less often at first. One task's shares need 200 readings.
    let all = record(scratch, "tasks").seconds(18.0).attach(&target).stacks;
    let totals: Value = serde_json::from_str(&report(scratch, "--format totals.json")).unwrap();
    let each = 1e6 * totals["run"]["sampled_seconds"].as_f64().unwrap();
    for (name, tasks) in [("connection", count.parse().unwrap()), ("deadlocked", 2.0), ("in_turns", 1.0)] {
        assert_near(name, all.count(|stack| has(stack, name)) as f64, tasks * each, 0.1);
    }
    let in_turns = all.select("the one that takes turns", |stack| has(stack, "in_turns"));
    in_turns.assert_share("the long phase", around(75.0, 20.0), |stack| has(stack, "long_phase"));

    let dump = |more: &[&str]| {
        run(sampler(scratch).args(["dump", "--pid", &target.pid().to_string()]).args(more)).expect_status(0)
    };
    let text = dump(&[]).stdout;
    let overview: Vec<_> = text.lines().take_while(|line| !line.is_empty()).collect();
    let has_line = |words| overview.iter().any(|line| line.contains(words));
    assert!(
        overview.len() < 20 && has_line("10004 asyncio tasks") && has_line("deadlocked:  await tasks[other]"),
        "{text}"
    );
    dump(&["-o", "dump.json"]);
    let dumped: Value = serde_json::from_str(&sampler_tests::read_text(scratch.join("dump.json"))).unwrap();
    let tasks = dumped["processes"][0]["tasks"].as_array().unwrap();
    for (name, parent, root) in [("one", "other", "deadlocked"), ("turns", "Task-1", "in_turns")] {
        let task = tasks.iter().find(|task| task["name"] == name).unwrap();
        assert!(task["awaited_by"] == parent && task["frames"][0]["name"] == root, "{task:#}");
    }
}

fn assert_damage_is_bounded(scratch: &Scratch, version: &str, _: &str) {
    let target = start(scratch, version, "python/damaged_tasks.py", "");
    let recording = record(scratch, "tasks").seconds(0.5).attach(&target);
    if version == "debian" {
        let looped = recording.stacks.filter(|stack| has(stack, "looped"));
        looped.assert_all("with one generator", |stack| stack.user_frames().len() == 2 && has(stack, "steps"));
    } else {
        recording.outcome.assert_message("warning", &["could not all be read"]);
        run(sampler(scratch).args(["dump", "--pid", &target.pid().to_string()])).assert_message("warning", &["tasks"]);
    }
}

fn assert_stalls(scratch: &Scratch, version: &str, arguments: &str) {
    let target = start(scratch, version, "python/stalling.py", arguments);
    let limit: &[&str] = if arguments == "0.2" { &["--stall", "200ms"] } else { &[] };
    let summary = record(scratch, "wall").args(limit).attach_and_cue(&target).outcome.stderr;
    let stdout = target.finish().stdout;
    let [(_, count), (_, sum), (_, longest)] = own_figures(stdout.trim_start_matches("ready\n"))[..] else {
        panic!("{stdout}")
    };
    let totals: Value = serde_json::from_str(&report(scratch, "--format totals.json")).unwrap();
    let found = totals["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "loop_stall");
    let found = found.unwrap_or_else(|| panic!("{summary}"));
    for (key, truth) in [("count", count), ("seconds", sum), ("longest_seconds", longest)] {
        assert_near(key, found[key].as_f64().unwrap(), truth, 0.1);
    }
    assert!(summary.contains("stalled the event loop") && found["name"] == "block" && found["line"] == 29, "{summary}");
    let stalled = stacks(scratch, "--show loop-stall");
    assert_near("the stacks", stalled.total() as f64, 1e6 * sum, 0.1);
    stalled.assert_share("in a timed callback", 97.0..=100.0, |stack| has(stack, "timed"));
}

fn assert_service(scratch: &Scratch, version: &str, library: &str) {
    let target = start(scratch, version, "python/service.py", library);
    let first_screen = |mode| {
        let summary = record(scratch, mode).args(&["--no-inherit"]).seconds(2.5).attach(&target).outcome.stderr;
        assert!(summary.lines().count() <= 24, "{summary}");
        summary
    };
    let summary = first_screen("wall");
    let stall = summary.lines().find(|line| line.contains("stalled the event loop"));
    assert!(stall.is_some_and(|line| line.ends_with("at service.py:21  legacy_lookup.")), "{summary}");
    assert!(summary.contains("--mode tasks"), "{summary}");
    let summary = first_screen("tasks");
    let first = summary.lines().skip_while(|line| !line.starts_with("The costliest")).nth(1);
    assert!(first.is_some_and(|line| line.contains("service.py:25  slow_auth, awaiting")), "{summary}");
}

fn an_eager_step_counts_once(scratch: &Scratch) {
    let code = "import asyncio, time
async def child(): time.sleep(0.5)
async def main(): await asyncio.Task(child(), eager_start=True, loop=asyncio.get_running_loop())
asyncio.run(main())";
    let all = record(scratch, "tasks").launch([tools::python("3.15"), "-c".into(), code.into()]).stacks;
    assert_near("the step", all.count(|stack| has(stack, "child")) as f64, 5e5, 0.15);
}

fn the_agent_reads_a_users_tasks(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let code = "import asyncio\nasync def nap():\n    print('ready', flush=True)\n    await asyncio.sleep(99)\nasyncio.run(nap())";
    let target = user.start("/usr/bin/python3".as_ref(), &["-c", code]);
    let pid = target.pid().to_string();
    let dump = user.sampler(&["dump", "--pid", &pid]).expect_status(0).stdout;
    assert!(dump.contains("task Task-1, awaiting"), "{dump}");
    let folded = user.sampler(&["--mode", "tasks", "--pid", &pid, "-d", "1", "-o", "-"]).expect_status(0).stdout;
    assert_near("the nap", Stacks::parse(&folded).count(|stack| has(stack, "nap")) as f64, 1e6, 0.15);
}

fn a_target_without_tasks_is_told_so(scratch: &Scratch) {
    let outcome = run(sampler(scratch).args(["--mode", "tasks", "--", "/usr/bin/python3", "-c", "import asyncio"]));
    outcome.assert_message("warning", &["no tasks", "--mode wall"]);
    let outcome = run(sampler(scratch).args(["--stall", "5ms", "--", "true"])).expect_status(2);
    outcome.assert_message("error", &["--stall", "--mode wall"]);
}
