//! The other modes and commands, for an ordinary user with no agent.

use sampler_tests::{Build, Need, Process, Record, Scratch, Stacks, Test, run, test};

use super::{PYTHON, record};
use crate::agent::User;
use crate::fixtures::{around, assert_about, assert_profile_of_split, assert_split};

const CONTENDED: &str = "import asyncio, socket, threading
def hog():
    while True: pass
def listen(secret): socket.create_server(('127.0.0.1', 0)).accept()
async def nap():
    print('ready', flush=True)
    await asyncio.sleep(99)
for work, arguments in (hog, ()), (hog, ()), (listen, ('swordfish',)):
    threading.Thread(target=work, args=arguments, daemon=True).start()
asyncio.run(nap())";

pub fn tests() -> Vec<Test> {
    vec![
        test!(blocked_threads_have_whole_stacks_and_kinds_of_wait),
        test!(a_shared_cpu_costs_no_samples, Need::Tool("taskset")),
        test!(the_gil_has_its_labels),
        test!(dump_has_threads_tasks_and_locals),
        test!(bench_compares_two_commands),
        test!(strobeclient_records),
    ]
}

fn start_contended(user: &User<'_>) -> (Process, String) {
    let target = user.start(PYTHON.as_ref(), &["-c", CONTENDED]);
    let pid = target.pid().to_string();
    (target, pid)
}

/// With frame pointers, the unwind rules need a register that `/proc` does not show.
fn blocked_threads_have_whole_stacks_and_kinds_of_wait(scratch: &Scratch) {
    let user = User::first(scratch);
    let program = Build::new(scratch, "waits/shares.c").flags(&["-fno-omit-frame-pointer"]).compile();
    let target = user.start(&program, &[]);
    let options = ["--mode", "wall", "--by", "wait", "-d", "3", "--pid", &target.pid().to_string()];
    let stacks = record(&user, None, &options).stacks;
    stacks.assert_nearly_all("whole", |stack| !stack.is_truncated());
    let main = stacks.select("the main thread", |stack| stack.has_in_order(&["_start", "main"]));
    for (name, kind, percent) in
        [("compute", "[no wait]", 30.0), ("take_a_nap", "[wait=sleep]", 50.0), ("wait_for_lock", "[wait=lock]", 20.0)]
    {
        main.assert_share(name, around(percent, 5.0), |stack| stack.has_chain(&["main", name]) && stack.has(kind));
    }
}

fn a_shared_cpu_costs_no_samples(scratch: &Scratch) {
    let program = Build::new(scratch, "split.c").compile();
    let on_one_cpu = ["taskset", "--cpu-list", "0"];
    let start = || Process::ready(scratch.command(on_one_cpu[0]).args(&on_one_cpu[1..]).arg(&program));
    let (target, _rival) = (start(), start());
    let recording = Record::new(scratch).under(&on_one_cpu).args(&["--backend", "ptrace"]).seconds(6.0).attach(&target);
    assert_about("samples", recording.totals.run.total, (999.0 * recording.totals.run.cpu_seconds) as u64);
    assert_split(&recording.stacks);
}

fn the_gil_has_its_labels(scratch: &Scratch) {
    let user = User::first(scratch);
    let (_target, pid) = start_contended(&user);
    let stacks =
        record(&user, None, &["--mode", "wall", "--by", "wait", "--by", "gil", "-d", "2", "--pid", &pid]).stacks;
    let hogs = stacks.select("the two that compute", |stack| stack.mentions("hog ("));
    hogs.assert_share("holding", around(50.0, 10.0), |stack| stack.has("[gil=held]"));
    hogs.assert_share("waiting", around(50.0, 10.0), |stack| stack.has("[wait=gil]"));
    for (function, kind) in [("listen (", "[wait=network]"), ("_run_once (", "[wait=poll]")] {
        stacks.assert_share(function, around(25.0, 3.0), |stack| stack.mentions(function) && stack.has(kind));
    }
}

fn dump_has_threads_tasks_and_locals(scratch: &Scratch) {
    let user = User::first(scratch);
    let (_target, pid) = start_contended(&user);
    let dump = user.sampler(&["dump", "--locals", "--pid", &pid]).expect_status(0).stdout;
    for fact in ["hog", "the GIL", "waiting for the network", "swordfish", "task Task-1, awaiting"] {
        assert!(dump.contains(fact), "no {fact:?}: {dump}");
    }
}

fn bench_compares_two_commands(scratch: &Scratch) {
    let command = |rounds| format!("{PYTHON} -c 'def add():\n for _ in range({rounds}): pass\nadd()'");
    let sides = ["--base", &command(10_000_000), "--new", &command(40_000_000)];
    let outcome = User::first(scratch).sampler(&[&["bench", "--runs", "8"], &sides[..]].concat()).expect_status(0);
    outcome.assert_message("note", &["ptrace"]);
    assert!(outcome.stdout.lines().any(|line| line.contains("add") && line.contains("slower")), "{outcome}");
}

fn strobeclient_records(scratch: &Scratch) {
    let user = User::first(scratch);
    let target = user.start_split(&[]);
    let call = ["strobeclient", "run", "--duration-ms", "500", "--pid", &target.pid().to_string()];
    run(user.command(&call).env("SAMPLER_OUTPUT_DIR", user.home.join("runs"))).expect_status(0);
    let folded = user.sampler(&["report", "runs", "-o", "-"]).expect_status(0).stdout;
    assert_profile_of_split(&folded);
    assert!(Stacks::parse(&folded).total() > 50, "{folded}");
}
