//! Names from wherever debug data is kept.

use std::fs;
use std::path::PathBuf;

use sampler_tests::{Build, Need, Process, Record, Scratch, Stacks, Test, test, wait_until};

use crate::fixtures::{LIBC_DEBUG_FILES, assert_chain, recording_tests, start, start_source};

/// What DWARF gives for `inlined.c`.
pub const WITH_DWARF: [&str; 4] = ["main", "outer", "inlined_middle", "inner"];
/// What a symbol table alone gives.
pub const WITH_SYMBOLS: [&str; 3] = ["main", "outer", "inner"];

pub const BUILD_ID: &str = "5a3b1e0c9d7f42688a1c0de5f00dfacade123456";

pub fn tests() -> Vec<Test> {
    let variants = [
        ("dwarf_4", "-gdwarf-4"),
        ("dwarf_5", "-gdwarf-5"),
        ("split_dwarf", "-gsplit-dwarf"),
        ("sections_in_zlib", "-Wl,--compress-debug-sections=zlib"),
        ("sections_in_gnu_zlib", "-Wl,--compress-debug-sections=zlib-gnu"),
        ("sections_in_zstd", "-Wl,--compress-debug-sections=zstd"),
    ]
    .map(|(name, flag)| {
        Test::new(name, [], move |scratch| {
            build(scratch, &[flag]);
            assert_chain(&record(scratch, &[]), &WITH_DWARF);
        })
    });
    let debuginfod_needs = ["debuginfod", "ip", "unshare", "nsenter"].map(Need::Tool);
    let others = [
        test!(symbols_alone),
        test!(debuglink),
        test!(debuglink_to_another_build_is_refused),
        test!(build_id_below_debug_dir),
        test!(libc_debug_package, LIBC_DEBUG_FILES),
        test!(dwz_supplementary_file, Need::Tool("dwz")),
        test!(split_dwarf_package, Need::Tool("dwp")),
        test!(mini_debug_info, Need::Tool("xz")),
        test!(debuginfod).needing(&debuginfod_needs),
        test!(the_public_alias_is_preferred),
    ];
    let tests = variants.into_iter().chain(others);
    recording_tests(tests.map(|test| test.needing(&[Need::Tool("objcopy")])))
}

fn build(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    Build::new(scratch, "inlined.c").flags(flags).compile()
}

/// Builds a stripped `inlined`, with its symbols and DWARF moved to `debug_file`.
pub fn build_stripped(scratch: &Scratch, debug_file: &str) -> PathBuf {
    let program = build(scratch, &[&format!("-Wl,--build-id=0x{BUILD_ID}")]);
    scratch.run_tool("objcopy", &["--only-keep-debug", "inlined", debug_file]);
    scratch.run_tool("objcopy", &["--strip-all", "inlined"]);
    program
}

/// Builds a stripped `inlined` whose debug file is found with `--debug-dir debug`.
pub fn build_with_debug_dir(scratch: &Scratch) -> PathBuf {
    let folder = format!("debug/.build-id/{}", &BUILD_ID[..2]);
    let debug_file = format!("{folder}/{}.debug", &BUILD_ID[2..]);
    scratch.folder(folder);
    build_stripped(scratch, &debug_file);
    scratch.join(debug_file)
}

/// Requires whole stacks whose frames in `inlined` have addresses in place of names.
#[track_caller]
pub fn assert_unnamed(stacks: &Stacks) {
    stacks.assert_nearly_all("complete, but unnamed", |stack| {
        [stack.root(), stack.leaf()].map(|frame| frame.starts_with("[inlined+0x")) == [true; 2]
            && stack.has("__libc_start_main")
    });
}

fn record(scratch: &Scratch, options: &[&str]) -> Stacks {
    let target = start(scratch, &scratch.join("inlined"), &[]);
    let record = Record::new(scratch).args(options).seconds(0.5);
    record.attach(&target).stacks
}

fn symbols_alone(scratch: &Scratch) {
    build(scratch, &["-g0"]);
    assert_chain(&record(scratch, &[]), &WITH_SYMBOLS);
}

fn debuglink(scratch: &Scratch) {
    build_stripped(scratch, "names.dbg");
    assert_unnamed(&record(scratch, &[]));
    scratch.run_tool("objcopy", &["--add-gnu-debuglink=names.dbg", "inlined"]);
    assert_chain(&record(scratch, &[]), &WITH_DWARF);
    let hidden = scratch.folder(".debug").join("names.dbg");
    fs::rename(scratch.join("names.dbg"), hidden).unwrap();
    assert_chain(&record(scratch, &[]), &WITH_DWARF);
}

