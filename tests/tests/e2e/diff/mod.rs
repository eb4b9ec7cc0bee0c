//! `sampler diff`: on folded stacks with known answers, and on real recordings.

mod gate;
mod stored_runs;

use sampler_tests::{Build, Need, Outcome, Record, Scratch, Test, read_text, run, sampler, test};
use serde_json::Value;

use crate::fixtures::{build_split, recording_tests, start_split};

pub fn tests() -> Vec<Test> {
    let on_files = [
        test!(a_slower_function_is_blamed_and_the_diluted_ones_are_not),
        test!(a_slower_machine_blames_nothing),
        test!(one_runs_slow_page_faults_get_a_warning_and_no_verdict),
        test!(new_and_removed_code_is_named),
        test!(the_caller_of_unchanged_code_is_the_origin),
        test!(a_function_whose_parts_all_grew_is_reported_once),
        test!(slower_handlers_are_blamed_and_not_their_dispatcher),
        test!(the_python_function_below_a_built_in_is_blamed),
        test!(builds_and_folders_do_not_matter),
        test!(the_pieces_of_a_function_count_once_in_its_total),
        test!(two_functions_of_one_name_stay_apart),
        test!(unnamed_code_of_different_builds_goes_by_library),
        test!(a_doubtful_change_says_how_many_runs_would_settle_it),
        test!(work_divides_each_side),
        test!(lopsided_imports_get_a_warning),
        test!(names_stay_text),
        test!(two_count_stacks_are_drawn_by_inferno, Need::Tool("inferno-flamegraph")),
        test!(bad_input_gets_one_line),
    ];
    let on_recordings = recording_tests([
        test!(rates_and_durations_cancel_out),
        test!(skip_drops_the_start),
        test!(different_events_are_refused),
    ]);
    on_files.into_iter().chain(on_recordings).chain(gate::tests()).chain(stored_runs::tests()).collect()
}

/// What does not change: eight functions of 1,000 samples each.
fn steady(factor: f64) -> String {
    (0..8).map(|index| format!("main;serve;steady{index} {}\n", (1000.0 * factor) as u64)).collect()
}

fn diff(scratch: &Scratch, base: &str, new: &str, options: &[&str]) -> Outcome {
    scratch.write("base.folded", steady(1.0) + base);
    scratch.write("new.folded", steady(1.0) + new);
    run(sampler(scratch).args(["diff", "base.folded", "new.folded"]).args(options))
}

#[track_caller]
fn json_of(outcome: Outcome) -> Value {
    serde_json::from_str(&outcome.expect_status(0).stdout).unwrap()
}

#[track_caller]
fn compared(scratch: &Scratch, base: &str, new: &str) -> Value {
    json_of(diff(scratch, base, new, &["--format", "json"]))
}

/// Each as `name verdict`, with `< callee` where it is through one.
fn origins(comparison: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let origin = |origin: &Value| {
        format!("{} {} < {}", text(&origin["name"]), text(&origin["verdict"]), text(&origin["through"]))
    };
    comparison["origins"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| origin(one).trim_end_matches([' ', '<']).to_owned())
        .collect()
}

fn rows(comparison: &Value) -> &[Value] {
    comparison["functions"].as_array().unwrap()
}

#[track_caller]
fn assert_nothing_flagged(comparison: &Value) {
    let flagged: Vec<_> = rows(comparison)
        .iter()
        .filter(|row| row["verdict"] != "unclear" || row["total_verdict"] != "unclear")
        .collect();
    assert!(flagged.is_empty() && origins(comparison).is_empty(), "{flagged:#?}");
}

fn a_slower_function_is_blamed_and_the_diluted_ones_are_not(scratch: &Scratch) {
    let (base, new) = ("main;serve;parse 2000\n", "main;serve;parse 8000\n");
    let comparison = json_of(diff(scratch, base, new, &["--per", "share", "--format", "json"]));
    assert_eq!((comparison["per"].as_str(), origins(&comparison)), (Some("share"), vec!["parse slower".to_owned()]));
    assert_eq!(comparison["origins"][0]["path"], serde_json::json!(["main", "serve", "parse"]));
    let [first, others @ ..] = rows(&comparison) else { panic!("{comparison}") };
    assert_eq!((first["base_self"].as_f64(), first["new_self"].as_f64()), (Some(20.0), Some(50.0)));
    assert!(others.iter().all(|row| row["verdict"] == "unclear"), "{others:#?}");

    let text = diff(scratch, base, new, &[]).expect_status(0).stdout;
    let first_line = text.lines().next().unwrap();
    assert!(
        first_line.contains("+60.0%") && text.contains("whole runs") && text.contains("main > serve > parse"),
        "{text}"
    );
}

