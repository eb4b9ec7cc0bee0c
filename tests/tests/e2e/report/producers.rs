//! Folded files from real profilers, our own among them.

use sampler_tests::{Build, Need, Record, Scratch, Test, read_text, run, target_source, test, text_of, tools};

use super::{as_folded, as_json, costs, function, report};

const PY_SPY: &str = "venv/bin/py-spy";

pub fn tests() -> Vec<Test> {
    let has_py_spy = Need::Other("py-spy", || tools::folder().join(PY_SPY).exists());
    vec![
        test!(our_own_stacks_come_back_unchanged, Need::Root, Need::Python("3.12")),
        test!(py_spy, Need::Root, Need::Python("3.12"), has_py_spy),
        test!(perf, Need::Root, Need::Tool("gcc"), Need::Tool("perf"), Need::Tool("inferno-collapse-perf")),
    ]
}

/// The sum of the counts of the lines that hold `part`.
fn count_in(folded: &str, part: &str) -> u64 {
    let lines = folded.lines().filter(|line| line.contains(part));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn our_own_stacks_come_back_unchanged(scratch: &Scratch) {
    let program = "import json, threading\n\
                   work = lambda: [json.dumps([open('/proc/self/stat').read()] * 9, indent=1) for _ in range(2000)]\n\
                   threading.Thread(target=work).start()\n\
                   work()";
    let python = tools::python("3.12");
    for options in [
        &[][..],
        &["--lines", "--threads"],
        &["--frames=python"],
        &["--frames=python", "--threads"],
        &["--max-depth=12"],
    ] {
        let recording = Record::new(scratch).args(options).launch([text_of(&python), "-c", program]);
        let view = options.iter().copied().filter(|option| !option.starts_with("--max-depth"));
        let arguments: Vec<_> = view.chain([text_of(&recording.folded_path)]).collect();
        assert_eq!(as_folded(scratch, &arguments), read_text(&recording.folded_path), "{options:?}");

        let totals = as_json(scratch, &arguments);
        let read = costs(&totals);
        assert_eq!(totals["run"]["total"], recording.totals.run.total);
        assert!(read.keys().all(|name| recording.totals.names().contains(name)), "{options:?}: {totals:#}");
        let encode = recording.totals.function("JSONEncoder.encode");
        assert_eq!(read["JSONEncoder.encode"], [encode.own, encode.total], "{options:?}");
    }
}

fn py_spy(scratch: &Scratch) {
    let script = target_source("python/split.py");
    let target = sampler_tests::Process::ready(scratch.command(tools::python("3.12")).arg("-B").arg(script));
    let mut command = scratch.command(tools::folder().join(PY_SPY));
    command.args(["record", "--format=raw", "--rate=200", "--duration=1", "--output=spy", "--pid"]);
    run(command.arg(target.pid().to_string())).expect_status(0);
    let (folded, totals) = (read_text(scratch.join("spy")), as_json(scratch, &["spy"]));
    assert_eq!(totals["run"]["total"], count_in(&folded, ""));
    let half = function(&totals, "half");
    assert_eq!([&half["kind"], &half["file"]], ["python", "split.py"]);
    assert_eq!(half["total"], count_in(&folded, ";half ("));
    let with_lines = as_folded(scratch, &["spy", "--lines"]);
    assert_eq!(count_in(&with_lines, "half (split.py:9)"), count_in(&folded, "half (split.py:9)"));
}

fn perf(scratch: &Scratch) {
    Build::new(scratch, "split.c").flags(&["-fno-omit-frame-pointer"]).compile();
    scratch
        .run_tool("perf", &["record", "-N", "-o", "perf.data", "-e", "cpu-clock", "-F", "499", "-g", "./split", "400"]);
    scratch.write("script", scratch.run_tool("perf", &["script", "-i", "perf.data"]).stdout);
    let folded = scratch.run_tool("inferno-collapse-perf", &["--kernel", "script"]).stdout;
    scratch.write("stacks", &folded);
    let totals = as_json(scratch, &["stacks"]);
    assert_eq!(totals["run"]["total"], count_in(&folded, ""));
    assert_eq!(function(&totals, "half")["total"], count_in(&folded, ";half"));
    assert!(!costs(&totals).contains_key("split"), "the process is no function: {folded}");
    assert!(report(scratch, &["stacks"]).stdout.contains("processes  split\n"));
}
