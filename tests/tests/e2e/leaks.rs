//! A command's arguments stay out of the files that people share.

use sampler_tests::{Need, Scratch, Test, run, sampler, test};

use crate::fixtures::recording_tests;

const SECRET: &str = "hunter2";

pub fn tests() -> Vec<Test> {
    recording_tests([test!(arguments_are_stored_only_on_request, Need::Tool("/usr/bin/python3"), Need::Tool("gzip"))])
}

fn arguments_are_stored_only_on_request(scratch: &Scratch) {
    scratch.write("job.py", "sum(range(10**6))");
    let in_shell = format!("TOKEN={SECRET} /usr/bin/python3 job.py {SECRET}");
    let command = ["--", "/usr/bin/python3", "-u", "job.py", "--password", SECRET];
    let files = ["pb.gz", "html", "txt", "svg", "trace.json", "speedscope.json", "callgrind", "totals.json"];
    let outputs = files.map(|ending| format!("--output=out/run.{ending}"));
    let rounds = ["--runs", "2", "--warmup", "0", "-o", "out"];
    let cases: [(&[&str], &[&str], &[&str]); 4] = [
        (&["record"], &outputs.each_ref().map(String::as_str), &command),
        (&["record"], &["--every", "1s", "-o", "out"], &command),
        (&["bench"], &rounds, &command),
        (&["bench", "--report", "out/diff.json"], &rounds, &["--base", &in_shell, &format!("--new={in_shell}")]),
    ];
    for (start, options, target) in cases {
        for keep in [None, Some("--keep-arguments")] {
            let folder = scratch.folder("out");
            run(sampler(scratch).args(start).args(keep).args(options).args(target)).expect_status(0);
            let script = "find out | cat; find out -type f -exec gzip -dcf {} + | tr -cd '[:print:]'";
            let stored = scratch.run_tool("sh", &["-c", script]).stdout;
            assert!(
                stored.contains("job.py") && stored.contains(SECRET) == keep.is_some(),
                "{start:?} {options:?} {keep:?}"
            );
            std::fs::remove_dir_all(folder).unwrap();
        }
    }
}
