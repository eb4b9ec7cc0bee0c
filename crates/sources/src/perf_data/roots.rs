//! perf does not say whether a call chain is whole. This tells by where it ends, and gives perf's remedies.

use sampler_profile::health::Shortfall;
use sampler_profile::{Function, Language, Profile};
use sampler_record::health::Truncation;

use super::survey::CallGraphs;

/// The functions that start a thread in a program that has no C library beside it.
const ROOTS: [&str; 7] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.rt0_go",
];

pub fn judge(profile: &mut Profile, call_graphs: CallGraphs) {
    let reason = if call_graphs == CallGraphs::None {
        "recorded with no call graph"
    } else {
        "frame pointers that lead to no root"
    };
    let is_cut: Vec<_> = (profile.stacks.iter())
        .map(|stack| {
            let functions = profile.lines_of(stack).rev().map(|line| &profile.functions[line.function as usize]);
            let in_user_mode = functions.take_while(|function| function.language != Language::Kernel);
            !stack.native_truncated
                && match call_graphs {
                    CallGraphs::None => true,
                    CallGraphs::FramePointers => !starts_at_root(in_user_mode),
                    CallGraphs::Dwarf => false,
                }
        })
        .collect();
    let cut = profile.aggregates.iter().filter(|aggregate| is_cut[aggregate.stack as usize]);
    let samples = cut.map(|aggregate| aggregate.samples).sum();
    profile.stacks.iter_mut().zip(is_cut).for_each(|(stack, is_cut)| stack.native_truncated |= is_cut);
    let Some(health) = &mut profile.health else { return };
    for shortfall in
        health.truncations.iter_mut().filter(|shortfall| shortfall.reason == Truncation::StackNotCopied.explain().0)
    {
        shortfall.remedy = "give perf record --call-graph dwarf,65528".to_owned();
    }
    if samples > 0 {
        (health.complete, health.truncated) = (health.complete.saturating_sub(samples), health.truncated + samples);
        let [reason, module, remedy] =
            [reason, "perf's stacks", "give perf record --call-graph dwarf"].map(str::to_owned);
        health.truncations.insert(0, Shortfall { reason, module, samples, remedy });
    }
}

/// The C library has no frame pointers as a rule, so a chain ends where that has called the program.
/// A thread of the kernel has no frames in user mode at all.
fn starts_at_root<'a>(mut from_root: impl Iterator<Item = &'a Function>) -> bool {
    let is_in_libc = |function: &Function| {
        ["libc.so", "libc-", "libpthread", "ld-"].iter().any(|start| function.mapping.file_name().starts_with(start))
    };
    from_root
        .next()
        .is_none_or(|root| ROOTS.contains(&root.name.as_str()) || is_in_libc(root) && !from_root.all(is_in_libc))
}
