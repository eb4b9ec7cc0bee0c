//! Windows follow one another with no gap, and add up to the whole run.

use nix::sys::signal::Signal;
use sampler_tests::{Outcome, Process, Scratch, Stacks, Test, Totals, run, sampler, test, wait_until};

use super::stand_in::StandIn;
use super::{assert_said_once, every_second, every_second_of, names_in, totals_of};
use crate::agent::{User, start_agent};
use crate::fixtures::{assert_split, build_split, start_source, start_split};

pub fn tests() -> Vec<Test> {
    vec![
        test!(windows_add_up_to_the_commands_cpu_time),
        test!(wall_time_is_shared_out_among_the_windows),
        test!(a_signal_writes_the_last_window),
        test!(cuts_keep_their_times_after_a_stall),
        test!(an_idle_target_is_warned_of_once),
        test!(an_ordinary_user_gets_windows_through_the_agent),
    ]
}

fn windows(scratch: &Scratch, folder: &str) -> Vec<Totals> {
    names_in(scratch.join(folder)).iter().map(|name| totals_of(scratch, &format!("{folder}/{name}"))).collect()
}

/// The time of day in a window's name, in seconds.
fn start_of(name: &str) -> f64 {
    let time = &name[name.find('T').unwrap() + 1..name.find('Z').unwrap()];
    [&time[..2], &time[2..4], &time[4..]].iter().fold(0.0, |sum, part| 60.0 * sum + part.parse::<f64>().unwrap())
}

#[track_caller]
fn assert_closing_health(outcome: &Outcome, windows: &[Totals]) {
    let taken: u64 = windows.iter().map(|window| window.run.health.taken).sum();
    assert_said_once(outcome, &format!("\n{taken} samples of "));
    assert_said_once(outcome, &format!("Wrote {} windows", windows.len()));
}

fn windows_add_up_to_the_commands_cpu_time(scratch: &Scratch) {
    build_split(scratch);
    let outcome = run(&mut every_second(scratch, &["--", "sh", "-c", "./split 2500; exit 7"])).expect_status(7);
    let (folder, names) = ("sampler-sh-windows", names_in(scratch.join("sampler-sh-windows")));
    let windows = windows(scratch, folder);
    assert!(windows.len() >= 3, "{outcome}");
    assert_closing_health(&outcome, &windows);
    for (pair, window) in names.windows(2).zip(&windows) {
        let step = (start_of(&pair[1]) - start_of(&pair[0])).rem_euclid(86_400.0);
        assert!((step - window.run.duration_seconds).abs() < 0.005, "a gap in {names:?}: {:#?}", window.run);
    }
    let total: u64 = windows.iter().map(|window| window.run.total).sum();
    // A virtual machine's clock also samples the time that its host takes away, which CPU time leaves out.
    let elapsed_ms: f64 = windows.iter().map(|window| 1e3 * window.run.duration_seconds).sum();
    assert!((2375.0..elapsed_ms.max(2625.0)).contains(&(total as f64)), "{total} samples for 2.5 s: {outcome}");
    assert_eq!(totals_of(scratch, folder).run.total, total);
    let merged = Stacks::parse(&run(sampler(scratch).args(["report", folder, "-o", "-"])).stdout);
    assert_split(&merged.select("the program", |stack| stack.has("main")));
}

fn wall_time_is_shared_out_among_the_windows(scratch: &Scratch) {
    let target = start_source(scratch, "waits/shares.c", &[]);
    let outcome =
        run(&mut every_second_of(scratch, &target, &["--mode", "wall", "-d", "3", "-o", "out"])).expect_status(0);
    let windows = windows(scratch, "out");
    assert_eq!(windows.len(), 3, "{outcome}");
    assert_closing_health(&outcome, &windows);
    for (window, tolerance) in windows.iter().map(|window| (window, 0.06)).chain([(&totals_of(scratch, "out"), 0.03)]) {
        let threads = window.run.total as f64 / 1e6 / window.run.duration_seconds;
        assert!((threads / 2.0 - 1.0).abs() < tolerance, "not two threads' time: {:#?}", window.run);
    }
}

fn a_signal_writes_the_last_window(scratch: &Scratch) {
    let target = start_split(scratch);
    for (signal, folder) in [(Signal::SIGINT, "interrupted"), (Signal::SIGTERM, "terminated")] {
        let recorder = Process::spawn(&mut every_second_of(scratch, &target, &["-o", folder]));
        wait_until("a window is written", || !names_in(scratch.join(folder)).is_empty());
        recorder.signal(signal);
        let (outcome, windows) = (recorder.finish().expect_status(0), windows(scratch, folder));
        assert!(windows.len() >= 2 && windows.last().unwrap().run.duration_seconds < 1.0, "{outcome}");
        assert_closing_health(&outcome, &windows);
    }
}

fn cuts_keep_their_times_after_a_stall(scratch: &Scratch) {
    let target = start_split(scratch);
    let recorder = Process::spawn(&mut every_second_of(scratch, &target, &["-d", "3.5", "-o", "out"]));
    recorder.stderr_line("Recording ");
    recorder.signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_millis(2400));
    recorder.signal(Signal::SIGCONT);
    let outcome = recorder.finish().expect_status(0);
    outcome.assert_message("warning", &["left out 1 cut"]);
    let lengths: Vec<_> = windows(scratch, "out").iter().map(|window| window.run.duration_seconds).collect();
    assert!(lengths.len() == 3 && (lengths[0] + lengths[1] - 3.0).abs() < 0.15, "{lengths:?}");
}

fn an_idle_target_is_warned_of_once(scratch: &Scratch) {
    let target = start_source(scratch, "waits/blocked.c", &[]);
    let outcome = run(&mut every_second_of(scratch, &target, &["-d", "1.2", "-o", "out"])).expect_status(0);
    assert_said_once(&outcome, "warning: no samples");
    assert_eq!(totals_of(scratch, "out").run.total, 0);
}

fn an_ordinary_user_gets_windows_through_the_agent(scratch: &Scratch) {
    let (_agent, user, server) = (start_agent(scratch, &[]), User::first(scratch), StandIn::accepting());
    build_split(scratch);
    let options = ["-F", "999", "--every", "1s", "-o", "out", "--push", &server.url];
    let outcome = user.sampler(&[&options[..], &["--", "../split", "1500"]].concat()).expect_status(0);
    let windows = windows(scratch, &format!("home{}/out", user.id));
    assert_closing_health(&outcome, &windows);
    let totals: Vec<_> = windows.iter().map(|window| window.run.total).filter(|&total| total > 0).collect();
    assert!(totals.len() >= 2 && totals.iter().sum::<u64>().abs_diff(1500) < 75, "{totals:?}: {outcome}");
    assert_eq!(server.requests().len(), totals.len());
}
