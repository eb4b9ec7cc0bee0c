//! What is printed with no `-o`, and names in it.

use std::process::Stdio;

use sampler_tests::{Need, Process, Scratch, Test, run, sampler, test};

use super::{CLEAN, as_json, costs, report};
use crate::fixtures::{AS_NOBODY, sampler_under};
use crate::formats::csv_rows;

const SHOP: &str = "\
main (shop.py:9);work (shop.py:2) 500
main (shop.py:9);work (shop.py:3);work (shop.py:3);work (shop.py:2) 300
main (shop.py:10);log (gone.py:1);work (shop.py:2) 196
main (shop.py:11);rare (gone.py:5) 3
main (shop.py:11);rarer (gone.py:7) 1
";

pub fn tests() -> Vec<Test> {
    vec![
        test!(totals_need_no_privilege, Need::Root, Need::Tool("setpriv")),
        test!(the_tree_sums_up_small_branches),
        test!(callers_and_callees_count_a_sample_once),
        test!(source_lines_have_their_cost_and_text, Need::Tool("mkfifo")),
        test!(names_stay_text),
        test!(a_closed_pipe_is_no_error),
    ]
}

/// The lines from the one that holds `title`, with single spaces between their cells.
#[track_caller]
fn rows_from(text: &str, title: &str) -> Vec<String> {
    let lines = text.lines().skip_while(|line| !line.contains(title)).skip(1).take_while(|line| !line.is_empty());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn totals_need_no_privilege(scratch: &Scratch) {
    scratch.write("in", CLEAN);
    let outcome = run(sampler_under(scratch, &AS_NOBODY).args(["report", "in", "--top", "3"])).expect_status(0);
    assert!(outcome.stdout.starts_with("processes  app\nshown      100 samples\n"), "{outcome}");
    let rows = ["70 70.0 70 70.0 vfs_read_[k]", "25 25.0 25 25.0 größe (app.py)", "4 4.0 74 74.0 parse (shop/util.py)"];
    assert_eq!(rows_from(&outcome.stdout, "function"), rows);
}

fn the_tree_sums_up_small_branches(scratch: &Scratch) {
    scratch.write("in", SHOP);
    let expected = "     self      %     total      %  call tree
        0    0.0      1000  100.0  main (shop.py)
      500   50.0       800   80.0    work (shop.py)
        0    0.0       300   30.0      work (shop.py)
      300   30.0       300   30.0        work (shop.py)
        0    0.0       196   19.6    log (gone.py)
      196   19.6       196   19.6      work (shop.py)
                         4    0.4    (2 more, each below 0.5%)
";
    let tree = report(scratch, &["in", "--tree"]).stdout;
    assert!(tree.ends_with(expected), "{tree}");
    assert!(report(scratch, &["in", "--tree", "--cutoff", "0"]).stdout.contains("rarer"));
    run(sampler(scratch).args(["report", "in", "--tree", "-o", "out.csv"])).expect_status(2);
}

fn callers_and_callees_count_a_sample_once(scratch: &Scratch) {
    scratch.write("in", SHOP);
    let text = report(scratch, &["in", "--callers", "^work$", "--callees", "log"]).stdout;
    let callers = ["800 80.0 main (shop.py)", "300 30.0 work (shop.py)", "196 19.6 log (gone.py)"];
    assert_eq!(rows_from(&text, "callers of work"), callers);
    assert_eq!(rows_from(&text, "callees of log"), ["196 19.6 work (shop.py)"]);
    report(scratch, &["in", "--callees", "nobody"]).assert_message("warning", &["nobody", "matches no function"]);
}

fn source_lines_have_their_cost_and_text(scratch: &Scratch) {
    scratch.write("in", SHOP);
    scratch.write("shop.py", "def work(n):\r\n\tspin()\r\n\twork(n - 1)  # \x1b[2J\r\n");
    let text = report(scratch, &["in", "--source", "work|log"]).stdout;
    let work = ["1 def work(n):", "996 99.6 996 99.6 2 spin()", "0 0.0 300 30.0 3 work(n - 1) # ?[2J"];
    assert_eq!(rows_from(&text, "source of work")[1..], work);
    assert_eq!(rows_from(&text, "gone.py (no text: not found")[1..], ["0 0.0 196 19.6 1"]);
    // Opening this would block for ever.
    scratch.run_tool("mkfifo", &["gone.py"]);
    assert!(report(scratch, &["in", "--source", "log"]).stdout.contains("no regular file"));
}

fn names_stay_text(scratch: &Scratch) {
    let names = ["</script><b>=1+1", "=cmd|' /c calc'!A1", "say \"a,b\"", "\x1b[2Jbell\x07\u{9b}\u{202e}x"];
    scratch.write("in", format!("\x1b]0title\n\x1b[1m;_start;{};f (\x1b[2J.py:1) 1\n", names.join(";")));
    let totals = as_json(scratch, &["in"]);
    assert!(names.iter().all(|name| costs(&totals).contains_key(name)), "{totals:#}");

    let rows = csv_rows(&report(scratch, &["in", "--format", "csv"]).stdout);
    for name in [names[0], "'=cmd|' /c calc'!A1", names[2], "?[2Jbell???x"] {
        assert!(rows.iter().any(|row| &row[0] == name), "{name} in {rows:?}");
    }
    for options in [&["--tree"][..], &["--callers=.", "--callees=.", "--source=."], &["-o", "-"]] {
        let outcome = report(scratch, &[&["in"], options].concat());
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains(names[0]) && !shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
}

fn a_closed_pipe_is_no_error(scratch: &Scratch) {
    scratch.write("in", CLEAN);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = sampler(scratch);
    command.args(["report", "in"]).stdout(writer).stderr(Stdio::piped());
    assert_eq!(Process::spawn_redirected(&mut command).finish().expect_status(0).stderr, "");
}
