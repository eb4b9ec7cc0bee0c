//! A caller gets what ptrace would allow, and nothing of another user's.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use sampler_tests::{Build, Need, Process, Scratch, Stacks, Test, read_text, run, test, text_of};

use super::{PYTHON, User, assert_refused, start_agent};
use crate::fixtures::{assert_worker, build_worker};

pub fn tests() -> Vec<Test> {
    vec![
        test!(yama_is_obeyed_unless_the_administrator_says_otherwise, Need::Tool("unshare")),
        test!(only_the_callers_own_dumpable_processes),
        test!(root_without_capabilities_is_an_ordinary_caller),
        test!(a_container_cannot_name_the_hosts_processes),
        test!(a_program_that_gains_privilege_is_not_followed, Need::Tool("/usr/sbin/setcap")),
        test!(a_process_that_forbids_tracing_is_no_longer_sampled),
        test!(another_users_descendant_is_left_out),
        test!(no_host_no_path_and_no_command),
        test!(no_other_users_runs),
        test!(no_kernel_addresses, Need::Tool("go")),
        test!(debug_files_are_opened_with_the_callers_rights),
    ]
}

fn only_the_callers_own_dumpable_processes(scratch: &Scratch) {
    let (_agent, user, other) = (start_agent(scratch, &[]), User::first(scratch), User::second(scratch));
    let secretive = Build::new(scratch, "agent/secretive.c").compile();
    let capable = ["--inh-caps=+net_raw", "--ambient-caps=+net_raw", "sh", "-c", "echo ready; read cue"];
    let refused = [
        (other.start_idle(), "another user"),
        (User::root(scratch).start_idle(), "another user"),
        (user.start(&secretive, &[]), "not dumpable"),
        (Process::ready(&mut user.command(&capable)), "more privilege"),
    ];
    let own = user.start_idle();
    for (target, cause) in &refused {
        let pids = format!("{},{}", own.pid(), target.pid());
        user.sampler(&["-d", "0.1", "--pid", &pids]).expect_status(1).assert_message("error", &[cause, "sudo"]);
        assert_refused(&user.ask(&format!("'start', pids=[{}]", target.pid())), "denied", cause);
    }
    assert!(user.runs().is_empty());
    other.assert_served();
}

fn root_without_capabilities_is_an_ordinary_caller(scratch: &Scratch) {
    let (_agent, user, root) = (start_agent(scratch, &[]), User::first(scratch), User::root(scratch));
    let target = user.start_idle();
    user.start_run(&target, &[]);
    let confined = |arguments: &[&str]| run(root.command(&["--bounding-set=-all", "sampler"]).args(arguments));
    confined(&["-d", "0.1", "-p", &target.pid().to_string()])
        .expect_status(1)
        .assert_message("error", &["another user"]);
    assert_eq!(confined(&["runs", "--json"]).expect_status(0).stdout.trim(), "[]");
    assert_eq!(root.runs().len(), 1);
}

fn a_container_cannot_name_the_hosts_processes(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let outside = user.start_idle();
    let namespace = std::os::unix::fs::MetadataExt::ino(&fs::metadata("/proc/self/ns/pid").unwrap());
    for (fields, code, cause) in
        [(format!(", pid_namespace={namespace}"), "denied", "own PID namespace"), (String::new(), "failed", "no such")]
    {
        let script = format!("from caller import *; show(Caller().ask('start', pids=[{}]{fields}))", outside.pid());
        let mut command = user.command_under(&["unshare", "--pid", "--fork"], &[PYTHON, "-B", "-c", &script]);
        assert_refused(&serde_json::from_str(&run(&mut command).expect_status(0).stdout).unwrap(), code, cause);
    }
}

fn a_program_that_gains_privilege_is_not_followed(scratch: &Scratch) {
    const PRIVILEGED: [(&str, u32); 4] =
        [("setuid", 0o4755), ("setgid", 0o2755), ("unreadable", 0o711), ("capable", 0o755)];
    let (_agent, user, other) = (start_agent(scratch, &[]), User::first(scratch), User::second(scratch));
    for (name, mode) in PRIVILEGED {
        let program = build_worker(scratch, name);
        chown(&program, Some(other.id), Some(other.id)).unwrap();
        fs::set_permissions(&program, Permissions::from_mode(mode)).unwrap();
    }
    scratch.run_tool("/usr/sbin/setcap", &["cap_net_raw+ep", "capable"]);
    build_worker(scratch, "plain");
    let script = "for name in setuid setgid unreadable capable plain; do ../$name 150; done";
    for mode in ["cpu", "wall"] {
        let outcome = user.sampler(&["-F", "999", "--mode", mode, "-o", "out.folded", "--", "sh", "-c", script]);
        outcome.expect_status(0).assert_message("warning", &["4 processes were left out"]);
        let stacks = Stacks::parse(&read_text(user.home.join("out.folded")));
        assert_worker(&stacks, "plain");
        stacks.assert_none("a privileged program's work", |stack| {
            // exec renames the process a moment before it gives it the new credentials.
            let is_not_yet_privileged = stack.mentions("begin_new_exec");
            PRIVILEGED.iter().any(|(name, _)| {
                (stack.process == *name && !is_not_yet_privileged) || stack.has(&format!("{name}_work"))
            })
        });
    }
}

fn a_process_that_forbids_tracing_is_no_longer_sampled(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let program = Build::new(scratch, "agent/secretive.c").compile();
    user.sampler(&["-F", "999", "-o", "out.folded", "--", text_of(&program), "open"]).expect_status(0);
    let stacks = Stacks::parse(&read_text(user.home.join("out.folded")));
    stacks.assert_at_least("open_work", 200, |stack| stack.has("open_work"));
    stacks.assert_none("secret_work", |stack| stack.has("secret_work"));
}

