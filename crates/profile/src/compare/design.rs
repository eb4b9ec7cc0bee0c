//! How the runs were made, which decides what they can show.

use super::Per;
use super::costs::Series;
use super::statistics::{Difference, mean};
use crate::view::View;
use crate::{Role, Run};

/// From this many runs a side, pairing neighbours gains more than it costs in degrees of freedom.
const FEWEST_PAIRS: usize = 6;

pub struct Design {
    /// By their start times, each side had three runs, and never more than two in a row.
    pub is_interleaved: bool,
    /// Both sides are parts of the same run.
    pub is_one_run: bool,
    /// The totals are the same whatever the code costs: they are shares, or a saturated service's seconds.
    pub has_unknown_work: bool,
    /// The new side's over the base's, if both counted instructions.
    pub cost_per_instruction: Option<f64>,
}

pub fn measures_time(view: &View<'_>) -> bool {
    view.event.is_time() || view.event.role == Role::Cycles
}

impl Design {
    /// Each side's views are in the order of their starts.
    pub fn of(sides: [&[View<'_>]; 2], per: Per) -> Self {
        let [base, new] = sides.map(cost_per_instruction);
        Self {
            is_interleaved: took_turns(sides),
            is_one_run: false,
            has_unknown_work: per == Per::Share
                || (per == Per::Second && !sides[0][0].event.role.is_memory() && is_saturated(sides)),
            cost_per_instruction: base.zip(new).map(|(base, new)| new / base),
        }
    }

    /// Of the logarithms of the sides' values. `None` unless the runs are interleaved, since only then
    /// does their spread include the changes of the machine's speed.
    pub fn difference_of(&self, values: &Series) -> Option<Difference> {
        if !self.is_interleaved || values.iter().flatten().any(|&value| value <= 0.0) {
            return None;
        }
        let [base, new] = values.each_ref().map(|side| Vec::from_iter(side.iter().map(|value| value.ln())));
        let is_paired = base.len() == new.len() && base.len() >= FEWEST_PAIRS;
        Some(if is_paired { Difference::paired(&base, &new) } else { Difference::unpaired(&base, &new) })
    }
}

fn took_turns(sides: [&[View<'_>]; 2]) -> bool {
    let starts = (0..2).flat_map(|side| sides[side].iter().map(move |view| (view.profile.run.started_unix_ns, side)));
    let mut starts: Vec<_> = starts.collect();
    starts.sort_unstable();
    sides.iter().all(|side| side.len() >= 3)
        && starts[0].0 != 0
        && starts.chunk_by(|left, right| left.1 == right.1).all(|row| row.len() <= 2)
}

/// Both sides kept the same CPUs busy.
fn is_saturated(sides: [&[View<'_>]; 2]) -> bool {
    let busy_cpus = |run: &Run| run.cpu_seconds / run.sampled_seconds();
    let [base, new] = sides.map(|side| mean(&Vec::from_iter(side.iter().map(|view| busy_cpus(&view.profile.run)))));
    base.min(new) >= 0.9 && (new / base - 1.0).abs() < 0.05
}

fn cost_per_instruction(views: &[View<'_>]) -> Option<f64> {
    let of_run = |view: &View<'_>| {
        let instructions = view.profile.events.iter().position(|event| event.role == Role::Instructions)?;
        let weight = |event: usize| {
            let aggregates = view.profile.aggregates.iter().filter(|aggregate| aggregate.event as usize == event);
            aggregates.map(|aggregate| aggregate.weight as f64).sum::<f64>()
        };
        let is_work = matches!(view.event.role, Role::Cycles | Role::CpuTime | Role::Instructions);
        Some(weight(view.event_index as usize) / weight(instructions)).filter(|cost| is_work && cost.is_normal())
    };
    Some(mean(&views.iter().map(of_run).collect::<Option<Vec<_>>>()?))
}
