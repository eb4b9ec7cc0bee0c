//! What is written to the folder, whose it is, and what `--keep` removes.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use sampler_tests::{Process, Scratch, Test, run, test, wait_until};

use super::stand_in::{StandIn, status};
use super::{assert_said_once, every_second_of, names_in, spooled, totals_of};
use crate::fixtures::{NOBODY, sampler_under, start_split};

const UNDER_SUDO: [(&str, &str); 2] = [("SUDO_UID", "65534"), ("SUDO_GID", "65534")];
const EARLIER: &str = "window-20200101T000000.000000Z-split.pb.gz";

pub fn tests() -> Vec<Test> {
    vec![
        test!(keep_removes_only_this_subjects_windows),
        test!(under_sudo_all_belongs_to_the_caller),
        test!(a_link_lends_no_rights),
        test!(a_full_disk_costs_only_its_windows),
    ]
}

fn keep_removes_only_this_subjects_windows(scratch: &Scratch) {
    let (target, folder) = (start_split(scratch), scratch.folder("out"));
    let mut others = vec![
        "notes.txt",
        "sampler-split-20200101-000000.pb.gz",
        "window-20200101T000000.000000Z-other-split.pb.gz",
        "window-20200101T000000.000000Z-split.pb.gz.saved",
        "window-best-split.pb.gz",
    ];
    others.iter().chain([&EARLIER]).for_each(|name| fs::write(folder.join(name), "").unwrap());
    others.push("window-20190101T000000.000000Z-split.pb.gz");
    symlink("notes.txt", folder.join(others[5])).unwrap();
    let outcome =
        run(&mut every_second_of(scratch, &target, &["-d", "2.3", "-o", "out", "--keep", "2"])).expect_status(0);
    assert_said_once(&outcome, "Wrote 3 windows");
    let (left, ours): (Vec<_>, Vec<_>) = names_in(&folder).into_iter().partition(|name| others.contains(&&**name));
    assert!(left.len() == others.len() && ours.len() == 2 && ours[0] != EARLIER, "{left:?} {ours:?}");
    assert!(totals_of(scratch, &format!("out/{}", ours[1])).run.duration_seconds < 0.9, "the last is missing");
}

fn under_sudo_all_belongs_to_the_caller(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::start(|_, _| status(503)));
    let mut command = every_second_of(scratch, &target, &["-d", "0.3", "-o", "new/out", "--push", &server.url]);
    run(command.envs(UNDER_SUDO)).expect_status(0);
    let window = scratch.join("new/out").join(&names_in(scratch.join("new/out"))[0]);
    for file in [&window, &spooled(scratch)[0]] {
        for path in file.ancestors().take_while(|path| *path != scratch.path()) {
            assert_eq!(path.metadata().map(|file| (file.uid(), file.gid())).unwrap(), (NOBODY, NOBODY), "{path:?}");
        }
    }
    assert_eq!(scratch.join("state/sampler/spool").metadata().unwrap().mode() & 0o777, 0o700);
}

fn a_link_lends_no_rights(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::accepting());
    let (roots, callers) = (scratch.folder("roots"), scratch.folder("callers"));
    chown(&callers, Some(NOBODY), Some(NOBODY)).unwrap();
    fs::write(roots.join(EARLIER), "").unwrap();
    symlink(&roots, scratch.join("link")).unwrap();
    for arguments in [&["-o", "link"][..], &["-o", "link/below"], &["--push", &server.url, "--spool", "link"]] {
        let outcome = run(every_second_of(scratch, &target, arguments).envs(UNDER_SUDO)).expect_status(1);
        outcome.assert_message("error", &["link", "permission denied"]);
    }

    let mut command = every_second_of(scratch, &target, &["-d", "1.3", "-o", "callers/out", "--keep", "1"]);
    let recorder = Process::spawn(command.envs(UNDER_SUDO));
    recorder.stderr_line("Recording ");
    fs::rename(callers.join("out"), callers.join("moved")).unwrap();
    symlink(&roots, callers.join("out")).unwrap();
    recorder.finish().expect_status(1).assert_message("warning", &["permission denied"]);
    assert_eq!(names_in(&roots), [EARLIER]);

    symlink(&callers, scratch.join("own")).unwrap();
    run(every_second_of(scratch, &target, &["-d", "0.1", "-o", "own/new"]).envs(UNDER_SUDO)).expect_status(0);
    assert_eq!(names_in(callers.join("new")).len(), 1);
}

fn a_full_disk_costs_only_its_windows(scratch: &Scratch) {
    let (target, _) = (start_split(scratch), scratch.folder("out"));
    let script = r#"mount -t tmpfs -o size=64k none out && head -c 64k /dev/zero > out/filler && exec "$@""#;
    let mut command = sampler_under(scratch, &["unshare", "--mount", "sh", "-c", script, "sh"]);
    let recorder = Process::spawn(command.args(["--every", "1", "-o", "out", "-p", &target.pid().to_string()]));
    recorder.stderr_line("sampler: warning: cannot write a window");
    let folder = std::path::PathBuf::from(format!("/proc/{}/cwd/out", recorder.pid()));
    fs::remove_file(folder.join("filler")).unwrap();
    wait_until("a window is written", || !names_in(&folder).is_empty());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a part of a window was left");
    drop(target);
    let outcome = recorder.finish().expect_status(1);
    assert_said_once(&outcome, "No space left");
    outcome.assert_message("error", &["1 of ", "windows could not be written"]);
}
