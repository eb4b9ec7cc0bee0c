//! Under the real sudo, no link lends root's rights to the caller, or anyone's to a target's owner.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::Path;

use nix::sys::signal::Signal;
use sampler_tests::{Build, Need, Outcome, Process, Scratch, Stacks, Test, read_text, test, tools};

use super::{jit_map_of, let_work, names_in, start_jit_with_own_tmp};
use crate::debug_data::{WITH_DWARF, WITH_SYMBOLS, assert_unnamed, build_stripped, build_with_debug_dir};
use crate::fixtures::{NOBODY, assert_chain, start, start_split};

/// Neither root nor the caller.
const OWNER: u32 = 54321;
const AS_OWNER: [&str; 4] = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"];
const PROFILE: &str = "main;classified 7\n";

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(an_outputs_link_reaches_only_what_its_owner_could),
        test!(a_window_folders_link_reaches_only_what_its_owner_could),
        test!(an_inputs_link_has_the_callers_rights),
        test!(a_link_is_refused_if_the_callers_rights_cannot_be_taken),
        test!(source_is_read_with_the_callers_rights),
        test!(a_debug_folders_link_has_the_callers_rights),
        test!(a_programs_debug_paths_have_its_owners_rights),
        test!(a_jit_map_is_never_a_link),
    ];
    tests.map(|test| test.needing(&["sudo", "unshare", "setpriv", "objcopy"].map(Need::Tool))).into()
}

/// `nobody`, who may use sudo in mount namespaces of the test's own. The scratch folder is theirs,
/// and `vault` in it is closed to all but root.
struct Caller<'a>(&'a Scratch);

impl<'a> Caller<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        fs::copy(tools::sampler_binary(), scratch.join("sampler")).unwrap();
        let rules =
            "Defaults !fqdn, !syslog, !use_pty, !pam_session, !pam_acct_mgmt\nnobody ALL=(root) NOPASSWD: ALL\n";
        fs::set_permissions(scratch.write("sudoers", rules), Permissions::from_mode(0o440)).unwrap();
        fs::set_permissions(scratch.folder("vault"), Permissions::from_mode(0o700)).unwrap();
        chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        Self(scratch)
    }

    /// `words` are for a shell.
    fn start(&self, words: &str) -> Process {
        let script = r#"mount --bind sudoers /etc/sudoers && mount -t tmpfs none /run &&
            exec setpriv --reuid=65534 --regid=65534 --clear-groups sh -c "$0""#;
        let line = format!("exec sudo -n ./sampler {words}");
        Process::spawn(self.0.command("unshare").args(["--mount", "sh", "-c", script, &line]))
    }

    fn sudo(&self, words: &str) -> Outcome {
        self.start(words).finish()
    }

    fn record(&self, target: &Process, options: &str) -> Stacks {
        let sudo = self.start(&format!("-F 999 -p {} {options}", target.pid()));
        sudo.stderr_line("Recording ");
        let_work(target, 200);
        sudo.signal(Signal::SIGINT);
        let outcome = sudo.finish().expect_status(0);
        Stacks::parse(&outcome.stdout)
    }

    fn link(&self, name: impl AsRef<Path>, to: impl AsRef<Path>, owner: u32) {
        symlink(self.0.join(to), self.0.join(&name)).unwrap();
        lchown(self.0.join(name), Some(owner), Some(owner)).unwrap();
    }

    fn open_vault(&self) {
        fs::set_permissions(self.0.join("vault"), Permissions::from_mode(0o755)).unwrap();
    }
}

fn an_outputs_link_reaches_only_what_its_owner_could(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    scratch.write("in.folded", PROFILE);
    scratch.folder("public");
    let files = ["vault/kept", "public/roots", "callers"].map(|name| scratch.write(name, "older"));
    chown(&files[2], Some(NOBODY), None).unwrap();
    caller.link("file.folded", "vault/kept", NOBODY);
    caller.link("dangling.folded", "vault/new", NOBODY);
    caller.link("folder", "vault", NOBODY);
    caller.link("planted.folded", "callers", OWNER);
    for command in ["report in.folded", "diff in.folded in.folded"] {
        for output in ["file.folded", "dangling.folded", "folder/new.folded"] {
            let outcome = caller.sudo(&format!("{command} -o {output}")).expect_status(1);
            outcome.assert_message("error", &[output, "permission denied"]);
        }
        let outcome = caller.sudo(&format!("{command} -o planted.folded")).expect_status(1);
        outcome.assert_message("error", &["another user's link"]);
    }
    // A descriptor that is open for reading is a link to its file too.
    caller.sudo("report in.folded -o /dev/fd/0 < public/roots").expect_status(1);
    assert_eq!(files.each_ref().map(read_text), ["older"; 3]);
    assert_eq!(names_in(&scratch.join("vault")), ["kept"]);

    caller.link("own.folded", "callers", NOBODY);
    caller.sudo("report in.folded -o own.folded").expect_status(0);
    assert_eq!((read_text(&files[2]), files[2].metadata().unwrap().uid()), (PROFILE.into(), NOBODY));
}

