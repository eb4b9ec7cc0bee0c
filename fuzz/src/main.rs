//! Every target in one program, so that the instrumented library is linked once.
//!
//! `SAMPLER_FUZZ_TARGET` names the target to run. Without it, the program writes each target's
//! seeds below `SAMPLER_FUZZ_CORPUS`, and prints the targets' names.
#![no_main]

mod numbers;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use sampler_profiler::fuzzing::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("SAMPLER_FUZZ_TARGET") else {
        write_seeds(Path::new(&env::var_os("SAMPLER_FUZZ_CORPUS").expect("run this by `cargo xtask fuzz`")));
        process::exit(0)
    };
    TARGETS.iter().find(|target| target.name == name).expect("SAMPLER_FUZZ_TARGET names no target")
});

fn write_seeds(corpus: &Path) {
    for Target { name, seeds, .. } in TARGETS {
        fs::create_dir_all(corpus.join(name)).expect("cannot make the corpus folder");
        for (index, seed) in seeds().into_iter().enumerate() {
            fs::write(corpus.join(format!("{name}/seed-{index}")), seed).expect("cannot write a seed");
        }
        println!("{name}");
    }
}

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |input: &[u8]| {
    (TARGET.run)(input);
});

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    let is_turn = seed.is_multiple_of(4) && size <= most;
    let extreme = is_turn.then(|| numbers::make_one_extreme(&mut bytes[..most], size, seed as usize / 4));
    extreme.flatten().unwrap_or_else(|| libfuzzer_sys::fuzzer_mutate(bytes, size, most))
});
