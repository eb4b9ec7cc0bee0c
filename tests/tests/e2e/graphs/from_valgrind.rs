//! Valgrind's files read as `callgrind_annotate` reads them, whatever options wrote them.

use sampler_tests::{Build, Need, Scratch, Test, read_text, test};

use super::viewers::{ANNOTATE, Graph, PYTHON_VIEWERS, annotate, load};
use super::{folded_cost, report, totals};

pub const NEEDS: [Need; 3] = [Need::Tool("gcc"), Need::Tool("valgrind"), ANNOTATE];
const FUNCTIONS: [&str; 10] =
    ["main", "spin", "fibonacci", "ping", "pong", "quick", "slow", "relay", "first", "second"];

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(callgrind_options_do_not_change_the_figures),
        test!(every_simulated_event_is_read),
        test!(chains_of_callers_give_true_stacks),
        test!(callgrind_stays_exact_through_conversion, PYTHON_VIEWERS),
    ];
    tests.map(|test| test.needing(&NEEDS)).into()
}

pub fn record(scratch: &Scratch, file: &str, options: &[&str]) {
    if !scratch.join("recursion").exists() {
        Build::new(scratch, "recursion.c").flags(&["-O1"]).compile();
    }
    let output = format!("--callgrind-out-file={file}");
    scratch.run_tool("valgrind", &[&["--tool=callgrind", &output], options, &["./recursion"]].concat());
}

/// The program's own functions but for `main`, whose inlined code `callgrind_annotate` totals apart.
fn expected(scratch: &Scratch, file: &str, event: &str) -> Graph {
    let mut graph = annotate(scratch, file, event);
    graph.functions.retain(|name, _| FUNCTIONS[1..].contains(&name.as_str()));
    graph
}

fn callgrind_options_do_not_change_the_figures(scratch: &Scratch) {
    record(scratch, "plain", &[]);
    let (text, expected) = (read_text(scratch.join("plain")), expected(scratch, "plain", "Ir"));
    assert!(text.contains("\nfi=") && text.contains("ping'2") && expected.functions.len() == 9);
    let plain = totals(scratch, &["plain"]);
    plain.assert_holds(&expected, 1.0);
    for (name, figures) in annotate(scratch, "plain", "Ir").functions {
        assert_eq!(plain.functions[&name].own, figures.own, "{name}");
    }
    let choices: [&[&str]; 5] = [
        &["--dump-instr=yes", "--collect-jumps=yes"],
        &["--compress-strings=no", "--compress-pos=no", "--dump-line=no", "--dump-instr=yes"],
        &["--dump-every-bb=20000", "--combine-dumps=yes"],
        &["--separate-callers=2", "--separate-recs=4"],
        &["--separate-callers=100"],
    ];
    for options in choices {
        record(scratch, "other", options);
        let found = totals(scratch, &["other"]);
        for name in FUNCTIONS {
            assert_eq!(found.functions[name], plain.functions[name], "{name} with {options:?}");
        }
    }
    for line_end in [" \r\n", "\r"] {
        scratch.write("resaved", format!("\u{feff}{}", text.replace('\n', line_end)));
        totals(scratch, &["resaved"]).assert_holds(&plain, 1.0);
    }
}

fn every_simulated_event_is_read(scratch: &Scratch) {
    record(scratch, "in", &["--cache-sim=yes", "--branch-sim=yes"]);
    report(scratch, &["in", "--show", "Dw", "-o", "out.callgrind"]);
    assert!(read_text(scratch.join("out.callgrind")).contains("\nevents: Dw Ir Dr I1mr"));
    let text = read_text(scratch.join("in"));
    let stated_totals = text.split_once("\ntotals:").unwrap().1.split_whitespace();
    let stated_totals: Vec<f64> = stated_totals.map(|total| total.parse().unwrap()).collect();
    for (column, event) in [(0, "Ir"), (2, "Dw"), (10, "Bcm")] {
        // With a simulation, valgrind's `summary:` is a little above the sum of its costs.
        let expected = Graph { whole: stated_totals[column], ..expected(scratch, "in", event) };
        totals(scratch, &["in", "--show", event]).assert_holds(&expected, 1.0);
        annotate(scratch, "out.callgrind", event).assert_holds(&expected, 1.0);
    }
}

fn chains_of_callers_give_true_stacks(scratch: &Scratch) {
    let mut stacks = ["0", "2", "100"].into_iter().map(|callers| {
        record(scratch, "in", &[&format!("--separate-callers={callers}")]);
        (report(scratch, &["in", "-o", "out.folded"]), read_text(scratch.join("out.folded")))
    });
    let [(estimate, estimated), (short, cut), (long, whole)] = std::array::from_fn(|_| stacks.next().unwrap());
    estimate.assert_message("note", &["estimate"]);
    assert!(folded_cost(&estimated, "main;first;relay;slow;spin") > 0, "{estimated}");
    short.assert_message("note", &["--separate-callers"]);
    assert!(folded_cost(&cut, "[truncated];relay;slow;spin") > 0, "{cut}");
    assert!(!long.stderr.contains("estimate") && !whole.contains(['\'']) && !whole.contains("[truncated]"), "{long}");
    assert_eq!(folded_cost(&whole, "first;relay;slow;spin"), 0);
    assert_eq!(folded_cost(&whole, "main;second;relay;slow;spin"), folded_cost(&cut, "slow;spin"));
    assert!(folded_cost(&whole, "main;ping;pong;ping;pong;spin") > 0, "{whole}");
}

fn callgrind_stays_exact_through_conversion(scratch: &Scratch) {
    record(scratch, "in", &[]);
    let original = totals(scratch, &["in", "-o", "out.pstats", "-o", "out.callgrind"]);
    totals(scratch, &["out.callgrind"]).assert_holds(&original, 1.0);
    let pstats: Graph = load(scratch, "pstats", "out.pstats");
    pstats.assert_holds(&expected(scratch, "in", "Ir"), 1.0);
    assert_eq!((pstats.functions["fibonacci"].calls, pstats.functions["fibonacci"].primitive_calls), (1973, 1));
    assert_eq!(pstats.edges["relay > slow"].total, original.functions["slow"].total);
    assert_eq!(pstats.edges["ping > spin"].calls, 5);
    let by_line = ["in", "out.callgrind"].map(|file| report(scratch, &[file, "--lines", "--format", "folded"]).stdout);
    for folded in by_line {
        assert_eq!(folded_cost(&folded, "fibonacci (recursion.c:12)") as f64, original.functions["fibonacci"].own);
    }
}
