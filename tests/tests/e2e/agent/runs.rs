//! Runs that outlive the command that started them.

use std::time::Instant;

use sampler_tests::{Process, Scratch, Test, Totals, test, wait_until};
use serde_json::Value;

use super::{User, assert_refused, start_agent};
use crate::fixtures::{assert_about, assert_split, assert_worker, build_worker};

pub fn tests() -> Vec<Test> {
    vec![
        test!(is_read_while_it_runs_and_fetched_later),
        test!(a_pause_leaves_out_samples_and_time),
        test!(rates_are_for_the_time_that_was_sampled),
        test!(ends_at_its_maximum_duration),
        test!(overlapping_runs_are_both_right),
        test!(cuts_add_up),
    ]
}

fn totals(user: &User, id: &str) -> Totals {
    Totals::parse(&user.sampler(&["runs", "fetch", id, "--format", "totals.json"]).expect_status(0).stdout)
}

fn is_read_while_it_runs_and_fetched_later(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let id = user.start_run(&target, &["-F", "999", "--tag", "job=1\n\x1b[2J"]);
    let listing = user.sampler(&["runs"]).expect_status(0).stdout;
    let row: Vec<_> = listing.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..3], [&id, "running", &user.id.to_string()]);
    assert!(listing.lines().count() == 2 && listing.contains("(split) #job=1") && !listing.contains('\x1b'));

    wait_until("there are samples", || user.runs()[0]["samples"].as_u64() > Some(100));
    let early = user.fetch(&id).total();
    wait_until("there are more", || user.runs()[0]["samples"].as_u64() > Some(early + 900));
    for _ in 0..2 {
        user.sampler(&["runs", "stop", &id]).expect_status(0);
    }
    let whole = user.fetch(&id);
    assert_split(&whole);
    assert!(early > 100 && whole.total() > early + 900);
    assert_eq!(user.fetch(&id).total(), whole.total());
    assert_eq!((&user.runs()[0]["state"], &user.runs()[0]["ended_by"]), (&"finished".into(), &"stop".into()));
    assert_refused(&user.ask(&format!("'pause', run={id}")), "ended", "fetch its result");
    user.sampler(&["runs", "forget", &id]).expect_status(0);
    user.sampler(&["runs", "fetch", &id]).expect_status(1).assert_message("error", &["no run", "sampler runs"]);
}

fn a_pause_leaves_out_samples_and_time(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let names = ["before", "during", "after"];
    names.iter().for_each(|name| drop(build_worker(scratch, name)));
    let script = "echo ready; for name in before during after; do read cue; ../$name 300; echo $name; done; read cue";
    let target = Process::ready(&mut user.command(&["sh", "-c", script]));
    let [cpu, wall] = ["cpu", "wall"].map(|mode| user.start_run(&target, &["-F", "999", "--mode", mode]));
    for (name, (request, state)) in names.iter().zip([("pause", "paused"), ("resume", "running"), ("pause", "paused")])
    {
        target.cue();
        target.stdout_line(name);
        for id in [&cpu, &wall, &cpu] {
            user.sampler(&["runs", request, id]).expect_status(0);
        }
        assert!(user.runs().iter().all(|run| run["state"] == state));
    }
    for stacks in [user.fetch(&cpu), user.fetch(&wall)] {
        assert_worker(&stacks, "before");
        assert_worker(&stacks, "after");
        stacks.assert_none("during the pause", |stack| stack.process == "during");
    }
    user.sampler(&["runs", "stop", &cpu]).expect_status(0);
    let health = totals(&user, &cpu).run.health;
    assert_about("taken", health.taken, 600);
    assert_about("expected", health.expected.unwrap(), 600);
}

