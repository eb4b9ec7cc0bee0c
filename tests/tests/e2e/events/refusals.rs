//! Each way in which an event can be wrong gets its own line.

use sampler_tests::{Scratch, Test, run, sampler, test};

use super::machine::{ICE_LAKE_SERVER, Machine, SKYLAKE, ZEN_3, assert_one_error};

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_misspelt_name_gets_the_nearest),
        test!(an_event_of_another_cpu),
        test!(events_that_cannot_sample),
        test!(hardware_events_without_a_pmu),
        test!(bad_syntax),
        test!(a_bad_cpuid_or_sysfs),
    ]
}

fn a_misspelt_name_gets_the_nearest(scratch: &Scratch) {
    for machine in [Machine::new(scratch, ZEN_3), Machine::without_pmu(scratch, ZEN_3)] {
        machine.assert_refuses("cylces", &["did you mean cycles"]);
        machine.assert_refuses("branch-mises:u", &["did you mean branch-misses"]);
        machine.assert_refuses("page-fualts/period=10/", &["did you mean page-faults"]);
        machine.assert_refuses("ex_ret_brn_mips", &["did you mean ex_ret_brn_misp"]);
        machine.assert_refuses("l1-dcache-laod-misses", &["did you mean L1-dcache-load-misses"]);
        machine.assert_refuses("zzzzzz", &["no event has this name", "Zen 3", "sampler events"]);
    }
}

fn an_event_of_another_cpu(scratch: &Scratch) {
    let (amd, intel) = (Machine::new(scratch, ZEN_3), Machine::new(scratch, SKYLAKE));
    amd.assert_refuses("mem_load_retired.l3_miss", &["an Intel event", "AMD Zen 3"]);
    intel.assert_refuses("ex_ret_brn_misp:u", &["an AMD event", "Intel Skylake"]);
    intel.assert_refuses("cpu/ex_ret_brn/", &["an AMD event"]);
    intel.assert_refuses("ibs_op//", &["only AMD"]);
    amd.assert_refuses("ex_no_retire.load_not_complete", &["other generations", "Zen 4", "Zen 3"]);
    Machine::without_pmu(scratch, ZEN_3).assert_refuses("inst_retired.any", &["an Intel event"]);
}

fn events_that_cannot_sample(scratch: &Scratch) {
    let machine = Machine::new(scratch, ICE_LAKE_SERVER);
    machine.file("msr/type", 9).file("msr/events/tsc", "event=0x00");
    machine.file("uncore_imc_0/type", 14).file("uncore_imc_0/events/cas_count_read", "event=0x04,umask=0x0f");
    machine.file("cpu/events/topdown-retiring", "event=0x00,umask=0x80");
    for name in [
        "msr/tsc/",
        "tsc",
        "power/energy-pkg/",
        "uncore_imc_0/event=4/",
        "uncore_imc/cas_count_read/",
        "cas_count_read",
        "unc_m_cas_count.rd",
        "topdown-retiring",
        "dummy",
        "software/config=9/",
        "duration_time",
    ] {
        machine.assert_refuses(name, &[name, "cannot sample", "perf stat"]);
    }
}

fn hardware_events_without_a_pmu(scratch: &Scratch) {
    let machine = Machine::without_pmu(scratch, ZEN_3);
    for name in ["cycles", "LLC-load-misses", "r01c2", "ex_ret_brn", "cpu/event=0xc0/", "cycles/period=1000/p"] {
        machine.assert_refuses(name, &[name, "no PMU", "cpu-clock"]);
    }
    assert_one_error(machine.events(&["--preset", "cache"]), 1, &["preset cache", "no PMU"]);
    assert_eq!(machine.encode_one("task-clock").config, 1);
}

fn bad_syntax(scratch: &Scratch) {
    let machine = Machine::new(scratch, SKYLAKE);
    for (name, fact) in [
        ("cycles,,cs", "name is missing"),
        (":u", "name is missing"),
        ("{cycles,instructions}", "without the braces"),
        ("cpu/event=1", "closing slash"),
        ("cpu//", "no event"),
        ("cpu/event=0x1c2/", "at most 0xff"),
        ("cpu/event=ten/", "number"),
        ("cpu/event=/", "NAME=VALUE"),
        ("cpu/event=1,colour=2/", "no term `colour`"),
        ("cpu/cycles,instructions/", "more than one"),
        ("cpuu/event=1/", "no PMU named cpuu"),
        ("cycles/umask=1/", "only period="),
        ("cycles/period=0/", "out of range"),
        ("cycles/period=10,freq=10/", "give one"),
        ("cycles:x", "`x` is not a supported modifier"),
        ("cycles:uG", "is not a supported modifier"),
        ("cpu/event=1/x", "`x` is not a supported modifier"),
        ("cycles:pppp", "three levels"),
        ("sched:sched_switch", "tracepoints"),
        ("iTLB-stores", "no event has this name"),
    ] {
        machine.assert_refuses(name, &[fact]);
    }
}

fn a_bad_cpuid_or_sysfs(scratch: &Scratch) {
    let events = |arguments: [&str; 2]| run(sampler(scratch).args(["events", "cycles"]).args(arguments));
    assert_one_error(events(["--cpuid", "zen3"]), 2, &["VENDOR-FAMILY-MODEL"]);
    assert_one_error(events(["--sysfs", "nowhere"]), 1, &["nowhere", "stands for /sys"]);
}