fn debuglink_to_another_build_is_refused(scratch: &Scratch) {
    build_stripped(scratch, "names.dbg");
    scratch.run_tool("objcopy", &["--add-gnu-debuglink=names.dbg", "inlined"]);
    let other = Build::new(scratch, "inlined.c").flags(&["-Dinner=impostor"]);
    other.output("names.dbg").compile();
    assert_unnamed(&record(scratch, &[]));
}

fn build_id_below_debug_dir(scratch: &Scratch) {
    build_with_debug_dir(scratch);
    assert_unnamed(&record(scratch, &[]));
    assert_chain(&record(scratch, &["--debug-dir", "debug"]), &WITH_DWARF);
}

fn libc_debug_package(scratch: &Scratch) {
    let target = start_source(scratch, "libc_caller.c", &[]);
    let stacks = Record::new(scratch).attach(&target).stacks;
    assert_chain(&stacks, &["__libc_start_call_main", "main"]);
    stacks.assert_none("unnamed in libc", |stack| stack.mentions("[libc.so"));
    // DWARF knows these two as `__GI___libc_malloc` and `__GI___libc_free`.
    for public_name in ["malloc", "free"] {
        stacks.assert_at_least(public_name, 10, |stack| stack.has_chain(&["allocate", public_name]));
    }
}

fn dwz_supplementary_file(scratch: &Scratch) {
    fs::copy(build(scratch, &[]), scratch.join("twin")).unwrap();
    scratch.run_tool("dwz", &["-m", "common.debug", "inlined", "twin"]);
    let program = fs::read(scratch.join("inlined")).unwrap();
    let name_remains = String::from_utf8_lossy(&program).contains("inlined_middle");
    assert!(!name_remains, "dwz left the name in the program");
    assert_chain(&record(scratch, &[]), &WITH_DWARF);
}

fn split_dwarf_package(scratch: &Scratch) {
    // The `dwp` of binutils cannot pack DWARF 5.
    build(scratch, &["-gsplit-dwarf", "-gdwarf-4"]);
    scratch.run_tool("dwp", &["--exec", "inlined"]);
    for name in scratch.names().iter().filter(|name| name.ends_with(".dwo")) {
        fs::remove_file(scratch.join(name)).unwrap();
    }
    assert_chain(&record(scratch, &[]), &WITH_DWARF);
}

fn mini_debug_info(scratch: &Scratch) {
    build_stripped(scratch, "mini");
    scratch.run_tool("objcopy", &["--strip-debug", "mini"]);
    scratch.run_tool("xz", &["mini"]);
    let embed = ["--add-section", ".gnu_debugdata=mini.xz", "inlined"];
    scratch.run_tool("objcopy", &embed);
    assert_chain(&record(scratch, &[]), &WITH_SYMBOLS);
}

/// The server binds every address, so it gets a network namespace that has only loopback.
fn debuginfod(scratch: &Scratch) {
    scratch.folder("served");
    let program = build_stripped(scratch, "served/inlined.debug");
    let script = "ip link set lo up && echo ready && exec debuginfod -p 8002 -d :memory: -F served";
    let server = Process::ready(scratch.command("unshare").args(["--net", "sh", "-c", script]));
    let pid = server.pid().to_string();
    let beside_server = ["nsenter", "--net", "--target", &pid, "env", "no_proxy=*"];
    let url = "http://127.0.0.1:8002";

    wait_until("the server has indexed the debug file", || {
        assert!(server.is_running(), "{server}");
        let mut query = scratch.command(beside_server[0]);
        query.args(&beside_server[1..]).env("DEBUGINFOD_URLS", url);
        // A fresh cache each time: the client remembers a miss, and sampler must not see a hit.
        let cache = tempfile::tempdir_in(scratch.path()).unwrap();
        query.env("DEBUGINFOD_CACHE_PATH", cache.path());
        sampler_tests::run(query.args(["debuginfod-find", "debuginfo", BUILD_ID])).status == 0
    });

    let target = start(scratch, &program, &[]);
    let record = || {
        let record = Record::new(scratch).under(&beside_server).seconds(0.5);
        record.env("XDG_CACHE_HOME", scratch.join("cache"))
    };
    assert_unnamed(&record().attach(&target).stacks);
    let stacks = record().env("DEBUGINFOD_URLS", url).attach(&target).stacks;
    assert_chain(&stacks, &WITH_DWARF);
}

fn the_public_alias_is_preferred(scratch: &Scratch) {
    let target = start_source(scratch, "aliases.c", &[]);
    let stacks = Record::new(scratch).seconds(0.5).attach(&target).stacks;
    assert_chain(&stacks, &["main", "checksum"]);
}
