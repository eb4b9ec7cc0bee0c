//! What may make a comparison mislead.

use super::costs::{Costs, is_page_fault};
use super::matching::Identity;
use super::noise::Noise;
use super::skip::APPROXIMATE;
use super::statistics::mean;
use crate::{Function, Profile};

pub fn about(costs: &Costs, functions: &[Identity], noise: &Noise, sides: [&[Profile]; 2]) -> Vec<String> {
    // Both are percentages of the base total, net of the drift.
    let lopsided = |what: &str, marks: &dyn Fn(&Function) -> bool, remedy: &str| {
        let marked: Vec<_> = functions.iter().map(|identity| marks(&identity.function)).collect();
        let stacks = costs.stacks.iter().filter(|(frames, _)| frames.iter().any(|&function| marked[function as usize]));
        let sums = stacks.fold([0.0; 2], |sum, (_, means)| [sum[0] + means[0], sum[1] + means[1] / noise.drift.ratio]);
        let [base, new] = sums.map(|sum| 100.0 * sum / mean(&costs.whole[0]));
        ((base - new).abs() >= 3.0 && base.max(new) >= 2.0 * base.min(new))
            .then(|| format!("{what} went from {base:.0}% to {new:.0}% of the base total; {remedy}"))
    };
    let is_import = |function: &Function| function.file.starts_with("<frozen importlib");
    let is_compiling = |function: &Function| is_import(function) && function.name.ends_with("source_to_code");
    let start_up = lopsided(
        "compiling Python source to bytecode",
        &is_compiling,
        "run each side once first, as `bench --warmup` does",
    )
    .or_else(|| lopsided("imports", &is_import, "if start-up is not the question, drop it with --skip"));
    let faults =
        lopsided("page faults", &is_page_fault, "that can be the machine, so judging it takes three runs a side");

    let [base_cpu, new_cpu] = sides.map(|side| side[0].run.cpu.as_str());
    let machines = (base_cpu != new_cpu && !base_cpu.is_empty() && !new_cpu.is_empty() && !costs.is_exact).then(|| {
        format!("the sides ran on different CPUs ({base_cpu} and {new_cpu}), which can explain changes in single functions too")
    });
    let [base_backend, new_backend] = sides.map(|side| side[0].run.backend.as_str());
    let backends = (base_backend != new_backend && !base_backend.is_empty() && !new_backend.is_empty()).then(|| {
        format!("the sides were recorded by {base_backend} and by {new_backend}, which see different frames; give both the same --backend")
    });
    let healths = sides.into_iter().flatten().filter_map(|profile| profile.health.as_ref());
    let unsound = healths.filter(|health| (health.complete as f64) < 0.95 * health.taken as f64).count();
    let unsound = (unsound > 0).then(|| {
        format!("in {unsound} of the runs over 5% of the samples are truncated or lost; `sampler report` says why")
    });
    let subsampled = sides.into_iter().flatten().flat_map(Profile::warnings).find(|warning| *warning == APPROXIMATE);
    [start_up, faults.filter(|_| !noise.has_spare_runs()), machines, backends, unsound, subsampled.cloned()]
        .into_iter()
        .flatten()
        .collect()
}
