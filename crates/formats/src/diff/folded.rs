//! Folded stacks with a count for each side, in samples of the base, as `flamegraph.pl` takes them.

use std::io::{self, Write};

use sampler_profile::compare::Comparison;

use crate::display_names::NO_FRAMES;
use crate::folded::escape;

pub(super) fn write(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    // Flame graph tools pass over such a line.
    super::words::filters(comparison).iter().try_for_each(|filters| writeln!(out, "# {filters}"))?;
    let names: Vec<_> = comparison.functions.iter().map(|function| escape(&function.display_name)).collect();
    let (tree, mut sums) = (&comparison.tree, [0.0_f64; 2]);
    for (index, node) in tree.iter().enumerate() {
        // Rounding the running sums keeps the totals.
        let [base, new] = [0, 1].map(|side| {
            let before = sums[side].round();
            sums[side] += node.own[side] / comparison.sample_cost;
            (sums[side].round() - before) as u64
        });
        if (base, new) != (0, 0) {
            let name = |node: u32| names[tree[node as usize].function].as_str();
            let frames: Vec<_> = comparison.lineage(index).into_iter().map(name).collect();
            writeln!(out, "{} {base} {new}", if index == 0 { NO_FRAMES.to_owned() } else { frames.join(";") })?;
        }
    }
    Ok(())
}