fn a_slower_machine_blames_nothing(scratch: &Scratch) {
    let comparison = compared(scratch, "main;parse 2000\n", &(steady(0.4) + "main;parse 3100\n"));
    assert!((comparison["drift"].as_f64().unwrap() - 1.4).abs() < 0.03, "{comparison}");
    assert_nothing_flagged(&comparison);
    assert_eq!(comparison["total"]["verdict"], "unclear");
}

fn one_runs_slow_page_faults_get_a_warning_and_no_verdict(scratch: &Scratch) {
    let side = |samples| format!("main;grow 500\nmain;grow;asm_exc_page_fault_[k];clear_page_[k] {samples}\n");
    let comparison = compared(scratch, &side(50), &side(900));
    assert_nothing_flagged(&comparison);
    assert!(comparison["warnings"][0].as_str().unwrap().starts_with("page faults"), "{comparison}");
    let calls = |samples| format!("main;grow 500\nmain;grow;ksys_write_[k] {samples}\n");
    assert_eq!(origins(&compared(scratch, &calls(50), &calls(900))), ["grow slower < ksys_write"]);
}

fn new_and_removed_code_is_named(scratch: &Scratch) {
    let comparison = compared(scratch, "main;old_way 900\nmain;sort 2000\n", "main;new_way 1500\nmain;sort 800\n");
    assert_eq!(origins(&comparison), ["new_way new", "sort faster", "old_way gone"]);
}

fn the_caller_of_unchanged_code_is_the_origin(scratch: &Scratch) {
    let (common, user) = ("main;log;copy 1000\nmain;handle 500\n", "main;handle;copy");
    let more = compared(scratch, &format!("{common}{user} 400\n"), &format!("{common}{user} 2400\n"));
    let anew = compared(scratch, common, &format!("{common}{user} 2000\n"));
    assert_eq!([origins(&more), origins(&anew)], [["handle slower < copy"]; 2]);
    let everywhere =
        compared(scratch, &format!("{common}{user} 1000\n"), &format!("{common}main;log;copy 1000\n{user} 2000\n"));
    assert_eq!(origins(&everywhere), ["copy slower"]);

    let library = "dumps (/usr/lib/python3.11/json/__init__.py);encode (/usr/lib/python3.11/json/encoder.py)";
    let call = |samples| format!("main (app.py);save (app.py);{library} {samples}\n");
    assert_eq!(origins(&compared(scratch, &call(500), &call(2000))), ["save slower < dumps"]);
}

fn a_function_whose_parts_all_grew_is_reported_once(scratch: &Scratch) {
    let parts = |samples| ["a", "b", "c"].map(|part| format!("main;render;{part} {samples}\n")).concat();
    assert_eq!(origins(&compared(scratch, &parts(500), &parts(1500))), ["render slower"]);
}

fn slower_handlers_are_blamed_and_not_their_dispatcher(scratch: &Scratch) {
    for (file, slower) in [("base.folded", 0), ("new.folded", 5)] {
        let handler = |index| {
            let (stack, factor) =
                (format!("dispatch (app.py);route{index} (app.py)"), if index < slower { 6 } else { 1 });
            format!("{stack} {}\n{stack};PyObject_Free {}\n", 350 * factor, 150 * factor)
        };
        scratch.write(file, (0..18).map(handler).collect::<String>());
    }
    let comparison = json_of(run(sampler(scratch).args(["diff", "base.folded", "new.folded", "--format", "json"])));
    assert_eq!(origins(&comparison), [0, 1, 2, 3, 4].map(|index| format!("route{index} slower")));
}

fn the_python_function_below_a_built_in_is_blamed(scratch: &Scratch) {
    let side = |samples: u64| {
        let collect = "load (app.py);collect (app.py);list_vectorcall";
        let parts = ["", ";PyLong_FromLong", ";unicode_split", ";PyObject_Free"];
        let rows = parts.map(|part| format!("{collect};rows (app.py){part} {samples}\n")).concat();
        format!("{collect} {}\nload (app.py);collect (app.py) 50\n{rows}", samples / 10)
    };
    assert_eq!(origins(&compared(scratch, &side(150), &side(600))), ["rows slower"]);
}

