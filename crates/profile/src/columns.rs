//! Each function's count of every event, and the ratios between them.

use super::entries::{Entries, Entry, Grain};
use super::graph::exact;
use super::view::View;
use super::{Profile, Role};

/// With fewer samples on either side, sampling noise moves a ratio by more than a quarter.
pub const FEWEST_SAMPLES: u64 = 30;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub samples: u64,
    /// In the event's own unit.
    pub weight: u64,
}

/// A function's amounts as the leaf, and anywhere in the stack.
pub type Amounts = [Amount; 2];

/// One event divided by another.
#[derive(serde::Serialize)]
pub struct Ratio {
    pub name: String,
    dividend: usize,
    divisor: usize,
    factor: f64,
}

pub struct Columns<'a> {
    entries: Entries<'a>,
    event_count: usize,
    /// By entry, and then by event.
    amounts: Vec<Amounts>,
    /// By event, over the stacks that pass the view's filters.
    pub whole: Vec<Amount>,
    pub ratios: Vec<Ratio>,
}

impl<'a> Columns<'a> {
    pub fn new(view: &View<'a>, grain: Grain) -> Self {
        let (profile, event_count) = (view.profile, view.profile.events.len());
        let mut amounts = vec![Amounts::default(); profile.functions.len() * event_count];
        let mut whole = vec![Amount::default(); event_count];
        let stacks = profile
            .aggregates
            .iter()
            .filter_map(|aggregate| Some((view.frames_of(aggregate)?, view.thread_of(aggregate), aggregate)));
        let stacks =
            stacks.inspect(|(.., aggregate)| whole[aggregate.event as usize].add(aggregate.samples, aggregate.weight));
        let mut entries = Entries::new(view, grain);
        entries.for_each(stacks, |number, _, is_leaf, aggregate| {
            amounts.resize(amounts.len().max((number + 1) * event_count), Amounts::default());
            let [own, total] = &mut amounts[number * event_count + aggregate.event as usize];
            total.add(aggregate.samples, aggregate.weight);
            if is_leaf {
                own.add(aggregate.samples, aggregate.weight);
            }
        });
        for node in exact::graph(view).filter(|_| !entries.is_split).iter().flat_map(|graph| &graph.nodes) {
            let [own, total] = &mut amounts[node.function as usize * event_count + node.event as usize];
            (own.weight, total.weight) = (node.own, node.total);
        }
        Self { entries, event_count, amounts, whole, ratios: ratios(profile) }
    }

    /// By event, for an entry of the same view.
    pub fn of(&self, entry: Entry<'a>) -> &[Amounts] {
        let number = self.entries.find(entry).expect("every entry of the view was counted");
        &self.amounts[number * self.event_count..][..self.event_count]
    }
}

impl Amount {
    fn add(&mut self, samples: u64, weight: u64) {
        (self.samples, self.weight) = (self.samples.saturating_add(samples), self.weight.saturating_add(weight));
    }
}

impl Ratio {
    /// As the leaf and anywhere; `None` where samples are too few for it to mean anything.
    pub fn of(&self, amounts: &[Amounts]) -> [Option<f64>; 2] {
        [0, 1].map(|side| {
            let (dividend, divisor) = (amounts[self.dividend][side], amounts[self.divisor][side]);
            (dividend.samples.min(divisor.samples) >= FEWEST_SAMPLES && divisor.weight > 0)
                .then(|| self.factor * dividend.weight as f64 / divisor.weight as f64)
        })
    }
}

/// IPC; and each other event for a thousand instructions, or failing those for a millisecond of CPU.
pub fn ratios(profile: &Profile) -> Vec<Ratio> {
    let first = |role| profile.events.iter().position(|event| event.role == role);
    let instructions = first(Role::Instructions);
    let ipc = instructions.zip(first(Role::Cycles));
    let ipc = ipc.map(|(dividend, divisor)| Ratio { name: "ipc".to_owned(), dividend, divisor, factor: 1.0 });
    let base = instructions.map(|event| (event, "ki", 1e3)).or(first(Role::CpuTime).map(|event| (event, "ms", 1e6)));
    let others = profile.events.iter().enumerate().filter(|(_, event)| event.role == Role::Other);
    let rates = others.filter_map(|(dividend, event)| {
        base.map(|(divisor, unit, factor)| Ratio { name: format!("{}/{unit}", event.name), dividend, divisor, factor })
    });
    ipc.into_iter().chain(rates).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Event;

    #[test]
    fn ipc_and_misses_need_enough_samples() {
        let events = [("cycles", Role::Cycles), ("instructions", Role::Instructions), ("misses", Role::Other)];
        let events = events.map(|(name, role)| Event::recorded(name, role)).into();
        let ratios = ratios(&Profile { events, ..Profile::default() });
        let amounts = [(4000, 99), (6000, 99), (30, 29)]
            .map(|(weight, samples)| [Amount { samples, weight }, Amount { samples: 99, weight }]);
        let columns: Vec<_> = ratios.iter().map(|ratio| (ratio.name.as_str(), ratio.of(&amounts))).collect();
        assert_eq!(columns, [("ipc", [Some(1.5), Some(1.5)]), ("misses/ki", [None, Some(5.0)])]);
    }
}
