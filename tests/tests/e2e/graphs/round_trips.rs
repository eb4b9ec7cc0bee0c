//! Seeded profiles keep their figures from format to format, and awkward graphs stay cheap.

use std::fmt::Write;

use sampler_tests::{Scratch, Test, read_text, test};

use super::{folded_cost, report, totals};
use crate::random::Random;

pub fn tests() -> Vec<Test> {
    vec![
        test!(round_trips_keep_totals),
        test!(a_tree_gives_its_stacks_back),
        test!(a_dense_cyclic_graph_gives_few_stacks_and_exact_self_costs),
        test!(a_very_long_chain_is_cut_short),
    ]
}

fn round_trips_keep_totals(scratch: &Scratch) {
    for seed in 1..=16 {
        let (mut random, mut folded) = (Random(seed), String::new());
        let functions = 2 + random.below(12);
        for _ in 0..=random.below(30) {
            let frames: Vec<_> = (0..=random.below(9)).map(|_| format!("f{}", random.below(functions))).collect();
            writeln!(folded, "{} {}", frames.join(";"), (1 + random.below(1000)) << random.below(30)).unwrap();
        }
        scratch.write("in.folded", &folded);
        let original = totals(scratch, &["in.folded", "-o", "a.pstats", "-o", "a.callgrind"]);
        for (from, to) in [
            ("a.pstats", "b.callgrind"),
            ("a.callgrind", "b.pstats"),
            ("b.callgrind", "c.pstats"),
            ("b.pstats", "c.callgrind"),
            ("c.callgrind", "out.folded"),
        ] {
            totals(scratch, &[from, "-o", to]).assert_holds(&original, 1.0);
        }
        let estimate = read_text(scratch.join("out.folded"));
        for (name, figures) in &original.functions {
            assert_eq!(folded_cost(&estimate, name) as f64, figures.own, "{name} with seed {seed}");
        }
    }
}

fn a_tree_gives_its_stacks_back(scratch: &Scratch) {
    let folded = "main 1\nmain;a 20\nmain;a;leaf 300\nmain;b;leaf 4000\nother;leaf 7\n";
    scratch.write("in.folded", folded);
    for file in ["out.pstats", "out.callgrind"] {
        report(scratch, &["in.folded", "-o", file]);
        assert_eq!(report(scratch, &[file, "--format", "folded"]).stdout.replace("[all];", ""), folded);
    }
}

fn a_dense_cyclic_graph_gives_few_stacks_and_exact_self_costs(scratch: &Scratch) {
    let (mut random, mut text) = (Random(1), "events: Ticks\n".to_owned());
    for caller in 0..40 {
        writeln!(text, "fn=f{caller}\n1 {}", 1_000_000_000 + caller).unwrap();
        for callee in 0..40 {
            writeln!(text, "cfn=f{callee}\ncalls=1 1\n1 {}", random.below(1_000_000_000)).unwrap();
        }
    }
    scratch.write("in", text);
    report(scratch, &["in", "-o", "out.folded"]);
    let folded = read_text(scratch.join("out.folded"));
    assert!((1000..=50_040).contains(&folded.lines().count()), "{} stacks", folded.lines().count());
    for function in [0, 17, 39] {
        assert_eq!(folded_cost(&folded, &format!("f{function}")), 1_000_000_000 + function);
    }
    assert_eq!(folded_cost(&folded, ""), 40_000_000_780);
}

fn a_very_long_chain_is_cut_short(scratch: &Scratch) {
    let calls: String = (0..30_000).map(|at| format!("fn=f{at}\ncfn=f{}\ncalls=1 1\n1 5\n", at + 1)).collect();
    scratch.write("in", format!("events: Ticks\n{calls}fn=f30000\n1 5\n"));
    let folded = report(scratch, &["in", "--format", "folded"]).stdout;
    assert!(folded.starts_with("[truncated];") && folded.ends_with(";f29999;f30000 5\n"), "{folded:.200}");
}