fn builds_and_folders_do_not_matter(scratch: &Scratch) {
    let base = "main;app::run::h0123456789abcdef 900\nmain;scan.isra.0 900\nmain;mix+0x1f 900\n\
        main;pack.specialized.1 900\nmain;fill.localalias 900\nmain;sum.part.0+0x2 900\n\
        load (/home/a/venv/lib/python3.9/site-packages/pkg/io.py:10) 900\nwork (/build/1/old.py:3) 900\n";
    let new = "main;app::run::hfedcba9876543210 900\nmain;scan.constprop.3 900\nmain;mix+0x40 900\n\
        main;pack.specialized.2 900\nmain;fill 900\nmain;sum [clone .cold] 900\n\
        load (/opt/env/lib/python3.12/site-packages/pkg/io.py:14) 900\nwork (/srv/new.py:9) 900\n";
    let comparison = compared(scratch, base, new);
    assert_nothing_flagged(&comparison);
    assert!(rows(&comparison).iter().all(|row| row["base_total"] == row["new_total"]), "{comparison:#}");
}

fn the_pieces_of_a_function_count_once_in_its_total(scratch: &Scratch) {
    for (file, cost) in [("base", 100), ("new", 200)] {
        let main = format!("fn=main\n1 5\ncfn=f\ncalls=1 1\n1 {}\ncfn=f.isra.0\ncalls=1 1\n1 7\n", cost + 10);
        let pieces =
            format!("fn=f\n1 10\ncfn=f.part.0\ncalls=1 1\n1 {cost}\nfn=f.part.0\n1 {cost}\nfn=f.isra.0\n1 7\n");
        scratch.write(file, format!("events: Ir\n{main}{pieces}"));
    }
    let comparison = json_of(run(sampler(scratch).args(["diff", "base", "new", "--format", "json"])));
    let row = &rows(&comparison)[0];
    assert!(row["name"] == "f" && row["base_total"] == 117.0 && row["new_total"] == 217.0, "{comparison:#}");
}

fn two_functions_of_one_name_stay_apart(scratch: &Scratch) {
    let side = |root, shop, mail| format!("run ({root}/shop/util.py) {shop}\nrun ({root}/mail/util.py) {mail}\n");
    let comparison = compared(scratch, &side("/v1", 3000, 1000), &side("/srv/v2", 1000, 3100));
    assert_eq!(origins(&comparison), ["run slower", "run faster"]);
    assert_eq!(comparison["origins"][0]["file"], "/srv/v2/mail/util.py");
}

fn unnamed_code_of_different_builds_goes_by_library(scratch: &Scratch) {
    let base = "main;[libz.so.1+0x100] 1000\nmain;[libz.so.1+0x200] 1000\n";
    let rebuilt = compared(scratch, base, "main;[libz.so.2+0x140] 1500\nmain;[libz.so.2+0x280] 2500\n");
    let same = compared(scratch, base, "main;[libz.so.1+0x100] 1000\nmain;[libz.so.1+0x200] 3000\n");
    assert_eq!([origins(&rebuilt), origins(&same)], [["[libz] slower"], ["[libz.so.1+0x200] slower"]]);
}

fn a_doubtful_change_says_how_many_runs_would_settle_it(scratch: &Scratch) {
    let (base, new) = ("main;parse 1500\n", "main;parse 1770\n");
    let comparison = compared(scratch, base, new);
    assert_nothing_flagged(&comparison);
    assert_eq!(rows(&comparison)[0]["name"], "parse");
    assert!((0.03..0.06).contains(&comparison["smallest_detectable"].as_f64().unwrap()), "{comparison}");
    assert!((3..10).contains(&comparison["runs_to_settle"].as_u64().unwrap()), "{comparison}");
    assert!(diff(scratch, base, new, &[]).stdout.contains("more runs a side"));
}

fn work_divides_each_side(scratch: &Scratch) {
    let comparison = json_of(diff(scratch, "", "", &["--work", "1000,800", "--format", "json"]));
    assert_eq!(comparison["per"], "item");
    assert_eq!((comparison["total"]["base"].as_f64(), comparison["total"]["new"].as_f64()), (Some(8.0), Some(10.0)));
}

fn lopsided_imports_get_a_warning(scratch: &Scratch) {
    let compiling = "_find_and_load (<frozen importlib._bootstrap>);SourceLoader.source_to_code (<frozen importlib._bootstrap_external>) 900\n";
    assert!(diff(scratch, "", compiling, &[]).expect_status(0).stderr.contains("compiling Python source"));
    assert_eq!(diff(scratch, compiling, compiling, &[]).expect_status(0).stderr, "");
}

