//! What `cargo xtask dist` builds: the .deb, the wheel and the static program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use sampler_tests::{Build, Need, Process, Scratch, Test, run, sampler, test, text_of, tools};

use super::completions::offers;
use super::{
    VENV, assert_package_records, assert_records, assert_records_under_sudo, build_step, checkout, clean_venv, complete,
};
use crate::fixtures::{NOBODY, recording_tests};

/// Whatever dpkg changes lands in `upper`, and with a new `/run` its scripts see no systemd.
const IN_OVERLAYS: &str = r#"
    mount -t tmpfs none /run
    mount -t tmpfs none layers
    for folder in etc usr var; do
        upper=$PWD/layers/upper/$folder work=$PWD/layers/work/$folder
        mkdir -p "$upper" "$work"
        mount -t overlay -o "lowerdir=/$folder,upperdir=$upper,workdir=$work" none "/$folder"
    done
    echo ready
    read -r line"#;

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(the_deb).needing(&["bash", "dpkg", "man", "nsenter", "readelf", "unshare"].map(Need::Tool)),
        test!(the_wheel, VENV, Need::Tool("sudo")),
        test!(the_static_program, Need::Tool("readelf")),
        test!(the_static_program_loads_no_name_service, Need::Tool("unshare")),
    ];
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("cargo"), Need::Tool("dpkg-deb")])))
}

pub fn built(scratch: &Scratch, ending: &str) -> PathBuf {
    static PATHS: OnceLock<String> = OnceLock::new();
    let paths = PATHS.get_or_init(|| {
        complete(build_step(scratch, "cargo").args(["xtask", "dist", "--cpu", "x86-64"]).current_dir(checkout()))
    });
    paths.lines().find(|path| path.ends_with(ending)).unwrap_or_else(|| panic!("no {ending} in {paths}")).into()
}

fn the_deb(scratch: &Scratch) {
    let package = built(scratch, ".deb");
    scratch.folder("layers");
    let system = Process::ready(scratch.command("unshare").args(["--mount", "sh", "-ec", IN_OVERLAYS]));
    let inside = |words: &[&str]| -> Command {
        let mut command = scratch.command("nsenter");
        command.args(["--mount", "--wd", "--target", &system.pid().to_string()]).args(words);
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("MANWIDTH", "200").env_remove("MANPATH");
        command
    };
    let succeed = |words: &[&str]| run(&mut inside(words)).expect_status(0);
    let was_on_this_machine = Path::new("/usr/bin/sampler").exists();

    // Container images tell dpkg to leave manuals out, and the triggers would index every page.
    succeed(&["dpkg", "--path-include=/*", "--no-triggers", "--install", text_of(&package)]);
    assert_eq!(Path::new("/usr/bin/sampler").exists(), was_on_this_machine);
    assert_records(scratch, &mut inside(&["sampler"]));
    succeed(&["strobeclient", "--help"]);
    let needs = succeed(&["readelf", "--version-info", "/usr/bin/sampler", "/usr/bin/strobeclient"]).stdout;
    let minor = |after: &str| after.split(['.', ' ']).next()?.parse::<u32>().ok();
    assert!(needs.split("Name: GLIBC_2.").filter_map(minor).max().is_some_and(|newest| newest <= 17), "{needs}");

    let unit = succeed(&["cat", "/usr/lib/systemd/system/sampler-agent.service"]).stdout;
    assert!(unit.contains("ExecStart=/usr/bin/sampler agent") && unit.contains("man:sampler-agent(1)"), "{unit}");
    assert_eq!(succeed(&["find", "layers/upper", "-path", "*.wants/*"]).stdout, "", "the agent was enabled");

    let pages = [
        ("sampler", "sampler-report(1)"),
        ("sampler-agent", "--socket"),
        ("sampler-runs-start", "--pid"),
        ("strobeclient", "PyTorch"),
    ];
    for (page, words) in pages {
        let rendered = succeed(&["man", "--warnings", page]);
        assert!(rendered.stdout.contains(words) && rendered.stderr.is_empty(), "{rendered}");
    }
    let completions = "/usr/share/bash-completion/completions/sampler";
    assert_eq!(offers(inside(&["bash"]), completions, &["doc"]), ["doctor"]);
    for (file, words) in [("LICENSE-MIT", "Permission"), ("THIRD-PARTY-LICENSES", "webpki-roots")] {
        succeed(&["grep", "-q", words, &format!("/usr/share/doc/sampler-profiler/{file}")]);
    }

    succeed(&["dpkg", "--no-triggers", "--purge", "sampler-profiler"]);
    run(&mut inside(&["test", "-e", "/usr/bin/sampler"])).expect_status(1);
}

fn the_wheel(scratch: &Scratch) {
    let (wheel, programs) = (built(scratch, ".whl"), clean_venv(scratch));
    complete(build_step(scratch, programs.join("pip")).args(["install", "--no-index"]).arg(wheel));
    assert_records_under_sudo(scratch, &programs);
    assert_package_records(scratch, &programs);
}

fn the_static_program(scratch: &Scratch) {
    let program = built(scratch, "-static");
    let headers = scratch.run_tool("readelf", &["--program-headers", "--dynamic", text_of(&program)]).stdout;
    assert!(headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"), "{headers}");
    assert_records(scratch, &mut scratch.command(&program));

    let unknown_event = ["events", "no_such.event"];
    let outcome = run(scratch.command(&program).args(unknown_event)).expect_status(1);
    outcome.assert_message("error", &["static build cannot load libpfm4"]);
    let usual = run(sampler(scratch).args(unknown_event)).expect_status(1);
    assert!(!usual.stderr.contains("static"), "{usual}");
}

fn the_static_program_loads_no_name_service(scratch: &Scratch) {
    let program = built(scratch, "-static");
    Build::new(scratch, "name_service.c").shared().output("libnss_marked.so.2").compile();
    scratch.write("nsswitch.conf", "passwd: marked files\ngroup: marked files\n");
    let loads_module = |program: &Path| {
        let mut command = scratch.command("unshare");
        command.args(["--mount", "sh", "-c", r#"mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@""#, "sh"]);
        command.arg(program).args(["-o", "-", "--", "true"]).env("LD_LIBRARY_PATH", scratch.path());
        run(command.envs(sudo_by_nobody())).expect_status(0).stderr.contains("name service loaded")
    };
    assert!(loads_module(&tools::sampler_binary()), "even the usual build looks up no user");
    assert!(!loads_module(&program));
}

fn sudo_by_nobody() -> [(&'static str, String); 3] {
    [("SUDO_UID", NOBODY.to_string()), ("SUDO_GID", NOBODY.to_string()), ("SUDO_USER", "nobody".into())]
}
