//! Names that are not built in, through the installed libpfm4.

use std::path::Path;

use sampler_tests::{Need, Outcome, Scratch, Test, run, test};

use super::machine::{Machine, Opened, SKYLAKE, ZEN_3, assert_one_error, parse};

const LIBPFM: Need = Need::Other("libpfm4", || {
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"]
        .iter()
        .any(|folder| Path::new(folder).join("libpfm.so.4").exists())
});

pub fn tests() -> Vec<Test> {
    vec![
        test!(other_names_go_to_libpfm, LIBPFM),
        test!(libpfm_is_not_asked_about_a_cpu_that_it_does_not_see),
        test!(built_in_names_work_without_libpfm),
    ]
}

fn with_model(machine: &Machine, model: &str, name: &str) -> Outcome {
    run(machine.command().env("LIBPFM_FORCE_PMU", model).args(["--json", name]))
}

fn other_names_go_to_libpfm(scratch: &Scratch) {
    let (intel, amd) = (Machine::new(scratch, SKYLAKE), Machine::new(scratch, ZEN_3));
    for (machine, model, name, config, config1) in [
        (&intel, "skl", "machine_clears.smc", 0x4c3, 0),
        (&intel, "skl", "MACHINE_CLEARS:SMC:c=2:u", 0x200_04c3, 0),
        (&intel, "skl", "skl::frontend_retired:itlb_miss", 0x1c6, 0x14),
        (&intel, "skl", "cpu/machine_clears.smc,cmask=1/", 0x100_04c3, 0),
        (&amd, "amd64_fam19h_zen3", "RETIRED_FUSED_INSTRUCTIONS", 0x1_0000_00d0, 0),
    ] {
        let opened: Vec<Opened> = parse(&with_model(machine, model, name));
        let found: Vec<_> = opened.iter().map(|event| (event.r#type, event.config, event.config1)).collect();
        assert_eq!(found, [(4, config, config1)], "{name}");
    }
    assert_one_error(with_model(&intel, "skl", "machine_clears.nothing"), 1, &["no event has this name"]);
    let guest = Machine::without_pmu(scratch, SKYLAKE);
    assert_one_error(with_model(&guest, "skl", "machine_clears.smc"), 1, &["no PMU"]);
}

/// Its answer would be for the CPU that runs the test. No machine that can run it is a Pentium.
fn libpfm_is_not_asked_about_a_cpu_that_it_does_not_see(scratch: &Scratch) {
    let machine = Machine::new(scratch, "GenuineIntel-5-2");
    for name in ["RETIRED_INSTRUCTIONS", "INSTRUCTION_RETIRED"] {
        machine.assert_refuses(name, &["LIBPFM_FORCE_PMU"]);
    }
}

fn built_in_names_work_without_libpfm(scratch: &Scratch) {
    // The dynamic linker gives up at the first file of that name.
    let broken = scratch.folder("broken");
    scratch.write("broken/libpfm.so.4", "not a library");
    let machine = Machine::new(scratch, SKYLAKE);
    let events = |name| run(machine.command().env("LD_LIBRARY_PATH", &broken).env("LIBPFM_FORCE_PMU", "skl").arg(name));
    assert!(events("baclears.any").expect_status(0).stdout.contains("config=0x1e6"));
    assert_one_error(events("machine_clears.smc"), 1, &["installing libpfm4"]);
}
