//! The sum of all windows, in bounded memory.
//!
//! The health and each event's total stay exact. Past a limit, the lightest stacks keep only their
//! leaf, and if that is not enough, nothing.

use std::cmp::Reverse;

use sampler_profile::view::Options;
use sampler_profile::{AggregatedSample, Builder, Function, Language, LocationCopies, Profile, Stack, Thread, merge};

/// Each may bring dozens of functions of its own, where programs come and go.
const MOST_WHOLE_STACKS: usize = 4000;
const MOST_SHORTFALLS: usize = 100;
const RARE: &str = "[rare stacks]";

pub struct Summary {
    whole: Option<Profile>,
    options: Options,
    /// The warnings of idleness that every window so far has had.
    idleness: Option<Vec<String>>,
}

/// An idle window is no cause for a warning. A run of nothing else is.
pub fn tells_of_idleness(warning: &str) -> bool {
    warning.starts_with("no samples") || warning.starts_with("no waits")
}

impl Summary {
    pub fn new(options: &Options) -> Self {
        Self { whole: None, options: options.clone(), idleness: None }
    }

    pub fn add(&mut self, mut window: Profile) {
        let warnings = window.health.as_mut().map(|health| std::mem::take(&mut health.warnings)).unwrap_or_default();
        let idleness = self.idleness.get_or_insert_with(|| warnings.clone());
        let is_alike = |left: &str, right: &str| left.split(':').next() == right.split(':').next();
        idleness.retain(|old| tells_of_idleness(old) && warnings.iter().any(|new| is_alike(old, new)));

        (window.timeline, window.run.sources) = Default::default();
        // Labels are dropped to bound the memory, so what depends on them is done first.
        window.add_label_frames(&self.options.by);
        let passing = window.aggregates.iter().filter(|aggregate| window.has_labels(aggregate, &self.options.labels));
        window.aggregates = passing.map(|aggregate| AggregatedSample { labels: None, ..*aggregate }).collect();
        window.label_sets.clear();
        window.threads.fill(Thread::default());
        if !(self.options.lines || self.options.addresses) {
            for location in &mut window.locations {
                location.address = 0;
                location.lines.iter_mut().for_each(|line| line.number = 0);
            }
        }
        // It fails only when the totals pass 2^63, and then they start again.
        self.whole = merge(self.whole.take().into_iter().chain([window]).collect()).ok().map(bounded);
    }

    pub fn into_profile(self) -> Option<Profile> {
        let mut whole = self.whole?;
        whole.health.as_mut()?.warnings = self.idleness?;
        Some(whole)
    }
}

fn bounded(mut profile: Profile) -> Profile {
    if let Some(health) = &mut profile.health {
        health.truncations.truncate(MOST_SHORTFALLS);
        health.unnamed.truncate(MOST_SHORTFALLS);
    }
    for (most, frames_left) in [(MOST_WHOLE_STACKS, 1), (2 * MOST_WHOLE_STACKS, 0)] {
        if profile.stacks.len() > 2 * MOST_WHOLE_STACKS {
            profile = shortened(profile, most, frames_left);
        }
    }
    profile
}

/// All but the `most` heaviest stacks keep `frames_left` frames. What only they used is freed.
fn shortened(profile: Profile, most: usize, frames_left: usize) -> Profile {
    let mut weights: Vec<_> = (0..profile.stacks.len()).map(|stack| (0u64, stack)).collect();
    profile.aggregates.iter().for_each(|aggregate| weights[aggregate.stack as usize].0 += aggregate.weight / 2);
    weights.sort_unstable_by_key(|&entry| Reverse(entry));

    let is_label = |location: u32| {
        let mut lines = profile.locations[location as usize].lines.iter();
        lines.any(|line| profile.functions[line.function as usize].language == Language::Label)
    };
    let mut builder = Builder::default();
    let rare = builder.frame(Function { name: RARE.to_owned(), ..Function::default() });
    let (mut copies, mut stacks) = (LocationCopies::new(&profile), vec![0; profile.stacks.len()]);
    for (rank, &(_, index)) in weights.iter().enumerate() {
        let stack = &profile.stacks[index];
        let labels = stack.locations.iter().take_while(|&&location| is_label(location)).count();
        let cut = if rank < most { 0 } else { stack.locations.len().saturating_sub(frames_left) }.max(labels);
        let kept = stack.locations[..labels].iter().chain(&stack.locations[cut..]);
        let mut locations: Vec<_> = kept.map(|&old| copies.of(old, &mut builder)).collect();
        locations.splice(labels..labels, (cut > labels).then_some(rare));
        stacks[index] = builder.stack(Stack { locations, ..*stack });
    }
    let thread = builder.thread(Thread::default());
    for aggregate in &profile.aggregates {
        builder.aggregate(AggregatedSample { thread, stack: stacks[aggregate.stack as usize], ..*aggregate });
    }
    builder.finish(profile)
}

#[cfg(test)]
mod tests {
    use sampler_profile::health::Health;
    use sampler_profile::{Event, Role};

    use super::*;

    /// One heavy stack, and many of functions that no other window has.
    fn window(number: usize) -> Profile {
        let mut builder = Builder::default();
        let thread = builder.thread(Thread { pid: number as u32, ..Thread::default() });
        let passing = (0..MOST_WHOLE_STACKS).map(|index| (format!("f{number}_{index}"), 1));
        for (name, samples) in passing.chain([("hot".to_owned(), 1000)]) {
            let locations =
                ["main".to_owned(), name].map(|name| builder.frame(Function { name, ..Function::default() }));
            let stack = builder.stack(Stack { locations: locations.into(), ..Stack::default() });
            builder.aggregate(AggregatedSample {
                event: 0,
                thread,
                labels: None,
                stack,
                samples,
                weight: 10 * samples,
            });
        }
        let events = vec![Event::recorded("cpu-clock", Role::CpuTime)];
        builder.finish(Profile { events, health: Some(Health::default()), ..Profile::default() })
    }

    #[test]
    fn endless_new_stacks_take_bounded_room_and_keep_the_totals() {
        let mut summary = Summary::new(&Options::default());
        (0..4).for_each(|number| summary.add(window(number)));
        let whole = summary.into_profile().unwrap();
        assert!(whole.functions.len().max(whole.stacks.len()) <= 2 * MOST_WHOLE_STACKS + 3);
        assert_eq!(
            whole.aggregates.iter().map(|aggregate| aggregate.samples).sum::<u64>(),
            4 * (MOST_WHOLE_STACKS as u64 + 1000)
        );
        let hot = whole.aggregates.iter().find(|aggregate| aggregate.samples == 4000).unwrap();
        let name = |&at: &u32| whole.functions[whole.locations[at as usize].lines[0].function as usize].name.as_str();
        assert_eq!(whole.stacks[hot.stack as usize].locations.iter().map(name).collect::<Vec<_>>(), ["main", "hot"]);
    }
}