fn a_window_folders_link_reaches_only_what_its_owner_could(scratch: &Scratch) {
    let (caller, target, callers) = (Caller::new(scratch), start_split(scratch), scratch.folder("callers"));
    chown(&callers, Some(NOBODY), None).unwrap();
    let record = |folder| caller.sudo(&format!("-p {} -d 0.2 --every 1 -o {folder}", target.pid()));
    caller.link("closed", "vault", NOBODY);
    caller.link("planted", "callers", OWNER);
    caller.link("own", "callers", NOBODY);
    record("closed/windows").expect_status(1).assert_message("error", &["permission denied"]);
    record("planted").expect_status(1).assert_message("error", &["another user's link"]);
    assert!(names_in(&scratch.join("vault")).is_empty() && names_in(&callers).is_empty());
    record("own").expect_status(0);
    assert_eq!(names_in(&callers).len(), 1);
}

fn an_inputs_link_has_the_callers_rights(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    scratch.write("vault/a.folded", PROFILE);
    scratch.write("mine.folded", "main;mine 1\n");
    scratch.folder("runs");
    caller.link("runs/a.folded", "vault/a.folded", NOBODY);
    caller.link("folder", "vault", NOBODY);
    let commands = ["report runs/a.folded", "report runs", "report folder", "diff mine.folded runs/a.folded"];
    for command in commands {
        caller.sudo(command).expect_status(1).assert_message("error", &["permission denied"]);
    }
    assert!(caller.sudo("report vault/a.folded").stdout.contains("classified"));
    assert!(caller.sudo("report /dev/stdin < mine.folded").stdout.contains("mine"));
    caller.open_vault();
    assert!(commands.iter().all(|command| caller.sudo(command).expect_status(0).stdout.contains("classified")));
}

/// The path is the profile's, and so whatever the program's author wrote.
/// As in a container that keeps `CAP_SETGID` and drops `CAP_SETUID`.
fn a_link_is_refused_if_the_callers_rights_cannot_be_taken(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    scratch.write("vault/secret.folded", PROFILE);
    caller.link("in.folded", "vault/secret.folded", NOBODY);
    let report = |file| {
        let mut command = scratch.command("setpriv");
        command.args(["--bounding-set=-setuid", "./sampler", "report", file]).env("SUDO_UID", NOBODY.to_string());
        Process::spawn(&mut command).finish()
    };
    assert!(report("vault/secret.folded").expect_status(0).stdout.contains("classified"));
    report("in.folded").expect_status(1).assert_message("error", &["in.folded", "not permitted"]);
}

fn source_is_read_with_the_callers_rights(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    scratch.write("vault/text.py", "classified\n");
    caller.link("app.py", "vault/text.py", OWNER);
    scratch.write("in.folded", "work (app.py:1) 5\nwork (vault/text.py:1) 5\n");
    let shown = || caller.sudo("report in.folded --source work").expect_status(0).stdout.matches("classified").count();
    assert_eq!(shown(), 0);
    caller.open_vault();
    assert_eq!(shown(), 2);
}

fn a_debug_folders_link_has_the_callers_rights(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    build_with_debug_dir(scratch);
    fs::rename(scratch.join("debug"), scratch.join("vault/debug")).unwrap();
    caller.link("debug", "vault/debug", NOBODY);
    let target = start(scratch, &scratch.join("inlined"), &[]);
    assert_unnamed(&caller.record(&target, "--debug-dir debug"));
    assert_chain(&caller.record(&target, "--debug-dir vault/debug"), &WITH_DWARF);
}

fn a_programs_debug_paths_have_its_owners_rights(scratch: &Scratch) {
    let caller = Caller::new(scratch);
    let linked = build_stripped(scratch, "vault/names.dbg");
    scratch.run_tool("objcopy", &["--add-gnu-debuglink=vault/names.dbg", "inlined"]);
    caller.link("names.dbg", "vault/names.dbg", OWNER);
    // The path of its `.dwo` file needs no link to lead into the vault.
    let split = scratch.join("split");
    fs::rename(Build::new(scratch, "inlined.c").flags(&["-gsplit-dwarf"]).output("vault/split").compile(), &split)
        .unwrap();
    let record = |program: &Path| {
        chown(program, Some(OWNER), Some(OWNER)).unwrap();
        caller.record(&start(scratch, program, &[]), "")
    };
    assert_unnamed(&record(&linked));
    assert_chain(&record(&split), &WITH_SYMBOLS);
    caller.open_vault();
    assert_chain(&record(&linked), &WITH_DWARF);
    assert_chain(&record(&split), &WITH_DWARF);
}

fn a_jit_map_is_never_a_link(scratch: &Scratch) {
    let (caller, target) = (Caller::new(scratch), start_jit_with_own_tmp(scratch, &AS_OWNER));
    let map = jit_map_of(&target);
    assert_chain(&caller.record(&target, ""), &["enter_generated", "generated loop"]);
    fs::rename(&map, map.with_file_name("roots")).unwrap();
    chown(map.with_file_name("roots"), Some(0), Some(0)).unwrap();
    symlink("roots", &map).unwrap();
    lchown(&map, Some(OWNER), Some(OWNER)).unwrap();
    let stacks = caller.record(&target, "");
    assert_chain(&stacks, &["main", "enter_generated"]);
    stacks.assert_none("named through the link", |stack| stack.has("generated loop"));
}
