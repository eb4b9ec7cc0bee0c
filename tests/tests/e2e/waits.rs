//! `--mode off-cpu` and `--mode wall` on native code.

use sampler_tests::{Build, Need, Record, Scratch, Stack, Test, target_source, test, text_of};

use crate::fixtures::{around, own_figures, recording_tests, start_source, start_split};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(wall_time_splits_30_50_20),
        test!(off_cpu_time_leaves_out_the_computing),
        test!(threads_that_never_wake_have_their_stacks),
        test!(five_thousand_blocked_threads_are_all_counted),
        test!(a_command_is_timed_from_its_start),
        test!(a_storm_of_switches_is_thinned_without_bias),
        test!(a_herds_waits_of_12_ms_are_exact),
        test!(a_herd_of_five_thousand_is_exact),
        test!(a_herd_of_python_threads_is_exact, Need::Tool("python3")),
        test!(other_events_go_beside_wall_time),
        test!(a_bystanders_waits_do_not_appear),
    ])
}

fn is_main_thread(stack: &Stack) -> bool {
    stack.has_in_order(&["_start", "main"])
}

#[track_caller]
fn assert_near(what: &str, microseconds: u64, seconds: f64) {
    assert!((microseconds as f64 / 1e6 / seconds - 1.0).abs() < 0.03, "{what}: {microseconds} µs, not {seconds} s");
}

fn wall_time_splits_30_50_20(scratch: &Scratch) {
    let target = start_source(scratch, "waits/shares.c", &[]);
    let recording = Record::new(scratch).args(&["--mode", "wall"]).seconds(3.0).attach(&target);
    let (stacks, run) = (recording.stacks.select("the main thread", is_main_thread), &recording.totals.run);
    assert_eq!((&*run.event, &*run.unit), ("wall", "microseconds"));
    assert_near("one thread", stacks.total(), run.duration_seconds);
    assert_near("both threads", run.total, 2.0 * run.duration_seconds);
    for (name, percent) in [("compute", 30.0), ("take_a_nap", 50.0), ("wait_for_lock", 20.0)] {
        stacks.assert_share(name, around(percent, 3.0), |stack| stack.has_chain(&["main", name]));
    }
    for (name, in_kernel) in [("take_a_nap", "nanosleep"), ("wait_for_lock", "futex")] {
        let waiting = stacks.filter(|stack| stack.has(name));
        let leaf_says_why = |stack: &Stack| stack.is_in_kernel() && stack.frames.last().unwrap().contains(in_kernel);
        waiting.assert_share(in_kernel, 90.0..=100.0, leaf_says_why);
    }
    let nap = &recording.totals.function("take_a_nap").events;
    assert_eq!(nap["wall"].total, nap["off-cpu"].total + nap["cpu-clock"].total);
}

fn off_cpu_time_leaves_out_the_computing(scratch: &Scratch) {
    let target = start_source(scratch, "waits/shares.c", &[]);
    let recording = Record::new(scratch).args(&["--mode", "off-cpu"]).seconds(2.0).attach(&target);
    let time_in = |name| recording.stacks.count(|stack| stack.has(name));
    assert_near("take_a_nap", time_in("take_a_nap"), 0.5 * recording.totals.run.duration_seconds);
    recording.stacks.assert_all("in the kernel", Stack::is_in_kernel);
    // What is left of `compute` is its wait for a CPU.
    assert!(time_in("compute") < 450_000, "{}", recording.stacks);
}

fn threads_that_never_wake_have_their_stacks(scratch: &Scratch) {
    let target = start_source(scratch, "waits/blocked.c", &[]);
    let recording = Record::new(scratch).args(&["--mode", "off-cpu"]).seconds(0.5).attach(&target);
    for chain in [["main", "wait_for_input"], ["reader", "wait_for_data"]] {
        let is_it = |stack: &Stack| stack.has_chain(&chain) && stack.mentions("pipe_read") && !stack.is_truncated();
        assert_near(chain[1], recording.stacks.count(is_it), recording.totals.run.duration_seconds);
    }
}

