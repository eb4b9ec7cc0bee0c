//! The events of a recording's profile, and which of them each sample counts for.

use std::time::Duration;

use sampler_profile::{Event, Role};

use crate::source::SampleKind;

/// What a recording measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Cpu,
    OffCpu,
    Wall,
    Tasks,
    Memory,
}

sampler_profile::choices!(Mode {
    Cpu => ("cpu", "Time on a CPU"),
    OffCpu => ("off-cpu", "Time blocked, or waiting for a CPU"),
    Wall => ("wall", "Time on a CPU and off it"),
    Tasks => ("tasks", "Time of every asyncio task, running or awaiting"),
    Memory => ("memory", "Bytes allocated, held at the peak, and not freed"),
});

impl Mode {
    pub fn times_waits(self) -> bool {
        matches!(self, Self::OffCpu | Self::Wall)
    }
}

/// When asyncio's tasks are read.
#[derive(Clone, Copy)]
pub enum TaskReadings {
    /// On average.
    Every(Duration),
    /// Once, for a list. Each task then has only its own frames, and the label `awaited_by`.
    AtEnd,
}

/// A clock or counter that a source samples on.
#[derive(Clone)]
pub struct SampledEvent {
    pub name: String,
    pub role: Role,
    /// Whether its samples name the instruction that caused the event, which the interrupt comes after.
    pub is_precise: bool,
}

/// What a source samples.
#[derive(Clone)]
pub struct Events {
    pub mode: Mode,
    /// In wall mode the first is the CPU clock.
    pub sampled: Vec<SampledEvent>,
    pub tasks: Option<TaskReadings>,
    /// In wall mode, how long a callback may keep its event loop.
    pub stall: Option<Duration>,
}

pub(crate) const OFF_CPU: &str = "off-cpu";
pub(crate) const TASKS: &str = "tasks";
pub(crate) const ALLOCATED: &str = "allocated";

impl Events {
    /// The profile's events: the mode's own, the sampled ones, and those that are derived from both.
    pub fn of_profile(&self) -> Vec<Event> {
        self.columns().map(|(event, _)| event).collect()
    }

    /// The indexes of the profile's events that a sample of this kind counts for.
    pub(crate) fn counted_for(&self, kind: SampleKind) -> Vec<u32> {
        self.columns().zip(0..).filter(|((_, kinds), _)| kinds.contains(&kind)).map(|(_, index)| index).collect()
    }

    /// Each of the profile's events, with the kinds of sample that it adds up.
    fn columns(&self) -> impl Iterator<Item = (Event, Vec<SampleKind>)> {
        let wall = (Event::recorded("wall", Role::Wall), vec![SampleKind::Wait, SampleKind::Event(0)]);
        let off_cpu = (Event::recorded(OFF_CPU, Role::OffCpu), vec![SampleKind::Wait]);
        let tasks = self.tasks.map(|_| (Event::recorded(TASKS, Role::Tasks), vec![SampleKind::Task]));
        let own = match self.mode {
            Mode::Cpu | Mode::Tasks => vec![],
            Mode::OffCpu => vec![off_cpu],
            Mode::Wall => vec![wall, off_cpu],
            Mode::Memory => vec![
                (Event::recorded("retained", Role::Retained), vec![SampleKind::Retained]),
                (Event::recorded("peak", Role::Peak), vec![SampleKind::Peak]),
                (Event::recorded(ALLOCATED, Role::Allocated), vec![SampleKind::Allocated]),
            ],
        };
        let sampled = self.sampled.iter().zip(0..);
        let sampled =
            sampled.map(|(event, index)| (Event::recorded(&event.name, event.role), vec![SampleKind::Event(index)]));
        let gil_blame = (Event::recorded("gil-blame", Role::GilBlame), vec![SampleKind::GilBlame]);
        let stalls = self.stall.map(|_| (Event::recorded("loop-stall", Role::LoopStall), vec![SampleKind::LoopStall]));
        own.into_iter().chain(tasks).chain(sampled).chain((self.mode == Mode::Wall).then_some(gil_blame)).chain(stalls)
    }
}
