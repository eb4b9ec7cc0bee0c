//! What a push holds.

use std::collections::BTreeMap;

use sampler_tests::{Need, Process, Scratch, Test, read_text, run, target_source, test, text_of, tools};

use super::stand_in::StandIn;
use super::{assert_said_once, every_second, every_second_of, names_in, spooled, totals_of};
use crate::fixtures::{build_worker, start_source, start_split};
use crate::scope::{CGROUP2, Cgroup};

const GO: Need = Need::Tool("go");

pub fn tests() -> Vec<Test> {
    vec![
        test!(pushes_add_up_to_the_folders_cpu_time, GO),
        test!(python_is_pushed_as_it_is_shown, GO, Need::Python("3.12")),
        test!(wall_time_has_a_type_of_its_own, GO),
        test!(no_text_leaves_its_label),
        test!(containers_are_told_apart, GO, CGROUP2),
    ]
}

fn pushes_add_up_to_the_folders_cpu_time(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::accepting());
    let arguments = ["-d", "2.5", "-o", "out", "--push", &server.url, "--tenant", "team-1", "--tag", "env=prod"];
    let outcome = run(&mut every_second_of(scratch, &target, &arguments)).expect_status(0);
    assert_said_once(&outcome, "Pushed 3 profiles");
    assert!(outcome.messages("warning").is_empty() && spooled(scratch).is_empty(), "{outcome}");
    let (requests, names) = (server.requests(), names_in(scratch.join("out")));
    assert_eq!((requests.len(), names.len()), (3, 3));
    for (request, name) in requests.iter().zip(names) {
        let (push, run) = (request.push(), totals_of(scratch, &format!("out/{name}")).run);
        assert_eq!((&*push.service, &*push.labels["env"]), ("split", "prod"));
        assert_eq!(push.labels["host"], read_text("/proc/sys/kernel/hostname").trim());
        assert!(push.until - push.from <= 2 && !request.headers.contains_key("authorization"));
        assert_eq!(request.headers["x-scope-orgid"], "team-1");
        let (sample_type, nanoseconds) = request.total(scratch);
        assert_eq!((&*sample_type, nanoseconds), ("cpu/nanoseconds", run.events[0].total));
        assert!((nanoseconds as f64 / 1e9 / run.cpu_seconds - 1.0).abs() < 0.1, "{run:?}");
    }
    let raw = requests[0].shown_by_pprof(scratch, "-raw");
    // pprof prints a sample's labels as `key:[value]`.
    assert!(raw.contains("three_tenths") && !raw.contains(":["), "{raw}");
}

fn python_is_pushed_as_it_is_shown(scratch: &Scratch) {
    let server = StandIn::accepting();
    let target = Process::ready(scratch.command(tools::python("3.12")).arg(target_source("python/split.py")));
    run(&mut every_second_of(scratch, &target, &["-d", "0.5", "--push", &server.url])).expect_status(0);
    let traces = server.requests()[0].shown_by_pprof(scratch, "-traces");
    let places = ["<module> (split.py)\n", " _start\n", " python3\n"].map(|frame| traces.find(frame).expect(&traces));
    assert!(places.is_sorted() && !traces.contains("_PyEval_EvalFrameDefault"), "{traces}");
    assert_eq!(scratch.names(), ["body.pb.gz", "state"]);
}

fn wall_time_has_a_type_of_its_own(scratch: &Scratch) {
    let (target, server) = (start_source(scratch, "waits/shares.c", &[]), StandIn::accepting());
    run(&mut every_second_of(scratch, &target, &["-d", "1", "--mode", "wall", "--push", &server.url])).expect_status(0);
    let totals: BTreeMap<_, _> = server.requests().iter().map(|request| request.total(scratch)).collect();
    let [wall, off, on] = ["wall", "off_cpu", "cpu"].map(|name| totals[&format!("{name}/nanoseconds")]);
    assert!(wall == off + on && wall.abs_diff(2_000_000_000) < 120_000_000, "{totals:?}");
}

fn no_text_leaves_its_label(scratch: &Scratch) {
    let server = StandIn::accepting();
    std::fs::rename(build_worker(scratch, "job"), scratch.join("a{b=c} é")).unwrap();
    let tags = ["9 x.y=a,evil=1}{\r\nX: y", "plain", "url=/a?b=c&format=jfr#+%41;é", "host=other"];
    let mut command = every_second(scratch, &["--push", &format!("{}/ingest", server.url)]);
    run(command.args(tags.iter().flat_map(|tag| ["--tag", tag])).args(["--", "./a{b=c} é", "100"])).expect_status(0);
    let mut push = server.requests()[0].push();
    assert_eq!(push.service, "a_b_c___");
    // The tests may themselves run in one.
    push.labels.remove("container");
    let labels: Vec<_> = push.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(labels, ["_9_x_y=a_evil=1__??X: y", "host=other", "plain=true", tags[2]]);
}

fn containers_are_told_apart(scratch: &Scratch) {
    let top = Cgroup::at_top();
    let [first, second] = ["a", "b"].map(|digit| Cgroup::create(&top.0, &format!("docker-{}.scope", digit.repeat(64))));
    let _workers = [(&first, "one"), (&second, "two")].map(|(cgroup, name)| {
        build_worker(scratch, name);
        cgroup.start_worker(scratch, name)
    });
    let server = StandIn::accepting();
    for cgroup in [&first, &top] {
        let arguments = ["-d", "0.4", "--cgroup", text_of(&cgroup.0), "--push", &server.url, "--service", "shop"];
        run(&mut every_second(scratch, &arguments)).expect_status(0);
    }
    let [alone, both] = &server.requests()[..] else { panic!("not one request for each run") };
    assert_eq!((&*alone.push().service, &*alone.push().labels["container"]), ("shop", "aaaaaaaaaaaa"));
    assert!(!both.push().labels.contains_key("container"));
    let by_container = ["-d", "0.4", "--cgroup", text_of(&top.0), "--by", "container", "-o", "-"];
    let stacks =
        sampler_tests::Stacks::parse(&run(sampler_tests::sampler(scratch).args(by_container)).expect_status(0).stdout);
    stacks
        .select("one", |stack| stack.has("one_work"))
        .assert_all("labelled", |stack| stack.has("[container=aaaaaaaaaaaa]"));
    let traces = both.shown_by_pprof(scratch, "-traces");
    for (work, id) in [("one_work", "aaaaaaaaaaaa"), ("two_work", "bbbbbbbbbbbb")] {
        let stacks: Vec<_> = traces.split("-----------+").filter(|stack| stack.contains(work)).collect();
        assert!(
            !stacks.is_empty() && stacks.iter().all(|stack| stack.contains(&format!("container:  {id}\n"))),
            "{traces}"
        );
    }
}
