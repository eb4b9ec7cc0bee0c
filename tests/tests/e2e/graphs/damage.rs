//! A file that is cut off or damaged gets one clear line, and never a crash.

use std::fs;

use sampler_tests::{Need, Outcome, Scratch, Test, run, sampler, test, tools};

use super::{from_python, from_valgrind, totals};
use crate::random::Random;

pub fn tests() -> Vec<Test> {
    vec![
        test!(damaged_pstats, Need::Python("3.12")),
        test!(damaged_callgrind).needing(&from_valgrind::NEEDS),
        test!(each_fault_is_named),
        test!(a_callgrind_file_needs_only_events_and_costs),
        test!(a_function_whose_first_level_was_not_counted_has_its_total),
    ]
}

fn convert(scratch: &Scratch, bytes: &[u8]) -> Outcome {
    scratch.write("bad", bytes);
    let outputs = ["out.pstats", "out.callgrind", "out.dot", "out.folded", "out.txt"];
    run(sampler(scratch).args(["report", "bad"]).args(outputs.iter().flat_map(|output| ["-o", output])))
}

fn assert_survives(scratch: &Scratch, file: &str, header_bytes: usize, replacements: &[u8]) {
    let (whole, mut random) = (fs::read(scratch.join(file)).unwrap(), Random(1));
    let mut somewhere = |end: usize| header_bytes + random.below(end - header_bytes);
    for _ in 0..12 {
        let outcome = convert(scratch, &whole[..somewhere(whole.len() - 20)]).expect_status(1);
        outcome.assert_message("error", &["bad", "cut off"]);
    }
    let mut statuses = Vec::new();
    for round in 0..80 {
        let mut bytes = whole.clone();
        for _ in 0..=round % 3 {
            bytes[somewhere(whole.len())] = replacements[somewhere(whole.len()) % replacements.len()];
        }
        let outcome = convert(scratch, &bytes);
        assert!(outcome.status == 0 || outcome.status == 1 && outcome.messages("error").len() == 1, "{outcome}");
        statuses.push(outcome.status);
    }
    assert!(statuses.contains(&0) && statuses.contains(&1), "{statuses:?}");
}

fn damaged_pstats(scratch: &Scratch) {
    from_python::profile(scratch, &tools::python("3.12"), "cProfile");
    assert_survives(scratch, "in.prof", 3, b"\x00\x01\x41\x7f\xff\xfb{0)(rlig");
}

fn damaged_callgrind(scratch: &Scratch) {
    from_valgrind::record(scratch, "in", &["--toggle-collect=main", "--separate-callers=2"]);
    assert_survives(scratch, "in", 20, b"\n 0129+-*()'=:x\xff");
}

fn each_fault_is_named(scratch: &Scratch) {
    let nested = [b"{)\x03".as_slice(), &b")\x01".repeat(100_000)].concat();
    let faults: [(&[u8], &[&str]); 12] = [
        (b"events: A\nfn=(1)\n1 1\n", &["line 2", "(1) was never given a name"]),
        (b"events: A\nfn=f\n1 1 1\n", &["line 3", "more costs"]),
        (b"events: A\nfn=f\n1 -5\n", &["line 3", "`-5`"]),
        (b"events: A\nfn=f\ncfn=g\ncalls=1 1\nfn=g\n", &["line 5", "cost of the call"]),
        (b"events: A\nfn=f\n1 18446744073709551615\n", &["line 3", "2^63"]),
        (b"events: A\nfn=f\n1 1\ntotals: 2\n", &["add up to 1", "says 2"]),
        (b"version: 2\nevents: A\n", &["line 1", "version 2"]),
        (&nested, &["nest too deeply"]),
        (b"{)\x03r\xff\xff\xff\xff", &["byte 3", "reference"]),
        (b"{)\x03(\xff\xff\xff\x7f", &["cut off"]),
        (b"{)\x03NNNN0", &["not a profile"]),
        (b"{)\x03z\0i\0\0\0\0z\0)\x05i\0\0\0\0i\0\0\0\0g\0\0\0\0\0\0\xf8\x7fi\0\0\0\0{00", &["NaN"]),
    ];
    for (bytes, facts) in faults {
        convert(scratch, bytes).expect_status(1).assert_message("error", &[facts, &["bad"]].concat());
    }
    let outcome = convert(scratch, b"events: A\nsummary: 9\nfn=f\n1 1\n").expect_status(0);
    outcome.assert_message("note", &["says 9", "cut off"]);
}

/// The parts have different columns, and `calls=0` is a call that began in the part before.
fn a_callgrind_file_needs_only_events_and_costs(scratch: &Scratch) {
    let parts = "events: A B\nfn=(1) f\n0x10 1 2\ncfn=(2) g\ncalls=1 +4\n* 30\nfn=(2)\n+2\t30\n\
        part: 2\nevents: B A\nfn=(1)\ncfn=(2)\ncalls=0 1\n-1 400 5000\nfn=(2)\n1 400 5000";
    scratch.write("in", parts);
    for (event, own, total) in [("A", 1.0, 5031.0), ("B", 2.0, 402.0)] {
        let figures = totals(scratch, &["in", "--show", event]).functions["f"];
        assert_eq!((figures.own, figures.total), (own, total));
    }
}

fn a_function_whose_first_level_was_not_counted_has_its_total(scratch: &Scratch) {
    let calling_leaf = |name: &str| format!("fn={name}\n1 1\ncfn=leaf\ncalls=1 1\n1 30\nfn=leaf\n1 30\n");
    let call = |caller: &str, callee: &str| format!("fn={caller}\n1 400\ncfn={callee}\ncalls=1 1\n1 31\n");
    let cases = [
        (calling_leaf("f'2"), 1.0, 31.0),
        (calling_leaf("f") + &calling_leaf("f'2"), 2.0, 62.0),
        (call("g", "f'2") + &calling_leaf("f'2"), 1.0, 31.0),
        (call("f'2", "f'3") + &calling_leaf("f'3"), 401.0, 431.0),
    ];
    for (costs, own, total) in cases {
        scratch.write("in", format!("events: Ir\n{costs}fn=other\n1 5000\n"));
        let figures = totals(scratch, &["in"]).functions["f"];
        assert_eq!((figures.own, figures.total), (own, total), "{costs}");
    }
}
