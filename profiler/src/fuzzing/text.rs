//! Mangled symbols, and the syntax of events.

use std::sync::LazyLock;

use sampler_record::Mode;
use sampler_sources::events::{Machine, Plan, resolve};
use sampler_symbolize::symbols::demangle;

use super::owned;

pub fn symbol(input: &[u8]) -> bool {
    demangle(input).as_bytes() != input
}

pub fn symbol_seeds() -> Vec<Vec<u8>> {
    owned(&[
        "_ZSt4swapI6RecordENSt9enable_ifIXsrSt6__and_IJSt21is_move_constructibleIT_EEE5valueEvE4typeERS4_S9_",
        "_ZZ4foldIJiiEEDTfrplfp_EDpT_ENKUlvE_clEv.isra.0",
        "_ZNK4ItemcvT_IPcEEv",
        "_Z7of_typeIM4ItemKDoFPA3_A4_KciREEvv",
        "_Z8of_valueIXtl4ItemLi3EEEEvv",
        "_ZTv0_n24_NSdD1Ev",
        "_ZNW4mill5stone5grindB5cxx11ITnDaLb1EEEvv",
        "_RNvCs1234_5crate4work",
        "__physics_MOD_step",
        "_QMphysicsFflowPinner",
    ])
}

/// The input's length picks the CPU.
pub fn events(input: &[u8]) -> bool {
    static MACHINES: LazyLock<[Machine; 3]> = LazyLock::new(|| {
        ["AuthenticAMD-25-11-1", "GenuineIntel-6-8F", "GenuineIntel-6-97"]
            .map(|cpuid| Machine::described(Some(cpuid.parse().unwrap()), None).unwrap())
    });
    let (machine, text) = (&MACHINES[input.len() % MACHINES.len()], String::from_utf8_lossy(input));
    resolve(&text, machine)
        .and_then(|events| Plan::new(events, Mode::default(), None, None, Default::default(), machine))
        .is_ok()
}

pub fn event_seeds() -> Vec<Vec<u8>> {
    let for_each_cpu: [&[&str]; 3] = [
        &["cpu-clock", "ibs_op/cnt_ctl=1,period=65536/", "ex_ret_brn/cmask=2/u", "cycles:P,page-faults/period=1/"],
        &["cpu/event=0xc4,umask=1,name='a'/upp", "r1c2:k,L1-dcache-load-misses", "software/config=2/"],
        &["cpu_atom/cycles/,cpu_core/instructions/", "branch-misses/freq=99/"],
    ];
    let padded = |text: &str, cpu: usize| format!("{text}{}", " ".repeat((cpu + 3 - text.len() % 3) % 3)).into_bytes();
    for_each_cpu.iter().zip(0..).flat_map(|(texts, cpu)| texts.iter().map(move |text| padded(text, cpu))).collect()
}