/// More than fit the ring buffer at once.
fn five_thousand_blocked_threads_are_all_counted(scratch: &Scratch) {
    let target = start_source(scratch, "waits/blocked.c", &["5000"]);
    let recording = Record::new(scratch).args(&["--mode", "wall"]).seconds(1.0).attach(&target);
    let waiting = recording.stacks.count(|stack| stack.has_chain(&["reader", "wait_for_data"]));
    assert_near("all threads", waiting, 5000.0 * recording.totals.run.duration_seconds);
}

fn a_command_is_timed_from_its_start(scratch: &Scratch) {
    let stacks = Record::new(scratch).args(&["--mode", "wall"]).launch(["sh", "-c", "sleep 1; true"]).stacks;
    assert_near("sleep", stacks.count(|stack| stack.process == "sleep" && stack.mentions("nanosleep")), 1.0);
    stacks
        .assert_share("the shell's wait", around(50.0, 3.0), |stack| stack.process == "sh" && stack.mentions("wait4"));
}

fn a_storm_of_switches_is_thinned_without_bias(scratch: &Scratch) {
    let program = Build::new(scratch, "waits/storm.c").compile();
    let recording = Record::new(scratch).args(&["--mode", "wall"]).launch([program]);
    let ways = own_figures(&recording.outcome.stdout);
    let whole: f64 = ways.iter().map(|(_, spent)| spent).sum();
    assert_eq!(ways.len(), 4);
    for (name, spent) in ways {
        let measured = recording.stacks.count(|stack| stack.has_chain(&["main", name])) as f64;
        assert!(
            (measured - spent).abs() < 0.05 * whole,
            "{name}: {measured} µs, not {spent}\n{}",
            recording.outcome.stderr
        );
    }
    let health = &recording.totals.run.health;
    let (seen, walked) = (health.waits.as_ref().unwrap().seen, health.events.last().unwrap().taken);
    assert!(seen > 200_000 && (walked as f64) < 5000.0 * recording.totals.run.duration_seconds, "{health:#?}");
    assert!(walked < seen / 10, "{health:#?}");
}

fn a_herds_waits_of_12_ms_are_exact(scratch: &Scratch) {
    Build::new(scratch, "waits/herd.c").compile();
    assert_herd_is_exact(scratch, &["./herd", "300", "12"]);
}

fn a_herd_of_five_thousand_is_exact(scratch: &Scratch) {
    Build::new(scratch, "waits/herd.c").compile();
    assert_herd_is_exact(scratch, &["./herd", "5000", "300"]);
}

fn a_herd_of_python_threads_is_exact(scratch: &Scratch) {
    assert_herd_is_exact(scratch, &["python3", text_of(&target_source("waits/herd.py"))]);
}

fn assert_herd_is_exact(scratch: &Scratch, command: &[&str]) {
    let recording = Record::new(scratch).args(&["--mode", "off-cpu"]).launch(command);
    let ways = own_figures(&recording.outcome.stdout);
    assert_eq!(ways.len(), 2);
    for (name, microseconds) in ways {
        let waits = recording.stacks.filter(|stack| stack.mentions(name) && !stack.is_truncated());
        assert_near(name, waits.total(), microseconds / 1e6);
        // Python's threads then wait for the GIL.
        waits.assert_share("asleep", 75.0..=100.0, |stack| stack.frames.last().unwrap().contains("do_nanosleep"));
    }
    recording.stacks.assert_none("the walk's own frames", |stack| stack.mentions("bpf_"));
}

fn other_events_go_beside_wall_time(scratch: &Scratch) {
    let program = Build::new(scratch, "counters/faults.c").compile();
    let totals =
        Record::new(scratch).args(&["--mode", "wall", "-e", "page-faults/period=50/"]).launch([program]).totals;
    let events = &totals.function("many_faults").events;
    assert!(events["page-faults"].total.abs_diff(60_000) <= 3000 && events["wall"].total > 0, "{events:#?}");
}

fn a_bystanders_waits_do_not_appear(scratch: &Scratch) {
    let (_bystander, target) = (start_source(scratch, "waits/shares.c", &[]), start_split(scratch));
    let stacks = Record::new(scratch).args(&["--mode", "wall"]).seconds(0.5).attach(&target).stacks;
    stacks.assert_all("the target", |stack| stack.process == "split");
}
