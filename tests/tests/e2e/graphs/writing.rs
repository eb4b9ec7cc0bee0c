//! Real viewers load the pstats and Callgrind files that are written, and agree on the totals.

use sampler_tests::{Need, Record, Scratch, Test, read_text, run, sampler, test};

use super::viewers::{ANNOTATE, Graph, PYTHON_VIEWERS, annotate, load};
use super::{MARKUP, ROOT, report, totals};
use crate::fixtures::start_split;

const RECURSIVE: &str = "main;f;f;f 10\nmain;a;b;a;b;leaf 20\nmain;a;leaf 40\nother;leaf 80\nmain 160\n";

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(recursion_counts_once_in_every_viewer),
        test!(a_recording_opens_in_every_viewer, Need::Root, Need::Tool("gcc")),
        test!(an_empty_profile_is_valid),
        test!(names_stay_apart_and_stay_text),
    ];
    tests.map(|test| test.needing(&[PYTHON_VIEWERS, ANNOTATE])).into()
}

fn recursion_counts_once_in_every_viewer(scratch: &Scratch) {
    scratch.write("in.folded", RECURSIVE);
    let expected = totals(scratch, &["in.folded", "-o", "out.pstats", "-o", "callgrind.out.7"]);
    assert_eq!((expected.whole, expected.functions["f"].total, expected.functions["a"].total), (310.0, 10.0, 60.0));
    let pstats: Graph = load(scratch, "pstats", "out.pstats");
    for (edge, own, total) in [("f > f", 10, 10), ("a > b", 0, 20), ("b > a", 0, 20), ("[all] > main", 160, 230)] {
        assert_eq!((pstats.edges[edge].own, pstats.edges[edge].total), (own.into(), total.into()), "{edge}");
    }
    assert_eq!(pstats.functions[ROOT].total, 310.0);
    pstats.assert_holds(&expected, 1.0);
    load::<Graph>(scratch, "snakeviz", "out.pstats").assert_holds(&expected, 1.0);
    annotate(scratch, "callgrind.out.7", "samples").assert_holds(&expected, 1.0);
    for file in ["out.pstats", "callgrind.out.7"] {
        let graph: Graph = load(scratch, "gprof2dot", file);
        assert_eq!((graph.whole, graph.functions["leaf"].own), (310.0, 140.0), "{file}");
        assert_eq!(graph.functions["main"].total.round(), 230.0, "{file}");
    }
    let text = read_text(scratch.join("callgrind.out.7"));
    assert!(text.contains("\nsummary: 310\n") && !text.contains("calls=0") && !text.contains("Ir"), "{text}");
    report(scratch, &["out.pstats"]).assert_message("note", &["call counts are samples"]);
}

fn a_recording_opens_in_every_viewer(scratch: &Scratch) {
    let options = ["-e", "cpu-clock", "-e", "page-faults", "--no-kernel", "-o", "out.prof", "-o", "out.callgrind"];
    let recording = Record::new(scratch).args(&options).attach(&start_split(scratch));
    let (pstats, callgrind) =
        (load::<Graph>(scratch, "pstats", "out.prof"), annotate(scratch, "out.callgrind", "cpu_clock"));
    for name in ["main", "half", "three_tenths", "fifth"] {
        let weights = &recording.totals.function(name).events["cpu-clock"];
        let (seconds, nanoseconds) = (pstats.functions[name], callgrind.functions[name]);
        assert_eq!((nanoseconds.own, nanoseconds.total), (weights.own as f64, weights.total as f64), "{name}");
        assert_eq!((seconds.total * 1e9).round(), weights.total as f64, "{name}");
        assert_eq!(seconds.calls, recording.totals.function(name).total, "{name}");
    }
    assert!(read_text(scratch.join("out.callgrind")).contains("\nevents: cpu_clock page_faults\n"));
    let source = scratch.run_tool("callgrind_annotate", &["--auto=yes", "out.callgrind"]).stdout;
    let listing = source.split_once("Auto-annotated source").map_or("", |(_, listing)| listing);
    let is_costly_call = |line: &str| line.contains("=> ") && line.contains("split.c:half") && line.contains("%)");
    assert!(listing.lines().any(is_costly_call), "{source}");
    assert_eq!(totals(scratch, &["out.callgrind"]).functions["half"].total, callgrind.functions["half"].total);
}

fn an_empty_profile_is_valid(scratch: &Scratch) {
    scratch.write("in.folded", RECURSIVE);
    report(scratch, &["in.folded", "--focus", "nothing", "-o", "out.pstats", "-o", "out.callgrind"]);
    let pstats: Graph = load(scratch, "pstats", "out.pstats");
    assert_eq!((pstats.whole, Vec::from_iter(pstats.functions.keys())), (0.0, vec![&ROOT.to_owned()]));
    assert_eq!(load::<Graph>(scratch, "snakeviz", "out.pstats").whole, 0.0);
    assert_eq!(annotate(scratch, "out.callgrind", "samples").whole, 0.0);
    for file in ["out.pstats", "out.callgrind"] {
        assert_eq!(load::<Graph>(scratch, "gprof2dot", file).whole, 0.0);
        let outcome = run(sampler(scratch).args(["report", file, "-o", "again.folded"])).expect_status(0);
        assert_eq!(read_text(scratch.join("again.folded")), "", "{outcome}");
    }
}

fn names_stay_apart_and_stay_text(scratch: &Scratch) {
    let names =
        [MARKUP, "(1) fn=x", "a'b", "bell\u{7}\u{1b}[2J", "bell\u{8}\u{1b}[2J", "run (a.py)", "run (b.py)", "größe"];
    let lines = names.iter().enumerate().map(|(index, name)| format!("main;{name} {}\n", 1 << index));
    scratch.write("in.folded", lines.collect::<String>());
    report(scratch, &["in.folded", "-o", "out.pstats", "-o", "out.callgrind"]);
    assert!(!read_text(scratch.join("out.callgrind")).contains(|next: char| next.is_control() && next != '\n'));
    let by_name_alone: Graph = load(scratch, "gprof2dot", "out.callgrind");
    assert_eq!(by_name_alone.functions.len(), names.len() + 2, "{by_name_alone:?}");
    let pstats = load(scratch, "pstats", "out.pstats");
    let read_back = ["out.pstats", "out.callgrind"].map(|file| totals(scratch, &[file]));
    assert!(read_back.iter().all(|graph| graph.functions["run"].own == 96.0), "{read_back:?}");
    for graph in [pstats, annotate(scratch, "out.callgrind", "samples"), by_name_alone].iter().chain(&read_back) {
        let costs = [MARKUP, "(1) fn=x", "a'b", "größe"].map(|name| graph.functions.get(name).map(|row| row.own));
        assert_eq!((graph.whole, costs), (255.0, [1.0, 2.0, 4.0, 128.0].map(Some)), "{graph:?}");
    }
}
