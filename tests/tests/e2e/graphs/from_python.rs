//! Files from Python's own profilers read as `pstats` reads them.

use std::path::Path;

use sampler_tests::{Need, Scratch, Test, read_text, run, target_source, test, tools};

use super::viewers::{ANNOTATE, Graph, annotate, load_with};
use super::{folded_cost, report, totals};

const VERSIONS: [&str; 8] = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
const NANOSECONDS: f64 = 1e9;

pub fn tests() -> Vec<Test> {
    let by_version = VERSIONS.map(|version| {
        Test::new(format!("pstats_of_python_{version}"), [Need::Python(version)], move |scratch| {
            for profiler in ["cProfile", "profile"] {
                let expected = profile(scratch, &tools::python(version), profiler);
                totals(scratch, &["in.prof"]).assert_holds(&expected, NANOSECONDS);
            }
        })
    });
    let others = [
        test!(pstats_stays_exact_through_conversion, Need::Python("3.12"), ANNOTATE),
        test!(stacks_and_filters_of_pstats_are_called_estimates, Need::Python("3.12")),
        test!(pstats_of_pythons_sampling_profiler, Need::Python("3.15")),
    ];
    by_version.into_iter().chain(others).collect()
}

/// Writes `in.prof`, and gives what `pstats` finds in it.
pub fn profile(scratch: &Scratch, python: &Path, profiler: &str) -> Graph {
    let script = target_source("python/recursion.py");
    run(scratch.command(python).args(["-m", profiler, "-o", "in.prof"]).arg(script)).expect_status(0);
    let graph: Graph = load_with(scratch, python, "pstats", "in.prof");
    assert_eq!(graph.functions["fibonacci"].calls, 465);
    assert!(
        ["größe", "__init__:19", "__init__:24"].iter().all(|name| graph.functions.contains_key(*name)),
        "{graph:?}"
    );
    graph
}

fn pstats_stays_exact_through_conversion(scratch: &Scratch) {
    let python = tools::python("3.12");
    let original = profile(scratch, &python, "cProfile");
    report(scratch, &["in.prof", "-o", "copy.pstats", "-o", "out.callgrind"]);
    annotate(scratch, "out.callgrind", "time").assert_holds(&original, NANOSECONDS);
    report(scratch, &["out.callgrind", "-o", "back.pstats"]);
    let nanoseconds = |seconds: f64| (seconds * NANOSECONDS).round();
    let [copy, back] = ["copy.pstats", "back.pstats"].map(|file| load_with::<Graph>(scratch, &python, "pstats", file));
    for (wanted, copy, back) in
        [(&original.functions, &copy.functions, &back.functions), (&original.edges, &copy.edges, &back.edges)]
    {
        for (name, wanted) in wanted {
            let (copy, back) = (copy[name], back[name]);
            assert_eq!((copy.calls, copy.primitive_calls), (wanted.calls, wanted.primitive_calls), "{name}");
            assert_eq!([copy.own, copy.total].map(nanoseconds), [wanted.own, wanted.total].map(nanoseconds), "{name}");
            assert_eq!((back.calls, nanoseconds(back.total)), (wanted.calls, nanoseconds(wanted.total)), "{name}");
        }
    }
    let table = report(scratch, &["in.prof", "--callers", "^ping$"]).stdout;
    let row = table.split_once("callers of").unwrap().1.lines().find(|row| row.contains(" pong ")).unwrap();
    let microseconds = (nanoseconds(original.edges["pong > ping"].total) / 1e3).round();
    assert_eq!(row.split_whitespace().next().unwrap().parse(), Ok(microseconds), "{table}");
}

fn stacks_and_filters_of_pstats_are_called_estimates(scratch: &Scratch) {
    let original = profile(scratch, &tools::python("3.12"), "cProfile");
    assert_eq!(report(scratch, &["in.prof"]).messages("note"), [""; 0]);
    report(scratch, &["in.prof", "--focus", "ping"]).assert_message("note", &["estimate"]);
    report(scratch, &["in.prof", "-o", "out.folded"]).assert_message("note", &["estimate"]);
    let folded = read_text(scratch.join("out.folded"));
    assert!((folded_cost(&folded, "") as f64 - original.whole * 1e6).abs() <= 1.0, "{folded}");
    let cost = folded_cost(&folded, "exec>;<module> (recursion.py);fibonacci (recursion.py)");
    assert!((cost as f64 - original.functions["fibonacci"].own * 1e6).abs() <= 1.0, "{folded}");
}

fn pstats_of_pythons_sampling_profiler(scratch: &Scratch) {
    let (python, script) = (tools::python("3.15"), "import time\ndef wait(): time.sleep(0.5)\nwait()\n");
    scratch.write("wait.py", script);
    let arguments = ["-m", "profiling.sampling", "run", "--pstats", "-o", "in.prof", "wait.py"];
    run(scratch.command(&python).args(arguments)).expect_status(0);
    report(scratch, &["in.prof"]).assert_message("note", &["call counts are samples"]);
    let expected: Graph = load_with(scratch, &python, "pstats", "in.prof");
    let found = totals(scratch, &["in.prof"]);
    assert!(
        expected.whole > 0.0 && (found.whole / NANOSECONDS - expected.whole).abs() < 1e-6,
        "{found:?} {expected:?}"
    );
}