/// As when `sudo` was run before the recording began.
fn another_users_descendant_is_left_out(scratch: &Scratch) {
    let (_agent, user, other) = (start_agent(scratch, &[]), User::first(scratch), User::second(scratch));
    let (own, foreign) = (build_worker(scratch, "own"), build_worker(scratch, "foreign"));
    let script = format!(
        "setpriv --reuid={0} --regid={0} --clear-groups {1} 60000 | head -n1 >/dev/null & exec \"$@\"",
        other.id,
        foreign.display()
    );
    let target = Process::ready(&mut user.command_under(&["sh", "-c", &script, "sh"], &[text_of(&own), "60000"]));
    let outcome = user.sampler(&["-F", "999", "-d", "0.5", "--pid", &target.pid().to_string()]).expect_status(0);
    outcome.assert_message("warning", &["left out", "may not trace"]);
    Stacks::parse(&outcome.stdout).assert_all("the caller's own", |stack| stack.process == "own");
}

fn no_host_no_path_and_no_command(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_idle();
    let pid = target.pid().to_string();
    for (options, cause) in [
        (&["--all"][..], "only your own"),
        (&["--cgroup", text_of(scratch.path())], "only your own"),
        (&["--pid", &pid, "--debug-dir", "."], "opens no folder"),
    ] {
        user.sampler(&[options, &["-d", "0.1"]].concat()).expect_status(1).assert_message("error", &[cause, "sudo"]);
    }
    let made = scratch.join("made");
    for field in ["all", "cgroup", "output", "debug_dir", "command"] {
        let reply = user.ask(&format!("'start', pids=[{pid}], {field}='{}'", made.display()));
        assert_refused(&reply, "malformed", &format!("unknown field `{field}`"));
    }
    user.sampler(&["-d", "0.1", "-p", &pid, "-o", "../made.folded"]).expect_status(1);
    assert!(!scratch.names().iter().any(|name| name.starts_with("made")) && user.runs().is_empty());
}

fn no_other_users_runs(scratch: &Scratch) {
    let (_agent, user, other) = (start_agent(scratch, &[]), User::first(scratch), User::second(scratch));
    let target = user.start_idle();
    let id = user.start_run(&target, &[]);
    assert!(other.runs().is_empty());
    let requests = "['status', 'pause', 'resume', 'launched', 'cut', 'fetch', 'stop', 'forget']";
    let replies = other.replies(&format!("for request in {requests}: show(Caller().ask(request, run={id}))"));
    assert_eq!(replies.len(), 8);
    replies.iter().for_each(|reply| assert_refused(reply, "unknown_run", &id));
    assert_eq!(user.runs()[0]["state"], "running");
}

fn no_kernel_addresses(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let copy = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100"];
    user.sampler(&[&["-F", "999", "-o", "out.pb.gz", "--"], &copy[..]].concat()).expect_status(0);
    let folded = user.sampler(&["report", "out.pb.gz", "--addresses", "--format", "folded"]).expect_status(0).stdout;
    Stacks::parse(&folded).assert_share("in the kernel", 80.0..=100.0, |stack| stack.is_in_kernel());
    let raw = crate::recordings::go(scratch, &["tool", "pprof", "-raw", text_of(&user.home.join("out.pb.gz"))]);
    assert!(raw.contains("Locations") && !raw.contains("0xffff") && !folded.contains("0xffff"), "{raw}");
}

fn debug_files_are_opened_with_the_callers_rights(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let program = build_worker(scratch, "job");
    scratch.run_tool("objcopy", &["--only-keep-debug", "job", "job.debug"]);
    scratch.run_tool("objcopy", &["--strip-all", "--add-gnu-debuglink=job.debug", "job"]);
    for (mode, is_named) in [(0o644, true), (0o640, false)] {
        fs::set_permissions(scratch.join("job.debug"), Permissions::from_mode(mode)).unwrap();
        user.sampler(&["-F", "999", "-o", "out.folded", "--", text_of(&program), "100"]).expect_status(0);
        assert_eq!(read_text(user.home.join("out.folded")).contains("job_work"), is_named, "mode {mode:o}");
    }
}

/// The agent gets a `/proc/sys/kernel` of its own, since the real setting is the whole machine's and cannot be lowered.
fn yama_is_obeyed_unless_the_administrator_says_otherwise(scratch: &Scratch) {
    scratch.folder("kernel/yama");
    let script = r#"cp /proc/sys/kernel/perf_event_* /proc/sys/kernel/osrelease kernel
                    mount --bind kernel /proc/sys/kernel && exec "$@""#;
    let user = User::first(scratch);
    let target = user.start_idle();
    for (options, highest_allowed) in [(&[][..], 1), (&["--ignore-yama"], 3)] {
        let mut agent = crate::fixtures::sampler_under(scratch, &["unshare", "--mount", "sh", "-c", script, "sh"]);
        let agent = Process::spawn(agent.arg("agent").args(options));
        agent.stderr_line("Listening on ");
        for scope in 1..=3 {
            scratch.write("kernel/yama/ptrace_scope", format!("{scope}\n"));
            let outcome = user.sampler(&["-d", "0.1", "--pid", &target.pid().to_string()]);
            if scope <= highest_allowed {
                outcome.expect_status(0);
            } else {
                outcome.expect_status(1).assert_message("error", &["ptrace_scope", "--ignore-yama"]);
            }
        }
    }
}