fn names_stay_text(scratch: &Scratch) {
    let name = "</script><b>=1+1|`@all\x1b[2J";
    let outcome =
        diff(scratch, "", &format!("main;{name} 3000\n"), &["-o", "out.md", "-o", "out.json"]).expect_status(0);
    assert!(
        outcome.stdout.contains("</script><b>=1+1|`@all?[2J: new") && !outcome.stdout.contains('\x1b'),
        "{outcome}"
    );
    let markdown = read_text(scratch.join("out.md"));
    assert!(markdown.contains("- `` </script><b>=1+1|`@all?[2J ``: new"), "{markdown}");
    assert!(markdown.contains("| `` </script><b>=1+1\\|`@all?[2J `` |"), "{markdown}");
    assert_eq!(
        serde_json::from_str::<Value>(&read_text(scratch.join("out.json"))).unwrap()["functions"][0]["name"],
        name
    );
}

fn two_count_stacks_are_drawn_by_inferno(scratch: &Scratch) {
    diff(scratch, "main;old_way 900\n", "main;new_way 1500\n", &["-o", "out.folded"]).expect_status(0);
    let folded = read_text(scratch.join("out.folded"));
    for line in ["main;old_way 900 0", "main;new_way 0 1500", "main;serve;steady0 1000 1000"] {
        assert!(folded.lines().any(|found| found == line), "{folded}");
    }
    let drawn = scratch.run_tool("inferno-flamegraph", &["out.folded"]);
    assert!(drawn.stderr.is_empty() && drawn.stdout.contains(r#"total_samples="9500""#), "{drawn}");
}

fn bad_input_gets_one_line(scratch: &Scratch) {
    let cases: [(&[&str], i32, &str); 7] = [
        (&["third.folded"], 2, "give BASE and NEW"),
        (&["--work", "5"], 2, "two numbers"),
        (&["--fail-above", "much"], 2, "percentage"),
        (&["-o", "out.pdf"], 2, ".md"),
        (&["-o", "new.folded"], 2, "is an input too"),
        (&["--skip", "1s"], 1, "needs a timeline"),
        (&["--focus", "nothing"], 1, "no samples"),
    ];
    for (options, status, hint) in cases {
        let outcome = diff(scratch, "", "", options).expect_status(status);
        assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains(hint), "{outcome}");
    }
}

fn compare_recordings(scratch: &Scratch, options: &[&str]) -> Outcome {
    run(sampler(scratch).args(["diff", "base.pb.gz", "new.pb.gz", "--format", "json"]).args(options))
}

fn rates_and_durations_cancel_out(scratch: &Scratch) {
    let target = start_split(scratch);
    let cpu_shares = [("base.pb.gz", "1ms", 1.5), ("new.pb.gz", "300us", 0.7)].map(|(name, interval, seconds)| {
        let record = Record::new(scratch).rate("--interval", interval).args(&["-e", "cpu-clock", "-o", name]);
        let recording = record.seconds(seconds).attach(&target);
        recording.totals.function("run_split").events["cpu-clock"].total as f64
            / 1e9
            / recording.totals.run.duration_seconds
    });
    let comparison = json_of(compare_recordings(scratch, &[]));
    assert!(comparison["per"] == "second" && comparison["unit"] == "seconds", "{comparison}");
    assert_nothing_flagged(&comparison);
    for (side, share) in ["base", "new"].into_iter().zip(cpu_shares) {
        assert!((comparison["total"][side].as_f64().unwrap() / share - 1.0).abs() < 0.03, "{comparison}");
    }
}

fn skip_drops_the_start(scratch: &Scratch) {
    for (name, script) in [("base.pb.gz", "sleep 1"), ("new.pb.gz", "sleep 1.5")] {
        Record::new(scratch).args(&["--mode", "off-cpu", "-o", name]).launch(script.split(' '));
    }
    let total = &json_of(compare_recordings(scratch, &["--skip", "800ms"]))["total"];
    let [base, new] = ["base", "new"].map(|side| total[side].as_f64().unwrap());
    assert!((0.19..0.4).contains(&base) && (0.69..0.9).contains(&new), "{total}");
    assert!(compare_recordings(scratch, &["--skip", "1m"]).expect_status(1).stderr.contains("shorter --skip"));
}

fn different_events_are_refused(scratch: &Scratch) {
    build_split(scratch);
    let faults = Build::new(scratch, "counters/faults.c").compile();
    Record::new(scratch).args(&["-e", "cpu-clock", "-o", "base.pb.gz"]).launch(["./split", "100"]);
    Record::new(scratch).args(&["-e", "page-faults,cpu-clock", "-o", "new.pb.gz"]).launch([faults]);
    let refusal = compare_recordings(scratch, &[]).expect_status(1).stderr;
    assert!(refusal.contains("different events: cpu-clock and page-faults"), "{refusal}");
    assert_eq!(json_of(compare_recordings(scratch, &["--show", "cpu-clock"]))["per"], "run");
}