fn rates_are_for_the_time_that_was_sampled(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let steady = user.start_run(&target, &["-F", "999"]);
    let samples = || user.runs()[0]["samples"].as_u64().unwrap();
    let pass_time = |more| {
        let (start, goal) = (Instant::now(), samples() + more);
        wait_until("there are more samples", || samples() >= goal);
        start.elapsed().as_secs_f64()
    };
    let steer = |words: &[&str]| user.sampler(&[&["runs"], words].concat()).expect_status(0);
    let start = Instant::now();
    let paused = user.start_run(&target, &["-F", "999"]);
    let before = pass_time(300);
    steer(&["pause", &paused]);
    let pause = pass_time(1500);
    steer(&["resume", &paused]);
    let sampled = before + pass_time(300);
    steer(&["stop", &paused]);
    let bounds = sampled..start.elapsed().as_secs_f64() - pause;
    steer(&["fetch", &paused, "-o", "paused.pb.gz"]);
    steer(&["fetch", &steady, "-o", "steady.pb.gz"]);

    let json =
        |words: &[&str]| -> Value { serde_json::from_str(&user.sampler(words).expect_status(0).stdout).unwrap() };
    let seconds = |words: &[&str], key: &str| {
        json(&[&["report", "--format=totals.json"], words].concat())["run"][key].as_f64().unwrap()
    };
    let sampled = seconds(&["paused.pb.gz"], "sampled_seconds");
    assert!(bounds.contains(&sampled), "{sampled} s is not in {bounds:?}");
    assert!(seconds(&["paused.pb.gz"], "duration_seconds") > sampled + pause);
    let whole = sampled + seconds(&["steady.pb.gz"], "duration_seconds");
    assert!((seconds(&["paused.pb.gz", "steady.pb.gz"], "sampled_seconds") - whole).abs() < 1e-3);
    // With the pause, it would be over three times.
    let total = &json(&["diff", "--format=json", "paused.pb.gz", "steady.pb.gz"])["total"];
    assert!((0.6..1.7).contains(&(total["new"].as_f64().unwrap() / total["base"].as_f64().unwrap())), "{total}");
}

fn ends_at_its_maximum_duration(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &["--max-duration", "1s"]), User::first(scratch));
    let target = user.start_split(&[]);
    user.start_run(&target, &["-d", "0.3"]);
    user.start_run(&target, &[]);
    wait_until("both have ended", || user.runs().iter().all(|run| run["state"] == "finished"));
    for (run, seconds) in user.runs().iter().zip([0.3, 1.0]) {
        assert!(run["ended_by"] == "max_duration" && run["seconds"].as_f64() >= Some(seconds - 0.01), "{run}");
    }
    let outcome = user.sampler(&["--pid", &target.pid().to_string()]).expect_status(0);
    outcome.assert_message("warning", &["cut short", "limit for one run is 1 s"]);
    assert!(outcome.stdout.contains("run_split"));
}

fn overlapping_runs_are_both_right(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&["1500", "cue"]);
    let ids = ["999", "701"].map(|rate| user.start_run(&target, &["-F", rate]));
    target.cue();
    wait_until("both have ended", || user.runs().iter().all(|run| run["ended_by"] == "target_ended"));
    for (id, samples) in ids.iter().zip([1500, 1050]) {
        assert_split(&user.fetch(id));
        assert_about("samples", user.fetch(id).total(), samples);
    }
}

fn cuts_add_up(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&["1000", "cue"]);
    let id = user.start_run(&target, &["-F", "999"]);
    target.cue();
    let code = format!(
        "import itertools, time
caller = Caller()
for number in itertools.count():
    reply = caller.ask('cut', run={id})
    has_ended = 'error' in reply
    if has_ended:
        reply = caller.ask('fetch', run={id})
    open(f'{{number}}.pb.gz', 'wb').write(caller.recording)
    show(reply)
    if has_ended:
        break
    time.sleep(0.1)"
    );
    let replies = user.replies(&code);
    let merged = user.sampler(&["report", ".", "--format", "totals.json"]).expect_status(0).stdout;
    let taken = Totals::parse(&merged).run.health.taken;
    assert!(replies.len() > 2);
    assert_eq!(replies.last().unwrap()["run"]["samples"], taken);
    assert_about("samples", taken, 1000);
}
